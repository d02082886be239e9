"""Geodesic polynomial regression.

The model is ``y = Exp(a, Σ_p b_p φ_p(x))``, where the ``φ_p`` are the monomials of
the predictors, or splines or harmonics of one. The fit minimises the sum of squared
geodesic distances (eq. 1, 2, 4 and 5 of Han et al., IPMI 2023).
"""

import warnings
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from geomstats.geometry.manifold import Manifold
from geomstats.learning.geodesic_regression import GeodesicRegression
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from geomstats_hgpm._checks import check_choice, check_count
from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.observations import (
    check_row_order,
    column_names,
    in_fitted_order,
    observe,
)
from geomstats_hgpm.data.screening import screen
from geomstats_hgpm.data.visits import Visits
from geomstats_hgpm.design.bases import Harmonics, Monomials, Splines, first_dependent
from geomstats_hgpm.design.time import TimeDesign
from geomstats_hgpm.geometry.dispatch import geometry_of
from geomstats_hgpm.geometry.operations import Geometry
from geomstats_hgpm.learning.scoring import explained, r_squared
from geomstats_hgpm.numerics.least_squares import (
    MAX_ITER,
    TOLERANCE,
    Regressions,
    fit_mean,
    fit_regressions,
)
from geomstats_hgpm.numerics.robust import LOSSES, minimize_huber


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


@saved_as("predictor design")
@dataclass(frozen=True)
class PredictorDesign:
    """A basis in the predictors, standardised about their origin."""

    origin: Array
    spreads: Array
    basis: Monomials | Splines | Harmonics
    columns: list[Any] | None = None

    @property
    def names(self) -> list[str]:
        """The names of the terms."""
        count = len(self.spreads)
        plain = ["x"] if count == 1 else [f"x{at}" for at in range(count)]
        return self.basis.names(list(map(str, self.columns or plain)))

    @property
    def scales(self) -> Array:
        """The user's terms are this design's times these."""
        if isinstance(self.basis, Monomials):
            return self.basis.scales(self.spreads)
        return np.ones(len(self.names))

    def transform(self, X: Any) -> Array:
        """Return the terms of each row."""
        values = check_predictors(in_fitted_order(X, self.columns, "X"))
        if values.shape[1] != len(self.spreads):
            raise ValueError(
                f"X has {values.shape[1]} predictors, but the fit had {len(self.spreads)}."
            )
        return self.basis((values - self.origin) / self.spreads)


@saved_as("regression fit")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RegressionFit:
    """All that the regression learned."""

    space: Manifold
    design: PredictorDesign
    intercept: Array
    coef: Array
    """In the predictors' own units."""
    reference: Array
    y_columns: list[Any] | None
    error: float
    r_squared: float
    suspects: pd.DataFrame
    converged: bool
    n_iter: int


def _view(name: str) -> Any:
    return property(attrgetter(f"fit_.{name}"))


