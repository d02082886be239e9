"""Geodesic polynomial regression.

The model is ``y = Exp(a, Σ_p b_p φ_p(x))``, where the ``φ_p`` are the monomials of
the predictors. The fit minimises the sum of squared geodesic distances (eq. 1, 2, 4
and 5 of Han et al., IPMI 2023).
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from geomstats.learning.geodesic_regression import GeodesicRegression
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from geomstats_hgpm._checks import check_count
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.observations import column_names, in_fitted_order, observe
from geomstats_hgpm.data.screening import screen
from geomstats_hgpm.data.visits import Visits
from geomstats_hgpm.design.bases import Monomials, first_dependent
from geomstats_hgpm.geometry.dispatch import geometry_of
from geomstats_hgpm.learning.scoring import explained, r_squared
from geomstats_hgpm.numerics.least_squares import MAX_ITER, TOLERANCE, fit_regressions


def check_predictors(X: Any) -> Array:
    """Return the predictors as finite floats, ``[n, m]``."""
    if np.asarray(X).dtype.kind in "mM":
        raise ValueError("X holds dates or durations. Make it numeric, in any unit.")
    if isinstance(X, pd.DataFrame):
        if wrong := [name for name, kind in X.dtypes.items() if kind.kind in "mM"]:
            raise ValueError(f"Column {wrong[0]!r} of X holds dates. Make it numeric.")
        X = X.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    values = np.atleast_1d(np.asarray(X, dtype=float))
    if values.ndim > 2 or not values.size:
        raise ValueError(f"X must have shape (n,) or (n, m), not {values.shape}.")
    values = values.reshape(len(values), -1)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise ValueError(f"X is no finite number in row {row}, column {column}.")
    return values


def _check_weights(weights: Any, n_rows: int) -> Array:
    weights = np.ones(n_rows) if weights is None else np.asarray(weights, dtype=float)
    if weights.shape != (n_rows,):
        raise ValueError(f"weights must have shape ({n_rows},), not {weights.shape}.")
    if not (valid := np.isfinite(weights) & (weights >= 0)).all():
        row = valid.argmin()
        raise ValueError(
            f"weights must be finite and not negative, unlike row {row}'s."
        )
    if not weights.any():
        raise ValueError("weights are all zero.")
    return weights


class GeodesicPolynomialRegression(GeodesicRegression):
    """Least-squares regression of points of a manifold on a polynomial.

    The fit is deterministic and needs no automatic differentiation. A step costs
    O(n × n_terms × dim), with ``dim`` at most ``n`` on spheres and shape spaces.

    Parameters
    ----------
    space : Manifold
        A geomstats space with ``exp``, ``log`` and ``parallel_transport``.
    degree : int
        Degree of the polynomial. 1 is geodesic regression, and 0 the Fréchet mean.
    center_X : bool
        Whether the anchor lies at the weighted mean of the predictors, or at zero.
    max_iter : int
        Most steps to take.
    tol : float
        Stop when a step would lower the cost by less than this fraction.

    Attributes
    ----------
    intercept_ : ndarray, shape=[*space.shape]
        The anchor.
    coef_ : ndarray, shape=[n_terms, *space.shape]
        Tangent vectors at the anchor, in the predictors' own units.
    term_names_ : list of str
        The terms, lowest degree first. With several predictors they include the
        cross terms, but no higher power of a two-valued predictor.
    mean_ : float or ndarray
        The origin of the predictors.
    error_ : float
        The weighted sum of squared distances at the minimum.
    training_score_ : float
        R² on the training data.
    reference_ : ndarray or None
        The shape that raw coordinates are aligned to.
    suspect_shapes_ : DataFrame
        Rows that look mirrored or out of correspondence.
    converged_ : bool
    n_iter_ : int

    Examples
    --------
    A cubic passes through any four points of the sphere.

    >>> from geomstats.geometry.hypersphere import Hypersphere
    >>> sphere = Hypersphere(2)
    >>> y = sphere.projection(np.array([[3, 0, 1], [3, 1, 2], [3, 2, 1], [2, 3, 2.0]]))
    >>> model = GeodesicPolynomialRegression(sphere, degree=3).fit([0, 1, 2, 3], y)
    >>> bool(np.allclose(model.predict([0, 1, 2, 3]), y))
    True
    """

    # The parent's `method` chooses between two optimisers, and this class uses neither.
    method = property(lambda self: "riemannian", doc="Steps stay on the manifold.")

    def __init__(
        self,
        space: Any,
        degree: int = 1,
        center_X: bool = True,
        max_iter: int = MAX_ITER,
        tol: float = TOLERANCE,
    ) -> None:
        # The parent's constructor sets fitted attributes and cannot be pickled.
        self.space = space
        self.degree = degree
        self.center_X = center_X
        self.max_iter = max_iter
        self.tol = tol

    def set(self, **kwargs: Any) -> "GeodesicPolynomialRegression":
        """Set ``max_iter`` or ``tol``, as on geomstats' estimators."""
        return self.set_params(**kwargs)

    def fit(
        self, X: Any, y: Any, weights: Any = None
    ) -> "GeodesicPolynomialRegression":
        """Find the anchor and coefficients.

        Parameters
        ----------
        X : array-like, shape=[n] or [n, m]
            Predictors.
        y : array-like, shape=[n, *space.shape]
            Points; raw coordinates for this package's shape spaces.
        weights : array-like, shape=[n]
        """
        geometry, values = geometry_of(self.space), check_predictors(X)
        weights = _check_weights(weights, len(values))
        observations = observe(geometry, y, n_rows=len(values), weights=weights)
        design = self._learn_terms(values, weights, column_names(X))
        points = observations.take()

        fit = fit_regressions(
            geometry, design[None], points[None], weights[None], self.max_iter, self.tol
        )

        scales = self._monomials.scales(self._spreads)
        self.intercept_ = fit.polynomial[0, 0]
        self.coef_ = geometry.scale(1 / scales, fit.polynomial[0, 1:])
        self.reference_, self._y_columns = observations.reference, column_names(y)
        self.error_ = float(weights @ fit.squared_dist[0])
        floor = weights.sum() * geometry.resolution(points) ** 2
        self.training_score_ = float(explained(self.error_, fit.total[0], floor))
        self.converged_, self.n_iter_ = bool(fit.converged[0]), fit.n_iter
        visits = Visits(
            pd.RangeIndex(1), np.zeros(len(values), dtype=int), values[:, 0]
        )
        suspects = screen(observations, visits, fit.squared_dist[0], "row {}".format)
        self.suspect_shapes_ = suspects[["problem"]]
        if not self.converged_:
            warnings.warn(
                f"The regression stopped short of its minimum after {fit.n_iter} steps. "
                "Raise max_iter, lower the degree, or keep center_X=True.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _learn_terms(self, values: Array, weights: Array, columns: Any) -> Array:
        """Choose the terms, check that the data determine them, and return them."""
        check_count("degree", self.degree, least=0)
        n_predictors, used = values.shape[1], values[weights > 0]
        counts = [len(np.unique(predictor)) for predictor in used.T]
        if n_predictors == 1 and counts[0] <= self.degree:
            raise ValueError(
                f"Degree {self.degree} needs {self.degree + 1} distinct times or values "
                f"of X, but there are {counts[0]}. Lower the degree."
            )
        groups = [index if count == 2 else None for index, count in enumerate(counts)]
        origin = np.average(values, axis=0, weights=weights) * bool(self.center_X)
        spreads = np.abs(used - origin).max(axis=0)
        spreads[spreads == 0] = 1
        monomials = Monomials.up_to(self.degree, groups)
        plain = ["x"] if n_predictors == 1 else [f"x{at}" for at in range(n_predictors)]
        names = monomials.names(plain if columns is None else list(map(str, columns)))
        if len(names) >= len(used):
            raise ValueError(
                f"Degree {self.degree} gives more terms than points: {len(names) + 1} "
                f"for {len(used)}. Lower the degree."
            )
        design = monomials((values - origin) / spreads)
        if (term := first_dependent(design[weights > 0])) is not None:
            raise ValueError(
                f"The term {names[term]!r} is collinear with the constant and the terms "
                "before it. Drop a predictor, lower the degree, or keep center_X=True."
            )
        self._monomials, self._spreads, self.term_names_ = monomials, spreads, names
        self._columns = columns
        self.mean_ = float(origin[0]) if n_predictors == 1 else origin
        return design

    def predict(self, X: Any) -> Array:
        """Return the fitted points, ``[n, *space.shape]``, at the given predictors."""
        check_is_fitted(self, "coef_")
        values = check_predictors(in_fitted_order(X, self._columns, "X"))
        if values.shape[1] != len(self._spreads):
            raise ValueError(
                f"X has {values.shape[1]} predictors, but the fit had {len(self._spreads)}."
            )
        polynomial = np.concatenate([self.intercept_[None], self.coef_])
        design = self._monomials(values - self.mean_)
        return geometry_of(self.space).evaluate(polynomial[None], design[None])[0]

    def score(self, X: Any, y: Any, weights: Any = None) -> float:
        """Return R² about the Fréchet mean of ``y`` (eq. 10 to 12)."""
        geometry, predicted = geometry_of(self.space), self.predict(X)
        y = in_fitted_order(y, self._y_columns, "y")
        seen = observe(geometry, y, reference=self.reference_, n_rows=len(predicted))
        return r_squared(
            geometry, seen.take(), predicted, _check_weights(weights, len(seen))
        )
