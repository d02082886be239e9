import itertools

import numpy as np
import pytest
import statsmodels.formula.api as smf
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.hypersphere import Hypersphere
from numpy.testing import assert_allclose
from scipy.stats import kstest, linregress

from benchmarks.inference_calibration import SHAPES, power_trial
from benchmarks.simulation import simulate
from geomstats_hgpm import (
    GeodesicPolynomialRegression,
    KendallShapeSpace,
    ProcrustesShapeSpace,
    covariate_tests,
    landmark_test,
    permutation_test,
)
from geomstats_hgpm import HierarchicalGeodesicPolynomialModel as Model
from tests.helpers import SPACES, cohort_points, noisy_curve, repose, visit_table

LINE, SPHERE = Euclidean(1), Hypersphere(2)
both_designs = pytest.mark.parametrize("staggered", [False, True])


@pytest.mark.parametrize(("on", "power"), [("anchor", 1), ("change", 0)])
def test_for_one_score_it_is_the_classical_f_test(on, power):
    table = visit_table(40)
    y = cohort_points(LINE, table, effect=0.02)[:, 0]
    subjects = table[::5].assign(
        own=np.polyfit(table["time"][:5], y.reshape(40, 5).T, 1)[power]
    )
    peer = smf.ols("own ~ dose + age", subjects).fit()
    model = Model(LINE, covariates=["dose", "age"], method="two-stage")
    result = permutation_test(model, table, y, "dose", 4999, 0, on=on)
    assert result.pvalue == pytest.approx(peer.pvalues["dose"], abs=0.03)
    assert result.statistic == pytest.approx(peer.tvalues["dose"] ** 2)
    adjusted = smf.ols("dose ~ age", subjects).fit().resid.std(ddof=0)
    spread = 1 if on == "anchor" else table["time"].std(ddof=0)
    assert result.effect == pytest.approx(abs(peer.params["dose"]) * adjusted * spread)


@both_designs
@pytest.mark.parametrize("name", SPACES)
def test_a_real_effect_is_found_on_every_space(name, staggered):
    space, table = SPACES[name](), visit_table(30, staggered=staggered)
    y, model = (
        cohort_points(space, table, effect=0.3),
        Model(space, covariates=["dose", "sex"]),
    )
    tests = covariate_tests(model, table, y, 99, 0, on="both").to_frame()
    assert tests.loc[("dose", "both"), "pvalue"] == 0.01
    assert (
        tests.loc[("dose", "both"), "r_squared"]
        > 3 * tests.loc[("sex", "both"), "r_squared"]
    )
    assert landmark_test(model, table, y, "dose", 99, 0).pvalues.min() == 0.01


def test_anchor_and_change_are_told_apart():
    table = visit_table(40)
    y = cohort_points(Euclidean(3), table, effect=0)
    model = Model(Euclidean(3), covariates=["dose", "age"])
    y = y + 0.1 * (table["dose"] + table["age"] * table["time"]).to_numpy()[:, None]
    tests = covariate_tests(model, table, y, 199, 0)
    found = tests.to_frame().query("pvalue <= 0.005").index.tolist()
    assert found == [
        ("dose", "both"),
        ("dose", "anchor"),
        ("age", "both"),
        ("age", "change"),
    ]
    assert "pvalue" in repr(tests)
    assert "<table" in tests._repr_html_()


@pytest.mark.parametrize("design", ["balanced", "all three"])
def test_a_small_effect_on_shape_is_found(design):
    assert all(power_trial(SHAPES[design], 0.03, seed)["test"] for seed in range(3))


def test_null_p_values_are_uniform_in_many_dimensions_beside_a_nuisance():
    model = Model(ProcrustesShapeSpace(200, 3), covariates=["nuisance", "tested"])
    cohorts = (simulate(seed, 15, 200, correlation=0.8) for seed in range(60))
    values = [
        permutation_test(model, each.table, each.points, "tested", 99, 0).pvalue
        for each in cohorts
    ]
    assert kstest(values, "uniform").pvalue > 0.01


