"""The marginal log-likelihood and its exact derivatives, from one set of nodes.

With ℓ the log-likelihood given the latent variables and E the posterior mean, the
gradient is E[∇ℓ] (Fisher's identity) and the Hessian E[∇²ℓ] + Var[∇ℓ] (Louis').
"""

from dataclasses import dataclass

import numpy as np

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.charts import Chart
from geomstats_hgpm.learning.time_shift.parameters import (
    Panel,
    Parameters,
    acceleration,
    arc_length,
    progress,
)
from geomstats_hgpm.learning.time_shift.quadrature import Nodes, nodes_by_level
from geomstats_hgpm.numerics.trust_region import Quadratic


@dataclass(frozen=True)
class Weighed:
    """Nodes with their posterior weights.

    Attributes
    ----------
    log_likelihood : array, shape=[n_subjects]
    weight : array, shape=[n_subjects, n_nodes]
        Sums to one for each subject.
    elapsed : array, shape=[n_visits, n_subjects, n_nodes]
        Progress at each visit.
    terms : list of array, shape=[n_scores, n_visits, n_subjects, n_nodes]
        The residuals, then the curve's derivatives, all divided by σ.
    misfit : array, shape=[n_scores, n_subjects, n_nodes]
        Sum of the squares of those residuals.
    """

    log_likelihood: Array
    weight: Array
    elapsed: Array
    terms: list[Array]
    misfit: Array


def weigh(chart: Chart, params: Parameters, nodes: Nodes, order: int = 0) -> Weighed:
    """Integrate the likelihood over the nodes, keeping `order` derivatives."""
    block = nodes.block
    covariates, times = block.covariates[:, None], block.times[..., None]
    elapsed = progress(params, covariates, nodes.latent, times)
    terms = chart.curve(arc_length(params, elapsed, nodes.latent[2:]), order)
    np.subtract(block.scores[..., None], terms[0], out=terms[0])
    precision = (block.seen / params.noise[:, None, None])[..., None]
    for term in terms:
        term *= precision
    misfit = _over_visits(terms[0], terms[0])
    log_mass = nodes.log_weight - misfit.sum(axis=0) / 2
    peak = log_mass.max(axis=1, keepdims=True)
    # The floor keeps the products below clear of slow, denormal numbers.
    mass = np.exp(np.maximum(log_mass - peak, -600.0)) * (log_mass > peak - 60)
    total = mass.sum(axis=1, keepdims=True)
    constant = (params.log_noise + np.log(2 * np.pi) / 2) @ block.seen.sum(axis=1)
    log_likelihood = (peak + np.log(total))[:, 0] - constant
    return Weighed(log_likelihood, mass / total, elapsed, terms, misfit)


def expand(chart: Chart, params: Parameters, panel: Panel, levels: Array) -> Quadratic:
    """Return the marginal log-likelihood with its gradient and Hessian."""
    index, size = params.indices(), params.flatten().size
    value, gradient, hessian = 0.0, np.zeros(size), np.zeros((size, size))
    for nodes in nodes_by_level(chart, params, panel, levels):
        weighed = weigh(chart, params, nodes, 2)
        first, second = _derivatives(params, index, _moments(nodes, weighed))
        value += weighed.log_likelihood.sum()
        gradient += first
        hessian += second
    return Quadratic(value, gradient, hessian)


def _over_visits(left: Array, right: Array) -> Array:
    return np.einsum("...jnm,...jnm->...nm", left, right)


@dataclass(frozen=True)
class _Moments:
    """Sums over the visits, at the nodes that carry weight; nodes on the last axis.

    With η a score's arc length and s the progress, `pull` holds Σ ∂ℓ/∂η times 1 and s,
    and `stiffness` holds Σ ∂²ℓ/∂η² times 1, s and s².
    """

    owner: Array
    weight: Array
    latent: Array
    covariates: Array
    pull: list[Array]
    stiffness: list[Array]
    information: Array
    misfit: Array
    counts: Array


def _moments(nodes: Nodes, weighed: Weighed) -> _Moments:
    kept = np.flatnonzero(weighed.weight > np.exp(-nodes.drop - 6))
    owner = kept // weighed.weight.shape[1]

    def keep(values: Array) -> Array:
        return values.reshape(len(values), -1).take(kept, axis=1)

    (residual, slope, bend), elapsed = weighed.terms, weighed.elapsed
    first, steepness = residual * slope, slope * slope
    second = residual * bend - steepness
    return _Moments(
        owner,
        weighed.weight.ravel()[kept],
        keep(nodes.latent),
        nodes.block.covariates[owner].T,
        [keep(first.sum(axis=1)), keep(_over_visits(first, elapsed))],
        [
            keep(second.sum(axis=1)),
            keep(_over_visits(second, elapsed)),
            keep(_over_visits(second, elapsed * elapsed)),
        ],
        keep(steepness.sum(axis=1)),
        keep(weighed.misfit),
        nodes.block.seen.sum(axis=1)[:, owner],
    )


