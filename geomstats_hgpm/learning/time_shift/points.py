"""The time-shift model's curves where the points lie on any other manifold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.observations import Observations, observe
from geomstats_hgpm.geometry.dispatch import geometry_of
from geomstats_hgpm.geometry.operations import Geometry
from geomstats_hgpm.learning.scoring import r_squared
from geomstats_hgpm.learning.time_shift.curved import Tube, fit_tube, infer_tube
from geomstats_hgpm.learning.time_shift.fitting import Search
from geomstats_hgpm.learning.time_shift.parameters import Panel, Parameters, arc_length
from geomstats_hgpm.learning.time_shift.posterior import (
    Posterior,
    arrival_quantiles,
    draws_by_row,
)
from geomstats_hgpm.learning.time_shift.results import (
    Quantity,
    Request,
    Solution,
    SubjectPosteriors,
    positive,
)
from geomstats_hgpm.learning.time_shift.unrolled import LINE
from geomstats_hgpm.numerics.ppca import LEAST_VARIANCE, variance_errors

N_FORECAST_DRAWS = 1000


@saved_as("curves of points")
@dataclass(frozen=True)
class PointCurves:
    """A fitted population on a manifold, with isotropic noise.

    Attributes
    ----------
    params : Parameters
        Of the arc length along the tube.
    tube : Tube
    reference : array or None
        The shape to which raw shapes are aligned.
    variance_errors : array, shape=[n_sources]
        Standard errors of the tube's variances.
    """

    params: Parameters
    tube: Tube
    reference: Array
    variance_errors: Array

    @classmethod
    def fit(cls, space: Any, y: Any, seen: Observations, request: Request) -> Solution:
        """Fit the points."""
        geometry, start, p0 = geometry_of(space), request.start, request.p0
        if start is not None:
            seen = replace(seen, reference=start.reference)
        if p0 is not None:
            p0 = _one_point(geometry, p0, "p0", seen.reference)
        points = seen.take()
        tube, optimum, panel, posterior = fit_tube(
            geometry,
            points,
            request.panel,
            p0,
            request.n_sources,
            request.search,
            None if start is None else (start.tube, start.params),
        )
        errors = variance_errors(panel.counts, tube.variances, optimum.params.noise[0])
        curves = cls(optimum.params, tube, seen.reference, errors)
        squares = (points - points.mean(axis=0)).reshape(len(points), -1) ** 2
        checksum = request.visits.checksum(squares.sum(axis=1))
        return Solution(curves, optimum, panel, posterior, checksum)

    def observe(
        self, space: Any, y: Any, describe: Callable[[int], str], n_rows: int
    ) -> Observations:
        """Check later points, and align them as the fitted ones were."""
        return observe(geometry_of(space), y, describe, self.reference, n_rows)

    def infer(
        self, space: Any, seen: Observations, panel: Panel, search: Search
    ) -> tuple[Panel, Posterior, bool]:
        """Return new subjects' visits and posteriors, and whether they converged."""
        return infer_tube(
            seen.geometry, seen.take(), panel, self.tube, self.params, search
        )

    def points(self, space: Any, elapsed: Array, sources: Array) -> Array:
        """Return the points for progress, shape=[n], and sources, shape=[n, q]."""
        along = arc_length(self.params, elapsed, np.empty(0))[0]
        shifts = sources * np.sqrt(self.tube.variances)
        return self.tube.points(geometry_of(space), along, shifts)

    def add_noise(self, space: Any, points: Array, rng: np.random.Generator) -> Array:
        """Return observations of points."""
        geometry, base = geometry_of(space), self.tube.base
        noise = self.params.noise[0] * geometry.random_tangent(
            base, points.shape[:1], rng
        )
        return geometry.exp(
            geometry.parallel_transport(noise, base, end_point=points), points
        )

    def expected(
        self, space: Any, subjects: SubjectPosteriors, codes: Array, times: Array
    ) -> Array:
        """Return known subjects' curves at their posterior mean stage and shift."""
        elapsed = subjects.posterior.progress(self.params, codes, times)
        return self.points(space, elapsed, subjects.posterior.sources[codes])

    def forecast(
        self,
        space: Any,
        subjects: SubjectPosteriors,
        codes: Array,
        times: Array,
        tails: tuple[float, float],
    ) -> tuple[Array, ...]:
        """Return the mean, two quantiles and a radius, from simulated observations."""
        geometry, posterior = geometry_of(space), subjects.posterior
        mean = self.expected(space, subjects, codes, times)
        ends, radius = np.empty((2, *mean.shape)), np.empty(len(mean))
        strata = (np.arange(N_FORECAST_DRAWS) + 0.5) / N_FORECAST_DRAWS
        for draws in draws_by_row(LINE, self.params, subjects.panel, codes):
            stages = draws.progress(self.params, times)
            for row, elapsed, weight in zip(
                draws.rows, stages, draws.weight, strict=True
            ):
                # The same draws serve every row, so that rows do not affect each other.
                rng, order = np.random.default_rng(0), np.argsort(elapsed)
                picked = order[np.searchsorted(np.cumsum(weight[order]), strata)]
                sources = rng.standard_normal((len(picked), len(self.tube.variances)))
                sources *= posterior.sources_std[codes[row]]
                sources += posterior.sources[codes[row]]
                new = self.add_noise(
                    space, self.points(space, elapsed[picked], sources), rng
                )
                ends[:, row] = np.quantile(new, tails, axis=0)
                distances = np.sqrt(geometry.squared_dist(mean[row], new))
                radius[row] = np.quantile(distances, tails[1] - tails[0])
        return mean, *ends, radius

    def arrival(
        self,
        space: Any,
        panel: Panel,
        value: Any,
        score: int | str | None,
        probabilities: tuple[float, ...],
    ) -> Array:
        """Return quantiles of when each subject draws level with a point."""
        if score is not None:
            raise ValueError("score applies only to spaces of scores. Leave it out.")
        geometry = geometry_of(space)
        along = self.tube.stage(
            geometry, _one_point(geometry, value, "value", self.reference)
        )
        return arrival_quantiles(LINE, self.params, panel, 0, along, probabilities)

    def r_squared(self, space: Any, seen: Observations, predicted: Array) -> float:
        """Return R² about the Fréchet mean."""
        return r_squared(seen.geometry, seen.take(), predicted)

    def _source_std(self) -> Array:
        variances = self.tube.variances
        has_vanished = variances < 1e3 * LEAST_VARIANCE * self.params.noise**2
        return np.where(has_vanished, 0.0, np.sqrt(variances))

    def describe(self, space: Any) -> dict[str, Any]:
        """Return p0, v0, the noise and the modes."""
        velocity = self.params.position[0] * self.tube.axes[0]
        tube = self.tube.moved(geometry_of(space), velocity)
        return {
            "p0": tube.base,
            "v0": self.params.rate[0] * tube.axes[0],
            "noise_std": float(self.params.noise[0]),
            "modes": tube.axes[1:],
            "source_std": self._source_std(),
            "score_names": (),
        }

    def quantities(self, space: Any, params: Parameters) -> list[Quantity]:
        """Return the estimates that are particular to manifolds."""
        speed, variances = np.abs(params.rate), self.tube.variances
        sources = [f"source_std[{one + 1}]" for one in range(len(variances))]
        errors = self.variance_errors / (2 * np.sqrt(variances))
        return [
            positive(["speed"], speed),
            positive(["mean_speed"], speed * np.exp(params.pace[-1] ** 2 / 2)),
            positive(["noise_std"], params.noise),
            positive(sources, self._source_std(), errors),
        ]

    def boundary(self, marks: Parameters) -> list[str]:
        """Name the noise and the sources, if they have vanished."""
        vanished = np.flatnonzero(self._source_std() == 0)
        sources = [f"source_std[{one + 1}]" for one in vanished]
        return ["noise_std"] * int(marks.log_noise[0]) + sources


def _one_point(geometry: Geometry, point: Any, name: str, reference: Array) -> Array:
    return observe(geometry, [point], lambda _: f"`{name}`", reference).take()[0]
