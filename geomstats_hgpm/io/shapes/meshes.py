"""Mesh files, with their vertices in the order in which they were saved."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any
from xml.parsers.expat import ExpatError

import numpy as np

from geomstats_hgpm._extras import require
from geomstats_hgpm.io.shapes.shape import RAS_TO_LPS, Shape
from geomstats_hgpm.io.shapes.truncation import DAMAGED, check_legacy_vtk, check_ply

# VTK reports errors through one window for the whole process.
_VTK_LOCK = Lock()
_VTK_TRIANGLE = 5


def read_legacy_vtk(path: Path) -> list[Shape]:
    """Read a .vtk file of any version, ASCII or binary."""
    content = path.read_bytes()
    check_legacy_vtk(content)
    return [_read_with_vtk(path, _stated_system(content))]


def read_xml_vtk(path: Path) -> list[Shape]:
    """Read a .vtp or .vtu file."""
    return [_read_with_vtk(path, None)]


def read_ply(path: Path) -> list[Shape]:
    """Read a .ply file, ASCII or binary."""
    content = path.read_bytes()
    check_ply(content)
    return [_read_with_vtk(path, _stated_system(content))]


def read_obj(path: Path) -> list[Shape]:
    """Read a Wavefront file. VTK would split vertices that have several normals."""
    content = b"\n" + path.read_text(encoding="utf-8-sig", errors="replace").encode()
    vertices = re.findall(rb"\n[ \t]*v[ \t](.*)", content)
    if not vertices:
        raise ValueError(
            "It has no 'v x y z' lines, so it is not a Wavefront OBJ mesh. MNI "
            "surfaces also end in .obj; convert those to .vtk or .ply."
        )
    polygons = b"\n".join(re.findall(rb"\n[ \t]*f[ \t]([^\n#]*)", content))
    if not polygons and not content.endswith(b"\n"):
        raise ValueError(f"{DAMAGED} (it stops within the vertices)")
    try:
        points = np.loadtxt(vertices, usecols=(0, 1, 2), ndmin=2)
        faces = _obj_faces(polygons, len(points)) if polygons else None
    except ValueError as error:
        raise ValueError(f"{DAMAGED} ({error})") from None
    if b"-" in polygons and content.rfind(b"\nv ") > content.find(b"\nf "):
        raise ValueError("It has several parts with relative indices. Save it as one.")
    return [_checked(points, faces, _stated_system(content))]


def read_gifti(path: Path) -> list[Shape]:
    """Read a GIFTI surface, which is in RAS and millimetres."""
    gifti = require("nibabel.gifti", "mesh")
    try:
        image = gifti.GiftiImage.from_filename(path)
    except (ExpatError, ValueError, LookupError, AttributeError, zlib.error) as error:
        raise ValueError(f"{DAMAGED} ({error})") from None
    points, faces = (
        [array.data for array in image.get_arrays_from_intent(intent)]
        for intent in ("pointset", "triangle")
    )
    if len(points) != 1:
        raise ValueError(
            f"It has {len(points)} sets of vertices, not one. Give the .surf.gii file, "
            "not one of values on a surface."
        )
    triangles = faces[0].astype(np.int64) if faces else None
    return [_checked(points[0].astype(float), triangles, "RAS", "mm")]


def read_freesurfer(path: Path) -> list[Shape]:
    """Read a FreeSurfer surface, such as lh.white, which is in RAS and millimetres."""
    freesurfer = require("nibabel.freesurfer", "mesh")
    if not is_freesurfer(path):
        raise ValueError("It does not start as FreeSurfer's surfaces of triangles do.")
    try:
        points, faces = freesurfer.read_geometry(path)
    except (ValueError, IndexError) as error:
        raise ValueError(f"{DAMAGED} ({error})") from None
    return [_checked(points, faces.astype(np.int64), "RAS", "mm")]


def is_freesurfer(path: Path) -> bool:
    """Recognise a FreeSurfer surface, whose name can end in anything."""
    with path.open("rb") as stream:
        return stream.read(3) == b"\xff\xff\xfe"


def refuse_stl(path: Path) -> list[Shape]:
    """Explain why an STL file cannot be used."""
    raise ValueError(
        "STL stores loose triangles and no vertex order, so the correspondence "
        "between shapes is lost. Export the meshes as .vtk, .vtp, .ply or .obj from "
        "the program that put them in correspondence."
    )


@contextmanager
def _refusing_vtk_errors() -> Iterator[None]:
    """Raise what VTK only prints before it returns whatever was in memory."""
    vtk = require("vtkmodules.vtkCommonCore", "mesh")
    log = vtk.vtkStringOutputWindow()
    with _VTK_LOCK:
        window = vtk.vtkOutputWindow.GetInstance()
        verbosity = vtk.vtkLogger.GetCurrentVerbosityCutoff()
        was_shown = vtk.vtkObject.GetGlobalWarningDisplay()
        vtk.vtkOutputWindow.SetInstance(log)
        vtk.vtkLogger.SetStderrVerbosity(vtk.vtkLogger.VERBOSITY_OFF)
        vtk.vtkObject.GlobalWarningDisplayOn()
        try:
            yield
        finally:
            vtk.vtkObject.SetGlobalWarningDisplay(was_shown)
            vtk.vtkLogger.SetStderrVerbosity(verbosity)
            vtk.vtkOutputWindow.SetInstance(window)
    if report := log.GetOutput():
        text = report if isinstance(report, str) else report.decode(errors="replace")
        reason = re.sub(r".*, line \d+\n(\w+ \(\w+\): )?", "", text, count=1)
        raise ValueError(f"{DAMAGED} (VTK: {reason.splitlines()[0][:120]})")


def _read_with_vtk(path: Path, system: str | None) -> Shape:
    """Read a mesh, whose field data give the coordinate system if its header did not."""
    pyvista = require("pyvista", "mesh")
    with _refusing_vtk_errors():
        reader = pyvista.get_reader(path).reader
        if path.suffix.lower() == ".ply":
            reader.SetDuplicatePointsForFaceTexture(False)
        reader.RemoveObservers("ErrorEvent")
        reader.Update()
    mesh = reader.GetOutputDataObject(0)
    if mesh is None or not mesh.GetNumberOfPoints():
        raise ValueError("It holds no points.")
    points = pyvista.convert_array(mesh.GetPoints().GetData()).astype(float)
    space = mesh.GetFieldData().GetAbstractArray("SPACE")
    if system is None and space is not None:
        system = space.GetValue(0)
    return _checked(points, _vtk_faces(pyvista, mesh), system)


def _vtk_faces(pyvista: Any, mesh: Any) -> np.ndarray | None:
    if not mesh.IsA("vtkPolyData"):
        grid = pyvista.wrap(mesh).cast_to_unstructured_grid()
        is_surface = grid.n_cells and np.all(grid.celltypes == _VTK_TRIANGLE)
        return np.array(grid.cell_connectivity).reshape(-1, 3) if is_surface else None
    triangles = [
        _triangulate(
            pyvista.convert_array(cells.GetConnectivityArray()),
            pyvista.convert_array(cells.GetOffsetsArray()),
            is_strip,
        )
        for cells, is_strip in [(mesh.GetPolys(), False), (mesh.GetStrips(), True)]
        if cells.GetNumberOfCells()
    ]
    return np.concatenate(triangles, dtype=np.int64) if triangles else None


# The meshes of a cohort share their faces, which are most of an OBJ file.
@lru_cache(maxsize=1)
def _obj_faces(polygons: bytes, n_points: int) -> np.ndarray:
    rows = [line.split() for line in re.sub(rb"/\S*", b"", polygons).split(b"\n")]
    sizes = [len(row) for row in rows]
    if min(sizes) < 3:
        raise ValueError("a face has fewer than three corners")
    corners = np.array([int(corner) for row in rows for corner in row])
    corners += np.where(corners < 0, n_points, -1)
    return _triangulate(corners, np.cumsum([0, *sizes]), is_strip=False)


def _triangulate(
    corners: np.ndarray, offsets: np.ndarray, is_strip: bool
) -> np.ndarray:
    """Split cells by their indices alone, so that all meshes split alike."""
    counts = np.maximum(np.diff(offsets) - 2, 0)
    if offsets[-1] != len(corners):
        raise ValueError(DAMAGED)
    if len(corners) == 3 * len(counts) and np.all(counts == 1):
        return corners.reshape(-1, 3)
    first = np.repeat(offsets[:-1], counts)
    step = np.arange(len(first)) - np.repeat(np.cumsum(counts) - counts, counts)
    here, flip = first + step, step % 2
    triangle = [here + flip, here + 1 - flip] if is_strip else [first, here + 1]
    return corners[np.column_stack([*triangle, here + 2])]


def _checked(
    points: np.ndarray,
    faces: np.ndarray | None,
    system: str | None,
    unit: str | None = None,
) -> Shape:
    if system == "RAS":
        points = points * RAS_TO_LPS
    if faces is None or not len(faces):
        return Shape(points, unit=unit)
    if faces.min() < 0 or faces.max() >= len(points):
        raise ValueError(f"{DAMAGED} (a face uses a vertex that is not there)")
    return Shape(points, faces, unit=unit)


def _stated_system(content: bytes) -> str | None:
    """Find the note that 3D Slicer leaves in a header."""
    note = re.search(rb"SPACE=(RAS|LPS)", content[:512])
    return note[1].decode() if note else None
