"""A cartoon of a right ventricle, and the smooth ways in which it deforms.

The long axis is z, from the apex up to the base. The free wall faces +x, the
septum -x, and the outflow tract rises on the +y side. Lengths are in millimetres.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import orth
from scipy.spatial import ConvexHull


@dataclass(frozen=True, eq=False)
class Anatomy:
    """A template mesh, with unit tangent vectors at its pre-shape.

    Attributes
    ----------
    preshape : array, shape=[k, 3]
    size : float
        The template's centroid size.
    faces : array of int, shape=[2 * k - 4, 3]
    modes : array, shape=[5, k, 3]
        Squeeze, twist, rounding, basal bulge and apical bulge.
    individual_modes : array, shape=[n_modes, k, 3]
        Smooth directions in which subjects differ.
    """

    preshape: np.ndarray
    size: float
    faces: np.ndarray
    modes: np.ndarray
    individual_modes: np.ndarray


def make_anatomy(n_landmarks: int) -> Anatomy:
    """Build the template and its deformations on a given number of vertices."""
    sphere = _fibonacci_sphere(n_landmarks)
    template = _centre(_ventricle(sphere))
    size = float(np.linalg.norm(template))
    preshape = template / size
    modes: list[np.ndarray] = []
    for field in _deformations(sphere, template):
        modes.append(_horizontal(field, [preshape, *modes]))
    individual = [_horizontal(field, [preshape]) for field in _quadratics(sphere)]
    return Anatomy(
        preshape, size, _triangulate(sphere), np.array(modes), np.array(individual)
    )


def _fibonacci_sphere(n_points: int) -> np.ndarray:
    index = np.arange(n_points)
    height = 1 - (2 * index + 1) / n_points
    angle = np.pi * (3 - np.sqrt(5)) * index
    radius = np.sqrt(1 - height**2)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), height])


def _triangulate(sphere: np.ndarray) -> np.ndarray:
    faces = ConvexHull(sphere).simplices.astype(np.int64)
    inward = np.linalg.det(sphere[faces]) < 0
    faces[inward] = faces[inward, ::-1]
    return faces


def _bump(sphere: np.ndarray, centre: list[float], width: float) -> np.ndarray:
    """Weigh the vertices near one direction; shape=[k, 1]."""
    cosine = sphere @ centre / np.linalg.norm(centre)
    return np.exp((cosine[:, None] - 1) / width**2)


def _ventricle(sphere: np.ndarray) -> np.ndarray:
    """Taper a sphere to an apex, bend it round the septum and raise two valves."""
    across, along, height = sphere.T
    taper = 1 + 0.38 * height
    width = 29 * along * taper
    depth = 21 * across * (1 + 0.25 * height) - 0.013 * width**2 - 5 * height**2
    length = 35 * height - 10 * height**2
    outflow = _bump(sphere, [0, 0.75, 0.66], 0.34) * [0, 2, 14]
    inlet = _bump(sphere, [0, -0.55, 0.83], 0.4) * [0, -1, 5]
    return np.column_stack([depth, width, length]) + outflow + inlet


def _deformations(sphere: np.ndarray, template: np.ndarray) -> list[np.ndarray]:
    height = sphere[:, 2:]
    squeeze = -_bump(sphere, [1, 0, -0.1], 0.8) * [1, 0, 0] - 0.1 * height * [0, 0, 1]
    twist = height * np.cross([0, 0, 1], template)
    rounding = -_bump(sphere, [-1, 0, 0], 0.7) * [1, 0, 0]
    basal_bulge = _bump(sphere, [0.3, -0.8, 0.5], 0.55) * sphere
    apical_bulge = (1 - height) ** 2 * template * [1, 1, 0]
    return [squeeze, twist, rounding, basal_bulge, apical_bulge]


def _quadratics(sphere: np.ndarray) -> list[np.ndarray]:
    pairs = combinations_with_replacement(sphere.T, 2)
    monomials = [*sphere.T, *(first * second for first, second in pairs)]
    return [np.outer(monomial, axis) for monomial in monomials for axis in np.eye(3)]


def _centre(field: np.ndarray) -> np.ndarray:
    return field - field.mean(axis=0)


def _horizontal(field: np.ndarray, others: list[np.ndarray]) -> np.ndarray:
    """Make a unit tangent at ``others[0]`` whose products with all are symmetric.

    Two configurations are aligned when ``AᵀB`` is symmetric (and positive). That is
    bilinear, so fields that are so in pairs span shapes that are all aligned.
    """
    spins = [np.cross(axis, other) for other in others for axis in np.eye(3)]
    vertical = orth(np.reshape([others[0], *spins], (-1, field.size)).T)
    flat = _centre(field).ravel()
    flat = flat - vertical @ (flat @ vertical)
    return flat.reshape(field.shape) / np.linalg.norm(flat)
