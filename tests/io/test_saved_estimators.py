from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.hypersphere import Hypersphere
from sklearn.base import clone

from geomstats_hgpm import (
    HierarchicalGeodesicPolynomialModel,
    KendallShapeSpace,
    LogisticSpace,
    ProcrustesShapeSpace,
    TimeShiftModel,
    load_model,
    save_model,
)
from geomstats_hgpm.datasets import GRADES, make_ventricles
from geomstats_hgpm.io import load_extras
from tests.helpers import cohort_points, visit_table
from tests.io.saved.regenerate import simulated_scores

OPTIONS = {
    "plain": {},
    "paper": {"degree": 2, "covariates": ["TRS", "RVF"], "covariate_degree": 2},
    "mixed": {"method": "mixed", "covariates": ["sex"], "include_size": True},
    "graded": {
        "covariates": ("TRS_grade",),
        "ordinal": {"TRS_grade": GRADES["TRS"]},
        "tangent_covariates": ["RVF"],
        "covariate_visit": "last",
    },
    "periodic": {"time_basis": "periodic", "period": 1.5, "time_origin": 0},
    "splines": {
        "time_basis": "spline",
        "n_time_knots": 3,
        "covariates": ["RVF"],
        "covariate_basis": "spline",
    },
    "kernels": {"covariates": ["RVF"], "covariate_basis": "kernel"},
    "path": {"covariates": ["TRS"], "covariate_degree": 2, "transport": "path"},
    "kendall": {"space": KendallShapeSpace(8, 3), "covariates": ["TRS"]},
}


def newcomers_of(table):
    return table.assign(subject="new " + table["subject"])


def behaviour(model, table, points):
    newcomers = newcomers_of(table)
    return [
        model.predict(table),
        model.predict(table, level="population"),
        model.personalize(newcomers, points).predict(newcomers),
        model.sample(table, random_state=0),
        str(model.summary()),
    ]


def assert_survives_saving(model, table, points, folder):
    loaded = load_model(save_model(model.fit(table, points), folder / "model.hgpm"))
    np.testing.assert_equal(
        behaviour(loaded, table, points), behaviour(model, table, points)
    )


@pytest.mark.parametrize("name", OPTIONS)
def test_a_hierarchical_model_behaves_the_same_after_loading(tmp_path, name):
    cohort = make_ventricles(16, 5, 8, random_state=0)
    sex = pd.Categorical(np.repeat(["F", "M"], 40))
    options = {"space": ProcrustesShapeSpace(8, 3)} | OPTIONS[name]
    model = HierarchicalGeodesicPolynomialModel(**options)
    assert_survives_saving(model, cohort.table.assign(sex=sex), cohort.points, tmp_path)


@pytest.mark.parametrize("n_scores", [1, 2])
def test_a_model_of_scores_behaves_the_same_after_loading(tmp_path, n_scores):
    table, scores = simulated_scores(n_scores)
    space = LogisticSpace(n_scores, high=30)
    model = TimeShiftModel(space, ["TRS"], n_sources=n_scores - 1)
    assert_survives_saving(model, table, pd.DataFrame(scores), tmp_path)


def test_a_curved_time_shift_model_behaves_the_same_after_loading(tmp_path):
    table, space = visit_table(12), Hypersphere(2)
    model = TimeShiftModel(space, n_sources=1)
    assert_survives_saving(model, table, cohort_points(space, table), tmp_path)


@pytest.mark.parametrize("name", ["regression", "hierarchical", "time_shift"])
def test_a_file_saved_earlier_still_gives_its_results(name):
    path = Path(__file__).parent / "saved" / f"{name}.hgpm"
    model, saved = load_model(path), load_extras(path)
    X, y = saved["X"], saved["y"]
    np.testing.assert_allclose(model.predict(X), saved["predicted"], atol=1e-8)
    assert vars(model).keys() == vars(clone(model).fit(X, y)).keys()
    if name != "regression":
        predicted = model.personalize(newcomers_of(X), y).predict(newcomers_of(X))
        np.testing.assert_allclose(predicted, saved["personalized"], atol=1e-5)
