"""The analyses in the report of a time-shift model."""

from collections.abc import Hashable
from functools import partial

import numpy as np
import pandas as pd
from geomstats.geometry.euclidean import Euclidean
from scipy.special import ndtri

from geomstats_hgpm.design.covariates import Covariate
from geomstats_hgpm.learning.time_shift.model import TimeShiftModel
from geomstats_hgpm.visualization.results import sections
from geomstats_hgpm.visualization.results.event_report import (
    chances_in_words,
    event_section,
)
from geomstats_hgpm.visualization.results.items import Report, Section
from geomstats_hgpm.visualization.results.outcomes import (
    ShownOutcome,
    ShownScores,
    Tract,
)
from geomstats_hgpm.visualization.results.significance import overall, run_tests
from geomstats_hgpm.visualization.results.study import Study
from geomstats_hgpm.visualization.results.units import amount, titled, with_unit
from geomstats_hgpm.visualization.scores import (
    draw_curves,
    plot_random_effects,
    plot_scores,
    plot_velocity,
)

_MOST_VELOCITIES = 4
_PARTS = "the part that was tested: the change is the pace, and the anchor all else"


def time_shift_report(outcome: ShownOutcome[TimeShiftModel]) -> Report:
    """Run the tests and the diagnostics, and draw the figures."""
    population = sections.population_section(outcome)
    _add_stages(population, outcome)
    if outcome.study.model.degree > 1:
        _add_velocities(population, outcome)
    ranking = sections.rank_visits(outcome)
    subjects, words = _subjects(outcome)
    shown = [
        population,
        _effects(outcome),
        subjects,
        sections.fit_section(outcome, ranking),
        _parameters(outcome),
    ]
    if outcome.study.model.event is not None:
        shown.insert(2, events := event_section(outcome.study))
        with events.attempt("The subjects' chances"):
            words += chances_in_words(outcome.study)
    return sections.assemble(outcome, shown, ranking, words)


def _add_stages(section: Section, outcome: ShownOutcome[TimeShiftModel]) -> None:
    if not isinstance(outcome, ShownScores):
        return
    study = outcome.study
    for place, (name, label) in enumerate(
        zip(outcome.words, outcome.labels, strict=True)
    ):
        section.picture(
            f"{name}_reparametrised",
            f"{name} once each subject's timing and pace are taken out. What spread "
            "remains is noise, and any difference in level.",
            partial(plot_scores, *study.data, place, reparametrized=True),
            xlabel=f"{study.units.time_label}, at the average timing and pace",
            ylabel=label,
        )


def _add_velocities(section: Section, outcome: ShownOutcome[TimeShiftModel]) -> None:
    """Say and show when a bent trajectory is fastest."""
    study, model = outcome.study, outcome.study.model
    units, confidence = study.units, study.options.confidence
    rows = pd.DataFrame(
        study.profiles.values(), pd.Index(study.profiles, name="profile")
    )
    shown = study.profiles_of(*list(study.values)[:1]) if study.values else None
    for place, name, unit in _quantities(outcome):
        unit = units.per_time(unit)
        with section.attempt("The velocity"):
            section.picture(
                f"velocity_{name}",
                f"How fast {name} changes in the population, with {study.options.percent} "
                "confidence at each time.",
                partial(
                    plot_velocity,
                    model,
                    shown,
                    place or 0,
                    confidence=confidence,
                    size=outcome.scale,
                ),
                ylabel=titled("Speed" if place is None else "Velocity", unit),
            )
            peaks = model.peak_velocity(rows, place, confidence, "population")
            speeds = peaks.columns[peaks.columns.str.startswith("velocity")]
            peaks[speeds] *= outcome.scale
            if np.isnan((usual := peaks.iloc[0])["time"]):
                continue
            caption = f"When {name} changes fastest."
            section.table(
                f"peaks_{name}",
                caption,
                peaks,
                dict.fromkeys(speeds, unit)
                | dict.fromkeys(["time_lower", "time_upper"], units.time),
            )
            section.finding(
                "The fastest change.",
                f"In the typical subject, {name} changes fastest at "
                f"{units.moment(usual['time'])} ({study.options.percent} interval "
                f"{units.moment(usual['time_lower'])} to {units.moment(usual['time_upper'])}), "
                f"by {with_unit(usual['velocity'], unit)}.",
            )


