"""Bases in time and in the covariates, and how columns become numbers."""

import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.euclidean import Euclidean
from numpy.testing import assert_allclose
from scipy.interpolate import make_lsq_spline

from geomstats_hgpm import HierarchicalGeodesicPolynomialModel as Model
from geomstats_hgpm import KendallShapeSpace, read_cohort, scores_by_degree
from tests.helpers import visit_table

LINE = Euclidean(1)
both_methods = pytest.mark.parametrize("method", ["two-stage", "mixed"])
pytestmark = pytest.mark.filterwarnings("ignore::geomstats_hgpm.ExtrapolationWarning")


def terms(model, part="anchor"):
    return [term for at, term in model.term_names_ if at == part]


@both_methods
def test_a_spline_in_time_is_scipys_least_squares_spline(method):
    table, times = visit_table(6, n_visits=21), np.linspace(-1, 1, 21)
    y = np.sin(4 * table["time"]) + np.random.default_rng(0).normal(0, 0.1, len(table))
    model = Model(LINE, 3, time_basis="spline", method=method).fit(table, y)
    knots = np.r_[[-1] * 3, np.linspace(-1, 1, 5), [1] * 3]
    expected = make_lsq_spline(times, y.to_numpy().reshape(6, 21).mean(axis=0), knots)
    assert_allclose(
        model.predict(table[:21], "population")[:, 0], expected(times), atol=1e-9
    )


@both_methods
def test_a_periodic_basis_gives_the_fourier_coefficients(method):
    table = visit_table(5, n_visits=12)
    angle = 2 * np.pi * table["time"] / 3
    y = 1 + 2 * np.sin(angle) - 3 * np.cos(2 * angle)
    model = Model(
        LINE, 2, time_basis="periodic", period=3, time_origin=0, method=method
    ).fit(table, y)
    assert_allclose(
        np.r_[model.intercept_, model.coef_[:, 0]], [1, 2, 0, 0, -3], atol=1e-9
    )


@pytest.mark.parametrize("basis", ["periodic", "spline"])
def test_a_period_closes_the_real_hearts_cycle(data_dir, basis):
    heart = read_cohort(data_dir / "heart/heart.csv")
    model = Model(
        KendallShapeSpace(1572, 3), 3, time_basis=basis, period=25, n_time_knots=8
    )
    model.fit(heart.table, heart.points)
    before, start, end, after = model.predict(
        pd.DataFrame({"time": [-0.1, 0, 25, 24.9]})
    )
    assert_allclose([end, after], [start, before], atol=1e-12)
    assert model.score(heart.table, heart.points) > 0.7


@both_methods
@pytest.mark.parametrize("basis", ["spline", "kernel"])
def test_smooth_bases_follow_a_covariate_that_a_quadratic_cannot(basis, method):
    table = visit_table(60, n_visits=3)
    y = np.sin(5 * table["dose"]) * (1 + table["time"]) + (table["sex"] == "M")
    model = Model(LINE, 1, ["dose", "sex"], 2, method=method, n_covariate_knots=9)
    assert model.fit(table, y).score(table, y, "population") < 0.6
    model.set_params(covariate_basis=basis).fit(table, y)
    assert model.score(table, y, "population") > 0.995
    origin = pd.DataFrame({"time": 0, "dose": table["dose"].mean(), "sex": ["F", "M"]})
    assert model.predict(origin).mean() == pytest.approx(model.intercept_[0])


def test_two_valued_and_categorical_covariates_have_no_powers():
    table = visit_table(40).assign(site=np.repeat(list("abcabcab" * 5), 5))
    table["smokes"] = 5 * (table["age"] > 0)
    model = Model(LINE, 1, ["site", "smokes"], 2).fit(table, table["time"])
    assert terms(model) == [
        "site[b]",
        "site[c]",
        "smokes",
        "site[b]*smokes",
        "site[c]*smokes",
    ]


def test_categories_give_group_means_and_refuse_a_new_level():
    table = visit_table(9).assign(site=np.repeat(list("abc" * 3), 5))
    model = Model(LINE, covariates=["site"]).fit(table, table["age"])
    expected = table.groupby("site")["age"].transform("mean")
    assert_allclose(model.predict(table, "population")[:, 0], expected, atol=1e-9)
    with pytest.raises(ValueError, match=r"'site' is 'd' for row 0.*'a', 'b', 'c'"):
        model.predict(table.assign(site="d"), "population")


@pytest.mark.parametrize(
    "grades",
    [
        {"trivial": 0, "mild": 1, "mild to moderate": 1.5},
        ["trivial", "mild", "mild to moderate"],
    ],
)
def test_ordinal_grades_are_their_numbers(grades):
    table = visit_table(9).assign(grade=np.repeat(list(grades) * 3, 5))
    numbers = table["grade"].map(grades if isinstance(grades, dict) else grades.index)
    graded = Model(LINE, covariates=["grade"], ordinal={"grade": grades}).fit(
        table, table["age"]
    )
    numeric = Model(LINE, covariates=["grade"]).fit(
        table.assign(grade=numbers), table["age"]
    )
    between = pd.DataFrame({"time": [0.3], "grade": [0.5]})
    assert_allclose(graded.coef_, numeric.coef_, atol=1e-12)
    assert_allclose(graded.predict(between), numeric.predict(between))


