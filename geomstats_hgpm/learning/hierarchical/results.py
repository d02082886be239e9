"""What a fitted hierarchical model reports, in the user's units."""

import numpy as np
import pandas as pd

from geomstats_hgpm._text import enumerate_some, quote
from geomstats_hgpm._typing import Array
from geomstats_hgpm.learning.hierarchical.fit import HierarchicalFit
from geomstats_hgpm.summary import Summary


def _errors(fit: HierarchicalFit) -> pd.Series:
    time = fit.design.time
    errors = fit.errors / np.r_[1.0, 1.0, time.scales**2]
    return pd.Series(errors, ["subject", "anchor", *time.names], name="error")


def _covariance(fit: HierarchicalFit) -> pd.DataFrame:
    time = fit.design.time
    scales, names = np.r_[1.0, time.scales], ["anchor", *time.names]
    covariance = fit.variances.covariance / np.outer(scales, scales)
    return pd.DataFrame(covariance, names, names)


class HierarchicalResults:
    """The fitted attributes of the estimator, each a view of its fit."""

    fit_: HierarchicalFit

    @property
    def method_(self) -> str:
        """The method that was used: "two-stage" or "mixed"."""
        return self.fit_.method

    @property
    def covariates_(self) -> pd.DataFrame:
        """The covariates of each subject of the fitted cohort."""
        return self.fit_.covariates

    @property
    def intercept_(self) -> Array:
        """The base anchor ``β_0``, ``[*space.shape]``."""
        return self.fit_.population.base

    @property
    def coef_(self) -> Array:
        """All the ``β`` and ``γ`` at ``intercept_``, in the order of `term_names_`."""
        return self.fit_.coef

    @property
    def term_names_(self) -> pd.MultiIndex:
        """For each of `coef_`, its part (anchor, time or visit covariate) and its term."""
        return self.fit_.design.index()[1:]

    @property
    def anchor_coef_(self) -> Array:
        """The ``β`` of eq. 4, ``[n_terms, *space.shape]``."""
        return self.coef_[: self.fit_.population.n_anchor_terms]

    @property
    def tangent_coef_(self) -> Array:
        """The ``γ`` of eq. 7, ``[n_time_terms, 1 + n_terms, *space.shape]``.

        A slope that the visits cannot identify is NaN.
        """
        design = self.fit_.design
        wanted = [design.time.names, ["1", *design.tangent.names]]
        found = self.term_names_.get_indexer(pd.MultiIndex.from_product(wanted))
        coef = np.concatenate([self.coef_, np.nan * self.intercept_[None]])
        return coef[found].reshape(*map(len, wanted), *self.intercept_.shape)

    @property
    def time_origin_(self) -> float:
        """The time from which the terms in time count."""
        return self.fit_.design.time.origin

    @property
    def time_span_(self) -> tuple[float, float] | None:
        """The first and last time at which the data support the population's curve."""
        span = self.fit_.span
        return None if span is None else (span.start, span.end)

    @property
    def subject_intercepts_(self) -> Array:
        """Each subject's anchor ``a_k`` (eq. 1), ``[n_subjects, *space.shape]``."""
        return self.fit_.subjects.polynomials[:, 0]

    @property
    def subject_coefs_(self) -> Array:
        """Each subject's ``b_kp`` (eq. 1), ``[n_subjects, n_time_terms, *space.shape]``."""
        fit = self.fit_
        in_time = fit.subjects.polynomials[:, 1 : fit.design.n_offsets]
        return fit.geometry.scale(1 / fit.design.time.scales, in_time)

    @property
    def subject_scores_(self) -> pd.Series:
        """Each subject's R² (eq. 10 to 12); NaN for a subject with one visit."""
        subjects = self.fit_.subjects
        return pd.Series(subjects.r_squared, subjects.labels, name="r_squared")

    @property
    def errors_(self) -> pd.Series:
        """Each level's sum of squares: of eq. 2, of eq. 5, and of eq. 9 term by term."""
        return _errors(self.fit_)

    @property
    def noise_std_(self) -> float:
        """The SD of the noise, in each direction of the tangent space."""
        return float(np.sqrt(self.fit_.variances.noise))

    @property
    def random_effects_covariance_(self) -> pd.DataFrame:
        """The covariance ``Σ`` of a subject's anchor and coefficients, in each direction."""
        return _covariance(self.fit_)

    @property
    def cluster_std_(self) -> float:
        """The SD of a cluster's anchor, in each direction; 0 without clusters."""
        return float(np.sqrt(self.fit_.variances.cluster))


