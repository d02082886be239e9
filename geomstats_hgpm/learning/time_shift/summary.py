"""The time-shift model's summary in words."""

import numpy as np
import pandas as pd

from geomstats_hgpm.learning.time_shift.constraints import NOISE_FLOOR, ONSET_RANGE
from geomstats_hgpm.learning.time_shift.fit import TimeShiftFit
from geomstats_hgpm.learning.time_shift.parameters import PACE
from geomstats_hgpm.summary import Summary


def summarize(fit: TimeShiftFit, confidence: float) -> Summary:
    """Return the estimates with their uncertainty, and notes on the fit."""
    estimates = fit.wald_table(confidence)
    tables = {
        f"Estimates, with {100 * confidence:g}% intervals": estimates.drop(
            columns="pvalue"
        )
    }
    if fit.design.names:
        tables["Effect of one more unit of each covariate"] = _effects(fit, estimates)
    facts = {
        "Space": type(fit.space).__name__,
        "Scores": ", ".join(fit.description.score_names),
        "Subjects": fit.n_subjects,
        "Visits": fit.n_visits,
        "Visits left out": len(fit.excluded) or "",
        "Sources": fit.n_sources,
        "Parameters": fit.n_parameters,
        "Log-likelihood": f"{fit.log_likelihood:.2f}",
        "AIC": f"{fit.aic:.2f}",
        "BIC": f"{fit.bic:.2f}",
        "Converged": fit.converged,
        "Steps": fit.n_iter,
    }
    if fit.description.score_names == ("0",):
        facts["Scores"] = "one, unnamed"
    facts = {name: value for name, value in facts.items() if value != ""}
    tables |= fit.screening_tables()
    cautions = fit.assessment.cautions(fit.aic, fit.space.dim, fit.columns.covariates)
    return Summary("Time-shift model", facts, tables, _notes(fit), cautions)


def _effects(fit: TimeShiftFit, estimates: pd.DataFrame) -> pd.DataFrame:
    """Say what one more unit of each covariate does to onset and to pace."""
    rows = {}
    for term in fit.design.names:
        for target, unit in ("onset", "time later"), ("pace", "% faster"):
            row = estimates.loc[f"{target}[{term}]"]
            values = row[["estimate", "lower", "upper"]].to_numpy()
            values = 100 * np.expm1(values) if unit.startswith("%") else values
            rows[term, target, unit] = (*values, row.pvalue)
    index = pd.MultiIndex.from_tuples(rows, names=["covariate", "acts on", "unit"])
    columns = ["estimate", "lower", "upper", "pvalue"]
    return pd.DataFrame(list(rows.values()), index, columns)


def _notes(fit: TimeShiftFit) -> tuple[str, ...]:
    """Say what a reader should know."""
    optimum, error = fit.optimum, fit.quadrature_error / fit.n_subjects
    said = []
    if not optimum.converged:
        said.append("The fit did not converge, so these estimates are not final.")
    if error > 0.005:
        said.append(
            f"The finest quadrature still errs by about {error:.2g} nat a subject: "
            "some subjects' curves are close to steps."
        )
    rates = optimum.params.structure.places["coefficients"]
    if (optimum.params.coefficients**2 < 4 * np.diag(optimum.covariance)[rates]).all():
        said.append(
            "The average curve shows no clear change over time, so time shifts and "
            "accelerations along it mean little."
        )
    for name in fit.boundary:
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
        elif optimum.params.effects_std[PACE] or fit.design.names:
            said.append(
                f"Boundary fit: t0 stopped {ONSET_RANGE:g} standard deviations from "
                "the mean time of the visits."
            )
    if not fit.is_identified:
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
