"""Arc-length coordinates on spaces of scores.

A space of scores is a product of intervals. In arc length η its geodesics are straight
lines and parallel transport is the identity, so one function per score, η ↦ score,
holds all of its geometry. Arrays here have the scores on their *first* axis.
"""

import abc
from collections.abc import Iterator

import geomstats.backend as gs
import numpy as np
from geomstats.geometry.euclidean import EuclideanMetric
from geomstats.geometry.lie_group import LieGroup
from geomstats.geometry.manifold import Manifold
from geomstats.geometry.product_manifold import ProductManifold, ProductRiemannianMetric

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.logistic import LogisticMetric
from geomstats_hgpm.geometry.subclasses import has_closed_form, redefined


class Chart(abc.ABC):
    """The rising map from arc length to scores, and back.

    Attributes
    ----------
    low, high : array, shape=[n_scores]
        Limits of the scores, possibly infinite.
    """

    low: Array
    high: Array

    @abc.abstractmethod
    def curve(self, position: Array, order: int = 0) -> list[Array]:
        """Return new arrays of the scores and their first `order` ≤ 2 derivatives."""

    @abc.abstractmethod
    def position(self, scores: Array) -> Array:
        """Return the arc length of scores that lie within the limits."""

    def scores(self, position: Array) -> Array:
        """Return the scores at an arc length."""
        return self.curve(position)[0]

    def inside(self, scores: Array, margin: Array) -> Array:
        """Move scores to `margin`, shape=[n_scores], within the limits."""
        margin = np.minimum(margin, (self.high - self.low) / 4)
        low, high = self.low + margin, self.high - margin
        return np.clip(scores, per_score(low, scores), per_score(high, scores))


class LineChart(Chart):
    """Scores that are their own arc length."""

    def __init__(self, n_scores: int) -> None:
        self.high = np.full(n_scores, np.inf)
        self.low = -self.high

    def curve(self, position: Array, order: int = 0) -> list[Array]:
        """Return the line and its derivatives."""
        derivatives = [np.full_like(position, value) for value in (1.0, 0.0)[:order]]
        return [position.copy(), *derivatives]

    def position(self, scores: Array) -> Array:
        """Return the scores themselves."""
        return scores


class LogisticChart(Chart):
    """Logits, by the closed forms of a `LogisticMetric`."""

    def __init__(self, space: Manifold) -> None:
        self._metric = space.metric
        self.low, self.high = gs.to_numpy(space.low), gs.to_numpy(space.high)

    def curve(self, position: Array, order: int = 0) -> list[Array]:
        """Return the logistic curve and its derivatives."""
        return [term.T for term in self._metric.from_arc_length(position.T, order)]

    def position(self, scores: Array) -> Array:
        """Return the logits."""
        return self._metric.to_arc_length(scores.T).T


class MetricChart(Chart):
    """Arc length from `origin` on any intervals, read off the space's exp and log."""

    # Far beyond any data, yet an exponential curve's fourth power is finite there.
    _REACH = 100.0
    _STEP = 1e-4

    def __init__(self, space: Manifold, origin: Array) -> None:
        self._metric, self._origin = space.metric, origin
        axes = np.eye(len(origin))
        self._unit = 1 / np.array([float(space.metric.norm(e, origin)) for e in axes])
        near, far = (
            self._exp(np.tile([-reach, reach], (len(origin), 1))).T
            for reach in (self._REACH / 2, self._REACH)
        )
        has_end = np.abs(far - near) < 1e-6 * self._unit
        ends = np.where(np.abs(far) < 1e-15 * self._unit, 0.0, far)
        self.low, self.high = np.where(has_end, ends, [[-np.inf], [np.inf]])

    def _exp(self, position: Array) -> Array:
        vectors = self._unit * position.reshape(len(position), -1).T
        return self._metric.exp(vectors, self._origin).T.reshape(position.shape)

    def curve(self, position: Array, order: int = 0) -> list[Array]:
        """Return the geodesic, and its derivatives by central differences."""
        position = np.clip(position, -self._REACH, self._REACH)
        here = self._exp(position)
        if order == 0:
            return [here]
        ahead = self._exp(position + self._STEP)
        behind = self._exp(position - self._STEP)
        slope = (ahead - behind) / (2 * self._STEP)
        return [here, slope, (ahead - 2 * here + behind) / self._STEP**2][: order + 1]

    def position(self, scores: Array) -> Array:
        """Return the signed distance from the origin."""
        vectors = self._metric.log(scores.reshape(len(scores), -1).T, self._origin)
        return (vectors / self._unit).T.reshape(scores.shape)


