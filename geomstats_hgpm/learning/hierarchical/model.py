"""The hierarchical geodesic polynomial model of Han et al. (IPMI 2023).

A subject with covariates ``η`` is seen at time ``t`` as

``Y = Exp(Exp(f(η), Σ_p g_p(η) t^p), ε)``  (eq. 3),

where the anchor ``f`` is a geodesic polynomial in ``η`` about a base point ``β_0``, and
each ``g_p`` is a polynomial in ``η`` at ``β_0``, transported to ``f(η)``.
"""

import copy
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from geomstats.geometry.euclidean import Euclidean
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from geomstats_hgpm._checks import check_choice
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.observations import in_fitted_order, observe
from geomstats_hgpm.data.sample import Sample
from geomstats_hgpm.data.screening import screen, screen_newcomers
from geomstats_hgpm.data.subjects import subject_covariates
from geomstats_hgpm.data.visits import column, find_labels, read_times, read_visits
from geomstats_hgpm.design.extrapolation import warn_if_outside
from geomstats_hgpm.geometry.dispatch import geometry_of
from geomstats_hgpm.learning.hierarchical.design import CohortDesign
from geomstats_hgpm.learning.hierarchical.methods import solve
from geomstats_hgpm.learning.hierarchical.population import evaluate_rows
from geomstats_hgpm.learning.hierarchical.results import HierarchicalResults
from geomstats_hgpm.learning.hierarchical.subjects import Subjects
from geomstats_hgpm.learning.hierarchical.trajectories import Trajectories
from geomstats_hgpm.learning.hierarchical.two_stage import Solution
from geomstats_hgpm.learning.scoring import explained, total_squares


