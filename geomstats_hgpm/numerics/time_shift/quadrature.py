"""Nested adaptive quadrature over each subject's random effects.

A subject on a plateau of the curve has a one-sided, bent posterior, which no rule
centred on one mode can follow. So the rule is nested:

1. equally spaced nodes of the pace, across the interval that holds its posterior;
2. for each, nodes of the time shift, equally spaced in asinh((u − mode) / scale)
   across the interval that holds the conditional posterior, however lopsided;
3. for each, a Gaussian rule for the sources about their conditional mode.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from scipy.special import ndtri, roots_hermitenorm
from scipy.stats import qmc

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.charts import Chart
from geomstats_hgpm.numerics.time_shift.model import (
    Block,
    Panel,
    Parameters,
    acceleration,
    arc_length,
    progress,
)
from geomstats_hgpm.numerics.time_shift.modes import Mode, Regression

# Numbers held at once while placing nodes, and while summing over them in the cache.
_PLACING_SIZE = 2**19
_SUMMING_SIZE = 2**17


@dataclass(frozen=True)
class Rule:
    """The fineness of the quadrature.

    Attributes
    ----------
    n_pace, n_shift : int
        Nodes of the pace, and of the time shift for each.
    n_source : int
        Gauss–Hermite nodes along each of up to two sources. Zero in a rule for
        quantiles, whose nodes are scattered however few the sources.
    drop : float
        The rule reaches to where the log density lies this far below its peak.
    n_pairs : int
        Pairs of scattered nodes: for every two sources, or in all for quantiles.
    """

    n_pace: int
    n_shift: int
    n_source: int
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
    block : Block
    latent : array, shape=[2 + n_sources, n_subjects, n_nodes]
    log_weight : array, shape=[n_subjects, n_nodes]
        Weights of the integral against the prior.
    drop : float
        That of the rule.
    """

    block: Block
    latent: Array
    log_weight: Array
    drop: float


