"""Posterior modes of a subject's latent variables, given its pace.

The search for a mode is a small penalised regression, solved here for many subjects and
paces at once. The batch is the last axis of every array.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.charts import Chart, per_score
from geomstats_hgpm.learning.time_shift.outcomes import Outcome, outcomes
from geomstats_hgpm.learning.time_shift.panel import VisitBatch
from geomstats_hgpm.learning.time_shift.parameters import PACE, SHIFT, Parameters, link
from geomstats_hgpm.learning.time_shift.terms import (
    LikelihoodTerm,
    MeanDerivatives,
    over_visits,
)

_SHIFTS = np.linspace(-3.6, 3.6, 9)
"""Where to look for the mode of the shift on a bent curve, in its prior's SDs."""

_N_TIMES = 6
"""Nodes of an integral over time. They only guide the placing of other nodes."""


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
class Affine:
    """offset + loadings · latent, with the same loadings at all visits.

    Attributes
    ----------
    offset : array, shape=[n_scores or 1, n_visits or 1, n]
    loadings : array, shape=[n_scores, n_latent, n]
    """

    offset: Array
    loadings: Array

    def __call__(self, latent: Array) -> Array:
        """Evaluate at latent variables of shape=[n_latent, n]."""
        rows = self.loadings[: len(self.offset)]
        return self.offset + np.einsum("kl...,l...->k...", rows, latent)[:, None]

    def map(self, select: Callable[[Array], Array]) -> "Affine":
        """Apply the same indexing of the batch to both arrays."""
        return Affine(select(self.offset), select(self.loadings))

    def given_first(self, value: Array) -> "Affine":
        """Return the function of the other latent variables."""
        first = Affine(self.offset, self.loadings[:, :1])
        return Affine(first(value[None]), self.loadings[:, 1:])


