"""When each subject's follow-up ended, and why: the event columns of a cohort's table."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
import pandas as pd

from geomstats_hgpm._text import quote
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.visits import Visits, column

_MEANINGS = {
    "event time": "Give the time of the event or, without one, of the last contact.",
    "status": "Give 0 for a subject without an event, and 1, 2, ... for its causes.",
    "entry": "Give the time at which the subject joined the study.",
}


def event_columns(event: Sequence[Hashable] | None, entry: Hashable) -> tuple | None:
    """Check the parameters that name the columns; return those of time and status."""
    if event is None:
        if entry is not None:
            raise ValueError(
                "entry is the start of the wait for an event. Give event too."
            )
        return None
    if not isinstance(event, tuple | list) or len(event) != 2 or event[0] == event[1]:
        raise ValueError(
            "event must name two columns, the time and the status, as in "
            f"event=('age_at_end', 'died'); got {event!r}."
        )
    return tuple(event)


def require_events(X: pd.DataFrame, event: tuple | None, entry: Hashable) -> None:
    """Refuse a table that lacks any of the columns, as one to fit must not."""
    for name, role in zip((*(event or (None, None)), entry), _MEANINGS, strict=True):
        if name is not None:
            column(X, name, role)


def read_events(
    X: pd.DataFrame, visits: Visits, event: tuple | None, entry: Hashable
) -> pd.DataFrame | None:
    """Return each subject's `time` and `status`, and its `entry`, of those in the table.

    A value may stand on all of a subject's rows, or on some with the rest blank.
    """
    if event is None:
        return None
    entries = read_entries(X, visits, entry)
    if not any(name in X.columns for name in event):
        return entries
    table = pd.DataFrame(
        {
            "time": _by_subject(X, visits, event[0], "event time"),
            "status": _by_subject(X, visits, event[1], "status"),
        }
    )
    refuse(
        (table.status < 0) | (table.status % 1 != 0),
        visits,
        lambda one: (
            f"has the status {table.status[one]:g} in {event[1]!r}. "
            f"{_MEANINGS['status']} In event, the column of times comes first."
        ),
    )
    return table if entries is None else table.join(entries)


def read_entries(
    X: pd.DataFrame, visits: Visits, entry: Hashable
) -> pd.DataFrame | None:
    """Return each subject's `entry`, or None if the table has none."""
    if entry is None or entry not in X.columns:
        return None
    return pd.DataFrame({"entry": _by_subject(X, visits, entry, "entry")})


def refuse(is_wrong: Array, visits: Visits, fault: Callable[[int], str]) -> None:
    """Raise an error that names the first of the subjects with some fault."""
    if count := np.count_nonzero(is_wrong):
        one = int(np.argmax(is_wrong))
        others = f" (and {count - 1} more)" if count > 1 else ""
        raise ValueError(f"Subject {quote(visits.labels[one])}{others} {fault(one)}")


def _by_subject(X: pd.DataFrame, visits: Visits, name: Hashable, role: str) -> Array:
    cells, advice = column(X, name, role), _MEANINGS[role]
    if cells.dtype.kind in "mM":
        raise ValueError(
            f"The {role} column {name!r} holds dates or durations. Give numbers, in the "
            "unit and from the origin of the visits' times."
        )
    values = pd.to_numeric(cells.astype(object), errors="coerce").to_numpy(float)
    if (is_text := cells.notna().to_numpy() & ~np.isfinite(values)).any():
        row = is_text.argmax()
        raise ValueError(
            f"The {role} column {name!r} must be numeric and finite, but holds "
            f"{quote(cells.iloc[row])} for {visits.describe(row)}. {advice}"
        )
    grouped = pd.Series(values).groupby(visits.codes)
    low, high = grouped.min().to_numpy(), grouped.max().to_numpy()
    refuse(np.isnan(low), visits, lambda _: f"has no {role} in {name!r}. {advice}")
    refuse(
        low != high,
        visits,
        lambda one: (
            f"has both {low[one]:.10g} and {high[one]:.10g} in {name!r}, which must hold "
            f"one {role} for each subject, not one for each visit. {advice}"
        ),
    )
    return low