def _quantities(
    outcome: ShownOutcome[TimeShiftModel],
) -> list[tuple[int | None, str, str | None]]:
    """List what has a velocity: its place among the scores, its name and its unit."""
    if isinstance(outcome, ShownScores):
        return list(
            zip(range(_MOST_VELOCITIES), outcome.words, outcome.units, strict=False)
        )
    return [] if isinstance(outcome, Tract) else [(None, outcome.noun, outcome.unit)]


def _effects(outcome: ShownOutcome[TimeShiftModel]) -> Section:
    study, model = outcome.study, outcome.study.model
    section = study.section("effects", "Effects and tests")
    tables = model.summary(study.options.confidence).tables.values()
    phrases: dict[str, list[str]] = {}
    for table in tables:
        if "acts on" in table.index.names:
            for (term, *kind), values in table[
                ["estimate", "lower", "upper"]
            ].iterrows():
                phrases.setdefault(term, []).append(
                    _effect_in_words(outcome, values, *kind)
                )
    tests = run_tests(section, outcome, False, _PARTS) if phrases else {}
    for covariate in model.fit_.design.covariates:
        sentences = [
            f"{_compared(study, covariate, place)}: {'; '.join(phrases[term])}."
            for place, term in enumerate(covariate.variables)
            if term in phrases
        ]
        if not sentences:
            # It acts on the hazard alone, of which the section on events tells.
            continue
        test = overall(tests, covariate.name)
        sections.add_effect(section, outcome, [covariate.name], test, *sentences)
    return section


def _compared(study: Study[TimeShiftModel], covariate: Covariate, place: int) -> str:
    """Say what one more unit of a covariate's term means."""
    name, levels = covariate.name, covariate.levels
    values = study.covariates[name]
    if levels and not covariate.grades:
        return f"With {name} = {levels[place + 1]} rather than {name} = {levels[0]}"
    if not covariate.grades and set(values) == {0, 1}:
        return f"With {name} = {values.max()} rather than {name} = {values.min()}"
    unit = "grade" if covariate.grades else study.units.by_name.get(str(name), "unit")
    return f"For each 1 {unit} more of {name}"


def _effect_in_words(
    outcome: ShownOutcome[TimeShiftModel], values: pd.Series, target: str, scale: str
) -> str:
    study, model = outcome.study, outcome.study.model
    if target == "onset":
        unit = f" {study.units.duration_unit}"
        return f"the change comes {_signed(study, values, unit, 'earlier', 'later')}"
    if target == "pace":
        return f"the pace is {_signed(study, values, '%', 'slower', 'faster')}"
    if target.startswith("amplitude"):
        height = _signed(study, values, "%", "lower", "higher")
        odds = " in odds" * scale.endswith("odds")
        return f"the {target.replace('amplitude', 'plateau')} is {height}{odds}"
    unit = f" {outcome.unit}" if outcome.unit else ""
    if isinstance(model.space, Euclidean) and model.space.dim == 1:
        level = _signed(
            study, values * np.sign(model.modes_.item()), unit, "lower", "higher"
        )
        return f"the whole curve is {level}"
    unit = "" if isinstance(outcome, ShownScores) else unit
    moved = _signed(study, outcome.scale * values, unit, "back", "forward")
    return f"it lies {moved} along {target.replace('source_', 'mode ')}"


def _signed(
    study: Study[TimeShiftModel], values: pd.Series, unit: str, below: str, above: str
) -> str:
    """Put an estimate and its interval in words, with no minus sign."""

    def in_words(value: float) -> str:
        return f"{amount(abs(value))}{unit} {below if value < 0 else above}"

    estimate, lower, upper = values
    if not np.isfinite([lower, upper]).all():
        return in_words(estimate)
    interval = f"{in_words(lower)} to {in_words(upper)}"
    if lower * upper > 0:
        interval = " to ".join(map(amount, sorted([abs(lower), abs(upper)]))) + unit
    return f"{in_words(estimate)} ({study.options.percent} interval {interval})"


