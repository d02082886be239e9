import geomstats.backend as gs
import numpy as np
import pytest
from geomstats.test.data import TestData
from geomstats.test.parametrizers import DataBasedParametrizer
from geomstats.test_cases.geometry.riemannian_metric import RiemannianMetricTestCase
from scipy.integrate import quad

from geomstats_hgpm import LogisticSpace

PROPERTIES = [
    "dist_is_log_norm",
    "dist_is_symmetric",
    "dist_point_to_itself_is_zero",
    "dist_triangle_inequality",
    "exp_after_log",
    "exp_belongs",
    "exp_geodesic_ivp",
    "geodesic_boundary_points",
    "inner_product_is_symmetric",
    "log_after_exp",
    "log_is_tangent",
    "metric_matrix_is_spd",
    "parallel_transport_bvp_norm",
    "parallel_transport_ivp_norm",
    "parallel_transport_ivp_transported_is_tangent",
]
VECTORISED = [
    "dist",
    "exp",
    "injectivity_radius",
    "inner_product",
    "log",
    "metric_matrix",
    "parallel_transport_bvp",
    "parallel_transport_ivp",
]


class LogisticMetricData(TestData):
    trials = 1
    fail_for_not_implemented_errors = True


for name in PROPERTIES:
    setattr(
        LogisticMetricData,
        f"{name}_test_data",
        lambda self: self.generate_random_data(),
    )
for name in VECTORISED:
    setattr(
        LogisticMetricData,
        f"{name}_vec_test_data",
        lambda self: self.generate_vec_data(),
    )


class TestLogisticMetric(RiemannianMetricTestCase, metaclass=DataBasedParametrizer):
    space = LogisticSpace(3, low=[0, -5, 10], high=[30, 5, 17])
    testing_data = LogisticMetricData()

    @pytest.fixture(autouse=True)
    def seeded(self):
        gs.random.seed(0)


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
