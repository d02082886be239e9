"""Log densities of observed scores, as functions of their noise-free values, the means.

Arrays have the scores on their first axis and the visits on their second.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from geomstats_hgpm._typing import Array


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
    """A log density's derivatives in each of the noise's own parameters.

    Attributes
    ----------
    first : list of array, shape=[n_scores, ...]
        Summed over the visits.
    second : list of list of array, shape=[n_scores, ...]
        The rows of the lower triangle, likewise summed.
    mixed : list of array, shape=[n_scores, n_visits, ...]
        In the parameter and in the mean.
    """

    first: list[Array]
    second: list[list[Array]]
    mixed: list[Array]


class LikelihoodTerm(Protocol):
    """The log density of some observations, as a function of their means.

    It is `saturated` less half the `deviance`. Both are summed over the visits.
    """

    def map(self, select: Callable[[Array], Array]) -> "LikelihoodTerm":
        """Return the term with the same indexing applied to all of its arrays."""

    def saturated(self) -> Array:
        """Return the greatest log density that any means could give, or about that."""

    def deviance(self, mean: Array) -> Array:
        """Return twice the log density's shortfall from that."""

    def derivatives(self, mean: Array, exact: bool = True) -> MeanDerivatives:
        """Differentiate twice in the mean.

        Unless `exact`, the second derivative is one for Gauss–Newton steps, which is
        never positive.
        """

    def noise_derivatives(
        self, mean: Array, by_mean: MeanDerivatives
    ) -> NoiseDerivatives:
        """Differentiate twice in the noise's parameters, given `derivatives`."""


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

    def derivatives(self, mean: Array, exact: bool = True) -> MeanDerivatives:
        """Differentiate twice in the mean."""
        residual = self.scores - mean
        first = residual * self.precision
        return MeanDerivatives(over_visits(first, residual), first, -self.precision)

    def noise_derivatives(
        self, mean: Array, by_mean: MeanDerivatives
    ) -> NoiseDerivatives:
        """Differentiate twice in log σ."""
        counts = np.count_nonzero(self.precision, axis=1)
        deviance = by_mean.deviance
        return NoiseDerivatives(
            [deviance - counts], [[-2 * deviance]], [-2 * by_mean.first]
        )


@dataclass(frozen=True)
class StackedTerms:
    """Terms that each hold some of the scores, whose numbers `rows` gives."""

    terms: list[LikelihoodTerm]
    rows: list[Array]

    def map(self, select: Callable[[Array], Array]) -> "StackedTerms":
        """Apply the same indexing to every term."""
        return replace(self, terms=[term.map(select) for term in self.terms])

    def _pairs(self) -> list[tuple[LikelihoodTerm, Array]]:
        return list(zip(self.terms, self.rows, strict=True))

    def saturated(self) -> Array:
        """Stack the terms' own."""
        return stack(self.rows, [term.saturated() for term in self.terms])

    def deviance(self, mean: Array) -> Array:
        """Stack the terms' own."""
        parts = [term.deviance(mean[rows]) for term, rows in self._pairs()]
        return stack(self.rows, parts)

    def derivatives(self, mean: Array, exact: bool = True) -> MeanDerivatives:
        """Stack the terms' own."""
        parts = [term.derivatives(mean[rows], exact) for term, rows in self._pairs()]
        return MeanDerivatives(
            stack(self.rows, [part.deviance for part in parts]),
            stack(self.rows, [part.first for part in parts]),
            stack(self.rows, [part.second for part in parts]),
        )

    def noise_derivatives(
        self, mean: Array, by_mean: MeanDerivatives
    ) -> NoiseDerivatives:
        """Stack the terms' own, with zeros where one has fewer parameters."""
        parts = [
            term.noise_derivatives(
                mean[rows],
                MeanDerivatives(
                    by_mean.deviance[rows], by_mean.first[rows], by_mean.second[rows]
                ),
            )
            for term, rows in self._pairs()
        ]
        stacked = NoiseDerivatives([], [], [])
        for own in range(max(len(part.first) for part in parts)):
            having = [part if own < len(part.first) else None for part in parts]
            stacked.first.append(stack(self.rows, [p and p.first[own] for p in having]))
            stacked.mixed.append(stack(self.rows, [p and p.mixed[own] for p in having]))
            stacked.second.append(
                [
                    stack(self.rows, [p and p.second[own][other] for p in having])
                    for other in range(own + 1)
                ]
            )
        return stacked


def stack(rows: list[Array], parts: list[Array]) -> Array:
    """Put each part in its rows of one array. A part that is None is zero."""
    shape = np.broadcast_shapes(*(part.shape[1:] for part in parts if part is not None))
    whole = np.zeros((sum(map(len, rows)), *shape))
    for some, part in zip(rows, parts, strict=True):
        if part is not None:
            whole[some] = part
    return whole
