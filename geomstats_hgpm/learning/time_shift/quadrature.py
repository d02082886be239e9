"""Nested adaptive quadrature over each subject's random effects.

A subject on a plateau of the curve has a one-sided, bent posterior, which no rule
centred on one mode can follow. So the rule is nested:

1. equally spaced nodes of the pace, across the interval that holds its posterior;
2. for each, nodes of the time shift, equally spaced in asinh((u − mode) / scale)
   across the interval that holds the conditional posterior, however lopsided;
3. for each, a Gaussian rule for the sources about their conditional mode.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from scipy.special import ndtri, roots_hermitenorm
from scipy.stats import qmc

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.charts import Chart
from geomstats_hgpm.learning.time_shift.modes import Mode
from geomstats_hgpm.learning.time_shift.parameters import (
    Block,
    Panel,
    Parameters,
)
from geomstats_hgpm.learning.time_shift.support import (
    given_pace,
    given_shift,
    pace_supports,
    shift_support,
)

# Numbers held at once while placing nodes, and while summing over them in the cache.
_PLACING_SIZE = 2**18
_SUMMING_SIZE = 2**17
_GOLDEN_RATIO = (1 + 5**0.5) / 2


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
        yield from place_nodes(chart, params, panel, subjects, RULES[level], supports)


def supports_by_level(
    chart: Chart, params: Parameters, panel: Panel, levels: Array
) -> Array:
    """Return the intervals of the pace that the rules of these levels must span."""
    drops = np.array([rule.drop for rule in RULES])[levels]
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
    n_outer = rule.n_pace * rule.n_shift
    points, log_weights = _source_rule(rule, params.n_sources)
    n_inner = points.shape[-1]
    n_regressions = n_outer if params.n_sources else 6 * rule.n_pace
    for block in panel.blocks(subjects, _PLACING_SIZE // n_regressions):
        outer, log_weight, sources = _outer_nodes(
            chart, params, block, rule, supports[:, block.subjects]
        )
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
    chart: Chart, params: Parameters, block: Block, rule: Rule, support: Array
) -> tuple[Array, Array, Mode]:
    """Return the nodes of pace and shift, their log weights, and the sources' modes."""
    n_subjects = len(block.subjects)
    low, high = support[..., None]
    pace = low + (high - low) * (np.arange(rule.n_pace) + 0.5) / rule.n_pace
    problem, mode = given_pace(chart, params, block, pace)
    ends = shift_support(problem, mode, rule.drop)

    # Staggering the rows makes a lattice, in which their errors cancel.
    rows = np.arange(rule.n_pace) - rule.n_pace // 2
    stagger = np.tile((rows * _GOLDEN_RATIO + 0.5) % 1, n_subjects)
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
        return outer, log_weight, given_shift(problem, mode, distance)
    nothing = np.empty((0, 0, shift.size))
    return outer, log_weight, Mode(nothing.sum(axis=0), np.zeros(shift.size), nothing)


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
