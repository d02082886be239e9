"""A cohort: a table of visits, and a point for each."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field

import numpy as np
import pandas as pd

from geomstats_hgpm._typing import Array

HAS_SCALE = "has_scale"
"""The column that tells which shapes have a unit of length, where only some have."""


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
    time_unit, length_unit : str or None
        Of the times and of the coordinates, where they are known.
    units : dict
        Of the scores and covariates, by their names.
    """

    table: pd.DataFrame
    points: Array
    faces: np.ndarray | None = None
    names: tuple[str, ...] | None = None
    _: KW_ONLY
    time_unit: str | None = None
    length_unit: str | None = None
    units: Mapping[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        faces = "" if self.faces is None else f", {len(self.faces)} faces"
        subjects = self.table.get("subject", self.table.index)
        return (
            f"<{type(self).__name__}: {subjects.nunique()} subjects, "
            f"points of shape {self.points.shape}{faces}, "
            f"columns {list(self.table.columns)}>"
        )
