from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from geomstats_hgpm import (
    HierarchicalGeodesicPolynomialModel,
    LogisticSpace,
    ProcrustesShapeSpace,
    TimeShiftModel,
)
from geomstats_hgpm.datasets import GRADES, make_ventricles
from geomstats_hgpm.visualization.results import write_results

QUICK = {"n_permutations": 39, "n_resamples": 39, "n_folds": 0, "n_times": 5}
HOSTILE = ["<script>window.hit=1</script>", "=1+1", "../x", "$\\frac$"]


@pytest.fixture
def ax():
    return Figure(dpi=50).subplots()


@pytest.fixture(scope="session")
def ventricles():
    return make_ventricles(24, n_frames=4, n_landmarks=40, random_state=0)


@pytest.fixture(scope="session")
def graded_model(ventricles):
    return HierarchicalGeodesicPolynomialModel(
        ProcrustesShapeSpace(40, 3),
        covariates=["TRS_grade", "RVF"],
        ordinal={"TRS_grade": GRADES["TRS"]},
    ).fit(ventricles.table, ventricles.points)


@pytest.fixture(scope="session")
def scores():
    rng = np.random.default_rng(0)
    subject, time = np.arange(200) // 5, 66.0 + np.arange(200) % 5 * 2
    onset, pace = rng.normal([70, 0], [3, 0.4], (40, 2))[subject].T
    values = rng.normal(30 / (1 + np.exp(0.3 * np.exp(pace) * (time - onset))))
    values[7] = np.nan
    X = pd.DataFrame({"subject": subject, "time": time})
    y = pd.DataFrame({"MMSE": values})
    return TimeShiftModel(LogisticSpace(low=0, high=30), p0=15).fit(X, y), X, y


@pytest.fixture(scope="session")
def hostile_results(ventricles, tmp_path_factory):
    """Results in which subjects, landmarks, a covariate and its levels look like code."""
    table = ventricles.table
    subjects = table["subject"].replace(
        dict(zip(table["subject"].unique(), HOSTILE, strict=False))
    )
    group = np.where(table["RVF"] > 1.5, HOSTILE[2], "</script>" + HOSTILE[0])
    table = table.assign(subject=subjects, **{"=<b>$_$": group})
    names = (*HOSTILE, *map(str, range(36)))
    cohort = replace(ventricles, table=table, names=names)
    model = HierarchicalGeodesicPolynomialModel(
        ProcrustesShapeSpace(40, 3), covariates=["=<b>$_$"]
    ).fit(table, cohort.points)
    folder = tmp_path_factory.mktemp("hostile") / "results"
    write_results(folder, model, cohort, description=HOSTILE[0], **QUICK)
    return folder, model, cohort
