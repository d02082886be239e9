"""The bootstrap of the hierarchical model, over subjects, at ``β_0``.

A resample's estimate is a linear map of the subjects' residuals. That map is rescaled to
the precision of the real estimate, and the draw is studentised. Without this, the luck of
which subjects are repeated swamps chance in thousands of coordinates, and bands always
cover.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from geomstats_hgpm._text import quote
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.visits import read_times
from geomstats_hgpm.geometry.dispatch import geometry_of
from geomstats_hgpm.geometry.operations import blocks
from geomstats_hgpm.inference.bands import (
    Band,
    common_times,
    simultaneous_radius,
    upper_quantile,
)
from geomstats_hgpm.inference.linear import Linearized, Whitened
from geomstats_hgpm.inference.resampling import Resampling, compress
from geomstats_hgpm.inference.results import Reported
from geomstats_hgpm.numerics.stacks import stacked, transposed
from geomstats_hgpm.summary import Summary

_TOO_FEW = (
    "Too few subjects to bootstrap this model: resamples of its {} subjects seldom "
    "determine every term. Use fewer terms, or merge rare categories."
)


def _weighted_rows(design: Array, counts: Array) -> Array:
    """Return the transposed design with each subject counted so many times."""
    return np.repeat(counts, design.shape[1], axis=1)[:, None] * stacked(design).T


def _resample(
    design: Array, residuals: Array, freedom: int, count: int, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Draw resamples that determine every term.

    Returns how often each holds each subject, the matrix that takes its weighted
    residuals to its change in the estimate, and the Gram matrix of that change.
    """
    n_subjects, _, n_fixed = design.shape
    counts = np.zeros((count, n_subjects), dtype=np.int16)
    maps, wanted = np.empty((count, n_fixed, n_fixed)), np.arange(count)
    for _ in range(200):
        counts[wanted] = rng.multinomial(
            n_subjects, [1 / n_subjects] * n_subjects, len(wanted)
        )
        rows = _weighted_rows(design, counts[wanted])
        information = rows @ stacked(design)
        inverse = np.linalg.inv(information + 1e-9 * np.eye(n_fixed))
        # The covariance that the change would have if the model were exactly right.
        excess = rows @ transposed(rows) - information @ information
        values, vectors = np.linalg.eigh(inverse @ excess @ inverse)
        good = np.linalg.eigvalsh(excess)[:, 0] > 1e-7
        root = vectors[good] / np.sqrt(values[good, None]) @ transposed(vectors[good])
        maps[wanted[good]] = root @ inverse[good]
        if not len(wanted := wanted[~good]):
            break
    else:
        raise ValueError(_TOO_FEW.format(n_subjects))
    changes = stacked(maps @ _weighted_rows(design, counts)) @ residuals
    changes = changes.reshape(count, n_fixed, -1)
    grams, total = changes @ transposed(changes), np.vdot(residuals, residuals) + 1e-300
    left = np.maximum(1 - np.einsum("bii->b", grams) / total, 1e-12)
    ratio = ((freedom - n_fixed) / freedom / left)[:, None, None]
    return counts, maps * np.sqrt(ratio), grams * ratio


