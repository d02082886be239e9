"""The estimators, their tests and their files, on each kind of space."""

import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.nfold_manifold import NFoldManifold
from geomstats.geometry.positive_reals import PositiveReals
from geomstats.geometry.product_manifold import ProductManifold
from geomstats.geometry.spd_matrices import SPDLogEuclideanMetric, SPDMatrices
from geomstats.geometry.special_orthogonal import SpecialOrthogonal
from geomstats.geometry.symmetric_matrices import SymmetricMatrices
from geomstats.information_geometry.multinomial import MultinomialDistributions
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

from geomstats_hgpm import (
    GeodesicPolynomialRegression,
    HierarchicalGeodesicPolynomialModel,
    KendallShapeSpace,
    ProcrustesShapeSpace,
    TimeShiftModel,
    bootstrap,
    landmark_test,
    load_model,
    permutation_test,
    save_model,
)
from geomstats_hgpm.geometry.dispatch import geometry_of
from geomstats_hgpm.numerics import chunks
from tests.helpers import cohort_points, noisy_curve, repose, visit_table
from tests.spaces import CLOSED_FORM, MORE_SPACES, scaled, spd

TIMES = np.linspace(-1, 1, 5)
TABLE = visit_table(12, n_visits=4)
ONE_OF_EACH_RULE = ["skeleton", "tract", "normal", "grassmannian", "bures_wasserstein"]


def solver_gain(space, model, times, points, max_iter=2):
    """Return the share of the cost that BFGS saves, on geomstats' own exp and dist."""
    metric, anchor = space.metric, model.intercept_
    entries = np.eye(anchor.size).reshape(-1, *anchor.shape)
    axes = [space.to_tangent(1e-2 * entry, anchor).ravel() for entry in entries]
    axes = np.linalg.svd(axes)[2][: space.dim].reshape(-1, *anchor.shape)

    def cost(step):
        shift, turn = 1e-2 * np.tensordot(step.reshape(2, -1), axes, axes=1)
        moved = metric.exp(shift, anchor)
        slope = space.to_tangent(model.coef_[0] + turn, moved)
        fitted = metric.exp(np.multiply.outer(times - model.mean_, slope), moved)
        return np.sum(metric.dist(fitted, points) ** 2) / model.error_

    start = np.zeros(2 * space.dim)
    assert cost(start) == pytest.approx(1, rel=1e-6)
    options = {"maxiter": max_iter, "eps": 1e-5, "gtol": 1e-4}
    return 1 - minimize(cost, start, method="BFGS", options=options).fun


# geomstats takes seconds over the others, whose gradients are tested with the adapter.
@pytest.mark.parametrize(
    "name",
    [
        name
        for name in MORE_SPACES
        if name not in ("grassmannian", "rotations_4d", "rigid_motions", "stiefel")
    ],
)
def test_a_general_solver_cannot_improve_the_regression(name):
    space = MORE_SPACES[name]()
    points = noisy_curve(space, TIMES, speed=0.2)
    model = GeodesicPolynomialRegression(space).fit(TIMES, points)
    assert solver_gain(space, model, TIMES, points) < 1e-6


@pytest.mark.parametrize("name", CLOSED_FORM)
@pytest.mark.parametrize("kind", [HierarchicalGeodesicPolynomialModel, TimeShiftModel])
def test_a_cohort_is_fitted_to_its_noise_and_saved(name, kind, tmp_path):
    space = MORE_SPACES[name]()
    points = cohort_points(space, TABLE, effect=0, variation=0.002, noise=0.02)
    model = kind(space).fit(TABLE, points)
    predicted = model.predict(TABLE)
    error = np.sqrt(geometry_of(space).squared_dist(predicted, points).mean())
    assert 0.01 < error < 0.025
    save_model(model, tmp_path / "model.hgpm")
    assert_allclose(load_model(tmp_path / "model.hgpm").predict(TABLE), predicted)


