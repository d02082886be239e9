"""Type aliases."""

from typing import Any, TypeAlias

Array: TypeAlias = Any
"""An array of geomstats' active backend."""
