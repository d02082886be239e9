"""The names under which classes stand in a saved model.

A tag, and the names of its class's fields, are part of the file format. The class itself
may be renamed or moved, and may gain fields that have defaults.
"""

from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)

CLASS_OF: dict[str, type] = {}
TAG_OF: dict[type, str] = {}


def saved_as(tag: str) -> Callable[[Class], Class]:
    """Let a dataclass or an estimator be saved, under a tag that never changes."""

    def register(cls: Class) -> Class:
        CLASS_OF[tag], TAG_OF[cls] = cls, tag
        return cls

    return register
