"""The coefficient of determination on a manifold (eq. 10 to 12)."""

import numpy as np

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.operations import Geometry
from geomstats_hgpm.numerics.regression import fit_mean


def explained(residual: Array, total: Array, floor: Array) -> Array:
    """Return ``1 − residual / total`` (eq. 12).

    As in scikit-learn, data that do not vary (``total`` is within ``floor``, their
    rounding error) score 1 if they are met and 0 if not.
    """
    varies = total > floor
    return np.where(
        varies, 1 - residual / np.where(varies, total, 1), residual <= floor
    )


def r_squared(
    geometry: Geometry, points: Array, predicted: Array, weights: Array = None
) -> float:
    """Return the R² of predictions, about the Fréchet mean of the points."""
    weights = np.ones(len(points)) if weights is None else weights
    residual = weights @ geometry.squared_dist(predicted, points)
    total = fit_mean(geometry, points, weights).total[0]
    floor = weights.sum() * geometry.resolution(points) ** 2
    return float(explained(residual, total, floor))
