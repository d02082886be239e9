"""Jacobi fields of symmetric spaces.

In a symmetric space the operator ``w ↦ R(w, v) v`` is parallel along the geodesic of
``v``. On its eigenspace of eigenvalue ``κ``, moving the start of the geodesic moves the
end by the factor ``cos √κ``, and changing ``v`` moves it by ``sin √κ / √κ``.

References
----------
Fletcher. Geodesic Regression and the Theory of Least Squares on Riemannian Manifolds.
International Journal of Computer Vision 105, 2013.
"""

from collections.abc import Callable

import geomstats.backend as gs

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.linalg import TINY
from geomstats_hgpm.geometry.polynomial import PolynomialMetric


def jacobi_factors(eigenvalue: Array) -> tuple[Array, Array]:
    """Compute ``cos √κ`` and ``sin √κ / √κ``, which are hyperbolic where ``κ < 0``.

    Parameters
    ----------
    eigenvalue : array-like
        ``κ``: a sectional curvature times the squared length of the geodesic.

    Returns
    -------
    cos, sinc : array-like
    """
    angle, negative = gs.sqrt(gs.abs(eigenvalue) + TINY), eigenvalue < 0
    if not gs.any(negative):
        return gs.cos(angle), gs.sin(angle) / angle
    return (
        gs.where(negative, gs.cosh(angle), gs.cos(angle)),
        gs.where(negative, gs.sinh(angle), gs.sin(angle)) / angle,
    )


class SymmetricMetric(PolynomialMetric):
    """The metric of a symmetric space. A subclass gives `curvature_spectrum`."""

    def curvature_spectrum(
        self, tangent_vec: Array, direction: Array, base_point: Array
    ) -> tuple[Array, Callable[[Array], Array]]:
        """Split a vector among the eigenspaces of ``w ↦ R(w, direction) direction``.

        Parameters
        ----------
        tangent_vec, direction, base_point : array-like, shape=[..., *shape]

        Returns
        -------
        eigenvalues : array-like
        rescale : callable
            Takes a factor for each eigenvalue, and returns ``tangent_vec`` with each
            of its parts multiplied by its factor.
        """
        raise NotImplementedError("The metric gives no spectrum of its curvature.")

    def residual_gradients(
        self, tangent_vec: Array, base_point: Array, point: Array
    ) -> tuple[Array, Array, Array]:
        """Scale each part of the transported residual by its Jacobi factors."""
        squared_dist, residual = self.transported_residual(
            tangent_vec, base_point, point
        )
        values, rescale = self.curvature_spectrum(residual, tangent_vec, base_point)
        cos, sinc = jacobi_factors(values)
        return squared_dist, rescale(cos), rescale(sinc)


class ConstantCurvatureMetric(SymmetricMetric):
    """A metric with one sectional curvature in all planes.

    Attributes
    ----------
    constant_curvature : float
        That curvature, which a subclass sets.
    """

    constant_curvature: float

    def curvature_spectrum(
        self, tangent_vec: Array, direction: Array, base_point: Array
    ) -> tuple[Array, Callable[[Array], Array]]:
        """Split off the part along ``direction``, which curvature leaves alone."""
        speed2 = gs.abs(self.inner_product(direction, direction, base_point)) + TINY
        share = self.inner_product(tangent_vec, direction, base_point) / speed2
        along = self._scale(share, direction)
        return (
            self.constant_curvature * speed2,
            lambda factor: along + self._scale(factor, tangent_vec - along),
        )
