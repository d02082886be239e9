"""Permutation tests, the bootstrap, model choice and diagnostics."""

from geomstats_hgpm.inference.bands import Band
from geomstats_hgpm.inference.bootstrapping import bootstrap
from geomstats_hgpm.inference.diagnostics import influence, residuals
from geomstats_hgpm.inference.hierarchical_bootstrap import HierarchicalBootstrap
from geomstats_hgpm.inference.model_choice import errors_by_covariates, scores_by_degree
from geomstats_hgpm.inference.permutation import (
    covariate_tests,
    landmark_test,
    permutation_test,
)
from geomstats_hgpm.inference.results import (
    CovariateTests,
    LandmarkMap,
    PermutationResult,
)
from geomstats_hgpm.inference.splitters import (
    HeldOutSubjects,
    HeldOutVisits,
    LastVisit,
    neg_mean_squared_distance,
)
from geomstats_hgpm.inference.time_shift_bootstrap import TimeShiftBootstrap

__all__ = [
    "Band",
    "CovariateTests",
    "HeldOutSubjects",
    "HeldOutVisits",
    "HierarchicalBootstrap",
    "LandmarkMap",
    "LastVisit",
    "PermutationResult",
    "TimeShiftBootstrap",
    "bootstrap",
    "covariate_tests",
    "errors_by_covariates",
    "influence",
    "landmark_test",
    "neg_mean_squared_distance",
    "permutation_test",
    "residuals",
    "scores_by_degree",
]
