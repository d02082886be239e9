"""The subjects that a hierarchical model knows."""

from dataclasses import dataclass, fields, replace
from typing import TypeVar

import numpy as np
import pandas as pd

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.sample import Sample
from geomstats_hgpm.data.subjects import KnownSubjects
from geomstats_hgpm.data.visits import Visits, factorize, find_labels
from geomstats_hgpm.learning.hierarchical.covariance import ProjectedResiduals
from geomstats_hgpm.learning.hierarchical.design import CohortDesign
from geomstats_hgpm.learning.hierarchical.population import Profiles
from geomstats_hgpm.learning.hierarchical.trajectories import Trajectories
from geomstats_hgpm.learning.scoring import explained

Labelled = TypeVar("Labelled", bound="LabelledArrays")


def is_determined(roots: Array) -> Array:
    """Tell which subjects have enough distinct times for a fit of their own."""
    return roots.any(axis=2).all(axis=1)


def batch_subjects(
    sample: Sample, design: CohortDesign, more_terms: Array = None
) -> Trajectories:
    """Batch a sample's subjects for the solvers, with any terms after the design's."""
    visits, seen = sample.visits, sample.observations
    terms = design.visit_terms(visits.times, sample.visit_covariates)
    if more_terms is not None:
        terms = np.hstack([terms, more_terms])
    trajectories = Trajectories.group(
        seen.geometry, visits.codes, visits.times, terms, seen.loader, seen.n_jobs
    )
    if visits.clusters is None:
        return trajectories
    return replace(trajectories, clusters=factorize(visits.clusters)[0])


@dataclass(frozen=True)
class LabelledArrays(KnownSubjects):
    """Arrays with an entry for each label."""

    labels: pd.Index

    def _arrays(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)[1:]]

    def take(self: Labelled, which: Array) -> Labelled:
        """Return the entries at these positions."""
        return type(self)(self.labels[which], *(each[which] for each in self._arrays()))

    def join(self: Labelled, others: Labelled) -> Labelled:
        """Return these entries followed by others."""
        pairs = zip(self._arrays(), others._arrays(), strict=True)
        return type(self)(
            self.labels.append(others.labels), *map(np.concatenate, pairs)
        )


@saved_as("hierarchical clusters")
@dataclass(frozen=True)
class KnownClusters(LabelledArrays):
    """The offset of the anchor that each cluster's subjects share."""

    anchors: Array
    """Its posterior mean, as coordinates at ``β_0``."""
    variances: Array
    """Its posterior variance in each direction."""

    def of(self, labels: pd.Index | pd.Series, variance: float) -> tuple[Array, Array]:
        """Return these clusters' means and variances; a new one has 0 and ``variance``."""
        codes = find_labels(self.labels, labels)
        anchors = np.vstack([self.anchors, np.zeros(self.anchors.shape[1])])
        return anchors[codes], np.append(self.variances, variance)[codes]


@saved_as("hierarchical subjects")
@dataclass(frozen=True)
class SubjectPolynomials(LabelledArrays):
    """Each subject's polynomial, and how well it fits."""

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


@saved_as("hierarchical histories")
@dataclass(frozen=True)
class Histories(LabelledArrays):
    """What each subject's visits say of its offsets, under any covariance."""

    roots: Array
    response: Array
    """As in `ProjectedResiduals`."""
    first: Array
    last: Array
    """The times of the first and the last visit."""
    cluster_anchors: Array
    """The prior mean of the anchor's offset; one zero in a study without clusters."""
    path: Array
    tangent: Array
    """The terms of the subject's covariates, as in `Profiles`."""

    @classmethod
    def of(
        cls,
        visits: Visits,
        projected: ProjectedResiduals,
        profiles: Profiles,
        cluster_anchors: Array = None,
    ) -> "Histories":
        """Gather the results of a fit."""
        if cluster_anchors is None:
            cluster_anchors = np.zeros((len(visits.labels), 1))
        first, last = np.full((2, len(visits.labels)), [[np.inf], [-np.inf]])
        np.minimum.at(first, visits.codes, visits.times)
        np.maximum.at(last, visits.codes, visits.times)
        roots, response = projected.roots, projected.response
        return cls(
            visits.labels,
            roots,
            response,
            first,
            last,
            cluster_anchors,
            profiles.path,
            profiles.tangent,
        )

    def profiles(self, design: CohortDesign) -> Profiles:
        """Return the terms of the subjects' covariates."""
        return Profiles(self.path, self.tangent, design.pairs())

    def projected(self, dim: int, about_clusters: bool) -> ProjectedResiduals:
        """Return the responses about the population, or about each subject's cluster."""
        response = self.response
        if about_clusters:
            response = response - self.roots[..., :1] * self.cluster_anchors[:, None]
        return ProjectedResiduals(self.roots, response, 0.0, 0, dim)

    def horizons(self, codes: Array, times: Array) -> Array:
        """Return how far times lie outside the follow-up of these subjects."""
        return np.maximum(self.first[codes] - times, times - self.last[codes]).clip(0)
