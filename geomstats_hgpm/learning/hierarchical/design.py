"""All the terms of a hierarchical model: in time, and in the covariates."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from geomstats_hgpm._checks import check_choice
from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.subjects import as_names
from geomstats_hgpm.design.covariates import CovariateDesign
from geomstats_hgpm.design.time import TimeDesign
from geomstats_hgpm.geometry.dispatch import geometry_of
from geomstats_hgpm.learning.hierarchical.population import Profiles

if TYPE_CHECKING:
    from geomstats_hgpm.learning.hierarchical.model import (
        HierarchicalGeodesicPolynomialModel,
    )

# Geodesic legs that stand for the anchor path. The turn that they miss is 1/legs² of
# the turn that the path makes against the direct geodesic.
_PATH_LEGS = 32


@saved_as("hierarchical design")
@dataclass(frozen=True)
class CohortDesign:
    """The designs of both levels."""

    time: TimeDesign
    anchor: CovariateDesign
    tangent: CovariateDesign
    n_legs: int

    @classmethod
    def learn(
        cls,
        model: "HierarchicalGeodesicPolynomialModel",
        times: Array,
        covariates: pd.DataFrame,
    ) -> "CohortDesign":
        """Build the designs that a model's parameters ask for."""
        if model.include_size and not geometry_of(model.space).takes_raw_shapes:
            raise ValueError(
                "include_size needs raw coordinates, in ProcrustesShapeSpace or "
                "KendallShapeSpace."
            )
        check_choice("transport", model.transport, ("geodesic", "path"))

        def expansion(names: Any, degree: int) -> CovariateDesign:
            return CovariateDesign.learn(
                covariates[as_names(names)],
                degree,
                model.ordinal,
                model.center_covariates,
                model.covariate_basis,
                model.n_covariate_knots,
            )

        anchor = tangent = expansion(model.covariates, model.covariate_degree)
        names, degree = model.tangent_covariates, model.tangent_covariate_degree
        if names is not None or degree is not None:
            names = model.covariates if names is None else names
            tangent = expansion(
                names, model.covariate_degree if degree is None else degree
            )
        time = TimeDesign.learn(
            times,
            model.time_basis,
            model.degree,
            model.time_origin,
            model.period,
            model.n_time_knots,
        )
        return cls(
            time, anchor, tangent, _PATH_LEGS if model.transport == "path" else 1
        )

    @property
    def names(self) -> list[Hashable]:
        """The covariates of either level."""
        both = self.anchor.covariates + self.tangent.covariates
        return as_names([covariate.name for covariate in both])

    def profiles(self, covariates: pd.DataFrame) -> Profiles:
        """Expand one row for each subject."""
        values, shares = (
            self.anchor.encode(covariates),
            np.linspace(0, 1, self.n_legs + 1),
        )
        path = np.stack(
            [self.anchor.expand(share * values) for share in shares[1:]], axis=1
        )
        constant = np.ones((len(covariates), 1))
        return Profiles(path, np.hstack([constant, self.tangent.transform(covariates)]))

    def encode(self, covariates: pd.DataFrame) -> Array:
        """Return the numeric variables of both levels, each once."""
        known = self.anchor.variables
        new = np.array(
            [name not in known for name in self.tangent.variables], dtype=bool
        )
        tangent = self.tangent.encode(covariates)[:, new]
        return np.hstack([self.anchor.encode(covariates), tangent])

    def index(self) -> pd.MultiIndex:
        """Name the population's vectors by their term in time and in the covariates."""
        pairs = [("anchor", term) for term in ["1", *self.anchor.names]]
        pairs += [
            (at, term) for at in self.time.names for term in ["1", *self.tangent.names]
        ]
        return pd.MultiIndex.from_tuples(pairs, names=["part", "term"])

    def scales(self) -> Array:
        """Return what to divide the population's vectors by, for the user's units."""
        tangent = np.outer(self.time.scales, np.r_[1.0, self.tangent.scales])
        return np.r_[1.0, self.anchor.scales, tangent.ravel()]

    @property
    def terms(self) -> list[Hashable]:
        """What can be tested."""
        return self.names

    @property
    def unidentified(self) -> list[Hashable]:
        """The covariates whose slopes the visits cannot tell."""
        return []

    @property
    def in_time(self) -> Array:
        """Which vectors multiply a term in time."""
        return np.arange(len(self.scales())) > len(self.anchor.names)

    def containing(self, term: Hashable) -> Array:
        """Tell which vectors belong to interactions that contain a term."""
        return np.zeros(len(self.scales()), dtype=bool)

    def involves(self, name: Hashable, part: str) -> Array:
        """Tell which vectors hold a covariate's effect on the anchor, change or both."""
        anchor = np.r_[False, self.anchor.involves(name)] & (part != "change")
        tangent = np.r_[False, self.tangent.involves(name)] & (part != "anchor")
        return np.r_[anchor, np.tile(tangent, len(self.time.names))]
