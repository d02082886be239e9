"""Stacks of small matrices."""

from geomstats_hgpm._typing import Array


def transposed(matrices: Array) -> Array:
    """Transpose each matrix of a stack."""
    return matrices.swapaxes(-1, -2)


def stacked(matrices: Array) -> Array:
    """Put the rows of a stack of matrices one under another."""
    return matrices.reshape(-1, matrices.shape[-1])
