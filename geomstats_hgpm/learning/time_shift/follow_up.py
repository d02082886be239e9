"""The time for which each subject was watched for an event."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import roots_jacobi

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.events import refuse
from geomstats_hgpm.data.visits import Visits

_CLOCK = "Events and entries must be on the clock of the visits' times."


@saved_as("time-shift follow-up")
@dataclass(frozen=True)
class FollowUp:
    """What is known of each subject's event, in arrays of shape=[n_subjects].

    Attributes
    ----------
    start : array
        The subject was at risk from this time.
    entry : array
        It is in the cohort only because it had no event between `start` and this time.
    end : array
        The time of the event, or of the last contact.
    status : array
        The cause of the event, or 0 for none.
    """

    start: Array
    entry: Array
    end: Array
    status: Array

    @classmethod
    def of(cls, visits: Visits, origin: float = np.inf) -> "FollowUp":
        """Follow each subject from its entry or first visit, or from an earlier origin.

        Where the table tells of no events, nobody had one by the last visit.
        """
        times = pd.Series(visits.times.clip(min=0)).groupby(visits.codes)
        events = pd.DataFrame() if visits.events is None else visits.events
        entry = events.get("entry", times.min()).to_numpy()
        end = np.asarray(events.get("time", np.maximum(times.max(), entry)))
        status = np.asarray(events.get("status", 0 * end), dtype=int)
        refuse(
            np.minimum(entry, end) < 0,
            visits,
            lambda _: (
                "has an event time or entry below 0, where a Weibull hazard "
                "begins. Count all times from an earlier origin."
            ),
        )
        began = "its entry" if "entry" in events else "its first visit"
        refuse(
            (end <= entry) & (status > 0),
            visits,
            lambda one: (
                f"has its event at {end[one]:.10g}, not after {began} at "
                f"{entry[one]:.10g}. {_CLOCK} If the subject was watched from earlier, say "
                "when in the column that `entry` names. If it had the event before it "
                "joined, give it the status 0 and the time of joining."
            ),
        )
        refuse(
            (end < entry) & ("entry" in events),
            visits,
            lambda one: (
                f"left at {end[one]:.10g}, before its entry at "
                f"{entry[one]:.10g}. {_CLOCK}"
            ),
        )
        return cls(entry.clip(max=origin), entry, np.maximum(end, entry), status)

    @classmethod
    def unknown(cls, count: int) -> "FollowUp":
        """Return subjects who have not been watched at all."""
        never = np.full(count, np.nan)
        return cls(never, never, never, np.zeros(count, dtype=int))

    def take(self, subjects: Array) -> "FollowUp":
        """Return some subjects."""
        return FollowUp(*(values[subjects] for values in vars(self).values()))

    def join(self, other: "FollowUp") -> "FollowUp":
        """Return these subjects followed by others."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return FollowUp(*map(np.concatenate, pairs))

    def until(self, times: Array) -> "FollowUp":
        """Return what was known of each subject at a time."""
        end = times.clip(self.entry, self.end)
        return replace(self, end=end, status=self.status * (end == self.end))


def check_reach(follow_up: FollowUp, visits: Visits) -> None:
    """Refuse ends far beyond the visits, as days are beside years, or beyond the rest."""
    reach, span = follow_up.end - visits.times.min(), np.ptp(visits.times)
    limit = min(100 * span, 20 * max(np.quantile(reach, 0.9), span))
    refuse(
        reach > limit,
        visits,
        lambda one: (
            f"has the event time {follow_up.end[one]:.10g}, far beyond the "
            f"visits, which end at {visits.times.max():.10g}. {_CLOCK} Without an event, "
            "give the time of the last contact."
        ),
    )


def time_nodes(start: Array, end: Array, count: int) -> tuple[Array, Array]:
    """Return times and weights, shape=[count, n], for integrals over intervals.

    The rule is Gauss–Radau in ∛t, which smooths a power of t at zero. Its last node is
    the end, so that no hazard can be high at an event and go unseen before it. An empty
    or unknown interval has weights of zero.
    """
    is_open = end > start
    low, high = np.cbrt(np.where(is_open, [start, end], 1.0))
    shares, weights = _radau(count)
    roots = low + (high - low) * shares
    return roots**3, 3 * roots**2 * (high - low) * weights


@cache
def _radau(count: int) -> tuple[Array, Array]:
    """Return the rule on [0, 1] that has a node at 1, as columns."""
    roots, weights = roots_jacobi(count - 1, 1, 0)
    roots, weights = np.r_[roots, 1], np.r_[weights / (1 - roots), 2 / count**2]
    return (roots[:, None] + 1) / 2, weights[:, None] / 2
