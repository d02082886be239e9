"""A cohort: a table of visits, and a point for each."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from geomstats_hgpm._typing import Array


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """Observations of many subjects over time: ``model.fit(table, points)``.

    Attributes
    ----------
    table : DataFrame
        One row per observation: ``subject``, ``time`` and the covariates.
    points : array, shape=[n_observations, ...]
        Landmarks or vertices, shape=[n, k_landmarks, ambient_dim], or scores,
        shape=[n, n_scores].
    faces : array of int, shape=[n_faces, 3], or None
        The triangles that all meshes share.
    names : tuple of str, or None
        The names of the landmarks or scores, where the files give them.
    """

    table: pd.DataFrame
    points: Array
    faces: np.ndarray | None = None
    names: tuple[str, ...] | None = None

    def __repr__(self) -> str:
        faces = "" if self.faces is None else f", {len(self.faces)} faces"
        return (
            f"<{type(self).__name__}: {self.table['subject'].nunique()} subjects, "
            f"points of shape {self.points.shape}{faces}, "
            f"columns {list(self.table.columns)}>"
        )
