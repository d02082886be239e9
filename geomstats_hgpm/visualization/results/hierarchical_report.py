"""The analyses in the report of a hierarchical model."""

import math
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from itertools import combinations, islice
from typing import Any

import numpy as np
import pandas as pd

from geomstats_hgpm import inference
from geomstats_hgpm.inference.resampling import track
from geomstats_hgpm.io import Cohort
from geomstats_hgpm.visualization import diagnostics
from geomstats_hgpm.visualization.profiles import rows_at
from geomstats_hgpm.visualization.results.report import SHEET, STRIP, Report, Section
from geomstats_hgpm.visualization.results.study import (
    Options,
    Study,
    population_section,
    summary_section,
)
from geomstats_hgpm.visualization.shapes import plot_covariate_grid, plot_significance

_MOST_GRIDS = 3
_MOST_HELD = 2**28


def hierarchical_report(model: Any, cohort: Cohort, options: Options) -> Report:
    """Run the tests and the diagnostics, and draw the figures."""
    study = Study(model, cohort, options, model.covariates_, model.intercept_)
    scene, tests = study.scene(), _tests(study)
    population, maps = population_section(study, scene), _maps(study, tests)
    _add_grids(study, population)
    steps = [_uncertainty, _degrees, _diagnostics]
    sections = [summary_section(model), population, tests]
    sections += [
        step(study) for step in track(steps, len(steps), options.progress, "report")
    ]
    return Report(model.summary(), sections, study.placement, scene, maps)


def _add_grids(study: Study, section: Section) -> None:
    if study.placement is None:
        return
    names, model = list(study.covariates), study.model
    pairs: list[Any] = list(islice(combinations(names, 2), _MOST_GRIDS))
    # The origin may be a time at which nobody was seen, such as birth.
    time = float(study.visits.times.mean())
    for columns, rows in pairs or [(name, None) for name in names]:
        shown = [str(name) for name in (columns, rows) if name is not None]
        section.picture(
            "_".join(["grid", *shown]),
            f"The population's shape at time {time:.6g}, by {' and '.join(shown)}. Each "
            "cell counts the subjects nearest to it; a hatched cell has none.",
            partial(
                plot_covariate_grid,
                model,
                columns,
                rows,
                study.cohort.faces,
                time=time,
                size=study.placement.size,
                view=study.placement.view(model.intercept_),
            ),
            SHEET,
        )


def _tests(study: Study) -> Section:
    section, options = Section("Tests"), study.options
    if not options.n_permutations:
        section.note("No permutations were asked for, so nothing was tested.")
        return section
    draws = {"n_permutations": options.n_permutations, **options.running}
    least = f"{options.n_permutations} permutations give no p-value below"
    least += f" {1 / (1 + options.n_permutations):.3g}."
    with section.attempt("The test of time"):
        section.table(
            "test_of_time",
            f"Is time irrelevant? Each subject's visits are permuted. {least}",
            inference.permutation_test(*study.data, **draws).to_frame(),
        )
    if study.covariates.columns.empty:
        alone = len(study.covariates) == 1
        reason = "there is one subject" if alone else "the model has none"
        section.note(f"No covariate could be tested: {reason}.")
        return section
    with section.attempt("The tests of covariates"):
        section.table(
            "tests_of_covariates",
            "Does a covariate matter, adjusted for the others: on the anchor, on the "
            "change over time, or on both? Whole subjects are permuted. The p-values "
            "are not corrected for their number.",
            inference.covariate_tests(*study.data, **draws).to_frame(),
        )
    return section


def _maps(study: Study, section: Section) -> dict[Hashable, Any]:
    """Add where each covariate acts, and return that in the input's coordinates."""
    maps: dict[Hashable, Any] = {}
    options, placement, cohort = study.options, study.placement, study.cohort
    if placement is None or not options.n_permutations:
        return maps
    for name in study.covariates:
        with section.attempt(f"The map of {name}"):
            found = inference.landmark_test(
                *study.data, name, options.n_permutations, **options.running
            )
            found = maps[name] = replace(
                found,
                shape=found.shape @ placement.matrix,
                effect=found.effect * placement.size,
            )
            section.picture(
                f"map_{name}",
                f"Where {name} acts: each point's root mean square displacement, in "
                "the input's units.",
                partial(
                    plot_significance,
                    found,
                    cohort.faces,
                    alpha=options.alpha,
                    label=f"Effect of {name}",
                ),
                STRIP,
            )
            table = found.to_frame()
            if cohort.names:
                table.index = pd.Index(cohort.names, name="landmark")
            table = table.sort_values("statistic", ascending=False)
            caption = f"The effect of {name} at each point, the clearest first."
            section.table(f"map_{name}", caption, table, is_folded=True)
    return maps


