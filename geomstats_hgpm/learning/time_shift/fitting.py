"""Maximum marginal likelihood for scores."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.linalg import null_space

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.charts import Chart
from geomstats_hgpm.learning.time_shift.likelihood import expand
from geomstats_hgpm.learning.time_shift.parameters import Panel, Parameters
from geomstats_hgpm.learning.time_shift.posterior import Posterior, infer
from geomstats_hgpm.learning.time_shift.quadrature import ROUGH, STANDARD
from geomstats_hgpm.learning.time_shift.start import positions
from geomstats_hgpm.numerics.trust_region import Quadratic, maximize

NOISE_FLOOR = 1e-4
"""Least noise, as a share of the score's standard deviation."""

ONSET_RANGE = 10.0
"""Greatest distance of t0 from the mean time, in standard deviations of the times."""

_MAX_REFINEMENTS = 4


@saved_as("time-shift search")
@dataclass(frozen=True)
class Search:
    """How to search.

    Attributes
    ----------
    tol : float
        Stop when a Newton step promises fewer nats than this.
    max_iter : int
        Greatest number of steps.
    fixed_position : bool
        Whether p0 stays where it starts.
    """

    tol: float
    max_iter: int
    fixed_position: bool


@saved_as("time-shift optimum")
@dataclass(frozen=True)
class Optimum:
    """The fitted population and the record of its search.

    Attributes
    ----------
    params : Parameters
    covariance : array, shape=[n_parameters, n_parameters]
        Inverse of the observed information. NaN if that is singular.
    boundary : Parameters
        True for each parameter that ended at zero or on a limit.
    n_iter : int
    converged : bool
    """

    params: Parameters
    covariance: Array
    boundary: Parameters
    n_iter: int
    converged: bool


@dataclass(frozen=True)
class Residuals:
    """Further residuals that share the noise of a single score."""

    sum_of_squares: float
    degrees_of_freedom: float


class Constraints:
    """The parameters over which to search, and their natural sizes.

    The sources stay orthogonal to the rate and never turn among themselves, which
    would not change the model.
    """

    def __init__(
        self, chart: Chart, panel: Panel, layout: Parameters, fixed_position: bool
    ) -> None:
        self.layout, self.index = layout, layout.indices()
        self.origin, self.duration = panel.times.mean(), panel.times.std()
        spread = np.nanstd(positions(chart, panel), axis=0)
        per_term = 1 / panel.covariates.std(axis=0)
        self.sizes = Parameters(
            spread,
            spread / self.duration,
            np.ones_like(spread),
            np.outer(spread, np.ones(layout.n_sources)),
            self.duration * np.r_[1.0, per_term, 1.0],
            np.r_[per_term, 1.0],
        ).flatten()
        self.fixed = np.zeros(len(self.sizes), dtype=bool)
        self.fixed[self.index.position] = fixed_position
        self.upper = np.full(len(self.sizes), np.inf)
        self.lower = -self.upper
        self.log_spread = np.log(np.nanstd(panel.scores, axis=0))
        self.lower[self.index.log_noise] = self.log_spread + np.log(NOISE_FLOOR)
        if not fixed_position:
            self.lower[self.index.onset[0]] = self.origin - ONSET_RANGE * self.duration
            self.upper[self.index.onset[0]] = self.origin + ONSET_RANGE * self.duration

    def basis(self, point: Array, held: Array) -> Array:
        """Return columns of natural length that span the allowed moves."""
        params, index = self.layout.unflatten(point), self.index
        sizes = self.sizes.copy()
        sizes[index.onset[-1]] = max(self.duration, abs(params.onset[-1]))
        pairs = list(combinations(range(params.n_sources), 2))
        normals = np.zeros((params.n_sources + len(pairs), len(point)))
        for normal, mode, place in zip(
            normals, params.mixing.T, index.mixing.T, strict=False
        ):
            normal[index.rate], normal[place] = mode, params.rate
        for normal, (one, two) in zip(normals[params.n_sources :], pairs, strict=True):
            normal[index.mixing[:, one]] = params.mixing[:, two]
            normal[index.mixing[:, two]] = -params.mixing[:, one]
        free = ~(self.fixed | held)
        basis = np.diag(sizes)[:, free]
        if not params.n_sources:
            return basis
        normals = normals @ basis
        lengths = np.linalg.norm(normals, axis=1, keepdims=True)
        return basis @ null_space(normals / np.where(lengths > 0, lengths, 1.0))

    def retract(self, point: Array) -> Array:
        """Take the rate's direction out of the sources."""
        params = self.layout.unflatten(point)
        along = np.outer(params.rate, params.rate @ params.mixing)
        mixing = params.mixing - along / (params.rate @ params.rate)
        return replace(params, mixing=mixing).flatten()

    def bend(self, params: Parameters, quadratic: Quadratic) -> Quadratic:
        """Add the curvature of the constraint to a Hessian, by Lagrange multipliers."""
        pull = params.rate @ quadratic.gradient[self.index.mixing]
        half = np.zeros_like(quadratic.hessian)
        half[self.index.rate[:, None], self.index.mixing] = pull / (
            params.rate @ params.rate
        )
        return replace(quadratic, hessian=quadratic.hessian - half - half.T)


def principal_modes(mixing: Array) -> Array:
    """Turn sources to be orthogonal, by falling size, each largest entry positive."""
    modes, sizes, _ = np.linalg.svd(mixing, full_matrices=False)
    return modes * sizes * leading_signs(modes)


def leading_signs(columns: Array) -> Array:
    """Return the sign of the entry of greatest magnitude in each column."""
    rows = np.abs(columns).argmax(axis=0)
    return np.where(columns[rows, np.arange(columns.shape[1])] < 0, -1.0, 1.0)


