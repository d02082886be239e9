"""A fitted hierarchical model, and what it predicts."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.columns import LookUp
from geomstats_hgpm.data.observations import Observations
from geomstats_hgpm.data.sample import Sample
from geomstats_hgpm.data.visits import read_times
from geomstats_hgpm.design.extrapolation import warn_if_outside
from geomstats_hgpm.learning.cohort_model import CohortFit
from geomstats_hgpm.learning.hierarchical.covariance import Variances
from geomstats_hgpm.learning.hierarchical.design import CohortDesign
from geomstats_hgpm.learning.hierarchical.population import Population, evaluate_rows
from geomstats_hgpm.learning.hierarchical.subjects import SubjectPolynomials
from geomstats_hgpm.learning.hierarchical.trajectories import Trajectories


def warn_of_stop(method: str, variances: Variances | None = None) -> None:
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
    variances: Variances
    subjects: SubjectPolynomials
    covariates: pd.DataFrame
    """A row for each subject of the fitted cohort."""
    errors: Array
    """Each level's sum of squares: of eq. 2, of eq. 5, and of eq. 9 term by term."""
    size: "HierarchicalFit | None" = None
    """The fit of log centroid size, where that is modelled."""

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
        terms = self.random_terms(rows)
        if isinstance(rows, Sample):
            covariates, codes = rows.covariates, rows.visits.codes
        else:
            found = self.look_up(rows, "population")
            covariates, codes = found.covariates, found.codes
        loadings = self.design.profiles(covariates).loadings(terms.shape[1] - 1)
        return np.einsum("nq,nqp->np", terms, loadings[codes])

    def _polynomials(self, rows: LookUp) -> tuple[Array, Array]:
        """Return the polynomials that the rows follow, and which one each row does."""
        codes, is_known = rows.codes.copy(), rows.is_known
        used, codes[is_known] = np.unique(codes[is_known], return_inverse=True)
        known = self.subjects.polynomials[used]
        if is_known.all():
            return known, codes
        codes[~is_known] += len(known)
        profiles = self.design.profiles(rows.covariates)
        typical = self.population.polynomials(self.geometry, profiles)
        return np.concatenate([known, typical]), codes

    def _evaluate(self, rows: LookUp) -> Array:
        terms = self.design.time(rows.times)
        return evaluate_rows(self.geometry, *self._polynomials(rows), terms)

    def _checked(self, rows: LookUp) -> LookUp:
        """Warn of covariates outside the convex hull of the observed ones."""
        if len(rows.covariates):
            encode, observed = self.design.encode, self.covariates
            seen = encode(observed) if len(observed) else np.empty(0)
            warn_if_outside(seen, encode(rows.covariates), rows.covariates)
        return rows

    def evaluate(self, X: pd.DataFrame, level: str) -> Array:
        """Return each row's point of the space, without its size."""
        return self._evaluate(self._checked(self.look_up(X, level)))

    def predict(self, X: pd.DataFrame, level: str) -> Array:
        """Return each row's point, at its size where that is modelled."""
        rows = self._checked(self.look_up(X, level))
        points = self._evaluate(rows)
        if self.size is not None:
            points *= np.exp(self.size._evaluate(rows))[..., None]
        return points

    def squared_dist(self, X: pd.DataFrame, seen: Observations, level: str) -> Array:
        """Return each row's squared distance to its prediction."""
        rows = self.look_up(X, level)
        polynomials, codes = self._polynomials(rows)
        # Many rows can follow one polynomial, so they are taken some at a time.
        pieces = pd.Series(codes).groupby(codes).cumcount().to_numpy() // 256
        owners, groups = np.unique(
            pieces * len(polynomials) + codes, return_inverse=True
        )
        terms = self.design.time(rows.times)
        trajectories = Trajectories.group(
            seen.geometry, groups, rows.times, terms, seen.loader, seen.n_jobs
        )
        return trajectories.squared_dist(polynomials[owners % len(polynomials)])

    def personalize(self, sample: Sample) -> "HierarchicalFit":
        """Fit a sample's subjects as the cohort's were, and add them."""
        subjects, converged = SubjectPolynomials.fit(
            sample,
            self.design,
            self.population,
            self.variances,
            own_fits=self.method == "two-stage",
        )
        if not converged:
            warn_of_stop(self.method)
        size = self.size and self.size.personalize(sample.of_sizes())
        return replace(self, subjects=self.subjects.updated(subjects), size=size)

    def sample(self, X: pd.DataFrame, rng: np.random.Generator) -> Array:
        """Draw normal, isotropic offsets and noise, with the fitted variances."""
        geometry, base = self.geometry, self.population.base
        visits, covariates = self.columns.read(X)
        rank = visits.rank_subjects(self.design.encode(covariates))
        root, deviation = self.variances.root, np.sqrt(self.variances.noise)

        draws = geometry.random_tangent(base, (len(rank), len(root)), rng)[rank]
        offsets = np.einsum("pq,nq...->np...", root, draws)
        polynomials = self.population.polynomials(
            geometry, self.design.profiles(covariates), offsets
        )
        terms = self.design.time(visits.times)
        points = evaluate_rows(geometry, polynomials, visits.codes, terms)
        noise = geometry.random_tangent(base, (len(X),), rng)[visits.rank_rows(rank)]
        noise = geometry.parallel_transport(deviation * noise, base, end_point=points)
        points = geometry.exp(noise, points)
        if self.size is not None:
            points *= np.exp(self.size.sample(X, rng))[..., None]
        return points

    def without_subjects(self) -> "HierarchicalFit":
        """Return the population alone."""
        return replace(
            super().without_subjects(),
            covariates=self.covariates.take([]),
            size=self.size and self.size.without_subjects(),
        )
