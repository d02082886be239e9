"""The mixed method: the same population, with subjects drawn around it.

Each round linearises about the current subject fits, carries the residuals to ``β_0``
by the stop-over of eq. 8, and solves the linear mixed model there.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.degrees_of_freedom import observed_dim
from geomstats_hgpm.geometry.operations import Geometry, blocks
from geomstats_hgpm.learning.hierarchical.covariance import (
    ProjectedResiduals,
    Variances,
    refit,
    restricted_likelihood_estimate,
    shrinkage,
)
from geomstats_hgpm.learning.hierarchical.population import Population, Profiles
from geomstats_hgpm.learning.hierarchical.trajectories import Batch, Trajectories
from geomstats_hgpm.learning.hierarchical.two_stage import Solution
from geomstats_hgpm.numerics.least_squares import Regressions, frechet_mean
from geomstats_hgpm.numerics.stacks import stacked

MAX_ITER = 300
# Rounds stop when fitted values move by less than this fraction of the residuals.
TOLERANCE = 1e-6


def _sum_residuals(
    population: Population,
    geometry: Geometry,
    batch: Batch,
    profiles: Profiles,
    offsets: Array,
) -> tuple[Array, Array]:
    """Return squared distances, and each subject's ``Zᵀ r`` as coordinates at ``β_0``."""
    points, base = batch.points(), population.base
    squared_dist, sums = np.empty(batch.weights.shape), np.empty_like(offsets)
    for part in blocks(len(offsets), offsets[0].size):
        own = geometry.from_coordinates(offsets[part], base)
        polynomials = population.polynomials(geometry, profiles[part], own)
        squared_dist[part], at_anchor = geometry.sum_residuals(
            polynomials,
            batch.design[part],
            points[part],
            batch.weights[part],
            jacobi=False,
        )
        at_anchor = population.stop_over(
            geometry, profiles[part], at_anchor, polynomials[:, :1]
        )
        sums[part] = geometry.coordinates(at_anchor, base)
    return squared_dist, sums


def _linearize(
    trajectories: Trajectories,
    population: Population,
    profiles: Profiles,
    roots: Array,
    offsets: Array,
) -> tuple[ProjectedResiduals, Array]:
    """Return the working response ``R u + R⁺ᵀ Zᵀ r``, and each row's squared distance."""
    squared_dist, sums = trajectories.map(
        partial(_sum_residuals, population), profiles, offsets
    )
    lengths = np.sum(roots**2, axis=2, keepdims=True)
    response = np.divide(roots, lengths, where=lengths > 0, out=0 * roots) @ sums
    within = max(0.0, squared_dist.sum() - np.vdot(response, response))
    response += roots @ offsets
    dim = observed_dim(trajectories.geometry)
    return ProjectedResiduals(
        roots, response, within, len(squared_dist), dim
    ), squared_dist


@dataclass
class _Damping:
    """Shortens the steps of a fixed-point iteration while they fail to shrink."""

    floor: float
    rate: float = 1.0
    previous: float = np.inf

    def has_settled(self, change: float, residual: float) -> bool:
        """Take the sum of squares of a proposed step, and of the residuals."""
        growing, self.previous = not change < self.previous, change
        self.rate = max(self.rate / 2, 0.05) if growing else min(1.0, self.rate * 1.2)
        return bool(change <= TOLERANCE**2 * residual + self.floor)


def _squares(array: Array) -> float:
    return float(np.vdot(array, array))


def _move(
    geometry: Geometry, population: Population, step: Array, offsets: Array
) -> tuple[Population, Array]:
    """Change the population, and bring the offsets along to its new ``β_0``."""
    base, step = population.base, geometry.from_coordinates(step, population.base)
    moved = replace(
        population, vectors=geometry.move(population.vectors[None], step[None])[0]
    )
    for part in blocks(len(offsets), offsets[0].size):
        vectors = geometry.from_coordinates(offsets[part], base)
        vectors = geometry.parallel_transport(vectors, base, direction=step[0])
        offsets[part] = geometry.coordinates(vectors, moved.base)
    return moved, offsets


