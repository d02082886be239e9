"""Closed forms for flat space, hyperbolic space, 3-D rotations and SPD matrices."""

import math
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.operations import NEAR, Geometry


def _sinhc(value: Array) -> Array:
    value = np.abs(value) + 1e-30
    return np.sinh(value) / value


class FlatGeometry(Geometry):
    """A vector space with the dot product."""

    safe_radius = math.inf

    def exp(self, vector: Array, base: Array) -> Array:
        """Add."""
        return base + vector

    def log(self, point: Array, base: Array) -> Array:
        """Subtract."""
        return point - base

    def inner_product(self, left: Array, right: Array, base: Array) -> Array:
        """Return the dot product."""
        return np.einsum("...i,...i->...", self._flatten(left), self._flatten(right))

    def parallel_transport(
        self,
        vector: Array,
        base: Array,
        direction: Array = None,
        end_point: Array = None,
    ) -> Array:
        """Return the vector, repeated over the batch."""
        target = end_point if direction is None else direction
        return np.broadcast_arrays(vector, base, target)[0].copy()

    def resolution(self, points: Array) -> float:
        """Return rounding error, which grows with the data's magnitude."""
        return 1e-14 * float(np.abs(points).max())

    def coordinates(self, vector: Array, base: Array) -> Array:
        """Flatten."""
        return self._flatten(vector)

    def from_coordinates(self, rows: Array, base: Array) -> Array:
        """Unflatten."""
        return rows.reshape(*rows.shape[:-1], *self.shape)

    def _pull(
        self, anchor: Array, velocity: Array, points: Array, jacobi: bool
    ) -> tuple[Array, Array, Array]:
        residual = points - anchor - velocity
        return self.inner_product(residual, residual, anchor), residual, residual


class ConstantCurvatureGeometry(Geometry):
    """A space whose Jacobi fields are sines and cosines, or their hyperbolic kin."""

    curvature: float

    def _adjoint(
        self, residual: Array, fitted: Array, velocity: Array, anchor: Array
    ) -> tuple[Array, Array]:
        carried = self._carry_back(residual, fitted, velocity, anchor)
        speed2 = np.abs(self.inner_product(velocity, velocity, anchor)) + 1e-30
        along = self.scale(
            self.inner_product(carried, velocity, anchor) / speed2, velocity
        )
        angle = np.emath.sqrt(self.curvature * speed2)
        across = carried - along
        return (
            along + self.scale(np.cos(angle).real, across),
            along + self.scale((np.sin(angle) / angle).real, across),
        )


class HyperboloidGeometry(ConstantCurvatureGeometry):
    """Hyperbolic space, as a hyperboloid."""

    curvature = -1.0
    safe_radius = math.inf

    def accept(self, points: Array) -> tuple[Array, Array]:
        """Recompute the first coordinate: geomstats' projection moves points far."""
        height = np.sqrt(1 + np.sum(points[:, 1:] ** 2, axis=1))
        near = np.abs(points[:, 0] - height) <= NEAR * height
        return np.column_stack([height, points[:, 1:]]), near

    def parallel_transport(
        self,
        vector: Array,
        base: Array,
        direction: Array = None,
        end_point: Array = None,
    ) -> Array:
        """Transport by the end point: geomstats' norm of a tiny direction can be NaN."""
        end = self.exp(direction, base) if end_point is None else end_point
        share = self.inner_product(vector, end, base) / (
            1 - self.inner_product(base, end, base)
        )
        return vector + self.scale(share, base + end)


