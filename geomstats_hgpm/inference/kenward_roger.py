"""The error that estimated variance components add to a mixed model's coefficients.

With staggered visits the weights matter, and ten subjects estimate them badly. That adds
a variance ``Λ`` to the coefficients, and takes as much again from any estimate of their
variance that holds the weights fixed (Kenward and Roger 1997).
"""

import numpy as np

from geomstats_hgpm._typing import Array
from geomstats_hgpm.learning.hierarchical.covariance import ProjectedResiduals, whitener
from geomstats_hgpm.numerics.stacks import stacked, transposed

# Λ falls as one over the subjects, and with this many it is not worth its cost.
_MANY_SUBJECTS = 500


def weight_error(
    projected: ProjectedResiduals, design: Array, factor: Array
) -> tuple[Array, Array]:
    """Compute ``Λ`` for one coordinate, with clusters aside.

    Parameters
    ----------
    projected : ProjectedResiduals
    design : ndarray, shape=[n_subjects, width, n_fixed]
    factor : ndarray, shape=[n_offsets, n_offsets]
        Of the offsets' covariance over the noise's.

    Returns
    -------
    added, known : ndarray, shape=[n_fixed, n_fixed]
        ``Λ``, and the coefficients' covariance if the weights were known, both over the
        noise's variance.
    """
    n_subjects, _, n_fixed = design.shape
    whiten = whitener(projected.roots, factor)
    basis, triangle = np.linalg.qr(stacked(whiten @ design))
    to_terms = np.linalg.inv(triangle)
    known = to_terms @ to_terms.T
    # Subjects who are each seen once have no variance components to estimate.
    if n_subjects > _MANY_SUBJECTS or projected.n_rows == n_subjects:
        return 0 * known, known

    offsets = np.linalg.qr(stacked(whiten @ projected.roots))[0]
    offsets = offsets.reshape(projected.roots.shape).transpose(2, 0, 1)
    first, second = np.triu_indices(len(offsets))
    derivatives = offsets[first, :, :, None] * offsets[second, :, None]
    derivatives = derivatives + transposed(derivatives)
    moved = (derivatives @ basis.reshape(design.shape)).reshape(len(first), -1, n_fixed)
    fitted = basis.T @ moved

    def gram(stack: Array) -> Array:
        flat = stack.reshape(len(stack), -1)
        return flat @ flat.T

    traces = np.einsum("knii->k", derivatives) - np.einsum("kii->k", fitted)
    information = gram(derivatives) - 2 * gram(moved) + gram(fitted)
    # The noise's variance is estimated too.
    information -= np.outer(traces, traces) / max(1, projected.n_rows - n_fixed)
    covariance = 2 * np.linalg.pinv(information, 1e-8, hermitian=True)
    left = moved - basis @ fitted
    added = stacked(left).T @ stacked(np.tensordot(covariance, left, axes=1))
    return to_terms @ added @ to_terms.T, known
