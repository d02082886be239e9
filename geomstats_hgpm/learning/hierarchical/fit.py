"""A fitted hierarchical model, and what it predicts."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.columns import SIZE, LookUp
from geomstats_hgpm.data.observations import Observations
from geomstats_hgpm.data.sample import Sample, with_sizes
from geomstats_hgpm.data.visits import Visits, factorize, find_labels, read_times
from geomstats_hgpm.design.extrapolation import warn_if_outside
from geomstats_hgpm.design.span import TimeSpan
from geomstats_hgpm.learning.cohort_model import CohortFit
from geomstats_hgpm.learning.hierarchical.covariance import IsotropicCovariance
from geomstats_hgpm.learning.hierarchical.design import CohortDesign
from geomstats_hgpm.learning.hierarchical.mixed import (
    no_offsets,
    polynomials_of,
    shrink_subjects,
    sum_residuals,
)
from geomstats_hgpm.learning.hierarchical.population import Population, evaluate_rows
from geomstats_hgpm.learning.hierarchical.subjects import (
    KnownClusters,
    SubjectPolynomials,
    batch_subjects,
    is_determined,
)
from geomstats_hgpm.learning.hierarchical.trajectories import Trajectories


def warn_of_stop(method: str, variances: IsotropicCovariance | None = None) -> None:
    """Warn that a search stopped short, and say which."""
    message = (
        f"The {method} fit stopped short. Its polynomials may reach too far from the "
        "data: lower the degree, or keep the default origins."
    )
    if variances is not None and not variances.converged:
        message = (
            "The REML search for the variance components stopped short of its maximum. "
            "Lower the degree, or keep the default origins."
        )
    warnings.warn(message, ConvergenceWarning, stacklevel=5)


@saved_as("hierarchical fit")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class HierarchicalFit(CohortFit):
    """All that the hierarchical model learned, in the design's standardised terms."""

    method: str
    design: CohortDesign
    population: Population
    variances: IsotropicCovariance
    subjects: SubjectPolynomials
    covariates: pd.DataFrame
    """A row for each subject of the fitted cohort."""
    errors: Array
    """Each level's sum of squares: of eq. 2, of eq. 5, and of eq. 9 term by term."""
    size: "HierarchicalFit | None" = None
    """The fit of log centroid size, where that is modelled."""
    expected_size: "HierarchicalFit | None" = None
    """The same, where size is a visit covariate: it stands in for sizes not given."""
    span: TimeSpan | None = None
    """The times at which the data support the population, in shape and in size."""
    clusters: KnownClusters | None = None
    n_clusters: int = 0

    @property
    def coef(self) -> Array:
        """The ``β`` and ``γ`` at the base anchor, in the user's units."""
        scales = self.design.scales()[1:]
        return self.geometry.scale(1 / scales, self.population.vectors[1:])

    def coefficient_table(self) -> pd.DataFrame:
        """Tabulate the coefficients: their values in one dimension, else their norms."""
        geometry, index, base = self.geometry, self.design.index(), self.population.base
        if geometry.shape == (1,):
            return pd.DataFrame({"estimate": np.r_[base, self.coef[:, 0]]}, index)
        norms = np.linalg.norm(geometry.coordinates(self.coef, base), axis=-1)
        return pd.DataFrame({"norm": norms}, index[1:])

    def random_terms(self, rows: Sample | pd.DataFrame) -> Array:
        """Return what multiplies a subject's offsets in each row of a sample or table."""
        is_sample = isinstance(rows, Sample)
        times = rows.visits.times if is_sample else read_times(rows, self.columns.time)
        return np.column_stack([np.ones(len(times)), self.design.time(times)])

    def fixed_terms(self, rows: Sample | pd.DataFrame) -> Array:
        """Return what multiplies each population vector in each row of a sample or table."""
        if isinstance(rows, Sample):
            terms = self.design.visit_terms(rows.visits.times, rows.visit_covariates)
            profiles, codes = self.design.profiles(rows.covariates), rows.visits.codes
        else:
            found = self.look_up(rows, "population")
            terms, codes = self._visit_terms(found), found.codes
            profiles = self.design.profiles(found.covariates)
        return profiles.fixed_terms(codes, terms)

    def residual_sums(self, sample: Sample, terms: Array) -> tuple[Array, Array]:
        """Sum each subject's residuals from the population, carried to ``β_0``.

        Parameters
        ----------
        sample : Sample
        terms : ndarray, shape=[n_rows, n_terms]
            What to multiply each row's residual by.

        Returns
        -------
        sums : ndarray, shape=[n_subjects, n_terms, n_coordinates]
        squared_dist : ndarray, shape=[n_rows]
        """
        profiles = self.design.profiles(sample.covariates)
        squared_dist, sums = sum_residuals(
            batch_subjects(sample, self.design, terms),
            self.population,
            profiles,
            no_offsets(self.geometry, self.population.base, len(profiles), 1),
        )
        return sums[:, 1 + len(profiles.pairs) :], squared_dist

    def _visit_terms(self, rows: LookUp) -> Array:
        table = rows.visit_covariates
        if self.expected_size is not None and SIZE not in table.columns:
            table = table.assign(**{SIZE: self.expected_size._evaluate(rows)[:, 0]})
        return self.design.visit_terms(rows.times, table)

    def _typical(self, rows: LookUp) -> tuple[Array, Array]:
        """Return the polynomials of the rows of no known subject, and each row's."""
        profiles = self.design.profiles(rows.covariates)
        codes = rows.codes[~rows.is_known]
        if self.clusters is None or rows.clusters is None:
            return self.population.polynomials(self.geometry, profiles), codes
        labels = rows.clusters[~rows.is_known]
        keys = (1 + find_labels(self.clusters.labels, labels)) * len(profiles) + codes
        _, first, distinct = np.unique(keys, return_index=True, return_inverse=True)
        offsets = self.clusters.of(labels.iloc[first], 0.0)[0][:, None]
        profiles = profiles[codes[first]]
        return polynomials_of(
            self.geometry, self.population, profiles, offsets
        ), distinct

    def _polynomials(self, rows: LookUp) -> tuple[Array, Array]:
        """Return the polynomials that the rows follow, and which one each row does."""
        codes, is_known = rows.codes.copy(), rows.is_known
        used, codes[is_known] = np.unique(codes[is_known], return_inverse=True)
        known = self.subjects.polynomials[used]
        if is_known.all():
            return known, codes
        typical, position = self._typical(rows)
        codes[~is_known] = len(known) + position
        return np.concatenate([known, typical]), codes

    def _evaluate(self, rows: LookUp) -> Array:
        terms = self._visit_terms(rows)
        return evaluate_rows(self.geometry, *self._polynomials(rows), terms)

    def _checked(self, rows: LookUp) -> LookUp:
        """Warn of covariates outside the convex hull of the observed ones, and of times."""
        if self.span is not None:
            self.span.warn_if_beyond(rows.times[~rows.is_known])
        if len(rows.covariates):
            encode, observed = self.design.encode, self.covariates
            seen = encode(observed) if len(observed) else np.empty(0)
            warn_if_outside(seen, encode(rows.covariates), rows.covariates)
        visit, table = self.design.visit, rows.visit_covariates
        if visit is not None and len(table.columns):
            warn_if_outside(np.empty(0), visit.encode_given(table), table)
        return rows

    def evaluate(self, X: pd.DataFrame, level: str) -> Array:
        """Return each row's point of the space, without its size."""
        return self._evaluate(self._checked(self.look_up(X, level)))

    def predict(self, X: pd.DataFrame, level: str) -> Array:
        """Return each row's point, at its size where that is modelled."""
        rows = self._checked(self.look_up(X, level))
        points = self._evaluate(rows)
        if self.size is None:
            return points
        if self.expected_size is not None and SIZE in rows.visit_covariates.columns:
            return self.geometry.scale(
                np.exp(rows.visit_covariates[SIZE].to_numpy(float)), points
            )
        points *= np.exp(self.size._evaluate(rows))[..., None]
        return points

    def _with_sizes(self, table: pd.DataFrame, seen: Observations) -> pd.DataFrame:
        return table if self.expected_size is None else with_sizes(table, seen)

    def squared_dist(self, X: pd.DataFrame, seen: Observations, level: str) -> Array:
        """Return each row's squared distance to its prediction."""
        rows = self.look_up(X, level)
        polynomials, codes = self._polynomials(rows)
        # Many rows can follow one polynomial, so they are taken some at a time.
        pieces = pd.Series(codes).groupby(codes).cumcount().to_numpy() // 256
        owners, groups = np.unique(
            pieces * len(polynomials) + codes, return_inverse=True
        )
        table = self._with_sizes(rows.visit_covariates, seen)
        terms = self.design.visit_terms(rows.times, table)
        trajectories = Trajectories.group(
            seen.geometry, groups, rows.times, terms, seen.loader, seen.n_jobs
        )
        return trajectories.squared_dist(polynomials[owners % len(polynomials)])

    def personalize(self, sample: Sample) -> "HierarchicalFit":
        """Fit a sample's subjects as the cohort's were, and add them.

        After a two-stage fit, those with enough visits get eq. 2. The others are shrunk.
        """
        visits, trajectories = sample.visits, batch_subjects(sample, self.design)
        profiles = self.design.profiles(sample.covariates)
        expected = no_offsets(
            self.geometry, self.population.base, len(profiles), self.design.n_offsets
        )
        variances, clusters = self.variances, self.clusters
        if clusters is not None:
            anchors, doubt = clusters.of(visits.unit_labels, variances.cluster)
            expected[:, 0] = anchors[trajectories.clusters]
            variances = replace(variances, cluster=doubt)

        alone = is_determined(trajectories.roots()) & (self.method == "two-stage")
        polynomials = np.empty((len(alone), *self.subjects.polynomials.shape[1:]))
        squared_dist, totals = np.empty(len(visits.codes)), np.empty(len(alone))
        for group in filter(np.any, (alone, ~alone)):
            some = trajectories.take(group)
            if group is alone:
                fit = some.fit_each()
            else:
                fit, projected = shrink_subjects(
                    some, profiles[group], self.population, variances, expected[group]
                )
            polynomials[group], totals[group] = fit.polynomial, fit.total
            squared_dist[group[visits.codes]] = fit.squared_dist
            if not fit.converged.all():
                warn_of_stop(self.method)
        if clusters is not None:
            found = KnownClusters(
                visits.unit_labels, *variances.cluster_anchors(projected)
            )
            is_new = find_labels(clusters.labels, found.labels) < 0
            clusters = clusters.updated(found.take(np.flatnonzero(is_new)))
        subjects = SubjectPolynomials.of(sample, polynomials, squared_dist, totals)
        fit = replace(self, subjects=self.subjects.updated(subjects), clusters=clusters)
        return fit._with_size_fit(lambda size: size.personalize(sample.of_sizes()))

    def _with_size_fit(
        self, change: Callable[["HierarchicalFit"], "HierarchicalFit"]
    ) -> "HierarchicalFit":
        """Change the fit of log size, in whichever roles it has."""
        if (size := self.size or self.expected_size) is None:
            return self
        size = change(size)
        return replace(
            self, size=self.size and size, expected_size=self.expected_size and size
        )

    def _draw(
        self, visits: Visits, covariates: pd.DataFrame, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Draw each subject's offsets and each row's noise, whatever their order."""
        geometry, base = self.geometry, self.population.base
        rank = visits.rank_subjects(self.design.encode(covariates))
        units = np.arange(len(rank))
        if visits.clusters is not None:
            units = pd.factorize(factorize(visits.clusters)[0][rank.argsort()])[0]

        def directions(shape: tuple[int, ...]) -> Array:
            return geometry.coordinates(geometry.random_tangent(base, shape, rng), base)

        offsets, noise = self.variances.draw(directions, rng, units, len(visits.codes))
        noise = geometry.from_coordinates(noise[visits.rank_rows(rank)], base)
        return offsets[rank], noise

    def sample(self, X: pd.DataFrame, rng: np.random.Generator) -> Array:
        """Draw normal offsets and noise, with the fitted covariance."""
        geometry, base = self.geometry, self.population.base
        visits, covariates = self.columns.read(X)
        offsets, noise = self._draw(visits, covariates, rng)
        table, size = visits.covariates, self.size or self.expected_size
        if self.expected_size is not None and SIZE in table.columns:
            log_sizes = table[SIZE].to_numpy(float)
        elif size is not None:
            log_sizes = size.sample(X, rng)[:, 0]
            if self.expected_size is not None:
                table = table.assign(**{SIZE: log_sizes})

        profiles = self.design.profiles(covariates)
        polynomials = polynomials_of(geometry, self.population, profiles, offsets)
        terms = self.design.visit_terms(visits.times, table)
        points = evaluate_rows(geometry, polynomials, visits.codes, terms)
        noise = geometry.parallel_transport(noise, base, end_point=points)
        points = geometry.exp(noise, points)
        return (
            points if self.size is None else geometry.scale(np.exp(log_sizes), points)
        )

    def without_subjects(self) -> "HierarchicalFit":
        """Return the population alone."""
        fit = replace(
            super().without_subjects(),
            covariates=self.covariates.take([]),
            clusters=self.clusters and self.clusters.take(np.arange(0)),
        )
        return fit._with_size_fit(HierarchicalFit.without_subjects)
