"""Numbers that stand for a missing value, such as -4 or 999, told from measurements."""

from collections import Counter

import numpy as np
import pandas as pd

POINT_CODES = (999, -999, 9999, -9999, 99999, -99999)

_NINES = [99, 999, 9999, 99999, 999999, 99.9, 999.9, 99.99, 999.99, 9999.9]
_OTHERS = [77, 88, 97, 98, 555, 666, 777, 888, 7777, 8888, 9997, 9998, *range(995, 999)]
_FEW_VALUES = 8
_MANY_VALUES = 200
_MOST_CODES = 3
_ROUNDING = 0.8
_SHORT_SCALE = 15
_FEWEST_PIXELS = 20


def is_missing_code(
    values: np.ndarray, subjects: np.ndarray | None = None
) -> np.ndarray:
    """Say which values of one variable look like codes for a missing value.

    Parameters
    ----------
    values : array, shape=[n_values]
        NaN is ignored.
    subjects : array of int, shape=[n_values], optional
        Whose each value is. A negative value is a code only if it lies far below its
        subject's other values, as noise past a floor and a signed scale do not.

    Returns
    -------
    is_code : array of bool, shape=[n_values]
    """
    known = values[np.isfinite(values)]
    distant = _distant_codes(known)
    negative = _negative_codes(known[~np.isin(known, distant)])
    is_code = np.isin(values, [*distant, *negative])
    if subjects is None or not negative:
        return is_code
    others = pd.Series(values).mask(is_code)
    usual = others.groupby(subjects).transform("median").to_numpy()
    gaps = (usual - values)[np.isin(values, negative) & np.isfinite(usual)]
    noise = np.sqrt(others.groupby(subjects).var().median())
    if not len(gaps) or not noise < others.std():  # The subjects tell nothing.
        return is_code
    # The lowest scores of a signed scale lie about two SDs below their subject's others.
    is_unrelated = np.quantile(gaps, 0.75) > (3.5 + 2 / len(gaps)) * max(
        noise, _ROUNDING
    )
    return is_code if is_unrelated else np.isin(values, distant)


def coded_points(points: np.ndarray) -> np.ndarray:
    """Say which points, shape=[..., k, dim], have one code for all their coordinates."""
    first = points[..., 0]
    is_alike = (points == first[..., None]).all(axis=-1)
    is_large, is_skipped = (
        is_alike & np.isin(first, POINT_CODES),
        is_alike & (first == -1),
    )
    if not (is_large | is_skipped).any():
        return is_large
    is_other = ~(is_large | is_skipped)[..., None] & np.isfinite(points)
    low = points.min(axis=-2, where=is_other, initial=np.inf, keepdims=True)
    high = points.max(axis=-2, where=is_other, initial=-np.inf, keepdims=True)
    extent = (high - low).max(axis=-1)
    # A real point may lie at (999, 999), but then among the others.
    is_outside = np.maximum(low - points, points - high).max(axis=-1) > extent / 2
    in_pixels = (low.min(axis=-1) >= 0) & (high.max(axis=-1) > _FEWEST_PIXELS)
    return (is_large & is_outside) | (is_skipped & in_pixels)


def _distant_codes(values: np.ndarray) -> np.ndarray:
    """Find the customary codes that lie far outside all the other values."""
    customary = np.unique(values[np.isin(np.abs(values), _NINES + _OTHERS)])
    others = values[~np.isin(values, customary)]
    if not len(customary) or not len(others):
        return customary[:0]
    # Among scores up to 88, a 99 is real, and so the range grows from the inside out.
    low, high, codes = others.min(), others.max(), []
    are_few = len(np.unique(others)) < _FEW_VALUES
    for value in sorted(customary, key=lambda value: max(low - value, value - high)):
        least_gap = max(high - low, abs(low), abs(high)) * (4 if are_few else 1)
        if abs(value) in _NINES:
            least_gap /= 2
        if max(low - value, value - high) > least_gap or (
            value < 0 <= low and not are_few
        ):
            codes.append(value)
        else:
            low, high = min(low, value), max(high, value)
    return np.array(codes)


def _negative_codes(values: np.ndarray) -> list[float]:
    """Find a few of -1 to -9 that do not continue the scale of the other values."""
    negative, others = np.unique(values[values < 0])[::-1], values[values >= 0]
    if (
        not len(negative)
        or not len(others)
        or (negative % 1).any()
        or negative[-1] < -9
    ):
        return []
    if len(others) < _FEW_VALUES:
        is_apart = others.min() >= max(np.ptp(others), 10)
        return list(negative) if is_apart else []
    if (others % 1).any():
        return list(negative) if len(negative) <= _MOST_CODES else []
    if np.array_equal(-negative, np.unique(others[others > 0])):
        return []
    count = Counter(values.tolist())
    tail = _tail(negative, count)
    apart = list(negative[len(tail) :])
    if len(negative) > _MOST_CODES or (len(tail) > 1 and count[-1] <= 2 * count[0]):
        is_far = len(tail) > 1 and len(apart) == 1 and apart[0] < tail[-1] - 3
        return apart if is_far and count[apart[0]] > 3 else []
    if not apart and count[0] and others.max() <= 2 * len(negative):
        return []
    # A small sample of a signed scale has gaps, but no value stands out in it.
    is_rare = max(count[value] for value in negative) <= max(
        2, min(count[0], count[1]) / 2
    )
    is_near = (
        values.mean() - negative[-1] < 3 * values.std() and len(values) < _MANY_VALUES
    )
    is_close = others.max() <= _SHORT_SCALE and np.diff(-negative, prepend=0).max() <= 2
    return [] if is_rare and is_near and is_close else list(negative)


def _tail(negative: np.ndarray, count: Counter[float]) -> list[float]:
    """Follow the values down from zero. A tail that thins out may skip one."""
    tail = [0.0]
    for value in negative:
        step = tail[-1] - value
        is_rare = count[value] <= max(1, count[tail[-1]] / 5)
        if step > 2 or (step == 2 and not (is_rare and tail[-1] < 0)):
            break
        tail.append(value)
    return tail[1:]
