import pickle

import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.landmarks import Landmarks
from geomstats.geometry.pre_shape import PreShapeSpace
from geomstats.geometry.product_manifold import ProductManifold
from geomstats.geometry.spd_matrices import SPDBuresWassersteinMetric, SPDMatrices
from geomstats.learning.geodesic_regression import GeodesicRegression
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline, CubicSpline
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import PolynomialFeatures
from statsmodels.robust.robust_linear_model import RLM

from geomstats_hgpm import GeodesicPolynomialRegression as Regression
from geomstats_hgpm import (
    KendallShapeSpace,
    ProcrustesShapeSpace,
    load_model,
    read_cohort,
    save_model,
)
from geomstats_hgpm.geometry.dispatch import geometry_of
from tests.helpers import SPACES, noisy_curve, repose

TIMES = np.linspace(-1, 1, 9)


def general_minimum(model, X, y, weights):
    """Let BFGS, with the space's own exp and dist, try to improve on a fit."""
    space, base = model.space, model.intercept_
    geometry, X = geometry_of(space), np.reshape(X, (len(y), -1))
    design = PolynomialFeatures(model.degree, include_bias=False).fit_transform(
        X - model.mean_
    )
    draws = geometry.random_tangent(base, (geometry.dim,), np.random.default_rng(0))
    basis = geometry.from_coordinates(
        np.linalg.qr(geometry.coordinates(draws, base).T)[0].T, base
    )
    y = y if model.reference_ is None else space.align(y, model.reference_)

    def cost(flat):
        steps = np.tensordot(flat.reshape(-1, geometry.dim), basis, axes=1)
        anchor = np.repeat(space.metric.exp(steps[0], base)[None], len(y), axis=0)
        vectors = space.to_tangent(
            np.tensordot(design, model.coef_ + steps[1:], 1), anchor
        )
        return weights @ space.metric.squared_dist(space.metric.exp(vectors, anchor), y)

    start = np.zeros((1 + len(model.coef_)) * geometry.dim)
    assert cost(start) == pytest.approx(model.error_, rel=1e-7)
    return minimize(cost, start, method="BFGS", options={"maxiter": 4}).fun


@pytest.mark.parametrize("name", SPACES)
def test_a_general_solver_cannot_improve_the_fit(name):
    space, weights = SPACES[name](), np.linspace(0.5, 2, 9)
    y = noisy_curve(space, TIMES, noise=0.2)
    model = Regression(space, degree=2).fit(TIMES, y, weights)
    assert model.converged_
    assert general_minimum(model, TIMES, y, weights) > (1 - 1e-8) * model.error_


def test_a_curved_metric_without_closed_forms_reaches_its_minimum():
    space = SPDMatrices(2).equip_with_metric(SPDBuresWassersteinMetric)
    y = noisy_curve(SPDMatrices(2), TIMES)
    model = Regression(space).fit(TIMES, y)
    assert general_minimum(model, TIMES, y, np.ones(9)) > (1 - 1e-6) * model.error_


def test_a_quadratic_whose_origin_lies_outside_wide_data_reaches_its_minimum():
    rng, sphere = np.random.default_rng(0), Hypersphere(2)
    X = rng.uniform(1, 3, (40, 2))
    y = sphere.projection(np.column_stack([X - 2, 1 + 0.3 * rng.normal(size=40)]))
    model = Regression(sphere, degree=2, center_X=False).fit(X, y)
    assert general_minimum(model, X, y, np.ones(40)) > (1 - 1e-8) * model.error_


def test_a_geodesic_most_of_the_way_round_the_sphere_is_found():
    angles = np.r_[np.linspace(-2.9, -2, 6), 0.0, np.linspace(2, 2.9, 6)]
    y = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    assert_allclose(
        Regression(Hypersphere(2)).fit(angles, y).predict(angles), y, atol=1e-9
    )


@pytest.mark.parametrize(
    ("path", "total", "minima"),
    [
        ("r/rats.csv", 0.748336334, {1: 0.158665035, 2: 0.120658784, 3: 0.102227516}),
        (
            "running/running.csv",
            0.595577564,
            {1: 0.112541621, 2: 0.0199633598, 3: 0.00209646861},
        ),
        (
            "heart/heart.csv",
            0.0519230516,
            {1: 0.0438018226, 3: 0.0213735122, 5: 0.0148357831},
        ),
    ],
)
def test_real_shapes_reach_independently_computed_minima(data_dir, path, total, minima):
    cohort = read_cohort(data_dir / path)
    X, y = cohort.table["time"], cohort.points
    if "rats" in path:
        X = np.log(X)
    if "running" in path:
        rows = (cohort.table["subject"] == "R01_25").to_numpy()
        X, y = cohort.table["phase"][rows], y[rows]
    for degree, minimum in ({0: total} | minima).items():
        model = Regression(KendallShapeSpace(*y.shape[1:]), degree).fit(X, y)
        assert model.error_ == pytest.approx(minimum, rel=1e-7)
        assert model.score(X, y) == pytest.approx(1 - minimum / total, abs=1e-7)
        assert model.training_score_ == pytest.approx(1 - minimum / total, abs=1e-7)


