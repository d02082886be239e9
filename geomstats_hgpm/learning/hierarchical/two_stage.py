"""The paper's method: fit each subject, then regress the fits on the covariates."""

from dataclasses import dataclass, replace

import numpy as np

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.operations import Geometry, blocks
from geomstats_hgpm.learning.hierarchical.covariance import (
    IsotropicCovariance,
    ProjectedResiduals,
)
from geomstats_hgpm.learning.hierarchical.population import Population, Profiles
from geomstats_hgpm.learning.hierarchical.reml import moment_estimate
from geomstats_hgpm.learning.hierarchical.trajectories import Trajectories
from geomstats_hgpm.numerics.least_squares import fit_regressions


@dataclass(frozen=True)
class Solution:
    """A fit of both levels, by either method."""

    population: Population
    variances: IsotropicCovariance
    polynomials: Array
    """Each subject's anchor and coefficients."""
    offset_errors: Array
    """Sums over subjects of the squared offsets: the costs of eq. 5 and 9."""
    squared_dist: Array
    """From each row to its subject's trajectory: the terms of eq. 2."""
    totals: Array
    """Each subject's sum of squared distances to its own Fréchet mean."""
    projected: ProjectedResiduals
    converged: bool
    n_iter: int

    def from_image(self, geometry: Geometry) -> "Solution":
        """Bring a solution back from the space's isometric image, where it was found."""
        vectors = geometry.polynomial_from_image(self.population.vectors[None])[0]
        return replace(
            self,
            population=replace(self.population, vectors=vectors),
            polynomials=geometry.polynomial_from_image(self.polynomials),
        )


def fit_two_stage(
    trajectories: Trajectories, profiles: Profiles, roots: Array
) -> Solution:
    """Fit eq. 2, then eq. 5, then eq. 8 and 9."""
    geometry = trajectories.geometry
    subjects = trajectories.fit_each()

    anchors, weights = subjects.polynomial[None, :, 0], np.ones((1, len(profiles)))
    anchor_model = fit_regressions(geometry, profiles.anchor[None], anchors, weights)
    population = Population(anchor_model.polynomial[0], profiles.anchor.shape[1])

    base = population.base
    offsets = geometry.coordinates(
        population.carried(geometry, profiles, subjects.polynomial), base
    )
    gammas = np.linalg.pinv(profiles.tangent, 1e-14) @ offsets[:, 1:].swapaxes(0, 1)
    tangent_vectors = geometry.from_coordinates(gammas, base).reshape(
        -1, *geometry.shape
    )
    vectors = np.concatenate([population.vectors, tangent_vectors])

    # In place, the carried coefficients become offsets, and then responses.
    errors = np.zeros(offsets.shape[1])
    for part in blocks(len(offsets), offsets[0].size):
        offsets[part, 1:] -= (profiles.tangent[part] @ gammas).swapaxes(0, 1)
        errors += np.einsum("npd,npd->p", offsets[part], offsets[part])
        offsets[part] = roots[part] @ offsets[part]
    squared_dist = subjects.squared_dist
    projected = ProjectedResiduals(
        roots,
        offsets,
        trajectories.total(squared_dist),
        len(squared_dist),
        geometry.observed_dim,
    )
    return Solution(
        Population(vectors, population.n_anchor_terms),
        moment_estimate(projected, len(vectors)),
        subjects.polynomial,
        errors,
        squared_dist,
        subjects.total,
        projected,
        bool(subjects.converged.all() and anchor_model.converged.all()),
        max(subjects.n_iter, anchor_model.n_iter),
    )
