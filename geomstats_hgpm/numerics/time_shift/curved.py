"""The time-shift model on any manifold, with isotropic noise.

A subject's curve is Exp(γ(s), P_s w), with P_s the parallel transport along the average
geodesic γ. In the coordinates (s, w) of this tube about γ the model is linear. Each
visit is *unrolled* into them: its fitted coordinates, plus its residual carried back to
the base point. So its distance from its fit is exact, and only the change of that
distance with the random effects is taken as flat. Fitting and unrolling alternate.
"""

from dataclasses import dataclass, replace

import numpy as np

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.degrees_of_freedom import observed_dim
from geomstats_hgpm.geometry.operations import Geometry
from geomstats_hgpm.numerics.regression import frechet_mean
from geomstats_hgpm.numerics.time_shift.fitting import Optimum, Search
from geomstats_hgpm.numerics.time_shift.model import Panel, Parameters
from geomstats_hgpm.numerics.time_shift.posterior import Posterior
from geomstats_hgpm.numerics.time_shift.sources import Sources
from geomstats_hgpm.numerics.time_shift.unrolled import (
    Line,
    LineFit,
    Unrolled,
    fit_line,
    infer_line,
    start_line,
)

_CHUNK_SIZE = 2**17
_MAX_UNROLLINGS = 50


@dataclass(frozen=True)
class Tube:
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

    def moved(self, geometry: Geometry, vector: Array) -> "Tube":
        """Carry the tube along the geodesic with this velocity."""
        axes = geometry.transport(self.axes, self.base, direction=vector)
        return Tube(geometry.exp(vector, self.base), axes, self.variances)

    def line(self, geometry: Geometry, params: Parameters) -> Line:
        """Return the tube in flat coordinates at its base."""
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
        carried = geometry.transport(shift, self.base, direction=velocity)
        return foot, geometry.exp(carried, foot)

    def stage(self, geometry: Geometry, point: Array) -> float:
        """Return the arc length of the point of the geodesic that is nearest to one."""
        along = 0.0
        for _ in range(_MAX_UNROLLINGS):
            level = self.moved(geometry, along * self.axes[0])
            ahead = geometry.inner(
                geometry.log(point, level.base), level.axes[0], level.base
            )
            along += float(ahead)
            if abs(ahead) < 1e-10:
                break
        return along

    def unroll(self, geometry: Geometry, points: Array, fitted: Array) -> Array:
        """Return flat coordinates of points, given those of their fits on `axes`."""
        size, rows = max(1, _CHUNK_SIZE // self.base.size), []
        for start in range(0, len(points), size):
            some = slice(start, start + size)
            foot, fit = self._reach(geometry, fitted[some, 0], fitted[some, 1:])
            residual = geometry.log(points[some], fit)
            if self.variances.size:
                residual = geometry.transport(residual, fit, end_point=foot)
            residual = geometry.transport(residual, foot, end_point=self.base)
            flat = residual + np.tensordot(fitted[some], self.axes, 1)
            rows.append(geometry.coordinates(flat, self.base))
        return np.concatenate(rows)


def fit_tube(
    geometry: Geometry,
    points: Array,
    panel: Panel,
    base: Array,
    n_sources: int,
    search: Search,
    start: tuple[Tube, Parameters] | None = None,
) -> tuple[Tube, Optimum, Panel, Posterior]:
    """Fit the model to points, shape=[n_rows, *shape].

    It has converged when a fresh unrolling moves the population and the subjects by
    less than `search.tol` nats a subject.

    Parameters
    ----------
    panel : Panel
        The visits. It is returned with their arc lengths as its scores.
    base : array, shape=[*shape], or None
        p0, if it is fixed.
    start : tuple of Tube and Parameters, optional
        An earlier fit.
    """
    if start is not None:
        base = start[0].base
    elif base is None:
        base = frechet_mean(geometry, points)
    rows = geometry.coordinates(geometry.log(points, base), base)
    data = Unrolled(rows, panel, observed_dim(geometry))
    if start is None:
        line = start_line(data, n_sources, search.fixed_position)
    else:
        line = start[0].line(geometry, start[1])

    fitted, n_iter, is_settled = np.inf, 0, False
    while not is_settled and n_iter < min(search.max_iter, _MAX_UNROLLINGS):
        step, previous = fit_line(data, line, search), fitted
        tube, params, fitted = _roll(geometry, base, step, search.fixed_position)
        data = replace(data, rows=tube.unroll(geometry, points, fitted))
        base, line, n_iter = tube.base, tube.line(geometry, params), n_iter + 1
        moved = ((fitted - previous) ** 2).sum() / (2 * params.noise[0] ** 2)
        is_settled = step.gain + moved < search.tol * panel.n_subjects

    converged = bool(is_settled and step.optimum.converged)
    optimum = replace(step.optimum, params=params, n_iter=n_iter, converged=converged)
    return tube, optimum, *infer_line(data, line)[:2]


def _roll(
    geometry: Geometry, base: Array, step: LineFit, keeps_base: bool
) -> tuple[Tube, Parameters, Array]:
    """Wrap a flat fit onto the manifold, with its base in the middle of the visits.

    The modes go by falling variance, each signed so that the shifts are skewed to the
    right: unlike a rule about coordinates, that does not depend on the pose.
    """
    line, sources = step.line, step.line.sources
    middle = 0.0 if keeps_base else step.fitted[:, 0].mean()
    order = np.argsort(-sources.variances, kind="stable")
    shifts = step.fitted[:, 1 + order]
    signs = np.where((shifts**3).sum(axis=0) < 0, -1.0, 1.0)
    axes = np.vstack([line.direction, signs[:, None] * sources.modes[order]])
    tube = Tube(base, geometry.from_coordinates(axes, base), sources.variances[order])
    offset = geometry.from_coordinates(sources.centre + middle * line.direction, base)
    return (
        tube.moved(geometry, offset),
        replace(line.params, position=line.params.position - middle),
        np.column_stack([step.fitted[:, 0] - middle, signs * shifts]),
    )


def infer_tube(
    geometry: Geometry, points: Array, panel: Panel, tube: Tube, params: Parameters
) -> tuple[Panel, Posterior]:
    """Return the visits' arc lengths and the subjects' posteriors, for a population."""
    line, fitted = tube.line(geometry, params), np.zeros((len(points), len(tube.axes)))
    rows = geometry.coordinates(geometry.log(points, tube.base), tube.base)
    for _ in range(_MAX_UNROLLINGS):
        previous = fitted
        panel, posterior, fitted = infer_line(
            Unrolled(rows, panel, observed_dim(geometry)), line
        )
        if np.abs(fitted - previous).max() < 1e-2 * params.noise[0]:
            break
        rows = tube.unroll(geometry, points, fitted)
    return panel, posterior
