"""Transport and Jacobi fields for any metric, from its own solution of the geodesic equation.

A Jacobi field that starts at zero is the difference between two neighbouring geodesics,
so it costs two calls of ``exp``, whatever the dimension. Let ``F w`` be the end of the
field that starts at the rate ``w``. The same map along the reversed geodesic is its
adjoint ``F*``, which gives the gradients of regression.

Parallel transport is the isometric factor of ``F``, ``F (F* F)^(−1/2)``: exactly in a
symmetric space, and otherwise up to the fifth power of the geodesic's length. Unlike a
ladder, this takes no logarithm, which in geomstats is often a slow and inexact search.
"""

import math
from collections.abc import Callable

import geomstats.backend as gs
import numpy as np
from geomstats.geometry.manifold import Manifold
from geomstats.geometry.riemannian_metric import RiemannianMetric

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.batching import on_flat_batch, on_points
from geomstats_hgpm.geometry.linalg import TINY
from geomstats_hgpm.geometry.polynomial import PolynomialMetric
from geomstats_hgpm.geometry.subclasses import has_closed_form

# The gap between neighbouring geodesics, over their length.
_SPREAD = 1e-4
# The part of a geodesic over which a Jacobi field is differentiated.
_INSTANT = 2e-3
_N_PIECES = 3
# Taylor's coefficients of (1 − x)^(−1/2), after the first.
_INVERSE_ROOT = (1 / 2, 3 / 8)


