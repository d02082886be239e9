"""From the estimator's settings to the structure of its model."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from geomstats.geometry.manifold import Manifold

from geomstats_hgpm._checks import check_choice
from geomstats_hgpm.data.subjects import as_names
from geomstats_hgpm.design.covariates import CovariateDesign
from geomstats_hgpm.geometry.charts import holds_scores, score_factors
from geomstats_hgpm.geometry.logistic import LogisticMetric
from geomstats_hgpm.learning.time_shift.parameters import Structure

ActsOn: TypeAlias = Mapping[Hashable, str | Sequence[str]]


def check_structure(space: Manifold, structure: Structure, has_p0: bool) -> None:
    """Refuse settings that do not go together."""
    for name in ("amplitude", "correlated"):
        check_choice(name, getattr(structure, name), (False, True))
    factors = score_factors(space)
    if all(map(holds_scores, factors)) and not holds_scores(space):
        raise ValueError(
            "A product of scores must have flat points, a column for each score. Build "
            "it as ProductManifold(factors, point_ndim=1)."
        )
    is_bounded = all(isinstance(one.metric, LogisticMetric) for one in factors)
    if structure.amplitude and not is_bounded:
        raise ValueError(
            "amplitude=True needs a LogisticSpace, whose curves have a plateau. Elsewhere "
            "give each subject its own level with n_sources=1 and a degree above 1."
        )
    if has_p0 and not structure.curve.is_geodesic:
        raise ValueError(
            "p0 can be fixed only with degree=1: a bent curve is pinned at the mean time. "
            "For the time at which subjects have a value, use time_to_reach."
        )
    if has_p0 and structure.amplitude:
        raise ValueError(
            "p0 cannot be fixed with amplitude=True, as its place on the curve depends on "
            "the plateau. For the time at which subjects have a value, use time_to_reach."
        )


def with_targets(
    structure: Structure, design: CovariateDesign, acts_on: ActsOn | None
) -> Structure:
    """Leave out the covariates' effects that are not asked for.

    By default a covariate acts on every effect and hazard, but not on a geodesic's sources.
    """
    kinds = np.array(["pace", "onset", *[""] * (structure.n_effects - 2)], dtype=object)
    kinds[structure.sources], kinds[structure.amplitudes] = "sources", "amplitude"
    labels = structure.by_covariate(structure.labels)
    kinds = np.r_[kinds, ["hazard"] * (len(labels) - len(kinds))]
    is_absent = np.zeros((len(kinds), len(design.names)), dtype=bool)
    is_absent[structure.sources] = structure.curve.is_geodesic
    if acts_on is not None and not isinstance(acts_on, Mapping):
        raise ValueError(
            "acts_on must be a dict from covariates to what they act on, such as "
            f"{{'arm': ['pace']}}, not {acts_on!r}."
        )
    names = [covariate.name for covariate in design.covariates]
    for name, targets in (acts_on or {}).items():
        if name not in names:
            raise ValueError(
                f"acts_on names {name!r}, which is not among the covariates {names}."
            )
        for target in as_names(targets) or [None]:
            check_choice(f"acts_on[{name!r}]", target, tuple(dict.fromkeys(kinds)))
        is_own = [name in factors for factors in design.factors]
        is_absent[:, is_own] = ~np.isin(kinds, np.array(as_names(targets)))[:, None]
    return replace(structure, absent=tuple(labels[is_absent]))
