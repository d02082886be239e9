"""A product of spaces. Its equal factors join the batch axis of one problem."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.manifold import Manifold

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.operations import Geometry
from geomstats_hgpm.geometry.product import Copies, ProductMetric


@dataclass(frozen=True)
class Factors:
    """The factors of a product that are the same space."""

    geometry: Geometry
    entries: Array
    """Their places in a flattened point of the product, ``[n_copies, *factor shape]``."""
    scales: Array
    """What multiplies each one's inner product, ``[n_copies]``."""
    numbers: Array
    """Their places among all the factors, ``[n_copies]``."""

    def __len__(self) -> int:
        return len(self.scales)

    def repeat(self, by_problem: Array) -> Array:
        """Give each copy its problem's design or weights."""
        return np.repeat(by_problem, len(self), axis=0)

    def total(self, squares: Array) -> Array:
        """Sum squared lengths ``[n × n_copies, ...]`` over the copies, with their scales."""
        by_copy = squares.reshape(-1, len(self), *squares.shape[1:])
        return np.tensordot(by_copy, self.scales, axes=(1, 0))


class ProductGeometry(Geometry):
    """A product of spaces, each with a scale.

    Parameters
    ----------
    space : Manifold
    factors : sequence of Factors
    """

    def __init__(self, space: Manifold, factors: Sequence[Factors]) -> None:
        copies = [Copies(f.geometry.metric, f.entries, f.scales) for f in factors]
        super().__init__(space, ProductMetric(space, copies))
        self.factors = tuple(factors)
        self.dim = sum(len(each) * each.geometry.dim for each in factors)
        count = sum(map(len, factors))
        # A space that is only scaled has one factor, and keeps that one's sites.
        self._is_only_scaled = count == 1
        self.n_factors = factors[0].geometry.n_factors if count == 1 else count
        self.has_raw_factors = any(
            each.geometry.takes_raw_shapes or each.geometry.has_raw_factors
            for each in factors
        )

    @property
    def observed_dim(self) -> int:
        """The sum of the factors'."""
        return sum(len(each) * each.geometry.observed_dim for each in self.factors)

    @property
    def safe_radius(self) -> float:
        """The least of the factors', in the product's own lengths."""
        return min(
            each.geometry.safe_radius * float(np.sqrt(each.scales.min()))
            for each in self.factors
        )

    def _zip(self, *arrays: Array) -> Iterator[tuple]:
        """Yield each kind of factor, with its part of each array."""
        return zip(self.factors, *map(self.metric.split, arrays), strict=True)

    def separate(self, array: Array) -> list[Array]:
        """Turn ``[n, m, *shape]`` into ``[n × n_copies, m, *factor shape]`` for each kind."""
        return [
            part.swapaxes(1, 2).reshape(-1, array.shape[1], *each.geometry.shape)
            for each, part in self._zip(array)
        ]

    def assemble(self, parts: Sequence[Array]) -> Array:
        """Undo `separate`."""
        return self.metric.join(
            [
                part.reshape(-1, len(each), *part.shape[1:]).swapaxes(1, 2)
                for each, part in zip(self.factors, parts, strict=True)
            ]
        )

    def _problems(self, *arrays: Array) -> Iterator[tuple]:
        return zip(self.factors, *map(self.separate, arrays), strict=True)

    def inner_product(
        self, tangent_vec_a: Array, tangent_vec_b: Array, base_point: Array
    ) -> Array:
        """Sum over the factors."""
        return sum(
            each.geometry.inner_product(*parts) @ each.scales
            for each, *parts in self._zip(tangent_vec_a, tangent_vec_b, base_point)
        )

    def squared_dist(self, point_a: Array, point_b: Array) -> Array:
        """Sum over the factors."""
        return sum(
            each.geometry.squared_dist(*parts) @ each.scales
            for each, *parts in self._zip(point_a, point_b)
        )

    def to_tangent(self, vector: Array, base_point: Array) -> Array:
        """Project in each factor."""
        return self.metric.join(
            [
                each.geometry.to_tangent(*parts)
                for each, *parts in self._zip(vector, base_point)
            ]
        )

    def accept(self, points: Array) -> tuple[Array, Array]:
        """Accept each factor. A raw shape need only have landmarks that differ."""
        parts, near = [], np.ones(len(points), dtype=bool)
        for each, part in self._problems(points[:, None]):
            exact, is_near = each.geometry.accept(part[:, 0])
            if each.geometry.takes_raw_shapes:
                extent = np.ptp(part[:, 0], axis=1).max(axis=1)
                is_near = extent > 1e-10 * np.abs(part[:, 0, 0]).max(axis=1)
            parts.append(exact[:, None])
            near &= is_near.reshape(len(points), -1).all(axis=1)
        return self.assemble(parts)[:, 0], near

    def learn_reference(self, points: Array, weights: Array) -> Array:
        """Return each shape factor's Procrustes mean, and zero for the other factors."""
        return self.metric.join(
            [
                np.stack(
                    [
                        each.geometry.learn_reference(copy, weights)
                        for copy in part.swapaxes(0, 1)
                    ]
                )
                for each, part in self._zip(points)
            ]
        )

    def align(self, points: Array, reference: Array) -> Array:
        """Align each shape factor to its own part of ``reference``."""
        parts = []
        for each, part, targets in self._zip(points, reference):
            geometry = each.geometry
            if geometry.takes_raw_shapes or geometry.has_raw_factors:
                copies = map(geometry.align, part.swapaxes(0, 1), targets)
                parts.append(np.stack(list(copies), axis=1))
            else:
                exact, _ = geometry.accept(part.reshape(-1, *geometry.shape))
                parts.append(exact.reshape(part.shape))
        return self.metric.join(parts)

    def is_singular(self, points: Array) -> Array:
        """Tell which points have a singular factor."""
        singular = np.zeros(len(points), dtype=bool)
        for each, part in self._problems(points[:, None]):
            copies = part[:, 0]
            if each.geometry.takes_raw_shapes:
                copies = each.geometry.accept(copies)[0]
            by_copy = each.geometry.is_singular(copies)
            singular |= by_copy.reshape(len(points), -1).any(axis=1)
        return singular

    def resolution(self, points: Array) -> float:
        """Add the factors' rounding errors in squares."""
        return math.sqrt(
            sum(
                each.scales.sum() * each.geometry.resolution(part) ** 2
                for each, part in self._zip(points)
            )
        )

    def coordinates(self, tangent_vec: Array, base_point: Array) -> Array:
        """Put the factors' coordinates end to end, kind by kind."""
        parts = [
            each.geometry.coordinates(*parts) * np.sqrt(each.scales)[:, None]
            for each, *parts in self._zip(tangent_vec, base_point)
        ]
        return np.concatenate(
            [
                part.reshape(*part.shape[:-2], math.prod(part.shape[-2:]))
                for part in parts
            ],
            axis=-1,
        )

    def _split_rows(
        self, rows: Array, base_point: Array
    ) -> Iterator[tuple[Factors, Array, Array]]:
        """Yield each kind, its coordinates ``[..., n_copies, width]``, and its points."""
        start = 0
        for each, base in self._zip(base_point):
            width = each.geometry.coordinates(np.zeros_like(base), base).shape[-1]
            part = rows[..., start : (start := start + len(each) * width)]
            yield each, part.reshape(*rows.shape[:-1], len(each), width), base

    def from_coordinates(self, rows: Array, base_point: Array) -> Array:
        """Undo `coordinates`."""
        return self.metric.join(
            [
                each.geometry.from_coordinates(
                    part / np.sqrt(each.scales)[:, None], base
                )
                for each, part, base in self._split_rows(rows, base_point)
            ]
        )

    def project_coordinates(self, rows: Array, base_point: Array) -> Array:
        """Project in each factor."""
        return self.metric.join(
            [
                each.geometry.project_coordinates(
                    part / np.sqrt(each.scales)[:, None], base
                )
                for each, part, base in self._split_rows(rows, base_point)
            ]
        )

    def by_site(self, rows: Array, base_point: Array) -> Array:
        """Give each factor its own coordinates, padded with zeros to the widest."""
        if self._is_only_scaled:
            ((each, base),) = self._zip(base_point)
            return each.geometry.by_site(rows, base[0])
        parts = list(self._split_rows(rows, base_point))
        width = max(part.shape[-1] for _, part, _ in parts)
        sites = np.zeros((len(rows), width, self.n_factors))
        for each, part, _ in parts:
            sites[:, : part.shape[-1], each.numbers] = part.swapaxes(1, 2)
        return sites

    def rough_mean(self, points: Array, weights: Array) -> Array:
        """Average each factor."""
        means = [
            each.geometry.rough_mean(part, each.repeat(weights))[:, None]
            for each, part in self._problems(points)
        ]
        return self.assemble(means)[:, 0]

    @cached_property
    def image(self) -> "ProductGeometry":
        """The product of the factors' images, with flat points."""
        if all(each.geometry.image is each.geometry for each in self.factors):
            return self
        factors, size = [], 0
        for each in self.factors:
            image = each.geometry.image
            entries = size + np.arange(len(each) * math.prod(image.shape))
            size += len(entries)
            entries = entries.reshape(len(each), *image.shape)
            factors.append(replace(each, geometry=image, entries=entries))
        return ProductGeometry(Euclidean(size, equip=False), factors)

    def to_image(self, points: Array) -> Array:
        """Map each factor."""
        if self.image is self:
            return points
        parts = [each.geometry.to_image(part) for each, part in self._zip(points)]
        return self.image.metric.join(parts)

    def polynomial_to_image(self, polynomial: Array) -> Array:
        """Map each factor."""
        return self.image.assemble(
            [
                each.geometry.polynomial_to_image(part)
                for each, part in self._problems(polynomial)
            ]
        )

    def polynomial_from_image(self, polynomial: Array) -> Array:
        """Bring each factor back."""
        parts = zip(self.factors, self.image.separate(polynomial), strict=True)
        return self.assemble(
            [each.geometry.polynomial_from_image(part) for each, part in parts]
        )

    def evaluate(self, polynomial: Array, design: Array) -> Array:
        """Evaluate each factor."""
        count = max(len(polynomial), len(design))
        polynomial = np.broadcast_to(polynomial, (count, *polynomial.shape[1:]))
        design = np.broadcast_to(design, (count, *design.shape[1:]))
        return self.assemble(
            [
                each.geometry.evaluate(part, each.repeat(design))
                for each, part in self._problems(polynomial)
            ]
        )

    def move(self, polynomial: Array, step: Array) -> Array:
        """Move each factor."""
        arrays = np.broadcast_arrays(polynomial, step)
        return self.assemble(
            [each.geometry.move(*parts) for each, *parts in self._problems(*arrays)]
        )

    def sum_residuals(
        self,
        polynomial: Array,
        design: Array,
        points: Array,
        weights: Array,
        jacobi: bool,
    ) -> tuple[Array, Array]:
        """Sum in each factor. Its scale multiplies the cost and the metric, so cancels."""
        squared_dist, sums = np.zeros(weights.shape), []
        for each, own, seen in self._problems(polynomial, points):
            squares, part = each.geometry.sum_residuals(
                own, each.repeat(design), seen, each.repeat(weights), jacobi
            )
            squared_dist += each.total(squares)
            sums.append(part)
        return squared_dist, self.assemble(sums)
