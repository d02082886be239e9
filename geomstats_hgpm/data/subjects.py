"""Subjects: their covariates in a table, and those that a fitted model knows."""

import abc
from collections.abc import Hashable
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from geomstats_hgpm._checks import check_choice
from geomstats_hgpm._text import quote
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.visits import Visits, column, find_labels

Known = TypeVar("Known", bound="KnownSubjects")


def as_names(covariates: Any) -> list[Hashable]:
    """List the names of covariates; a lone string is one name."""
    names = [covariates] if isinstance(covariates, str) else covariates
    return list(dict.fromkeys(() if names is None else names))


def subject_covariates(
    X: pd.DataFrame, visits: Visits, names: Any, visit: str | None = None
) -> pd.DataFrame:
    """Return one row of covariates for each subject.

    Parameters
    ----------
    X : DataFrame
    visits : Visits
    names : sequence of str
    visit : {None, "first", "last"}
        The visit that counts. With None, a subject's visits must all agree.
    """
    check_choice("covariate_visit", visit, (None, "first", "last"))
    if visit is not None and not visits.has_times:
        raise ValueError(f"covariate_visit={visit!r} needs a time column.")
    times = -visits.times if visit == "last" else visits.times
    order = np.lexsort((times, visits.codes))
    chosen = order[np.cumsum(visits.counts) - visits.counts]
    own = chosen[visits.codes]
    counted = np.full(len(own), True) if visit is None else times == times[own]
    table = pd.DataFrame(index=visits.labels)
    for name in as_names(names):
        values = column(X, name, "covariate")
        codes, _ = pd.factorize(values)
        if (missing := counted & (codes < 0)).any():
            raise ValueError(
                f"Covariate {name!r} is missing for {visits.describe(missing.argmax())}. "
                "Fill it in, or leave the subject out."
            )
        if (differs := counted & (codes != codes[own])).any():
            row = differs.argmax()
            raise ValueError(
                f"Covariate {name!r} varies within {visits.describe(row)}: it is both "
                f"{quote(values.iloc[own[row]])} and {quote(values.iloc[row])}. "
                + (
                    "Say which visit counts, with covariate_visit='first' or 'last', or "
                    "list it in the hierarchical model's visit_covariates."
                    if visit is None
                    else f"Both are at the subject's {visit} time."
                )
            )
        table[name] = values.array[chosen]
    return table


class KnownSubjects(abc.ABC):
    """What a model has learned of each subject, in the order of their labels."""

    labels: pd.Index

    @abc.abstractmethod
    def take(self: Known, which: Array) -> Known:
        """Return the subjects at these positions."""

    @abc.abstractmethod
    def join(self: Known, others: Known) -> Known:
        """Return these subjects followed by others."""

    def named(self: Known, labels: Any) -> Known:
        """Return the subjects with these labels."""
        wanted = pd.Index([labels] if np.isscalar(labels) else labels).unique()
        if (codes := find_labels(self.labels, wanted)).min(initial=0) < 0:
            raise ValueError(
                f"The model does not know subject {quote(wanted[codes.argmin()])}. Add "
                "it with `personalize`."
            )
        return self.take(codes)

    def updated(self: Known, others: Known) -> Known:
        """Add subjects, who replace any of the same label."""
        replaced = find_labels(self.labels, others.labels)
        kept = np.setdiff1d(np.arange(len(self.labels)), replaced)
        return self.take(kept).join(others) if len(kept) else others
