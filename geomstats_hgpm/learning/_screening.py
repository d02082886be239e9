"""Finding shapes that are mirrored, or whose landmarks are out of correspondence."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry import procrustes
from geomstats_hgpm.learning._observations import Observations
from geomstats_hgpm.learning._visits import Visits, enumerate_some

# A suspect lies at least twice as far as the median shape does, and past rounding.
_FAR = 4.0
_NEGLIGIBLE = 1e-10


class SuspectShapeWarning(UserWarning):
    """Some shapes look mirrored, or their landmarks do not correspond."""


def _squared_chords(cross: Array) -> tuple[Array, Array]:
    """Return how far pre-shapes are apart after a rotation, and after a reflection too."""
    values = np.linalg.svd(cross, compute_uv=False)
    best = 2 - 2 * values.sum(axis=1)
    return best + 4 * values[:, -1] * (np.linalg.det(cross) < 0), best


def _mirrored(observations: Observations, to_mean: Array) -> Array:
    """Compare with the most typical shape, as the mean of a mixed cohort is flat."""
    if np.linalg.det(observations.cross).min() >= 0:
        return np.zeros(len(observations), dtype=bool)
    typical = observations.take([to_mean.argmin()])[0]
    cross = np.concatenate(observations.map_raw(procrustes.cross_products, typical))
    proper, best = _squared_chords(cross / observations.sizes[:, None, None])
    return proper > _FAR * np.maximum(best, np.median(best)) + _NEGLIGIBLE


def _relabelling_explains(shape: Array, expected: Array, ordinary: float) -> bool:
    """Tell whether a distant shape is near once landmarks go to their nearest ones."""
    direct = np.sum((shape - expected) ** 2)
    nearest = np.sum(KDTree(expected).query(shape)[0] ** 2)
    return direct > _FAR * ordinary and nearest < max(1.5 * ordinary, 0.1 * direct)


def _outliers(squared_dist: Array) -> Array:
    return np.flatnonzero(squared_dist > _FAR * np.median(squared_dist) + _NEGLIGIBLE)


def _scrambled(
    observations: Observations, visits: Visits, to_mean: Array, residuals: Array
) -> Array:
    """Check outliers against the mean, and poor fits against the nearest visits."""
    flagged = np.zeros(len(observations), dtype=bool)
    ordinary = np.median(to_mean)
    for row in _outliers(to_mean):
        shape = observations.take([row])[0]
        flagged[row] = _relabelling_explains(shape, observations.reference, ordinary)
    if residuals is None:
        return flagged
    order = np.argsort(visits.codes, kind="stable")
    rows_of = np.split(order, np.cumsum(visits.counts)[:-1])
    for row in _outliers(residuals):
        others = rows_of[visits.codes[row]]
        others = others[(others != row) & ~flagged[others]]
        if len(others) >= 2:
            gaps = np.abs(visits.times[others] - visits.times[row])
            nearest = others[np.lexsort((visits.times[others], gaps))[:2]]
            shape, *beside = observations.take([row, *nearest])
            ordinary = np.sum((beside[0] - beside[1]) ** 2) / 2 + _NEGLIGIBLE
            flagged[row] |= _relabelling_explains(shape, sum(beside) / 2, ordinary)
    return flagged


def screen(
    observations: Observations,
    visits: Visits,
    residuals: Array = None,
    describe: Callable[[int], str] | None = None,
) -> pd.DataFrame:
    """List the suspect shapes of a fit, and warn of them.

    Parameters
    ----------
    observations : Observations
    visits : Visits
    residuals : ndarray, shape=[n]
        Squared distances to the fit, which show swaps too small to move a whole shape.
    describe : callable
        Names a row, if not by its subject and time.

    Returns
    -------
    suspects : DataFrame
        Indexed by row, with ``subject``, ``time`` and ``problem``.
    """
    problems = np.full(len(observations), "", dtype=object)
    if observations.cross is not None and len(observations) >= 3:
        to_mean, _ = _squared_chords(observations.cross)
        problems[_scrambled(observations, visits, to_mean, residuals)] = (
            "correspondence"
        )
        problems[_mirrored(observations, to_mean)] = "mirrored"
    rows = np.flatnonzero(problems != "")
    if len(rows):
        name = describe or visits.describe
        words = {
            "mirrored": "is mirrored",
            "correspondence": "is out of correspondence",
        }
        listed = enumerate_some(f"{name(row)} {words[problems[row]]}" for row in rows)
        warnings.warn(
            f"Some shapes look wrong, and were fitted as they are: {listed}. See "
            "suspect_shapes_.",
            SuspectShapeWarning,
            stacklevel=3,
        )
    suspects = visits.to_frame().iloc[rows].assign(problem=problems[rows])
    return suspects.rename_axis("row")
