"""The migration of format 1, which held each object's attributes under its module's path."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from geomstats_hgpm.io.persistence.encoding import Decoder, build
from geomstats_hgpm.io.persistence.format_1 import hierarchical, regression, time_shift

_BUILDERS = hierarchical.BUILDERS | regression.BUILDERS | time_shift.BUILDERS
_BUILDERS |= {
    f"learning.{path}": partial(build, tag)
    for path, tag in {
        "_bases.Harmonics": "harmonics",
        "_bases.Kernels": "kernels",
        "_bases.Monomials": "monomials",
        "_bases.Splines": "splines",
        "_covariates.Covariate": "covariate",
        "_covariates.CovariateDesign": "covariate design",
        "_time_design.TimeDesign": "time design",
    }.items()
}


@dataclass(frozen=True)
class Format1Decoder(Decoder):
    """Builds today's objects from those of format 1."""

    def decode(self, node: Any) -> Any:
        """Decode one value."""
        match node:
            case {"estimator": [path, state]} | {"dataclass": [path, state]}:
                builder = _BUILDERS[path.removeprefix("geomstats_hgpm.")]
                return builder(
                    {name: self.decode(each) for name, each in state.items()}
                )
            case ["class" | "metric" as key, str(path)] if path.startswith(
                "geomstats_hgpm.geometry."
            ):
                return [key, path.rpartition(".")[2]]
            case {"extension": [items, str(dtype)]} if dtype.endswith("[pyarrow]"):
                return super().decode({"column": items})
        return super().decode(node)
