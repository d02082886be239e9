"""A table and its points, checked and ready for a solver."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from geomstats.geometry.euclidean import Euclidean

from geomstats_hgpm.data.observations import Observations
from geomstats_hgpm.data.visits import Visits
from geomstats_hgpm.geometry.dispatch import geometry_of


@dataclass(frozen=True)
class Sample:
    """The checked input of a cohort model."""

    visits: Visits
    covariates: pd.DataFrame
    """One row for each subject."""
    observations: Observations
    y_columns: list[Any] | None = None
    """The names of the points' coordinates, if they came as a DataFrame."""

    def of_sizes(self) -> "Sample":
        """Return the same visits, with log centroid size as the point."""
        log_sizes = self.observations.log_sizes[:, None]
        return replace(
            self, observations=Observations(geometry_of(Euclidean(1)), log_sizes)
        )
