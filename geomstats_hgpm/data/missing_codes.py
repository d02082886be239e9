"""Numbers that stand for "missing" in a column of whole scores, such as −4 or 999."""

import numpy as np

from geomstats_hgpm._typing import Array

_LONG_CODES = (77, 88, 97, 98, 99, 666, 777, 888, 997, 998, 999, 8888, 9999, 99999)
_LEAST_TOP = 5
_MOST_CODED = 0.4


def is_missing_code(values: Array) -> Array:
    """Mark the usual codes for "missing" that stand apart from a scale of whole scores.

    Parameters
    ----------
    values : ndarray, shape=[n]
        One score, with NaN where it is known to be missing.

    Returns
    -------
    is_code : ndarray of bool, shape=[n]
        Negative numbers that continue the scale, as changes and rounded noise do, are
        no codes.
    """
    known, codes = values[np.isfinite(values)], []
    distinct = np.unique(known)
    is_long = np.isin(np.abs(distinct), _LONG_CODES)
    scale = distinct[~is_long & (distinct >= 0)]
    if len(scale) > 1 and not (distinct % 1).any():
        codes = list(distinct[is_long & (np.abs(distinct) > 2 * scale.max())])
        negative = distinct[(distinct < 0) & ~np.isin(distinct, codes)]
        is_tail = np.isin([0, -1, -2], distinct).all() or negative.min(initial=0) < -9
        if not is_tail and scale.max() >= _LEAST_TOP:
            codes += list(negative)
    is_code = np.isin(values, codes)
    return is_code & (is_code.sum() <= _MOST_CODED * len(known))
