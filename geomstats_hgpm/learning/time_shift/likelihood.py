"""The marginal log-likelihood and its exact derivatives, from one set of nodes.

With ℓ the joint log density of a subject's scores and latent variables z, and E the
posterior mean, the gradient is E[Dℓ] (Fisher's identity) and the Hessian E[D²ℓ] + Var[Dℓ]
(Louis'). This holds for D = ∇_θ + M ∇_z with any constant M, which only moves the origin
of z with the parameters θ. With M = 0 the two terms nearly cancel where the data pin z
down. So each subject takes the M that makes Var[Dℓ] least: ∇_z ℓ is a control variate.
"""

from dataclasses import dataclass

import numpy as np

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.charts import Chart, per_score
from geomstats_hgpm.learning.time_shift.panel import Panel
from geomstats_hgpm.learning.time_shift.parameters import (
    PACE,
    SHIFT,
    Effects,
    Parameters,
    link,
)
from geomstats_hgpm.learning.time_shift.quadrature import Nodes, nodes_by_level
from geomstats_hgpm.learning.time_shift.terms import LikelihoodTerm, over_visits
from geomstats_hgpm.numerics.stacks import transposed
from geomstats_hgpm.numerics.trust_region import Quadratic

# A score's density depends on the parameters through a few predictors: log α, τ, its
# level, each coefficient of its curve, then its noise's own and its amplitude.
_LEVEL, _FIRST_COEFFICIENT = 2, 3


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
    def at(
        cls, chart: Chart, params: Parameters, nodes: Nodes, order: int
    ) -> "_Visits":
        batch, wide = nodes.batch, np.s_[..., None, None]
        effects = params.effects(batch.covariates[:, None, None], nodes.latent)
        timing = effects.map(lambda values: values[..., :1, :])
        progress = params.progress(timing, batch.times[wide])
        arc = params.along(progress) + params.levels(effects.sources)[:, None]
        log_factors = params.log_factors(effects.log_amplitudes[:, None])
        means = link(chart, arc, log_factors, order)
        term = params.noise.term(batch.scores[wide], batch.seen[wide])
        return cls(term, timing, progress, log_factors, means)

    def integral(self, nodes: Nodes, deviance: Array) -> Integral:
        log_mass = nodes.log_weight - deviance.sum(axis=0) / 2
        log_mass = log_mass.reshape(len(log_mass), -1)
        peak = log_mass.max(axis=1, keepdims=True)
        # The floor keeps later products clear of slow, denormal numbers.
        mass = np.exp(np.maximum(log_mass - peak, -600.0)) * (log_mass > peak - 60)
        total = mass.sum(axis=1, keepdims=True)
        saturated = self.term.saturated().sum(axis=0).ravel()
        return Integral((peak + np.log(total))[:, 0] + saturated, mass / total)


def integrate(chart: Chart, params: Parameters, nodes: Nodes) -> Integral:
    """Integrate the likelihood over the nodes."""
    visits = _Visits.at(chart, params, nodes, 0)
    return visits.integral(nodes, visits.term.deviance(visits.means[0]))


def expand(chart: Chart, params: Parameters, panel: Panel, levels: Array) -> Expansion:
    """Return the marginal log-likelihood with its gradient and Hessian."""
    chain = _ChainRule.of(params)
    value, hessian = 0.0, np.zeros((len(chain.places),) * 2)
    contributions = np.zeros((panel.n_subjects, len(chain.places)))
    for nodes in nodes_by_level(chart, params, panel, levels):
        integral, first, second = _by_predictor(chart, params, nodes)
        shares, curvature = _louis(
            chain.apply(nodes, integral.weight, first, second), integral.weight
        )
        value += integral.log_likelihood.sum()
        contributions[nodes.batch.subjects] = shares
        hessian += curvature
    order = np.argsort(chain.places)[np.count_nonzero(chain.places < 0) :]
    contributions = contributions[:, order]
    return Expansion(
        value, contributions.sum(axis=0), hessian[np.ix_(order, order)], contributions
    )


def _by_predictor(
    chart: Chart, params: Parameters, nodes: Nodes
) -> tuple[Integral, Array, Array]:
    """Differentiate each score's log density in its predictors, at every node.

    Returns
    -------
    integral : Integral
    first : array, shape=[n_subjects, n_scores, n_predictors, n_nodes]
    second : array, shape=[n_subjects, n_scores, n_pairs, n_nodes]
        For the pairs of predictors in the order of `np.tril_indices`.
    """
    visits = _Visits.at(chart, params, nodes, 2)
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
        weighted = by_arc_twice if row == _LEVEL else by_arc_twice * arc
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

    integral = visits.integral(nodes, by_mean.deviance)
    return integral, by_subject(first), by_subject(second)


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
    for row, slope in enumerate(curve.terms(progress, 1)[:, None], _FIRST_COEFFICIENT):
        second[row, PACE], second[row, SHIFT] = slope * progress, slope * delay
    return first, second


