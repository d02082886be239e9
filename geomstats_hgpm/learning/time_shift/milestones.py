"""When a curve reaches a value, and when it is fastest. Both are found on a grid."""

from collections.abc import Callable

import numpy as np

from geomstats_hgpm._typing import Array
from geomstats_hgpm.learning.time_shift.curves import BentCurve
from geomstats_hgpm.learning.time_shift.parameters import Parameters

N_STAGES = 801
"""The number of points of the grid across the fitted times."""


def stage_grid(params: Parameters, score: int) -> Array:
    """Return the progress at which to look: over the fitted times, or a geodesic's bend."""
    if isinstance(curve := params.structure.curve, BentCurve):
        return np.linspace(curve.span[0], curve.span[1], N_STAGES) - params.t0
    arcs = np.linspace(-20.0, 20.0, N_STAGES) * np.sign(params.rate[score])
    return (arcs - params.position[score]) / params.rate[score]


def first_passage(params: Parameters, score: int, targets: Array) -> Array:
    """Return the progress at which a score's curve first has some arc lengths from p0.

    A bent curve is followed past the fitted times only until it turns back. A value
    that it never has is reached at infinity.
    """
    if params.structure.curve.is_geodesic:
        return targets / params.rate[score]
    inside = stage_grid(params, score)
    beyond = np.ptp(inside) * np.r_[0.0, np.geomspace(1e-3, 100, N_STAGES)]
    found = _passage(inside, params.along(inside)[score], targets)
    for grid in (inside[0] - beyond, inside[-1] + beyond):
        arcs = params.along(grid)[score]
        signs = np.sign(np.diff(arcs))
        length = 1 + np.argmax(np.r_[signs != signs[0], True])
        later = _passage(grid[:length], arcs[:length], targets)
        found = np.where(np.isfinite(found), found, later)
    return found


def _passage(grid: Array, values: Array, targets: Array) -> Array:
    """Return where values first cross each target, by interpolation, or else infinity."""
    ends = np.maximum(
        np.searchsorted(np.maximum.accumulate(values), targets),
        np.searchsorted(np.maximum.accumulate(-values), -targets),
    )
    after = ends.clip(1, len(grid) - 1)
    rise = values[after] - values[after - 1]
    share = np.clip((targets - values[after - 1]) / np.where(rise, rise, 1.0), 0, 1)
    crossing = grid[after - 1] + share * (grid[after] - grid[after - 1])
    return np.where(ends < len(grid), crossing, np.inf)


def peak(grid: Array, velocities: Array) -> Array:
    """Return where the speed has its highest local maximum, along the last axis.

    Each is refined by a parabola. It is NaN if the speed only rises or falls.
    """
    speed = np.abs(velocities)
    before, here, after = speed[..., :-2], speed[..., 1:-1], speed[..., 2:]
    bend = 2 * here - before - after
    is_peak = (here >= before) & (here >= after)
    is_peak &= bend > 1e-10 * speed.max(axis=-1, keepdims=True)
    place = np.where(is_peak, here, -1.0).argmax(axis=-1)[..., None]
    shares = (after - before) / np.where(is_peak, 2 * bend, np.nan)
    share = np.take_along_axis(shares, place, axis=-1)
    return (grid[1 + place] + share * (grid[1] - grid[0]))[..., 0]


def tabulated(func: Callable[[Array], Array], values: Array) -> Array:
    """Interpolate a costly function of one number, where there are many values."""
    nodes = np.unique(np.linspace(values.min(), values.max(), 65))
    return np.interp(values, nodes, func(nodes))