@both_designs
@pytest.mark.parametrize("term", ["age", None])
def test_results_ignore_order_names_pose_units_and_jobs(term, staggered):
    space, table = KendallShapeSpace(6, 3), visit_table(20, staggered=staggered)
    y, order = (
        cohort_points(space, table),
        np.random.default_rng(0).permutation(len(table)),
    )
    other = table.assign(
        subject=table["subject"].str[::-1], time=365 * table["time"] + 9
    )
    model = Model(space, covariates=["dose", "age"])
    first = permutation_test(model, table, y, term, 599, 1)
    second = permutation_test(
        model, other.iloc[order], repose(y)[order], term, 599, 1, n_jobs=2
    )
    assert_allclose(second.null, first.null, rtol=1e-4)
    assert second.pvalue == first.pvalue


def test_one_trajectorys_test_of_time_agrees_with_every_permutation():
    times, model = np.linspace(-1, 1, 5), GeodesicPolynomialRegression(SPHERE)
    y = noisy_curve(SPHERE, times, speed=0.1, noise=0.15)
    scores = [
        model.fit(order, y).training_score_ for order in itertools.permutations(times)
    ]
    result = permutation_test(model, times, y, n_permutations=3999, random_state=0)
    assert result.statistic == pytest.approx(scores[0])
    assert result.pvalue == pytest.approx(
        np.mean(np.array(scores) >= scores[0] - 1e-9), abs=0.025
    )


@both_designs
def test_a_cohorts_test_of_time_holds_its_level_and_is_never_zero(staggered):
    table, model = (
        visit_table(12, staggered=staggered),
        Model(SPHERE, method="mixed" if staggered else "two-stage"),
    )
    moving = permutation_test(
        model, table, cohort_points(SPHERE, table, noise=0.005), None, 99, 0
    )
    assert moving.pvalue == 0.01
    still = (cohort_points(SPHERE, table.assign(time=0.0), seed) for seed in range(60))
    values = [permutation_test(model, table, y, "time", 99, 0).pvalue for y in still]
    assert kstest(values, "uniform").pvalue > 0.01


def test_each_subject_gets_its_own_test_of_time():
    table, rng = visit_table(3, n_visits=12), np.random.default_rng(0)
    y = np.r_[
        table["time"][:12] + 0.1 * rng.normal(size=12), rng.normal(size=12), np.ones(12)
    ]
    model = Model(LINE, method="two-stage")
    subjects = permutation_test(model, table, y, random_state=0).subjects
    assert_allclose(subjects["r_squared"][:2], model.fit(table, y).subject_scores_[:2])
    assert subjects["pvalue"].iloc[0] == 0.001
    peer = linregress(table["time"][12:24], y[12:24])
    assert subjects["pvalue"].iloc[1] == pytest.approx(peer.pvalue, abs=0.015)
    assert subjects["pvalue"].iloc[2] == 1


TABLE = visit_table(8)


@pytest.mark.parametrize(
    ("model", "table", "options", "message"),
    [
        (
            Model(LINE, covariates=["dose"]),
            TABLE,
            {"term": "age"},
            "Unknown term 'age'.*'dose'",
        ),
        (
            Model(LINE, covariates=["dose"]),
            TABLE[:15],
            {"term": "dose"},
            "Too few subjects",
        ),
        (
            Model(LINE, covariates=["dose"]),
            TABLE,
            {"term": "dose", "on": "slope"},
            "on must be",
        ),
        (
            Model(LINE, tangent_covariates=["dose"]),
            TABLE,
            {"term": "dose", "on": "anchor"},
            "no effect",
        ),
        (Model(LINE), TABLE, {"n_permutations": 0}, "n_permutations"),
        (Model(LINE, 0), TABLE, {}, "degree of at least 1"),
        (Model(LINE, time=None), TABLE, {}, "no time to test"),
        (Model(LINE, cluster="sex"), TABLE, {}, "Too few clusters.*there are 2"),
        (
            Model(LINE, covariates=["dose"]),
            TABLE,
            {"term": "dose:time", "on": "anchor"},
            "effect on change",
        ),
        (
            GeodesicPolynomialRegression(LINE),
            TABLE,
            {"term": "dose"},
            "needs a Hierarchical",
        ),
        (GeodesicPolynomialRegression(LINE), TABLE[["time"]][:2], {}, "Too few points"),
    ],
)
def test_what_cannot_be_tested_is_a_clear_error(model, table, options, message):
    with pytest.raises(ValueError, match=message):
        permutation_test(model, table, np.sin(np.arange(len(table))), **options)
