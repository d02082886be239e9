"""Which of the population's vectors a test is about."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from geomstats_hgpm._checks import check_choice
from geomstats_hgpm._text import enumerate_some, quote
from geomstats_hgpm._typing import Array
from geomstats_hgpm.learning.hierarchical.fit import HierarchicalFit

PARTS = ("both", "anchor", "change")


def check_known(term: Hashable, terms: Sequence[Hashable]) -> None:
    """Refuse a term that the model lacks."""
    if term not in terms:
        known = enumerate_some(map(quote, terms), limit=20) or "none"
        raise ValueError(f"Unknown term {term!r}. The model's covariates are: {known}.")


def without_time(term: Hashable, on: str, time: Hashable) -> tuple[Hashable, str]:
    """Read ``"dose:time"`` as the effect of ``"dose"`` on change."""
    members = term.split(":") if isinstance(term, str) else [term]
    others = [name for name in members if name not in ("time", time)]
    if len(others) in (0, len(members)):
        return term, on
    if on == "anchor":
        raise ValueError(f"{term!r} is an effect on change, so on cannot be 'anchor'.")
    return ":".join(map(str, others)), "change"


@dataclass(frozen=True)
class Hypothesis:
    """That some vectors are zero, in a model that may lack those of interactions."""

    term: Hashable
    on: str
    factors: tuple[Hashable, ...]
    """The term's covariates. Time has none."""
    tested: Array
    kept: Array
    """Masks of the vectors under test, and of those that they are adjusted for."""

    @classmethod
    def of(cls, fit: HierarchicalFit, term: Hashable, on: str) -> "Hypothesis":
        """Find a covariate, an interaction or, for None, time among a fit's terms."""
        check_choice("on", on, PARTS)
        design, time = fit.design, fit.columns.time
        if term is None or term == time:
            return cls._of_time(fit)
        if term not in design.terms:
            term, on = without_time(term, on, time)
        products = {each.label: each.names for each in design.interactions}
        if term not in design.terms:
            members = sorted(str(term).split(":"))
            spelt = (each for each in products if sorted(each.split(":")) == members)
            term = next(spelt, term)
        check_known(term, design.terms)
        if not (tested := design.involves(term, on)).any():
            if on == "change" and term in design.unidentified:
                raise ValueError(
                    f"The visits cannot tell the effect of {term!r} on change: some of "
                    "its levels are seen at too few times. Test it with on='anchor'."
                )
            raise ValueError(f"The model gives {term!r} no effect on the {on}.")
        kept = ~tested & ~design.containing(term)
        return cls(term, on, products.get(str(term), (term,)), tested, kept)

    @classmethod
    def _of_time(cls, fit: HierarchicalFit) -> "Hypothesis":
        """Test the trajectory common to all, without its interactions with covariates."""
        design = fit.design
        if fit.columns.time is None:
            known = enumerate_some(map(quote, design.terms), limit=20) or "none"
            raise ValueError(
                f"The model has no time to test. Name a term; its covariates are: {known}."
            )
        if not design.in_time.any():
            raise ValueError("No term to test: time needs a degree of at least 1.")
        in_covariates = [design.involves(term, "change") for term in design.terms]
        tested = design.in_time & ~np.any([0 * design.in_time, *in_covariates], axis=0)
        return cls(fit.columns.time, "change", (), tested, ~design.in_time)
