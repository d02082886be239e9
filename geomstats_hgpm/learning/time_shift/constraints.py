"""The set of parameters over which a fit searches: its bounds, scales and symmetries."""

import copy
from dataclasses import dataclass, replace
from itertools import combinations, combinations_with_replacement

import numpy as np
from scipy.linalg import null_space

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.charts import Chart
from geomstats_hgpm.learning.time_shift.families.family import padded
from geomstats_hgpm.learning.time_shift.panel import Panel
from geomstats_hgpm.learning.time_shift.parameters import PACE, SHIFT, Parameters
from geomstats_hgpm.learning.time_shift.start import positions
from geomstats_hgpm.numerics.trust_region import Quadratic

ONSET_RANGE = 10.0
"""Greatest distance of t0 from the mean time, in standard deviations of the times."""

PACE_RANGE = 1.5
"""Greatest SD of log α for counts and grades alone.

Their likelihood can rise without end as subjects split into those who never change and
those who change at once.
"""

_TEMPO_RANGE = 1.0
# In logarithms: beyond these a class is empty, or stands still beside the first.
_ODDS_RANGE, _CLASS_PACE_RANGE = 12.0, 5.0


@dataclass(frozen=True)
class Block:
    """How the search treats the block of `Parameters` of the same name.

    Attributes
    ----------
    scale : array
        The size of a natural step in each entry.
    lower, upper : array
    fixed : bool
        Whether the block stays where it starts.
    """

    scale: Array
    lower: Array = -np.inf
    upper: Array = np.inf
    fixed: bool = False


def _blocks(
    chart: Chart, panel: Panel, params: Parameters, fixed_position: bool
) -> dict[str, Block]:
    curve = params.structure.curve
    origin, duration = panel.times.mean(), panel.times.std()
    spread = np.nanstd(positions(chart, panel), axis=0)
    term_spread = curve.terms(panel.times - origin).std(axis=1)
    effect_scale = np.ones((params.structure.n_effects, 1))
    effect_scale[SHIFT] = duration
    reach = np.inf if fixed_position else ONSET_RANGE * duration
    reach = 2 * duration if curve.has_knots else reach
    has_pivot = not curve.is_geodesic and not curve.has_knots
    farthest = np.full_like(effect_scale, np.inf)
    farthest[PACE] = _CLASS_PACE_RANGE
    widest = np.full(params.factor.shape, np.inf)
    if params.noise.is_discrete.all():
        widest[PACE, PACE] = PACE_RANGE
    return {
        "position": Block(spread, fixed=fixed_position),
        "coefficients": Block(spread[:, None] / term_spread),
        **_noise_blocks(params, np.nanstd(panel.scores, axis=0)),
        "mixing": Block(spread[:, None]),
        "log_amplitude": Block(1.0),
        # On a bent polynomial t0 is only the pivot of the pace.
        "t0": Block(duration, origin - reach, origin + reach, has_pivot),
        "log_tempo": Block(1.0, -_TEMPO_RANGE, _TEMPO_RANGE),
        "covariate_effects": Block(effect_scale / panel.covariates.std(axis=0)),
        "factor": Block(effect_scale, -widest, widest),
        "class_contrasts": Block(effect_scale, -farthest, farthest),
        "class_log_odds": Block(1.0, -_ODDS_RANGE, _ODDS_RANGE),
        **_hazard_blocks(panel, params),
    }


def _hazard_blocks(panel: Panel, params: Parameters) -> dict[str, Block]:
    if (hazard := params.structure.hazard) is None:
        return {}
    marker = np.nanstd(panel.scores if hazard.on_score else panel.times)
    log_time = np.log(panel.watched.end[panel.watched.end > 0]).std()
    # A hazard's logarithm varies by several units within a cohort.
    return {
        "hazard": Block(2 / np.array([1.0, max(log_time, 1e-4), marker])),
        "hazard_effects": Block(2 / panel.covariates.std(axis=0)),
    }


def _noise_blocks(params: Parameters, stds: Array) -> dict[str, Block]:
    pairs = zip(params.structure.noise_families, stds, strict=True)
    ranges = [family.ranges(std) for family, std in pairs]
    parts = [
        padded([[getattr(one, name) for one in own] for own in ranges])
        for name in ("scale", "lower", "upper")
    ]
    return {
        "log_noise": Block(*(part[:, 0] for part in parts)),
        "noise_shapes": Block(*(part[:, 1:] for part in parts)),
    }