def test_the_two_levels_can_have_their_own_covariates_and_degrees():
    table = visit_table(12)
    y = table["dose"] + table["age"] ** 2 * table["time"]
    model = Model(
        LINE, 1, ["dose"], tangent_covariates=["age"], tangent_covariate_degree=2
    )
    assert model.fit(table, y).score(table, y, "population") == pytest.approx(1)
    assert (terms(model), terms(model, "time")) == (["dose"], ["1", "age", "age^2"])


@pytest.mark.parametrize(("visit", "row"), [("first", 0), ("last", 4)])
def test_the_named_visit_gives_a_varying_covariate(visit, row):
    table = visit_table(8).assign(weight=np.random.default_rng(0).normal(size=40))
    table.loc[2, "weight"] = np.nan
    model = Model(LINE, covariates=["weight"], covariate_visit=visit).fit(
        table[::-1], table["age"][::-1]
    )
    assert_allclose(model.covariates_["weight"], table["weight"][row::5])
    strangers = table.assign(subject=table["subject"] + "x")
    steady = table.assign(weight=table["weight"][row::5].repeat(5).to_numpy())
    assert_allclose(model.predict(strangers), model.predict(steady, "population"))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1", "2.5", "3", "4", "n/a", "6"], "numbers as text, beside 'n/a'"),
        ([2] * 6, "same for every subject"),
        ([1, 2, np.inf, 4, 5, 6], "is inf for subject 's2'"),
        (pd.date_range("2020", periods=6), "dates"),
    ],
)
def test_covariates_that_would_mislead_are_refused(values, message):
    table = visit_table(6).assign(mass=np.repeat(values, 5))
    with pytest.raises(ValueError, match=message):
        Model(LINE, covariates=["mass"]).fit(table, table["time"])


def test_grades_that_are_numbers_keep_to_one_scale():
    table = visit_table(8).assign(grade=np.repeat([1, 2, 3, 5] * 2, 5))
    model = Model(LINE, covariates=["grade"], ordinal={"grade": [1, 2, 3, 5]})
    model.fit(table, table["grade"].replace(5, 4))
    asked = pd.DataFrame({"time": 0, "grade": [1, 1.5, 2, 4, 5]})
    assert_allclose(model.predict(asked)[:, 0], [1, 1.5, 2, 3.5, 4])
    with pytest.raises(ValueError, match=r"is 99\.0 for row 0"):
        model.predict(asked.assign(grade=99.0))


@pytest.mark.parametrize(
    ("values", "ordinal", "message"),
    [
        ([1, 2, 3], {"grade": [1, 2]}, "is 3 for subject 's2'"),
        ([1, 2, 4], {"grade": [1, 4]}, "is 2 for subject 's1'"),
        (
            ["low", "high", "99"],
            {"grade": pd.Series({"low": 0, "high": 5})},
            "'99'.*'low', 'high'",
        ),
        (
            ["low", "high", "low"],
            {"grades": ["low", "high"]},
            "'grades', which is no column",
        ),
        (["low", "high", "low"], ["grade"], "must be a dict"),
    ],
)
def test_grades_that_were_not_listed_are_refused(values, ordinal, message):
    table = visit_table(3).assign(grade=np.repeat(values, 5))
    with pytest.raises(ValueError, match=message):
        Model(LINE, covariates=["grade"], ordinal=ordinal).fit(table, table["time"])


def test_a_number_finds_the_level_that_spells_it():
    table = visit_table(6).assign(births=np.repeat(["1", "2", "3+"] * 2, 5))
    model = Model(LINE, covariates=["births"]).fit(table, table["age"])
    asked = pd.DataFrame({"time": 0, "births": [2, 1]})
    assert_allclose(model.predict(asked), model.predict(asked.astype({"births": str})))


def test_a_covariate_known_only_at_baseline_serves_every_call():
    table = visit_table(12)
    sparse = table.assign(dose=table["dose"].where(table["time"] == -1))
    y, model = (
        table["dose"] + np.sin(9 * table["age"] * table["time"]),
        Model(LINE, covariates=["dose"]),
    )
    expected = (
        model.fit(table, y).predict(table, "population"),
        scores_by_degree(model, table, y, [1], 3),
    )
    model.set_params(covariate_visit="first")
    assert_allclose(model.fit(sparse, y).predict(sparse, "population"), expected[0])
    assert_allclose(scores_by_degree(model, sparse, y, [1], 3), expected[1])