def _least_level(params: Parameters, domain: Constraints) -> int:
    """Return the coarsest rule that gives sound derivatives.

    The sharper the posteriors, the more nearly the two terms of the Hessian cancel.
    """
    sharpness = np.exp(np.min(params.log_noise - domain.log_spread))
    return int(np.sum(sharpness < np.array([0.1, 0.03, 0.003])))


def fit_scores(
    chart: Chart,
    panel: Panel,
    start: Parameters,
    search: Search,
    others: Residuals | None = None,
) -> tuple[Optimum, Posterior]:
    """Maximise the marginal likelihood, refining the quadrature where it errs."""
    domain = Constraints(chart, panel, start, search.fixed_position)
    levels = np.full(panel.n_subjects, ROUGH)
    noise = (1e-3 if start.n_sources else 2e-4) * panel.n_subjects + 0.02

    def objective(point: Array) -> Quadratic:
        params = start.unflatten(point)
        rules = np.maximum(levels, _least_level(params, domain))
        quadratic = expand(chart, params, panel, rules)
        if others is not None:
            quadratic = _add_residuals(quadratic, params, others)
        return domain.bend(params, quadratic)

    params, n_iter = start, 0
    if start.n_sources:
        # Nodes of the sources multiply the cost, so go most of the way with few.
        point, steps = _off_boundary(params, domain), search.max_iter // 10
        ascent = maximize(objective, point, domain, 1.0, 10 * noise, steps)
        params, n_iter = _conventional(start.unflatten(ascent.point)), ascent.n_iter
    levels[:] = STANDARD
    for _ in range(_MAX_REFINEMENTS):
        point, steps = _off_boundary(params, domain), search.max_iter - n_iter
        ascent = maximize(objective, point, domain, search.tol, noise, steps)
        n_iter += ascent.n_iter
        params = _conventional(start.unflatten(ascent.point))
        params, boundary = _settle(params, ascent.quadratic, domain, search.tol)
        coarse = np.maximum(levels, _least_level(params, domain))
        posterior = infer(chart, params, panel, coarse)
        levels = posterior.levels
        # Small errors in a few subjects move the maximum only to second order.
        if np.sum(levels - coarse) <= 5 + 0.02 * panel.n_subjects:
            break

    change = np.abs(params.flatten() - ascent.point) / domain.sizes
    has_moved = change.max() > 0.02 or boundary.flatten().any()
    quadratic = objective(params.flatten()) if has_moved else ascent.quadratic
    covariance = _covariance(params, quadratic, boundary, domain)
    return Optimum(params, covariance, boundary, n_iter, ascent.converged), posterior


def _add_residuals(part: Quadratic, params: Parameters, others: Residuals) -> Quadratic:
    place = np.eye(len(part.gradient))[params.indices().log_noise[0]]
    misfit = others.sum_of_squares / params.noise[0] ** 2
    return Quadratic(
        part.value - misfit / 2 - others.degrees_of_freedom * params.log_noise[0],
        part.gradient + (misfit - others.degrees_of_freedom) * place,
        part.hessian - 2 * misfit * np.diag(place),
    )


def _conventional(params: Parameters) -> Parameters:
    """Choose among the parameters that state the same model."""
    return replace(
        params,
        mixing=principal_modes(params.mixing),
        onset=np.r_[params.onset[:-1], abs(params.onset[-1])],
        pace=np.r_[params.pace[:-1], abs(params.pace[-1])],
    )


def _off_boundary(params: Parameters, domain: Constraints) -> Array:
    """Move spreads off zero, where the gradient vanishes whatever the data."""
    point, index = params.flatten(), domain.index
    spreads = np.r_[index.onset[-1], index.pace[-1]]
    point[spreads] = np.where(
        point[spreads], point[spreads], 0.1 * domain.sizes[spreads]
    )
    dead = np.flatnonzero(~params.mixing.any(axis=0))
    if dead.size:
        unused = null_space(np.vstack([params.rate, params.mixing.T]))[:, : dead.size]
        point[index.mixing[:, dead]] = 0.1 * unused * domain.sizes[index.position].min()
    return domain.retract(np.clip(point, domain.lower, domain.upper))


def _settle(
    params: Parameters, quadratic: Quadratic, domain: Constraints, tol: float
) -> tuple[Parameters, Parameters]:
    """Set vanished spreads to zero, and mark all that is on a boundary."""
    point, index = params.flatten(), domain.index
    boundary = np.isclose(point, domain.lower, rtol=1e-12, atol=0)
    boundary |= np.isclose(point, domain.upper, rtol=1e-12, atol=0)
    curvature = np.abs(np.diag(quadratic.hessian))
    for places in (index.onset[-1:], index.pace[-1:], *index.mixing.T):
        is_small = np.abs(point[places] / domain.sizes[places]).max() < 0.02
        if is_small and curvature[places] @ point[places] ** 2 < 20 * tol:
            point[places], boundary[places] = 0.0, True
    if len(index.pace) == 1 and boundary[index.pace[0]] and not domain.fixed.any():
        # With one pace for all, every point of the curve serves as p0 equally well.
        point[index.position] += params.rate * (domain.origin - params.onset[0])
        point[index.onset[0]], boundary[index.onset[0]] = domain.origin, True
    return params.unflatten(point), params.unflatten(boundary)


def _covariance(
    params: Parameters, quadratic: Quadratic, boundary: Parameters, domain: Constraints
) -> Array:
    """Invert the observed information over the parameters that are free to move."""
    basis = domain.basis(params.flatten(), boundary.flatten())
    information, axes = np.linalg.eigh(-basis.T @ quadratic.hessian @ basis)
    if information[0] <= 0:
        return np.full_like(quadratic.hessian, np.nan)
    root = basis @ axes / np.sqrt(information)
    return root @ root.T
