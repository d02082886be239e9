"""What the time-shift estimator answers about events."""

import abc
from dataclasses import replace

import numpy as np
import pandas as pd

from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.cohort import Cohort
from geomstats_hgpm.data.events import read_entries, refuse
from geomstats_hgpm.learning.time_shift.fit import TimeShiftFit
from geomstats_hgpm.learning.time_shift.follow_up import FollowUp
from geomstats_hgpm.learning.time_shift.parameters import Effects
from geomstats_hgpm.learning.time_shift.survival import (
    cumulative_incidence,
    draw_events,
    hazard_ratios,
)

_MAX_DRAWS = 1000


class EventResults(abc.ABC):
    """The estimator's methods that need a fit with `event`."""

    @abc.abstractmethod
    def _fitted(self) -> TimeShiftFit:
        """Return the fit."""

    @property
    def hazard_ratios_(self) -> pd.DataFrame:
        """By cause, for a unit of the marker and of each covariate, with 95% intervals."""
        fit = self._fitted()
        if fit.params.structure.hazard is None:
            raise AttributeError("Only a model fitted with `event` has hazard_ratios_.")
        return hazard_ratios(fit.params.structure, fit.wald_table(0.95))

    def survival(self, X: pd.DataFrame, level: str = "subject") -> Array:
        """Tell each row's chance of no event by its time, given none at the last contact.

        The last contact is the subject's event time, as `fit` or `personalize` had it. If
        that was an event, the chance is 0 from then on.

        Parameters
        ----------
        X : DataFrame
            As for `predict`. Its own event columns are not read.
        level : {"subject", "population"}
            The subject's own chance, or the mean over the population with its covariates,
            counted from the cohort's earliest entry. An unseen subject gets the latter.

        Returns
        -------
        chances : ndarray, shape=[n]
        """
        chances = self.cumulative_incidence(X, level).to_numpy()
        return (1 - chances.sum(axis=1)).clip(0.0, 1.0)

    def cumulative_incidence(
        self, X: pd.DataFrame, level: str = "subject"
    ) -> pd.DataFrame:
        """Tell each row's chance of each cause by its time, while the others compete.

        Parameters
        ----------
        X, level
            As for `survival`.

        Returns
        -------
        chances : DataFrame
            With the index of `X` and a column for each status. With `survival`, a row
            sums to 1.
        """
        fit = self._fitted()
        causes = pd.Index(fit.params.structure.hazards.causes, name="cause")
        queries = fit.queries(X, level)
        chances = cumulative_incidence(fit.population.chart, fit.params, queries)
        return pd.DataFrame(chances, X.index, causes)

    def simulate(
        self, X: pd.DataFrame, random_state: int | np.random.Generator | None = None
    ) -> Cohort:
        """Simulate a cohort with its events, drawing each subject anew.

        Parameters
        ----------
        X : DataFrame
            The planned visits, as for `sample`, and the `entry` column if there is one. A
            subject without an event is censored at its last planned visit.
        random_state : int or Generator

        Returns
        -------
        cohort : Cohort
            Its table is `X` with the event columns filled. Visits after an event are left
            out, unless the fitted cohort had visits after that cause.
        """
        return _simulate(self._fitted(), X, np.random.default_rng(random_state))


def _simulate(fit: TimeShiftFit, X: pd.DataFrame, rng: np.random.Generator) -> Cohort:
    hazard, columns = fit.params.structure.hazards, fit.columns
    visits, terms, rank = fit.read_design(X)
    planned = hazard.follow(
        replace(visits, events=read_entries(X, visits, columns.entry))
    )
    effects, end, status = _draw_entrants(fit, planned, terms, rank, rng)
    refuse(
        (status > 0) & (end <= planned.entry),
        visits,
        lambda one: (
            f"enters at {planned.entry[one]:.10g}, which next to nobody in the "
            "population reaches without an event. Let it enter earlier."
        ),
    )
    points, table = fit.draw_points(visits, effects, rank, rng), X.copy()
    for name, values in zip(columns.event or (), (end, status), strict=True):
        table[name] = values[visits.codes]
    is_over = np.where(np.isin(status, hazard.terminal), end, np.inf)[visits.codes]
    kept = visits.times <= is_over
    return Cohort(table[kept], points[kept])


def _draw_entrants(
    fit: TimeShiftFit,
    planned: FollowUp,
    terms: Array,
    rank: Array,
    rng: np.random.Generator,
) -> tuple[Effects, Array, Array]:
    """Draw effects, ends and statuses, again and again for any who fail to enter."""
    chart, params = fit.population.chart, fit.params
    effects, end, status = fit.draw_effects(terms, rank, rng), *np.zeros((2, len(rank)))
    waiting = np.argsort(rank)
    for _ in range(_MAX_DRAWS):
        uniform = 1 - rng.random((len(params.hazard), len(waiting)))
        end[waiting], status[waiting] = draw_events(
            chart,
            params,
            effects.take(waiting),
            terms[waiting],
            planned.take(waiting),
            uniform,
        )
        waiting = waiting[((status > 0) & (end <= planned.entry))[waiting]]
        if not waiting.size:
            break
        fresh = fit.draw_effects(terms[waiting], np.arange(len(waiting)), rng)
        for old, new in zip(vars(effects).values(), vars(fresh).values(), strict=True):
            old[..., waiting] = new
    return effects, end, status.astype(int)
