"""Scores of the form y = mean + width · ε, for a standard error ε."""

from dataclasses import dataclass

import numpy as np
from scipy.special import (
    betaln,
    digamma,
    erfcx,
    log_ndtr,
    ndtr,
    ndtri,
    polygamma,
    stdtr,
    stdtrit,
)

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.learning.time_shift.families.family import (
    NOISE_FLOOR,
    Family,
    OwnParameter,
    SearchRange,
    VisitDensity,
)
from geomstats_hgpm.learning.time_shift.terms import (
    GaussianTerm,
    LikelihoodTerm,
    MeanDerivatives,
    NoiseDerivatives,
)

DEGREES_OF_FREEDOM = 2.1, 100.0
"""The range of Student's: the variance is finite, and past 100 the noise is normal."""

_LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2


class Continuous(Family):
    """A family whose ε is normal and whose width is its scale, unless it says otherwise."""

    @property
    def parameters(self) -> tuple[OwnParameter, ...]:
        """The logarithm of the SD."""
        return (OwnParameter("noise_std"),)

    def _width(self, mean: Array, own: Array) -> Array:
        return np.exp(own[0])

    def _error_law(self, errors: Array, own: Array) -> tuple[Array, Array]:
        """Return the distribution function of ε, and its density."""
        # The clip keeps the tails clear of slow, denormal numbers.
        errors = errors.clip(-9.0, 9.0)
        return ndtr(errors), np.exp(-(errors**2) / 2 - _LOG_ROOT_TWO_PI)

    def _error_quantile(self, probability: float, own: Array) -> Array:
        return ndtri(probability)

    def variance(self, mean: Array, own: Array) -> Array:
        """Return the squared width."""
        return self._width(mean, own) ** 2 * np.ones_like(mean)

    def draw(self, mean: Array, own: Array, rng: np.random.Generator) -> Array:
        """Return an observation of each mean."""
        errors = rng.standard_normal(mean.T.shape).T
        return self.possible(mean + self._width(mean, own) * errors)

    def quantiles(
        self, means: Array, weight: Array, own: Array, probabilities: list[float]
    ) -> Array:
        """Return quantiles of a new score, before any censoring."""
        return np.stack([self._quantile(means, weight, own, p) for p in probabilities])

    def _quantile(
        self, means: Array, weight: Array, own: Array, probability: float
    ) -> Array:
        """Take Newton steps between the least and the greatest of the strata's quantiles."""
        width = self._width(means, own)
        each = means + width * self._error_quantile(probability, own)
        low, high = each.min(axis=-1), each.max(axis=-1)
        guess = each[..., np.cumsum(weight)[:-1].searchsorted(probability)]
        for _ in range(100):
            below, density = self._error_law((guess[..., None] - means) / width, own)
            excess = below @ weight - probability
            settled = np.abs(excess) < 1e-5 * min(probability, 1 - probability)
            if settled.all():
                break
            low = np.where(excess < 0, guess, low)
            high = np.where(excess < 0, high, guess)
            newton = guess - excess / (density / width @ weight)
            step = np.where((low < newton) & (newton < high), newton, (low + high) / 2)
            guess = np.where(settled, guess, step)
        return guess


@saved_as("gaussian noise")
@dataclass(frozen=True)
class Gaussian(Continuous):
    """Normal noise of one size."""

    name = "gaussian"

    def term(self, scores: Array, seen: Array, own: Array) -> LikelihoodTerm:
        """Return the likelihood of the scores where `seen` is true."""
        return GaussianTerm(scores, seen / np.exp(own[0]) ** 2)


