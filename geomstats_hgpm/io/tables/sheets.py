"""A CSV, TSV or xlsx file as a grid of cells under its header."""

import csv
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import Any, TextIO
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd

from geomstats_hgpm._extras import require
from geomstats_hgpm.io.files import GIB, check_size
from geomstats_hgpm.io.tables.columns import listed
from geomstats_hgpm.io.tables.values import refuse_cells

MAX_TABLE_BYTES = 2 * GIB
MAX_ROWS_ABOVE_HEADER = 30
UNNAMED = "(unnamed)"

# Before 3.1, pandas' default parser can be off in the last digit.
_IS_INEXACT = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT_FLOATS = {"float_precision": "round_trip"} if _IS_INEXACT else {}
_TOO_LARGE = "Keep each shape in a file of its own, and list the files in the table."
_COMMA_NUMBER = r"[+−-]?[\d. ]*\d(,\d+)*(\.\d+)?([eE][+-]?\d+)?"
_DECIMAL_COMMA = r"[+−-]?(0,\d+|\d{4,},\d+|\d+,(\d{1,2}|\d{4,}))([eE][+-]?\d+)?"


@dataclass(frozen=True)
class DelimitedText:
    """Delimited text, and where its table starts."""

    open: Callable[[], TextIO]
    delimiter: str
    header_row: int
    header: list[str]


def find_sheet(
    path: Path,
    absent_from: Callable[[Sequence[str]], list[str]],
    sheet: str | None,
    encoding: str,
) -> DelimitedText:
    """Find the row that names the columns; ``absent_from`` lists what a row lacks."""
    check_size(path.stat().st_size, MAX_TABLE_BYTES, _TOO_LARGE)
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise ValueError("This kind of workbook is not read. Save it as .xlsx or .csv.")
    sources: dict[str, Callable[[], TextIO]]
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        texts = _worksheets(path, sheet)
        sources = {name: partial(StringIO, text) for name, text in texts.items()}
    else:
        sources = {path.name: partial(path.open, encoding=encoding)}
    best = {
        name: min(rows, key=lambda row: _rank(row, absent_from))
        for name, source in sources.items()
        if (rows := list(_top_rows(source)))
    }
    if not best:
        raise ValueError("It is empty.")
    n_absent = {name: len(absent_from(row.header)) for name, row in best.items()}
    usable = [name for name in best if n_absent[name] == min(n_absent.values())]
    if len(usable) > 1:
        raise ValueError(f"Sheets {usable} all hold a table. Choose one with sheet=.")
    return best[usable[0]]


def read_cells(
    sheet: DelimitedText, text_columns: Sequence[str], decimal: str | None
) -> tuple[pd.DataFrame, str]:
    """Read the rows, numbered as in a spreadsheet, and settle the decimal mark."""
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ','; got {decimal!r}.")
    cells = _parse(sheet, text_columns, decimal or ".")
    if decimal is None and _has_decimal_commas(cells.drop(columns=text_columns)):
        return _parse(sheet, text_columns, ","), ","
    return cells, decimal or "."


def _rank(
    row: DelimitedText, absent_from: Callable[[Sequence[str]], list[str]]
) -> tuple[int, int, int]:
    # The first column may hold row names, under no name of its own.
    return len(absent_from(row.header)), -sum(map(bool, row.header[1:])), row.header_row


def _top_rows(source: Callable[[], TextIO]) -> Iterator[DelimitedText]:
    with source() as stream:
        lines = list(islice(stream, MAX_ROWS_ABOVE_HEADER + 1))
    for delimiter in ",;\t|":
        if not any(delimiter in line for line in lines) and delimiter != ",":
            continue
        try:
            for number, cells in enumerate(_records(iter(lines), delimiter), 1):
                # A row that opens with a run of numbers is data, however wide.
                if any(cell[:1].isalpha() for cell in cells[:50] + cells[-50:]):
                    header = [" ".join(cell.split()) for cell in cells]
                    yield DelimitedText(source, delimiter, number, header)
        except csv.Error:
            # With the wrong delimiter, a wide row is one overlong field.
            continue


