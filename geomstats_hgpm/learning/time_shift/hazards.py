"""The hazard of each cause of an event, and its likelihood.

    h_c(t) = h0_c(t) · exp(ρ_c s(t) + x · β_c),    h0_c(t) ∝ t^(k_c − 1),

where the marker s is the subject's noise-free score if there is one score, and otherwise
its stage u. A subject adds log h_c(end) for its event's cause, less Σ_c ∫ h_c dt. With
that integral as a sum, this is a Poisson likelihood of the marker at a few more times.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.events import refuse
from geomstats_hgpm.data.visits import Visits
from geomstats_hgpm.learning.time_shift.follow_up import FollowUp, check_reach
from geomstats_hgpm.learning.time_shift.terms import (
    MeanDerivatives,
    NoiseDerivatives,
    over_visits,
)

COEFFICIENTS = "log_hazard", "weibull_shape", "association"
"""The names of a cause's coefficients: of 1, of log t and of the marker."""

MAX_CAUSES = 9
MIN_EVENTS = 3
"""Fewer events of a cause cannot fix its three coefficients."""

# No subject outlives e⁵ expected events. Past that, exp continues as a parabola, from
# which one Newton step returns.
_MOST_LOG_COUNT = 5.0


@saved_as("time-shift hazard")
@dataclass(frozen=True)
class Hazard:
    """Which hazards a model has. Coefficients of zero give each cause its crude rate.

    Attributes
    ----------
    causes : tuple of int
        The statuses, but for 0.
    counts : tuple of int
        The cohort's events of each cause.
    terminal : tuple of int
        The causes after which nobody had a visit.
    exposure : float
        The cohort's total time at risk.
    origin : float
        The cohort's earliest entry.
    has_entry : bool
        Whether the cohort stands for all who were free of the event at `origin`.
    on_score : bool
        Whether the marker is the score, rather than the stage.
    time, marker : float
        Typical values, at which the baseline is stated.
    """

    causes: tuple[int, ...]
    counts: tuple[int, ...]
    terminal: tuple[int, ...]
    exposure: float
    origin: float
    has_entry: bool
    on_score: bool
    time: float
    marker: float

    @classmethod
    def learn(cls, visits: Visits, score: Array = None) -> "Hazard":
        """Check a cohort's events, and describe them; `score` is the only one, if so."""
        follow_up = FollowUp.of(visits)
        check_reach(follow_up, visits)
        happened = follow_up.status > 0
        causes, counts = np.unique(follow_up.status[happened], return_counts=True)
        _check_counts(causes, counts)
        is_later = visits.times > follow_up.end[visits.codes]
        survived = follow_up.status[visits.codes[is_later]]
        markers = visits.times if score is None else score[~np.isnan(score)]
        return cls(
            causes=tuple(causes.tolist()),
            counts=tuple(counts.tolist()),
            terminal=tuple(np.setdiff1d(causes, survived).tolist()),
            exposure=float((follow_up.end - follow_up.entry).sum()),
            origin=float(follow_up.entry.min()),
            has_entry=visits.events is not None and "entry" in visits.events,
            on_score=score is not None,
            time=float(np.exp(np.log(follow_up.end[happened]).mean())),
            marker=float(markers.sum() / max(len(markers), 1)),
        )

    @property
    def log_rates(self) -> Array:
        """The logarithm of each cause's crude rate."""
        return np.log(np.divide(self.counts, self.exposure))

    @property
    def in_words(self) -> str:
        """The number of events of each cause."""
        pairs = zip(self.counts, self.causes, strict=True)
        return ", ".join(f"{count} of status {cause}" for count, cause in pairs)

    @property
    def marks(self) -> list[float]:
        """Numbers that differ between two cohorts' events, whatever their order."""
        return [
            self.exposure,
            self.time,
            np.dot(self.causes, self.counts),
            self.has_entry,
        ]

    def labels(
        self, terms: tuple[str, ...], absent: tuple[str, ...]
    ) -> dict[str, Array]:
        """Name each cause's coefficients, and those of its covariates that are not absent."""
        names = [[f"{on}[{term}]" for term in terms] for on in self.named("hazard")]
        effects = np.array(names, dtype=object)
        return {
            "hazard": np.array(
                [self.named(one) for one in COEFFICIENTS], dtype=object
            ).T,
            "hazard_effects": np.where(np.isin(effects, absent), "", effects),
        }

    def named(self, stem: str) -> list[str]:
        """Name something that each cause has."""
        has_several = len(self.causes) > 1
        return [f"{stem}_{one}" if has_several else stem for one in self.causes]

    def follow(self, visits: Visits) -> FollowUp:
        """Return what some visits' table tells of its subjects' events."""
        follow_up = FollowUp.of(visits, self.origin if self.has_entry else np.inf)
        refuse(
            ~np.isin(follow_up.status, (0, *self.causes)),
            visits,
            lambda one: (
                f"has the status {follow_up.status[one]}, but the fitted causes "
                f"are {list(self.causes)}. Give one of these, or 0 for no event."
            ),
        )
        return follow_up

    def term(
        self,
        coefficients: Array,
        by_subject: Array,
        times: Array,
        weights: Array,
        status: Array,
    ) -> "HazardTerm":
        """Return the likelihood of some subjects' events.

        Parameters
        ----------
        coefficients : array, shape=[n_causes, 3]
        by_subject : array, shape=[n_causes, n]
            x · β.
        times, weights : array, shape=[n_times, n]
            A rule for each subject's time at risk, whose last node is the end.
        status : array, shape=[n]
        """
        baseline, shape, association = coefficients.T[..., None, None]
        log_times = np.log(times / self.time)[None]
        log_weights = np.log(np.maximum(weights, np.finfo(float).tiny))
        offset = baseline + shape * log_times + by_subject[:, None] + log_weights
        happened = np.equal.outer(self.causes, status)[:, None].astype(float)
        slope = association * (weights[-1] > 0)
        offset += self.log_rates[:, None, None] - slope * self.marker
        peak = -happened * (log_weights[-1] + 1)
        return HazardTerm(self.marker, offset, slope, happened, log_times, peak)


