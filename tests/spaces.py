"""Small spaces of each kind that the adapter knows, beyond those of `helpers`."""

import numpy as np
from geomstats.geometry.discrete_curves import DiscreteCurvesStartingAtOrigin
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.grassmannian import Grassmannian
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.landmarks import Landmarks
from geomstats.geometry.nfold_manifold import NFoldManifold, NFoldMetric
from geomstats.geometry.poincare_ball import PoincareBall
from geomstats.geometry.poincare_half_space import PoincareHalfSpace
from geomstats.geometry.positive_lower_triangular_matrices import (
    PositiveLowerTriangularMatrices,
)
from geomstats.geometry.positive_reals import PositiveReals
from geomstats.geometry.product_manifold import ProductManifold
from geomstats.geometry.pullback_metric import PullbackDiffeoMetric
from geomstats.geometry.scalar_product_metric import ScalarProductMetric
from geomstats.geometry.spd_matrices import (
    CholeskyMap,
    SPDBuresWassersteinMetric,
    SPDLogEuclideanMetric,
    SPDMatrices,
)
from geomstats.geometry.special_euclidean import SpecialEuclidean
from geomstats.geometry.special_orthogonal import SpecialOrthogonal
from geomstats.geometry.stiefel import Stiefel
from geomstats.information_geometry.multinomial import MultinomialDistributions
from geomstats.information_geometry.normal import NormalDistributions

from geomstats_hgpm import KendallShapeSpace, LogisticSpace


def scaled(space, scale):
    return space.equip_with_metric(ScalarProductMetric(space, scale))


def spd(size, metric, **arguments):
    return SPDMatrices(size, equip=False).equip_with_metric(metric, **arguments)


CLOSED_FORM = {
    "skeleton": lambda: ProductManifold(
        [Hypersphere(2), PositiveReals(), Hypersphere(2), PositiveReals()]
    ),
    "scaled_copies": lambda: NFoldManifold(Hypersphere(2), 2).equip_with_metric(
        NFoldMetric, scales=np.array([1.0, 4.0])
    ),
    "tract": lambda: NFoldManifold(spd(2, SPDLogEuclideanMetric), 2),
    "nested": lambda: Landmarks(ProductManifold([Hypersphere(1), Euclidean(1)]), 2),
    "shape_and_score": lambda: ProductManifold(
        [KendallShapeSpace(4, 2), LogisticSpace()]
    ),
    "scaled_sphere": lambda: scaled(Hypersphere(2), 3.0),
    "log_cholesky": lambda: spd(
        2,
        PullbackDiffeoMetric,
        diffeo=CholeskyMap(),
        image_space=PositiveLowerTriangularMatrices(2),
    ),
    "elastic_curves": lambda: DiscreteCurvesStartingAtOrigin(2, 4),
    "ball": lambda: PoincareBall(2),
    "half_space": lambda: PoincareHalfSpace(3),
    "positive_reals": PositiveReals,
    "rotation_vectors": lambda: SpecialOrthogonal(3, point_type="vector"),
    "multinomial": lambda: MultinomialDistributions(2, 20),
    "normal": lambda: NormalDistributions(1),
    "centered_normal": lambda: NormalDistributions(2, "centered"),
    "diagonal_normal": lambda: NormalDistributions(2, "diagonal"),
    "grassmannian": lambda: Grassmannian(4, 2),
    "rotations_2d": lambda: SpecialOrthogonal(2),
    "rotations_4d": lambda: SpecialOrthogonal(4),
    "rigid_motions": lambda: SpecialEuclidean(3),
}
NUMERICAL = {
    "stiefel": lambda: Stiefel(4, 2),
    "bures_wasserstein": lambda: spd(2, SPDBuresWassersteinMetric),
}
MORE_SPACES = CLOSED_FORM | NUMERICAL
