from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.euclidean import Euclidean
from scipy.linalg import subspace_angles
from scipy.special import softmax

from benchmarks.time_shift_truth import (
    THREE_SCORES,
    Truth,
    sampled_log_likelihoods,
    simulate_scores,
)
from geomstats_hgpm import LogisticSpace, TimeShiftModel
from geomstats_hgpm.learning.time_shift.assessment import Assessment

TRUTH = replace(THREE_SCORES, mixing=np.array(THREE_SCORES.mixing)[:, :1])
TABLE, VALUES = simulate_scores(TRUTH, 80, visits=(2, 6))
VALUES[np.random.default_rng(0).random(VALUES.shape) < 0.15] = np.nan
SCORES = pd.DataFrame(VALUES, columns=["memory", "speech", "gait"])


@pytest.fixture(scope="module")
def fits():
    models = [TimeShiftModel(LogisticSpace(3), n_sources=count) for count in range(3)]
    return [model.fit(TABLE, SCORES) for model in models]


def test_bic_chooses_the_true_number_of_sources(fits):
    assert np.argmin([fit.bic_ for fit in fits]) == 1
    assert [fit.n_parameters_ for fit in fits] == [12, 14, 15]
    assert fits[2].log_likelihood_ > fits[1].log_likelihood_ - 0.02
    with pytest.raises(ValueError, match="aic_ or bic_"):
        fits[2].likelihood_ratio_test(fits[1])


def test_rising_and_falling_scores_and_their_source_are_recovered(fits):
    found, table = Truth.of(fits[1]), fits[1].estimates_
    rates = table.loc[[f"rate[{name}]" for name in SCORES]]
    assert (abs(rates.estimate - list(TRUTH.rate)) < 3 * rates.std_error).all()
    assert np.allclose(found.noise, TRUTH.noise, rtol=0.15)
    assert subspace_angles(found.mixing, TRUTH.mixing) < 0.1


def test_log_likelihood_equals_brute_force(fits):
    rows, density = TABLE.subject < 8, Truth.of(fits[2]).log_density
    exact = sampled_log_likelihoods(density, 4, TABLE[rows], SCORES[rows], 15)
    assert np.allclose(fits[2].random_effects_.log_likelihood[:8], exact, atol=0.01)


def test_modes_are_orthonormal_signed_and_orthogonal_to_the_velocity(fits):
    model = fits[1]
    metric, mode = model.space.metric, model.modes_[0]
    assert metric.norm(mode, model.p0_) == pytest.approx(1)
    assert metric.inner_product(mode, model.v0_, model.p0_) == pytest.approx(
        0, abs=1e-12
    )
    mixing = Truth.of(model).mixing
    assert mixing.max() == np.abs(mixing).max()

    step = 7 * model.v0_
    shift = metric.parallel_transport(2 * model.source_std_ * mode, model.p0_, step)
    expected = metric.exp(shift, metric.exp(step, model.p0_))
    assert np.allclose(model.curve([model.t0_ + 7], sources=[2.0]), expected)


def test_each_score_keeps_its_own_bounds_and_direction(fits):
    space = LogisticSpace(3, low=[0, -1, 0], high=[30, 1, 100])
    scale, offset = np.array([-30, 2, 100]), np.array([30, -1, 0])
    model = TimeShiftModel(space, n_sources=1).fit(TABLE, offset + scale * SCORES)
    assert np.allclose(model.v0_, scale * fits[1].v0_, rtol=1e-3)
    assert model.score(TABLE, offset + scale * SCORES) == pytest.approx(
        fits[1].score(TABLE, SCORES), abs=1e-4
    )


def test_new_subjects_are_forecast_with_calibrated_intervals(fits):
    table = pd.DataFrame(
        {"subject": np.arange(1200) // 3 + 100, "time": np.tile([66, 69, 75], 400)}
    )
    scores = pd.DataFrame(fits[1].sample(table, random_state=0), columns=SCORES.columns)
    past = table.time < 70
    # The columns come in another order, and one score has never been measured.
    history = scores[past].assign(gait=np.nan).iloc[:, ::-1]
    forecast = fits[1].personalize(table[past], history).forecast(table[~past], 0.8)
    covered = (forecast.lower < scores[~past]) & (scores[~past] < forecast.upper)
    assert np.allclose(covered.mean(), 0.8, atol=0.06)


def test_population_intervals_reach_the_tails_of_the_sources(fits):
    table = pd.DataFrame({"subject": range(100_000), "time": 70.0})
    scores, fit = fits[2].sample(table, 0), fits[2].fit_

    def tails(model):
        forecast = model.forecast(table[:1], level="population")
        return np.mean([scores < forecast.lower, scores > forecast.upper], axis=1)

    # The doubt about the population thins the tails a little, and calibration only widens.
    plain = tails(fits[2].with_fit(replace(fit, assessment=Assessment())))
    assert np.all((plain > 0.015) & (plain < 0.025))
    assert np.all(tails(fits[2]) <= plain)


def test_time_to_reach_follows_the_named_score(fits):
    truth, latent = (
        Truth.of(fits[1]),
        np.random.default_rng(0).normal(size=(400_000, 3)),
    )
    rows = TABLE.subject == 5
    weight = softmax(truth.log_density(latent, TABLE.time[rows], VALUES[rows]))
    times = fits[1].time_to_reach(0.4, "speech", 0.8, subjects=[5]).loc[5]
    reached = [weight @ (truth.mean(latent, time)[:, 1] < 0.4) for time in times]
    assert np.allclose(reached, [0.5, 0.1, 0.9], atol=0.04)
    with pytest.raises(ValueError, match="score must be one of"):
        fits[1].time_to_reach(0.5)


def test_a_source_that_vanishes_is_named():
    table, scores = simulate_scores(replace(TRUTH, curve="line"), 40)
    # Leave the subjects' means no variation at all across the true source.
    across = np.cross(TRUTH.rate, TRUTH.mixing[:, 0])
    across /= np.linalg.norm(across)
    means = pd.Series(scores @ across).groupby(table.subject).transform("mean")
    scores -= np.outer(means, across)
    model = TimeShiftModel(Euclidean(3), n_sources=2).fit(table, scores)
    assert model.boundary_ == ("source_std[2]",)
    assert model.source_std_[1] == 0


def test_one_column_equals_the_one_score_model():
    column, series = (
        TimeShiftModel(LogisticSpace()).fit(TABLE, y)
        for y in (SCORES[["gait"]], SCORES.gait)
    )
    assert column.estimates_.equals(series.estimates_)
    assert column.predict(TABLE).shape == (len(TABLE), 1)


def test_unsupported_sources_and_empty_scores_are_refused():
    with pytest.raises(ValueError, match="dimension 3 supports at most 2"):
        TimeShiftModel(LogisticSpace(3), n_sources=3).fit(TABLE, SCORES)
    rows = TABLE.subject < 3
    with pytest.raises(ValueError, match="3 subjects support at most 1"):
        TimeShiftModel(LogisticSpace(3), n_sources=2).fit(TABLE[rows], SCORES[rows])
    with pytest.raises(ValueError, match="'gait' is constant or always missing"):
        TimeShiftModel(LogisticSpace(3)).fit(TABLE, SCORES.assign(gait=np.nan))
