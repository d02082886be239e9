"""Each override against its parent, and against the parent's fault. Any backend."""

import pickle
import tracemalloc

import geomstats.backend as gs
import numpy as np
import pytest
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.pre_shape import KendallShapeMetric, PreShapeSpace
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.linalg import solve_sylvester
from scipy.stats import special_ortho_group

from geomstats_hgpm import KendallShapeSpace, ProcrustesShapeSpace
from geomstats_hgpm.geometry.hypersphere import Sphere
from geomstats_hgpm.geometry.kendall import KendallMetric
from tests.helpers import repose, stock_quotient

seeds = st.integers(0, 10**6)


def close(actual, expected, atol=1e-10):
    np.testing.assert_allclose(
        np.asarray(actual), np.asarray(expected), rtol=0, atol=atol
    )


def draw(space, seed, batch=()):
    """Return points, and two unit tangent vectors at each."""
    raw = gs.from_numpy(
        np.random.default_rng(seed).normal(size=(3, *batch, *space.shape))
    )
    point = space.projection(raw[0])
    vectors = (space.to_tangent(each, point) for each in raw[1:])
    return point, *(space.metric.normalize(each, point) for each in vectors)


def integrate_transport(vector, point, direction):
    """Solve the equation of horizontal transport in all the landmarks' coordinates."""
    vector, point, direction = map(np.asarray, (vector, point, direction))
    length = np.linalg.norm(direction)
    unit = direction / length

    def force(time, flat):
        state = flat.reshape(point.shape)
        here = np.cos(time) * point + np.sin(time) * unit
        speed = np.cos(time) * unit - np.sin(time) * point
        spin = solve_sylvester(
            here.T @ here, here.T @ here, state.T @ speed - speed.T @ state
        )
        return (here @ spin - np.vdot(speed, state) * here).ravel()

    flow = solve_ivp(
        force, (0, length), vector.ravel(), "DOP853", rtol=1e-12, atol=1e-13
    )
    return flow.y[:, -1].reshape(point.shape)


@given(seeds)
def test_sphere_agrees_with_its_parent(seed):
    ours, parent = Sphere(5).metric, Hypersphere(5).metric
    point, vector, direction = draw(Sphere(5), seed, (3,))
    end = parent.exp(direction, point)
    close(ours.dist(point, end), parent.dist(point, end))
    close(ours.log(end, point), parent.log(end, point))
    close(ours.metric_matrix(), parent.metric_matrix())
    for path in ({"direction": direction}, {"end_point": end}):
        close(
            ours.parallel_transport(vector, point, **path),
            parent.parallel_transport(vector, point, **path),
        )


@pytest.mark.parametrize(
    "space",
    [Sphere(3), ProcrustesShapeSpace(5, 3), KendallShapeSpace(5, 3)],
    ids=["sphere", "procrustes", "kendall"],
)
def test_short_distances_are_precise(space):
    point, vector, _ = draw(space, 0)
    near = space.metric.exp(1e-8 * vector, point)
    assert float(space.metric.dist(point, near)) == pytest.approx(1e-8, rel=1e-6)


def test_log_refuses_an_antipode():
    north = gs.array([0.0, 0.0, 1.0])
    with pytest.raises(ValueError, match="Antipodal"):
        Sphere(2).metric.log(-north, north)


@pytest.mark.parametrize(
    "space", [Sphere(5), KendallShapeSpace(3, 2)], ids=["sphere", "kendall"]
)
def test_one_base_point_serves_a_square_batch_of_the_flat_dimension(space):
    point, _, direction = draw(space, 0)
    others = draw(space, 1, (6, 6))[0]
    logs = space.metric.log(others, point)
    moved = space.metric.parallel_transport(logs, point, direction=direction)
    close(logs[1, 4], space.metric.log(others[1, 4], point))
    close(
        moved[1, 4],
        space.metric.parallel_transport(logs[1, 4], point, direction=direction),
    )


@pytest.mark.parametrize("shape", [(6, 2), (7, 3)])
def test_kendall_agrees_with_its_parent(shape):
    space, parent = KendallShapeSpace(*shape), stock_quotient(*shape).metric
    point, vector, direction = draw(space, 0, (2,))
    other = draw(space, 1, (2,))[0]
    close(space.metric.log(other, point), parent.log(other, point))
    close(space.metric.dist(other, point), parent.dist(other, point))
    close(
        space.metric.parallel_transport(vector, point, direction=direction),
        parent.parallel_transport(vector, point, direction=direction),
        atol=1e-7,
    )
    ours, stock = space.total_space.fiber_bundle, parent._fiber_bundle
    for mine, theirs in zip(
        ours.vertical_projection(other, point, return_skew=True),
        stock.vertical_projection(other, point, return_skew=True),
        strict=True,
    ):
        close(mine, theirs)


@given(seeds, st.sampled_from([4, 5, 20]), st.floats(0.01, 1.5))
def test_kendall_transport_solves_its_equation(seed, k_landmarks, length):
    space = KendallShapeSpace(k_landmarks, 3)
    point, vector, direction = draw(space, seed)
    moved = space.metric.parallel_transport(vector, point, direction=length * direction)
    close(moved, integrate_transport(vector, point, length * direction), atol=1e-8)


