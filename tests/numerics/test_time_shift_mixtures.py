"""Families of noise and classes, against brute force and finite differences."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.time_shift_families import (
    CLASSES,
    FAMILIES,
    brute_log_likelihoods,
    side_by_side,
)
from geomstats_hgpm.learning.time_shift.likelihood import expand
from geomstats_hgpm.learning.time_shift.posterior import infer

CASES = FAMILIES | CLASSES
CASES["steps"] = replace(CASES["binary"], rate=1.5, pace_std=1.5)
CASES["ceilings"] = replace(CASES["binomial"], amplitude=(2.0, 0.6))


@pytest.mark.parametrize("name", CASES)
def test_likelihood_equals_brute_force(name):
    truth = CASES[name]
    table, scores = truth.simulate(3, seed=1)
    chart, params, panel = truth.problem(table, scores)
    exact = brute_log_likelihoods(truth, table, scores)
    assert np.allclose(infer(chart, params, panel).log_likelihood, exact, atol=0.005)


def assert_exact_derivatives(chart, params, panel, level):
    point, levels = params.flatten(), np.full(panel.n_subjects, level)
    here = expand(chart, params, panel, levels)
    scale = np.sqrt(np.abs(np.diag(here.hessian)) + 1)
    direction = np.random.default_rng(0).standard_normal(len(point)) / scale
    ahead, behind = (
        expand(chart, params.unflatten(point + step * direction), panel, levels)
        for step in (1e-3, -1e-3)
    )
    slope = (ahead.value - behind.value) / 2e-3
    assert slope == pytest.approx(here.gradient @ direction, abs=0.01)
    change = (ahead.gradient - behind.gradient) / 2e-3
    assert np.allclose(change / scale, here.hessian @ direction / scale, atol=0.02)


@pytest.mark.parametrize("name", CASES)
def test_gradient_and_hessian_equal_finite_differences(name):
    truth = CASES[name]
    problem = truth.problem(*truth.simulate(4, seed=2))
    assert_exact_derivatives(*problem, level=4 if truth.amplitude else 3)


def test_derivatives_hold_for_several_families_with_a_source_and_classes():
    truths = [FAMILIES[name] for name in ("ordinal", "student", "gaussian")]
    assert_exact_derivatives(*side_by_side(truths, CLASSES["stable"]), level=3)
