import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import orthogonal_procrustes

from geomstats_hgpm import (
    HierarchicalGeodesicPolynomialModel,
    KendallShapeSpace,
    ProcrustesShapeSpace,
)
from geomstats_hgpm.datasets import GRADES, make_ventricles


def preshapes(points):
    centred = points - points.mean(axis=1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=(1, 2), keepdims=True)


def aligned(points, target):
    return np.array(
        [x @ orthogonal_procrustes(x, target)[0] for x in preshapes(points)]
    )


def volumes(cohort):
    centred = cohort.points - cohort.points.mean(axis=1, keepdims=True)
    return np.linalg.det(centred[:, cohort.faces]).sum(axis=1) / 6


@given(st.integers(8, 200))
def test_mesh_is_closed_oriented_and_uses_every_vertex(n_landmarks):
    cohort = make_ventricles(1, 1, n_landmarks, random_state=0)
    edges = {(f[i], f[i - 1]) for f in cohort.faces.tolist() for i in range(3)}
    assert len(edges) == 3 * len(cohort.faces) == 6 * n_landmarks - 12
    assert edges == {(second, first) for first, second in edges}
    assert set(cohort.faces.flat) == set(range(n_landmarks))


def test_ventricles_have_a_human_volume_and_eject_less_as_function_fails():
    cohort = make_ventricles(200, 2, 200, random_state=0)
    filled, emptied = volumes(cohort).reshape(-1, 2).T / 1000
    assert 50 < np.median(filled) < 150
    assert np.all((emptied > 0) & (emptied < filled))
    assert np.corrcoef(1 - emptied / filled, cohort.table["RVF"][::2])[0, 1] < -0.7


def test_truth_follows_the_papers_equations():
    truth = make_ventricles(1, 1, 30).truth
    time, trs, rvf = 0.8, 2.5, 1.5
    terms = np.array([1, trs, rvf, trs**2, trs * rvf, rvf**2])
    step = np.tensordot(terms[1:], truth.anchor_coef, 1)
    angle = np.linalg.norm(step)
    heading = step / angle
    anchor = np.cos(angle) * truth.intercept + np.sin(angle) * heading
    weights = np.outer(time ** np.arange(1, 4), terms)
    motion = np.tensordot(weights, truth.tangent_coef)
    turned = np.cos(angle) * heading - np.sin(angle) * truth.intercept
    motion += np.vdot(motion, heading) * (turned - heading)
    speed = np.linalg.norm(motion)
    expected = np.cos(speed) * anchor + np.sin(speed) / speed * motion
    table = pd.DataFrame({"time": [time], "TRS": trs, "RVF": rvf})
    np.testing.assert_allclose(truth(table)[0], expected, atol=1e-13)


@pytest.mark.parametrize("n_landmarks", [8, 300])
def test_alignment_to_any_member_gives_the_truth_back(n_landmarks):
    cohort = make_ventricles(20, 4, n_landmarks, 0, random_state=1, variation=0)
    truth = cohort.truth(cohort.table)
    assert np.abs(preshapes(cohort.points) - truth).max() > 0.01
    for target in (truth.mean(axis=0), truth[-1]):
        np.testing.assert_allclose(aligned(cohort.points, target), truth, atol=1e-13)


@pytest.mark.parametrize("space", [ProcrustesShapeSpace, KendallShapeSpace])
def test_the_papers_model_recovers_the_truth(space):
    cohort = make_ventricles(30, 5, 20, noise=0, random_state=0, variation=0)
    model = HierarchicalGeodesicPolynomialModel(
        space(20, 3), 3, ["TRS", "RVF"], 2, time_origin=0, center_covariates=False
    ).fit(cohort.table, cohort.points)
    truth = cohort.truth(cohort.table)
    predicted = model.predict(cohort.table, level="population")
    np.testing.assert_allclose(aligned(predicted, truth[0]), truth, atol=1e-9)


def test_variation_is_a_distance_and_noise_is_in_millimetres():
    clean = make_ventricles(400, 1, 40, 0, random_state=0, variation=0.03)
    noisy = make_ventricles(400, 1, 40, 0.5, random_state=0, variation=0.03)
    offsets = aligned(clean.points, clean.truth.intercept) - clean.truth(clean.table)
    assert np.sqrt((offsets**2).sum() / 400) == pytest.approx(0.03, rel=0.05)
    assert np.std(noisy.points - clean.points) == pytest.approx(0.5, rel=0.02)


def test_grades_are_correlated_and_never_both_extreme():
    table = make_ventricles(3000, 1, 8, random_state=0).table
    for name, grades in GRADES.items():
        assert dict(zip(table[f"{name}_grade"], table[name], strict=True)) == grades
    assert 0.3 < table["TRS"].corr(table["RVF"]) < 0.6
    assert table.query("TRS >= 2.5 and RVF >= 3").empty


def test_without_effect_the_truth_ignores_the_grades():
    cohort = make_ventricles(10, 3, 20, random_state=0, effect=0)
    shapes = cohort.truth(cohort.table).reshape(10, 3, -1)
    assert np.ptp(shapes, axis=0).max() < 1e-14 < np.ptp(shapes, axis=1).max()


def test_sparse_visits_are_staggered_within_short_windows():
    cohort = make_ventricles(100, n_landmarks=8, n_visits=(1, 4), random_state=0)
    times = cohort.table.groupby("subject")["time"]
    assert set(times.size()) == {1, 2, 3, 4}
    assert (times.max() - times.min()).max() < 0.5 < np.ptp(times.min().to_numpy())


def test_a_seed_fixes_the_cohort():
    first, again, other = (make_ventricles(3, 2, 9, random_state=n) for n in (1, 1, 2))
    np.testing.assert_array_equal(first.points, again.points)
    assert not np.allclose(first.points, other.points)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_subjects", 0),
        ("n_frames", 2.5),
        ("n_landmarks", 7),
        ("noise", -1),
        ("n_visits", (3, 2)),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        make_ventricles(**{"n_landmarks": 8, name: value})
