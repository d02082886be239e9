"""Trajectories on the two-dimensional sphere."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator

from geomstats_hgpm._typing import Array
from geomstats_hgpm.visualization.style import (
    GREY,
    PALETTE,
    RED,
    add_legend,
    axes_for,
    series_style,
)

_FEW_CURVES = 12


def plot_sphere(
    curves: Mapping[str, Any] | None = None,
    points: Mapping[str, Array] | None = None,
    *,
    center: Array = None,
    zoom: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw curves and points on a globe, as in Fig. 1 of Han et al.

    What lies on the far side is faint. The north pole is ``(0, 0, 1)``.

    Parameters
    ----------
    curves : dict
        By label, one curve, shape=[n, 3], or a list of curves that share a colour.
        More than twelve in one list are drawn in grey, behind the others.
    points : dict of arrays, shape=[n, 3]
        By label.
    center : array-like, shape=[3], optional
        The point that faces the viewer. By default, the mean of all that is drawn.
    zoom : bool
        Whether to crop the globe to the data, and label latitudes and longitudes.
    ax : Axes, optional

    Returns
    -------
    ax : Axes
    """
    lines = {name: _as_curves(name, each) for name, each in (curves or {}).items()}
    dots = {name: _on_sphere(name, each) for name, each in (points or {}).items()}
    if not lines and not dots:
        raise ValueError("There is nothing to draw. Give curves, points or both.")
    drawn = np.vstack(
        [*(one for each in lines.values() for one in each), *dots.values()]
    )
    basis = _facing(drawn.mean(axis=0) if center is None else np.asarray(center, float))
    ax = axes_for(ax, (4.8, 5.0))
    ax.add_patch(Circle((0, 0), 1, facecolor="#F5F7FA", edgecolor=GREY, zorder=0))
    window = _window(drawn @ basis) if zoom else np.array([[-1.02] * 2, [1.02] * 2])
    _draw_graticule(ax, basis, window, zoom)

    entries: dict[str, Artist] = {}
    colors = cycle(color for color in PALETTE if color != RED)
    for name, group in lines.items():
        style = {"color": "#8C8C8C", "lw": 0.5, "alpha": 0.5, "zorder": 2}
        if len(group) <= _FEW_CURVES:
            style = {"color": next(colors), "lw": 1.8, "zorder": 3}
        broken = np.vstack([np.vstack([one, [np.nan] * 3]) for one in group])
        entries[name] = _draw(ax, broken @ basis, **style)
    for index, (name, each) in enumerate(dots.items()):
        style = series_style(index) | {"color": next(colors) if index else RED}
        size = np.clip(40 / len(each) ** 0.5, 2.5, 6)
        style = {"ms": size, "mec": "white", "mew": size / 12} | style
        entries[name] = _draw(
            ax, each @ basis, ls="", zorder=4 + 1 / (index + 1), **style
        )
    ax.set(xlim=window[:, 0], ylim=window[:, 1], aspect=1, xticks=[], yticks=[])
    ax.spines[:].set(visible=zoom, color=GREY)
    add_legend(ax, entries, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3)
    return ax


def _on_sphere(name: str, points: Array) -> Array:
    points = np.atleast_2d(np.asarray(points, dtype=float))
    if points.shape[1:] != (3,) or not np.allclose((points**2).sum(1), 1, atol=1e-3):
        raise ValueError(f"{name!r} must hold unit vectors, in an array [n, 3].")
    return points


def _as_curves(name: str, curves: Any) -> list[Array]:
    curves = list(curves)
    several = curves if curves and np.ndim(curves[0]) == 2 else [curves]
    return [_on_sphere(name, curve) for curve in several]


def _facing(center: Array) -> Array:
    """Return the directions east, north and outward at a point, as columns."""
    longitude = np.arctan2(center[1], center[0])
    latitude = np.arctan2(center[2], np.hypot(*center[:2]))
    outward = _at(*np.degrees([latitude, longitude]))
    east = np.array([-np.sin(longitude), np.cos(longitude), 0])
    return np.column_stack([east, np.cross(outward, east), outward])


def _at(latitude: Array, longitude: Array) -> Array:
    north, east = np.radians(np.broadcast_arrays(latitude, longitude))
    radius = np.cos(north)
    return np.stack([radius * np.cos(east), radius * np.sin(east), np.sin(north)], -1)


def _window(seen: Array) -> Array:
    low, high = seen[:, :2].min(axis=0), seen[:, :2].max(axis=0)
    reach = 0.56 * np.maximum(high - low, max(0.6 * (high - low).max(), 0.01))
    return (low + high) / 2 + np.outer([-1, 1], reach)


def _draw(ax: Axes, seen: Array, **style: Any) -> Artist:
    near, far = (np.where(side, seen[:, :2].T, np.nan) for side in _sides(seen))
    ax.plot(*far, **style)[0].set(alpha=0.2, zorder=1)
    return ax.plot(*near, **style)[0]


def _sides(seen: Array) -> tuple[Array, Array]:
    return seen[:, 2] >= 0, seen[:, 2] < 0


def _draw_graticule(ax: Axes, basis: Array, window: Array, labelled: bool) -> None:
    span = min(np.degrees(np.ptp(window, axis=0).max()), 120)
    ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, span)
    step, sweep = ticks[1] - ticks[0], np.linspace(-1, 1, int(36000 / span))
    inner = window + 0.03 * np.outer([1, -1], np.ptp(window, axis=0))
    parallels = [(at, "SN", _at(at, 180 * sweep)) for at in _multiples(step, 89)]
    meridians = [(at, "WE", _at(90 * sweep, at)) for at in _multiples(step, 180)]
    for angle, signs, line in parallels + meridians:
        seen = line @ basis
        flat = np.where(_sides(seen)[0][:, None], seen[:, :2], np.nan)
        is_inside = ((flat > inner[0]) & (flat < inner[1])).all(axis=1)
        if is_inside.any():
            ax.plot(*flat.T, color="#D5D9DE", lw=0.5, zorder=0.5)
        # Lines crowd together at the rim of the globe.
        room = flat[is_inside & (seen[:, 2] > 0.4)]
        if labelled and len(room):
            across = int(signs == "WE")
            start = room[room[:, across].argmin()]
            shares = (start - inner[0]) / np.ptp(inner, axis=0)
            # The lower left corner is kept for the longitudes.
            if shares[across] < 0.2 and (across or shares[1] > 0.06):
                text = f"{abs(angle):g}°{signs[int(angle > 0)] if angle else ''}"
                align = "center" if across else "left"
                ax.annotate(text, start, size=7, color="#666666", ha=align, va="center")


def _multiples(step: float, limit: float) -> Array:
    return step * np.arange(np.floor(-limit / step) + 1, np.floor(limit / step) + 1)
