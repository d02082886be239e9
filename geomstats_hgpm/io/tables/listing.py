"""A table that lists shape files, as a cohort whose files are yet to be read."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from geomstats_hgpm._text import enumerate_some
from geomstats_hgpm.data.cohort import HAS_SCALE, Cohort
from geomstats_hgpm.io.files import located
from geomstats_hgpm.io.shapes.correspondence import Layout, kept_points
from geomstats_hgpm.io.shapes.files import FileColumn, PointChecks, ShapeFiles, resolve
from geomstats_hgpm.io.shapes.formats import SUFFIXES_OF_MANY, Specimens, read_shapes
from geomstats_hgpm.io.shapes.shape import Shape
from geomstats_hgpm.io.tables.table import ParsedTable
from geomstats_hgpm.io.tables.values import as_labels, refuse_cells


def list_files(
    table: ParsedTable,
    all_rows: pd.DataFrame,
    path: Path | None,
    checks: PointChecks,
    leave_out: Sequence[str | int],
) -> Cohort:
    """Check that all the files exist, and read the first row's for their layout.

    ``all_rows`` also has the rows that the user did not choose. ``path`` is None for a
    DataFrame, whose files are found from the working directory.
    """
    folder = path.absolute().parent if path else Path.cwd()
    visits = table.visits()
    parts, firsts, has_scale = [], [], np.ones(len(visits), dtype=bool)
    for column in table.files:
        names = as_labels(table.cells[column])
        exists = {name: resolve(folder, name).is_file() for name in names.unique()}
        refuse_cells(
            names, ~names.map(exists), f"There is no such file, seen from {folder}."
        )
        specimens, is_scaled = _find_specimens(table, all_rows, column, folder)
        with located(f"row {names.index[0]}, file {names.iloc[0]}"):
            first = read_shapes(resolve(folder, names.iloc[0]))[specimens[0]]
        parts.append(
            FileColumn(
                names.to_numpy(object), specimens, Layout.of(first, names.iloc[0])
            )
        )
        firsts.append(first)
        has_scale &= is_scaled
    if has_scale.any() and not has_scale.all():
        visits[HAS_SCALE] = has_scale
        rows = enumerate_some(map(str, visits.index[~has_scale]))
        warnings.warn(
            f"The specimen of row {rows} has no SCALE while others do, so its size is in "
            f"another unit. A model of size leaves it out; see the column {HAS_SCALE}.",
            stacklevel=2,
        )
    whole = _joined(firsts, table.files)
    labels, faces, kept = whole.names, whole.faces, None
    if len(leave_out):
        labels = labels or _numbered(whole)
        kept = kept_points(labels, leave_out)
        labels, faces = tuple(labels[n] for n in kept), _kept_faces(faces, kept)
    name = str(path.absolute()) if path else "The DataFrame"
    files = ShapeFiles(
        folder, name, visits.index.to_numpy(), tuple(parts), kept, checks
    )
    return Cohort(visits, files, faces, labels, length_unit=whole.unit)


def _find_specimens(
    table: ParsedTable, all_rows: pd.DataFrame, column: str, folder: Path
) -> tuple[np.ndarray, np.ndarray]:
    """Give each row's position in its file, and whether that specimen has a SCALE."""
    files = table.cells[column].astype(str)
    positions, has_scale = (
        np.zeros(len(files), dtype=int),
        np.ones(len(files), dtype=bool),
    )
    if not files.str.lower().str.endswith(SUFFIXES_OF_MANY).any():
        return positions, has_scale
    role = table.roles.get("specimen")
    wanted = (
        table.cells[role].fillna("").to_numpy() if role else np.full(len(files), "")
    )
    asked = all_rows.groupby(column, observed=True)[role].unique() if role else {}
    for name, rows in files.groupby(files.to_numpy(), sort=False).indices.items():
        path = resolve(folder, name)
        if path.suffix.lower() not in SUFFIXES_OF_MANY:
            continue
        with located(f"row {files.index[rows[0]]}, file {name}"):
            shapes = read_shapes(path)
        specimens = Specimens(shapes, path)
        namings = specimens.namings(asked.get(name, ()))
        for row in rows:
            with located(f"row {files.index[row]}, file {name}"):
                positions[row] = specimens.find(wanted[row], namings)
            has_scale[row] = shapes[positions[row]].has_scale
    return positions, has_scale


def _joined(shapes: list[Shape], columns: Sequence[str]) -> Shape:
    """Put the parts of one shape one after another."""
    if len(shapes) == 1:
        return shapes[0]
    dims = {shape.points.shape[1] for shape in shapes}
    units = {shape.unit for shape in shapes} - {None}
    if len(dims) > 1 or len(units) > 1:
        raise ValueError(
            f"The files in {list(columns)} differ in dimension or in unit."
        )
    starts = np.cumsum([0, *(len(shape.points) for shape in shapes[:-1])])
    faces = [
        s.faces + start
        for s, start in zip(shapes, starts, strict=True)
        if s.faces is not None
    ]
    names = None
    if any(shape.names for shape in shapes):
        names = tuple(
            f"{column}: {name}"
            for shape, column in zip(shapes, columns, strict=True)
            for name in shape.names or _numbered(shape)
        )
    points = np.concatenate([shape.points for shape in shapes])
    return Shape(
        points,
        np.concatenate(faces) if faces else None,
        names,
        unit=next(iter(units), None),
    )


def _numbered(shape: Shape) -> tuple[str, ...]:
    return tuple(str(n + 1) for n in range(len(shape.points)))


def _kept_faces(faces: np.ndarray | None, kept: np.ndarray) -> np.ndarray | None:
    if faces is None:
        return None
    whole = faces[np.isin(faces, kept).all(axis=1)]
    return np.searchsorted(kept, whole) if len(whole) else None