@saved_as("censored noise")
@dataclass(frozen=True)
class Censored(Continuous, VisitDensity):
    """Normal noise, where a score at a limit says only that it lies there or beyond."""

    name = "gaussian"
    floor: float = -np.inf
    ceiling: float = np.inf

    @property
    def measure(self) -> tuple[object, ...]:
        """A density between the limits, and a mass at each."""
        return "density", self.floor, self.ceiling

    def __str__(self) -> str:
        limits = [f"{one:g}" for one in (self.floor, self.ceiling) if np.isfinite(one)]
        return f"gaussian, censored at {' and '.join(limits)}"

    def expected(self, mean: Array, own: Array) -> Array:
        """Return the median of a score."""
        return self.possible(mean)

    def possible(self, scores: Array, inwards: int = 0) -> Array:
        """Move scores past a limit to it."""
        return scores.clip(self.floor, self.ceiling)

    def _side(self, scores: Array) -> Array:
        """Return 1 at the floor, −1 at the ceiling, and 0 between."""
        return 1.0 * (scores <= self.floor) - (scores >= self.ceiling)

    def _errors(
        self, scores: Array, mean: Array, own: Array
    ) -> tuple[Array, Array, Array]:
        """Return ε, where it is censored, and the side of each censored entry."""
        errors = (self.possible(scores) - mean) * np.exp(-own[0])
        side = np.broadcast_to(self._side(scores), errors.shape)
        is_censored = side != 0
        return errors, is_censored, side[is_censored]

    def saturated(self, scores: Array, own: Array) -> Array:
        """Return −log(σ √2π), or 0 at a limit."""
        return -(own[0] + _LOG_ROOT_TWO_PI) * (self._side(scores) == 0)

    def deviance(self, scores: Array, mean: Array, own: Array) -> Array:
        """Return ε², or −2 log Φ(±ε) at a limit."""
        errors, is_censored, side = self._errors(scores, mean, own)
        deviance = errors**2
        deviance[is_censored] = -2 * log_ndtr(side * errors[is_censored])
        return deviance

    def by_mean(
        self, scores: Array, mean: Array, own: Array, exact: bool
    ) -> tuple[Array, Array]:
        """Differentiate twice. At a limit the inverse of Mills' ratio gives both."""
        first, is_censored, side = self._errors(scores, mean, own)
        second = np.full(first.shape, -1.0)
        inside = np.minimum(side * first[is_censored], 20.0)
        ratio = np.sqrt(2 / np.pi) / erfcx(-inside / np.sqrt(2))
        first[is_censored] = -side * ratio
        second[is_censored] = np.clip(-ratio * (inside + ratio), -1.0, 0.0)
        return first * np.exp(-own[0]), second * np.exp(-2 * own[0])

    def by_own(
        self, scores: Array, mean: Array, own: Array, by_mean: MeanDerivatives
    ) -> NoiseDerivatives:
        """Differentiate in log σ."""
        residual = self.possible(scores) - mean
        return _by_log_scale(residual, by_mean, self._side(scores) == 0)


@saved_as("student noise")
@dataclass(frozen=True)
class Student(Continuous, VisitDensity):
    """Heavy tails: ε follows Student's t, whose degrees of freedom ν are estimated."""

    name = "student"

    @property
    def parameters(self) -> tuple[OwnParameter, ...]:
        """The logarithms of σ and of ν."""
        return OwnParameter("noise_scale"), OwnParameter("noise_df")

    def start(self, residual_std: float) -> list[float]:
        """Start at five degrees of freedom."""
        return [np.log(0.8 * residual_std), np.log(5.0)]

    def ranges(self, score_std: float) -> list[SearchRange]:
        """Return where to search for each parameter."""
        return [*super().ranges(score_std), SearchRange(*np.log(DEGREES_OF_FREEDOM))]

    def _error_law(self, errors: Array, own: Array) -> tuple[Array, Array]:
        """Interpolate a table, as the t distribution is slow to compute."""
        knots, df = np.linspace(-12.0, 12.0, 4001), np.exp(own[1])
        tables = stdtr(df.reshape(-1, 1), np.sinh(knots))
        pairs = zip(np.arcsinh(errors), tables, strict=True)
        below = np.stack([np.interp(one, knots, table) for one, table in pairs])
        return below, np.exp(_log_peak(df) - (df + 1) / 2 * np.log1p(errors**2 / df))

    def _error_quantile(self, probability: float, own: Array) -> Array:
        return stdtrit(np.exp(own[1]), probability)

    def variance(self, mean: Array, own: Array) -> Array:
        """Return σ² ν / (ν − 2)."""
        return super().variance(mean, own) / (1 - 2 * np.exp(-own[1]))

    def draw(self, mean: Array, own: Array, rng: np.random.Generator) -> Array:
        """Return an observation of each mean."""
        return mean + np.exp(own[0]) * rng.standard_t(np.exp(own[1]), mean.shape)

    def _squares(self, scores: Array, mean: Array, own: Array) -> Array:
        """Return ε² / ν."""
        return (scores - mean) ** 2 * np.exp(-2 * own[0] - own[1])

    def saturated(self, scores: Array, own: Array) -> Array:
        """Return the log density at ε = 0."""
        return _log_peak(np.exp(own[1])) - own[0]

    def deviance(self, scores: Array, mean: Array, own: Array) -> Array:
        """Return (ν + 1) log(1 + ε² / ν)."""
        return (np.exp(own[1]) + 1) * np.log(1 + self._squares(scores, mean, own))

    def by_mean(
        self, scores: Array, mean: Array, own: Array, exact: bool
    ) -> tuple[Array, Array]:
        """Differentiate twice. The inexact second has Fisher's information as its mean."""
        df, nearness = np.exp(own[1]), 1 / (1 + self._squares(scores, mean, own))
        precision = (1 + 1 / df) * np.exp(-2 * own[0]) * nearness
        share = 2 * nearness - 1 if exact else (df + 1) / (df + 3)
        return precision * (scores - mean), -precision * share

    def by_own(
        self, scores: Array, mean: Array, own: Array, by_mean: MeanDerivatives
    ) -> NoiseDerivatives:
        """Differentiate in log σ and log ν."""
        df, squares = np.exp(own[1]), self._squares(scores, mean, own)
        share, log_term = squares / (1 + squares), df / 2 * np.log(1 + squares)
        halves = np.stack([df + 1, df]) / 2
        peak_slope = df / 2 * np.subtract(*digamma(halves))
        peak_bend = peak_slope + df**2 / 4 * np.subtract(*polygamma(1, halves))
        first = peak_slope - 0.5 - log_term + (df + 1) / 2 * share
        second = peak_bend - log_term + share * (df - (df + 1) / 2 * (1 - share))
        mixed = by_mean.first * (share - 1 / (df + 1))
        scale = _by_log_scale(scores - mean, by_mean, True)
        return NoiseDerivatives(
            [*scale.first, first],
            [*scale.second, [(scores - mean) * mixed, second]],
            [*scale.mixed, mixed],
        )