@dataclass(frozen=True)
class Regression:
    """Scores whose means depend on latent variables with a standard normal prior.

    Attributes
    ----------
    chart : Chart
    params : Parameters
    term : LikelihoodTerm
    arc : Affine
        The arc length, less the curve if `progress` is given.
    log_amplitude : Affine or None
    progress : Affine or None
        Needed while the shift along a bent curve is unknown.
    others : tuple of Regression
        Further outcomes, such as an event, whose log densities add to the scores'.
    """

    chart: Chart
    params: Parameters
    term: LikelihoodTerm
    arc: Affine
    log_amplitude: Affine | None
    progress: Affine | None
    others: tuple["Regression", ...] = ()

    @classmethod
    def given_pace(
        cls, chart: Chart, params: Parameters, batch: VisitBatch, pace: Array
    ) -> "Regression":
        """Pose the problem of each subject at its one latent pace, shape=[n]."""
        scores, *others = (
            cls._of(outcome, batch, pace) for outcome in outcomes(chart, params, batch)
        )
        return replace(scores, others=tuple(others)) if others else scores

    @classmethod
    def _of(cls, outcome: Outcome, batch: VisitBatch, pace: Array) -> "Regression":
        params, (times, term) = outcome.params, outcome.observe(batch, _N_TIMES)
        structure, loadings = params.structure, params.factor[:, SHIFT:]
        latent = np.zeros((structure.n_effects, len(pace)))
        latent[PACE] = pace
        effects = params.effects(batch.covariates, latent)

        def for_all(matrix: Array) -> Array:
            return matrix[..., None].repeat(len(pace), axis=-1)

        delay = (
            for_all(loadings[[SHIFT] * len(params.position)]) * -effects.acceleration
        )
        progress = Affine(params.progress(effects, times)[None], delay)
        arc = Affine(
            params.levels(effects.sources)[:, None],
            for_all(params.mixing @ loadings[structure.sources]),
        )
        amplitude = Affine(
            effects.log_amplitudes[:, None], for_all(loadings[structure.amplitudes])
        )
        if is_geodesic := structure.curve.is_geodesic:
            arc = Affine(
                arc.offset + params.along(progress.offset[0]),
                arc.loadings + per_score(params.rate, delay) * delay,
            )
        return cls(
            outcome.chart,
            params,
            term,
            arc,
            amplitude if structure.amplitude else None,
            None if is_geodesic else progress,
        )

    def map(self, select: Callable[[Array], Array]) -> "Regression":
        """Apply the same indexing of the batch to all arrays."""
        return Regression(
            self.chart,
            self.params,
            self.term.map(select),
            self.arc.map(select),
            self.log_amplitude and self.log_amplitude.map(select),
            self.progress and self.progress.map(select),
            tuple(other.map(select) for other in self.others),
        )

    def take(self, index: Array) -> "Regression":
        """Return some problems of the batch."""
        return self.map(lambda array: array.take(index, axis=-1))

    def given_first(self, value: Array) -> "Regression":
        """Return the problem that is left when the shift is known."""
        arc = self.arc.given_first(value)
        if self.progress is not None:
            progress = self.progress.given_first(value).offset[0]
            arc = replace(arc, offset=arc.offset + self.params.along(progress))
        amplitude = self.log_amplitude and self.log_amplitude.given_first(value)
        others = tuple(other.given_first(value) for other in self.others)
        return Regression(
            self.chart, self.params, self.term, arc, amplitude, None, others
        )

    def guess(self, batch: VisitBatch) -> Array:
        """Return the best of a few starts for the search.

        The first solves the problem linearised at the data. A very fast subject can
        match one visit at most and lies on a plateau at the others, from where no
        gradient leads away; so the prior's centre and either end visit are tried too.
        Counts and grades can also jump from one plateau to the other.
        """
        if self.progress is not None:
            return self._scan_shifts()
        origin = np.zeros(self.arc.loadings.shape[1:])
        log_factors = self._log_factors(origin)
        arc = _arc_lengths(self.chart, self.params, batch.scores, log_factors)
        mean, slope = link(self.chart, arc, log_factors, 1)
        by_mean = self.term.derivatives(mean, exact=False)
        change = by_mean.second * slope * (self.arc.offset - arc)
        by_mean = replace(by_mean, first=by_mean.first + change)
        slopes = self._slopes(origin, mean, slope)
        starts = [origin, self._solve(origin, by_mean, slopes)[0]]
        seen = batch.seen.any(axis=0)
        visits = [seen.argmax(axis=0), len(seen) - 1 - seen[::-1].argmax(axis=0)]
        if self.params.noise.is_discrete.any():
            visits.append(_change_point(arc, batch.seen))
        for visit in visits:
            at = np.s_[:, visit[None], np.arange(len(visit))]
            alone = replace(by_mean, first=by_mean.first[at], second=by_mean.second[at])
            starts.append(self._solve(origin, alone, [one[at] for one in slopes])[0])
        best = self.costs(np.stack(starts, axis=1)).argmin(axis=0)
        return np.choose(best, starts)

    def _scan_shifts(self) -> Array:
        """Return the best of a grid of shifts, as a bent curve can fit in several places."""
        n_latent, count = self.arc.loadings.shape[1:]
        shift = _SHIFTS.repeat(count)
        problem = self.take(np.tile(np.arange(count), len(_SHIFTS))).given_first(shift)
        origin = np.zeros((n_latent - 1, len(shift)))
        cost, step, _, gain = problem._expand(origin)
        cost = (cost - gain + shift**2 / 2).reshape(-1, count)
        return np.vstack([shift, step])[
            :, cost.argmin(axis=0) * count + np.arange(count)
        ]

    def mode(self, start: Array) -> Mode:
        """Find the mode by Gauss–Newton steps, shortened where they fail.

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
        wide = self.map(lambda array: array[:, :, None])
        deviances = [
            one.term.deviance(one._means(latent, 0)[0]) for one in (wide, *wide.others)
        ]
        return _cost(deviances, latent)

    def _log_factors(self, latent: Array) -> Array:
        if self.log_amplitude is None:
            return np.empty(0)
        return self.params.log_factors(self.log_amplitude(latent))

    def _means(self, latent: Array, order: int) -> list[Array]:
        arc = self.arc(latent)
        if self.progress is not None:
            arc = arc + self.params.along(self.progress(latent)[0])
        return link(self.chart, arc, self._log_factors(latent), order)

    def _slopes(self, latent: Array, mean: Array, slope: Array) -> list[Array]:
        """Return the mean's derivatives in the arc length and in the log amplitude."""
        if self.log_amplitude is None:
            return [slope]
        share = self.params.factor_slopes(self._log_factors(latent))
        return [slope, (mean - per_score(self.chart.low, mean)) * share]

    def _expand(self, latent: Array) -> tuple[Array, Array, Array, Array]:
        """Return the cost, the next step, the covariance's root and the step's gain."""
        gradient, information = -latent, np.zeros((len(latent), *latent.shape))
        deviances = []
        for one in (self, *self.others):
            mean, slope = one._means(latent, 1)
            by_mean = one.term.derivatives(mean, exact=False)
            slopes = one._slopes(latent, mean, slope)
            if one.progress is not None:
                slopes.append(slope * one.params.along(one.progress(latent)[0], 1))
            one._accumulate(gradient, information, by_mean, slopes)
            deviances.append(by_mean.deviance)
        return _cost(deviances, latent), *_newton_step(gradient, information)

    def _solve(
        self, latent: Array, by_mean: MeanDerivatives, slopes: list[Array]
    ) -> tuple[Array, Array, Array]:
        """Take a Gauss–Newton step for the scores alone."""
        gradient, information = -latent, np.zeros((len(latent), *latent.shape))
        self._accumulate(gradient, information, by_mean, slopes)
        return _newton_step(gradient, information)

    def _accumulate(
        self,
        gradient: Array,
        information: Array,
        by_mean: MeanDerivatives,
        slopes: list[Array],
    ) -> None:
        """Add to the normal equations, given the mean's derivative in each affine part."""
        parts = [part for part in (self.arc, self.log_amplitude, self.progress) if part]
        for part, slope in zip(parts, slopes, strict=True):
            along = over_visits(by_mean.first, slope)
            gradient += np.einsum("kln,kn->ln", part.loadings, along)
            curvature = by_mean.second * slope
            for other, other_slope in zip(parts, slopes, strict=True):
                weighted = part.loadings * over_visits(curvature, other_slope)[:, None]
                information -= np.einsum("kln,kmn->lmn", weighted, other.loadings)


