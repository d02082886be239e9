"""Spaces, simulated data and independent references shared by the tests."""

import numpy as np
import pandas as pd
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.hyperboloid import Hyperboloid
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.pre_shape import PreShapeSpace
from geomstats.geometry.spd_matrices import SPDLogEuclideanMetric, SPDMatrices
from geomstats.geometry.special_orthogonal import SpecialOrthogonal
from scipy.stats import special_ortho_group

from geomstats_hgpm import KendallShapeSpace, ProcrustesShapeSpace
from geomstats_hgpm.geometry.dispatch import geometry_of


def stock_quotient(k_landmarks, ambient_dim):
    space = PreShapeSpace(k_landmarks, ambient_dim)
    return space.equip_with_group_action("rotations").equip_with_quotient()


SPACES = {
    "euclidean": lambda: Euclidean(3),
    "sphere": lambda: Hypersphere(2),
    "big_sphere": lambda: Hypersphere(30),
    "pre_shape": lambda: PreShapeSpace(4, 2),
    "quotient": lambda: stock_quotient(5, 3),
    "procrustes": lambda: ProcrustesShapeSpace(5, 3),
    "kendall_2d": lambda: KendallShapeSpace(5, 2),
    "kendall_3d": lambda: KendallShapeSpace(5, 3),
    "spd": lambda: SPDMatrices(2),
    "hyperboloid": lambda: Hyperboloid(2),
    "rotations": lambda: SpecialOrthogonal(3),
    "log_euclidean": lambda: SPDMatrices(2).equip_with_metric(SPDLogEuclideanMetric),
}


def some_point(space, seed=0):
    # geomstats draws from NumPy's global generator.
    np.random.seed(seed)  # noqa: NPY002
    return space.random_point()


def unit_vectors(geometry, base, batch_shape, rng):
    return geometry.random_tangent(base, batch_shape, rng) / np.sqrt(geometry.dim)


def noisy_curve(space, times, seed=0, speed=0.4, noise=0.1):
    """Simulate points about a quadratic, for times within [-1, 1]."""
    geometry, rng = geometry_of(space), np.random.default_rng(seed)
    base = some_point(space, seed)
    slope, bend = speed * unit_vectors(geometry, base, (2,), rng)
    vectors = geometry.scale(times, slope) + geometry.scale(times**2, bend)
    vectors += noise * unit_vectors(geometry, base, times.shape, rng)
    return geometry.exp(vectors, base)


def repose(points, seed=0, resize=True):
    """Give each configuration a random position, rotation and size."""
    rng, (count, _, dim) = np.random.default_rng(seed), points.shape
    rotations = special_ortho_group.rvs(dim, count, random_state=rng)
    sizes = rng.uniform(0.5, 20, (count, 1, 1)) if resize else 1
    return sizes * points @ rotations + rng.normal(0, 30, (count, 1, dim))


def visit_table(n_subjects, seed=0, n_visits=5, staggered=False):
    """Simulate a table with two numeric covariates and a categorical one."""
    rng, rows = np.random.default_rng(seed), []
    for index in range(n_subjects):
        times = np.linspace(-1, 1, n_visits)
        if staggered:
            times = rng.uniform(-1, 0.4) + 0.15 * np.arange(
                rng.integers(1, n_visits + 1)
            )
        dose, age = rng.uniform(-1, 1, 2)
        rows += [(f"s{index}", time, dose, age, "FM"[index % 2]) for time in times]
    return pd.DataFrame(rows, columns=["subject", "time", "dose", "age", "sex"])


def cohort_points(space, table, seed=0, effect=0.1, variation=0.05, noise=0.02):
    """Simulate subjects about a geodesic whose anchor and slope follow `dose`."""
    geometry, rng = geometry_of(space), np.random.default_rng(seed)
    base, (codes, labels) = some_point(space, seed), pd.factorize(table["subject"])
    time, dose = table["time"].to_numpy(), table["dose"].to_numpy()
    terms = np.column_stack([0.2 * time, effect * dose, effect * dose * time])
    vectors = np.tensordot(terms, unit_vectors(geometry, base, (3,), rng), axes=1)
    own = variation * unit_vectors(geometry, base, (2, len(labels)), rng)[:, codes]
    vectors += own[0] + geometry.scale(time, own[1])
    vectors += noise * unit_vectors(geometry, base, time.shape, rng)
    return geometry.exp(vectors, base)
