"""A cohort, and the reader of a user's files."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geomstats_hgpm.data.cohort import Cohort
from geomstats_hgpm.io.files import GIB, PathLike, located
from geomstats_hgpm.io.shapes.files import Layout, ShapeFiles, read_shape, resolve
from geomstats_hgpm.io.tables.columns import (
    candidates,
    find_column,
    find_role,
    listed,
    wide_coordinates,
)
from geomstats_hgpm.io.tables.cross_sections import check_cross_section
from geomstats_hgpm.io.tables.long import gather
from geomstats_hgpm.io.tables.sheets import UNNAMED
from geomstats_hgpm.io.tables.table import Dialect, ParsedTable, load_table
from geomstats_hgpm.io.tables.values import (
    as_labels,
    as_names,
    as_numbers,
    holds_numbers,
    refuse_cells,
)

MAX_POINTS_BYTES = 16 * GIB


def read_cohort(
    path: PathLike,
    *,
    subject: str | None = None,
    time: str | None = None,
    file: str | None = None,
    landmark: str | None = None,
    coordinates: Sequence[Any] | None = None,
    scores: str | Sequence[str] | None = None,
    covariates: Sequence[str] = (),
    cross_sectional: bool = False,
    where: Mapping[str, Any] | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str = "utf-8-sig",
    allow_missing: bool = False,
    check_order: bool = True,
    lazy: bool = False,
    progress: bool = False,
) -> Cohort:
    """Read a table of shape files, of landmarks or of scores.

    Beside its subject and time columns, a table has one of:

    - ``filename``: a mesh or landmark file, relative to the table;
    - ``landmark, x, y[, z]``: one row for each landmark;
    - ``x1, y1, x2, y2, ...`` or ``nose_x, nose_y, ...``: one row for each shape;
    - scores: the columns in ``scores``, or all numeric ones beside ``ID, TIME``.

    Parameters
    ----------
    path : path
        A .csv, .tsv or .xlsx file.
    subject, time, file, landmark : str, optional
        Columns whose names are not the usual ones. Case and spacing do not matter.
    coordinates : list, optional
        The coordinate columns: ``["u", "v"]`` beside a landmark column, or
        ``[["u1", "v1"], ["u2", "v2"], ...]`` with one row for each shape.
    scores : str or list of str, optional
        The score columns. An empty cell becomes NaN.
    covariates : list of str
        Numeric columns that are not scores, where ``scores`` is not given.
    cross_sectional : bool
        The table may lack a time column, a subject column or both, and the cohort's
        table then lacks them too. Not needed where each subject is named once and no
        column could be a time.
    where : dict, optional
        Read only the rows with this value, or one of these values, in each column:
        ``{"speed": 2.5, "site": ["Oslo", "Lyon"]}``.
    sheet : str, optional
        Needed where several sheets of a workbook hold a table.
    decimal : {".", ","}, optional
        Needed where the numbers leave it in doubt.
    date_format : str, optional
        Such as ``"%d/%m/%Y"``; needed where the dates leave it in doubt. Dates become
        calendar years in ``time``, and are kept in ``date``.
    encoding : str
    allow_missing : bool
        Give NaN for a missing landmark, to be estimated before fitting.
    check_order : bool
        Refuse a file whose faces or labels show that its points are in another order.
    lazy : bool
        Read shape files only as ``points`` is indexed.
    progress : bool
        Show a progress bar when reading the files takes a while.

    Returns
    -------
    cohort : Cohort
        Observations are in the order of the file.
    """
    if (
        sum(choice is not None for choice in (file, scores, coordinates or landmark))
        > 1
    ):
        raise ValueError("Give only one of file, scores, and landmark or coordinates.")
    names = {"subject": subject, "time": time}
    if scores is None and file is None:
        names["landmark"] = landmark
    if scores is None and landmark is None and coordinates is None:
        names |= {"file": file, "specimen": None}
    dialect = Dialect(sheet, decimal, date_format, encoding)
    with located(path):
        required = [] if cross_sectional else ["subject"]
        table = load_table(Path(path), names, required, dialect)
        if "time" not in table.roles and not cross_sectional:
            check_cross_section(table)
        if isinstance(where, list):
            where = {word: values for word, *values in where}
        table = table.where(where or {})
        if scores is not None:
            return _from_scores(table, [scores] if isinstance(scores, str) else scores)
        if file is None:
            cohort = _from_cells(table, coordinates, covariates, allow_missing)
            if cohort is not None:
                return cohort
        visits = table.visits().reset_index(drop=True)
        files, faces = _list_files(Path(path), table, check_order, allow_missing)
    points = files if lazy else files.load(progress)
    return Cohort(visits, points, faces, files.layout.names)


def read_table(
    path: PathLike,
    *,
    subject: str | None = None,
    time: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str = "utf-8-sig",
    cross_sectional: bool = False,
) -> pd.DataFrame:
    """Read a table of times and covariates at which to predict.

    Parameters
    ----------
    path, subject, time, sheet, decimal, date_format, encoding, cross_sectional
        As for `read_cohort`, but the subject column may always be absent.

    Returns
    -------
    table : DataFrame
        With ``subject``, ``time`` and the other columns, in the order of the file.
    """
    dialect = Dialect(sheet, decimal, date_format, encoding)
    with located(path):
        names = {"subject": subject, "time": time}
        table = load_table(
            Path(path), names, [] if cross_sectional else ["time"], dialect
        )
        return table.visits().reset_index(drop=True)


def _from_cells(
    table: ParsedTable,
    coordinates: Sequence[Any] | None,
    covariates: Sequence[str],
    allow_missing: bool,
) -> Cohort | None:
    """Read the points that the table itself holds; None, if it lists files."""
    others = table.others
    if coordinates is not None:
        return _from_named_coordinates(table, coordinates, allow_missing)
    axes = [name for axis in "xyz" if (name := find_role(others, axis, None))]
    if "landmark" in table.roles and len(axes) > 1:
        return _from_long(table, axes, allow_missing)
    landmarks = wide_coordinates(others)
    # One or two points beside a file, such as apex_x and apex_y, are covariates.
    if "file" in table.roles and len(landmarks) < 3:
        return None
    if landmarks:
        return _from_wide(table, landmarks, allow_missing)
    if table.roles.get("subject", "").upper() == "ID" and len(axes) < 2:
        kept = [
            UNNAMED,
            *(name for word in covariates for name in candidates(others, word)),
        ]
        free = table.cells[[name for name in others if name not in kept]]
        scores = [name for name in free if holds_numbers(free[name], table.decimal)]
        if empty := [name for name in free if free[name].isna().all()]:
            warnings.warn(
                f"Column {listed(empty)} is empty, so it is no score. If it holds "
                "formulas, open and save the workbook to compute them.",
                stacklevel=3,
            )
        if scores:
            return _from_scores(table, scores)
    raise ValueError(
        "It has no column of files (filename), and no coordinates (landmark, x, y or "
        "x1, y1, ...). Name the columns with scores=, file=, landmark= or "
        f"coordinates=. The other columns are {listed(others) or 'none'}."
    )


def _from_named_coordinates(
    table: ParsedTable, coordinates: Sequence[Any], allow_missing: bool
) -> Cohort:
    others = table.others
    if all(isinstance(name, str) for name in coordinates):
        if "landmark" in table.roles and len(coordinates) > 1:
            axes = [find_column(others, name) for name in coordinates]
            return _from_long(table, axes, allow_missing)
    elif len({len(names) for names in coordinates}) == 1:
        landmarks = {
            str(number): [find_column(others, name) for name in names]
            for number, names in enumerate(coordinates, 1)
        }
        return _from_wide(table, landmarks, allow_missing)
    raise ValueError(
        "coordinates must be a list of columns beside a landmark column, or one list "
        "of the same length for each landmark."
    )


def _from_long(table: ParsedTable, axes: list[str], allow_missing: bool) -> Cohort:
    labels = as_names(as_labels(table.cells[table.roles["landmark"]]))
    visits = table.visits(used=[table.roles["landmark"], *axes])
    values = _numbers(table, axes, allow_missing)
    visits, points, names = gather(visits, labels, values, allow_missing)
    return Cohort(visits.reset_index(drop=True), points, names=names)


def _from_wide(
    table: ParsedTable, landmarks: dict[str, list[str]], allow_missing: bool
) -> Cohort:
    columns = [name for axes in landmarks.values() for name in axes]
    visits = table.visits(used=columns).reset_index(drop=True)
    values = _numbers(table, columns, allow_missing)
    points = values.reshape(len(visits), len(landmarks), -1)
    return Cohort(visits, points, names=tuple(landmarks))


def _from_scores(table: ParsedTable, scores: Sequence[str]) -> Cohort:
    columns = [find_column(table.others, name) for name in scores]
    if not columns or len(set(columns)) < len(columns):
        raise ValueError(f"scores must name one or more columns once; got {scores}.")
    visits = table.visits(used=columns).reset_index(drop=True)
    values = _numbers(table, columns, allow_missing=True)
    if (is_empty := np.isnan(values).all(axis=0)).any():
        raise ValueError(f"Column {columns[is_empty.argmax()]!r} has no scores.")
    return Cohort(visits, values, names=tuple(columns))


def _numbers(table: ParsedTable, columns: list[str], allow_missing: bool) -> np.ndarray:
    block = table.cells[columns]
    if all(dtype.kind in "iuf" for dtype in block.dtypes):
        values = np.array(block, dtype=float, order="C")
        if np.isfinite(values).all():
            return values
    numbers = [as_numbers(block[name], table.decimal, allow_missing) for name in block]
    return np.stack(numbers, axis=1, dtype=float)


def _list_files(
    path: Path, table: ParsedTable, check_order: bool, allow_missing: bool
) -> tuple[ShapeFiles, np.ndarray | None]:
    """Check that all the files exist, and read the first for its layout and faces."""
    path = path.absolute()
    names = as_labels(table.cells[table.roles["file"]])
    is_absent = ~names.map(lambda name: resolve(path, name).is_file())
    refuse_cells(names, is_absent, f"There is no such file, seen from {path.parent}.")
    specimens: tuple[str | None, ...] = (None,) * len(names)
    if "specimen" in table.roles:
        specimens = tuple(table.cells[table.roles["specimen"]].fillna(""))
    with located(f"row {names.index[0]}"):
        first = read_shape(resolve(path, names.iloc[0]), specimens[0])
    layout = Layout.of(first, names.iloc[0])
    rows = names.index.to_numpy()
    files = ShapeFiles(
        path, tuple(names), specimens, rows, layout, check_order, allow_missing
    )
    return files, first.faces
