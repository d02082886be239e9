"""What passes between the time-shift estimator and its two kinds of curves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from geomstats_hgpm._checks import check_confidence
from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.subjects import KnownSubjects
from geomstats_hgpm.data.visits import Visits
from geomstats_hgpm.learning.time_shift.fitting import Optimum, Search
from geomstats_hgpm.learning.time_shift.parameters import Panel, Parameters
from geomstats_hgpm.learning.time_shift.posterior import Posterior


@dataclass(frozen=True)
class Request:
    """All that a fit needs besides the space and the points."""

    panel: Panel
    visits: Visits
    n_sources: int
    p0: Any
    search: Search
    start: Any = None
    """Curves of an earlier fit, or None."""


@dataclass(frozen=True)
class Solution:
    """Fitted curves, their search, the subjects, and what was noted of the data."""

    curves: Any
    optimum: Optimum
    panel: Panel
    posterior: Posterior
    checksum: float


@saved_as("time-shift subjects")
@dataclass(frozen=True)
class SubjectPosteriors(KnownSubjects):
    """The subjects that a model knows."""

    labels: pd.Index
    panel: Panel
    posterior: Posterior

    @property
    def n_visits(self) -> Array:
        """How many visits of each subject have any score."""
        known = ~np.isnan(self.panel.scores).all(axis=1)
        return np.bincount(self.panel.codes[known], minlength=len(self.labels))

    def take(self, which: Array) -> "SubjectPosteriors":
        """Return some of the subjects."""
        return SubjectPosteriors(
            self.labels[which], self.panel.take(which), self.posterior.take(which)
        )

    def join(self, others: "SubjectPosteriors") -> "SubjectPosteriors":
        """Return these subjects followed by others."""
        return SubjectPosteriors(
            self.labels.append(others.labels),
            self.panel.join(others.panel),
            self.posterior.join(others.posterior),
        )

    def to_frame(self, params: Parameters) -> pd.DataFrame:
        """Return each subject's posterior means and standard deviations."""
        posterior, covariates = self.posterior, self.panel.covariates
        sources = [f"source_{one + 1}" for one in range(posterior.sources.shape[1])]
        means = np.hstack([posterior.timing[:, :3], posterior.sources]).T
        stds = np.hstack([posterior.timing_std[:, :3], posterior.sources_std]).T
        names = ["time_shift", "acceleration", "log_acceleration", *sources]
        columns: dict[str, Array] = {}
        for name, mean, std in zip(names, means, stds, strict=True):
            columns |= {name: mean, f"{name}_std": std}
        if covariates.size:
            columns["residual_time_shift"] = means[0] - covariates @ params.onset[1:-1]
            columns["residual_log_acceleration"] = (
                means[2] - covariates @ params.pace[:-1]
            )
        columns["n_visits"] = self.n_visits
        columns["log_likelihood"] = posterior.log_likelihood
        return pd.DataFrame(columns, index=self.labels)


@dataclass(frozen=True)
class Forecast:
    """Forecasts of new observations, each of the shape of `y`.

    Attributes
    ----------
    mean : array
        What `predict` gives.
    lower, upper : array
        Equal-tailed prediction interval of each coordinate, noise included.
    radius : array, shape=[n], or None
        On curved spaces, the geodesic distance from `mean` within which the new
        observation falls with the same probability.
    """

    mean: Array
    lower: Array
    upper: Array
    radius: Array = None


@dataclass(frozen=True)
class LikelihoodRatio:
    """Twice the gain in log-likelihood, its degrees of freedom, and the χ² p-value."""

    statistic: float
    df: int
    pvalue: float


@dataclass(frozen=True)
class Quantity:
    """Named estimates, with the scale on which they are nearest to normal.

    Attributes
    ----------
    names : list of str
    values : array
        On the scale from which `report` maps to the data's units.
    report : callable
    log_below : float
        The interval is symmetric in the logarithm if the standard error is below this
        share of the value.
    errors : array, optional
        Standard errors that do not come from the common covariance.
    """

    names: list[str]
    values: Array
    report: Callable[[Array], Array] = np.asarray
    log_below: float = 0.0
    errors: Array = None


def positive(names: list[str], values: Array, errors: Array = None) -> Quantity:
    """Return estimates that cannot be negative."""
    return Quantity(names, values, log_below=0.5, errors=errors)


def velocity(names: list[str], values: Array) -> Quantity:
    """Return estimates that act as factors, once their sign is beyond doubt."""
    return Quantity(names, values, log_below=0.3)


def tail_probabilities(confidence: float) -> tuple[float, float]:
    """Return the probabilities at the two ends of an equal-tailed interval."""
    check_confidence(confidence)
    return (1 - confidence) / 2, (1 + confidence) / 2


def wald_table(
    quantities: Callable[[Parameters], list[Quantity]],
    optimum: Optimum,
    confidence: float,
) -> pd.DataFrame:
    """Return estimates with standard errors and intervals, by the delta method."""
    params, point = optimum.params, optimum.params.flatten()

    def values(vector: Array) -> Array:
        return np.concatenate(
            [one.values for one in quantities(params.unflatten(vector))]
        )

    steps = 1e-4 * np.sqrt(np.nan_to_num(np.diag(optimum.covariance)))
    changes = [values(point + step) - values(point - step) for step in np.diag(steps)]
    jacobian = np.transpose(changes) / np.where(steps > 0, 2 * steps, 1.0)
    errors = np.sqrt(np.abs(((jacobian @ optimum.covariance) * jacobian).sum(axis=1)))

    parts, reach = quantities(params), ndtri(tail_probabilities(confidence))[:, None]
    splits = np.split(errors, np.cumsum([len(one.names) for one in parts])[:-1])
    return pd.concat(
        _interval(one, error if one.errors is None else one.errors, reach)
        for one, error in zip(parts, splits, strict=True)
        if one.names
    ).rename_axis("parameter")


def _interval(quantity: Quantity, error: Array, reach: Array) -> pd.DataFrame:
    values, report = quantity.values, quantity.report
    is_factor = error < quantity.log_below * np.abs(values)
    relative = np.divide(error, values, out=np.zeros_like(values), where=is_factor)
    ends = np.where(
        is_factor, values * np.exp(reach * relative), values + reach * error
    )
    std_error = (report(values + 1e-3 * error) - report(values - 1e-3 * error)) / 2e-3
    columns = [report(values), std_error, report(ends[0]), report(ends[1])]
    names = ["estimate", "std_error", "lower", "upper"]
    return pd.DataFrame(np.transpose(columns), quantity.names, names)
