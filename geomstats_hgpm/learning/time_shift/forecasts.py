"""Predictions of subjects' points, and the intervals in which new ones will fall."""

from dataclasses import dataclass, replace

import numpy as np

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.charts import holds_scores
from geomstats_hgpm.geometry.dispatch import geometry_of
from geomstats_hgpm.learning.time_shift.estimates import tail_probabilities
from geomstats_hgpm.learning.time_shift.noise import Noise
from geomstats_hgpm.learning.time_shift.population import Population
from geomstats_hgpm.learning.time_shift.posterior import weighted_quantile
from geomstats_hgpm.learning.time_shift.subjects import Queries


@dataclass(frozen=True)
class Forecast:
    """Forecasts of new observations, each of the shape of `y`.

    Attributes
    ----------
    mean : array
        What `predict` gives.
    lower, upper : array
        Equal-tailed prediction interval of each coordinate, noise included.
    radius : array, shape=[n], or None
        On curved spaces, the geodesic distance from `mean` within which the new
        observation falls with the same probability.
    """

    mean: Array
    lower: Array
    upper: Array
    radius: Array = None


def expected_progress(population: Population, queries: Queries) -> Array:
    """Return the posterior mean of α (t − t0 − τ); if unseen, that of a typical subject."""
    params, posterior = population.params, queries.subjects.posterior
    typical = params.progress(posterior.mean.take(queries.codes), queries.times)
    expected = posterior.progress(params, queries.codes, queries.times)
    return np.where(queries.is_new, typical, expected)


def predict(population: Population, queries: Queries) -> Array:
    """Return each known subject's posterior mean, and the typical curve for the rest.

    Off scores, the mean is the point at the posterior mean progress and space shift.
    """
    effects = queries.subjects.posterior.mean.take(queries.codes)
    points = population.points(expected_progress(population, queries), effects)
    known = np.flatnonzero(~queries.is_new)
    if holds_scores(population.space):
        for sample in population.posterior_samples(queries.take(known)):
            mean = np.einsum("nmk,nm->nk", sample.points, sample.weight)
            points[known[sample.rows]] = mean
    return population.shaped(points)


def forecast(population: Population, queries: Queries, confidence: float) -> Forecast:
    """Return `predict` with the intervals of new observations."""
    tails = tail_probabilities(confidence)
    if not holds_scores(population.space):
        return _forecast_points(population, queries, tails)
    ends = np.empty((2, len(queries.times), *population.space.shape))
    for sample in population.posterior_samples(queries):
        means = np.moveaxis(sample.points, -1, 0)
        for end, tail in zip(ends, tails, strict=True):
            end[sample.rows] = _mixture_quantile(
                population.params.noise, means, sample.weight, tail
            ).T
    return Forecast(predict(population, queries), *population.shaped(ends))


def _forecast_points(
    population: Population, queries: Queries, tails: tuple[float, float]
) -> Forecast:
    """Return two quantiles of each coordinate and a radius, from simulated points."""
    geometry = geometry_of(population.space)
    centre = predict(population, replace(queries, is_new=np.zeros_like(queries.is_new)))
    ends, radius = np.empty((2, *centre.shape)), np.empty(len(centre))
    for sample in population.posterior_samples(queries):
        (row,), (points,) = sample.rows, sample.points
        new = population.add_noise(points, sample.rng)
        ends[:, row] = np.quantile(new, tails, axis=0)
        distances = np.sqrt(geometry.squared_dist(centre[row], new))
        radius[row] = np.quantile(distances, tails[1] - tails[0])
    return Forecast(predict(population, queries), ends[0], ends[1], radius)


def _mixture_quantile(
    noise: Noise, means: Array, weight: Array, probability: float
) -> Array:
    """Return a quantile of the noise about weighted means, by Newton steps in a bracket."""
    guess, reach = weighted_quantile(means, weight, probability), 9 * noise.std[:, None]
    low, high = means.min(axis=-1) - reach, means.max(axis=-1) + reach
    for _ in range(100):
        excess = (noise.cdf(guess[..., None], means) * weight).sum(-1) - probability
        settled = np.abs(excess) < 1e-5 * min(probability, 1 - probability)
        if settled.all():
            break
        low, high = np.where(excess < 0, guess, low), np.where(excess < 0, high, guess)
        density = (noise.density(guess[..., None], means) * weight).sum(axis=-1)
        newton = guess - excess / density
        step = np.where((low < newton) & (newton < high), newton, (low + high) / 2)
        guess = np.where(settled, guess, step)
    return guess
