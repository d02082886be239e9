"""The public cohorts of the outside data, and how a model is judged on them."""

import numpy as np
import pandas as pd
from scipy.interpolate import RBFInterpolator

from geomstats_hgpm import HierarchicalGeodesicPolynomialModel as Model
from geomstats_hgpm import ProcrustesShapeSpace


def wide(data_dir, name):
    table = pd.read_csv(data_dir / f"landmarks/{name}.csv")
    points = table.filter(regex=r"^[xy]\d")
    return table.drop(columns=points.columns).copy(), points.to_numpy().reshape(
        len(table), -1, 2
    ).copy()


def _long(path, axes):
    table = pd.read_csv(path)
    count = table["landmark"].nunique()
    points = table[list(axes)].to_numpy().reshape(-1, count, len(axes))
    return table[::count].reset_index(drop=True), points


def rats(data_dir):
    table, points = _long(data_dir / "r/rats.csv", "xy")
    return table.assign(time=np.log(table["time"])), points


def runners(data_dir, speed=3.5):
    table, points = _long(data_dir / "running/running.csv", "xyz")
    kept = (table["speed"] == speed).to_numpy()
    return table[kept].assign(time=table["phase"]).reset_index(drop=True), points[kept]


def tracts(data_dir):
    table = pd.read_csv(data_dir / "scores/dti_cca.csv")
    scores = table.filter(like="cca")
    return table.drop(columns=scores.columns).copy(), scores.to_numpy()


def folds(table, count):
    """Yield masks of the rows of held-out subjects."""
    codes = pd.factorize(table["subject"])[0]
    return (codes % count == fold for fold in range(count))


def held_out_forecasts(table, y, is_early, degree, n_folds, **parameters):
    errors, radii = [], []
    for held in folds(table, n_folds):
        model = Model(ProcrustesShapeSpace(*y.shape[1:]), degree, **parameters)
        early, late = held & is_early.to_numpy(), held & ~is_early.to_numpy()
        model = model.fit(table[~held], y[~held]).personalize(table[early], y[early])
        errors.append(model.distances(table[late], y[late]))
        radii.append(model.forecast(table[late]).radius)
    errors = np.concatenate(errors)
    return np.sqrt(np.mean(errors**2)), np.mean(errors < np.concatenate(radii))


def held_out_centiles(model, X, y):
    found = (
        model.fit(X[~held], y[~held]).abnormality(X[held], y[held])
        for held in folds(X, 7)
    )
    return pd.concat(found)["centile"]


def with_gaps(y, share=1 / 6, seed=0):
    rng, y = np.random.default_rng(seed), y.copy()
    rows = rng.choice(len(y), int(share * len(y)), replace=False)
    y[rows, rng.integers(y.shape[1], size=len(rows))] = np.nan
    return y


def thin_plate_splines(given, y):
    """Fill each gap by bending the true mean shape onto the other landmarks."""
    mean = ProcrustesShapeSpace(*y.shape[1:]).align(y).mean(axis=0)
    filled, kernel = given.copy(), {2: "thin_plate_spline", 3: "linear"}[y.shape[2]]
    for row, at in np.argwhere(np.isnan(given[..., 0])):
        known = (np.delete(each, at, axis=0) for each in (mean, given[row]))
        filled[row, at] = RBFInterpolator(*known, kernel=kernel, degree=1)(mean[[at]])
    return filled
