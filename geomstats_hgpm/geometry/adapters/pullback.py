"""A space whose metric is pulled back from another. Its curves are fitted in the image."""

import copy
import math

import numpy as np
from geomstats.geometry.diffeo import Diffeo
from geomstats.geometry.manifold import Manifold
from geomstats.geometry.pullback_metric import PullbackDiffeoMetric
from geomstats.geometry.spd_matrices import SPDMatrices

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.operations import Geometry, blocks


class PullbackGeometry(Geometry):
    """A space that is isometric to another.

    Parameters
    ----------
    space : Manifold
    diffeo : Diffeo
        The isometry. It must take any batch axes that broadcast.
    target : Geometry
        The space that it maps onto, which may have an image of its own.
    """

    def __init__(self, space: Manifold, diffeo: Diffeo, target: Geometry) -> None:
        image_space = copy.copy(target.space)
        image_space.metric = target.metric
        super().__init__(space, PullbackDiffeoMetric(space, diffeo, image_space))
        self._diffeo, self._target = diffeo, target

    @property
    def image(self) -> Geometry:
        """The last space in the chain of isometries."""
        return self._target.image

    def to_image(self, points: Array) -> Array:
        """Map points to `image`, a block at a time."""
        batch = points.shape[: -len(self.shape)]
        flat = points.reshape(-1, *self.shape)
        mapped = np.empty((len(flat), *self._target.shape))
        for part in blocks(len(flat), math.prod(self.shape)):
            mapped[part] = self._diffeo(flat[part])
        return self._target.to_image(mapped.reshape(batch + self._target.shape))

    def _push(self, polynomial: Array) -> Array:
        anchor = self._diffeo(polynomial[:, :1])
        if polynomial.shape[1] == 1:
            return anchor
        coef = self._diffeo.tangent(polynomial[:, 1:], polynomial[:, :1], anchor)
        return np.concatenate([anchor, coef], axis=1)

    def polynomial_to_image(self, polynomial: Array) -> Array:
        """Map the anchors, and push the coefficients forward."""
        return self._target.polynomial_to_image(self._push(polynomial))

    def polynomial_from_image(self, polynomial: Array) -> Array:
        """Map the anchors back, and pull the coefficients back."""
        polynomial = self._target.polynomial_from_image(polynomial)
        anchor = self._diffeo.inverse(polynomial[:, :1])
        if polynomial.shape[1] == 1:
            return anchor
        coef = self._diffeo.inverse_tangent(
            polynomial[:, 1:], polynomial[:, :1], anchor
        )
        return np.concatenate([anchor, coef], axis=1)

    def accept(self, points: Array) -> tuple[Array, Array]:
        """Also refuse points with no image, such as a curve that stands still."""
        points, near = super().accept(points)
        # Positive definite matrices all have one, and it is costly.
        if near.all() and not isinstance(self.space, SPDMatrices):
            with np.errstate(all="ignore"):
                mapped = self._diffeo(points)
            near = np.isfinite(mapped).reshape(len(points), -1).all(axis=1)
            if near.all():
                near = self._target.accept(mapped)[1]
        return points, near

    def resolution(self, points: Array) -> float:
        """Return the image's at the point of largest entries, or that of the map."""
        flat = points.reshape(-1, math.prod(self.shape))
        largest = flat[np.abs(flat).max(axis=1).argmax()].reshape(self.shape)
        return max(1e-13, self._target.resolution(self._diffeo(largest)))

    def squared_dist(self, point_a: Array, point_b: Array) -> Array:
        """Measure in the image."""
        return self.image.squared_dist(self.to_image(point_a), self.to_image(point_b))

    def coordinates(self, tangent_vec: Array, base_point: Array) -> Array:
        """Return the coordinates of the vectors' images."""
        there = self._diffeo(base_point)
        vectors = self._diffeo.tangent(tangent_vec, base_point, there)
        return self._target.coordinates(vectors, there)

    def from_coordinates(self, rows: Array, base_point: Array) -> Array:
        """Undo `coordinates`."""
        there = self._diffeo(base_point)
        vectors = self._target.from_coordinates(rows, there)
        return self._diffeo.inverse_tangent(vectors, there, base_point)

    def project_coordinates(self, rows: Array, base_point: Array) -> Array:
        """Project in the image, where the projection is orthogonal."""
        there = self._diffeo(base_point)
        vectors = self._target.project_coordinates(rows, there)
        return self._diffeo.inverse_tangent(vectors, there, base_point)

    def evaluate(self, polynomial: Array, design: Array) -> Array:
        """Evaluate in the image."""
        return self._diffeo.inverse(
            self._target.evaluate(self._push(polynomial), design)
        )

    def sum_residuals(
        self,
        polynomial: Array,
        design: Array,
        points: Array,
        weights: Array,
        jacobi: bool,
    ) -> tuple[Array, Array]:
        """Sum in the image, and pull the sums back."""
        there = self._push(polynomial)
        squared_dist, sums = self._target.sum_residuals(
            there, design, self._diffeo(points), weights, jacobi
        )
        return squared_dist, self._diffeo.inverse_tangent(
            sums, there[:, :1], polynomial[:, :1]
        )
