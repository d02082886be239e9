"""Bounded scores, with the metric whose geodesics are logistic curves.

On the interval (low, high) the metric is

    g(p) = ((high − low) / ((p − low) (high − p)))²,

which is 1 / (p² (1 − p)²) on (0, 1). The logit is an isometry onto the real line.
Several scores form the product of their intervals.

References
----------
Schiratti, Allassonnière, Routier, Colliot and Durrleman. A Mixed-Effects Model with
Time Reparametrization for Longitudinal Univariate Manifold-Valued Data. IPMI 2015.
"""

import geomstats.backend as gs
import numpy as np
from geomstats.geometry.base import VectorSpaceOpenSet
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.riemannian_metric import RiemannianMetric

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.symmetric import ConstantCurvatureMetric


class LogisticSpace(VectorSpaceOpenSet):
    """Scores that lie between two bounds, in their own units.

    Parameters
    ----------
    dim : int
        Number of scores.
    low, high : float or array-like, shape=[dim]
        Bounds, for all scores or for each.
    equip : bool
        Whether to equip the space with :class:`LogisticMetric`.

    Examples
    --------
    >>> space = LogisticSpace(low=0, high=30)
    >>> point = space.metric.exp(gs.array([-7.5]), gs.array([15.0]))
    >>> round(float(point[0]), 2)
    8.07
    """

    def __init__(
        self, dim: int = 1, low: Array = 0.0, high: Array = 1.0, equip: bool = True
    ) -> None:
        if not isinstance(dim, int | np.integer) or dim < 1:
            raise ValueError(f"dim is the number of scores, 1 or more; got {dim!r}.")
        self.low = _read_bound(low, "low", dim)
        self.high = _read_bound(high, "high", dim)
        if not gs.all(self.low < self.high):
            raise ValueError(
                f"low must be below high for every score; got low={low} and "
                f"high={high}. A falling score keeps its bounds in this order too."
            )
        super().__init__(dim=int(dim), embedding_space=Euclidean(int(dim)), equip=equip)

    def __repr__(self) -> str:
        low, high = (gs.to_numpy(bound).tolist() for bound in (self.low, self.high))
        return f"LogisticSpace(dim={self.dim}, low={low}, high={high})"

    @staticmethod
    def default_metric() -> type[RiemannianMetric]:
        """Return the metric with which the space is equipped.

        Returns
        -------
        metric : type
        """
        return LogisticMetric

    def belongs(self, point: Array, atol: float = gs.atol) -> Array:
        """Tell whether points lie strictly within the bounds.

        Parameters
        ----------
        point : array-like, shape=[..., dim]
        atol : float
            Unused: the bounds are excluded.

        Returns
        -------
        belongs : array-like of bool, shape=[...]
        """
        if point.shape[-1:] != self.shape:
            return gs.zeros(point.shape[:-1], dtype=bool)
        return gs.all(gs.logical_and(point > self.low, point < self.high), axis=-1)

    def projection(self, point: Array) -> Array:
        """Move scores on or past a bound to just within it.

        Parameters
        ----------
        point : array-like, shape=[..., dim]

        Returns
        -------
        projected : array-like, shape=[..., dim]
        """
        margin = 1e-9 * (self.high - self.low)
        return gs.minimum(gs.maximum(point, self.low + margin), self.high - margin)

    def random_point(self, n_samples: int = 1, bound: float = 1.0) -> Array:
        """Draw points whose logits are uniform between `-bound` and `bound`.

        Parameters
        ----------
        n_samples : int
        bound : float

        Returns
        -------
        point : array-like, shape=[..., dim]
        """
        batch_shape = () if n_samples == 1 else (n_samples,)
        return self.from_logit(bound * (2 * gs.random.rand(*batch_shape, self.dim) - 1))

    def to_logit(self, point: Array) -> Array:
        """Map scores to their logits.

        Parameters
        ----------
        point : array-like, shape=[..., dim]

        Returns
        -------
        logit : array-like, shape=[..., dim]
        """
        return gs.log(point - self.low) - gs.log(self.high - point)

    def from_logit(self, logit: Array) -> Array:
        """Map logits to scores, along the logistic curve.

        Parameters
        ----------
        logit : array-like, shape=[..., dim]

        Returns
        -------
        point : array-like, shape=[..., dim]
        """
        # Capping the exponent avoids an overflow where the result is `low` anyway.
        odds_against = gs.exp(-gs.clip(logit, -700.0, 700.0))
        return self.low + (self.high - self.low) / (1 + odds_against)

    def unit_speed(self, point: Array) -> Array:
        """Compute the change of each score per unit of its logit.

        Parameters
        ----------
        point : array-like, shape=[..., dim]

        Returns
        -------
        speed : array-like, shape=[..., dim]
        """
        return (point - self.low) * (self.high - point) / (self.high - self.low)


