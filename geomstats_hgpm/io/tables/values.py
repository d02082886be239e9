"""The cells of a column as labels, numbers or dates. The index is the file's row."""

import re
import unicodedata
import warnings

import numpy as np
import pandas as pd

_MISSING = ["", "na", "n/a", "nan", "#n/a", "null", "."]
_GROUPED_DIGITS = r"[+−-]?\d{1,3}([.,'\s]\d{3})+([.,]\d+)?"
_MEANT_AS_NUMBER = r"[+−-]?\d+([.,]\d+)?\s*%?"
_FOOTERS = (
    "total",
    "totals",
    "grand total",
    "sum",
    "mean",
    "average",
    "median",
    "stdev",
)
_MOST_FOOTERS = 8
_DAYS = [
    *(f"%d{mark}%m{mark}%Y" for mark in "/.-"),
    *(f"%m{mark}%d{mark}%Y" for mark in "/-"),
    *(f"%d{mark}{month}{mark}%Y" for mark in " -" for month in ("%b", "%B")),
    *("%b %d, %Y", "%B %d, %Y", "%d%b%Y"),
]
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
_DATE_FORMATS = ["ISO8601", *(day + clock for day in _DAYS for clock in _CLOCKS)]
_SECONDS_A_YEAR = 365.2425 * 86400


def refuse_cells(column: pd.Series, is_bad: pd.Series, advice: str) -> None:
    """Name the first bad cell of a column, if there is one."""
    if not is_bad.any():
        return
    row = is_bad.idxmax()
    cell = "empty" if pd.isna(column[row]) else repr(str(column[row])[:60])
    others = f" (and {is_bad.sum() - 1} more)" if is_bad.sum() > 1 else ""
    raise ValueError(f"Row {row} of column {column.name!r} is {cell}{others}. {advice}")


def as_labels(column: pd.Series) -> pd.Series:
    """Keep the text of a column that must be filled in."""
    refuse_cells(column, column.isna(), "Fill it in on every row, or remove the row.")
    return column.astype(str)


def as_names(column: pd.Series) -> pd.Series:
    """Make names that look the same equal, and point out those that nearly are."""
    names = {
        cell: unicodedata.normalize("NFC", " ".join(cell.split()))
        for cell in column.dropna().unique()
    }
    spellings: dict[str, str] = {}
    for cell, name in names.items():
        other = spellings.setdefault(name.casefold().removesuffix(".0"), name)
        if other != name:
            warnings.warn(
                f"Column {column.name!r} has both {other!r} and {name!r} (row "
                f"{(column == cell).idxmax()}), which are kept apart.",
                stacklevel=2,
            )
            break
    is_changed = any(cell != name for cell, name in names.items())
    return column.map(names) if is_changed else column


def as_subjects(column: pd.Series) -> pd.Series:
    """Read the subjects' labels, and refuse a spreadsheet's closing rows of totals."""
    labels = as_names(as_labels(column))
    for last in labels.iloc[-_MOST_FOOTERS:]:
        if last.lower() in _FOOTERS and 1 == (labels == last).sum() < len(labels):
            refuse_cells(
                labels, labels == last, "Remove that summary of the other rows."
            )
    return labels


def as_numbers(column: pd.Series, decimal: str, allow_missing: bool) -> pd.Series:
    """Read a column that must hold finite numbers."""
    numbers, is_text = _parse(column, decimal)
    advice = "It must be a finite number, with no unit or thousands separator."
    refuse_cells(column, is_text | np.isinf(numbers), advice)
    if not allow_missing:
        refuse_cells(column, numbers.isna(), "Give it a number, or remove the row.")
    return numbers


def holds_numbers(column: pd.Series, decimal: str) -> bool:
    """Say whether any cell is a number, or is meant as one, like ``15%``."""
    if _parse(column, decimal)[0].count():
        return True
    text = pd.Series(column.dropna().unique(), dtype=object).astype(str)
    return bool(text.str.fullmatch(_MEANT_AS_NUMBER).any())


