"""What the data say about each subject, given the population."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np
from scipy.special import ndtr

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.charts import Chart, LineChart
from geomstats_hgpm.learning.time_shift.likelihood import weigh
from geomstats_hgpm.learning.time_shift.parameters import (
    Panel,
    Parameters,
    acceleration,
    arc_length,
    progress,
    time_shift,
)
from geomstats_hgpm.learning.time_shift.quadrature import (
    QUANTILE_RULE,
    RULES,
    STANDARD,
    nodes_by_level,
    place_nodes,
    supports_by_level,
)
from geomstats_hgpm.learning.time_shift.support import pace_supports


@saved_as("time-shift posterior")
@dataclass(frozen=True)
class Posterior:
    """Each subject's likelihood and posterior moments, one row a subject.

    Attributes
    ----------
    log_likelihood, error : array, shape=[n]
        The marginal log-likelihood, and how far the next coarser rule is from it.
    levels : array, shape=[n]
        The coarsest rule that is accurate.
    timing, timing_std : array, shape=[n, 4]
        Of τ, α, log α and α τ.
    sources, sources_std : array, shape=[n, n_sources]
    """

    log_likelihood: Array
    error: Array
    levels: Array
    timing: Array
    timing_std: Array
    sources: Array
    sources_std: Array

    def take(self, subjects: Array) -> "Posterior":
        """Return some subjects."""
        return Posterior(*(getattr(self, one.name)[subjects] for one in fields(self)))

    def join(self, other: "Posterior") -> "Posterior":
        """Return these subjects followed by others."""
        pairs = (
            [getattr(part, one.name) for part in (self, other)] for one in fields(self)
        )
        return Posterior(*map(np.concatenate, pairs))

    def progress(self, params: Parameters, codes: Array, times: Array) -> Array:
        """Return the posterior mean of α (t − t0 − τ) for some subjects and times."""
        return self.timing[codes, 1] * (times - params.onset[0]) - self.timing[codes, 3]


def infer(
    chart: Chart, params: Parameters, panel: Panel, levels: Array = STANDARD
) -> Posterior:
    """Integrate over each subject, refining its rule until the next one agrees.

    Parameters
    ----------
    levels : int or array, shape=[n_subjects]
        The rule from which each subject starts.
    """
    tol = 5e-3 if params.n_sources else 1e-3
    count, levels = panel.n_subjects, np.full(panel.n_subjects, levels)
    value, error = np.zeros(count), np.zeros(count)
    mean, std = np.zeros((2, count, 4 + params.n_sources))
    supports = supports_by_level(chart, params, panel, levels + 1)
    for nodes in nodes_by_level(chart, params, panel, levels, supports):
        value[nodes.block.subjects] = weigh(chart, params, nodes).log_likelihood
    unsure = np.ones(count, dtype=bool)
    while unsure.any():
        finer = np.where(unsure, levels + 1, -1)
        for nodes in nodes_by_level(chart, params, panel, finer, supports):
            some, weighed = nodes.block.subjects, weigh(chart, params, nodes)
            error[some] = np.abs(weighed.log_likelihood - value[some])
            value[some] = weighed.log_likelihood
            effects = _effects(params, nodes.block.covariates[:, None], nodes.latent)
            mean[some] = np.einsum("enm,nm->ne", effects, weighed.weight)
            effects -= mean[some].T[..., None]
            std[some] = np.sqrt(np.einsum("enm,nm->ne", effects**2, weighed.weight))
        unsure &= (error > tol) & (levels + 2 < len(RULES))
        levels, supports = levels + unsure, None
    return Posterior(
        value, error, levels, mean[:, :4], std[:, :4], mean[:, 4:], std[:, 4:]
    )


def prior(
    params: Parameters, covariates: Array, n_sources: int
) -> tuple[Panel, Posterior]:
    """Return subjects of whom only the covariates are known."""
    count = len(covariates)
    unseen = np.full((count, len(params.rate)), np.nan)
    panel = Panel(np.arange(count), np.full(count, params.onset[0]), unseen, covariates)
    timing = replace(params, mixing=params.mixing[:, :0])
    posterior = infer(LineChart(len(params.rate)), timing, panel)
    sources = np.zeros((count, n_sources))
    return panel, replace(posterior, sources=sources, sources_std=sources + 1)


def _effects(params: Parameters, covariates: Array, latent: Array) -> Array:
    shift = time_shift(params, covariates, latent[1])
    pace = acceleration(params, covariates, latent[0])
    return np.stack([shift, pace, np.log(pace), pace * shift, *latent[2:]])


@dataclass(frozen=True)
class Draws:
    """Weighted posterior draws for some rows of a request.

    Attributes
    ----------
    rows : array, shape=[n]
    covariates : array, shape=[n, 1, n_terms]
    latent : array, shape=[2 + n_sources, n, n_nodes]
    weight : array, shape=[n, n_nodes]
    """

    rows: Array
    covariates: Array
    latent: Array
    weight: Array

    def progress(self, params: Parameters, times: Array) -> Array:
        """Return the progress at each row's time, shape=[n, n_nodes]."""
        return progress(params, self.covariates, self.latent, times[self.rows, None])