@saved_as("GeodesicPolynomialRegression")
class GeodesicPolynomialRegression(GeodesicRegression):
    """Least-squares regression of points of a manifold on a polynomial.

    The fit is deterministic and needs no automatic differentiation. A step costs
    O(n × n_terms × dim), with ``dim`` at most ``n`` on spheres and shape spaces.

    Parameters
    ----------
    space : Manifold
        A geomstats space with ``exp`` and ``log``.
    degree : int
        Degree of the polynomial. 1 is geodesic regression, and 0 the Fréchet mean.
        For the other bases, the splines' degree or the number of harmonics.
    center_X : bool
        Whether the anchor lies at the weighted mean of the predictors, or at zero.
    max_iter : int
        Most steps to take.
    tol : float
        Stop when a step would lower the cost by less than this fraction.
    time_basis : {"polynomial", "spline", "periodic"}
        The terms ``φ_p``. The last two take one predictor.
    period : float
        The length of a cycle, in the predictor's unit, for the periodic basis or for
        splines that repeat.
    n_time_knots : int
        The splines' knots, both ends included.
    loss : {"squared", "huber"}
        Huber's loss grows linearly beyond a radius that follows from the median
        distance, so that far points count for less. ``error_`` and R² still measure
        squared distances.

    Attributes
    ----------
    fit_ : RegressionFit
        All that was learned. The other attributes are views of it.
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
        The weighted sum of squared distances to the fit.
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

    intercept_, coef_ = _view("intercept"), _view("coef")
    term_names_, reference_ = _view("design.names"), _view("reference")
    error_, training_score_ = _view("error"), _view("r_squared")
    converged_, n_iter_ = _view("converged"), _view("n_iter")
    suspect_shapes_ = _view("suspects")
    mean_ = property(lambda self: self.fit_.design.origin.squeeze()[()])

    def __init__(
        self,
        space: Manifold,
        degree: int = 1,
        center_X: bool = True,
        max_iter: int = MAX_ITER,
        tol: float = TOLERANCE,
        time_basis: str = "polynomial",
        period: float | None = None,
        n_time_knots: int = 5,
        loss: str = "squared",
    ) -> None:
        # The parent's constructor sets fitted attributes and cannot be pickled.
        self.space = space
        self.degree = degree
        self.center_X = center_X
        self.max_iter = max_iter
        self.tol = tol
        self.time_basis = time_basis
        self.period = period
        self.n_time_knots = n_time_knots
        self.loss = loss

    def set(self, **kwargs: Any) -> "GeodesicPolynomialRegression":
        """Set ``max_iter`` or ``tol``, as on geomstats' estimators.

        Parameters
        ----------
        **kwargs
            Parameters of the estimator.

        Returns
        -------
        self : GeodesicPolynomialRegression
        """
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

        Returns
        -------
        self : GeodesicPolynomialRegression
        """
        check_choice("loss", self.loss, LOSSES)
        geometry, values = geometry_of(self.space), check_predictors(X)
        check_row_order(X, y)
        weights = _check_weights(weights, len(values))
        observations = observe(geometry, y, n_rows=len(values), weights=weights)
        design = self._learn_terms(values, weights, column_names(X))
        terms = design.transform(values)
        points = observations.take()

        fit = self._minimize(geometry, terms, points, weights)

        error = float(weights @ fit.squared_dist[0])
        floor = weights.sum() * geometry.resolution(points) ** 2
        visits = Visits(
            pd.RangeIndex(1), np.zeros(len(values), dtype=int), values[:, 0]
        )
        suspects = screen(observations, visits, fit.squared_dist[0], "row {}".format)
        self.fit_ = RegressionFit(
            space=self.space,
            design=design,
            intercept=fit.polynomial[0, 0],
            coef=geometry.scale(1 / design.scales, fit.polynomial[0, 1:]),
            reference=observations.reference,
            y_columns=column_names(y),
            error=error,
            r_squared=float(explained(error, fit.total[0], floor)),
            suspects=suspects[["problem"]],
            converged=bool(fit.converged[0]),
            n_iter=fit.n_iter,
        )
        if not self.converged_:
            warnings.warn(
                f"The regression stopped short of its minimum after {fit.n_iter} steps. "
                "Raise max_iter, lower the degree, or keep center_X=True.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _minimize(
        self, geometry: Geometry, terms: Array, points: Array, weights: Array
    ) -> Regressions:
        """Minimise the loss, in the span of the points."""
        span, used = geometry.span(points[None]), weights > 0

        def solve(shares: Array) -> tuple[Regressions, Array]:
            reweighted = weights.copy()
            reweighted[used] *= shares
            fit = fit_regressions(
                span.geometry,
                terms[None],
                span.points,
                reweighted[None],
                self.max_iter,
                self.tol,
            )
            return fit, fit.squared_dist[0, used]

        if self.loss == "squared":
            fit, _ = solve(np.ones(used.sum()))
        else:
            found = minimize_huber(solve, used.sum(), geometry.observed_dim)
            fit = replace(
                found.fit,
                total=fit_mean(span.geometry, span.points[0], weights).total,
                converged=found.fit.converged & found.converged,
            )
        return replace(fit, polynomial=span.lift(fit.polynomial))

    def _learn_terms(
        self, values: Array, weights: Array, columns: Any
    ) -> PredictorDesign:
        """Choose the terms, and check that the data determine them."""
        check_choice(
            "time_basis", self.time_basis, ("polynomial", "spline", "periodic")
        )
        origin = np.average(values, axis=0, weights=weights) * bool(self.center_X)
        if self.time_basis != "polynomial" or self.period is not None:
            return self._learn_curve(values[weights > 0], origin, columns)
        check_count("degree", self.degree, least=0)
        n_predictors, used = values.shape[1], values[weights > 0]
        counts = [len(np.unique(predictor)) for predictor in used.T]
        if n_predictors == 1 and counts[0] <= self.degree:
            raise ValueError(
                f"Degree {self.degree} needs {self.degree + 1} distinct times or values "
                f"of X, but there are {counts[0]}. Lower the degree."
            )
        groups = [index if count == 2 else None for index, count in enumerate(counts)]
        spreads = np.abs(used - origin).max(axis=0)
        spreads[spreads == 0] = 1
        monomials = Monomials.up_to(self.degree, groups)
        design = PredictorDesign(origin, spreads, monomials, columns)
        names = design.names
        if len(names) >= len(used):
            raise ValueError(
                f"Degree {self.degree} gives more terms than points: {len(names) + 1} "
                f"for {len(used)}. Lower the degree."
            )
        if (term := first_dependent(design.transform(used))) is not None:
            raise ValueError(
                f"The term {names[term]!r} is collinear with the constant and the terms "
                "before it. Drop a predictor, lower the degree, or keep center_X=True."
            )
        return design

    def _learn_curve(
        self, values: Array, origin: Array, columns: Any
    ) -> PredictorDesign:
        """Choose splines or harmonics, as the cohort models do for time."""
        if values.shape[1] != 1:
            raise ValueError(
                f"Splines and periodic terms take one predictor, but X has "
                f"{values.shape[1]}. Use time_basis='polynomial', with no period."
            )
        time = TimeDesign.learn(
            values[:, 0],
            self.time_basis,
            self.degree,
            float(origin[0]),
            self.period,
            self.n_time_knots,
        )
        return PredictorDesign(origin, np.array([time.spread]), time.basis, columns)

    def predict(self, X: Any) -> Array:
        """Evaluate the fitted curve.

        Parameters
        ----------
        X : array-like, shape=[n] or [n, m]

        Returns
        -------
        points : ndarray, shape=[n, *space.shape]
        """
        check_is_fitted(self)
        design = self.fit_.design
        terms = design.transform(X) * design.scales
        polynomial = np.concatenate([self.intercept_[None], self.coef_])
        return geometry_of(self.space).evaluate(polynomial[None], terms[None])[0]

    def score(self, X: Any, y: Any, weights: Any = None) -> float:
        """Compute R² about the Fréchet mean of ``y`` (eq. 10 to 12).

        Parameters
        ----------
        X, y, weights
            As for `fit`.

        Returns
        -------
        r_squared : float
        """
        geometry, predicted = geometry_of(self.space), self.predict(X)
        check_row_order(X, y)
        y = in_fitted_order(y, self.fit_.y_columns, "y")
        seen = observe(geometry, y, reference=self.reference_, n_rows=len(predicted))
        return r_squared(
            geometry, seen.take(), predicted, _check_weights(weights, len(seen))
        )
