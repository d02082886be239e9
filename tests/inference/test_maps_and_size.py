"""What a map's effect means, and shape and size apart."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.product_manifold import ProductManifold
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import zscore

from geomstats_hgpm import HierarchicalGeodesicPolynomialModel as Model
from geomstats_hgpm import (
    KendallShapeSpace,
    ProcrustesShapeSpace,
    covariate_tests,
    landmark_test,
    permutation_test,
)
from tests.helpers import cohort_points, repose, visit_table

TABLE = visit_table(24).assign(
    time=lambda rows: 70 + 4 * rows["time"],
    dose=lambda rows: 30 * rows["dose"],
    site=np.arange(120) // 5 % 3,
    smokes=np.arange(120) < 35,
    load=np.random.default_rng(0).normal(size=120),
)
TABLE["site"] = np.array(["east", "north", "west"])[TABLE["site"]]
IS_MALE, ELAPSED = TABLE["sex"] == "M", TABLE["time"] - 70
STEP = np.array([-3.0, 0.0, 1.5])


@pytest.mark.parametrize(
    ("settings", "term", "on", "amount", "contrast"),
    [
        ({"covariates": ["sex"]}, "sex", "both", IS_MALE, "M − F"),
        (
            {"covariates": ["smokes"]},
            "smokes",
            "anchor",
            TABLE["smokes"],
            "True − False",
        ),
        ({"covariates": ["dose"]}, "dose", "both", TABLE["dose"], "per unit of dose"),
        (
            {"visit_covariates": ["load"]},
            "load",
            "both",
            TABLE["load"],
            "per unit of load",
        ),
        ({}, "time", "both", ELAPSED, "per unit of time"),
        (
            {"covariates": ["sex"]},
            "sex",
            "change",
            IS_MALE * ELAPSED,
            "M − F, per unit of time",
        ),
        (
            {"covariates": ["site"]},
            "site",
            "both",
            TABLE["site"].map({"east": 0.4, "north": 0, "west": 1}),
            "west − north",
        ),
        (
            {"covariates": ["site"], "ordinal": {"site": ["west", "east", "north"]}},
            "site",
            "both",
            TABLE["site"].map({"west": 0, "east": 1, "north": 2}),
            "per grade of site",
        ),
        (
            {"covariates": ["sex", "dose"], "interactions": ["sex:dose"]},
            "sex:dose",
            "both",
            IS_MALE * TABLE["dose"],
            "M − F, per unit of dose",
        ),
    ],
)
def test_the_effect_is_the_difference_that_was_put_in(
    settings, term, on, amount, contrast
):
    y = np.outer(amount, STEP) + np.random.default_rng(1).normal(0, 0.02, (120, 3))
    found = landmark_test(
        Model(Euclidean(3), **settings), TABLE, y, term, 199, 0, on=on
    )
    assert found.contrast == contrast
    assert_allclose(found.displacement, STEP, atol=0.02)
    assert_allclose(found.effect, np.abs(STEP), atol=0.02)
    assert_array_equal(found.pvalues <= 0.02, STEP != 0)


def test_each_entry_has_its_own_f_ratio_and_a_constant_one_has_none():
    table = visit_table(30, n_visits=1)
    y = np.random.default_rng(0).normal(size=(30, 3)) * [1, 50, 0]
    model = Model(Euclidean(3), covariates=["dose", "age"], time=None)
    found = landmark_test(model, table, y, "dose", 99, 0)
    peers = [smf.ols("y ~ dose + age", table.assign(y=each)).fit() for each in y.T[:2]]
    assert_allclose(
        found.statistic, [*(peer.tvalues["dose"] ** 2 for peer in peers), 0]
    )
    assert found.pvalues[2] == 1


def test_a_product_gets_one_p_value_a_factor():
    table, sphere = visit_table(24), Hypersphere(2)
    points = [cohort_points(sphere, table, seed, 0.4 * seed) for seed in range(2)]
    model = Model(ProductManifold([sphere, sphere], point_ndim=2), covariates=["dose"])
    found = landmark_test(model, table, np.stack(points, axis=1), "dose", 99, 0)
    assert_array_equal(found.pvalues <= 0.02, [False, True])


def test_the_map_shows_the_landmark_that_moves_in_the_inputs_units():
    table, rng = visit_table(40), np.random.default_rng(0)
    y = 50 * rng.normal(size=(60, 3)) + rng.normal(size=(40, 60, 3)).repeat(5, axis=0)
    outwards = y[:, 7].mean(axis=0) - y.mean(axis=(0, 1))
    y[(table["sex"] == "M").to_numpy(), 7] += 8 * outwards / np.linalg.norm(outwards)
    model = Model(KendallShapeSpace(60, 3), covariates=["sex"], include_size=True)
    where = landmark_test(model, table, repose(y, resize=False), "sex", 199, 0)
    # Alignment spreads a little of one landmark's movement over the others.
    assert_array_equal(np.flatnonzero(where.pvalues == 0.005), [7])
    assert np.delete(where.effect, 7).max() < 0.25 * where.effect[7]
    assert where.effect[7] == pytest.approx(8, rel=0.1)
    along = where.displacement[7] @ where.shape[7] / np.linalg.norm(where.shape[7])
    assert along == pytest.approx(8, rel=0.1)
    assert " of 60" in repr(where)


def sized(table, log_sizes, effect=0.0):
    space = ProcrustesShapeSpace(6, 2)
    still = cohort_points(space, table.assign(time=0.0), effect=effect)
    own = np.random.default_rng(1).normal(size=len(table))[
        pd.factorize(table["subject"])[0]
    ]
    noise = np.random.default_rng(2).normal(size=len(table))
    log_sizes = np.asarray(log_sizes) + 0.1 * own + 0.01 * noise
    return space, still * np.exp(log_sizes)[:, None, None], log_sizes


@pytest.mark.parametrize("term", ["age", "time"])
def test_a_change_of_size_alone_is_found_in_size_and_together(term):
    table = visit_table(30, staggered=True)
    space, y, log_sizes = sized(table, 0.4 * table[term])
    model = Model(space, covariates=["age"], include_size=True)
    both = permutation_test(model, table, y, term, 199, 0)
    assert both.pvalue == both.size.pvalue == 0.005
    assert both.shape.pvalue > 0.05
    assert both.statistic == pytest.approx(
        zscore([both.size.statistic, *both.size.null])[0]
    )
    size = permutation_test(
        Model(Euclidean(1), covariates=["age"]), table, log_sizes, term, 9
    )
    shape = permutation_test(Model(space, covariates=["age"]), table, y, term, 199, 0)
    assert both.size.statistic == pytest.approx(size.statistic)
    assert both.shape.to_frame().equals(shape.to_frame())
    expected = np.exp(log_sizes.mean()) * np.hypot(shape.effect, size.effect)
    assert both.effect == pytest.approx(expected, rel=0.05)
    where = landmark_test(model, table, y, term, 199, 0)
    assert where.size.pvalue == 0.005
    assert where.pvalues.min() > 0.05


def test_sizes_that_vary_widely_do_not_hide_an_effect_on_shape():
    table = visit_table(30)
    space, y, _ = sized(table, np.sin(np.arange(150) // 5), effect=0.1)
    model = Model(space, covariates=["dose"], include_size=True)
    (row,) = covariate_tests(model, table, y, 199, 0, on="both").to_frame().itertuples()
    assert row.shape_pvalue == 0.005
    assert row.pvalue <= 0.02 < row.size_pvalue


def test_allometry_is_a_test_of_shape_alone():
    table = visit_table(30)
    space, y, _ = sized(table, 0.5 * table["dose"], effect=0.2)
    model = Model(space, visit_covariates=["size"], include_size=True)
    result = permutation_test(model, table, y, "size", 99, 0)
    assert (result.pvalue, result.size) == (0.01, None)
    assert landmark_test(model, table, y, "size", 99, 0).contrast == "per unit of size"


@pytest.mark.parametrize("term", ["dose", "time"])
def test_shapes_that_were_scaled_have_no_size_to_test(term):
    space, table = ProcrustesShapeSpace(6, 2), visit_table(10)
    model = Model(space, covariates=["dose"], include_size=True)
    assert (
        permutation_test(model, table, cohort_points(space, table), term, 9).size
        is None
    )
