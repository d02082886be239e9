"""The analyses in the report of a time-shift model."""

from collections.abc import Hashable
from dataclasses import asdict
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.base import clone

from geomstats_hgpm.inference.resampling import track
from geomstats_hgpm.visualization.results import sections
from geomstats_hgpm.visualization.results.items import Report, Section
from geomstats_hgpm.visualization.results.outcomes import Outcome, Scores
from geomstats_hgpm.visualization.results.study import Study
from geomstats_hgpm.visualization.results.units import amount, titled
from geomstats_hgpm.visualization.scores import plot_random_effects, plot_scores

_MOST_MODES = 3


def time_shift_report(outcome: Outcome) -> Report:
    """Run the tests and the diagnostics, and draw the figures."""
    population = sections.population_section(outcome)
    _add_stages(population, outcome)
    ranking = sections.rank_visits(outcome)
    shown = [
        population,
        _effects(outcome),
        _subjects(outcome),
        sections.fit_section(outcome, ranking),
        _parameters(outcome),
    ]
    return sections.assemble(outcome, shown, ranking, _subjects_in_words(outcome.study))


def _add_stages(section: Section, outcome: Outcome) -> None:
    if not isinstance(outcome, Scores):
        return
    study = outcome.study
    for place, (name, label) in enumerate(
        zip(outcome.names, outcome.labels, strict=True)
    ):
        section.picture(
            f"{name}_reparametrised",
            f"{name} once each subject's timing and pace are taken out. The subjects "
            "gather about the curve if they all follow it.",
            partial(plot_scores, *study.data, place, reparametrized=True),
            xlabel=f"{study.units.time_label}, at the average timing and pace",
            ylabel=label,
        )


def _effects(outcome: Outcome) -> Section:
    study = outcome.study
    section, (model, X, y) = study.section("effects", "Effects and tests"), study.data
    names, tests = list(study.covariates), {}
    for name in track(names, len(names), study.options.progress, "tests"):
        with section.attempt(f"The test of {name}"):
            others = [other for other in names if other != name]
            reduced = clone(model).set_params(covariates=others).fit(X, y, start=model)
            tests[name] = asdict(model.likelihood_ratio_test(reduced))
    if tests:
        section.table(
            "tests",
            "Does a covariate act on timing or pace, adjusted for the others? These are "
            "likelihood-ratio tests, not corrected for their number.",
            pd.DataFrame(tests.values(), pd.Index(tests, name="term")),
        )
    estimates = model.fit_.estimates(study.options.confidence)
    for covariate in model.fit_.design.covariates:
        name = covariate.name
        sentences = [
            _effect_in_words(study, estimates, name, term)
            for term in covariate.variables
        ]
        sections.add_effect(
            section, outcome, [name], tests.get(name, {}).get("pvalue"), *sentences
        )
    return section


def _effect_in_words(
    study: Study, estimates: pd.DataFrame, name: Hashable, term: str
) -> str:
    values = study.covariates[name]
    (coding,) = (one for one in study.model.fit_.design.covariates if one.name == name)
    if term != str(name):
        level = coding.levels[1 + coding.variables.index(term)]
        who = f"With {name} = {level} rather than {name} = {coding.levels[0]}"
    elif not coding.grades and set(values) == {0, 1}:
        who = f"With {name} = {values.max()} rather than {name} = {values.min()}"
    else:
        unit = "grade" if coding.grades else study.units.by_name.get(str(name), "unit")
        who = f"For each 1 {unit} more of {name}"
    ends = ["estimate", "lower", "upper"]
    onset, pace = (
        estimates.loc[f"onset[{term}]", ends],
        estimates.loc[f"pace[{term}]", ends],
    )
    later = _signed(study, onset, f" {study.units.duration_unit}", "earlier", "later")
    faster = _signed(study, 100 * np.expm1(pace), "%", "slower", "faster")
    return f"{who}: the change comes {later}, and is {faster}."


