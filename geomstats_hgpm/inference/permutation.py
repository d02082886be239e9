"""Permutation tests: of time, of covariates, and of where a covariate acts."""

from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd

from geomstats_hgpm.inference.covariate_test import assess_covariate, map_covariate
from geomstats_hgpm.inference.linear import Linearized
from geomstats_hgpm.inference.resampling import Resampling
from geomstats_hgpm.inference.results import (
    CovariateTests,
    LandmarkMap,
    PermutationResult,
)
from geomstats_hgpm.inference.time_test import assess_cohort, assess_regression
from geomstats_hgpm.learning.hierarchical.model import (
    HierarchicalGeodesicPolynomialModel,
)
from geomstats_hgpm.learning.polynomial_regression import GeodesicPolynomialRegression


def _linearize(model: Any, X: pd.DataFrame, y: Any) -> Linearized:
    points, *sizes = Linearized.fit(model, X, y)
    return points.with_size(*sizes) if sizes else points


def permutation_test(
    model: Any,
    X: Any,
    y: Any,
    term: Hashable | None = None,
    n_permutations: int = 999,
    random_state: Any = None,
    *,
    on: str = "both",
    n_jobs: int | None = None,
    progress: bool = True,
) -> PermutationResult:
    """Test that time, or a covariate, is irrelevant.

    A covariate is tested with all its terms and adjusted for the others, by permuting
    whole subjects' reduced-model residuals (Freedman–Lane). Time is tested by permuting
    each subject's visits. Where size is modelled, a covariate's test includes it.

    Parameters
    ----------
    model : HierarchicalGeodesicPolynomialModel or GeodesicPolynomialRegression
        A clone is fitted, so it need not be.
    X, y
        As for the model's ``fit``.
    term : str
        A covariate of the hierarchical model. By default, time.
    n_permutations : int
        The least p-value is ``1 / (1 + n_permutations)``.
    random_state : int or Generator
    on : {"both", "anchor", "change"}
        The part of the trajectory in which the covariate is tested.
    n_jobs : int
        Does not change the result.
    progress : bool
        Whether a long run shows a progress bar.

    Examples
    --------
    >>> from geomstats_hgpm import ProcrustesShapeSpace
    >>> from geomstats_hgpm.datasets import make_ventricles
    >>> cohort = make_ventricles(30, n_frames=5, n_landmarks=40, random_state=0)
    >>> space = ProcrustesShapeSpace(40, 3)
    >>> model = HierarchicalGeodesicPolynomialModel(space, covariates=["TRS", "RVF"])
    >>> permutation_test(model, cohort.table, cohort.points, "RVF", random_state=0).pvalue
    0.001
    """
    draws = Resampling("permutations", n_permutations, random_state, n_jobs, progress)
    if isinstance(model, GeodesicPolynomialRegression) and term is None:
        return assess_regression(model, X, y, draws)
    if isinstance(model, HierarchicalGeodesicPolynomialModel) and term in (
        None,
        model.time,
    ):
        return assess_cohort(model, X, y, draws)
    return assess_covariate(_linearize(model, X, y), term, on, draws)


def covariate_tests(
    model: HierarchicalGeodesicPolynomialModel,
    X: pd.DataFrame,
    y: Any,
    n_permutations: int = 999,
    random_state: Any = None,
    *,
    on: str | Sequence[str] = ("both", "anchor", "change"),
    n_jobs: int | None = None,
    progress: bool = True,
) -> CovariateTests:
    """Run `permutation_test` for every covariate and each part in ``on``, from one fit."""
    draws = Resampling("permutations", n_permutations, random_state, n_jobs, progress)
    linear = _linearize(model, X, y)
    design, parts = linear.model.fit_.design, [on] if isinstance(on, str) else on
    tests = tuple(
        assess_covariate(linear, term, part, draws)
        for term in design.names
        for part in parts
        if design.involves(term, part).any()
    )
    if not tests:
        raise ValueError("The model has no covariates to test.")
    return CovariateTests(tests)


def landmark_test(
    model: HierarchicalGeodesicPolynomialModel,
    X: pd.DataFrame,
    y: Any,
    term: Hashable,
    n_permutations: int = 999,
    random_state: Any = None,
    *,
    on: str = "both",
    n_jobs: int | None = None,
    progress: bool = True,
) -> LandmarkMap:
    """Find where a covariate acts, with family-wise control over the landmarks.

    The parameters are those of `permutation_test`. On a space without landmarks, each
    entry of a point counts as one.
    """
    draws = Resampling("permutations", n_permutations, random_state, n_jobs, progress)
    return map_covariate(_linearize(model, X, y), term, on, draws)
