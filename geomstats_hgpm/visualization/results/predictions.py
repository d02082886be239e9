"""Predictions of a saved model, as a table and as meshes."""

from collections.abc import Mapping, Sequence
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
from geomstats_hgpm.io.specification import parse_value
from geomstats_hgpm.io.tables.columns import candidates
from geomstats_hgpm.learning.cohort_model import CohortModel
from geomstats_hgpm.learning.time_shift.model import TimeShiftModel
from geomstats_hgpm.visualization.results.folder import staged
from geomstats_hgpm.visualization.results.study import observations
from geomstats_hgpm.visualization.results.writing import MODEL_FILE

_IMPERSONAL = ("faces", "names", "placement")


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
        """Write ``predictions.csv``, and for shapes a mesh a row with a table of them.

        Parameters
        ----------
        folder : path
        overwrite : bool
            Whether the folder may hold files. Earlier predictions are then replaced.

        Returns
        -------
        table : Path
        """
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

    model: CohortModel
    extras: Mapping[str, Any]

    @classmethod
    def load(cls, path: PathLike) -> "SavedResults":
        """Load a model.

        Parameters
        ----------
        path : path
            A folder of results, or a file of `save_model`.

        Returns
        -------
        saved : SavedResults
        """
        path = Path(path, MODEL_FILE) if Path(path).is_dir() else Path(path)
        model = io.load_model(path)
        if not isinstance(model, CohortModel):
            raise ValueError(
                f"{path} holds a {type(model).__name__}, which takes no table. Use "
                "load_model in Python."
            )
        return cls(model, io.load_extras(path))

    def save(self, path: PathLike, *, overwrite: bool = False) -> Path:
        """Save the model with its extras.

        Parameters
        ----------
        path : path
        overwrite : bool

        Returns
        -------
        path : Path
        """
        io.save_model(self.model, path, extras=self.extras, overwrite=overwrite)
        return Path(path)

    def without_subjects(self) -> "SavedResults":
        """Remove every person, and the command line, which may name some.

        Returns
        -------
        saved : SavedResults
            Of the extras, it keeps only those that describe the points and the columns.
        """
        extras = {key: self.extras[key] for key in _IMPERSONAL if key in self.extras}
        return SavedResults(
            self.model.without_subjects(), extras | {"settings": self._typed_columns}
        )

    @property
    def _typed_columns(self) -> dict[str, str]:
        settings = self.extras.get("settings", {})
        return {
            key: settings[key] for key in ("--subject", "--time") if key in settings
        }

    @property
    def reading(self) -> dict[str, Any]:
        """The keywords of `read_cohort` for a table like the fitted one.

        Such a table may have a column called time that was not the time.
        """
        columns = {key[2:]: name for key, name in self._typed_columns.items()}
        return columns | {
            "scores": self.score_names or None,
            "cross_sectional": None
            in (self.model.columns.subject, self.model.columns.time),
        }

    def rows(
        self,
        table: pd.DataFrame | None = None,
        times: Sequence[float] | None = None,
        values: Sequence[Sequence[str]] = (),
    ) -> pd.DataFrame:
        """List every combination of some rows or times with some typed values.

        Parameters
        ----------
        table : DataFrame, optional
        times : sequence of float, optional
            Instead of a table.
        values : sequence of sequences of str
            Each has the name of a covariate or "subject", and then its values.

        Returns
        -------
        rows : DataFrame
            For `predict`.
        """
        if self.model.columns.time is None:
            if times is not None:
                raise ValueError("The model has no time, so leave out --times.")
            table = pd.DataFrame(index=[0]) if table is None else table
        if (table is None) == (times is None):
            raise ValueError("Say when to predict with either a TABLE or --times.")
        rows = pd.DataFrame({"time": times}) if table is None else table
        for word, *texts in values:
            name = io.find_column(["subject", *self.covariates], word)
            if not texts or name in rows:
                raise ValueError(
                    f"--set {word} needs values, and no such column in the table."
                )
            parsed = texts if name == "subject" else list(map(parse_value, texts))
            rows = pd.DataFrame({name: parsed}).merge(rows, how="cross")
        return rows

    @property
    def score_names(self) -> list[str]:
        """The scores, if that is what the model predicts."""
        space = self.model.space
        if not holds_scores(space):
            return []
        names = self.extras.get("names") or getattr(self.model, "score_names_", ())
        return list(names or map(str, range(space.dim)))

    def personalize(self, cohort: io.Cohort) -> "SavedResults":
        """Learn of a cohort's subjects.

        Parameters
        ----------
        cohort : Cohort
            With the fitted landmarks or scores.

        Returns
        -------
        saved : SavedResults
        """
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

        Returns
        -------
        predictions : Predictions
        """
        model, X = self.model, self._renamed(rows.reset_index(drop=True))
        asked = [model.columns.subject, model.columns.time, *self.covariates]
        rows = X[[name for name in dict.fromkeys(asked) if name in X]]
        level = level if model.columns.subject in X else "population"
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
        """The names of the model's covariates, and of its column of clusters."""
        columns = self.model.columns
        cluster = [] if columns.cluster is None else [columns.cluster]
        return [*columns.covariates, *columns.visit_covariates, *cluster]

    def _levels(self, X: pd.DataFrame, level: str) -> Array:
        """Say what each row follows, so that a mistyped subject shows."""
        model = self.model
        if level != "subject":
            return level
        return np.where(
            X[model.columns.subject].isin(model.subjects_), "subject", "population"
        )

    def _renamed(self, table: pd.DataFrame) -> pd.DataFrame:
        """Give a table's columns the names that the model knows them by."""
        roles = {"subject": self.model.columns.subject, "time": self.model.columns.time}
        names = {role: name for role, name in roles.items() if name is not None}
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
