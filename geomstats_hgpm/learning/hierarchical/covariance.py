"""The linear mixed model in the tangent space at ``β_0``, by REML.

In each of the ``dim`` directions, a subject's observations are ``Z (X θ + u) + ε``, with
``u ~ N(0, σ² Ψ)`` and ``ε ~ N(0, σ² I)``. Projected on the span of ``Z`` they become
``c = R (X θ + u) + ε``, of covariance ``σ² V`` with ``V = I + R Ψ Rᵀ``. The likelihood
needs only each subject's small matrix ``c cᵀ``, whatever the dimension.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.numerics.stacks import stacked, transposed

MAX_ITER = 200
_GRADIENT_TOLERANCE = 1e-2
_thread_pools = cache(ThreadpoolController)


@saved_as("isotropic covariance")
@dataclass(frozen=True)
class Variances:
    """The variance components, for each direction of the tangent space."""

    factor: Array
    """A matrix ``L`` with ``L Lᵀ = Ψ``: the offsets' covariance over the noise's."""
    noise: float
    """The variance ``σ²``."""
    converged: bool = True
    """Whether the search for them reached a maximum."""
    cluster: float = 0.0
    """The variance of a cluster's anchor."""

    @property
    def covariance(self) -> Array:
        """The covariance ``Σ`` of a subject's offsets."""
        return self.noise * self.factor @ self.factor.T

    @property
    def root(self) -> Array:
        """The symmetric square root of ``Σ``, which unlike a factor is unique."""
        axes, lengths, _ = np.linalg.svd(self.factor)
        return np.sqrt(self.noise) * axes * lengths @ axes.T


@dataclass(frozen=True)
class ProjectedResiduals:
    """What the data say of each subject's offsets."""

    roots: Array
    """``R``, ``[n, width, width]``, with orthogonal or zero rows."""
    response: Array
    """``c``, less the population's part, ``[n, width, n_coordinates]``."""
    within: float
    """The sum of squares that no offsets could explain."""
    n_rows: int
    dim: int


def whitener(roots: Array, factor: Array) -> Array:
    """Return, for each subject, a matrix ``K`` with ``KᵀK = V⁻¹``."""
    spread = roots @ factor
    covariance = np.eye(roots.shape[1]) + spread @ transposed(spread)
    # On exact data Ψ is huge, and rounding must not take V past singular.
    np.einsum("nii->ni", covariance)[:] *= 1 + 1e-14
    return np.linalg.inv(np.linalg.cholesky(covariance))


def refit(
    projected: ProjectedResiduals, loadings: Array, factor: Array
) -> tuple[Array, ProjectedResiduals]:
    """Return the best change in ``θ``, and the projected about the changed population.

    This is generalised least squares, or ordinary if there is no ``factor`` yet.
    """
    roots = projected.roots
    whiten = whitener(roots, 0 * roots[0] if factor is None else factor)
    design = roots @ loadings
    orthogonal, triangle = np.linalg.qr(stacked(whiten @ design))
    weights = transposed(whiten) @ orthogonal.reshape(design.shape)
    step = np.linalg.inv(triangle) @ (stacked(weights).T @ stacked(projected.response))
    response = np.tensordot(design, -step, axes=1)
    response += projected.response
    return step, replace(projected, response=response)


def shrinkage(roots: Array, factor: Array) -> Array:
    """Return ``Ψ Rᵀ V⁻¹``, which takes a subject's response to its expected offsets."""
    whiten = whitener(roots, factor)
    return factor @ transposed(whiten @ roots @ factor) @ whiten


def shrinkage_gain(projected: ProjectedResiduals, factor: Array, n_fixed: int) -> float:
    """Return the share of squared error that shrinkage saves in predicting a new visit.

    A fit that follows ``h`` degrees of freedom of ``n`` visits errs by ``σ² (1 + h / n)``.
    """
    roots = projected.roots
    own = np.count_nonzero(roots.any(axis=2))
    kept = np.einsum("nij,nji->", roots, shrinkage(roots, factor)) / own
    return float((1 - kept) * (own - n_fixed) / (projected.n_rows + own))


def _cholesky(covariance: Array) -> Array:
    """Return a lower triangular factor, also of a singular or slightly negative matrix."""
    values, vectors = np.linalg.eigh(covariance)
    return np.linalg.qr((vectors * np.sqrt(np.maximum(values, 0))).T)[1].T


def _unit(roots: Array) -> Array:
    """Return the ``L`` whose offsets are as hard to see as the noise, on average."""
    return np.linalg.inv(np.linalg.qr(stacked(roots), mode="r")) * np.sqrt(len(roots))


