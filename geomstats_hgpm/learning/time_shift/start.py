"""Starting values from moments of the data, in whatever units they come."""

from dataclasses import replace

import numpy as np
import pandas as pd

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.charts import Chart
from geomstats_hgpm.learning.time_shift.panel import Panel
from geomstats_hgpm.learning.time_shift.parameters import (
    PACE,
    SHIFT,
    Parameters,
    Structure,
)


def positions(chart: Chart, panel: Panel) -> Array:
    """Return the data's arc lengths, shape=[n_rows, n_scores], kept off the bounds."""
    size = np.nanmean(np.abs(panel.scores - np.nanmedian(panel.scores, axis=0)), axis=0)
    return chart.position(chart.inside(panel.scores.T, size / 8)).T


def subject_means(values: Array, codes: Array) -> Array:
    """Return each subject's means of the columns, ignoring gaps."""
    return pd.DataFrame(values).groupby(codes).mean().to_numpy()


def moment_start(chart: Chart, panel: Panel, structure: Structure) -> Parameters:
    """Fit parallel straight lines to the arc lengths, one for each subject."""
    arcs, codes, n_sources = positions(chart, panel), panel.codes, structure.n_sources
    origin, duration = panel.times.mean(), panel.times.std()
    times = np.where(np.isnan(arcs), np.nan, panel.times[:, None] - origin)
    spread = np.nanstd(arcs, axis=0)

    # A little of the trend between subjects stands in where a score is never repeated.
    within = times - 0.99 * subject_means(times, codes)[codes]
    within -= 0.01 * np.nanmean(times, axis=0)
    leverage = np.maximum(np.nansum(within * times, axis=0), 1e-9 * duration**2)
    rate = np.nansum(within * arcs, axis=0) / leverage
    rate = np.copysign(np.maximum(np.abs(rate), 0.02 * spread / duration), rate)
    position = np.nanmean(arcs - rate * times, axis=0)
    offsets = subject_means(arcs - position - rate * times, codes)

    fitted = chart.scores((position + rate * times + offsets[codes]).T).T
    noise = np.sqrt(np.nanmean((panel.scores - fitted) ** 2, axis=0))
    noise = np.maximum(noise, 0.05 * np.nanstd(panel.scores, axis=0))

    offsets = np.nan_to_num(offsets)
    weights = rate if n_sources else rate / spread**2
    shifts = offsets @ weights / (rate @ weights)
    across = offsets - np.outer(shifts, rate)
    _, sizes, modes = np.linalg.svd(across / np.sqrt(len(across)), full_matrices=False)
    mixing = modes[:n_sources].T * np.maximum(sizes[:n_sources], 0.05 * spread.min())

    spreads = np.ones(structure.n_effects)
    spreads[PACE], spreads[SHIFT] = 0.5, max(shifts.std(), 0.1 * duration)
    return Parameters(
        structure,
        position=position,
        coefficients=rate[:, None],
        log_noise=np.log(noise),
        mixing=mixing,
        log_amplitude=np.empty(0),
        t0=np.asarray(origin),
        covariate_effects=np.zeros((structure.n_effects, len(structure.terms))),
        factor=np.diag(spreads),
    )


def through(params: Parameters, position: Array) -> Parameters:
    """Set p0, and move t0 to when the geodesic comes nearest to it."""
    delay = (position - params.position) @ params.rate / (params.rate @ params.rate)
    return replace(params, position=position, t0=np.asarray(params.t0 + delay))


def restated(params: Parameters, structure: Structure) -> Parameters:
    """Return an earlier fit's parameters, with no effect for the terms that it lacks."""
    known = pd.Series(params.flatten(), params.structure.flat_labels)
    labels = structure.labels["covariate_effects"]
    effects = known.reindex(labels.ravel(), fill_value=0.0).to_numpy()
    return replace(
        params, structure=structure, covariate_effects=effects.reshape(labels.shape)
    )
