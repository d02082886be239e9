"""The time-shift model in a flat space of any dimension, with isotropic noise.

Given the direction of the average line, the likelihood splits into the one-score model
along it and probabilistic PCA across it. The three are improved in turn.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.charts import LineChart
from geomstats_hgpm.learning.time_shift.fitting import (
    Optimum,
    Search,
    fit_scores,
)
from geomstats_hgpm.learning.time_shift.noise import PooledResiduals
from geomstats_hgpm.learning.time_shift.panel import Panel
from geomstats_hgpm.learning.time_shift.parameters import SHIFT, Parameters, Structure
from geomstats_hgpm.learning.time_shift.posterior import Posterior, infer
from geomstats_hgpm.learning.time_shift.start import moment_start, through
from geomstats_hgpm.numerics.ppca import (
    Across,
    Shifts,
    Sources,
    fit_sources,
    infer_shifts,
    principal_sources,
)

LINE = LineChart(1)
_MAX_ROUNDS = 40


@dataclass(frozen=True)
class Unrolled:
    """Visits as rows, shape=[n_rows, size], that span `dim` flat dimensions."""

    rows: Array
    panel: Panel
    dim: int

    def subject_means(self, values: Array) -> Array:
        """Average values over each subject's visits."""
        codes = self.panel.codes
        shares = 1 / self.panel.counts[codes]
        return csr_array((shares, (codes, np.arange(len(codes))))) @ values

    def split(self, direction: Array) -> tuple[Panel, Across]:
        """Separate the visits into their parts along and across a unit vector."""
        panel, along = self.panel, self.rows @ direction
        across = self.rows - np.outer(along, direction)
        means = self.subject_means(across)
        across -= means[panel.codes]
        scatter = np.bincount(panel.codes, np.einsum("nd,nd->n", across, across))
        along_panel = replace(panel, scores=along[:, None])
        return along_panel, Across(means, panel.counts, scatter, self.dim - 1)


@dataclass(frozen=True)
class Line:
    """The population: the line `sources.centre + s · direction`, and all about it."""

    direction: Array
    sources: Sources
    params: Parameters

    @property
    def axes(self) -> Array:
        """The direction, then the modes."""
        return np.vstack([self.direction, self.sources.modes])


@dataclass(frozen=True)
class LineFit:
    """A population, its search, the visits' fitted coordinates, and the last gain."""

    line: Line
    optimum: Optimum
    fitted: Array
    gain: float


def start_line(data: Unrolled, structure: Structure, through_origin: bool) -> Line:
    """Take the direction from the change within subjects, and the modes from PCA."""
    times = data.panel.times
    within = times - data.subject_means(times)[data.panel.codes]
    trend = within @ data.rows
    # Copies of one shape in different poses differ by rounding error alone.
    least = 1e-10 * np.linalg.norm(data.rows) + 1e-13 * np.sqrt(len(times))
    if np.linalg.norm(trend) <= least * np.linalg.norm(within):
        raise ValueError(
            "No subject changes over time, so there is no progression to shift. Check "
            "that y holds each visit's own point."
        )
    direction = trend / np.linalg.norm(trend)
    panel, across = data.split(direction)
    params = moment_start(LINE, panel, replace(structure, n_sources=0))
    if through_origin:
        params = through(params, np.zeros(1))
    sources = principal_sources(across, structure.n_sources, through_origin)
    return Line(direction, sources, params)


def infer_line(data: Unrolled, line: Line) -> tuple[Panel, Posterior, Array]:
    """Return the visits' arc lengths, the posteriors, and the fitted coordinates."""
    panel, across = data.split(line.direction)
    shifts = infer_shifts(across, line.sources, line.params.noise.std[0])
    timing = infer(LINE, line.params, panel)
    posterior = replace(
        timing,
        log_likelihood=timing.log_likelihood + shifts.log_likelihood,
        mean=replace(
            timing.mean, sources=(shifts.mean / line.sources.variances**0.5).T
        ),
        std=replace(timing.std, sources=np.sqrt(1 - shifts.shrinkage).T),
    )
    return panel, posterior, _fitted(line.params, panel, timing, shifts)


