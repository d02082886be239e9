"""The wild bootstrap of linear functions of a least-squares estimate.

Each draw multiplies every unit's contribution to the estimate by one normal number, so
each unit keeps its own spread, and the draws keep the shape of the errors over the
coordinates. Two corrections make the draws' lengths those of a studentised error.

* A standard error rests on few units. Each draw is divided by one of that standard
  error's own law, with the degrees of freedom of Bell and McCaffrey (2002).
* In many coordinates, the multipliers vary a draw's length far more than chance varies
  the real error's. The squared lengths are drawn in to the variance that those have.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import gammaincinv, stdtrit

from geomstats_hgpm._checks import check_confidence
from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.operations import blocks
from geomstats_hgpm.inference.bands import upper_quantile
from geomstats_hgpm.inference.resampling import Resampling, compress
from geomstats_hgpm.inference.sandwich import LeastSquares
from geomstats_hgpm.numerics.stacks import stacked, transposed

# The effective dimension is judged from the pairs among this many of the weightiest units.
_N_PAIRED = 100
_TINY = 1e-300


def _draw(
    design: Array, residuals: Array, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the Gram matrix of each draw's coefficients, and a uniform number for each."""
    n_units, _, n_columns = design.shape
    multipliers = rng.standard_normal((count, n_units))
    grams = np.zeros((count, n_columns, n_columns))
    for part in blocks(residuals.shape[2], max(count, n_units) * n_columns, 2**20):
        scores = transposed(design) @ residuals[..., part]
        changes = np.tensordot(multipliers, scores, axes=1)
        grams += changes @ transposed(changes)
    return grams, rng.uniform(size=count)


@dataclass(frozen=True)
class WildBootstrap:
    """Draws of a least-squares estimate. Its methods take linear functions as rows."""

    fit: LeastSquares
    adjusted: Array
    """The design, enlarged to make up for each unit's leverage."""
    residuals: Array
    """In no more coordinates than they span."""
    grams: Array
    uniforms: Array

    @classmethod
    def of(cls, fit: LeastSquares, draws: Resampling) -> "WildBootstrap":
        """Make the draws."""
        adjusted = fit.residual_power(-0.5) @ fit.design
        residuals = compress(stacked(fit.residuals)).reshape(*adjusted.shape[:2], -1)
        parts = draws.run(partial(_draw, adjusted, residuals), len(adjusted))
        grams, uniforms = map(np.concatenate, zip(*parts, strict=True))
        return cls(fit, adjusted, residuals, grams, uniforms)

    @cached_property
    def _covariance(self) -> Array:
        return self.fit.between(self.fit.covariances)

    def standard_errors(self, functions: Array) -> Array:
        """Return the root mean square length of each function's error."""
        return np.sqrt(np.abs(np.sum(functions @ self._covariance * functions, axis=1)))

    def _freedom(self, weights: Array) -> float:
        """Return the degrees of freedom, in one coordinate, of a function's variance."""
        own = np.sum(weights**2, axis=1)
        fitted = np.einsum("nw,nwp->np", weights, self.fit.design)
        lost = np.sum(fitted**2, axis=1)
        squares = own @ (own - 2 * lost) + np.sum((fitted.T @ fitted) ** 2)
        return float(np.sum(own - lost) ** 2 / squares) if squares > 0 else 1.0

    def _effective_dim(self, weights: Array, scores: Array) -> float:
        """Return in how many equal directions the units' contributions seem to vary.

        In ``d`` of them, the squared cosine between two independent vectors averages
        ``1 / d``. The fit itself correlates the contributions, which is taken off.
        """
        own = np.sum(weights**2, axis=1)
        paired = np.argsort(own, kind="stable")[-_N_PAIRED:]
        fitted = np.einsum("nw,nwp->np", weights[paired], self.fit.design[paired])
        spreads = np.sqrt(np.abs(own[paired] - np.sum(fitted**2, axis=1))) + 1e-12
        induced = -fitted @ fitted.T / np.outer(spreads, spreads)
        products = scores[paired] @ scores[paired].T / np.vdot(scores, scores)
        parallel = np.sqrt(np.outer(products.diagonal(), products.diagonal()))
        pairs = np.triu_indices(len(paired), 1)
        chance = np.sum((products - induced * parallel)[pairs] ** 2)
        dim = np.sum(((1 - induced**2) * parallel)[pairs] ** 2) / (chance + 1e-30)
        return float(np.clip(dim, 1, self.fit.residuals.shape[2]))

    def _studentized(self, function: Array) -> Array:
        """Return each draw of a function's error over its standard error."""
        weights = self.adjusted @ (function / (np.linalg.norm(function) + _TINY))
        scores = np.einsum("nw,nwd->nd", weights, self.residuals)
        squares = np.sum(scores**2, axis=1)
        if not squares.sum() > _TINY:
            return np.zeros(len(self.grams))
        lengths = (
            function @ self.grams @ function / (function @ function * squares.sum())
        )

        dim = self._effective_dim(weights, scores)
        concentration = np.sum((squares / squares.sum()) ** 2)
        lengths = 1 + (lengths - 1) / np.sqrt(1 + concentration * (dim - 1))

        half = self._freedom(weights) * dim / 2
        return np.sqrt(np.abs(lengths) * half / gammaincinv(half, self.uniforms))

    def radii(self, functions: Array, confidence: float, simultaneous: bool) -> Array:
        """Return how far the functions' errors reach: each alone, or all at once."""
        ratios = np.column_stack([self._studentized(each) for each in functions])
        radii = upper_quantile(ratios, confidence)
        if simultaneous:
            radii *= upper_quantile((ratios / (radii + _TINY)).max(axis=1), confidence)
        return radii * self.standard_errors(functions)

    def entry_radii(self, functions: Array, entries: Array, confidence: float) -> Array:
        """Return half of Student's interval for each function and entry.

        ``entries`` are the residuals in any other coordinates.
        """
        check_confidence(confidence)
        radii = []
        for function, error in zip(
            functions, self.standard_errors(functions), strict=True
        ):
            weights = self.adjusted @ function
            total, by_entry = (
                np.sum(np.einsum("nw,nwd->nd", weights, each) ** 2, axis=0)
                for each in (self.residuals, entries)
            )
            quantile = stdtrit(self._freedom(weights), (1 + confidence) / 2)
            radii.append(quantile * error * np.sqrt(by_entry / (total.sum() + _TINY)))
        return np.array(radii).reshape(len(functions), entries.shape[2])
