"""What each command asks of the library. ``given`` holds only the options that were typed."""

import sys
from collections.abc import Iterable
from dataclasses import fields, replace
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.positive_reals import PositiveReals

from geomstats_hgpm import io
from geomstats_hgpm._text import enumerate_some, quote
from geomstats_hgpm.datasets import make_ventricles
from geomstats_hgpm.geometry.logistic import LogisticSpace
from geomstats_hgpm.geometry.shape_spaces import KendallShapeSpace, ProcrustesShapeSpace
from geomstats_hgpm.io.files import check_size
from geomstats_hgpm.io.tables.cohort import MAX_POINTS_BYTES
from geomstats_hgpm.learning.hierarchical.model import (
    HierarchicalGeodesicPolynomialModel,
)
from geomstats_hgpm.learning.time_shift.model import TimeShiftModel
from geomstats_hgpm.visualization.results.folder import check_folder
from geomstats_hgpm.visualization.results.predictions import SavedResults
from geomstats_hgpm.visualization.results.study import Options, observations
from geomstats_hgpm.visualization.results.writing import check_results, write_results

Given = dict[str, Any]

_SHAPE_SPACES = {"procrustes": ProcrustesShapeSpace, "kendall": KendallShapeSpace}
_MOST_PRINTED_ROWS = 200


def demo(given: Given) -> None:
    """Fit simulated ventricles as the paper fits real ones."""
    _check_output(given)
    cohort = make_ventricles(random_state=given.get("random_state", 0))
    model = HierarchicalGeodesicPolynomialModel(
        ProcrustesShapeSpace(*cohort.points.shape[1:]),
        degree=3,
        covariates=["TRS", "RVF"],
        covariate_degree=2,
        include_size=True,
        n_jobs=given.get("n_jobs"),
    )
    description = (
        "Simulated right ventricles, graded by regurgitation (TRS) and function (RVF)."
    )
    _print(f"{description}\n")
    _fit_and_write(model, cohort, given, description)


def fit(given: Given) -> None:
    """Fit the hierarchical model to a table."""
    _check_output(given)
    cohort = _open(given["table"], given)
    space = _space(
        given, cohort, "logistic" if {"low", "high"} & set(given) else "euclidean"
    )
    kind = HierarchicalGeodesicPolynomialModel
    model = kind(space, **_model_settings(kind, given, cohort.table))
    model.check(cohort.table)
    _fit_and_write(model, _load(cohort, given), given, Path(given["table"]).name)


def time_shift(given: Given) -> None:
    """Fit the time-shift model to a table."""
    _check_output(given)
    cohort = _open(given["table"], given)
    settings: Given = {"n_sources": "auto"} | _model_settings(
        TimeShiftModel, given, cohort.table
    )
    model = TimeShiftModel(_space(given, cohort, "logistic"), **settings)
    model.check(cohort.table)
    _fit_and_write(model, _load(cohort, given), given, Path(given["table"]).name)


def predict(given: Given) -> None:
    """Predict the rows of a table, or of the options."""
    if ("table" in given) == ("times" in given):
        raise ValueError("Say when to predict with either a TABLE or --times.")
    if "out" in given:
        check_folder(given["out"], given.get("overwrite", False))
    saved = SavedResults.load(given["model"])
    # A table like the fitted one may have a column called time that was not the time.
    given = (
        _pick(saved.extras.get("settings", {}), ["--subject", "--time"], strip="-")
        | given
    )
    if "table" in given:
        rows = io.read_table(
            given["table"], **_pick(given, signature(io.read_table).parameters)
        )
    else:
        rows = pd.DataFrame({"time": given["times"]})
    for word, *values in given.get("set", []):
        name = io.find_column(["subject", *saved.covariates], word)
        if not values or name in rows:
            raise ValueError(
                f"--set {word} needs values, and no such column in the table."
            )
        typed = values if name == "subject" else [_typed(value) for value in values]
        rows = pd.DataFrame({name: typed}).merge(rows, how="cross")
    if "personalize" in given:
        scores = {"scores": saved.score_names} if saved.score_names else {}
        saved = saved.personalize(
            _load(_open(given["personalize"], scores | given), given)
        )
    predictions = saved.predict(rows, **_pick(given, ["level", "confidence"]))
    if "out" in given:
        path = predictions.write(given["out"], **_pick(given, ["overwrite"]))
        _print(f"Predictions: {path}")
        return
    _print(predictions.table.head(_MOST_PRINTED_ROWS).to_string(index=False))
    if (n_more := len(predictions.table) - _MOST_PRINTED_ROWS) > 0:
        _print(f"... and {n_more} more rows. Write them all with --out.")


COMMANDS = {"demo": demo, "fit": fit, "time-shift": time_shift, "predict": predict}


def _pick(given: Given, names: Iterable[str], strip: str = "") -> Given:
    return {name.lstrip(strip): given[name] for name in names if name in given}


def _print(text: Any) -> None:
    # A console that cannot show R² must not lose a finished fit.
    encoding = sys.stdout.encoding or "utf-8"
    print(str(text).encode(encoding, "replace").decode(encoding), flush=True)


def _say(given: Given, text: str) -> None:
    if "quiet" not in given:
        print(text, file=sys.stderr, flush=True)


def _typed(text: str) -> Any:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    number = pd.to_numeric(text, errors="coerce")
    return text if pd.isna(number) else number


def _output_settings(given: Given) -> Given:
    names = ["overwrite", *(field.name for field in fields(Options))]
    return _pick(given, names) | {"progress": "quiet" not in given}


