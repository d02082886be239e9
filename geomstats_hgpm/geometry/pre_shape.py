"""The pre-shape sphere's metric, and its bundle over Kendall's shape space.

A vector at ``p`` is vertical if it is ``p Ω`` with ``Ω`` skew, and horizontal if
``pᵀ w`` is symmetric. Skew matrices are held by their coordinates in a basis.
"""

from collections.abc import Callable
from itertools import combinations

import geomstats.backend as gs
from geomstats.geometry.matrices import Matrices
from geomstats.geometry.pre_shape import PreShapeBundle, PreShapeMetric, PreShapeSpace

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.linalg import transpose
from geomstats_hgpm.geometry.polynomial import DotProductMetric
from geomstats_hgpm.geometry.procrustes import best_rotation


class SkewCoordinates:
    """Coordinates of the skew matrices of one size."""

    def __init__(self, ambient_dim: int) -> None:
        eye = gs.eye(ambient_dim)
        pairs = combinations(range(ambient_dim), 2)
        upper = gs.stack([gs.outer(eye[row], eye[col]) for row, col in pairs])
        basis = upper - transpose(upper)
        self.dim = basis.shape[0]
        self._shape = (ambient_dim, ambient_dim)
        self._basis = Matrices.flatten(basis)
        products = gs.einsum("aik,bjk->ijab", basis, basis)
        self._products = gs.reshape(products, (ambient_dim**2, self.dim**2))

    def of(self, matrix: Array) -> Array:
        """Return the coordinates of ``matrix − matrixᵀ``, as a column."""
        return (Matrices.flatten(matrix) @ transpose(self._basis))[..., None]

    def matrix(self, column: Array) -> Array:
        """Return the skew matrix with the given coordinates."""
        flat = column[..., 0] @ self._basis
        return gs.reshape(flat, tuple(flat.shape[:-1]) + self._shape)

    def sylvester(self, symmetric: Array) -> Array:
        """Return the matrix of the map ``Ω ↦ S Ω + Ω S``."""
        flat = Matrices.flatten(symmetric) @ self._products
        return gs.reshape(flat, (*flat.shape[:-1], self.dim, self.dim))

    def gram_sylvester(self, point: Array) -> Array:
        """Return the Sylvester map of ``pᵀ p``, kept invertible for a straight shape."""
        gram = transpose(point) @ point
        return self.sylvester(gram) + 1e-16 * gs.eye(self.dim)


class ShapeBundle(PreShapeBundle):
    """The bundle of rotations, right for planar shapes and on any batch axes."""

    def __init__(self, total_space: PreShapeSpace) -> None:
        super().__init__(total_space)
        self.skew = SkewCoordinates(total_space.ambient_dim)

    def align(self, point: Array, base_point: Array) -> Array:
        """Rotate ``point`` as near to ``base_point`` as it goes, never reflecting.

        Parameters
        ----------
        point, base_point : array-like, shape=[..., k_landmarks, ambient_dim]

        Returns
        -------
        aligned : array-like, shape=[..., k_landmarks, ambient_dim]
        """
        return point @ best_rotation(transpose(point) @ base_point)

    def vertical_skew(self, tangent_vec: Array, base_point: Array) -> Array:
        """Return the skew ``Ω`` for which ``base_point @ Ω`` is the vertical part."""
        asymmetry = self.skew.of(transpose(base_point) @ tangent_vec)
        return self.skew.matrix(
            gs.linalg.inv(self.skew.gram_sylvester(base_point)) @ asymmetry
        )

    def vertical_projection(
        self, tangent_vec: Array, base_point: Array, return_skew: bool = False
    ) -> Array:
        """Project onto the vectors that only rotate ``base_point``.

        Parameters
        ----------
        tangent_vec, base_point : array-like, shape=[..., k_landmarks, ambient_dim]
        return_skew : bool
            Whether to return the skew matrix too, with the parent's sign.

        Returns
        -------
        vertical : array-like, shape=[..., k_landmarks, ambient_dim]
        """
        skew = self.vertical_skew(tangent_vec, base_point)
        vertical = base_point @ skew
        return (vertical, -skew) if return_skew else vertical


class ProcrustesMetric(DotProductMetric, PreShapeMetric):
    """The pre-shape sphere's metric, with what regression needs."""

    def polynomial_points(self, polynomial: Array, design: Array) -> Array:
        """Evaluate a geodesic polynomial of configurations, on the sphere.

        Parameters
        ----------
        polynomial : array-like, shape=[..., 1 + n_terms, k_landmarks, ambient_dim]
        design : array-like, shape=[..., n_points, n_terms]

        Returns
        -------
        points : array-like, shape=[..., n_points, k_landmarks, ambient_dim]
        """
        sphere = self.image_space.metric
        return self._unflatten(
            sphere.polynomial_points(self._flatten(polynomial), design)
        )

    def sum_residuals(
        self,
        polynomial: Array,
        design: Array,
        points: Array,
        weights: Array,
        jacobi: bool = True,
        align: Callable[[Array, Array], Array] | None = None,
    ) -> tuple[Array, Array]:
        """Apply `SphereMetric.sum_residuals` to configurations of landmarks.

        Parameters
        ----------
        polynomial : array-like, shape=[..., 1 + n_terms, k_landmarks, ambient_dim]
        design : array-like, shape=[..., n_points, n_terms]
        points : array-like, shape=[..., n_points, k_landmarks, ambient_dim]
        weights : array-like, shape=[..., n_points]
        jacobi : bool
        align : callable
            Rotates points onto the fitted points, on the quotient.

        Returns
        -------
        squared_dist : array-like, shape=[..., n_points]
        sums : array-like, shape=[..., 1 + n_terms, k_landmarks, ambient_dim]
        """
        flatten, unflatten = self.diffeo, self.diffeo.inverse

        def align_flat(point: Array, base_point: Array) -> Array:
            if align is None:
                return point
            return flatten(align(unflatten(point), unflatten(base_point)))

        squared_dist, sums = self.image_space.metric.sum_residuals(
            flatten(polynomial), design, flatten(points), weights, jacobi, align_flat
        )
        return squared_dist, unflatten(sums)