@saved_as("proportional noise")
@dataclass(frozen=True)
class Proportional(Continuous, VisitDensity):
    """Normal noise whose SD is a share of the mean: the coefficient of variation, c.

    Attributes
    ----------
    unit : float
        The geometric mean of the fitted scores, which are all positive.
    """

    name = "proportional"
    unit: float = 1.0

    @property
    def parameters(self) -> tuple[OwnParameter, ...]:
        """The logarithm of c."""
        return (OwnParameter("noise_cv"),)

    @property
    def example(self) -> float:
        """A positive score."""
        return self.unit

    def start(self, residual_std: float) -> list[float]:
        """Start from the residuals of a typical score."""
        return [np.log(min(residual_std / self.unit, 0.3))]

    def ranges(self, score_std: float) -> list[SearchRange]:
        """Return where to search for c."""
        return [SearchRange(np.log(NOISE_FLOOR * min(score_std / self.unit, 1.0)))]

    def resolution(self, own: Array) -> Array:
        """Return the noise of a small score."""
        return np.exp(own[0]) * self.unit / 100

    def possible(self, scores: Array, inwards: int = 0) -> Array:
        """Keep scores positive."""
        return np.maximum(scores, 1e-12 * self.unit)

    def _width(self, mean: Array, own: Array) -> Array:
        return np.exp(own[0]) * self.possible(mean)

    def saturated(self, scores: Array, own: Array) -> Array:
        """Return the log density where the mean is the score."""
        return -own[0] - np.log(scores) - _LOG_ROOT_TWO_PI

    def deviance(self, scores: Array, mean: Array, own: Array) -> Array:
        """Return ε² + 2 log(mean / y)."""
        ratio = scores / self.possible(mean)
        return (ratio - 1) ** 2 * np.exp(-2 * own[0]) - 2 * np.log(ratio)

    def by_mean(
        self, scores: Array, mean: Array, own: Array, exact: bool
    ) -> tuple[Array, Array]:
        """Differentiate twice."""
        mean = self.possible(mean)
        ratio = scores / mean
        weighted = ratio * np.exp(-2 * own[0])
        second = 1 - weighted * (3 * ratio - 2) if exact else -2 - weighted * ratio
        return (weighted * (ratio - 1) - 1) / mean, second / mean**2

    def by_own(
        self, scores: Array, mean: Array, own: Array, by_mean: MeanDerivatives
    ) -> NoiseDerivatives:
        """Differentiate in log c."""
        mean = self.possible(mean)
        squares = (scores / mean - 1) ** 2 * np.exp(-2 * own[0])
        mixed = -2 * (by_mean.first + 1 / mean)
        return NoiseDerivatives([squares - 1], [[-2 * squares]], [mixed])


def _log_peak(df: Array) -> Array:
    """Return the log density of Student's t at zero."""
    return -betaln(df / 2, 0.5) - np.log(df) / 2


def _by_log_scale(
    residual: Array, by_mean: MeanDerivatives, is_density: Array
) -> NoiseDerivatives:
    """Differentiate g(residual / σ) in log σ, less log σ where that is a density."""
    mixed = residual * by_mean.second - by_mean.first
    first = residual * by_mean.first - is_density
    return NoiseDerivatives([first], [[residual * mixed]], [mixed])
