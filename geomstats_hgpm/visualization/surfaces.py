"""The outside of a triangle mesh, by which a bulge is told from a dent."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from geomstats_hgpm._typing import Array


def has_surface(faces: Array) -> bool:
    """Tell whether faces are triangles, rather than links or None."""
    return faces is not None and np.shape(faces)[1] == 3


def outward_faces(shape: Array, faces: Array) -> Array:
    """Wind all triangles anticlockwise as seen from outside, whatever the file did.

    The outside of an open surface is its convex side.
    """
    faces, n_faces = np.array(faces), len(faces)
    edges = np.stack([faces, np.roll(faces, -1, axis=1)], axis=-1).reshape(-1, 2)
    keys = np.sort(edges, axis=1) @ [len(shape), 1]
    order = np.argsort(keys)
    is_shared = np.diff(keys[order]) == 0
    one, other = order[:-1][is_shared], order[1:][is_shared]
    # Each triangle is two nodes, one for each winding. Neighbours agree if they run
    # along their shared edge in opposite directions.
    clash = edges[one, 0] == edges[other, 0]
    rows = np.r_[one // 3, one // 3 + n_faces]
    columns = np.r_[other // 3 + n_faces * clash, other // 3 + n_faces * ~clash]
    graph = coo_array((np.ones(len(rows)), (rows, columns)), (2 * n_faces,) * 2)
    kept, reversed_ = connected_components(graph, directed=False)[1].reshape(2, -1)
    faces = np.where((kept > reversed_)[:, None], faces[:, ::-1], faces)

    part = np.unique(np.minimum(kept, reversed_), return_inverse=True)[1]
    sums = np.zeros((part.max() + 1, 3))
    np.add.at(sums, part, shape[faces].mean(axis=1))
    centers = sums / np.bincount(part)[:, None]
    volumes = np.bincount(part, np.linalg.det(shape[faces] - centers[part, None]))
    return np.where(volumes[part, None] < 0, faces[:, ::-1], faces)


def vertex_normals(shape: Array, faces: Array) -> Array:
    """Return each vertex's unit normal, on the side that the winding gives."""
    corners = shape[faces]
    areas = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals = np.zeros_like(shape)
    np.add.at(normals, faces, areas[:, None])
    return normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300)


def outward_part(displacements: Array, shapes: Array, faces: Array) -> Array:
    """Return how far displacements lead out of the surfaces that they start from.

    Parameters
    ----------
    displacements, shapes : array, shape=[..., k_landmarks, 3]
    faces : array of int, shape=[n_faces, 3]

    Returns
    -------
    heights : array, shape=[..., k_landmarks]
        Positive for a bulge, and negative for a dent.
    """
    if not has_surface(faces) or shapes.shape[-1] != 3:
        raise ValueError("Only a surface in 3-D has an outside. Give its triangles.")
    stack = shapes.reshape(-1, *shapes.shape[-2:])
    faces = outward_faces(stack[0], faces)
    normals = np.reshape([vertex_normals(one, faces) for one in stack], shapes.shape)
    return np.sum(displacements * normals, axis=-1)
