"""Shapes in plain text, with one point a line."""

import csv
import re
from pathlib import Path

import numpy as np

from geomstats_hgpm.io.shapes.shape import RAS_TO_LPS, Shape
from geomstats_hgpm.io.units import BRACKETS, length_unit_of

_AXES = ("xyz", "lps", "ras", "xy")
_LABELS = ("label", "name", "landmark", "marker", "point", "id", "")
_NUMBER = re.compile(r"[+−-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|nan?", re.IGNORECASE)

Lines = dict[int, list[str]]


def text_of(path: Path) -> str:
    """Read a file in which only labels can be anything but ASCII."""
    return path.read_bytes().decode("utf-8-sig", errors="replace")


def as_point(words: list[str], line: int, dim: int) -> list[float]:
    """Read one point's coordinates, which may have decimal commas."""
    try:
        point = [
            np.nan
            if word.upper() == "NA"
            else float(word.replace(",", ".").replace("−", "-"))
            for word in words
        ]
    except ValueError:
        point = []
    if len(point) != dim:
        raise ValueError(
            f"Line {line} must have {dim} coordinates; got {' '.join(words)[:60]!r}."
        )
    return point


def read_particles(path: Path) -> list[Shape]:
    """Read ShapeWorks' particles: one point a line."""
    lines = text_of(path).splitlines()
    try:
        points = np.loadtxt(lines, ndmin=2) if any(lines) else np.empty((0, 3))
    except ValueError as error:
        reason = str(error).partition("; use")[0]
        raise ValueError(f"It must have x y z on every line ({reason}).") from None
    if points.shape[1] not in (2, 3):
        raise ValueError(f"Its lines have {points.shape[1]} numbers, not x y z.")
    return [Shape(points)]


def read_points(path: Path) -> list[Shape]:
    """Read a CSV or text file of points, with or without a header and labels."""
    lines = _split(text_of(path))
    if not lines:
        raise ValueError("It holds no points.")
    header = lines.pop(min(lines)) if _has_header(lines) else []
    width = len(header or next(iter(lines.values())))
    # R's write.table gives the row names no cell in the header.
    if header and {len(cells) for cells in lines.values()} == {width + 1}:
        header, width = ["", *header], width + 1
    for number, cells in lines.items():
        if len(cells) != width:
            raise ValueError(
                f"Line {number} has {len(cells)} cells, and the first {width}."
            )
    keys = [BRACKETS.sub("", name).lower() for name in header]
    axes = next((axes for axes in _AXES if set(axes) <= set(keys)), "")
    if axes:
        columns = [keys.index(axis) for axis in axes]
        label = next((keys.index(name) for name in _LABELS if name in keys), None)
    else:
        label = 0 if keys[:1] == [""] or _starts_with_labels(lines, width) else None
        columns = list(range(0 if label is None else 1, width))
    if len(columns) not in (2, 3):
        raise ValueError(
            f"Its lines have {len(columns)} values, not x y or x y z. Name those "
            "columns in a header."
        )
    points = np.full((len(lines), len(columns)), np.nan)
    for point, (number, cells) in zip(points, lines.items(), strict=True):
        if "defined" not in keys or cells[keys.index("defined")] != "0":
            point[:] = as_point([cells[n] or "NA" for n in columns], number, len(point))
    unit = length_unit_of(header) or ("mm" if axes in ("lps", "ras") else None)
    names = None if label is None else tuple(cells[label] for cells in lines.values())
    return [
        Shape(points * RAS_TO_LPS if axes == "ras" else points, names=names, unit=unit)
    ]


def _split(text: str) -> Lines:
    lines = {
        number: line
        for number, line in enumerate(text.splitlines(), 1)
        if line.strip(" \t,;") and not line.lstrip().startswith("#")
    }
    last = next(reversed(lines.values()), "")
    # Commas are decimal where something else parts the numbers.
    is_spaced = "," not in last or (
        sum(map(_is_number, last.split())) > 1 and ", " not in last
    )
    delimiter = next(
        (mark for mark in ";\t" if mark in last.strip()), " " if is_spaced else ","
    )
    texts = [line.strip() if delimiter == " " else line for line in lines.values()]
    rows = [
        [
            cell.strip()
            for cell in next(
                csv.reader([line], delimiter=delimiter, skipinitialspace=True)
            )
        ]
        for line in texts
    ]
    while rows and not any(row[-1] for row in rows):
        rows = [row[:-1] for row in rows]
    return dict(zip(lines, rows, strict=True))


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _has_header(lines: Lines) -> bool:
    first, *others = lines.values()
    if not any(map(_is_number, first)):
        # A labelled point that is missing has no number either.
        return any(first[1:])
    # pandas calls an array's columns 0, 1, 2.
    is_count = "".join(first) in ("01", "012") and len(first[-1]) == 1
    has_decimals = any("." in cell for cells in others for cell in cells)
    return is_count and (has_decimals or not first[0])


def _starts_with_labels(lines: Lines, width: int) -> bool:
    firsts = [cells[0] for cells in lines.values()]
    if not any(map(_is_number, firsts)):
        return True
    counts = [[str(n + start) for n in range(len(firsts))] for start in (0, 1)]
    if firsts in counts and width == 3 and len(firsts) > 3:
        raise ValueError(
            "Its first column counts the lines, and could be x or a label. Give it a "
            "header: x,y,z or label,x,y."
        )
    return firsts in counts and width == 4
