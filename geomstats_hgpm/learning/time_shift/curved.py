"""The time-shift model on any manifold, with isotropic noise.

A subject's curve is Exp(γ(s), P_s w), with P_s the parallel transport from p0 to the
average trajectory γ(s) = Exp(p0, Σ b φ(s)). In these Fermi coordinates the model is flat.
Each visit is *unrolled* into them: its fitted coordinates, plus its residual carried back
to the base point. So its distance from its fit is exact, and only the change of that
distance with the random effects is taken as flat. Fitting and unrolling alternate.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.operations import Geometry, blocks
from geomstats_hgpm.learning.time_shift.fitting import Optimum, Search
from geomstats_hgpm.learning.time_shift.flat import Fitted, FlatModel, Unrolled
from geomstats_hgpm.learning.time_shift.panel import Panel
from geomstats_hgpm.learning.time_shift.posterior import Posterior
from geomstats_hgpm.numerics.fixed_point import Anderson
from geomstats_hgpm.numerics.least_squares import fit_regressions

# Points this far from the mean must stay off its cut locus when a quarter further.
_FAR, _MARGIN = 0.7, 1.25
_NEGLIGIBLE = 0.1
"""A gain of fewer nats is not worth a regression on the manifold."""


@saved_as("Fermi coordinates")
@dataclass(frozen=True)
class FermiCoordinates:
    """A point of the average trajectory, and the directions in which points vary.

    Attributes
    ----------
    base : array, shape=[*shape]
    axes : array, shape=[n_axes, *shape]
        Orthonormal vectors at `base`.
    variances : array, shape=[n_axes - 1] or [0]
        Along the other axes, if the first is a geodesic's direction and they the modes.
    """

    base: Array
    axes: Array
    variances: Array = field(default_factory=lambda: np.empty(0))

    def moved(self, geometry: Geometry, vector: Array) -> "FermiCoordinates":
        """Carry the base and axes along the geodesic with this velocity."""
        axes = geometry.parallel_transport(self.axes, self.base, direction=vector)
        return FermiCoordinates(geometry.exp(vector, self.base), axes, self.variances)

    def mapped(self, isometry: Callable[[Array], Array]) -> "FermiCoordinates":
        """Apply a map of polynomials to the base and the axes."""
        mapped = isometry(np.concatenate([self.base[None], self.axes])[None])[0]
        return FermiCoordinates(mapped[0], mapped[1:], self.variances)

    def vectors(self, coordinates: Array) -> Array:
        """Return the vectors at the base for coordinates of shape=[..., n_axes]."""
        return np.tensordot(coordinates, self.axes, 1)

    def points(self, geometry: Geometry, along: Array, shifts: Array) -> Array:
        """Return Exp(γ, P w), for coordinates of γ and of w of shape=[n, n_axes]."""
        return self._reach(geometry, along, shifts)[1]

    def _reach(
        self, geometry: Geometry, along: Array, shifts: Array
    ) -> tuple[Array, Array]:
        velocity = self.vectors(along)
        foot = geometry.exp(velocity, self.base)
        if not shifts.any():
            return foot, foot
        shift = self.vectors(shifts)
        carried = geometry.parallel_transport(shift, self.base, direction=velocity)
        return foot, geometry.exp(carried, foot)

    def residuals(
        self, geometry: Geometry, points: Array, along: Array, shifts: Array
    ) -> tuple[Array, Array]:
        """Return each visit's point γ of the trajectory, and its residual carried there."""
        foot, fit = self._reach(geometry, along, shifts)
        residual = geometry.log(points, fit)
        if shifts.any():
            residual = geometry.parallel_transport(residual, fit, end_point=foot)
        return foot, residual


def roll(geometry: Geometry, base: Array, model: FlatModel) -> FermiCoordinates:
    """Wrap a model, in flat coordinates at `base`, onto the manifold."""
    axes = geometry.from_coordinates(model.axes, base)
    offset = geometry.from_coordinates(model.offset, base)
    return FermiCoordinates(base, axes).moved(geometry, offset)


