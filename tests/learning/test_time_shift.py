import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.positive_reals import PositiveReals
from scipy.special import expit, ndtr, softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold

from benchmarks.time_shift_truth import Truth, prior_grid, simulate_scores
from geomstats_hgpm import LogisticSpace, TimeShiftModel
from tests.learning.test_forecasts import own_interval

TABLE, SCORES = simulate_scores(Truth(), 60, visits=(1, 7))
GROUPS = simulate_scores(Truth(on_onset=-3.0, on_pace=0.4), 200)


def logistic(**settings):
    return TimeShiftModel(LogisticSpace(), **settings)


@pytest.fixture(scope="module")
def model():
    return logistic().fit(TABLE, SCORES)


@pytest.fixture(scope="module")
def grouped():
    return logistic(covariates=["group"]).fit(*GROUPS)


def brute_posterior(model, subject):
    rows, truth = (TABLE.subject == subject).to_numpy(), Truth.of(model)
    latent, log_mass = prior_grid(201, 801)
    density = truth.log_density(latent, TABLE.time[rows], SCORES[rows])
    return truth, latent, softmax(log_mass + density)


def test_samples_ignore_names_and_row_order(model):
    other = TABLE.assign(subject=-TABLE.subject)[::-1]
    assert np.allclose(model.sample(other, 0)[::-1], model.sample(TABLE, 0))


def test_subjects_are_looked_up_as_in_the_hierarchical_model(model):
    assert np.array_equal(
        model.predict(TABLE[["time"]]), model.predict(TABLE, "population")
    )
    with pytest.raises(ValueError, match="another type"):
        model.predict(TABLE.astype({"subject": str}))


def test_paquid_reaches_the_known_maximum_in_any_units(data_dir):
    table = pd.read_csv(data_dir / "r" / "paquid.csv")
    unit = logistic().fit(table, 1 - table.MMSE / 30)
    assert unit.log_likelihood_ == pytest.approx(2423.80, abs=0.04)
    found = unit.estimates_.estimate.drop(["mean_velocity", "rate"])
    assert np.allclose(found, [82.0, 0.103, 0.00793, 0.05575, 9.50, 1.066], rtol=0.01)

    days = table.assign(time=365.25 * table.time)
    raw = TimeShiftModel(LogisticSpace(low=0, high=30)).fit(days, table.MMSE)
    rescaled = raw.log_likelihood_ + 2214 * np.log(30)
    assert rescaled == pytest.approx(unit.log_likelihood_, abs=1e-3)
    assert raw.v0_ * 365.25 == pytest.approx(-30 * unit.v0_, rel=1e-3)


@pytest.mark.parametrize(
    ("space", "truth", "p0", "v0"),
    [
        (LogisticSpace(), Truth(rate=(-0.2,)), expit(-0.8), -0.2 * 0.2139),
        (Euclidean(1), Truth("line", noise=(0.1,)), -0.8, 0.2),
        (
            PositiveReals(),
            Truth("exponential", (1.0,), (0.08,), (0.1,)),
            np.e,
            0.08 * np.e,
        ),
    ],
)
def test_each_curve_family_recovers_its_parameters(space, truth, p0, v0):
    table = TimeShiftModel(space).fit(*simulate_scores(truth, 300)).estimates_
    table = table.drop(["mean_velocity", "rate"])
    expected = [70, p0, v0, truth.noise[0], 5, 0.5]
    assert (abs(table.estimate - expected) < 3 * table.std_error).all()
    assert (table.std_error < [1.0, 0.25, 0.03, 0.003, 0.3, 0.04]).all()


def test_lines_of_equal_pace_are_a_named_boundary_and_equal_statsmodels():
    table, scores = simulate_scores(Truth("line", log_acceleration_std=0.0), 100)
    model = TimeShiftModel(Euclidean(1)).fit(table, scores)
    peer = smf.mixedlm("y ~ time", table.assign(y=scores), groups="subject").fit(
        reml=False
    )
    assert model.boundary_ == ("t0", "log_acceleration_std")
    assert model.log_acceleration_std_ == 0
    assert model.log_likelihood_ == pytest.approx(peer.llf, abs=1e-3)
    assert np.allclose(
        model.predict(table, "population"), peer.predict(table), atol=1e-3
    )
    place = model.fit_.params.structure.places["coefficients"][0, 0]
    variance = model.fit_.optimum.covariance[place, place]
    assert variance == pytest.approx(peer.bse["time"] ** 2, rel=0.02)
    assert not model.identified_
    assert np.isnan(model.estimates_.std_error[["t0", "p0"]]).all()
    assert "not well identified" in str(model.summary())


@pytest.mark.parametrize(
    ("truth", "name"),
    [(Truth(time_shift_std=0.0), "time_shift_std"), (Truth(noise=(0.0,)), "noise_std")],
)
def test_a_vanishing_variance_is_named(truth, name):
    model = logistic().fit(*simulate_scores(truth, 100, seed=1))
    assert model.boundary_ == (name,)
    assert f"Boundary fit: {name}" in str(model.summary())


