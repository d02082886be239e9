"""The intervals in which new observations will fall.

Each is the wider of two: the model's own, with the doubt about the population, and the
one that the errors on the fitted cohort call for.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.charts import holds_scores
from geomstats_hgpm.learning.calibration import Forecast, horizons
from geomstats_hgpm.learning.time_shift.backtesting import observed_rows
from geomstats_hgpm.learning.time_shift.doubt import population_variance
from geomstats_hgpm.learning.time_shift.estimates import tail_probabilities
from geomstats_hgpm.learning.time_shift.fit import TimeShiftFit
from geomstats_hgpm.learning.time_shift.predictive import (
    STANDARD_TAIL,
    Scatter,
    point_scatter,
    predict,
    score_spread,
)
from geomstats_hgpm.learning.time_shift.subjects import Queries


def forecast(fit: TimeShiftFit, queries: Queries, confidence: float) -> Forecast:
    """Return `predict` with the intervals of new observations."""
    tail, panel = tail_probabilities(confidence)[0], queries.subjects.panel
    seen = observed_rows(panel)
    ahead = horizons(panel.codes[seen], panel.times[seen], queries.codes, queries.times)
    doubt = population_variance(fit.population, fit.optimum.covariance, queries)
    method = _forecast_scores if holds_scores(fit.space) else _forecast_points
    return method(fit, queries, tail, ahead, doubt)


def _student_factor(fit: TimeShiftFit, tail: float) -> float:
    """Return the widening for variances that are estimated from few subjects."""
    return stdtrit(max(fit.n_subjects - 1, 1), tail) / ndtri(tail)


def _forecast_scores(
    fit: TimeShiftFit, queries: Queries, tail: float, ahead: Array, doubt: Array
) -> Forecast:
    """Return each score's interval, whose two ends are calibrated apart."""
    population, assessment = fit.population, fit.assessment
    tail = round(tail, 15)
    spread = score_spread(population, queries, {tail, STANDARD_TAIL})

    def half_widths(tail: float) -> Array:
        return np.hypot(spread.half_widths[tail].clip(min=0), ndtri(tail) * doubt**0.5)

    multiples = assessment.quantile(tail, ahead, queries.times)
    multiples = np.broadcast_to(multiples, (len(ahead), 2 * doubt.shape[1]))
    own = _student_factor(fit, tail) * half_widths(tail)
    calibrated = np.stack(np.hsplit(multiples, 2)) * half_widths(STANDARD_TAIL)
    noise, ends = population.params.noise, np.empty_like(own)
    for side, sign in enumerate((-1, 1)):
        # A quantile rounds to the count or grade that holds it. A calibrated end
        # covers the same visits when it is rounded inwards.
        nearest, inwards = (
            noise.possible((spread.median + sign * reach).T, rounding).T
            for reach, rounding in (
                (own[side], 0),
                (np.fmax(own[side], calibrated[side]), -sign),
            )
        )
        ends[side] = sign * np.maximum(sign * nearest, sign * inwards)
    if assessment.bounds is not None:
        ends = ends.clip(*assessment.bounds)
    names = population.params.structure.score_names
    tables = {
        names[score]: pd.DataFrame(found, columns=noise.values[score])
        for score, found in spread.probabilities.items()
    }
    probabilities = (
        pd.concat(tables, axis=1, names=["score", "value"]) if tables else None
    )
    if probabilities is not None and len(names) == 1:
        probabilities = probabilities[names[0]]
    center, (lower, upper) = predict(population, queries), population.shaped(ends)
    return Forecast(center, lower, upper, probabilities=probabilities)


def _forecast_points(
    fit: TimeShiftFit, queries: Queries, tail: float, ahead: Array, doubt: Array
) -> Forecast:
    """Return a radius, and each coordinate's range among points simulated to fill it."""
    population, geometry = fit.population, fit.geometry
    center, own = predict(population, queries), point_scatter(population, queries)
    scatter = _with_doubt(fit, own, queries.times, doubt[:, 0])
    multiples = fit.assessment.quantile(2 * tail, ahead, queries.times)[:, 0]
    calibrated = multiples * scatter.radius(2 * STANDARD_TAIL)
    student = replace(
        scatter, subject=scatter.subject * _student_factor(fit, tail) ** 2
    )
    widening = student.radius(2 * tail) / own.radius(2 * tail)
    ends, radius = np.empty((2, *center.shape)), np.empty(len(center))
    for sample in population.posterior_samples(queries):
        (row,), (points,) = sample.rows, sample.points
        new = population.add_noise(points, sample.rng)
        distances = np.sqrt(geometry.squared_dist(center[row], new))
        simulated = np.quantile(distances, 1 - 2 * tail)
        radius[row] = np.fmax(widening[row] * simulated, calibrated[row])
        # Stretched along geodesics, the points keep to the space, and so to its bounds.
        offsets = geometry.log(new, center[row]) * (radius[row] / simulated)
        stretched = geometry.exp(offsets, center[row])
        ends[:, row] = np.quantile(stretched, [tail, 1 - tail], axis=0)
    return Forecast(center, ends[0], ends[1], radius)


def _with_doubt(fit: TimeShiftFit, own: Scatter, times: Array, along: Array) -> Scatter:
    """Add the population's errors: across the curve, those of a regression on time."""
    fitted = fit.ranges.times
    middle = times if fitted is None else (fitted.low + fitted.high) / 2
    leverage = (1 + ((times - middle) / fit.time_std) ** 2) / fit.n_visits
    subject = np.vstack(
        [own.subject[0] + along, own.subject[1:] * (1 + 1 / fit.n_subjects)]
    )
    return Scatter(subject, own.noise * (1 + leverage), own.dim)
