"""The dimension in which a space's observations vary."""

import math

from geomstats_hgpm.geometry.operations import Geometry


def observed_dim(geometry: Geometry) -> int:
    """Return the space's dimension, less the rotations that alignment removes.

    Procrustes-aligned shapes lie on the pre-shape sphere but fill only a slice of it.
    A likelihood that counted the other directions would understate the noise.
    """
    if not geometry.takes_raw_shapes:
        return geometry.dim
    k_landmarks, ambient_dim = geometry.shape
    n_similarities = ambient_dim + 1 + math.comb(ambient_dim, 2)
    return min(geometry.dim, k_landmarks * ambient_dim - n_similarities)
