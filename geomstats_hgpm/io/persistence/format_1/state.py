"""An object's attributes, as format 1 held them."""

from collections.abc import Callable
from typing import Any, TypeAlias

from sklearn.base import BaseEstimator

State: TypeAlias = dict[str, Any]
Builders: TypeAlias = dict[str, Callable[[State], Any]]
"""By the path of a class of format 1, what makes today's object from its state."""


def unfitted(cls: type[BaseEstimator], state: State) -> Any:
    """Make an estimator from the attributes that were its parameters."""
    return cls(**{name: state[name] for name in state if name == name.strip("_")})
