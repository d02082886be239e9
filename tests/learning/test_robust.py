"""Huber's loss in the hierarchical model."""

import numpy as np
import pytest
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.hypersphere import Hypersphere
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

from geomstats_hgpm import HierarchicalGeodesicPolynomialModel as Model
from geomstats_hgpm.geometry.dispatch import geometry_of
from tests.helpers import cohort_points, visit_table


def test_each_subjects_own_fit_minimises_hubers_loss():
    table, rng = visit_table(6, n_visits=15), np.random.default_rng(0)
    y = table["time"] * table["dose"] + rng.standard_t(3, len(table))
    model = Model(Euclidean(1), method="two-stage", loss="huber").fit(table, y)
    for at, (_, own) in enumerate(table.assign(y=y).groupby("subject")):
        peer = least_squares(
            lambda line, own=own: line[0] + line[1] * own["time"] - own["y"],
            [0, 0],
            loss="huber",
            f_scale=model.fit_.huber_radius,
        )
        found = [model.subject_intercepts_[at, 0], model.subject_coefs_[at, 0, 0]]
        assert_allclose(found, peer.x, atol=1e-3)


@pytest.mark.parametrize("method", ["two-stage", "mixed"])
def test_heavy_tails_cost_less_and_normal_ones_little_more(method):
    space, table, rng = (
        Hypersphere(4),
        visit_table(30, n_visits=9),
        np.random.default_rng(0),
    )
    geometry, truth = geometry_of(space), cohort_points(space, table, noise=0)
    noise = 0.01 * geometry.to_tangent(rng.normal(size=truth.shape), truth)
    scales = np.minimum(rng.chisquare(2, len(table)) ** -0.5 * 2**0.5, 12)
    for spread, limit in ((np.ones(len(table)), 1.08), (scales, 0.75)):
        y = geometry.exp(geometry.scale(spread, noise), truth)
        squared, huber = (
            Model(space, method=method, loss=loss).fit(table, y)
            for loss in ("squared", "huber")
        )
        errors = [
            np.linalg.norm(each.predict(table) - truth) for each in (squared, huber)
        ]
        assert errors[1] < limit * errors[0]
    again = huber.set_params(n_modes=0).fit(table, y).personalize(table, y)
    assert_allclose(again.predict(table), huber.predict(table), atol=1e-4)
    assert_allclose(again.subject_scores_, huber.subject_scores_, atol=1e-3)
