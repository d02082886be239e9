"""The marginal log-likelihood and its exact derivatives, from one set of nodes.

With ℓ the joint log density of a subject's scores and latent variables z, and E the
posterior mean, the gradient is E[Dℓ] (Fisher's identity) and the Hessian E[D²ℓ] + Var[Dℓ]
(Louis'). This holds for D = ∇_θ + M ∇_z with any constant M, which only moves the origin
of z with the parameters θ. With M = 0 the two terms nearly cancel where the data pin z
down. So each subject takes the M that makes Var[Dℓ] least: ∇_z ℓ is a control variate.
"""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.charts import Chart, per_score
from geomstats_hgpm.learning.time_shift.chain_rule import (
    FIRST_COEFFICIENT,
    LEVEL,
    ChainRule,
    JointDerivatives,
)
from geomstats_hgpm.learning.time_shift.classes import Mixer
from geomstats_hgpm.learning.time_shift.outcomes import Outcome, outcomes
from geomstats_hgpm.learning.time_shift.panel import Panel
from geomstats_hgpm.learning.time_shift.parameters import (
    PACE,
    SHIFT,
    Effects,
    Parameters,
    Structure,
    link,
)
from geomstats_hgpm.learning.time_shift.quadrature import Nodes, nodes_by_level
from geomstats_hgpm.learning.time_shift.terms import LikelihoodTerm, over_visits
from geomstats_hgpm.numerics.stacks import transposed
from geomstats_hgpm.numerics.trust_region import Quadratic

# Numbers held at once in the subjects' Hessians for all classes.
_MIXING_SIZE = 2**22


@dataclass(frozen=True)
class Expansion(Quadratic):
    """Also holds each subject's share of the gradient, shape=[n, n_parameters]."""

    contributions: Array


@dataclass(frozen=True)
class Integral:
    """Some subjects' marginal log-likelihoods, and the posterior weights of their nodes.

    Attributes
    ----------
    log_likelihood : array, shape=[n_subjects]
    weight : array, shape=[n_subjects, n_nodes]
    """

    log_likelihood: Array
    weight: Array


@dataclass(frozen=True)
class _Visits:
    """The model at every visit and node, with axes [score, visit, subject, inner, outer]."""

    term: LikelihoodTerm
    timing: Effects
    progress: Array
    log_factors: Array
    means: list[Array]
    """The means, then their derivatives in the arc length."""

    @classmethod
    def at(cls, outcome: Outcome, nodes: Nodes, order: int) -> "_Visits":
        params, batch, wide = outcome.params, nodes.batch, np.s_[..., None, None]
        times, term = outcome.observe(batch, nodes.n_times)
        effects = params.effects(batch.covariates[:, None, None], nodes.latent)
        timing = effects.map(lambda values: values[..., :1, :])
        progress = params.progress(timing, times[wide])
        arc = params.along(progress) + params.levels(effects.sources)[:, None]
        log_factors = params.log_factors(effects.log_amplitudes[:, None])
        means = link(outcome.chart, arc, log_factors, order)
        return cls(
            term.map(lambda array: array[wide]), timing, progress, log_factors, means
        )

    def log_density(self, deviance: Array) -> Array:
        """Return the log density at the nodes, shape=[n_subjects, n_inner, n_outer]."""
        return self.term.saturated().sum(axis=0) - deviance.sum(axis=0) / 2


def _own_nodes(outcome: Outcome, nodes: Nodes) -> Nodes:
    """Return the nodes at which an outcome's density can differ."""
    return (
        replace(nodes, latent=nodes.latent[:, :, :1])
        if outcome.is_timing_only
        else nodes
    )


def _integral(nodes: Nodes, log_densities: list[Array]) -> Integral:
    log_mass: Array = sum(log_densities, nodes.log_weight)
    log_mass = log_mass.reshape(len(log_mass), -1)
    peak = log_mass.max(axis=1, keepdims=True)
    # The floor keeps later products clear of slow, denormal numbers.
    mass = np.exp(np.maximum(log_mass - peak, -600.0)) * (log_mass > peak - 60)
    total = mass.sum(axis=1, keepdims=True)
    return Integral((peak + np.log(total))[:, 0], mass / total)


def integrate(chart: Chart, params: Parameters, nodes: Nodes) -> Integral:
    """Integrate the likelihood over the nodes."""
    log_densities = []
    for outcome in outcomes(chart, params, nodes.batch):
        visits = _Visits.at(outcome, _own_nodes(outcome, nodes), 0)
        log_densities.append(visits.log_density(visits.term.deviance(visits.means[0])))
    return _integral(nodes, log_densities)