def _derivatives(
    params: Parameters, index: Parameters, sums: _Moments
) -> tuple[Array, Array]:
    """Return the gradient and Hessian that some subjects contribute."""
    weight, size = sums.weight, index.pace[-1] + 1
    starts = np.flatnonzero(np.diff(sums.owner, prepend=-1))
    pace = acceleration(params, sums.covariates.T, sums.latent[0])
    onset = np.vstack([np.ones_like(weight), sums.covariates, sums.latent[1]])

    # The onset parameters can act through the curve, with u held, or through the prior,
    # with τ held. The first is ill-conditioned where the data pin τ down, the second
    # where they do not.
    precision = (params.onset[-1] * pace) ** 2 * (params.rate**2 @ sums.information)
    is_pinned = (np.add.reduceat(precision * weight, starts) > 0.02)[sums.owner]
    scores, hessian = np.zeros((size, len(weight))), np.zeros((size, size))
    if is_pinned.any():
        scores[index.onset], hessian[np.ix_(index.onset, index.onset)] = _through_prior(
            params.onset[-1], onset, is_pinned, weight
        )
    levels = np.vstack([onset[0], sums.latent[2:], onset * (-pace * ~is_pinned)])
    slopes = np.vstack([onset[:-1], sums.latent[0]])

    for score, rate in enumerate(params.rate):
        own = index.position[score], index.mixing[score]
        places = np.hstack([*own, index.onset, index.rate[score], index.pace])
        effects, block = _through_curve(sums, score, rate, levels, slopes)
        scores[places] += effects
        hessian[places[:, None], places] += block
        noise = index.log_noise[score]
        scores[noise] = sums.misfit[score] - sums.counts[score]
        hessian[noise, places] = hessian[places, noise] = -2 * effects @ weight
        hessian[noise, noise] = -2 * sums.misfit[score] @ weight

    by_subject = np.add.reduceat(scores * weight, starts, axis=1)
    scores -= by_subject.take(sums.owner, axis=1)
    scores *= np.sqrt(weight)
    return by_subject.sum(axis=1), hessian + scores @ scores.T


def _through_prior(
    std: float, onset: Array, is_pinned: Array, weight: Array
) -> tuple[Array, Array]:
    """Return ∇ℓ at each node and E[∇²ℓ], for ℓ = log N(t0 + τ; t0 + x · β_τ, σ_τ²)."""
    weighted = onset * (weight * is_pinned)
    moments = weighted @ onset.T
    half = np.zeros_like(moments)
    half[-1] = moments[-1]
    half[-1, -1] -= moments[0, 0] / 2
    scores = onset * onset[-1]
    scores[-1] -= 1
    return scores * (is_pinned / std), -(moments + half + half.T) / std**2


def _through_curve(
    sums: _Moments, score: int, rate: float, levels: Array, slopes: Array
) -> tuple[Array, Array]:
    """Return ∇ℓ at each node and E[∇²ℓ], by the chain rule from one score's η.

    Position, mixing and onset move η equally at all visits, by `levels`. Rate and pace
    move it in proportion to the progress, by `slopes`. Onset and pace act through the
    rate, which these two leave out.
    """
    weight, at_rate = sums.weight, len(levels)
    effects = np.vstack([levels * sums.pull[0][score], slopes * sums.pull[1][score]])
    level, cross, slope = (moment[score] * weight for moment in sums.stiffness)
    block = np.empty((len(effects), len(effects)))
    block[:at_rate, :at_rate] = (levels * level) @ levels.T
    block[at_rate:, :at_rate] = (slopes * cross) @ levels.T
    block[:at_rate, at_rate:] = block[at_rate:, :at_rate].T
    block[at_rate:, at_rate:] = (slopes * slope) @ slopes.T

    is_timing = np.arange(len(effects)) >= len(sums.latent) - 1
    is_timing[at_rate] = False
    factor = np.where(is_timing, rate, 1.0)
    # The second derivatives of η = rate · α · (t − t0 − τ) itself.
    half = np.zeros_like(block)
    half[is_timing, at_rate:] = effects[is_timing] @ (slopes * weight).T
    half[:, at_rate + 1 :] *= rate
    half[at_rate + 1 :, at_rate + 1 :] /= 2
    effects *= factor[:, None]
    return effects, block * np.outer(factor, factor) + half + half.T
