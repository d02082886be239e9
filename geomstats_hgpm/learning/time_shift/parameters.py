"""The time-shift model in arc-length coordinates, and the data that it describes.

Score k of subject i at time t is

    y = curve_k(position_k + rate_k · s_i(t) + mixing_k · z_i) + noise_k · ε,
    s_i(t) = α_i (t − t0 − τ_i),

with τ_i = x_i · β_τ + σ_τ u_i and log α_i = x_i · β_ξ + σ_ξ w_i. The latent variables
(w_i, u_i, z_i), always in this order, and ε are standard normal. So a standard
deviation of zero is an ordinary point of the likelihood, which is even in it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array


@saved_as("time-shift parameters")
@dataclass(frozen=True)
class Parameters:
    """The population.

    Attributes
    ----------
    position, rate, log_noise : array, shape=[n_scores]
        Arc length of p0, its change per unit of time, and log σ.
    mixing : array, shape=[n_scores, n_sources]
        Space shift of each source, orthogonal to `rate`.
    onset : array, shape=[n_terms + 2]
        t0, β_τ and σ_τ.
    pace : array, shape=[n_terms + 1]
        β_ξ and σ_ξ.
    """

    position: Array
    rate: Array
    log_noise: Array
    mixing: Array
    onset: Array
    pace: Array

    @property
    def n_sources(self) -> int:
        """Number of sources."""
        return self.mixing.shape[1]

    @property
    def noise(self) -> Array:
        """Standard deviation of each score's noise."""
        return np.exp(self.log_noise)

    def flatten(self) -> Array:
        """Return all parameters as one vector."""
        return np.concatenate([getattr(self, one.name).ravel() for one in fields(self)])

    def unflatten(self, vector: Array) -> "Parameters":
        """Return a vector's entries in the layout of these parameters."""
        shapes = [getattr(self, one.name).shape for one in fields(self)]
        parts = np.split(vector, np.cumsum([np.prod(shape) for shape in shapes])[:-1])
        return Parameters(*map(np.reshape, parts, shapes))

    def indices(self) -> "Parameters":
        """Return the place of each parameter in the flat vector."""
        return self.unflatten(np.arange(self.flatten().size))


def acceleration(params: Parameters, covariates: Array, latent: Array) -> Array:
    """Return α = exp(x · β_ξ + σ_ξ w), for covariates of shape=[..., n_terms]."""
    log_pace = covariates @ params.pace[:-1] + params.pace[-1] * latent
    return np.exp(np.clip(log_pace, -30.0, 30.0))


def time_shift(params: Parameters, covariates: Array, latent: Array) -> Array:
    """Return τ = x · β_τ + σ_τ u, for covariates of shape=[..., n_terms]."""
    return covariates @ params.onset[1:-1] + params.onset[-1] * latent


def progress(
    params: Parameters, covariates: Array, latent: Array, times: Array
) -> Array:
    """Return α (t − t0 − τ), the reparametrised time less t0."""
    onset = params.onset[0] + time_shift(params, covariates, latent[1])
    return acceleration(params, covariates, latent[0]) * (times - onset)


def arc_length(params: Parameters, elapsed: Array, sources: Array) -> Array:
    """Return each score's position, shape=[n_scores, ...], after some progress.

    The axes of `sources`, shape=[n_sources, ...], match the last ones of `elapsed`.
    """
    position = np.multiply.outer(params.rate, elapsed)
    shift = np.tensordot(params.mixing, sources, 1).T + params.position
    position += np.expand_dims(shift.T, tuple(range(1, position.ndim - shift.ndim + 1)))
    return position


@dataclass(frozen=True)
class Block:
    """Some subjects' visits, padded to equal number.

    Attributes
    ----------
    subjects : array, shape=[n]
        Their numbers in the panel.
    times : array, shape=[n_visits, n]
    scores, seen : array, shape=[n_scores, n_visits, n]
        The scores, zero where `seen` is false.
    covariates : array, shape=[n, n_terms]
    """

    subjects: Array
    times: Array
    scores: Array
    seen: Array
    covariates: Array

    def take(self, which: Array) -> "Block":
        """Return some of these subjects."""
        return Block(
            self.subjects[which],
            self.times[:, which],
            self.scores[..., which],
            self.seen[..., which],
            self.covariates[which],
        )


@saved_as("time-shift visits")
@dataclass(frozen=True)
class Panel:
    """A cohort's visits.

    Attributes
    ----------
    codes, times : array, shape=[n_rows]
        Subject number and time of each visit. Every subject has at least one.
    scores : array, shape=[n_rows, n_scores]
        NaN where a score is missing.
    covariates : array, shape=[n_subjects, n_terms]
    """

    codes: Array
    times: Array
    scores: Array
    covariates: Array

    @property
    def n_subjects(self) -> int:
        """Number of subjects."""
        return len(self.covariates)

    @property
    def counts(self) -> Array:
        """Number of visits of each subject."""
        return np.bincount(self.codes, minlength=self.n_subjects)

    def take(self, subjects: Array) -> "Panel":
        """Return the visits of distinct subjects, numbered in the order given."""
        numbers = np.full(self.n_subjects, -1)
        numbers[subjects] = np.arange(len(subjects))
        rows = numbers[self.codes] >= 0
        return Panel(
            numbers[self.codes[rows]],
            self.times[rows],
            self.scores[rows],
            self.covariates[subjects],
        )

    def join(self, other: "Panel") -> "Panel":
        """Return these subjects followed by those of another panel."""
        return Panel(
            np.concatenate([self.codes, other.codes + self.n_subjects]),
            np.concatenate([self.times, other.times]),
            np.concatenate([self.scores, other.scores]),
            np.concatenate([self.covariates, other.covariates]),
        )

    def blocks(self, subjects: Array, n_cells: int) -> Iterator[Block]:
        """Yield subjects with like numbers of visits, about `n_cells` scores a time."""
        counts = self.counts
        by_subject = np.lexsort((self.times, self.codes))
        starts = np.cumsum(counts) - counts
        queue = subjects[np.argsort(-counts[subjects], kind="stable")]
        while len(queue):
            visits = np.arange(counts[queue[0]])[:, None]
            size = max(1, n_cells // (len(visits) * self.scores.shape[1]))
            batch, queue = queue[:size], queue[size:]
            rows = by_subject[starts[batch] + np.minimum(visits, counts[batch] - 1)]
            scores = np.ascontiguousarray(np.moveaxis(self.scores[rows], -1, 0))
            seen = (visits < counts[batch]) & ~np.isnan(scores)
            scores = np.where(seen, scores, 0.0)
            yield Block(batch, self.times[rows], scores, seen, self.covariates[batch])
