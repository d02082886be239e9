"""The analyses in the report of a hierarchical model."""

import math
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from itertools import combinations, islice
from typing import Any, cast

import numpy as np
import pandas as pd

from geomstats_hgpm import inference
from geomstats_hgpm._typing import Array
from geomstats_hgpm.learning.hierarchical.model import (
    HierarchicalGeodesicPolynomialModel as Hierarchical,
)
from geomstats_hgpm.visualization import diagnostics
from geomstats_hgpm.visualization.profiles import TYPICAL, extrapolating, rows_at
from geomstats_hgpm.visualization.results import sections
from geomstats_hgpm.visualization.results.items import Report, Section
from geomstats_hgpm.visualization.results.outcomes import (
    Shapes,
    ShownOutcome,
    ShownScores,
)
from geomstats_hgpm.visualization.results.pictures import FULL_PAGE
from geomstats_hgpm.visualization.results.significance import Tests, overall, run_tests
from geomstats_hgpm.visualization.results.study import Study
from geomstats_hgpm.visualization.results.units import p_equals, titled
from geomstats_hgpm.visualization.shapes import plot_covariate_grid

_MOST_GRIDS = 3
_MOST_NAMED = 4
_MOST_HELD = 2**28


def hierarchical_report(outcome: ShownOutcome[Hierarchical]) -> Report:
    """Run the tests and the diagnostics, and draw the figures."""
    study = outcome.study
    effects = study.section("effects", "Effects and tests")
    tests = run_tests(effects, outcome, len(study.times) > 1)
    of_time = overall(tests, study.model.time)
    population = sections.population_section(outcome, of_time, _shape_and_size(of_time))
    parameters = sections.parameter_section(outcome)
    draws = _bootstrap(parameters, study)
    for term in study.model.fit_.design.terms:
        _add_term(effects, outcome, term, tests, draws)
    _add_grids(effects, outcome)
    ranking = sections.rank_visits(outcome)
    fit = sections.fit_section(outcome, ranking)
    _add_degrees(fit, outcome)
    subjects, words = _subjects(outcome)
    shown = [population, effects, subjects, fit, parameters]
    return sections.assemble(outcome, shown, ranking, words)


def _shape_and_size(test: inference.PermutationResult | None) -> str:
    if test is None or test.shape is None or test.size is None:
        return ""
    return (
        f"Shape alone has {p_equals(test.shape.pvalue)}, and size alone "
        f"{p_equals(test.size.pvalue)}."
    )


def _bootstrap(
    section: Section, study: Study[Hierarchical]
) -> inference.HierarchicalBootstrap | None:
    options = study.options
    if not options.n_resamples:
        section.doubts.append("No resamples were asked for, so there are no intervals.")
    elif study.model.fit_.n_subjects == 1:
        section.doubts.append("The bootstrap could not be run: there is one subject.")
    else:
        with section.attempt("The bootstrap"):
            draws = inference.bootstrap(
                *study.data, options.n_resamples, **options.running
            )
            section.table(
                "bootstrap",
                f"Coefficients with {options.percent} confidence, from "
                f"{options.n_resamples:,} draws of a wild bootstrap.",
                draws.to_frame(options.confidence),
            )
            return cast(inference.HierarchicalBootstrap, draws)
    return None


def _add_term(
    section: Section,
    outcome: ShownOutcome[Hierarchical],
    term: Hashable,
    tests: Tests,
    draws: inference.HierarchicalBootstrap | None,
) -> None:
    study, alpha = outcome.study, outcome.study.options.alpha
    test, sentences = overall(tests, term), []
    if test is not None and outcome.has_maps:
        with section.attempt(f"The map of {term}"):
            outcome.maps[term] = _map(outcome, term)
    names = [term]
    if term not in study.values:
        names = [name for name in study.values if str(name) in str(term).split(":")]
        sentences.append("This asks whether the effect of each depends on the other.")
    elif test is None or test.pvalue <= alpha:
        change = tests.get(str(term), {}).get("change")
        steps = [study.middle]
        if change is not None and change.pvalue <= alpha:
            steps = [0, -1]
            sentences.append(
                f"The effect changes with time ({p_equals(change.pvalue)})."
            )
        sentences += [
            sections.contrasts_in_words(outcome, term, steps),
            _shape_and_size(test),
        ]
    if (found := outcome.maps.get(term)) is not None:
        sentences.append(_sites_in_words(outcome, found.pvalues <= alpha))
    sections.add_effect(section, outcome, names, test, *sentences)
    if draws is not None and term in study.values and len(study.times) > 1:
        with section.attempt(f"The bands of {term}"):
            _add_bands(section, outcome, draws, term)
    if found is not None:
        _add_map(section, outcome, term)


