import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.hypersphere import Hypersphere
from sklearn.base import clone

from geomstats_hgpm import (
    ExtrapolationWarning,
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


def simulated_scores(n_scores):
    """Simulate 40 subjects' rising scores between 0 and 30."""
    rng = np.random.default_rng(0)
    table = make_ventricles(40, 5, 8, random_state=0).table
    shift, pace = np.repeat(rng.normal(0, [[0.2], [0.4]], (2, 40)), 5, axis=1)
    offsets = np.repeat(rng.normal(0, 0.5, (40, 1)), 5, axis=0) * np.arange(n_scores)
    logits = 3 * np.exp(pace) * (table["time"].to_numpy() - 0.5 - shift)
    scores = 30 / (1 + np.exp(offsets - logits[:, None]))
    return table, np.clip(scores + rng.normal(0, 0.6, scores.shape), 0, 30)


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
    if name != "regression":
        predicted = model.personalize(newcomers_of(X), y).predict(newcomers_of(X))
        np.testing.assert_allclose(predicted, saved["personalized"], atol=1e-5)


RELEASED = [
    "mixed_scores",
    "mixed_spd",
    "mixed_spline_ordinal",
    "periodic_kernel_path",
    "shift_line",
    "shift_one_score",
    "shift_shapes",
    "shift_sphere",
    "shift_three_scores",
    "two_stage_size",
]


@pytest.fixture(scope="module")
def format_1(data_dir):
    if not (folder := data_dir.parent / "saved-v1").is_dir():
        pytest.skip("The outside data come without models of format 1")
    return folder


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", RELEASED)
def test_a_model_of_format_1_gives_its_recorded_answers(
    format_1, tmp_path, name, saved_again
):
    model = load_model(format_1 / f"{name}.hgpm")
    if saved_again:
        model = load_model(save_model(model, tmp_path / "model.hgpm"))
    X, recorded = (
        pd.read_csv(format_1 / f"{name}.csv"),
        np.load(format_1 / f"{name}.npz"),
    )
    for level in ("subject", "population"):
        np.testing.assert_allclose(model.predict(X, level), recorded[level], atol=1e-8)
    new = X[:6].assign(subject="new")
    personal = model.personalize(new[:3], recorded["y"][:3])
    np.testing.assert_allclose(
        personal.predict(new), recorded["personalized"], atol=1e-6
    )
    assert f"Subjects {X.subject.nunique()}" in " ".join(str(model.summary()).split())


def test_a_regression_of_format_1_gives_its_recorded_answers(format_1):
    recorded = np.load(format_1 / "regression.npz")
    predicted = load_model(format_1 / "regression.hgpm").predict(recorded["X"])
    np.testing.assert_allclose(predicted, recorded["predicted"], atol=1e-12)


def test_an_arrow_dictionary_covariate_survives_saving(tmp_path):
    pyarrow = pytest.importorskip("pyarrow")
    table, space = visit_table(12), Hypersphere(2)
    coded = pyarrow.array(table["sex"].tolist()).dictionary_encode()
    table["sex"] = pd.arrays.ArrowExtensionArray(coded)
    model = HierarchicalGeodesicPolynomialModel(space, covariates=["sex"])
    assert_survives_saving(model, table, cohort_points(space, table), tmp_path)


def test_an_arrow_dictionary_covariate_of_format_1_loads():
    # Simulated: y = 2 time + 3 for men, with noise of SD 0.01.
    model = load_model(Path(__file__).parent / "saved" / "arrow_dictionary.hgpm")
    asked = pd.DataFrame({"time": 1.0, "sex": ["F", "M"]})
    np.testing.assert_allclose(model.predict(asked)[:, 0], [2, 5], atol=0.02)


def cohort_model(kind):
    if kind == "hierarchical":
        cohort = make_ventricles(16, 5, 8, random_state=0)
        table, points = cohort.table, cohort.points
        model = HierarchicalGeodesicPolynomialModel(
            ProcrustesShapeSpace(8, 3),
            covariates=["mass"],
            include_size=True,
            n_modes=0,
        )
    else:
        table, points = simulated_scores(1)
        model = TimeShiftModel(LogisticSpace(high=30), covariates=["mass"])
    codes = pd.factorize(table["subject"])[0]
    table = table.assign(subject="patient " + table["subject"], mass=np.sin(codes))
    return model, table, points


def saved_sizes(model, path):
    with np.load(save_model(model, path)) as archive:
        names = [name for name in archive.files if name != "model.json"]
        return archive["model.json"], sum(archive[name].size for name in names)


@pytest.mark.parametrize("kind", ["hierarchical", "time_shift"])
def test_a_model_without_subjects_holds_the_population_and_nobody(tmp_path, kind):
    model, table, points = cohort_model(kind)
    public = model.fit(table, points).without_subjects()
    text, size = saved_sizes(public, tmp_path / "public.hgpm")
    assert b"patient" in saved_sizes(model, tmp_path / "whole.hgpm")[0]
    assert b"patient" not in text + pickle.dumps(public)
    # Nothing in the file grows with the cohort.
    some = table["subject"].isin(table["subject"].unique()[:14])
    fewer = clone(model).fit(table[some], points[some]).without_subjects()
    assert saved_sizes(fewer, tmp_path / "fewer.hgpm")[1] == size

    loaded = load_model(tmp_path / "public.hgpm")
    np.testing.assert_equal(
        behaviour(loaded, table, points)[1:4], behaviour(model, table, points)[1:4]
    )
    np.testing.assert_array_equal(
        loaded.predict(table), model.predict(table, "population")
    )
    assert loaded.subjects_.empty and not model.subjects_.empty


def test_a_model_without_subjects_still_warns_of_extrapolation():
    model, table, points = cohort_model("hierarchical")
    with pytest.warns(ExtrapolationWarning, match="mass=5"):
        model.fit(table, points).without_subjects().predict(table.assign(mass=5))
