"""The bootstrap of the time-shift model: a refit to each resample of the subjects."""

import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr, stdtrit
from sklearn.base import clone

from geomstats_hgpm._checks import check_confidence
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.visits import read_times
from geomstats_hgpm.geometry.dispatch import geometry_of
from geomstats_hgpm.inference.bands import (
    Band,
    common_times,
    envelope,
    simultaneous_radius,
    upper_quantile,
)
from geomstats_hgpm.inference.resampling import Resampling, check_units
from geomstats_hgpm.inference.results import Reported
from geomstats_hgpm.learning.time_shift.estimates import tail_probabilities
from geomstats_hgpm.learning.time_shift.model import TimeShiftModel
from geomstats_hgpm.summary import Summary

_MAX_TRIES = 20
# One refit makes a block of draws, as it costs far more than starting one.
_ONE_AT_A_TIME = 2**30


def _refit(
    model: TimeShiftModel,
    X: pd.DataFrame,
    y: Array,
    rows_of: list[Array],
    rng: np.random.Generator,
) -> TimeShiftModel:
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
            draw = (
                clone(model).set_params(suspects="keep").fit(table, points, start=model)
            )
        except ValueError as error:
            cause = str(error)
            continue
        if draw.converged_ and draw.estimates_.index.equals(model.estimates_.index):
            return draw
    raise ValueError(
        f"No fit to {_MAX_TRIES} resamples in a row. The last failed as: {cause}"
    )


def _resample(
    model: TimeShiftModel,
    X: pd.DataFrame,
    y: Array,
    rows_of: list[Array],
    count: int,
    rng: np.random.Generator,
) -> list[TimeShiftModel]:
    return [_refit(model, X, y, rows_of, rng) for _ in range(count)]


def _expanded(confidence: float, weights: Array) -> Array:
    """Raise a level so that percentiles of resamples give Student's interval.

    Resamples of ``n`` subjects spread too little, by ``1 − 1 / n`` in variance, and
    ignore the doubt about that variance (Hesterberg 2015). ``weights`` are each subject's
    in each estimate, ``[n_estimates, n_subjects]``, and say what ``n`` it rests on.
    """
    check_confidence(confidence)
    squares = weights**2 + 1e-100
    count = np.maximum(squares.sum(axis=1) ** 2 / np.sum(squares**2, axis=1), 2)
    reach = np.sqrt(count / (count - 1)) * stdtrit(count - 1, (1 + confidence) / 2)
    return np.minimum(2 * ndtr(reach) - 1, 1 - 1e-12)


def bootstrap_time_shifts(
    model: TimeShiftModel, X: pd.DataFrame, y: ArrayLike, draws: Resampling
) -> "TimeShiftBootstrap":
    """Fit a clone, then start from it on each resample of the sound visits."""
    check_units(model.columns.visits(X), "bootstrap")
    model, y = clone(model).fit(X, y), y if hasattr(y, "iloc") else np.asarray(y)
    kept = np.setdiff1d(np.arange(len(X)), model.excluded_["row"])
    visits = model.columns.visits(X.iloc[kept])
    paces = model.random_effects_["log_acceleration"].loc[visits.labels].to_numpy()
    rank = visits.rank_subjects(paces.round(4))[visits.codes]
    order = kept[np.lexsort((visits.times, rank))]
    rows_of = np.split(order, np.cumsum(np.bincount(rank))[:-1])
    # Warnings about the data came with the first fit, and a failed draw is redone.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        parts = draws.run(partial(_resample, model, X, y, rows_of), _ONE_AT_A_TIME)
    return TimeShiftBootstrap(model, tuple(fit for part in parts for fit in part))


@dataclass(frozen=True, repr=False, eq=False)
class TimeShiftBootstrap(Reported):
    """Fits of a time-shift model to resamples of its subjects.

    Attributes
    ----------
    model : TimeShiftModel
        The fit to all the subjects.
    """

    model: TimeShiftModel
    _fits: tuple[TimeShiftModel, ...]

    @property
    def draws(self) -> pd.DataFrame:
        """The estimates of each resample, one a row."""
        return pd.DataFrame(
            [fit.estimates_["estimate"] for fit in self._fits]
        ).reset_index(drop=True)

    @property
    def _weights(self) -> Array:
        """Each subject's weight in the mean, then in each term of the covariates."""
        terms = self.model.fit_.subjects.panel.covariates
        return np.linalg.pinv(np.column_stack([np.ones(len(terms)), terms]))

    def _row_weights(self, X: pd.DataFrame) -> Array:
        fit = self.model.fit_
        rows = fit.look_up(X, "population")
        terms = (fit.design.transform(rows.covariates) * fit.design.scales)[rows.codes]
        return np.column_stack([np.ones(len(X)), terms]) @ self._weights

    def to_frame(self, confidence: float = 0.95) -> pd.DataFrame:
        """Tabulate each estimate with its standard error and expanded percentile interval.

        Parameters
        ----------
        confidence : float

        Returns
        -------
        table : DataFrame
        """
        draws, levels = self.draws, _expanded(confidence, self._weights)
        of_term = dict(zip(self.model.fit_.design.names, levels[1:], strict=True))
        bounds = []
        for name, values in draws.items():
            level = of_term.get(name.partition("[")[2][:-1], levels[0])
            bounds.append(
                [upper_quantile(values, tail) for tail in tail_probabilities(level)]
            )
        lower, upper = np.transpose(bounds)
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
        """Bound the population curve at all the rows of a table at once.

        Parameters
        ----------
        X : DataFrame
            With the time and the covariates.
        confidence : float

        Returns
        -------
        band : Band
        """
        times, (estimate, draws) = read_times(X, self.model.time), self._curves(X)
        level = _expanded(confidence, self._row_weights(X)).max()
        if len(self.model.score_names_):
            # A curve near its limit errs to one side.
            return Band(times, estimate, confidence, None, *envelope(draws, level))
        distances = np.sqrt(geometry_of(self.model.space).squared_dist(estimate, draws))
        return Band(times, estimate, confidence, simultaneous_radius(distances, level))

    def contrast(
        self, X_a: pd.DataFrame, X_b: pd.DataFrame, confidence: float = 0.95
    ) -> Band:
        """Bound the first curve less the second, at all the rows at once.

        Parameters
        ----------
        X_a, X_b : DataFrame
            With the same times, and each its own covariates.
        confidence : float

        Returns
        -------
        band : Band
            Of differences for scores, and otherwise of tangent vectors at p0.
        """
        times = common_times(*(read_times(X, self.model.time) for X in (X_a, X_b)))
        level = _expanded(
            confidence, self._row_weights(X_a) - self._row_weights(X_b)
        ).max()
        (first, first_draws), (second, second_draws) = (
            self._curves(X_a),
            self._curves(X_b),
        )
        if len(self.model.score_names_):
            bounds = envelope(first_draws - second_draws, level)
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
        radius = simultaneous_radius(errors, level)
        return Band(times, estimate, confidence, radius, distance=distance)

    def summary(self) -> Summary:
        """Describe the result.

        Returns
        -------
        summary : Summary
        """
        tables = {"Estimates, with 95% intervals": self.to_frame()}
        return Summary(
            "Bootstrap over subjects", {"Resamples": len(self._fits)}, tables
        )
