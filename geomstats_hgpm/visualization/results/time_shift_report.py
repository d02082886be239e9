"""The analyses in the report of a time-shift model."""

from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.subjects import subject_covariates
from geomstats_hgpm.data.visits import read_visits
from geomstats_hgpm.geometry.dispatch import geometry_of
from geomstats_hgpm.inference.resampling import track
from geomstats_hgpm.io import Cohort
from geomstats_hgpm.visualization.diagnostics import plot_residuals
from geomstats_hgpm.visualization.results.report import Report, Section
from geomstats_hgpm.visualization.results.study import (
    Options,
    Study,
    add_stills,
    population_section,
    summary_section,
)
from geomstats_hgpm.visualization.scores import (
    plot_forecast,
    plot_random_effects,
    plot_scores,
)

_MOST_MODES = 3


def time_shift_report(model: Any, cohort: Cohort, options: Options) -> Report:
    """Run the tests and the diagnostics, and draw the figures."""
    visits = read_visits(cohort.table, model.subject, model.time)
    covariates = subject_covariates(
        cohort.table, visits, model.covariates, model.covariate_visit
    )
    study = Study(model, cohort, options, covariates, model.p0_)
    scene = study.scene(modes := _modes(study))
    sections = [summary_section(model), _reparametrization(study)]
    # With no covariates, the population's scores are the average curve just drawn.
    if scene is not None or not covariates.columns.empty:
        sections.append(population_section(study, scene))
    if scene is not None and modes:
        add_stills(sections[-1], scene, "modes", modes)
    sections += [_subjects(study), _tests(study), _diagnostics(study)]
    return Report(model.summary(), sections, study.placement, scene, {})


def _modes(study: Study) -> dict[str, Array]:
    units = np.eye(len(study.model.source_std_))[:_MOST_MODES]
    return {
        f"mode {number} at {shift:+} SD": study.model.curve(study.times, shift * unit)
        for number, unit in enumerate(units, 1)
        for shift in (-2, 2)
    }


def _reparametrization(study: Study) -> Section:
    section = Section("Reparametrisation")
    for place, score in enumerate(study.score_names):
        plot = partial(plot_scores, *study.data, place)
        section.picture(f"{score}_observed", f"{score} as observed.", plot)
        section.picture(
            f"{score}_reparametrised",
            f"{score} once each subject's onset and pace are taken out.",
            partial(plot, reparametrized=True),
        )
    return section


def _subjects(study: Study) -> Section:
    section, effects = Section("Subjects"), study.model.random_effects_
    plot = partial(plot_random_effects, study.model)
    caption = "Each subject's posterior mean onset and pace"
    if study.covariates.columns.empty:
        section.picture("random_effects", f"{caption}.", plot)
    for name, values in study.covariates.items():
        colored = partial(plot, values)
        section.picture(f"random_effects_by_{name}", f"{caption}, by {name}.", colored)
    for word, subject in _examples(study).items():
        section.picture(
            f"forecast_{word}",
            f"The forecast of {study.score_names[0]} for a subject of {word} pace.",
            partial(
                plot_forecast, *study.data, subject, confidence=1 - study.options.alpha
            ),
        )
    caption = "Each subject's posterior means and standard deviations."
    section.table("subjects", caption, effects, is_folded=True)
    return section


def _examples(study: Study) -> dict[str, Any]:
    """Choose a slow, a middling and a fast subject among those seen most often."""
    if not study.score_names:
        return {}
    effects = study.model.random_effects_.reindex(study.visits.labels)
    often = effects[effects["n_visits"] >= effects["n_visits"].median()]
    ranked = often.sort_values(["acceleration", "time_shift"]).index
    shares = {"slow": 0.1, "middling": 0.5, "fast": 0.9}
    return {word: ranked[int(share * len(ranked))] for word, share in shares.items()}


def _tests(study: Study) -> Section:
    section, (model, X, y) = Section("Tests"), study.data
    names, rows = list(study.covariates), {}
    if not names:
        section.note("No covariate could be tested: the model has none.")
    for name in track(names, len(names), study.options.progress, "tests"):
        with section.attempt(f"The test of {name}"):
            others = [other for other in names if other != name]
            reduced = clone(model).set_params(covariates=others).fit(X, y, start=model)
            rows[name] = asdict(model.likelihood_ratio_test(reduced))
    if rows:
        section.table(
            "tests_of_covariates",
            "Does a covariate act on onset or pace, adjusted for the others? These are "
            "likelihood-ratio tests, not corrected for their number.",
            pd.DataFrame(rows.values(), pd.Index(rows, name="term")),
        )
    return section


def _diagnostics(study: Study) -> Section:
    section, (model, X, y) = Section("Diagnostics"), study.data
    table, fitted = study.visits.to_frame(), model.predict(X)
    table["reparametrized_time"] = model.reparametrized_time(X)
    distances = {}
    for place, score in enumerate(study.score_names):
        own = np.reshape(fitted, (len(X), -1))[:, place]
        errors = pd.DataFrame(y).iloc[:, place].to_numpy(float, na_value=np.nan) - own
        table[f"{score}_fitted"], table[f"{score}_residual"] = own, errors
        distances[score] = np.abs(errors)
    if not distances:
        geometry = geometry_of(model.space)
        seen = model.fit_.observe(X, y).take()
        table["distance"] = np.sqrt(geometry.squared_dist(seen, fitted))
        distances["shape" if study.placement else "position"] = table["distance"]
    for name, distance in distances.items():
        plot = partial(plot_residuals, table.assign(distance=distance))
        section.picture(
            f"residuals_{name}",
            f"Each visit's distance from its subject's curve, in {name}.",
            plot,
        )
    section.table("visits", "The visits.", table, is_folded=True)
    return section
