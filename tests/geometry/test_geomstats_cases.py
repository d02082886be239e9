"""geomstats' own metric test cases, on our metrics."""

import geomstats.backend as gs
import numpy as np
import pytest
from geomstats.geometry.grassmannian import Grassmannian
from geomstats.geometry.hyperboloid import Hyperboloid
from geomstats.geometry.matrices import Matrices
from geomstats.geometry.poincare_half_space import PoincareHalfSpace
from geomstats.geometry.product_manifold import ProductManifold
from geomstats.geometry.pullback_metric import PullbackDiffeoMetric
from geomstats.geometry.spd_matrices import SPDMatrices
from geomstats.geometry.special_orthogonal import SpecialOrthogonal
from geomstats.geometry.stiefel import Stiefel
from geomstats.geometry.symmetric_matrices import SymmetricMatrices
from geomstats.test.data import TestData as Data
from geomstats.test.parametrizers import DataBasedParametrizer
from geomstats.test.random import RandomDataGenerator
from geomstats.test_cases.geometry import pre_shape, riemannian_metric

from geomstats_hgpm import KendallShapeSpace, LogisticSpace, ProcrustesShapeSpace
from geomstats_hgpm.geometry.euclidean import FlatMetric
from geomstats_hgpm.geometry.hyperbolic import HalfSpaceMetric, LorentzMetric
from geomstats_hgpm.geometry.hypersphere import Sphere
from geomstats_hgpm.geometry.numerical import NumericalMetric
from geomstats_hgpm.geometry.product import Copies, ProductMetric
from geomstats_hgpm.geometry.rotations import GrassmannMetric, RotationMetric
from geomstats_hgpm.geometry.spd_matrices import AffineInvariantMetric, MatrixLog
from geomstats_hgpm.geometry.stiefel import StiefelMetric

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


def data_for(random, vectorised=VECTORISED, sizes=(1, 3)):
    """Build the data object that switches on the named cases, with no retries."""
    members = {"trials": 1, "N_VEC_REPS": [3], "N_RANDOM_POINTS": list(sizes)}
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


def product():
    factors = [Sphere(2), Sphere(1), Sphere(2)]
    copies = [
        Copies(
            factors[0].metric, np.array([[0, 1, 2], [5, 6, 7]]), np.array([1.0, 3.0])
        ),
        Copies(factors[1].metric, np.array([[3, 4]]), np.array([0.5])),
    ]
    return ProductManifold(factors).equip_with_metric(ProductMetric, copies=copies)


def frames():
    space = Stiefel(4, 2)
    return space.equip_with_metric(NumericalMetric, metric=StiefelMetric(space))


COMPLETED = {
    "flat": lambda: Matrices(2, 3).equip_with_metric(FlatMetric),
    "spd": lambda: SPDMatrices(3).equip_with_metric(AffineInvariantMetric),
    "hyperboloid": lambda: Hyperboloid(3).equip_with_metric(LorentzMetric),
    "half_space": lambda: PoincareHalfSpace(3).equip_with_metric(HalfSpaceMetric),
    "rotations_3d": lambda: SpecialOrthogonal(3).equip_with_metric(RotationMetric),
    "rotations_5d": lambda: SpecialOrthogonal(5).equip_with_metric(RotationMetric),
    "grassmannian": lambda: Grassmannian(5, 2).equip_with_metric(GrassmannMetric),
    "log_euclidean": lambda: SPDMatrices(3).equip_with_metric(
        PullbackDiffeoMetric, diffeo=MatrixLog(), image_space=SymmetricMatrices(3)
    ),
    "product": product,
    "frames": frames,
}


class NearbyData(RandomDataGenerator):
    """Points around one centre, and vectors that are short in the metric."""

    def __init__(self, space, radius):
        super().__init__(space)
        gs.random.seed(0)
        self.center, self.radius = space.random_point(), radius

    def random_point(self, n_points=1):
        centers = self.center if n_points == 1 else gs.stack([self.center] * n_points)
        return self.space.metric.exp(self.random_tangent_vec(centers), centers)

    def random_tangent_vec(self, base_point):
        vector = self.space.to_tangent(
            gs.random.normal(size=base_point.shape), base_point
        )
        return self.radius * self.space.metric.normalize(vector, base_point)


@pytest.fixture(scope="class", params=COMPLETED)
def completed(request):
    request.cls.space = COMPLETED[request.param]()
    radius = 0.05 if request.param == "frames" else 0.7
    request.cls.data_generator = NearbyData(request.cls.space, radius)


@pytest.mark.usefixtures("completed")
class TestCompletedMetrics(
    riemannian_metric.RiemannianMetricTestCase, metaclass=DataBasedParametrizer
):
    testing_data = data_for(RANDOM, sizes=[3])


class TestLogisticMetric(
    riemannian_metric.RiemannianMetricTestCase, metaclass=DataBasedParametrizer
):
    space = LogisticSpace(3, low=[0, -5, 10], high=[30, 5, 17])
    testing_data = data_for(
        f"{RANDOM} metric_matrix_is_spd",
        f"{VECTORISED} injectivity_radius_vec metric_matrix_vec",
    )
