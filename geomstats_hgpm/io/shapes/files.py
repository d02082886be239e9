"""Mesh and landmark files, one at a time or as a lazily read array."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from geomstats_hgpm.io.files import GIB, PathLike, check_size, located
from geomstats_hgpm.io.shapes import landmarks, meshes
from geomstats_hgpm.io.shapes.shape import Shape

MAX_SHAPE_BYTES = GIB
MAX_POINTS_BYTES = 16 * GIB

READERS: dict[str, Callable[[Path], list[Shape]]] = {
    ".vtk": meshes.read_legacy_vtk,
    ".vtp": meshes.read_xml_vtk,
    ".vtu": meshes.read_xml_vtk,
    ".ply": meshes.read_ply,
    ".obj": meshes.read_obj,
    ".fcsv": landmarks.read_fcsv,
    ".json": landmarks.read_markups,
    ".tps": landmarks.read_tps,
    ".particles": landmarks.read_particles,
    ".stl": meshes.refuse_stl,
}


def read_shape(path: PathLike, specimen: str | None = None) -> Shape:
    """Read one mesh or landmark file.

    Parameters
    ----------
    path : path
        .vtk, .vtp, .vtu, .ply, .obj, .fcsv, .mrk.json, .tps or .particles.
    specimen : str, optional
        The ID or IMAGE to take from a TPS file that holds several.

    Returns
    -------
    shape : Shape
        With ``points``, ``faces`` and ``names``.
    """
    with located(path):
        return _select(_read_file(Path(path)), specimen)


@dataclass(frozen=True, eq=False)
class Layout:
    """What the shapes of a cohort must share with the first, to correspond."""

    source: str
    shape: tuple[int, ...]
    face_digests: tuple[bytes, bytes]
    names: tuple[str, ...] | None

    @classmethod
    def of(cls, shape: Shape, source: str) -> "Layout":
        """Describe a shape in a few bytes."""
        digests = _digest(shape.faces), _digest(_in_standard_order(shape.faces))
        return cls(source, shape.points.shape, digests, shape.names)

    def check_count(self, shape: Shape) -> None:
        """Refuse a shape with another number of points."""
        if shape.points.shape != self.shape:
            raise ValueError(
                "It has {} points in {}-D, but {} has {} in {}-D. All shapes need the "
                "same points in the same order.".format(
                    *shape.points.shape, self.source, *self.shape
                )
            )

    def check_order(self, shape: Shape) -> None:
        """Refuse a shape whose faces or labels show its points in another order."""
        exact, standard = self.face_digests
        faces = shape.faces
        if _digest(faces) != exact and _digest(_in_standard_order(faces)) != standard:
            sign = "Its faces differ from"
        elif shape.names != self.names and _are_shuffled(shape.names, self.names):
            sign = "Its labels are in another order than"
        else:
            return
        raise ValueError(
            f"{sign} those of {self.source}, so their points may not correspond, or "
            "one file is cut short. If the points do correspond in order, pass "
            "check_order=False."
        )


@dataclass(frozen=True, eq=False, repr=False)
class ShapeFiles:
    """An array of shapes, shape=[n, k, dim], that reads files as it is indexed.

    It holds only names, so it is cheap to send to other processes.
    ``numpy.asarray`` reads all of it.
    """

    table: Path
    files: tuple[str, ...]
    specimens: tuple[str | None, ...]
    rows: np.ndarray
    layout: Layout
    check_order: bool = True
    allow_missing: bool = False

    dtype = np.dtype(float)
    ndim = 3

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of shapes, of their points and of their coordinates."""
        return (len(self), *self.layout.shape)

    def __len__(self) -> int:
        return len(self.files)

    def __repr__(self) -> str:
        return f"<ShapeFiles of shape {self.shape}, listed in {self.table}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype=dtype)

    def __getitem__(self, key: Any) -> np.ndarray:
        first, *rest = key if isinstance(key, tuple) else (key,)
        if first is None or (first is Ellipsis and rest):
            return self[:][key]
        positions = np.arange(len(self))[first]
        points = self.read(positions.ravel()).reshape(positions.shape + self.shape[1:])
        if any(np.ndim(index) for index in rest) and not isinstance(first, slice):
            raise IndexError("Select the shapes first: points[rows][:, landmarks].")
        return points[(*[slice(None)] * positions.ndim, *rest)]

    def take(self, rows: Any, axis: int = 0) -> "ShapeFiles":
        """Select some shapes, as `numpy.ndarray.take` does, but read no file.

        Parameters
        ----------
        rows : array-like of int, shape=[n_rows]
        axis : int
            Only 0, the axis of the shapes.

        Returns
        -------
        shapes : ShapeFiles, shape=[n_rows, k, dim]
        """
        if axis != 0:
            raise ValueError(f"Shapes on disk are taken along axis 0, not {axis}.")
        positions = np.arange(len(self))[rows]
        return replace(
            self,
            files=tuple(self.files[position] for position in positions),
            specimens=tuple(self.specimens[position] for position in positions),
            rows=self.rows[positions],
        )

    def load(self, progress: bool = False) -> np.ndarray:
        """Read and check all the files, unless their points are past the size limit.

        Parameters
        ----------
        progress : bool
            Show a progress bar if it takes a while.

        Returns
        -------
        points : array, shape=[n, k, dim]
        """
        size = self.dtype.itemsize * int(np.prod(self.shape))
        check_size(size, MAX_POINTS_BYTES, "Keep the shapes on disk with lazy=True.")
        return self.read(np.arange(len(self)), progress)

    def read(self, positions: np.ndarray, progress: bool = False) -> np.ndarray:
        """Read and check the shapes at some positions."""
        points = np.empty((len(positions), *self.layout.shape))
        # Rows are taken file by file, so a file of many specimens is parsed once.
        order = sorted(range(len(points)), key=lambda n: self.files[positions[n]])
        read_file = lru_cache(maxsize=1)(_read_file)
        for index in tqdm(order, "Reading", disable=not progress, delay=1, leave=False):
            position = positions[index]
            name = self.files[position]
            with located(f"{self.table}: row {self.rows[position]}, file {name}"):
                shapes = read_file(resolve(self.table, name))
                points[index] = self._checked(_select(shapes, self.specimens[position]))
        return points

    def _checked(self, shape: Shape) -> np.ndarray:
        self.layout.check_count(shape)
        if self.check_order:
            self.layout.check_order(shape)
        if not self.allow_missing and not np.isfinite(shape.points).all():
            point = np.argmin(np.isfinite(shape.points).all(axis=1))
            raise ValueError(
                f"Point {point + 1} is missing or not finite. Place it, remove the "
                "row, or pass allow_missing=True to get NaN."
            )
        return shape.points


