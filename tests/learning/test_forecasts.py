import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.positive_reals import PositiveReals

from benchmarks.forecast_coverage import (
    judge,
    known_subjects,
    new_subjects,
    read_series,
)
from benchmarks.time_shift_truth import Truth, simulate_scores
from geomstats_hgpm import LogisticSpace, TimeShiftModel, load_model, save_model
from geomstats_hgpm.learning.time_shift import assessment, backtesting
from geomstats_hgpm.learning.time_shift.doubt import population_variance
from geomstats_hgpm.learning.time_shift.linear import linear_log_likelihood
from geomstats_hgpm.learning.time_shift.predictive import score_spread


def own_interval(model, table, tail):
    """Return the interval of one score that the model gives before any widening."""
    fit = model.fit_
    spread = score_spread(fit.population, fit.queries(table, "subject"), {tail})
    down, up = spread.half_widths[tail]
    return (spread.median - down)[:, 0], (spread.median + up)[:, 0]


def drifting(n_subjects, seed, on_sphere=False):
    """Simulate lines that a third of the subjects leave, downwards and ever faster."""
    rng = np.random.default_rng(seed)
    subject, visit = np.divmod(np.arange(5 * n_subjects), 5)
    time = visit + rng.uniform(0, 0.5, len(visit))
    onset, pace = rng.normal(0, [1, 0.2], (n_subjects, 2))[subject].T
    fall = (rng.exponential(1, n_subjects) * (rng.random(n_subjects) < 1 / 3))[subject]
    noise = rng.normal(0, 0.1, (2, len(time)))
    along, drift = np.exp(pace) * (time - onset) + noise[0], fall * (time / 4) ** 6
    table = pd.DataFrame({"subject": subject + 1000 * seed, "time": time})
    if not on_sphere:
        return table, along - drift
    east, north = along / 10, (noise[1] + drift / 2) / 10
    points = np.cos(east) * np.cos(north), np.sin(east) * np.cos(north), np.sin(north)
    return table, np.column_stack(points)


@pytest.fixture(scope="module", params=[False, True], ids=["scores", "sphere"])
def cohort(request):
    table, points = drifting(40, 0, request.param)
    space = Hypersphere(2) if request.param else Euclidean(1)
    return TimeShiftModel(space, suspects="keep").fit(table, points), table, points


def ends(model, table):
    forecast = model.forecast(table)
    return np.array([forecast.lower, forecast.upper])


def test_forecasts_cover_where_the_models_own_do_not(cohort):
    model, _, fitted = cohort
    table, points = drifting(100, 1, fitted.ndim > 1)
    past = (table["time"] < 4).to_numpy()
    personal = model.personalize(table[past], points[past])
    raw = personal.with_fit(replace(personal.fit_, assessment=assessment.Assessment()))
    assert judge(raw, table[~past], points[~past])[0].mean() < 0.87
    assert judge(personal, table[~past], points[~past])[0].mean() >= 0.9


def test_forecasts_cover_after_the_follow_up_of_a_curve_that_bends():
    rng = np.random.default_rng(0)
    subject, time = np.divmod(np.arange(240), 6)
    level, pace = rng.normal(0, [1, 0.1], (40, 2))[subject].T
    scores = rng.normal(level + np.exp(pace) * (time - time**2 / 14), 0.05)
    table = pd.DataFrame({"subject": subject, "time": time})
    model = TimeShiftModel(Euclidean(1)).fit(table[time < 5], scores[time < 5])
    within = replace(model.fit_.assessment, extrapolation=None)
    naive = model.with_fit(replace(model.fit_, assessment=within))
    assert judge(naive, table[time == 5], scores[time == 5])[0].mean() < 0.7
    assert judge(model, table[time == 5], scores[time == 5])[0].mean() >= 0.9


def test_only_the_tail_that_errs_is_widened():
    table, scores = drifting(100, 0)
    model = TimeShiftModel(Euclidean(1), suspects="keep").fit(table, scores)
    down, up = model.fit_.assessment.calibration.value.quantile(0.025, np.ones(1))[0]
    assert down > 1.7 and up < 1.3


def test_every_copy_of_a_model_forecasts_alike(cohort, tmp_path):
    model, table, points = cohort
    new = table[:5].assign(subject=-1)
    asked = pd.concat([new[3:], new[:1].assign(subject=-2)])
    public = model.without_subjects()
    copies = [
        public,
        model.personalize(table[5:7], points[5:7]),
        load_model(save_model(model, tmp_path / "whole.hgpm")),
        load_model(save_model(public, tmp_path / "public.hgpm")),
    ]
    expected = ends(model.personalize(new[:3], points[:3]), asked)
    for copy in copies:
        found = ends(copy.personalize(new[:3], points[:3]), asked)
        np.testing.assert_allclose(found, expected, rtol=1e-9)
    for value in (table["time"][7], np.ravel(points[7])[0]):
        assert value.tobytes() not in pickle.dumps(public)
    assert table["time"][7].tobytes() in pickle.dumps(model)


def test_forecasts_ignore_row_order_names_and_the_unit_of_time(cohort):
    model, table, points = cohort

    def restated(rows):
        names = "s" + (99 - rows["subject"]).astype(str)
        return rows.assign(subject=names, time=365 * rows["time"] + 2000)

    order = np.random.default_rng(0).permutation(len(table))
    other = TimeShiftModel(model.space, suspects="keep")
    other.fit(restated(table.iloc[order]), points[order])
    asked = pd.DataFrame({"subject": [0, 1, 2, -1], "time": [2.0, 5.0, 7.0, 3.0]})
    np.testing.assert_allclose(
        ends(other, restated(asked)), ends(model, asked), atol=5e-3
    )


