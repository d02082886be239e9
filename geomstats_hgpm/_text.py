"""Users' values in messages, and their natural order."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np


def quote(value: Any) -> str:
    """Show a table's value as the user typed it, without NumPy's type names."""
    return repr(value.item() if isinstance(value, np.generic) else value)


def enumerate_some(items: Iterable[str], limit: int = 5) -> str:
    """Join the first few items, and count the rest."""
    items = list(items)
    rest = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + rest


def natural_key(text: str) -> list[Any]:
    """Split text into words and numbers, which sort ``s2`` before ``s10``."""
    parts = re.split(r"(\d+)", text)
    return [int(part) if odd % 2 else part for odd, part in enumerate(parts)]