@pytest.mark.parametrize("name", ONE_OF_EACH_RULE)
def test_tests_find_an_effect_and_bands_hold_the_truth(name):
    space = MORE_SPACES[name]()
    points = cohort_points(space, TABLE, effect=0.15, variation=0.02)
    model = HierarchicalGeodesicPolynomialModel(space, covariates=["dose"])
    test = permutation_test(
        model, TABLE, points, "dose", n_permutations=99, random_state=0
    )
    assert test.pvalue <= 0.02
    band = bootstrap(model, TABLE, points, random_state=0).band(
        TABLE[:4], confidence=0.99
    )
    truth = cohort_points(space, TABLE, effect=0.15, variation=0, noise=0)[:4]
    miss = np.sqrt(geometry_of(space).squared_dist(band.estimate, truth))
    assert (miss < band.radius).all() and (band.radius < 0.1).all()


@pytest.mark.parametrize("name", ["skeleton", "tract", "centered_normal"])
def test_chunks_on_several_jobs_give_the_same_fit(name, monkeypatch):
    space = MORE_SPACES[name]()
    points = cohort_points(space, TABLE)
    whole = HierarchicalGeodesicPolynomialModel(space).fit(TABLE, points)
    monkeypatch.setattr(chunks, "CHUNK_SIZE", points.size // 3)
    parts = HierarchicalGeodesicPolynomialModel(space, n_jobs=2).fit(TABLE, points)
    assert_allclose(parts.predict(TABLE), whole.predict(TABLE), atol=1e-9)


@pytest.mark.parametrize("scale", [1.0, 2.0])
def test_a_map_has_one_p_value_a_factor_in_the_users_order(scale):
    factors = [Hypersphere(2), SPDMatrices(2), Hypersphere(2), Euclidean(1)]
    points = np.hstack(
        [
            cohort_points(factor, TABLE, seed, effect=0.3 * (seed == 2)).reshape(
                len(TABLE), -1
            )
            for seed, factor in enumerate(factors)
        ]
    )
    model = HierarchicalGeodesicPolynomialModel(
        scaled(ProductManifold(factors), scale), covariates=["dose"]
    )
    found = landmark_test(
        model, TABLE, points, "dose", n_permutations=199, random_state=0
    )
    assert (found.pvalues < 0.02).tolist() == [False, False, True, False]


@pytest.mark.parametrize("kind", [HierarchicalGeodesicPolynomialModel, TimeShiftModel])
def test_a_scale_is_a_change_of_unit(kind):
    points, unit = cohort_points(Euclidean(3), TABLE), np.array([1, 1, 3])
    plane = ProductManifold([Euclidean(2), scaled(Euclidean(1), 9.0)])
    stretched = ProductManifold([Euclidean(2), Euclidean(1)])
    assert_allclose(
        kind(plane).fit(TABLE, points).predict(TABLE) * unit,
        kind(stretched).fit(TABLE, points * unit).predict(TABLE),
        atol=1e-7,
    )


def test_equal_factors_share_a_batch_and_others_do_not():
    factors = [scaled(Hypersphere(2), 1.0 + index) for index in range(30)]
    factors += [SPDMatrices(2), spd(2, SPDLogEuclideanMetric), SPDMatrices(2)]
    kinds = geometry_of(ProductManifold(factors)).factors
    assert [len(each) for each in kinds] == [30, 2, 1]
    assert_allclose(kinds[0].scales, np.arange(1, 31))


@pytest.mark.parametrize(
    "shapes", [ProcrustesShapeSpace(5, 3), KendallShapeSpace(5, 3)]
)
@pytest.mark.parametrize("kind", [HierarchicalGeodesicPolynomialModel, TimeShiftModel])
def test_a_shape_factor_is_given_raw_and_its_pose_does_not_matter(
    shapes, kind, tmp_path
):
    space = ProductManifold([shapes, Euclidean(2)])
    forms, scores = (cohort_points(each, TABLE) for each in space.factors)
    first, second = (
        np.hstack([repose(forms, seed).reshape(len(TABLE), -1), scores])
        for seed in (1, 2)
    )
    model = kind(space).fit(TABLE, first)
    assert_allclose(
        model.predict(TABLE), kind(space).fit(TABLE, second).predict(TABLE), atol=1e-6
    )
    save_model(model, tmp_path / "model.hgpm")
    loaded = load_model(tmp_path / "model.hgpm")
    assert loaded.score(TABLE, second) == pytest.approx(model.score(TABLE, first))


def test_a_shape_factor_is_regressed_as_it_would_be_alone():
    shapes = ProcrustesShapeSpace(5, 2)
    raw = repose(noisy_curve(shapes, TIMES))
    alone = GeodesicPolynomialRegression(shapes).fit(TIMES, raw)
    both = GeodesicPolynomialRegression(NFoldManifold(shapes, 2))
    both.fit(TIMES, np.stack([raw, repose(raw, 1)], axis=1))
    assert_allclose(both.coef_[0], [alone.coef_[0]] * 2, atol=1e-7)


def test_log_euclidean_is_the_flat_model_of_the_logarithms():
    logs = cohort_points(SymmetricMatrices(3), TABLE)
    curved, flat = (
        HierarchicalGeodesicPolynomialModel(space, covariates=["dose"], method="mixed")
        .fit(TABLE, points)
        .predict(TABLE)
        for space, points in [
            (spd(3, SPDLogEuclideanMetric), expm(logs)),
            (SymmetricMatrices(3), logs),
        ]
    )
    assert_allclose(curved, expm(flat), atol=1e-9)


def test_rotation_vectors_may_cross_a_half_turn():
    vectors = Rotation.from_rotvec(np.outer(np.pi + 0.1 + 0.5 * TIMES, [0.6, 0, 0.8]))
    space = SpecialOrthogonal(3, point_type="vector")
    model = GeodesicPolynomialRegression(space).fit(TIMES, vectors.as_rotvec())
    assert_allclose(model.predict(TIMES), vectors.as_rotvec(), atol=1e-9)


def test_a_probability_may_be_zero():
    angles = np.linspace(0, 1, 5)
    shares = np.column_stack([np.sin(angles) ** 2, np.cos(angles) ** 2, 0 * angles])
    model = GeodesicPolynomialRegression(MultinomialDistributions(2, 1)).fit(
        angles, shares
    )
    assert_allclose(model.predict(angles), shares, atol=1e-9)


@pytest.mark.parametrize(
    ("space", "good", "bad"),
    [
        (ProductManifold([Hypersphere(1), PositiveReals()]), [0, 1, 2], [0, 1, -2]),
        (ProductManifold([Hypersphere(1), PositiveReals()]), [0, 1, 2], [1, 1, 2]),
        (NFoldManifold(KendallShapeSpace(3, 2), 1), [np.eye(3, 2)], np.ones((1, 3, 2))),
        (
            MORE_SPACES["elastic_curves"](),
            [[1, 0], [1, 1], [2, 1]],
            [[1, 0], [1, 0], [2, 1]],
        ),
        (MORE_SPACES["normal"](), [0, 1], [0, 0]),
        (MORE_SPACES["diagonal_normal"](), [0, 0, 1, 1], [0, 0, 1, 0]),
        (MORE_SPACES["multinomial"](), [0.2, 0.3, 0.5], [-0.2, 0.7, 0.5]),
        (SPDMatrices(2), np.eye(2), np.ones((2, 2))),
    ],
)
def test_a_point_off_the_space_is_named(space, good, bad):
    with pytest.raises(ValueError, match="row 2"):
        GeodesicPolynomialRegression(space).fit(
            pd.Series(range(4)), np.array([good, good, bad, good], dtype=float)
        )


@pytest.mark.parametrize("factor", [Hypersphere(2), SPDMatrices(2)])
def test_time_shifts_are_fitted_where_many_factors_add_up_to_long_residuals(factor):
    space, table = NFoldManifold(factor, 30), visit_table(10)
    points = cohort_points(space, table, noise=0.7)
    model = TimeShiftModel(space).fit(table, points)
    assert model.noise_std_ == pytest.approx(0.7 / np.sqrt(space.dim), rel=0.15)
