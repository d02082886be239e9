import numpy as np
import pytest

from geomstats_hgpm import (
    GeodesicPolynomialRegression,
    KendallShapeSpace,
    ProcrustesShapeSpace,
    SuspectShapeWarning,
    TimeShiftModel,
    read_cohort,
)
from geomstats_hgpm import HierarchicalGeodesicPolynomialModel as Model
from geomstats_hgpm.datasets import make_ventricles

pytestmark = pytest.mark.filterwarnings("error::geomstats_hgpm.SuspectShapeWarning")


def suspects(table, points, **settings):
    model = Model(ProcrustesShapeSpace(*points.shape[1:]), **settings)
    with pytest.warns(SuspectShapeWarning, match="subject .* at time"):
        return model.fit(table, points).suspect_shapes_["problem"].to_dict()


@pytest.fixture
def cohort():
    return make_ventricles(10, 6, 200, random_state=0)


@pytest.mark.parametrize("rows", [[0], [17], range(12, 18), range(0, 60, 3)])
def test_mirrored_shapes_are_flagged(cohort, rows):
    cohort.points[rows, :, 0] *= -1
    assert suspects(cohort.table, cohort.points) == dict.fromkeys(rows, "mirrored")


def test_a_cohort_of_half_left_and_half_right_shapes_flags_one_half(cohort):
    cohort.points[:30, :, 0] *= -1
    assert list(suspects(cohort.table, cohort.points)) in (
        list(range(30)),
        list(range(30, 60)),
    )


@pytest.mark.parametrize(
    "order", [np.random.default_rng(0).permutation(200), np.r_[150, 1:150, 0, 151:200]]
)
def test_landmarks_out_of_order_are_flagged(cohort, order):
    cohort.points[21] = cohort.points[21, order]
    assert suspects(cohort.table, cohort.points) == {21: "correspondence"}


def test_a_shape_that_is_only_unusual_is_not_flagged(cohort):
    aligned = ProcrustesShapeSpace(200, 3).align(cohort.points)
    aligned[6:12, :, 0] *= 1.6
    assert (
        Model(ProcrustesShapeSpace(200, 3))
        .fit(cohort.table, aligned)
        .suspect_shapes_.empty
    )


@pytest.mark.parametrize("kind", [Model, TimeShiftModel])
def test_personalizing_leaves_out_a_newcomers_wrong_visits(cohort, kind):
    model = kind(ProcrustesShapeSpace(200, 3)).fit(cohort.table[6:], cohort.points[6:])
    table, points = cohort.table[:3], cohort.points[:3].copy()
    clean = model.personalize(table[2:], points[2:]).predict(table)
    points[:2] *= [1, 1, -1]
    with pytest.warns(
        SuspectShapeWarning, match=r"row 0\) is mirrored.*row 1\) is mirrored"
    ):
        personal = model.personalize(table, points)
    np.testing.assert_allclose(personal.predict(table), clean, atol=1e-10)


def test_a_newcomer_with_no_sound_visit_is_refused(cohort):
    model = Model(ProcrustesShapeSpace(200, 3)).fit(cohort.table, cohort.points)
    order = np.random.default_rng(0).permutation(200)
    with pytest.raises(ValueError, match=r"Every visit.*out of correspondence"):
        model.personalize(cohort.table[:1], cohort.points[:1, order])


def test_a_single_regression_flags_by_row(cohort):
    cohort.points[4, :, 1] *= -1
    with pytest.warns(SuspectShapeWarning, match="row 4 is mirrored"):
        GeodesicPolynomialRegression(KendallShapeSpace(200, 3)).fit(
            range(6), cohort.points[:6]
        )


@pytest.mark.parametrize(
    ("path", "swap"),
    [
        ("r/rats.csv", [2, 3]),
        ("running/running.csv", [0, 14]),
        ("heart/heart.csv", [0, 700]),
    ],
)
def test_real_data_are_clean_until_two_landmarks_are_swapped(data_dir, path, swap):
    cohort = read_cohort(data_dir / path)
    model = Model(ProcrustesShapeSpace(*cohort.points.shape[1:]), 3)
    assert model.fit(cohort.table, cohort.points).suspect_shapes_.empty
    cohort.points[12, swap] = cohort.points[12, swap[::-1]]
    cohort.points[20, :, 0] *= -1
    found = suspects(cohort.table, cohort.points, degree=3)
    assert found == {12: "correspondence", 20: "mirrored"}
