"""The time-shift model on any manifold, with isotropic noise.

A subject's curve is Exp(γ(s), P_s w), with P_s the parallel transport along the average
geodesic γ. In these Fermi coordinates (s, w) the model is linear. Each
visit is *unrolled* into them: its fitted coordinates, plus its residual carried back to
the base point. So its distance from its fit is exact, and only the change of that
distance with the random effects is taken as flat. Fitting and unrolling alternate.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.operations import Geometry, blocks
from geomstats_hgpm.learning.time_shift.fitting import Optimum, Search
from geomstats_hgpm.learning.time_shift.panel import Panel
from geomstats_hgpm.learning.time_shift.parameters import Parameters, Structure
from geomstats_hgpm.learning.time_shift.posterior import Posterior
from geomstats_hgpm.learning.time_shift.start import restated
from geomstats_hgpm.learning.time_shift.unrolled import (
    Line,
    Unrolled,
    fit_line,
    infer_line,
    start_line,
)
from geomstats_hgpm.numerics.fixed_point import Anderson
from geomstats_hgpm.numerics.least_squares import frechet_mean
from geomstats_hgpm.numerics.ppca import Sources


@saved_as("Fermi coordinates")
@dataclass(frozen=True)
class FermiCoordinates:
    """The average geodesic and the modes of variation about it.

    Attributes
    ----------
    base : array, shape=[*shape]
        A point of the geodesic, from which arc length is measured.
    axes : array, shape=[1 + n_sources, *shape]
        Orthonormal vectors at `base`: the geodesic's direction, then the modes.
    variances : array, shape=[n_sources]
    """

    base: Array
    axes: Array
    variances: Array

    def moved(self, geometry: Geometry, vector: Array) -> "FermiCoordinates":
        """Carry the base and axes along the geodesic with this velocity."""
        axes = geometry.parallel_transport(self.axes, self.base, direction=vector)
        return FermiCoordinates(geometry.exp(vector, self.base), axes, self.variances)

    def mapped(self, isometry: Callable[[Array], Array]) -> "FermiCoordinates":
        """Apply a map of polynomials to the base and the axes."""
        mapped = isometry(np.concatenate([self.base[None], self.axes])[None])[0]
        return FermiCoordinates(mapped[0], mapped[1:], self.variances)

    def line(self, geometry: Geometry, params: Parameters) -> Line:
        """Return the geodesic and modes in flat coordinates at its base."""
        direction, *_ = axes = geometry.coordinates(self.axes, self.base)
        sources = Sources(np.zeros_like(direction), axes[1:], self.variances)
        return Line(direction, sources, params)

    def points(self, geometry: Geometry, along: Array, shifts: Array) -> Array:
        """Return Exp(γ(s), P_s w) for s of shape=[n] and w of shape=[n, n_sources]."""
        return self._reach(geometry, along, shifts)[1]

    def _reach(
        self, geometry: Geometry, along: Array, shifts: Array
    ) -> tuple[Array, Array]:
        velocity = geometry.scale(along, self.axes[0])
        foot = geometry.exp(velocity, self.base)
        if not self.variances.size:
            return foot, foot
        shift = np.tensordot(shifts, self.axes[1:], 1)
        carried = geometry.parallel_transport(shift, self.base, direction=velocity)
        return foot, geometry.exp(carried, foot)

    def stage(self, geometry: Geometry, point: Array) -> float:
        """Return the arc length of the point of the geodesic that is nearest to one."""
        along = 0.0
        for _ in range(50):
            level = self.moved(geometry, along * self.axes[0])
            ahead = geometry.inner_product(
                geometry.log(point, level.base), level.axes[0], level.base
            )
            along += float(ahead)
            if abs(ahead) < 1e-10:
                break
        return along

    def residuals(self, geometry: Geometry, points: Array, fitted: Array) -> Array:
        """Carry to the base the residuals from fits given as coordinates on `axes`."""
        foot, fit = self._reach(geometry, fitted[:, 0], fitted[:, 1:])
        residual = geometry.log(points, fit)
        if self.variances.size:
            residual = geometry.parallel_transport(residual, fit, end_point=foot)
        return geometry.parallel_transport(residual, foot, end_point=self.base)


def _roll(geometry: Geometry, base: Array, line: Line) -> FermiCoordinates:
    """Wrap a line, in flat coordinates at `base`, onto the manifold."""
    axes = geometry.from_coordinates(line.axes, base)
    offset = geometry.from_coordinates(line.sources.centre, base)
    return FermiCoordinates(base, axes, line.sources.variances).moved(geometry, offset)


def _unroll(
    geometry: Geometry, base: Array, line: Line, points: Array, fitted: Array
) -> Array:
    """Return flat coordinates of points, given those of their fits on a line's axes."""
    fermi, rows = _roll(geometry, base, line), fitted @ line.axes + line.sources.centre
    for some in blocks(len(points), base.size):
        residual = fermi.residuals(geometry, points[some], fitted[some])
        residual = geometry.parallel_transport(residual, fermi.base, end_point=base)
        rows[some] += geometry.coordinates(residual, base)
    return rows


