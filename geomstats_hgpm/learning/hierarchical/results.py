"""What a fitted hierarchical model reports, in the user's units."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.dispatch import geometry_of
from geomstats_hgpm.learning.hierarchical.covariance import Variances
from geomstats_hgpm.learning.hierarchical.design import CohortDesign
from geomstats_hgpm.learning.hierarchical.population import Population
from geomstats_hgpm.learning.hierarchical.subjects import Subjects
from geomstats_hgpm.summary import Summary


class HierarchicalResults:
    """Views of the state that `HierarchicalGeodesicPolynomialModel.fit` stores."""

    space: Any
    time_basis: str
    method_: str
    converged_: bool
    n_iter_: int
    size_model_: Any
    suspect_shapes_: pd.DataFrame
    covariates_: pd.DataFrame
    _design: CohortDesign
    _population: Population
    _variances: Variances
    _subjects: Subjects
    _errors: Array

    @property
    def intercept_(self) -> Array:
        """The base anchor ``β_0``, ``[*space.shape]``."""
        return self._population.base

    @property
    def coef_(self) -> Array:
        """All the ``β`` and ``γ`` at ``intercept_``, in the order of `term_names_`."""
        scales = self._design.scales()[1:]
        return geometry_of(self.space).scale(1 / scales, self._population.vectors[1:])

    @property
    def term_names_(self) -> pd.MultiIndex:
        """For each of `coef_`, its part (the anchor or a term in time) and its term."""
        return self._design.index()[1:]

    @property
    def anchor_coef_(self) -> Array:
        """The ``β`` of eq. 4, ``[n_terms, *space.shape]``."""
        return self.coef_[: self._population.n_anchor_terms]

    @property
    def tangent_coef_(self) -> Array:
        """The ``γ`` of eq. 7, ``[n_time_terms, 1 + n_terms, *space.shape]``."""
        shape = (-1, 1 + len(self._design.tangent.names), *self.intercept_.shape)
        return self.coef_[self._population.n_anchor_terms :].reshape(shape)

    @property
    def time_origin_(self) -> float:
        """The time from which the terms in time count."""
        return self._design.time.origin

    @property
    def subjects_(self) -> pd.Index:
        """The known subjects, in the order of the arrays by subject."""
        return self._subjects.table.index

    @property
    def subject_intercepts_(self) -> Array:
        """Each subject's anchor ``a_k`` (eq. 1), ``[n_subjects, *space.shape]``."""
        return self._subjects.polynomials[:, 0]

    @property
    def subject_coefs_(self) -> Array:
        """Each subject's ``b_kp`` (eq. 1), ``[n_subjects, n_time_terms, *space.shape]``."""
        scales = self._design.time.scales
        return geometry_of(self.space).scale(
            1 / scales, self._subjects.polynomials[:, 1:]
        )

    @property
    def subject_scores_(self) -> pd.Series:
        """Each subject's R² (eq. 10 to 12); NaN for a subject with one visit."""
        return self._subjects.table["r_squared"]

    @property
    def errors_(self) -> pd.Series:
        """Each level's sum of squares: of eq. 2, of eq. 5, and of eq. 9 term by term."""
        time = self._design.time
        errors = self._errors / np.r_[1.0, 1.0, time.scales**2]
        return pd.Series(errors, ["subject", "anchor", *time.names], name="error")

    @property
    def noise_std_(self) -> float:
        """The SD of the noise, in each direction of the tangent space."""
        return float(np.sqrt(self._variances.noise))

    @property
    def random_effects_covariance_(self) -> pd.DataFrame:
        """The covariance ``Σ`` of a subject's anchor and coefficients, in each direction."""
        scales, names = np.r_[1.0, self._design.time.scales], self.errors_.index[1:]
        covariance = self._variances.covariance / np.outer(scales, scales)
        return pd.DataFrame(covariance, names, names)

    def _coefficient_table(self) -> pd.DataFrame:
        geometry, index = geometry_of(self.space), self._design.index()
        if geometry.shape == (1,):
            return pd.DataFrame(
                {"estimate": np.r_[self.intercept_, self.coef_[:, 0]]}, index
            )
        norms = np.linalg.norm(
            geometry.coordinates(self.coef_, self.intercept_), axis=-1
        )
        return pd.DataFrame({"norm": norms}, index[1:])

    def summary(self) -> Summary:
        """Describe the fit, as an object that prints as text or HTML."""
        check_is_fitted(self, "method_")
        subjects = self._subjects.table
        facts = {
            "Space": f"{type(self.space).__name__}, points of shape {self.intercept_.shape}",
            "Method": self.method_,
            "Subjects": len(subjects),
            "Observations": int(subjects["n_visits"].sum()),
            "Time basis": f"{self.time_basis}, from time {self.time_origin_:.6g}",
            "Covariates": ", ".join(map(str, self._design.names)) or "none",
            "Converged": f"{'yes' if self.converged_ else 'no'}, in {self.n_iter_} steps",
        }
        if len(scores := self.subject_scores_.dropna()):
            spread = f"median {scores.median():.4f}, {scores.min():.4f} to {scores.max():.4f}"
            facts["R² of a subject"] = spread
            seen_twice = subjects.loc[scores.index]
            pooled = np.average(scores, weights=seen_twice["total"] + 1e-300)
            facts["R² of all, within subjects"] = f"{pooled:.4f}"
        deviations = np.sqrt(np.diag(self.random_effects_covariance_))
        levels = self.errors_.to_frame("sum of squares")
        levels["SD a direction"] = np.r_[self.noise_std_, deviations]
        tables = {
            "Coefficients": self._coefficient_table(),
            "Residuals by level": levels,
        }
        if self.size_model_ is not None:
            tables["Log centroid size"] = self.size_model_._coefficient_table()
        if len(self.suspect_shapes_):
            tables["Suspect shapes"] = self.suspect_shapes_
        tables = {name: table for name, table in tables.items() if len(table)}
        return Summary("Hierarchical geodesic polynomial model", facts, tables)
