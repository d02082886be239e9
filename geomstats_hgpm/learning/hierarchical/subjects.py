"""The subjects that a hierarchical model knows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.sample import Sample
from geomstats_hgpm.data.visits import find_labels
from geomstats_hgpm.learning.hierarchical.covariance import Variances
from geomstats_hgpm.learning.hierarchical.design import CohortDesign
from geomstats_hgpm.learning.hierarchical.methods import is_determined
from geomstats_hgpm.learning.hierarchical.mixed import shrink_subjects
from geomstats_hgpm.learning.hierarchical.population import Population
from geomstats_hgpm.learning.scoring import explained


@dataclass(frozen=True)
class Subjects:
    """Each subject's polynomial, and how well it fits."""

    polynomials: Array
    table: pd.DataFrame
    """By subject: ``n_visits``, ``error``, ``total`` and ``r_squared``."""

    @classmethod
    def of(
        cls, sample: Sample, polynomials: Array, squared_dist: Array, totals: Array
    ) -> "Subjects":
        """Gather the results of a fit. R² is NaN for a subject with one visit."""
        visits, geometry = sample.visits, sample.observations.geometry
        counts, errors = visits.counts, np.bincount(visits.codes, squared_dist)
        floor = counts * geometry.resolution(polynomials[:, 0]) ** 2
        scores = np.where(counts > 1, explained(errors, totals, floor), np.nan)
        columns = {
            "n_visits": counts,
            "error": errors,
            "total": totals,
            "r_squared": scores,
        }
        return cls(polynomials, pd.DataFrame(columns, index=visits.labels))

    @classmethod
    def fit(
        cls,
        sample: Sample,
        design: CohortDesign,
        population: Population,
        variances: Variances,
        own_fits: bool,
    ) -> tuple["Subjects", bool]:
        """Fit new subjects under a population, and tell whether that converged.

        With ``own_fits``, those with enough visits get eq. 2. The others are shrunk.
        """
        profiles = design.profiles(sample.covariates)
        everyone = sample.trajectories(design.time)
        roots, codes = everyone.roots(), sample.visits.codes
        alone = is_determined(roots) & own_fits
        polynomials = np.empty((*roots.shape[:2], *everyone.geometry.shape))
        squared_dist, totals = np.empty(len(codes)), np.empty(len(alone))
        converged = True
        for group in filter(np.any, (alone, ~alone)):
            some = everyone if group.all() else sample.trajectories(design.time, group)
            if group is alone:
                fit = some.fit_each()
            else:
                fit = shrink_subjects(some, profiles[group], population, variances)
            polynomials[group], totals[group] = fit.polynomial, fit.total
            squared_dist[group[codes]] = fit.squared_dist
            converged &= bool(fit.converged.all())
        return cls.of(sample, polynomials, squared_dist, totals), converged

    def updated(self, new: "Subjects") -> "Subjects":
        """Add subjects, replacing those of the same label."""
        replaced = find_labels(self.table.index, new.table.index)
        kept = np.setdiff1d(np.arange(len(self.table)), replaced)
        table = (
            pd.concat([self.table.iloc[kept], new.table]) if len(kept) else new.table
        )
        return Subjects(
            np.concatenate([self.polynomials[kept], new.polynomials]), table
        )
