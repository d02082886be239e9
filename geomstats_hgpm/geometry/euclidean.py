"""The dot product of vectors or of matrices."""

import math

import geomstats.backend as gs
from geomstats.geometry.euclidean import EuclideanMetric
from geomstats.geometry.manifold import Manifold
from geomstats.geometry.riemannian_metric import RiemannianMetric

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.polynomial import DotProductMetric


class FlatMetric(DotProductMetric, EuclideanMetric):
    """The dot product, without the identity matrix that geomstats' metric stores."""

    safe_radius = math.inf

    def __init__(self, space: Manifold) -> None:
        RiemannianMetric.__init__(self, space)

    @property
    def metric_matrix_(self) -> Array:
        """The identity matrix, built when it is asked for."""
        return gs.eye(self._space.dim)

    def inner_product(
        self, tangent_vec_a: Array, tangent_vec_b: Array, base_point: Array = None
    ) -> Array:
        """Return the sum of the products of the entries."""
        return self._dot(tangent_vec_a, tangent_vec_b, base_point)

    def parallel_transport(
        self,
        tangent_vec: Array,
        base_point: Array = None,
        direction: Array = None,
        end_point: Array = None,
    ) -> Array:
        """Return the vector, repeated over any batch axes that broadcast."""
        given = [
            each for each in (base_point, direction, end_point) if each is not None
        ]
        return gs.copy(gs.broadcast_arrays(tangent_vec, *given)[0])

    def resolution(self, point: Array) -> float:
        """Return rounding error, which grows with the points' magnitude."""
        return 1e-14 * float(gs.amax(gs.abs(point)))

    def transported_residual(
        self, tangent_vec: Array, base_point: Array, point: Array
    ) -> tuple[Array, Array]:
        """Return the residual, which is the same at every point."""
        residual = self.log(point, base_point) - tangent_vec
        return self.inner_product(residual, residual), residual

    def residual_gradients(
        self, tangent_vec: Array, base_point: Array, point: Array
    ) -> tuple[Array, Array, Array]:
        """Return the residual as both gradients."""
        squared_dist, residual = self.transported_residual(
            tangent_vec, base_point, point
        )
        return squared_dist, residual, residual
