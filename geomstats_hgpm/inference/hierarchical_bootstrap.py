"""Intervals and bands of the hierarchical model, by a wild bootstrap at ``β_0``."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from geomstats_hgpm._text import quote
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.visits import read_times
from geomstats_hgpm.inference.bands import Band, common_times
from geomstats_hgpm.inference.kenward_roger import weight_error
from geomstats_hgpm.inference.linear import Linearized
from geomstats_hgpm.inference.resampling import Resampling, check_units, unit_name
from geomstats_hgpm.inference.results import Reported
from geomstats_hgpm.inference.sandwich import EXACT_FIT
from geomstats_hgpm.inference.wild_bootstrap import WildBootstrap
from geomstats_hgpm.learning.hierarchical.model import (
    HierarchicalGeodesicPolynomialModel,
)
from geomstats_hgpm.summary import Summary


def bootstrap_hierarchy(
    model: HierarchicalGeodesicPolynomialModel,
    points: Linearized,
    size: Linearized | None,
    draws: Resampling,
) -> "HierarchicalBootstrap":
    """Bootstrap a model's linearised fit, and that of its sizes."""
    visits, model = points.sample.visits, model.with_fit(points.fit)
    check_units(visits, "bootstrap")
    fit, to_vectors, _ = points.least_squares()
    if fit.leverage.max() > 1 - EXACT_FIT:
        raise ValueError(
            f"The {unit_name(visits)} {quote(points.labels[fit.leverage.argmax()])} alone "
            "determines a term, so the data cannot show its error. Merge rare "
            "categories, or use fewer terms."
        )
    of_size = None
    if size is not None and model.size_model_ is not None:
        of_size = bootstrap_hierarchy(model.size_model_, size, None, draws)
    added, known = weight_error(
        points.projected, points.fixed, points.fit.variances.factor
    )
    # The two-stage method's weights are not estimated.
    added *= points.fit.method != "two-stage"
    to_basis = np.linalg.inv(to_vectors)
    errors = (to_basis @ added @ to_basis.T, to_basis @ known @ to_basis.T)
    wild = WildBootstrap.of(fit, errors, draws)
    return HierarchicalBootstrap(model, of_size, wild, to_vectors, unit_name(visits))


@dataclass(frozen=True, repr=False, eq=False)
class HierarchicalBootstrap(Reported):
    """Bootstrap draws of a hierarchical model's population.

    Attributes
    ----------
    model : HierarchicalGeodesicPolynomialModel
        The fit to all the subjects.
    size : HierarchicalBootstrap or None
        The same for log centroid size, where it is modelled.
    """

    model: HierarchicalGeodesicPolynomialModel
    size: "HierarchicalBootstrap | None"
    _wild: WildBootstrap
    _to_vectors: Array
    _unit_name: str

    @property
    def _coefficients(self) -> Array:
        """The population's vectors in the user's units, as linear functions."""
        return self._to_vectors / self.model.fit_.design.scales()[:, None]

    def _direction(self, points: Array) -> Array:
        """Return the positive tangent vector of length 1, in one dimension."""
        ones, geometry = np.ones_like(points), self.model.fit_.geometry
        return geometry.inner_product(ones, ones, points)[..., None] ** -0.5

    def _times(self, X: pd.DataFrame) -> Array:
        return read_times(X, self.model.fit_.columns.time)

    def _radius(self, terms: Array, confidence: float) -> Array:
        return self._wild.radii(terms @ self._to_vectors, confidence, simultaneous=True)

    def to_frame(self, confidence: float = 0.95) -> pd.DataFrame:
        """Tabulate each coefficient's standard error and confidence region.

        Parameters
        ----------
        confidence : float

        Returns
        -------
        table : DataFrame
            In one dimension the region runs from ``lower`` to ``upper``. In more it is
            the ball of ``radius`` about the coefficient, which excludes zero if
            ``norm`` is the greater.
        """
        fit, functions = self.model.fit_, self._coefficients
        table, errors = fit.coefficient_table(), self._wild.standard_errors(functions)
        radii = self._wild.radii(functions, confidence, simultaneous=False)
        if "norm" in table:
            return table.assign(std_error=errors[1:], radius=radii[1:])
        unit, estimate = self._direction(fit.population.base), table["estimate"]
        lower, upper = estimate - unit * radii, estimate + unit * radii
        return table.assign(std_error=unit * errors, lower=lower, upper=upper)

    def coef_interval(self, confidence: float = 0.95) -> tuple[Array, Array]:
        """Bound each entry of ``model.coef_``, one by one.

        Parameters
        ----------
        confidence : float

        Returns
        -------
        lower, upper : ndarray
            Shaped like ``coef_``.
        """
        fit, residuals = self.model.fit_, self._wild.fit.residuals
        entries = fit.geometry.from_coordinates(residuals, fit.population.base)
        entries = entries.reshape(*residuals.shape[:2], -1)
        radius = self._wild.entry_radii(self._coefficients[1:], entries, confidence)
        radius = radius.reshape(fit.coef.shape)
        return fit.coef - radius, fit.coef + radius

    def band(self, X: pd.DataFrame, confidence: float = 0.95) -> Band:
        """Bound the population trajectory at all the rows of a table at once.

        Parameters
        ----------
        X : DataFrame
            With the time and the covariates.
        confidence : float

        Returns
        -------
        band : Band
            Shapes have unit size; the band of log size is ``size.band(X)``.
        """
        fit = self.model.fit_
        points, geometry = fit.evaluate(X, "population"), fit.geometry
        radius, bounds = self._radius(fit.fixed_terms(X), confidence), []
        if geometry.shape == (1,):
            reach = radius[:, None] * self._direction(points)
            bounds = [geometry.exp(-reach, points), geometry.exp(reach, points)]
        return Band(self._times(X), points, confidence, radius, *bounds)

    def contrast(
        self, X_a: pd.DataFrame, X_b: pd.DataFrame, confidence: float = 0.95
    ) -> Band:
        """Bound the first trajectory less the second, at all the rows at once.

        Parameters
        ----------
        X_a, X_b : DataFrame
            With the same times, and each its own covariates.
        confidence : float

        Returns
        -------
        band : Band
            Of tangent vectors at ``β_0``.
        """
        fit, times = self.model.fit_, common_times(self._times(X_a), self._times(X_b))
        geometry, base = fit.geometry, fit.population.base
        terms = fit.fixed_terms(X_a) - fit.fixed_terms(X_b)
        vectors = np.tensordot(terms[:, 1:], fit.population.vectors[1:], axes=1)
        radius = self._radius(terms, confidence)
        distance = np.linalg.norm(geometry.coordinates(vectors, base), axis=1)
        lower = upper = None
        if geometry.shape == (1,):
            reach = radius[:, None] * self._direction(base)
            lower, upper = vectors - reach, vectors + reach
        return Band(times, vectors, confidence, radius, lower, upper, distance)

    def summary(self) -> Summary:
        """Describe the result.

        Returns
        -------
        summary : Summary
        """
        tables = {"Coefficients, with 95% regions": self.to_frame()}
        if self.size is not None:
            tables["Log centroid size"] = self.size.to_frame()
        facts = {"Resamples": len(self._wild.grams)}
        return Summary(f"Bootstrap over {self._unit_name}s", facts, tables)
