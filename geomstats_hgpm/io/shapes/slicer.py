"""Landmark files of 3D Slicer."""

import csv
import json
import re
from io import StringIO
from pathlib import Path

import numpy as np

from geomstats_hgpm.io.shapes.shape import RAS_TO_LPS, Shape
from geomstats_hgpm.io.shapes.text import as_point, text_of

_TO_LPS = {"RAS": RAS_TO_LPS, "0": RAS_TO_LPS, "LPS": 1.0, "1": 1.0}
_MILLIMETRES = {"mm": 1.0, "um": 1e-3, "cm": 10.0, "m": 1e3}
_FCSV_LABEL, _FCSV_STATUS, _FCSV_DEFINED = 11, 14, "2"
_SLICER_3 = re.compile(r"#\s*(columns\s*=\s*label\b|Fiducial List file)")


def read_fcsv(path: Path) -> list[Shape]:
    """Read Slicer's fiducial list. Without a header, it dates from the time of RAS."""
    # Slicer 5 appends two fields after the carriage return of a file from Windows.
    text = re.sub(r"\r+(?=,)", "", text_of(path))
    system = re.search(r"#\s*CoordinateSystem\s*=\s*(\w+)", text)
    label = 0 if _SLICER_3.search(text) else _FCSV_LABEL
    points, names = [], []
    for number, cells in enumerate(csv.reader(StringIO(text, newline=None)), 1):
        if not "".join(cells).strip() or cells[0].lstrip().startswith("#"):
            continue
        is_placed = "".join(cells[_FCSV_STATUS:][:1]).strip() in ("", _FCSV_DEFINED)
        points.append(as_point(cells[1:4], number, 3) if is_placed else [np.nan] * 3)
        names.append("".join(cells[label:][:1]))
    in_lps = _in_lps(points, system[1] if system else "RAS")
    return [Shape(in_lps, names=tuple(names), unit="mm")]


def read_markups(path: Path) -> list[Shape]:
    """Read Slicer's .mrk.json, with the control points of all its markups in turn."""
    blocks, names = [], []
    try:
        for markup in json.loads(text_of(path))["markups"]:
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
    return [
        Shape(
            np.concatenate([np.empty((0, 3)), *blocks]), names=tuple(names), unit="mm"
        )
    ]


def _in_lps(points: list[list[float]], system: str) -> np.ndarray:
    if system.upper() not in _TO_LPS:
        raise ValueError(f"Its coordinate system is {system}; save it as LPS or RAS.")
    if any(len(point) != 3 for point in points):
        raise ValueError("Every control point needs three coordinates.")
    return np.array(points, dtype=float).reshape(-1, 3) * _TO_LPS[system.upper()]