def fit_line(data: Unrolled, line: Line, search: Search) -> LineFit:
    """Improve a population until little is left of the first round's gain.

    A fixed p0 is the origin. The next unrolling changes the data, so there is no use
    in converging further.
    """
    is_fixed, gains = search.fixed_position, []
    stretch, last_turn = 1.0, np.zeros_like(line.direction)
    for _ in range(_MAX_ROUNDS):
        panel, across = data.split(line.direction)
        noise = line.params.noise.std[0]
        sources = fit_sources(across, line.sources, noise, is_fixed, search.tol)
        shifts = infer_shifts(across, sources, noise)
        freedom = across.dim * across.counts - shifts.shrinkage.sum(axis=1)
        others = PooledResiduals(shifts.misfit, freedom)
        optimum, timing = fit_scores(LINE, panel, line.params, search, others, True)
        line = Line(line.direction, sources, optimum.params)
        fitted = _fitted(line.params, panel, timing, shifts)

        pivot = 0.0 if is_fixed else panel.scores.mean()
        turn, gain = _turning_step(data, line, fitted, shifts, timing, pivot)
        stretch, last_turn = _secant_stretch(stretch, last_turn, turn), turn
        line = _turned(line, stretch * turn, pivot)
        fitted[:, 0] += (line.params.position - optimum.params.position)[0]
        gains.append(
            stretch * gain
            + freedom.sum() * np.log(line.params.noise.std[0] / noise) ** 2
        )
        if gains[-1] < max(search.tol, gains[0] / 1e4):
            break
    return LineFit(line, optimum, fitted, gains[-1])


def _secant_stretch(stretch: float, last_turn: Array, turn: Array) -> float:
    """Return the factor on a turn that the last two suggest (Barzilai and Borwein).

    Turns fall short when a variation that no source takes up rivals the progression.
    """
    if not last_turn.any():
        return stretch
    shrinkage = 1 - turn @ last_turn / (last_turn @ last_turn)
    return float(np.clip(stretch / max(shrinkage, 0.25), 0.5, 100.0))


def _fitted(
    params: Parameters, panel: Panel, timing: Posterior, shifts: Shifts
) -> Array:
    """Return each visit's posterior mean along the direction and the modes."""
    progress = timing.progress(params, panel.codes, panel.times)
    along = params.position[0] + params.along(progress)[0]
    return np.column_stack([along, shifts.mean[panel.codes]])


def _turning_step(
    data: Unrolled,
    line: Line,
    fitted: Array,
    shifts: Shifts,
    timing: Posterior,
    pivot: float,
) -> tuple[Array, float]:
    """Return the Gauss–Newton step of the direction about a pivot, and its gain.

    Gradient and curvatures are those of the marginal log-likelihood, times σ².
    """
    params, modes, counts = line.params, line.sources.modes, data.panel.counts
    seen, expected = data.rows @ line.direction - pivot, fitted[:, 0] - pivot
    gradient = expected @ data.rows - expected.sum() * line.sources.centre
    gradient -= (gradient @ line.direction) * line.direction + (
        seen @ fitted[:, 1:]
    ) @ modes
    curvature = abs(expected @ seen)

    # A turn towards a mode is partly absorbed by the subjects' own shifts.
    variance = params.noise.std[0] ** 2
    absorbed = (counts * data.subject_means(seen) ** 2) @ shifts.shrinkage
    spread = (params.rate[0] * params.effects_std[SHIFT] * timing.acceleration) ** 2
    resisted = (variance / (spread + variance / counts)) @ shifts.observed**2
    by_mode = np.maximum(curvature - absorbed, 0.0) + resisted
    step = (
        gradient / curvature
        + (modes @ gradient * (1 / by_mode - 1 / curvature)) @ modes
    )
    return step, step @ gradient / (2 * variance)


def _turned(line: Line, step: Array, pivot: float) -> Line:
    """Rotate the line and its modes rigidly about the point at arc length `pivot`."""
    old, sources = line.direction, line.sources
    step = step / max(1.0, 3 * np.linalg.norm(step))
    new = (old + step) / np.linalg.norm(old + step)
    modes = sources.modes - np.outer(sources.modes @ new, old + new) / (1 + old @ new)
    hinge = sources.centre + pivot * old
    sources = Sources(hinge - (hinge @ new) * new, modes, sources.variances)
    position = line.params.position + hinge @ new - pivot
    return Line(new, sources, replace(line.params, position=position))
