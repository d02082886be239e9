"""Fitting a sample, by the two-stage or the mixed method."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.manifold import Manifold

from geomstats_hgpm._checks import check_choice
from geomstats_hgpm._text import enumerate_some, quote
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.sample import Sample
from geomstats_hgpm.data.screening import screen
from geomstats_hgpm.data.visits import Visits
from geomstats_hgpm.learning.hierarchical.covariance import shrinkage_gain
from geomstats_hgpm.learning.hierarchical.design import CohortDesign
from geomstats_hgpm.learning.hierarchical.fit import HierarchicalFit, warn_of_stop
from geomstats_hgpm.learning.hierarchical.mixed import fit_mixed
from geomstats_hgpm.learning.hierarchical.population import Profiles
from geomstats_hgpm.learning.hierarchical.subjects import (
    SubjectPolynomials,
    batch_subjects,
    is_determined,
)
from geomstats_hgpm.learning.hierarchical.trajectories import Trajectories
from geomstats_hgpm.learning.hierarchical.two_stage import Solution, fit_two_stage
from geomstats_hgpm.numerics.stacks import stacked

if TYPE_CHECKING:
    from geomstats_hgpm.learning.hierarchical.model import (
        HierarchicalGeodesicPolynomialModel,
    )

# No design with nine visits a coefficient can gain this much; the paper's has over twelve.
_WORTH_SHRINKING = 0.1


def _is_balanced(visits: Visits) -> bool:
    if np.ptp(visits.counts):
        return False
    times = visits.times[np.lexsort((visits.times, visits.codes))]
    times = times.reshape(len(visits.labels), -1)
    return bool(np.ptp(times, axis=0).max() <= 1e-9 * np.ptp(times))


def _agrees_with_mixed(fit: Solution) -> bool:
    """Tell whether the subjects' own fits would predict about as well as shrunken ones."""
    is_exact = fit.projected.within <= 1e-10 * fit.totals.sum() + 1e-20
    gain = shrinkage_gain(
        fit.projected, fit.variances.factor, len(fit.population.vectors)
    )
    return bool(is_exact or gain < _WORTH_SHRINKING)


def _check_pooled_rank(roots: Array, profiles: Profiles) -> None:
    design = stacked(roots @ profiles.loadings(roots.shape[1] - 1))
    design /= np.linalg.norm(design, axis=0) + 1e-300
    if np.linalg.matrix_rank(design, tol=1e-10) < design.shape[1]:
        raise ValueError(
            "Too few distinct times for the degree: the visits cannot tell change over "
            "time from the covariates, which are collinear with it. Lower the degree, "
            "or give fewer tangent_covariates."
        )


def _solve(
    method: str, visits: Visits, trajectories: Trajectories, profiles: Profiles
) -> tuple[str, Solution]:
    """Fit by the method asked for, or the one that "auto" comes to; name it too."""
    check_choice("method", method, ("auto", "two-stage", "mixed"))
    roots = trajectories.roots()
    determined = is_determined(roots)
    if method == "two-stage":
        if not determined.all():
            short = enumerate_some(map(quote, visits.labels[~determined]))
            raise ValueError(
                f"Too few distinct times for the degree: subject {short} cannot give the "
                f"{roots.shape[1]} that a fit of its own needs. Use method='mixed' or "
                "lower the degree."
            )
        return method, fit_two_stage(trajectories, profiles, roots)
    if not determined.all():
        _check_pooled_rank(roots, profiles)
    elif method == "auto" and _is_balanced(visits):
        fit = fit_two_stage(trajectories, profiles, roots)
        if _agrees_with_mixed(fit):
            return "two-stage", fit
    return "mixed", fit_mixed(trajectories, profiles, roots)


def fit_hierarchy(
    model: "HierarchicalGeodesicPolynomialModel", sample: Sample
) -> tuple[HierarchicalFit, list[Solution]]:
    """Fit a sample as a model's parameters ask.

    Returns
    -------
    fit : HierarchicalFit
    solutions : list of Solution
        What the solver ended with: for the points, then for their sizes.
    """
    design = CohortDesign.learn(model, sample.visits.times, sample.covariates)
    profiles = design.profiles(sample.covariates)

    def fit_on(space: Manifold, sample: Sample) -> tuple[HierarchicalFit, Solution]:
        visits, trajectories = sample.visits, batch_subjects(sample, design.time)
        method, found = _solve(model.method, visits, trajectories, profiles)
        if not found.converged:
            warn_of_stop(method, found.variances)
        fit = HierarchicalFit(
            space=space,
            columns=model.columns,
            y_columns=sample.y_columns,
            reference=sample.observations.reference,
            subjects=SubjectPolynomials.of(
                sample, found.polynomials, found.squared_dist, found.totals
            ),
            n_subjects=len(visits.labels),
            n_visits=len(visits.times),
            suspects=screen(sample.observations, visits, found.squared_dist),
            converged=found.converged,
            n_iter=found.n_iter,
            method=method,
            design=design,
            covariates=sample.covariates,
            population=found.population,
            variances=found.variances,
            errors=np.r_[found.squared_dist.sum(), found.offset_errors],
        )
        return fit, found

    fit, solution = fit_on(model.space, sample)
    if not model.include_size:
        return fit, [solution]
    size, size_solution = fit_on(Euclidean(1), sample.of_sizes())
    return replace(fit, size=size), [solution, size_solution]