class ProductChart(Chart):
    """The charts of a product's factors, each on its own scores."""

    def __init__(self, charts: list[Chart]) -> None:
        self._charts = charts
        self._splits = np.cumsum([len(chart.low) for chart in charts])[:-1]
        self.low = np.concatenate([chart.low for chart in charts])
        self.high = np.concatenate([chart.high for chart in charts])

    def _parts(self, values: Array) -> Iterator[tuple[Chart, Array]]:
        return zip(self._charts, np.split(values, self._splits), strict=True)

    def curve(self, position: Array, order: int = 0) -> list[Array]:
        """Return each factor's curve and its derivatives."""
        curves = [chart.curve(part, order) for chart, part in self._parts(position)]
        return [np.concatenate(terms) for terms in zip(*curves, strict=True)]

    def position(self, scores: Array) -> Array:
        """Return each factor's arc lengths."""
        return np.concatenate([one.position(part) for one, part in self._parts(scores)])


def per_score(values: Array, like: Array) -> Array:
    """Shape one value a score so that it broadcasts against `like`."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


def _is_euclidean(space: Manifold) -> bool:
    metric = space.metric
    return (
        isinstance(metric, EuclideanMetric)
        and len(space.shape) == 1
        and (
            space.dim == 1
            or bool(gs.allclose(metric.metric_matrix(), gs.eye(space.dim)))
        )
    )


def score_factors(space: Manifold) -> list[Manifold]:
    """Return the factors of a plain product of spaces, or else the space alone."""
    if (
        isinstance(space, ProductManifold)
        and type(space.metric) is ProductRiemannianMetric
    ):
        return [one for factor in space.factors for one in score_factors(factor)]
    return [space]


def _by_factor(space: Manifold, scores: Array) -> Iterator[tuple[Manifold, Array]]:
    factors = score_factors(space)
    splits = np.cumsum([factor.dim for factor in factors])[:-1]
    return zip(factors, np.split(scores, splits, axis=-1), strict=True)


def holds_scores(space: Manifold) -> bool:
    """Tell whether a space is a product of intervals, one for each coordinate."""
    if len(factors := score_factors(space)) > 1:
        return len(space.shape) == 1 and all(map(holds_scores, factors))
    return (
        isinstance(space.metric, LogisticMetric)
        # The group with a single entry is the angle of a rotation, which wraps round.
        or (space.shape == (1,) and not isinstance(space, LieGroup))
        or _is_euclidean(space)
    )


def chart_of(space: Manifold, origin: Array) -> Chart:
    """Return the chart of a space of scores.

    Parameters
    ----------
    space : Manifold
        A space for which :func:`holds_scores` is true.
    origin : array, shape=[dim]
        A point of the space. Charts with no natural zero measure from here.

    Returns
    -------
    chart : Chart
    """
    if len(score_factors(space)) > 1:
        return ProductChart([chart_of(*part) for part in _by_factor(space, origin)])
    if isinstance(space.metric, LogisticMetric) and has_closed_form(space.metric):
        return LogisticChart(space)
    if _is_euclidean(space) and not redefined(space.metric):
        return LineChart(space.dim)
    return MetricChart(space, origin)


def chart_origin(space: Manifold, scores: Array) -> Array:
    """Return a central point of the space for scores, shape=[n, dim], with gaps."""
    if len(score_factors(space)) > 1:
        return np.concatenate(
            [chart_origin(*part) for part in _by_factor(space, scores)]
        )
    if isinstance(space.metric, LogisticMetric):
        return gs.to_numpy(space.low + space.high) / 2
    return gs.to_numpy(space.projection(np.nanmean(scores, axis=0)))
