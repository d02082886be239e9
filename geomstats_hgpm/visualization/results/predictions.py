"""Predictions of a saved model, as a table and as meshes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geomstats_hgpm import io
from geomstats_hgpm._text import enumerate_some, quote
from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.charts import holds_scores
from geomstats_hgpm.geometry.dispatch import geometry_of
from geomstats_hgpm.io.files import PathLike
from geomstats_hgpm.io.tables.columns import candidates
from geomstats_hgpm.learning.hierarchical.model import (
    HierarchicalGeodesicPolynomialModel,
)
from geomstats_hgpm.learning.time_shift.model import TimeShiftModel
from geomstats_hgpm.visualization.results.folder import staged
from geomstats_hgpm.visualization.results.study import observations
from geomstats_hgpm.visualization.results.writing import MODEL_FILE


@dataclass(frozen=True, eq=False)
class Predictions:
    """Predicted points, beside the rows that asked for them.

    Attributes
    ----------
    table : DataFrame
        A row for each asked row; for shapes, one for each of its landmarks.
    rows : DataFrame
    shapes : array, shape=[n, k_landmarks, ambient_dim], or None
    faces : array of int, or None
    """

    table: pd.DataFrame
    rows: pd.DataFrame
    shapes: Array = None
    faces: Array = None

    def write(self, folder: PathLike, *, overwrite: bool = False) -> Path:
        """Write ``predictions.csv``, and for shapes a mesh a row with a table of them."""
        with staged(folder, "predictions", overwrite) as draft:
            io.write_table(draft / "predictions.csv", self.table)
            if self.shapes is not None:
                names = [
                    f"predicted/row_{row + 1:04}.vtk" for row in range(len(self.rows))
                ]
                for name, shape in zip(names, self.shapes, strict=True):
                    io.write_mesh(draft / name, shape, self.faces)
                io.write_table(
                    draft / "predicted.csv", self.rows.assign(filename=names)
                )
        return Path(folder, "predictions.csv")


@dataclass(frozen=True, eq=False)
class SavedResults:
    """A cohort model from a file, with what `write_results` kept beside it."""

    model: Any
    extras: Mapping[str, Any]

    @classmethod
    def load(cls, path: PathLike) -> "SavedResults":
        """Load from a folder of results, or from a file of `save_model`."""
        path = Path(path, MODEL_FILE) if Path(path).is_dir() else Path(path)
        model = io.load_model(path)
        if not isinstance(model, HierarchicalGeodesicPolynomialModel | TimeShiftModel):
            raise ValueError(
                f"{path} holds a {type(model).__name__}, which takes no table. Use "
                "load_model in Python."
            )
        return cls(model, io.load_extras(path))

    @property
    def score_names(self) -> list[str]:
        """The scores, if that is what the model predicts."""
        space = self.model.space
        if not holds_scores(space):
            return []
        names = self.extras.get("names") or getattr(self.model, "score_names_", ())
        return list(names or map(str, range(space.dim)))

    def personalize(self, cohort: io.Cohort) -> "SavedResults":
        """Return results that also know a cohort's subjects."""
        known = self.extras.get("names")
        if known and cohort.names and tuple(known) != tuple(cohort.names):
            raise ValueError(
                f"The model was fitted to {enumerate_some(map(quote, known))}, in that "
                f"order, but these visits have {enumerate_some(map(quote, cohort.names))}."
            )
        model = self.model.personalize(
            self._renamed(cohort.table), observations(cohort)
        )
        return replace(self, model=model)

    def predict(
        self, rows: pd.DataFrame, level: str = "subject", confidence: float = 0.95
    ) -> Predictions:
        """Predict each row; a time-shift model's scores also get prediction intervals.

        Parameters
        ----------
        rows : DataFrame
            With ``time``, and ``subject`` or the covariates.
        level : {"subject", "population"}
        confidence : float
        """
        model, X = self.model, self._renamed(rows.reset_index(drop=True))
        asked = [model.subject, model.time, *self.covariates]
        rows = X[[name for name in dict.fromkeys(asked) if name in X]]
        level = level if model.subject in X else "population"
        rows = rows.assign(prediction_level=self._levels(X, level))
        if isinstance(model, TimeShiftModel) and self.score_names:
            found = model.forecast(X, confidence, level)
            parts = {"": found.mean, "_lower": found.lower, "_upper": found.upper}
        else:
            parts = {"": model.predict(X, level)}
        if geometry_of(model.space).takes_raw_shapes:
            return self._of_shapes(rows, parts[""])
        names = self.score_names or [
            "y" + "_".join(map(str, place)) for place in np.ndindex(model.space.shape)
        ]
        columns = {
            name + suffix: np.reshape(values, (len(X), -1))[:, place]
            for place, name in enumerate(names)
            for suffix, values in parts.items()
        }
        return Predictions(pd.concat([rows, pd.DataFrame(columns)], axis=1), rows)

    @property
    def covariates(self) -> list[Any]:
        """The names of the model's covariates."""
        return list(self.model.columns.covariates)

    def _levels(self, X: pd.DataFrame, level: str) -> Array:
        """Say what each row follows, so that a mistyped subject shows."""
        model = self.model
        if level != "subject":
            return level
        return np.where(X[model.subject].isin(model.subjects_), "subject", "population")

    def _renamed(self, table: pd.DataFrame) -> pd.DataFrame:
        """Give a table's columns the names that the model knows them by."""
        names = {"subject": self.model.subject, "time": self.model.time}
        for name in self.covariates:
            for found in candidates(list(table.columns), str(name))[:1]:
                names[found] = name
        return table.rename(columns=names)

    def _of_shapes(self, rows: pd.DataFrame, shapes: Array) -> Predictions:
        if (placement := self.extras.get("placement")) is not None:
            shapes = shapes @ placement
        n_rows, k_landmarks, dim = shapes.shape
        names = self.extras.get("names") or range(1, k_landmarks + 1)
        table = rows.loc[rows.index.repeat(k_landmarks)].reset_index(drop=True)
        table["landmark"] = np.tile(names, n_rows)
        table[list("xyz"[:dim])] = shapes.reshape(-1, dim)
        return Predictions(table, rows, shapes, self.extras.get("faces"))
