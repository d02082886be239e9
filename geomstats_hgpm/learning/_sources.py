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


def _is_whole_file(source: Array) -> bool:
    return (
        isinstance(source, np.memmap)
        and isinstance(source.base, mmap.mmap)
        and source.flags.c_contiguous
        and source.filename is not None
        and source.mode != "c"
    )


def _as_slice(rows: Array) -> Any:
    consecutive = len(rows) and np.all(np.diff(rows) == 1)
    return slice(int(rows[0]), int(rows[-1]) + 1) if consecutive else rows


@dataclass(frozen=True)
class Rows:
    """Some rows of a NumPy, memory-mapped, Zarr or lazily read array."""

    source: Any
    rows: Array

    def read(self) -> Array:
        """Return the rows as floats; consecutive rows in memory are not copied."""
        if isinstance(self.source, np.ndarray):
            return np.asarray(self.source[_as_slice(self.rows)], dtype=float)
        distinct, position = np.unique(self.rows, return_inverse=True)
        points = np.asarray(self.source[_as_slice(distinct)], dtype=float)
        return points[_as_slice(position)]

    def __reduce__(self) -> tuple[Any, ...]:
        """Send a worker the address of data on disk, or else these rows alone."""
        source = self.source
        if _is_whole_file(source):
            source = _MappedFile(
                source.filename, source.dtype, source.offset, source.shape
            )
        elif isinstance(source, np.ndarray):
            return Rows, (self.read(), np.arange(len(self.rows)))
        return Rows, (source, self.rows)