def as_covariate(column: pd.Series, decimal: str) -> pd.Series:
    """Read a column as numbers if it holds nothing else, and as text otherwise."""
    if column.dtype.kind in "biuf":
        return column
    numbers, is_text = _parse(column, decimal)
    if not is_text.any():
        return numbers
    row = is_text.idxmax()
    if numbers.count() > is_text.sum() or re.fullmatch(_GROUPED_DIGITS, column[row]):
        warnings.warn(
            f"Column {column.name!r} is read as categories, not numbers, because row "
            f"{row} is {column[row]!r}. Correct or empty that cell to get numbers.",
            stacklevel=2,
        )
    return as_names(column.where(is_text | numbers.notna()))


def as_times(
    column: pd.Series, decimal: str, date_format: str | None
) -> tuple[pd.Series, pd.Series | None]:
    """Read times. Dates become calendar years, and are returned as well."""
    formats = [date_format] if date_format else _likely_formats(column, decimal)
    if not formats:
        return as_numbers(column, decimal, allow_missing=False), None
    text = as_labels(column).str.removesuffix(".0")
    readings = [_dates(text, pattern) for pattern in formats]
    dates = max(readings, key=pd.Series.count)
    advice = "Write a date as on the other rows, or give its date_format."
    refuse_cells(column, dates.isna(), advice)
    for other in readings:
        if other.notna().all():
            advice = "Say which part is the day: date_format='%d/%m/%Y' or the like."
            refuse_cells(column, other != dates, advice)
    seconds = (dates - pd.Timestamp("1970-01-01")).dt.total_seconds()
    return 1970 + seconds / _SECONDS_A_YEAR, dates


def _likely_formats(column: pd.Series, decimal: str) -> list[str]:
    """List the formats that fit the first date; none, if the column has numbers."""
    numbers, is_text = _parse(column, decimal)
    if numbers.between(19000101, 21001231).all() and not (numbers % 1).any():
        is_compact = _dates(numbers.astype(int).astype(str), "%Y%m%d").notna().all()
        return ["%Y%m%d"] if is_compact else []
    years = (numbers % 1 * 1e4).round(6)
    is_month = numbers.between(1, 13) & years.between(1900, 2100) & (years % 1 == 0)
    if is_month.all() and (years % 100).any():
        advice = "If that is a month and a year, give date_format='%m.%Y'."
        refuse_cells(column, column.notna(), advice)
    if numbers.count() >= is_text.sum():
        return []
    sample = column[is_text].iloc[[0, -1]]
    formats = [form for form in _DATE_FORMATS if _dates(sample, form).notna().any()]
    if not formats:
        advice = "A time is a number or a date. For an unusual date, give date_format."
        refuse_cells(column, is_text, advice)
    return formats


def _dates(text: pd.Series, pattern: str) -> pd.Series:
    dates = pd.to_datetime(text, format=pattern, errors="coerce", utc=True)
    return dates.dt.tz_localize(None)


def _parse(column: pd.Series, decimal: str) -> tuple[pd.Series, pd.Series]:
    """Give the numbers, NaN elsewhere, and where the cells are other text."""
    if column.dtype.kind in "iuf":
        return column, pd.Series(False, column.index)
    codes, cells = pd.factorize(column.astype(object).fillna(""))
    text = pd.Series(cells).astype(str).str.normalize("NFKC").str.replace("−", "-")
    is_missing = text.str.lower().isin(_MISSING)
    if decimal == ",":
        text = text.str.translate(str.maketrans(",.", ".,"))
    is_number = pd.to_numeric(text, errors="coerce").notna()
    # to_numeric is quick to say what is a number, but can be off in the last digit.
    numbers = text.where(is_number, "nan").to_numpy(dtype=object).astype(float)
    return (
        pd.Series(numbers[codes], column.index, name=column.name),
        pd.Series((~is_number & ~is_missing).to_numpy()[codes], column.index),
    )
