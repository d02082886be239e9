"""From the user's options and scores to each score's family."""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from geomstats_hgpm._checks import check_choice
from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.charts import Chart
from geomstats_hgpm.learning.time_shift.families.continuous import (
    Censored,
    Gaussian,
    Proportional,
    Student,
)
from geomstats_hgpm.learning.time_shift.families.discrete import (
    Binomial,
    Discrete,
    Ordinal,
)
from geomstats_hgpm.learning.time_shift.families.family import Family

NAMES = ("auto", "gaussian", "student", "proportional", "binomial", "ordinal")
MAX_AUTO_GRADES = 6
"""With "auto", a score of more distinct values is Gaussian."""
MAX_GRADES, MAX_ITEMS = 25, 1000

Names = str | Sequence[str] | Mapping[Hashable, str]
Limits = float | Sequence[float | None] | Mapping[Hashable, float] | None


@dataclass(frozen=True)
class NoiseOptions:
    """The estimator's parameters of the same names."""

    noise: Names = "auto"
    floor: Limits = None
    ceiling: Limits = None

    def check(self, has_scores: bool) -> None:
        """Refuse an unknown family, and any but the Gaussian on other spaces."""
        for name in _entries(self.noise):
            check_choice("noise", name, NAMES)
        limits = [*_entries(self.floor), *_entries(self.ceiling)]
        limits = [one for one in limits if one is not None]
        if not all(isinstance(one, int | float | np.number) for one in limits):
            raise ValueError(f"floor and ceiling must be numbers; got {limits}.")
        if not has_scores and (limits or {*_entries(self.noise)} - {*NAMES[:2]}):
            raise ValueError(
                "noise, floor and ceiling apply only to spaces of scores. On this space "
                "the noise is Gaussian and isotropic, so leave them out."
            )

    def families(
        self, chart: Chart, scores: Array, names: tuple[str, ...]
    ) -> tuple[Family, ...]:
        """Return the family of each column of scores, shape=[n, n_scores]."""
        kinds = _per_score("noise", self.noise, names, "auto")
        floors = _per_score("floor", self.floor, names, -np.inf)
        ceilings = _per_score("ceiling", self.ceiling, names, np.inf)
        return tuple(
            _Score(
                score_label(names, at),
                np.unique(column[~np.isnan(column)]),
                column[~np.isnan(column)],
                float(chart.low[at]),
                float(chart.high[at]),
            ).family(kinds[at], float(floors[at]), float(ceilings[at]))
            for at, column in enumerate(scores.T)
        )


def score_label(names: tuple[str, ...], place: int) -> str:
    """Name a score at the start of a sentence."""
    return f"Score {names[place]!r}" if len(names) > 1 else "The score"


def _entries(option: Names | Limits) -> list:
    if isinstance(option, Mapping):
        return list(option.values())
    return list(np.ravel(np.array(option, dtype=object)))


def _per_score(
    parameter: str, option: Names | Limits, names: tuple[str, ...], default: object
) -> list:
    """Spread one value, a value for each score, or values by name over the scores."""
    if isinstance(option, Mapping):
        given = {str(name): value for name, value in option.items()}
        if unknown := sorted(given.keys() - names):
            raise ValueError(
                f"{parameter} names {unknown}, but the scores are {list(names)}."
            )
        values = [given.get(name) for name in names]
    else:
        values = _entries(option) * (
            1 if np.asarray(option, object).ndim else len(names)
        )
    if len(values) != len(names):
        raise ValueError(
            f"{parameter} must be one value, or one for each of the {len(names)} "
            f"scores; got {len(values)}."
        )
    return [default if value is None else value for value in values]