@pytest.mark.parametrize("center_X", [True, False])
def test_a_cubic_interpolates_four_points_as_in_figure_1(center_X):
    y = Hypersphere(2).projection(
        np.array([[1, 0, 0.2], [1, 0.5, 0.7], [1, 1, 0.1], [0.3, 1, 0.6]])
    )
    cubic = Regression(Hypersphere(2), 3, center_X).fit(np.arange(4), y)
    assert_allclose(cubic.predict(np.arange(4)), y, atol=1e-11)
    assert Regression(Hypersphere(2), 1, center_X).fit(np.arange(4), y).error_ > 0.05


@pytest.mark.parametrize(
    "name", ["sphere", "kendall_3d", "spd", "rotations", "hyperboloid"]
)
def test_a_noise_free_geodesic_is_recovered_from_far_ages(name):
    space, ages = SPACES[name](), np.linspace(60, 80, 6)
    geometry, ends = geometry_of(space), noisy_curve(space, np.array([-0.2, 0.2]))
    y = geometry.exp(
        geometry.scale((ages - 60) / 20, geometry.log(ends[1], ends[0])), ends[0]
    )
    for center_X in (True, False):
        assert Regression(space, center_X=center_X).fit(ages, y).error_ < 1e-18


@given(st.integers(0, 10**6), st.integers(1, 3), st.integers(1, 3))
def test_flat_space_is_weighted_least_squares_in_the_predictors_units(
    seed, degree, width
):
    rng = np.random.default_rng(seed)
    X, y, weights = (
        5 * rng.normal(size=(40, width)),
        rng.normal(size=(40, 2)),
        rng.random(40),
    )
    model = Regression(Euclidean(2), degree, center_X=False).fit(X, y, weights)
    terms = PolynomialFeatures(degree, include_bias=False).fit_transform(X)
    expected = LinearRegression().fit(terms, y, weights)
    assert_allclose(model.coef_, expected.coef_.T, atol=1e-9)
    assert_allclose(model.intercept_, expected.intercept_, atol=1e-9)


@pytest.mark.parametrize("kind", [ProcrustesShapeSpace, KendallShapeSpace])
@given(seed=st.integers(0, 10**6))
def test_order_pose_and_unit_of_time_do_not_matter(kind, seed):
    space, order = kind(40, 3), np.random.default_rng(seed).permutation(9)
    y = noisy_curve(space, TIMES, seed)
    seconds = 1.7e9 + 86400 * TIMES
    other = Regression(space, 3).fit(seconds[order], repose(y, seed)[order])
    assert_allclose(
        other.predict(seconds),
        Regression(space, 3).fit(TIMES, y).predict(TIMES),
        atol=1e-7,
    )


@pytest.mark.parametrize("name", ["sphere", "procrustes", "kendall_3d"])
def test_weights_are_repeats(name):
    space, counts = SPACES[name](), np.array([2, 0, 1, 3, 1, 1, 0, 2, 1])
    y = noisy_curve(space, TIMES)
    weighted = Regression(space, 2).fit(TIMES, y, counts)
    repeated = Regression(space, 2).fit(TIMES.repeat(counts), y.repeat(counts, axis=0))
    assert_allclose(weighted.predict(TIMES), repeated.predict(TIMES), atol=1e-7)


def test_the_square_of_a_two_valued_predictor_is_left_out():
    X = pd.DataFrame({"age": TIMES, "sex": np.arange(9) % 2})
    model = Regression(Euclidean(1), 2).fit(X, TIMES**2 + X["sex"])
    assert model.term_names_ == ["age", "sex", "age^2", "age*sex"]
    assert_allclose(
        model.predict(X[["sex", "age"]])[:, 0], TIMES**2 + X["sex"], atol=1e-12
    )


@pytest.mark.parametrize("name", SPACES)
def test_float32_points_fit_as_float64_do(name):
    space = SPACES[name]()
    y = noisy_curve(space, TIMES)
    rounded = Regression(space).fit(TIMES, y.astype(np.float32))
    assert_allclose(
        rounded.predict(TIMES),
        Regression(space).fit(TIMES, y).predict(TIMES),
        atol=1e-5,
    )
    assert np.all(space.belongs(rounded.predict(TIMES), atol=1e-10))