def _noise_floor(projected: ProjectedResiduals, scatter: Array) -> float:
    """Return a sum of squares too small to matter, which keeps exact data solvable."""
    return 1e-12 * np.einsum("nii->", scatter) + 1e-24 * projected.within + 1e-200


def moment_estimate(projected: ProjectedResiduals, n_fixed: int) -> Variances:
    """Estimate the variances from subjects' own fits; REML's answer for equal visits."""
    n_subjects, width, _ = projected.roots.shape
    scatter = projected.response @ transposed(projected.response)
    freedom = max(1, projected.n_rows - n_subjects * width)
    noise = (projected.within + _noise_floor(projected, scatter)) / (
        freedom * projected.dim
    )
    unit = _unit(projected.roots)
    inverse = np.linalg.inv(projected.roots @ unit)
    spread = np.sum(inverse @ scatter @ transposed(inverse), axis=0)
    spread /= projected.dim * noise * max(1, n_subjects - n_fixed / width)
    blur = np.mean(inverse @ transposed(inverse), axis=0)
    return Variances(unit @ _cholesky(spread - blur), noise)


def restricted_likelihood_estimate(
    projected: ProjectedResiduals, loadings: Array, start: Array = None
) -> Variances:
    """Maximise the restricted likelihood over the variances, with ``θ`` held.

    Alternating this with `refit` converges to the REML estimate.
    The search is over a Cholesky factor, so ``Ψ`` may reach the singular boundary.
    """
    n_subjects, width, n_fixed = loadings.shape
    scatter = projected.response @ transposed(projected.response)
    within = projected.within + _noise_floor(projected, scatter)
    freedom = max(1, projected.n_rows - n_fixed)
    unit = _unit(projected.roots)
    roots, lower = projected.roots @ unit, np.tril_indices(width)
    design = np.linalg.qr(stacked(projected.roots @ loadings))[0].reshape(
        loadings.shape
    )
    if start is None:
        spare = projected.n_rows - np.count_nonzero(projected.roots.any(axis=2))
        between = np.einsum("nii->", scatter) / (n_subjects * width)
        guess = np.eye(width) * (between * spare / within if spare else 1.0)
    else:
        start = np.linalg.solve(unit, start)
        guess = start @ start.T
    # Searching in multiples of the guess puts all directions on one scale.
    scale = _cholesky(guess + (0.1 + 1e-14 * np.trace(guess)) * np.eye(width))

    def factor_of(entries: Array) -> Array:
        multiple = np.zeros((width, width))
        multiple[lower] = entries
        return scale @ multiple

    def sum_of_squares(whiten: Array) -> float:
        return within + np.sum(whiten @ scatter * whiten)

    def criterion(entries: Array) -> tuple[float, Array]:
        factor = factor_of(entries)
        whiten = whitener(roots, factor)
        whitened = stacked(whiten @ design)
        information = np.linalg.cholesky(whitened.T @ whitened)
        total = sum_of_squares(whiten)
        value = (
            freedom * np.log(total / within) + 2 * np.log(information.diagonal()).sum()
        )
        value -= 2 * np.log(np.einsum("nii->ni", whiten)).sum()

        hat = (whitened @ np.linalg.inv(information).T).reshape(design.shape)
        excess = np.eye(width) - hat @ transposed(hat)
        excess -= freedom / total * whiten @ scatter @ transposed(whiten)
        seen = whiten @ roots
        gradient = 2 * stacked(seen @ scale).T @ stacked(excess @ (seen @ factor))
        return value / n_subjects, gradient[lower] / n_subjects

    # A column that is exactly zero would have no gradient to leave by.
    first = np.linalg.solve(scale, _cholesky(guess))
    first[np.diag_indices(width)] += 1e-4 * (np.abs(first.diagonal()) < 1e-4)
    options = {"ftol": 1e-15, "gtol": 1e-9, "maxiter": MAX_ITER, "maxcor": 30}
    # SciPy and NumPy each bring BLAS threads, which here would only wait on each other.
    with _thread_pools().limit(limits=1, user_api="blas"):
        best = minimize(
            criterion, first[lower], jac=True, method="L-BFGS-B", options=options
        )
    factor = factor_of(best.x)
    noise = sum_of_squares(whitener(roots, factor)) / (freedom * projected.dim)
    # The line search often ends in rounding error, so its verdict is of no use.
    is_stationary = np.abs(best.jac).max() < _GRADIENT_TOLERANCE
    # Data without noise have no maximum to reach.
    is_exact = within < 1e-9 * np.einsum("nii->", scatter)
    return Variances(unit @ factor, float(noise), bool(is_stationary or is_exact))