def test_a_fit_calibrates_nothing_until_it_forecasts_and_then_once(monkeypatch):
    calls, calibrate = [], backtesting.backtests
    monkeypatch.setattr(
        backtesting, "backtests", lambda *args: calls.append(1) or calibrate(*args)
    )
    table, scores = drifting(8, 0)
    model = TimeShiftModel(Euclidean(1)).fit(table, scores)
    personal = model.personalize(table[:2], scores[:2])
    model.summary(), model.predict(table)
    assert not calls
    personal.forecast(table[:1])
    n_first = len(calls)
    model.forecast(table[:1])
    assert len(calls) == n_first > 0


def test_the_doubt_about_the_population_equals_that_of_redrawn_estimates():
    table, scores = simulate_scores(Truth(), 40)
    model = TimeShiftModel(LogisticSpace(), p0=0.4).fit(table, scores)
    fit, own = model.fit_, table["subject"] == 0
    asked = pd.DataFrame({"subject": 0, "time": [table["time"][own].max() + 4]})
    found = population_variance(
        fit.population, fit.optimum.covariance, fit.queries(asked, "subject")
    )
    variances, axes = np.linalg.eigh(fit.optimum.covariance)
    changes = []
    for axis in (axes * np.sqrt(variances.clip(min=0))).T:
        params = fit.params.unflatten(fit.params.flatten() + axis / 100)
        moved = replace(fit, population=replace(fit.population, params=params))
        changes.append(100 * (moved.predict(asked, "subject") - model.predict(asked)))
    assert np.sqrt(found[0, 0]) == pytest.approx(np.linalg.norm(changes), rel=0.4)


def test_a_cohort_too_small_to_calibrate_still_gets_wider_intervals():
    table, scores = drifting(4, 0)
    model = TimeShiftModel(Euclidean(1)).fit(table, scores)
    asked = pd.DataFrame({"subject": [0, -1], "time": 6.0})
    own = np.diff(own_interval(model, asked, 0.025), axis=0)
    # Student's quantile on 3 degrees of freedom is 1.62 times the normal one.
    assert (np.diff(ends(model, asked), axis=0) > 1.63 * own).all()


@pytest.mark.parametrize("is_capped", [True, False])
def test_intervals_keep_to_the_bounds_that_the_data_respect(is_capped):
    table, scores = simulate_scores(Truth(), 20)
    scores = np.r_[1.01, np.ravel(scores)[1:]].clip(0, 1 if is_capped else None)
    model = TimeShiftModel(LogisticSpace(), suspects="keep").fit(table, scores)
    lower, upper = ends(model, pd.DataFrame({"subject": 1, "time": [45.0, 100.0]}))
    assert lower[0] == 0
    assert upper[1] == 1 if is_capped else upper[1] > 1


def test_an_exponential_curve_is_predicted_by_its_median():
    rng = np.random.default_rng(0)
    subject, time = np.divmod(np.arange(160), 4)
    onset, pace = rng.normal(0, [2, 1], (40, 2))[subject].T
    scores = np.abs(
        rng.normal(np.exp(np.tanh(np.exp(pace) * (time - onset) / 20) * 3), 0.1)
    )
    table = pd.DataFrame({"subject": subject, "time": time})
    model = TimeShiftModel(PositiveReals(), suspects="keep").fit(table, scores)
    model = model.personalize(pd.DataFrame({"subject": [-1], "time": [0]}), [1.0])
    asked = pd.DataFrame({"subject": [-1], "time": [8]})
    lower, upper = own_interval(model, asked, 0.45)
    assert lower < model.predict(asked) == model.forecast(asked).mean < upper


def test_a_linear_mixed_model_is_named_only_where_it_fits_clearly_better():
    rng = np.random.default_rng(0)
    table, rising = simulate_scores(Truth(), 40)
    level, slope = rng.normal([0, 0.1], 1, (40, 2))[table["subject"]].T
    table["years"] = table["time"] - 70
    table["y"] = rng.normal(level + slope * table["years"])
    model = TimeShiftModel(Euclidean(1), ["group"]).fit(table, table["y"])
    peer = smf.mixedlm("y ~ years * group", table, "years", groups="subject")
    panel = model.fit_.subjects.panel
    assert linear_log_likelihood(panel, panel.scores[:, 0]) == pytest.approx(
        peer.fit(reml=False).llf, abs=0.01
    )
    text = str(model.without_subjects().summary())
    assert text.index("covariates=['group'], method='mixed'") < text.index("Subjects")
    assert not TimeShiftModel(LogisticSpace()).fit(table, rising).summary().cautions


@pytest.mark.parametrize(
    ("name", "protocol"), [("PANSS", new_subjects), ("Rats", known_subjects)]
)
def test_real_last_visits_are_covered(data_dir, name, protocol):
    assert protocol(*read_series(data_dir, name))[0].mean() >= 0.9


def test_the_panss_trial_is_sent_to_the_linear_mixed_model(data_dir):
    model, table, scores = read_series(data_dir, "PANSS")
    # A peer reaches a log-likelihood of −2525.7, with 6 parameters.
    assert "AIC 5063 against" in model.fit(table, scores).summary().cautions[0]


def test_low_bilirubin_stays_low(data_dir):
    model, table, scores = read_series(data_dir, "PBC bilirubin")
    later = table[table["subject"] == 257].tail(1)
    predicted = model.fit(table, scores).predict(later.assign(time=later["time"] + 5))
    assert 0.1 < predicted[0] < 3