def _uncertainty(study: Study) -> Section:
    section, options = Section("Uncertainty"), study.options
    if not options.n_resamples:
        section.note("No resamples were asked for, so there are no intervals.")
        return section
    if len(study.covariates) == 1:
        section.note("The bootstrap could not be run: there is one subject.")
        return section
    with section.attempt("The bootstrap"):
        result = inference.bootstrap(
            *study.data, options.n_resamples, **options.running
        )
        table = result.to_frame(1 - options.alpha)
        caption = (
            f"Coefficients with {100 * (1 - options.alpha):g}% confidence, from "
            f"{options.n_resamples} resamples of the subjects."
        )
        if "radius" in table:
            caption += " A vector differs from zero if its norm is past the radius."
        section.table("bootstrap", caption, table)
        for name in study.covariates:
            _add_contrasts(study, section, result, name)
    return section


def _add_contrasts(study: Study, section: Section, result: Any, name: Hashable) -> None:
    tables = {
        label: rows_at(study.model, profile, study.times)
        for label, profile in study.profiles_of(name).items()
    }
    first, *others = tables
    label = "Difference" if len(study.score_names) == 1 else None
    if study.placement is not None:
        label = "Shape distance, size aside"
    for number, other in enumerate(others, 1):
        band = result.contrast(tables[other], tables[first], 1 - study.options.alpha)
        section.picture(
            f"contrast_{name}_{number}",
            f"{other} against {first}. They differ where the band is clear of zero.",
            partial(diagnostics.plot_band, band, label=label),
        )


def _degrees(study: Study) -> Section:
    section, model, options = Section("Degree"), study.model, study.options
    top, visits = model.degree, study.visits
    n_times = pd.Series(visits.times).groupby(visits.codes).nunique()
    if model.time_basis == "polynomial":
        top = max(top, min(top + 2, int(n_times.median()) - 2))
    if top < 2:
        section.note("No other degree was tried.")
        return section
    compare = partial(
        inference.scores_by_degree,
        *study.data,
        range(1, top + 1),
        n_jobs=options.n_jobs,
        progress=options.progress,
    )
    scores = None
    if options.n_folds and math.prod(study.cohort.points.shape) > _MOST_HELD:
        section.note("Cross-validation was left out, as it holds the cohort in memory.")
    elif options.n_folds:
        with section.attempt("Cross-validation"):
            n_folds = max(min(options.n_folds, int(n_times.max())), 2)
            folds = inference.HeldOutVisits(n_folds, model.subject, model.time)
            scores = compare(folds)
    with section.attempt("The comparison of degrees"):
        scores = compare() if scores is None else scores
        plot = partial(diagnostics.plot_error_by_degree, scores)
        section.picture("error_by_degree", "The error in the fitted visits.", plot)
        if "held_out_error" in scores:
            caption = "The error in held-out visits: choose the degree by this one."
            section.picture("held_out_error", caption, partial(plot, held_out=True))
        plot = partial(diagnostics.plot_r_squared_by_degree, scores)
        section.picture("r_squared_by_degree", "The R² of a subject.", plot)
        section.table("degrees", "The fit by degree in time.", scores)
    return section


def _diagnostics(study: Study) -> Section:
    section = Section("Diagnostics")
    residuals = inference.residuals(*study.data)
    plot = partial(diagnostics.plot_residuals, residuals)
    caption = "Each visit's geodesic distance from its subject's trajectory."
    if study.model.subject_scores_.min() > 1 - 1e-12:
        text = "The trajectories pass through every visit, so nothing checks the fit."
        section.note(text, is_warning=True)
    else:
        section.picture("residuals", caption, plot)
    subjects = study.model.subject_scores_.rename_axis("subject").to_frame()
    with section.attempt("The measure of influence"):
        influence = inference.influence(*study.data)
        subjects = subjects.join(influence).sort_values(
            "cooks_distance", ascending=False
        )
        if np.isfinite(distances := influence["cooks_distance"]).any():
            plot = partial(
                diagnostics.plot_influence, distances, label="Cook's distance"
            )
            section.picture("influence", "Who moves the population most.", plot)
    section.table("subjects", "The subjects.", subjects, is_folded=True)
    worst = residuals.sort_values("distance", ascending=False)
    section.table(
        "residuals", "The visits, the worst fitted first.", worst, is_folded=True
    )
    return section
