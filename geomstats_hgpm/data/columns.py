"""The roles of a table's columns, and the look-up of its rows among known subjects."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from geomstats_hgpm._checks import check_choice
from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.events import read_events
from geomstats_hgpm.data.subjects import subject_covariates
from geomstats_hgpm.data.visits import (
    Visits,
    column,
    find_labels,
    read_times,
    read_visits,
)

SIZE = "size"
"""The visit covariate that is log centroid size, unless the table has such a column."""


@dataclass(frozen=True)
class LookUp:
    """Whose trajectory each row of a table asks for."""

    times: Array
    is_known: Array
    """Whether the row follows a known subject, rather than the population."""
    codes: Array
    """Each row's position among the known subjects, or else in ``covariates``."""
    covariates: pd.DataFrame
    """Of the rows that follow the population, with few repeats."""
    visit_covariates: pd.DataFrame
    """Of every row."""
    clusters: pd.Series | None = None
    """Each row's cluster, where the table tells it and more than the population is asked."""


@saved_as("columns")
@dataclass(frozen=True)
class Columns:
    """The columns of a table that a model reads."""

    subject: Hashable
    """None if each row is a subject."""
    time: Hashable
    """None in a study without times."""
    covariates: tuple[Hashable, ...] = ()
    covariate_visit: str | None = None
    """The visit whose covariates count: "first", "last", or None if all must agree."""
    visit_covariates: tuple[Hashable, ...] = ()
    cluster: Hashable = None
    event: tuple[Hashable, Hashable] | None = None
    """The columns of each subject's event: its time, and its status."""
    entry: Hashable = None

    def visits(self, X: pd.DataFrame) -> Visits:
        """Return who was seen when, in which cluster, and with which visit covariates."""
        visits = read_visits(X, self.subject, self.time, self.cluster)
        return replace(visits, covariates=self._visit_covariates(X))

    def _visit_covariates(self, X: pd.DataFrame) -> pd.DataFrame:
        table = pd.DataFrame(index=pd.RangeIndex(len(X)))
        for name in self.visit_covariates:
            if name == SIZE and name not in X.columns:
                continue
            table[name] = column(X, name, "visit covariate").array
            if (missing := table[name].isna()).any():
                raise ValueError(
                    f"Visit covariate {name!r} is missing for "
                    f"{self.describer(X)(missing.argmax())}. Fill it in, or leave the "
                    "visit out."
                )
        return table

    def read(self, X: pd.DataFrame) -> tuple[Visits, pd.DataFrame]:
        """Return who was seen when, and a row of covariates for each subject."""
        visits = self.visits(X)
        visits = replace(visits, events=read_events(X, visits, self.event, self.entry))
        return visits, subject_covariates(
            X, visits, self.covariates, self.covariate_visit
        )

    def describer(self, X: pd.DataFrame) -> Callable[[int], str]:
        """Return what names a row in a message, in a table that may lack subjects."""
        read_times(X, self.time)
        if self.subject not in X.columns:
            return "row {}".format
        return read_visits(X, self.subject, self.time).describe

    def look_up(self, X: pd.DataFrame, known: pd.Index, level: str) -> LookUp:
        """Find each row's subject among the known ones, or else read its covariates."""
        check_choice("level", level, ("subject", "population"))
        times, codes = read_times(X, self.time), np.full(len(X), -1)
        if level == "subject" and self.subject in X.columns:
            codes = find_labels(known, column(X, self.subject, "subject"))
        elif level == "subject" and self.subject is not None:
            self._refuse_misspelt_subject(X)
        is_known, covariates = codes >= 0, pd.DataFrame()
        if not is_known.all():
            rows = X.reset_index(drop=True)[~is_known]
            covariates, codes[~is_known] = self._distinct_covariates(rows)
        clusters = None
        if level == "subject" and self.cluster in X.columns:
            clusters = column(X, self.cluster, "cluster")
        return LookUp(
            times, is_known, codes, covariates, self._visit_covariates(X), clusters
        )

    def _refuse_misspelt_subject(self, X: pd.DataFrame) -> None:
        for name in X.columns:
            if str(name).strip().casefold() == str(self.subject).strip().casefold():
                raise ValueError(
                    f"X has a column {name!r}, but the subject column is {self.subject!r}. "
                    "Rename it, or ask for level='population'."
                )

    def _distinct_covariates(self, X: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
        """Return rows of covariates, and the place of each row of ``X`` in them."""
        if self.covariate_visit and self.subject in X.columns:
            visits, covariates = replace(self, cluster=None, event=None).read(X)
            return covariates, visits.codes
        codes = np.zeros(len(X), dtype=int)
        for name in self.covariates:
            own, levels = pd.factorize(
                column(X, name, "covariate"), use_na_sentinel=False
            )
            codes = pd.factorize(codes * len(levels) + own)[0]
        first = np.unique(codes, return_index=True)[1]
        return X[list(self.covariates)].iloc[first].rename_axis(None), codes
