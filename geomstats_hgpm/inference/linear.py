"""A fitted hierarchical model, as a linear model of whole subjects at ``β_0``.

Each subject gives a few rows, whitened so that their errors are uncorrelated and of one
size. Permutations and bootstrap draws then need no subject to be fitted again.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.dispatch import geometry_of
from geomstats_hgpm.learning.hierarchical.covariance import (
    IsotropicCovariance,
    ProjectedResiduals,
    whitener,
)
from geomstats_hgpm.learning.hierarchical.methods import fit_hierarchy
from geomstats_hgpm.learning.hierarchical.model import (
    HierarchicalGeodesicPolynomialModel,
)
from geomstats_hgpm.learning.hierarchical.reml import (
    generalized_least_squares,
    restricted_likelihood_estimate,
)
from geomstats_hgpm.learning.hierarchical.two_stage import Solution
from geomstats_hgpm.numerics.stacks import stacked, transposed


def check_hierarchical(model: Any) -> None:
    """Refuse any other estimator."""
    if not isinstance(model, HierarchicalGeodesicPolynomialModel):
        raise ValueError(
            f"This needs a HierarchicalGeodesicPolynomialModel, not a {type(model).__name__}."
        )


@dataclass(frozen=True)
class Whitened:
    """Ordinary least squares of ``residuals`` on ``weights @ loadings``, by subject."""

    weights: Array
    """``[n, width, width]``; a zero row is one that a subject's visits cannot give."""
    loadings: Array
    """``[n, width, n_fixed]``, mixed so that the design is orthonormal."""
    to_vectors: Array
    """Takes coefficients of that design to the population's vectors."""
    residuals: Array
    """``[n, width, n_coordinates]``, about the fit of the kept vectors."""

    @property
    def design(self) -> Array:
        """The orthonormal design, ``[n, width, n_fixed]``."""
        return self.weights @ self.loadings

    @property
    def n_rows(self) -> int:
        """The number of rows that carry information."""
        return int(np.count_nonzero(self.weights.any(axis=2)))


@dataclass(frozen=True)
class Linearized:
    """A fit's projected, with its subjects in an order that the data alone decide."""

    model: HierarchicalGeodesicPolynomialModel
    labels: pd.Index
    projected: ProjectedResiduals
    loadings: Array
    vectors: Array
    """Coordinates of the population's vectors; the first, of ``β_0``, is zero."""
    factor: Array
    """Of the variance components, or None if they are to be estimated."""

    @classmethod
    def fit(cls, model: Any, X: pd.DataFrame, y: Any) -> list["Linearized"]:
        """Fit a clone, and linearise it: for the points, then for their sizes."""
        check_hierarchical(model)
        sample = model.read(X, y)
        fit, fits = fit_hierarchy(model, sample)
        model = model.with_fit(fit)
        squares = np.einsum(
            "npd,npd->n", fits[0].projected.response, fits[0].projected.response
        )
        order = sample.visits.rank_subjects(squares / (squares.mean() or 1.0)).argsort()
        models = [model, model.size_model_]
        return [cls._of(*each, order) for each in zip(models, fits, strict=False)]

    @classmethod
    def _of(cls, model: Any, fit: Solution, order: Array) -> "Linearized":
        projected, population = fit.projected, fit.population
        projected = replace(
            projected, roots=projected.roots[order], response=projected.response[order]
        )
        profiles = model.fit_.design.profiles(model.covariates_)[order]
        loadings = profiles.loadings(projected.roots.shape[1] - 1)
        vectors = geometry_of(model.space).coordinates(
            population.vectors, population.base
        )
        vectors = np.vstack([0 * vectors[:1], vectors[1:]])
        factor = fit.variances.factor
        return cls(model, model.subjects_[order], projected, loadings, vectors, factor)

    def with_size(self, size: "Linearized") -> "Linearized":
        """Add log size as the radial direction, which shapes leave free.

        The coordinates are then relative displacements of the landmarks.
        """
        radial = self.model.intercept_.ravel()
        projected = replace(
            self.projected,
            response=self.projected.response + size.projected.response * radial,
            within=self.projected.within + size.projected.within,
            dim=self.projected.dim + 1,
        )
        vectors = self.vectors + size.vectors * radial
        return replace(self, projected=projected, vectors=vectors, factor=None)

    def whiten(self, tested: Array = None) -> Whitened:
        """Whiten by the model that lacks the ``tested`` vectors, which go last."""
        tested = np.zeros(len(self.vectors), dtype=bool) if tested is None else tested
        roots, kept = self.projected.roots, self.loadings[..., ~tested]
        projected = self.projected
        if tested.any():
            effect = np.tensordot(
                roots @ self.loadings[..., tested], self.vectors[tested], 1
            )
            projected = replace(projected, response=projected.response + effect)
        if self.model.method_ == "two-stage":
            whiten = _equal_weights(projected, kept)
        else:
            factor = self.factor
            for _ in range(2 if tested.any() else 0):
                start = None if factor is None else IsotropicCovariance(factor, 1.0)
                weights = start or IsotropicCovariance(0 * roots[0], 1.0)
                centered = generalized_least_squares(projected, roots @ kept, weights)[
                    1
                ]
                factor = restricted_likelihood_estimate(
                    centered, roots @ kept, roots.shape[1], start
                ).factor
            whiten = whitener(roots, factor)

        # Rows that the visits cannot give are zero, and `whitener` leaves them so.
        weights, order = whiten @ roots, np.argsort(tested, kind="stable")
        design, triangle = np.linalg.qr(stacked(weights @ self.loadings[..., order]))
        to_vectors = np.linalg.inv(triangle)[order.argsort()]
        residuals, nuisance = (
            stacked(whiten @ projected.response),
            design[:, : kept.shape[2]],
        )
        residuals -= nuisance @ (nuisance.T @ residuals)
        residuals = residuals.reshape(projected.response.shape)
        return Whitened(weights, self.loadings @ to_vectors, to_vectors, residuals)


def _equal_weights(projected: ProjectedResiduals, loadings: Array) -> Array:
    """Weigh all subjects alike, and the anchor apart from the change, as eq. 5 and 9 do."""
    to_offsets = np.linalg.inv(projected.roots)
    offsets, basis = to_offsets @ projected.response, np.linalg.qr(stacked(loadings))[0]
    offsets -= (basis @ (basis.T @ stacked(offsets))).reshape(offsets.shape)
    covariance = np.sum(offsets @ transposed(offsets), axis=0)
    # This keeps the weights finite if some direction does not vary.
    blur = np.sum(to_offsets @ transposed(to_offsets), axis=0)
    covariance += 1e-10 * (np.trace(covariance) / np.trace(blur) or 1.0) * blur
    covariance[0, 1:] = covariance[1:, 0] = 0
    return np.linalg.inv(np.linalg.cholesky(covariance)) @ to_offsets