def _signed(study: Study, values: pd.Series, unit: str, below: str, above: str) -> str:
    """Put an estimate and its interval in words, with no minus sign."""

    def in_words(value: float) -> str:
        return f"{amount(abs(value))}{unit} {below if value < 0 else above}"

    estimate, lower, upper = values
    if not np.isfinite([lower, upper]).all():
        return in_words(estimate)
    interval = f"{in_words(lower)} to {in_words(upper)}"
    if lower * upper > 0:
        interval = " to ".join(amount(end) for end in sorted([abs(lower), abs(upper)]))
    return f"{in_words(estimate)} ({study.options.percent} interval {interval})"


def _subjects(outcome: Outcome) -> Section:
    study, model = outcome.study, outcome.study.model
    section, units = study.section("subjects", "The subjects"), study.units
    reach = ndtri(1 - study.options.alpha / 2)
    factor = np.exp(reach * model.log_acceleration_std_)
    alike = " with the same covariates" * bool(study.values)
    section.finding(
        "Early or late, fast or slow.",
        f"Of subjects{alike}, {study.options.percent} are at most "
        f"{units.duration(reach * model.time_shift_std_)} earlier or later than the "
        f"average, and change {amount(1 / factor, 2)} to {amount(factor, 2)} times as fast.",
    )
    draw = partial(
        section.picture,
        xlabel=f"{titled('Time shift', units.time)}: ← earlier, later →",
    )
    caption = "Each subject's timing and pace"
    if study.covariates.columns.empty:
        draw("random_effects", f"{caption}.", partial(plot_random_effects, model))
    for name, values in study.covariates.items():
        plot = partial(plot_random_effects, model, values)
        draw(f"random_effects_by_{name}", f"{caption}, by {name}.", plot)
    n_items = len(section.items)
    for number, unit in enumerate(np.eye(len(model.source_std_))[:_MOST_MODES], 1):
        ends = (outcome.placed(model.curve(study.times, sd * unit)) for sd in (-2, 2))
        outcome.draw_variation(section, f"mode {number}", *ends)
    if len(section.items) > n_items:
        section.items.insert(n_items, sections.MODES)
    effects = model.random_effects_.rename_axis("subject")
    effects = effects.assign(pace=np.exp(effects["log_acceleration"]))
    shown = effects[["n_visits", "time_shift", "time_shift_std", "pace"]]
    section.table(
        "subjects", "Each subject's timing and pace.", shown, _timing_units(study)
    )
    return section


def _timing_units(study: Study) -> dict[Hashable, str | None]:
    names = "time_shift", "time_shift_std", "residual_time_shift"
    return dict.fromkeys(names, study.units.duration_unit)


def _parameters(outcome: Outcome) -> Section:
    section, study = sections.parameter_section(outcome), outcome.study
    section.table(
        "random_effects",
        "Each subject's posterior means and standard deviations.",
        study.model.random_effects_.rename_axis("subject"),
        _timing_units(study),
    )
    return section


def _subjects_in_words(study: Study) -> pd.Series:
    """Say who is early or late, and fast or slow, and whether the visits show it clearly."""
    effects = study.model.random_effects_
    reach, sentences = ndtri(1 - study.options.alpha / 2), []
    for own in effects.itertuples():
        shift, pace = own.time_shift, np.exp(own.log_acceleration)
        timing = (
            f"{study.units.duration(abs(shift))} {'earlier' if shift < 0 else 'later'}"
        )
        early = _pick(shift, reach * own.time_shift_std, "early", "late")
        fast = _pick(
            own.log_acceleration, reach * own.log_acceleration_std, "slow", "fast"
        )
        sentences.append(
            f"{early}: {timing} than the average, give or take "
            f"{amount(reach * own.time_shift_std, 2)}. {fast}: {amount(pace, 2)} times "
            "the average pace."
        )
    return pd.Series(sentences, effects.index)


def _pick(value: float, margin: float, below: str, above: str) -> str:
    if abs(value) <= margin:
        return f"Not clearly {below} or {above}"
    return (below if value < 0 else above).capitalize()
