"""Scores as they are measured: counts, grades, heavy tails, limits and mixed curves."""

import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.positive_reals import PositiveReals
from geomstats.geometry.product_manifold import ProductManifold
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.time_shift_families import FAMILIES
from benchmarks.time_shift_family_coverage import true_values
from geomstats_hgpm import LogisticSpace, TimeShiftModel, load_model, save_model
from geomstats_hgpm.geometry.charts import chart_of
from geomstats_hgpm.learning.time_shift.families.choice import NoiseOptions

NAMES = ["censored", "student", "proportional", "binomial", "ordinal"]


def noise_of(truth):
    return truth.problem(*truth.simulate(2, 0))[1].noise


@pytest.fixture(scope="module")
def fits():
    return {
        name: FAMILIES[name].model(tol=0.01).fit(*FAMILIES[name].simulate(40, 0))
        for name in NAMES
    }


@pytest.mark.parametrize("name", NAMES)
def test_estimates_lie_near_the_truth(fits, name):
    found = fits[name].estimates_
    errors = (found.estimate - true_values(FAMILIES[name])) / found.std_error
    assert fits[name].converged_
    assert errors.count() >= 4
    assert errors.abs().max() < 3.5


@pytest.mark.parametrize("name", ["student", "proportional", "binomial"])
@settings(max_examples=10)
@given(share=st.floats(0.05, 0.95), level=st.floats(0.01, 0.99))
def test_quantiles_about_one_mean_are_scipys(name, share, level):
    truth, noise = FAMILIES[name], noise_of(FAMILIES[name])
    mean, level = share * truth.high, level + np.pi * 1e-6
    (found,) = noise.quantiles(np.full((1, 1, 1), mean), np.ones(1), [level])
    assert noise.possible(found).item() == pytest.approx(truth.law(mean).ppf(level))


@pytest.mark.parametrize("name", NAMES[1:])
def test_draws_have_the_expected_value_and_variance(name):
    noise, mean = noise_of(FAMILIES[name]), np.full((1, 100_000), 2.5)
    draws, std = noise.draw(mean, np.random.default_rng(0)), noise.variance(mean) ** 0.5
    assert draws.mean() == pytest.approx(noise.expected(mean)[0, 0], abs=0.02)
    assert draws.std() == pytest.approx(std[0, 0], rel=0.04)


def test_forecasts_of_grades_are_grades_and_their_chances_are_those_of_samples(fits):
    model, table = (
        fits["ordinal"],
        pd.DataFrame({"subject": range(20_000), "time": 72.0}),
    )
    forecast, draws = (
        model.forecast(table[:1], level="population"),
        model.sample(table, 0),
    )
    shares = pd.Series(draws).value_counts(normalize=True).sort_index()
    assert list(forecast.probabilities) == list(shares.index) == [0, 1, 2, 3, 4]
    assert np.allclose(forecast.probabilities.iloc[0], shares, atol=0.012)

    known = model.forecast(table[:8], 0.8)
    assert np.isin([known.lower, known.upper], shares.index).all()
    assert np.allclose(known.mean, known.probabilities @ shares.index, atol=1e-3)
    inside = (known.lower[:, None] <= range(5)) & (known.upper[:, None] >= range(5))
    assert ((known.probabilities * inside).sum(axis=1) >= 0.8).all()


def test_nothing_is_predicted_or_drawn_past_a_ceiling(fits):
    table = pd.DataFrame({"subject": range(10), "time": 85.0})
    forecast = fits["censored"].forecast(table)
    assert forecast.upper.max() == fits["censored"].sample(table, 0).max() == 8.0
    assert forecast.mean.max() <= 8.0 + 1e-9


def test_a_density_is_not_compared_with_a_mass(fits):
    cohort = FAMILIES["binomial"].simulate(40, 0)
    gaussian = (
        FAMILIES["binomial"].model(noise="gaussian").fit(*cohort, fits["binomial"])
    )
    with pytest.raises(ValueError, match="cannot be compared"):
        fits["binomial"].likelihood_ratio_test(gaussian)
    said = " ".join(str(fits["binomial"].summary()).split())
    assert "binomial, 20 items" in said
    assert "cannot be compared" in said


