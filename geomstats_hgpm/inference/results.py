"""Results of tests: they print well and convert to DataFrames."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from geomstats_hgpm._typing import Array
from geomstats_hgpm.inference.resampling import p_value
from geomstats_hgpm.summary import Summary


class Reported:
    """Prints as its summary."""

    def summary(self) -> Summary:
        """Describe the result.

        Returns
        -------
        summary : Summary
            Prints as text or HTML.
        """
        raise NotImplementedError

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


@dataclass(frozen=True, repr=False, eq=False)
class PermutationResult(Reported):
    """The test of one term.

    Attributes
    ----------
    term : str
    on : {"anchor", "change", "both"}
        The part of the trajectory that was tested.
    statistic : float
        A pseudo-F ratio; R² where visits were permuted; and for the time-shift model a
        score statistic over its degrees of freedom. For shape and size together, the
        greater of theirs, in standard deviations above the mean of its draws.
    pvalue : float
    r_squared : float
        The term's share of the variation that the other terms leave.
    effect : float
        The root mean square, over the visits, of the distance that the term accounts
        for. For shape and size together it is in the input's units, and otherwise in
        those of the metric.
    null : ndarray, shape=[n_permutations]
        What each random draw gave, on the scale of ``statistic``.
    subjects : DataFrame or None
        Each subject's own R² and p-value, in the two-stage test of time.
    shape, size : PermutationResult or None
        The tests of shape alone and of log centroid size alone, with ``include_size``.
    """

    term: str
    on: str
    statistic: float
    pvalue: float
    r_squared: float
    effect: float
    null: Array
    subjects: pd.DataFrame | None = None
    shape: "PermutationResult | None" = None
    size: "PermutationResult | None" = None

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the test.

        Returns
        -------
        table : DataFrame
            One row. With ``include_size`` it also has ``shape_pvalue`` and
            ``size_pvalue``.
        """
        index = pd.MultiIndex.from_tuples([(self.term, self.on)], names=["term", "on"])
        names = ("effect", "r_squared", "statistic", "pvalue")
        columns = {name: getattr(self, name) for name in names}
        for name, part in (("shape", self.shape), ("size", self.size)):
            if part is not None:
                columns[f"{name}_pvalue"] = part.pvalue
        return pd.DataFrame(columns, index)

    def summary(self) -> Summary:
        """Describe the result.

        Returns
        -------
        summary : Summary
        """
        return CovariateTests((self,)).summary()


def together(
    shape: PermutationResult, size: PermutationResult, mean_size: float
) -> PermutationResult:
    """Combine tests of shape and of size that were made with the same random draws.

    The statistic is the greater of the two, each in standard deviations of its own draws.
    By distance, whichever varies more would hide an effect on the other.
    """
    both = np.array([np.r_[each.statistic, each.null] for each in (shape, size)])
    spreads = both.std(axis=1, keepdims=True) + 1e-9 * np.abs(both[:, :1]) + 1e-300
    combined = np.max((both - both.mean(axis=1, keepdims=True)) / spreads, axis=0)
    explained = np.array([shape.effect, size.effect]) ** 2
    totals = explained / (np.array([shape.r_squared, size.r_squared]) + 1e-300)
    return replace(
        shape,
        statistic=float(combined[0]),
        pvalue=float(p_value(combined[0], combined[1:])),
        r_squared=float(explained.sum() / (totals.sum() or 1.0)),
        effect=mean_size * float(np.sqrt(explained.sum())),
        null=combined[1:],
        shape=shape,
        size=size,
    )


@dataclass(frozen=True, repr=False, eq=False)
class CovariateTests(Reported):
    """Tests of several terms, each adjusted for the rest.

    Attributes
    ----------
    tests : tuple of PermutationResult
    """

    tests: tuple[PermutationResult, ...]

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the tests.

        Returns
        -------
        table : DataFrame
            A row for each test. The p-values are not corrected for their number.
        """
        return pd.concat([test.to_frame() for test in self.tests])

    def summary(self) -> Summary:
        """Describe the result.

        Returns
        -------
        summary : Summary
        """
        facts = {"Permutations": len(self.tests[0].null)}
        return Summary("Permutation test", facts, {"Terms": self.to_frame()})


@dataclass(frozen=True, repr=False, eq=False)
class LandmarkMap(Reported):
    """Where a term acts: at which landmarks, factors of a product, or entries of a point.

    Attributes
    ----------
    term, on : str
    shape : ndarray, shape=[*space.shape]
        The base anchor, at the mean size where size is modelled.
    effect : ndarray, shape=[n_landmarks]
        How far ``contrast`` moves each landmark, in the units of ``shape``. If that
        differs between visits, it is the root mean square.
    statistic : ndarray, shape=[n_landmarks]
        Each landmark's pseudo-F ratio.
    pvalues : ndarray, shape=[n_landmarks]
        Under family-wise control over the landmarks.
    contrast : str
        What is compared, such as "M − F" or "per unit of dose". Of several levels, it
        is the two that lie furthest apart. A test of change adds "per unit of time".
    displacement : ndarray, shape=[*space.shape]
        The same movement with its direction, averaged over the visits: a tangent
        vector at ``shape``.
    size : PermutationResult or None
        The test of log centroid size, with ``include_size``. The map is of shape alone.
    """

    term: str
    on: str
    shape: Array
    effect: Array
    statistic: Array
    pvalues: Array
    contrast: str
    displacement: Array
    size: PermutationResult | None = None

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the map.

        Returns
        -------
        table : DataFrame
            A row for each landmark, with its ``effect``, ``statistic`` and ``pvalue``.
        """
        columns = {
            "effect": self.effect,
            "statistic": self.statistic,
            "pvalue": self.pvalues,
        }
        return pd.DataFrame(columns).rename_axis("landmark")

    def summary(self) -> Summary:
        """Describe the result.

        Returns
        -------
        summary : Summary
        """
        facts = {
            "Term": f"{self.term}, on {self.on}",
            "Effect": self.contrast,
            "Family-wise p ≤ 0.05": f"{np.sum(self.pvalues <= 0.05)} of {len(self.pvalues)}",
        }
        if self.size is not None:
            facts["Size, tested apart"] = f"p = {self.size.pvalue:.3g}"
        strongest = self.to_frame().nlargest(10, "statistic")
        return Summary("Permutation test by landmark", facts, {"Strongest": strongest})
