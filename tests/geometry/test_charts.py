import geomstats.backend as gs
import numpy as np
import pytest
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.positive_reals import PositiveReals

from geomstats_hgpm import LogisticSpace
from geomstats_hgpm.geometry.charts import MetricChart, chart_of, holds_scores

POSITIONS = np.linspace(-4, 4, 7)[None]
pytestmark = pytest.mark.skipif(
    gs.__name__.endswith("pytorch"),
    reason="charts serve the solvers, which refuse pytorch",
)


@pytest.mark.parametrize("space", [LogisticSpace(low=-2, high=6), Euclidean(1)])
def test_closed_forms_equal_the_chart_read_off_the_metric(space):
    origin = np.array([2.0])
    chart, general = chart_of(space, origin), MetricChart(space, origin)
    closed = chart.curve(POSITIONS + chart.position(origin), 2)
    assert np.allclose(closed, general.curve(POSITIONS, 2), atol=1e-6)


def test_positive_reals_give_exponentials():
    chart = chart_of(PositiveReals(), np.array([3.0]))
    assert np.allclose(chart.curve(POSITIONS, 2), 3 * np.exp(POSITIONS))
    assert (chart.low, chart.high) == (0, np.inf)
    assert np.allclose(chart.position(3 * np.exp(POSITIONS)), POSITIONS)


def test_only_products_of_intervals_hold_scores():
    assert all(map(holds_scores, [LogisticSpace(2), Euclidean(3), PositiveReals()]))
    assert not holds_scores(Hypersphere(1))