@dataclass(frozen=True)
class _JointDerivatives:
    """Derivatives of ℓ in the parameters θ and the latent variables z.

    Attributes
    ----------
    by_parameter, by_latent : array, shape=[n_subjects, ..., n_nodes]
        The gradients at each node.
    parameters : array, shape=[n_parameters, n_parameters]
        The posterior mean of ∇²_θ ℓ, summed over the subjects.
    mixed, latent : array, shape=[n_subjects, ..., n_effects]
        The posterior means of ∇_θ ∇_z ℓ and ∇²_z ℓ.
    """

    by_parameter: Array
    by_latent: Array
    parameters: Array
    mixed: Array
    latent: Array


@dataclass(frozen=True)
class _ChainRule:
    """From a score's predictors to the parameters.

    Each parameter moves the predictors in a fixed direction, times a regressor that is
    affine in z: a constant, a covariate, a latent variable or a source. A score's own
    parameters come first. Then come those that the scores share: a mean for each effect,
    the covariates' effects, and the factor.

    Attributes
    ----------
    params : Parameters
    predictors : array, shape=[n_own]
        The predictor that each own parameter moves.
    rows, columns : array, shape=[n_shared]
        The effect that each shared parameter moves, and its regressor among (1, x, z).
    directions : array, shape=[n_scores, n_predictors, n_own + n_shared]
    places : array, shape=[n_scores * n_own + n_shared]
        In the vector of all parameters, or −1 for a mean that is none.
    """

    params: Parameters
    predictors: Array
    rows: Array
    columns: Array
    directions: Array
    places: Array

    @classmethod
    def of(cls, params: Parameters) -> "_ChainRule":
        structure, places = params.structure, params.structure.places
        n_scores, n_coefficients = params.coefficients.shape
        noise = _FIRST_COEFFICIENT + n_coefficients + places["noise_shapes"].shape[1]
        predictors = np.r_[[_LEVEL] * structure.n_sources, _LEVEL : noise + 1].astype(
            int
        )
        names = "mixing", "position", "coefficients", "log_noise", "noise_shapes"
        own = np.column_stack([places[name] for name in names])

        means = np.full(structure.n_effects, -1)
        means[SHIFT], means[structure.amplitudes] = (
            places["t0"],
            places["log_amplitude"],
        )
        means[PACE] = places["log_tempo"]
        shared = np.column_stack([means, places["covariate_effects"], places["factor"]])
        is_moved = shared >= 0
        is_moved[:, 0] = True
        columns, rows = np.nonzero(is_moved.T)

        by_effect = np.zeros((n_scores, noise + 1 + structure.amplitude, len(means)))
        by_effect[:, PACE, PACE] = by_effect[:, SHIFT, SHIFT] = 1.0
        by_effect[:, _LEVEL, structure.sources] = params.mixing
        if structure.amplitude:
            by_effect[:, -1, structure.amplitudes] = np.eye(n_scores)
        by_own = np.tile(np.eye(by_effect.shape[1])[:, predictors], (n_scores, 1, 1))
        directions = np.concatenate([by_own, by_effect[..., rows]], axis=-1)
        all_places = np.r_[own.ravel(), shared[rows, columns]]
        return cls(params, predictors, rows, columns, directions, all_places)

    def _regressors(self, covariates: Array) -> Array:
        """Return each parameter's regressor on (1, z), shape=[n, n_own + n_shared, :]."""
        params, (count, n_terms) = self.params, covariates.shape
        sources, n_effects = params.structure.sources, params.structure.n_effects
        basic = np.zeros((count, 1 + n_terms + n_effects, 1 + n_effects))
        basic[:, 0, 0], basic[:, 1 : 1 + n_terms, 0] = 1.0, covariates
        basic[:, 1 + n_terms :, 1:] = np.eye(n_effects)
        on_basic = np.hstack([params.covariate_effects, params.factor])[sources]
        constants = [0] * (len(self.predictors) - len(on_basic))
        others = basic[:, [*constants, *self.columns]]
        return np.concatenate([on_basic @ basic[:, 1:], others], axis=1)

    def apply(
        self, nodes: Nodes, weight: Array, first: Array, second: Array
    ) -> _JointDerivatives:
        """Turn derivatives in the predictors into those in θ and z."""
        count, n_scores, _, n_nodes = first.shape
        n_own, factor = len(self.predictors), self.params.factor
        latent = nodes.latent.reshape(-1, count, n_nodes).swapaxes(0, 1)
        affine = np.concatenate([np.ones((count, 1, n_nodes)), latent], axis=1)
        regressors = self._regressors(nodes.batch.covariates)
        values = regressors @ affine

        own = first[:, :, self.predictors] * values[:, None, :n_own]
        directions = self.directions[..., n_own:].reshape(-1, len(self.rows))
        shared = directions.T @ first.reshape(count, -1, n_nodes)
        by_effect = shared[:, : len(factor)].copy()
        shared *= values[:, n_own:]
        gradient = np.concatenate([own.reshape(count, -1, n_nodes), shared], axis=1)

        blocks = self._expected_hessians(affine, regressors, weight, second)
        # A level is the product of the mixing and the sources.
        sources = np.arange(len(factor))[self.params.structure.sources]
        if sources.size:
            levels = (
                first[:, :, _LEVEL] * weight[:, None] @ transposed(values[:, n_own:])
            )
            is_own_source = self.rows == sources[:, None]
            blocks[:, :, : len(sources), n_own:] += levels[:, :, None] * is_own_source
        beside = blocks[:, :, :n_own, n_own:].reshape(count, -1, len(self.rows))
        corner = blocks[:, :, n_own:, n_own:].sum(axis=1)
        right = np.concatenate([beside, corner], axis=1)

        start, hessian = n_scores * n_own, np.zeros((len(self.places),) * 2)
        each = np.arange(start).reshape(n_scores, n_own)
        hessian[each[..., None], each[:, None]] = blocks[..., :n_own, :n_own].sum(
            axis=0
        )
        hessian[:, start:] = right.sum(axis=0)
        hessian[start:] = hessian[:, start:].T.copy()

        # The latent variables act as the effects' means do, through the factor.
        mixed = right[..., : len(factor)] @ factor
        by_latent_twice = factor.T @ mixed[:, start : start + len(factor)]
        on_latent = regressors[:, n_own:, 1:]
        mixed[:, start:] += (by_effect @ weight[..., None])[:, self.rows] * on_latent
        return _JointDerivatives(
            gradient,
            factor.T @ by_effect - latent,
            hessian,
            mixed,
            by_latent_twice - np.eye(len(factor)),
        )

    def _expected_hessians(
        self, affine: Array, regressors: Array, weight: Array, second: Array
    ) -> Array:
        """Return each subject's and score's posterior mean Hessian in the parameters."""
        (count, size, n_nodes), (n_scores, n_predictors, _) = (
            affine.shape,
            self.directions.shape,
        )
        products = affine[:, :, None] * (affine * weight[:, None])[:, None]
        moments = second.reshape(count, -1, n_nodes) @ transposed(
            products.reshape(count, -1, n_nodes)
        )
        pairs = np.zeros((n_predictors, n_predictors), dtype=int)
        pairs[np.tril_indices(n_predictors)] = np.arange(second.shape[2])
        moments = moments.reshape(count, n_scores, -1, size, size)
        moments = moments[:, :, np.maximum(pairs, pairs.T)].swapaxes(3, 4)
        shape = count, n_scores, n_predictors * size, -1
        jacobian = self.directions[:, :, None] * transposed(regressors)[:, None, None]
        jacobian = jacobian.reshape(shape)
        return transposed(jacobian) @ moments.reshape(shape) @ jacobian


def _louis(joint: _JointDerivatives, weight: Array) -> tuple[Array, Array]:
    """Return each subject's gradient of its marginal likelihood, and their Hessian."""
    weight, root = weight[..., None], np.sqrt(weight)[:, None]
    gradient, latent_mean = joint.by_parameter @ weight, joint.by_latent @ weight
    spread = (joint.by_parameter - gradient) * root
    controls = (joint.by_latent - latent_mean) * root
    variance = controls @ transposed(controls)
    variance += (1e-3 + 1e-12 * variance) * np.eye(controls.shape[1])
    moves = -(spread @ transposed(controls)) @ np.linalg.inv(variance)
    spread += moves @ controls
    half = (joint.mixed + moves @ joint.latent / 2) @ transposed(moves)
    half = (half + spread @ transposed(spread) / 2).sum(axis=0)
    return (gradient + moves @ latent_mean)[..., 0], joint.parameters + half + half.T
