"""The paper's method: fit each subject, then regress the fits on the covariates."""

from dataclasses import dataclass

import numpy as np

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.degrees_of_freedom import observed_dim
from geomstats_hgpm.geometry.operations import blocks
from geomstats_hgpm.numerics.population import Population, Profiles
from geomstats_hgpm.numerics.regression import fit_regressions
from geomstats_hgpm.numerics.trajectories import Trajectories
from geomstats_hgpm.numerics.variance_components import (
    Evidence,
    Variances,
    moment_estimate,
)


@dataclass(frozen=True)
class Hierarchy:
    """A fit of both levels, by either method."""

    population: Population
    variances: Variances
    frames: Array
    """Each subject's anchor and coefficients."""
    offset_errors: Array
    """Sums over subjects of the squared offsets: the costs of eq. 5 and 9."""
    squared_dist: Array
    """From each row to its subject's trajectory: the terms of eq. 2."""
    totals: Array
    """Each subject's sum of squared distances to its own Fréchet mean."""
    evidence: Evidence
    converged: bool
    n_iter: int


def fit_two_stage(
    trajectories: Trajectories, profiles: Profiles, roots: Array
) -> Hierarchy:
    """Fit eq. 2, then eq. 5, then eq. 8 and 9."""
    geometry = trajectories.geometry
    subjects = trajectories.fit_each()

    anchors, weights = subjects.frame[None, :, 0], np.ones((1, len(profiles)))
    anchor_model = fit_regressions(geometry, profiles.anchor[None], anchors, weights)
    population = Population(anchor_model.frame[0], profiles.anchor.shape[1])

    base = population.base
    offsets = geometry.coordinates(
        population.carried(geometry, profiles, subjects.frame), base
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
    evidence = Evidence(
        roots, offsets, squared_dist.sum(), len(squared_dist), observed_dim(geometry)
    )
    return Hierarchy(
        Population(vectors, population.n_anchor_terms),
        moment_estimate(evidence, len(vectors)),
        subjects.frame,
        errors,
        squared_dist,
        subjects.total,
        evidence,
        bool(subjects.converged.all() and anchor_model.converged.all()),
        max(subjects.n_iter, anchor_model.n_iter),
    )