def _subjects(outcome: ShownOutcome[TimeShiftModel]) -> tuple[Section, pd.Series]:
    """Tabulate and draw the subjects, and say in words what is particular to each."""
    study, model = outcome.study, outcome.study.model
    section, units = study.section("subjects", "The subjects"), study.units
    reach = ndtri(1 - study.options.alpha / 2)
    factor = np.exp(reach * model.log_acceleration_std_)
    alike = " of one class" * (model.n_classes > 1)
    alike += " with the same covariates" * bool(study.values)
    section.finding(
        "Early or late, fast or slow.",
        f"{study.options.percent} of subjects{alike} are at most "
        f"{units.duration(reach * model.time_shift_std_)} earlier or later than the "
        f"average, and change {amount(1 / factor)} to {amount(factor)} times as fast.",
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
    for number, unit in enumerate(
        np.eye(len(model.source_std_))[: sections.MOST_MODES], 1
    ):
        ends = (outcome.placed(model.curve(study.times, sd * unit)) for sd in (-2, 2))
        outcome.draw_variation(section, f"mode {number}", *ends)
    if len(section.items) > n_items:
        section.items.insert(n_items, sections.MODES)
    effects = model.random_effects_.rename_axis("subject")
    effects = effects.assign(pace=np.exp(effects["log_acceleration"]))
    shown = effects[["n_visits", "time_shift", "time_shift_std", "pace"]]
    words, titles = _subjects_in_words(study), _timing_units(study)
    if model.n_classes > 1:
        chances = _add_classes(section, outcome)
        shown = shown.assign(
            likeliest_class=chances.idxmax(axis=1), chance=chances.max(axis=1)
        )
        if model.stable_class:
            # One who does not change has no timing and no pace.
            is_stable = shown["likeliest_class"] == model.n_classes
            shown.loc[is_stable, ["time_shift", "time_shift_std", "pace"]] = np.nan
            words[is_stable] = "Stable."
        words += [
            f" It is in class {likeliest}, with a chance of {chance:.0%}."
            for likeliest, chance in zip(
                shown["likeliest_class"], shown["chance"], strict=True
            )
        ]
    params = model.fit_.params
    # A capped amplitude is not the exponential of its effect.
    if "log_amplitude" in effects and not params.structure.is_capped.any():
        excess = effects["log_amplitude"] - params.log_amplitude[0]
        shown = shown.assign(plateau=np.exp(excess))
        words += shown["plateau"].map(
            " Its plateau is {:.2f} times the average.".format
        )
    if model.degree > 1 and len(quantities := _quantities(outcome)) == 1:
        with section.attempt("The subjects' peaks"):
            place, _, unit = quantities[0]
            peaks = model.peak_velocity(
                score=place, confidence=study.options.confidence
            )
            times, speeds = peaks["time"], peaks["velocity"] * outcome.scale
            shown = shown.assign(
                peak_time=units.shown_times(times), peak_velocity=speeds
            )
            titles |= {
                "peak_time": None if units.has_dates else units.time,
                "peak_velocity": units.per_time(unit),
            }
            words += [
                f" It changes fastest at {units.moment(time)}, by "
                f"{with_unit(speed, units.per_time(unit))}."
                if np.isfinite(time)
                else ""
                for time, speed in zip(times, speeds, strict=True)
            ]
    section.table("subjects", "Each subject's timing and pace.", shown, titles)
    return section, words


def _add_classes(
    section: Section, outcome: ShownOutcome[TimeShiftModel]
) -> pd.DataFrame:
    """Say and show how the classes differ, and return each subject's chances."""
    study, model = outcome.study, outcome.study.model
    shares, chances = model.classes_["share"], model.class_probabilities_
    curves = {
        f"Class {number}": outcome.placed(model.curve(study.times, subtype=number))
        for number in chances
    }
    section.finding(
        "Classes of subjects.",
        *(
            f"{label} holds {share:.0%}: {outcome.change_in_words(curve[0], curve[-1])}."
            for (label, curve), share in zip(curves.items(), shares, strict=True)
        ),
    )
    for place, name, unit in _quantities(outcome):
        if place is not None:
            own = {label: curve[:, place] for label, curve in curves.items()}
            plot = partial(draw_curves, study.times, own)
            section.picture(
                f"classes_{name}",
                f"Each class's {name}.",
                plot,
                ylabel=titled(name, unit),
            )
    caption = "Each subject's chance of being in each class."
    section.table(
        "class_probabilities",
        caption,
        chances.add_prefix("class_").rename_axis("subject"),
    )
    return chances


def _timing_units(study: Study[TimeShiftModel]) -> dict[Hashable, str | None]:
    names = "time_shift", "time_shift_std", "residual_time_shift"
    return dict.fromkeys(names, study.units.duration_unit)


def _parameters(outcome: ShownOutcome[TimeShiftModel]) -> Section:
    section, study = sections.parameter_section(outcome), outcome.study
    section.table(
        "random_effects",
        "Each subject's posterior means and standard deviations.",
        study.model.random_effects_.rename_axis("subject"),
        _timing_units(study),
    )
    return section


def _subjects_in_words(study: Study[TimeShiftModel]) -> pd.Series:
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