class NumericalMetric(PolynomialMetric):
    """Any metric with ``exp``, ``log`` and ``inner_product``, made fit for regression.

    Parameters
    ----------
    space : Manifold
    metric : RiemannianMetric
        It does those operations, and its own ``parallel_transport`` if it has one.
    """

    def __init__(self, space: Manifold, metric: RiemannianMetric) -> None:
        super().__init__(space)
        self.metric, self._shape = metric, tuple(space.shape)
        self._has_transport = True
        self._latest_roots: tuple[Array, tuple[Array, Array]] | None = None
        self._vectors_are_derivatives: bool | None = None

    def refusal(self, operation: str) -> ValueError:
        """Return the error that names the space, and the operation that it lacks."""
        return ValueError(
            f"{type(self._space).__name__} with {type(self.metric).__name__} has no "
            f"`{operation}` on this backend, and the models need it. Equip the space "
            "with a metric that implements it."
        )

    def _required(self, operation: str) -> Callable[..., Array]:
        def call(*arguments: Array) -> Array:
            try:
                return getattr(self.metric, operation)(*arguments)
            except NotImplementedError as error:
                raise self.refusal(operation) from error
            except ValueError as error:
                if "_solver" in str(error):
                    raise self.refusal(operation) from error
                raise

        return call

    def resolution(self, point: Array) -> float:
        """Return the rounding error of a difference between geodesics."""
        return 1e-15 / _SPREAD

    def exp(self, tangent_vec: Array, base_point: Array) -> Array:
        """Ask the metric."""
        return on_points(self._required("exp"), self._shape, tangent_vec, base_point)

    def log(self, point: Array, base_point: Array) -> Array:
        """Ask the metric."""
        return on_points(self._required("log"), self._shape, point, base_point)

    def inner_product(
        self, tangent_vec_a: Array, tangent_vec_b: Array, base_point: Array = None
    ) -> Array:
        """Ask the metric."""
        product = self._required("inner_product")
        arguments = [
            (each, self._shape) for each in (tangent_vec_a, tangent_vec_b, base_point)
        ]
        if base_point is None or math.prod(base_point.shape) != math.prod(self._shape):
            return on_flat_batch(product, (), *arguments)
        # A metric may factor its base point, so a lone one is not repeated.
        lone = gs.reshape(base_point, self._shape)
        return on_flat_batch(lambda a, b, _: product(a, b, lone), (), *arguments)

    def _chord(self, ahead: Array, behind: Array, middle: Array) -> Array:
        """Return the vector at ``middle`` that leads from one close point to the other."""
        if self._vectors_are_derivatives is None:
            self._vectors_are_derivatives = self._differences_give_vectors(middle)
        chord = ahead - behind
        # Entries can jump, as an angle does at the end of its range.
        jump, size = (
            gs.amax(gs.abs(self._flatten(each)), axis=-1)
            for each in (
                ahead + behind - 2 * middle,
                0.1 * gs.abs(chord) + 1e-4 * gs.abs(middle),
            )
        )
        if self._vectors_are_derivatives and gs.all(jump <= size + 1e-12):
            return on_points(self._space.to_tangent, self._shape, chord, middle)
        return self.log(ahead, middle) - self.log(behind, middle)

    def _differences_give_vectors(self, points: Array) -> bool:
        """Tell whether a tangent vector is the rate of change of a point's entries."""
        point = gs.reshape(points, (-1, *self._shape))[:1]
        size = self._flatten(point).shape[-1]
        uneven = self._unflatten(gs.cos(gs.linspace(1.0, float(size), size) ** 1.5))
        step = 1e-6 * (gs.amax(gs.abs(point)) + 1e-6) * uneven
        step = on_points(self._space.to_tangent, self._shape, step, point)
        error = self.exp(step, point) - self.exp(-step, point) - 2 * step
        return bool(gs.amax(gs.abs(error)) < 1e-3 * gs.amax(gs.abs(step)))

    def _jacobi_field(
        self, rate: Array, velocity: Array, start: Array, end: Array
    ) -> Array:
        """Compute ``F rate``, the derivative of ``exp`` in its vector."""
        both = gs.stack(gs.broadcast_arrays(rate, velocity, start)[:2])
        length, speed = gs.sqrt(gs.abs(self.inner_product(both, both, start)) + TINY**2)
        step = _SPREAD * gs.maximum(speed, gs.clip(length, 0.0, 1.0)) / length
        change = self._scale(step, rate)
        ahead, behind = self.exp(
            gs.stack([velocity + change, velocity - change]), start
        )
        return self._scale(0.5 / step, self._chord(ahead, behind, end))

    def _final_velocity(self, velocity: Array, start: Array, end: Array) -> Array:
        return self._jacobi_field(velocity, velocity, start, end)

    def parallel_transport(
        self,
        tangent_vec: Array,
        base_point: Array,
        direction: Array = None,
        end_point: Array = None,
    ) -> Array:
        """Use the metric's transport, or else the isometric factor of ``F``."""
        if self._has_transport:
            try:
                return on_points(
                    lambda vector, base, direction, end: self.metric.parallel_transport(
                        vector, base, direction=direction, end_point=end
                    ),
                    self._shape,
                    *(tangent_vec, base_point, direction, end_point),
                )
            except NotImplementedError:
                self._has_transport = False
        direction = self._initial_velocity(base_point, direction, end_point)
        vector, start, velocity = tangent_vec, base_point, direction / _N_PIECES
        for piece in range(1, _N_PIECES + 1):
            if piece == _N_PIECES and end_point is not None:
                end = end_point
            else:
                end = self.exp(piece / _N_PIECES * direction, base_point)
            onwards = self._final_velocity(velocity, start, end)
            term = vector
            for coefficient in _INVERSE_ROOT:
                there = self._jacobi_field(term, velocity, start, end)
                term = term - self._jacobi_field(there, -onwards, end, start)
                vector = vector + coefficient * term
            vector = self._jacobi_field(vector, velocity, start, end)
            start, velocity = end, onwards
        return vector

    def residual_gradients(
        self, tangent_vec: Array, base_point: Array, point: Array
    ) -> tuple[Array, Array, Array]:
        """Follow back the Jacobi field that leaves the fitted point along the residual.

        At ``base_point``, its value is the gradient in ``tangent_vec``, and its
        covariant derivative is the gradient in ``base_point``.
        """
        fitted = self.exp(tangent_vec, base_point)
        residual = self.log(point, fitted)
        backwards = -self._final_velocity(tangent_vec, base_point, fitted)

        def field_at(time: float) -> Array:
            """Return the field just before or after ``base_point``, brought to it."""
            velocity = time * backwards
            here = self.exp(velocity, fitted)
            field = self._jacobi_field(time * residual, velocity, fitted, here)
            # Over so short a way F is the transport, up to an error that is the same
            # on both sides and cancels.
            rest = (1 - time) / time * self._final_velocity(velocity, fitted, here)
            return self._jacobi_field(field, rest, here, base_point)

        after, before = field_at(1 + _INSTANT), field_at(1 - _INSTANT)
        return (
            gs.abs(self.inner_product(residual, residual, fitted)),
            (after - before) / (2 * _INSTANT),
            self._jacobi_field(residual, backwards, fitted, base_point),
        )

    def _roots(self, base_point: Array) -> tuple[Array, Array]:
        """Keep the latest answer, as a solver asks at one point many times."""
        latest = self._latest_roots
        if latest is None or not np.array_equal(latest[0], base_point):
            self._latest_roots = latest = (
                gs.copy(base_point),
                super()._roots(base_point),
            )
        return latest[1]

    def to_coordinates(self, tangent_vec: Array, base_point: Array) -> Array:
        """Use the metric's own coordinates, if its inner product has them."""
        if has_closed_form(self.metric, {"inner_product"}):
            return self.metric.to_coordinates(tangent_vec, base_point)
        return super().to_coordinates(tangent_vec, base_point)

    def from_coordinates(self, coordinates: Array, base_point: Array) -> Array:
        """Undo `to_coordinates`."""
        if has_closed_form(self.metric, {"inner_product"}):
            return self.metric.from_coordinates(coordinates, base_point)
        return super().from_coordinates(coordinates, base_point)