@given(seeds)
def test_planar_kendall_transport_is_that_of_complex_projective_space(seed):
    space = KendallShapeSpace(6, 2)
    arrays = draw(space, seed)
    point, vector, unit = (np.asarray(each) @ [1, 1j] for each in arrays)
    turn = (np.cos(1.2) - 1) * unit - np.sin(1.2) * point
    moved = space.metric.parallel_transport(
        arrays[1], arrays[0], direction=1.2 * arrays[2]
    )
    close(np.asarray(moved) @ [1, 1j], vector + np.vdot(unit, vector) * turn)


@given(seeds)
def test_kendall_transport_lands_at_the_end_point_as_posed(seed):
    space = KendallShapeSpace(8, 3)
    point, _, direction = draw(space, seed)
    rotation = gs.from_numpy(special_ortho_group.rvs(3, random_state=seed))
    end = space.metric.exp(0.4 * direction, point) @ rotation
    moved = space.metric.parallel_transport(0.4 * direction, point, end_point=end)
    close(moved, -space.metric.log(point, end), atol=1e-9)


@pytest.mark.parametrize(
    "space", [Sphere(2), KendallShapeSpace(4, 2)], ids=["sphere", "kendall"]
)
def test_transport_needs_a_geodesic(space):
    point, vector, _ = draw(space, 0)
    with pytest.raises(ValueError, match="direction or the end_point"):
        space.metric.parallel_transport(vector, point)


def test_alignment_onto_a_planar_shape_never_reflects():
    space = KendallShapeSpace(6, 3)
    points = draw(space, 0, (200,))[0]
    planar = space.projection(points[0] * gs.array([1.0, 1.0, 0.0]))
    aligned = space.total_space.fiber_bundle.align(points, planar)
    volume = [np.linalg.det(np.asarray(each)[:, :3]) for each in (points, aligned)]
    close(*volume)


@given(seeds, st.sampled_from([2, 3]))
def test_procrustes_alignment_is_stationary_and_free_of_pose(seed, dim):
    rng, space = np.random.default_rng(seed), ProcrustesShapeSpace(7, dim)
    shapes = rng.normal(size=(7, dim)) + 0.2 * rng.normal(size=(9, 7, dim))
    aligned = np.asarray(space.align(shapes))
    cross = aligned.swapaxes(1, 2) @ aligned.mean(axis=0)
    close(cross, cross.swapaxes(1, 2), atol=1e-8)
    close(
        np.asarray(space.align(repose(shapes, seed)[::-1].copy()))[::-1], aligned, 1e-7
    )
    assert gs.all(space.belongs(gs.from_numpy(aligned)))


def test_a_symmetric_shape_has_one_canonical_pose():
    square = np.array([[[1.0, 1], [-1, 1], [-1, -1], [1, -1]]] * 2)
    first, second = (
        ProcrustesShapeSpace(4, 2).align(repose(square, seed)) for seed in (0, 1)
    )
    close(first, second, atol=1e-8)


def test_an_uncentred_shape_does_not_belong():
    point = gs.array([[0.6, 0.0], [0.0, 0.8], [0.0, 0.0]])
    assert PreShapeSpace(3, 2).belongs(point)
    assert not ProcrustesShapeSpace(3, 2).belongs(point)


@pytest.mark.parametrize(("shape", "dim"), [((3, 2), 2), ((10, 2), 16), ((10, 3), 23)])
def test_kendall_dimension_leaves_out_the_rotations(shape, dim):
    assert KendallShapeSpace(*shape).dim == dim


@pytest.mark.parametrize("kind", [ProcrustesShapeSpace, KendallShapeSpace])
def test_a_huge_space_builds_and_pickles_in_little_memory(kind):
    tracemalloc.start()
    space = pickle.loads(pickle.dumps(kind(100_000, 3)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert space.new().shape == (100_000, 3)
    assert peak < 10**6


def test_our_quotient_is_registered_beside_the_stock_one():
    ours = ProcrustesShapeSpace(4, 3).equip_with_group_action("rotations")
    assert type(ours.equip_with_quotient().metric) is KendallMetric
    assert type(stock_quotient(4, 3).metric) is KendallShapeMetric


@pytest.mark.parametrize(
    ("shape", "name"), [((5, 4), "ambient_dim"), ((2, 2), "k_landmarks")]
)
def test_impossible_sizes_are_refused(shape, name):
    with pytest.raises(ValueError, match=name):
        KendallShapeSpace(*shape)


def test_residual_sums_are_minus_the_gradient_on_this_backend():
    space = KendallShapeSpace(6, 3)
    anchor, slope, nudge = draw(space, 0)
    points, design = draw(space, 1, (4,))[0], gs.array([[-0.3], [0.1], [0.2], [0.6]])
    metric = space.metric

    def cost(step):
        carried = metric.parallel_transport(slope, anchor, direction=step * nudge)
        fitted = metric.exp(
            design[..., None] * carried, metric.exp(step * nudge, anchor)
        )
        return gs.sum(metric.squared_dist(fitted, points)) / 2

    _, sums = metric.sum_residuals(
        gs.stack([anchor, slope]), design, points, gs.ones(4)
    )
    close(gs.sum(sums[0] * nudge), (cost(-1e-5) - cost(1e-5)) / 2e-5, atol=1e-7)