def test_fit_does_not_depend_on_row_order_names_or_units(model):
    order = np.random.default_rng(0).permutation(len(TABLE))
    table = TABLE.iloc[order]
    table = table.assign(
        subject="s" + (99 - table.subject).astype(str), time=1e9 + 1e3 * table.time
    )
    other = TimeShiftModel(LogisticSpace(low=10, high=40)).fit(
        table, 40 - 30 * SCORES[order]
    )
    assert (other.t0_ - 1e9) / 1e3 == pytest.approx(model.t0_, abs=1e-5)
    assert np.allclose((40 - other.predict(table)) / 30, model.predict(TABLE)[order])
    assert np.allclose(
        other.random_effects_.acceleration[::-1], model.random_effects_.acceleration
    )


def test_fixing_p0_at_its_estimate_changes_nothing_else(model):
    fixed = logistic(p0=model.p0_).fit(TABLE, SCORES)
    assert fixed.t0_ == pytest.approx(model.t0_, abs=0.02)
    assert model.likelihood_ratio_test(fixed).pvalue > 0.95
    elsewhere = logistic(p0=0.9).fit(TABLE, SCORES)
    assert elsewhere.p0_ == pytest.approx(0.9)
    assert model.likelihood_ratio_test(elsewhere).pvalue < 0.05


def test_missing_scores_count_as_absent_visits():
    gaps = np.arange(len(TABLE)) % 5 == 0
    blank = logistic().fit(TABLE, pd.Series(SCORES, dtype="Float64").mask(gaps))
    absent = logistic().fit(TABLE[~gaps], SCORES[~gaps])
    assert blank.log_likelihood_ == pytest.approx(absent.log_likelihood_, abs=2e-3)


@pytest.mark.parametrize("subject", [0, 3, 11])
def test_posteriors_and_forecasts_equal_brute_force(model, subject):
    truth, latent, weight = brute_posterior(model, subject)
    log_pace, shift = truth.effects(latent)
    effects = model.random_effects_.loc[subject]
    for name, values in {"time_shift": shift, "acceleration": np.exp(log_pace)}.items():
        assert effects[name] == pytest.approx(weight @ values, abs=2e-3)
        std = np.sqrt(weight @ (values - weight @ values) ** 2)
        assert effects[f"{name}_std"] == pytest.approx(std, rel=2e-3)

    visit = pd.DataFrame({"subject": [subject], "time": [85.0]})
    forecast, means = (
        model.forecast(visit, confidence=0.9),
        truth.mean(latent, 85.0)[:, 0],
    )
    assert forecast.mean == pytest.approx(weight @ means, abs=1e-4)
    assert forecast.mean == pytest.approx(model.predict(visit))
    below = [
        weight @ ndtr((end - means) / model.noise_std_)
        for end in own_interval(model, visit, 0.05)
    ]
    assert np.allclose(below, [0.05, 0.95], atol=2e-3)
    stage = truth.t0 + weight @ truth.progress(latent, 85.0)
    assert model.reparametrized_time(visit) == pytest.approx(stage, abs=0.02)

    times = model.time_to_reach(0.8, subjects=[subject]).loc[subject]
    reached = [weight @ (truth.mean(latent, time)[:, 0] > 0.8) for time in times]
    assert np.allclose(reached, [0.5, 0.025, 0.975], rtol=0, atol=[0.025, 0.005, 0.005])


def test_covariates_are_recovered_tested_and_put_in_words(grouped):
    table = grouped.estimates_.loc[["onset[group]", "pace[group]"]]
    assert ((table.lower < [-3, 0.4]) & (table.upper > [-3, 0.4])).all()
    test = grouped.likelihood_ratio_test(logistic().fit(*GROUPS))
    assert test.df == 2
    assert test.statistic == pytest.approx(
        ((table.estimate / table.std_error) ** 2).sum(), rel=0.2
    )
    effects = grouped.summary().tables["Effect of one more unit of each covariate"]
    assert effects.estimate["group", "onset", "time later"] == table.estimate.iloc[0]
    assert effects.estimate["group", "pace", "% faster"] == pytest.approx(
        100 * (np.exp(table.estimate.iloc[1]) - 1)
    )


def test_a_categorical_covariate_equals_its_indicator(grouped):
    table = GROUPS[0].assign(sex=np.where(GROUPS[0].group > 0, "M", "F"))
    named = logistic(covariates="sex").fit(table, GROUPS[1]).estimates_
    assert np.allclose(named.loc["pace[sex[M]]"], grouped.estimates_.loc["pace[group]"])


