"""From derivatives in a few predictors to those in the parameters and latent variables."""

from dataclasses import dataclass, replace

import numpy as np

from geomstats_hgpm._typing import Array
from geomstats_hgpm.learning.time_shift.outcomes import Outcome
from geomstats_hgpm.learning.time_shift.parameters import (
    PACE,
    SHIFT,
    Parameters,
)
from geomstats_hgpm.learning.time_shift.quadrature import Nodes
from geomstats_hgpm.numerics.stacks import transposed

# A score's density depends on the parameters through a few predictors: log α, τ, its
# level, each coefficient of its curve, then its noise's own and its amplitude.
LEVEL, FIRST_COEFFICIENT = 2, 3


@dataclass(frozen=True)
class JointDerivatives:
    """Derivatives of ℓ in the parameters θ and the latent variables z.

    Attributes
    ----------
    by_parameter, by_latent : array, shape=[n_subjects, ..., n_nodes]
        The gradients at each node.
    parameters : array, shape=[n_subjects, n_parameters, n_parameters]
        The posterior mean of ∇²_θ ℓ.
    mixed, latent : array, shape=[n_subjects, ..., n_effects]
        The posterior means of ∇_θ ∇_z ℓ and ∇²_z ℓ.
    """

    by_parameter: Array
    by_latent: Array
    parameters: Array
    mixed: Array
    latent: Array

    def tiled(self, n_nodes: int) -> "JointDerivatives":
        """Repeat for each inner node the gradients that are known at the outer ones."""
        if (n_inner := n_nodes // self.by_latent.shape[-1]) == 1:
            return self
        by_parameter, by_latent = (
            np.tile(one, n_inner) for one in (self.by_parameter, self.by_latent)
        )
        return replace(self, by_parameter=by_parameter, by_latent=by_latent)

    def plus(self, other: "JointDerivatives") -> "JointDerivatives":
        """Add another log density, whose parameters are listed after these."""
        size, more = self.parameters.shape[1], other.parameters.shape[1]
        parameters = np.pad(self.parameters, [(0, 0), (0, more), (0, more)])
        parameters[:, size:, size:] = other.parameters
        return JointDerivatives(
            np.concatenate([self.by_parameter, other.by_parameter], axis=1),
            self.by_latent + other.by_latent,
            parameters,
            np.concatenate([self.mixed, other.mixed], axis=1),
            self.latent + other.latent,
        )


@dataclass(frozen=True)
class ChainRule:
    """From a score's predictors to the parameters.

    Each parameter moves the predictors in a fixed direction, times a regressor that is
    affine in z: a constant, a covariate, a latent variable or a source. A score's own
    parameters come first. Then come those that the scores share: a mean for each effect,
    the covariates' effects, and the factor.

    Attributes
    ----------
    outcome : Outcome
    predictors : array, shape=[n_own]
        The predictor that each own parameter moves.
    rows : array, shape=[n_shared]
        The effect that each shared parameter moves.
    columns : array, shape=[n_own - n_sources + n_shared]
        The regressor among (1, x, z) of each parameter after the mixing.
    directions : array, shape=[n_scores, n_predictors, n_own + n_shared]
    places : array, shape=[n_scores * n_own + n_shared]
        In the vector of all parameters, or −1 for a mean that is none.
    """

    outcome: Outcome
    predictors: Array
    rows: Array
    columns: Array
    directions: Array
    places: Array

    @classmethod
    def of(cls, outcome: Outcome) -> "ChainRule":
        """Work out how an outcome's predictors depend on the parameters."""
        params, places, term = outcome.params, outcome.places, outcome.own
        structure, (n_scores, n_coefficients) = (
            params.structure,
            params.coefficients.shape,
        )
        n_arcs = FIRST_COEFFICIENT + n_coefficients
        predictors = np.r_[
            np.full(structure.n_sources, LEVEL),
            LEVEL:n_arcs,
            n_arcs + term.predictors,
        ]
        names = "mixing", "position", "coefficients"
        own = np.column_stack([*(places[name] for name in names), term.places])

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
        regressors = np.r_[[0] * (1 + n_coefficients), term.regressors, columns]

        n_predictors = predictors.max() + 1 + structure.amplitude
        by_effect = np.zeros((n_scores, n_predictors, len(means)))
        by_effect[:, PACE, PACE] = by_effect[:, SHIFT, SHIFT] = 1.0
        by_effect[:, LEVEL, structure.sources] = params.mixing
        if structure.amplitude:
            by_effect[:, -1, structure.amplitudes] = np.eye(n_scores)
        by_own = np.tile(np.eye(by_effect.shape[1])[:, predictors], (n_scores, 1, 1))
        directions = np.concatenate([by_own, by_effect[..., rows]], axis=-1)
        all_places = np.r_[own.ravel(), shared[rows, columns]]
        return cls(outcome, predictors, rows, regressors, directions, all_places)

    @property
    def params(self) -> Parameters:
        """The parameters as this outcome sees them."""
        """The outcome's parameters."""
        return self.outcome.params

    def _regressors(self, covariates: Array) -> Array:
        """Return each parameter's regressor on (1, z), shape=[n, n_own + n_shared, :]."""
        params, (count, n_terms) = self.params, covariates.shape
        sources, n_effects = params.structure.sources, params.structure.n_effects
        basic = np.zeros((count, 1 + n_terms + n_effects, 1 + n_effects))
        basic[:, 0, 0], basic[:, 1 : 1 + n_terms, 0] = 1.0, covariates
        basic[:, 1 + n_terms :, 1:] = np.eye(n_effects)
        offset = np.broadcast_to(params.offset, n_effects)
        on_basic = np.column_stack([offset, params.covariate_effects, params.factor])
        return np.concatenate(
            [on_basic[sources] @ basic, basic[:, self.columns]], axis=1
        )

    def apply(
        self, nodes: Nodes, weight: Array, first: Array, second: Array
    ) -> JointDerivatives:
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
                first[:, :, LEVEL] * weight[:, None] @ transposed(values[:, n_own:])
            )
            is_own_source = self.rows == sources[:, None]
            blocks[:, :, : len(sources), n_own:] += levels[:, :, None] * is_own_source
        beside = blocks[:, :, :n_own, n_own:].reshape(count, -1, len(self.rows))
        corner = blocks[:, :, n_own:, n_own:].sum(axis=1)
        right = np.concatenate([beside, corner], axis=1)

        start, hessian = n_scores * n_own, np.zeros((count, *self.places.shape * 2))
        each = np.arange(start).reshape(n_scores, n_own)
        hessian[:, each[..., None], each[:, None]] = blocks[..., :n_own, :n_own]
        hessian[..., start:] = right
        hessian[:, start:] = transposed(right)

        # The latent variables act as the effects' means do, through the factor.
        mixed = right[..., : len(factor)] @ factor
        by_latent_twice = factor.T @ mixed[:, start : start + len(factor)]
        on_latent = regressors[:, n_own:, 1:]
        mixed[:, start:] += (by_effect @ weight[..., None])[:, self.rows] * on_latent
        return JointDerivatives(
            gradient, factor.T @ by_effect, hessian, mixed, by_latent_twice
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
