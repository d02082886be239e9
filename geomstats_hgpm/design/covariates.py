"""Subjects' covariates, from a table's columns to the terms of a model."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from geomstats_hgpm._checks import check_choice, check_count
from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._text import enumerate_some, quote
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.visits import column, factorize
from geomstats_hgpm.design.bases import Kernels, Monomials, Splines, first_dependent


@saved_as("covariate")
@dataclass(frozen=True)
class Covariate:
    """How one column becomes numbers: as it is, by grades, or by indicators."""

    name: Hashable
    levels: tuple[Any, ...] = ()
    grades: tuple[float, ...] = ()

    @classmethod
    def learn(cls, values: pd.Series, grades: Any) -> "Covariate":
        """Choose the coding from the column's type, unless grades are given."""
        if grades is not None:
            if not isinstance(grades, Mapping | pd.Series):
                grades = {level: rank for rank, level in enumerate(grades)}
            levels, numbers = zip(*grades.items(), strict=True)
            graded = cls(values.name, levels, tuple(map(float, numbers)))
            # Only a prediction may stand between grades: in data, that is a mistake.
            graded._require(values, np.isin(graded._grade(values), graded.grades))
            return graded
        kind = values.infer_objects().dtype.kind
        if kind in "biuf":
            return cls(values.name)
        if kind in "mM":
            raise ValueError(f"Covariate {values.name!r} holds dates. Make it numeric.")
        levels = factorize(values)[1]
        numeric = np.isfinite(_as_numbers(levels))
        declared = isinstance(values.dtype, pd.CategoricalDtype)
        if not declared and numeric.sum() > max(2, len(levels) / 2):
            text = enumerate_some(map(quote, levels[~numeric]))
            raise ValueError(
                f"Covariate {values.name!r} holds numbers as text"
                f"{', beside ' + text if text else ''}. Make it numeric, or declare it "
                "categorical with .astype('category')."
            )
        return cls(values.name, tuple(levels.tolist()))

    @property
    def variables(self) -> list[str]:
        """The names of its numeric columns; the first level is the reference."""
        if self.levels and not self.grades:
            return [f"{self.name}[{level}]" for level in self.levels[1:]]
        return [str(self.name)]

    def _codes(self, values: pd.Series) -> Array:
        """Return each value's level, or −1. The number 2 finds the level "2" too."""
        codes = pd.Index(self.levels, dtype=object).get_indexer(values.astype(object))
        if (unknown := codes < 0).any():
            alike = _as_numbers(values[unknown])[:, None] == _as_numbers(self.levels)
            codes[unknown] = np.where(alike.sum(axis=1) == 1, alike.argmax(axis=1), -1)
        return codes

    def _grade(self, values: pd.Series) -> Array:
        """Return each value's number, or NaN. A number may stand between grades."""
        codes, numbers = self._codes(values), _as_numbers(values)
        scale, grades = _as_numbers(self.levels), np.array(self.grades)
        if np.isnan(scale).all():
            scale = grades
        order = np.argsort(scale)[: np.isfinite(scale).sum()]
        between = np.interp(numbers, scale[order], grades[order], np.nan, np.nan)
        return np.where(codes >= 0, grades[codes], between)

    def _require(self, values: pd.Series, valid: Array) -> None:
        if not valid.all():
            row = valid.argmin()
            known = enumerate_some(map(quote, self.levels), limit=20)
            raise ValueError(
                f"Covariate {self.name!r} is {quote(values.iloc[row])} for "
                f"{values.index.name or 'row'} {quote(values.index[row])}. It must be "
                + (f"one of {known}." if known else "a finite number.")
            )

    def encode(self, table: pd.DataFrame) -> Array:
        """Return its numeric columns for each row."""
        values = column(table, self.name, "covariate")
        if self.levels and not self.grades:
            self._require(values, (codes := self._codes(values)) >= 0)
            return (codes[:, None] == np.arange(1, len(self.levels))).astype(float)
        numbers = self._grade(values) if self.grades else _as_numbers(values)
        self._require(values, np.isfinite(numbers))
        return numbers[:, None]


def _as_numbers(values: Any) -> Array:
    """Return floats, with NaN for whatever is no number."""
    if not (isinstance(values, pd.Series) and values.dtype.kind in "biuf"):
        values = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce")
    return values.to_numpy(float, na_value=np.nan)


def check_ordinal(ordinal: Any, X: pd.DataFrame) -> None:
    """Refuse grades for no column, as a mistyped name would leave them unordered."""
    if ordinal is not None and not isinstance(ordinal, Mapping):
        raise ValueError(
            "ordinal must be a dict from each graded column to its grades, such as "
            f"{{'severity': ['mild', 'severe']}}, not {ordinal!r}."
        )
    for name in ordinal or ():
        if name not in X.columns:
            raise ValueError(f"ordinal names {name!r}, which is no column of X.")


def _encode(covariates: Sequence[Covariate], table: pd.DataFrame) -> Array:
    columns = [covariate.encode(table) for covariate in covariates]
    return np.hstack([np.empty((len(table), 0)), *columns])


