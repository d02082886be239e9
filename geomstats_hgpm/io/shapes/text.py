"""Shapes in plain text, with one point a line."""

import csv
import re
from pathlib import Path

import numpy as np

from geomstats_hgpm.io.cells import MISSING, SUMMARIES
from geomstats_hgpm.io.shapes.shape import RAS_TO_LPS, Shape
from geomstats_hgpm.io.units import BRACKETS, length_unit_of

_AXES = ("xyz", "lps", "ras", "xy")
_LABELS = ("label", "name", "landmark", "marker", "point", "id", "")
_NUMBER = re.compile(r"[+−-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|nan?", re.IGNORECASE)
_UNKNOWN = set(MISSING) - {""}
_MOST_TITLES = 30

Lines = dict[int, list[str]]


def text_of(path: Path) -> str:
    """Read a file in which only labels can be anything but ASCII."""
    return path.read_bytes().decode("utf-8-sig", errors="replace")


def as_point(words: list[str], line: int, dim: int) -> list[float]:
    """Read one point's coordinates."""
    try:
        point = list(map(_as_number, words))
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
    header, lines = _header_and_body(_split(text_of(path)))
    keys, axes = _keys(header), _named_axes(header)
    if axes:
        columns = [keys.index(axis) for axis in axes]
        label = next((keys.index(name) for name in _LABELS if name in keys), None)
    else:
        width = len(lines[min(lines)])
        label = 0 if keys[:1] == [""] or _starts_with_labels(lines, width) else None
        columns = list(range(0 if label is None else 1, width))
    if len(columns) not in (2, 3):
        raise ValueError(
            f"Its lines have {len(columns)} values, not x y or x y z. Name those "
            "columns in a header."
        )
    points = np.array(
        [
            as_point([cells[n] or "NA" for n in columns], number, len(columns))
            for number, cells in lines.items()
        ]
    )
    if "defined" in keys:
        points[[cells[keys.index("defined")] == "0" for cells in lines.values()]] = (
            np.nan
        )
    names = None if label is None else tuple(cells[label] for cells in lines.values())
    if names and names[-1].lower() in SUMMARIES:
        raise ValueError(f"Line {max(lines)} is a summary of the others. Remove it.")
    unit = length_unit_of(header) or ("mm" if axes in ("lps", "ras") else None)
    in_lps = points * RAS_TO_LPS if axes == "ras" else points
    return [Shape(in_lps, names=names, unit=unit)]


def _header_and_body(lines: Lines) -> tuple[list[str], Lines]:
    """Skip any titles, and give the header, if there is one, and lines of one width."""
    start = next((n for n in list(lines)[:_MOST_TITLES] if _named_axes(lines[n])), 0)
    titles = [cells for number, cells in lines.items() if number < start]
    if not any(sum(map(_is_number, cells)) > 1 for cells in titles):
        lines = {number: cells for number, cells in lines.items() if number >= start}
    header = lines.pop(min(lines)) if lines and _has_header(lines) else []
    if not lines:
        raise ValueError("It holds no points.")
    # R's write.table gives the row names no cell in the header.
    row_names = {cells[0] for cells in lines.values() if len(cells) == len(header) + 1}
    if header and len(row_names) == len(lines):
        header = ["", *header]
    width = len(header or lines[min(lines)])
    for number, cells in lines.items():
        if len(cells) != width:
            raise ValueError(
                f"Line {number} has {len(cells)} cells, and the first {width}."
            )
    return header, lines


def _keys(header: list[str]) -> list[str]:
    return [BRACKETS.sub("", name).lower() for name in header]


def _named_axes(header: list[str]) -> str:
    return next((axes for axes in _AXES if set(axes) <= set(_keys(header))), "")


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
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    rows = [[cell.strip() for cell in cells] for cells in reader]
    if len(rows) != len(lines):
        raise ValueError("A quote is open, or a label runs over several lines.")
    while rows and not any(row[-1] for row in rows):
        rows = [row[:-1] for row in rows]
    return dict(zip(lines, rows, strict=True))


def _as_number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        if word.lower() in _UNKNOWN:
            return np.nan
        return float(word.replace(",", ".").replace("−", "-"))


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