def resolve(table: Path, name: str) -> Path:
    """Find a file from the folder of the table, which may come from Windows."""
    return table.parent / name.replace("\\", "/")


def _read_file(path: Path) -> dict[str | None, list[Shape]]:
    """Read a file's shapes, listed under each alias, and all of them under None."""
    reader = READERS.get(path.suffix.lower())
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    if reader is None:
        known = ", ".join(suffix for suffix in READERS if suffix != ".stl")
        raise ValueError(f"Shapes are read from {known}; convert it to one of them.")
    check_size(path.stat().st_size, MAX_SHAPE_BYTES, "Decimate the mesh.")
    try:
        shapes = reader(path)
    except OSError as error:
        raise ValueError(f"It cannot be opened: {error.strerror}.") from None
    if not len(shapes[0].points):
        raise ValueError("It holds no points.")
    index: dict[str | None, list[Shape]] = {None: shapes}
    for shape in shapes:
        for alias in dict.fromkeys(shape.aliases):
            index.setdefault(alias, []).append(shape)
    return index


def _select(index: dict[str | None, list[Shape]], specimen: str | None) -> Shape:
    shapes = index[None] if len(index[None]) == 1 else index.get(specimen, [])
    if len(shapes) == 1:
        return shapes[0]
    examples = ", ".join(shape.aliases[0] for shape in index[None][:3])
    called = "" if specimen is None else f" called {specimen!r}"
    raise ValueError(
        f"It has {len(shapes)} specimens{called}. In a column named specimen, give "
        f"each row the ID or IMAGE of one ({examples}, ...)."
    )


def _digest(faces: np.ndarray | None) -> bytes:
    if faces is None:
        return b""
    return sha256(np.ascontiguousarray(faces, dtype=np.int32).data).digest()


def _in_standard_order(faces: np.ndarray | None) -> np.ndarray | None:
    return None if faces is None else np.unique(np.sort(faces, axis=1), axis=0)


def _are_shuffled(first: tuple[str, ...] | None, other: tuple[str, ...] | None) -> bool:
    return bool(first and other and sorted(first) == sorted(other))
