"""Landmark files of 3D Slicer, tpsDig and ShapeWorks."""

import csv
import json
import re
from pathlib import Path, PureWindowsPath

import numpy as np

from geomstats_hgpm.io.files import located
from geomstats_hgpm.io.shapes.shape import RAS_TO_LPS, Shape

_TO_LPS = {"RAS": RAS_TO_LPS, "0": RAS_TO_LPS, "LPS": 1.0, "1": 1.0}
_MILLIMETRES = {"mm": 1.0, "um": 1e-3, "cm": 10.0, "m": 1e3}
_FCSV_LABEL, _FCSV_STATUS, _FCSV_DEFINED = 11, 14, "2"
_TPS_MISSING = (999, -999, 9999, -9999)


def read_fcsv(path: Path) -> list[Shape]:
    """Read Slicer's fiducial list. Without a header, it dates from the time of RAS."""
    text = _text(path)
    system = re.search(r"#\s*CoordinateSystem\s*=\s*(\w+)", text)
    points, names = [], []
    for number, cells in enumerate(csv.reader(text.splitlines()), 1):
        if not "".join(cells).strip() or cells[0].lstrip().startswith("#"):
            continue
        is_placed = cells[_FCSV_STATUS:][:1] in ([], [""], [_FCSV_DEFINED])
        points.append(_point(cells[1:4], number, 3) if is_placed else [np.nan] * 3)
        names.append("".join(cells[_FCSV_LABEL:][:1]))
    return [Shape(_in_lps(points, system[1] if system else "RAS"), names=tuple(names))]


def read_markups(path: Path) -> list[Shape]:
    """Read Slicer's .mrk.json, with the control points of all its markups in turn."""
    blocks, names = [], []
    try:
        for markup in json.loads(_text(path))["markups"]:
            controls = markup.get("controlPoints", [])
            points = [
                control["position"]
                if control.get("positionStatus", "defined") == "defined"
                else [np.nan] * 3
                for control in controls
            ]
            unit = markup.get("coordinateUnits", "mm")
            scale = _MILLIMETRES[unit if isinstance(unit, str) else unit[0]]
            blocks.append(
                scale * _in_lps(points, markup.get("coordinateSystem", "LPS"))
            )
            names += [str(control.get("label", "")) for control in controls]
    except json.JSONDecodeError as error:
        raise ValueError(f"It is cut short, or is not JSON ({error}).") from None
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"It is not a Slicer markups file ({error!r}).") from None
    return [Shape(np.concatenate([np.empty((0, 3)), *blocks]), names=tuple(names))]


def read_particles(path: Path) -> list[Shape]:
    """Read ShapeWorks' particles: one point a line."""
    lines = _text(path).splitlines()
    try:
        points = np.loadtxt(lines, ndmin=2) if any(lines) else np.empty((0, 3))
    except ValueError as error:
        reason = str(error).partition("; use")[0]
        raise ValueError(f"It must have x y z on every line ({reason}).") from None
    if points.shape[1] not in (2, 3):
        raise ValueError(f"Its lines have {points.shape[1]} numbers, not x y z.")
    return [Shape(points)]


def read_tps(path: Path) -> list[Shape]:
    """Read every specimen of a TPS file, in the units of its SCALE."""
    records: list[list[tuple[int, str]]] = []
    for number, line in enumerate(_text(path).splitlines(), 1):
        if re.match(r"\s*LM3?\s*=", line, re.IGNORECASE):
            records.append([])
        if records and line.strip():
            records[-1].append((number, line))
    if not records:
        raise ValueError("It has no 'LM=' line, with which a TPS specimen starts.")
    shapes, is_scaled = [], []
    for position, record in enumerate(records, 1):
        with located(f"specimen at line {record[0][0]}"):
            points, fields = _tps_specimen(record)
            scale = _tps_scale(fields.get("SCALE", "1"))
        image = PureWindowsPath(fields.get("IMAGE", ""))
        aliases = filter(None, [fields.get("ID"), image.name, image.stem])
        shapes.append(Shape(scale * points, aliases=(*aliases,) or (str(position),)))
        is_scaled.append("SCALE" in fields)
    if any(is_scaled) and not all(is_scaled):
        raise ValueError(
            f"The specimen at line {records[is_scaled.index(False)][0][0]} has no "
            "SCALE while others do, so their units differ. Give it one."
        )
    return shapes


def _tps_specimen(record: list[tuple[int, str]]) -> tuple[np.ndarray, dict[str, str]]:
    """Read the landmarks and then the curves' points, and the other fields."""
    fields: dict[str, str] = {}
    rows: list[list[float]] = []
    n_declared = 0
    for number, line in record:
        key, equals, value = (part.strip() for part in line.partition("="))
        if equals:
            fields[key.upper()] = value
        if key.upper() in ("LM", "LM3", "POINTS"):
            if not value.isdecimal():
                raise ValueError(f"Line {number} must give a count; got {line!r}.")
            n_declared += int(value)
        elif not equals and (len(rows) < n_declared or "COMMENT" not in fields):
            words = line.replace(",", ".").split()
            rows.append(_point(words, number, 3 if "LM3" in fields else 2))
    if len(rows) != n_declared or not rows:
        raise ValueError(
            f"It declares {n_declared} points and has {len(rows)}. Is it cut short?"
        )
    points = np.array(rows)
    points[_tps_missing(points)] = np.nan
    return points, fields


def _tps_missing(points: np.ndarray) -> np.ndarray:
    is_code = np.isin(points[:, 0], _TPS_MISSING) & (np.ptp(points, axis=1) == 0)
    # tpsDig writes -1 -1. Among negative coordinates, that is an ordinary point.
    is_skipped = np.all(points == -1, axis=1)
    in_pixels = not np.any(points[~is_code & ~is_skipped] < 0)
    return is_code | (is_skipped & in_pixels)


def _tps_scale(text: str) -> float:
    number = text.replace(",", ".")
    if not re.fullmatch(r"\d*\.?\d*([eE][+-]?\d+)?", number) or not float(number or 0):
        raise ValueError(f"SCALE must be a positive number; got {text!r}.")
    return float(number)


def _text(path: Path) -> str:
    # Only labels can be anything but ASCII.
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _point(words: list[str], line: int, dim: int) -> list[float]:
    try:
        point = [np.nan if word.upper() == "NA" else float(word) for word in words]
    except ValueError:
        point = []
    if len(point) != dim:
        raise ValueError(
            f"Line {line} must have {dim} coordinates; got {' '.join(words)[:60]!r}."
        )
    return point


def _in_lps(points: list[list[float]], system: str) -> np.ndarray:
    if system.upper() not in _TO_LPS:
        raise ValueError(f"Its coordinate system is {system}; save it as LPS or RAS.")
    if any(len(point) != 3 for point in points):
        raise ValueError("Every control point needs three coordinates.")
    return np.array(points, dtype=float).reshape(-1, 3) * _TO_LPS[system.upper()]
