"""The terms in time of a subject's trajectory (eq. 1)."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from geomstats_hgpm._checks import check_choice, check_count
from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.design.bases import Harmonics, Monomials, Splines, first_dependent


@saved_as("time design")
@dataclass(frozen=True)
class TimeDesign:
    """A basis in time, with the origin and unit that keep it well conditioned."""

    origin: float
    spread: float
    basis: Monomials | Splines | Harmonics

    @classmethod
    def learn(
        cls,
        times: Array,
        kind: str,
        degree: int,
        origin: float | str,
        period: float | None,
        n_knots: int,
    ) -> "TimeDesign":
        """Check the settings, and fit the basis to a cohort's times."""
        check_choice("time_basis", kind, ("polynomial", "spline", "periodic"))
        check_count("degree", degree, least=int(kind != "polynomial"))
        if origin != "mean" and not (isinstance(origin, Real) and np.isfinite(origin)):
            raise ValueError(f"time_origin must be 'mean' or a number, not {origin!r}.")
        if kind == "polynomial" and period is not None:
            raise ValueError("A period needs time_basis='periodic' or 'spline'.")
        cyclic = kind == "periodic" or period is not None
        if cyclic and not (isinstance(period, Real) and 0 < float(period) < np.inf):
            raise ValueError(
                f"period must be the length of a cycle in the unit of time, not {period!r}."
            )
        zero = float(times.mean() if origin == "mean" else origin)
        spread = float(period or np.abs(times - zero).max() or 1.0)
        values = (times - zero) / spread

        basis: Monomials | Splines | Harmonics
        if kind == "polynomial":
            basis = Monomials.up_to(degree, [None])
        elif kind == "periodic":
            basis = Harmonics(degree)
        elif cyclic:
            check_count("n_time_knots", n_knots, least=degree + 2)
            basis = Splines(np.linspace(0, 1, n_knots), degree, periodic=True)
        else:
            check_count("n_time_knots", n_knots, least=2)
            basis = Splines.learn(values, n_knots, degree)
        design, distinct = cls(zero, spread, basis), np.unique(times)
        n_terms = len(design.names)
        if len(distinct) <= n_terms or first_dependent(design(distinct)) is not None:
            raise ValueError(
                f"The {len(distinct)} distinct times are too few, or too alike, for a "
                f"{kind} of degree {degree}, which needs {n_terms + 1}. Lower the degree."
            )
        return design

    @classmethod
    def constant(cls) -> "TimeDesign":
        """Return the design of a study without times, which has no terms."""
        return cls(0.0, 1.0, Monomials.up_to(0, [None]))

    def __call__(self, times: Array) -> Array:
        """Return the terms, ``[n, n_terms]``."""
        return self.basis((times[:, None] - self.origin) / self.spread)

    @property
    def is_periodic(self) -> bool:
        """Whether the terms repeat, so that no time is far from the fitted ones."""
        basis = self.basis
        return isinstance(basis, Harmonics) or (
            isinstance(basis, Splines) and basis.periodic
        )

    @property
    def names(self) -> list[str]:
        """The names of the terms."""
        return self.basis.names(["time"])

    @property
    def scales(self) -> Array:
        """The user's terms are this design's times these."""
        if isinstance(self.basis, Monomials):
            return self.basis.scales(np.array([self.spread]))
        return np.ones(len(self.names))
