"""Cross-validation for cohorts, as scikit-learn splitters and scorers.

A model learns its alignment in ``fit``, and aligns held-out shapes to what it learned,
so nothing leaks from them. Give these the raw coordinates.
"""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator

from geomstats_hgpm._checks import check_count
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.rows import Rows
from geomstats_hgpm.data.visits import Visits, read_visits
from geomstats_hgpm.inference.linear import check_hierarchical


def _rank_times(visits: Visits) -> tuple[Array, Array]:
    """Return each row's place among its subject's distinct times, and their number."""
    rank = pd.Series(visits.times).groupby(visits.codes).rank(method="dense")
    return rank.to_numpy(int) - 1, rank.groupby(visits.codes).transform("max").to_numpy(
        int
    )


def _rank_subjects(visits: Visits, y: Any) -> Array:
    """Rank subjects by their visits, then by a number of their first that pose keeps."""
    if y is None:
        return visits.rank_subjects(np.zeros(len(visits.labels)))
    rows = np.flatnonzero(_rank_times(visits)[0] == 0)
    is_array = hasattr(y, "shape") and not hasattr(y, "iloc")
    points = Rows(y if is_array else np.asarray(y), rows).read()
    if points.ndim == 3:
        radii = np.sum((points - points.mean(axis=1, keepdims=True)) ** 2, axis=2)
        points = radii / radii.sum(axis=1, keepdims=True)
    first = np.nan_to_num(points.reshape(len(rows), -1)[:, 0])
    return visits.rank_subjects(np.bincount(visits.codes[rows], first))


class _CohortSplitter(BaseCrossValidator):
    n_splits: int

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return self.n_splits

    def _folds(self, X: pd.DataFrame, y: Any) -> Array:
        """Return the fold that holds out each row, or −1."""
        raise NotImplementedError

    def split(
        self, X: pd.DataFrame, y: Any = None, groups: Any = None
    ) -> Iterator[Any]:
        """Yield the training rows and the held-out rows of each fold."""
        folds = self._folds(X, y)
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


class HeldOutSubjects(_CohortSplitter):
    """Hold out whole subjects, to judge the population model.

    Parameters
    ----------
    n_splits : int
    subject, time : str
        Columns of ``X``.
    random_state : int
        The folds follow from it and from the data, not from names or row order.
    """

    def __init__(
        self,
        n_splits: int = 5,
        subject: Hashable = "subject",
        time: Hashable = "time",
        random_state: int = 0,
    ) -> None:
        self.n_splits = n_splits
        self.subject = subject
        self.time = time
        self.random_state = random_state

    def _folds(self, X: pd.DataFrame, y: Any) -> Array:
        check_count("n_splits", self.n_splits, least=2)
        visits = read_visits(X, self.subject, self.time)
        if (count := len(visits.labels)) < self.n_splits:
            raise ValueError(f"Too few subjects for {self.n_splits} folds: {count}.")
        rank = _rank_subjects(visits, y)
        shuffled = np.random.default_rng(self.random_state).permutation(count)
        return shuffled[rank][visits.codes] % self.n_splits


class HeldOutVisits(_CohortSplitter):
    """Hold out every ``n_splits``-th time of each subject, to judge the degree in time.

    Subjects take turns, so that the training rows of a fold cover every time. A
    subject's only time is never held out, and repeats at one time go together.

    Parameters
    ----------
    n_splits : int
    subject, time : str
        Columns of ``X``.
    """

    def __init__(
        self, n_splits: int = 3, subject: Hashable = "subject", time: Hashable = "time"
    ) -> None:
        self.n_splits = n_splits
        self.subject = subject
        self.time = time

    def _folds(self, X: pd.DataFrame, y: Any) -> Array:
        check_count("n_splits", self.n_splits, least=2)
        visits = read_visits(X, self.subject, self.time)
        rank, count = _rank_times(visits)
        if count.max() < self.n_splits:
            raise ValueError(
                f"Too few visits for {self.n_splits} folds: no subject has over {count.max()}."
            )
        rank += _rank_subjects(visits, y)[visits.codes]
        return np.where(count > 1, rank % self.n_splits, -1)


class LastVisit(_CohortSplitter):
    """Hold out the last time of each subject that has several, to judge forecasts.

    Parameters
    ----------
    subject, time : str
        Columns of ``X``.
    """

    n_splits = 1

    def __init__(self, subject: Hashable = "subject", time: Hashable = "time") -> None:
        self.subject = subject
        self.time = time

    def _folds(self, X: pd.DataFrame, y: Any) -> Array:
        rank, count = _rank_times(read_visits(X, self.subject, self.time))
        if count.max() < 2:
            raise ValueError("Too few visits: no subject was seen at two times.")
        return np.where((count > 1) & (rank == count - 1), 0, -1)


def neg_mean_squared_distance(model: Any, X: pd.DataFrame, y: Any) -> float:
    """Score a hierarchical model by minus its mean squared geodesic error.

    Pass it as ``scoring``. Unlike R², it does not depend on the spread of the fold.
    """
    check_hierarchical(model)
    return -float(np.mean(model.distances(X, y) ** 2))
