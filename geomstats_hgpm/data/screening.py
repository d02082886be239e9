"""Finding shapes that are mirrored, or whose landmarks are out of correspondence."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.cluster.vq import vq

from geomstats_hgpm._text import enumerate_some
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.observations import Observations
from geomstats_hgpm.data.visits import Visits
from geomstats_hgpm.geometry import procrustes

# A suspect lies at least twice as far as the median shape does, and past rounding.
_FAR = 4.0
_NEGLIGIBLE = 1e-10
_N_PROBES = 48
_PATIENCE = 8


class SuspectShapeWarning(UserWarning):
    """Some shapes look mirrored, or their landmarks do not correspond."""


def _squared_chords(cross: Array) -> tuple[Array, Array]:
    """Return how far pre-shapes are apart after a rotation, and after a reflection too."""
    values = np.linalg.svd(cross, compute_uv=False)
    best = 2 - 2 * values.sum(axis=1)
    return best + 4 * values[:, -1] * (np.linalg.det(cross) < 0), best


def _chords_to(observations: Observations, shape: Array) -> tuple[Array, Array]:
    cross = np.concatenate(observations.map_raw(procrustes.cross_products, shape))
    return _squared_chords(cross / observations.sizes[:, None, None])


def _mirrored(observations: Observations, to_mean: Array) -> Array:
    """Compare with the most typical shape, as the mean of a mixed cohort is flat."""
    if np.linalg.det(observations.cross).min() >= 0:
        return np.zeros(len(observations), dtype=bool)
    typical = observations.take([to_mean.argmin()])[0]
    proper, best = _chords_to(observations, typical)
    return proper > _FAR * np.maximum(best, np.median(best)) + _NEGLIGIBLE


def _is_scrambled(shape: Array, expected: Array, ordinary: float) -> bool:
    """Tell whether relabelling explains a distant shape: wholly, or by one swap.

    An even spread of landmarks stands for the whole, and the worst ones show a swap.
    """
    errors = np.einsum("ki,ki->k", shape - expected, shape - expected)
    spread = np.arange(0, len(shape), 1 + len(shape) // _N_PROBES)
    probes = np.r_[spread, np.argpartition(errors, -2)[-2:]]
    nearest, gaps = vq(shape[probes], expected, check_finite=False)
    share = np.sum(gaps[:-2] ** 2) / (errors[spread].sum() + _NEGLIGIBLE**2)
    # In a dense cloud any place is near some landmark, so they must also move far.
    jumps = len(shape) * (errors @ errors) > 1.2 * errors.sum()
    if errors.sum() > _FAR * ordinary + _NEGLIGIBLE and share < 0.1 and jumps:
        return True
    after_swap = gaps**2 + np.sum((shape[nearest] - expected[probes]) ** 2, axis=1)
    is_swap = after_swap < 0.15 * (errors[probes] + errors[nearest])
    stands_out = errors[probes] > 3 * _FAR * np.median(errors) + _NEGLIGIBLE
    return bool(np.any(is_swap & stands_out))


def _worst_first(
    badness: Array, flagged: Array, check: Callable[[int], bool]
) -> list[int]:
    """Flag, in place, the rows that fail a check, until several in a row have passed."""
    order, found, n_passed = np.argsort(-badness), [], 0
    for row in order[~flagged[order]]:
        if check(row):
            found.append(row)
            flagged[row], n_passed = True, 0
        elif (n_passed := n_passed + 1) == _PATIENCE:
            break
    return found


def _unlike_the_mean(
    observations: Observations, to_mean: Array, flagged: Array, ordinary: float
) -> None:
    """Flag, in place, the distant shapes that relabelling would bring near the mean."""
    mean = observations.reference

    def check(row: int) -> bool:
        is_far = to_mean[row] > _FAR * ordinary + _NEGLIGIBLE
        return is_far and _is_scrambled(observations.take([row])[0], mean, ordinary)

    _worst_first(to_mean, flagged, check)


def _unlike_their_neighbours(
    observations: Observations, visits: Visits, residuals: Array, flagged: Array
) -> None:
    """Flag, in place, the poor fits that relabelling would bring near the next visits."""

    def check(row: int) -> bool:
        others = np.flatnonzero((visits.codes == visits.codes[row]) & ~flagged)
        others = others[others != row]
        if len(others) < 2:
            return False
        lags = visits.times[others] - visits.times[row]
        nearest = np.lexsort((lags, np.abs(lags)))[:2]
        shape, first, second = observations.take([row, *others[nearest]])
        near, far = lags[nearest]
        share = np.clip(near / (near - far), -1, 1) if near != far else 0.5
        return _is_scrambled(shape, first + share * (second - first), 0.0)

    found = _worst_first(residuals, flagged, check)
    # A sound visit looks wrong beside a swapped one, until that one is set aside.
    flagged[found] = [check(row) for row in found]


def _warn(problems: Array, describe: Callable[[int], str], advice: str = "") -> None:
    if len(rows := np.flatnonzero(problems != "")):
        words = {
            "mirrored": "is mirrored",
            "correspondence": "is out of correspondence",
        }
        listed = enumerate_some(
            f"{describe(row)} {words[problems[row]]}" for row in rows
        )
        message = (
            f"Some shapes look wrong, and were fitted as they are: {listed}.{advice}"
        )
        warnings.warn(message, SuspectShapeWarning, stacklevel=4)


def screen_newcomers(observations: Observations, visits: Visits) -> None:
    """Warn of later shapes that are mirrored or scrambled against the learned mean."""
    if observations.reference is None:
        return
    proper, best = _chords_to(observations, observations.reference)
    mirrored = proper > _FAR * best + _NEGLIGIBLE
    flagged = mirrored.copy()
    # A few shapes tell nothing of what is ordinary, so only gross distances count.
    _unlike_the_mean(observations, proper, flagged, ordinary=0.1)
    problems = np.where(mirrored, "mirrored", np.where(flagged, "correspondence", ""))
    _warn(problems, visits.describe)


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
        mirrored = _mirrored(observations, to_mean)
        flagged = mirrored.copy()
        _unlike_the_mean(observations, to_mean, flagged, float(np.median(to_mean)))
        if residuals is not None:
            _unlike_their_neighbours(observations, visits, residuals, flagged)
        problems[flagged], problems[mirrored] = "correspondence", "mirrored"
    rows = np.flatnonzero(problems != "")
    _warn(problems, describe or visits.describe, " See suspect_shapes_.")
    suspects = visits.to_frame().iloc[rows].assign(problem=problems[rows])
    return suspects.rename_axis("row")
