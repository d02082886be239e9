"""The mixed-effects model with time reparametrisation.

    y_ij = Exp(γ(u_ij), P w_i) + noise,    u_ij = t0 + α_i (t_ij − t0 − τ_i),

where γ is the geodesic through p0 at t0 with velocity v0, τ_i and log α_i are normal,
and the space shift w_i, orthogonal to v0, is carried along γ by parallel transport P.

References
----------
Schiratti, Allassonnière, Routier, Colliot and Durrleman. A Mixed-Effects Model with
Time Reparametrization for Longitudinal Univariate Manifold-Valued Data. IPMI 2015.
"""

import copy
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from geomstats_hgpm._checks import check_choice
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.subjects import subject_covariates
from geomstats_hgpm.data.visits import Visits, find_labels, read_times, read_visits
from geomstats_hgpm.design.covariates import CovariateDesign, check_ordinal
from geomstats_hgpm.geometry.charts import holds_scores
from geomstats_hgpm.learning.time_shift import summary as report
from geomstats_hgpm.learning.time_shift.checks import (
    check_design,
    check_nested,
    count_parameters,
    restart,
    warn_of_stop,
)
from geomstats_hgpm.learning.time_shift.fitting import Search
from geomstats_hgpm.learning.time_shift.parameters import Panel, progress
from geomstats_hgpm.learning.time_shift.points import PointCurves
from geomstats_hgpm.learning.time_shift.posterior import prior
from geomstats_hgpm.learning.time_shift.results import (
    Fit,
    Forecast,
    LikelihoodRatio,
    Request,
    Subjects,
    tail_probabilities,
)
from geomstats_hgpm.learning.time_shift.scores import ScoreCurves
from geomstats_hgpm.summary import Summary


