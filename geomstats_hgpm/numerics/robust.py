"""Huber's loss of geodesic distances, by iteratively reweighted least squares.

The loss is the squared distance within a radius, and grows linearly beyond it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from scipy.special import chdtri

from geomstats_hgpm._typing import Array

Fit = TypeVar("Fit")

LOSSES = ("squared", "huber")
MAX_ITER = 100
_TOLERANCE = 1e-4
# Huber's 1.345 SDs, which are 95% efficient on normal data, leave out this share of them.
_BEYOND = 0.1786
# A radius that followed the fit for ever could shrink onto the points that it meets.
_N_RADII = 4


@dataclass(frozen=True)
class Reweighted(Generic[Fit]):
    """The last of the weighted fits."""

    fit: Fit
    weights: Array
    radius: float
    converged: bool


def huber_weights(squared_dist: Array, radius: float) -> Array:
    """Return the weights under which least squares has the gradient of Huber's loss."""
    distances = np.sqrt(squared_dist)
    return np.divide(
        radius, distances, where=distances > radius, out=np.ones(len(distances))
    )


def minimize_huber(
    solve: Callable[[Array], tuple[Fit, Array]],
    n_rows: int,
    dim: int,
    radius: float | None = None,
) -> Reweighted[Fit]:
    """Repeat a weighted fit until its weights are those of Huber's loss.

    Parameters
    ----------
    solve : callable
        Takes a weight for each row. Returns a fit, and each row's squared distance to it.
    n_rows : int
    dim : int
        The dimension in which the points vary.
    radius : float
        By default it follows from the median distance.

    Returns
    -------
    reweighted : Reweighted
    """
    weights, limit = np.ones(n_rows), radius or 0.0
    for n_iter in range(1, MAX_ITER + 1):
        fit, squared_dist = solve(weights)
        if radius is None and n_iter <= _N_RADII:
            # Points that their own terms fit exactly say nothing of the scale.
            free = squared_dist[squared_dist >= 1e-12 * squared_dist.max()]
            ratio = chdtri(dim, _BEYOND) / chdtri(dim, 0.5)
            limit = max(float(np.sqrt(ratio * np.median(free))), 1e-10)
        proposed = huber_weights(squared_dist, limit)
        converged = bool(np.abs(proposed - weights).max() < _TOLERANCE)
        if converged or n_iter == MAX_ITER:
            break
        weights = proposed
    return Reweighted(fit, weights, limit, converged)
