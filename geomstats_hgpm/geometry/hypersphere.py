"""The sphere, with what geodesic polynomial regression needs.

A geodesic polynomial on the sphere is ``cos|v| a + sin|v| v / |v|``, where
``v = Σ_p b_p φ_p`` is tangent at the anchor ``a``.
"""

from collections.abc import Callable

import geomstats.backend as gs
from geomstats.geometry.euclidean import CanonicalEuclideanMetric, Euclidean
from geomstats.geometry.hypersphere import Hypersphere, HypersphereMetric
from geomstats.geometry.matrices import Matrices
from geomstats.geometry.riemannian_metric import RiemannianMetric

from geomstats_hgpm._typing import Array

_TINY = 1e-30


class _MatrixFreeMetric(CanonicalEuclideanMetric):
    """The dot product, without the identity matrix that its parent stores."""

    def __init__(self, space: Euclidean) -> None:
        RiemannianMetric.__init__(self, space)

    @property
    def metric_matrix_(self) -> Array:
        return gs.eye(self._space.dim)

    def inner_product(
        self, tangent_vec_a: Array, tangent_vec_b: Array, base_point: Array = None
    ) -> Array:
        product = gs.einsum("...i,...i->...", tangent_vec_a, tangent_vec_b)
        if base_point is None:
            return product
        return product + gs.zeros(base_point.shape[:-1])

    def squared_norm(self, vector: Array, base_point: Array = None) -> Array:
        return self.inner_product(vector, vector, base_point)


class SphereMetric(HypersphereMetric):
    """The round metric, precise at short range and right on any batch axes."""

    def dist(self, point_a: Array, point_b: Array) -> Array:
        """Compute the geodesic distance from chords, which keep small angles.

        Parameters
        ----------
        point_a, point_b : array-like, shape=[..., dim + 1]

        Returns
        -------
        dist : array-like, shape=[...]
        """
        norm = self._space.embedding_space.metric.norm
        return 2 * gs.arctan2(norm(point_a - point_b), norm(point_a + point_b))

    def log(self, point: Array, base_point: Array) -> Array:
        """Compute the logarithm, refusing an antipode, where it has no one value.

        Parameters
        ----------
        point, base_point : array-like, shape=[..., dim + 1]

        Returns
        -------
        log : array-like, shape=[..., dim + 1]
        """
        if gs.any(self.inner_product(point, base_point) < 1e-15 - 1.0):
            raise ValueError("Antipodal points are joined by no unique geodesic.")
        return super().log(point, base_point)

    def parallel_transport(
        self,
        tangent_vec: Array,
        base_point: Array,
        direction: Array = None,
        end_point: Array = None,
    ) -> Array:
        """Transport a vector along a geodesic, as one rank-one update.

        Parameters
        ----------
        tangent_vec, base_point : array-like, shape=[..., dim + 1]
        direction, end_point : array-like, shape=[..., dim + 1]
            The initial velocity of the geodesic, or its end. Give one.

        Returns
        -------
        transported : array-like, shape=[..., dim + 1]
        """
        if direction is None:
            if end_point is None:
                raise ValueError("Give the direction or the end_point of the geodesic.")
            direction = self.log(end_point, base_point)
        angle = gs.sqrt(self.squared_norm(direction) + _TINY)[..., None]
        turn = (gs.cos(angle) - 1) / angle**2 * direction
        turn = turn - gs.sin(angle) / angle * base_point
        along = self.inner_product(tangent_vec, direction)
        return tangent_vec + along[..., None] * turn

    def sum_residuals(
        self,
        polynomial: Array,
        design: Array,
        points: Array,
        weights: Array,
        jacobi: bool = True,
        align: Callable[[Array, Array], Array] | None = None,
    ) -> tuple[Array, Array]:
        """Sum the residuals of a geodesic polynomial at its anchor, term by term.

        Each residual is transported back along its geodesic. With ``jacobi``, its
        part across that geodesic is scaled by ``cos|v|`` for the anchor and by
        ``sin|v| / |v|`` for the coefficients. These adjoint Jacobi fields make the
        sums minus the gradient of half the sum of squared distances.

        The cost is O(n_points × n_terms × dim), in three matrix products.

        Parameters
        ----------
        polynomial : array-like, shape=[..., 1 + n_terms, dim + 1]
            The anchor, then the coefficients, which are tangent at it.
        design : array-like, shape=[..., n_points, n_terms]
        points : array-like, shape=[..., n_points, dim + 1]
        weights : array-like, shape=[..., n_points]
        jacobi : bool
        align : callable
            Moves points to the fitted points within their fibres, on a quotient.

        Returns
        -------
        squared_dist : array-like, shape=[..., n_points]
        sums : array-like, shape=[..., 1 + n_terms, dim + 1]
        """
        transpose = Matrices.transpose
        coef = polynomial[..., 1:, :]
        angle2 = gs.sum(design @ (coef @ transpose(coef)) * design, axis=-1)
        angle = gs.sqrt(gs.abs(angle2) + _TINY)[..., None]
        cos, sinc = gs.cos(angle), gs.sin(angle) / angle
        basis = gs.concatenate([cos, sinc * design], axis=-1)
        fitted = basis @ polynomial
        chord = (points if align is None else align(points, fitted)) - fitted

        half_chord = gs.sqrt(self.squared_norm(chord) + _TINY**2) / 2
        dist = 2 * gs.arcsin(gs.clip(half_chord, 0.0, 1.0))
        stretch = (weights * dist / gs.sin(dist))[..., None]
        along = chord @ transpose(polynomial)
        on_anchor = along[..., :1]
        on_velocity = gs.sum(along[..., 1:] * design, axis=-1)[..., None]

        terms = gs.concatenate([gs.ones_like(cos), design], axis=-1)
        across = basis if jacobi else terms
        lengthwise = (cos * terms - across) * (on_velocity / angle**2)
        lengthwise = transpose(stretch * (lengthwise - sinc * on_anchor * terms))
        across = transpose(stretch * across)
        in_span = gs.concatenate([-across @ on_anchor, lengthwise @ design], axis=-1)
        return dist**2, across @ chord + in_span @ polynomial


class Sphere(Hypersphere):
    """A ``Hypersphere`` with a `SphereMetric`, built in O(1) time and memory.

    Parameters
    ----------
    dim : int
        Dimension of the sphere.
    equip : bool
        Whether to equip the space with its metric.
    """

    def __init__(self, dim: int, equip: bool = True) -> None:
        super().__init__(dim, equip=equip)

    @staticmethod
    def default_metric() -> type[SphereMetric]:
        """Return the metric that equips the space."""
        return SphereMetric

    def _define_embedding_space(self) -> Euclidean:
        return Euclidean(self.dim + 1, equip=False).equip_with_metric(_MatrixFreeMetric)
