"""A table and its points, checked and ready for a solver."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from geomstats.geometry.euclidean import Euclidean

from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.columns import SIZE
from geomstats_hgpm.data.observations import Observations
from geomstats_hgpm.data.screening.ranges import Ranges
from geomstats_hgpm.data.screening.shapes import unlike_their_neighbours
from geomstats_hgpm.data.screening.visits import (
    as_suspect_shapes,
    no_suspects,
    tabulate,
    warn_of,
)
from geomstats_hgpm.data.visits import Visits
from geomstats_hgpm.geometry.dispatch import geometry_of


def with_sizes(table: pd.DataFrame, observations: Observations) -> pd.DataFrame:
    """Add the shapes' log centroid sizes to visit covariates that hold no size."""
    if SIZE in table.columns or observations.sizes is None:
        return table
    return table.assign(**{SIZE: observations.log_sizes})


@dataclass(frozen=True)
class Sample:
    """The checked input of a cohort model."""

    visits: Visits
    covariates: pd.DataFrame
    """One row for each subject."""
    observations: Observations
    y_columns: list[Any] | None = None
    """The names of the points' coordinates, if they came as a DataFrame."""
    suspects: pd.DataFrame = field(default_factory=no_suspects)
    """The visits that looked grossly wrong, whether they are among these or not."""
    ranges: Ranges = field(default_factory=Ranges)

    @property
    def rows(self) -> Array:
        """Each visit's position in the user's table."""
        return self.visits.rows

    @property
    def excluded(self) -> pd.DataFrame:
        """The suspects that were left out."""
        return self.suspects[~self.suspects["row"].isin(self.rows)]

    def suspect_shapes(self, residuals: Array = None) -> pd.DataFrame:
        """List the suspect shapes, and warn of further swaps that a fit's residuals show.

        Those are too slight to be gross, so they stay in the fit.
        """
        known = np.isin(self.rows, self.suspects["row"])
        swapped = unlike_their_neighbours(
            self.observations, self.visits, residuals, known
        )
        found = self.suspects
        if swapped.any():
            problems = np.where(swapped, "correspondence", "")
            warn_of(problems, self.visits.describe, are_left_out=False)
            found = pd.concat([found, tabulate(self.visits, problems)])
        return as_suspect_shapes(found)

    def take(self, rows: Array, realign: bool = False) -> "Sample":
        """Keep some visits; with ``realign``, aligned to their own mean."""
        if len(rows) == len(self.observations):
            return self
        subjects = np.unique(self.visits.codes[rows])
        return replace(
            self,
            visits=self.visits.take(rows),
            covariates=self.covariates.take(subjects),
            observations=self.observations.subset(rows, realign),
        )

    @property
    def visit_covariates(self) -> pd.DataFrame:
        """Each row's visit covariates, with log centroid size where that is measured."""
        return with_sizes(self.visits.covariates, self.observations)

    def of_sizes(self) -> "Sample":
        """Return the same visits, with log centroid size as the point."""
        log_sizes = self.observations.log_sizes[:, None]
        return replace(
            self, observations=Observations(geometry_of(Euclidean(1)), log_sizes)
        )
