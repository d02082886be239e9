"""The Freedman–Lane test of a covariate, over whole subjects.

A subject's reduced-model residuals go, with its visit times, to another's covariates.
Permuted residuals are not quite as large as fresh errors in every direction. With
thousands of coordinates that would outweigh chance, so each sum of squares is divided by
its exact expectation under the null hypothesis, in place of its degrees of freedom.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial

import numpy as np

from geomstats_hgpm._checks import check_choice
from geomstats_hgpm._text import enumerate_some, quote
from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.dispatch import geometry_of
from geomstats_hgpm.inference.linear import Linearized, Whitened
from geomstats_hgpm.inference.resampling import (
    MIN_SUBJECTS,
    Resampling,
    compress,
    p_value,
    permutations,
)
from geomstats_hgpm.inference.results import LandmarkMap, PermutationResult
from geomstats_hgpm.numerics.stacks import stacked, transposed


@dataclass(frozen=True)
class _Test:
    """A whitened model whose last columns are under test."""

    weights: Array
    loadings: Array
    nuisance: Array
    """The orthonormal columns of the reduced model."""
    residuals: Array
    n_rows: int

    @classmethod
    def of(cls, whitened: Whitened, n_tested: int, residuals: Array) -> "_Test":
        nuisance = stacked(whitened.design)[:, :-n_tested]
        return cls(
            whitened.weights, whitened.loadings, nuisance, residuals, whitened.n_rows
        )

    def _bases(self, orders: Array) -> tuple[Array, Array]:
        """Return each permuted design as orthonormal rows, and their expected squares."""
        design = self.weights @ self.loadings[orders]
        design = transposed(design.reshape(len(orders), -1, design.shape[-1]))
        gram = design @ transposed(design) + 1e-12 * np.eye(design.shape[1])
        bases = np.linalg.inv(np.linalg.cholesky(gram)) @ design
        overlap = (stacked(bases) @ self.nuisance).reshape(*bases.shape[:2], -1)
        expected = np.einsum("bpn,bpn->bp", bases, bases) - np.sum(overlap**2, axis=2)
        return bases, np.maximum(expected, 1e-12)

    def ratios(self, orders: Array) -> Array:
        """Return the pseudo-F ratio of each order of the subjects."""
        bases, expected = self._bases(orders)
        fitted, kept = stacked(bases) @ self.residuals, self.nuisance.shape[1]
        squares = np.einsum("nd,nd->n", fitted, fitted).reshape(expected.shape)
        total = np.vdot(self.residuals, self.residuals)
        left = np.maximum(total - squares.sum(axis=1), 1e-12 * total) + 1e-300
        left /= self.n_rows - kept - expected.sum(axis=1)
        return squares[:, kept:].sum(axis=1) / expected[:, kept:].sum(axis=1) / left

    def shares(self, orders: Array) -> Array:
        """Return what the term explains of each landmark, for each order.

        The residuals are ``[n_rows, n_coordinates, n_landmarks]``.
        """
        bases, expected = self._bases(orders)
        kept, n_landmarks = self.nuisance.shape[1], self.residuals.shape[-1]
        fitted = stacked(bases[:, kept:]) @ self.residuals.reshape(
            len(self.residuals), -1
        )
        fitted = fitted.reshape(len(orders), -1, n_landmarks)
        squares = np.einsum("bik,bik->bk", fitted, fitted)
        return squares / expected[:, kept:].sum(axis=1, keepdims=True)


def _null_ratios(test: _Test, count: int, rng: np.random.Generator) -> Array:
    return test.ratios(permutations(len(test.weights), count, rng))


def _null_maxima(test: _Test, count: int, rng: np.random.Generator) -> Array:
    return test.shares(permutations(len(test.weights), count, rng)).max(axis=1)


def _prepare(
    linear: Linearized, term: Hashable, on: str
) -> tuple[Whitened, int, Array]:
    """Return the whitened reduced model, the count of tested vectors, and their effect.

    The effect is a few rows whose squares sum to the mean square over the visits.
    """
    check_choice("on", on, ("both", "anchor", "change"))
    design, n_subjects = linear.model.fit_.design, len(linear.labels)
    if term not in design.names:
        known = enumerate_some(map(quote, design.names), limit=20) or "none"
        raise ValueError(f"Unknown term {term!r}. The model's covariates are: {known}.")
    tested = design.involves(term, on)
    if not (n_tested := int(tested.sum())):
        raise ValueError(f"The model gives {term!r} no effect on the {on}.")
    least = max(
        MIN_SUBJECTS, 2 + len(design.anchor.names), 2 + len(design.tangent.names)
    )
    whitened = linear.whiten(tested) if n_subjects >= least else None
    if whitened is None or whitened.n_rows <= len(tested):
        raise ValueError(
            f"Too few subjects to test {term!r}: there are {n_subjects}, and this model "
            f"needs at least {max(least, n_subjects + 1)}."
        )
    coef = stacked(whitened.design)[:, -n_tested:].T @ stacked(whitened.residuals)
    at_visits = stacked(linear.projected.roots @ whitened.loadings[..., -n_tested:])
    effect = np.linalg.qr(at_visits, mode="r") @ coef / np.sqrt(linear.projected.n_rows)
    return whitened, n_tested, effect


def _unit(linear: Linearized) -> float:
    """Return the mean centroid size where size is modelled, and otherwise 1."""
    sizes = linear.model.size_model_
    return 1.0 if sizes is None else float(np.exp(sizes.intercept_[0]))


def assess_covariate(
    linear: Linearized, term: Hashable, on: str, draws: Resampling
) -> PermutationResult:
    """Test all of a covariate's vectors at once."""
    whitened, n_tested, effect = _prepare(linear, term, on)
    test = _Test.of(whitened, n_tested, compress(stacked(whitened.residuals)))
    statistic = test.ratios(np.arange(len(linear.labels))[None])[0]
    null = np.concatenate(draws.run(partial(_null_ratios, test), test.loadings.size))
    odds = statistic * n_tested / (test.n_rows - test.loadings.shape[2])
    return PermutationResult(
        str(term),
        on,
        float(statistic),
        float(p_value(statistic, null)),
        float(odds / (1 + odds)),
        _unit(linear) * float(np.linalg.norm(effect)),
        null,
    )


