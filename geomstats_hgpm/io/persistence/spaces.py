"""A space as the calls that build it.

geomstats keeps a constructor's arguments as attributes of the same name. A recipe is
read from those, and trusted only if it rebuilds an equal space.
"""

from importlib import import_module
from inspect import Parameter, ismethod, signature
from numbers import Number
from typing import Any

import numpy as np
from geomstats.geometry.diffeo import Diffeo
from geomstats.geometry.manifold import Manifold
from geomstats.geometry.riemannian_metric import RiemannianMetric
from geomstats.geometry.scalar_product_metric import ScalarProductMetric

from geomstats_hgpm.geometry.euclidean import FlatMetric
from geomstats_hgpm.geometry.hyperbolic import HalfSpaceMetric, LorentzMetric
from geomstats_hgpm.geometry.hypersphere import Sphere, SphereMetric
from geomstats_hgpm.geometry.kendall import KendallMetric
from geomstats_hgpm.geometry.logistic import LogisticMetric, LogisticSpace
from geomstats_hgpm.geometry.pre_shape import ProcrustesMetric
from geomstats_hgpm.geometry.rotations import GrassmannMetric, RotationMetric
from geomstats_hgpm.geometry.shape_spaces import KendallShapeSpace, ProcrustesShapeSpace
from geomstats_hgpm.geometry.spd_matrices import AffineInvariantMetric
from geomstats_hgpm.geometry.stiefel import StiefelMetric

_NOT_ARGUMENTS = ("self", "equip", "space", "signature")
_GEOMSTATS = ("geomstats.geometry.", "geomstats.information_geometry.")
# The arguments that geomstats keeps under another name.
_STORED_AS = {"ambient_manifold": "base_manifold"}
# These tags are part of the file format. geomstats' classes go by their public paths.
_OURS = {
    "AffineInvariantMetric": AffineInvariantMetric,
    "FlatMetric": FlatMetric,
    "GrassmannMetric": GrassmannMetric,
    "HalfSpaceMetric": HalfSpaceMetric,
    "LorentzMetric": LorentzMetric,
    "RotationMetric": RotationMetric,
    "StiefelMetric": StiefelMetric,
    "KendallMetric": KendallMetric,
    "KendallShapeSpace": KendallShapeSpace,
    "LogisticMetric": LogisticMetric,
    "LogisticSpace": LogisticSpace,
    "ProcrustesMetric": ProcrustesMetric,
    "ProcrustesShapeSpace": ProcrustesShapeSpace,
    "Sphere": Sphere,
    "SphereMetric": SphereMetric,
}


def class_name(cls: type) -> str:
    """Give the name under which a space or a metric is saved."""
    tags = {each: tag for tag, each in _OURS.items()}
    return tags.get(cls, f"{cls.__module__}.{cls.__qualname__}")


def _find_class(name: str, parent: type) -> Any:
    """Give the class of a saved name. Nothing else is ever imported or built."""
    module, _, attribute = name.rpartition(".")
    cls = _OURS.get(name)
    if module.startswith(_GEOMSTATS):
        cls = getattr(import_module(module), attribute, None)
    if not (isinstance(cls, type) and issubclass(cls, parent)):
        raise ValueError(f"{name} is no {parent.__name__} that this version can load")
    return cls


def recipe_of(space: Any) -> dict[str, Any] | None:
    """Describe a space of geomstats or of this package; None for any other."""
    try:
        recipe = _describe(space)
        return recipe if _is_equal(space, build_space(recipe), set()) else None
    except (AttributeError, TypeError, ValueError):
        return None


def build_space(recipe: dict[str, Any]) -> Any:
    """Follow a recipe."""
    if "quotient_of" in recipe:
        total_space = build_space(recipe["quotient_of"])
        total_space.equip_with_group_action(recipe["action"])
        space = total_space.equip_with_quotient()
    else:
        space = _find_class(recipe["class"], Manifold)(**_built(recipe["arguments"]))
        metric = _find_class(recipe["metric"], RiemannianMetric)
        default = getattr(space, "metric", None)
        if recipe["metric_arguments"] or type(default) is not metric:
            space.equip_with_metric(metric, **_built(recipe["metric_arguments"]))
    if "scale" in recipe:
        space.equip_with_metric(ScalarProductMetric(space, recipe["scale"]))
    return space


