"""Rotations, and the subspaces that they move.

geomstats exponentiates one matrix at a time. Here a whole batch takes one symmetric
eigendecomposition, O(n³) a matrix, and in 3-D none.
"""

import math
from collections.abc import Callable

import geomstats.backend as gs
from geomstats.geometry.diffeo import Diffeo
from geomstats.geometry.grassmannian import GrassmannianCanonicalMetric
from geomstats.geometry.invariant_metric import BiInvariantMetric
from geomstats.geometry.matrices import Matrices

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.linalg import TINY, from_spectrum, gaps, transpose
from geomstats_hgpm.geometry.polynomial import DotProductMetric
from geomstats_hgpm.geometry.symmetric import (
    ConstantCurvatureMetric,
    SymmetricMetric,
    jacobi_factors,
)

# Row i holds the entries of the skew matrix whose coordinates are the i-th unit vector.
_SKEW_BASES = {
    2: gs.array([[0.0, -1, 1, 0]]),
    3: gs.array(
        [
            [0.0, 0, 0, 0, 0, -1, 0, 1, 0],
            [0.0, 0, 1, 0, 0, 0, -1, 0, 0],
            [0.0, -1, 0, 1, 0, 0, 0, 0, 0],
        ]
    ),
}


def _to_skew(vector: Array) -> Array:
    size = 2 if vector.shape[-1] == 1 else 3
    return gs.reshape(vector @ _SKEW_BASES[size], (*vector.shape[:-1], size, size))


def _to_vector(matrix: Array) -> Array:
    """Return the coordinates of the skew part."""
    return Matrices.flatten(matrix) @ transpose(_SKEW_BASES[matrix.shape[-1]]) / 2


def _squared_angle(skew: Array) -> Array:
    return gs.einsum("...ij,...ij->...", skew, skew)[..., None, None] / 2


def skew_exp(skew: Array) -> Array:
    """Exponentiate skew matrices, shape=[..., n, n]."""
    if (size := skew.shape[-1]) <= 3:
        cos, sinc = jacobi_factors(_squared_angle(skew) / 4)
        return gs.eye(size) + cos * sinc * skew + sinc**2 / 2 * (skew @ skew)
    squared_angles, planes = gs.linalg.eigh(-skew @ skew)
    cos, sinc = jacobi_factors(gs.abs(squared_angles))
    return from_spectrum(cos, planes) + skew @ from_spectrum(sinc, planes)


def rotation_log(rotation: Array) -> Array:
    """Take the logarithm of rotation matrices, shape=[..., n, n]."""
    if rotation.shape[-1] == 2:
        return _to_skew(gs.arctan2(rotation[..., 1, :1], rotation[..., 0, :1]))
    if rotation.shape[-1] == 3:
        return _to_skew(_rotation_vector(rotation))
    cos, planes = gs.linalg.eigh((rotation + transpose(rotation)) / 2)
    turned = (rotation - transpose(rotation)) / 2 @ planes
    sin = gs.sqrt(gs.sum(turned**2, axis=-2) + TINY)
    if gs.any(gs.logical_and(cos < 0, sin < 1e-12)):
        raise ValueError("Points half a turn apart are joined by no unique geodesic.")
    skew = turned * (gs.arctan2(sin, cos) / sin)[..., None, :] @ transpose(planes)
    return (skew - transpose(skew)) / 2


def _rotation_vector(rotation: Array) -> Array:
    """Compute the angle times the axis in 3-D, precisely at every angle."""
    sine = _to_vector(rotation)
    cos = (gs.einsum("...ii->...", rotation)[..., None] - 1) / 2
    sin = gs.sqrt(gs.sum(sine**2, axis=-1)[..., None] + TINY)
    axis = sine / sin
    if gs.any(is_half_turn := cos < -0.99):
        # The skew part vanishes there, and the symmetric part holds the axis instead.
        outer = rotation + transpose(rotation) - 2 * cos[..., None] * gs.eye(3)
        largest = gs.eye(3)[gs.argmax(gs.einsum("...ii->...i", outer), axis=-1)]
        row = gs.einsum("...i,...ij->...j", largest, outer)
        row = row / gs.sqrt(gs.sum(row**2, axis=-1) + TINY)[..., None]
        row = gs.where(gs.sum(row * sine, axis=-1)[..., None] < 0, -row, row)
        axis = gs.where(is_half_turn, row, axis)
    return gs.arctan2(sin, cos) * axis


def _commutator_spectrum(
    hermitian: Array, matrix: Array
) -> tuple[Array, Callable[[Array], Array]]:
    """Split a real matrix among the eigenspaces of ``W ↦ [H, [H, W]]``."""
    values, axes = gs.linalg.eigh(hermitian)
    inverse = gs.conj(transpose(axes))
    parts = inverse @ gs.cast(matrix, axes.dtype) @ axes
    return gaps(values) ** 2, lambda factor: gs.real(axes @ (factor * parts) @ inverse)