class RotationGeometry(ConstantCurvatureGeometry):
    """Rotation matrices in 3-D, where distance is the angle of rotation."""

    curvature = 0.25

    @staticmethod
    def _expm(skew: Array) -> Array:
        axis = (skew - skew.swapaxes(-1, -2))[..., [2, 0, 1], [1, 2, 0]] / 2
        return Rotation.from_rotvec(axis.reshape(-1, 3)).as_matrix().reshape(skew.shape)

    def exp(self, vector: Array, base: Array) -> Array:
        """Use SciPy's closed form: geomstats exponentiates one matrix at a time."""
        return base @ self._expm(base.swapaxes(-1, -2) @ vector)

    def log(self, point: Array, base: Array) -> Array:
        """Use SciPy's closed form, which is precise at every angle."""
        relative = base.swapaxes(-1, -2) @ point
        axis = Rotation.from_matrix(relative.reshape(-1, 3, 3)).as_rotvec()
        return base @ np.cross(np.eye(3), axis[:, None]).reshape(relative.shape)

    def parallel_transport(
        self,
        vector: Array,
        base: Array,
        direction: Array = None,
        end_point: Array = None,
    ) -> Array:
        """Turn the vector by half the rotation, on both sides."""
        direction = self.log(end_point, base) if direction is None else direction
        inverse = base.swapaxes(-1, -2)
        half = self._expm(inverse @ direction / 2)
        return base @ half @ inverse @ vector @ half


class SPDGeometry(Geometry):
    """Symmetric positive definite matrices with the affine-invariant metric."""

    safe_radius = math.inf

    def __init__(self, space: Any) -> None:
        super().__init__(space)
        self._rows, self._cols = np.triu_indices(space.n)
        self._lengths = np.where(self._rows == self._cols, 1.0, math.sqrt(2))

    @staticmethod
    def _roots(base: Array) -> tuple[Array, Array]:
        """Return the square root and its inverse."""
        values, vectors = np.linalg.eigh(base)
        root, turned = np.sqrt(values)[..., None, :], vectors.swapaxes(-1, -2)
        return vectors * root @ turned, vectors / root @ turned

    def accept(self, points: Array) -> tuple[Array, Array]:
        """Symmetrise, with a tolerance that follows the matrices' units."""
        symmetric = (points + points.swapaxes(1, 2)) / 2
        values = np.linalg.eigvalsh(symmetric)
        skewness = np.abs(points - symmetric).max(axis=(1, 2))
        return symmetric, (values[:, 0] > 0) & (skewness <= NEAR * values[:, -1])

    def coordinates(self, vector: Array, base: Array) -> Array:
        """Return the upper triangle of the vector as seen from the identity."""
        _, whiten = self._roots(base)
        return (whiten @ vector @ whiten)[..., self._rows, self._cols] * self._lengths

    def from_coordinates(self, rows: Array, base: Array) -> Array:
        """Undo `coordinates`."""
        vector, entries = (
            np.zeros((*rows.shape[:-1], *self.shape)),
            rows / self._lengths,
        )
        vector[..., self._rows, self._cols] = entries
        vector[..., self._cols, self._rows] = entries
        root, _ = self._roots(base)
        return root @ vector @ root

    def parallel_transport(
        self,
        vector: Array,
        base: Array,
        direction: Array = None,
        end_point: Array = None,
    ) -> Array:
        """Transport by one congruence for each geodesic, however many vectors it has."""
        root, whiten = self._roots(base)
        target = end_point if direction is None else direction
        values, vectors = np.linalg.eigh(whiten @ target @ whiten)
        half = np.sqrt(values) if direction is None else np.exp(values / 2)
        move = root @ (vectors * half[..., None, :]) @ vectors.swapaxes(-1, -2) @ whiten
        return move @ vector @ move.swapaxes(-1, -2)

    def _pull(
        self, anchor: Array, velocity: Array, points: Array, jacobi: bool
    ) -> tuple[Array, Array, Array]:
        """Work in the velocity's eigenbasis, where Jacobi fields act entry by entry."""
        root, whiten = self._roots(anchor)
        rates, axes = np.linalg.eigh(whiten @ velocity @ whiten)
        to_fit = whiten @ axes * np.exp(-rates / 2)[..., None, :]
        values, vectors = np.linalg.eigh(to_fit.swapaxes(-1, -2) @ points @ to_fit)
        logs = np.log(values)
        carried = vectors * logs[..., None, :] @ vectors.swapaxes(-1, -2)
        gap = jacobi * (rates[..., :, None] - rates[..., None, :]) / 2
        back = root @ axes
        on_anchor, on_velocity = (
            back @ (factor * carried) @ back.swapaxes(-1, -2)
            for factor in (np.cosh(gap), _sinhc(gap))
        )
        return np.sum(logs**2, axis=-1), on_anchor, on_velocity