def _newton_step(gradient: Array, information: Array) -> tuple[Array, Array, Array]:
    """Return the step, the covariance's root and the step's gain."""
    root = _covariance_root(information)
    whitened = np.einsum("lmn,ln->mn", root, gradient)
    step = np.einsum("lmn,mn->ln", root, whitened)
    return step, root, (whitened**2).sum(axis=0) / 2


def _cost(deviances: list[Array], latent: Array) -> Array:
    return sum((one.sum(axis=0) for one in deviances), (latent**2).sum(axis=0)) / 2


def _change_point(arc: Array, seen: Array) -> Array:
    """Return each subject's last visit before its scores jump, by cumulative sums."""
    level = (arc * seen).sum(axis=1) / np.maximum(seen.sum(axis=1), 1)
    sums = np.cumsum((arc - level[:, None]) * seen, axis=1)
    return np.abs(sums).sum(axis=0).argmax(axis=0)


def _arc_lengths(
    chart: Chart, params: Parameters, scores: Array, log_factors: Array
) -> Array:
    """Invert `link`, for scores kept as far from the bounds as the noise is large."""
    if len(log_factors):
        low = per_score(chart.low, scores)
        scores = low + (scores - low) * np.exp(-log_factors)
    return chart.position(chart.inside(scores, params.noise.resolution))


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