class RotationMetric(DotProductMetric, ConstantCurvatureMetric, BiInvariantMetric):
    """The bi-invariant metric of rotation matrices, with its Jacobi fields."""

    entry_length = math.sqrt(0.5)
    constant_curvature = 0.25
    """Up to 3-D. In more dimensions it is the greatest of the curvatures."""

    def inner_product(
        self, tangent_vec_a: Array, tangent_vec_b: Array, base_point: Array = None
    ) -> Array:
        """Return half the Frobenius product, so that distance is the angle in 3-D."""
        return self._dot(tangent_vec_a, tangent_vec_b, base_point)

    def _at_identity(self, tangent_vec: Array, base_point: Array) -> Array:
        matrix = transpose(base_point) @ tangent_vec
        return (matrix - transpose(matrix)) / 2

    def exp(self, tangent_vec: Array, base_point: Array) -> Array:
        """Take the group's exponential."""
        return base_point @ skew_exp(self._at_identity(tangent_vec, base_point))

    def log(self, point: Array, base_point: Array) -> Array:
        """Take the group's logarithm."""
        return base_point @ rotation_log(transpose(base_point) @ point)

    def parallel_transport(
        self,
        tangent_vec: Array,
        base_point: Array,
        direction: Array = None,
        end_point: Array = None,
    ) -> Array:
        """Turn the vector by half the rotation, on both sides."""
        direction = self._initial_velocity(base_point, direction, end_point)
        half = skew_exp(self._at_identity(direction, base_point) / 2)
        return base_point @ half @ self._at_identity(tangent_vec, base_point) @ half

    def curvature_spectrum(
        self, tangent_vec: Array, direction: Array, base_point: Array
    ) -> tuple[Array, Callable[[Array], Array]]:
        """Diagonalise ``R(w, v) v = −[v, [v, w]] / 4``."""
        if self._space.n <= 3:
            return super().curvature_spectrum(tangent_vec, direction, base_point)
        values, rescale = _commutator_spectrum(
            0.5j * self._at_identity(direction, base_point),
            self._at_identity(tangent_vec, base_point),
        )
        return values, lambda factor: base_point @ rescale(factor)


class GrassmannMetric(DotProductMetric, SymmetricMetric, GrassmannianCanonicalMetric):
    """The Grassmannian's metric, on projection matrices, with its Jacobi fields."""

    def inner_product(
        self, tangent_vec_a: Array, tangent_vec_b: Array, base_point: Array = None
    ) -> Array:
        """Return the Frobenius product."""
        return self._dot(tangent_vec_a, tangent_vec_b, base_point)

    def _turn(self, matrix: Array, direction: Array, base_point: Array) -> Array:
        """Apply the rotation that takes ``base_point`` along its geodesic."""
        product = direction @ base_point
        rotation = skew_exp(product - transpose(product))
        turned = rotation @ matrix @ transpose(rotation)
        return (turned + transpose(turned)) / 2

    def exp(self, tangent_vec: Array, base_point: Array) -> Array:
        """Rotate the subspace."""
        return self._turn(base_point, tangent_vec, base_point)

    def log(self, point: Array, base_point: Array) -> Array:
        """Halve the rotation that the reflections in the two subspaces make."""
        eye = gs.eye(self._space.n)
        skew = rotation_log((2 * point - eye) @ (2 * base_point - eye)) / 2
        return skew @ base_point - base_point @ skew

    def parallel_transport(
        self,
        tangent_vec: Array,
        base_point: Array,
        direction: Array = None,
        end_point: Array = None,
    ) -> Array:
        """Rotate the vector with the subspace."""
        direction = self._initial_velocity(base_point, direction, end_point)
        return self._turn(tangent_vec, direction, base_point)

    def curvature_spectrum(
        self, tangent_vec: Array, direction: Array, base_point: Array
    ) -> tuple[Array, Callable[[Array], Array]]:
        """Diagonalise ``R(w, v) v = [v, [v, w]]``."""
        return _commutator_spectrum(direction, tangent_vec)


class RotationVectorToMatrix(Diffeo):
    """From the angle times the axis, in 2-D or 3-D, to the rotation matrix."""

    def __call__(self, base_point: Array) -> Array:
        """Return the rotation matrices."""
        return skew_exp(_to_skew(base_point))

    def inverse(self, image_point: Array) -> Array:
        """Return the rotation vectors, whose angle is at most π."""
        return _to_vector(rotation_log(image_point))

    def _jacobian(self, base_point: Array) -> Array:
        """Return the map from a vector's change to the angular velocity in the body."""
        if base_point.shape[-1] == 1:
            return gs.ones_like(base_point)[..., None]
        skew = _to_skew(base_point)
        angle2 = _squared_angle(skew) + TINY
        cos, sinc = jacobi_factors(angle2 / 4)
        return (
            gs.eye(3) - sinc**2 / 2 * skew + (1 - cos * sinc) / angle2 * (skew @ skew)
        )

    def tangent(
        self, tangent_vec: Array, base_point: Array = None, image_point: Array = None
    ) -> Array:
        """Return the change of the matrix."""
        base_point = self.inverse(image_point) if base_point is None else base_point
        image_point = self(base_point) if image_point is None else image_point
        velocity = self._jacobian(base_point) @ tangent_vec[..., None]
        return image_point @ _to_skew(velocity[..., 0])

    def inverse_tangent(
        self,
        image_tangent_vec: Array,
        image_point: Array = None,
        base_point: Array = None,
    ) -> Array:
        """Return the change of the vector."""
        base_point = self.inverse(image_point) if base_point is None else base_point
        image_point = self(base_point) if image_point is None else image_point
        velocity = _to_vector(transpose(image_point) @ image_tangent_vec)
        return (gs.linalg.inv(self._jacobian(base_point)) @ velocity[..., None])[..., 0]
