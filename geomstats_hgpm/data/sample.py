"""A table and its points, read for the hierarchical model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from geomstats.geometry.euclidean import Euclidean

from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.observations import (
    Observations,
    column_names,
    in_fitted_order,
    observe,
)
from geomstats_hgpm.data.subjects import subject_covariates
from geomstats_hgpm.data.visits import Visits, read_visits
from geomstats_hgpm.design.covariates import check_ordinal
from geomstats_hgpm.design.time import TimeDesign
from geomstats_hgpm.geometry.dispatch import geometry_of
from geomstats_hgpm.learning.hierarchical.design import covariate_names
from geomstats_hgpm.learning.hierarchical.trajectories import Trajectories


@dataclass(frozen=True)
class Sample:
    """Checked input."""

    visits: Visits
    covariates: pd.DataFrame
    """One row for each subject."""
    observations: Observations
    columns: list[Any] | None = None
    """The names of the points' coordinates, if they came as a DataFrame."""

    @classmethod
    def read(
        cls, model: Any, X: pd.DataFrame, y: Any, is_new: bool = False
    ) -> "Sample":
        """Check a table and its points: to fit a model, or as new data for a fitted one."""
        geometry = geometry_of(model.space)
        if model.include_size and not geometry.takes_raw_shapes:
            raise ValueError(
                "include_size needs raw coordinates, in ProcrustesShapeSpace or "
                "KendallShapeSpace."
            )
        visits, reference = read_visits(X, model.subject, model.time), None
        if is_new:
            y, reference = in_fitted_order(y, model._y_columns, "y"), model.reference_
        else:
            check_ordinal(model.ordinal, X)
        names = covariate_names(model)
        covariates = subject_covariates(X, visits, names, model.covariate_visit)
        points = observe(geometry, y, visits.describe, reference, len(X), model.n_jobs)
        return cls(visits, covariates, points, column_names(y))

    def of_sizes(self) -> "Sample":
        """Return the same visits, with log centroid size as the point."""
        log_sizes = self.observations.log_sizes[:, None]
        return replace(
            self, observations=Observations(geometry_of(Euclidean(1)), log_sizes)
        )

    def trajectories(self, time: TimeDesign, subjects: Array = None) -> Trajectories:
        """Batch the subjects for the solvers: all, or those of a mask."""
        codes, times, seen = self.visits.codes, self.visits.times, self.observations
        rows = np.arange(len(codes))
        if subjects is not None:
            rows = rows[subjects[codes]]
            codes, times = np.cumsum(subjects)[codes[rows]] - 1, times[rows]
        return Trajectories.group(
            seen.geometry,
            codes,
            times,
            time(times),
            lambda part: seen.loader(rows[part]),
            seen.n_jobs,
        )
