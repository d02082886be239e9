"""TPS and NTS files, which can hold many specimens."""

import re
from pathlib import Path, PureWindowsPath

import numpy as np

from geomstats_hgpm.data.missing_codes import POINT_CODES
from geomstats_hgpm.io.files import located
from geomstats_hgpm.io.shapes.shape import Shape
from geomstats_hgpm.io.shapes.text import as_point, text_of

_NTS_HEADER = re.compile(
    r"1\s+(?P<rows>\d+)(?P<row_labels>L?)\s+(?P<columns>\d+)(?P<column_labels>L?)"
    r"\s+(0|1\s+(?P<code>[-+.\d]+))(\s+[-+.\d]+)?(\s+DIM\s*=\s*(?P<dim>[23]))?",
    re.IGNORECASE,
)


def read_tps(path: Path) -> list[Shape]:
    """Read every specimen of a TPS file, in the units of its SCALE."""
    records: list[list[tuple[int, str]]] = []
    for number, line in enumerate(text_of(path).splitlines(), 1):
        if re.match(r"\s*LM3?\s*=", line, re.IGNORECASE):
            records.append([])
        if records and line.strip():
            records[-1].append((number, line))
    if not records:
        raise ValueError("It has no 'LM=' line, with which a TPS specimen starts.")
    shapes = []
    for record in records:
        with located(f"specimen at line {record[0][0]}"):
            shapes.append(_tps_specimen(record))
    return shapes


def read_nts(path: Path) -> list[Shape]:
    """Read an NTS matrix, with a row for each specimen or for each point of one."""
    lines = [line.strip() for line in text_of(path).splitlines()]
    first, *body = [line for line in lines if line and line[0] not in "\"'"] or [""]
    header = _NTS_HEADER.fullmatch(first)
    if header is None:
        raise ValueError(
            f"Its first line must be like '1 20L 24 0 DIM=2'; got {first[:60]!r}."
        )
    n_rows, n_columns = int(header["rows"]), int(header["columns"])
    dim = int(header["dim"] or n_columns)
    if dim not in (2, 3) or n_columns % dim or not n_rows * n_columns:
        raise ValueError(
            f"Its first line needs a DIM=2 or DIM=3 that fits {n_columns} columns."
        )
    words = " ".join(body).split()
    n_labels = n_rows if header["row_labels"] else 0
    start = n_labels + (n_columns if header["column_labels"] else 0)
    if len(words) - start != n_rows * n_columns:
        raise ValueError(
            f"It declares {n_rows * n_columns} values and has {len(words) - start}. Is it "
            "cut short, or does a label hold a space?"
        )
    numbers = [
        "nan" if word == "NA" else word.replace(",", ".") for word in words[start:]
    ]
    points = np.array(numbers, dtype=float).reshape(n_rows, -1, dim)
    points[(points == float(header["code"] or "nan")).any(axis=-1)] = np.nan
    labels = tuple(words[:n_labels])
    if n_columns == dim:
        return [Shape(points[:, 0], names=labels or None)]
    if not labels:
        return [Shape(specimen) for specimen in points]
    return [
        Shape(specimen, aliases=(label,), specimen_id=label)
        for specimen, label in zip(points, labels, strict=True)
    ]


def _tps_specimen(record: list[tuple[int, str]]) -> Shape:
    """Read the landmarks, and then the curves' points."""
    fields: dict[str, str] = {}
    rows: list[list[float]] = []
    counts: list[int] = []
    for number, line in record:
        key, equals, value = (part.strip() for part in line.partition("="))
        if equals:
            fields[key.upper()] = value
        if key.upper() in ("LM", "LM3", "POINTS"):
            if not value.isdecimal():
                raise ValueError(f"Line {number} must give a count; got {line!r}.")
            counts.append(int(value))
        elif not equals and (len(rows) < sum(counts) or "COMMENT" not in fields):
            rows.append(as_point(line.split(), number, 3 if "LM3" in fields else 2))
    if len(rows) != sum(counts) or not rows:
        raise ValueError(
            f"It declares {sum(counts)} points and has {len(rows)}. Is it cut short?"
        )
    points = np.array(rows)
    points[_tps_missing(points, counts[0] or len(points))] = np.nan
    image = PureWindowsPath(fields.get("IMAGE", ""))
    return Shape(
        points * _tps_scale(fields.get("SCALE") or "1"),
        aliases=tuple(filter(None, [fields.get("ID"), image.name, image.stem])),
        specimen_id=fields.get("ID") or None,
        curves=tuple(counts[1:]),
        has_scale=bool(fields.get("SCALE")),
    )


def _tps_missing(points: np.ndarray, n_landmarks: int) -> np.ndarray:
    is_code = np.isin(points[:, 0], POINT_CODES) & (np.ptp(points, axis=1) == 0)
    # tpsDig writes -1 -1. Among negative landmarks, that is an ordinary point. A curve
    # shows nothing, as it may run off the image.
    is_skipped = np.all(points == -1, axis=1)
    is_negative = np.any(points < 0, axis=1) & ~is_code & ~is_skipped
    return is_code | (is_skipped & ~is_negative[:n_landmarks].any())


def _tps_scale(text: str) -> float:
    number = text.replace(",", ".")
    if not re.fullmatch(r"\d*\.?\d*([eE][+-]?\d+)?", number) or not float(number or 0):
        raise ValueError(f"SCALE must be a positive number; got {text!r}.")
    return float(number)
