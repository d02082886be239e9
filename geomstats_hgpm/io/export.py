"""Results for other programs: meshes, time series and tables."""

import csv
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from geomstats_hgpm._typing import Array
from geomstats_hgpm.io.files import PathLike, new_file, refuse_existing, safe_names

_SERIES_SUFFIX = ".vtk.series"
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_SIGNED_NUMBER = re.compile(r"[+-]\d*\.?\d+([eE][+-]?\d+)?")


def write_text(path: PathLike, text: str, *, overwrite: bool = False) -> Path:
    """Write UTF-8 text so that the file appears only once it is complete.

    Parameters
    ----------
    path : path
    text : str
    overwrite : bool

    Returns
    -------
    path : Path
    """
    with new_file(Path(path), overwrite) as stream:
        stream.write(text.encode())
    return Path(path)


def write_table(
    path: PathLike, table: pd.DataFrame, *, overwrite: bool = False
) -> Path:
    """Write a CSV file in which no spreadsheet finds a formula.

    Text that starts like a formula gets a leading apostrophe. Numbers keep all their
    digits. The index is written, unless it only counts the rows.

    Parameters
    ----------
    path : path
    table : DataFrame
    overwrite : bool

    Returns
    -------
    path : Path
    """
    is_count = table.index.names == [None] and table.index.dtype.kind == "i"
    if not is_count:
        table = table.reset_index(allow_duplicates=True)
    headers = [
        " ".join(map(str, name)).strip() if isinstance(name, tuple) else name
        for name in table.columns
    ]
    inert = pd.DataFrame(
        {
            position: column if column.dtype.kind in "biufM" else column.map(_as_text)
            for position, (_, column) in enumerate(table.items())
        }
    )
    # Quotes keep a semicolon from starting a new cell where that is the separator,
    # and the byte-order mark makes Excel read UTF-8.
    text = inert.to_csv(
        index=False,
        header=[_as_text(name) for name in headers],
        quoting=csv.QUOTE_NONNUMERIC,
        lineterminator="\n",
    )
    return write_text(path, "\ufeff" + text, overwrite=overwrite)


def write_mesh(
    path: PathLike,
    points: Array,
    faces: Array | None = None,
    arrays: Mapping[str, Array] | None = None,
    *,
    overwrite: bool = False,
) -> Path:
    """Write binary VTK 4.2 polydata, which old and new Slicer and ParaView all open.

    The header states LPS, the coordinate system in which the readers give points.

    Parameters
    ----------
    path : path ending in .vtk
    points : array, shape=[k, 2 or 3]
        Planar points and vectors get a zero third coordinate.
    faces : array of int, shape=[n_faces, n_corners], optional
        Without faces, the points are written as vertices.
    arrays : dict of arrays, shape=[k] or [k, 2 or 3], optional
        Values at the points, such as distances, effects and p-values.
    overwrite : bool

    Returns
    -------
    path : Path
    """
    if Path(path).suffix.lower() != ".vtk":
        raise ValueError(f"A mesh's file name must end in .vtk; got {path}.")
    content = _polydata(np.asarray(points, dtype=float), faces, arrays or {})
    with new_file(Path(path), overwrite) as stream:
        stream.write(content)
    return Path(path)


def write_time_series(
    path: PathLike,
    points: Array,
    times: Array,
    faces: Array | None = None,
    arrays: Mapping[str, Array] | None = None,
    *,
    overwrite: bool = False,
) -> Path:
    """Write ``name.vtk.series`` for ParaView, and its meshes in the folder ``name``.

    Parameters
    ----------
    path : path ending in .vtk.series
    points : array, shape=[n_times, k, 2 or 3]
    times : array, shape=[n_times]
        Increasing.
    faces : array of int, optional
    arrays : dict of arrays, shape=[n_times, k] or [n_times, k, 2 or 3], optional
    overwrite : bool

    Returns
    -------
    path : Path
    """
    path, times, arrays = Path(path), _checked_times(times), arrays or {}
    for name, values in [("points", points), *arrays.items()]:
        if len(values) != len(times):
            raise ValueError(
                f"There are {len(times)} times, but {name!r} has {len(values)} frames."
            )
    meshes = _frame_paths(path, len(times))
    refuse_existing([path, *meshes], overwrite)
    for frame, mesh in enumerate(meshes):
        at_frame = {name: values[frame] for name, values in arrays.items()}
        write_mesh(mesh, points[frame], faces, at_frame, overwrite=overwrite)
    files = [
        {"name": mesh.relative_to(path.parent).as_posix(), "time": time}
        for mesh, time in zip(meshes, times.tolist(), strict=True)
    ]
    index = json.dumps({"file-series-version": "1.0", "files": files}, indent=1)
    return write_text(path, index, overwrite=overwrite)


def write_population_table(
    path: PathLike,
    mesh_paths: Sequence[Sequence[PathLike]],
    times: Array,
    *,
    overwrite: bool = False,
) -> Path:
    """Write the CSV file that ShapePopulationViewer opens as a time series.

    Its header is ``time 0.00,time 1.00,...``, and each row holds the paths of one
    trajectory's meshes, relative to the table so that the folder can be moved.

    Parameters
    ----------
    path : path
    mesh_paths : list of lists of paths, shape=[n_trajectories, n_times]
    times : array, shape=[n_times]
        Increasing.
    overwrite : bool

    Returns
    -------
    path : Path
    """
    times = _checked_times(times)
    if any(len(row) != len(times) for row in mesh_paths):
        raise ValueError(f"Each trajectory needs a mesh at all {len(times)} times.")
    shortest_step = np.diff(times).min(initial=1)
    decimals = max(2, int(np.ceil(-np.log10(shortest_step) - 1e-6)))
    table = pd.DataFrame(
        [[_relative(mesh, Path(path).parent) for mesh in row] for row in mesh_paths],
        columns=[f"time {time:.{decimals}f}" for time in times],
    )
    text = table.to_csv(index=False, lineterminator="\n")
    return write_text(path, text, overwrite=overwrite)


