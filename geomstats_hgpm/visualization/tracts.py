"""Figures of scores that are measured at successive positions, as along a tract."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from geomstats_hgpm._typing import Array
from geomstats_hgpm.visualization.style import (
    add_legend,
    axes_for,
    literal,
    series_style,
)


def plot_tract(
    curves: Mapping[Any, Array],
    pvalues: Array = None,
    *,
    alpha: float = 0.05,
    label: str = "Score",
    ax: Axes | None = None,
) -> Axes:
    """Draw curves along a tract, and shade the stretches where a test is significant.

    Parameters
    ----------
    curves : dict of array-like, shape=[n_positions]
        By label, such as the model's prediction for each group.
    pvalues : array-like, shape=[n_positions], optional
        From `geomstats_hgpm.inference.landmark_test`.
    alpha : float
        The level for the family-wise p-values.
    label : str
        Of the vertical axis.
    ax : Axes, optional

    Returns
    -------
    ax : Axes
        Its positions count from 1.
    """
    shapes = {
        np.shape(each) for each in [*curves.values(), pvalues] if each is not None
    }
    if len(shapes) != 1 or len(next(iter(shapes))) != 1:
        raise ValueError(
            f"Each curve, and pvalues, must have one number a position; got {shapes}."
        )
    ax = axes_for(ax, (6.4, 3.6))
    entries: dict[Any, Artist] = {}
    for index, (name, values) in enumerate(curves.items()):
        positions, style = np.arange(len(values)) + 1, series_style(index)
        (entries[name],) = ax.plot(positions, values, ms=4, markevery=0.15, **style)
    for first, last in (
        [] if pvalues is None else stretches(np.less_equal(pvalues, alpha))
    ):
        entries[f"Family-wise p ≤ {alpha:g}"] = ax.axvspan(
            first + 0.5, last + 1.5, color="#F0E442", alpha=0.3, lw=0, zorder=0
        )
    ax.set(xlabel="Position", ylabel=literal(label), xmargin=0.01)
    add_legend(ax, entries, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax


def stretches(is_marked: Array) -> Array:
    """Return the first and the last position of each run of marks, ``[n_runs, 2]``."""
    steps = np.diff(np.r_[0, np.asarray(is_marked, dtype=int), 0])
    return np.column_stack([np.flatnonzero(steps > 0), np.flatnonzero(steps < 0) - 1])
