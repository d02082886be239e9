"""Scores, each with a name and a scale of its own."""

from collections.abc import Hashable, Iterable
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from geomstats_hgpm._text import enumerate_some
from geomstats_hgpm._typing import Array
from geomstats_hgpm.visualization import profiles
from geomstats_hgpm.visualization.results import outlook
from geomstats_hgpm.visualization.results.items import Section
from geomstats_hgpm.visualization.results.outcomes.points import (
    ShownOutcome,
    root_mean_square,
)
from geomstats_hgpm.visualization.results.packing import rounded
from geomstats_hgpm.visualization.results.study import Study
from geomstats_hgpm.visualization.results.units import (
    amount,
    titled,
    with_unit,
    without_unit,
)
from geomstats_hgpm.visualization.scores import draw_curves, plot_profiles

_MOST_NAMED = 4
# Of each curve that the page holds for all its subjects and scores together.
_MOST_CURVE_POINTS = 50_000
# An interval costs several times what a prediction does.
_MOST_INTERVALS = 2_000


class ShownScores(ShownOutcome):
    """One score or several."""

    site, legend = "score", ""

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        count = study.model.space.dim
        numbered = [f"Score {number}" for number in range(1, count + 1)]
        self.names = list(study.cohort.names or (numbered if count > 1 else ["Score"]))
        self.units = [study.units.by_name.get(name) for name in self.names]
        self.labels = list(map(titled, self.names, self.units))
        self.words = list(map(without_unit, self.names, self.units))
        self.noun = self.words[0] if count == 1 else "the scores"
        self.unit = self.units[0] if len(set(self.units)) == 1 else None
        self.observed = study.points(np.arange(len(study.left_out))).reshape(-1, count)
        self.spreads = np.nanstd(self.observed[study.sound], axis=0) + 1e-300

    @property
    def has_maps(self) -> bool:
        """Whether there are several scores."""
        return len(self.names) > 1

    def distances(self, points: Array, others: Array) -> Array:
        """Measure pairs of predictions, in the scores' standard deviations."""
        return root_mean_square((points - others) / self.spreads, axis=1)

    def _largest_first(self, phrases: Iterable[str], changes: Array) -> str:
        said, order = list(phrases), np.arange(len(changes))
        if len(order) > _MOST_NAMED:
            order = np.argsort(-np.abs(changes) / self.spreads)
        return enumerate_some((said[place] for place in order), _MOST_NAMED)

    def change_in_words(self, start: Array, end: Array) -> str:
        """Say from what to what each score goes."""
        phrases = (
            (
                f"{name} stays at "
                if amount(first) == amount(last)
                else f"{name} {'falls' if last < first else 'rises'} from {amount(first)} to "
            )
            + with_unit(last, unit)
            for name, unit, first, last in zip(
                self.words, self.units, start, end, strict=True
            )
        )
        return self._largest_first(phrases, end - start)

    def difference_in_words(self, point: Array, other: Array, where: bool) -> str:
        """Say how much higher or lower each score is."""
        phrases = (
            f"{name} is {with_unit(abs(gap), unit)} {'lower' if gap < 0 else 'higher'}"
            for name, unit, gap in zip(
                self.words, self.units, point - other, strict=True
            )
        )
        return self._largest_first(phrases, point - other)

    def _draw(
        self, section: Section, suffix: str, shown: dict[str, profiles.Profile]
    ) -> None:
        for place, (name, label) in enumerate(
            zip(self.words, self.labels, strict=True)
        ):
            plot = partial(plot_profiles, *self.study.data, shown, place, label=label)
            caption = f"The population's {name}, with the subjects in grey."
            with profiles.extrapolating():
                section.picture(f"{name}{suffix}", caption, plot)

    def draw_change(self, section: Section) -> None:
        """Add the typical subject's curve of each score."""
        self._draw(
            section, "", {profiles.TYPICAL: self.study.profiles[profiles.TYPICAL]}
        )

    def draw_effect(self, section: Section, *names: Hashable) -> None:
        """Add each score's curves for the profiles."""
        suffix = "_by_" + "_".join(map(str, names))
        self._draw(section, suffix, self.study.profiles_of(*names))

    def draw_variation(
        self, section: Section, name: str, low: Array, high: Array
    ) -> None:
        """Add the curves at either end of a mode, of the score that it moves most."""
        if len(times := self.study.times) == 1:
            return
        place = (root_mean_square(high - low, axis=0) / self.spreads).argmax()
        curves = {"−2 SD": low[:, place], "+2 SD": high[:, place]}
        caption = f"{name.capitalize()}, as {self.words[place]} shows it."
        plot = partial(draw_curves, times, curves)
        section.picture(
            name.replace(" ", "_"), caption, plot, ylabel=self.labels[place]
        )

    @cached_property
    def residuals(self) -> pd.DataFrame:
        """By row that has a score: the score that is furthest from its fit."""
        rows = self.comparable[np.isfinite(self.observed[self.comparable]).any(axis=1)]
        observed, fitted = self.observed[rows], self.fitted(rows)
        errors = observed - fitted
        usual = root_mean_square(errors[np.isin(rows, self.study.sound)], axis=0)
        scaled = errors / (usual + 1e-300) if self.has_maps else errors
        worst = np.arange(len(rows)), np.nanargmax(np.abs(scaled), axis=1)
        columns = {
            "distance": root_mean_square(scaled, axis=1),
            "worst_score": np.array(self.labels, dtype=object)[worst[1]],
            "observed": observed[worst],
            "fitted": fitted[worst],
        }
        table = pd.DataFrame(columns, rows)
        return table if self.has_maps else table.drop(columns="worst_score")

    @property
    def is_interpolated(self) -> bool:
        """Whether the residuals are only rounding error."""
        errors = self.residuals["observed"] - self.residuals["fitted"]
        return not errors.abs().max() > 1e-6 * self.spreads.min()

    @property
    def residual_units(self) -> dict[Hashable, str | None]:
        """Of the columns of `residuals`."""
        if self.has_maps:
            return {"distance": "usual errors"}
        return dict.fromkeys(["distance", "observed", "fitted"], self.unit)

    def worst_in_words(self, visit: pd.Series) -> str:
        """Give the worst score beside its fit."""
        place = self.labels.index(visit.get("worst_score", self.labels[0]))
        return (
            f"{self.words[place]} is {with_unit(visit['observed'], self.units[place])} "
            f"where the fit has {amount(visit['fitted'])}"
        )

    def look_up(self, ranking: pd.DataFrame) -> dict[str, Any]:
        """Return the observed scores, and each subject's curves and forecast."""
        study, n_scores = self.study, len(self.names)
        steps = self.spreads / 200
        series = [
            {"label": label, "unit": unit, "observed": rounded(values, step)}
            for label, unit, values, step in zip(
                self.labels,
                self.units,
                self.observed[ranking.index].T,
                steps,
                strict=True,
            )
        ]
        table = outlook.follow_up(study)
        if not (table["next"] > table["last"]).any():
            rows = np.intersect1d(ranking.index, self.comparable)
            fitted = pd.DataFrame(self.fitted(rows), rows).reindex(ranking.index)
            for each, own, step in zip(series, fitted.to_numpy().T, steps, strict=True):
                each["expected"] = rounded(own, step)
            return {"series": series}
        n_times = int(np.clip(_MOST_CURVE_POINTS / (len(table) * n_scores), 4, 25))
        n_ahead = int(np.clip(_MOST_INTERVALS / (len(table) * n_scores), 2, 5))
        seen, whole = (
            outlook.rows_at(study, outlook.steps(table["first"], table[end], n_times))
            for end in ("last", "next")
        )
        found = outlook.forecast(
            study, outlook.steps(table["last"], table["next"], n_ahead)
        )
        curves = {"forecast": found.mean}
        if found.lower is not None:
            curves |= {"lower": found.lower, "upper": found.upper}
        with profiles.extrapolating():
            curves["fitted"] = study.model.predict(seen)
            curves["population"] = study.model.predict(whole, "population")
        for name, values in curves.items():
            by_score = np.reshape(values, (len(table), -1, n_scores)).transpose(2, 0, 1)
            for each, own, step in zip(series, by_score, steps, strict=True):
                each[name] = rounded(own, step)
        spans = rounded(table.to_numpy(), np.ptp(study.times) / 1e5)
        return {
            "series": series,
            "curveCodes": table.index.tolist(),
            "curveSpans": spans,
        }