def test_planar_integer_shapes_in_3d_fit_as_they_do_in_2d():
    flat = np.round(
        1000 * noisy_curve(KendallShapeSpace(5, 2), TIMES, speed=0.2)
    ).astype(int)
    solid = repose(np.pad(flat, [(0, 0), (0, 0), (0, 1)]))
    errors = [
        Regression(KendallShapeSpace(*y.shape[1:])).fit(TIMES, y).error_
        for y in (flat, solid)
    ]
    assert errors[1] == pytest.approx(errors[0], rel=1e-8)


@pytest.mark.parametrize("kind", [ProcrustesShapeSpace, KendallShapeSpace])
def test_a_shape_that_never_changes_has_no_slope(kind):
    y = repose(np.repeat(noisy_curve(kind(60, 3), TIMES[:1]), 9, axis=0))
    model = Regression(kind(60, 3), 2).fit(TIMES, y)
    assert_allclose(model.coef_, 0, atol=1e-12)
    assert model.training_score_ == model.score(TIMES, y) == 1


def test_it_is_a_working_scikit_learn_and_geomstats_estimator():
    space, times = KendallShapeSpace(5, 2), np.linspace(-1, 1, 30)
    y = noisy_curve(space, times, noise=0.02)
    model = Regression(space).set(max_iter=50)
    assert isinstance(model, GeodesicRegression)
    assert (model.method, clone(model).max_iter) == ("riemannian", 50)
    with pytest.raises(NotFittedError):
        model.predict(times)
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(model, {"degree": [1, 2]}, cv=folds, n_jobs=2).fit(times, y)
    assert search.best_params_ == {"degree": 2}
    assert_allclose(
        pickle.loads(pickle.dumps(search)).predict(times), search.predict(times)
    )


def test_stopping_short_is_reported():
    y = noisy_curve(Hypersphere(2), TIMES)
    with pytest.warns(ConvergenceWarning, match="stopped short"):
        assert not Regression(Hypersphere(2), 2, max_iter=1).fit(TIMES, y).converged_


@pytest.mark.parametrize(
    "space",
    [ProductManifold([Hypersphere(2), Hypersphere(2)]), Landmarks(Hypersphere(2), 2)],
)
def test_a_product_is_fitted_factor_by_factor(space):
    curves = [noisy_curve(Hypersphere(2), TIMES, seed) for seed in (0, 1)]
    whole = Regression(space).fit(TIMES, np.stack(curves, axis=1))
    parts = [Regression(Hypersphere(2)).fit(TIMES, curve) for curve in curves]
    assert_allclose(whole.coef_[0], [part.coef_[0] for part in parts], atol=1e-12)
    assert_allclose(whole.error_, sum(part.error_ for part in parts))


@pytest.mark.parametrize("period", [None, 12.0])
def test_splines_in_flat_space_are_scipys_least_squares_splines(period):
    times, rng = np.linspace(2, 14, 41)[:-1], np.random.default_rng(0)
    values = np.sin(times * np.pi / 6) + rng.normal(0, 0.1, 40)
    model = Regression(Euclidean(1), 3, time_basis="spline", period=period).fit(
        times, values
    )
    if period:
        knots = times.mean() + np.linspace(0, period, 5)
        unit = np.eye(4)[[0, 1, 2, 3, 0]]
        basis = CubicSpline(knots, unit, bc_type="periodic")(times)
    else:
        knots = np.r_[
            [times[0]] * 3, np.linspace(times[0], times[-1], 5), [times[-1]] * 3
        ]
        basis = BSpline.design_matrix(times, knots, 3).toarray()
    expected = basis @ np.linalg.lstsq(basis, values, rcond=None)[0]
    assert_allclose(model.predict(times)[:, 0], expected, atol=1e-10)


def test_harmonics_recover_a_cycle_on_the_sphere_and_are_saved(tmp_path):
    sphere, months = Hypersphere(2), pd.DataFrame({"month": np.arange(12.0)})
    angles = months.to_numpy() * np.pi / 6
    vectors = np.hstack([0.5 * np.sin(angles), 0.2 * np.cos(2 * angles), 0 * angles])
    cycle = sphere.metric.exp(vectors, np.eye(3)[2])
    model = Regression(sphere, 2, center_X=False, time_basis="periodic", period=12)
    save_model(model.fit(months, cycle), tmp_path / "cycle.hgpm")
    model = load_model(tmp_path / "cycle.hgpm")
    assert model.term_names_ == [
        "sin1(month)",
        "cos1(month)",
        "sin2(month)",
        "cos2(month)",
    ]
    assert_allclose(model.coef_[[0, 3]], [[0.5, 0, 0], [0, 0.2, 0]], atol=1e-9)
    assert_allclose(model.predict(months + 36), cycle, atol=1e-9)


