"""The ranges of a fitted cohort, against which later data are judged."""

from dataclasses import dataclass

import numpy as np

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array


@saved_as("range")
@dataclass(frozen=True)
class Range:
    """The least and the greatest of some numbers, or of each of their columns."""

    low: Array
    high: Array

    @classmethod
    def of(cls, values: Array) -> "Range":
        """Measure values, ``[n, ...]``, which may have gaps."""
        return cls(np.fmin.reduce(values), np.fmax.reduce(values))

    def excess(self, values: Array) -> Array:
        """Return how many widths of the range each value lies outside it."""
        outside = np.fmax(np.fmax(self.low - values, values - self.high), 0.0)
        width = self.high - self.low
        return np.divide(outside, width, out=np.zeros_like(outside), where=width > 0)


@saved_as("cohort ranges")
@dataclass(frozen=True)
class Ranges:
    """What a cohort's sound visits spanned. None is unknown, or of no concern."""

    times: Range | None = None
    log_sizes: Range | None = None
    scores: Range | None = None
