"""Save one model of each estimator, with its data and what it predicted.

Run `python tests/io/saved/regenerate.py` when the fitted state changes on purpose. If
the earlier state has been released, raise FORMAT_VERSION in io/persistence.py too.
"""

from pathlib import Path

import numpy as np

from geomstats_hgpm import (
    GeodesicPolynomialRegression,
    HierarchicalGeodesicPolynomialModel,
    KendallShapeSpace,
    LogisticSpace,
    ProcrustesShapeSpace,
    TimeShiftModel,
    save_model,
)
from geomstats_hgpm.datasets import make_ventricles


def simulated_scores(n_scores):
    """Simulate 40 subjects' rising scores between 0 and 30."""
    rng = np.random.default_rng(0)
    table = make_ventricles(40, 5, 8, random_state=0).table
    shift, pace = np.repeat(rng.normal(0, [[0.2], [0.4]], (2, 40)), 5, axis=1)
    offsets = np.repeat(rng.normal(0, 0.5, (40, 1)), 5, axis=0) * np.arange(n_scores)
    logits = 3 * np.exp(pace) * (table["time"].to_numpy() - 0.5 - shift)
    scores = 30 / (1 + np.exp(offsets - logits[:, None]))
    return table, np.clip(scores + rng.normal(0, 0.6, scores.shape), 0, 30)


def save(name, model, X, y):
    extras = {"X": X, "y": y, "predicted": model.fit(X, y).predict(X)}
    if hasattr(model, "personalize"):
        newcomers = X.assign(subject="new " + X["subject"])
        extras["personalized"] = model.personalize(newcomers, y).predict(newcomers)
    save_model(model, Path(__file__).with_name(name), overwrite=True, extras=extras)


if __name__ == "__main__":
    cohort = make_ventricles(8, n_landmarks=8, n_visits=4, random_state=0)
    table, points = cohort.table, cohort.points
    regression = GeodesicPolynomialRegression(KendallShapeSpace(8, 3), degree=2)
    save("regression.hgpm", regression, table[["time", "TRS"]], points)
    hierarchical = HierarchicalGeodesicPolynomialModel(
        ProcrustesShapeSpace(8, 3), covariates=["TRS"], include_size=True
    )
    save("hierarchical.hgpm", hierarchical, table, points)
    time_shift = TimeShiftModel(LogisticSpace(high=30), covariates=["RVF"])
    save("time_shift.hgpm", time_shift, *simulated_scores(1))
