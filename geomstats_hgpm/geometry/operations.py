"""What the solvers ask of a space, answered for any geomstats manifold.

A *polynomial* is a geodesic polynomial as one array, ``[..., 1 + n_terms, *shape]``: its
anchor, then its coefficients, which are tangent at the anchor.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from geomstats_hgpm._typing import Array

# Points this near the manifold, as float32 or printed numbers are, get projected.
NEAR = 1e-5
_DIFFERENCE_STEP = 1e-5


def blocks(count: int, size: int, limit: int = 2**18) -> list[slice]:
    """Split ``count`` items of ``size`` numbers; by default, to stay in the cache."""
    step = max(1, limit // max(1, size))
    return [slice(start, start + step) for start in range(0, count, step)]


def combine(mix: Array, vectors: Array) -> Array:
    """Multiply ``[..., a, b]`` by ``[..., b, *shape]``, with equal batch axes."""
    n_batch = mix.ndim - 1
    shape = vectors.shape[n_batch:]
    product = mix @ vectors.reshape(*vectors.shape[:n_batch], math.prod(shape))
    return product.reshape(*product.shape[:-1], *shape)


@dataclass(frozen=True)
class Span:
    """Batches of points in as few coordinates as their geodesic polynomials need."""

    geometry: "Geometry"
    points: Array
    lift: Callable[[Array], Array]
    """Takes polynomials back to the original coordinates."""


class Geometry:
    """A space's operations on NumPy arrays, over any batch axes that broadcast.

    This class needs only ``exp``, ``log``, ``inner_product`` and
    ``parallel_transport`` of the metric. Its subclasses add closed forms.
    """

    takes_raw_shapes = False
    """Whether input is to be centred, scaled and aligned."""
    has_landmarks = False
    """Whether the first axis of a point runs over landmarks."""
    safe_radius = 1.0
    """Data within this distance of their mean give regression a single basin."""

    def __init__(self, space: Any) -> None:
        self.space = space
        self.shape: tuple[int, ...] = tuple(space.shape)
        self.dim: int = space.dim

    def _apply(self, owner: Any, name: str, **arrays: Array) -> Array:
        """Call geomstats on one flat batch axis, the only layout that it always takes."""
        given = {key: value for key, value in arrays.items() if value is not None}
        full = np.broadcast_shapes(*(value.shape for value in given.values()))
        batch = full[: len(full) - len(self.shape)]
        if 0 in batch:
            return np.zeros(batch if name == "inner_product" else full)
        flat = {
            key: np.broadcast_to(value, full).reshape(-1, *self.shape)
            for key, value in given.items()
        }
        try:
            method = getattr(owner, name)
            # Manifolds agree on the order of the leading arguments, not on their names.
            leading = [flat.pop(key) for key in list(flat) if key.startswith("arg")]
            result = np.asarray(method(*leading, **flat))
        except NotImplementedError as error:
            raise self._lacks(name) from error
        except ValueError as error:
            if "_solver" in str(error):
                raise self._lacks(name) from error
            raise
        return result.reshape(batch if name == "inner_product" else full)

    def _lacks(self, operation: str) -> ValueError:
        return ValueError(
            f"{type(self.space).__name__} with {type(self.space.metric).__name__} has "
            f"no `{operation}`, which this model needs. Equip the space with a metric "
            "that implements it."
        )

    def scale(self, factor: Array, vector: Array) -> Array:
        """Multiply each vector of a batch by its own number."""
        return np.asarray(factor)[(..., *[None] * len(self.shape))] * vector

    def exp(self, vector: Array, base: Array) -> Array:
        """Follow the geodesic from ``base`` with velocity ``vector`` for unit time."""
        return self._apply(self.space.metric, "exp", arg_a=vector, arg_b=base)

    def log(self, point: Array, base: Array) -> Array:
        """Return the velocity at ``base`` that reaches ``point`` in unit time."""
        return self._apply(self.space.metric, "log", arg_a=point, arg_b=base)

    def inner_product(self, left: Array, right: Array, base: Array) -> Array:
        """Return the inner product of two vectors at ``base``."""
        metric = self.space.metric
        return self._apply(metric, "inner_product", arg_a=left, arg_b=right, arg_c=base)

    def parallel_transport(
        self,
        vector: Array,
        base: Array,
        direction: Array = None,
        end_point: Array = None,
    ) -> Array:
        """Transport along the geodesic with the given velocity, or to the given end."""
        return self._apply(
            self.space.metric,
            "parallel_transport",
            arg_a=vector,
            arg_b=base,
            direction=direction,
            end_point=end_point,
        )

    def to_tangent(self, vector: Array, base: Array) -> Array:
        """Project onto the tangent space at ``base``."""
        return self._apply(self.space, "to_tangent", arg_a=vector, arg_b=base)

    def squared_dist(self, point_a: Array, point_b: Array) -> Array:
        """Return the squared distance, from ``log``, which is precise at short range."""
        vector = self.log(point_b, point_a)
        return np.abs(self.inner_product(vector, vector, point_a))

    def accept(self, points: Array) -> tuple[Array, Array]:
        """Return a batch moved exactly onto the space, and which were near enough."""
        exact = np.asarray(self.space.belongs(points)).reshape(len(points))
        if exact.all():
            return points, exact
        near = np.asarray(self.space.belongs(points, atol=NEAR)).reshape(len(points))
        points, inexact = points.copy(), near & ~exact
        points[inexact] = self._apply(self.space, "projection", arg=points[inexact])
        return points, near

    def is_singular(self, points: Array) -> Array:
        """Tell which of a batch lie where the space is not smooth."""
        return np.zeros(len(points), dtype=bool)

    def resolution(self, points: Array) -> float:
        """Return the distance below which these points differ by rounding alone."""
        return 1e-13

    def _principal_axes(self, base: Array) -> tuple[Array, Array, Array]:
        """Diagonalise the metric at each of ``[n, *shape]``, in the points' entries.

        Returns an orthonormal tangent basis, its axes among the entries as rows, and
        the length that the metric gives each axis.
        """
        size = math.prod(self.shape)
        units = self.to_tangent(np.eye(size).reshape(size, *self.shape), base[:, None])
        gram = self.inner_product(
            units[:, :, None], units[:, None], base[:, None, None]
        )
        values, vectors = np.linalg.eigh(gram)
        lengths = np.sqrt(values[:, size - self.dim :, None])
        axes = vectors[..., size - self.dim :].swapaxes(1, 2)
        return combine(axes / lengths, units), axes, lengths

    def _flatten(self, vector: Array) -> Array:
        batch = vector.shape[: vector.ndim - len(self.shape)]
        return vector.reshape(*batch, math.prod(self.shape))

    def coordinates(self, vector: Array, base: Array) -> Array:
        """Map vectors at one point to flat rows whose dot product is the metric.

        The map is continuous in the point, which the axes alone are not.
        """
        _, (axes,), (lengths,) = self._principal_axes(base[None])
        return self._flatten(vector) @ (axes.T @ (lengths * axes))

    def from_coordinates(self, rows: Array, base: Array) -> Array:
        """Undo `coordinates`."""
        (basis,), (axes,), _ = self._principal_axes(base[None])
        return np.tensordot(rows @ axes.T, basis, axes=1)

    def random_tangent(
        self, base: Array, batch_shape: tuple[int, ...], rng: np.random.Generator
    ) -> Array:
        """Draw standard normal vectors of the tangent space at one point."""
        size = self.coordinates(np.zeros(self.shape), base).size
        draws = self.from_coordinates(rng.standard_normal((*batch_shape, size)), base)
        return self.to_tangent(draws, base)

    def rough_mean(self, points: Array, weights: Array) -> Array:
        """Return a point near the mean of each of ``[n, n_points, *shape]``."""
        share = (weights / weights.sum(axis=1, keepdims=True))[:, None]
        first = points[np.arange(len(points)), weights.argmax(axis=1)][:, None]
        return self.exp(combine(share, self.log(points, first)), first)[:, 0]

    def span(self, points: Array) -> Span:
        """Reduce each of ``[n, n_points, *shape]`` to the part of the space it spans."""
        return Span(self, points, lambda polynomial: polynomial)

    def evaluate(self, polynomial: Array, design: Array) -> Array:
        """Compute ``Exp(a, Σ_p b_p φ_p)`` (eq. 1, 4) for ``[n, n_points, n_terms]``."""
        return self.exp(combine(design, polynomial[:, 1:]), polynomial[:, :1])

    def move(self, polynomial: Array, step: Array) -> Array:
        """Add a step to the coefficients and carry them along with the anchor."""
        anchor, shift = polynomial[:, :1], step[:, :1]
        coef = polynomial[:, 1:] + step[:, 1:]
        if coef.size:
            coef = self.parallel_transport(coef, anchor, direction=shift)
        return np.concatenate([self.exp(shift, anchor), coef], axis=1)

    def sum_residuals(
        self,
        polynomial: Array,
        design: Array,
        points: Array,
        weights: Array,
        jacobi: bool,
    ) -> tuple[Array, Array]:
        """Return squared distances and residual sums, as `SphereMetric` defines them."""
        anchor, velocity = polynomial[:, :1], combine(design, polynomial[:, 1:])
        squared_dist, on_anchor, on_coef = self._pull(anchor, velocity, points, jacobi)
        terms = (weights[..., None] * design).swapaxes(1, 2)
        sums = [combine(weights[:, None], on_anchor), combine(terms, on_coef)]
        return squared_dist, np.concatenate(sums, axis=1)

    def _pull(
        self, anchor: Array, velocity: Array, points: Array, jacobi: bool
    ) -> tuple[Array, Array, Array]:
        """Return each squared distance, and its pull on the anchor and on the velocity."""
        fitted = self.exp(velocity, anchor)
        residual = self.log(points, fitted)
        squared_dist = np.abs(self.inner_product(residual, residual, fitted))
        if jacobi and self.dim > 1 and velocity.any():
            return squared_dist, *self._adjoint(residual, fitted, velocity, anchor)
        carried = self._carry_back(residual, fitted, velocity, anchor)
        return squared_dist, carried, carried

    def _carry_back(
        self, residual: Array, fitted: Array, velocity: Array, anchor: Array
    ) -> Array:
        backwards = -self.parallel_transport(velocity, anchor, direction=velocity)
        return self.parallel_transport(residual, fitted, direction=backwards)

    def _adjoint(
        self, residual: Array, fitted: Array, velocity: Array, anchor: Array
    ) -> tuple[Array, Array]:
        """Apply the adjoints of the two derivatives of Exp, by central differences."""

        def reach(moved: Array) -> Array:
            return self.inner_product(residual, self.log(moved, fitted), fitted)

        def with_anchor(nudge: Array) -> Array:
            carried = self.parallel_transport(velocity, anchor, direction=nudge)
            return reach(self.exp(carried, self.exp(nudge, anchor)))

        def with_velocity(nudge: Array) -> Array:
            return reach(self.exp(velocity + nudge, anchor))

        basis = self._principal_axes(anchor[:, 0])[0]
        nudges = _DIFFERENCE_STEP * basis.swapaxes(0, 1)[:, :, None]
        on_anchor, on_velocity = (
            np.stack([vary(nudge) - vary(-nudge) for nudge in nudges], axis=-1)
            / (2 * _DIFFERENCE_STEP)
            for vary in (with_anchor, with_velocity)
        )
        return combine(on_anchor, basis), combine(on_velocity, basis)
