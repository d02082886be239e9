"""A result that prints as text and shows as HTML."""

from dataclasses import dataclass, field
from html import escape
from typing import Any

import pandas as pd


def _show(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """Named facts, named tables and notes."""

    title: str
    facts: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    """What a reader must know before any number, which stands first."""

    def __repr__(self) -> str:
        width = max(map(len, self.facts), default=0)
        lines = [self.title, "=" * len(self.title)]
        lines += [f"Caution: {caution}\n" for caution in self.cautions]
        lines += [
            f"{key:<{width}}  {_show(value)}" for key, value in self.facts.items()
        ]
        for name, table in self.tables.items():
            lines += ["", name, table.to_string(float_format="{:.4g}".format)]
        lines += [f"\nNote: {note}" for note in self.notes]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        facts = pd.Series({key: _show(value) for key, value in self.facts.items()})
        parts = [
            f"<h3>{escape(self.title)}</h3>",
            *(f"<p><b>Caution:</b> {escape(each)}</p>" for each in self.cautions),
            facts.to_frame().to_html(header=False),
        ]
        for name, table in self.tables.items():
            parts += [
                f"<h4>{escape(name)}</h4>",
                table.to_html(float_format="{:.4g}".format),
            ]
        parts += [f"<p>Note: {escape(note)}</p>" for note in self.notes]
        return "\n".join(parts)
