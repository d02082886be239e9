"""Calling geomstats on one flat batch axis, the only layout that it always takes."""

from collections.abc import Callable

import geomstats.backend as gs
import numpy as np

from geomstats_hgpm._typing import Array

Shape = tuple[int, ...]


def on_flat_batch(
    func: Callable[..., Array], out_shape: Shape, *arguments: tuple[Array, Shape]
) -> Array:
    """Broadcast the arguments' batch axes, flatten them, call, and restore them.

    Parameters
    ----------
    func : callable
    out_shape : tuple of int
        The shape of one result.
    *arguments : tuple
        Each is an array, or None, and the shape of one of its items.

    Returns
    -------
    results : array-like, shape=[..., *out_shape]
    """
    batch = np.broadcast_shapes(
        *(
            tuple(array.shape[: array.ndim - len(shape)])
            for array, shape in arguments
            if array is not None
        )
    )
    if 0 in batch:
        return gs.zeros(batch + out_shape)

    def flatten(array: Array, shape: Shape) -> Array:
        if array is None:
            return None
        if array.shape != batch + shape:
            array = gs.broadcast_to(array, batch + shape)
        return array.reshape((-1, *shape))

    return gs.reshape(func(*(flatten(*each) for each in arguments)), batch + out_shape)


def on_points(func: Callable[..., Array], shape: Shape, *arrays: Array) -> Array:
    """Use `on_flat_batch` where the arguments and the result have one shape."""
    return on_flat_batch(func, shape, *((array, shape) for array in arrays))
