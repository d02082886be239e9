"""Posterior modes of the latent variables that move the scores' positions linearly.

Given a subject's pace, its time shift and sources only add a constant to the arc length
of each score. The search for their mode is a small penalised regression, solved here
for many subjects and paces at once. The batch is the last axis of every array.
"""

from dataclasses import dataclass, replace

import numpy as np

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.charts import Chart


@dataclass(frozen=True)
class Mode:
    """A Gaussian approximation of a batch of posteriors.

    Attributes
    ----------
    latent : array, shape=[n_latent, n]
        The mode.
    cost : array, shape=[n]
        Minus the log density there, up to a constant.
    root : array, shape=[n_latent, n_latent, n]
        Lower Cholesky factor of the covariance.
    """

    latent: Array
    cost: Array
    root: Array

    @property
    def log_volume(self) -> Array:
        """Log determinant of `root`."""
        return np.log(np.diagonal(self.root)).sum(axis=-1)


@dataclass(frozen=True)
class Regression:
    """Scores ≈ curve(offset + loadings · latent), with a standard normal prior.

    Attributes
    ----------
    chart : Chart
    scores, weights, offset : array, shape=[n_scores, n_visits, n]
        The weights are 1 / σ, or zero for a missing score.
    loadings : array, shape=[n_scores, n_latent, n]
    """

    chart: Chart
    scores: Array
    weights: Array
    offset: Array
    loadings: Array

    def take(self, index: Array) -> "Regression":
        """Return some problems of the batch."""
        arrays = self.scores, self.weights, self.offset, self.loadings
        return Regression(self.chart, *(one.take(index, axis=-1) for one in arrays))

    def given_first(self, value: Array) -> "Regression":
        """Return the problem that is left when the first latent variable is known."""
        offset = self.offset + (self.loadings[:, 0] * value)[:, None]
        return replace(self, offset=offset, loadings=self.loadings[:, 1:])

    def guess(self, noise: Array) -> Array:
        """Return the best of a few starts for the search.

        The first solves the problem linearised at the data. A very fast subject can
        match one visit at most and lies on a plateau at the others, from where no
        gradient leads away; so the prior's centre and either end visit are tried too.
        """
        position = self.chart.position(self.chart.inside(self.scores, noise))
        fitted, slope = self.chart.curve(position, 1)
        residual = self.scores - fitted + slope * (position - self.offset)
        residual, slope = residual * self.weights, slope * self.weights
        origin = np.zeros(self.loadings.shape[1:])
        starts = [origin, self._solve(origin, residual, slope)[0]]
        seen = self.weights.any(axis=0)
        for visit in (seen.argmax(axis=0), len(seen) - 1 - seen[::-1].argmax(axis=0)):
            at_visit = np.s_[:, visit[None], np.arange(len(visit))]
            starts.append(self._solve(origin, residual[at_visit], slope[at_visit])[0])
        best = self.costs(np.stack(starts, axis=1)).argmin(axis=0)
        return np.choose(best, starts)

    def mode(self, start: Array) -> Mode:
        """Find the mode by Gauss–Newton steps, halved where they fail.

        Each problem stops by its own test, so that its result does not depend on the
        rest of the batch.
        """
        latent = start.copy()
        cost, step, root, gain = self._expand(latent)
        for _ in range(30):
            active = np.flatnonzero(gain > 0.02 + 1e-3 * cost)
            if not active.size:
                break
            trial = latent[:, active] + step[:, active]
            new_cost, new_step, new_root, new_gain = self.take(active)._expand(trial)
            better = new_cost < cost[active]
            moved, stuck = active[better], active[~better]
            latent[:, moved], step[:, moved] = trial[:, better], new_step[:, better]
            cost[moved], gain[moved] = new_cost[better], new_gain[better]
            root[..., moved] = new_root[..., better]
            step[:, stuck] /= 3
            gain[stuck] /= 3
        return Mode(latent, cost, root)

    def costs(self, latent: Array) -> Array:
        """Return the cost at several points of each problem, shape=[n_latent, m, n]."""
        arrays = self.scores, self.weights, self.offset, self.loadings
        return Regression(self.chart, *(one[:, :, None] for one in arrays))._cost(
            latent
        )[0]

    def _cost(self, latent: Array, order: int = 0) -> list[Array]:
        """Return the cost, then the weighted residuals and slopes."""
        shift = np.einsum("kl...,l...->k...", self.loadings, latent)
        terms = self.chart.curve(self.offset + shift[:, None], order)
        np.subtract(self.scores, terms[0], out=terms[0])
        for term in terms:
            term *= self.weights
        misfit = np.einsum("kj...,kj...->...", terms[0], terms[0])
        return [(misfit + (latent**2).sum(axis=0)) / 2, *terms]

    def _expand(self, latent: Array) -> tuple[Array, Array, Array, Array]:
        """Return the cost, the next step, the covariance's root and the step's gain."""
        cost, residual, slope = self._cost(latent, 1)
        return cost, *self._solve(latent, residual, slope)

    def _solve(
        self, latent: Array, residual: Array, slope: Array
    ) -> tuple[Array, Array, Array]:
        pull = np.einsum("kjn,kjn->kn", residual, slope)
        stiffness = np.einsum("kjn,kjn->kn", slope, slope)
        descent = np.einsum("kln,kn->ln", self.loadings, pull) - latent
        weighted = self.loadings * stiffness[:, None]
        information = np.einsum("kln,kmn->lmn", weighted, self.loadings)
        root = _covariance_root(information)
        whitened = np.einsum("lmn,ln->mn", root, descent)
        step = np.einsum("lmn,mn->ln", root, whitened)
        return step, root, (whitened**2).sum(axis=0) / 2


def _covariance_root(information: Array) -> Array:
    """Return the lower Cholesky factor of (I + information)⁻¹, overwriting the input.

    Eliminating across the batch is many times faster than LAPACK on tiny matrices.
    """
    root = np.zeros_like(information)
    for last in reversed(range(len(information))):
        root[last, last] = 1.0
        pivot = np.sqrt(1.0 + np.maximum(information[last, last], 0.0))
        row = information[last, :last] / pivot
        root[:, last] /= pivot
        root[:, :last] -= root[:, last, None] * row
        information[:last, :last] -= row[:, None] * row
    return root