@dataclass(frozen=True)
class _Score:
    """One score's distinct values, all its values, and the bounds of its space."""

    label: str
    distinct: Array
    values: Array
    low: float
    high: float

    def family(self, kind: str, floor: float, ceiling: float) -> Family:
        if (floor, ceiling) != (-np.inf, np.inf):
            return self._censored(kind, floor, ceiling)
        builders: dict[str, Callable[[], Family]] = {
            "gaussian": Gaussian,
            "student": Student,
            "proportional": self._proportional,
            "binomial": self._binomial,
            "ordinal": self._ordinal,
        }
        return builders[self._guess() if kind == "auto" else kind]()

    def _guess(self) -> str:
        """Take a score for grades if it has very few values, which each recur."""
        count = len(self.distinct)
        if count > MAX_AUTO_GRADES or len(self.values) < 5 * count:
            return "gaussian"
        if self.distinct[0] < self.low or self.distinct[-1] > self.high:
            return "gaussian"
        is_item = self.high - self.low == 1 and {*self.distinct} == {
            self.low,
            self.high,
        }
        return "binomial" if is_item else "ordinal"

    def _censored(self, kind: str, floor: float, ceiling: float) -> Censored:
        if kind not in NAMES[:2]:
            raise ValueError(
                f"{self.label} has {kind} noise, but only a Gaussian score can have a "
                "floor or a ceiling."
            )
        if np.count_nonzero((floor < self.distinct) & (self.distinct < ceiling)) < 2:
            raise ValueError(
                f"{self.label} needs two or more values between floor={floor:g} and "
                f"ceiling={ceiling:g}; it runs from {self.distinct[0]:g} to "
                f"{self.distinct[-1]:g}."
            )
        return Censored(floor, ceiling)

    def _proportional(self) -> Proportional:
        # The scores that are not positive are refused later, by their rows.
        positive = np.sort(self.values[self.values > 0])
        return Proportional(float(np.exp(np.log(positive).sum() / len(self.values))))

    def _binomial(self) -> Binomial:
        n_items = self.high - self.low
        if not (1 <= n_items <= MAX_ITEMS and n_items % 1 == 0):
            raise ValueError(
                f"{self.label} is binomial, so its space must give the number of items, "
                f"a whole number up to {MAX_ITEMS}, as LogisticSpace(low=0, high=30) "
                f"does. Its bounds are {self.low:g} and {self.high:g}."
            )
        return Binomial(self.low, self.high)

    def _ordinal(self) -> Ordinal:
        grades = tuple(self.distinct.tolist())
        if len(grades) > MAX_GRADES:
            raise ValueError(
                f"{self.label} has {len(grades)} distinct values, and an ordinal score "
                f"may have {MAX_GRADES}. For a count of items, use 'binomial'."
            )
        if grades[0] < self.low or grades[-1] > self.high:
            raise ValueError(
                f"{self.label} has grades from {grades[0]:g} to {grades[-1]:g}, outside "
                f"the space's low={self.low:g} and high={self.high:g}."
            )
        is_bounded = np.isfinite(self.high - self.low)
        return Ordinal(grades, self.low, self.high) if is_bounded else Ordinal(grades)


def check_possible(
    families: tuple[Family, ...],
    scores: Array,
    names: tuple[str, ...],
    describe: Callable[[int], str],
) -> None:
    """Refuse a score that its family cannot give, and warn of a grade that is new."""
    for place, (family, column) in enumerate(zip(families, scores.T, strict=True)):
        if isinstance(family, Discrete):
            step = np.diff(family.values).min()
            is_wrong = np.abs(column - family.possible(column)) > 1e-9 * step
            need = (
                f"A binomial score is a count of items from {family.low:g} to "
                f"{family.high:g}: give counts and not shares, with the scale's own "
                "bounds, as in LogisticSpace(low=0, high=30)."
            )
        elif isinstance(family, Proportional):
            is_wrong = column <= 0
            need = (
                "Proportional noise needs positive scores. For a limit of detection, "
                "use Gaussian noise with a floor."
            )
        else:
            continue
        if not is_wrong.any():
            continue
        row = int(is_wrong.argmax())
        found = f"{score_label(names, place)} of {describe(row)} is {column[row]:g}"
        if not isinstance(family, Ordinal):
            raise ValueError(f"{found}. {need}")
        warnings.warn(
            f"{found}, which is none of the fitted grades, {list(family.grades)}. Such "
            f"scores ({is_wrong.sum()}) count as the nearest grade.",
            stacklevel=5,
        )
