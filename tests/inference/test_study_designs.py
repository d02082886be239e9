"""Interactions, visit covariates, clusters and single visits, against peers."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from geomstats.geometry.euclidean import Euclidean
from numpy.testing import assert_allclose
from statsmodels.stats.anova import anova_lm

from geomstats_hgpm import HierarchicalGeodesicPolynomialModel as Model
from geomstats_hgpm import (
    ProcrustesShapeSpace,
    covariate_tests,
    landmark_test,
    permutation_test,
)
from tests.helpers import cohort_points, visit_table

LINE = Euclidean(1)
ONE_VISIT = {"subject": None, "time": None}


def landmarks(data_dir, name):
    table = pd.read_csv(data_dir / "landmarks" / f"{name}.csv")
    points = table.filter(regex=r"^[xy]\d+$").to_numpy().reshape(len(table), -1, 2)
    return table, points, ProcrustesShapeSpace(*points.shape[1:])


@pytest.mark.parametrize(
    ("name", "ratios"),
    [
        ("plethodon", {"species": 14.544, "site": 32.000, "species:site": 15.352}),
        (
            "pupfish",
            {"log_size": 7.908, "Sex": 10.234, "Pop": 15.590, "Sex:Pop": 6.012},
        ),
        ("larval_tail", {"treatment": 5.721, "family": 2.235}),
    ],
)
def test_f_ratios_are_geomorphs(data_dir, name, ratios):
    table, points, space = landmarks(data_dir, name)
    table = table.filter(regex=r"^\D+$").assign(log_size=np.log(table.get("CS", 1)))
    model = Model(
        space,
        covariates=[term for term in ratios if ":" not in term],
        interactions=[term for term in ratios if ":" in term],
        **ONE_VISIT,
    )
    found = covariate_tests(model, table, points, 199, 0).to_frame().droplevel("on")
    assert found["statistic"].to_dict() == pytest.approx(ratios, rel=0.01)
    assert found["pvalue"].max() <= 0.05


def test_main_effects_and_their_interaction_have_type_ii_sums_of_squares():
    table = visit_table(45, n_visits=1).assign(site=np.repeat(list("abc"), [9, 14, 22]))
    table["y"] = np.random.default_rng(0).normal(size=45) + table["dose"] * (
        table["site"] == "a"
    )
    model = Model(
        LINE, covariates=["dose", "site"], interactions=["dose:site"], **ONE_VISIT
    )
    found = covariate_tests(model, table, table["y"], 99, 0).to_frame().droplevel("on")
    peer = anova_lm(smf.ols("y ~ dose * site", table).fit(), typ=2)
    left, peer = peer.loc["Residual", "sum_sq"], peer.loc[found.index]
    assert_allclose(found["statistic"], peer["F"])
    assert_allclose(found["r_squared"], peer["sum_sq"] / (peer["sum_sq"] + left))
    assert_allclose(found["effect"], np.sqrt(peer["sum_sq"] / 45))
    reverse = permutation_test(model, table, table["y"], "site:dose", 99, 0)
    assert reverse.pvalue == found.loc["dose:site", "pvalue"]


def test_time_is_tested_across_subjects_who_are_each_seen_once():
    table = visit_table(50, n_visits=1).assign(time=lambda rows: rows["age"])
    table["y"] = 0.4 * table["time"] + np.random.default_rng(0).normal(size=50)
    model = Model(LINE, covariates=["sex"], tangent_covariates=[])
    result = permutation_test(model, table, table["y"], None, 4999, 0)
    peer = smf.ols("y ~ time + sex", table).fit()
    assert result.statistic == pytest.approx(peer.tvalues["time"] ** 2)
    assert result.pvalue == pytest.approx(peer.pvalues["time"], abs=0.04)


def test_a_visit_covariate_has_the_mixed_models_wald_ratio_beside_a_free_trend():
    table, rng = visit_table(30), np.random.default_rng(0)
    table["load"] = table["time"] ** 2 + rng.normal(size=150)
    table["y"] = (
        20 * cohort_points(LINE, table)[:, 0] + 0.2 * table["load"] + table["time"] ** 2
    )
    result = permutation_test(
        Model(LINE, visit_covariates=["load"]), table, table["y"], "load", 99, 0
    )
    peer = smf.mixedlm(
        "y ~ load + C(time)", table, groups="subject", re_formula="time"
    ).fit()
    assert result.statistic == pytest.approx(peer.tvalues["load"] ** 2, rel=0.03)
    assert result.pvalue <= 0.02


def test_time_is_adjusted_for_a_visit_covariate_that_rises_with_it():
    table, rng = visit_table(30), np.random.default_rng(0)
    table["load"] = table["time"] + rng.normal(size=150)
    y = table["load"] + 0.3 * rng.normal(size=150)
    alone, adjusted = (
        permutation_test(
            Model(LINE, visit_covariates=names), table, y, None, 99, 0
        ).pvalue
        for names in ([], ["load"])
    )
    assert alone == 0.01
    assert adjusted > 0.05


def test_a_treatment_that_all_start_at_once_cannot_be_told_from_a_trend():
    table = visit_table(12).assign(treated=lambda rows: rows["time"] > 0)
    y = cohort_points(LINE, table)
    model = Model(LINE, covariates=["dose"], visit_covariates=["treated"])
    with pytest.raises(ValueError, match="cannot tell 'treated'"):
        permutation_test(model, table, y, "treated")
    with pytest.warns(UserWarning, match="cannot tell 'treated'"):
        tests = covariate_tests(model, table, y, 9, on="both")
    assert [test.term for test in tests.tests] == ["dose"]


def test_a_trait_of_clusters_is_tested_as_their_means_would_be():
    rng, sites = np.random.default_rng(0), np.arange(84) // 6
    table = pd.DataFrame({"site": sites, "trait": rng.normal(size=14)[sites]})
    y = rng.normal(size=(14, 4))[sites] + 0.5 * rng.normal(size=(84, 4))
    model = Model(Euclidean(4), covariates=["trait"], **ONE_VISIT)
    means = permutation_test(
        model, table[::6], y.reshape(14, 6, 4).mean(1), "trait", 4999, 0
    )
    nested = permutation_test(
        model.set_params(cluster="site"), table, y, "trait", 4999, 0
    )
    assert nested.statistic == pytest.approx(means.statistic, rel=1e-4)
    assert nested.pvalue == pytest.approx(means.pvalue, abs=0.025)


def test_a_product_with_time_is_the_effect_on_change():
    table = visit_table(12)
    data = Model(LINE, covariates=["dose"]), table, cohort_points(LINE, table)
    spelt = permutation_test(*data, "dose:time", 99, 0).to_frame()
    assert spelt.equals(permutation_test(*data, "dose", 99, 0, on="change").to_frame())


def test_controls_seen_once_are_compared_at_the_anchor_alone():
    table = visit_table(30).query("sex == 'F' or time == 0")
    y = cohort_points(LINE, table, effect=0)[:, 0] + 0.3 * (table["sex"] == "M")
    model = Model(LINE, covariates=["sex"])
    tests = covariate_tests(model, table, y, 99, 0).to_frame()
    assert tests["pvalue"].to_dict() == {("sex", "both"): 0.01}
    with pytest.raises(ValueError, match="cannot tell the effect of 'sex' on change"):
        permutation_test(model, table, y, "sex", on="change")


def test_a_bent_trend_changes_no_test_of_groups_of_different_ages():
    table = visit_table(40, staggered=True)
    table["time"] += table["sex"] == "M"
    y, model = (
        cohort_points(LINE, table, effect=0)[:, 0],
        Model(LINE, covariates=["sex"]),
    )
    straight, bent = (
        permutation_test(model, table, y + bend * table["time"] ** 3, "sex", 1999, 0)
        for bend in (0, 0.1)
    )
    assert bent.statistic == pytest.approx(straight.statistic, rel=0.05)
    assert bent.pvalue == pytest.approx(straight.pvalue, abs=0.05)


def test_gaps_are_filled_without_the_tested_effect():
    """Filled from the full model, they would count as more evidence of its estimate."""
    table, rng = visit_table(40, n_visits=1), np.random.default_rng(0)
    y = rng.normal(size=(40, 2)) + np.outer(table["dose"], [0, 2])
    y[10:, 1] = np.nan
    model = Model(Euclidean(2), covariates=["dose"], time=None)
    found = landmark_test(model, table, y, "dose", 9, 0)
    seen = smf.ols("y ~ dose", table.assign(y=y[:, 1])).fit()
    assert 0 < found.statistic[1] < seen.tvalues["dose"] ** 2
