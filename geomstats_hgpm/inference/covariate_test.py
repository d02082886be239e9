"""The test of a term of the hierarchical model, as a whole and at each landmark.

The F ratio and the effect come from the full model. The p-value comes from sign flips of
the null model's residuals, so it does not lean on the F ratio's equal spreads.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.sample import Sample
from geomstats_hgpm.inference.contrasts import contrast
from geomstats_hgpm.inference.hypotheses import Hypothesis
from geomstats_hgpm.inference.linear import (
    Linearized,
    independent_part,
    residuals_of,
    span,
)
from geomstats_hgpm.inference.resampling import (
    Resampling,
    p_value,
)
from geomstats_hgpm.inference.results import LandmarkMap, PermutationResult, together
from geomstats_hgpm.inference.sandwich import LeastSquares
from geomstats_hgpm.inference.sign_flips import check_flips, flip_map, flip_test
from geomstats_hgpm.learning.hierarchical.fit import HierarchicalFit
from geomstats_hgpm.numerics.stacks import stacked


class ConfoundedTermError(ValueError):
    """A term that the visits cannot tell from a trend in time."""


def sizes_vary(sample: Sample) -> bool:
    """Tell whether sizes differ by more than the rounding of shapes that were scaled."""
    return bool(np.ptp(sample.observations.log_sizes) > 1e-9)


def mean_size(fit: HierarchicalFit) -> float:
    """Return the mean centroid size where size is modelled, and otherwise 1."""
    return 1.0 if fit.size is None else float(np.exp(fit.size.population.base[0]))


@dataclass(frozen=True)
class _Nested:
    """A null model, and the columns that a hypothesis adds to it."""

    linear: Linearized
    hypothesis: Hypothesis
    nuisance: Array
    added: Array
    """Both orthonormal before whitening, ``[n_subjects, width, n_columns]``."""
    to_tested: Array
    """Takes coefficients of the added columns to the tested vectors."""

    @classmethod
    def of(cls, linear: Linearized, term: Hashable, on: str) -> "_Nested":
        hypothesis, visits = Hypothesis.of(linear.fit, term, on), linear.sample.visits
        check_flips(visits, hypothesis.term)
        kept = linear.fixed[..., hypothesis.kept]
        nuisance = span(kept, linear.trend) if hypothesis.factors else span(kept)
        added, mix = independent_part(linear.fixed[..., hypothesis.tested], nuisance)
        if not added.size:
            raise ConfoundedTermError(
                f"The visits cannot tell {hypothesis.term!r} (on={hypothesis.on!r}) from "
                "a trend in time that all subjects share, so it cannot be tested."
            )
        if linear.projected.n_rows <= linear.full.shape[2]:
            raise ValueError(
                f"Too few subjects to test {hypothesis.term!r}: the model's terms fit "
                f"the visits of these {len(visits.labels)} exactly."
            )
        return cls(linear, hypothesis, nuisance, added, mix)

    @property
    def design(self) -> Array:
        return np.concatenate([self.nuisance, self.added], axis=2)

    @cached_property
    def estimates(self) -> tuple[Array, Array]:
        """Return the added columns' coefficients: whitened, and as they are."""
        linear, n_added = self.linear, self.added.shape[2]
        basis, to_terms, response = linear.regress(linear.full_variances, self.design)
        coef = stacked(basis)[:, -n_added:].T @ stacked(response)
        return coef, to_terms[-n_added:, -n_added:] @ coef

    @cached_property
    def null(self) -> tuple[LeastSquares, Array]:
        """Return the null model's fit under its own variances, and the tested columns."""
        linear, n_nuisance = self.linear, self.nuisance.shape[2]
        basis, _, response = linear.regress(
            linear.variances(self.nuisance), self.design
        )
        residuals = residuals_of(basis[..., :n_nuisance], response)
        basis, residuals = linear.by_unit(basis, residuals)
        return LeastSquares(basis[..., :n_nuisance], residuals), basis[..., n_nuisance:]

    def _is_rounding(self, effect: float) -> bool:
        fit = self.linear.fit
        return effect <= fit.geometry.resolution(fit.population.base)

    def test(self, draws: Resampling) -> PermutationResult:
        linear, projected = self.linear, self.linear.projected
        coef, explained = self.estimates
        noise = linear.full_variances.noise * projected.dim
        ratio = float(np.vdot(coef, coef) / (len(coef) * noise + 1e-300))
        # The added columns are orthonormal over the visits.
        effect = float(np.linalg.norm(explained) / np.sqrt(projected.n_rows))
        observed, flipped = flip_test(*self.null, draws)
        if self._is_rounding(effect):
            ratio = observed = 0.0
        odds = ratio * len(coef) / linear.freedom
        return PermutationResult(
            str(self.hypothesis.term),
            self.hypothesis.on,
            ratio,
            float(p_value(observed, flipped)),
            odds / (1 + odds),
            effect,
            flipped * (ratio / observed if observed else 1.0),
        )

    def map(self, draws: Resampling, size: PermutationResult | None) -> LandmarkMap:
        fit, (coef, explained) = self.linear.fit, self.estimates
        vectors = self.to_tested @ explained
        geometry, base, unit = fit.geometry, fit.population.base, mean_size(fit)

        def squares(rows: Array) -> Array:
            sites = geometry.by_site(rows, base)
            return np.einsum("nck,nck->k", sites, sites)

        null, tested = self.null
        residuals = geometry.by_site(stacked(null.residuals), base)
        spreads = np.sqrt(np.einsum("nck,nck->k", residuals, residuals))
        # A site that varies by rounding error alone has nothing to test.
        varies = spreads > max(1e-10 * spreads.max(), geometry.resolution(base))
        residuals = np.divide(residuals, np.where(varies, spreads, np.inf), order="C")
        residuals = residuals.reshape(*tested.shape[:2], *residuals.shape[1:])

        mean_squares = squares(stacked(self.linear.residuals())) / self.linear.freedom
        label, terms = contrast(fit, self.linear.sample, self.hypothesis, vectors)
        root = np.linalg.qr(terms, mode="r") / np.sqrt(len(terms))
        return LandmarkMap(
            str(self.hypothesis.term),
            self.hypothesis.on,
            unit * base,
            unit * np.sqrt(squares(root @ vectors)),
            varies * squares(coef) / (len(coef) * mean_squares + 1e-300),
            flip_map(null.design, tested, residuals, draws),
            label,
            unit
            * geometry.from_coordinates(terms.mean(axis=0)[None] @ vectors, base)[0],
            size,
        )


