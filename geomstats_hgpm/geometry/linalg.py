"""Functions of stacks of matrices that ``geomstats.backend`` lacks, or loops over."""

from collections.abc import Callable

import geomstats.backend as gs

from geomstats_hgpm._typing import Array

TINY = 1e-30
"""Keeps a ratio such as ``sin x / x`` finite at zero, and changes nothing else."""


def transpose(matrices: Array) -> Array:
    """Transpose each matrix, which geomstats' versions do under different names."""
    return matrices.swapaxes(-1, -2)


def from_spectrum(values: Array, vectors: Array) -> Array:
    """Build symmetric matrices from eigenvalues, and eigenvectors in columns."""
    return vectors * values[..., None, :] @ transpose(vectors)


def map_spectrum(func: Callable[[Array], Array], symmetric: Array) -> Array:
    """Apply a function to the eigenvalues of symmetric matrices."""
    values, vectors = gs.linalg.eigh(symmetric)
    return from_spectrum(func(values), vectors)


def gaps(values: Array) -> Array:
    """Return the matrix of differences between eigenvalues."""
    return values[..., :, None] - values[..., None, :]
