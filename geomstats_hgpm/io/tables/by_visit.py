"""Tables with one row for each subject, and columns such as mmse_1, mmse_2 by visit."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from geomstats_hgpm.io.tables.columns import candidates, is_time_name, listed
from geomstats_hgpm.io.tables.table import ParsedTable
from geomstats_hgpm.io.tables.values import as_subjects
from geomstats_hgpm.io.units import BRACKETS

_TAG = r"visit|wave|time|year|month|week|day|yr|mo|wk|fu|tp|[vtwymd]"
_VISIT = rf"(?P<tag>{_TAG})?[\s_]?(?P<number>\d+(\.\d+)?)|bl|baseline"
_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"(?P<stem>.+?)[\s._-]+({_VISIT})",
        rf"(?=\D)({_VISIT})[\s._-]+(?P<stem>.+)",
        r"(?P<stem>.*\D)(?P<tag>)(?P<number>\d+)",
    )
]
_COORDINATE = re.compile(r"[xyz]\d*|(raw|proc)coord", re.IGNORECASE)


@dataclass(frozen=True, order=True)
class Visit:
    """The part of a column's name that says when: ``m06`` is number 6 with tag m."""

    number: float
    tag: str


Groups = dict[str, dict[Visit, str]]


def visit_groups(columns: Iterable[str]) -> Groups:
    """Group the columns whose names differ only in the visit, by the rest of the name."""
    groups: Groups = {}
    spellings: dict[str, str] = {}
    for column in columns:
        bare = BRACKETS.sub("", column)
        match = next(filter(None, (form.fullmatch(bare) for form in _FORMS)), None)
        if match and not _COORDINATE.fullmatch(match["stem"]):
            stem = match["stem"] + column[len(bare) :]
            stem = spellings.setdefault(stem.casefold(), stem)
            number = float(match["number"] or 0)
            visit = Visit(number, (match["tag"] or "").lower() if number else "")
            # Two spellings of one visit stay two, which only stacking need refuse.
            if visit in groups.setdefault(stem, {}):
                visit = Visit(number, column)
            groups[stem][visit] = column
    return {stem: visits for stem, visits in groups.items() if len(visits) > 1}


def time_stem(stems: Sequence[str], time: str | None) -> str | None:
    """Find the group of columns that the user named as time, or the one that is."""
    found = candidates(stems, time) if time else list(filter(is_time_name, stems))
    if len(found) > 1:
        raise ValueError(f"Any of {found} could be the time. Name one with time=.")
    return found[0] if found else None


def one_row_a_visit(
    table: ParsedTable, groups: Groups, time: str | None, named: Sequence[str]
) -> ParsedTable:
    """Stack the visits. Without a group of times, those in the ``named`` groups serve."""
    # A row of totals shows only while it is still one row.
    as_subjects(table.cells[table.roles["subject"]])
    leading = [time] if time else named
    visits = sorted({visit for stem in leading for visit in groups[stem]})
    groups = {stem: group for stem, group in groups.items() if set(group) & set(visits)}
    for group in groups.values() if time else ():
        if extra := [name for visit, name in group.items() if visit not in visits]:
            raise ValueError(
                f"Column {extra[0]!r} is of a visit that has no {time!r} column."
            )
    spread = [name for group in groups.values() for name in group.values()]
    fixed = table.cells.drop(columns=spread)
    if clashes := [stem for stem in groups if stem in fixed]:
        example = next(iter(groups[clashes[0]].values()))
        raise ValueError(
            f"Column {clashes[0]!r} stands beside {example!r}. Give it its visit."
        )
    descriptions = dict(table.descriptions)
    if time is None:
        descriptions["time"] = " ".join(
            [_unit_in_tags(visits, spread), *filter(is_time_name, named)]
        )
    blocks = []
    for visit in visits:
        names = {group[visit]: stem for stem, group in groups.items() if visit in group}
        block = table.cells[list(names)].rename(columns=names).dropna(how="all")
        blocks.append(block if time else block.assign(time=visit.number))
    varying = pd.concat([block for block in blocks if len(block)] or blocks)
    varying = varying.reindex(columns=[*groups, *([] if time else ["time"])])
    varying = varying.iloc[np.argsort(varying.index, kind="stable")]
    if len(unseen := fixed.index.difference(varying.index)):
        raise ValueError(
            f"Row {unseen[0]} has no visit. Fill one in, or remove the row."
        )
    firsts = {stem: group[min(group)] for stem, group in groups.items()}
    labels = {stem: table.value_labels.get(name, {}) for stem, name in firsts.items()}
    descriptions |= {stem: descriptions.get(name, "") for stem, name in firsts.items()}
    return replace(
        table,
        cells=pd.concat([fixed.loc[varying.index], varying], axis=1),
        roles=table.roles | {"time": time or "time"},
        by_visit=tuple(stem for stem in groups if stem != time),
        value_labels={**table.value_labels, **labels},
        descriptions=descriptions,
    )


def check_by_visit(table: ParsedTable, points: Sequence[str]) -> None:
    """Refuse to repeat one measurement at each of a subject's stacked visits."""
    fixed = [name for name in points if name not in table.by_visit]
    if table.by_visit and fixed:
        raise ValueError(
            f"It has columns by visit for {listed(table.by_visit)}, but only one "
            f"{fixed[0]!r}. Give that a column for each visit, name one column with "
            "time=, or pass cross_sectional=True."
        )


def _unit_in_tags(visits: list[Visit], columns: list[str]) -> str:
    tags = {visit.tag for visit in visits if visit.number}
    if len(tags) > 1:
        raise ValueError(
            f"The visits in {listed(columns)} are counted in different ways. Count them "
            "in one unit, or add a column of times for each visit."
        )
    tag = tags.pop()
    return {"m": "months", "y": "years", "d": "days"}.get(tag, tag)