def write_trajectories(
    folder: PathLike,
    trajectories: Mapping[Any, Array],
    times: Array,
    faces: Array | None = None,
    arrays: Mapping[Any, Mapping[str, Array]] | None = None,
    *,
    overwrite: bool = False,
) -> Path:
    """Write a ParaView series for each trajectory, and ``population.csv`` for all.

    Parameters
    ----------
    folder : path
    trajectories : dict of arrays, shape=[n_times, k, 2 or 3]
        By label. Any text will do: file names come from `safe_name`.
    times : array, shape=[n_times]
    faces : array of int, optional
    arrays : dict of dicts of arrays, optional
        By label, as for `write_time_series`. Every mesh also gets ``distance``,
        each point's distance from where it is at the first time.
    overwrite : bool

    Returns
    -------
    table : Path
        The table for ShapePopulationViewer.
    """
    table, arrays = Path(folder, "population.csv"), arrays or {}
    if unknown := [label for label in arrays if label not in trajectories]:
        raise ValueError(f"arrays has {unknown[0]!r}, which is not a trajectory.")
    _, *names = safe_names([table.name, *trajectories])
    series = [Path(folder, name + _SERIES_SUFFIX) for name in names]
    meshes = [_frame_paths(path, len(times)) for path in series]
    refuse_existing([table, *series, *(m for row in meshes for m in row)], overwrite)
    for path, (label, points) in zip(series, trajectories.items(), strict=True):
        distance = np.linalg.norm(np.subtract(points, points[0]), axis=-1)
        values = {"distance": distance, **arrays.get(label, {})}
        write_time_series(path, points, times, faces, values, overwrite=overwrite)
    return write_population_table(table, meshes, times, overwrite=overwrite)


def _as_text(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and _FORMULA.match(cell)
    return f"'{cell}" if is_formula and not _SIGNED_NUMBER.fullmatch(cell) else cell


def _relative(path: PathLike, folder: Path) -> str:
    relative = Path(os.path.relpath(path, folder)).as_posix()
    return f"./{relative}" if _FORMULA.match(relative) else relative


def _checked_times(times: Array) -> np.ndarray:
    times = np.asarray(times, dtype=float)
    if times.ndim != 1 or not (np.isfinite(times).all() and all(np.diff(times) > 0)):
        raise ValueError(f"times must be finite and increasing; got {times}.")
    return times


def _frame_paths(series: Path, n_frames: int) -> list[Path]:
    stem = series.name.removesuffix(_SERIES_SUFFIX)
    if stem in (series.name, ""):
        raise ValueError(f"A series is named like name{_SERIES_SUFFIX}; got {series}.")
    width = max(3, len(str(n_frames - 1)))
    return [series.parent / stem / f"{stem}_{n:0{width}}.vtk" for n in range(n_frames)]


def _polydata(
    points: np.ndarray, faces: Array | None, arrays: Mapping[str, Array]
) -> bytes:
    if points.ndim != 2 or points.shape[1] not in (2, 3):
        raise ValueError(f"points must have shape (k, 2 or 3); got {points.shape}.")
    n_points = len(points)
    cells = np.arange(n_points)[:, None] if faces is None else np.asarray(faces)
    is_table = cells.ndim == 2 and cells.dtype.kind in "iu"
    if not is_table or np.any((cells < 0) | (cells >= n_points)):
        raise ValueError(
            f"faces must have one row a face, of integers from 0 to {n_points - 1}."
        )
    cells = np.insert(cells, 0, cells.shape[1], axis=1)
    kind = "VERTICES" if faces is None else "POLYGONS"
    blocks = [
        b"# vtk DataFile Version 4.2\ngeomstats_hgpm output. SPACE=LPS\n",
        b"BINARY\nDATASET POLYDATA\n",
        _block(f"POINTS {n_points} double", _in_space(points), ">f8"),
        _block(f"{kind} {len(cells)} {cells.size}", cells, ">i4"),
    ]
    if arrays:
        blocks.append(f"POINT_DATA {n_points}\nFIELD data {len(arrays)}\n".encode())
    for name, values in arrays.items():
        if not name or np.shape(values)[:1] != (n_points,):
            raise ValueError(
                f"An array needs a name and a value at each of the {n_points} points; "
                f"{name!r} has shape {np.shape(values)}."
            )
        columns = _in_space(np.reshape(values, (n_points, -1)))
        header = f"{quote(name, safe='')} {columns.shape[1]} {n_points} double"
        blocks.append(_block(header, columns, ">f8"))
    return b"".join(blocks)


def _block(header: str, values: np.ndarray, dtype: str) -> bytes:
    return b"%b\n%b\n" % (header.encode(), values.astype(dtype).tobytes())


def _in_space(vectors: np.ndarray) -> np.ndarray:
    return np.pad(vectors, [(0, 0), (0, 1)]) if vectors.shape[1] == 2 else vectors
