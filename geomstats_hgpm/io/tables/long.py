"""Tables with one row for each landmark of each observation."""

import warnings

import numpy as np
import pandas as pd

from geomstats_hgpm.io.tables.columns import natural_order


def gather(
    visits: pd.DataFrame, landmarks: pd.Series, values: np.ndarray, allow_missing: bool
) -> tuple[pd.DataFrame, np.ndarray, tuple[str, ...]]:
    """Gather rows into observations, with the landmarks sorted by label.

    Returns the observations' table, their points and the landmarks' labels.
    """
    if visits.columns.empty:
        raise ValueError("It needs a column that says which shape each row is of.")
    names = tuple(sorted(landmarks.unique(), key=natural_order))
    which = pd.Index(names).get_indexer(landmarks)
    codes = _observations(visits, which, landmarks)
    is_incomplete = np.bincount(codes) < len(names)
    if is_incomplete.any() and not allow_missing:
        rows = codes == is_incomplete.argmax()
        absent = np.setdiff1d(np.arange(len(names)), which[rows])[0]
        rarest = np.bincount(which).argmin()
        raise ValueError(
            f"{_describe(visits, rows.argmax())} has no landmark {names[absent]!r}. "
            f"Add it, check the spelling (the rarest label is {names[rarest]!r}, on "
            f"row {visits.index[np.argmax(which == rarest)]}), or pass "
            "allow_missing=True to get NaN."
        )
    points = np.full((len(is_incomplete), len(names), values.shape[1]), np.nan)
    points[codes, which] = values
    return _one_row_each(visits, codes), points, names


def _observations(
    visits: pd.DataFrame, which: np.ndarray, landmarks: pd.Series
) -> np.ndarray:
    """Give each row's observation. Other columns tell apart repeats at one time."""
    for keys in filter(None, [_keys(visits), list(visits)]):
        codes = visits.groupby(keys, sort=False, dropna=False).ngroup().to_numpy()
        is_repeat = pd.Index(codes * (which.max() + 1) + which).duplicated()
        if not is_repeat.any():
            return codes
    position = is_repeat.argmax()
    raise ValueError(
        f"{_describe(visits, position)} has landmark {landmarks.iloc[position]!r} "
        "twice. Remove one, or add a column that tells repeated measurements apart."
    )


def _one_row_each(visits: pd.DataFrame, codes: np.ndarray) -> pd.DataFrame:
    table = visits.groupby(codes).first()
    table.index = visits.index[np.unique(codes, return_index=True)[1]]
    for name in visits.columns.drop(_keys(visits)):
        column = visits[name]
        differs = column.notna() & (column != table[name].take(codes).array)
        if differs.any():
            warnings.warn(
                f"Column {name!r} is left out of the table, because row "
                f"{differs.idxmax()} differs from the other landmarks of its shape.",
                stacklevel=2,
            )
            del table[name]
    return table


def _describe(visits: pd.DataFrame, position: int | np.integer) -> str:
    visit = visits.iloc[position]
    who = f"Subject {visit['subject']!r}" if "subject" in visit else "The shape"
    when = f" at time {visit['time']}" if "time" in visit else ""
    return f"{who}{when} (row {visit.name})"


def _keys(visits: pd.DataFrame) -> list[str]:
    return [name for name in ("subject", "time") if name in visits]