def _start(
    geometry: Geometry, base: Array, roots: Array, n_rows: int
) -> tuple[Array, _Damping]:
    size = geometry.coordinates(np.zeros(geometry.shape), base).size
    damping = _Damping(floor=n_rows * geometry.resolution(base) ** 2)
    return np.zeros((*roots.shape[:2], size)), damping


def _polynomials(
    geometry: Geometry, population: Population, profiles: Profiles, offsets: Array
) -> Array:
    polynomials = np.empty((*offsets.shape[:2], *geometry.shape))
    for part in blocks(len(offsets), offsets[0].size):
        own = geometry.from_coordinates(offsets[part], population.base)
        polynomials[part] = population.polynomials(geometry, profiles[part], own)
    return polynomials


def fit_mixed(trajectories: Trajectories, profiles: Profiles, roots: Array) -> Solution:
    """Fit the population, the variance components and the subjects together."""
    geometry, loadings = trajectories.geometry, profiles.loadings(roots.shape[1] - 1)
    means = trajectories.without_terms().fit_each()
    vectors = np.zeros((loadings.shape[2], *geometry.shape))
    vectors[0] = frechet_mean(geometry, means.polynomial[:, 0])
    population = Population(vectors, profiles.anchor.shape[1])
    offsets, damping = _start(
        geometry, population.base, roots, trajectories.counts.sum()
    )
    factor, n_iter = None, 0

    while True:
        n_iter += 1
        projected, squared_dist = _linearize(
            trajectories, population, profiles, roots, offsets
        )
        step, projected = refit(projected, loadings, factor)
        variances = restricted_likelihood_estimate(projected, loadings, factor)
        factor = variances.factor
        correction, projected = refit(projected, loadings, factor)
        step += correction
        shift = shrinkage(roots, factor) @ projected.response
        shift -= offsets

        change = _squares(roots @ shift) + _squares(stacked(roots @ loadings) @ step)
        residual = projected.within + _squares(projected.response)
        converged = damping.has_settled(change, residual)
        offsets += damping.rate * shift
        population, offsets = _move(geometry, population, damping.rate * step, offsets)
        if converged or n_iter == MAX_ITER:
            break
        # Each is as large as all the subjects' fits, so the next round reuses the room.
        del projected, shift

    if residual <= damping.floor:  # Rounding error has no variances to find.
        variances = replace(variances, converged=True)
    return Solution(
        population,
        variances,
        _polynomials(geometry, population, profiles, offsets),
        np.einsum("npd,npd->p", offsets, offsets),
        squared_dist,
        means.total,
        projected,
        converged and variances.converged,
        n_iter,
    )


def shrink_subjects(
    trajectories: Trajectories,
    profiles: Profiles,
    population: Population,
    variances: Variances,
) -> Regressions:
    """Fit subjects of any number of visits, with the population held as their prior."""
    geometry, roots = trajectories.geometry, trajectories.roots()
    offsets, damping = _start(
        geometry, population.base, roots, trajectories.counts.sum()
    )
    shrink, n_iter, converged = shrinkage(roots, variances.factor), 0, False
    while not converged and n_iter < MAX_ITER:
        n_iter += 1
        projected, squared_dist = _linearize(
            trajectories, population, profiles, roots, offsets
        )
        shift = shrink @ projected.response - offsets
        residual = projected.within + _squares(projected.response)
        converged = damping.has_settled(_squares(roots @ shift), residual)
        offsets += damping.rate * shift
    polynomials = _polynomials(geometry, population, profiles, offsets)
    totals = trajectories.without_terms().fit_each().total
    return Regressions(
        polynomials, squared_dist, totals, np.full(len(polynomials), converged), n_iter
    )