def _check_counts(causes: Array, counts: Array) -> None:
    if not len(causes):
        raise ValueError(
            "Every status is 0, so nobody had an event. Check the status column, or "
            "leave event out."
        )
    if len(causes) > MAX_CAUSES:
        raise ValueError(
            f"The status column holds {len(causes)} causes, and the limit is "
            f"{MAX_CAUSES}. Merge some. In event, the column of times comes first."
        )
    if counts.min() < MIN_EVENTS:
        raise ValueError(
            f"A hazard needs at least {MIN_EVENTS} events, but the status "
            f"{causes[counts.argmin()]} has {counts.min()}. Merge it with another cause, "
            "or censor it with the status 0."
        )


@dataclass(frozen=True)
class HazardDerivatives(MeanDerivatives):
    """Also holds each cause's expected counts, and the observed less the expected."""

    expected: Array
    residual: Array


@dataclass(frozen=True)
class HazardTerm:
    """Poisson log densities of the marker, in arrays with axes [cause, time, subject].

    Attributes
    ----------
    centre : float
        The marker at which the baseline is stated.
    offset, slope : array
        The log of a node's expected count is offset + slope · marker.
    happened : array
        The count at the last node. At the others it is zero.
    log_times : array
    peak : array
        The greatest log density.
    """

    centre: float
    offset: Array
    slope: Array
    happened: Array
    log_times: Array
    peak: Array

    def map(self, select: Callable[[Array], Array]) -> "HazardTerm":
        """Return the term with the same indexing applied to all of its arrays."""
        names = "offset", "slope", "happened", "log_times", "peak"
        return replace(self, **{name: select(getattr(self, name)) for name in names})

    def saturated(self) -> Array:
        """Return the log density if just the observed count were expected."""
        return self.peak[:, 0]

    def expected(self, marker: Array) -> Array:
        """Return each node's share of each cause's cumulative hazard."""
        return np.exp((self.offset + self.slope * marker).clip(-200.0, 200.0))

    def _counts(self, marker: Array) -> tuple[Array, Array, Array]:
        """Return the deviance, and the expected counts' two derivatives in their logs."""
        log_count = self.offset + self.slope * marker
        expected = np.exp(log_count.clip(-200.0, _MOST_LOG_COUNT))
        excess = (log_count - _MOST_LOG_COUNT).clip(min=0.0)
        growth = expected * excess
        growth += expected
        total = 2 * growth.sum(axis=1) + over_visits(growth - expected, excess)
        deviance = total - 2 * self.happened[:, 0] * (log_count[:, -1] + 1)
        return deviance, growth, expected

    def deviance(self, mean: Array) -> Array:
        """Return the Poisson deviance of each cause."""
        return self._counts(mean)[0]

    def derivatives(self, mean: Array, exact: bool = True) -> HazardDerivatives:
        """Differentiate twice in the marker."""
        deviance, growth, expected = self._counts(mean)
        residual = np.negative(growth, out=growth)
        residual[:, -1:] += self.happened
        first = np.einsum("c...,c...->...", residual, self.slope)[None]
        second = np.einsum("c...,c...->...", expected, -(self.slope**2))[None]
        return HazardDerivatives(deviance, first, second, expected, residual)

    def noise_derivatives(
        self, mean: Array, by_mean: MeanDerivatives
    ) -> NoiseDerivatives:
        """Differentiate twice in the coefficients, cause after cause."""
        assert isinstance(by_mean, HazardDerivatives)
        regressors = np.ones_like(self.slope[:1]), self.log_times, mean - self.centre
        found = NoiseDerivatives([], [], [])
        for cause, slope in enumerate(self.slope):
            expected, residual = by_mean.expected[cause], by_mean.residual[cause]
            for place, regressor in enumerate(regressors):
                found.first.append(over_visits(residual[None], regressor))
                weighted = expected * -regressor
                across = [np.zeros_like(found.first[-1])] * (cause * len(regressors))
                within = [over_visits(weighted, one) for one in regressors[: place + 1]]
                found.second.append(across + within)
                found.mixed.append(weighted * slope)
            found.mixed[-1] += residual
        return found
