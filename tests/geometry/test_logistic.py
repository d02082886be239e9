import geomstats.backend as gs
import numpy as np
import pytest
from scipy.integrate import quad

from geomstats_hgpm import LogisticSpace


def test_geodesics_are_the_logistic_curves_of_the_paper():
    p0, v0, times = 0.3, -0.05, np.linspace(-20, 20, 9)[:, None]
    expected = 1 / (1 + (1 / p0 - 1) * np.exp(-v0 * times / (p0 * (1 - p0))))
    assert np.allclose(
        LogisticSpace().metric.exp(gs.array(v0 * times), gs.array([p0])), expected
    )


def test_distance_is_the_length_under_the_metric_matrix():
    metric = LogisticSpace(low=2, high=30).metric
    length, _ = quad(
        lambda at: float(metric.metric_matrix(gs.array([at]))[0, 0]) ** 0.5, 3, 25
    )
    assert float(metric.dist(gs.array([3.0]), gs.array([25.0]))) == pytest.approx(
        length
    )


def test_projection_brings_bounds_inside_and_leaves_the_rest():
    space, points = LogisticSpace(2, high=[1, 30]), gs.array([[0, 31], [0.5, 29]])
    assert space.belongs(points).tolist() == [False, True]
    assert space.belongs(space.projection(points)).all()
    assert np.array_equal(space.projection(points)[1], points[1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"low": 30, "high": 0}, "low must be below high"),
        ({"dim": 2, "high": [1, 2, 3]}, "high must be one finite number"),
        ({"low": -np.inf}, "low must be one finite number"),
        ({"dim": 0}, "number of scores"),
    ],
)
def test_bad_bounds_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        LogisticSpace(**arguments)
