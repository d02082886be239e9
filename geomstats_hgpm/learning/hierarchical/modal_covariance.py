"""A covariance with modes of variation, between subjects and between visits.

A subject's offsets, anchor and coefficients stacked, are ``Σ_k f_k W_k`` with standard
normal scores ``f``, plus an isotropic remainder. The noise has modes of its own. All the
modes lie in the span of a few directions, and outside it the covariance is isotropic, so
time and memory are linear in the landmarks.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.operations import blocks
from geomstats_hgpm.learning.hierarchical.covariance import (
    Directions,
    OffsetPosterior,
    ProjectedResiduals,
)
from geomstats_hgpm.numerics.stacks import transposed

# The remainder gains this multiple of itself, but no more than this share of the modes.
_TEMPERING, _MOST_MOVED = 2.0, 1 / 3


@dataclass(frozen=True)
class _Conditioned:
    """Some subjects, with rows mixed so that only the modes correlate their entries.

    The last of the ``n_directions + 1`` stands for every direction outside the basis.
    """

    roots: Array
    """``[n, width, n_offsets]``."""
    inside: Array
    """The response in the basis, ``[n, width, n_directions]``."""
    outside: Array
    """The rest of it, ``[n, width, n_coordinates]``."""
    precisions: Array
    """Of each entry, given the scores, ``[n, width, n_directions + 1]``."""
    loadings: Array
    """What each score adds to the whitened entries, ``[n, n_modes, n_entries]``."""

    @property
    def white(self) -> Array:
        """The entries in the basis, whitened as the loadings are, ``[n, n_entries, 1]``."""
        white = self.inside * np.sqrt(self.precisions[..., :-1])
        return white.reshape(len(white), -1, 1)

    @property
    def information(self) -> Array:
        """The inverse of the scores' posterior covariance."""
        loadings = self.loadings
        return np.eye(loadings.shape[1]) + loadings @ transposed(loadings)

    @property
    def scores(self) -> Array:
        """Their posterior mean, ``[n, n_modes]``."""
        return np.linalg.solve(self.information, self.loadings @ self.white)[..., 0]


@dataclass(frozen=True)
class Predictive:
    """The distribution of visits' residuals: ``mean + fᵀ factors basis + noise``."""

    mean: Array
    """``[n, n_coordinates]``."""
    factors: Array
    """``[n, n_factors, n_directions]``, for standard normal ``f``."""
    noise: Array
    """The isotropic variance, ``[n]``."""