def _sites_in_words(outcome: ShownOutcome[Hierarchical], is_clear: Array) -> str:
    if not is_clear.any():
        return ""
    names = np.array(outcome.site_names(len(is_clear)))[is_clear]
    listed = f": {', '.join(names)}" * (len(names) <= _MOST_NAMED)
    return (
        f"Tested by {outcome.site}, it is clear at {len(names):,} of {len(is_clear):,}"
        f"{listed}."
    )


def _map(outcome: ShownOutcome[Hierarchical], term: Hashable) -> inference.LandmarkMap:
    """Find where a term acts, in the input's coordinates."""
    study, options = outcome.study, outcome.study.options
    found = inference.landmark_test(
        *study.data, term, options.n_permutations, **options.running
    )
    if not isinstance(outcome, Shapes):
        return found
    placement = outcome.placement
    return replace(
        found,
        shape=found.shape @ placement.matrix,
        effect=found.effect * placement.size,
        displacement=found.displacement @ placement.matrix,
    )


def _add_map(
    section: Section, outcome: ShownOutcome[Hierarchical], term: Hashable
) -> None:
    outcome.draw_map(section, term)
    found = outcome.maps[term]
    table = found.to_frame()
    if isinstance(outcome, Shapes):
        axes = [f"along_{axis}" for axis in "xyz"[: found.shape.shape[1]]]
        table[axes] = found.displacement
    elif found.displacement.shape == found.effect.shape:
        table.insert(0, "difference", found.displacement)
    table.index = pd.Index(outcome.site_names(len(table)), name=outcome.site)
    section.table(
        f"map_{term}",
        f"The effect of {term} ({found.contrast}) at each {outcome.site}, the clearest first.",
        table.sort_values("statistic", ascending=False),
        dict.fromkeys(table.columns.drop(["statistic", "pvalue"]), outcome.unit),
        {
            "effect": "the size of that difference, as a root mean square over the times",
            "pvalue": f"the chance of so clear a result at any {outcome.site}, "
            "if there were no effect",
        },
    )


def _add_bands(
    section: Section,
    outcome: ShownOutcome[Hierarchical],
    draws: inference.HierarchicalBootstrap,
    name: Hashable,
) -> None:
    study = outcome.study
    tables = {
        label: rows_at(study.model, profile, study.times)
        for label, profile in study.profiles_of(name).items()
    }
    first, *others = tables
    label = "Difference in shape" if isinstance(outcome, Shapes) else "Difference"
    for number, other in enumerate(others, 1):
        band = draws.contrast(tables[other], tables[first], study.options.confidence)
        unit = outcome.unit
        if band.lower is None:
            unit = outcome.metric_unit
            band = replace(
                band,
                distance=band.distance * outcome.scale,
                radius=band.radius * outcome.scale,
            )
        section.picture(
            f"contrast_{name}_{number}",
            f"{other} against {first}. They clearly differ where the band is clear of zero.",
            partial(diagnostics.plot_band, band, label=titled(label, unit)),
        )


def _add_grids(section: Section, outcome: ShownOutcome[Hierarchical]) -> None:
    if not isinstance(outcome, Shapes):
        return
    study, placement = outcome.study, outcome.placement
    for columns, rows in islice(combinations(study.covariates, 2), _MOST_GRIDS):
        section.picture(
            f"grid_{columns}_{rows}",
            f"The population's shape{study.at(study.middle)}, by {columns} and {rows}. Each "
            "cell counts the subjects nearest to it; a hatched cell has none.",
            partial(
                plot_covariate_grid,
                study.model,
                columns,
                rows,
                outcome.faces,
                time=study.times[study.middle],
                size=placement.size,
                label=titled("Distance from typical", outcome.unit),
                view=placement.view(study.model.intercept_),
            ),
            FULL_PAGE,
        )


def _add_degrees(section: Section, outcome: ShownOutcome[Hierarchical]) -> None:
    study = outcome.study
    model, options, visits = study.model, study.options, study.visits
    top, n_times = model.degree, pd.Series(visits.times).groupby(visits.codes).nunique()
    if model.time_basis == "polynomial":
        top = max(top, min(top + 2, int(n_times.median()) - 2))
    if top < 2 or len(study.times) == 1:
        return
    compare = partial(
        inference.scores_by_degree,
        *study.data,
        range(1, top + 1),
        n_jobs=options.n_jobs,
        progress=options.progress,
    )
    scores = None
    if options.n_folds and math.prod(study.cohort.points.shape) > _MOST_HELD:
        section.doubts.append(
            "Cross-validation was left out, as it holds the cohort in memory."
        )
    elif options.n_folds:
        with section.attempt("Cross-validation"):
            n_folds = max(min(options.n_folds, int(n_times.max())), 2)
            scores = compare(
                inference.HeldOutVisits(n_folds, model.subject, model.time)
            )
    with section.attempt("The comparison of degrees"):
        _show_degrees(section, outcome, compare() if scores is None else scores)


