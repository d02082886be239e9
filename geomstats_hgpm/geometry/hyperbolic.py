"""Hyperbolic space, as a hyperboloid and as a half-space. Each operation is O(dim)."""

import math

import geomstats.backend as gs
from geomstats.geometry.hyperboloid import HyperboloidMetric
from geomstats.geometry.poincare_half_space import PoincareHalfSpaceMetric

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.linalg import TINY
from geomstats_hgpm.geometry.symmetric import ConstantCurvatureMetric, jacobi_factors


def _dot(left: Array, right: Array) -> Array:
    return gs.einsum("...i,...i->...", left, right)[..., None]


def _length_over_sinh(squared_sinh: Array) -> Array:
    """Compute ``d / sinh d``. The backend has no ``arcsinh``."""
    sinh, cosh = gs.sqrt(squared_sinh + TINY), gs.sqrt(1 + squared_sinh)
    short = gs.arctanh(gs.clip(sinh / cosh, 0.0, 0.9))
    return gs.where(sinh < 1, short, gs.log(sinh + cosh)) / sinh


class LorentzMetric(ConstantCurvatureMetric, HyperboloidMetric):
    """The hyperboloid's metric, precise at short range and right on any batch axes."""

    constant_curvature = -1.0
    safe_radius = math.inf

    def inner_product(
        self, tangent_vec_a: Array, tangent_vec_b: Array, base_point: Array = None
    ) -> Array:
        """Return Minkowski's product."""
        product = _dot(tangent_vec_a[..., 1:], tangent_vec_b[..., 1:])[..., 0]
        product = product - tangent_vec_a[..., 0] * tangent_vec_b[..., 0]
        return product if base_point is None else product + 0 * base_point[..., 0]

    def exp(self, tangent_vec: Array, base_point: Array) -> Array:
        """Follow a hyperbola, and recompute the first entry to stay on the space."""
        speed2 = gs.abs(self.inner_product(tangent_vec, tangent_vec))
        cosh, sinhc = jacobi_factors(-speed2[..., None])
        rest = cosh * base_point[..., 1:] + sinhc * tangent_vec[..., 1:]
        return gs.concatenate([gs.sqrt(1 + _dot(rest, rest)), rest], axis=-1)

    def log(self, point: Array, base_point: Array) -> Array:
        """Compute the logarithm from the chord, which keeps short distances."""
        chord = point - base_point
        excess = gs.abs(self.inner_product(chord, chord))[..., None] / 2
        return (chord - excess * base_point) * _length_over_sinh(excess * (excess + 2))

    def parallel_transport(
        self,
        tangent_vec: Array,
        base_point: Array,
        direction: Array = None,
        end_point: Array = None,
    ) -> Array:
        """Transport by the end point: the parent's norm of a tiny direction can be NaN."""
        end = self.exp(direction, base_point) if end_point is None else end_point
        share = self.inner_product(tangent_vec, end) / (
            1 - self.inner_product(base_point, end)
        )
        return tangent_vec + share[..., None] * (base_point + end)

    def _mirror(self, vector: Array, base_point: Array) -> Array:
        """Swap the planes normal to the first axis and to the point, by a reflection."""
        normal = base_point / gs.sqrt(_dot(base_point, base_point))
        normal = gs.concatenate([1 + normal[..., :1], normal[..., 1:]], axis=-1)
        return vector - _dot(vector, normal) / normal[..., :1] * normal

    def to_coordinates(self, tangent_vec: Array, base_point: Array) -> Array:
        """Apply the root of the metric's matrix, through a transport to the vertex."""
        share = tangent_vec[..., :1] / (1 + base_point[..., :1])
        rest = tangent_vec[..., 1:] - share * base_point[..., 1:]
        return self._mirror(gs.concatenate([0 * share, rest], axis=-1), base_point)

    def from_coordinates(self, coordinates: Array, base_point: Array) -> Array:
        """Undo `to_coordinates`."""
        rest = self._mirror(coordinates, base_point)[..., 1:]
        first = _dot(rest, base_point[..., 1:])
        rest = rest + first / (1 + base_point[..., :1]) * base_point[..., 1:]
        return gs.concatenate([first, rest], axis=-1)


class HalfSpaceMetric(ConstantCurvatureMetric, PoincareHalfSpaceMetric):
    """Poincaré's half-space, with a transport.

    The parent works in the ball, and so loses precision far from ``(0, 1)``. Here each
    operation first moves its base point there, by a shift and a change of unit.
    """

    constant_curvature = -1.0
    safe_radius = math.inf

    def resolution(self, point: Array) -> float:
        """Return rounding error, which grows with the entries over the height."""
        return 1e-13 + 1e-14 * float(gs.amax(gs.abs(point / point[..., -1:])))

    def exp(self, tangent_vec: Array, base_point: Array) -> Array:
        """Follow a half-circle."""
        velocity = self.to_coordinates(tangent_vec, base_point)
        cosh, sinhc = jacobi_factors(-_dot(velocity, velocity))
        height = base_point[..., -1:] / (cosh - sinhc * velocity[..., -1:])
        across = base_point[..., :-1] + height * sinhc * velocity[..., :-1]
        return gs.concatenate([across, height], axis=-1)

    def log(self, point: Array, base_point: Array) -> Array:
        """Compute the logarithm from the chord, which keeps short distances."""
        chord = self.to_coordinates(point - base_point, base_point)
        upwards = chord[..., -1:] + _dot(chord, chord) / 2
        sinh = gs.concatenate([chord[..., :-1], upwards], axis=-1)
        sinh = sinh * (base_point[..., -1:] / point[..., -1:])
        velocity = sinh * _length_over_sinh(_dot(sinh, sinh))
        return self.from_coordinates(velocity, base_point)

    def parallel_transport(
        self,
        tangent_vec: Array,
        base_point: Array,
        direction: Array = None,
        end_point: Array = None,
    ) -> Array:
        """Turn the vector as the half-circle turns, by two reflections."""
        end = self.exp(direction, base_point) if end_point is None else end_point
        mirror = 1 - 2 * gs.eye(self._space.dim)[-1]
        normal, mirrored = end - mirror * base_point, mirror * tangent_vec
        turned = mirrored - 2 * _dot(mirrored, normal) / _dot(normal, normal) * normal
        return turned * (end[..., -1:] / base_point[..., -1:])

    def to_coordinates(self, tangent_vec: Array, base_point: Array) -> Array:
        """Divide by the height."""
        return tangent_vec / base_point[..., -1:]

    def from_coordinates(self, coordinates: Array, base_point: Array) -> Array:
        """Multiply by the height."""
        return coordinates * base_point[..., -1:]