@pytest.mark.parametrize(
    ("settings", "n_predictors", "message"),
    [
        ({"time_basis": "spline"}, 2, "one predictor"),
        ({"time_basis": "periodic"}, 1, "period must be"),
        ({"period": 12}, 1, "period needs"),
        ({"time_basis": "wavelet"}, 2, "time_basis"),
    ],
)
def test_a_basis_that_cannot_work_is_refused(settings, n_predictors, message):
    values = np.random.default_rng(0).random((20, n_predictors))
    with pytest.raises(ValueError, match=message):
        Regression(Euclidean(1), **settings).fit(values, values[:, 0])


def test_hubers_loss_in_flat_space_is_statsmodels_robust_fit():
    rng, times = np.random.default_rng(0), np.linspace(-1, 1, 200)
    values = 2 * times + 0.1 * rng.standard_t(2, 200) + 3 * (times > 0.95)
    peer = RLM(values, np.vander(times, 2)).fit().params
    model = Regression(Euclidean(1), loss="huber").fit(times, values)
    assert_allclose([model.coef_.item(), model.intercept_.item()], peer, atol=5e-4)
    assert abs(Regression(Euclidean(1)).fit(times, values).coef_.item() - peer[0]) > 0.1
    assert_allclose(model.training_score_, model.score(times, values))


def test_hubers_loss_resists_far_shapes_and_ignores_rows_of_no_weight():
    space, times = KendallShapeSpace(80, 2), np.linspace(-1, 1, 15)
    truth, shapes = (noisy_curve(space, times, noise=noise) for noise in (0, 0.01))
    shapes[::5] = noisy_curve(space, times, noise=0.15)[::5]
    plain, robust = (
        Regression(space, 2, loss=loss).fit(times, shapes)
        for loss in ("squared", "huber")
    )
    misses = [
        space.metric.dist(fit.predict(times), truth).mean() for fit in (plain, robust)
    ]
    assert misses[1] < misses[0] / 3
    weighted = clone(robust).fit(times, shapes, weights=times < 0.5)
    subset = clone(robust).fit(times[times < 0.5], shapes[times < 0.5])
    assert_allclose(weighted.coef_, subset.coef_, atol=1e-6)


SHAPES = noisy_curve(KendallShapeSpace(5, 3), TIMES)


def replaced(row, value):
    shapes = SHAPES.copy()
    shapes[row] = value
    return shapes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((TIMES, replaced((3, 1, 2), np.nan)), "row 3 has a NaN"),
        ((TIMES, replaced((4, 0, 0), np.inf)), "row 4 has a NaN or infinite"),
        ((TIMES, replaced(2, 7.1)), "row 2 has coincident landmarks"),
        ((TIMES, replaced(5, np.outer(range(5), [1, 2, 3]))), "row 5 .* one line"),
        ((TIMES, [*SHAPES[:8], SHAPES[8, :4]]), r"row 8 has shape \(4, 3\)"),
        ((TIMES, SHAPES[:, :4]), "number of landmarks"),
        ((TIMES, SHAPES + 0j), "complex"),
        ((TIMES, None), "array of points"),
        ((TIMES[:8], SHAPES), "8 rows, but y has 9"),
        ((np.sign(TIMES + 0.1), SHAPES), "needs 3 distinct"),
        ((np.c_[TIMES, 2 * TIMES], SHAPES), "'x1' is collinear"),
        ((np.eye(9)[:, :4] + TIMES[:, None], SHAPES), "more terms than points"),
        ((np.r_[np.nan, TIMES[1:]], SHAPES), "row 0, column 0"),
        ((pd.date_range("2020", periods=9), SHAPES), "dates"),
        ((TIMES, SHAPES, TIMES), "not negative, unlike row 0"),
        ((TIMES, SHAPES, np.ones(3)), "weights must have shape"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        Regression(KendallShapeSpace(5, 3), 2).fit(*arguments)


@pytest.mark.parametrize(
    "name", ["sphere", "pre_shape", "quotient", "hyperboloid", "rotations", "spd"]
)
def test_points_off_a_stock_space_are_refused(name):
    y = noisy_curve(SPACES[name](), TIMES)
    y[6] *= -1.01
    with pytest.raises(ValueError, match="row 6 does not belong"):
        Regression(SPACES[name]()).fit(TIMES, y)


def test_an_uncentred_pre_shape_is_refused_with_the_way_out():
    y = (SHAPES + 0.1) / np.linalg.norm(SHAPES + 0.1, axis=(1, 2), keepdims=True)
    with pytest.raises(ValueError, match="ProcrustesShapeSpace"):
        Regression(PreShapeSpace(5, 3)).fit(TIMES, y)