def _show_degrees(
    section: Section, outcome: ShownOutcome[Hierarchical], scores: pd.DataFrame
) -> None:
    degree, unit = (
        outcome.study.model.degree,
        outcome.metric_unit and f"{outcome.metric_unit}²",
    )
    squares: list[Any] = [name for name in scores if not name.startswith("r_squared")]
    scores = scores.assign(**scores[squares] * outcome.scale**2)
    is_held_out = "held_out_error" in scores
    kind = "visits that were held out" if is_held_out else "the fitted visits"
    section.picture(
        "error_by_degree",
        f"The error in {kind}. A higher degree lets the trajectory bend more; this "
        f"report's is {degree}.",
        partial(diagnostics.plot_error_by_degree, scores, held_out=is_held_out),
        ylabel=titled("Squared error", unit),
    )
    section.picture(
        "r_squared_by_degree",
        "R² is the share of a subject's change that its fit explains.",
        partial(diagnostics.plot_r_squared_by_degree, scores),
    )
    section.table(
        "degrees", "The fit by degree in time.", scores, dict.fromkeys(squares, unit)
    )
    if is_held_out:
        errors = scores["held_out_error"]
        if (gain := 1 - errors.min() / errors[degree]) > 0.1:
            section.doubts.append(
                f"Degree {errors.idxmin()} in time predicts held-out visits better than "
                f"this model's degree {degree}: its squared error is {gain:.0%} less."
            )


def _add_modes(section: Section, outcome: ShownOutcome[Hierarchical]) -> None:
    study, model = outcome.study, outcome.study.model
    if (shares := model.mode_shares_).empty:
        return
    # Among scores on different scales, a share tells more of their units than of people.
    if not isinstance(outcome, ShownScores):
        section.finding(
            "How subjects differ.",
            f"Of the variation between subjects, {shares.iloc[0]:.0%} follows one "
            "pattern, which is called mode 1.",
            f"All {len(shares)} modes hold {shares.sum():.0%}." * (len(shares) > 1),
        )
    section.items.append(sections.MODES)
    rows = rows_at(model, study.profiles[TYPICAL], study.times)
    for mode in shares.index[: sections.MOST_MODES]:
        with extrapolating():
            low, high = (
                outcome.placed(model.predict_mode(rows, mode, sd)) for sd in (-2, 2)
            )
        outcome.draw_variation(section, f"mode {mode}", low, high)
    section.table(
        "modes",
        "Each mode's share of the variation between subjects.",
        shares.to_frame(),
    )
    scores = model.mode_scores_.rename_axis("subject")
    section.table(
        "mode_scores", "Where each subject lies along each mode, in SD.", scores
    )


def _subjects(outcome: ShownOutcome[Hierarchical]) -> tuple[Section, pd.Series]:
    """Tabulate the subjects, and say in words what is particular to each."""
    study = outcome.study
    section = study.section("subjects", "The subjects")
    table = study.model.subject_scores_.rename_axis("subject").to_frame()
    words = (
        table["r_squared"]
        .dropna()
        .clip(lower=0)
        .map("Its own fit explains {:.0%} of its change.".format)
    )
    if len(table) > 1:
        with section.attempt("The modes of variation"):
            _add_modes(section, outcome)
        with section.attempt("The measure of influence"):
            influence = inference.influence(*study.data)
            influence["shift"] *= outcome.scale
            influence = influence.sort_values("cooks_distance", ascending=False)
            if (cluster := study.model.cluster) is None:
                table = table.join(influence, how="right").rename_axis("subject")
            else:
                section.table(
                    "clusters",
                    f"The groups by {cluster}.",
                    influence,
                    {"shift": outcome.metric_unit},
                )
            if np.isfinite(distances := influence["cooks_distance"]).any():
                section.picture(
                    "influence",
                    "Those whose absence would change the population most.",
                    partial(
                        diagnostics.plot_influence, distances, label="Cook's distance"
                    ),
                    ylabel="Subject" if cluster is None else str(cluster),
                )
    section.table(
        "subjects",
        "The subjects.",
        table.dropna(axis=1, how="all"),
        {"shift": outcome.metric_unit},
        {"r_squared": "the share of the subject's change that its own fit explains"},
    )
    return section, words
