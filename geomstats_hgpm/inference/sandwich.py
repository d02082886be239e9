"""Least squares whose errors are independent between units, and otherwise unknown.

A unit is a cluster, or else a subject. With ``M`` the residual maker and ``Σ`` the
errors' covariance, summed over the coordinates, the residuals' Gram matrix has the
expectation ``M Σ M``. Equating their diagonal blocks gives an unbiased estimate of each
unit's own block of ``Σ`` (Hartley, Rao and Kiefer 1969). In thousands of coordinates
chance is so small that only an unbiased estimate will do.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from geomstats_hgpm._typing import Array
from geomstats_hgpm.numerics.stacks import stacked, transposed

# A direction with more leverage than 1 less this is fitted exactly, and has no residual.
EXACT_FIT = 1e-9


@dataclass(frozen=True)
class LeastSquares:
    """An ordinary least-squares fit, with each unit's rows padded by zeros."""

    design: Array
    """Orthonormal columns, ``[n_units, width, n_columns]``."""
    residuals: Array
    """``[n_units, width, n_coordinates]``"""

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        return np.linalg.eigh(self.design @ transposed(self.design))

    @property
    def leverage(self) -> Array:
        """Each unit's greatest leverage in any direction."""
        return self._spectrum[0][:, -1]

    def residual_power(self, power: float) -> Array:
        """Raise each unit's block of ``M`` to a power, where it does not vanish."""
        leverages, axes = self._spectrum
        is_free = leverages < 1 - EXACT_FIT
        factors = is_free * np.where(is_free, 1 - leverages, 1.0) ** power
        return axes * factors[:, None] @ transposed(axes)

    def between(self, blocks: Array) -> Array:
        """Return ``Xᵀ Σ X`` for the design ``X`` and a block-diagonal ``Σ``."""
        return stacked(self.design).T @ stacked(blocks @ self.design)

    def _expected_gram(self, blocks: Array) -> Array:
        """Return the diagonal blocks of ``M Σ M``."""
        design = self.design
        own = blocks @ design @ transposed(design)
        shared = design @ self.between(blocks) @ transposed(design)
        return blocks - own - transposed(own) + shared

    @cached_property
    def covariances(self) -> Array:
        """Each unit's block of ``Σ``, ``[n_units, width, width]``."""
        gram = self.residuals @ transposed(self.residuals)
        # Scaling by this makes the equations nearly the identity.
        scale = self.residual_power(-0.5)

        def expected(flat: Array) -> Array:
            blocks = scale @ flat.reshape(gram.shape) @ scale
            return (scale @ self._expected_gram(blocks) @ scale).ravel()

        seen = (scale @ gram @ scale).ravel()
        system = LinearOperator((gram.size, gram.size), expected, dtype=float)
        size = np.linalg.norm(seen) + 1e-300
        solution = size * cg(system, seen / size, atol=1e-10, maxiter=100)[0]
        values, axes = np.linalg.eigh(scale @ solution.reshape(gram.shape) @ scale)
        # With few coordinates, an estimate can fall a little below zero.
        return axes * np.maximum(values, 0)[:, None] @ transposed(axes)