def expand(chart: Chart, params: Parameters, panel: Panel, levels: Array) -> Expansion:
    """Return the marginal log-likelihood, given entry, with its gradient and Hessian."""
    found = _expand(chart, params, panel, levels)
    if (entrants := panel.at_entry()) is None:
        return found
    entry = _expand(chart, params, entrants, levels)
    return Expansion(*map(np.subtract, vars(found).values(), vars(entry).values()))


def _expand(chart: Chart, params: Parameters, panel: Panel, levels: Array) -> Expansion:
    if params.structure.classes is not None:
        return _expand_mixture(chart, params, panel, levels)
    chains = [ChainRule.of(outcome) for outcome in outcomes(chart, params, panel)]
    fold = _fold(chains, params.structure)[:, : -params.structure.n_effects]
    value, hessian = 0.0, np.zeros((len(fold),) * 2)
    contributions = np.zeros((panel.n_subjects, len(fold)))
    for nodes in nodes_by_level(chart, params, panel, levels):
        integral, joint = _differentiate(chains, nodes)
        shares, curvatures = _louis(joint, integral.weight)
        value += integral.log_likelihood.sum()
        contributions[nodes.batch.subjects] = shares
        hessian += curvatures.sum(axis=0)
    contributions = contributions @ fold
    return Expansion(
        value, contributions.sum(axis=0), fold.T @ hessian @ fold, contributions
    )


def _expand_mixture(
    chart: Chart, params: Parameters, panel: Panel, levels: Array
) -> Expansion:
    """Expand each class's likelihood and mix them, for as many subjects as memory allows."""
    components, size = params.components, len(params.flatten())
    mixer, width = _mixer(params), size + params.structure.n_effects
    value, hessian = 0.0, np.zeros((size, size))
    contributions = np.zeros((panel.n_subjects, size))
    n_parts = 1 + panel.n_subjects * len(components) * width**2 // _MIXING_SIZE
    for some in filter(len, np.array_split(np.arange(panel.n_subjects), n_parts)):
        part, shape = panel.take(some), (len(components), len(some))
        values, gradients, hessians = (np.zeros(shape + (width,) * k) for k in range(3))
        for one, own in enumerate(components):
            chains = [ChainRule.of(outcome) for outcome in outcomes(chart, own, part)]
            fold = _fold(chains, params.structure)
            for nodes in nodes_by_level(chart, own, part, levels[some]):
                integral, joint = _differentiate(chains, nodes)
                shares, curvatures = _louis(joint, integral.weight)
                at = one, nodes.batch.subjects
                values[at], gradients[at] = integral.log_likelihood, shares @ fold
                hessians[at] = fold.T @ curvatures @ fold
        totals, contributions[some], curvature = mixer.mix(values, gradients, hessians)
        value, hessian = value + totals.sum(), hessian + curvature
    return Expansion(value, contributions.sum(axis=0), hessian, contributions)


def _mixer(params: Parameters) -> Mixer:
    places, classes = params.structure.places, params.structure.classes
    assert classes is not None
    every = np.arange(len(params.flatten()))
    is_shared = np.ones((classes.count, len(every)))
    on_pace = np.r_[places["factor"][PACE], places["covariate_effects"][PACE]]
    is_shared[classes.n_moving :] = ~np.isin(every, on_pace)
    return Mixer(
        classes,
        params.class_contrasts,
        params.class_log_odds,
        1.0 * np.equal.outer(places["class_contrasts"], every),
        1.0 * np.equal.outer(places["class_log_odds"], every),
        is_shared,
    )


def _fold(chains: list["ChainRule"], structure: Structure) -> Array:
    """Return the map from the chains' derivatives to the parameters', then the mean effects'.

    A parameter that acts in several places has the sum of their derivatives.
    """
    every, n_effects = np.arange(len(structure.flat_labels)), structure.n_effects
    blocks = [
        np.hstack(
            [
                np.equal.outer(chain.places, every),
                np.eye(
                    len(chain.places), n_effects, len(chain.rows) - len(chain.places)
                ),
            ]
        )
        for chain in chains
    ]
    return np.vstack(blocks)


def _differentiate(
    chains: list["ChainRule"], nodes: Nodes
) -> tuple[Integral, "JointDerivatives"]:
    """Add up the derivatives of the outcomes' log densities, and of the prior's."""
    own = [_own_nodes(chain.outcome, nodes) for chain in chains]
    found = [
        _by_predictor(one.outcome, at) for one, at in zip(chains, own, strict=True)
    ]
    integral = _integral(nodes, [log_density for log_density, _, _ in found])
    (count, n_nodes), parts = integral.weight.shape, []
    for chain, at, (_, first, second) in zip(chains, own, found, strict=True):
        weight = integral.weight.reshape(count, -1, first.shape[-1]).sum(axis=1)
        parts.append(chain.apply(at, weight, first, second).tiled(n_nodes))
    joint, latent = reduce(JointDerivatives.plus, parts), nodes.latent.swapaxes(0, 1)
    return integral, replace(
        joint,
        by_latent=joint.by_latent - latent.reshape(count, -1, n_nodes),
        latent=joint.latent - np.eye(len(nodes.latent)),
    )


