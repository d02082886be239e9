"""Rows of an array that may live on disk, read by whoever needs them."""

import mmap
from dataclasses import dataclass
from typing import Any

import numpy as np

from geomstats_hgpm._typing import Array


@dataclass(frozen=True)
class _MappedFile:
    """A memory-mapped array that pickles as its address, not as its contents."""

    filename: str
    dtype: Any
    offset: int
    shape: tuple[int, ...]

    def __getitem__(self, rows: Array) -> Array:
        return np.memmap(self.filename, self.dtype, "r", self.offset, self.shape)[rows]


def _is_whole_file(array: Array) -> bool:
    return (
        isinstance(array, np.memmap)
        and isinstance(array.base, mmap.mmap)
        and array.flags.c_contiguous
        and array.filename is not None
        and array.mode != "c"
    )


def _as_slice(rows: Array) -> Any:
    consecutive = len(rows) and np.all(np.diff(rows) == 1)
    return slice(int(rows[0]), int(rows[-1]) + 1) if consecutive else rows


@dataclass(frozen=True)
class Rows:
    """Some rows of a NumPy, memory-mapped, Zarr or lazily read array."""

    array: Any
    rows: Array

    def __post_init__(self) -> None:
        if isinstance(inner := self.array, Rows):
            object.__setattr__(self, "array", inner.array)
            object.__setattr__(self, "rows", inner.rows[self.rows])

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of what `read` returns."""
        return (len(self.rows), *self.array.shape[1:])

    def read(self) -> Array:
        """Return the rows as floats; consecutive rows in memory are not copied."""
        if isinstance(self.array, np.ndarray):
            return np.asarray(self.array[_as_slice(self.rows)], dtype=float)
        distinct, position = np.unique(self.rows, return_inverse=True)
        points = np.asarray(self.array[_as_slice(distinct)], dtype=float)
        return points[_as_slice(position)]

    def __reduce__(self) -> tuple[Any, ...]:
        """Send a worker the address of data on disk, or else these rows alone."""
        array = self.array
        if _is_whole_file(array):
            array = _MappedFile(array.filename, array.dtype, array.offset, array.shape)
        elif isinstance(array, np.ndarray):
            return Rows, (self.read(), np.arange(len(self.rows)))
        return Rows, (array, self.rows)
