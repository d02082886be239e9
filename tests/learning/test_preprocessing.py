import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.hypersphere import Hypersphere
from numpy.testing import assert_allclose

from geomstats_hgpm import KendallShapeSpace, resample_trajectories, to_phase
from tests.helpers import noisy_curve, repose

TABLE = pd.DataFrame(
    {
        "subject": list("babab"),
        "time": [14, 2, 10, 0, 11],
        "sex": list("FMFMF"),
        "note": range(5),
    }
)


def on_the_equator(angles):
    return np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])


def test_each_subjects_times_become_a_phase():
    assert to_phase(TABLE)["time"].tolist() == [1, 1, 0, 0, 0.25]
    assert TABLE["time"].max() == 14


def test_frames_are_equally_spaced_along_the_geodesics():
    angles = np.array([1.0, 2.0, 0.0, 0.4, 0.7])
    table, points = resample_trajectories(
        Hypersphere(2), TABLE, on_the_equator(angles), 5
    )
    assert table["time"].tolist() == [0, 0.5, 1, 1.5, 2, 10, 11, 12, 13, 14]
    assert list(table) == ["subject", "time", "sex"]
    assert "".join(table["sex"]) == "MMMMMFFFFF"
    assert_allclose(
        points,
        on_the_equator(np.array([0.4, 0.8, 1.2, 1.6, 2, 0, 0.7, 0.8, 0.9, 1])),
        atol=1e-12,
    )


def test_raw_shapes_keep_their_size_and_lose_their_pose():
    space = KendallShapeSpace(6, 3)
    ends = noisy_curve(space, np.array([0.0, 1.0]))
    raw = repose(ends * np.array([2, 8])[:, None, None], resize=False)
    _, points = resample_trajectories(space, TABLE.iloc[[3, 1]], raw, 3)
    assert_allclose(np.linalg.norm(points, axis=(1, 2)), [2, 4, 8])
    assert_allclose(
        space.metric.dist(points[1] / 4, ends), space.metric.dist(*ends) / 2
    )


@pytest.mark.parametrize(
    ("rows", "n_frames", "message"),
    [
        ([0, 1, 2], 5, "'a' has one distinct time"),
        ([0, 2, 2], 5, "two points for subject 'b'"),
        ([0, 2, 4], 1, "n_frames"),
    ],
)
def test_what_cannot_be_resampled_is_named(rows, n_frames, message):
    with pytest.raises(ValueError, match=message):
        resample_trajectories(
            Hypersphere(2), TABLE.iloc[rows], on_the_equator(np.arange(3.0)), n_frames
        )
