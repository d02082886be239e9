"""The figure of a joint model's events."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from geomstats_hgpm._typing import Array
from geomstats_hgpm.learning.time_shift.follow_up import FollowUp
from geomstats_hgpm.learning.time_shift.model import TimeShiftModel
from geomstats_hgpm.visualization.style import (
    BLUE,
    DARK,
    add_legend,
    axes_for,
    label_time,
)

_N_STEPS = 20
_MOST_AVERAGED = 40


def plot_survival(
    model: TimeShiftModel, X: pd.DataFrame, *, ax: Axes | None = None
) -> Axes:
    """Draw the chance of no event, by the model and by Kaplan and Meier's estimate.

    Parameters
    ----------
    model : TimeShiftModel
        Fitted with an ``event``.
    X : DataFrame
        The fitted table. The model's curve is the mean over its subjects' covariates,
        or over forty that are spread evenly through their order.
    ax : Axes, optional

    Returns
    -------
    ax : Axes
    """
    follow_up = follow_up_of(model)
    times, observed = kaplan_meier(
        follow_up.entry, follow_up.end, follow_up.status != 0
    )
    covariates = model.columns.read(X)[1]
    covariates = covariates.sort_values(list(covariates))
    count = min(len(covariates), _MOST_AVERAGED) if covariates.size else 1
    chosen = covariates.iloc[
        ((np.arange(count) + 0.5) * len(covariates) / count).astype(int)
    ]
    steps = np.linspace(times[0], times[-1], _N_STEPS)
    rows = chosen.merge(pd.DataFrame({model.time: steps}), how="cross")
    expected = model.survival(rows, "population").reshape(count, -1).mean(axis=0)

    ax = axes_for(ax)
    entries = {
        "Kaplan–Meier": ax.step(times, observed, where="post", color=DARK, lw=1)[0],
        "Model": ax.plot(steps, expected, color=BLUE, lw=2)[0],
    }
    label_time(ax)
    ax.set(ylabel="Chance of no event", ylim=(0, 1.02))
    add_legend(ax, entries, loc="lower left")
    return ax


def follow_up_of(model: TimeShiftModel) -> FollowUp:
    """Return when each known subject entered and left, and with which status."""
    follow_up = model.fit_.subjects.panel.follow_up
    if model.event is None or follow_up is None or not len(model.subjects_):
        raise ValueError("This needs a model with an event, and with its subjects.")
    return follow_up


def kaplan_meier(entry: Array, end: Array, is_event: Array) -> tuple[Array, Array]:
    """Return times from the first entry to the last end, and the survival after each."""
    times, counts = np.unique(end[is_event], return_counts=True)
    at_risk = np.searchsorted(np.sort(entry), times) - np.searchsorted(
        np.sort(end), times
    )
    survival = np.cumprod(np.r_[1, 1 - counts / np.maximum(at_risk, counts)])
    return np.r_[entry.min(), times, end.max()], np.r_[survival, survival[-1]]
