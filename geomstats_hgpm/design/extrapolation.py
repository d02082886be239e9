"""Noticing predictions outside the covariate combinations that were observed."""

import warnings

import numpy as np
import pandas as pd
from scipy.optimize import linprog

from geomstats_hgpm._text import quote
from geomstats_hgpm._typing import Array

_SLACK = 1e-7
# So many corners nearly always suffice, and are tried before all of them.
_OUTERMOST = 300


class ExtrapolationWarning(UserWarning):
    """A prediction is for covariates or times that the data do not support."""


def first_outside(observed: Array, asked: Array) -> int | None:
    """Return a row of ``asked`` that lies outside the convex hull of ``observed``.

    A model without its subjects still knows that each variable lay between −1 and 1.
    """
    if not len(observed):
        outside = np.flatnonzero(np.abs(asked).max(axis=1) > 1 + _SLACK)
        return int(outside[0]) if len(outside) else None
    center, corners = observed.mean(axis=0), np.unique(observed, axis=0)
    is_new = ~pd.DataFrame(np.vstack([corners, asked])).duplicated().to_numpy()
    # The farthest go first: they are the likeliest to end the search.
    left = np.argsort(-np.sum((asked - center) ** 2, axis=1))
    left = left[is_new[len(corners) :][left]]
    # Preferring far corners gives a large simplex, which holds many of the other rows too.
    costs = -np.sum((corners - center) ** 2, axis=1)
    corners = np.vstack([corners.T, np.ones(len(corners))])[:, costs.argsort()]
    costs.sort()
    targets = np.column_stack([asked, np.ones(len(asked))])
    while len(left):
        for count in (_OUTERMOST, len(costs)):
            some = corners[:, :count]
            mixture = linprog(costs[:count], A_eq=some, b_eq=targets[left[0]])
            if mixture.success:
                break
        else:
            return int(left[0])
        left, simplex = left[1:], some[:, mixture.x > 0]
        others = np.linalg.pinv(simplex) @ targets[left].T
        misses = np.abs(simplex @ others - targets[left].T).max(axis=0)
        left = left[(others.min(axis=0) < -_SLACK) | (misses > _SLACK)]
    return None


def warn_if_outside(observed: Array, asked: Array, table: pd.DataFrame) -> None:
    """Warn if any row of ``table``, encoded as ``asked``, is an extrapolation."""
    if asked.size and (row := first_outside(observed, asked)) is not None:
        profile = ", ".join(f"{name}={quote(table[name].iloc[row])}" for name in table)
        warnings.warn(
            f"The covariates {profile} lie outside the observed combinations. The "
            "prediction there is an extrapolation, and may be no feasible shape.",
            ExtrapolationWarning,
            stacklevel=6,
        )
