"""Moving input exactly onto a space, and telling whether it was near enough.

Most spaces answer through their own ``belongs`` and ``projection``. The others are
those whose tolerance ignores the data's unit, or lets a singular point through.
"""

from functools import singledispatch

import numpy as np
from geomstats.geometry.hyperboloid import Hyperboloid
from geomstats.geometry.manifold import Manifold
from geomstats.geometry.poincare_half_space import PoincareHalfSpace
from geomstats.geometry.spd_matrices import SPDMatrices
from geomstats.information_geometry.multinomial import MultinomialDistributions

from geomstats_hgpm._typing import Array

NEAR = 1e-5
"""Points this near the manifold, as float32 or printed numbers are, get projected."""


@singledispatch
def accept(space: Manifold, points: Array) -> tuple[Array, Array]:
    """Move a batch exactly onto a space.

    Parameters
    ----------
    space : Manifold
    points : ndarray, shape=[n, *space.shape]

    Returns
    -------
    points : ndarray, shape=[n, *space.shape]
    near : ndarray of bool, shape=[n]
        Whether each was within `NEAR` of the space.
    """
    exact = np.asarray(space.belongs(points, atol=1e-12)).reshape(len(points))
    if exact.all():
        return points, exact
    near = exact | np.asarray(space.belongs(points, atol=NEAR)).reshape(len(points))
    points = points.copy()
    if (inexact := near & ~exact).any():
        points[inexact] = space.projection(points[inexact])
    return points, near


@accept.register
def _symmetrize(space: SPDMatrices, points: Array) -> tuple[Array, Array]:
    symmetric = (points + points.swapaxes(1, 2)) / 2
    skewness = np.abs(points - symmetric).max(axis=(1, 2))
    near = skewness <= NEAR * np.einsum("nii->ni", symmetric).max(axis=1)
    try:
        np.linalg.cholesky(symmetric * (1 - 1e-14 * np.eye(space.n)))
    except np.linalg.LinAlgError:
        values = np.linalg.eigvalsh(symmetric)
        near &= values[:, 0] > 1e-14 * np.einsum("nii->ni", symmetric).min(axis=1)
    return symmetric, near


@accept.register
def _recompute_height(space: Hyperboloid, points: Array) -> tuple[Array, Array]:
    """Keep the other entries, which geomstats' projection moves far."""
    height = np.sqrt(1 + np.sum(points[:, 1:] ** 2, axis=1))
    near = np.abs(points[:, 0] - height) <= NEAR * height
    return np.column_stack([height, points[:, 1:]]), near


@accept.register
def _above_the_plane(space: PoincareHalfSpace, points: Array) -> tuple[Array, Array]:
    return points, points[:, -1] > 0


@accept.register
def _sum_to_one(space: MultinomialDistributions, points: Array) -> tuple[Array, Array]:
    """Lift a zero off the boundary, where the metric is singular, by no real distance."""
    near = (points.min(axis=1) >= 0) & (np.abs(points.sum(axis=1) - 1) <= NEAR)
    points = np.maximum(points, 1e-30)
    return points / points.sum(axis=1, keepdims=True), near