def _flatten(geometry: Geometry, base: Array, points: Array, panel: Panel) -> Unrolled:
    """Return the logarithms at `base`, unless they tear a subject's visits apart."""
    rows = geometry.coordinates(geometry.log(points, base), base)
    lengths, order = (
        np.linalg.norm(rows, axis=1),
        np.lexsort((panel.times, panel.codes)),
    )
    pairs = np.stack([order[:-1], order[1:]])
    pairs = pairs[:, np.equal(*panel.codes[pairs]) & (lengths[pairs].sum(axis=0) > 1)]
    if pairs.size:
        gaps = np.linalg.norm(np.subtract(*rows[pairs]), axis=1)
        is_torn = gaps > 1 + 3 * np.sqrt(geometry.squared_dist(*points[pairs]))
        if is_torn.any():
            first, second = pairs[:, is_torn.argmax()]
            raise ValueError(
                f"The visits in rows {first} and {second} lie on the far side of the "
                "space from the cohort's mean, where early and late meet and cannot be "
                "told apart. Check these points, or leave their subject out."
            )
    return Unrolled(rows, panel, geometry.observed_dim)


def _mismatch(before: Array, after: Array, params: Parameters) -> float:
    """Return the size, in nats, of the change between two unrollings."""
    return float(np.linalg.norm(after - before) / params.noise.std[0]) ** 2 / 2


def fit_points(
    geometry: Geometry,
    points: Array,
    panel: Panel,
    base: Array,
    structure: Structure,
    search: Search,
    start: tuple[FermiCoordinates, Parameters] | None = None,
) -> tuple[FermiCoordinates, Optimum, Panel, Posterior]:
    """Fit the model to points, shape=[n_rows, *shape].

    It has converged when a fresh unrolling changes the flat coordinates by less than
    `search.tol` nats a subject.

    Parameters
    ----------
    panel : Panel
        The visits. It is returned with their arc lengths as its scores.
    base : array, shape=[*shape], or None
        p0, if it is fixed.
    start : tuple of FermiCoordinates and Parameters, optional
        An earlier fit.
    """
    is_warm = base is None and start is not None
    if start is not None and is_warm:
        base = start[0].base
    elif base is None:
        base = frechet_mean(geometry, points)
    data = _flatten(geometry, base, points, panel)
    line = start_line(data, structure, search.fixed_position)
    if start is not None and is_warm and len(start[0].variances) == structure.n_sources:
        line = start[0].line(geometry, restated(start[1], line.params, panel))

    search_rows, n_iter = Anderson(), 0
    while True:
        step, n_iter = fit_line(data, line, search), n_iter + 1
        line = step.line
        rows = _unroll(geometry, base, line, points, step.fitted)
        mismatch = step.gain + _mismatch(data.rows, rows, line.params)
        is_settled = mismatch < search.tol * panel.n_subjects
        if is_settled or n_iter >= search.max_iter:
            break
        data = replace(data, rows=search_rows.next(data.rows, rows))

    line = _conventional(line, step.fitted[:, 1:])
    converged = bool(is_settled and step.optimum.converged)
    optimum = replace(
        step.optimum, params=line.params, n_iter=n_iter, converged=converged
    )
    panel, posterior, _ = infer_line(replace(data, rows=rows), line)
    return _roll(geometry, base, line), optimum, panel, posterior


def _conventional(line: Line, shifts: Array) -> Line:
    """Order the modes by falling variance, and sign them to skew the shifts rightward.

    Unlike a rule about coordinates, this one does not depend on a shape's pose.
    """
    centre, modes, variances = vars(line.sources).values()
    modes = modes * np.where((shifts**3).sum(axis=0) < 0, -1.0, 1.0)[:, None]
    order = np.argsort(-variances, kind="stable")
    return replace(line, sources=Sources(centre, modes[order], variances[order]))


def infer_points(
    geometry: Geometry,
    points: Array,
    panel: Panel,
    fermi: FermiCoordinates,
    params: Parameters,
    search: Search,
) -> tuple[Panel, Posterior, bool]:
    """Return the visits' arc lengths, the posteriors, and whether they converged."""
    line, search_rows = fermi.line(geometry, params), Anderson()
    data = _flatten(geometry, fermi.base, points, panel)
    for _ in range(search.max_iter):
        rows = _unroll(geometry, fermi.base, line, points, infer_line(data, line)[2])
        is_settled = _mismatch(data.rows, rows, params) < search.tol * panel.n_subjects
        if is_settled:
            break
        data = replace(data, rows=search_rows.next(data.rows, rows))
    return *infer_line(replace(data, rows=rows), line)[:2], is_settled
