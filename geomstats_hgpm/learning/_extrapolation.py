"""Noticing predictions outside the covariate combinations that were observed."""

import warnings

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from geomstats_hgpm._typing import Array
from geomstats_hgpm.learning._visits import quote

_SLACK = 1e-7


class ExtrapolationWarning(UserWarning):
    """A prediction is for covariates unlike any mixture of the observed ones."""


def first_outside(observed: Array, asked: Array) -> int | None:
    """Return a row of ``asked`` that lies outside the convex hull of ``observed``."""
    corners = np.unique(observed, axis=0)
    corners = np.vstack([corners.T, np.ones(len(corners))])
    targets = np.column_stack([asked, np.ones(len(asked))])
    # The farthest go first: they are the likeliest to end the search.
    left = np.argsort(-np.sum((asked - observed.mean(axis=0)) ** 2, axis=1))
    while len(left):
        shares, miss = nnls(corners, targets[left[0]], maxiter=100 * len(corners))
        if miss > _SLACK:
            return int(left[0])
        # The simplex that holds this row holds many of the others too.
        left, simplex = left[1:], corners[:, shares > 0]
        others = np.linalg.pinv(simplex) @ targets[left].T
        misses = np.abs(simplex @ others - targets[left].T).max(axis=0)
        left = left[(others.min(axis=0) < -_SLACK) | (misses > _SLACK)]
    return None


def warn_if_outside(observed: Array, asked: Array, frame: pd.DataFrame) -> None:
    """Warn if any row of ``frame``, encoded as ``asked``, is an extrapolation."""
    if observed.size and (row := first_outside(observed, asked)) is not None:
        profile = ", ".join(f"{name}={quote(frame[name].iloc[row])}" for name in frame)
        warnings.warn(
            f"The covariates {profile} lie outside the observed combinations. The "
            "prediction there is an extrapolation, and may be no feasible shape.",
            ExtrapolationWarning,
            stacklevel=4,
        )
