"""What the time-shift model asks of a design, of a start and of a nested fit."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from geomstats_hgpm._checks import check_count
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.visits import Visits
from geomstats_hgpm.geometry.degrees_of_freedom import observed_dim
from geomstats_hgpm.geometry.dispatch import geometry_of

MAX_SOURCES = 50


def warn_of_stop(message: str) -> None:
    """Warn, at the user's call, that a search stopped short."""
    warnings.warn(message, ConvergenceWarning, stacklevel=3)


def check_repeats(times: Array, codes: Array) -> None:
    """Refuse observations among which nobody is followed over time."""
    if not (pd.Series(times).groupby(codes).nunique() > 1).any():
        raise ValueError(
            "No subject is seen at two different times, so pace, onset and noise "
            "cannot be told apart. Check the subject and time columns."
        )


def check_design(model: Any, visits: Visits) -> None:
    """Refuse settings, and visits, with which the model cannot be estimated."""
    n_subjects, n_sources, tol = len(visits.labels), model.n_sources, model.tol
    dim = observed_dim(geometry_of(model.space))
    check_count("n_sources", n_sources, least=0)
    check_count("max_iter", model.max_iter, least=1)
    if not tol > 0:
        raise ValueError(f"tol must be a positive number of nats, not {tol!r}.")
    if n_subjects < 2:
        raise ValueError(
            "X holds a single subject, but shifts between subjects need at least two. "
            "For one subject use GeodesicPolynomialRegression, or `personalize` a "
            "model that was fitted to a cohort."
        )
    check_repeats(visits.times, visits.codes)
    limits = {
        f"a space of dimension {dim} supports at most {dim - 1}": dim - 1,
        f"{n_subjects} subjects support at most {n_subjects - 2}": n_subjects - 2,
        f"the limit is {MAX_SOURCES}": MAX_SOURCES,
    }
    for reason, limit in limits.items():
        if n_sources > limit:
            raise ValueError(f"n_sources={n_sources} is too many: {reason}. Lower it.")


def _same_space(one: Any, other: Any) -> bool:
    def traits(space: Any) -> list[Any]:
        bounds = [getattr(space, bound, None) for bound in ("low", "high")]
        return [type(space.metric).__name__, space.shape, *bounds]

    return all(map(np.array_equal, traits(one.space), traits(other.space)))


def restart(model: Any, start: Any, terms: list[str]) -> Any:
    """Return a fitted model's curves, with no effect for the terms that it lacks."""
    check_is_fitted(start)
    is_alike = _same_space(model, start) and len(start.source_std_) == model.n_sources
    if not is_alike or not np.array_equal(model.p0, start.p0):
        raise ValueError("start must be fitted with the same space, n_sources and p0.")
    params, known = start._curves.params, start._design.names
    on_onset, on_pace = (
        pd.Series(effects, known).reindex(terms, fill_value=0.0).to_numpy()
        for effects in (params.onset[1:-1], params.pace[:-1])
    )
    params = replace(
        params,
        onset=np.r_[params.onset[0], on_onset, params.onset[-1]],
        pace=np.r_[on_pace, params.pace[-1]],
    )
    return replace(start._curves, params=params)


def count_parameters(model: Any, curves: Any) -> int:
    """Count the free parameters; sources are orthogonal to v0 and free to rotate."""
    dim, n_sources = observed_dim(geometry_of(model.space)), model.n_sources
    timing = curves.params.onset.size + curves.params.pace.size
    mixing = n_sources * (dim - 1) - math.comb(n_sources, 2)
    return dim * (1 + (model.p0 is None)) + curves.params.noise.size + timing + mixing


def check_nested(full: Any, reduced: Any) -> None:
    """Refuse two fits whose likelihood ratio does not follow a χ² law."""
    check_is_fitted(full)
    check_is_fitted(reduced)
    if not _same_space(full, reduced) or not full._cohort.matches(reduced._cohort):
        raise ValueError(
            "The two models must be fitted to the same data in the same space."
        )
    if len(full.source_std_) != len(reduced.source_std_):
        raise ValueError(
            "The ratio between different n_sources does not follow a χ² law, as a "
            "source vanishes on the boundary. Compare their aic_ or bic_."
        )
    if (
        not set(reduced._design.names) <= set(full._design.names)
        or not (full.p0 is None or np.array_equal(full.p0, reduced.p0))
        or reduced.n_parameters_ >= full.n_parameters_
    ):
        raise ValueError(
            "The models are not nested: `reduced` must be this model with covariates "
            "left out or p0 fixed."
        )
