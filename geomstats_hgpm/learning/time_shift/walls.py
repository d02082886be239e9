"""Nodes of the time shift for a posterior that ends in walls.

A fast subject passes from one count or grade to the next between two visits. Its shift
is then equally likely anywhere between them, and impossible a little further out. The
derivatives of the likelihood lie in those two walls, so the nodes must crowd there.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from geomstats_hgpm._typing import Array
from geomstats_hgpm.learning.time_shift.parameters import PACE, SHIFT, Parameters

_STEEP = 40.0
_N_HALVINGS = 15
# One contrary visit costs no more than about 30 nats, so a wall must be found below that.
_GREATEST_DROP = 22.0


def has_walls(params: Parameters) -> bool:
    """Tell whether a fast subject's log odds change by many units over one SD of shifts."""
    noise = params.noise
    if noise.is_density:
        return False
    slope = (np.abs(params.rate) / noise.std)[noise.is_discrete].max(initial=0.0)
    pace_std, shift_std = params.effects_std[[PACE, SHIFT]]
    return bool(slope * shift_std > _STEEP * np.exp(-2 * pace_std))


def between_walls(
    rise_at: Callable[[Array], Array], reach: Array, drop: float, shares: Array
) -> tuple[Array, Array]:
    """Map shares of the unit interval to distances from the mode.

    The map is linear in the middle, and a hyperbolic sine about each wall.

    Parameters
    ----------
    rise_at : callable
        Gives the cost above the mode's at distances of shape=[n, 2].
    reach : array, shape=[n, 2]
        Distances past both ends of the posterior.
    drop : float
    shares : array, shape=[n, n_nodes]

    Returns
    -------
    distance, slope : array, shape=[n, n_nodes]
        The map and its derivative.
    """
    drop = min(drop, _GREATEST_DROP)
    ends, softness = _ends(rise_at, reach, drop)
    (low, high), softness = ends.T[..., None], softness.T[..., None]
    stride = (high - low) / (1.6 * np.sqrt(2 * drop))
    depth = np.minimum(0.85 * drop * softness, 0.35 * (high - low))
    tails = (depth / (0.4 * drop)) ** 2 / stride
    length = (high - low - depth.sum(axis=0)) / stride
    # Solve tails · exp(v) − stride · exp(−v) = depth for the overshoot v past each wall.
    before, after = np.log(
        (depth + np.hypot(depth, 2 * np.sqrt(tails * stride))) / tails / 2
    )
    span = before + length + after
    place = span * shares - before
    down, up = tails[0] * np.exp(-place), tails[1] * np.exp(place - length)
    middle = np.logaddexp(0.0, place) - np.logaddexp(0.0, place - length)
    distance = low + depth[0] + stride * middle - down + up
    return distance, span * (
        stride * (expit(place) - expit(place - length)) + down + up
    )


def _ends(
    rise_at: Callable[[Array], Array], reach: Array, drop: float
) -> tuple[Array, Array]:
    """Bisect for where the cost has risen by `drop`, and for its run per nat there."""
    end, places, excesses = reach / 2, [], []
    for halving in range(2, _N_HALVINGS + 2):
        places.append(end)
        excesses.append(rise_at(end) - drop)
        end = end - np.sign(excesses[-1]) * reach / 2**halving
    sizes = np.abs(excesses)
    on_wall = np.abs(sizes - 4).argmin(axis=0)[None]
    run, rise = (
        np.take_along_axis(one, on_wall, 0)[0] for one in (places - end, sizes)
    )
    least = np.abs(reach) / 2 ** (_N_HALVINGS + 2)
    return end, np.maximum(np.abs(run) / np.maximum(rise, 1e-9), least)
