"""What a cohort says of the model fitted to it: its errors, its bounds, and a rival."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.observations import Observations
from geomstats_hgpm.data.sample import Sample
from geomstats_hgpm.data.visits import Visits
from geomstats_hgpm.geometry.charts import holds_scores
from geomstats_hgpm.geometry.dispatch import geometry_of
from geomstats_hgpm.learning.calibration import (
    Backtest,
    Calibration,
    Deferred,
    backtests,
)
from geomstats_hgpm.learning.time_shift.fitting import Search
from geomstats_hgpm.learning.time_shift.linear import linear_aic
from geomstats_hgpm.learning.time_shift.panel import Panel
from geomstats_hgpm.learning.time_shift.population import Population
from geomstats_hgpm.learning.time_shift.predictive import (
    STANDARD_TAIL,
    point_scatter,
    predict,
    score_spread,
)
from geomstats_hgpm.learning.time_shift.subjects import Queries, SubjectPosteriors

CLEARLY_BETTER = 10.0
"""A model whose AIC is higher than another's by this has next to no support."""


@saved_as("time-shift assessment")
@dataclass(frozen=True)
class Assessment:
    """Checks of a fit against its own cohort, each made when it is first needed.

    Attributes
    ----------
    calibration : Deferred Calibration or None
        Its columns are the scores' lower tails and then their upper, or one distance.
    linear_aic : Deferred float or None
        Of a linear mixed model of the same scores.
    bounds : array, shape=[2, n_scores], or None
        The space's limits where no score crossed them, and infinite elsewhere.
    """

    calibration: Deferred[Calibration] | None = None
    linear_aic: Deferred[float] | None = None
    bounds: Array = None

    def settled(self) -> "Assessment":
        """Return the results alone, without the visits that they come from."""
        return replace(
            self,
            calibration=self.calibration and Deferred(self.calibration.value),
            linear_aic=self.linear_aic and Deferred(self.linear_aic.value),
        )

    def quantile(self, tail: float, horizons: Array, n_columns: int) -> Array:
        """Return the calibration's quantiles, or NaN if there is none."""
        if self.calibration is None:
            return np.full((len(horizons), n_columns), np.nan)
        return self.calibration.value.quantile(tail, horizons)

    def cautions(
        self, aic: float, n_scores: int, covariates: tuple[Hashable, ...]
    ) -> tuple[str, ...]:
        """Name the linear mixed model if it fits clearly better than this AIC."""
        if self.linear_aic is None or self.linear_aic.value > aic - CLEARLY_BETTER:
            return ()
        options = f", covariates={list(covariates)}" if covariates else ""
        return (
            "A plain linear mixed model fits these data clearly better (AIC "
            f"{self.linear_aic.value:.0f} against {aic:.0f}). In a time-shift model all "
            "subjects move the same way along one curve, so its onsets, paces and "
            "effects of covariates can mislead here, even in sign. Use "
            f"HierarchicalGeodesicPolynomialModel(Euclidean({n_scores}){options}, "
            "method='mixed').",
        )


def assess(
    population: Population,
    subjects: SubjectPosteriors,
    search: Search,
    seen: Observations | None = None,
) -> Assessment:
    """Prepare the checks. Off scores they need the points, which the subjects lack."""
    if holds_scores(population.space):
        points, chart = subjects.panel.scores, population.chart
        low = np.where((points < chart.low).any(axis=0), -np.inf, chart.low)
        high = np.where((points > chart.high).any(axis=0), np.inf, chart.high)
        rival = Deferred.of(partial(linear_aic, subjects.panel))
        found = Assessment(linear_aic=rival, bounds=np.array([low, high]))
    elif seen is None:
        return Assessment()
    else:
        points, found = (
            replace(seen, reference=population.reference).take(),
            Assessment(),
        )
    # The caller may have changed its array by the time that this is read.
    calibrate = partial(_calibrate, population, subjects, search, points.copy())
    return replace(found, calibration=Deferred.of(calibrate))


def observed_rows(panel: Panel) -> Array:
    """Return the visits at which anything was measured."""
    return np.flatnonzero(~np.isnan(panel.scores).all(axis=1))


def _calibrate(
    population: Population, subjects: SubjectPosteriors, search: Search, points: Array
) -> Calibration:
    rows, panel = observed_rows(subjects.panel), subjects.panel
    panel = Panel(panel.codes[rows], panel.times[rows], points[rows], panel.covariates)
    tests = backtests(panel.codes, panel.times, subjects.posterior.log_likelihood)
    errors = [
        _errors(
            population,
            _queries(population, panel, test, search),
            panel.scores[test.targets],
        )
        for test in tests
    ]
    return Calibration.learn(tests, errors)


def _queries(
    population: Population, panel: Panel, test: Backtest, search: Search
) -> Queries:
    """Ask for the targets, of subjects known only by the history's points."""
    asked, codes = np.unique(panel.codes[test.targets], return_inverse=True)
    covariates, rows = panel.covariates[asked], test.history
    if is_new := not len(rows):
        covariates, kinds = np.unique(covariates, axis=0, return_inverse=True)
        codes, known = kinds.ravel()[codes], population.prior(covariates)
    else:
        owners, unread = asked.searchsorted(panel.codes[rows]), np.empty((len(rows), 0))
        seen = Observations(geometry_of(population.space), panel.scores[rows])
        history = Panel(owners, panel.times[rows], unread, covariates)
        visits = Visits(pd.Index(asked), owners, history.times)
        sample = Sample(visits, pd.DataFrame(index=visits.labels), seen)
        known = population.infer(sample, history, search)[:2]
    subjects = SubjectPosteriors(pd.RangeIndex(len(covariates)), *known)
    return Queries(
        subjects, codes, panel.times[test.targets], np.full(len(codes), is_new)
    )


def _errors(population: Population, queries: Queries, actual: Array) -> Array:
    """Return the errors in units of the model's own spread, a column for each tail."""
    if holds_scores(population.space):
        spread = score_spread(population, queries, {STANDARD_TAIL})
        (down, up), error = spread.half_widths[STANDARD_TAIL], actual - spread.median
        return np.hstack([-error / down, error / up])
    geometry = geometry_of(population.space)
    distances = np.sqrt(geometry.squared_dist(predict(population, queries), actual))
    radius = point_scatter(population, queries).radius(2 * STANDARD_TAIL)
    return (distances / radius)[:, None]
