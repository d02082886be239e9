"""How a study without times is told from one whose time column was not found."""

from difflib import get_close_matches

from geomstats_hgpm.io.tables.columns import listed, words_of
from geomstats_hgpm.io.tables.table import ParsedTable

_TIME_WORDS = (
    *("time", "timepoint", "date", "age", "visit", "session", "wave", "frame", "phase"),
    *("hour", "day", "week", "month", "year", "t", "tp"),
)


def check_cross_section(table: ParsedTable) -> None:
    """Refuse a table without a time column, unless it plainly needs none."""
    subject = table.roles["subject"]
    # A long table has a row for each landmark.
    keys = [subject, *filter(None, [table.roles.get("landmark")])]
    is_repeat = table.cells.duplicated(keys) & table.cells[subject].notna()
    likely = [name for name in table.others if _could_be_time(name)]
    if likely:
        sign = f"{likely[0]!r} could be one"
    elif is_repeat.any():
        sign = f"row {is_repeat.idxmax()} repeats a subject"
    else:
        return
    raise ValueError(
        f"No column is named 'time', but {sign}. Name the time column with time=, or "
        "pass cross_sectional=True if the study has no times. The columns are "
        f"{listed(list(table.cells))}."
    )


def _could_be_time(name: str) -> bool:
    """Match ``AgeDays``, ``visit_no`` and ``tmie``, but not ``stage`` or ``weight``."""
    return any(
        close[0] == word[0]
        for word in words_of(name)
        for close in get_close_matches(word, _TIME_WORDS, cutoff=0.75)
    )