def map_covariate(
    linear: Linearized, term: Hashable, on: str, draws: Resampling
) -> LandmarkMap:
    """Test a covariate at each landmark, or each entry of a point that has none."""
    whitened, n_tested, effect = _prepare(linear, term, on)
    geometry, base = geometry_of(linear.model.space), linear.model.intercept_

    def by_landmark(rows: Array) -> Array:
        vectors = geometry.from_coordinates(rows, base)
        return (
            transposed(vectors)
            if geometry.has_landmarks
            else vectors.reshape(len(rows), 1, -1)
        )

    residuals = by_landmark(stacked(whitened.residuals))
    variances = np.sum(residuals**2, axis=(0, 1))
    variances += 1e-20 * variances.mean() + 1e-300
    variances /= whitened.n_rows - whitened.loadings.shape[2] + n_tested
    test = _Test.of(
        whitened, n_tested, np.divide(residuals, np.sqrt(variances), order="C")
    )
    statistic = test.shares(np.arange(len(linear.labels))[None])[0]
    size = test.loadings.size + n_tested * residuals[0].size
    maxima = np.concatenate(draws.run(partial(_null_maxima, test), size))
    return LandmarkMap(
        str(term),
        on,
        _unit(linear) * base,
        _unit(linear) * np.sqrt(np.sum(by_landmark(effect) ** 2, axis=(0, 1))),
        statistic,
        p_value(statistic, maxima[:, None]),
    )
