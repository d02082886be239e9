"""Nested adaptive quadrature over each subject's random effects.

A subject on a plateau of the curve has a one-sided, bent posterior, which no rule
centred on one mode can follow. So the rule is nested:

1. equally spaced nodes of the pace, across the interval that holds its posterior;
2. for each, nodes of the time shift, equally spaced in asinh((u − mode) / scale)
   across the interval that holds the conditional posterior, however lopsided;
3. for each, a Gaussian rule for the inner variables, which are the sources and the
   amplitudes, about their conditional mode.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np
from scipy.special import logsumexp, ndtri, roots_hermitenorm
from scipy.stats import qmc

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.charts import Chart
from geomstats_hgpm.learning.time_shift.modes import Mode, Regression
from geomstats_hgpm.learning.time_shift.panel import Panel, VisitBatch
from geomstats_hgpm.learning.time_shift.parameters import N_TIMING, Parameters
from geomstats_hgpm.learning.time_shift.support import (
    given_pace,
    given_shift,
    pace_supports,
    prior_reach,
    shift_costs,
    shift_support,
)
from geomstats_hgpm.learning.time_shift.walls import between_walls, has_walls

# Numbers held at once while placing nodes, and while summing over them in the cache.
_PLACING_SIZE = 2**18
_SUMMING_SIZE = 2**17
_PRIOR_REACH = 5.0
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True)
class Rule:
    """The fineness of the quadrature.

    Attributes
    ----------
    n_pace, n_shift : int
        Nodes of the pace, and of the time shift for each.
    n_hermite : int
        Gauss–Hermite nodes along each of up to two inner variables. Zero in a rule for
        quantiles, whose nodes are scattered however few those are.
    drop : float
        The rule reaches to where the log density lies this far below its peak.
    n_pairs : int
        Pairs of scattered nodes: for every two inner variables, or in all for quantiles.
    """

    n_pace: int
    n_shift: int
    n_hermite: int
    drop: float
    n_pairs: int


RULES = (
    Rule(7, 9, 2, 10.0, 2),
    Rule(11, 13, 3, 14.0, 4),
    Rule(17, 19, 4, 19.0, 6),
    Rule(27, 29, 5, 25.0, 8),
    Rule(43, 45, 6, 28.0, 10),
    Rule(69, 71, 7, 30.0, 12),
    Rule(111, 113, 7, 32.0, 14),
)
"""Ever finer rules. Each checks the one before."""

ROUGH, STANDARD = 0, 1
"""Levels of the rule that only finds the way, and of the first that gives results."""

QUANTILE_RULE = Rule(89, 15, 0, 12.0, 3)
"""A rule whose nodes share few coordinates, so that their quantiles are smooth."""


@dataclass(frozen=True)
class Nodes:
    """Nodes of some subjects.

    Attributes
    ----------
    batch : VisitBatch
    latent : array, shape=[n_effects, n_subjects, n_inner, n_outer]
        Pace and shift vary along the last axis alone.
    log_weight : array, shape=[n_subjects, n_inner, n_outer]
        Weights of the integral against the prior.
    n_times : int
        The nodes that an integral over time may take, at the same fineness.
    """

    batch: VisitBatch
    latent: Array
    log_weight: Array
    n_times: int


def nodes_by_level(
    chart: Chart,
    params: Parameters,
    panel: Panel,
    levels: Array,
    supports: Array = None,
) -> Iterator[Nodes]:
    """Yield each subject's nodes by the rule of its level; −1 leaves it out."""
    if supports is None:
        supports = supports_by_level(chart, params, panel, levels)
    for level in np.unique(levels[levels >= 0]):
        subjects = np.flatnonzero(levels == level)
        if panel.is_entry_only:
            yield from _prior_nodes(params, panel, subjects, level)
        else:
            yield from place_nodes(
                chart, params, panel, subjects, RULES[level], supports
            )


def supports_by_level(
    chart: Chart, params: Parameters, panel: Panel, levels: Array
) -> Array:
    """Return the intervals of the pace that the rules of these levels must span."""
    drops = np.array([rule.drop for rule in RULES])[levels] * (not panel.is_entry_only)
    return pace_supports(chart, params, panel, np.where(levels < 0, 0.0, drops))