@saved_as("modal covariance")
@dataclass(frozen=True)
class ModalCovariance:
    """Modes of the subjects' offsets and of the noise, and isotropic remainders."""

    basis: Array
    """Orthonormal, ``[n_directions, n_coordinates]``; the noise's modes come first."""
    modes: Array
    """The ``W_k`` in that basis, ``[n_modes, n_offsets, n_directions]``."""
    factor: Array
    """A root of the covariance of the offsets' remainder, in each direction."""
    noise_variances: Array
    """Along each of the noise's modes."""
    noise: float
    """Its variance in each other direction."""
    dim: int
    cluster_share: float = 0.0
    """The share of the anchors' variance that the subjects of a cluster have in common."""

    @classmethod
    def of(
        cls,
        modes: Array,
        factor: Array,
        noise_axes: Array,
        noise_variances: Array,
        noise: float,
        dim: int,
    ) -> "ModalCovariance":
        """Find a basis for modes given as coordinates, and orthonormal axes of noise."""
        rows = modes.reshape(-1, modes.shape[-1])
        least = 1e-10 * np.vdot(rows, rows)
        rows = rows - rows @ noise_axes.T @ noise_axes
        values, mixtures = np.linalg.eigh(rows @ rows.T)
        others = (
            mixtures[:, values > least] / np.sqrt(values[values > least])
        ).T @ rows
        basis = np.vstack([noise_axes, others])
        return cls(basis, modes @ basis.T, factor, noise_variances, noise, dim)

    @property
    def is_isotropic(self) -> bool:
        """Whether there is no mode, of the subjects or of the noise."""
        return not len(self.basis)

    @property
    def _variances(self) -> Array:
        """The noise's variance along each direction, and then outside them."""
        others = np.full(1 + len(self.basis) - len(self.noise_variances), self.noise)
        return np.r_[self.noise_variances, others]

    @property
    def _multiplicities(self) -> Array:
        return np.r_[np.ones(len(self.basis)), max(self.dim - len(self.basis), 0)]

    @property
    def total_noise(self) -> float:
        """A visit's variance about its subject's trajectory, over all directions."""
        return float(self._multiplicities @ self._variances)

    @property
    def total_spread(self) -> Array:
        """The covariance of an unseen subject's offsets, summed over all directions."""
        own = np.einsum("kpb,kqb->pq", self.modes, self.modes)
        return own + self.dim * self.factor @ self.factor.T

    def tempered(self) -> "ModalCovariance":
        """Move some of the modes' variance to the remainder, for judging new subjects.

        Modes from a finite cohort tie the anchor to the change more tightly than is true.
        """
        own = np.einsum("kpb,kqb->pq", self.modes, self.modes) / self.dim
        remainder = self.factor @ self.factor.T
        share = min(
            _MOST_MOVED, _TEMPERING * np.trace(remainder) / (np.trace(own) + 1e-290)
        )
        values, vectors = np.linalg.eigh(remainder + share * own)
        factor = vectors * np.sqrt(values.clip(0)) @ vectors.T
        return replace(self, modes=np.sqrt(1 - share) * self.modes, factor=factor)

    def _conditioned(self, projected: ProjectedResiduals) -> Iterator[_Conditioned]:
        """Yield the subjects, a block at a time."""
        response = projected.response
        size = response[0].size + response.shape[1] * self.modes[:, 0].size
        for part in blocks(len(response), size, 2**20):
            roots = projected.roots[part, :, : len(self.factor)]
            rotation, values, _ = np.linalg.svd(roots @ self.factor)
            spread = np.zeros(roots.shape[:2])
            spread[:, : values.shape[1]] = values**2
            precisions = 1 / (spread[..., None] + self._variances)
            roots, mixed = (
                transposed(rotation) @ roots,
                transposed(rotation) @ response[part],
            )
            inside = np.tensordot(mixed, self.basis.T, 1)
            mixed -= np.tensordot(inside, self.basis, 1)
            loadings = (
                roots[:, None] @ self.modes * np.sqrt(precisions[:, None, :, :-1])
            )
            loadings = loadings.reshape(len(roots), len(self.modes), inside[0].size)
            yield _Conditioned(roots, inside, mixed, precisions, loadings)

    def _gain(self, some: _Conditioned) -> Array:
        """Return what takes precision-weighted entries to the expected remainder."""
        return self.factor @ transposed(some.roots @ self.factor)

    def _mean(self, some: _Conditioned) -> Array:
        gain, own = self._gain(some), np.tensordot(some.scores, self.modes, 1)
        own += gain @ (some.precisions[..., :-1] * (some.inside - some.roots @ own))
        outside = gain * some.precisions[:, None, :, -1] @ some.outside
        return outside + np.tensordot(own, self.basis, 1)

    def _doubt(self, some: _Conditioned) -> tuple[Array, Array]:
        """Return the offsets' posterior covariance, in two parts.

        They are a root of what the scores leave open, ``[n, n_modes, n_offsets,
        n_directions]``, and the remainder's, ``[n, n_directions + 1, n_offsets, n_offsets]``.
        """
        seen = some.roots @ self.factor
        weighted = transposed(some.precisions)[..., None] * seen[:, None]
        left = np.eye(seen.shape[-1]) - transposed(seen)[:, None] @ weighted
        entries = some.precisions[:, None, :, :-1] * (some.roots[:, None] @ self.modes)
        effects = self.modes - self._gain(some)[:, None] @ entries
        root = np.linalg.inv(np.linalg.cholesky(some.information))
        flat = effects.reshape(*root.shape[:2], len(self.factor) * len(self.basis))
        return (root @ flat).reshape(effects.shape), self.factor @ left @ self.factor.T

    def whiten(self, projected: ProjectedResiduals) -> Array:
        """Map the response to entries that are uncorrelated and of variance 1."""
        parts = []
        for some in self._conditioned(projected):
            values, vectors = np.linalg.eigh(some.information)
            roots = np.sqrt(np.maximum(values, 1))[..., None]
            along = transposed(vectors) @ (some.loadings @ some.white)
            common = transposed(some.loadings) @ (
                vectors @ (along / (roots * (roots + 1)))
            )
            inside = (some.white - common).reshape(some.inside.shape)
            outside = some.outside * np.sqrt(some.precisions[..., -1:])
            parts.append(outside + np.tensordot(inside, self.basis, 1))
        return np.concatenate(parts)

    def scores(self, projected: ProjectedResiduals) -> Array:
        """Return each subject's expected score on each mode."""
        return np.concatenate([some.scores for some in self._conditioned(projected)])

    def shrink(self, projected: ProjectedResiduals) -> Array:
        """Return each subject's expected offsets."""
        return np.concatenate(
            [self._mean(some) for some in self._conditioned(projected)]
        )

    def posterior(self, projected: ProjectedResiduals) -> OffsetPosterior:
        """Return the expected offsets, with the doubt about them."""
        means, spreads = [], []
        for some in self._conditioned(projected):
            of_scores, remainder = self._doubt(some)
            spread = np.sum(of_scores @ transposed(of_scores), axis=1)
            spreads.append(
                spread + np.tensordot(self._multiplicities, remainder, (0, 1))
            )
            means.append(self._mean(some))
        return OffsetPosterior(
            np.concatenate(means), np.concatenate(spreads), self.total_noise
        )

    def predictive(self, history: ProjectedResiduals, terms: Array) -> Predictive:
        """Return the distribution of one more visit of each subject, at its random terms."""
        parts, start, n_noise = [], 0, len(self.noise_variances)
        for some in self._conditioned(history):
            at = terms[start : (start := start + len(some.roots))]
            of_scores, remainder = self._doubt(some)
            variances = self._variances + np.einsum("np,nbpq,nq->nb", at, remainder, at)
            excess = np.maximum(variances[:, :n_noise] - variances[:, -1:], 0)
            factors = [
                np.einsum("np,nkpb->nkb", at, of_scores),
                np.sqrt(excess)[..., None] * np.eye(n_noise, len(self.basis)),
            ]
            mean = np.einsum("np,npd->nd", at, self._mean(some))
            parts.append((mean, np.concatenate(factors, axis=1), variances[:, -1]))
        return Predictive(*map(np.concatenate, zip(*parts, strict=True)))

    def draw(
        self,
        directions: Directions,
        rng: np.random.Generator,
        units: Array,
        n_rows: int,
    ) -> tuple[Array, Array]:
        """Draw offsets for subjects in these independent units, and noise for the rows."""

        def subjects(count: int) -> Array:
            remainder = self.factor @ directions((count, self.factor.shape[1]))
            scores = rng.standard_normal((count, len(self.modes)))
            return remainder + np.tensordot(scores, self.modes, 1) @ self.basis

        offsets = subjects(len(units))
        if share := self.cluster_share:
            offsets *= np.sqrt(1 - share)
            offsets += np.sqrt(share) * subjects(units.max() + 1)[units]
        excess = np.sqrt(self.noise_variances - self.noise)
        along = excess * rng.standard_normal((n_rows, len(excess)))
        noise = np.sqrt(self.noise) * directions((n_rows,))
        return offsets, noise + along @ self.basis[: len(excess)]