def draws_by_row(
    chart: Chart, params: Parameters, panel: Panel, codes: Array
) -> Iterator[Draws]:
    """Yield the posterior of subject `codes[row]` for every row, a few at a time."""
    by_subject = np.argsort(codes, kind="stable")
    edges = np.searchsorted(codes[by_subject], np.arange(panel.n_subjects + 1))
    is_asked = np.diff(edges) > 0
    supports = pace_supports(chart, params, panel, QUANTILE_RULE.drop * is_asked)
    asked = np.flatnonzero(is_asked)
    for nodes in place_nodes(chart, params, panel, asked, QUANTILE_RULE, supports):
        weight, subjects = weigh(chart, params, nodes).weight, nodes.block.subjects
        rows = np.concatenate(
            [by_subject[edges[one] : edges[one + 1]] for one in subjects]
        )
        owner = np.arange(len(subjects)).repeat(edges[subjects + 1] - edges[subjects])
        size = max(1, 2**16 // weight.shape[1])
        for start in range(0, len(rows), size):
            some = owner[start : start + size]
            yield Draws(
                rows[start : start + size],
                nodes.block.covariates[some, None],
                nodes.latent[:, some],
                weight[some],
            )


def forecast(
    chart: Chart,
    params: Parameters,
    panel: Panel,
    codes: Array,
    times: Array,
    probabilities: tuple[float, ...] = (),
) -> Array:
    """Return new scores' mean, then quantiles, each of shape=[n_rows, n_scores]."""
    result = np.empty((1 + len(probabilities), len(times), len(params.rate)))
    for draws in draws_by_row(chart, params, panel, codes):
        position = arc_length(params, draws.progress(params, times), draws.latent[2:])
        scores, noise = chart.scores(position), params.noise[:, None]
        result[0, draws.rows] = np.einsum("knm,nm->nk", scores, draws.weight)
        for place, probability in enumerate(probabilities, 1):
            standard = _blurred_quantile(
                scores / noise[..., None], draws.weight, probability
            )
            result[place, draws.rows] = (noise * standard).T
    return result


def _blurred_quantile(means: Array, weight: Array, probability: float) -> Array:
    """Return a quantile of a mixture of unit normals, by Newton steps in a bracket."""
    guess = weighted_quantile(means, weight, probability)
    low, high = means.min(axis=-1) - 9, means.max(axis=-1) + 9
    for _ in range(100):
        gap = np.clip(guess[..., None] - means, -9.0, 9.0)
        excess = (ndtr(gap) * weight).sum(axis=-1) - probability
        settled = np.abs(excess) < 1e-5 * min(probability, 1 - probability)
        if settled.all():
            break
        low, high = np.where(excess < 0, guess, low), np.where(excess < 0, high, guess)
        density = (np.exp(-(gap**2) / 2) * weight).sum(axis=-1) / np.sqrt(2 * np.pi)
        newton = guess - excess / density
        step = np.where((low < newton) & (newton < high), newton, (low + high) / 2)
        guess = np.where(settled, guess, step)
    return guess


def weighted_quantile(values: Array, weight: Array, probability: float) -> Array:
    """Return a quantile along the last axis, whose weights sum to one."""
    order = np.argsort(values, axis=-1)
    weight = np.take_along_axis(np.broadcast_to(weight, values.shape), order, axis=-1)
    place = (np.cumsum(weight, axis=-1)[..., :-1] < probability).sum(-1, keepdims=True)
    return np.take_along_axis(values, np.take_along_axis(order, place, -1), -1)[..., 0]


def arrival_quantiles(
    chart: Chart,
    params: Parameters,
    panel: Panel,
    score: int,
    position: float,
    probabilities: tuple[float, ...],
) -> Array:
    """Return quantiles, a row a subject, of when a score reaches an arc length."""
    result = np.empty((panel.n_subjects, len(probabilities)))
    for draws in draws_by_row(chart, params, panel, np.arange(panel.n_subjects)):
        shift, pace = _effects(params, draws.covariates, draws.latent)[:2]
        start = arc_length(params, np.zeros_like(pace), draws.latent[2:])[score]
        times = (
            params.onset[0] + shift + (position - start) / (params.rate[score] * pace)
        )
        for place, probability in enumerate(probabilities):
            result[draws.rows, place] = weighted_quantile(
                times, draws.weight, probability
            )
    return result