def place_nodes(
    chart: Chart,
    params: Parameters,
    panel: Panel,
    subjects: Array,
    rule: Rule,
    supports: Array,
) -> Iterator[Nodes]:
    """Yield the nodes of some subjects, a few subjects at a time."""
    if has_walls(params):
        rule = replace(rule, n_shift=2 * rule.n_shift)
    n_outer, size = rule.n_pace * rule.n_shift, params.structure.n_effects - N_TIMING
    points, log_weights = _inner_rule(rule, size)
    n_inner, n_times = len(log_weights), min(rule.n_pace, rule.n_shift)
    n_regressions = n_outer if size else 6 * rule.n_pace
    for batch in panel.batches(subjects, _PLACING_SIZE // n_regressions):
        outer, log_weight, modes = _outer_nodes(
            chart, params, batch, rule, supports[:, batch.subjects]
        )
        shape = (len(batch.subjects), 1, n_outer)
        outer, log_weight = outer[:, :, None], log_weight[:, None]
        mean = modes.latent.reshape(size, *shape)
        root = modes.root.reshape(size, size, *shape)
        log_weight = log_weight + modes.log_volume.reshape(shape)
        n_cells = len(batch.subjects) * n_outer * n_inner * batch.scores[..., 0].size
        n_parts = min(len(batch.subjects), 1 + n_cells // _SUMMING_SIZE)
        for some in np.array_split(np.arange(len(batch.subjects)), n_parts):
            inner = mean[:, some] + (root[:, :, some] * points[:, None]).sum(axis=1)
            latent = np.concatenate([outer[:, some].repeat(n_inner, -2), inner])
            prior = np.einsum("lnim,lnim->nim", latent, latent) / 2
            yield Nodes(
                batch.take(some),
                latent,
                log_weight[some] + log_weights - prior,
                n_times,
            )


def _prior_nodes(
    params: Parameters, panel: Panel, subjects: Array, level: int
) -> Iterator[Nodes]:
    """Yield one lattice across the prior, for the chance of no event before entry.

    That chance falls off a cliff in the shift, about which no mode tells anything.
    """
    rule, n_pace = RULES[level], 11 + 4 * level
    n_shift, rows = 7 * n_pace // 2, np.arange(n_pace) - n_pace // 2
    shifts = np.arange(n_shift) + (rows[:, None] * _GOLDEN_RATIO + 0.5) % 1
    outer = np.stack([rows.repeat(n_shift) / n_pace, shifts.ravel() / n_shift - 0.5])
    outer, size = 2 * _PRIOR_REACH * outer, params.structure.n_effects - N_TIMING
    inner, log_weight = np.zeros((size, 1, 1)), np.zeros((1, 1))
    if params.structure.hazards.on_score:
        inner, log_weight = _inner_rule(rule, size)
    shape = len(log_weight), outer.shape[1]
    parts = [
        np.broadcast_to(one, (len(one), *shape)) for one in (outer[:, None], inner)
    ]
    latent = np.concatenate(parts)
    log_weight = log_weight - (latent**2).sum(axis=0) / 2
    log_weight -= logsumexp(log_weight)
    for batch in panel.batches(
        subjects, _SUMMING_SIZE // log_weight.size // rule.n_pace
    ):
        count = len(batch.subjects)
        yield Nodes(
            batch, latent[:, None].repeat(count, 1), log_weight[None], rule.n_pace
        )


def _outer_nodes(
    chart: Chart, params: Parameters, batch: VisitBatch, rule: Rule, support: Array
) -> tuple[Array, Array, Mode]:
    """Return the nodes of pace and shift, their log weights, and the inner modes."""
    n_subjects = len(batch.subjects)
    low, high = support[..., None]
    pace = low + (high - low) * (np.arange(rule.n_pace) + 0.5) / rule.n_pace
    problem, mode = given_pace(chart, params, batch, pace)

    # Staggering the rows makes a lattice, in which their errors cancel.
    rows = np.arange(rule.n_pace) - rule.n_pace // 2
    stagger = np.tile((rows * _GOLDEN_RATIO + 0.5) % 1, n_subjects)
    shares = (np.arange(rule.n_shift) + stagger[:, None]) / rule.n_shift
    distance, slope = _shift_nodes(problem, mode, rule.drop, shares)
    shift = mode.latent[0, :, None] + distance

    width = slope.reshape(n_subjects, -1) / rule.n_shift
    log_weight = np.log(width * (high - low) / (2 * np.pi * rule.n_pace))
    outer = np.stack([pace.repeat(rule.n_shift, 1), shift.reshape(n_subjects, -1)])
    if len(mode.latent) > 1:
        return outer, log_weight, given_shift(problem, mode, distance)
    nothing = np.empty((0, 0, shift.size))
    return outer, log_weight, Mode(nothing.sum(axis=0), np.zeros(shift.size), nothing)


def _shift_nodes(
    problem: Regression, mode: Mode, drop: float, shares: Array
) -> tuple[Array, Array]:
    """Map shares of the unit interval to distances from the mode, with the map's slope."""
    if has_walls(problem.params):
        return between_walls(
            lambda distance: shift_costs(problem, mode, distance) - mode.cost[:, None],
            prior_reach(mode, drop) * [-1, 1],
            drop,
            shares,
        )
    scale = 3 * mode.root[0, 0, :, None]
    first, last = np.arcsinh(shift_support(problem, mode, drop)[..., None] / scale)
    angle = first + (last - first) * shares
    return scale * np.sinh(angle), scale * (last - first) * np.cosh(angle)


@cache
def _inner_rule(rule: Rule, size: int) -> tuple[Array, Array]:
    """Return a rule for ∫ f(z) dz / √(2π)ⁿ that is exact for a standard normal f.

    The points have shape=[size, n_inner, 1 or n_outer], and the log weights
    shape=[n_inner, 1 or n_outer].
    """
    if not size:
        return np.empty((0, 1, 1)), np.zeros((1, 1))
    if rule.n_hermite and size <= 2:
        roots, weights = roots_hermitenorm(rule.n_hermite)
        index = np.array(list(product(range(rule.n_hermite), repeat=size))).T
        points, weight = (
            roots[index][..., None],
            (weights / weights.sum())[index].prod(0),
        )
    else:
        points = _scatter(rule, size)
        weight = np.full(points.shape[1], 1 / points.shape[1])
    return points, np.log(weight)[:, None] + (points**2).sum(axis=0) / 2


def _scatter(rule: Rule, size: int) -> Array:
    """Return opposite pairs of quasi-random normal points, new ones at each node."""
    n_pairs = rule.n_pairs * (size // 2 + 1 if rule.n_hermite else 1)
    cube = qmc.Halton(size, seed=0).random(rule.n_pace * rule.n_shift * n_pairs)
    half = ndtri(cube).reshape(-1, n_pairs, size)
    if rule.n_hermite:
        # Exact second moments serve derivatives well, but they cut the tails short.
        left, _, right = np.linalg.svd(half, full_matrices=False)
        half = np.sqrt(n_pairs) * left @ right
    return np.concatenate([half, -half], axis=1).T.copy()