@dataclass(frozen=True)
class Unrolling:
    """Points, shape=[n_rows, *shape], and the base at which they are laid flat."""

    geometry: Geometry
    points: Array
    base: Array

    def logarithms(self, panel: Panel, describe: Callable[[int], str]) -> Unrolled:
        """Return the first unrolling, unless points lie too far away to have one."""
        geometry, base = self.geometry, self.base
        vectors = geometry.log(self.points, base)
        rows = geometry.coordinates(vectors, base)
        lengths = np.linalg.norm(rows, axis=1)
        far = np.flatnonzero(lengths > _FAR)
        if far.size and np.isfinite(geometry.safe_radius):
            further = geometry.exp(_MARGIN * vectors[far], base)
            if geometry.takes_raw_shapes:
                further = geometry.align(further, base)
            reached = np.sqrt(geometry.squared_dist(base, further))
            if (is_past := reached < 0.995 * _MARGIN * lengths[far]).any():
                row = far[is_past][lengths[far[is_past]].argmax()]
                raise ValueError(
                    f"The point of {describe(row)} lies on the far side of the space, "
                    f"{lengths[row]:.2f} from the middle of the cohort, where early and "
                    "late cannot be told apart. Check it, or fit a shorter span of time."
                )
        return Unrolled(rows, panel, geometry.observed_dim)

    def rows(self, model: FlatModel, fitted: Fitted) -> Array:
        """Return the visits' fitted coordinates plus their residuals."""
        geometry, base = self.geometry, self.base
        fermi, rows = roll(geometry, base, model), fitted.rows(model)
        for some in blocks(len(rows), base.size):
            along = fitted.along[some]
            foot, residual = fermi.residuals(
                geometry, self.points[some], along, fitted.shifts[some]
            )
            back = geometry.parallel_transport(residual, foot, end_point=fermi.base)
            back = geometry.parallel_transport(back, fermi.base, end_point=base)
            rows[some] += geometry.coordinates(back, base)
        return rows

    def correction(self, model: FlatModel, fitted: Fitted, rows: Array) -> Array:
        """Return what to add to the rows for flat least squares to agree with the exact.

        Curvature makes the far ends of a long trajectory move more, or less, than a
        line's when it turns. The regression on the manifold knows by how much.
        """
        geometry, base = self.geometry, self.base
        fermi = roll(geometry, base, model)
        foot, residual = fermi.residuals(
            geometry, self.points, fitted.along, fitted.shifts
        )
        unshifted, count = geometry.exp(residual, foot), len(rows)
        left, sizes, right = np.linalg.svd(fitted.along, full_matrices=False)
        terms, vectors = (
            (left * sizes)[:, sizes > 1e-9 * sizes[0]],
            right[sizes > 1e-9 * sizes[0]],
        )
        exact = fit_regressions(
            geometry, terms[None], unshifted[None], np.ones((1, count))
        ).polynomial[0]
        turned = geometry.parallel_transport(exact[1:], exact[0], end_point=fermi.base)
        step = np.concatenate(
            [geometry.log(exact[:1], fermi.base), turned - fermi.vectors(vectors)]
        )
        step = geometry.parallel_transport(step, fermi.base, end_point=base)
        design = np.column_stack([np.ones(count), terms])
        flat_step = np.linalg.lstsq(design, rows - fitted.rows(model), rcond=None)[0]
        change = geometry.coordinates(step, base) - flat_step
        # Along the trajectory, and along the modes, the subjects' own effects decide.
        return design @ (change - change @ model.axes.T @ model.axes)


@dataclass(frozen=True)
class FlatFit:
    """A fitted model, its search, and its subjects with their coordinates as scores."""

    model: FlatModel
    optimum: Optimum
    panel: Panel
    posterior: Posterior


def fit_points(
    unrolling: Unrolling, data: Unrolled, model: FlatModel, search: Search
) -> FlatFit:
    """Fit the model, from a start and a first unrolling.

    It has converged when a fresh unrolling changes the flat coordinates by less than
    `search.tol` nats a subject.
    """
    found, last, fitted = _alternate(unrolling, data, model, search, is_exact=False)
    # At a curvature of one, flat least squares loses about this many nats.
    loss = data.dim * np.mean((fitted.along**2).sum(axis=1) ** 2) / 4
    is_curved = _mismatch(data.rows, last.rows, found.model) > _NEGLIGIBLE
    if loss < _NEGLIGIBLE or not is_curved or search.fixed_position:
        return found
    exact = _alternate(unrolling, last, found.model, search, is_exact=True)[0]
    gain = np.sum(exact.posterior.log_likelihood - found.posterior.log_likelihood)
    if not (gain > 0 and exact.optimum.converged):
        return found
    n_iter = found.optimum.n_iter + exact.optimum.n_iter
    return replace(exact, optimum=replace(exact.optimum, n_iter=n_iter))


def _alternate(
    unrolling: Unrolling,
    data: Unrolled,
    model: FlatModel,
    search: Search,
    is_exact: bool,
) -> tuple[FlatFit, Unrolled, Fitted]:
    """Fit and unroll in turn; return the fit, the last unrolling and the fitted visits."""
    fixed_point, n_iter = Anderson(), 0
    while True:
        step, n_iter = model.improve(data, search), n_iter + 1
        model = step.model
        rows = target = unrolling.rows(model, step.fitted)
        if is_exact:
            target = rows + unrolling.correction(model, step.fitted, rows)
        mismatch = step.gain + _mismatch(data.rows, target, model)
        is_settled = mismatch < search.tol * data.panel.n_subjects
        if is_settled or n_iter >= search.max_iter:
            break
        data = replace(data, rows=fixed_point.next(data.rows, target))

    model, optimum = model.finish(data, step, search)
    converged = bool(is_settled and optimum.converged)
    optimum = replace(optimum, params=model.params, n_iter=n_iter, converged=converged)
    data = replace(data, rows=rows)
    return FlatFit(model, optimum, *model.infer(data)[:2]), data, step.fitted


def _mismatch(before: Array, after: Array, model: FlatModel) -> float:
    """Return the size, in nats, of the change between two unrollings."""
    return float(np.linalg.norm(after - before) / model.params.noise.std[0]) ** 2 / 2


def infer_points(
    unrolling: Unrolling, data: Unrolled, model: FlatModel, search: Search
) -> tuple[Panel, Posterior, bool]:
    """Return the visits' coordinates, the posteriors, and whether they converged."""
    fixed_point, limit = Anderson(), search.tol * data.panel.n_subjects
    for _ in range(search.max_iter):
        rows = unrolling.rows(model, model.infer(data)[2])
        if is_settled := _mismatch(data.rows, rows, model) < limit:
            break
        data = replace(data, rows=fixed_point.next(data.rows, rows))
    return *model.infer(replace(data, rows=rows))[:2], is_settled
