"""A cohort's visits as arrays, and in batches of subjects."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array


@dataclass(frozen=True)
class Batch:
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

    def take(self, which: Array) -> "Batch":
        """Return some of these subjects."""
        return Batch(
            self.subjects[which],
            self.times.take(which, axis=-1),
            self.scores.take(which, axis=-1),
            self.seen.take(which, axis=-1),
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

    @property
    def n_seen(self) -> Array:
        """Number of visits of each subject that have any score."""
        known = ~np.isnan(self.scores).all(axis=1)
        return np.bincount(self.codes[known], minlength=self.n_subjects)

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

    def batches(self, subjects: Array, n_cells: int) -> Iterator[Batch]:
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
            yield Batch(batch, self.times[rows], scores, seen, self.covariates[batch])
