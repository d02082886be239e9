"""Units that a column's name states, as in ``age (years)``."""

import re
from collections.abc import Iterable

BRACKETS = re.compile(r"\s*[(\[]([^()\[\]]*)[)\]]\s*$")

_TIME_UNITS = {
    spelling: spellings.split()[0]
    for spellings in (
        "years year yrs yr y",
        "months month mos mo",
        "weeks week wks wk",
        "days day d",
        "hours hour hrs hr h",
        "minutes minute mins min",
        "seconds second secs sec s",
        "milliseconds ms",
        "frames frame",
    )
    for spelling in spellings.split()
}
_LENGTH = re.compile(r"[nuµμmck]?m|px|pixels?|voxels?|in|inch(es)?", re.IGNORECASE)
_FACTOR = (
    rf"([pnuµμmcdk]?([mglsv]|mol|hz|pa|i?u)|mmhg|{_LENGTH.pattern}|{'|'.join(_TIME_UNITS)}"
    r"|%|°c?|deg(rees)?|rad|points?|pts|lbs?|bpm|cc)(\^?[23]|[²³])?"
)
_UNIT = re.compile(rf"{_FACTOR}(\s?/\s?{_FACTOR})*", re.IGNORECASE)


def words_of(name: str) -> list[str]:
    """Split a name such as ``ageAtScan_2`` into its words, in lower case."""
    return re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def unit_of(name: str) -> str | None:
    """Give the unit in a name's closing brackets; ``(left)`` and ``(0-30)`` are none."""
    text = _bracketed(name)
    return text if _UNIT.fullmatch(text) else None


def time_unit_of(name: str) -> str | None:
    """Give the unit of a time column, such as ``age (y)``, ``AgeDays`` or ``week``."""
    if unit := _TIME_UNITS.get(_bracketed(name).casefold()):
        return unit
    units = {_TIME_UNITS.get(word) for word in words_of(name) if len(word) > 2} - {None}
    return units.pop() if len(units) == 1 else None


def length_unit_of(names: Iterable[str]) -> str | None:
    """Give the unit of coordinate columns, and refuse columns that differ in it."""
    stated = {_bracketed(name): name for name in names}
    units = {
        unit.lower(): name for unit, name in stated.items() if _LENGTH.fullmatch(unit)
    }
    if len(units) > 1:
        first, second, *_ = units.values()
        raise ValueError(
            f"Columns {first!r} and {second!r} differ in unit. Convert one."
        )
    return next(iter(units), None)


def _bracketed(name: str) -> str:
    match = BRACKETS.search(name)
    return match[1].strip() if match else ""
