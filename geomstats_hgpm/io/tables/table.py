"""A user's table, with its subjects, times and covariates understood."""

import codecs
import csv
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geomstats_hgpm._text import enumerate_some, quote
from geomstats_hgpm.io.shapes.files import READERS
from geomstats_hgpm.io.tables.columns import (
    candidates,
    find_column,
    find_role,
    listed,
    role_candidates,
)
from geomstats_hgpm.io.tables.sheets import find_sheet, read_cells
from geomstats_hgpm.io.tables.values import (
    as_covariate,
    as_names,
    as_subjects,
    as_times,
)


@dataclass(frozen=True)
class Dialect:
    """What the user says about how a table is written."""

    sheet: str | None
    decimal: str | None
    date_format: str | None
    encoding: str


@dataclass(frozen=True, eq=False)
class ParsedTable:
    """Cells indexed by the file's row numbers, and the column that has each role."""

    cells: pd.DataFrame
    roles: dict[str, str]
    decimal: str
    date_format: str | None

    @property
    def others(self) -> list[str]:
        """The columns other than subject and time."""
        keys = self.roles.get("subject"), self.roles.get("time")
        return [name for name in self.cells if name not in keys]

    def visits(self, used: Iterable[str] = ()) -> pd.DataFrame:
        """Give ``subject``, ``time`` and the columns not ``used`` for points."""
        columns = {}
        if "subject" in self.roles:
            columns["subject"] = as_subjects(self.cells[self.roles["subject"]])
        if "time" in self.roles:
            times = self.cells[self.roles["time"]]
            columns["time"], dates = as_times(times, self.decimal, self.date_format)
            if dates is not None:
                columns["date"] = dates
        skipped = set(used)
        for name in self.others:
            if name not in skipped:
                column = self.cells[name]
                if name not in (self.roles.get("file"), self.roles.get("specimen")):
                    column = as_covariate(column, self.decimal)
                columns[f"original_{name}" if name in columns else name] = column
        return pd.DataFrame(columns, index=self.cells.index)

    def where(self, wanted: Mapping[str, Any]) -> "ParsedTable":
        """Keep the rows with one of the wanted values, typed or not, in each column."""
        cells = self.cells
        for word, values in wanted.items():
            name = self.roles.get(word.lower()) or find_column(cells, word)
            is_label = name in self.roles.values() and name != self.roles.get("time")
            column = cells[name]
            column = (
                as_names(column) if is_label else as_covariate(column, self.decimal)
            )
            values = [
                _like(column, v) for v in (values if np.ndim(values) else [values])
            ]
            for value in values or [""]:
                if not (column == value).any():
                    known = enumerate_some(map(quote, column.unique()), limit=10)
                    raise ValueError(
                        f"No row has {name} {quote(value)}. There are {known}."
                    )
            cells = cells[column.isin(values)]
        return replace(self, cells=cells)


def load_table(
    path: Path, names: dict[str, str | None], required: Sequence[str], dialect: Dialect
) -> ParsedTable:
    """Read a table; ``names`` has the user's name, or None, for each role."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    if not path.is_file() or path.suffix.lower() in READERS:
        raise ValueError(
            "It is not a table. List the shapes in a .csv or .xlsx file with the "
            "columns subject, time and filename, and read that."
        )
    try:
        codecs.lookup(dialect.encoding)
    except LookupError:
        raise ValueError(f"There is no encoding {dialect.encoding!r}.") from None

    def absent_from(header: Sequence[str]) -> list[str]:
        keys = "subject", "time"
        return [role for role in keys if not _has_role(header, role, names[role])]

    try:
        sheet = find_sheet(path, absent_from, dialect.sheet, dialect.encoding)
        for role in absent_from(sheet.header):
            if role in required or names[role]:
                raise ValueError(
                    f"No column is named {names[role] or role!r}. Rename the {role} "
                    f"column, name it with {role}=, or pass cross_sectional=True if "
                    f"the study has none. The columns are {listed(sheet.header)}."
                )
        roles: dict[str, str] = {}
        # The user's own choices come first, so that no guess takes their columns.
        for role in sorted(names, key=lambda role: names[role] is None):
            free = [name for name in sheet.header if name not in roles.values()]
            if column := find_role(free, role, names[role]):
                roles[role] = column
        text = [
            name
            for role, name in roles.items()
            if role != "time" or dialect.date_format
        ]
        cells, decimal = read_cells(sheet, text, dialect.decimal)
    except UnicodeError:
        raise ValueError(
            f"It is not {dialect.encoding.removesuffix('-sig')} text. Save it as "
            "'CSV UTF-8', or give its encoding, such as 'cp1252' or 'utf-16'."
        ) from None
    except csv.Error as error:
        raise ValueError(f"It is not a table; is a quote open? ({error})") from None
    if absent := [role for role in required if role not in roles]:
        raise ValueError(f"The {absent[0]} needs a column of its own.")
    return ParsedTable(cells, roles, decimal, dialect.date_format)


def _like(column: pd.Series, value: Any) -> Any:
    """Give a value the type of a column's cells."""
    text = str(value)
    if column.dtype.kind == "b":
        return {"true": True, "false": False}.get(text.lower(), value)
    if column.dtype.kind in "iuf":
        with suppress(ValueError):
            return float(text)
    return text


def _has_role(header: Sequence[str], role: str, name: str | None) -> bool:
    return bool(candidates(header, name) if name else role_candidates(header, role))
