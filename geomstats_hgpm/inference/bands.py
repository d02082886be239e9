"""Simultaneous confidence bands."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from geomstats_hgpm._checks import check_confidence
from geomstats_hgpm._typing import Array
from geomstats_hgpm.inference.results import Reported
from geomstats_hgpm.summary import Summary


def upper_quantile(draws: Array, confidence: float) -> Array:
    """Return the order statistic that a further draw stays below this often."""
    check_confidence(confidence)
    return np.quantile(draws, confidence, axis=0, method="weibull")


def simultaneous_radius(distances: Array, confidence: float) -> Array:
    """Return radii, in proportion to the standard errors, that hold whole draws.

    Parameters
    ----------
    distances : ndarray, shape=[n_draws, ...]
        From each draw to the estimate.
    confidence : float
    """
    errors = np.sqrt(np.mean(distances**2, axis=0))
    ratios = (distances / (errors + 1e-300)).reshape(len(distances), -1)
    return errors * upper_quantile(ratios.max(axis=1), confidence)


def envelope(draws: Array, confidence: float) -> tuple[Array, Array]:
    """Return lower and upper bounds that hold whole draws, each side by its own spread."""
    low, middle, high = np.quantile(draws, [0.05, 0.5, 0.95], axis=0)
    below, above = middle - low + 1e-300, high - middle + 1e-300
    ratios = np.maximum((middle - draws) / below, (draws - middle) / above)
    factor = upper_quantile(ratios.reshape(len(draws), -1).max(axis=1), confidence)
    lower = np.maximum(middle - factor * below, draws.min(axis=0))
    return lower, np.minimum(middle + factor * above, draws.max(axis=0))


@dataclass(frozen=True, repr=False, eq=False)
class Band(Reported):
    """A trajectory or a contrast, with bounds that hold at all its rows at once."""

    times: Array
    estimate: Array
    """Points of a trajectory, or differences of a contrast, ``[n, *space.shape]``."""
    confidence: float
    radius: Array = None
    """The truth lies within this distance of the estimate, ``[n]``."""
    lower: Array = None
    """Bounds shaped like the estimate, for scores and in one dimension."""
    upper: Array = None
    distance: Array = None
    """The length of a contrast, ``[n]``. Past the radius, the profiles differ."""

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the band.

        Returns
        -------
        table : DataFrame
            A row for each time.
        """
        columns = {"time": self.times, "distance": self.distance, "radius": self.radius}
        for name in ("estimate", "lower", "upper") if self.lower is not None else ():
            values = getattr(self, name).reshape(len(self.times), -1).T
            for index, each in enumerate(values):
                columns[name if len(values) == 1 else f"{name}[{index}]"] = each
        return pd.DataFrame(
            {key: each for key, each in columns.items() if each is not None}
        )

    def summary(self) -> Summary:
        """Describe the result.

        Returns
        -------
        summary : Summary
        """
        title = f"Simultaneous {100 * self.confidence:g}% band"
        return Summary(title, tables={"By time": self.to_frame()})


def common_times(times_a: Array, times_b: Array) -> Array:
    """Check that the two profiles of a contrast are given at the same times."""
    if not np.array_equal(times_a, times_b):
        raise ValueError(
            "The two tables of a contrast must have the same times, in order."
        )
    return times_a
