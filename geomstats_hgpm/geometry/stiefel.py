"""Orthonormal frames, with an exponential and a logarithm that take a whole batch.

Both work among the ``p`` columns of the base point and at most ``p`` more, so cost
O(n p²) for ``n × p`` matrices.

References
----------
Zimmermann. A Matrix-Algebraic Algorithm for the Riemannian Logarithm on the Stiefel
Manifold under the Canonical Metric. SIAM J. Matrix Anal. Appl. 38, 2017.
"""

import warnings

import geomstats.backend as gs
from geomstats.geometry.stiefel import StiefelCanonicalMetric
from sklearn.exceptions import ConvergenceWarning

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.linalg import transpose
from geomstats_hgpm.geometry.procrustes import best_rotation
from geomstats_hgpm.geometry.rotations import rotation_log, skew_exp

_MAX_ROUNDS = 500


class StiefelMetric(StiefelCanonicalMetric):
    """The canonical metric, whose parent searches for one logarithm at a time."""

    def _split(self, matrix: Array, base_point: Array) -> tuple[Array, Array]:
        """Return a basis that starts with the base point, and the matrix in it."""
        within = transpose(base_point) @ matrix
        rest = matrix - base_point @ within
        normals = gs.linalg.svd(rest, full_matrices=False)[0]
        normals = normals[..., : self._space.n - self._space.p]
        basis = [gs.broadcast_to(base_point, rest.shape), normals]
        columns = [within, transpose(normals) @ rest]
        return gs.concatenate(basis, axis=-1), gs.concatenate(columns, axis=-2)

    def inner_product(
        self, tangent_vec_a: Array, tangent_vec_b: Array, base_point: Array
    ) -> Array:
        """Count the part within the frame by half, building no ``n × n`` matrix."""
        within = base_point @ (transpose(base_point) @ tangent_vec_b)
        return gs.einsum("...ij,...ij->...", tangent_vec_a, tangent_vec_b - within / 2)

    def exp(self, tangent_vec: Array, base_point: Array) -> Array:
        """Rotate the frame."""
        basis, columns = self._split(tangent_vec, base_point)
        first = gs.eye(basis.shape[-1])[: self._space.p]
        half = (columns - transpose(first) @ first @ columns / 2) @ first
        return basis @ skew_exp(half - transpose(half))[..., : self._space.p]

    def log(self, point: Array, base_point: Array) -> Array:
        """Find the rotation between the frames that does not turn their complement."""
        size, (basis, columns) = self._space.p, self._split(point, base_point)
        others = gs.linalg.svd(columns)[0][..., size:]
        sign = gs.sign(gs.linalg.det(gs.concatenate([columns, others], axis=-1)))
        last = sign[..., None, None] * others[..., -1:]
        others = gs.concatenate([others[..., :-1], last], axis=-1)
        others = others @ best_rotation(transpose(others[..., size:, :]))
        for _ in range(_MAX_ROUNDS):
            skew = rotation_log(gs.concatenate([columns, others], axis=-1))
            if not gs.any(gs.abs(skew[..., size:, size:]) > 1e-13):
                break
            others = others @ skew_exp(-skew[..., size:, size:])
        else:
            warnings.warn(
                "Some frames are too far apart for their logarithm to be found.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return basis @ skew[..., :size]
