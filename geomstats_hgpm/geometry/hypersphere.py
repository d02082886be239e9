"""The sphere, with what geodesic polynomial regression needs.

A geodesic polynomial on the sphere is ``cos|v| a + sin|v| v / |v|``, where
``v = Σ_p b_p φ_p`` is tangent at the anchor ``a``.
"""

from collections.abc import Callable

import geomstats.backend as gs
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.hypersphere import Hypersphere, HypersphereMetric

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.euclidean import FlatMetric
from geomstats_hgpm.geometry.linalg import TINY, transpose
from geomstats_hgpm.geometry.polynomial import DotProductMetric
from geomstats_hgpm.geometry.symmetric import ConstantCurvatureMetric, jacobi_factors


def _polynomial_basis(polynomial: Array, design: Array) -> tuple[Array, Array, Array]:
    """Return the multiples of a polynomial's rows that sum to its points.

    With them come ``|v|²`` and ``sin|v| / |v|`` at each point.
    """
    coef = polynomial[..., 1:, :]
    angle2 = gs.sum(design @ (coef @ transpose(coef)) * design, axis=-1)[..., None]
    angle2 = gs.abs(angle2) + TINY
    cos, sinc = jacobi_factors(angle2)
    return gs.concatenate([cos, sinc * design], axis=-1), angle2, sinc


class SphereMetric(DotProductMetric, ConstantCurvatureMetric, HypersphereMetric):
    """The round metric, precise at short range and right on any batch axes."""

    constant_curvature = 1.0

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
        direction = self._initial_velocity(base_point, direction, end_point)
        angle = gs.sqrt(self.squared_norm(direction) + TINY)[..., None]
        turn = (gs.cos(angle) - 1) / angle**2 * direction
        turn = turn - gs.sin(angle) / angle * base_point
        along = self.inner_product(tangent_vec, direction)
        return tangent_vec + along[..., None] * turn

    def polynomial_points(self, polynomial: Array, design: Array) -> Array:
        """Evaluate a geodesic polynomial at all its points, by one matrix product.

        Parameters
        ----------
        polynomial : array-like, shape=[..., 1 + n_terms, dim + 1]
        design : array-like, shape=[..., n_points, n_terms]

        Returns
        -------
        points : array-like, shape=[..., n_points, dim + 1]
        """
        return _polynomial_basis(polynomial, design)[0] @ polynomial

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
        basis, angle2, sinc = _polynomial_basis(polynomial, design)
        cos = basis[..., :1]
        fitted = basis @ polynomial
        chord = (points if align is None else align(points, fitted)) - fitted

        half_chord = gs.sqrt(self.squared_norm(chord) + TINY**2) / 2
        dist = 2 * gs.arcsin(gs.clip(half_chord, 0.0, 1.0))
        stretch = (weights * dist / gs.sin(dist))[..., None]
        along = chord @ transpose(polynomial)
        along_anchor = along[..., :1]
        along_velocity = gs.sum(along[..., 1:] * design, axis=-1)[..., None]

        terms = gs.concatenate([gs.ones_like(cos), design], axis=-1)
        across = basis if jacobi else terms
        lengthwise = (cos * terms - across) * (along_velocity / angle2)
        lengthwise = transpose(stretch * (lengthwise - sinc * along_anchor * terms))
        across = transpose(stretch * across)
        in_span = gs.concatenate([-across @ along_anchor, lengthwise @ design], axis=-1)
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
        """Return the metric that equips the space.

        Returns
        -------
        metric : type
        """
        return SphereMetric

    def _define_embedding_space(self) -> Euclidean:
        return Euclidean(self.dim + 1, equip=False).equip_with_metric(FlatMetric)