class HierarchicalGeodesicPolynomialModel(HierarchicalResults, BaseEstimator):
    """Trajectories of subjects on a manifold, and how covariates move them.

    Time and memory are linear in the subjects, the visits and the landmarks.

    Parameters
    ----------
    space : Manifold
        A geomstats space with ``exp``, ``log`` and ``parallel_transport``.
    degree : int
        Degree in time: of the polynomial, of a spline's pieces, or the number of
        harmonics of a periodic basis.
    covariates : sequence of str
        Columns of ``X`` that describe a subject. Text and categories become indicators.
    covariate_degree : int
        Degree in the covariates, with cross terms.
    subject, time : str
        Columns of ``X``.
    method : {"auto", "two-stage", "mixed"}
        "two-stage" is the paper's. "mixed" also takes sparse and staggered visits.
        "auto" is two-stage if all subjects are seen at the same times, so often that
        shrinking their fits would save under a tenth of the squared prediction error.
    time_origin : "mean" or float
        The time of the anchor. 0 gives the paper's equations literally.
    center_covariates : bool
        Whether ``β_0`` is at the subjects' mean covariates, or at zero as in the paper.
    time_basis : {"polynomial", "spline", "periodic"}
    period : float
        The length of a cycle, for a periodic basis or a periodic spline.
    include_size : bool
        Whether to model log centroid size too, and predict in the input's units.
    n_jobs : int
        Chunks of a large cohort to work on at once, through joblib.
    tangent_covariates : sequence of str
        Covariates of the change over time, if not those of the anchor.
    tangent_covariate_degree : int
        Their degree, if not that of the anchor.
    ordinal : dict
        For each graded covariate, a dict from grade to number, or its grades in order.
    covariate_visit : {None, "first", "last"}
        The visit that counts for a covariate that varies. With None that is an error.
    covariate_basis : {"polynomial", "spline", "kernel"}
        Splines and Gaussian kernels are additive over the covariates.
    n_time_knots, n_covariate_knots : int
        Knots of a spline, both ends included, or centres of kernels.
    transport : {"geodesic", "path"}
        Whether vectors go from ``β_0`` to ``f(η)`` along the geodesic, as in the paper,
        or along the fitted anchors of the straight segment from the origin to ``η``.

    Attributes
    ----------
    method_ : str
        The method that was used.
    reference_ : ndarray or None
        The shape that raw coordinates are aligned to.
    size_model_ : HierarchicalGeodesicPolynomialModel or None
        The same model of log centroid size.
    suspect_shapes_ : DataFrame
        Visits that look mirrored or out of correspondence.
    converged_ : bool
    n_iter_ : int

    Examples
    --------
    >>> from geomstats_hgpm import ProcrustesShapeSpace
    >>> from geomstats_hgpm.datasets import make_ventricles
    >>> cohort = make_ventricles(20, n_frames=40, n_landmarks=40, random_state=0)
    >>> model = HierarchicalGeodesicPolynomialModel(
    ...     ProcrustesShapeSpace(40, 3), degree=3, covariates=["TRS", "RVF"]
    ... ).fit(cohort.table, cohort.points)
    >>> model.method_, model.predict(cohort.table, level="population").shape
    ('two-stage', (800, 40, 3))
    """

    def __init__(
        self,
        space: Any,
        degree: int = 1,
        covariates: Sequence[Hashable] = (),
        covariate_degree: int = 1,
        subject: Hashable = "subject",
        time: Hashable = "time",
        method: str = "auto",
        time_origin: float | str = "mean",
        center_covariates: bool = True,
        time_basis: str = "polynomial",
        period: float | None = None,
        include_size: bool = False,
        n_jobs: int | None = None,
        *,
        tangent_covariates: Sequence[Hashable] | None = None,
        tangent_covariate_degree: int | None = None,
        ordinal: Mapping[Any, Any] | None = None,
        covariate_visit: str | None = None,
        covariate_basis: str = "polynomial",
        n_time_knots: int = 5,
        n_covariate_knots: int = 3,
        transport: str = "geodesic",
    ) -> None:
        self.space = space
        self.degree = degree
        self.covariates = covariates
        self.covariate_degree = covariate_degree
        self.subject = subject
        self.time = time
        self.method = method
        self.time_origin = time_origin
        self.center_covariates = center_covariates
        self.time_basis = time_basis
        self.period = period
        self.include_size = include_size
        self.n_jobs = n_jobs
        self.tangent_covariates = tangent_covariates
        self.tangent_covariate_degree = tangent_covariate_degree
        self.ordinal = ordinal
        self.covariate_visit = covariate_visit
        self.covariate_basis = covariate_basis
        self.n_time_knots = n_time_knots
        self.n_covariate_knots = n_covariate_knots
        self.transport = transport

    def fit(self, X: pd.DataFrame, y: Any) -> "HierarchicalGeodesicPolynomialModel":
        """Fit the subjects and the population.

        Parameters
        ----------
        X : DataFrame
            A row for each observation, with the subject, time and covariate columns.
        y : array-like, shape=[n, *space.shape]
            A point for each row; raw coordinates for this package's shape spaces. It
            may be memory-mapped, a Zarr array or a lazily read cohort.
        """
        self._fit(Sample.read(self, X, y))
        return self

    def _fit(self, sample: Sample) -> list[Solution]:
        """Fit, and return the full solutions: of the points, then of their sizes."""
        design = CohortDesign.learn(self, sample.visits.times, sample.covariates)
        profiles = design.profiles(sample.covariates)
        trajectories = sample.trajectories(design.time)

        self.method_, fit = solve(self.method, sample.visits, trajectories, profiles)

        self._design, self._y_columns = design, sample.columns
        self._population, self._variances = fit.population, fit.variances
        self._errors = np.r_[fit.squared_dist.sum(), fit.offset_errors]
        self._subjects = Subjects.of(
            sample, fit.polynomials, fit.squared_dist, fit.totals
        )
        self.covariates_ = sample.covariates
        self.reference_ = sample.observations.reference
        self.suspect_shapes_ = screen(
            sample.observations, sample.visits, fit.squared_dist
        )
        self.converged_, self.n_iter_ = fit.converged, fit.n_iter
        self._warn_unless(fit.converged)
        self.size_model_ = None
        if not self.include_size:
            return [fit]
        settings = {"space": Euclidean(1), "include_size": False}
        self.size_model_ = type(self)(**self.get_params(deep=False) | settings)
        return [fit, *self.size_model_._fit(sample.of_sizes())]

    def _warn_unless(self, converged: bool) -> None:
        if not converged:
            warnings.warn(
                f"The {self.method_} fit stopped short. Its polynomials may reach too far "
                "from the data: lower the degree, or keep the default origins.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def _polynomials_for(
        self, X: pd.DataFrame, level: str, warn: bool = False
    ) -> tuple[Array, Array]:
        """Return the polynomials that the rows follow, and which one each row does."""
        check_is_fitted(self, "method_")
        check_choice("level", level, ("subject", "population"))
        codes, known = np.full(len(X), -1), self._subjects.polynomials[:0]
        if level == "subject" and self.subject in X.columns:
            codes = find_labels(self.subjects_, column(X, self.subject, "subject"))
            used, codes[codes >= 0] = np.unique(codes[codes >= 0], return_inverse=True)
            known = self._subjects.polynomials[used]
        if not (unseen := codes < 0).any():
            return known, codes
        rows = X.reset_index(drop=True)[unseen]
        if self.covariate_visit and self.subject in X.columns:
            visits = read_visits(rows, self.subject, self.time)
            names = self._design.names
            covariates = subject_covariates(rows, visits, names, self.covariate_visit)
            places = visits.codes
        else:
            covariates, places = self._design.distinct(rows)
        codes[unseen] = len(known) + places
        profiles = self._design.profiles(covariates)
        if warn:
            encode = self._design.encode
            warn_if_outside(encode(self.covariates_), encode(covariates), covariates)
        polynomials = self._population.polynomials(geometry_of(self.space), profiles)
        return np.concatenate([known, polynomials]), codes

    def _evaluate(self, X: pd.DataFrame, level: str, warn: bool = False) -> Array:
        """Return points of the space, without their sizes."""
        times = read_times(X, self.time)
        polynomials, codes = self._polynomials_for(X, level, warn)
        return evaluate_rows(
            geometry_of(self.space), polynomials, codes, self._design.time(times)
        )

    def predict(self, X: pd.DataFrame, level: str = "subject") -> Array:
        """Return the fitted point of each row.

        Parameters
        ----------
        X : DataFrame
            With the time column, and the subject or the covariates.
        level : {"subject", "population"}
            A subject that the model has not seen gets the population's trajectory.

        Returns
        -------
        points : ndarray, shape=[n, *space.shape]
            Shapes are centred and aligned to ``reference_``. They have unit size, or
            with ``include_size`` their predicted size in the input's units.

        Warns
        -----
        ExtrapolationWarning
            If covariates lie outside the convex hull of the observed ones.
        """
        points = self._evaluate(X, level, warn=True)
        if self.size_model_ is not None:
            points *= np.exp(self.size_model_._evaluate(X, level))[..., None]
        return points

    def _measure(self, X: pd.DataFrame, y: Any, level: str) -> tuple[Array, Any]:
        """Return each row's squared distance to its prediction, and the checked points."""
        times = read_times(X, self.time)
        polynomials, codes = self._polynomials_for(X, level)
        geometry = geometry_of(self.space)
        describe: Callable[[int], str] = "row {}".format
        if self.subject in X.columns:
            describe = read_visits(X, self.subject, self.time).describe
        y = in_fitted_order(y, self._y_columns, "y")
        seen = observe(geometry, y, describe, self.reference_, len(X), self.n_jobs)
        # Many rows can follow one polynomial, so they are taken some at a time.
        pieces = pd.Series(codes).groupby(codes).cumcount().to_numpy() // 256
        owners, groups = np.unique(
            pieces * len(polynomials) + codes, return_inverse=True
        )
        trajectories = Trajectories.group(
            geometry, groups, times, self._design.time(times), seen.loader, self.n_jobs
        )
        return trajectories.squared_dist(polynomials[owners % len(polynomials)]), seen

    def distances(self, X: pd.DataFrame, y: Any, level: str = "subject") -> Array:
        """Return the geodesic distance from each point to its prediction, size aside."""
        return np.sqrt(self._measure(X, y, level)[0])

    def score(self, X: pd.DataFrame, y: Any, level: str = "subject") -> float:
        """Return R² about the Fréchet mean of ``y`` (eq. 10 to 12), size aside."""
        squared_dist, seen = self._measure(X, y, level)
        return float(explained(squared_dist.sum(), *total_squares(seen)))

    def personalize(
        self, X: pd.DataFrame, y: Any
    ) -> "HierarchicalGeodesicPolynomialModel":
        """Return a fitted copy that also knows these subjects.

        The population is unchanged. A subject that is already known is fitted afresh,
        from these rows alone. One visit is enough, with either method.
        """
        check_is_fitted(self, "method_")
        sample = Sample.read(self, X, y, is_new=True)
        screen_newcomers(sample.observations, sample.visits)
        return self._personalize(sample)

    def _personalize(self, sample: Sample) -> "HierarchicalGeodesicPolynomialModel":
        subjects, converged = Subjects.fit(
            sample,
            self._design,
            self._population,
            self._variances,
            own_fits=self.method_ == "two-stage",
        )
        self._warn_unless(converged)
        model = copy.copy(self)
        model._subjects = self._subjects.updated(subjects)
        if self.size_model_ is not None:
            model.size_model_ = self.size_model_._personalize(sample.of_sizes())
        return model

    def sample(self, X: pd.DataFrame, random_state: Any = None) -> Array:
        """Simulate a point for each row, drawing each subject anew from the population.

        Offsets and noise are normal and isotropic, with the fitted variances.
        """
        check_is_fitted(self, "method_")
        geometry, rng = geometry_of(self.space), np.random.default_rng(random_state)
        visits, base = read_visits(X, self.subject, self.time), self._population.base
        covariates = subject_covariates(
            X, visits, self._design.names, self.covariate_visit
        )
        rank = visits.rank_subjects(self._design.encode(covariates))
        row_rank = visits.rank_rows(rank)
        root, deviation = self._variances.root, np.sqrt(self._variances.noise)

        draws = geometry.random_tangent(base, (len(rank), len(root)), rng)[rank]
        offsets = np.einsum("pq,nq...->np...", root, draws)
        polynomials = self._population.polynomials(
            geometry, self._design.profiles(covariates), offsets
        )
        points = evaluate_rows(
            geometry, polynomials, visits.codes, self._design.time(visits.times)
        )
        noise = deviation * geometry.random_tangent(base, (len(X),), rng)[row_rank]
        points = geometry.exp(
            geometry.parallel_transport(noise, base, end_point=points), points
        )
        if self.size_model_ is not None:
            points *= np.exp(self.size_model_.sample(X, rng))[..., None]
        return points