def test_a_count_beside_a_volume_is_fitted_saved_and_shared(tmp_path):
    table = FAMILIES["binomial"].simulate(20, 0)[0]
    latent = np.random.default_rng(0).standard_normal((2, 20))[:, table.subject]
    means = FAMILIES["binomial"].mean(0, latent, table.time)
    rng = np.random.default_rng(1)
    counts = rng.binomial(20, means / 20)
    volume = 1e3 * (means / (20 - means)) ** 0.2 * rng.normal(1, 0.05, len(table))
    scores = pd.DataFrame({"test": counts, "volume": volume.mask(table.index % 7 == 0)})
    space = ProductManifold([LogisticSpace(high=20), PositiveReals()], point_ndim=1)
    noise = {"volume": "proportional", "test": "binomial"}
    model = TimeShiftModel(space, p0=[10, 1e3], noise=noise, tol=0.01).fit(
        table, scores
    )
    assert model.noise_ == ("binomial", "proportional")
    rates = model.estimates_.estimate
    assert rates["rate[volume]"] / rates["rate[test]"] == pytest.approx(0.2, rel=0.15)

    save_model(model.without_subjects(), tmp_path / "model.hgpm")
    loaded = load_model(tmp_path / "model.hgpm").personalize(table[:5], scores[:5])
    ours, theirs = model.forecast(table[:5]), loaded.forecast(table[:5])
    assert np.allclose([ours.lower, ours.upper], [theirs.lower, theirs.upper])
    assert ours.probabilities["test"].shape == (5, 21)


@pytest.mark.parametrize(
    ("space", "values", "name"),
    [
        (LogisticSpace(), [0, 1] * 9, "binomial, 1 item"),
        (Euclidean(1), [1, 2] * 9, "ordinal, 2 grades"),
        (LogisticSpace(high=3), [0, 0.5, 1, 2, 3] * 9, "ordinal, 5 grades"),
        (LogisticSpace(high=30), [*range(24, 31)] * 9, "gaussian"),
        (Euclidean(1), [1, 2, 3, 4], "gaussian"),
    ],
)
def test_auto_is_gaussian_but_for_very_few_values(space, values, name):
    scores, chart = np.array(values, float)[:, None], chart_of(space, np.zeros(1))
    assert str(*NoiseOptions().families(chart, scores, ("y",))) == name


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        (LogisticSpace(high=10), {"noise": "poisson"}, "noise must be"),
        (LogisticSpace(high=10), {"noise": "binomial"}, "subject 0.*count of items"),
        (Euclidean(1), {"noise": "binomial"}, "number of items"),
        (Euclidean(1), {"noise": "ordinal"}, "50 distinct values"),
        (Euclidean(1), {"noise": "proportional"}, "subject 1.*positive"),
        (Euclidean(1), {"noise": ["student"] * 2}, "one for each of the 1"),
        (Euclidean(1), {"floor": {"iq": 0}}, r"floor names \['iq'\]"),
        (Euclidean(1), {"floor": 1, "noise": "student"}, "only a Gaussian"),
        (Euclidean(1), {"floor": 5, "ceiling": 2}, "between floor=5"),
    ],
)
def test_scores_that_a_family_cannot_give_are_refused(space, options, message):
    table, scores = FAMILIES["gaussian"].simulate(10, 0)
    scores = np.abs(scores) * (table.index != 5)
    with pytest.raises(ValueError, match=message):
        TimeShiftModel(space, suspects="keep", **options).fit(table, scores)


def test_families_need_a_flat_space_of_scores():
    table = FAMILIES["gaussian"].simulate(10, 0)[0]
    with pytest.raises(ValueError, match="only to spaces of scores"):
        TimeShiftModel(Hypersphere(2), noise="student").check(table)
    with pytest.raises(ValueError, match="point_ndim=1"):
        TimeShiftModel(ProductManifold([LogisticSpace(), PositiveReals()])).check(table)


def test_a_new_grade_counts_as_the_nearest_with_a_warning(fits):
    table = pd.DataFrame({"subject": "new", "time": [70.0, 72.0]})
    with pytest.warns(UserWarning, match="none of the fitted grades"):
        odd = fits["ordinal"].personalize(table, [1.0, 2.2])
    even = fits["ordinal"].personalize(table, [1.0, 2.0])
    assert np.allclose(odd.predict(table), even.predict(table))