@dataclass(frozen=True, repr=False, eq=False)
class HierarchicalBootstrap(Reported):
    """Bootstrap draws of a hierarchical model's population."""

    model: Any
    """The fit to all the subjects."""
    size: "HierarchicalBootstrap | None"
    """The same for log centroid size, where it is modelled."""
    _whitened: Whitened
    _counts: Array
    _maps: Array
    _grams: Array

    @classmethod
    def of(
        cls, draws: Resampling, points: Linearized, *sizes: Linearized
    ) -> "HierarchicalBootstrap":
        """Resample a linearised fit."""
        n_subjects, design = len(points.labels), points.model.fit_.design
        if n_subjects < 3 + 2 * max(
            len(design.anchor.names), len(design.tangent.names)
        ):
            raise ValueError(_TOO_FEW.format(n_subjects))
        whitened = points.whiten()
        freedom = whitened.n_rows - len(points.vectors)
        if freedom <= len(points.vectors):
            raise ValueError(_TOO_FEW.format(n_subjects))
        leverage = np.linalg.norm(whitened.design, ord=2, axis=(1, 2))
        if leverage.max() > 1 - 1e-9:
            raise ValueError(
                f"Subject {quote(points.labels[leverage.argmax()])} alone determines a "
                "term, so no resample can show its error. Merge rare categories."
            )
        residuals = compress(stacked(whitened.residuals))
        func = partial(_resample, whitened.design, residuals, freedom)
        parts = map(
            np.concatenate,
            zip(*draws.run(func, 4 * whitened.loadings.size), strict=True),
        )
        return cls(
            points.model, cls.of(draws, *sizes) if sizes else None, whitened, *parts
        )

    def _distances(self, loadings: Array) -> Array:
        """Return how far each draw moves each linear function of the population."""
        rows = loadings @ self._whitened.to_vectors
        return np.sqrt(np.abs(np.sum(rows @ self._grams * rows, axis=2)))

    def _loadings(self, X: pd.DataFrame) -> Array:
        design, times = self.model.fit_.design, read_times(X, self.model.time)
        terms = np.column_stack([np.ones(len(X)), design.time(times)])
        return np.einsum(
            "nq,nqp->np", terms, design.profiles(X).loadings(terms.shape[1] - 1)
        )

    def to_frame(self, confidence: float = 0.95) -> pd.DataFrame:
        """Return each coefficient's standard error and confidence region.

        In one dimension the region runs from ``lower`` to ``upper``. In more it is the
        ball of ``radius`` about the coefficient, which excludes zero if ``norm`` is
        the greater.
        """
        design, table = self.model.fit_.design, self.model.fit_.coefficient_table()
        distances = self._distances(np.diag(1 / design.scales()))
        errors = np.sqrt(np.mean(distances**2, axis=0))
        radii = upper_quantile(distances, confidence)
        if "norm" in table:
            return table.assign(std_error=errors[1:], radius=radii[1:])
        unit, estimate = self._unit(self.model.intercept_), table["estimate"]
        lower, upper = estimate - unit * radii, estimate + unit * radii
        return table.assign(std_error=unit * errors, lower=lower, upper=upper)

    def _unit(self, points: Array) -> Array:
        """Return the positive tangent vector of length 1, in one dimension."""
        ones = np.ones_like(points)
        return (
            geometry_of(self.model.space).inner_product(ones, ones, points)[..., None]
            ** -0.5
        )

    def coef_interval(self, confidence: float = 0.95) -> tuple[Array, Array]:
        """Return lower and upper bounds for each entry of ``model.coef_``, one by one."""
        geometry, whitened = geometry_of(self.model.space), self._whitened
        coef, design = self.model.coef_, whitened.design
        residuals = geometry.from_coordinates(whitened.residuals, self.model.intercept_)
        residuals = residuals.reshape(*design.shape[:2], -1)
        to_coef = (whitened.to_vectors / self.model.fit_.design.scales()[:, None])[
            1:
        ] @ self._maps
        radius = np.empty((len(coef), residuals.shape[-1]))
        for part in blocks(radius.shape[1], design.shape[2] * len(self._counts), 2**21):
            scores = transposed(design) @ residuals[..., part]
            changes = to_coef @ np.tensordot(self._counts, scores, axes=1)
            radius[:, part] = upper_quantile(np.abs(changes), confidence)
        return coef - radius.reshape(coef.shape), coef + radius.reshape(coef.shape)

    def band(self, X: pd.DataFrame, confidence: float = 0.95) -> Band:
        """Bound the population trajectory at the times and covariates of a table.

        Shapes have unit size; the band of log size is ``size.band(X)``.
        """
        points = self.model.fit_.evaluate(X, "population")
        radius = simultaneous_radius(self._distances(self._loadings(X)), confidence)
        bounds, geometry = [], geometry_of(self.model.space)
        if geometry.shape == (1,):
            reach = radius[:, None] * self._unit(points)
            bounds = [geometry.exp(-reach, points), geometry.exp(reach, points)]
        return Band(read_times(X, self.model.time), points, confidence, radius, *bounds)

    def contrast(
        self, X_a: pd.DataFrame, X_b: pd.DataFrame, confidence: float = 0.95
    ) -> Band:
        """Bound the first trajectory less the second, as tangent vectors at ``β_0``."""
        times = common_times(*(read_times(X, self.model.time) for X in (X_a, X_b)))
        geometry, base = geometry_of(self.model.space), self.model.intercept_
        loadings = self._loadings(X_a) - self._loadings(X_b)
        vectors = np.tensordot(
            loadings[:, 1:], self.model.fit_.population.vectors[1:], axes=1
        )
        radius = simultaneous_radius(self._distances(loadings), confidence)
        distance = np.linalg.norm(geometry.coordinates(vectors, base), axis=1)
        lower = upper = None
        if geometry.shape == (1,):
            reach = radius[:, None] * self._unit(base)
            lower, upper = vectors - reach, vectors + reach
        return Band(times, vectors, confidence, radius, lower, upper, distance)

    def summary(self) -> Summary:
        """Describe the result."""
        tables = {"Coefficients, with 95% regions": self.to_frame()}
        if self.size is not None:
            tables["Log centroid size"] = self.size.to_frame()
        return Summary(
            "Bootstrap over subjects", {"Resamples": len(self._counts)}, tables
        )
