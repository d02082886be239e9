"""Named estimates, with standard errors and intervals by the delta method."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from geomstats_hgpm._checks import check_confidence
from geomstats_hgpm._typing import Array
from geomstats_hgpm.learning.time_shift.fitting import Optimum
from geomstats_hgpm.learning.time_shift.parameters import Parameters


@dataclass(frozen=True)
class Quantity:
    """Named estimates, with the scale on which they are nearest to normal.

    Attributes
    ----------
    names : list of str
    values : array
        On the scale from which `report` maps to the data's units.
    report : callable
    log_below : float
        The interval is symmetric in the logarithm if the standard error is below this
        share of the value.
    errors : array, optional
        Standard errors that do not come from the common covariance.
    """

    names: list[str]
    values: Array
    report: Callable[[Array], Array] = np.asarray
    log_below: float = 0.0
    errors: Array = None


def positive(names: list[str], values: Array, errors: Array = None) -> Quantity:
    """Return estimates that cannot be negative."""
    return Quantity(names, values, log_below=0.5, errors=errors)


def velocity(names: list[str], values: Array) -> Quantity:
    """Return estimates that act as factors, once their sign is beyond doubt."""
    return Quantity(names, values, log_below=0.3)


def tail_probabilities(confidence: float) -> tuple[float, float]:
    """Return the probabilities at the two ends of an equal-tailed interval."""
    check_confidence(confidence)
    return (1 - confidence) / 2, (1 + confidence) / 2


def wald_table(
    quantities: Callable[[Parameters], list[Quantity]],
    optimum: Optimum,
    confidence: float,
) -> pd.DataFrame:
    """Return estimates with standard errors, intervals, and p-values against zero."""
    params, point = optimum.params, optimum.params.flatten()

    def values(vector: Array) -> Array:
        return np.concatenate(
            [one.values for one in quantities(params.unflatten(vector))]
        )

    steps = 1e-4 * np.sqrt(np.nan_to_num(np.diag(optimum.covariance)))
    changes = [values(point + step) - values(point - step) for step in np.diag(steps)]
    jacobian = np.transpose(changes) / np.where(steps > 0, 2 * steps, 1.0)
    errors = np.stack(optimum.uncertainty.errors(jacobian))

    parts, tails = quantities(params), np.array(tail_probabilities(confidence))[:, None]
    splits = np.split(errors, np.cumsum([len(one.names) for one in parts])[:-1], axis=1)
    return pd.concat(
        _interval(one, error, freedom, tails)
        for one, (error, freedom) in zip(parts, splits, strict=True)
        if one.names
    ).rename_axis("parameter")


def _interval(
    quantity: Quantity, error: Array, freedom: Array, tails: Array
) -> pd.DataFrame:
    values, report = quantity.values, quantity.report
    if quantity.errors is not None:
        error, freedom = quantity.errors, np.inf
    reach = stdtrit(freedom, tails)
    is_factor = error < quantity.log_below * np.abs(values)
    relative = np.divide(error, values, out=np.zeros_like(values), where=is_factor)
    ends = np.where(
        is_factor, values * np.exp(reach * relative), values + reach * error
    )
    std_error = (report(values + 1e-3 * error) - report(values - 1e-3 * error)) / 2e-3
    columns = {
        "estimate": report(values),
        "std_error": std_error,
        "lower": report(ends[0]),
        "upper": report(ends[1]),
        "pvalue": 2 * stdtr(freedom, -np.abs(values) / np.where(error, error, np.nan)),
    }
    return pd.DataFrame(columns, quantity.names)
