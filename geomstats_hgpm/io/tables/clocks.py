"""A column called time that holds the time of day, beside a column of dates."""

from dataclasses import replace

import numpy as np
import pandas as pd

from geomstats_hgpm.io.tables.dates import CLOCK, date_readings
from geomstats_hgpm.io.tables.table import ParsedTable
from geomstats_hgpm.io.tables.values import parse_numbers
from geomstats_hgpm.io.units import words_of

_MOST_DISORDER = 0.2


def with_clock_times(table: ParsedTable, is_named: bool) -> ParsedTable:
    """Join 14:30 to its date, and refuse a 1430 that the user did not name as time."""
    time = table.roles.get("time")
    columns = [
        name for name in table.others if "date" in name.lower() and _is_visit_date(name)
    ]
    if time is None or len(columns) != 1:
        return table
    date, cells = columns[0], table.cells
    if cells[time].dtype.kind == "O":
        clocks = cells[time].dropna().astype(str)
        if len(clocks) and clocks.str.fullmatch(CLOCK).all():
            days = cells[date].dropna().astype(str).str.removesuffix(" 00:00:00")
            joined = (
                days + " " + clocks.reindex(days.index, fill_value="")
            ).str.strip()
            cells = cells.drop(columns=time).assign(**{date: joined.astype(object)})
            return replace(table, cells=cells, roles=table.roles | {"time": date})
    if not is_named and _could_be_clock(table, time, date):
        raise ValueError(
            f"Column {time!r} does not advance with the dates in {date!r}, so it may be "
            f"the time of day. Choose with time={date!r} or time={time!r}."
        )
    return table


def _is_visit_date(name: str) -> bool:
    words = set(words_of(name))
    is_date = any(word.endswith("date") for word in words - {"update", "candidate"})
    return is_date and not any(word.startswith(("birth", "death")) for word in words)


def _could_be_clock(table: ParsedTable, time: str, date: str) -> bool:
    cells = table.cells.dropna(subset=[time, date])
    times, is_text = parse_numbers(cells[time], table.decimal)
    if cells.empty or is_text.any() or "subject" not in table.roles:
        return False
    try:
        readings = date_readings(cells[date], table.decimal, table.date_format)
    except ValueError:
        return False
    subjects = cells[table.roles["subject"]]
    return bool(readings) and not any(_agree(subjects, times, d) for d in readings)


def _agree(subjects: pd.Series, times: pd.Series, dates: pd.Series) -> bool:
    """Say whether each subject's times advance with the dates."""
    days = (dates - dates.min()).dt.total_seconds() / 86400
    visits = pd.DataFrame({"subject": subjects, "day": days, "time": times})
    steps = visits.sort_values(["day", "time"]).groupby("subject").diff()
    steps = steps[steps["day"] >= 1]
    if steps.empty:
        return True
    # Whole years, such as ages, stand still between visits within one year.
    is_behind = (steps["time"] < 0) | ((steps["time"] == 0) & (steps["day"] > 366))
    if is_behind.mean() > _MOST_DISORDER or not steps["time"].any():
        return False
    is_hhmm = times.between(600, 2359) & (times % 100 < 60) & (times % 1 == 0)
    if is_hhmm.all() and not times.between(1900, 2100).all():
        return np.allclose(steps["time"], steps["day"], atol=1)
    return True
