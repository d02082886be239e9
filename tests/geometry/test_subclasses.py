"""A user's subclass of a metric is honoured."""

import geomstats.backend as gs
import numpy as np
import pytest
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.nfold_manifold import NFoldManifold
from geomstats.geometry.spd_matrices import SPDMatrices
from geomstats.geometry.special_orthogonal import SpecialOrthogonal
from numpy.testing import assert_allclose

from geomstats_hgpm import (
    GeodesicPolynomialRegression,
    HierarchicalGeodesicPolynomialModel,
    KendallShapeSpace,
    LogisticSpace,
    ProcrustesShapeSpace,
    TimeShiftModel,
)
from geomstats_hgpm.geometry.charts import chart_of
from tests.helpers import cohort_points, noisy_curve, repose, visit_table

pytestmark = pytest.mark.skipif(
    gs.__name__.endswith("pytorch"), reason="the solvers refuse pytorch"
)
TIMES = np.linspace(-1, 1, 6)
BUILDS = {
    "euclidean": lambda: Euclidean(2),
    "sphere": lambda: Hypersphere(2),
    "rotations": lambda: SpecialOrthogonal(3),
    "spd": lambda: SPDMatrices(2),
    "copies": lambda: NFoldManifold(Hypersphere(2), 2),
    "logistic": lambda: LogisticSpace(2),
    "procrustes": lambda: ProcrustesShapeSpace(30, 2),
    "kendall": lambda: KendallShapeSpace(30, 2),
}


def with_subclass(space, **members):
    metric = type("Mine", (type(space.metric),), {"__module__": __name__, **members})
    is_quotient = isinstance(space, KendallShapeSpace)
    arguments = {"total_space": space.total_space} if is_quotient else {}
    return space.equip_with_metric(metric, **arguments)


def counting(space, name):
    calls, parent = [], type(space.metric)

    def method(self, *args, **kwargs):
        calls.append(name)
        return getattr(parent, name)(self, *args, **kwargs)

    return with_subclass(space, **{name: method}), calls


@pytest.mark.parametrize("name", BUILDS)
@pytest.mark.parametrize("method", ["exp", "log", "inner_product"])
def test_a_redefined_operation_is_called_and_gives_the_same_fit(name, method):
    (space, calls), stock = counting(BUILDS[name](), method), BUILDS[name]()
    points = noisy_curve(stock, TIMES)
    mine, usual = (
        GeodesicPolynomialRegression(each).fit(TIMES, points) for each in (space, stock)
    )
    assert calls
    assert_allclose(mine.predict(TIMES), usual.predict(TIMES), atol=1e-6)


@pytest.mark.parametrize("name", ["procrustes", "kendall", "logistic"])
def test_a_redefined_closed_form_is_called(name):
    space, calls = counting(BUILDS[name](), "sum_residuals")
    GeodesicPolynomialRegression(space).fit(TIMES, noisy_curve(BUILDS[name](), TIMES))
    assert calls


def test_a_redefined_geometry_changes_the_fit():
    straight = with_subclass(
        LogisticSpace(),
        exp=lambda self, vector, base: base + vector,
        log=lambda self, point, base: point - base,
        inner_product=lambda self, left, right, base: np.sum(left * right, axis=-1),
        parallel_transport=lambda self, vector, base, **geodesic: vector,
    )
    scores = np.array([0.1, 0.15, 0.3, 0.5, 0.55, 0.9])
    model = GeodesicPolynomialRegression(straight).fit(TIMES, scores)
    assert_allclose(model.coef_.item(), np.polyfit(TIMES, scores, 1)[0])


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("logistic", "exp"),
        ("logistic", "log"),
        ("logistic", "from_arc_length"),
        ("euclidean", "exp"),
        ("rotations", "log"),
    ],
)
def test_a_metric_that_raises_stops_the_time_shift_fit(name, method):
    def refuse(self, *args):
        raise RuntimeError("asked")

    table = visit_table(12)
    points = cohort_points(BUILDS[name](), table)
    with pytest.raises(RuntimeError, match="asked"):
        TimeShiftModel(with_subclass(BUILDS[name](), **{method: refuse})).fit(
            table, points
        )


def test_several_scores_can_be_read_off_a_redefined_metric():
    bounds, positions = (
        {"low": [0, 2], "high": [30, 3]},
        np.linspace(-3, 3, 8).reshape(2, 4),
    )
    space, _ = counting(LogisticSpace(2, **bounds), "exp")
    mine, usual = (
        chart_of(each, np.array([15, 2.5]))
        for each in (space, LogisticSpace(2, **bounds))
    )
    assert_allclose(mine.curve(positions, 2), usual.curve(positions, 2), atol=1e-5)
    assert_allclose([mine.low, mine.high], list(bounds.values()))
    assert_allclose(mine.position(mine.scores(positions)), positions)


@pytest.mark.parametrize("name", ["procrustes", "kendall"])
@pytest.mark.parametrize("method", [None, "exp"])
def test_a_subclass_keeps_raw_shape_input(name, method):
    table, stock = visit_table(6, n_visits=3), BUILDS[name]()
    raw = repose(cohort_points(stock, table))
    space = (
        counting(BUILDS[name](), method)[0] if method else with_subclass(BUILDS[name]())
    )
    mine, usual = (
        HierarchicalGeodesicPolynomialModel(each).fit(table, raw).predict(table)
        for each in (space, stock)
    )
    assert_allclose(mine, usual, atol=1e-6 if method else 0)