@saved_as("covariate design")
@dataclass(frozen=True)
class CovariateDesign:
    """An expansion of covariates (eq. 4, 7), whose terms all vanish at the origin."""

    covariates: tuple[Covariate, ...]
    origin: Array
    spreads: Array
    monomials: Monomials
    curves: tuple[tuple[int, Splines | Kernels], ...] = ()
    """Variables that have a basis of their own, with that basis."""

    @classmethod
    def learn(
        cls,
        table: pd.DataFrame,
        degree: int = 1,
        ordinal: Mapping[Any, Any] | None = None,
        center: bool = True,
        basis: str = "polynomial",
        n_knots: int = 3,
        interactions: Iterable[Collection[Hashable]] = (),
    ) -> "CovariateDesign":
        """Learn the terms from one row for each subject, and check that they are free.

        Parameters
        ----------
        table : DataFrame
            Every column is a covariate.
        degree : int
            Of the polynomial, or of the pieces of a spline.
        ordinal : dict
            For graded covariates, a dict from grade to number, or the grades in order.
        center : bool
            Whether the origin is the subjects' mean, rather than zero.
        basis : {"polynomial", "spline", "kernel"}
            Splines and kernels expand each variable with more than two values.
        n_knots : int
        interactions : sequence of sets of str
            Columns whose products are terms too.

        Returns
        -------
        design : CovariateDesign
        """
        check_count("covariate_degree", degree, least=int(basis != "polynomial"))
        check_choice("covariate_basis", basis, ("polynomial", "spline", "kernel"))
        check_count("n_covariate_knots", n_knots, least=2)
        grades = ordinal or {}
        covariates = tuple(
            Covariate.learn(table[name], grades.get(name)) for name in table
        )
        for covariate in covariates:
            if len(covariate.variables) >= len(table):
                raise _too_many_terms(covariate.variables, len(table))
            if not np.ptp(covariate.encode(table), axis=0).any():
                raise ValueError(
                    f"Covariate {covariate.name!r} is the same for every subject, so it "
                    "is collinear with the constant. Leave it out."
                )
        values = _encode(covariates, table)
        origin = values.mean(axis=0) * bool(center)
        spreads = np.abs(values - origin).max(axis=0)
        values = (values - origin) / spreads
        groups = [
            owner if len(np.unique(variable)) == 2 else None
            for owner, variable in zip(_owners(covariates), values.T, strict=True)
        ]
        smooth = [index for index, group in enumerate(groups) if group is None]
        monomials = Monomials.up_to(degree if basis == "polynomial" else 1, groups)
        curves: dict[int, Splines | Kernels] = {}
        if basis == "spline":
            curves = {
                at: Splines.learn(values[:, at], n_knots, degree) for at in smooth
            }
            monomials = Monomials(np.delete(monomials.powers, smooth, axis=0))
        elif basis == "kernel":
            curves = {at: Kernels.learn(values[:, at], n_knots) for at in smooth}
        owners = [covariates[at].name for at in _owners(covariates)]
        for names in interactions:
            monomials = monomials.with_products(
                [
                    [at for at, owner in enumerate(owners) if owner == name]
                    for name in table
                    if name in names
                ]
            )
        design = cls(covariates, origin, spreads, monomials, tuple(curves.items()))
        design._check_rank(design.expand(values))
        return design

    def _check_rank(self, terms: Array) -> None:
        if terms.shape[1] >= len(terms):
            raise _too_many_terms(self.names, len(terms))
        if (last := first_dependent(terms)) is not None:
            earlier = np.column_stack([np.ones(len(terms)), terms[:, :last]])
            shares = np.linalg.lstsq(earlier, terms[:, last], rcond=None)[0]
            names = np.array(["the constant", *map(repr, self.names[:last])])
            partners = enumerate_some(names[np.abs(shares) > 1e-7], limit=10)
            raise ValueError(
                f"The covariate term {self.names[last]!r} is collinear with "
                f"{partners or 'the constant'} over these subjects. Leave a covariate "
                "or an interaction out, or lower the degree."
            )

    def encode(self, table: pd.DataFrame) -> Array:
        """Return the standardised variables of each row."""
        return (_encode(self.covariates, table) - self.origin) / self.spreads

    def encode_given(self, table: pd.DataFrame) -> Array:
        """Return the standardised variables of those covariates that a table holds."""
        given = [each for each in self.covariates if each.name in table.columns]
        held = [each in given for each in self.covariates for _ in each.variables]
        return (_encode(given, table) - self.origin[held]) / self.spreads[held]

    def expand(self, values: Array) -> Array:
        """Return the terms of standardised variables."""
        curved = [curve(values[:, [index]]) for index, curve in self.curves]
        return np.hstack([self.monomials(values), *curved])

    def transform(self, table: pd.DataFrame) -> Array:
        """Return the terms of each row, ``[n, n_terms]``."""
        return self.expand(self.encode(table))

    @property
    def variables(self) -> list[str]:
        """The names of the numeric variables."""
        return [name for covariate in self.covariates for name in covariate.variables]

    @property
    def names(self) -> list[str]:
        """The names of the terms."""
        variables = self.variables
        curved = [
            name for at, curve in self.curves for name in curve.names([variables[at]])
        ]
        return self.monomials.names(variables) + curved

    @property
    def scales(self) -> Array:
        """The user's terms are this design's times these."""
        scales = self.monomials.scales(self.spreads)
        return np.concatenate([scales, np.ones(len(self.names) - len(scales))])

    @property
    def factors(self) -> list[frozenset[Hashable]]:
        """The covariates that each term depends on."""
        owners = [self.covariates[at].name for at in _owners(self.covariates)]
        products = [
            frozenset(owners[at] for at in np.flatnonzero(powers))
            for powers in self.monomials.powers
        ]
        return products + [
            frozenset([owners[at]])
            for at, curve in self.curves
            for _ in curve.names([""])
        ]


def _owners(covariates: Sequence[Covariate]) -> list[int]:
    return [owner for owner, each in enumerate(covariates) for _ in each.variables]


def _too_many_terms(names: list[str], n_subjects: int) -> ValueError:
    return ValueError(
        f"The covariates give more terms than subjects: {len(names) + 1} (a constant, "
        f"{enumerate_some(names)}) for {n_subjects}. Use fewer covariates or a lower "
        "degree."
    )
