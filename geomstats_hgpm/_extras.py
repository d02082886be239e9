"""Imports of optional dependencies."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import an optional module, or say how to install the extra that holds it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {module.partition('.')[0]}, which is not installed. In a "
            f'clone of geomstats_hgpm, run: pip install ".[{extra}]"'
        ) from error
