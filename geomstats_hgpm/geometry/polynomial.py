"""What a metric adds to geomstats' operations, so that curves can be fitted under it.

A geodesic polynomial is ``Exp(a, Σ_p b_p φ_p)``. It is held as one array,
``[..., 1 + n_terms, *shape]``: the anchor ``a``, then the coefficients ``b_p``, which
are tangent at the anchor.
"""

import math

import geomstats.backend as gs
from geomstats.geometry.riemannian_metric import RiemannianMetric

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.batching import on_points
from geomstats_hgpm.geometry.linalg import from_spectrum, transpose


class PolynomialMetric(RiemannianMetric):
    """A metric that evaluates geodesic polynomials and differentiates their fit.

    A subclass gives `residual_gradients` or `sum_residuals`. All its operations must
    take any batch axes that broadcast.

    Attributes
    ----------
    safe_radius : float
        Data within this distance of their mean give regression a single minimum.
    """

    safe_radius = 1.0

    def _flatten(self, vector: Array) -> Array:
        shape = self._space.shape
        return vector.reshape(
            (*vector.shape[: vector.ndim - len(shape)], math.prod(shape))
        )

    def _unflatten(self, entries: Array) -> Array:
        return entries.reshape((*entries.shape[:-1], *self._space.shape))

    def _scale(self, factor: Array, vector: Array) -> Array:
        return factor[(..., *[None] * self._space.point_ndim)] * vector

    def _initial_velocity(
        self, base_point: Array, direction: Array, end_point: Array
    ) -> Array:
        if direction is not None:
            return direction
        if end_point is None:
            raise ValueError("Give the direction or the end_point of the geodesic.")
        return self.log(end_point, base_point)

    def _velocity_and_anchor(
        self, polynomial: Array, design: Array
    ) -> tuple[Array, Array]:
        flat = self._flatten(polynomial)
        velocity = design @ flat[..., 1:, :]
        return self._unflatten(velocity), self._unflatten(flat[..., :1, :])

    def resolution(self, point: Array) -> float:
        """Estimate the distance below which points differ by rounding error alone.

        Parameters
        ----------
        point : array-like, shape=[..., *shape]

        Returns
        -------
        resolution : float
        """
        return 1e-13

    def polynomial_points(self, polynomial: Array, design: Array) -> Array:
        """Evaluate a geodesic polynomial (eq. 1 and 4 of Han et al.).

        Parameters
        ----------
        polynomial : array-like, shape=[..., 1 + n_terms, *shape]
        design : array-like, shape=[..., n_points, n_terms]
            The terms ``φ_p`` at each point.

        Returns
        -------
        points : array-like, shape=[..., n_points, *shape]
        """
        return self.exp(*self._velocity_and_anchor(polynomial, design))

    def transported_residual(
        self, tangent_vec: Array, base_point: Array, point: Array
    ) -> tuple[Array, Array]:
        """Take the residual from the end of a geodesic to a point, back to its start.

        Parameters
        ----------
        tangent_vec, base_point : array-like, shape=[..., *shape]
            The geodesic.
        point : array-like, shape=[..., *shape]

        Returns
        -------
        squared_dist : array-like, shape=[...]
        residual : array-like, shape=[..., *shape]
            Tangent at ``base_point``.
        """
        fitted = self.exp(tangent_vec, base_point)
        residual = self.log(point, fitted)
        backwards = -self._final_velocity(tangent_vec, base_point, fitted)
        return (
            gs.abs(self.inner_product(residual, residual, fitted)),
            self.parallel_transport(residual, fitted, direction=backwards),
        )

    def _final_velocity(self, velocity: Array, start: Array, end: Array) -> Array:
        return self.parallel_transport(velocity, start, direction=velocity)

    def residual_gradients(
        self, tangent_vec: Array, base_point: Array, point: Array
    ) -> tuple[Array, Array, Array]:
        """Differentiate ``−d²(Exp(base_point, tangent_vec), point) / 2``.

        Parameters
        ----------
        tangent_vec, base_point, point : array-like, shape=[..., *shape]

        Returns
        -------
        squared_dist : array-like, shape=[...]
        by_base_point : array-like, shape=[..., *shape]
            The gradient in ``base_point``, with ``tangent_vec`` transported along.
        by_tangent_vec : array-like, shape=[..., *shape]
            The gradient in ``tangent_vec``.
        """
        raise NotImplementedError("The metric gives no Jacobi fields.")

    def sum_residuals(
        self,
        polynomial: Array,
        design: Array,
        points: Array,
        weights: Array,
        jacobi: bool = True,
    ) -> tuple[Array, Array]:
        """Sum the residuals of a geodesic polynomial at its anchor, term by term.

        Parameters
        ----------
        polynomial : array-like, shape=[..., 1 + n_terms, *shape]
        design : array-like, shape=[..., n_points, n_terms]
        points : array-like, shape=[..., n_points, *shape]
        weights : array-like, shape=[..., n_points]
        jacobi : bool
            Whether residuals come back by adjoint Jacobi fields, which makes the sums
            minus the gradient of half the cost, or by parallel transport.

        Returns
        -------
        squared_dist : array-like, shape=[..., n_points]
        sums : array-like, shape=[..., 1 + n_terms, *shape]
        """
        velocity, anchor = self._velocity_and_anchor(polynomial, design)
        if not gs.any(velocity != 0):
            by_anchor = by_velocity = self.log(points, anchor)
            squared_dist = gs.abs(self.inner_product(by_anchor, by_anchor, anchor))
        elif jacobi:
            squared_dist, by_anchor, by_velocity = self.residual_gradients(
                velocity, anchor, points
            )
        else:
            squared_dist, by_anchor = self.transported_residual(
                velocity, anchor, points
            )
            by_velocity = by_anchor
        sums = [
            weights[..., None, :] @ self._flatten(by_anchor),
            transpose(weights[..., None] * design) @ self._flatten(by_velocity),
        ]
        return squared_dist, self._unflatten(gs.concatenate(sums, axis=-2))

    def to_coordinates(self, tangent_vec: Array, base_point: Array) -> Array:
        """Map tangent vectors to rows whose dot product is the metric.

        The map is continuous in the base point. By default it is the square root of
        the metric's matrix in a point's entries, which takes O(size²) memory.

        Parameters
        ----------
        tangent_vec, base_point : array-like, shape=[..., *shape]

        Returns
        -------
        coordinates : array-like, shape=[..., n_coordinates]
            There may be more coordinates than dimensions.
        """
        return _multiply(self._flatten(tangent_vec), self._roots(base_point)[0])

    def from_coordinates(self, coordinates: Array, base_point: Array) -> Array:
        """Undo `to_coordinates`.

        Parameters
        ----------
        coordinates : array-like, shape=[..., n_coordinates]
        base_point : array-like, shape=[..., *shape]

        Returns
        -------
        tangent_vec : array-like, shape=[..., *shape]
        """
        return self._unflatten(_multiply(coordinates, self._roots(base_point)[1]))

    def _roots(self, base_point: Array) -> tuple[Array, Array]:
        """Return the matrices of `to_coordinates` and of its inverse."""
        space = self._space
        size, shape = math.prod(space.shape), tuple(space.shape)
        base = self._unflatten(self._flatten(base_point)[..., None, :])
        axes = on_points(space.to_tangent, shape, self._unflatten(gs.eye(size)), base)
        entries = self._flatten(axes)
        # A row at a time: all pairs at once would be an array of the size cubed.
        rows = (self._unflatten(entries[..., row, None, :]) for row in range(size))
        gram = gs.stack([self.inner_product(row, axes, base) for row in rows], axis=-1)
        values, vectors = gs.linalg.eigh(gram)
        lengths = gs.sqrt(values[..., size - space.dim :])
        vectors = vectors[..., size - space.dim :]
        root = from_spectrum(lengths, vectors)
        inverse = from_spectrum(1 / lengths, vectors) @ entries
        return root, inverse


def _multiply(rows: Array, matrices: Array) -> Array:
    if matrices.ndim == 2:
        return rows @ matrices
    return (rows[..., None, :] @ matrices)[..., 0, :]


class DotProductMetric(PolynomialMetric):
    """A metric that is the dot product of the vectors' entries, up to a constant.

    Attributes
    ----------
    entry_length : float
        The length of a vector whose entries' squares sum to one.
    """

    entry_length = 1.0

    def to_coordinates(self, tangent_vec: Array, base_point: Array) -> Array:
        """Return the entries, in the metric's unit."""
        entries = self._flatten(tangent_vec)
        return entries if self.entry_length == 1 else entries * self.entry_length

    def from_coordinates(self, coordinates: Array, base_point: Array) -> Array:
        """Undo `to_coordinates`."""
        vector = self._unflatten(coordinates)
        return vector if self.entry_length == 1 else vector / self.entry_length

    def _dot(self, left: Array, right: Array, base_point: Array) -> Array:
        product = gs.einsum("...i,...i->...", self._flatten(left), self._flatten(right))
        if self.entry_length != 1:
            product = product * self.entry_length**2
        if base_point is None:
            return product
        return product + gs.zeros(base_point.shape[: -self._space.point_ndim])
