"""Checks that two shapes have the same points in the same order, and a choice of them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256

import numpy as np

from geomstats_hgpm._text import enumerate_some
from geomstats_hgpm.io.shapes.shape import Shape

Labels = tuple[str, ...]

_SLICER_DEFAULT = re.compile(r".+[-_]\d+")


@dataclass(frozen=True, eq=False)
class Layout:
    """What a cohort's shapes must share with that in ``file``, to correspond."""

    file: str
    shape: tuple[int, ...]
    face_digests: tuple[bytes, bytes]
    names: Labels | None
    curves: tuple[int, ...]
    unit: str | None

    @classmethod
    def of(cls, shape: Shape, file: str) -> "Layout":
        """Describe a shape in a few bytes."""
        digests = _digest(shape.faces), _digest(_in_standard_order(shape.faces))
        return cls(
            file, shape.points.shape, digests, shape.names, shape.curves, shape.unit
        )

    def check_count_and_unit(self, shape: Shape) -> None:
        """Refuse a shape with another number of points, or another unit of length."""
        if shape.points.shape != self.shape:
            raise ValueError(
                "It has {} points in {}-D, but {} has {} in {}-D. All shapes need the "
                "same points in the same order.".format(
                    *shape.points.shape, self.file, *self.shape
                )
            )
        if shape.unit and self.unit and shape.unit != self.unit:
            raise ValueError(
                f"It is in {shape.unit}, but {self.file} is in {self.unit}. Convert one."
            )

    def check_order(self, shape: Shape) -> None:
        """Refuse a shape whose faces, curves or labels show another order of points."""
        exact, standard = self.face_digests
        faces = shape.faces
        if _digest(faces) != exact and _digest(_in_standard_order(faces)) != standard:
            sign = (
                f"Its faces differ from those of {self.file}, or one file is cut short"
            )
        elif shape.curves and self.curves and shape.curves != self.curves:
            ours, theirs = (
                " + ".join(map(str, c)) for c in (shape.curves, self.curves)
            )
            sign = f"Its curves have {ours} points, and those of {self.file} {theirs}"
        elif (point := _first_misplaced(shape.names, self.names)) is not None:
            sign = (
                f"Its labels are in another order than those of {self.file} (point "
                f"{point + 1} is {(shape.names or ())[point]!r}, not "
                f"{(self.names or ())[point]!r})"
            )
        else:
            return
        raise ValueError(
            f"{sign}, so their points may not correspond. If the points do correspond "
            "in order, pass check_order=False."
        )


def kept_points(names: Sequence[str], leave_out: Iterable[str | int]) -> np.ndarray:
    """Give the positions that remain without some labels, or numbers from 1."""
    keys = np.array([name.casefold() for name in names])
    # Where the labels are numbers themselves, a number is never a position.
    positions = np.arange(1, len(names) + 1).astype(str)
    if all(name.isdecimal() for name in names):
        positions = np.char.lstrip(keys, "0")
    is_kept = np.ones(len(names), dtype=bool)
    for landmark in map(str, leave_out):
        matches = (
            np.array(names) == landmark,
            keys == landmark.casefold(),
            positions == landmark,
        )
        is_named = next((match for match in matches if match.any()), None)
        if is_named is None or is_named.sum() > 1:
            raise ValueError(
                f"leave_out= has {landmark!r}, which is not one of the {len(names)} "
                f"landmarks ({enumerate_some(names)}), or is several. Give a label, or "
                "a number from 1."
            )
        is_kept &= ~is_named
    if not is_kept.any():
        raise ValueError("leave_out= leaves no landmark.")
    return np.flatnonzero(is_kept)


def _digest(faces: np.ndarray | None) -> bytes:
    if faces is None:
        return b""
    return sha256(np.ascontiguousarray(faces, dtype=np.int32).data).digest()


def _in_standard_order(faces: np.ndarray | None) -> np.ndarray | None:
    return None if faces is None else np.unique(np.sort(faces, axis=1), axis=0)


def _first_misplaced(labels: Labels | None, expected: Labels | None) -> int | None:
    """Find a point whose label stands elsewhere among the expected ones."""
    if not labels or not expected or labels == expected:
        return None
    ours, theirs = _keys(labels), _keys(expected)
    if ours != theirs and sorted(ours) == sorted(theirs):
        return next(n for n, key in enumerate(ours) if key != theirs[n])
    here, there = _positions(ours), _positions(theirs)
    shared = [key for key in here if key in there]
    # Slicer's own numbers skip one whenever a point is deleted and placed again, so
    # only their order tells anything.
    if _are_slicers(labels) or _are_slicers(expected):
        in_order = sorted(shared, key=there.__getitem__)
        pairs = zip(shared, in_order, strict=True)
        return next((here[key] for key, other in pairs if key != other), None)
    return next((here[key] for key in shared if here[key] != there[key]), None)


def _are_slicers(labels: Labels) -> bool:
    return all(map(_SLICER_DEFAULT.fullmatch, labels))


def _positions(keys: Labels) -> dict[str, int]:
    counts = Counter(keys)
    return {key: n for n, key in enumerate(keys) if key and counts[key] == 1}


@lru_cache(maxsize=16)
def _keys(labels: Labels) -> Labels:
    """Drop case, punctuation, and the scan's name before or after most labels."""
    words = [
        [
            word.lstrip("0") or "0"
            for word in re.findall(r"[^\W\d_]+|\d+", label.casefold())
        ]
        for label in labels
    ]
    for end in (0, -1):
        while counts := Counter(label[end] for label in words if len(label) > 1):
            common, count = counts.most_common(1)[0]
            if count <= max(len(labels) / 2, 1):
                break
            for label in words:
                if len(label) > 1 and label[end] == common:
                    del label[end]
    return tuple(" ".join(label) for label in words)