class LogisticMetric(ConstantCurvatureMetric):
    """The flat metric of :class:`LogisticSpace`.

    Points and tangent vectors have shape=[..., dim]. Every operation but
    `metric_matrix` costs O(dim).
    """

    constant_curvature = 0.0
    safe_radius = np.inf

    def to_arc_length(self, point: Array) -> Array:
        """Measure each score's signed distance from the middle of its interval.

        Parameters
        ----------
        point : array-like, shape=[..., dim]

        Returns
        -------
        arc_length : array-like, shape=[..., dim]
            The logits.
        """
        return self._space.to_logit(point)

    def from_arc_length(self, arc_length: Array, order: int = 0) -> list[Array]:
        """Follow each score's geodesic of unit speed from the middle of its interval.

        Parameters
        ----------
        arc_length : array-like, shape=[..., dim]
        order : {0, 1, 2}
            The number of derivatives.

        Returns
        -------
        curve : list of array-like, shape=[..., dim]
            The scores, then their derivatives in the arc length.
        """
        space = self._space
        curve = [space.from_logit(arc_length)]
        if order >= 1:
            curve.append(space.unit_speed(curve[0]))
        if order >= 2:
            middle, half = (space.low + space.high) / 2, (space.high - space.low) / 2
            curve.append((middle - curve[0]) * curve[1] / half)
        return curve

    def to_coordinates(self, tangent_vec: Array, base_point: Array) -> Array:
        """Turn changes of the scores into changes of their logits.

        Parameters
        ----------
        tangent_vec, base_point : array-like, shape=[..., dim]

        Returns
        -------
        coordinates : array-like, shape=[..., dim]
        """
        return tangent_vec / self._space.unit_speed(base_point)

    def from_coordinates(self, coordinates: Array, base_point: Array) -> Array:
        """Turn changes of the logits into changes of the scores.

        Parameters
        ----------
        coordinates, base_point : array-like, shape=[..., dim]

        Returns
        -------
        tangent_vec : array-like, shape=[..., dim]
        """
        return coordinates * self._space.unit_speed(base_point)

    def metric_matrix(self, base_point: Array) -> Array:
        """Compute the diagonal matrix of the metric.

        Parameters
        ----------
        base_point : array-like, shape=[..., dim]

        Returns
        -------
        matrix : array-like, shape=[..., dim, dim]
        """
        diagonal = self._space.unit_speed(base_point) ** -2
        return diagonal[..., None] * gs.eye(self._space.dim)

    def inner_product(
        self, tangent_vec_a: Array, tangent_vec_b: Array, base_point: Array
    ) -> Array:
        """Compute the inner product of two tangent vectors.

        Parameters
        ----------
        tangent_vec_a, tangent_vec_b, base_point : array-like, shape=[..., dim]

        Returns
        -------
        inner_product : array-like, shape=[...]
        """
        speed = self._space.unit_speed(base_point)
        return gs.sum((tangent_vec_a / speed) * (tangent_vec_b / speed), axis=-1)

    def exp(self, tangent_vec: Array, base_point: Array) -> Array:
        """Follow each score's logistic curve for one unit of time.

        Parameters
        ----------
        tangent_vec, base_point : array-like, shape=[..., dim]

        Returns
        -------
        point : array-like, shape=[..., dim]
        """
        step = self.to_coordinates(tangent_vec, base_point)
        return self.from_arc_length(self.to_arc_length(base_point) + step)[0]

    def log(self, point: Array, base_point: Array) -> Array:
        """Return the velocity at `base_point` that reaches `point` in unit time.

        Parameters
        ----------
        point, base_point : array-like, shape=[..., dim]

        Returns
        -------
        tangent_vec : array-like, shape=[..., dim]
        """
        step = self.to_arc_length(point) - self.to_arc_length(base_point)
        return self.from_coordinates(step, base_point)

    def squared_dist(self, point_a: Array, point_b: Array) -> Array:
        """Compute the squared distance between the logits.

        Parameters
        ----------
        point_a, point_b : array-like, shape=[..., dim]

        Returns
        -------
        squared_dist : array-like, shape=[...]
        """
        step = self.to_arc_length(point_b) - self.to_arc_length(point_a)
        return gs.sum(step**2, axis=-1)

    def parallel_transport(
        self,
        tangent_vec: Array,
        base_point: Array,
        direction: Array = None,
        end_point: Array = None,
    ) -> Array:
        """Transport a vector along a geodesic, keeping its change of the logits.

        Parameters
        ----------
        tangent_vec, base_point : array-like, shape=[..., dim]
        direction, end_point : array-like, shape=[..., dim]
            The initial velocity of the geodesic, or its end. Give one.

        Returns
        -------
        transported : array-like, shape=[..., dim]
        """
        if (direction is None) == (end_point is None):
            raise ValueError("Give exactly one of direction and end_point.")
        if end_point is None:
            end_point = self.exp(direction, base_point)
        speed = self._space.unit_speed
        return tangent_vec * speed(end_point) / speed(base_point)

    def injectivity_radius(self, base_point: Array) -> Array:
        """Return infinity: every geodesic is a shortest path.

        Parameters
        ----------
        base_point : array-like, shape=[..., dim]

        Returns
        -------
        radius : array-like, shape=[...]
        """
        return np.inf * gs.ones(base_point.shape[:-1])


def _read_bound(bound: Array, name: str, dim: int) -> Array:
    values = np.asarray(bound, dtype=float)
    if values.shape not in {(), (dim,)} or not np.isfinite(values).all():
        raise ValueError(
            f"{name} must be one finite number, or one for each of the dim={dim} "
            f"scores; got {bound!r}."
        )
    return gs.array(np.full(dim, values))
