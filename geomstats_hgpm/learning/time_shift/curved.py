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
from scipy.linalg import orth

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.operations import Geometry, blocks
from geomstats_hgpm.learning.time_shift.fitting import Optimum, Search
from geomstats_hgpm.learning.time_shift.flat import Fitted, FlatModel, Unrolled
from geomstats_hgpm.learning.time_shift.panel import Panel
from geomstats_hgpm.learning.time_shift.posterior import Posterior
from geomstats_hgpm.numerics.fixed_point import Anderson
from geomstats_hgpm.numerics.least_squares import fit_regressions

# A point is near the cut locus if it is this far from the mean, and the geodesic to it is
# no longer the shortest when half as long again. A fit may not miss it by this much.
_FAR, _MARGIN, _MISS = 0.7, 1.5, 0.3
_NEGLIGIBLE = 0.25
"""A gain of fewer nats is not worth a correction for curvature."""
_MAX_CORRECTIONS = 25
_STEP = 1e-3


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
    describe: Callable[[int], str]
    """Names a row in a message."""

    def logarithms(self, panel: Panel) -> Unrolled:
        """Return the first unrolling, unless it tears a subject's visits apart."""
        geometry, base = self.geometry, self.base
        rows = geometry.coordinates(geometry.log(self.points, base), base)
        lengths, order = (
            np.linalg.norm(rows, axis=1),
            np.lexsort((panel.times, panel.codes)),
        )
        pairs = np.stack([order[:-1], order[1:]])
        pairs = pairs[
            :, np.equal(*panel.codes[pairs]) & (lengths[pairs].sum(axis=0) > 1)
        ]
        if pairs.size:
            gaps = np.linalg.norm(np.subtract(*rows[pairs]), axis=1)
            steps = np.sqrt(geometry.squared_dist(*self.points[pairs]))
            self._refuse(pairs[0, gaps > 1 + 3 * steps])
        return Unrolled(rows, panel, geometry.observed_dim)

    def check_reach(self, residuals: Array) -> None:
        """Refuse a fit that misses points which lie near the base's cut locus."""
        geometry, base = self.geometry, self.base
        misses = np.linalg.norm(residuals, axis=1)
        missed = np.flatnonzero(misses > _MISS)
        if not missed.size or np.isinf(geometry.safe_radius):
            return
        lengths = np.sqrt(geometry.squared_dist(base, self.points[missed]))
        further = geometry.exp(_MARGIN * geometry.log(self.points[missed], base), base)
        if geometry.takes_raw_shapes:
            further = geometry.align(further, base)
        is_past = (
            np.sqrt(geometry.squared_dist(base, further)) < 0.99 * _MARGIN * lengths
        )
        self._refuse(missed[is_past & (lengths > _FAR)])

    def _refuse(self, rows: Array) -> None:
        if rows.size:
            raise ValueError(
                f"The point of {self.describe(rows[0])} lies on the far side of the space "
                "from the cohort's mean, where early and late meet and cannot be told "
                "apart. Check it, leave its subject out, or fit a shorter span of time."
            )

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

    def towards_modes(
        self, model: FlatModel, fitted: Fitted, data: Unrolled, sources: Array
    ) -> tuple[Array, Array, float]:
        """Take a Gauss–Newton step that moves and turns the trajectory along the modes.

        Parallel curves are not geodesics, so the subjects' curves show where the
        trajectory runs among them. That need not be where their shifts average zero.

        Parameters
        ----------
        sources : array, shape=[n_sources]
            How far p0 now lies from there, in SDs along each mode.

        Returns
        -------
        step : array, shape=[n_sources]
            In `sources`.
        correction : array, shape=[n_rows, size]
            What to add to the rows for a flat fit to make the same turn.
        gain : float
        """
        noise, panel, loadings = model.params.noise.std[0], data.panel, model.loadings
        if not len(sources):
            return sources, 0 * data.rows, 0.0

        # A subject's own shift takes up its mean change along the modes.
        absorbing = orth(loadings.T).T @ model.axes

        def within(values: Array) -> Array:
            absorbed = data.subject_means(values @ absorbing.T)[panel.codes] @ absorbing
            return (values - absorbed).ravel() / noise

        def slope(moved: FlatModel, refitted: Fitted) -> Array:
            return within(self.rows(moved, refitted) - data.rows) / _STEP

        moves = [
            slope(*_off_centre(model, fitted, (sources + _STEP * axis) @ loadings))
            for axis in np.eye(len(sources))
        ]
        model, fitted = _off_centre(model, fitted, sources @ loadings)
        terms = _terms(fitted.along)[0]
        turns = [np.outer(term, mode) for term in terms.T for mode in loadings]
        flat = np.array([within(turn @ model.axes) for turn in turns])
        exact = flat - [
            slope(
                model, Fitted(fitted.along + _STEP * turn, fitted.shifts - _STEP * turn)
            )
            for turn in turns
        ]
        design, residuals = (
            np.vstack([np.negative(moves), exact]),
            within(data.rows - fitted.rows(model)),
        )
        prior = np.r_[np.full(len(sources), panel.n_subjects), np.zeros(len(turns))]
        gradient = design @ residuals - prior * np.r_[sources, np.zeros(len(turns))]
        step = np.linalg.lstsq(design @ design.T + np.diag(prior), gradient, 1e-12)[0]
        # A flat fit will also answer the change that the move itself makes in the rows.
        moved = residuals + step[: len(sources)] @ moves
        flat_step = np.linalg.lstsq(flat @ flat.T, flat @ moved, 1e-12)[0]
        correction = (
            np.tensordot(step[len(sources) :] - flat_step, turns, 1) @ model.axes
        )
        return step[: len(sources)], correction, float(step @ gradient / 2)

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
        terms, vectors = _terms(fitted.along)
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
    `search.tol` nats a subject. Where curvature matters, it then goes on with corrections.
    """
    found, last, fitted = _alternate(unrolling, data, model, search, False, False)
    model = found.model
    unrolling.check_reach(last.rows - fitted.rows(model))
    if search.fixed_position or _mismatch(data.rows, last.rows, model) < _NEGLIGIBLE:
        return found
    # At a curvature of one, flat least squares loses about this many nats.
    is_long = data.dim * np.mean((fitted.along**2).sum(axis=1) ** 2) / 4 > _NEGLIGIBLE
    no_move = np.zeros(len(model.loadings))
    gain = unrolling.towards_modes(model, fitted, last, no_move)[2]
    if not (is_long or gain > _NEGLIGIBLE):
        return found
    search = replace(search, max_iter=min(search.max_iter, _MAX_CORRECTIONS))
    exact = _alternate(unrolling, last, model, search, is_long, gain > _NEGLIGIBLE)[0]
    gain = np.sum(exact.posterior.log_likelihood - found.posterior.log_likelihood)
    if not gain > 0:
        return found
    n_iter = found.optimum.n_iter + exact.optimum.n_iter
    return replace(exact, optimum=replace(exact.optimum, n_iter=n_iter))


def _alternate(
    unrolling: Unrolling,
    data: Unrolled,
    model: FlatModel,
    search: Search,
    corrects: bool,
    recentres: bool,
) -> tuple[FlatFit, Unrolled, Fitted]:
    """Fit and unroll in turn; return the fit, the last unrolling and the fitted visits."""
    fixed_point, n_iter, move = Anderson(), 0, np.zeros_like(model.offset)
    while True:
        step, n_iter = model.improve(data, search), n_iter + 1
        model, fitted = step.model, step.fitted
        moved = _off_centre(model, fitted, model.axes @ move)
        rows = target = unrolling.rows(*moved)
        if corrects:
            target = target + unrolling.correction(*moved, rows)
        if recentres:
            sources = np.linalg.lstsq(model.loadings.T, model.axes @ move, 1e-6)[0]
            change, correction, _ = unrolling.towards_modes(
                model, fitted, replace(data, rows=rows), sources
            )
            move = (sources + change.clip(-0.3, 0.3)) @ model.loadings @ model.axes
            recentred = unrolling.rows(*_off_centre(model, fitted, model.axes @ move))
            rows, target = recentred, target + correction + recentred - rows
        mismatch = step.gain + _mismatch(data.rows, target, model)
        is_settled = mismatch < search.tol * data.panel.n_subjects
        if is_settled or n_iter >= search.max_iter:
            break
        data = replace(data, rows=fixed_point.next(data.rows, target))

    model, optimum = model.finish(data, step, search)
    model, converged = model.shifted(move), bool(is_settled and optimum.converged)
    optimum = replace(optimum, params=model.params, n_iter=n_iter, converged=converged)
    data = replace(data, rows=rows)
    panel, posterior, fitted = model.infer(data)
    return FlatFit(model, optimum, panel, posterior), data, fitted


def _terms(along: Array) -> tuple[Array, Array]:
    """Factor the visits' places on the trajectory into independent terms and vectors."""
    left, sizes, right = np.linalg.svd(along, full_matrices=False)
    kept = sizes > 1e-9 * sizes[0]
    return (left * sizes)[:, kept], right[kept]


def _off_centre(
    model: FlatModel, fitted: Fitted, move: Array
) -> tuple[FlatModel, Fitted]:
    """Move the trajectory along its axes and the shifts back, so that the fits stay."""
    return model.shifted(move @ model.axes), replace(
        fitted, shifts=fitted.shifts - move
    )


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
