"""Who was seen when: the subject and time columns of a cohort's table."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from geomstats_hgpm._text import enumerate_some, natural_key, quote
from geomstats_hgpm._typing import Array


@dataclass(frozen=True)
class Visits:
    """The subject and time of each row."""

    labels: pd.Index
    """The distinct subjects, in natural order."""
    codes: Array
    """Each row's position in ``labels``."""
    times: Array

    def describe(self, row: int) -> str:
        """Name a row for an error message."""
        label = quote(self.labels[self.codes[row]])
        return f"subject {label} at time {self.times[row]:.10g} (row {row})"

    @property
    def counts(self) -> Array:
        """The number of visits of each subject."""
        return np.bincount(self.codes, minlength=len(self.labels))

    def rank_subjects(self, features: Array) -> Array:
        """Rank subjects by their visits and features, which names and row order lack.

        Random draws that go by this rank depend on the data alone.
        """
        times = (self.times - self.times.min()) / (np.ptp(self.times) or 1.0)
        moments = [np.bincount(self.codes, times**power) for power in range(3)]
        keys = np.column_stack([*moments, features]).round(8)
        return np.lexsort(keys.T).argsort()

    def checksum(self, values: Array) -> float:
        """Sum positive values so that it matters whose they are and when, not their order."""
        lateness = (self.times - self.times.min()) / (np.ptp(self.times) or 1.0)
        return float(np.sum(np.bincount(self.codes, values * (1 + lateness)) ** 2))

    def rank_rows(self, subject_rank: Array) -> Array:
        """Rank the rows by their subject's rank, then by time."""
        return np.lexsort((self.times, subject_rank[self.codes])).argsort()

    def to_frame(self) -> pd.DataFrame:
        """Return a table with ``subject`` and ``time`` columns."""
        return pd.DataFrame({"subject": self.labels[self.codes], "time": self.times})


def factorize(values: pd.Series) -> tuple[Array, pd.Index]:
    """Code values in natural order (``s2`` before ``s10``), whatever the row order."""
    is_text = values.dtype == object or isinstance(values.dtype, pd.StringDtype)
    codes, labels = pd.factorize(values, sort=not is_text)
    if is_text:
        keys = [(natural_key(text), text) for text in map(str, labels.tolist())]
        order = sorted(range(len(keys)), key=keys.__getitem__)
        codes, labels = np.argsort(order)[codes], labels[order]
    if isinstance(labels, pd.CategoricalIndex):
        labels = labels.astype(labels.categories.dtype)
    return codes, labels


def find_labels(known: pd.Index, labels: Any) -> Array:
    """Return each label's position among the known subjects, or −1 for a stranger."""
    labels = pd.Index(labels, tupleize_cols=False)
    codes = known.get_indexer(labels)
    strangers = labels[codes < 0].unique()
    if len(strangers) and (alike := strangers.map(str).isin(known.map(str))).any():
        label = strangers[alike.argmax()]
        raise ValueError(
            f"Subject {label} is a {type(label).__name__} here, but was of another type "
            "in the fit. Give the labels as they were given then."
        )
    return codes


def column(X: Any, name: Hashable, role: str) -> pd.Series:
    """Return a column of a table, or say what the table lacks."""
    if not isinstance(X, pd.DataFrame):
        raise ValueError(
            "X must be a pandas DataFrame with a row for each observation, not "
            f"{type(X).__name__}."
        )
    if name not in X.columns:
        known = enumerate_some(map(quote, X.columns), limit=20)
        raise ValueError(f"X has no {role} column {name!r}. Its columns are {known}.")
    if isinstance(values := X[name], pd.DataFrame):
        raise ValueError(f"X has {values.shape[1]} columns named {name!r}. Keep one.")
    if values.empty:
        raise ValueError("X has no rows.")
    return values


def read_times(X: Any, time: Hashable) -> Array:
    """Return the time column as finite floats."""
    values = column(X, time, "time")
    if values.dtype.kind in "mM":
        raise ValueError(
            f"The time column {time!r} holds dates or durations, and must be numeric. "
            "Choose a unit, as in (date - birth_date) / pd.Timedelta(days=365.25)."
        )
    times = pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)
    if not np.isfinite(times).all():
        row = np.argmin(np.isfinite(times))
        raise ValueError(
            f"The time column {time!r} must be numeric and finite, but row {row} holds "
            f"{quote(values.iloc[row])}."
        )
    return times


def read_visits(X: Any, subject: Hashable, time: Hashable) -> Visits:
    """Read and check the subject and time columns. Rows count from 0, by position."""
    subjects = column(X, subject, "subject")
    if (missing := subjects.isna().to_numpy()).any():
        raise ValueError(
            f"The subject column {subject!r} is missing a value in row {missing.argmax()}."
        )
    codes, labels = factorize(subjects)
    return Visits(labels.rename(subject), codes, read_times(X, time))
