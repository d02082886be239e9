"""Preparing trajectories as the paper did: a common phase, and equal frames."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from geomstats.geometry.manifold import Manifold

from geomstats_hgpm._text import enumerate_some, quote
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.observations import check_row_order, observe
from geomstats_hgpm.data.visits import Visits, read_visits
from geomstats_hgpm.geometry.dispatch import geometry_of
from geomstats_hgpm.geometry.operations import blocks


def _phases(visits: Visits) -> tuple[Array, Array, Array]:
    """Return each row's phase, and each subject's first time and duration."""
    times = pd.Series(visits.times).groupby(visits.codes)
    start, duration = times.min().to_numpy(), (times.max() - times.min()).to_numpy()
    if not duration.all():
        still = enumerate_some(map(quote, visits.labels[duration == 0]))
        raise ValueError(f"Subject {still} has one distinct time, so it has no phase.")
    return (
        (visits.times - start[visits.codes]) / duration[visits.codes],
        start,
        duration,
    )


def to_phase(
    X: pd.DataFrame, subject: Hashable = "subject", time: Hashable = "time"
) -> pd.DataFrame:
    """Return a copy of a table in which each subject's times run from 0 to 1.

    Parameters
    ----------
    X : DataFrame
        One row a visit.
    subject, time : str
        Columns of ``X``.

    Returns
    -------
    table : DataFrame

    Examples
    --------
    >>> table = pd.DataFrame({"subject": list("aaabb"), "time": [2, 3, 6, 0, 9]})
    >>> to_phase(table)["time"].tolist()
    [0.0, 0.25, 1.0, 0.0, 1.0]
    """
    phases, _, _ = _phases(read_visits(X, subject, time))
    table = X.copy()
    table[time] = phases
    return table


def resample_trajectories(
    space: Manifold,
    X: pd.DataFrame,
    y: Any,
    n_frames: int = 50,
    subject: Hashable = "subject",
    time: Hashable = "time",
) -> tuple[pd.DataFrame, Array]:
    """Give each subject equally spaced frames, by geodesic interpolation.

    Parameters
    ----------
    space : Manifold
    X, y
        A cohort's table and points. A subject's times must all differ.
    n_frames : int
        From a subject's first time to its last. After `to_phase`, all share them.
    subject, time : str
        Columns of ``X``.

    Returns
    -------
    table : DataFrame
        The subject, the time, and the columns that are constant within every subject.
    points : ndarray, shape=[n_subjects × n_frames, *space.shape]
        Raw shapes come back centred and aligned, with their log size interpolated.
    """
    if not isinstance(n_frames, int | np.integer) or n_frames < 2:
        raise ValueError(
            f"n_frames must be an integer of at least 2, not {n_frames!r}."
        )
    geometry, visits = geometry_of(space), read_visits(X, subject, time)
    check_row_order(X, y)
    phases, start, duration = _phases(visits)
    order = np.lexsort((phases, visits.codes))
    keys = (2 * visits.codes + phases)[order]
    if (repeated := np.diff(keys) == 0).any():
        raise ValueError(
            f"There are two points for {visits.describe(order[1:][repeated][0])}, so no "
            "one curve passes through them. Average them, or fit without resampling."
        )
    observations = observe(geometry, y, visits.describe, n_rows=len(X))

    codes = np.repeat(np.arange(len(start)), n_frames)
    targets = np.tile(np.linspace(0, 1, n_frames), len(start))
    last = np.cumsum(visits.counts)[codes] - 1
    after = np.minimum(np.searchsorted(keys, 2 * codes + targets, side="right"), last)
    before, after = order[after - 1], order[after]
    share = (targets - phases[before]) / (phases[after] - phases[before])

    points = np.empty((len(codes), *geometry.shape))
    for part in blocks(len(points), points[0].size):
        base = observations.take(before[part])
        velocity = geometry.log(observations.take(after[part]), base)
        points[part] = geometry.exp(geometry.scale(share[part], velocity), base)
    if (sizes := observations.sizes) is not None:
        points *= (sizes[before] ** (1 - share) * sizes[after] ** share)[:, None, None]

    constant = X.groupby(visits.codes).nunique(dropna=False).max() == 1
    kept = [name for name in X if name in (subject, time) or constant[name]]
    table = X[kept].iloc[before].reset_index(drop=True)
    table[time] = start[codes] + duration[codes] * targets
    return table, points
