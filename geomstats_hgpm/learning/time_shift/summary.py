"""The time-shift model's estimates by name, and its summary in words."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from geomstats_hgpm.learning.time_shift.fitting import NOISE_FLOOR, ONSET_RANGE, Optimum
from geomstats_hgpm.learning.time_shift.parameters import Parameters
from geomstats_hgpm.learning.time_shift.results import Quantity, positive, wald_table

# These move together when p0 and t0 slide along the curve.
_SLIDING = ("p0", "t0", "v0", "mean_velocity")


def boundary_names(curves: Any, optimum: Optimum) -> tuple[str, ...]:
    """Name the parameters that ended at zero or on a limit."""
    marks = optimum.boundary
    timing = {
        "t0": marks.onset[0],
        "time_shift_std": marks.onset[-1],
        "log_acceleration_std": marks.pace[-1],
    }
    return (*(name for name, mark in timing.items() if mark), *curves.boundary(marks))


def is_identified(optimum: Optimum, time_std: float) -> bool:
    """Tell whether the data place t0 to within half the spread of the visits' times."""
    place = optimum.params.indices().onset[0]
    error = np.sqrt(optimum.covariance[place, place])
    return bool(not optimum.boundary.onset[0] and error < time_std / 2)


def estimates_table(
    space: Any, curves: Any, optimum: Optimum, terms: list[str], confidence: float
) -> pd.DataFrame:
    """Return every estimate with its standard error and interval."""

    def quantities(params: Parameters) -> list[Quantity]:
        spreads = np.array([params.onset[-1], params.pace[-1]])
        return [
            Quantity(["t0"], params.onset[:1]),
            *curves.quantities(space, params),
            positive(["time_shift_std", "log_acceleration_std"], spreads),
            Quantity([f"onset[{term}]" for term in terms], params.onset[1:-1]),
            Quantity([f"pace[{term}]" for term in terms], params.pace[:-1]),
        ]

    table = wald_table(quantities, optimum, confidence)
    stems = table.index.str.split("[").str[0]
    is_spread = stems.str.endswith("_std") | stems.str.endswith("speed")
    table.loc[is_spread, "lower"] = table.lower[is_spread].clip(lower=0.0)
    boundary = boundary_names(curves, optimum)
    has_no_error = table.index.isin(boundary) | (table.std_error == 0)
    if "t0" in boundary:
        has_no_error |= stems.isin(_SLIDING)
    table.loc[has_no_error, ["std_error", "lower", "upper"]] = np.nan
    return table


def effects_table(estimates: pd.DataFrame, terms: list[str]) -> pd.DataFrame:
    """Say what one more unit of each covariate does to onset and to pace."""
    rows = {}
    for term in terms:
        onset, pace = estimates.loc[f"onset[{term}]"], estimates.loc[f"pace[{term}]"]
        percent = 100 * np.expm1(pace.drop("std_error"))
        change = "slower" if pace.estimate < 0 else "faster"
        rows[term, "onset"] = (
            f"{abs(onset.estimate):.3g} {'earlier' if onset.estimate < 0 else 'later'}",
            f"{onset.lower:+.3g} to {onset.upper:+.3g}",
            2 * ndtr(-abs(onset.estimate / onset.std_error)),
        )
        rows[term, "pace"] = (
            f"{abs(percent.estimate):.3g}% {change}",
            f"{percent.lower:+.3g}% to {percent.upper:+.3g}%",
            2 * ndtr(-abs(pace.estimate / pace.std_error)),
        )
    index = pd.MultiIndex.from_tuples(rows, names=["covariate", "acts on"])
    return pd.DataFrame(list(rows.values()), index, ["effect", "interval", "pvalue"])


def notes(
    optimum: Optimum, boundary: tuple[str, ...], identified: bool, error: float
) -> tuple[str, ...]:
    """Say what a reader should know; `error` is the quadrature's, for a subject."""
    said = []
    if not optimum.converged:
        said.append("The fit did not converge, so these estimates are not final.")
    if error > 0.005:
        said.append(
            f"The finest quadrature still errs by about {error:.2g} nat a subject: "
            "some subjects' curves are close to steps."
        )
    rates = optimum.params.indices().rate
    if (optimum.params.rate**2 < 4 * np.diag(optimum.covariance)[rates]).all():
        said.append(
            "The average curve shows no clear change over time, so time shifts and "
            "accelerations along it mean little."
        )
    for name in boundary:
        if name.startswith("noise_std"):
            said.append(
                f"Boundary fit: {name} stopped at its floor, {NOISE_FLOOR:g} of the "
                "data's spread. The curves pass through the observations."
            )
        elif name != "t0":
            said.append(
                f"Boundary fit: {name} is zero. The data show no such variation "
                "between subjects."
            )
        elif optimum.params.pace.any():
            said.append(
                f"Boundary fit: t0 stopped {ONSET_RANGE:g} standard deviations from "
                "the mean time of the visits."
            )
    if not identified:
        said.append(
            "p0 and t0 are not well identified: they slide together along the curve, "
            "held only by differences in pace. The curve and the forecasts are sound. "
            "To read t0 and the time shifts as the time of a chosen stage, fix p0."
        )
    if np.isnan(optimum.covariance).any():
        said.append(
            "The information matrix is singular, so there are no standard errors."
        )
    return tuple(said)
