"""A term's effect as a reader quotes it: between two levels, or per unit."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, product

import numpy as np
import pandas as pd

from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.sample import Sample
from geomstats_hgpm.design.covariates import Covariate
from geomstats_hgpm.inference.hypotheses import Hypothesis
from geomstats_hgpm.learning.hierarchical.fit import HierarchicalFit

# Rates of change are central differences over this share of the times' range.
_TIME_STEP = 1e-4


@dataclass(frozen=True)
class _Comparisons:
    """Values of one column, and the weighted sums over them that a reader may ask for."""

    name: Hashable
    values: list[object]
    labels: list[str]
    weights: Array
    """``[n_labels, n_values]``"""

    @classmethod
    def per_unit(
        cls, name: Hashable, values: list[object], step: float, label: str
    ) -> "_Comparisons":
        return cls(name, values, [label], np.array([[-1, 1]]) / step)

    @classmethod
    def of(cls, covariate: Covariate, seen: pd.Series) -> "_Comparisons":
        name, levels, grades = covariate.name, list(covariate.levels), covariate.grades
        if grades:
            ends = [levels[np.argmin(grades)], levels[np.argmax(grades)]]
            return cls.per_unit(name, ends, np.ptp(grades), f"per grade of {name}")
        if pd.api.types.is_bool_dtype(seen.infer_objects()) and not levels:
            levels = [False, True]
        if not levels:
            mean, spread = seen.astype(float).agg(["mean", "std"])
            ends = [mean - spread, mean + spread]
            return cls.per_unit(name, ends, 2 * spread, f"per unit of {name}")
        pairs, units = list(combinations(range(len(levels)), 2)), np.eye(len(levels))
        labels = [f"{levels[second]} − {levels[first]}" for first, second in pairs]
        weights = [units[second] - units[first] for first, second in pairs]
        return cls(name, levels, labels, np.array(weights))


def _table(fit: HierarchicalFit, sample: Sample) -> pd.DataFrame:
    """Return the sample's covariates and times, with a row for each visit."""
    table = sample.covariates.iloc[sample.visits.codes].reset_index(drop=True)
    for name, values in sample.visit_covariates.items():
        table[name] = values.array
    if fit.columns.time is not None:
        table[fit.columns.time] = sample.visits.times
    return table


def contrast(
    fit: HierarchicalFit, sample: Sample, hypothesis: Hypothesis, vectors: Array
) -> tuple[str, Array]:
    """Choose the comparison that states a term's effect.

    It is the difference of two levels or the change per unit, and for an interaction the
    difference of such differences. An effect on change is its rate per unit of time.

    Parameters
    ----------
    fit : HierarchicalFit
    sample : Sample
    hypothesis : Hypothesis
    vectors : ndarray, shape=[n_tested, n_coordinates]
        Estimates of the tested vectors, which tell the levels that differ most.

    Returns
    -------
    label : str
    terms : ndarray, shape=[n_rows, n_tested]
        What multiplies those vectors in the comparison, at each visit.
    """
    table, times = _table(fit, sample), sample.visits.times
    factors = [
        _Comparisons.of(fit.design.covariate(name), table[name])
        for name in hypothesis.factors
    ]
    if hypothesis.on == "change":
        step, time = _TIME_STEP * np.ptp(times), fit.columns.time
        around = [times - step / 2, times + step / 2]
        factors.append(_Comparisons.per_unit(time, around, step, f"per unit of {time}"))

    def terms_at(values: tuple[object, ...]) -> Array:
        changed = table.copy()
        for factor, value in zip(factors, values, strict=True):
            changed[factor.name] = value
        return fit.fixed_terms(changed)[:, hypothesis.tested]

    cells = np.array(list(map(terms_at, product(*(each.values for each in factors)))))
    weights = reduce(np.kron, (each.weights for each in factors))
    gram = np.tensordot(cells @ (vectors @ vectors.T), cells, axes=([1, 2], [1, 2]))
    best = np.sum(weights @ gram * weights, axis=1).argmax()
    labels = list(product(*(each.labels for each in factors)))[best]
    return ", ".join(labels), np.tensordot(weights[best], cells, axes=1)
