"""The route for a metric with only exp, log and an inner product."""

import tracemalloc

import geomstats.backend as gs
import numpy as np
import pytest
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.riemannian_metric import RiemannianMetric
from geomstats.geometry.spd_matrices import SPDMatrices
from geomstats.geometry.stiefel import Stiefel
from numpy.testing import assert_allclose

from geomstats_hgpm import (
    GeodesicPolynomialRegression,
    HierarchicalGeodesicPolynomialModel,
    KendallShapeSpace,
)
from geomstats_hgpm.geometry.dispatch import geometry_of
from geomstats_hgpm.geometry.numerical import NumericalMetric
from tests.helpers import cohort_points, noisy_curve, some_point, visit_table

pytestmark = pytest.mark.skipif(
    gs.__name__.endswith("pytorch"), reason="the solvers refuse pytorch"
)


class Bare(RiemannianMetric):
    """Three operations of another metric, with its vectors in another unit."""

    def __init__(self, space, source, unit=1.0):
        super().__init__(space)
        self.source, self.unit = source, unit

    def exp(self, tangent_vec, base_point):
        return self.source.exp(self.unit * tangent_vec, base_point)

    def log(self, point, base_point):
        return self.source.log(point, base_point) / self.unit

    def inner_product(self, left, right, base_point):
        return self.unit**2 * self.source.inner_product(left, right, base_point)


def bare(build, unit=1.0):
    return build().equip_with_metric(
        Bare, source=geometry_of(build()).metric, unit=unit
    )


def geodesics(space, length):
    geometry, base = geometry_of(space), some_point(space)
    draws = geometry.random_tangent(base, (2, 5), np.random.default_rng(0))
    unit, vector = geometry.scale(
        geometry.inner_product(draws, draws, base) ** -0.5, draws
    )
    return geometry, vector, base, length * unit


@pytest.mark.parametrize(
    "build",
    [lambda: Hypersphere(3), lambda: SPDMatrices(3), lambda: KendallShapeSpace(8, 3)],
)
@pytest.mark.parametrize(("length", "error"), [(0.1, 1e-8), (0.3, 1e-5), (1.0, 1e-2)])
def test_transport_has_the_stated_error(build, length, error):
    exact, vector, base, direction = geodesics(build(), length)
    gap = geometry_of(bare(build)).parallel_transport(vector, base, direction)
    gap -= exact.parallel_transport(vector, base, direction)
    assert exact.inner_product(gap, gap, exact.exp(direction, base)).max() < error**2


def test_transport_is_the_limit_of_geomstats_ladder():
    geometry, vector, base, direction = geodesics(Stiefel(5, 2), 0.3)
    assert isinstance(geometry.metric, NumericalMetric)
    ladder = geometry.metric.ladder_parallel_transport(
        1e-4 * vector, base, direction, 32
    )
    assert_allclose(
        geometry.parallel_transport(vector, base, direction),
        1e4 * ladder["transported_tangent_vec"],
        atol=1e-6,
    )


@pytest.mark.parametrize("unit", [1.0, 3.0], ids=["derivatives", "other_vectors"])
def test_a_cohort_gets_the_fit_of_the_closed_forms(unit):
    table = visit_table(8, n_visits=3)
    points = cohort_points(Hypersphere(2), table)
    fits = [
        HierarchicalGeodesicPolynomialModel(space, covariates=["dose"], method="mixed")
        .fit(table, points)
        .predict(table)
        for space in (Hypersphere(2), bare(lambda: Hypersphere(2), unit))
    ]
    assert_allclose(*fits, atol=1e-7)


def test_angles_may_wrap_round():
    class Angles(RiemannianMetric):
        def exp(self, tangent_vec, base_point):
            return (base_point + tangent_vec) % 1

        def log(self, point, base_point):
            return (point - base_point + 0.5) % 1 - 0.5

        def inner_product(self, left, right, base_point):
            return np.sum(left * right, axis=-1)

    times, space = np.arange(-2.0, 3), Euclidean(2).equip_with_metric(Angles)
    model = GeodesicPolynomialRegression(space).fit(
        times, np.outer(times, [0.1, -0.05]) % 1
    )
    assert_allclose(model.coef_, [[0.1, -0.05]], atol=1e-9)


def test_memory_is_far_below_the_dimension_cubed():
    size = 200
    space = bare(lambda: Hypersphere(size - 1))
    points = noisy_curve(Hypersphere(size - 1), np.linspace(-1, 1, 6))
    tracemalloc.start()
    model = GeodesicPolynomialRegression(space).fit(np.arange(6), points)
    geometry_of(space).coordinates(model.coef_, model.intercept_)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * size**3 / 10
