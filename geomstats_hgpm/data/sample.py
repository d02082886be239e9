"""A table and its points, checked and ready for a solver."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from geomstats.geometry.euclidean import Euclidean

from geomstats_hgpm.data.columns import SIZE
from geomstats_hgpm.data.observations import Observations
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
