"""How each observed score scatters about its noise-free value, the mean.

Arrays have the scores on their first axis.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from geomstats_hgpm._typing import Array
from geomstats_hgpm.learning.time_shift.families.discrete import Discrete
from geomstats_hgpm.learning.time_shift.families.family import Family, spread_over
from geomstats_hgpm.learning.time_shift.terms import LikelihoodTerm, StackedTerms, stack


@dataclass(frozen=True)
class Noise:
    """Each score's family and parameters.

    Attributes
    ----------
    families : tuple of Family
    own : array, shape=[n_own, n_scores]
        The log scale, then as many shapes as any family has.
    """

    families: tuple[Family, ...]
    own: Array

    @cached_property
    def _rows(self) -> dict[Family, Array]:
        """The scores of each distinct family, which are computed together."""
        rows: dict[Family, list[int]] = {}
        for row, family in enumerate(self.families):
            rows.setdefault(family, []).append(row)
        return {family: np.array(some) for family, some in rows.items()}

    def _groups(self, like: Array) -> Iterator[tuple[Family, Array, Array]]:
        """Yield each family, its rows, and its parameters shaped for `like`."""
        for family, rows in self._rows.items():
            some = rows if len(self._rows) > 1 else slice(None)
            yield family, some, spread_over(self.own[:, some], like)

    def _apply(
        self, func: Callable[[Family, Array, Array], Array], values: Array
    ) -> Array:
        parts = [
            func(one, values[rows], own) for one, rows, own in self._groups(values)
        ]
        return parts[0] if len(parts) == 1 else stack([*self._rows.values()], parts)

    @property
    def std(self) -> Array:
        """Each score's scale, which for Gaussian noise is its SD."""
        return np.exp(self.own[0])

    @cached_property
    def resolution(self) -> Array:
        """How near a bound each score can be told from it."""
        return self._apply(lambda one, _, own: one.resolution(own), self.own[0])

    @cached_property
    def is_discrete(self) -> Array:
        """Whether each score takes only some values."""
        return np.array([isinstance(one, Discrete) for one in self.families])

    @property
    def is_density(self) -> bool:
        """Whether no value of any score has a probability of its own."""
        return all(family.measure == ("density",) for family in self._rows)

    @property
    def values(self) -> dict[int, Array]:
        """The possible values of each discrete score, by its place."""
        return {
            row: family.values
            for row, family in enumerate(self.families)
            if isinstance(family, Discrete)
        }

    def term(self, scores: Array, seen: Array) -> LikelihoodTerm:
        """Return the likelihood of the scores where `seen` is true."""
        terms = [
            family.term(scores[rows], seen[rows], own)
            for family, rows, own in self._groups(scores)
        ]
        rows = [*self._rows.values()]
        return terms[0] if len(terms) == 1 else StackedTerms(terms, rows)

    def expected(self, mean: Array) -> Array:
        """Return the predictions of the scores, which lie within their possible range."""
        return self._apply(lambda one, some, own: one.expected(some, own), mean)

    def variance(self, mean: Array) -> Array:
        """Return the variance of the noise about each mean."""
        return self._apply(lambda one, some, own: one.variance(some, own), mean)

    def possible(self, scores: Array, inwards: int = 0) -> Array:
        """Return the nearest possible scores, or for ±1 the next ones up or down."""
        return self._apply(lambda one, some, _: one.possible(some, inwards), scores)

    def draw(self, mean: Array, rng: np.random.Generator) -> Array:
        """Return an observation of each mean."""
        return self._apply(lambda one, some, own: one.draw(some, own, rng), mean)

    def quantiles(self, means: Array, weight: Array, levels: list[float]) -> Array:
        """Return quantiles of new scores, shape=[n_levels, n_scores, n].

        Parameters
        ----------
        means : array, shape=[n_scores, n, n_strata]
            In rising order.
        weight : array, shape=[n_strata]
        levels : list of float
        """

        def of(family: Family, some: Array, own: Array) -> Array:
            return family.quantiles(some, weight, own, levels).swapaxes(0, 1)

        return self._apply(of, means).swapaxes(0, 1)

    def probabilities(self, means: Array, weight: Array) -> dict[int, Array]:
        """Return each discrete score's probabilities, shape=[n, n_values], by its place."""
        return {
            row: family.probabilities(
                means[[row]], weight, spread_over(self.own[:, [row]], means)
            )[0]
            for row, family in enumerate(self.families)
            if isinstance(family, Discrete)
        }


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
