"""The public cohorts of the outside data, as a table and points."""

import numpy as np
import pandas as pd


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
