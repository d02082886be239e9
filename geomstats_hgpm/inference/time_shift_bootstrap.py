"""The bootstrap of the time-shift model: a refit to each resample of the subjects."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.visits import read_times, read_visits
from geomstats_hgpm.geometry.dispatch import geometry_of
from geomstats_hgpm.inference.bands import (
    Band,
    common_times,
    envelope,
    simultaneous_radius,
    upper_quantile,
)
from geomstats_hgpm.inference.resampling import MIN_SUBJECTS, Resampling
from geomstats_hgpm.inference.results import Reported
from geomstats_hgpm.learning.time_shift.estimates import tail_probabilities
from geomstats_hgpm.summary import Summary

_MAX_TRIES = 20
# One refit makes a block of draws, as it costs far more than starting one.
_ONE_AT_A_TIME = 2**30


def _refit(
    model: Any, X: pd.DataFrame, y: Any, rows_of: list[Array], rng: np.random.Generator
) -> Any:
    """Fit a resample, drawing again if it lacks a category or does not converge."""
    cause = "it did not converge"
    for _ in range(_MAX_TRIES):
        chosen = [
            rows_of[each] for each in rng.integers(len(rows_of), size=len(rows_of))
        ]
        rows = np.concatenate(chosen)
        table = X.iloc[rows].copy()
        table[model.subject] = np.repeat(np.arange(len(chosen)), list(map(len, chosen)))
        points = y.iloc[rows] if hasattr(y, "iloc") else y[rows]
        try:
            draw = clone(model).fit(table, points, start=model)
        except ValueError as error:
            cause = str(error)
            continue
        if draw.converged_ and draw.estimates_.index.equals(model.estimates_.index):
            return draw
    raise ValueError(
        f"No fit to {_MAX_TRIES} resamples in a row. The last failed as: {cause}"
    )


def _resample(
    model: Any, X: pd.DataFrame, y: Any, rows_of: list[Array], count: int, rng: Any
) -> list[Any]:
    return [_refit(model, X, y, rows_of, rng) for _ in range(count)]


@dataclass(frozen=True, repr=False, eq=False)
class TimeShiftBootstrap(Reported):
    """Fits of a time-shift model to resamples of its subjects."""

    model: Any
    """The fit to all the subjects."""
    _fits: tuple[Any, ...]

    @classmethod
    def of(
        cls, draws: Resampling, model: Any, X: pd.DataFrame, y: Any
    ) -> "TimeShiftBootstrap":
        """Fit a clone, then start from it on each resample."""
        visits = read_visits(X, model.subject, model.time)
        if len(visits.labels) < MIN_SUBJECTS:
            raise ValueError(f"Too few subjects to bootstrap: {len(visits.labels)}.")
        model, y = clone(model).fit(X, y), y if hasattr(y, "iloc") else np.asarray(y)
        paces = model.random_effects_["log_acceleration"].loc[visits.labels].to_numpy()
        rank = visits.rank_subjects(paces.round(4))[visits.codes]
        order = np.lexsort((visits.times, rank))
        rows_of = np.split(order, np.cumsum(np.bincount(rank))[:-1])
        # Warnings about the data came with the first fit, and a failed draw is redone.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            parts = draws.run(partial(_resample, model, X, y, rows_of), _ONE_AT_A_TIME)
        return cls(model, tuple(fit for part in parts for fit in part))

    @property
    def draws(self) -> pd.DataFrame:
        """The estimates of each resample, one a row."""
        return pd.DataFrame(
            [fit.estimates_["estimate"] for fit in self._fits]
        ).reset_index(drop=True)

    def to_frame(self, confidence: float = 0.95) -> pd.DataFrame:
        """Return each estimate with its standard error and percentile interval."""
        draws = self.draws
        tails = tail_probabilities(confidence)
        lower, upper = (upper_quantile(draws.to_numpy(), tail) for tail in tails)
        table = self.model.estimates_[["estimate"]]
        return table.assign(std_error=draws.std(), lower=lower, upper=upper)

    def _curves(self, X: pd.DataFrame) -> tuple[Array, Array]:
        """Return the population's points by the fit, and by each draw."""
        shape = (len(X), *self.model.space.shape)
        estimate, *draws = (
            fit.predict(X, "population").reshape(shape)
            for fit in (self.model, *self._fits)
        )
        return estimate, np.stack(draws)

    def band(self, X: pd.DataFrame, confidence: float = 0.95) -> Band:
        """Bound the population curve at the times and covariates of a table."""
        times, (estimate, draws) = read_times(X, self.model.time), self._curves(X)
        if len(self.model.score_names_):
            # A curve near its limit errs to one side.
            return Band(times, estimate, confidence, None, *envelope(draws, confidence))
        distances = np.sqrt(geometry_of(self.model.space).squared_dist(estimate, draws))
        return Band(
            times, estimate, confidence, simultaneous_radius(distances, confidence)
        )

    def contrast(
        self, X_a: pd.DataFrame, X_b: pd.DataFrame, confidence: float = 0.95
    ) -> Band:
        """Bound the first curve less the second; off scores, as tangent vectors at p0."""
        times = common_times(*(read_times(X, self.model.time) for X in (X_a, X_b)))
        (first, first_draws), (second, second_draws) = (
            self._curves(X_a),
            self._curves(X_b),
        )
        if len(self.model.score_names_):
            bounds = envelope(first_draws - second_draws, confidence)
            return Band(times, first - second, confidence, None, *bounds)
        geometry, base = geometry_of(self.model.space), self.model.p0_
        estimate = geometry.log(first, base) - geometry.log(second, base)
        errors = (
            geometry.log(first_draws, base)
            - geometry.log(second_draws, base)
            - estimate
        )
        distance, errors = (
            np.linalg.norm(geometry.coordinates(each, base), axis=-1)
            for each in (estimate, errors)
        )
        radius = simultaneous_radius(errors, confidence)
        return Band(times, estimate, confidence, radius, distance=distance)

    def summary(self) -> Summary:
        """Describe the result."""
        tables = {"Estimates, with 95% intervals": self.to_frame()}
        return Summary(
            "Bootstrap over subjects", {"Resamples": len(self._fits)}, tables
        )
