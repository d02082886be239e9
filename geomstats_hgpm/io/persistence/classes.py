"""The classes that a saved model may name. Nothing else is ever imported or built."""

from dataclasses import is_dataclass
from importlib import import_module

from geomstats.geometry.manifold import Manifold
from geomstats.geometry.riemannian_metric import RiemannianMetric
from sklearn.base import BaseEstimator

_OURS = tuple(
    f"geomstats_hgpm.{folder}."
    for folder in ("geometry", "numerics", "learning", "design", "data")
)
_GEOMETRY = ("geomstats.geometry.", "geomstats_hgpm.geometry.")
_KINDS = {
    "estimator": (_OURS, lambda cls: issubclass(cls, BaseEstimator)),
    "dataclass": (_OURS, is_dataclass),
    "space": (_GEOMETRY, lambda cls: issubclass(cls, Manifold)),
    "metric": (_GEOMETRY, lambda cls: issubclass(cls, RiemannianMetric)),
}


def class_name(cls: type) -> str:
    """Give the name under which a class is saved."""
    return f"{cls.__module__}.{cls.__qualname__}"


def is_known(cls: object, kind: str) -> bool:
    """Say whether a class is an estimator, dataclass, space or metric that can load."""
    homes, is_of_kind = _KINDS[kind]
    return (
        isinstance(cls, type) and cls.__module__.startswith(homes) and is_of_kind(cls)
    )


def find_class(name: str, kind: str) -> type:
    """Give the class of a saved name."""
    module, _, attribute = name.rpartition(".")
    is_at_home = module.startswith(_KINDS[kind][0])
    cls = getattr(import_module(module), attribute, None) if is_at_home else None
    if cls is None or not is_known(cls, kind):
        raise ValueError(f"{name} is no {kind} that this version can load")
    return cls
