"""The time-shift model's population where the points lie on any other manifold."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from geomstats.geometry.manifold import Manifold
from numpy.typing import ArrayLike

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.observations import Observations, observe
from geomstats_hgpm.data.sample import Sample
from geomstats_hgpm.geometry.charts import Chart
from geomstats_hgpm.geometry.dispatch import geometry_of
from geomstats_hgpm.geometry.operations import Geometry
from geomstats_hgpm.learning.scoring import r_squared
from geomstats_hgpm.learning.time_shift.curved import (
    FermiCoordinates,
    fit_points,
    infer_points,
)
from geomstats_hgpm.learning.time_shift.estimates import Quantity, positive
from geomstats_hgpm.learning.time_shift.fitting import Search
from geomstats_hgpm.learning.time_shift.panel import Panel
from geomstats_hgpm.learning.time_shift.parameters import (
    N_TIMING,
    PACE,
    Effects,
    Parameters,
)
from geomstats_hgpm.learning.time_shift.population import (
    Description,
    Population,
    PosteriorSample,
    Problem,
    Solution,
)
from geomstats_hgpm.learning.time_shift.posterior import (
    Posterior,
    prior,
    sample_effects,
)
from geomstats_hgpm.learning.time_shift.subjects import Queries
from geomstats_hgpm.learning.time_shift.unrolled import LINE
from geomstats_hgpm.numerics.ppca import LEAST_VARIANCE, variance_errors

N_DRAWS = 1000
"""The size of a row's posterior sample."""


def fit_point_population(problem: Problem, earlier: Population | None) -> Solution:
    """Fit the points, from an earlier fit if one is given."""
    geometry, seen = geometry_of(problem.space), problem.sample.observations
    p0, start = None, None
    structure = problem.structure
    on_sources = structure.labels["covariate_effects"][structure.sources]
    if (
        not structure.curve.is_geodesic
        or (on_sources != "").any()
        or (structure.correlated and structure.n_sources)
    ):
        raise ValueError(
            "On a curved space, only a geodesic with independent sources is fitted."
        )
    if isinstance(earlier, PointPopulation):
        seen = replace(seen, reference=earlier.reference)
        start = earlier.fermi.mapped(geometry.polynomial_to_image), earlier.params
    if problem.p0 is not None:
        p0 = geometry.to_image(_one_point(geometry, problem.p0, "p0", seen.reference))
    points = seen.take()
    fermi, optimum, panel, posterior = fit_points(
        geometry.image,
        geometry.to_image(points),
        problem.panel,
        p0,
        problem.structure,
        problem.search,
        start,
    )
    params, fermi = optimum.params, fermi.mapped(geometry.polynomial_from_image)
    errors = variance_errors(
        fermi.variances, posterior.mean.sources, posterior.std.sources
    )
    population = PointPopulation(problem.space, params, fermi, seen.reference, errors)
    squares = (points - points.mean(axis=0)).reshape(len(points), -1) ** 2
    checksum = problem.sample.visits.checksum(squares.sum(axis=1))
    return Solution(population, optimum, panel, posterior, checksum)