def unidentified_slopes(fit: HierarchicalFit) -> str:
    """Say which covariates' effects on change were left out of a fit."""
    names = enumerate_some(map(quote, fit.design.unidentified), limit=10)
    return (
        f"The slope of {names} is not identified: some of its groups are seen at too few "
        "times. They are taken to change as the others do."
    )


def summarize(fit: HierarchicalFit, time_basis: str) -> Summary:
    """Gather the facts and tables that describe a fit."""
    shape, subjects, design = fit.population.base.shape, fit.subjects, fit.design
    facts = {
        "Space": f"{type(fit.space).__name__}, points of shape {shape}",
        "Method": fit.method,
        "Subjects": fit.n_subjects,
        "Observations": fit.n_visits,
        "Time basis": f"{time_basis}, from time {fit.design.time.origin:.6g}",
        "Covariates": ", ".join(map(str, fit.design.names)) or "none",
    }
    if len(fit.excluded):
        facts["Visits left out"] = len(fit.excluded)
    if fit.huber_radius is not None:
        facts["Loss"] = f"Huber's, linear beyond a distance of {fit.huber_radius:.4g}"
    if fit.y_columns:
        facts["Scores"] = enumerate_some(map(str, fit.y_columns), limit=12)
    if fit.columns.time is None:
        facts["Time basis"] = "none, as the study is cross-sectional"
    if products := [
        each.label + ":time" * each.with_time for each in design.interactions
    ]:
        facts["Interactions"] = ", ".join(products)
    if design.visit_names:
        facts["Visit covariates"] = ", ".join(map(str, design.visit_names))
    if fit.n_clusters:
        facts["Clusters"] = f"{fit.n_clusters}, by {fit.columns.cluster}"
    facts["Converged"] = f"{'yes' if fit.converged else 'no'}, in {fit.n_iter} steps"
    if (seen_twice := ~np.isnan(subjects.r_squared)).any():
        scores = subjects.r_squared[seen_twice]
        pooled = np.average(scores, weights=subjects.totals[seen_twice] + 1e-300)
        facts["R² of a subject"] = (
            f"median {np.median(scores):.4f}, {scores.min():.4f} to {scores.max():.4f}"
        )
        facts["R² of all, within subjects"] = f"{pooled:.4f}"
    levels = _errors(fit).to_frame("sum of squares")
    variances = np.r_[fit.variances.noise, np.diag(_covariance(fit))]
    levels["SD in each direction"] = np.sqrt(variances)
    notes = [unidentified_slopes(fit)] if design.dropped else []
    if fit.span and fit.span.note:
        notes.append(fit.span.note)
    if fit.method == "mixed" and fit.n_visits == fit.n_subjects:
        levels = levels[:1]
        notes.append(
            "Each subject is seen once, so its own variation counts as residual."
        )
    if fit.n_clusters:
        levels.loc["cluster"] = np.nan, np.sqrt(fit.variances.cluster)
    tables = {"Coefficients": fit.coefficient_table(), "Residuals by level": levels}
    if fit.size is not None:
        tables["Log centroid size"] = fit.size.coefficient_table()
    tables |= fit.screening_tables()
    tables = {name: table for name, table in tables.items() if len(table)}
    return Summary(
        "Hierarchical geodesic polynomial model", facts, tables, tuple(notes)
    )
