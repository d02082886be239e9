"""A model for a cohort, from names and values as a person types them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.manifold import Manifold
from geomstats.geometry.positive_reals import PositiveReals

from geomstats_hgpm.data.cohort import Cohort
from geomstats_hgpm.data.columns import SIZE
from geomstats_hgpm.geometry.logistic import LogisticSpace
from geomstats_hgpm.geometry.shape_spaces import KendallShapeSpace, ProcrustesShapeSpace
from geomstats_hgpm.io.tables.columns import candidates, find_column
from geomstats_hgpm.learning.cohort_model import Model

_SHAPE_SPACES = {"procrustes": ProcrustesShapeSpace, "kendall": KendallShapeSpace}
_LISTS_OF_COLUMNS = ("covariates", "tangent_covariates", "visit_covariates", "event")
_COLUMNS = ("cluster", "entry")
_BY_SCORE = ("noise", "floor", "ceiling")


def choose_space(
    cohort: Cohort,
    space: str | None = None,
    low: Sequence[float] | None = None,
    high: Sequence[float] | None = None,
    for_scores: str = "euclidean",
) -> Manifold:
    """Build the space of a cohort's points.

    Parameters
    ----------
    cohort : Cohort
    space : {"procrustes", "kendall", "logistic", "euclidean", "positive"}, optional
        By default "procrustes" for shapes, and "logistic" for scores with a bound.
    low, high : sequence of float, optional
        Bounds of logistic scores: one for all, or one for each.
    for_scores : str
        The default for scores with no bound.

    Returns
    -------
    space : Manifold
    """
    shape = cohort.points.shape[1:]
    has_shapes = len(shape) == 2
    bounds = {
        end: np.squeeze(values).tolist()
        for end, values in [("low", low), ("high", high)]
        if values is not None
    }
    if space is None:
        space = "procrustes" if has_shapes else "logistic" if bounds else for_scores
    if (space in _SHAPE_SPACES) != has_shapes:
        held = "shapes" if has_shapes else "scores"
        raise ValueError(f"The table holds {held}, which space={space} does not take.")
    if bounds and space != "logistic":
        raise ValueError(
            f"low= and high= bound logistic scores, but the space is {space}."
        )
    if has_shapes:
        return _SHAPE_SPACES[space](*shape)
    if space == "logistic":
        return LogisticSpace(shape[0], **bounds)
    if space == "positive" and shape != (1,):
        raise ValueError(f"space=positive takes one score, not {shape[0]}.")
    return PositiveReals() if space == "positive" else Euclidean(shape[0])


def named_columns(typed: Mapping[str, Any]) -> list[str]:
    """List the columns that a model's settings name, and that are thus no scores.

    Parameters
    ----------
    typed : dict
        As for `specify`.

    Returns
    -------
    names : list of str
    """
    words = [word for key in _LISTS_OF_COLUMNS for word in typed.get(key, [])]
    return [*words, *(typed[key] for key in _COLUMNS if key in typed)]


def specify(
    kind: type[Model], space: Manifold, cohort: Cohort, typed: Mapping[str, Any]
) -> tuple[Model, Cohort]:
    """Build a model, and check it against a cohort's table with no point read.

    Parameters
    ----------
    kind : class
        Of the model.
    space : Manifold
    cohort : Cohort
        From `read_cohort`.
    typed : dict
        The model's keywords; others are passed over. The case and spacing of columns'
        names do not matter. ``ordinal`` has a list for each graded column: its name,
        then its grades in order or as "grade=number". ``categorical`` lists numeric
        columns that are categories. ``acts_on`` has lists as ``ordinal`` does, and an
        interaction is written "a:b".

    Returns
    -------
    model : estimator
    cohort : Cohort
        With those columns as categories.
    """
    table = cohort.table
    settings = {key: typed[key] for key in signature(kind).parameters if key in typed}
    # The reader has renamed the subject and time columns, where there are any.
    settings |= {role: role if role in table else None for role in ("subject", "time")}
    for key in set(_COLUMNS) & set(settings):
        settings[key] = find_column(table, settings[key])
    for key in set(_BY_SCORE) & set(settings):
        settings[key] = np.squeeze(settings[key]).tolist()
    if "acts_on" in settings:
        settings["acts_on"] = {
            find_column(table, word): effects for word, *effects in settings["acts_on"]
        }
    if "interactions" in settings:
        settings["interactions"] = [
            tuple(
                _find_columns(
                    table,
                    [
                        "time" if word == typed.get("time") else word
                        for word in words.split(":")
                    ],
                )
            )
            for words in settings["interactions"]
        ]
    for key in set(_LISTS_OF_COLUMNS) & set(settings):
        settings[key] = _find_columns(table, settings[key])
    graded = {
        find_column(table, word): words for word, *words in typed.get("ordinal", [])
    }
    categories = _find_columns(table, typed.get("categorical", []))
    used = _find_columns(table, named_columns(typed))
    if unused := [name for name in [*graded, *categories] if name not in used]:
        raise ValueError(f"{unused[0]!r} is not a covariate. Add it to covariates=.")
    if graded:
        settings["ordinal"] = {
            name: _grades(table[name], words) for name, words in graded.items()
        }
    table = table.astype(dict.fromkeys(categories, "category"))
    model = kind(**settings | {"space": space})
    model.check(table)
    return model, replace(cohort, table=table)


def parse_value(text: str) -> bool | float | str:
    """Read a typed value.

    Parameters
    ----------
    text : str

    Returns
    -------
    value : bool, number or str
        The text itself, unless it is "true", "false" or a number.
    """
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    number = pd.to_numeric(text, errors="coerce")
    return text if pd.isna(number) else number


def _find_columns(table: pd.DataFrame, words: Iterable[str]) -> list[str]:
    # With no such column, the model measures size itself.
    columns = [*table, *([] if candidates(list(table), SIZE) else [SIZE])]
    return [find_column(columns, word) for word in words]


def _grades(column: pd.Series, words: list[str]) -> dict[Any, float]:
    pairs = [(word, str(rank)) for rank, word in enumerate(words)]
    if any("=" in word for word in words) and not column.isin(words).any():
        pairs = [word.rpartition("=")[::2] for word in words]
    if len(pairs) < 2 or any(isinstance(parse_value(text), str) for _, text in pairs):
        raise ValueError(
            f"After ordinal={column.name!r}, list its grades from low to high, or give "
            "every one as GRADE=NUMBER."
        )
    as_cell = parse_value if column.dtype.kind in "biuf" else str
    return {as_cell(grade): float(number) for grade, number in pairs}