def place_nodes(
    chart: Chart, params: Parameters, panel: Panel, subjects: Array, rule: Rule
) -> Iterator[Nodes]:
    """Yield the nodes of some subjects, a few subjects at a time."""
    n_outer = rule.n_pace * rule.n_shift
    points, log_weights = _source_rule(rule, params.n_sources)
    n_inner = points.shape[-1]
    for block in panel.blocks(subjects, _PLACING_SIZE // n_outer):
        outer, log_weight, sources = _outer_nodes(chart, params, block, rule)
        size = max(1, _SUMMING_SIZE // (n_outer * n_inner * block.scores[..., 0].size))
        shape = (len(block.subjects), n_outer)
        mean = sources.latent.reshape(params.n_sources, *shape, 1)
        root = sources.root.reshape(params.n_sources, params.n_sources, *shape, 1)
        log_weight = (log_weight + sources.log_volume.reshape(shape))[..., None]
        for start in range(0, len(block.subjects), size):
            some = slice(start, start + size)
            inner = mean[:, some] + (root[:, :, some] * points[:, None]).sum(axis=1)
            latent = np.concatenate(
                [outer[:, some, :, None].repeat(n_inner, -1), inner]
            )
            latent = latent.reshape(len(latent), -1, n_outer * n_inner)
            weight = (log_weight[some] + log_weights).reshape(latent.shape[1:])
            prior = np.einsum("lnm,lnm->nm", latent, latent) / 2
            yield Nodes(block.take(some), latent, weight - prior, rule.drop)


def _outer_nodes(
    chart: Chart, params: Parameters, block: Block, rule: Rule
) -> tuple[Array, Array, Mode]:
    """Return the nodes of pace and shift, their log weights, and the sources' modes."""
    n_subjects = len(block.subjects)
    low, high = _pace_support(chart, params, block, rule.drop)[..., None]
    pace = low + (high - low) * (np.arange(rule.n_pace) + 0.5) / rule.n_pace
    problem, mode = _given_pace(chart, params, block, pace)
    ends = _shift_support(problem, mode, rule)

    # Staggering the rows makes a lattice, in which their errors cancel.
    stagger = np.tile(
        ((np.arange(rule.n_pace) - rule.n_pace // 2) * 0.618034 + 0.5) % 1, n_subjects
    )
    scale = 3 * mode.root[0, 0, :, None]
    first, last = np.arcsinh(ends[..., None] / scale)
    spacing = (last - first) / rule.n_shift
    angle = first + spacing * (np.arange(rule.n_shift) + stagger[:, None])
    distance = scale * np.sinh(angle)
    shift = mode.latent[0, :, None] + distance

    width = (scale * spacing * np.cosh(angle)).reshape(n_subjects, -1)
    log_weight = np.log(width * (high - low) / (2 * np.pi * rule.n_pace))
    outer = np.stack([pace.repeat(rule.n_shift, 1), shift.reshape(n_subjects, -1)])
    if params.n_sources:
        return outer, log_weight, _given_shift(problem, mode, distance)
    nothing = np.empty((0, 0, shift.size))
    return outer, log_weight, Mode(nothing.sum(axis=0), np.zeros(shift.size), nothing)


def _given_pace(
    chart: Chart, params: Parameters, block: Block, pace: Array
) -> tuple[Regression, Mode]:
    """Find the mode of shift and sources at paces of shape=[n_subjects, n_paces]."""
    each = np.arange(len(pace)).repeat(pace.shape[1])
    pace, covariates = pace.ravel(), block.covariates[each]
    elapsed = progress(params, covariates, (pace, 0.0), block.times.take(each, axis=-1))
    loadings = np.empty((len(params.rate), 1 + params.n_sources, len(each)))
    delay = params.onset[-1] * acceleration(params, covariates, pace)
    loadings[:, 0] = -params.rate[:, None] * delay
    loadings[:, 1:] = params.mixing[..., None]
    problem = Regression(
        chart,
        block.scores.take(each, axis=-1),
        (block.seen / params.noise[:, None, None]).take(each, axis=-1),
        arc_length(params, elapsed, np.zeros(params.n_sources)),
        loadings,
    )
    return problem, problem.mode(problem.guess(params.noise))


def _given_shift(problem: Regression, mode: Mode, distance: Array) -> Mode:
    """Find the sources' mode at distances, shape=[n, m], from the shift's mode."""
    each = np.arange(len(distance)).repeat(distance.shape[1])
    ridge = mode.root[:, 0] / mode.root[0, 0]
    start = mode.latent[:, each] + ridge[:, each] * distance.ravel()
    found = problem.take(each).given_first(start[0]).mode(start[1:])
    return Mode(found.latent, found.cost + start[0] ** 2 / 2, found.root)


def _pace_support(chart: Chart, params: Parameters, block: Block, drop: float) -> Array:
    """Return the interval, shape=[2, n], that holds each subject's posterior pace.

    A grid across the prior is widened or narrowed until it resolves the posterior.
    """

    def cost_at(some: Array, pace: Array) -> Array:
        mode = _given_pace(chart, params, block.take(some), pace)[1]
        return (mode.cost - mode.log_volume).reshape(pace.shape) + pace**2 / 2

    everyone = active = np.arange(len(block.subjects))
    steps = np.linspace(0.0, 1.0, 9)
    grid = np.tile((2 * steps - 1) * (np.sqrt(2 * drop) + 2), (len(active), 1))
    costs = cost_at(active, grid)
    for _ in range(20):
        first, last = _outermost(costs, drop).T
        open_ends = np.stack([first == 0, last == len(steps) - 1])
        active = np.flatnonzero(open_ends.any(axis=0) | (last - first < 3))
        if not active.size:
            break
        spacing = grid[:, 1] - grid[:, 0]
        margin = spacing * np.where(open_ends, 4, 1)
        low, high = grid[everyone, first] - margin[0], grid[everyone, last] + margin[1]
        grid[active] = low[active, None] + (high - low)[active, None] * steps
        costs[active] = cost_at(active, grid[active])
    return _crossings(lambda pace: cost_at(everyone, pace), grid, costs, drop, 1)


def _shift_support(problem: Regression, mode: Mode, rule: Rule) -> Array:
    """Return how far, shape=[2, n], each posterior shift reaches from its mode."""

    def cost_at(distance: Array) -> Array:
        return _given_shift(problem, mode, distance).cost.reshape(distance.shape)

    centre = mode.latent[0, :, None]
    # Probe where a Gaussian posterior would end, where the prior ends, and between.
    near = 1.1 * np.sqrt(2 * rule.drop) * mode.root[0, 0, :, None]
    prior = np.sqrt((mode.latent**2).sum(axis=0) + 2 * rule.drop)[:, None] + 1
    far = np.maximum(prior + centre * [1, -1], 1.5 * near)
    reach = near[..., None] * (far / near)[..., None] ** np.linspace(0, 1, 3)
    probes = np.hstack([-reach[:, 0, ::-1], reach[:, 1]])
    grid = np.insert(probes, 3, 0.0, axis=1)
    costs = np.insert(cost_at(probes), 3, mode.cost, axis=1)
    return _crossings(
        cost_at, grid, costs, rule.drop, 1 + rule.n_shift.bit_length() // 3
    )


def _outermost(costs: Array, drop: float) -> Array:
    """Return each row's first and last column within `drop` of its least cost."""
    inside = costs <= costs.min(axis=1, keepdims=True) + drop
    last = costs.shape[1] - 1 - inside[:, ::-1].argmax(axis=1)
    return np.stack([inside.argmax(axis=1), last], axis=1)


def _crossings(
    cost_at: Callable[[Array], Array],
    grid: Array,
    costs: Array,
    drop: float,
    n_halvings: int,
) -> Array:
    """Return where, shape=[2, n], the cost has risen by `drop` on either side."""
    rows, least = np.arange(len(grid))[:, None], costs.min(axis=1, keepdims=True)
    within = _outermost(costs, drop)
    beyond = np.clip(within + np.array([-1, 1]), 0, grid.shape[1] - 1)
    inner = np.stack([grid[rows, within], costs[rows, within] - least])
    outer = np.stack([grid[rows, beyond], costs[rows, beyond] - least])
    for _ in range(n_halvings):
        middle = (inner[0] + outer[0]) / 2
        probe = np.stack([middle, np.maximum(cost_at(middle) - least, 0.0)])
        inner = np.where(probe[1] <= drop, probe, inner)
        outer = np.where(probe[1] <= drop, outer, probe)
    # The cost can rise exponentially, so interpolate its logarithm.
    below, above = np.log1p(inner[1]), np.log1p(outer[1])
    share = (np.log1p(drop) - below) / np.maximum(above - below, 1e-12)
    return (inner[0] + np.clip(share, 0.0, 1.0) * (outer[0] - inner[0])).T


@cache
def _source_rule(rule: Rule, n_sources: int) -> tuple[Array, Array]:
    """Return a rule for ∫ f(z) dz / √(2π)ⁿ that is exact for a standard normal f.

    The points have shape=[n_sources, 1 or n_outer, n_inner], and the log weights
    shape=[n_inner] or shape=[n_outer, n_inner].
    """
    if not n_sources:
        return np.empty((0, 1, 1)), np.zeros(1)
    if rule.n_source and n_sources <= 2:
        roots, weights = roots_hermitenorm(rule.n_source)
        index = np.array(list(product(range(rule.n_source), repeat=n_sources))).T
        points, weight = roots[index][:, None], (weights / weights.sum())[index].prod(0)
    else:
        points = _scatter(rule, n_sources)
        weight = np.full(points.shape[-1], 1 / points.shape[-1])
    return points, np.log(weight) + (points**2).sum(axis=0) / 2


def _scatter(rule: Rule, n_sources: int) -> Array:
    """Return opposite pairs of quasi-random normal points, new ones at each node."""
    n_pairs = rule.n_pairs * (n_sources // 2 + 1 if rule.n_source else 1)
    cube = qmc.Halton(n_sources, seed=0).random(rule.n_pace * rule.n_shift * n_pairs)
    half = ndtri(cube).reshape(-1, n_pairs, n_sources)
    if rule.n_source:
        # Exact second moments serve derivatives well, but they cut the tails short.
        left, _, right = np.linalg.svd(half, full_matrices=False)
        half = np.sqrt(n_pairs) * left @ right
    return np.moveaxis(np.concatenate([half, -half], axis=1), -1, 0)
