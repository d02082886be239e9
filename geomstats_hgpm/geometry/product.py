"""The metric of a product, ``Σ_f scale_f g_f``, with equal factors in one batch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import geomstats.backend as gs
import numpy as np
from geomstats.geometry.manifold import Manifold
from geomstats.geometry.riemannian_metric import RiemannianMetric

from geomstats_hgpm._typing import Array


@dataclass(frozen=True)
class Copies:
    """The factors of a product that are the same space."""

    metric: RiemannianMetric
    """It must take any batch axes that broadcast."""
    entries: Array
    """Their places in a flattened point of the product, ``[n_copies, *factor shape]``."""
    scales: Array
    """What multiplies each one's inner product, ``[n_copies]``."""


class ProductMetric(RiemannianMetric):
    """A scaled product of metrics, which geomstats leaves without a transport.

    It serves ``ProductManifold`` and ``NFoldManifold`` alike. An operation calls each
    kind of factor once, whatever the number of factors.

    Parameters
    ----------
    space : Manifold
    copies : sequence of Copies
        Together they hold each entry of a point once.
    """

    def __init__(self, space: Manifold, copies: Sequence[Copies]) -> None:
        super().__init__(space)
        self.copies = tuple(copies)
        order = np.concatenate([each.entries.ravel() for each in copies])
        self._ends = np.cumsum([each.entries.size for each in copies]).tolist()
        is_in_order = np.array_equal(order, np.arange(len(order)))
        self._order = slice(None) if is_in_order else order
        self._inverse_order = slice(None) if is_in_order else np.argsort(order)

    def split(self, point: Array) -> list[Array]:
        """Take points or vectors apart.

        Parameters
        ----------
        point : array-like, shape=[..., *shape]

        Returns
        -------
        parts : list of array-like, shape=[..., n_copies, *factor shape]
            One for each of ``copies``.
        """
        batch = tuple(point.shape[: -self._space.point_ndim])
        flat = gs.reshape(point, (*batch, self._ends[-1]))[..., self._order]
        return [
            gs.reshape(
                flat[..., end - each.entries.size : end], batch + each.entries.shape
            )
            for each, end in zip(self.copies, self._ends, strict=True)
        ]

    def join(self, parts: Sequence[Array]) -> Array:
        """Undo `split`.

        Parameters
        ----------
        parts : list of array-like, shape=[..., n_copies, *factor shape]

        Returns
        -------
        point : array-like, shape=[..., *shape]
        """
        batch = tuple(parts[0].shape[: -self.copies[0].entries.ndim])
        flat = [
            gs.reshape(part, (*batch, math.prod(part.shape[len(batch) :])))
            for part in parts
        ]
        whole = flat[0] if len(flat) == 1 else gs.concatenate(flat, axis=-1)
        return gs.reshape(whole[..., self._inverse_order], batch + self._space.shape)

    def _by_factor(self, operation: str, *arrays: Array) -> list[Array]:
        absent = [None] * len(self.copies)
        parts = (absent if array is None else self.split(array) for array in arrays)
        return [
            getattr(each.metric, operation)(*arguments)
            for each, *arguments in zip(self.copies, *parts, strict=True)
        ]

    def inner_product(
        self, tangent_vec_a: Array, tangent_vec_b: Array, base_point: Array = None
    ) -> Array:
        """Sum the factors' inner products, each times its scale."""
        products = self._by_factor(
            "inner_product", tangent_vec_a, tangent_vec_b, base_point
        )
        return sum(
            product @ gs.from_numpy(each.scales)
            for each, product in zip(self.copies, products, strict=True)
        )

    def exp(self, tangent_vec: Array, base_point: Array) -> Array:
        """Follow each factor's geodesic."""
        return self.join(self._by_factor("exp", tangent_vec, base_point))

    def log(self, point: Array, base_point: Array) -> Array:
        """Take each factor's logarithm."""
        return self.join(self._by_factor("log", point, base_point))

    def parallel_transport(
        self,
        tangent_vec: Array,
        base_point: Array,
        direction: Array = None,
        end_point: Array = None,
    ) -> Array:
        """Transport in each factor."""
        return self.join(
            self._by_factor(
                "parallel_transport", tangent_vec, base_point, direction, end_point
            )
        )