class TimeShiftModel(BaseEstimator):
    """Subjects who follow one geodesic, each with their own onset and pace.

    The fit is by deterministic maximum marginal likelihood.

    Parameters
    ----------
    space : Manifold
        `LogisticSpace` gives logistic curves, `Euclidean` straight lines and
        `PositiveReals` exponential curves. On these spaces of scores, each score has
        its own noise and may be missing. On any other the noise is isotropic.
    covariates : sequence of str
        Columns of `X` that act on onset and on pace.
    n_sources : int
        Number of modes of the space shifts.
    p0 : float or array-like, optional
        Fixes the point at t0, so that onset is the time of reaching it.
    subject, time : str
        Columns of `X`.
    ordinal : dict, optional
        For each graded covariate, its grades in order, or a number for each.
    covariate_visit : {None, "first", "last"}
        The visit whose covariates count. With None, all must agree.
    tol : float
        The fit stops when a Newton step promises fewer nats than this.
    max_iter : int

    Attributes
    ----------
    p0_, t0_, v0_ : float or array
        The geodesic of a subject with mean covariates, in the data's units.
    time_shift_std_, log_acceleration_std_, noise_std_ : float or array
    modes_ : array, shape=[n_sources, *space.shape]
        Orthonormal directions of the space shifts at `p0_`, by falling `source_std_`.
    source_std_ : array, shape=[n_sources]
    score_names_ : tuple of str
        The columns of `y`, or their positions. Empty unless the points are scores.
    estimates_ : DataFrame
        Every estimate by name, with its standard error and 95% interval.
    random_effects_ : DataFrame
        Each subject's posterior means and standard deviations.
    log_likelihood_, aic_, bic_ : float
        From the marginal density of `y` in its own units.
    quadrature_error_ : float
        Sum over the subjects of the change in log-likelihood at the last refinement.
    boundary_ : tuple of str
        The parameters that ended at zero or on a limit.
    identified_ : bool
        Whether the data tell where on the curve `p0_` and `t0_` lie.
    suspect_shapes_ : DataFrame
        Raw shapes that look mirrored or out of correspondence.
    converged_ : bool
    n_iter_, n_parameters_ : int

    Examples
    --------
    >>> from geomstats_hgpm.geometry.logistic import LogisticSpace
    >>> rng = np.random.default_rng(0)
    >>> subject, time = np.arange(500) // 5, 66 + np.arange(500) % 5 * 2
    >>> onset, pace = rng.normal([70, 0], [3, 0.4], (100, 2))[subject].T
    >>> y = rng.normal(30 / (1 + np.exp(0.3 * np.exp(pace) * (time - onset))))
    >>> X = pd.DataFrame({"subject": subject, "time": time})
    >>> model = TimeShiftModel(LogisticSpace(low=0, high=30), p0=15).fit(X, y)
    >>> round(model.t0_), round(model.time_shift_std_), round(model.noise_std_)
    (70, 3, 1)
    """

    def __init__(
        self,
        space: Any,
        covariates: Sequence[Hashable] = (),
        n_sources: int = 0,
        p0: Any = None,
        subject: Hashable = "subject",
        time: Hashable = "time",
        ordinal: Mapping[Any, Any] | None = None,
        covariate_visit: str | None = None,
        tol: float = 1e-4,
        max_iter: int = 200,
    ) -> None:
        self.space = space
        self.covariates = covariates
        self.n_sources = n_sources
        self.p0 = p0
        self.subject = subject
        self.time = time
        self.ordinal = ordinal
        self.covariate_visit = covariate_visit
        self.tol = tol
        self.max_iter = max_iter

    def fit(
        self, X: pd.DataFrame, y: Any, start: "TimeShiftModel | None" = None
    ) -> "TimeShiftModel":
        """Estimate the population, and each subject's posterior.

        Parameters
        ----------
        X : DataFrame
            A row for each visit, with the subject, time and covariate columns.
        y : array-like, shape=[n, *space.shape], or shape=[n] for one score
        start : TimeShiftModel, optional
            A fitted model to start from, with the same space, `n_sources` and `p0`.
        """
        visits = read_visits(X, self.subject, self.time)
        check_design(self, visits)
        check_ordinal(self.ordinal, X)
        frame = subject_covariates(X, visits, self.covariates, self.covariate_visit)
        design = CovariateDesign.learn(frame, ordinal=self.ordinal)
        request = self._request(visits, design.transform(frame) * design.scales)
        if start is not None:
            request = replace(request, start=restart(self, start, design.names))
        family = ScoreCurves if holds_scores(self.space) else PointCurves
        self._keep(family.fit(self.space, y, request), design, visits)
        if not self.converged_:
            warn_of_stop(
                f"The fit stopped after {self.n_iter_} steps, short of a maximum. "
                "Check that the data change over time, and try fixing p0, fewer "
                "sources or a larger max_iter."
            )
        return self

    def _request(self, visits: Visits, terms: Array) -> Request:
        unread = np.empty((len(visits.times), 0))
        panel = Panel(visits.codes, visits.times, unread, terms)
        search = Search(self.tol, self.max_iter, self.p0 is not None)
        return Request(panel, visits, self.n_sources, self.p0, search)

    def _keep(self, fit: Fit, design: CovariateDesign, visits: Visits) -> None:
        self._curves, self._optimum, self._design = fit.curves, fit.optimum, design
        self._know(Subjects(visits.labels, fit.panel, fit.posterior))
        n_subjects = int(np.count_nonzero(self._subjects.n_visits))
        self._cohort = report.Cohort(
            n_subjects,
            int(self._subjects.n_visits.sum()),
            float(visits.times.std()),
            fit.checksum,
        )
        params, found = fit.optimum.params, fit.curves.describe(self.space)
        self.p0_, self.v0_, self.t0_ = found["p0"], found["v0"], float(params.onset[0])
        self.time_shift_std_ = float(params.onset[-1])
        self.log_acceleration_std_ = float(params.pace[-1])
        self.noise_std_ = found["noise_std"]
        self.modes_, self.source_std_ = found["modes"], found["source_std"]
        self.score_names_ = found["score_names"]
        self.estimates_ = self._estimates(0.95)

        self.n_parameters_ = count_parameters(self, fit.curves)
        self.log_likelihood_ = float(fit.posterior.log_likelihood.sum())
        deviance = -2 * self.log_likelihood_
        self.aic_ = deviance + 2 * self.n_parameters_
        self.bic_ = deviance + float(np.log(n_subjects)) * self.n_parameters_
        self.quadrature_error_ = float(fit.posterior.error.sum())
        self.boundary_ = report.boundary_names(fit.curves, fit.optimum)
        self.identified_ = self.p0 is not None or report.is_identified(
            fit.optimum, self._cohort
        )
        self.suspect_shapes_ = fit.suspects
        self.converged_, self.n_iter_ = fit.optimum.converged, fit.optimum.n_iter

    def _know(self, subjects: Subjects) -> None:
        self._subjects = subjects
        self.random_effects_ = subjects.to_frame(self._curves.params)

    def personalize(self, X: pd.DataFrame, y: Any) -> "TimeShiftModel":
        """Return a copy that also knows these subjects; the population is unchanged.

        A subject already known is replaced, so give all of that subject's visits.
        """
        check_is_fitted(self)
        visits = read_visits(X, self.subject, self.time)
        request = self._request(visits, self._terms(X, visits))
        *found, converged = self._curves.infer(self.space, y, request)
        if not converged:
            warn_of_stop(
                "Some subjects lie too far from the population for their posteriors "
                "to settle. Check their points, or raise max_iter."
            )
        model = copy.copy(self)
        model._know(self._subjects.updated(Subjects(visits.labels, *found)))
        return model

    def predict(self, X: pd.DataFrame, level: str = "subject") -> Array:
        """Return a point for each row.

        Parameters
        ----------
        X : DataFrame
            Known subjects need no covariates, and the population no subject column.
        level : {"subject", "population"}
            Each subject's posterior mean, or the geodesic for their covariates. A
            subject that the model has not seen gets the latter.
        """
        subjects, codes, times, is_new = self._look_up(X, level)
        sources = np.zeros((len(times), len(self.source_std_)))
        points = self._curves.points(
            self.space, self._typical(subjects, codes, times), sources
        )
        if (known := ~is_new).any():
            points[known] = self._curves.expected(
                self.space, subjects, codes[known], times[known]
            )
        return points

    def forecast(
        self, X: pd.DataFrame, confidence: float = 0.95, level: str = "subject"
    ) -> Forecast:
        """Return `predict` with the intervals in which new observations will fall.

        They hold the noise and the doubt about the subject, not that about the
        population. For an unseen subject they span the population.
        """
        subjects, codes, times, is_new = self._look_up(X, level)
        tails = tail_probabilities(confidence)
        forecast = Forecast(
            *self._curves.forecast(self.space, subjects, codes, times, tails)
        )
        return (
            replace(forecast, mean=self.predict(X, level)) if is_new.any() else forecast
        )

    def reparametrized_time(self, X: pd.DataFrame) -> Array:
        """Return each row's posterior mean of t0 + α (t − t0 − τ)."""
        subjects, codes, times, is_new = self._look_up(X, "subject")
        elapsed = subjects.posterior.progress(self._curves.params, codes, times)
        return self.t0_ + np.where(
            is_new, self._typical(subjects, codes, times), elapsed
        )

    def time_to_reach(
        self,
        value: Any,
        score: int | str | None = None,
        confidence: float = 0.95,
        subjects: Sequence[Hashable] | None = None,
    ) -> pd.DataFrame:
        """Return when each subject's curve has a value: the median and an interval.

        Parameters
        ----------
        value : float, or a point of a curved space
            A subject reaches a point on drawing level with it along the geodesic.
        score : int or str, optional
            Which of several scores, by position or by its column in `y`.
        confidence : float
        subjects : sequence, optional
            By default, all that the model knows.
        """
        check_is_fitted(self)
        known = self._subjects if subjects is None else self._subjects.named(subjects)
        probabilities = (0.5, *tail_probabilities(confidence))
        times = self._curves.arrival(
            self.space, known.panel, value, score, probabilities
        )
        return pd.DataFrame(times, known.labels, ["time", "lower", "upper"])

    def curve(self, times: Array, sources: Array = None) -> Array:
        """Return Exp(γ(u), P w) at reparametrised times u: by default the geodesic.

        Parameters
        ----------
        times : array-like, shape=[n]
        sources : array-like, shape=[n_sources] or [n, n_sources], optional
            The space shift, in standard deviations along each mode.
        """
        check_is_fitted(self)
        elapsed = np.ravel(times).astype(float) - self.t0_
        shape = len(elapsed), len(self.source_std_)
        sources = np.broadcast_to(0.0 if sources is None else sources, shape)
        return self._curves.points(self.space, elapsed, sources)

    def sample(self, X: pd.DataFrame, random_state: Any = None) -> Array:
        """Simulate the visits of `X`, drawing each subject anew from the population."""
        check_is_fitted(self)
        rng = np.random.default_rng(random_state)
        visits = read_visits(X, self.subject, self.time)
        terms = self._terms(X, visits)
        rank = visits.rank_subjects(terms / self._design.scales)
        latent = rng.standard_normal((len(rank), 2 + len(self.source_std_)))[rank]
        latent, terms = latent[visits.codes], terms[visits.codes]
        elapsed = progress(self._curves.params, terms, latent.T, visits.times)
        points = self._curves.points(self.space, elapsed, latent[:, 2:])
        rows = visits.rank_rows(rank)
        return self._curves.add_noise(self.space, points[rows.argsort()], rng)[rows]

    def score(self, X: pd.DataFrame, y: Any) -> float:
        """Return the R² of `predict` about the Fréchet mean.

        Scores are compared on the scale of their noise, the observed one, since a score
        on its bound is infinitely far away in the logistic metric.
        """
        predicted = self.predict(X)
        describe = read_visits(X, self.subject, self.time).describe
        return self._curves.r_squared(self.space, y, describe, predicted)

    def summary(self, confidence: float = 0.95) -> Summary:
        """Return the estimates with their uncertainty, and notes on the fit."""
        check_is_fitted(self)
        estimates = self._estimates(confidence)
        tables = {f"Estimates, with {100 * confidence:g}% intervals": estimates}
        if terms := self._design.names:
            effects = report.effects_table(estimates, terms)
            tables["Effect of one more unit of each covariate"] = effects
        facts = {
            "Space": type(self.space).__name__,
            "Subjects": self._cohort.n_subjects,
            "Visits": self._cohort.n_visits,
            "Sources": len(self.source_std_),
            "Parameters": self.n_parameters_,
            "Log-likelihood": f"{self.log_likelihood_:.2f}",
            "AIC": f"{self.aic_:.2f}",
            "BIC": f"{self.bic_:.2f}",
            "Converged": self.converged_,
            "Steps": self.n_iter_,
        }
        error = self.quadrature_error_ / self._cohort.n_subjects
        notes = report.notes(self._optimum, self.boundary_, self.identified_, error)
        return Summary("Time-shift model", facts, tables, notes)

    def likelihood_ratio_test(self, reduced: "TimeShiftModel") -> LikelihoodRatio:
        """Test against a fit of the same data with fewer covariates or p0 fixed."""
        check_nested(self, reduced)
        statistic = max(2 * (self.log_likelihood_ - reduced.log_likelihood_), 0.0)
        freedom = self.n_parameters_ - reduced.n_parameters_
        return LikelihoodRatio(statistic, freedom, float(chdtrc(freedom, statistic)))

    def _estimates(self, confidence: float) -> pd.DataFrame:
        return report.estimates_table(
            self.space, self._curves, self._optimum, self._design.names, confidence
        )

    def _terms(self, X: pd.DataFrame, visits: Visits) -> Array:
        frame = subject_covariates(X, visits, self.covariates, self.covariate_visit)
        return self._design.transform(frame) * self._design.scales

    def _typical(self, subjects: Subjects, codes: Array, times: Array) -> Array:
        """Return the progress with no random effects."""
        terms = subjects.panel.covariates[codes]
        return progress(self._curves.params, terms, np.zeros(2), times)

    def _look_up(
        self, X: pd.DataFrame, level: str
    ) -> tuple[Subjects, Array, Array, Array]:
        """Return the subjects, and each row's code, time and whether it is new."""
        check_is_fitted(self)
        check_choice("level", level, ("subject", "population"))
        times, known = read_times(X, self.time), self._subjects
        codes = np.full(len(times), -1)
        if level == "subject" and self.subject in X.columns:
            visits = read_visits(X, self.subject, self.time)
            codes = find_labels(known.labels, visits.labels)[visits.codes]
        if not (is_new := codes < 0).any():
            return known, codes, times, is_new
        rows = X[is_new]
        if self.covariate_visit is not None and self.subject in X.columns:
            visits = read_visits(rows, self.subject, self.time)
            terms = self._terms(rows, visits)[visits.codes]
        else:
            terms = self._design.transform(rows) * self._design.scales
        terms, kinds = np.unique(terms, axis=0, return_inverse=True)
        codes[is_new] = len(known.labels) + kinds.ravel()
        strangers = prior(self._curves.params, terms, len(self.source_std_))
        return known.extended(*strangers), codes, times, is_new
