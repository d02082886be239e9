"""Residuals by visit, and the influence of each subject."""

from typing import Any

import numpy as np
import pandas as pd

from geomstats_hgpm.data.visits import read_visits
from geomstats_hgpm.inference.linear import Linearized, check_hierarchical
from geomstats_hgpm.learning.hierarchical.model import (
    HierarchicalGeodesicPolynomialModel,
)
from geomstats_hgpm.numerics.stacks import stacked, transposed


def residuals(
    model: HierarchicalGeodesicPolynomialModel, X: pd.DataFrame, y: Any
) -> pd.DataFrame:
    """Tabulate how far each visit lies from a fitted model.

    Returns
    -------
    table : DataFrame
        With the index of ``X``: ``subject``, ``time``, the geodesic ``distance`` to the
        subject's trajectory, that distance over its root mean square as ``relative``,
        and the ``population_distance``.
    """
    check_hierarchical(model)
    distance = model.distances(X, y)
    table = read_visits(X, model.subject, model.time).to_frame()
    table["distance"] = distance
    table["relative"] = distance / (np.sqrt(np.mean(distance**2)) or 1.0)
    table["population_distance"] = model.distances(X, y, level="population")
    return table.set_axis(X.index)


def influence(
    model: HierarchicalGeodesicPolynomialModel, X: pd.DataFrame, y: Any
) -> pd.DataFrame:
    """Tabulate what leaving out each subject would do to the population, size aside.

    A clone is fitted once. Each omission is then exact in the tangent space at ``β_0``,
    with the variance components held.

    Returns
    -------
    table : DataFrame
        By subject: its ``leverage``, which is its share in determining the population;
        ``cooks_distance``; and ``shift``, the root mean square distance that the
        population's fitted points would move. The last two are infinite for a subject
        without which some term is undetermined.
    """
    linear = Linearized.fit(model, X, y)[0]
    if len(linear.labels) < 2:
        raise ValueError("Too few subjects: influence needs at least 2.")
    whitened = linear.whiten()
    design, n_fixed = whitened.design, len(linear.vectors)
    hat = design @ transposed(design)
    essential = np.linalg.eigvalsh(hat)[:, -1] > 1 - 1e-9
    spare = np.eye(hat.shape[1]) - np.where(essential[:, None, None], 0, hat)
    to_change = transposed(np.linalg.solve(spare, design))
    scatter = whitened.residuals @ transposed(whitened.residuals)
    variance = np.einsum("nii->", scatter) / max(1, whitened.n_rows - n_fixed) + 1e-300
    at_visits = np.linalg.qr(
        stacked(linear.projected.roots @ whitened.loadings), mode="r"
    )

    def squares(maps: Any) -> Any:
        return np.where(essential, np.inf, np.sum(maps @ scatter * maps, axis=(1, 2)))

    columns = {
        "leverage": np.einsum("nii->n", hat) / n_fixed,
        "cooks_distance": squares(to_change) / (n_fixed * variance),
        "shift": np.sqrt(squares(at_visits @ to_change) / linear.projected.n_rows),
    }
    return pd.DataFrame(columns, linear.labels).reindex(linear.model.subjects_)
