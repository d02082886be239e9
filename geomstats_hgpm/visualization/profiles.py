"""Values of the covariates at which a model is worth showing."""

import warnings
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from geomstats_hgpm._typing import Array
from geomstats_hgpm.design.covariates import Covariate
from geomstats_hgpm.design.extrapolation import ExtrapolationWarning
from geomstats_hgpm.learning.cohort_model import CohortModel
from geomstats_hgpm.visualization.style import show

Profile: TypeAlias = dict[Hashable, Any]
"""A value for each covariate."""
Values: TypeAlias = "Mapping[Hashable, pd.Series] | pd.DataFrame"
"""The observed values of each covariate."""

TYPICAL = "typical subject"
_MOST_LEVELS = 8


def _coding(model: CohortModel, values: pd.Series) -> Covariate:
    return Covariate.learn(values, (model.ordinal or {}).get(values.name))


def _ordered(coding: Covariate, values: pd.Series) -> list[Any]:
    """List the subjects' values from the lowest to the highest."""
    order = np.argsort(coding.encode(values.to_frame())[:, 0], kind="stable")
    return values.iloc[order].tolist()


def _is_category(coding: Covariate) -> bool:
    return bool(coding.levels) and not coding.grades


def _commonest(coding: Covariate, values: pd.Series) -> list[Any]:
    """List the categories in their order, leaving out the rarest of very many."""
    kept = sorted(coding.levels, key=values.tolist().count, reverse=True)[:_MOST_LEVELS]
    return [level for level in coding.levels if level in kept]


def levels(model: CohortModel, values: pd.Series) -> list[Any]:
    """List a covariate's observed values in order; of many, five across their range."""
    coding = _coding(model, values)
    if _is_category(coding):
        return _commonest(coding, values)
    distinct = list(dict.fromkeys(_ordered(coding, values)))
    if coding.grades or len(distinct) <= _MOST_LEVELS:
        return distinct
    digits = 1 - int(np.floor(np.log10((distinct[-1] - distinct[0]) / 4)))
    return np.linspace(distinct[0], distinct[-1], 5).round(digits).tolist()


def membership(model: CohortModel, values: pd.Series, shown: list[Any]) -> Array:
    """Tell which shown level each subject is nearest, ``[n_subjects, n_levels]``.

    A subject of a category that is not shown is in none.
    """
    coding = _coding(model, values)
    asked = coding.encode(pd.DataFrame({values.name: shown}))
    gaps = np.abs(coding.encode(values.to_frame())[:, None] - asked).sum(axis=-1)
    if _is_category(coding):
        return gaps == 0
    # Each level's bin reaches halfway to its neighbours, and as far past the ends.
    reach = np.diff(np.sort(asked[:, 0])).max(initial=0) / 2
    nearest = np.eye(len(shown), dtype=bool)[gaps.argmin(axis=1)]
    return nearest & (gaps <= reach * (1 + 1e-9))


def typical(model: CohortModel, covariates: Values) -> Profile:
    """Return the median of each covariate, or its commonest category."""
    profile = {}
    for name, values in covariates.items():
        if _is_category(coding := _coding(model, values)):
            profile[name] = max(coding.levels, key=values.tolist().count)
        else:
            profile[name] = _ordered(coding, values)[(len(values) - 1) // 2]
    return profile


def contrasting(model: CohortModel, values: pd.Series) -> list[Any]:
    """List the categories, or else a low and a high value: the outer deciles."""
    if _is_category(coding := _coding(model, values)):
        return _commonest(coding, values)
    ordered = _ordered(coding, values)
    tenth = len(ordered) // 10
    low, high = ordered[tenth], ordered[-1 - tenth]
    return [ordered[0], ordered[-1]] if low == high else [low, high]


def varying(
    model: CohortModel, covariates: Values, *names: Hashable
) -> dict[str, Profile]:
    """Return the typical subject at each contrasting value of one or more covariates."""
    usual = typical(model, covariates)
    choices = [_labelled(model, covariates[name]).items() for name in names]
    profiles = {}
    for chosen in product(*choices):
        own = {name: value for name, (_, value) in zip(names, chosen, strict=True)}
        profiles[", ".join(label for label, _ in chosen)] = usual | own
    return profiles


def _labelled(model: CohortModel, observed: pd.Series) -> dict[str, Any]:
    values = contrasting(model, observed)
    texts = [
        f"{value:.4g}"
        if isinstance(value, float) and abs(value) < 1000
        else show(value)
        for value in values
    ]
    if len(set(texts)) < len(texts):
        texts = [repr(value) for value in values]
    return {
        f"{observed.name} = {text}": value
        for text, value in zip(texts, values, strict=True)
    }


def supported_span(model: CohortModel, times: Array) -> tuple[float, float]:
    """Return the part of some times' range in which the population can be trusted."""
    start, end = model.time_span_ or (-np.inf, np.inf)
    first, last = np.clip([times.min(), times.max()], start, end)
    return first, last


def rows_at(
    model: CohortModel, profile: Mapping[Hashable, Any], times: Array
) -> pd.DataFrame:
    """Return a table of one profile at several times."""
    rows = pd.DataFrame(profile, pd.RangeIndex(len(times)))
    if model.columns.time is not None:
        rows[model.columns.time] = times
    return rows


@contextmanager
def extrapolating() -> Iterator[None]:
    """Silence warnings of extrapolation, for a caller that marks it in its own way."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ExtrapolationWarning)
        yield


def population(model: CohortModel, rows: pd.DataFrame) -> tuple[Array, bool]:
    """Predict the population, and tell whether that was an extrapolation."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ExtrapolationWarning)
        points = model.predict(rows, level="population")
    return points, any(each.category is ExtrapolationWarning for each in caught)
