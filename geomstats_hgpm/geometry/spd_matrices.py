"""Symmetric positive definite matrices. Each operation on an n × n matrix is O(n³)."""

import math

import geomstats.backend as gs
import numpy as np
from geomstats.geometry.diffeo import Diffeo
from geomstats.geometry.spd_matrices import SPDAffineMetric, SPDMatrices

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.linalg import from_spectrum, gaps, map_spectrum, transpose
from geomstats_hgpm.geometry.polynomial import PolynomialMetric
from geomstats_hgpm.geometry.symmetric import jacobi_factors


def _congruent(factor: Array, matrix: Array) -> Array:
    return factor @ matrix @ transpose(factor)


def _square_roots(point: Array) -> tuple[Array, Array]:
    """Return the symmetric square root and its inverse."""
    values, vectors = gs.linalg.eigh(point)
    roots = gs.sqrt(values)
    return from_spectrum(roots, vectors), from_spectrum(1 / roots, vectors)


class AffineInvariantMetric(PolynomialMetric, SPDAffineMetric):
    """The affine-invariant metric, which factors a base point once for all its vectors."""

    safe_radius = math.inf

    def __init__(self, space: SPDMatrices) -> None:
        super().__init__(space)
        rows, cols = np.triu_indices(space.n)
        places = np.empty((space.n, space.n), dtype=int)
        places[rows, cols] = places[cols, rows] = np.arange(len(rows))
        self._rows, self._cols, self._places = rows, cols, places
        self._lengths = gs.from_numpy(np.where(rows == cols, 1.0, math.sqrt(2)))

    def exp(self, tangent_vec: Array, base_point: Array) -> Array:
        """Take the matrix exponential, as seen from the identity."""
        root, whiten = _square_roots(base_point)
        rates, axes = gs.linalg.eigh(whiten @ tangent_vec @ whiten)
        return from_spectrum(gs.exp(rates), root @ axes)

    def log(self, point: Array, base_point: Array) -> Array:
        """Take the matrix logarithm, as seen from the identity."""
        root, whiten = _square_roots(base_point)
        values, axes = gs.linalg.eigh(whiten @ point @ whiten)
        return from_spectrum(gs.log(values), root @ axes)

    def parallel_transport(
        self,
        tangent_vec: Array,
        base_point: Array,
        direction: Array = None,
        end_point: Array = None,
    ) -> Array:
        """Transport by one congruence for each geodesic, however many vectors it has."""
        root, whiten = _square_roots(base_point)
        if direction is None:
            half = map_spectrum(gs.sqrt, whiten @ end_point @ whiten)
        else:
            half = map_spectrum(gs.exp, whiten @ direction @ whiten / 2)
        return _congruent(root @ half @ whiten, tangent_vec)

    def to_coordinates(self, tangent_vec: Array, base_point: Array) -> Array:
        """Return the upper triangle of the vector, as seen from the identity."""
        whitened = _congruent(_square_roots(base_point)[1], tangent_vec)
        return whitened[..., self._rows, self._cols] * self._lengths

    def from_coordinates(self, coordinates: Array, base_point: Array) -> Array:
        """Undo `to_coordinates`."""
        whitened = (coordinates / self._lengths)[..., self._places]
        return _congruent(_square_roots(base_point)[0], whitened)

    def _in_eigenbasis(
        self, tangent_vec: Array, base_point: Array, point: Array
    ) -> tuple[Array, Array, Array, Array]:
        """Find the transported residual in the basis that makes the geodesic diagonal.

        Returns the squared distance, the residual, the basis, and the geodesic's rates.
        """
        root, whiten = _square_roots(base_point)
        rates, axes = gs.linalg.eigh(whiten @ tangent_vec @ whiten)
        to_fitted = whiten @ axes * gs.exp(-rates / 2)[..., None, :]
        values, vectors = gs.linalg.eigh(_congruent(transpose(to_fitted), point))
        logs = gs.log(values)
        return (
            gs.sum(logs**2, axis=-1),
            from_spectrum(logs, vectors),
            root @ axes,
            rates,
        )

    def transported_residual(
        self, tangent_vec: Array, base_point: Array, point: Array
    ) -> tuple[Array, Array]:
        """Compute the residual without building the end of the geodesic."""
        squared_dist, residual, basis, _ = self._in_eigenbasis(
            tangent_vec, base_point, point
        )
        return squared_dist, _congruent(basis, residual)

    def residual_gradients(
        self, tangent_vec: Array, base_point: Array, point: Array
    ) -> tuple[Array, Array, Array]:
        """Scale the residual entry by entry: each is an eigenspace of the curvature."""
        squared_dist, residual, basis, rates = self._in_eigenbasis(
            tangent_vec, base_point, point
        )
        cos, sinc = jacobi_factors(-(gaps(rates / 2) ** 2))
        return (
            squared_dist,
            _congruent(basis, cos * residual),
            _congruent(basis, sinc * residual),
        )


class MatrixLog(Diffeo):
    """The matrix logarithm, whose derivative stays precise at close eigenvalues."""

    def __call__(self, base_point: Array) -> Array:
        """Take the logarithm of positive definite matrices."""
        return map_spectrum(gs.log, base_point)

    def inverse(self, image_point: Array) -> Array:
        """Take the exponential of symmetric matrices."""
        return map_spectrum(gs.exp, image_point)

    def _slopes(self, base_point: Array, image_point: Array) -> tuple[Array, Array]:
        """Return the eigenvectors, and the divided differences of the exponential."""
        image_point = self(base_point) if image_point is None else image_point
        logs, axes = gs.linalg.eigh(image_point)
        roots = gs.exp(logs / 2)
        _, sinhc = jacobi_factors(-(gaps(logs / 2) ** 2))
        return axes, roots[..., None] * sinhc * roots[..., None, :]

    def tangent(
        self, tangent_vec: Array, base_point: Array = None, image_point: Array = None
    ) -> Array:
        """Differentiate the logarithm."""
        axes, slopes = self._slopes(base_point, image_point)
        return _congruent(axes, _congruent(transpose(axes), tangent_vec) / slopes)

    def inverse_tangent(
        self,
        image_tangent_vec: Array,
        image_point: Array = None,
        base_point: Array = None,
    ) -> Array:
        """Differentiate the exponential."""
        axes, slopes = self._slopes(base_point, image_point)
        return _congruent(axes, _congruent(transpose(axes), image_tangent_vec) * slopes)
