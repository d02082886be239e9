"""What the data say about each subject, given the population."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace

import numpy as np

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.charts import Chart
from geomstats_hgpm.learning.time_shift.likelihood import integrate
from geomstats_hgpm.learning.time_shift.panel import Panel
from geomstats_hgpm.learning.time_shift.parameters import (
    N_TIMING,
    PACE,
    SHIFT,
    Effects,
    Parameters,
)
from geomstats_hgpm.learning.time_shift.quadrature import (
    QUANTILE_RULE,
    RULES,
    STANDARD,
    Nodes,
    nodes_by_level,
    place_nodes,
    supports_by_level,
)
from geomstats_hgpm.learning.time_shift.support import pace_supports


@saved_as("time-shift posterior")
@dataclass(frozen=True)
class Posterior:
    """Each subject's likelihood and posterior moments, with subjects on the last axis.

    Attributes
    ----------
    log_likelihood, error : array, shape=[n]
        The marginal log-likelihood, and how far the next coarser rule is from it.
    levels : array, shape=[n]
        The coarsest rule that is accurate.
    mean, std : Effects
    acceleration, acceleration_std : array, shape=[n]
        The mean and SD of α.
    scaled_shift : array, shape=[n]
        The mean of α τ.
    """

    log_likelihood: Array
    error: Array
    levels: Array
    mean: Effects
    std: Effects
    acceleration: Array
    acceleration_std: Array
    scaled_shift: Array

    def take(self, subjects: Array) -> "Posterior":
        """Return some subjects."""
        return _combine(lambda values: values[..., subjects], self)

    def join(self, other: "Posterior") -> "Posterior":
        """Return these subjects followed by others."""
        return _combine(lambda *parts: np.concatenate(parts, axis=-1), self, other)

    def progress(self, params: Parameters, codes: Array, times: Array) -> Array:
        """Return the posterior mean of α (t − t0 − τ) for some subjects and times."""
        return self.acceleration[codes] * (times - params.t0) - self.scaled_shift[codes]


def _combine(func: Callable[..., Array], *records: Array) -> Array:
    """Apply a function to the matching arrays of nested records."""
    if not isinstance(first := records[0], Posterior | Effects):
        return func(*records)
    parts = ([getattr(each, one.name) for each in records] for one in fields(first))
    return type(first)(*(_combine(func, *part) for part in parts))


def node_effects(params: Parameters, nodes: Nodes) -> Effects:
    """Return the effects at the nodes, with batch shape=[n_subjects, n_nodes]."""
    latent = nodes.latent.reshape(*nodes.latent.shape[:2], -1)
    return params.effects(nodes.batch.covariates[:, None], latent)


def infer(
    chart: Chart, params: Parameters, panel: Panel, levels: Array = STANDARD
) -> Posterior:
    """Integrate over each subject, given that it could enter the cohort.

    Parameters
    ----------
    levels : int or array, shape=[n_subjects]
        The rule from which each subject starts.
    """
    found = _refine(chart, params, panel, levels)
    if (entrants := panel.at_entry()) is None:
        return found
    entry = _refine(chart, params, entrants, found.levels)
    return replace(
        found,
        log_likelihood=found.log_likelihood - entry.log_likelihood,
        error=found.error + entry.error,
        levels=entry.levels,
    )


def _refine(chart: Chart, params: Parameters, panel: Panel, levels: Array) -> Posterior:
    """Refine each subject's rule until the next one agrees."""
    n_effects, count = params.structure.n_effects, panel.n_subjects
    tol, levels = 5e-3 if n_effects > N_TIMING else 1e-3, np.full(count, levels)
    value, error = np.zeros(count), np.zeros(count)
    mean, std = np.zeros((2, n_effects + 2, count))
    supports = supports_by_level(chart, params, panel, levels + 1)
    for nodes in nodes_by_level(chart, params, panel, levels, supports):
        value[nodes.batch.subjects] = integrate(chart, params, nodes).log_likelihood
    unsure = np.ones(count, dtype=bool)
    while unsure.any():
        finer = np.where(unsure, levels + 1, -1)
        for nodes in nodes_by_level(chart, params, panel, finer, supports):
            some, integral = nodes.batch.subjects, integrate(chart, params, nodes)
            error[some] = np.abs(integral.log_likelihood - value[some])
            value[some] = integral.log_likelihood
            effects = node_effects(params, nodes)
            pace = effects.acceleration
            values = np.vstack([[pace, pace * effects.time_shift], effects.stacked()])
            mean[:, some] = np.einsum("enm,nm->en", values, integral.weight)
            values -= mean[:, some, None]
            std[:, some] = np.einsum("enm,nm->en", values**2, integral.weight) ** 0.5
        unsure &= (error > tol) & (levels + 2 < len(RULES))
        levels, supports = levels + unsure, None
    (pace, scaled_shift), (pace_std, _) = mean[:2], std[:2]
    moments = params.split(mean[2:]), params.split(std[2:])
    return Posterior(value, error, levels, *moments, pace, pace_std, scaled_shift)


