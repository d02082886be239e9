"""Every public feature, timed on simulated cohorts of very different forms.

python -m benchmarks.features [FORM ...]
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from geomstats.geometry.spd_matrices import SPDMatrices

import geomstats_hgpm as hgpm
from benchmarks.measure import seconds
from geomstats_hgpm.datasets import make_ventricles
from geomstats_hgpm.io import write_mesh


def shapes(kind, *sizes, **settings):
    cohort = make_ventricles(*sizes, random_state=0, **settings)
    return kind(*cohort.points.shape[1:]), cohort.table, cohort.points


def tensors():
    _, table, points = shapes(hgpm.ProcrustesShapeSpace, 2000, 10, 20)
    aligned = hgpm.ProcrustesShapeSpace(20, 3).align(points)
    return SPDMatrices(3), table, aligned.swapaxes(1, 2) @ aligned


FORMS = {
    "small": lambda: shapes(hgpm.KendallShapeSpace, 20, 5, 20),
    "paper": lambda: shapes(hgpm.ProcrustesShapeSpace, 58, 50, 938),
    "many": lambda: shapes(hgpm.ProcrustesShapeSpace, 20_000, 3, 50),
    "many-kendall": lambda: shapes(hgpm.KendallShapeSpace, 20_000, 3, 50),
    "long": lambda: shapes(hgpm.KendallShapeSpace, 12, 2000, 100),
    "fine": lambda: shapes(hgpm.ProcrustesShapeSpace, 12, 5, 100_000),
    "ragged": lambda: shapes(hgpm.KendallShapeSpace, 500, 50, 300, n_visits=(1, 12)),
    "spd": tensors,
}


def time_features(space, table, points, folder):
    model = hgpm.HierarchicalGeodesicPolynomialModel(space, 1, ["TRS", "RVF"])
    data, quiet = (table, points), {"random_state": 0, "progress": False}
    two_visits = table.groupby("subject")["time"].transform("size").to_numpy() > 1
    jobs = {
        "copy": points.copy,
        "fit": lambda: model.fit(*data),
        "predict": lambda: model.predict(table),
        "predict population": lambda: model.predict(table, "population"),
        "score": lambda: model.score(*data),
        "personalize": lambda: model.personalize(*data),
        "sample": lambda: model.sample(table, 0),
        "pooled regression": lambda: hgpm.GeodesicPolynomialRegression(space, 2).fit(
            table["time"], points
        ),
        "resample": lambda: hgpm.resample_trajectories(
            space, table[two_visits], points[two_visits], 5
        ),
        "test of time": lambda: hgpm.permutation_test(model, *data, **quiet),
        "test of a covariate": lambda: hgpm.permutation_test(
            model, *data, "TRS", **quiet
        ),
        "test by landmark": lambda: hgpm.landmark_test(model, *data, "TRS", **quiet),
        "bootstrap": lambda: hgpm.bootstrap(model, *data, **quiet),
        "influence": lambda: hgpm.influence(model, *data),
        "save": lambda: hgpm.save_model(model, folder / "model.hgpm", overwrite=True),
        "load": lambda: hgpm.load_model(folder / "model.hgpm"),
    }
    return {name: seconds(job, 3, budget=1.0) for name, job in jobs.items()}


def time_files(folder):
    """Time reading 3,000 meshes, and the command line on them."""
    import pyvista

    cohort = make_ventricles(60, 50, 938, random_state=0)
    names = [f"{row}.vtk" for row in range(len(cohort.points))]
    for name, points in zip(names, cohort.points, strict=True):
        write_mesh(folder / name, points, cohort.faces)
    path = folder / "table.csv"
    cohort.table.assign(filename=names).to_csv(path, index=False)

    def command(*words):
        call = [sys.executable, "-m", "geomstats_hgpm", *map(str, words)]
        return lambda: subprocess.run(call, check=True, capture_output=True)

    fit = ("fit", path, "--degree", 3, "--covariates", "TRS", "RVF")
    jobs = {
        "pyvista.read on each": lambda: [
            pyvista.read(folder / name).points for name in names
        ],
        "read_cohort": lambda: hgpm.read_cohort(path),
        "--help": command("--help"),
        "demo": command("demo"),
        "fit": command(*fit),
        "fit --out": command(*fit, "--out", folder / "results", "--overwrite"),
    }
    return pd.Series({name: seconds(job, 2, budget=3.0) for name, job in jobs.items()})


def main(*names):
    warnings.simplefilter("ignore", hgpm.ExtrapolationWarning)
    names = names or (*FORMS, "files")
    with tempfile.TemporaryDirectory() as folder:
        times = {
            name: time_features(*FORMS[name](), Path(folder))
            for name in names
            if name in FORMS
        }
        print(
            pd.DataFrame(times).to_string(
                float_format=lambda value: np.format_float_positional(
                    value, 2, fractional=False, trim="-"
                )
            )
        )
        if "files" in names:
            print(time_files(Path(folder)).round(2).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
