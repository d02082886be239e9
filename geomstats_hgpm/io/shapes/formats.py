"""One mesh or landmark file of any format, and the choice of a specimen in it."""

import csv
from collections.abc import Callable, Collection
from pathlib import Path

from geomstats_hgpm.io.files import GIB, PathLike, check_size, kind_of, located
from geomstats_hgpm.io.shapes import meshes, morphometrics, slicer, text
from geomstats_hgpm.io.shapes.shape import Shape

MAX_SHAPE_BYTES = GIB
SUFFIXES_OF_MANY = (".tps", ".nts")

READERS: dict[str, Callable[[Path], list[Shape]]] = {
    ".vtk": meshes.read_legacy_vtk,
    ".vtp": meshes.read_xml_vtk,
    ".vtu": meshes.read_xml_vtk,
    ".ply": meshes.read_ply,
    ".obj": meshes.read_obj,
    ".gii": meshes.read_gifti,
    ".white": meshes.read_freesurfer,
    ".pial": meshes.read_freesurfer,
    ".fcsv": slicer.read_fcsv,
    ".json": slicer.read_markups,
    ".tps": morphometrics.read_tps,
    ".nts": morphometrics.read_nts,
    ".particles": text.read_particles,
    ".lpts": text.read_particles,
    ".wpts": text.read_particles,
    ".csv": text.read_points,
    ".tsv": text.read_points,
    ".txt": text.read_points,
    ".xyz": text.read_points,
    ".stl": meshes.refuse_stl,
}


def read_shape(path: PathLike, specimen: str | None = None) -> Shape:
    """Read one mesh or landmark file.

    Parameters
    ----------
    path : path
        A mesh (VTK, PLY, OBJ, GIFTI, FreeSurfer) or landmarks (3D Slicer, TPS, NTS,
        ShapeWorks, CSV or plain text).
    specimen : str, optional
        The one to take from a TPS or NTS file: its ID or label, or else its IMAGE.

    Returns
    -------
    shape : Shape
        With ``points``, ``faces`` and ``names``.
    """
    with located(path):
        shapes = read_shapes(Path(path))
        specimens = Specimens(shapes, Path(path))
        name = "" if specimen is None else str(specimen)
        return shapes[specimens.find(f"ID={name}" if specimens.has_id(name) else name)]


def read_shapes(path: Path) -> list[Shape]:
    """Read all the shapes of a file."""
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    check_size(path.stat().st_size, MAX_SHAPE_BYTES, "Decimate the mesh.")
    try:
        shapes = _reader(path)(path)
    except OSError as error:
        raise ValueError(f"It cannot be opened: {error.strerror or error}.") from None
    except csv.Error as error:
        raise ValueError(f"It is not a list of points ({error}).") from None
    if not len(shapes[0].points):
        raise ValueError("It holds no points.")
    return shapes


class Specimens:
    """The positions of a file's shapes, by what a table may call them."""

    def __init__(self, shapes: list[Shape], path: Path) -> None:
        self._is_single = len(shapes) == 1
        self._is_unnamed = not any(shape.aliases for shape in shapes)
        self._file_names = path.name, path.stem
        self._examples = [
            (shape.aliases or (str(n),))[0] for n, shape in enumerate(shapes, 1)
        ]
        self._ids: dict[str, set[int]] = {}
        self._images: dict[str, set[int]] = {}
        for position, shape in enumerate(shapes):
            aliases = shape.aliases or (str(position + 1),)
            if shape.specimen_id is not None:
                self._ids.setdefault(shape.specimen_id, set()).add(position)
                aliases = aliases[1:]
            for alias in aliases:
                self._images.setdefault(alias, set()).add(position)

    def has_id(self, name: str) -> bool:
        """Say whether exactly one specimen has this ID."""
        return len(self._ids.get(name, ())) == 1

    def namings(self, names: Collection[str]) -> list[dict[str, set[int]]]:
        """List which of the IDs and the images hold all that a table asks for.

        IDs often count from 0 and images from 1, so that only the whole table shows
        which it means.
        """
        return [
            naming
            for naming in (self._ids, self._images)
            if all(len(naming.get(name, ())) == 1 for name in names)
        ]

    def find(self, name: str, namings: Collection[dict[str, set[int]]] = ()) -> int:
        """Give the position of the one specimen with a name."""
        if self._is_single and (self._is_unnamed or name in ("", *self._file_names)):
            return 0
        if name.startswith("ID="):
            name, namings = name.removeprefix("ID="), [self._ids]
        found = {
            position
            for naming in namings or (self._ids, self._images)
            for position in naming.get(name, ())
        }
        if len(found) == 1:
            return found.pop()
        if found and self.has_id(name):
            raise ValueError(
                f"{name!r} is the ID of one specimen and the IMAGE of another. Write "
                f"'ID={name}', or the image's name with its suffix."
            )
        count = (
            f"{len(found)} specimens called {name!r}"
            if name
            else f"{len(self._examples)} specimens"
        )
        raise ValueError(
            f"It has {count}. In a column named specimen, give each row the ID or IMAGE "
            f"of one ({', '.join(self._examples[:3])}, ...). If such a column means "
            "something else, rename it."
        )


def _reader(path: Path) -> Callable[[Path], list[Shape]]:
    if reader := READERS.get(path.suffix.lower()):
        return reader
    if meshes.is_freesurfer(path):
        return meshes.read_freesurfer
    known = ", ".join(suffix for suffix in READERS if suffix != ".stl")
    raise ValueError(
        f"It is {kind_of(path) or 'of an unknown format'}. Shapes are read from {known}; "
        "convert it to one of them."
    )