def prior(params: Parameters, covariates: Array) -> tuple[Panel, Posterior]:
    """Return subjects of whom only the covariates are known."""
    count = len(covariates)
    unseen = np.full((count, len(params.position)), np.nan)
    panel = Panel(np.arange(count), np.full(count, params.t0), unseen, covariates)
    mean, covariance = params.mean_effects(covariates), params.factor @ params.factor.T
    pace = np.exp(mean[PACE] + covariance[PACE, PACE] / 2)
    return panel, Posterior(
        log_likelihood=np.zeros(count),
        error=np.zeros(count),
        levels=np.full(count, STANDARD),
        mean=params.split(mean),
        std=params.split(np.outer(params.effects_std, np.ones(count))),
        acceleration=pace,
        acceleration_std=pace * np.sqrt(np.expm1(covariance[PACE, PACE])),
        scaled_shift=pace * (mean[SHIFT] + covariance[PACE, SHIFT]),
    )


@dataclass(frozen=True)
class EffectsSample:
    """A weighted sample from the posterior of the subject of each of some rows.

    Attributes
    ----------
    rows : array, shape=[n]
    effects : Effects, with batch shape=[n, n_nodes]
    weight : array, shape=[n, n_nodes]
    """

    rows: Array
    effects: Effects
    weight: Array


def sample_effects(
    chart: Chart, params: Parameters, panel: Panel, codes: Array
) -> Iterator[EffectsSample]:
    """Yield the posterior of subject `codes[row]` for every row, a few at a time."""
    by_subject = np.argsort(codes, kind="stable")
    edges = np.searchsorted(codes[by_subject], np.arange(panel.n_subjects + 1))
    is_asked = np.diff(edges) > 0
    supports = pace_supports(chart, params, panel, QUANTILE_RULE.drop * is_asked)
    asked = np.flatnonzero(is_asked)
    for nodes in place_nodes(chart, params, panel, asked, QUANTILE_RULE, supports):
        weight, subjects = integrate(chart, params, nodes).weight, nodes.batch.subjects
        effects = node_effects(params, nodes).stacked()
        rows = np.concatenate(
            [by_subject[edges[one] : edges[one + 1]] for one in subjects]
        )
        owner = np.arange(len(subjects)).repeat(edges[subjects + 1] - edges[subjects])
        size = max(1, 2**16 // weight.shape[1])
        for start in range(0, len(rows), size):
            part = slice(start, start + size)
            some = owner[part]
            yield EffectsSample(
                rows[part], params.split(effects[:, some]), weight[some]
            )


def weighted_quantile(values: Array, weight: Array, probability: float) -> Array:
    """Return a quantile along the last axis, whose weights sum to one."""
    order = np.argsort(values, axis=-1)
    weight = np.take_along_axis(np.broadcast_to(weight, values.shape), order, axis=-1)
    place = (np.cumsum(weight, axis=-1)[..., :-1] < probability).sum(-1, keepdims=True)
    return np.take_along_axis(values, np.take_along_axis(order, place, -1), -1)[..., 0]


def time_quantiles(
    chart: Chart,
    params: Parameters,
    panel: Panel,
    progress_of: Callable[[Effects], Array],
    probabilities: tuple[float, ...],
) -> Array:
    """Return quantiles, a row a subject, of the time at which some progress is made."""
    result = np.empty((panel.n_subjects, len(probabilities)))
    for sample in sample_effects(chart, params, panel, np.arange(panel.n_subjects)):
        effects = sample.effects
        onset = params.t0 + effects.time_shift
        times = onset + progress_of(effects) / effects.acceleration
        for place, probability in enumerate(probabilities):
            result[sample.rows, place] = weighted_quantile(
                times, sample.weight, probability
            )
    return result
