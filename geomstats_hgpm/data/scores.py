"""Scores: points whose coordinates are each measured, or missing, on their own."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from geomstats.geometry.manifold import Manifold

from geomstats_hgpm.data.observations import Observations
from geomstats_hgpm.geometry.dispatch import geometry_of

MAX_SCORES = 200


def observe_scores(
    space: Manifold, y: Any, describe: Callable[[int], str], n_rows: int
) -> Observations:
    """Check scores, which may be missing, and may lie on a bound or just past it."""
    if space.dim > MAX_SCORES:
        raise ValueError(
            f"The model takes at most {MAX_SCORES} scores, not {space.dim}. "
            "Coordinates that share one noise level can go in a Matrices space, of any "
            "size."
        )
    shapes = [(n_rows, space.dim), (n_rows,)][: 2 if space.dim == 1 else 1]
    if np.shape(y) not in shapes:
        raise ValueError(
            f"y must have shape {' or '.join(map(str, shapes))}: a row for each row of "
            f"X and a column for each score of the space. It has shape {np.shape(y)}."
        )
    if np.iscomplexobj(y):
        raise ValueError("y must be real, not complex.")
    given = pd.DataFrame(y)
    scores = given.apply(pd.to_numeric, errors="coerce").to_numpy(
        float, na_value=np.nan
    )
    is_bad = ~np.isfinite(scores) & given.notna().to_numpy()
    if is_bad.any():
        row, column = np.argwhere(is_bad)[0]
        raise ValueError(
            f"The score of {describe(row)} is {given.iat[row, column]!r}. Scores must "
            "be finite numbers, or NaN where they are missing."
        )
    return Observations(geometry_of(space), scores.copy())