@dataclass(frozen=True)
class HierarchicalTests:
    """A linearised fit, whose terms can be tested one after another."""

    points: Linearized
    size: Linearized | None

    @property
    def terms(self) -> list[Hashable]:
        """What can be tested, beside time."""
        return self.points.fit.design.terms

    def involves(self, term: Hashable, on: str) -> Array:
        """Tell which of the population's vectors are a term's."""
        return self.points.fit.design.involves(term, on)

    def _test_size(
        self, hypothesis: Hypothesis, draws: Resampling
    ) -> PermutationResult | None:
        """Test the same of log size, unless that is not modelled or is in the term."""
        if self.size is None or not sizes_vary(self.points.sample):
            return None
        if hypothesis.factors and hypothesis.term not in self.size.fit.design.terms:
            return None
        return _Nested.of(self.size, hypothesis.term, hypothesis.on).test(draws)

    def test(self, term: Hashable, on: str, draws: Resampling) -> PermutationResult:
        """Test all of a term's vectors at once; with sizes, apart and together."""
        nested = _Nested.of(self.points, term, on)
        result = nested.test(draws)
        if (size := self._test_size(nested.hypothesis, draws)) is None:
            return result
        return together(result, size, mean_size(self.points.fit))

    def map(self, term: Hashable, on: str, draws: Resampling) -> LandmarkMap:
        """Test a term at each landmark, and its effect on size apart."""
        nested = _Nested.of(self.points, term, on)
        return nested.map(draws, self._test_size(nested.hypothesis, draws))
