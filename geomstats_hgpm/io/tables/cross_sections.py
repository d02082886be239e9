"""How a study without times is told from one whose time column was not found."""

from collections.abc import Sequence

from geomstats_hgpm.io.tables.by_visit import visit_groups
from geomstats_hgpm.io.tables.columns import could_be_time, listed
from geomstats_hgpm.io.tables.table import ParsedTable


def check_cross_section(
    table: ParsedTable, coordinates: Sequence[str], scores: Sequence[str]
) -> None:
    """Refuse a table without a time column, unless it plainly needs none."""
    if "time" in table.roles:
        return
    subject, variables = table.roles["subject"], table.variables(coordinates)
    # A long table has a row for each landmark.
    keys = [subject, *filter(None, [table.roles.get("landmark")])]
    is_repeat = table.cells.duplicated(keys) & table.cells[subject].notna()
    has_points = coordinates or scores or table.files
    remedy = "Name the time column with time="
    groups = {} if has_points or is_repeat.any() else visit_groups(variables)
    if groups:
        stem, group = next(iter(groups.items()))
        sign = f"{listed(list(group.values())[:2])} could be visits"
        remedy = f"Pass scores={stem!r} to take their numbers as times"
    elif likely := list(filter(could_be_time, variables)):
        sign = f"{likely[0]!r} could be one"
    elif is_repeat.any():
        sign = f"row {is_repeat.idxmax()} repeats a subject"
    else:
        return
    raise ValueError(
        f"No column is named 'time', but {sign}. {remedy}, or pass cross_sectional=True "
        f"if the study has no times. The columns are {listed(list(table.cells))}."
    )