def _describe(space: Any) -> dict[str, Any]:
    metric = space.metric
    if isinstance(metric, ScalarProductMetric):
        return _describe_with(space, metric.underlying_metric) | {"scale": metric.scale}
    return _describe_with(space, metric)


def _describe_with(space: Any, metric: Any) -> dict[str, Any]:
    total_space: Any = getattr(metric, "_total_space", None)
    if getattr(total_space, "quotient", None) is space:
        if not isinstance(total_space.group_action, str):
            raise TypeError("The group action is an object.")
        return {
            "quotient_of": _describe(total_space),
            "action": total_space.group_action,
        }
    recipe = {
        **_call(space),
        "metric": class_name(type(metric)),
        "metric_arguments": {},
    }
    try:
        # A metric's arguments are in its own attributes, not in its space's.
        if _is_equal(metric, build_space(recipe).metric, {id(space)}):
            return recipe
    except TypeError:
        pass  # The metric has arguments without defaults.
    return recipe | {"metric_arguments": _call(metric)["arguments"]}


def _call(instance: Any) -> dict[str, Any]:
    """Describe the call of its class that built an object."""
    arguments = {}
    for name, parameter in signature(type(instance).__init__).parameters.items():
        if name in _NOT_ARGUMENTS or parameter.kind is Parameter.VAR_KEYWORD:
            continue
        for key in (name, f"{name}_", _STORED_AS.get(name, name)):
            if hasattr(instance, key) and not ismethod(value := getattr(instance, key)):
                arguments[name] = _plain(value)
                break
    return {"class": class_name(type(instance)), "arguments": arguments}


def _plain(value: Any) -> Any:
    if isinstance(value, Manifold):
        return _describe(value)
    if isinstance(value, Diffeo):
        return {"diffeo": _call(value)}
    if isinstance(value, list | tuple):
        # A product may hold one space many times.
        distinct = {id(each): each for each in value}
        described = {key: _plain(each) for key, each in distinct.items()}
        return [described[id(each)] for each in value]
    if value is None or isinstance(value, Number | str | np.ndarray):
        return value
    raise TypeError(f"An argument is a {type(value).__name__}.")


def _built(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: _from_plain(value) for name, value in arguments.items()}


def _from_plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_from_plain(each) for each in value]
    if not isinstance(value, dict):
        return value
    if call := value.get("diffeo"):
        return _find_class(call["class"], Diffeo)(**_built(call["arguments"]))
    return build_space(value)


def _is_equal(first: Any, second: Any, seen: set[int]) -> bool:
    """Compare a space with its rebuilt copy, through every object that it holds."""
    if isinstance(first, np.ndarray | Number):
        return np.array_equal(np.asarray(first), second)
    if type(first) is not type(second):
        return False
    if isinstance(first, list | tuple):
        pairs = zip(first, second, strict=True)
        return len(first) == len(second) and all(_is_equal(*p, seen) for p in pairs)
    if isinstance(first, ScalarProductMetric):
        return first.scale == second.scale and _is_equal(
            first.underlying_metric, second.underlying_metric, seen
        )
    if callable(first) and hasattr(first, "__qualname__"):
        return first.__qualname__ == second.__qualname__
    if not hasattr(first, "__dict__"):
        return bool(first == second)
    if id(first) in seen:
        return True
    seen.add(id(first))
    mine, theirs = vars(first), vars(second)
    if any(callable(mine[name]) for name in mine.keys() - theirs.keys()):
        return False
    # What the copy lacks or has not yet computed is a cache, or an unused quotient.
    return all(
        (value is None and name.startswith("_"))
        or _is_equal(mine.get(name), value, seen)
        for name, value in theirs.items()
        if name != "connection"  # On geomstats' main branch, a view of the metric.
    )
