"""The two-stage and mixed methods compared, and the periodic basis on a real heart.

python -m benchmarks.method_comparison DATA_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import cross_val_score

from benchmarks.simulation import simulate
from geomstats_hgpm import (
    HeldOutVisits,
    HierarchicalGeodesicPolynomialModel,
    KendallShapeSpace,
    LastVisit,
    ProcrustesShapeSpace,
    covariate_tests,
    landmark_test,
    neg_mean_squared_distance,
    read_cohort,
)

METHODS = ("auto", "two-stage", "mixed")


def population_error(seed, method, noise):
    """Return the mean squared distance to the true trajectory, from age 60 to 92."""
    data = simulate(seed, n_subjects=120, visits=(2, 5), noise=noise)
    grid = pd.DataFrame(
        {"time": np.linspace(60, 92, 33), "nuisance": 0.0, "tested": 0.0}
    )
    space = ProcrustesShapeSpace(30, 3)
    model = HierarchicalGeodesicPolynomialModel(
        space, covariates=["nuisance"], method=method
    )
    fitted = model.fit(data.table, data.points).predict(grid)
    return KendallShapeSpace(30, 3).metric.squared_dist(fitted, data.truth(grid)).mean()


def sparse_cohorts():
    rows = {}
    for noise in (0.002, 0.005, 0.01, 0.02):
        errors = {
            method: np.sqrt(
                np.mean([population_error(seed, method, noise) for seed in range(20)])
            )
            for method in METHODS[:2]
        }
        rows[noise] = errors | {"ratio": errors["two-stage"] / errors["auto"]}
    return pd.DataFrame(rows).T.rename_axis("noise")


def held_out_error(table, points, splitter, **settings):
    space = ProcrustesShapeSpace(*points.shape[1:])
    model = HierarchicalGeodesicPolynomialModel(space, **settings)
    scores = cross_val_score(
        model, table, points, cv=splitter, scoring=neg_mean_squared_distance
    )
    return np.sqrt(-scores.mean())


def last_visits(rats, running):
    cohorts = {
        "rats, log age": (
            rats.table.assign(time=np.log(rats.table["time"])),
            rats.points,
        ),
        "running, phase": (
            running.table.assign(time=running.table["phase"]),
            running.points,
        ),
    }
    errors = {
        (name, degree): {
            method: held_out_error(*cohort, LastVisit(), degree=degree, method=method)
            for method in METHODS
        }
        for name, cohort in cohorts.items()
        for degree in (1, 2, 3, 4)
    }
    return pd.DataFrame(errors).T.rename_axis(["data", "degree"])


def heart_bases(heart):
    arguments = (heart.table, heart.points, HeldOutVisits(5))
    errors = {
        2 * count: {
            "polynomial": held_out_error(*arguments, degree=2 * count),
            "periodic": held_out_error(
                *arguments, degree=count, time_basis="periodic", period=25
            ),
        }
        for count in (1, 2, 3, 4)
    }
    return pd.DataFrame(errors).T.rename_axis("terms")


def runners(running):
    """Test mass and foot strike at 3.5 m/s, and name the markers where they act."""
    rows = (running.table["speed"] == 3.5).to_numpy()
    model = HierarchicalGeodesicPolynomialModel(
        KendallShapeSpace(28, 3),
        3,
        ["mass", "footstrike"],
        time="phase",
        include_size=True,
    )
    arguments = (model, running.table[rows], running.points[rows])
    print(f"\n{running.table[rows]['subject'].nunique()} runners at 3.5 m/s")
    print(
        covariate_tests(*arguments, 9999, 0, on="both").to_frame().round(4).to_string()
    )
    for term in model.covariates:
        where = landmark_test(*arguments, term, 9999, random_state=0)
        table = where.to_frame().set_axis(running.names).query("pvalue <= 0.05")
        print(where.contrast, table.round(4).to_string(), sep="\n")


def main(folder):
    paths = ("r/rats.csv", "running/running.csv", "heart/heart.csv")
    rats, running, heart = (read_cohort(Path(folder) / path) for path in paths)
    print(
        "Simulated sparse cohorts, error of the population",
        sparse_cohorts().round(4),
        sep="\n",
    )
    print(
        "\nError at a held-out last visit",
        last_visits(rats, running).round(4),
        sep="\n",
    )
    print(
        "\nError at held-out frames of the heart", heart_bases(heart).round(4), sep="\n"
    )
    runners(running)


if __name__ == "__main__":
    main(sys.argv[1])
