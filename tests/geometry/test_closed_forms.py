"""Closed forms where they are hardest: far out, near a cut, or at equal eigenvalues."""

import geomstats.backend as gs
import numpy as np
import pytest
from geomstats.geometry.poincare_half_space import PoincareHalfSpace
from geomstats.geometry.stiefel import Stiefel
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import expm, expm_frechet
from scipy.spatial.transform import Rotation
from scipy.stats import special_ortho_group

from geomstats_hgpm import KendallShapeSpace
from geomstats_hgpm.geometry.hyperbolic import HalfSpaceMetric
from geomstats_hgpm.geometry.procrustes import best_rotation
from geomstats_hgpm.geometry.rotations import rotation_log, skew_exp
from geomstats_hgpm.geometry.spd_matrices import MatrixLog
from geomstats_hgpm.geometry.stiefel import StiefelMetric

seeds = st.integers(0, 10_000)


@given(seeds, st.integers(2, 7), st.sampled_from([0, 1e-9, 1e-3, 1.0, 3.1]))
def test_rotations_agree_with_scipy(seed, size, angle):
    skew = np.random.default_rng(seed).normal(size=(size, size))
    skew = angle * (skew - skew.T) / np.linalg.norm(skew - skew.T, 2)
    assert_allclose(skew_exp(gs.array(skew)), expm(skew), atol=1e-13)
    assert_allclose(rotation_log(gs.array(expm(skew))), skew, atol=1e-12)


@pytest.mark.parametrize("short_of_half_turn", [0, 1e-12, 1e-7, 1e-2])
def test_the_logarithm_in_3d_is_precise_up_to_a_half_turn(short_of_half_turn):
    axes = np.vstack([np.eye(3), np.random.default_rng(0).normal(size=(5, 3))])
    axes *= (np.pi - short_of_half_turn) / np.linalg.norm(axes, axis=1, keepdims=True)
    rotations = Rotation.from_rotvec(axes).as_matrix()
    assert_allclose(skew_exp(rotation_log(gs.array(rotations))), rotations, atol=1e-13)


@pytest.mark.parametrize(
    "values",
    [
        (1, 0.5),
        (1, 0),
        (1, -0.5),
        (1, 0.5, 0.2),
        (1, 0.5, 0),
        (1, 1e-3, 1e-3),
        (1, 0.5, -0.2),
        (1, 0.9, -0.8),
    ],
)
@pytest.mark.parametrize("unit", [1e-20, 1.0, 1e9])
def test_a_large_batch_gets_the_best_proper_rotations(values, unit):
    left, right = (special_ortho_group.rvs(len(values), 300, seed) for seed in (0, 1))
    cross = gs.array(unit * (left * values @ right).reshape(2, 150, *left.shape[1:]))
    assert_allclose(best_rotation(cross).reshape(left.shape), left @ right, atol=1e-12)


def test_a_large_batch_with_a_straight_shape_still_gets_rotations():
    cross = np.array([np.eye(3)] * 300 + [np.diag([1.0, 0, 0]), np.zeros((3, 3))])
    assert_allclose(np.linalg.det(best_rotation(gs.array(cross))), 1)


def test_a_half_turn_in_more_dimensions_is_refused():
    with pytest.raises(ValueError, match="no unique geodesic"):
        rotation_log(gs.array(np.diag([1.0, 1, -1, -1])))


@pytest.mark.parametrize("gap", [0, 1e-11, 1e-7, 1.0])
def test_the_derivative_of_the_matrix_exponential_holds_at_close_eigenvalues(gap):
    point, vector = np.diag([1, 1 + gap, -2.0]), np.arange(9.0).reshape(3, 3)
    vector = vector + vector.T
    assert_allclose(
        MatrixLog().inverse_tangent(gs.array(vector), gs.array(point)),
        expm_frechet(point, vector)[1],
        rtol=1e-12,
    )


@pytest.mark.parametrize(("shift", "unit"), [(0, 1e-9), (1e6, 1e3)])
def test_the_half_space_has_no_preferred_origin_or_unit(shift, unit):
    space = PoincareHalfSpace(2)
    point, base, offset = gs.array([[0.3, 2.0], [-0.4, 0.7], [shift, 0.0]])
    log = HalfSpaceMetric(space).log(unit * point + offset, unit * base + offset)
    assert_allclose(log / unit, space.metric.log(point, base), rtol=1e-11)


@given(seeds, st.sampled_from([(4, 2), (4, 3), (9, 2)]))
def test_stiefel_agrees_with_its_parent_on_a_batch(seed, size):
    gs.random.seed(seed)
    space = Stiefel(*size)
    metric, base = StiefelMetric(space), space.random_point()
    vectors = (
        0.2 * space.random_tangent_vec(base, 3) * gs.array([0.0, 1, 1])[:, None, None]
    )
    points = metric.exp(vectors, base)
    assert_allclose(points, space.metric.exp(vectors, base), atol=1e-13)
    assert_allclose(metric.log(points, base), vectors, atol=1e-11)
    assert_allclose(metric.norm(vectors, base), space.metric.norm(vectors, base))


@pytest.mark.parametrize("length", [1e-5, 1e-3, 1e-2, 0.05, 0.1, 0.3])
@pytest.mark.parametrize("shape", [(4, 3), (20, 3), (6, 2)])
def test_short_kendall_transports_lose_nothing_by_fewer_nodes(shape, length):
    gs.random.seed(0)
    space = KendallShapeSpace(*shape)
    base = space.random_point()
    vector, unit = space.metric.normalize(space.random_tangent_vec(base, 2), base)
    alone = space.metric.parallel_transport(vector, base, length * unit)
    # A long geodesic in the batch makes every step take all the nodes.
    beside = space.metric.parallel_transport(
        vector, base, gs.stack([length * unit, unit])
    )
    assert_allclose(alone, beside[0], atol=1e-11, rtol=0)
