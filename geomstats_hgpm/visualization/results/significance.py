"""The tests of a report, for either model."""

from collections.abc import Hashable

import pandas as pd

from geomstats_hgpm import inference
from geomstats_hgpm.visualization.results.items import Section
from geomstats_hgpm.visualization.results.outcomes import ShownOutcome
from geomstats_hgpm.visualization.results.units import amount

Tests = dict[str, dict[str, inference.PermutationResult]]
"""By term, and then by the part that was tested."""

_PARTS = (
    "the part that was tested: the anchor is the value at the mean time, and the change "
    "is the course over time"
)


def run_tests(
    section: Section, outcome: ShownOutcome, of_time: bool, parts: str = _PARTS
) -> Tests:
    """Test the covariates and perhaps time, and add a table; ``parts`` defines "on"."""
    study, tests = outcome.study, []
    options, (model, X, y) = study.options, study.data
    draws = {"n_permutations": options.n_permutations, **options.running}
    if (of_time or study.values) and not options.n_permutations:
        section.doubts.append("No permutations were asked for, so nothing was tested.")
        return {}
    if of_time:
        with section.attempt("The test of time"):
            found = inference.permutation_test(model, X, y, **draws)
            tests.append(found)
    if study.values:
        with section.attempt("The tests of covariates"):
            tests += inference.covariate_tests(model, X, y, **draws).tests
    if tests:
        # A test of shape and size together has its effect on another scale.
        effects = [outcome.scale * (test.shape or test).effect for test in tests]
        section.table(
            "tests",
            "Does each term matter, adjusted for the others? The p-values are not "
            f"corrected for their number, and {options.n_permutations:,} random draws "
            f"give none below {amount(1 / (1 + options.n_permutations))}.",
            pd.concat(test.to_frame() for test in tests).assign(effect=effects),
            {"effect": outcome.metric_unit},
            {"on": parts},
        )
    by_term: Tests = {}
    for test in tests:
        by_term.setdefault(test.term, {})[test.on] = test
    return by_term


def overall(tests: Tests, term: Hashable) -> inference.PermutationResult | None:
    """Look up a term's first test, which is of all its parts."""
    return next(iter(tests.get(str(term), {}).values()), None)
