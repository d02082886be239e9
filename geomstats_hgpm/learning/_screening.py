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
_MAX_POOR_FITS = 30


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


def _is_scrambled(shape: Array, expected: Array, ordinary: float) -> bool:
    """Tell whether relabelling explains a distant shape: wholly, or by one swap."""
    errors = np.sum((shape - expected) ** 2, axis=1)
    gaps, nearest = KDTree(expected).query(shape)
    if np.sum(gaps**2) < max(1.5 * ordinary, 0.1 * errors.sum()):
        return bool(errors.sum() > _FAR * ordinary + _NEGLIGIBLE)
    after_swap = gaps**2 + np.sum((shape[nearest] - expected) ** 2, axis=1)
    stands_out = errors > 3 * _FAR * np.median(errors) + _NEGLIGIBLE
    return bool(np.any(stands_out & (after_swap < 0.15 * (errors + errors[nearest]))))


def _scrambled(
    observations: Observations, visits: Visits, to_mean: Array, residuals: Array
) -> Array:
    """Check outliers against the mean, and the poorest fits against the nearest visits."""
    flagged, ordinary = np.zeros(len(observations), dtype=bool), np.median(to_mean)
    for row in np.flatnonzero(to_mean > _FAR * ordinary + _NEGLIGIBLE):
        shape = observations.take([row])[0]
        flagged[row] = _is_scrambled(shape, observations.reference, ordinary)
    if residuals is None:
        return flagged
    worst = np.argsort(-residuals)[:_MAX_POOR_FITS]
    for row in worst[residuals[worst] > 1.5 * np.median(residuals) + _NEGLIGIBLE]:
        others = np.flatnonzero((visits.codes == visits.codes[row]) & ~flagged)
        others = others[others != row]
        if len(others) >= 2 and not flagged[row]:
            lags = visits.times[others] - visits.times[row]
            nearest = np.lexsort((lags, np.abs(lags)))[:2]
            shape, first, second = observations.take([row, *others[nearest]])
            near, far = lags[nearest]
            share = np.clip(near / (near - far), -1, 1) if near != far else 0.5
            expected = first + share * (second - first)
            flagged[row] = _is_scrambled(shape, expected, ordinary=0.0)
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