class Constraints:
    """The domain of the search.

    The sources never turn among themselves and keep unit variance, as neither would
    change the model. On a geodesic they stay orthogonal to the rate.

    Parameters
    ----------
    chart : Chart
    panel : Panel
    start : Parameters
    fixed_position : bool
    held : tuple of str
        The labels of further parameters that stay where they start.
    shares_noise : bool
        Whether all scores have one noise.
    """

    def __init__(
        self,
        chart: Chart,
        panel: Panel,
        start: Parameters,
        fixed_position: bool,
        held: tuple[str, ...] = (),
        shares_noise: bool = False,
    ) -> None:
        self.start, self.structure = start, start.structure
        self.places, self.origin = self.structure.places, panel.times.mean()
        blocks = _blocks(chart, panel, start, fixed_position)

        def flat(field: str) -> Array:
            parts = {name: getattr(block, field) for name, block in blocks.items()}
            return self.structure.flatten(parts)

        self.scale, self.lower, self.upper = map(flat, ("scale", "lower", "upper"))
        self.fixed = flat("fixed") | np.isin(self.structure.flat_labels, held)
        self.is_orthogonal = self.structure.curve.is_geodesic and start.mixing.size > 0
        self.tied = self.places["log_noise"][: None if shares_noise else 1]
        if shares_noise:
            self.lower[self.tied] = self.lower[self.tied].max()

    def holding(self, labels: tuple[str, ...]) -> "Constraints":
        """Return the domain in which some more parameters stay where they start."""
        domain = copy.copy(self)
        domain.fixed = self.fixed | np.isin(self.structure.flat_labels, labels)
        return domain

    def basis(self, point: Array, held: Array) -> Array:
        """Return columns of natural length that span the allowed moves."""
        scale, shift_std = self.scale.copy(), self.places["factor"][SHIFT, SHIFT]
        scale[shift_std] = max(scale[shift_std], abs(point[shift_std]))
        basis = np.diag(scale)[:, ~(self.fixed | held)]
        if not self.structure.n_sources and len(self.tied) == 1:
            return basis
        normals = self._normals(self.start.unflatten(point)) @ basis
        lengths = np.linalg.norm(normals, axis=1, keepdims=True)
        return basis @ null_space(normals / np.where(lengths > 0, lengths, 1.0))

    def _normals(self, params: Parameters) -> Array:
        """Return a row for each direction in which the search may not move."""
        normals = [np.zeros(len(self.scale))]

        def forbid(*parts: tuple[Array, Array]) -> None:
            normals.append(np.zeros(len(self.scale)))
            for places, values in parts:
                normals[-1][places[places >= 0]] += values[places >= 0]

        for place in self.tied[1:]:
            forbid((np.array([self.tied[0], place]), np.array([1.0, -1.0])))
        mixing, modes = self.places["mixing"].T, params.mixing.T
        if self.is_orthogonal:
            for places, mode in zip(mixing, modes, strict=True):
                forbid((self.places["coefficients"][:, 0], mode), (places, params.rate))
        for one, two in combinations(range(len(modes)), 2):
            forbid((mixing[one], modes[two]), (mixing[two], -modes[one]))
        if self.structure.correlated:
            sources = self.structure.sources
            rows, factor = self.places["factor"][sources], params.factor[sources]
            for one, two in combinations_with_replacement(range(len(rows)), 2):
                forbid((rows[one], factor[two]), (rows[two], factor[one]))
        return np.array(normals)

    def retract(self, point: Array) -> Array:
        """Take the rate's direction out of the sources."""
        if not self.is_orthogonal:
            return point
        params = self.start.unflatten(point)
        along = np.outer(params.rate, params.rate @ params.mixing)
        mixing = params.mixing - along / (params.rate @ params.rate)
        return replace(params, mixing=mixing).flatten()

    def constrained_hessian(self, params: Parameters, quadratic: Quadratic) -> Array:
        """Add the curvature of the constraint to a Hessian, by Lagrange multipliers."""
        if not self.is_orthogonal:
            return quadratic.hessian
        mixing, rate = self.places["mixing"], params.rate
        half = np.zeros_like(quadratic.hessian)
        multipliers = rate @ quadratic.gradient[mixing] / (rate @ rate)
        half[self.places["coefficients"], mixing] = multipliers
        return quadratic.hessian - half - half.T

    def interior(self, params: Parameters) -> Array:
        """Move spreads off zero, where the gradient vanishes whatever the data."""
        point = params.flatten()
        spreads = np.diagonal(self.places["factor"])
        spreads = spreads[(spreads >= 0) & (point[spreads] == 0)]
        point[spreads] = 0.1 * self.scale[spreads]
        dead = np.flatnonzero(~params.mixing.any(axis=0))
        if dead.size:
            used = np.vstack([params.rate * self.is_orthogonal, params.mixing.T])
            size = 0.1 * self.scale[self.places["position"]].min()
            point[self.places["mixing"][:, dead]] = (
                size * null_space(used)[:, : dead.size]
            )
        return self.retract(np.clip(point, self.lower, self.upper))

    def settle(
        self, params: Parameters, hessian: Array, tol: float
    ) -> tuple[Parameters, Array]:
        """Set vanished spreads to zero, and mark all that is on a boundary."""
        point, curvature = params.flatten(), np.abs(np.diag(hessian))
        boundary = np.isclose(point, self.lower, rtol=1e-12, atol=0)
        boundary |= np.isclose(point, self.upper, rtol=1e-12, atol=0)
        factor, mixing = self.places["factor"], self.places["mixing"]

        def vanish(places: Array, dependent: Array) -> None:
            places = places[places >= 0]
            sizes = np.abs(point[places] / self.scale[places])
            loss = curvature[places] @ point[places] ** 2
            if places.size and sizes.max() < 0.02 and loss < 20 * tol:
                point[places], boundary[places] = 0.0, True
                boundary[dependent[dependent >= 0]] = True

        for effect, row in enumerate(factor):
            vanish(row[effect : effect + 1], factor[:, effect])
            vanish(row, factor[:, effect])
        means = [self.places[name] for name in ("covariate_effects", "class_contrasts")]
        by_effect = np.hstack([*means, factor])
        for places, row in zip(
            mixing.T, by_effect[self.structure.sources], strict=True
        ):
            vanish(places, row)
        has_one_pace = (
            boundary[factor[PACE, PACE]]
            and not point[factor[PACE, PACE]]
            and by_effect[PACE, : -len(factor)].max(initial=-1) < 0
        )
        t0, position = self.places["t0"], self.places["position"]
        if (
            has_one_pace
            and self.structure.curve.is_geodesic
            and not self.fixed[position].any()
        ):
            # Every point of the geodesic then serves as p0 equally well.
            point[position] += params.rate * (self.origin - params.t0)
            point[t0], boundary[t0] = self.origin, True
        return canonical(params.unflatten(point)), boundary


