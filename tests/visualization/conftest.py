from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from geomstats_hgpm import (
    HierarchicalGeodesicPolynomialModel,
    LogisticSpace,
    ProcrustesShapeSpace,
    SuspectVisitWarning,
    TimeShiftModel,
    io,
)
from geomstats_hgpm.datasets import GRADES, make_ventricles
from geomstats_hgpm.io.tables.dates import years_of
from geomstats_hgpm.visualization.results import write_results

QUICK = {"n_permutations": 39, "n_resamples": 39, "n_folds": 0, "n_times": 5}
HOSTILE = [
    "<script>window.hit=1</script>",
    "=1+1",
    "../x",
    "$\\frac$",
    "患者",
    "L" * 150,
]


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
    """Meshes whose subjects and covariate have names that are long, Chinese or like code."""
    table = ventricles.table
    subjects = table["subject"].replace(
        dict(zip(table["subject"].unique(), HOSTILE, strict=False))
    )
    group = np.where(
        table["RVF"] > 1.5, HOSTILE[2], f"対照</script>{HOSTILE[0]}{HOSTILE[5]}"
    )
    table = table.assign(subject=subjects, **{"=<b>$_$": group})
    cohort = replace(ventricles, table=table, length_unit="mm")
    model = HierarchicalGeodesicPolynomialModel(
        ProcrustesShapeSpace(40, 3), covariates=["=<b>$_$"]
    ).fit(table, cohort.points)
    folder = tmp_path_factory.mktemp("hostile") / "results"
    write_results(folder, model, cohort, description=HOSTILE[0], **QUICK)
    return folder, model, cohort


@pytest.fixture(scope="session")
def skull_results(tmp_path_factory):
    """Octagons of radius 10 mm that widen by 1% a year and narrow alike, in random poses.

    The nose of rat 5 is 1 mm out of place at its third visit, and a landmark of rat 2 is
    coded 9999.
    """
    rng = np.random.default_rng(0)
    subject, visit = np.divmod(np.arange(96), 8)
    dates = pd.Series(pd.to_datetime([f"{2001 + each}-03-08" for each in visit]))
    octagon = 10 * np.exp(2j * np.pi * np.arange(8) / 8)
    points = octagon + 0.01 * (visit[:, None] - 3.5) * octagon.conj()
    points += rng.normal(0, 0.003, (96, 8, 2)) @ [1, 1j]
    points[5 * 8 + 2, 2] += 1
    points = points * np.exp(1j * rng.normal(0, 0.3, (96, 1))) + rng.normal(
        size=(96, 1)
    )
    points[2 * 8 + 1, 6] = 9999 + 9999j
    table = pd.DataFrame({"subject": subject, "time": years_of(dates), "date": dates})
    names = ("a", "b", "nose", "<i>d", "e", "f", "g", "h")
    cohort = io.Cohort(
        table, np.stack([points.real, points.imag], -1), None, names, length_unit="mm"
    )
    with pytest.warns(SuspectVisitWarning):
        model = HierarchicalGeodesicPolynomialModel(ProcrustesShapeSpace(8, 2)).fit(
            table, cohort.points
        )
    folder = tmp_path_factory.mktemp("skulls")
    write_results(folder, model, cohort, links=[["a", 2, "nose"]], **QUICK)
    return folder, model, cohort


@pytest.fixture(scope="session")
def decline_results(tmp_path_factory):
    """Scores that fall 4 years later with schooling. One is missing, and one age mistyped."""
    rng = np.random.default_rng(0)
    subject, age = np.arange(300) // 5, 66.0 + np.arange(300) % 5 * 2
    onset, pace = rng.normal([68, 0], [1.5, 0.3], (60, 2)).T
    onset[0], pace[0] = 64.5, 0.8
    onset, pace = onset[subject] + 4 * (subject % 2), np.exp(pace[subject])
    values = rng.normal(30 / (1 + np.exp(0.4 * pace * (age - onset))), 0.5)
    values[7], age[13] = np.nan, 720
    table = pd.DataFrame(
        {
            "subject": subject,
            "time": age,
            "school": np.array(["no", "yes"])[subject % 2],
        }
    )
    cohort = io.Cohort(
        table,
        values[:, None],
        None,
        ("MMSE",),
        time_unit="years",
        units={"MMSE": "points"},
    )
    model = TimeShiftModel(LogisticSpace(low=0, high=30), ["school"], p0=15)
    with pytest.warns(SuspectVisitWarning):
        model.fit(table, pd.DataFrame({"MMSE": values}))
    folder = tmp_path_factory.mktemp("decline")
    write_results(folder, model, cohort, **QUICK)
    return folder, model, cohort
