"""Time and memory of the estimators on geomstats' spaces, with simulated cohorts.

Run ``python -m benchmarks.spaces``. Each large cohort is fitted in a process of its
own, so that its peak memory is its own. ``--estimator`` chooses the model.
"""

import argparse
import multiprocessing
import resource
import time

import geomstats.backend as gs
import numpy as np
import pandas as pd
from geomstats.geometry.discrete_curves import DiscreteCurvesStartingAtOrigin
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.grassmannian import Grassmannian
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.landmarks import Landmarks
from geomstats.geometry.nfold_manifold import NFoldManifold
from geomstats.geometry.poincare_ball import PoincareBall
from geomstats.geometry.poincare_half_space import PoincareHalfSpace
from geomstats.geometry.positive_reals import PositiveReals
from geomstats.geometry.product_manifold import ProductManifold
from geomstats.geometry.spd_matrices import (
    SPDBuresWassersteinMetric,
    SPDLogEuclideanMetric,
    SPDMatrices,
)
from geomstats.geometry.special_euclidean import SpecialEuclidean
from geomstats.geometry.special_orthogonal import SpecialOrthogonal
from geomstats.geometry.stiefel import Stiefel
from geomstats.information_geometry.multinomial import MultinomialDistributions
from geomstats.information_geometry.normal import NormalDistributions

from geomstats_hgpm import (
    GeodesicPolynomialRegression,
    HierarchicalGeodesicPolynomialModel,
    TimeShiftModel,
)
from geomstats_hgpm.geometry.dispatch import geometry_of


def spd(size, metric):
    return SPDMatrices(size, equip=False).equip_with_metric(metric)


SMALL = {
    "Sphere × plane": lambda: ProductManifold([Hypersphere(2), Euclidean(2)]),
    "10 spheres": lambda: NFoldManifold(Hypersphere(2), 10),
    "20 SPD 3 × 3": lambda: NFoldManifold(SPDMatrices(3), 20),
    "5 rotations": lambda: NFoldManifold(SpecialOrthogonal(3), 5),
    "5 landmarks on a sphere": lambda: Landmarks(Hypersphere(2), 5),
    "Poincaré ball": lambda: PoincareBall(2),
    "Poincaré half-plane": lambda: PoincareHalfSpace(2),
    "Positive reals": PositiveReals,
    "Grassmannian(5, 2)": lambda: Grassmannian(5, 2),
    "SE(3)": lambda: SpecialEuclidean(3),
    "SO(3) as vectors": lambda: SpecialOrthogonal(3, point_type="vector"),
    "SO(4)": lambda: SpecialOrthogonal(4),
    "Elastic curves of 20 points": lambda: DiscreteCurvesStartingAtOrigin(2, 20),
    "SPD 28 × 28": lambda: SPDMatrices(28),
    "Log-Euclidean 28 × 28": lambda: spd(28, SPDLogEuclideanMetric),
    "Multinomial": lambda: MultinomialDistributions(4, 1),
    "Normal": lambda: NormalDistributions(1),
    "Stiefel(4, 2), numerical": lambda: Stiefel(4, 2),
    "Bures–Wasserstein 5 × 5, numerical": lambda: spd(5, SPDBuresWassersteinMetric),
}
LARGE = {
    "100 SPD 3 × 3": lambda: NFoldManifold(SPDMatrices(3), 100),
    "500 spheres": lambda: NFoldManifold(Hypersphere(2), 500),
    "Log-Euclidean 100 × 100": lambda: spd(100, SPDLogEuclideanMetric),
}
ESTIMATORS = {
    "hierarchical": lambda space, X, y: HierarchicalGeodesicPolynomialModel(space).fit(
        X, y
    ),
    "regression": lambda space, X, y: GeodesicPolynomialRegression(space).fit(
        X["time"], y
    ),
    "time-shift": lambda space, X, y: TimeShiftModel(space).fit(X, y),
}


def simulate(space, n_subjects, n_visits, per_factor):
    """Draw subjects about a geodesic, each seen at its own times.

    With ``per_factor``, each factor of a product varies as much as a whole space does.
    """
    gs.random.seed(0)
    geometry, rng = geometry_of(space), np.random.default_rng(0)
    base, codes = space.random_point(), np.repeat(np.arange(n_subjects), n_visits)
    times = np.tile(np.arange(n_visits), n_subjects) + rng.random(n_subjects)[codes]
    unit = np.sqrt(max(1, per_factor * geometry.n_factors) / geometry.dim)
    vectors = geometry.scale(0.1 * times, geometry.random_tangent(base, (), rng))
    vectors += 0.05 * geometry.random_tangent(base, (n_subjects,), rng)[codes]
    vectors += 0.03 * geometry.random_tangent(base, codes.shape, rng)
    table = pd.DataFrame({"subject": codes, "time": times})
    return table, geometry.exp(unit * vectors, base)


def seconds_to_fit(estimator, space, table, points):
    start = time.perf_counter()
    ESTIMATORS[estimator](space, table, points)
    return time.perf_counter() - start


def fit_large(estimator, name):
    space = LARGE[name]()
    seconds = seconds_to_fit(estimator, space, *simulate(space, 100, 5, True))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--estimator", choices=ESTIMATORS, default="hierarchical")
    estimator = parser.parse_args().estimator
    print("12 subjects × 4 visits, the best of three fits")
    for name, build in SMALL.items():
        space = build()
        cohort = simulate(space, 12, 4, False)
        seconds = min(seconds_to_fit(estimator, space, *cohort) for _ in range(3))
        print(f"  {name:36}{seconds:6.2f} s")
    print(
        "100 subjects × 5 visits; peak memory includes the imports and the simulation"
    )
    for name in LARGE:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            seconds, gibibytes = pool.apply(fit_large, (estimator, name))
        print(f"  {name:36}{seconds:6.2f} s {gibibytes:5.2f} GiB")


if __name__ == "__main__":
    main()
