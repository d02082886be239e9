"""Tests by random draws: of time, of covariates, and of where a covariate acts."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from geomstats_hgpm._checks import check_choice
from geomstats_hgpm.inference.covariate_test import (
    ConfoundedTermError,
    assess_term,
    map_term,
)
from geomstats_hgpm.inference.hypotheses import PARTS, Hypothesis
from geomstats_hgpm.inference.linear import check_hierarchical, linearize, linearize_fit
from geomstats_hgpm.inference.resampling import Resampling
from geomstats_hgpm.inference.results import (
    CovariateTests,
    LandmarkMap,
    PermutationResult,
)
from geomstats_hgpm.inference.time_test import (
    assess_cohort,
    assess_regression,
    has_exchangeable_visits,
)
from geomstats_hgpm.learning.hierarchical.model import (
    HierarchicalGeodesicPolynomialModel,
)
from geomstats_hgpm.learning.polynomial_regression import GeodesicPolynomialRegression


def permutation_test(
    model: HierarchicalGeodesicPolynomialModel | GeodesicPolynomialRegression,
    X: pd.DataFrame | ArrayLike,
    y: ArrayLike,
    term: Hashable | None = None,
    n_permutations: int = 999,
    random_state: Any = None,
    *,
    on: str = "both",
    n_jobs: int | None = None,
    progress: bool = True,
) -> PermutationResult:
    """Test that time, or a covariate, is irrelevant.

    A term is adjusted for the others and for any smooth trend in time, and tested by
    flipping the signs of whole subjects or clusters. So groups may differ in spread and
    in age. Time is tested by permuting each subject's visits, where the design allows.
    With ``include_size``, shape and size are tested together and apart.

    Parameters
    ----------
    model : HierarchicalGeodesicPolynomialModel or GeodesicPolynomialRegression
        A clone is fitted, so it need not be.
    X, y
        As for the model's ``fit``.
    term : str
        A covariate, or an interaction such as ``"species:site"``. By default, time.
    n_permutations : int
        The least p-value is ``1 / (1 + n_permutations)``.
    random_state : int or Generator
    on : {"both", "anchor", "change"}
        The part of the trajectory in which the covariate is tested.
    n_jobs : int
        Does not change the result.
    progress : bool
        Whether a long run shows a progress bar.

    Returns
    -------
    result : PermutationResult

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
    model = check_hierarchical(model)
    sample = model.read(X, y)
    fit = model.fit_sample(sample)
    is_time = not Hypothesis.of(fit, term, on).factors
    if is_time and has_exchangeable_visits(fit, sample.visits):
        return assess_cohort(fit, sample, draws)
    return assess_term(*linearize_fit(fit, sample, not is_time), term, on, draws)


def covariate_tests(
    model: HierarchicalGeodesicPolynomialModel,
    X: pd.DataFrame,
    y: ArrayLike,
    n_permutations: int = 999,
    random_state: Any = None,
    *,
    on: str | Sequence[str] = ("both", "anchor", "change"),
    n_jobs: int | None = None,
    progress: bool = True,
) -> CovariateTests:
    """Run `permutation_test` for every covariate and interaction, from one fit.

    Parameters
    ----------
    model : HierarchicalGeodesicPolynomialModel
    X, y, n_permutations, random_state
        As for `permutation_test`.
    on : str or sequence of str
        The parts to test. A term that has only one part is tested once.
    n_jobs, progress
        As for `permutation_test`.

    Returns
    -------
    results : CovariateTests
    """
    draws = Resampling("permutations", n_permutations, random_state, n_jobs, progress)
    parts = [on] if isinstance(on, str) else list(on)
    for part in parts:
        check_choice("on", part, PARTS)
    points, size = linearize(model, X, y, with_trend=True)
    design, tests = points.fit.design, []
    for term in design.terms:
        seen = {(False,) * len(design.in_time)}
        for part in parts:
            if (vectors := tuple(design.involves(term, part))) in seen:
                continue
            seen.add(vectors)
            try:
                tests.append(assess_term(points, size, term, part, draws))
            except ConfoundedTermError as error:
                warnings.warn(str(error), stacklevel=2)
    if not tests:
        raise ValueError("The model has no covariates to test.")
    return CovariateTests(tuple(tests))


def landmark_test(
    model: HierarchicalGeodesicPolynomialModel,
    X: pd.DataFrame,
    y: ArrayLike,
    term: Hashable,
    n_permutations: int = 999,
    random_state: Any = None,
    *,
    on: str = "both",
    n_jobs: int | None = None,
    progress: bool = True,
) -> LandmarkMap:
    """Find where a term acts, with family-wise control over the landmarks.

    On a product each factor counts as a landmark, and on any other space without
    landmarks each entry of a point. With ``include_size`` the map is of shape alone.

    Parameters
    ----------
    model : HierarchicalGeodesicPolynomialModel
    X, y
        As for the model's ``fit``.
    term : str
        A covariate, an interaction, or the time column.
    n_permutations, random_state, on, n_jobs, progress
        As for `permutation_test`.

    Returns
    -------
    result : LandmarkMap
    """
    draws = Resampling("permutations", n_permutations, random_state, n_jobs, progress)
    with_trend = term not in (None, check_hierarchical(model).time)
    return map_term(*linearize(model, X, y, with_trend), term, on, draws)
