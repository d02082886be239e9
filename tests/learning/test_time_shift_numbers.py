"""The numbers that a user reads, each held to a value from elsewhere."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.matrices import Matrices
from geomstats.geometry.spd_matrices import SPDMatrices
from scipy.stats import lognorm

from benchmarks.time_shift_maxima import cohort as cohort_of
from benchmarks.time_shift_maxima import several_scores
from benchmarks.time_shift_truth import Truth, simulate_points, simulate_scores
from geomstats_hgpm import KendallShapeSpace, LogisticSpace, TimeShiftModel
from geomstats_hgpm.geometry.dispatch import geometry_of
from geomstats_hgpm.learning.time_shift.curved import FermiCoordinates
from geomstats_hgpm.learning.time_shift.fitting import fit_scores
from geomstats_hgpm.learning.time_shift.start import moment_start

TABLE, SCORES = simulate_scores(Truth(), 30)


@pytest.fixture(scope="module")
def model():
    return TimeShiftModel(LogisticSpace()).fit(TABLE, SCORES)


@pytest.fixture(scope="module")
def flat_points():
    space = Matrices(1, 4)
    cohort = simulate_points(space, np.zeros((1, 4)), 60, source_std=(0.06,))
    return TimeShiftModel(space, n_sources=1).fit(cohort.table, cohort.points)


def test_information_criteria_count_six_parameters_and_the_subjects(model):
    assert model.aic_ == pytest.approx(12 - 2 * model.log_likelihood_)
    assert model.bic_ == pytest.approx(6 * np.log(30) - 2 * model.log_likelihood_)
    assert model.summary().facts["AIC"] == f"{model.aic_:.2f}"


def test_mean_velocity_and_speed_average_over_the_paces(model, flat_points):
    for fitted, name in (model, "mean_velocity"), (flat_points, "mean_speed"):
        expected = (
            np.linalg.norm(fitted.v0_) * lognorm(fitted.log_acceleration_std_).mean()
        )
        assert fitted.estimates_.estimate[name] == pytest.approx(expected)


def test_a_sharply_measured_source_has_the_error_of_a_sample_sd(flat_points):
    row = flat_points.estimates_.loc["source_std[1]"]
    squares = flat_points.random_effects_.source_1**2
    expected = row.estimate * max(np.sqrt(2), squares.std(ddof=0)) / np.sqrt(4 * 60)
    assert row.std_error == pytest.approx(expected, rel=0.02)


def test_a_small_variable_group_has_the_error_of_a_robust_regression():
    rng, subject = np.random.default_rng(0), np.arange(60).repeat(4)
    table = pd.DataFrame({"subject": subject, "time": np.tile(np.arange(4.0), 60)})
    table["patient"] = (subject < 10) * 1.0
    shifts = rng.normal(0, np.where(np.arange(60) < 10, 6, 2))
    scores = rng.normal(
        np.exp(rng.normal(0, 0.1, 60))[subject] * (table.time - 1.5) - shifts[subject],
        0.02,
    )
    settings = {"p0": 0.0, "acts_on": {"patient": "onset"}}
    full = TimeShiftModel(Euclidean(1), ["patient"], **settings).fit(table, scores)
    subjects = (
        table.groupby("subject").first().assign(shift=full.random_effects_.time_shift)
    )
    peer = smf.ols("shift ~ patient", subjects).fit(cov_type="HC3")
    row = full.fit_.wald_table(0.95).loc["onset[patient]"]
    assert row.estimate == pytest.approx(peer.params.patient, abs=0.02)
    assert row.std_error == pytest.approx(peer.bse.patient, rel=0.05)
    reduced = TimeShiftModel(Euclidean(1), p0=0.0).fit(table, scores, start=full)
    assert full.likelihood_ratio_test(reduced).pvalue == pytest.approx(
        row.pvalue, rel=0.25
    )


def test_a_negative_likelihood_ratio_is_an_error(model):
    fixed = TimeShiftModel(LogisticSpace(), p0=model.p0_).fit(
        TABLE, SCORES, start=model
    )
    short = model.with_fit(
        replace(model.fit_, log_likelihood=model.log_likelihood_ - 2)
    )
    with pytest.raises(ValueError, match="reduced model fits better, by 2"):
        short.likelihood_ratio_test(fixed)


def test_the_search_leaves_the_false_maximum_of_some_cows(data_dir):
    _, model, cows, weights = cohort_of(data_dir, 33)
    fit = model.fit(cows, weights).fit_
    chart, panel = fit.population.chart, fit.subjects.panel
    start = moment_start(chart, panel, fit.params.structure)
    nearest = fit_scores(chart, panel, start, fit.search)[1].log_likelihood.sum()
    assert fit.log_likelihood > nearest + 10
    assert model.summary().facts["Scores"] == "weight"


def test_a_long_arc_of_tensors_is_fitted_at_least_as_well_as_by_the_truth():
    space, sizes = SPDMatrices(2), {"speed": 0.05, "source_std": (0.06,)}
    cohort = simulate_points(space, np.eye(2), 60, **sizes)
    model = TimeShiftModel(space, n_sources=1, suspects="keep").fit(
        cohort.table, cohort.points
    )
    axes = np.stack([cohort.v0 / 0.05, *cohort.modes])
    truth = replace(
        model.fit_.population,
        params=Truth("line", (0.0,), (0.05,), (0.002,)).parameters(),
        fermi=FermiCoordinates(cohort.p0, axes, np.array([0.06**2])),
    )
    true = model.with_fit(replace(model.fit_, population=truth)).personalize(
        cohort.table, cohort.points
    )
    assert model.log_likelihood_ > true.random_effects_.log_likelihood.sum()


def test_shapes_that_travel_past_the_cut_locus_are_refused():
    space, rng = KendallShapeSpace(8, 3), np.random.default_rng(0)
    geometry, p0 = geometry_of(space), space.projection(rng.standard_normal((8, 3)))
    v0 = geometry.random_tangent(p0, (), rng)
    table = pd.DataFrame(
        {"subject": np.arange(48) // 6, "time": np.tile(np.linspace(-1, 1, 6), 8)}
    )
    arcs = (
        1.2 * (table.time - rng.normal(0, 0.1, 8)[table.subject]) / np.linalg.norm(v0)
    )
    shapes = rng.normal(geometry.exp(geometry.scale(arcs, v0), p0), 0.003)
    with pytest.raises(ValueError, match="far side of the space"):
        TimeShiftModel(space, max_iter=12).fit(table, shapes)


def test_the_search_finds_which_scores_two_sources_should_serve():
    model, table, scores = several_scores(np.random.default_rng(9))
    # Random starts reach -1773.53. Other choices of scores give -1779 to -1789.
    assert model.fit(table, scores).log_likelihood_ > -1773.6
