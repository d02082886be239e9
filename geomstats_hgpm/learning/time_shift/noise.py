"""How an observed score scatters about its noise-free value, the mean.

Arrays have the scores on their first axis and the visits, if any, on their second.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import ndtr

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.charts import per_score


def over_visits(left: Array, right: Array) -> Array:
    """Sum a product over the visits, along which `right` may be constant."""
    if right.shape[1] == 1:
        return left.sum(axis=1) * right[:, 0]
    return np.einsum("kj...,kj...->k...", left, right)


@dataclass(frozen=True)
class MeanDerivatives:
    """A term's deviance, and its log density's derivatives in each visit's mean."""

    deviance: Array
    first: Array
    second: Array


@dataclass(frozen=True)
class NoiseDerivatives:
    """A log density's derivatives in the noise's own parameter.

    Attributes
    ----------
    first, second : array, shape=[n_scores, ...]
        Summed over the visits.
    mixed : array, shape=[n_scores, n_visits, ...]
        In that parameter and in the mean.
    """

    first: Array
    second: Array
    mixed: Array


class LikelihoodTerm(Protocol):
    """The log density of some observations, as a function of their means.

    It is `saturated` less half the `deviance`. Both are summed over the visits.
    """

    def map(self, select: Callable[[Array], Array]) -> "LikelihoodTerm":
        """Return the term with the same indexing applied to all of its arrays."""

    def saturated(self) -> Array:
        """Return the greatest log density that any means could give."""

    def deviance(self, mean: Array) -> Array:
        """Return twice the log density's shortfall from that."""

    def derivatives(self, mean: Array) -> MeanDerivatives:
        """Differentiate twice in the mean."""

    def noise_derivatives(self, by_mean: MeanDerivatives) -> NoiseDerivatives:
        """Differentiate twice in the noise's parameter, at the same means."""


class Noise(Protocol):
    """A family of distributions about the mean, with its parameter for each score."""

    @property
    def std(self) -> Array:
        """The typical size of each score's noise."""

    def term(self, scores: Array, seen: Array) -> LikelihoodTerm:
        """Return the likelihood of the scores where `seen` is true."""

    def cdf(self, scores: Array, mean: Array) -> Array:
        """Return the probability of these scores or less."""

    def density(self, scores: Array, mean: Array) -> Array:
        """Return the derivative of `cdf` in the scores."""

    def draw(self, mean: Array, rng: np.random.Generator) -> Array:
        """Return an observation of each mean."""


@dataclass(frozen=True)
class GaussianTerm:
    """Normal log densities, with a precision of zero for a missing score."""

    scores: Array
    precision: Array

    def map(self, select: Callable[[Array], Array]) -> "GaussianTerm":
        """Return the term with the same indexing applied to both arrays."""
        return GaussianTerm(select(self.scores), select(self.precision))

    def saturated(self) -> Array:
        """Return −Σ log(σ √2π)."""
        ratio = np.where(self.precision > 0, self.precision / (2 * np.pi), 1.0)
        return np.log(ratio).sum(axis=1) / 2

    def deviance(self, mean: Array) -> Array:
        """Return Σ (y − mean)² / σ²."""
        residual = self.scores - mean
        return over_visits(residual * self.precision, residual)

    def derivatives(self, mean: Array) -> MeanDerivatives:
        """Differentiate twice in the mean."""
        residual = self.scores - mean
        first = residual * self.precision
        return MeanDerivatives(over_visits(first, residual), first, -self.precision)

    def noise_derivatives(self, by_mean: MeanDerivatives) -> NoiseDerivatives:
        """Differentiate twice in log σ."""
        counts = np.count_nonzero(self.precision, axis=1)
        deviance = by_mean.deviance
        return NoiseDerivatives(deviance - counts, -2 * deviance, -2 * by_mean.first)


@dataclass(frozen=True)
class GaussianNoise:
    """Normal noise, with one SD for each score or one for all."""

    std: Array

    def term(self, scores: Array, seen: Array) -> GaussianTerm:
        """Return the likelihood of the scores where `seen` is true."""
        return GaussianTerm(scores, seen / per_score(self.std**2, seen))

    def cdf(self, scores: Array, mean: Array) -> Array:
        """Return the probability of these scores or less."""
        return ndtr(self._standardized(scores, mean))

    def density(self, scores: Array, mean: Array) -> Array:
        """Return the derivative of `cdf` in the scores."""
        height = per_score(np.sqrt(2 * np.pi) * self.std, mean)
        return np.exp(-(self._standardized(scores, mean) ** 2) / 2) / height

    def draw(self, mean: Array, rng: np.random.Generator) -> Array:
        """Return an observation of each mean."""
        return mean + per_score(self.std, mean) * rng.standard_normal(mean.T.shape).T

    def _standardized(self, scores: Array, mean: Array) -> Array:
        # The clip keeps the tails clear of slow, denormal numbers.
        return np.clip((scores - mean) / per_score(self.std, mean), -9.0, 9.0)


@dataclass(frozen=True)
class PooledResiduals:
    """Normal residuals that share one σ, known by their sums for each subject."""

    sum_of_squares: Array
    degrees_of_freedom: Array

    def expand(self, log_noise: float) -> tuple[Array, Array, Array]:
        """Return the log density, but for a constant, and two derivatives in log σ."""
        deviance = self.sum_of_squares * np.exp(-2 * log_noise)
        value = -deviance / 2 - self.degrees_of_freedom * log_noise
        return value, deviance - self.degrees_of_freedom, -2 * deviance
