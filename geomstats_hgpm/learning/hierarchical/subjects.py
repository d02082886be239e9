"""The subjects that a hierarchical model knows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.sample import Sample
from geomstats_hgpm.data.subjects import KnownSubjects
from geomstats_hgpm.design.time import TimeDesign
from geomstats_hgpm.learning.hierarchical.covariance import Variances
from geomstats_hgpm.learning.hierarchical.design import CohortDesign
from geomstats_hgpm.learning.hierarchical.mixed import shrink_subjects
from geomstats_hgpm.learning.hierarchical.population import Population
from geomstats_hgpm.learning.hierarchical.trajectories import Trajectories
from geomstats_hgpm.learning.scoring import explained


def is_determined(roots: Array) -> Array:
    """Tell which subjects have enough distinct times for a fit of their own."""
    return roots.any(axis=2).all(axis=1)


def batch_subjects(
    sample: Sample, time: TimeDesign, subjects: Array = None
) -> Trajectories:
    """Batch a sample's subjects for the solvers: all, or those of a mask."""
    codes, times, seen = sample.visits.codes, sample.visits.times, sample.observations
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


@saved_as("hierarchical subjects")
@dataclass(frozen=True)
class SubjectPolynomials(KnownSubjects):
    """Each subject's polynomial, and how well it fits."""

    labels: pd.Index
    polynomials: Array
    n_visits: Array
    errors: Array
    """Sums of squared distances to the polynomial (eq. 11)."""
    totals: Array
    """Sums of squared distances to the subject's own Fréchet mean (eq. 10)."""
    r_squared: Array
    """NaN for a subject with one visit."""

    @classmethod
    def of(
        cls, sample: Sample, polynomials: Array, squared_dist: Array, totals: Array
    ) -> "SubjectPolynomials":
        """Gather the results of a fit."""
        visits, geometry = sample.visits, sample.observations.geometry
        counts, errors = visits.counts, np.bincount(visits.codes, squared_dist)
        floor = counts * geometry.resolution(polynomials[:, 0]) ** 2
        scores = np.where(counts > 1, explained(errors, totals, floor), np.nan)
        return cls(visits.labels, polynomials, counts, errors, totals, scores)

    @classmethod
    def fit(
        cls,
        sample: Sample,
        design: CohortDesign,
        population: Population,
        variances: Variances,
        own_fits: bool,
    ) -> tuple["SubjectPolynomials", bool]:
        """Fit new subjects under a population, and tell whether that converged.

        With ``own_fits``, those with enough visits get eq. 2. The others are shrunk.
        """
        profiles = design.profiles(sample.covariates)
        everyone = batch_subjects(sample, design.time)
        roots, codes = everyone.roots(), sample.visits.codes
        alone = is_determined(roots) & own_fits
        polynomials = np.empty((*roots.shape[:2], *everyone.geometry.shape))
        squared_dist, totals = np.empty(len(codes)), np.empty(len(alone))
        converged = True
        for group in filter(np.any, (alone, ~alone)):
            some = (
                everyone if group.all() else batch_subjects(sample, design.time, group)
            )
            if group is alone:
                fit = some.fit_each()
            else:
                fit = shrink_subjects(some, profiles[group], population, variances)
            polynomials[group], totals[group] = fit.polynomial, fit.total
            squared_dist[group[codes]] = fit.squared_dist
            converged &= bool(fit.converged.all())
        return cls.of(sample, polynomials, squared_dist, totals), converged

    def take(self, which: Array) -> "SubjectPolynomials":
        """Return the subjects at these positions."""
        return SubjectPolynomials(*(each[which] for each in vars(self).values()))

    def join(self, others: "SubjectPolynomials") -> "SubjectPolynomials":
        """Return these subjects followed by others."""
        _, *pairs = zip(vars(self).values(), vars(others).values(), strict=True)
        labels = self.labels.append(others.labels)
        return SubjectPolynomials(labels, *map(np.concatenate, pairs))
