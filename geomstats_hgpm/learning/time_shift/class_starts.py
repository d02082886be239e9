"""Starting values of a mixture, from a fit without classes.

Each subject's data are summed up as a normal likelihood of its effects. A mixture of
those costs next to nothing to fit, so many partitions of the subjects can be tried.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp
from scipy.stats import rankdata

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.charts import Chart
from geomstats_hgpm.learning.time_shift.classes import Classes
from geomstats_hgpm.learning.time_shift.panel import Panel
from geomstats_hgpm.learning.time_shift.parameters import PACE, SHIFT, Parameters
from geomstats_hgpm.learning.time_shift.posterior import rough_moments
from geomstats_hgpm.learning.time_shift.start import subject_means

_N_STARTS = 3
_N_STEPS = 40
_STABLE_SHARE = 0.35


def class_starts(
    chart: Chart, panel: Panel, plain: Parameters, count: int
) -> list[Parameters]:
    """Return the most promising ways to split a population into classes."""
    structure, stds = plain.structure, plain.effects_std
    mixed = slice(0, structure.sources.stop)
    mean, std = rough_moments(chart, plain, panel)
    scales = np.where(stds > 0, stds, 1.0)[:, None]
    centres = ((mean - plain.mean_effects(panel.covariates)) / scales)[mixed]
    # Dividing the posterior by the prior leaves the likelihood.
    left = np.where(stds[:, None] > 0, std / scales, 1.0)[mixed].clip(0.01, 0.97) ** 2
    chances = _partitions(centres, count)
    fits = _fit_mixtures(centres / (1 - left), left / (1 - left), chances)

    starts: list[Parameters] = []
    seen: list[float] = []
    for value, shares, means, spreads in sorted(fits, key=lambda fit: -fit[0]):
        if len(starts) == _N_STARTS or (seen and seen[-1] - value < 0.5):
            continue
        seen.append(value)
        within, contrasts = np.ones(len(stds)), np.zeros((len(stds), count))
        within[mixed], contrasts[mixed] = (
            spreads,
            (means - means[:, :1]) * stds[mixed, None],
        )
        # The sources keep unit variance, so it is their modes that shrink.
        units = np.ones(len(stds))
        units[structure.sources] = within[structure.sources]
        starts.append(
            replace(
                plain,
                structure=replace(structure, classes=Classes(count)),
                class_contrasts=contrasts / units[:, None],
                class_log_odds=np.log(shares / shares[0]),
                mixing=plain.mixing * within[structure.sources],
                covariate_effects=plain.covariate_effects / units[:, None],
                factor=plain.factor * (within / units)[:, None],
            )
        )
    return starts


def _partitions(centres: Array, count: int) -> Array:
    """Cut the subjects along each effect and the principal axis, evenly and unevenly."""
    principal = np.linalg.eigh(centres @ centres.T)[1][:, -1] @ centres
    ranks = rankdata(np.vstack([centres, principal]).round(8), axis=1) - 0.5
    ranks /= centres.shape[1]
    cuts = (count * np.vstack([ranks, ranks**4, (1 - ranks) ** 4])).astype(int)
    return 1.0 * (cuts[:, None] == np.arange(count)[:, None])


def _fit_mixtures(
    estimates: Array, errors: Array, chances: Array
) -> list[tuple[float, Array, Array, Array]]:
    """Fit mixtures to estimates with known error variances, shape=[n_effects, n], by EM.

    From each start's chances, shape=[n_classes, n], come its log-likelihood, its shares,
    its means of shape=[n_effects, n_classes], and the SDs within classes.
    """
    variances = np.full((len(chances), len(estimates), 1), 0.5)
    precision = 1 / (variances + errors)
    for _ in range(_N_STEPS):
        by_subject = chances.swapaxes(1, 2) + 1e-9
        means = (precision * estimates) @ by_subject / (precision @ by_subject)
        squares = (estimates[:, None] - means[..., None]) ** 2
        excess = np.einsum("scn,secn->sen", chances, squares) - errors
        variances = np.average(excess, -1, precision**2, keepdims=True).clip(0.05, 1.0)
        precision, shares = 1 / (variances + errors), chances.mean(axis=-1) + 1e-3
        joint = (
            np.log(shares)[..., None]
            - np.einsum("sen,secn->scn", precision, squares) / 2
        )
        totals = logsumexp(joint, axis=1, keepdims=True)
        chances = np.exp(joint - totals)
    values = totals.sum(axis=(1, 2)) + np.log(precision).sum(axis=(1, 2)) / 2
    return list(zip(values, shares, means, np.sqrt(variances[..., 0]), strict=True))


def look_stable(panel: Panel) -> Array:
    """Mark the subjects whose scores move least in the cohort's direction."""
    times = np.where(np.isnan(panel.scores), np.nan, panel.times[:, None])
    lags = times - subject_means(times, panel.codes)[panel.codes]
    products, squares = (
        np.nan_to_num(subject_means(lags * one, panel.codes))
        for one in (panel.scores / np.nanstd(panel.scores, axis=0), lags)
    )
    is_followed = squares.sum(axis=1) > 1e-12 * panel.times.var()
    slopes = (products @ products.sum(axis=0))[is_followed] / squares[is_followed].sum(
        axis=1
    )
    is_stable = np.zeros(panel.n_subjects, dtype=bool)
    is_stable[is_followed] = slopes <= np.quantile(slopes, _STABLE_SHARE)
    return is_stable


def with_stable_class(
    chart: Chart, stable: Panel, moving: Parameters, classes: Classes
) -> Parameters:
    """Add a class that stays at the stages where a model of the others finds some subjects."""
    effects = moving.split(rough_moments(chart, moving, stable)[0])
    stages = moving.progress(effects.take(stable.codes), stable.times)
    factor = moving.factor.copy()
    factor[SHIFT, SHIFT] = max(factor[SHIFT, SHIFT], 0.1 * stable.times.std())
    low, middle, high = np.quantile(stages, [0.25, 0.5, 0.75])
    pace = np.clip((high - low) / 2 / np.linalg.norm(factor[SHIFT]), 0.2, 2.0)

    shape = moving.structure.n_effects, classes.n_moving
    contrasts = np.broadcast_to(moving.class_contrasts, shape)
    log_odds = np.broadcast_to(moving.class_log_odds, classes.n_moving)
    own = contrasts @ classes.moving_shares(log_odds)[:-1]
    own[PACE] += np.log(pace)
    own[SHIFT] += classes.stopped_at - moving.t0 - middle / pace
    odds = logsumexp(log_odds) + np.log(_STABLE_SHARE / (1 - _STABLE_SHARE))
    return replace(
        moving,
        structure=replace(moving.structure, classes=classes),
        class_contrasts=np.column_stack([contrasts, own]),
        class_log_odds=np.r_[log_odds, odds],
        factor=factor,
    )