def test_unseen_subjects_get_the_population_and_its_spread(grouped):
    table = pd.DataFrame(
        {"subject": np.arange(20_000) + 10**6, "time": 74.0, "group": 0.5}
    )
    effect = grouped.estimates_.estimate
    stage = np.exp(effect["pace[group]"] / 2) * (
        74 - effect.t0 - effect["onset[group]"] / 2
    )
    forecast, sample = (
        grouped.forecast(table[:1]),
        grouped.sample(table, random_state=0),
    )
    assert forecast.mean == pytest.approx(grouped.curve([effect.t0 + stage]))
    assert forecast.mean == grouped.predict(table[["time", "group"]][:1], "population")
    lower, upper = own_interval(grouped, table[:1], 0.025)
    outside = np.mean(sample < lower), np.mean(sample > upper)
    assert np.allclose(outside, 0.025, atol=0.004)
    assert np.array_equal(sample, grouped.sample(table, random_state=0))


def test_personalize_adds_or_replaces_subjects_and_keeps_the_population(model):
    twins = TABLE.assign(subject=TABLE.subject + 50)
    personal = model.personalize(twins, SCORES)
    assert len(model.random_effects_) == 60
    assert personal.random_effects_.index.tolist() == list(range(110))
    assert np.allclose(personal.random_effects_.loc[50:], model.random_effects_)
    assert np.allclose(personal.predict(twins), model.predict(TABLE))
    assert personal.estimates_.equals(model.estimates_)


def test_a_warm_start_reaches_the_same_fit_in_fewer_steps(model):
    warm = logistic().fit(TABLE, SCORES, start=model)
    assert warm.n_iter_ < model.n_iter_
    assert np.allclose(warm.estimates_, model.estimates_, rtol=1e-2)


def test_works_with_scikit_learn(model):
    assert model.score(TABLE, SCORES) == pytest.approx(
        r2_score(SCORES, model.predict(TABLE))
    )
    assert np.array_equal(
        pickle.loads(pickle.dumps(model)).predict(TABLE), model.predict(TABLE)
    )
    assert clone(model).fit(TABLE, SCORES).estimates_.equals(model.estimates_)
    with pytest.raises(NotFittedError):
        clone(model).predict(TABLE)
    search = GridSearchCV(
        logistic(), {"covariates": [(), ("group",)]}, cv=GroupKFold(2)
    )
    search.fit(*GROUPS, groups=GROUPS[0].subject)
    assert search.best_params_ == {"covariates": ("group",)}


def test_stopping_short_warns():
    with pytest.warns(ConvergenceWarning):
        assert not logistic(max_iter=1).fit(TABLE, SCORES).converged_


@pytest.mark.parametrize(
    ("settings", "table", "scores", "message"),
    [
        ({}, TABLE, 30 * SCORES, "subject 0 .* low=0 and high=1"),
        ({}, TABLE, 0 * SCORES, "constant"),
        ({}, TABLE, SCORES[1:], "y must have shape"),
        ({}, TABLE, ["n/a", *SCORES[1:]], r"row 0\) is 'n/a'"),
        ({}, TABLE, [np.inf, *SCORES[1:]], "finite"),
        ({}, TABLE.assign(subject=1), SCORES, "single subject"),
        ({}, TABLE.assign(subject=TABLE.index), SCORES, "two different times"),
        ({}, TABLE.assign(time="May"), SCORES, "must be numeric"),
        ({"p0": 1.0}, TABLE, SCORES, "p0 must lie strictly between"),
        ({"n_sources": 1}, TABLE, SCORES, "n_sources=1 is too many"),
    ],
)
def test_bad_input_is_refused_with_its_cause(settings, table, scores, message):
    with pytest.raises(ValueError, match=message):
        logistic(**settings).fit(table, scores)


def test_bad_questions_are_refused(model, grouped):
    questions = {
        "same data": lambda: grouped.likelihood_ratio_test(model),
        "not nested": lambda: model.likelihood_ratio_test(model),
        "never reaches": lambda: model.time_to_reach(1.0),
        "does not know subject 'x'": lambda: model.time_to_reach(0.5, subjects=["x"]),
        "confidence": lambda: model.forecast(TABLE, confidence=95),
        "same space": lambda: TimeShiftModel(Euclidean(1)).fit(
            TABLE, SCORES, start=model
        ),
    }
    for message, ask in questions.items():
        with pytest.raises(ValueError, match=message):
            ask()


def test_fits_to_shuffled_scores_are_not_nested(grouped):
    table, scores = GROUPS
    other = logistic().fit(table.assign(subject=np.roll(table.subject, 1)), scores)
    with pytest.raises(ValueError, match="same data"):
        grouped.likelihood_ratio_test(other)


def test_rows_without_any_score_count_for_nothing(model):
    absent = TABLE.assign(subject=TABLE.subject + 1000)
    padded = logistic().fit(pd.concat([TABLE, absent]), np.r_[SCORES, np.nan * SCORES])
    assert padded.bic_ == pytest.approx(model.bic_, abs=0.01)
    assert padded.random_effects_.n_visits.sum() == len(TABLE)
    with pytest.raises(ValueError, match="two different times"):
        logistic().fit(TABLE, np.where(TABLE.subject.duplicated(), np.nan, SCORES))
    with pytest.raises(ValueError, match="scores are all missing"):
        logistic(covariates=["group"]).fit(
            TABLE, np.where(TABLE.group > 0, np.nan, SCORES)
        )
