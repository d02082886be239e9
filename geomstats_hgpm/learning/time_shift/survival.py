"""What a joint model says of events: their chances, their ratios, and draws of them."""

import numpy as np
import pandas as pd

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.charts import Chart
from geomstats_hgpm.learning.time_shift.estimates import Quantity
from geomstats_hgpm.learning.time_shift.follow_up import FollowUp, time_nodes
from geomstats_hgpm.learning.time_shift.parameters import Effects, Parameters, Structure
from geomstats_hgpm.learning.time_shift.posterior import sample_effects
from geomstats_hgpm.learning.time_shift.subjects import Queries

_N_TIMES = 16
_N_STEPS = 400


def _increments(
    chart: Chart,
    params: Parameters,
    effects: Effects,
    covariates: Array,
    rule: tuple[Array, Array],
) -> Array:
    """Return each node's share of ∫ h_c dt, shape=[n_causes, n_times, n, n_draws]."""
    progress = params.progress(effects, rule[0][..., None])
    if params.structure.hazards.on_score:
        marker = params.means(chart, progress, effects)
    else:
        marker = params.t0 + progress[None]
    term = params.hazard_term(covariates, *rule, np.zeros(len(covariates)))
    return term.map(lambda array: array[..., None]).expected(marker)


def cumulative_incidence(chart: Chart, params: Parameters, queries: Queries) -> Array:
    """Return each row's chance of each cause by its time, shape=[n_rows, n_causes].

    A subject's posterior already holds that it had no event until its last contact. One
    who was never seen is taken to have none at the cohort's earliest entry.
    """
    hazard, panel = params.structure.hazards, queries.subjects.panel
    known = panel.watched.take(queries.codes)
    last = np.nan_to_num(known.end, nan=hazard.origin)
    has_happened = np.equal.outer(known.status, hazard.causes)
    chances = (has_happened & (queries.times >= last)[:, None]).astype(float)
    open_rows = np.flatnonzero((known.status == 0) & (queries.times > last))
    for sample in sample_effects(chart, params, panel, queries.codes[open_rows]):
        rows = open_rows[sample.rows]
        rule = time_nodes(last[rows], queries.times[rows], _N_TIMES)
        covariates = panel.covariates[queries.codes[rows]]
        increments = _increments(chart, params, sample.effects, covariates, rule)
        total = increments.sum(axis=0)
        free = np.exp(-total.cumsum(axis=0).clip(max=200.0))
        lost = -np.diff(free, axis=0, prepend=1.0) * sample.weight
        chances[rows] = np.einsum("cqnm,qnm->nc", increments, lost / total)
    return chances


def draw_events(
    chart: Chart,
    params: Parameters,
    effects: Effects,
    covariates: Array,
    watched: FollowUp,
    uniform: Array,
) -> tuple[Array, Array]:
    """Return the subjects' ends and statuses, from numbers of shape=[n_causes, n]."""
    low, high = np.cbrt([watched.start, watched.end])
    edges = np.linspace(low, high, _N_STEPS + 1) ** 3
    widths = np.diff(edges, axis=0)
    middles = np.where(widths > 0, edges[1:] - widths / 2, 1.0)
    effects = effects.map(lambda values: values[..., None])
    steps = _increments(chart, params, effects, covariates, (middles, widths))[..., 0]
    # Each cause strikes when its cumulative hazard reaches an exponential variable.
    left = -np.log(uniform)[:, None] - (steps.cumsum(axis=1) - steps)
    waits = watched.start + ((left / steps).clip(0.0, 1.0) * widths).sum(axis=1)
    waits[left[:, -1] > steps[:, -1]] = np.inf
    ends = np.vstack([watched.end, waits])
    statuses = np.array([0, *params.structure.hazards.causes])
    return ends.min(axis=0), statuses[ends.argmin(axis=0)]


def hazard_quantities(params: Parameters) -> list[Quantity]:
    """Return the coefficients of log h = log_hazard + (k − 1) log t + ρ s + x · β."""
    if (hazard := params.structure.hazard) is None:
        return []
    baseline, power, association = params.hazard.T
    intercept = hazard.log_rates + baseline - association * hazard.marker
    intercept -= power * np.log(hazard.time)
    own = np.column_stack([intercept, 1 + power, association])
    values = np.hstack([own, params.hazard_effects])
    labels = params.structure.labels
    names = np.hstack([labels["hazard"], labels["hazard_effects"]])
    return [Quantity(list(names[names != ""]), values[names != ""])]


def hazard_ratios(structure: Structure, estimates: pd.DataFrame) -> pd.DataFrame:
    """Return the factor on each cause's hazard of one more unit of whatever acts on it."""
    hazard, score = structure.hazards, structure.score_names[0]
    marker = ("score" if score == "0" else score) if hazard.on_score else "stage"
    names = np.column_stack(
        [hazard.named("association"), structure.labels["hazard_effects"]]
    )
    index = pd.MultiIndex.from_product(
        [hazard.causes, [marker, *structure.terms]], names=["cause", "per unit of"]
    )
    rows = estimates.loc[names[names != ""]].set_axis(index[names.ravel() != ""])
    with np.errstate(over="ignore"):
        ratios = np.exp(rows[["estimate", "lower", "upper"]])
    return ratios.rename(columns={"estimate": "hazard_ratio"}).assign(
        pvalue=rows.pvalue
    )
