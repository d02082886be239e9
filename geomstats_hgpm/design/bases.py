"""Bases in which time and covariates are expanded.

Each takes standardised values, ``(x − origin) / spread``, and has no constant term.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, product

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import SplineTransformer

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array

MAX_TERMS = 1000


def first_dependent(terms: Array) -> int | None:
    """Return the first column that a constant and the earlier ones span, if any."""
    columns = np.column_stack([np.ones(len(terms)), terms])
    columns /= np.linalg.norm(columns, axis=0) + 1e-300
    novelty = np.zeros(columns.shape[1])
    diagonal = np.abs(np.diagonal(np.linalg.qr(columns, mode="r")))
    novelty[: len(diagonal)] = diagonal
    return int(np.argmax(novelty < 1e-10)) - 1 if novelty.min() < 1e-10 else None


def independent_columns(matrix: Array) -> Array:
    """Tell which columns the earlier ones do not span."""
    lengths = np.linalg.norm(matrix, axis=0)
    # A column of rounding errors must not be scaled up to look like information.
    columns: Array = np.linalg.qr(
        matrix / np.maximum(lengths, 1e-6 * lengths.max()), mode="r"
    )
    basis, is_new = columns[:, :0], np.zeros(columns.shape[1], dtype=bool)
    for at, column in enumerate(columns.T):
        for _ in range(2):
            column = column - basis @ (basis.T @ column)
        if (novelty := np.linalg.norm(column)) > 1e-9:
            basis, is_new[at] = np.column_stack([basis, column / novelty]), True
    return is_new


@saved_as("monomials")
@dataclass(frozen=True)
class Monomials:
    """Products of powers of several variables (eq. 4, 7)."""

    powers: Array
    """The power of each variable in each term, ``[n_terms, n_variables]``."""

    @classmethod
    def up_to(cls, degree: int, groups: Sequence[int | None]) -> "Monomials":
        """List the terms up to a degree, lowest first.

        A term has at most one factor from each group. A two-valued variable is a group,
        and so are the indicators of one category, as their products add nothing.
        """
        rows = []
        for order in range(1, degree + 1):
            for factors in combinations_with_replacement(range(len(groups)), order):
                grouped = [groups[each] for each in factors if groups[each] is not None]
                if len(set(grouped)) == len(grouped):
                    rows.append(np.bincount(factors, minlength=len(groups)))
                if len(rows) > MAX_TERMS:
                    raise ValueError(
                        f"Degree {degree} in {len(groups)} variables gives more than "
                        f"{MAX_TERMS} terms. Use a lower degree or fewer variables."
                    )
        return cls(np.array(rows, dtype=int).reshape(len(rows), len(groups)))

    def with_products(self, factors: Sequence[Sequence[int]]) -> "Monomials":
        """Add each product of one variable from each list, unless it is a term already."""
        rows = dict.fromkeys(map(tuple, self.powers))
        for variables in product(*factors):
            rows[tuple(np.bincount(variables, minlength=self.powers.shape[1]))] = None
            if len(rows) > MAX_TERMS:
                raise ValueError(
                    f"The interactions give more than {MAX_TERMS} terms. Use fewer, or "
                    "merge categories."
                )
        return Monomials(np.array(list(rows), dtype=int))

    def __call__(self, values: Array) -> Array:
        """Expand ``[n, n_variables]``."""
        terms = np.ones((len(self.powers), len(values)))
        for term, variable in zip(*np.nonzero(self.powers), strict=True):
            for _ in range(self.powers[term, variable]):
                terms[term] *= values[:, variable]
        return terms.T

    def names(self, variables: Sequence[str]) -> list[str]:
        """Name the terms, as in ``age^2`` and ``age*sex[M]``."""
        return [
            "*".join(
                name if power == 1 else f"{name}^{power}"
                for name, power in zip(variables, powers, strict=True)
                if power
            )
            for powers in self.powers
        ]

    def scales(self, spreads: Array) -> Array:
        """Return what turns each term into the same one in the variables' own units."""
        return np.prod(spreads**self.powers, axis=1)


def _knots(values: Array, n_knots: int) -> Array:
    # Rounding keeps times that differ by rounding error from counting twice.
    return np.quantile(np.unique(values.round(10)), np.linspace(0, 1, n_knots))


@saved_as("splines")
@dataclass(frozen=True)
class Splines:
    """B-splines of one variable that vanish at its origin."""

    knots: Array
    degree: int
    periodic: bool = False

    @classmethod
    def learn(cls, values: Array, n_knots: int, degree: int) -> "Splines":
        """Put the knots, both ends included, at quantiles of the distinct values."""
        return cls(_knots(values, n_knots), degree)

    def __call__(self, values: Array) -> Array:
        """Expand ``[n, 1]``; past the ends, the terms go on straight or repeat."""
        splines = SplineTransformer(
            knots=self.knots[:, None],
            degree=self.degree,
            extrapolation="periodic" if self.periodic else "linear",
            include_bias=False,
        ).fit(self.knots[:, None])
        terms = splines.transform(np.vstack([[0.0], values]))
        return terms[1:] - terms[0]

    def names(self, variables: Sequence[str]) -> list[str]:
        """Name the terms."""
        count = len(self.knots) - 2 + (0 if self.periodic else self.degree)
        return [f"spline{index + 1}({variables[0]})" for index in range(count)]


@saved_as("kernels")
@dataclass(frozen=True)
class Kernels:
    """Gaussian bumps in one variable, less their values at its origin."""

    centers: Array

    @classmethod
    def learn(cls, values: Array, n_knots: int) -> "Kernels":
        """Put the centres at quantiles of the distinct values."""
        return cls(_knots(values, n_knots))

    def __call__(self, values: Array) -> Array:
        """Expand ``[n, 1]``, with bumps whose SD is the mean gap between centres."""
        gamma = 0.5 / np.diff(self.centers).mean() ** 2
        terms = rbf_kernel(np.vstack([[0.0], values]), self.centers[:, None], gamma)
        return terms[1:] - terms[0]

    def names(self, variables: Sequence[str]) -> list[str]:
        """Name the terms."""
        return [
            f"kernel{index + 1}({variables[0]})" for index in range(len(self.centers))
        ]


@saved_as("harmonics")
@dataclass(frozen=True)
class Harmonics:
    """Sines and cosines of period 1. The anchor is then the centre of the cycle."""

    count: int

    def __call__(self, values: Array) -> Array:
        """Expand ``[n, 1]``."""
        angles = 2 * np.pi * (values % 1) * np.arange(1, self.count + 1)
        return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(
            len(values), -1
        )

    def names(self, variables: Sequence[str]) -> list[str]:
        """Name the terms."""
        orders = range(1, self.count + 1)
        return [f"{wave}{n}({variables[0]})" for n in orders for wave in ("sin", "cos")]
