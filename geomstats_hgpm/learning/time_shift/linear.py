"""The linear mixed model, with a random intercept and slope, as a yardstick.

    y_i ~ N(Z_i B x_i, σ² (I + Z_i Λ Λᵀ Z_iᵀ)),    Z_i = [1, t_i].

B and σ have closed forms given the triangular Λ, which leaves three numbers to search.
"""

import numpy as np
from scipy.optimize import minimize

from geomstats_hgpm._typing import Array
from geomstats_hgpm.learning.time_shift.panel import Panel


def linear_aic(panel: Panel) -> float:
    """Return the AIC of a linear mixed model for each score, with the same covariates."""
    n_parameters = 2 * (1 + panel.covariates.shape[1]) + 4
    return sum(
        2 * (n_parameters - linear_log_likelihood(panel, scores))
        for scores in panel.scores.T
    )


def linear_log_likelihood(panel: Panel, scores: Array) -> float:
    """Return the greatest log-likelihood of one score, shape=[n_rows], with gaps."""
    seen = ~np.isnan(scores)
    codes, times, values = panel.codes[seen], panel.times[seen], scores[seen]
    count, ones = len(values), np.ones(len(values))
    basis = np.column_stack([ones, _standardized(times)])
    terms = np.column_stack([ones, _standardized(panel.covariates[codes])])
    fixed = (basis[:, :, None] * terms[:, None]).reshape(count, -1)
    columns = np.column_stack([fixed, _standardized(values)])
    total = columns.T @ columns
    cross = np.zeros((panel.n_subjects, 2, columns.shape[1]))
    np.add.at(cross, codes, basis[:, :, None] * columns[:, None])
    gram = cross[:, :, [0, terms.shape[1]]]

    def deviance(entries: Array) -> float:
        """Return −2 log L a visit, but for a constant, by Woodbury's identity."""
        first, mixed, second = np.sinh(entries)
        factor = np.array([[first, 0.0], [mixed, second]])
        inner, projected = np.eye(2) + factor.T @ gram @ factor, factor.T @ cross
        solved = np.linalg.solve(inner, projected)
        moments = total - np.tensordot(projected, solved, ([0, 1], [0, 1]))
        slopes = np.linalg.lstsq(moments[:-1, :-1], moments[:-1, -1], rcond=None)[0]
        variance = max((moments[-1, -1] - slopes @ moments[:-1, -1]) / count, 1e-12)
        return np.log(variance) + np.linalg.slogdet(inner)[1].sum() / count

    bounds = [(-8.0, 8.0)] * 3
    least = minimize(deviance, [1.0, 0.0, 0.5], method="L-BFGS-B", bounds=bounds).fun
    return float(-count / 2 * (least + 1 + np.log(2 * np.pi * values.var())))


def _standardized(values: Array) -> Array:
    std = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(std > 0, std, 1.0)