def _records(lines: Iterator[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _parse(
    sheet: DelimitedText, text_columns: Sequence[str], decimal: str
) -> pd.DataFrame:
    header = sheet.header
    if repeats := [name for name, n in Counter(header).items() if name and n > 1]:
        raise ValueError(f"Several columns are named {repeats[0]!r}. Rename them.")
    with sheet.open() as stream, warnings.catch_warnings():
        warnings.simplefilter("error", pd.errors.ParserWarning)
        list(islice(_records(stream, sheet.delimiter), sheet.header_row))
        try:
            cells = pd.read_csv(
                stream,
                sep=sheet.delimiter,
                names=range(len(header) + 1),
                index_col=False,
                dtype={header.index(name): object for name in text_columns},
                decimal=decimal,
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
                **_EXACT_FLOATS,
            )
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            _refuse_ragged_rows(sheet)
            raise ValueError(f"It is not a table; is a quote open? ({error})") from None
    # Copying joins the columns into blocks, which is what keeps wide tables quick.
    cells = cells.copy()
    cells.index += sheet.header_row + 1
    for position in cells.select_dtypes(exclude=["number", "bool"]):
        cells[position] = _stripped(cells[position])
        _refuse_swallowed_rows(sheet, cells[position], position)
    cells = cells.dropna(how="all")
    if cells.empty:
        raise ValueError("It has a header but no rows.")
    if cells[len(header) - 1].isna().any() or cells[len(header)].notna().any():
        _refuse_ragged_rows(sheet)
    return _named(cells, header)


def _stripped(column: pd.Series) -> np.ndarray:
    codes, cells = pd.factorize(column)
    text = [str(cell).strip() or np.nan for cell in cells]
    return np.array([*text, np.nan], dtype=object)[codes]


def _refuse_swallowed_rows(
    sheet: DelimitedText, column: pd.Series, position: int
) -> None:
    """Name a cell that two stray quotes have stretched over the rows between them."""
    for cell in column.dropna().unique():
        lines = cell.split("\n")[1:]
        if any(line.count(sheet.delimiter) == len(sheet.header) - 1 for line in lines):
            column = column.rename([*sheet.header, UNNAMED][position])
            refuse_cells(
                column, column == cell, "It holds whole rows; is a quote open?"
            )


def _refuse_ragged_rows(sheet: DelimitedText) -> None:
    """Name a row whose cells may have slid under the wrong columns."""
    width = max(n for n, name in enumerate(sheet.header, 1) if name)
    with sheet.open() as stream:
        for number, cells in enumerate(_records(stream, sheet.delimiter), 1):
            is_data = number > sheet.header_row and any(map(str.strip, cells))
            is_ragged = len(cells) < width or any(cells[len(sheet.header) :])
            if is_data and is_ragged:
                raise ValueError(
                    f"Row {number} has {len(cells)} cells under {width} column names "
                    f"({listed(cells[:4])}, ...). Is it a note, is it cut short, or "
                    f"does a value hold {sheet.delimiter!r} outside quotes?"
                )


def _named(cells: pd.DataFrame, header: list[str]) -> pd.DataFrame:
    # R and pandas write row names in a first column without a name.
    names = {n: name or UNNAMED for n, name in enumerate(header) if name or n == 0}
    for position in cells.columns.difference(list(names)):
        column = cells[position].rename(position + 1)
        refuse_cells(column, column.notna(), "Give that column a name, or remove it.")
    return cells[list(names)].rename(columns=names)


def _has_decimal_commas(cells: pd.DataFrame) -> bool:
    """Say whether 12,5 is how numbers are written, and refuse to guess at 1,250."""
    with_commas, is_certain = [], False
    for _, column in cells.select_dtypes(exclude=["number", "bool"]).items():
        text = pd.Series(column.dropna().unique()).astype(str)
        numbers = text[text.str.fullmatch(_COMMA_NUMBER)]
        if 2 * len(numbers) >= len(text) and numbers.str.contains(",").any():
            with_commas.append(column)
            is_certain |= numbers.str.fullmatch(_DECIMAL_COMMA).any()
    if not with_commas:
        return False
    if not is_certain or (cells.select_dtypes(float) % 1 > 0).any(axis=None):
        column = with_commas[0]
        advice = (
            "If that is a decimal comma, use it throughout and pass decimal=','. If "
            "it separates thousands, remove it. If it is text, pass decimal='.'."
        )
        refuse_cells(column, column.astype(str).str.contains(",", na=False), advice)
    return True


def _worksheets(path: Path, sheet: str | None) -> dict[str, str]:
    """Turn a workbook's sheets into CSV text, so that one parser serves all tables."""
    openpyxl = require("openpyxl", "excel")
    try:
        with ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        check_size(size, MAX_TABLE_BYTES, _TOO_LARGE)
        with path.open("rb") as stream:
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            if sheet is not None and sheet not in book.sheetnames:
                raise ValueError(f"It has no sheet {sheet!r}, only {book.sheetnames}.")
            return {
                page.title: _as_csv(page)
                for page in book.worksheets
                if page.title == sheet or (not sheet and page.sheet_state == "visible")
            }
    except (BadZipFile, KeyError, SyntaxError, OSError) as error:
        raise ValueError(
            f"It is damaged, locked by a password, or not an xlsx workbook ({error})."
        ) from None


def _as_csv(page: Any) -> str:
    page.reset_dimensions()
    rows = [[_shown(cell) for cell in row] for row in page.iter_rows()]
    width = max(map(len, rows), default=0)
    text = StringIO()
    csv.writer(text).writerows(row + [None] * (width - len(row)) for row in rows)
    return text.getvalue()


def _shown(cell: Any) -> Any:
    """Keep the zeros of a label such as 007, which Excel holds as 7 and a format."""
    if isinstance(cell.value, int) and set(cell.number_format) == {"0"}:
        return f"{cell.value:0{len(cell.number_format)}}"
    return cell.value
