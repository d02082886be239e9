"""Isometries from spaces of geomstats to spaces that have closed forms.

With one of these, geomstats' ``PullbackDiffeoMetric`` has the transport of its image.
Each takes any batch axes that broadcast.
"""

import abc

import geomstats.backend as gs
from geomstats.geometry.diffeo import Diffeo

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.batching import Shape, on_flat_batch


class BatchedDiffeo(Diffeo):
    """Any diffeomorphism, called on one flat batch axis.

    Parameters
    ----------
    diffeo : Diffeo
    shape, image_shape : tuple of int
        The shapes of a point and of its image.
    """

    def __init__(self, diffeo: Diffeo, shape: Shape, image_shape: Shape) -> None:
        self.diffeo, self.shape, self.image_shape = diffeo, shape, image_shape

    def __call__(self, base_point: Array) -> Array:
        """Return the image."""
        return on_flat_batch(self.diffeo, self.image_shape, (base_point, self.shape))

    def inverse(self, image_point: Array) -> Array:
        """Return the point of an image."""
        image = (image_point, self.image_shape)
        return on_flat_batch(self.diffeo.inverse, self.shape, image)

    def tangent(
        self, tangent_vec: Array, base_point: Array = None, image_point: Array = None
    ) -> Array:
        """Push a vector forward."""
        return on_flat_batch(
            self.diffeo.tangent,
            self.image_shape,
            (tangent_vec, self.shape),
            (base_point, self.shape),
            (image_point, self.image_shape),
        )

    def inverse_tangent(
        self,
        image_tangent_vec: Array,
        image_point: Array = None,
        base_point: Array = None,
    ) -> Array:
        """Pull a vector back."""
        return on_flat_batch(
            self.diffeo.inverse_tangent,
            self.shape,
            (image_tangent_vec, self.image_shape),
            (image_point, self.image_shape),
            (base_point, self.shape),
        )


class EntrywiseDiffeo(Diffeo):
    """A map of each entry by itself."""

    @abc.abstractmethod
    def inverse_slope(self, image_point: Array) -> Array:
        """Return the derivative of the inverse map at each entry."""

    def tangent(
        self, tangent_vec: Array, base_point: Array = None, image_point: Array = None
    ) -> Array:
        """Push a vector forward."""
        image_point = self(base_point) if image_point is None else image_point
        return tangent_vec / self.inverse_slope(image_point)

    def inverse_tangent(
        self,
        image_tangent_vec: Array,
        image_point: Array = None,
        base_point: Array = None,
    ) -> Array:
        """Pull a vector back."""
        image_point = self(base_point) if image_point is None else image_point
        return image_tangent_vec * self.inverse_slope(image_point)


class LogOfEntries(EntrywiseDiffeo):
    """The logarithm of some entries: a positive real, or a Cholesky factor's diagonal.

    Parameters
    ----------
    chosen : array-like of bool, shape=[*shape]
    """

    def __init__(self, chosen: Array) -> None:
        self.chosen = chosen

    def __call__(self, base_point: Array) -> Array:
        """Take the logarithms."""
        logs = gs.log(gs.where(self.chosen, base_point, 1.0))
        return gs.where(self.chosen, logs, base_point)

    def inverse(self, image_point: Array) -> Array:
        """Take the exponentials."""
        return gs.where(self.chosen, self.inverse_slope(image_point), image_point)

    def inverse_slope(self, image_point: Array) -> Array:
        """Return the exponentials, and one for the other entries."""
        return gs.exp(gs.where(self.chosen, image_point, 0.0))


class SimplexToSphere(EntrywiseDiffeo):
    """The square roots of probabilities."""

    def __call__(self, base_point: Array) -> Array:
        """Take the square roots."""
        return gs.sqrt(base_point)

    def inverse(self, image_point: Array) -> Array:
        """Take the squares."""
        return image_point**2

    def inverse_slope(self, image_point: Array) -> Array:
        """Return the derivative of the square."""
        return 2 * image_point


class DiagonalNormalToPairs(Diffeo):
    """From means and variances to rows of a mean and a standard deviation.

    geomstats' tangent vectors of this space already hold changes of the deviations.
    """

    def __call__(self, base_point: Array) -> Array:
        """Return the pairs."""
        pairs = self.tangent(base_point)
        return gs.stack([pairs[..., 0], gs.sqrt(pairs[..., 1])], axis=-1)

    def inverse(self, image_point: Array) -> Array:
        """Return the means, then the variances."""
        return gs.concatenate([image_point[..., 0], image_point[..., 1] ** 2], axis=-1)

    def tangent(
        self, tangent_vec: Array, base_point: Array = None, image_point: Array = None
    ) -> Array:
        """Pair the two halves."""
        half = tangent_vec.shape[-1] // 2
        return gs.stack([tangent_vec[..., :half], tangent_vec[..., half:]], axis=-1)

    def inverse_tangent(
        self,
        image_tangent_vec: Array,
        image_point: Array = None,
        base_point: Array = None,
    ) -> Array:
        """Put the two columns end to end."""
        halves = [image_tangent_vec[..., 0], image_tangent_vec[..., 1]]
        return gs.concatenate(halves, axis=-1)


class DropLastRow(Diffeo):
    """From a rigid motion's homogeneous matrix to its rotation and translation."""

    def __call__(self, base_point: Array) -> Array:
        """Drop the row ``(0, …, 0, 1)``."""
        return base_point[..., :-1, :]

    def inverse(self, image_point: Array) -> Array:
        """Restore the last row."""
        last = gs.eye(image_point.shape[-1])[-1]
        return self.inverse_tangent(image_point) + gs.outer(last, last)

    def tangent(
        self, tangent_vec: Array, base_point: Array = None, image_point: Array = None
    ) -> Array:
        """Drop the row of zeros."""
        return self(tangent_vec)

    def inverse_tangent(
        self,
        image_tangent_vec: Array,
        image_point: Array = None,
        base_point: Array = None,
    ) -> Array:
        """Restore the row of zeros."""
        zeros = gs.zeros_like(image_tangent_vec[..., :1, :])
        return gs.concatenate([image_tangent_vec, zeros], axis=-2)
