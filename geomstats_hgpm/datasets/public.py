"""Public longitudinal data, with their credit and licence."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from geomstats_hgpm.io.cohort import Cohort


@dataclass(frozen=True, eq=False, repr=False)
class PublicCohort(Cohort):
    """A cohort of real data, with whom to ``credit`` and under what ``licence``."""

    credit: str = field(kw_only=True)
    licence: str = field(kw_only=True)


def load_storms() -> PublicCohort:
    """Load the tracks of 654 Atlantic storms (1975 to 2022), on the unit sphere.

    Returns
    -------
    cohort : PublicCohort
        ``points`` has shape=[19537, 3]. ``time`` is days since the storm's first
        fix; a few fixes share a time. The table also has ``latitude``,
        ``longitude`` and ``wind`` (knots), and for each storm its ``year``,
        ``month`` of first fix, ``peak_wind`` and Saffir-Simpson ``category``
        (0 below hurricane force).

    Examples
    --------
    >>> storms = load_storms()
    >>> katrina = storms.table["subject"] == "Katrina 2005"
    >>> storms.points[katrina].shape
    (34, 3)
    """
    table = pd.read_csv(Path(__file__).parent / "data" / "storms.csv.gz")
    table.insert(1, "time", table.pop("hours") / 24)
    table["peak_wind"] = table.groupby("subject")["wind"].transform("max")
    table["category"] = np.digitize(table["peak_wind"], [64, 83, 96, 113, 137])
    latitude, longitude = np.radians(table[["latitude", "longitude"]].to_numpy()).T
    radius = np.cos(latitude)
    return PublicCohort(
        table,
        np.column_stack(
            [radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)]
        ),
        credit="NOAA National Hurricane Center, Atlantic hurricane database "
        "(HURDAT2), as tabulated in the R package dplyr.",
        licence="Public domain",
    )
