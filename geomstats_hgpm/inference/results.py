"""Results of tests: they print well and convert to DataFrames."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from geomstats_hgpm._typing import Array
from geomstats_hgpm.summary import Summary


class Reported:
    """Prints as its summary."""

    def summary(self) -> Summary:
        """Describe the result."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


@dataclass(frozen=True, repr=False, eq=False)
class PermutationResult(Reported):
    """A permutation test of one term."""

    term: str
    on: str
    """The part of the trajectory that was tested: "anchor", "change" or "both"."""
    statistic: float
    """A pseudo-F ratio for a covariate, and R² for time."""
    pvalue: float
    r_squared: float
    """The share of the reduced model's residual variation that the term explains."""
    effect: float
    """The root mean square, over the visits, of the distance that the term accounts for."""
    null: Array
    """The statistic of each permutation."""
    subjects: pd.DataFrame | None = None
    """Each subject's own R² and p-value, in the two-stage test of time."""

    def to_frame(self) -> pd.DataFrame:
        """Return the result as one row."""
        index = pd.MultiIndex.from_tuples([(self.term, self.on)], names=["term", "on"])
        columns = ("effect", "r_squared", "statistic", "pvalue")
        return pd.DataFrame({name: getattr(self, name) for name in columns}, index)

    def summary(self) -> Summary:
        """Describe the result."""
        return CovariateTests((self,)).summary()


@dataclass(frozen=True, repr=False, eq=False)
class CovariateTests(Reported):
    """Permutation tests of several terms, each adjusted for the rest."""

    tests: tuple[PermutationResult, ...]

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each test. The p-values are not corrected for their number."""
        return pd.concat([test.to_frame() for test in self.tests])

    def summary(self) -> Summary:
        """Describe the result."""
        facts = {"Permutations": len(self.tests[0].null)}
        return Summary("Permutation test", facts, {"Terms": self.to_frame()})


@dataclass(frozen=True, repr=False, eq=False)
class LandmarkMap(Reported):
    """Where a covariate acts."""

    term: str
    on: str
    shape: Array
    """The base anchor, at the mean size where size is modelled."""
    effect: Array
    """Each landmark's root mean square displacement, in the units of ``shape``."""
    statistic: Array
    pvalues: Array
    """Under family-wise control, by the maximum statistic over the landmarks."""

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each landmark."""
        columns = {
            "effect": self.effect,
            "statistic": self.statistic,
            "pvalue": self.pvalues,
        }
        return pd.DataFrame(columns).rename_axis("landmark")

    def summary(self) -> Summary:
        """Describe the result."""
        facts = {
            "Term": f"{self.term}, on {self.on}",
            "Family-wise p ≤ 0.05": f"{np.sum(self.pvalues <= 0.05)} of {len(self.pvalues)}",
        }
        strongest = self.to_frame().nlargest(10, "statistic")
        return Summary("Permutation test by landmark", facts, {"Strongest": strongest})
