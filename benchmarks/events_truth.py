"""Simulated events and brute-force integrals for the joint model.

Nothing here uses the package's solvers.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.integrate import cumulative_trapezoid
from scipy.special import logsumexp, ndtri
from scipy.stats import norm, qmc

from benchmarks.time_shift_truth import Truth

EVENT = ("end", "status")
LINES = Truth("line", (0.5,), (0.3,), (0.3,), t0=1.0, time_shift_std=2.5)
"""A marker that rises over years since enrolment, as log bilirubin does."""


@dataclass(frozen=True)
class Cause:
    """The hazard exp(log_hazard + association · marker + on_group · group) t^(shape − 1)."""

    log_hazard: float
    shape: float
    association: float
    on_group: float = 0.0

    def hazard(self, times, marker, group):
        """Return the hazard, kept finite."""
        linear = self.log_hazard + self.association * marker + self.on_group * group
        return np.exp(np.minimum(linear + (self.shape - 1) * np.log(times), 50))


def causes_of(model):
    """Read the causes from the estimates of a fit whose only covariate may be `group`."""
    found = model.estimates_.estimate
    suffixes = [name[10:] for name in found.index if name.startswith("log_hazard")]
    names = "log_hazard{}", "weibull_shape{}", "association{}", "hazard{}[group]"
    return [
        Cause(*(found.get(name.format(one), 0.0) for name in names)) for one in suffixes
    ]


def marker(truth, latent, times, group):
    """Return the only score's noise-free value, or else the stage."""
    if len(truth.rate) == 1:
        return truth.mean(latent, times, group)[..., 0]
    return truth.t0 + truth.progress(latent, times, group)


def hazards(truth, causes, latent, times, group):
    """Return every cause's hazard, shape=[n_causes, ...]."""
    values = marker(truth, latent, times, group)
    return np.array([one.hazard(times, values, group) for one in causes])


def simulate(truth, causes, n_subjects, seed, entry=(0, 0), years=8, keep_visits=False):
    """Return a table and scores of yearly visits, of those who reach their entry.

    All are at risk from the earliest entry, and censored at random in the second half of
    their `years`. The table also holds each subject's true latent variables.
    """
    rng, count = np.random.default_rng(seed), 5 * n_subjects
    latent = rng.standard_normal((count, truth.n_latent))
    group, entries = rng.integers(2, size=count) - 0.5, rng.uniform(*entry, count)
    entries[0] = entry[0]
    edges = entry[0] + (np.ptp(entry) + years) * np.linspace(0, 1, 401) ** 2
    middles = (edges[1:] + edges[:-1]) / 2
    rates = hazards(truth, causes, latent[:, None], middles, group[:, None])
    sums = np.insert(np.cumsum(rates * np.diff(edges), axis=-1), 0, 0.0, axis=-1)
    waits = [
        [np.interp(rng.exponential(), row, edges, right=np.inf) for row in cause]
        for cause in sums
    ]
    ends = np.vstack([entries + years * rng.uniform(0.5, 1, count), waits])
    table = pd.DataFrame(latent).add_prefix("z").assign(group=group, entry=entries)
    table = table.assign(end=ends.min(axis=0), status=ends.argmin(axis=0))
    table = table[table.end > table.entry].head(n_subjects).rename_axis("subject")
    table = table.reset_index().merge(pd.DataFrame({"year": range(years)}), "cross")
    table["time"] = table.entry + table.pop("year")
    table = table[(table.time < table.end) | keep_visits].reset_index(drop=True)
    mean = truth.mean(latent[table.subject], *table[["time", "group"]].to_numpy().T)
    scores = rng.normal(mean, truth.noise)
    return table, scores[:, 0] if scores.shape[1] == 1 else scores


def cumulative_hazard(truth, causes, latent, start, end, group, n_times=32):
    """Return Σ_c ∫ h_c dt for each row of `latent`, by Gauss–Legendre in t^¼."""
    roots, weights = np.polynomial.legendre.leggauss(n_times)
    low, high = start**0.25, end**0.25
    roots = low + (high - low) * (roots + 1) / 2
    rates = hazards(truth, causes, latent[:, None], roots**4, group).sum(axis=0)
    return rates @ (2 * (high - low) * roots**3 * weights)


def _weighted_draws(log_density, size, power):
    """Return points and log weights for ∫ exp(log_density) dΦ, by adapted sampling."""
    normal = ndtri(qmc.Sobol(size, seed=0).random_base2(power).clip(1e-12, 1 - 1e-12))
    centre, root = np.zeros(size), np.eye(size)
    for _ in range(3):
        latent = centre + 1.8 * normal @ root.T
        log_weight = norm.logpdf(latent).sum(axis=1) - norm.logpdf(normal).sum(axis=1)
        log_weight += log_density(latent) + np.linalg.slogdet(1.8 * root)[1]
        weight = np.exp(log_weight - logsumexp(log_weight))
        centre = weight @ latent
        spread = (latent - centre).T * weight @ (latent - centre)
        root = np.linalg.cholesky(spread + 1e-3 * np.eye(size))
    return latent, log_weight - power * np.log(2)


def posterior(truth, causes, rows, scores, start, power=13):
    """Return weighted points whose total mass is one subject's joint density."""
    end, status, group = rows.end.iloc[0], rows.status.iloc[0], rows.group.iloc[0]

    def log_density(latent):
        means = truth.mean(latent[:, None], rows.time.to_numpy(), group)
        seen = norm.logpdf(scores.reshape(len(rows), -1), means, truth.noise)
        total = np.nansum(seen, axis=(1, 2))
        total -= cumulative_hazard(truth, causes, latent, start, end, group)
        if status:
            total += np.log(
                hazards(truth, causes, latent, end, group)[status - 1] + 1e-300
            )
        return total

    return _weighted_draws(log_density, truth.n_latent, power)


def log_likelihood(truth, causes, rows, scores, origin=None):
    """Return one subject's log-likelihood; with an `origin`, given that it entered."""
    start = rows.time.min() if origin is None else origin
    value = logsumexp(posterior(truth, causes, rows, scores, start)[1])
    if origin is None:
        return value
    unseen = rows.assign(end=rows.entry, status=0), np.full_like(scores, np.nan)
    return value - logsumexp(posterior(truth, causes, *unseen, start)[1])


def incidence(truth, causes, rows, scores, time):
    """Return a censored subject's chance of each cause by a later time."""
    latent, log_weight = posterior(truth, causes, rows, scores, rows.time.min(), 11)
    times = np.linspace(rows.end.iloc[0], time, 400)
    rates = hazards(truth, causes, latent[:, None], times, rows.group.iloc[0])
    free = np.exp(-cumulative_trapezoid(rates.sum(axis=0), times, initial=0))
    shares = (rates / rates.sum(axis=0))[..., 1:]
    chances = (shares * -np.diff(free)).sum(axis=-1)
    return chances @ np.exp(log_weight - logsumexp(log_weight))
