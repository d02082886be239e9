"""The population level of the hierarchical model (eq. 3 to 8).

A subject is held in either of two ways. Its *polynomial* is its own anchor and coefficients.
Its *offsets* are vectors at the base anchor ``β_0``, which say how its anchor and its
coefficients in time differ from those that its covariates predict.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.operations import Geometry, blocks


@dataclass(frozen=True)
class Profiles:
    """Subjects' covariates, expanded into terms."""

    path: Array
    """Anchor terms at each waypoint from ``β_0`` to ``f(η)``, ``[n, n_legs, n_terms]``."""
    tangent: Array
    """Terms of the tangent model, the constant first, ``[n, 1 + n_terms]``."""
    pairs: Array
    """Which of those terms act on each coefficient, ``[n_coefficients, 1 + n_terms]``."""

    @property
    def anchor(self) -> Array:
        """Terms of the anchor model, without the constant."""
        return self.path[:, -1]

    def __len__(self) -> int:
        return len(self.path)

    def __getitem__(self, subjects: Array) -> "Profiles":
        return Profiles(self.path[subjects], self.tangent[subjects], self.pairs)

    def loadings(self) -> Array:
        """Return each subject's linear map from the population's vectors to its polynomial.

        The vectors are in the order of `Population.vectors`.
        """
        anchor = np.column_stack([np.ones(len(self)), self.anchor])
        coefficients, terms = np.nonzero(self.pairs)
        n_anchor = anchor.shape[1]
        loadings = np.zeros((len(self), 1 + len(self.pairs), n_anchor + len(terms)))
        loadings[:, 0, :n_anchor] = anchor
        vectors = n_anchor + np.arange(len(terms))
        loadings[:, 1 + coefficients, vectors] = self.tangent[:, terms]
        return loadings

    def fixed_terms(self, codes: Array, visit_terms: Array) -> Array:
        """Return what multiplies each of the population's vectors, in rows of subjects."""
        coefficients, terms = np.nonzero(self.pairs)
        products = visit_terms[:, coefficients] * self.tangent[:, terms][codes]
        return np.column_stack([np.ones(len(codes)), self.anchor[codes], products])


@saved_as("hierarchical population")
@dataclass(frozen=True)
class Population:
    """The anchor model and the tangent models."""

    vectors: Array
    """``β_0``, the other ``β``, then the ``γ`` of each coefficient, all at ``β_0``."""
    n_anchor_terms: int

    @property
    def base(self) -> Array:
        """The base anchor ``β_0``."""
        return self.vectors[0]

    def gammas(self, profiles: Profiles) -> Array:
        """Return the ``γ``, ``[n_coefficients, 1 + n_terms, *shape]``."""
        gammas = np.zeros((*profiles.pairs.shape, *self.base.shape))
        gammas[profiles.pairs] = self.vectors[1 + self.n_anchor_terms :]
        return gammas

    def anchor(self, geometry: Geometry, terms: Array) -> Array:
        """Evaluate the anchor model ``f(η)`` (eq. 4), as ``[n, 1, *shape]``."""
        polynomial = self.vectors[None, : 1 + self.n_anchor_terms]
        return geometry.evaluate(polynomial, terms[None]).swapaxes(0, 1)

    def tangents(self, profiles: Profiles) -> Array:
        """Evaluate the tangent models at ``β_0`` (eq. 7), as ``[n, n_terms, *shape]``."""
        return np.tensordot(profiles.tangent, self.gammas(profiles), axes=(1, 1))

    def _legs(
        self, geometry: Geometry, profiles: Profiles, outwards: bool
    ) -> Iterator[tuple[Array, Array]]:
        """Yield the ends of each geodesic between ``β_0`` and ``f(η)``."""
        if not self.n_anchor_terms:
            return
        order = [None, *range(profiles.path.shape[1])][:: 1 if outwards else -1]
        stops = (
            self.base if leg is None else self.anchor(geometry, profiles.path[:, leg])
            for leg in order
        )
        here = next(stops)
        for there in stops:
            yield here, there
            here = there

    def carry(
        self, geometry: Geometry, profiles: Profiles, vectors: Array, outwards: bool
    ) -> Array:
        """Transport vectors from ``β_0`` to ``f(η)`` (eq. 6), or back."""
        for here, there in self._legs(geometry, profiles, outwards):
            vectors = geometry.parallel_transport(vectors, here, end_point=there)
        return vectors

    def stop_over(
        self, geometry: Geometry, profiles: Profiles, vectors: Array, anchors: Array
    ) -> Array:
        """Transport vectors from subjects' anchors to ``f(η)``, then to ``β_0`` (eq. 8)."""
        stop = self.anchor(geometry, profiles.anchor)
        vectors = geometry.parallel_transport(vectors, anchors, end_point=stop)
        return self.carry(geometry, profiles, vectors, outwards=False)

    def polynomials(
        self, geometry: Geometry, profiles: Profiles, offsets: Array = None
    ) -> Array:
        """Return the trajectories (eq. 3) of these covariates, or of subjects."""
        tangents = self.tangents(profiles)
        anchor = self.anchor(geometry, profiles.anchor)
        if offsets is None:
            coef = self.carry(geometry, profiles, tangents, outwards=True)
            return np.concatenate([anchor, coef], axis=1)
        vectors = np.concatenate([offsets[:, :1], tangents], axis=1)
        vectors[:, 1 : offsets.shape[1]] += offsets[:, 1:]
        step = self.carry(geometry, profiles, vectors, outwards=True)
        at_rest = np.zeros_like(step)
        at_rest[:, :1] = anchor
        return geometry.move(at_rest, step)

    def carried(
        self, geometry: Geometry, profiles: Profiles, polynomials: Array
    ) -> Array:
        """Bring polynomials to ``β_0``: the way from ``f(η)`` to the anchor, then the ``b̃``."""
        carried = np.empty_like(polynomials)
        for part in blocks(len(polynomials), polynomials[0].size):
            vectors, anchors = polynomials[part].copy(), polynomials[part, :1]
            stop = self.anchor(geometry, profiles.anchor[part])
            vectors[:, :1] = -geometry.log(stop, anchors)
            carried[part] = self.stop_over(geometry, profiles[part], vectors, anchors)
        return carried


def evaluate_rows(
    geometry: Geometry, polynomials: Array, codes: Array, design: Array
) -> Array:
    """Evaluate, for each row, the polynomial of its code at its terms."""
    points = np.empty((len(codes), *geometry.shape))
    order, counts = np.argsort(codes, kind="stable"), np.bincount(codes)
    starts = np.cumsum(counts) - counts
    for count in np.unique(counts[counts > 0]):
        members = np.flatnonzero(counts == count)
        for part in blocks(len(members), count * points[0].size):
            rows = order[starts[members[part], None] + np.arange(count)]
            points[rows] = geometry.evaluate(polynomials[members[part]], design[rows])
    return points
