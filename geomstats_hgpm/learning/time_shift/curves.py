"""The average trajectory in arc length, Σ_p b_p φ_p(s), at progress s = u − t0."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array


class Curve(Protocol):
    """A basis φ that vanishes at s = 0.

    A derivative that does not depend on s may come with axes of length one.
    """

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the coefficients."""

    @property
    def is_geodesic(self) -> bool:
        """Whether a shift in time is a shift in space along the velocity."""

    def terms(self, progress: Array, derivative: int = 0) -> Array:
        """Return φ or a derivative of it, shape=[n_curve_terms, ...]."""

    def evaluate(
        self, coefficients: Array, progress: Array, derivative: int = 0
    ) -> Array:
        """Return each score's Σ b φ or a derivative of it, shape=[n_scores, ...]."""


@saved_as("time-shift geodesic")
@dataclass(frozen=True)
class Geodesic:
    """The straight line in arc length, whose one coefficient is the rate."""

    @property
    def names(self) -> tuple[str, ...]:
        """The name of the coefficient."""
        return ("rate",)

    @property
    def is_geodesic(self) -> bool:
        """True."""
        return True

    def terms(self, progress: Array, derivative: int = 0) -> Array:
        """Return s, 1 or 0."""
        if derivative == 0:
            return progress[None]
        return np.full((1,) * (progress.ndim + 1), float(derivative == 1))

    def evaluate(
        self, coefficients: Array, progress: Array, derivative: int = 0
    ) -> Array:
        """Return the rates times s, 1 or 0."""
        return np.multiply.outer(
            coefficients[:, 0], self.terms(progress, derivative)[0]
        )
