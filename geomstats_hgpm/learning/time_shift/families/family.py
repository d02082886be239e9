"""What a family of noise provides, and the likelihood term that any of them gives.

A family serves all the scores that share it at once. `own` holds their parameters, with
shape=[n_own, n_scores, 1, ...]: the log scale first, and then the shapes.
"""

import abc
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import ClassVar

import numpy as np

from geomstats_hgpm._typing import Array
from geomstats_hgpm.learning.time_shift.terms import (
    LikelihoodTerm,
    MeanDerivatives,
    NoiseDerivatives,
)

NOISE_FLOOR = 1e-4
"""Least noise, as a share of the score's standard deviation."""


@dataclass(frozen=True)
class OwnParameter:
    """A parameter of a family.

    Attributes
    ----------
    stem, index : str
        It is reported as stem[score, index]. With no stem it stays at its start.
    report : callable
        Gives its value as it is reported. It rises.
    """

    stem: str
    index: str = ""
    report: Callable[[Array], Array] = np.exp


@dataclass(frozen=True)
class SearchRange:
    """The bounds of an `OwnParameter`, and the size of a natural step."""

    lower: float = -np.inf
    upper: float = np.inf
    scale: float = 1.0


class Family(abc.ABC):
    """The distribution of a score, given the value of its curve, `mean`."""

    name: ClassVar[str]

    @property
    def caps_amplitude(self) -> bool:
        """Whether the curve must stay within the bounds of the space."""
        return False

    @property
    @abc.abstractmethod
    def parameters(self) -> tuple[OwnParameter, ...]:
        """The log scale, then the shapes."""

    @property
    def measure(self) -> tuple[object, ...]:
        """Equal for two families if their likelihoods of one score can be compared."""
        return ("density",)

    @property
    def example(self) -> float:
        """A possible score, which stands in for a missing one."""
        return 0.0

    def __str__(self) -> str:
        return self.name

    def start(self, residual_std: float) -> list[float]:
        """Return starting values, given the spread of a rough fit's residuals."""
        return [np.log(residual_std)]

    def ranges(self, score_std: float) -> list[SearchRange]:
        """Return where to search for each parameter."""
        return [SearchRange(np.log(NOISE_FLOOR * score_std))]

    def resolution(self, own: Array) -> Array:
        """Return how near a bound a score can be told from it."""
        return np.exp(own[0])

    def expected(self, mean: Array, own: Array) -> Array:
        """Return the prediction of a score."""
        return mean

    def possible(self, scores: Array, inwards: int = 0) -> Array:
        """Return the nearest possible score, or for ±1 the next one up or down."""
        return scores

    @abc.abstractmethod
    def term(self, scores: Array, seen: Array, own: Array) -> LikelihoodTerm:
        """Return the likelihood of the scores where `seen` is true."""

    @abc.abstractmethod
    def variance(self, mean: Array, own: Array) -> Array:
        """Return the variance of the noise."""

    @abc.abstractmethod
    def draw(self, mean: Array, own: Array, rng: np.random.Generator) -> Array:
        """Return an observation of each mean, shape=[n_scores, n]."""

    @abc.abstractmethod
    def quantiles(
        self, means: Array, weight: Array, own: Array, probabilities: list[float]
    ) -> Array:
        """Return quantiles of a new score, about means of shape=[n_scores, n, n_strata].

        The means rise along the last axis, and have the weights `weight`. The quantiles
        are continuous in the probability: `possible` turns them into scores.
        """


class VisitDensity(Family):
    """A family that gives its log density visit by visit, and leaves the sums to its term."""

    def term(self, scores: Array, seen: Array, own: Array) -> LikelihoodTerm:
        """Return the likelihood of the scores where `seen` is true."""
        return FamilyTerm(self, own, np.where(seen, scores, self.example), seen * 1.0)

    @abc.abstractmethod
    def saturated(self, scores: Array, own: Array) -> Array:
        """Return the log density plus half the deviance, which no mean changes."""

    @abc.abstractmethod
    def deviance(self, scores: Array, mean: Array, own: Array) -> Array:
        """Return twice the log density's shortfall from `saturated`."""

    @abc.abstractmethod
    def by_mean(
        self, scores: Array, mean: Array, own: Array, exact: bool
    ) -> tuple[Array, Array]:
        """Return two derivatives of the log density. If not exact, the second is < 0."""

    @abc.abstractmethod
    def by_own(
        self, scores: Array, mean: Array, own: Array, by_mean: MeanDerivatives
    ) -> NoiseDerivatives:
        """Return the derivatives in the family's parameters, at each visit."""


@dataclass(frozen=True)
class FamilyTerm:
    """A family's log densities, summed over the visits at which `seen` is one."""

    family: VisitDensity
    own: Array
    scores: Array
    seen: Array

    def map(self, select: Callable[[Array], Array]) -> "FamilyTerm":
        """Return the term with the same indexing applied to the visits' arrays."""
        return replace(self, scores=select(self.scores), seen=select(self.seen))

    @property
    def _own(self) -> Array:
        return spread_over(self.own, self.scores)

    def _total(self, values: Array) -> Array:
        return (values * self.seen).sum(axis=1)

    def saturated(self) -> Array:
        """Return the part of the log density that no mean changes."""
        return self._total(self.family.saturated(self.scores, self._own))

    def deviance(self, mean: Array) -> Array:
        """Return twice the log density's shortfall from that."""
        return self._total(self.family.deviance(self.scores, mean, self._own))

    def derivatives(self, mean: Array, exact: bool = True) -> MeanDerivatives:
        """Differentiate twice in the mean."""
        first, second = self.family.by_mean(self.scores, mean, self._own, exact)
        return MeanDerivatives(
            self.deviance(mean), first * self.seen, second * self.seen
        )

    def noise_derivatives(
        self, mean: Array, by_mean: MeanDerivatives
    ) -> NoiseDerivatives:
        """Differentiate twice in the family's parameters."""
        found = self.family.by_own(self.scores, mean, self._own, by_mean)
        return NoiseDerivatives(
            [self._total(one) for one in found.first],
            [[self._total(one) for one in row] for row in found.second],
            [one * self.seen for one in found.mixed],
        )


def spread_over(own: Array, like: Array) -> Array:
    """Shape parameters, shape=[n_own, n_scores], so that each broadcasts against `like`."""
    return own.reshape(*own.shape[:2], *[1] * (like.ndim - 1))


def own_labels(families: tuple[Family, ...], names: tuple[str, ...]) -> Array:
    """Name each score's parameters, shape=[n_scores, n_own]; "" is no parameter."""
    n_own = max(len(family.parameters) for family in families)
    labels = np.full((len(families), n_own), "", dtype=object)
    for row, family, name in zip(labels, families, names, strict=True):
        for place, own in enumerate(family.parameters):
            index = ", ".join(filter(None, [name * (len(names) > 1), own.index]))
            row[place] = f"{own.stem}[{index}]" if own.stem and index else own.stem
    return labels


def padded(rows: list[list[float]]) -> Array:
    """Stack a row of values for each score, shape=[n_scores, n_own]."""
    return np.array(list(zip_longest(*rows, fillvalue=0.0))).T
