"""Longitudinal models on manifolds, built on geomstats."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use: importing geomstats takes a second, and `--help` must not.
_HOMES = {
    "KendallShapeSpace": "geometry.shape_spaces",
    "ProcrustesShapeSpace": "geometry.shape_spaces",
    "LogisticSpace": "geometry.logistic",
    "GeodesicPolynomialRegression": "learning.polynomial_regression",
    "HierarchicalGeodesicPolynomialModel": "learning.hierarchical.model",
    "TimeShiftModel": "learning.time_shift.model",
    "ExtrapolationWarning": "design.extrapolation",
    "SuspectShapeWarning": "data.screening",
    "SuspectVisitWarning": "data.screening",
    "Forecast": "learning.calibration",
    "resample_trajectories": "data.preprocessing",
    "to_phase": "data.preprocessing",
    "bootstrap": "inference",
    "covariate_tests": "inference",
    "landmark_test": "inference",
    "permutation_test": "inference",
    "HeldOutSubjects": "inference",
    "HeldOutVisits": "inference",
    "LastVisit": "inference",
    "neg_mean_squared_distance": "inference",
    "errors_by_covariates": "inference",
    "scores_by_degree": "inference",
    "influence": "inference",
    "residuals": "inference",
    "read_cohort": "io",
    "load_model": "io",
    "write_results": "visualization.results",
    "save_model": "io",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES])
