"""geomstats' own metric test cases, on our metrics."""

import geomstats.backend as gs
import pytest
from geomstats.test.data import TestData as Data
from geomstats.test.parametrizers import DataBasedParametrizer
from geomstats.test.random import RandomDataGenerator
from geomstats.test_cases.geometry import pre_shape, riemannian_metric

from geomstats_hgpm import KendallShapeSpace, LogisticSpace, ProcrustesShapeSpace
from geomstats_hgpm.geometry.hypersphere import Sphere

RANDOM = """inner_product_is_symmetric norm_is_positive normalize_is_unitary
squared_dist_is_symmetric squared_dist_is_positive dist_is_log_norm dist_is_symmetric
dist_is_positive dist_point_to_itself_is_zero dist_triangle_inequality exp_belongs
log_is_tangent exp_after_log log_after_exp exp_geodesic_ivp geodesic_boundary_points
parallel_transport_ivp_norm parallel_transport_bvp_norm
parallel_transport_ivp_transported_is_tangent
parallel_transport_bvp_transported_is_tangent"""
VECTORISED = """exp_vec log_vec dist_vec squared_dist_vec inner_product_vec norm_vec
parallel_transport_ivp_vec parallel_transport_bvp_vec"""
IN_TIME = "geodesic_bvp_reverse geodesic_bvp_belongs geodesic_ivp_belongs"
# The bound on sectional curvature is left out: the stock metric fails it in the same way.
ON_THE_QUOTIENT = """curvature_is_skew_operator curvature_bianchi_identity
parallel_transport_ivp_transported_is_horizontal"""


def data_for(random, vectorised=VECTORISED):
    """Build the data object that switches on the named cases, with no retries."""
    members = {"trials": 1, "N_VEC_REPS": [3], "N_RANDOM_POINTS": [1, 3]}
    members |= {"N_TIME_POINTS": [1, 4], "tolerances": {}}
    for names, generate in (
        (random, Data.generate_random_data),
        (vectorised, Data.generate_vec_data),
        (IN_TIME, Data.generate_random_data_with_time),
    ):
        for name in names.split():
            members[f"{name}_test_data"] = lambda self, make=generate: make(self)
            members["tolerances"][name] = {"atol": 1e-8}
    return type("MetricData", (Data,), members)()


@pytest.fixture(autouse=True)
def seed():
    gs.random.seed(0)


@pytest.fixture(
    scope="class",
    params=[Sphere(4), ProcrustesShapeSpace(4, 2), ProcrustesShapeSpace(5, 3)],
    ids=["sphere", "2d", "3d"],
)
def sphere(request):
    request.cls.space = request.param
    request.cls.data_generator = RandomDataGenerator(request.param, amplitude=4.0)


@pytest.fixture(scope="class", params=[(4, 2), (6, 3)], ids=["2d", "3d"])
def quotient(request):
    request.cls.space = KendallShapeSpace(*request.param)
    request.cls.total_space = request.cls.space.total_space


@pytest.mark.usefixtures("sphere")
class TestSphereMetrics(
    riemannian_metric.RiemannianMetricTestCase, metaclass=DataBasedParametrizer
):
    testing_data = data_for(RANDOM)


@pytest.mark.usefixtures("quotient")
class TestKendallMetric(
    pre_shape.KendallShapeMetricTestCase, metaclass=DataBasedParametrizer
):
    testing_data = data_for(f"{RANDOM} {ON_THE_QUOTIENT}")


class TestLogisticMetric(
    riemannian_metric.RiemannianMetricTestCase, metaclass=DataBasedParametrizer
):
    space = LogisticSpace(3, low=[0, -5, 10], high=[30, 5, 17])
    testing_data = data_for(
        f"{RANDOM} metric_matrix_is_spd",
        f"{VECTORISED} injectivity_radius_vec metric_matrix_vec",
    )
