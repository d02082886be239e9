"""Checks of parameters."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

MAX_COUNT = 1000


def check_count(name: str, value: Any, least: int) -> None:
    """Refuse a parameter that is not an integer in its range."""
    if not isinstance(value, Integral) or not least <= int(value) <= MAX_COUNT:
        raise ValueError(
            f"{name} must be an integer from {least} to {MAX_COUNT}, not {value!r}."
        )


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    """Refuse a parameter that is not one of its choices."""
    if value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}, not {value!r}.")


def check_confidence(confidence: float) -> None:
    """Refuse a confidence that is not a probability."""
    if not 0 < confidence < 1:
        raise ValueError(
            f"confidence must lie between 0 and 1, as 0.95 does; got {confidence}."
        )