def _by_predictor(outcome: Outcome, nodes: Nodes) -> tuple[Array, Array, Array]:
    """Differentiate each score's log density in its predictors, at every node.

    Returns
    -------
    log_density : array, shape=[n_subjects, n_inner, n_outer]
    first : array, shape=[n_subjects, n_scores, n_predictors, n_nodes]
    second : array, shape=[n_subjects, n_scores, n_pairs, n_nodes]
        For the pairs of predictors in the order of `np.tril_indices`.
    """
    chart, params, visits = outcome.chart, outcome.params, _Visits.at(outcome, nodes, 2)
    (mean, slope, bend), term = visits.means, visits.term
    by_mean = term.derivatives(mean)
    by_noise = term.noise_derivatives(mean, by_mean)
    by_arc = by_mean.first * slope
    by_arc_twice = by_mean.second * slope
    by_arc_twice *= slope
    by_arc_twice += by_mean.first * bend

    arcs, bends = _arc_derivatives(params, visits)
    first = [over_visits(by_arc, arc) for arc in arcs]
    second = []
    for row, arc in enumerate(arcs):
        weighted = by_arc_twice if row == LEVEL else by_arc_twice * arc
        for column in range(row + 1):
            second.append(over_visits(weighted, arcs[column]))
            if (row, column) in bends:
                second[-1] += over_visits(by_arc, bends[row, column])

    first += by_noise.first
    for mixed, among_own in zip(by_noise.mixed, by_noise.second, strict=True):
        mixed = mixed * slope
        second += [*(over_visits(mixed, arc) for arc in arcs), *among_own]
    if params.structure.amplitude:
        share = params.factor_slopes(visits.log_factors)
        height = (mean - per_score(chart.low, mean)) * share
        first.append(over_visits(by_mean.first, height))
        by_height = by_mean.second * height + by_mean.first * share
        mixed = by_height * slope
        second += [over_visits(mixed, arc) for arc in arcs]
        second += [over_visits(mixed, height) for mixed in by_noise.mixed]
        second.append(over_visits(by_height, height) + first[-1] * (share[:, 0] - 1))

    def by_subject(parts: list[Array]) -> Array:
        stacked = np.stack([part.swapaxes(0, 1) for part in parts], axis=2)
        return stacked.reshape(*stacked.shape[:3], -1)

    return visits.log_density(by_mean.deviance), by_subject(first), by_subject(second)


def _arc_derivatives(
    params: Parameters, visits: _Visits
) -> tuple[list[Array], dict[tuple[int, int], Array]]:
    """Return the arc length's derivatives in the predictors: the first, and the second.

    The progress s has the derivative s in log α, and −α in τ.
    """
    progress, curve = visits.progress, params.curve
    delay, velocity = -visits.timing.acceleration[None], params.along(progress, 1)
    first = [velocity * progress, velocity * delay, np.ones((1,) * velocity.ndim)]
    second = {(PACE, PACE): first[PACE], (SHIFT, PACE): first[SHIFT]}
    if not curve.is_geodesic:
        bend = params.along(progress, 2)
        growth = velocity + bend * progress
        second[PACE, PACE], second[SHIFT, PACE] = growth * progress, growth * delay
        second[SHIFT, SHIFT] = bend * delay**2
    first += list(curve.terms(progress)[:, None])
    for row, slope in enumerate(curve.terms(progress, 1)[:, None], FIRST_COEFFICIENT):
        second[row, PACE], second[row, SHIFT] = slope * progress, slope * delay
    return first, second


def _louis(joint: JointDerivatives, weight: Array) -> tuple[Array, Array]:
    """Return each subject's gradient and Hessian of its marginal likelihood."""
    weight, root = weight[..., None], np.sqrt(weight)[:, None]
    gradient, latent_mean = joint.by_parameter @ weight, joint.by_latent @ weight
    spread = (joint.by_parameter - gradient) * root
    controls = (joint.by_latent - latent_mean) * root
    variance = controls @ transposed(controls)
    variance += (1e-3 + 1e-12 * variance) * np.eye(controls.shape[1])
    moves = -(spread @ transposed(controls)) @ np.linalg.inv(variance)
    spread += moves @ controls
    half = (joint.mixed + moves @ joint.latent / 2) @ transposed(moves)
    half += spread @ transposed(spread) / 2
    return (gradient + moves @ latent_mean)[
        ..., 0
    ], joint.parameters + half + transposed(half)