@saved_as("population of points")
@dataclass(frozen=True)
class PointPopulation:
    """A fitted population on a manifold, with isotropic noise.

    Attributes
    ----------
    space : Manifold
    params : Parameters
        Of the arc length along the geodesic.
    fermi : FermiCoordinates
    reference : array or None
        The shape to which raw shapes are aligned.
    variance_errors : array, shape=[n_sources]
        Standard errors of the sources' variances.
    """

    space: Manifold
    params: Parameters
    fermi: FermiCoordinates
    reference: Array
    variance_errors: Array

    @property
    def geometry(self) -> Geometry:
        """The operations of the space."""
        return geometry_of(self.space)

    @property
    def chart(self) -> Chart:
        """The chart of the arc length."""
        return LINE

    @property
    def description(self) -> Description:
        """p0, v0, the noise and the modes."""
        velocity = self.params.position[0] * self.fermi.axes[0]
        fermi = self.fermi.moved(self.geometry, velocity)
        return Description(
            p0=fermi.base,
            v0=self.params.rate[0] * fermi.axes[0],
            noise_std=float(self.params.noise.std[0]),
            modes=fermi.axes[1:],
            source_std=self._source_std(),
        )

    def _source_std(self) -> Array:
        variances = self.fermi.variances
        has_vanished = variances < 1e3 * LEAST_VARIANCE * self.params.noise.std**2
        return np.where(has_vanished, 0.0, np.sqrt(variances))

    def shaped(self, points: Array) -> Array:
        """Return the points as they are."""
        return points

    def observe(
        self, y: ArrayLike, describe: Callable[[int], str], n_rows: int
    ) -> Observations:
        """Check later points, and align them as the fitted ones were."""
        return observe(self.geometry, y, describe, self.reference, n_rows)

    def infer(
        self, sample: Sample, panel: Panel, search: Search
    ) -> tuple[Panel, Posterior, bool]:
        """Return new subjects' visits and posteriors, and whether they converged."""
        geometry = self.geometry
        points = geometry.to_image(sample.observations.take())
        fermi = self.fermi.mapped(geometry.polynomial_to_image)
        return infer_points(geometry.image, points, panel, fermi, self.params, search)

    def prior(self, covariates: Array) -> tuple[Panel, Posterior]:
        """Return subjects of whom only the covariates are known."""
        panel, timing = prior(self.params, covariates)
        sources = np.zeros((len(self.fermi.variances), len(covariates)))
        mean = replace(timing.mean, sources=sources)
        std = replace(timing.std, sources=sources + 1)
        return panel, replace(timing, mean=mean, std=std)

    def effects(self, covariates: Array, latent: Array) -> Effects:
        """Return the effects for standard normal variables, shape=[n_effects, n]."""
        timing = self.params.effects(covariates, latent[:N_TIMING])
        return replace(timing, sources=latent[N_TIMING:])

    def points(self, progress: Array, effects: Effects) -> Array:
        """Return the noise-free points of n subjects who have made some progress."""
        along = self.params.position[0] + self.params.along(progress)[0]
        shifts = effects.sources.T * np.sqrt(self.fermi.variances)
        return self.fermi.points(self.geometry, along, shifts)

    def add_noise(self, points: Array, rng: np.random.Generator) -> Array:
        """Return an observation of each of n points."""
        geometry, base = self.geometry, self.fermi.base
        noise = geometry.random_tangent(base, points.shape[:1], rng)
        noise = geometry.parallel_transport(noise, base, end_point=points)
        return geometry.exp(self.params.noise.std[0] * noise, points)

    def posterior_samples(self, queries: Queries) -> Iterator[PosteriorSample]:
        """Yield equally weighted draws, one row at a time."""
        params, posterior = self.params, queries.subjects.posterior
        strata = (np.arange(N_DRAWS) + 0.5) / N_DRAWS
        equal = np.full((1, N_DRAWS), 1 / N_DRAWS)
        for sample in sample_effects(
            LINE, params, queries.subjects.panel, queries.codes
        ):
            stages = params.progress(sample.effects, queries.times[sample.rows, None])
            for row, progress, weight in zip(
                sample.rows, stages, sample.weight, strict=True
            ):
                rng, order = np.random.default_rng(0), np.argsort(progress)
                picked = order[np.searchsorted(np.cumsum(weight[order]), strata)]
                own = queries.codes[[row]]
                mean, std = posterior.mean.take(own), posterior.std.take(own)
                normal = rng.standard_normal((N_DRAWS, len(mean.sources))).T
                effects = replace(mean, sources=mean.sources + std.sources * normal)
                points = self.points(progress[picked], effects)
                yield PosteriorSample(np.array([row]), points[None], equal, rng)

    def place_of(self, score: int | str | None) -> int:
        """Refuse the name of a score, as there is none."""
        if score is not None:
            raise ValueError("score applies only to spaces of scores. Leave it out.")
        return 0

    def progress_to(
        self, value: ArrayLike, score: int | str | None
    ) -> Callable[[Effects], Array]:
        """Return what gives the progress at which a subject draws level with a point."""
        self.place_of(score)
        point = _one_point(self.geometry, value, "value", self.reference)
        along = self.fermi.stage(self.geometry, point)
        return lambda _: (along - self.params.position[0]) / self.params.rate[0]

    def r_squared(self, seen: Observations, predicted: Array) -> float:
        """Return R² about the Fréchet mean."""
        return r_squared(seen.geometry, seen.take(), predicted)

    def quantities(self, params: Parameters) -> list[Quantity]:
        """Return the estimates that are particular to manifolds."""
        speed, variances = np.abs(params.rate), self.fermi.variances
        sources = [f"source_std[{one + 1}]" for one in range(len(variances))]
        errors = self.variance_errors / (2 * np.sqrt(variances))
        return [
            positive(["speed"], speed),
            positive(["mean_speed"], speed * np.exp(params.effects_std[PACE] ** 2 / 2)),
            positive(["noise_std"], params.noise.std),
            positive(sources, self._source_std(), errors),
        ]


def _one_point(
    geometry: Geometry, point: ArrayLike, name: str, reference: Array
) -> Array:
    return observe(geometry, [point], lambda _: f"`{name}`", reference).take()[0]