def canonical(params: Parameters) -> Parameters:
    """Return the one statement of a model that is reported, of all equivalent ones.

    The sources have unit variance and no correlation. Their modes are orthogonal, go by
    falling size, and have their largest entries positive. No SD is negative. Classes
    go by falling share.
    """
    sources, mixing = params.structure.sources, params.mixing
    effects, factor = params.covariate_effects.copy(), params.factor.copy()
    contrasts, log_odds = np.array(params.class_contrasts), params.class_log_odds
    if classes := params.structure.classes:
        contrasts, log_odds = classes.in_order(contrasts, log_odds)
    if mixing.size:
        root = _triangular(factor[sources])
        modes, sizes, turn = np.linalg.svd(mixing @ root, full_matrices=False)
        signs = _leading_signs(modes)
        change = signs[:, None] * turn @ np.linalg.pinv(root)
        mixing = modes * sizes * signs
        if classes:
            contrasts[sources] = change @ contrasts[sources]
        effects[sources], factor[sources] = (
            change @ effects[sources],
            change @ factor[sources],
        )
    factor = _triangular(factor)
    if not params.structure.correlated:
        factor = np.diag(np.diag(factor))
    return replace(
        params,
        mixing=mixing,
        covariate_effects=effects,
        factor=factor,
        class_contrasts=contrasts,
        class_log_odds=log_odds,
    )


def _triangular(root: Array) -> Array:
    """Return the Cholesky factor of root · rootᵀ, with no column for a zero pivot."""
    rest, factor = root @ root.T, np.zeros((len(root), len(root)))
    for row, least in enumerate(1e-14 * np.diag(rest)):
        if rest[row, row] > least:
            factor[row:, row] = rest[row:, row] / np.sqrt(rest[row, row])
            rest -= np.outer(factor[:, row], factor[:, row])
    return factor


def _leading_signs(columns: Array) -> Array:
    """Return the sign of the entry of greatest magnitude in each column."""
    rows = np.abs(columns).argmax(axis=0)
    return np.where(columns[rows, np.arange(columns.shape[1])] < 0, -1.0, 1.0)
