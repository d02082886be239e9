"""Closed forms for the sphere and the shape spaces, and the span of their data.

T points of a sphere lie in a great subsphere of dimension T − 1, and so does every
geodesic polynomial fitted to them. On Kendall's quotient the same holds for the span
of the points' coordinate columns.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry import procrustes
from geomstats_hgpm.geometry.hypersphere import Sphere
from geomstats_hgpm.geometry.operations import NEAR, Geometry, Span, blocks, combine
from geomstats_hgpm.geometry.shape_spaces import KendallShapeSpace

# Past this many rows, the Gram matrix costs more than the iterations that it shortens.
_MAX_SPAN = 600


def _span_of_rows(rows: Array) -> tuple[Array, Callable[[Array], Array]]:
    """Give isometric coordinates in the span of ``[n, n_points, width, size]``.

    The Gram matrix is of differences from the first point, which keeps small changes
    precise. A ridge at the level of its rounding error lets Cholesky's method take it
    when it is singular.
    """
    n_batch, n_points, width, size = rows.shape
    count = n_points * width
    gram = np.empty((n_batch, count, count))
    for part in blocks(n_batch, count * size):
        block = rows[part]
        changes = np.subtract(block, block[:, :1], order="C")
        changes[:, 0] = block[:, 0]
        changes = changes.reshape(-1, count, size)
        np.matmul(changes, changes.swapaxes(1, 2), out=gram[part])
    diagonal = np.einsum("nii->ni", gram)
    diagonal += 1e-15 * (30 + count) * diagonal + 1e-36
    factor = np.linalg.cholesky(gram)
    reduced = factor.reshape(n_batch, n_points, width, count).copy()
    reduced[:, 1:] += reduced[:, :1]

    def mixture(vectors: Array) -> Array:
        """Express ``[n, n_vectors, count]`` as mixtures ``[n, n_vectors, *rows]``."""
        mix = np.linalg.solve(factor.swapaxes(1, 2), vectors.swapaxes(1, 2))
        mix = mix.swapaxes(1, 2).reshape(n_batch, -1, n_points, width)
        mix[:, :, 0] -= mix[:, :, 1:].sum(axis=2)
        return mix

    return reduced, mixture


class SphereGeometry(Geometry):
    """The unit sphere of vectors or of matrices.

    Parameters
    ----------
    space : Sphere or ShapeSpace
        Our own space of the right size, whose metric takes any batch axes.
    takes_raw_shapes : bool
    is_reduced : bool
        Whether the coordinates are those of a `Span`, where centring has no meaning.
    """

    def __init__(
        self, space: Any, takes_raw_shapes: bool = False, is_reduced: bool = False
    ) -> None:
        super().__init__(space)
        self.takes_raw_shapes = takes_raw_shapes
        self.has_landmarks = len(self.shape) == 2 and not is_reduced

    def _apply(self, owner: Any, name: str, **arrays: Array) -> Array:
        leading = [arrays.pop(key) for key in list(arrays) if key.startswith("arg")]
        return getattr(owner, name)(*leading, **arrays)

    def inner_product(self, left: Array, right: Array, base: Array) -> Array:
        """Return the dot product; on the quotient, vectors here are all horizontal."""
        return np.einsum("...i,...i->...", self._flatten(left), self._flatten(right))

    def squared_dist(self, point_a: Array, point_b: Array) -> Array:
        """Return the squared distance."""
        return self.space.metric.squared_dist(point_a, point_b)

    def _normalize(self, points: Array) -> Array:
        return self.scale(self.inner_product(points, points, points) ** -0.5, points)

    def accept(self, points: Array) -> tuple[Array, Array]:
        """Centre and normalise, and tell which points hardly moved."""
        exact = procrustes.center(points) if self.has_landmarks else points
        with np.errstate(all="ignore"):
            exact = self._normalize(exact)
        return exact, self.inner_product(
            exact - points, exact - points, exact
        ) <= NEAR**2

    def coordinates(self, vector: Array, base: Array) -> Array:
        """Flatten."""
        return self._flatten(vector)

    def from_coordinates(self, rows: Array, base: Array) -> Array:
        """Unflatten."""
        return rows.reshape(*rows.shape[:-1], *self.shape)

    def rough_mean(self, points: Array, weights: Array) -> Array:
        """Return the normalised average, tipped towards one point in case it is zero."""
        share = weights / weights.sum(axis=1, keepdims=True)
        share[np.arange(len(share)), share.argmax(axis=1)] += 1e-9
        return self._normalize(combine(share[:, None], points)[:, 0])

    def span(self, points: Array) -> Span:
        """Map each batch of points to a sphere of one dimension less than their number."""
        n_batch, n_points = points.shape[:2]
        if not 2 <= n_points <= min(_MAX_SPAN, math.prod(self.shape) // 2):
            return super().span(points)
        reduced, mixture = _span_of_rows(points.reshape(n_batch, n_points, 1, -1))
        return Span(
            SphereGeometry(Sphere(n_points - 1)),
            reduced[:, :, 0],
            lambda polynomial: self._settle(
                combine(mixture(polynomial)[..., 0], points)
            ),
        )

    def _settle(self, polynomial: Array) -> Array:
        """Remove the rounding error that takes polynomials off the space."""
        if self.has_landmarks:
            polynomial = procrustes.center(polynomial)
        polynomial[:, :1] = anchor = self._normalize(polynomial[:, :1])
        polynomial[:, 1:] -= self.scale(
            self.inner_product(polynomial[:, 1:], anchor, anchor), anchor
        )
        return polynomial

    def move(self, polynomial: Array, step: Array) -> Array:
        """Take a step, and stay on the sphere."""
        return self._settle(super().move(polynomial, step))

    def evaluate(self, polynomial: Array, design: Array) -> Array:
        """Compute all the points of each polynomial by one matrix product."""
        flat = self._flatten(polynomial)
        gram = flat[:, 1:] @ flat[:, 1:].swapaxes(1, 2)
        angle = np.sqrt(np.abs(np.sum(design @ gram * design, axis=-1, keepdims=True)))
        basis = np.concatenate(
            [np.cos(angle), np.sinc(angle / np.pi) * design], axis=-1
        )
        return combine(basis, polynomial)

    def sum_residuals(
        self,
        polynomial: Array,
        design: Array,
        points: Array,
        weights: Array,
        jacobi: bool,
    ) -> tuple[Array, Array]:
        """Ask the metric, a cache-sized block of problems at a time."""
        squared_dist, sums = np.empty(weights.shape), np.empty(polynomial.shape)
        for part in blocks(len(polynomial), points[0].size):
            squared_dist[part], sums[part] = self.space.metric.sum_residuals(
                polynomial[part], design[part], points[part], weights[part], jacobi
            )
        return squared_dist, sums


def _is_straight(points: Array) -> Array:
    moments = np.linalg.eigvalsh(points.swapaxes(1, 2) @ points)
    return moments[:, 1] <= 1e-12 * moments[:, 2]


class KendallGeometry(SphereGeometry):
    """Kendall's shape space."""

    safe_radius = 0.5

    def is_singular(self, points: Array) -> Array:
        """Tell which centred configurations are straight lines in 3-D."""
        if self.shape[1] == 2:
            return super().is_singular(points)
        # The first landmarks nearly always settle it, and spare a pass over the rest.
        straight = _is_straight(points[:, :4])
        straight[straight] = _is_straight(points[straight])
        return straight

    def _settle(self, polynomial: Array) -> Array:
        polynomial, bundle = (
            super()._settle(polynomial),
            self.space.total_space.fiber_bundle,
        )
        polynomial[:, 1:] = bundle.horizontal_projection(
            polynomial[:, 1:], polynomial[:, :1]
        )
        return polynomial

    def rough_mean(self, points: Array, weights: Array) -> Array:
        """Average after rotating onto one point, unless alignment has done so."""
        if not self.takes_raw_shapes:
            points = self.space.total_space.fiber_bundle.align(points, points[:, :1])
        return super().rough_mean(points, weights)

    def span(self, points: Array) -> Span:
        """Replace the landmarks of each batch by a basis of its coordinate columns."""
        n_batch, n_points, k_landmarks, width = points.shape
        count = n_points * width
        if not 3 <= count <= min(_MAX_SPAN, k_landmarks // 2):
            return Geometry.span(self, points)
        columns = np.ascontiguousarray(points.swapaxes(2, 3))
        reduced, mixture = _span_of_rows(columns)

        def lift(polynomial: Array) -> Array:
            mix = mixture(polynomial.swapaxes(2, 3).reshape(n_batch, -1, count))
            lifted = mix.reshape(n_batch, -1, count) @ columns.reshape(
                n_batch, count, -1
            )
            lifted = lifted.reshape(n_batch, -1, width, k_landmarks).swapaxes(2, 3)
            return self._settle(np.ascontiguousarray(lifted))

        geometry = KendallGeometry(
            KendallShapeSpace(count, width), self.takes_raw_shapes, is_reduced=True
        )
        return Span(geometry, np.ascontiguousarray(reduced.swapaxes(2, 3)), lift)