def _check_output(given: Given) -> None:
    settings = _output_settings(given)
    if "out" in given:
        check_results(given["out"], **settings)
    elif idle := sorted(set(settings) - {"progress", "n_jobs", "random_state"}):
        raise ValueError(f"--{idle[0].replace('_', '-')} has no effect without --out.")


def _open(path: str, given: Given) -> io.Cohort:
    """Read a table and choose its rows, but leave its meshes on disk."""
    settings = _pick(given, signature(io.read_cohort).parameters)
    named = [*given.get("covariates", []), *given.get("tangent_covariates", [])]
    named += [word for word, *_ in given.get("where", [])]
    settings |= {"lazy": True, "covariates": named}
    cohort = io.read_cohort(path, **settings)
    for word, *values in given.get("where", []):
        column = cohort.table[io.find_column(cohort.table, word)]
        wanted = (
            [_typed(text) for text in values] if column.dtype.kind in "biuf" else values
        )
        for value in wanted or [""]:
            if not (column == value).any():
                known = enumerate_some(map(quote, column.unique()), limit=10)
                raise ValueError(
                    f"No row has {column.name} {quote(value)}. There are {known}."
                )
        cohort = _take(cohort, np.flatnonzero(column.isin(wanted)))
    names = [
        io.find_column(cohort.table, word) for word in given.get("categorical", [])
    ]
    return replace(cohort, table=cohort.table.astype(dict.fromkeys(names, "category")))


def _take(cohort: io.Cohort, rows: np.ndarray) -> io.Cohort:
    table, points = cohort.table.iloc[rows].reset_index(drop=True), cohort.points
    if not isinstance(points, io.ShapeFiles):
        return replace(cohort, table=table, points=points[rows])
    files = tuple(points.files[row] for row in rows)
    specimens = tuple(points.specimens[row] for row in rows)
    points = replace(points, files=files, specimens=specimens, rows=points.rows[rows])
    return replace(cohort, table=table, points=points)


def _load(cohort: io.Cohort, given: Given) -> io.Cohort:
    files = cohort.points
    if "lazy" in given or not isinstance(files, io.ShapeFiles):
        return cohort
    size = files.dtype.itemsize * int(np.prod(files.shape))
    check_size(size, MAX_POINTS_BYTES, "Keep the shapes on disk with --lazy.")
    return replace(
        cohort, points=files.read(np.arange(len(files)), "quiet" not in given)
    )


def _space(given: Given, cohort: io.Cohort, for_scores: str) -> Any:
    shape = cohort.points.shape[1:]
    has_shapes, bounds = len(shape) == 2, _pick(given, ["low", "high"])
    name = given.get("space", "procrustes" if has_shapes else for_scores)
    if (name in _SHAPE_SPACES) != has_shapes:
        held = "shapes" if has_shapes else "scores"
        raise ValueError(f"The table holds {held}, which --space {name} does not take.")
    if bounds and name != "logistic":
        raise ValueError(
            f"--low and --high bound logistic scores, but the space is {name}."
        )
    if has_shapes:
        return _SHAPE_SPACES[name](*shape)
    if name == "logistic":
        return LogisticSpace(
            shape[0], **{end: np.squeeze(at).tolist() for end, at in bounds.items()}
        )
    if name == "positive" and shape != (1,):
        raise ValueError(f"--space positive takes one score, not {shape[0]}.")
    return PositiveReals() if name == "positive" else Euclidean(shape[0])


def _model_settings(kind: type, given: Given, table: pd.DataFrame) -> Given:
    # The reader has renamed the subject and time columns.
    settings = _pick(
        given, set(signature(kind).parameters) - {"space", "subject", "time"}
    )
    for key in {"covariates", "tangent_covariates"} & set(settings):
        settings[key] = [io.find_column(table, word) for word in settings[key]]
    used = [*settings.get("covariates", []), *settings.get("tangent_covariates", [])]
    graded = {
        io.find_column(table, word): words for word, *words in given.get("ordinal", [])
    }
    for word in [*graded, *given.get("categorical", [])]:
        if (name := io.find_column(table, word)) not in used:
            raise ValueError(f"{name!r} is not a covariate. Add it to --covariates.")
    if graded:
        settings["ordinal"] = {
            name: _grades(table[name], words) for name, words in graded.items()
        }
    return settings


def _grades(column: pd.Series, words: list[str]) -> dict[Any, float]:
    pairs = [(word, str(rank)) for rank, word in enumerate(words)]
    if any("=" in word for word in words) and not column.isin(words).any():
        pairs = [word.rpartition("=")[::2] for word in words]
    if len(pairs) < 2 or any(isinstance(_typed(number), str) for _, number in pairs):
        raise ValueError(
            f"After --ordinal {column.name}, list its grades from low to high, or give "
            "every one as GRADE=NUMBER."
        )
    as_cell = _typed if column.dtype.kind in "biuf" else str
    return {as_cell(grade): float(number) for grade, number in pairs}


def _fit_and_write(
    model: Any, cohort: io.Cohort, given: Given, description: str
) -> None:
    _say(given, f"Fitting {len(cohort.table)} observations ...")
    _print(model.fit(cohort.table, observations(cohort)).summary())
    if "out" not in given:
        return
    _say(given, "Testing, drawing and writing ...")
    columns = {
        f"--{name}": word for name, word in _pick(given, ["subject", "time"]).items()
    }
    report = write_results(
        given["out"],
        model,
        cohort,
        description=description,
        settings={"command": given["command_line"], **columns},
        **_output_settings(given),
    )
    _print(f"\nReport: {report}")
