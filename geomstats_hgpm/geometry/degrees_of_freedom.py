"""The dimension in which a space's observations vary."""

from geomstats_hgpm.geometry.operations import Geometry


def observed_dim(geometry: Geometry) -> int:
    """Return the space's dimension, less the rotations that alignment removes."""
    return geometry.observed_dim
