import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.hypersphere import Hypersphere
from scipy.spatial.transform import Rotation

from geomstats_hgpm import HierarchicalGeodesicPolynomialModel, inference, io
from geomstats_hgpm.visualization.results import write_results
from geomstats_hgpm.visualization.results.predictions import SavedResults
from geomstats_hgpm.visualization.results.scene import Placement


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def test_the_tables_hold_the_librarys_numbers(hostile_results):
    folder, model, cohort = hostile_results
    tests = inference.covariate_tests(model, cohort.table, cohort.points, 39, 0)
    written = pd.read_csv(folder / "tables/tests_of_covariates.csv")
    np.testing.assert_allclose(written.iloc[:, 2:], tests.to_frame())


def test_meshes_are_the_saved_models_predictions_at_the_inputs_size(hostile_results):
    pytest.importorskip("pyvista")
    folder, model, cohort = hostile_results
    (name,) = model.covariates
    row = pd.DataFrame({"time": [1.0], name: model.covariates_[name].mode()[0]})
    mesh = io.read_shape(folder / "meshes/typical_subject/typical_subject_004.vtk")
    np.testing.assert_allclose(
        mesh.points, SavedResults.load(folder).predict(row).shapes[0]
    )
    sizes = np.sqrt(40 * cohort.points.var(axis=1).sum(axis=1))
    assert np.linalg.norm(mesh.points) == pytest.approx(np.exp(np.log(sizes).mean()))


def test_shapes_that_share_a_pose_come_back_in_it(ventricles):
    shape = ventricles.points[0] - ventricles.points[0].mean(axis=0)
    aligned = (
        shape / np.linalg.norm(shape) @ Rotation.random(random_state=0).as_matrix()
    )
    placement = Placement.learn(np.array([shape / 2 + 7, 2 * shape]), aligned, False)
    np.testing.assert_allclose(aligned @ placement.matrix, shape, atol=1e-9)


def test_users_text_stays_text_in_tables_and_file_names(hostile_results):
    folder = hostile_results[0]
    assert list(folder.parent.iterdir()) == [folder]
    for name in contents(folder):
        assert ".." not in name and not set(name) & set("<>$=\\")
    subjects = pd.read_csv(folder / "tables/subjects.csv")["subject"]
    assert {"'=1+1", "../x", "<script>window.hit=1</script>"} <= set(subjects)


def test_any_space_gets_a_report_and_the_same_input_gives_the_same_files(tmp_path):
    points = np.random.default_rng(0).normal([5, 0, 0], size=(3, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    cohort = io.Cohort(pd.DataFrame({"who": "a", "age": [0, 1, 2]}), points)
    for name in "ab":
        model = HierarchicalGeodesicPolynomialModel(
            Hypersphere(2), subject="who", time="age"
        )
        report = write_results(tmp_path / name, model.fit(cohort.table, points), cohort)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert "The bootstrap could not be run: there is one subject" in report.read_text(
        "utf-8"
    )
    table = SavedResults.load(tmp_path / "a").predict(pd.DataFrame({"time": [1]})).table
    np.testing.assert_allclose(table[["y0", "y1", "y2"]], [model.intercept_])
