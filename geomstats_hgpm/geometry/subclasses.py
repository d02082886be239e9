"""What a user's subclass of a metric has changed, and so which closed forms still hold."""

from collections.abc import Set

from geomstats.geometry.riemannian_metric import RiemannianMetric

from geomstats_hgpm.geometry.polynomial import (
    DotProductMetric,
    PolynomialMetric,
)
from geomstats_hgpm.geometry.symmetric import ConstantCurvatureMetric, SymmetricMetric

OPERATIONS = frozenset(
    {"exp", "log", "inner_product", "parallel_transport", "dist", "squared_dist"}
)
"""The methods from which every closed form is derived."""

_RULES = (PolynomialMetric, DotProductMetric, SymmetricMetric, ConstantCurvatureMetric)


def library_class(metric: RiemannianMetric) -> type:
    """Return the nearest class of a metric that geomstats or this package defines."""
    return next(
        (
            cls
            for cls in type(metric).__mro__
            if cls.__module__.partition(".")[0] in ("geomstats", "geomstats_hgpm")
        ),
        object,
    )


def redefined(metric: RiemannianMetric) -> set[str]:
    """Return the members of its `library_class` that a metric replaces."""
    parent = library_class(metric)
    names = {name for name, value in vars(metric).items() if callable(value)}
    for cls in type(metric).__mro__:
        if cls not in parent.__mro__:
            names.update(name for name in vars(cls) if not name.startswith("__"))
    return {name for name in names if hasattr(parent, name)} - {"_abc_impl"}


def has_closed_form(
    metric: RiemannianMetric, derived_from: Set[str] = OPERATIONS
) -> bool:
    """Tell whether a metric has closed forms that agree with these of its methods.

    A subclass of one of our metrics that redefines ``exp`` may be another geometry, so
    what it inherits no longer holds. One built on a rule, such as `SymmetricMetric`,
    defines its operations for that rule to use.
    """
    return isinstance(metric, PolynomialMetric) and (
        library_class(metric) in _RULES or not redefined(metric) & derived_from
    )
