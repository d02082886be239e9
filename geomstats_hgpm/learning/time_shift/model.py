"""The mixed-effects model with time reparametrisation.

    y_ij = Exp(γ(u_ij), P w_i) + noise,    u_ij = t0 + α_i (t_ij − t0 − τ_i),

where γ is the geodesic through p0 at t0 with velocity v0, τ_i and log α_i are normal,
and the space shift w_i, orthogonal to v0, is carried along γ by parallel transport P.

References
----------
Schiratti, Allassonnière, Routier, Colliot and Durrleman. A Mixed-Effects Model with
Time Reparametrization for Longitudinal Univariate Manifold-Valued Data. IPMI 2015.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from geomstats.geometry.manifold import Manifold
from scipy.special import chdtrc

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.columns import Columns
from geomstats_hgpm.data.observations import Observations
from geomstats_hgpm.data.scores import observe_scores
from geomstats_hgpm.data.screening import screen
from geomstats_hgpm.data.subjects import as_names
from geomstats_hgpm.data.visits import Visits
from geomstats_hgpm.design.covariates import CovariateDesign
from geomstats_hgpm.geometry.charts import holds_scores
from geomstats_hgpm.learning.cohort_model import CohortModel
from geomstats_hgpm.learning.time_shift import summary as report
from geomstats_hgpm.learning.time_shift.attributes import TimeShiftResults
from geomstats_hgpm.learning.time_shift.checks import check_design, warn_of_stop
from geomstats_hgpm.learning.time_shift.fit import TimeShiftFit, panel_of
from geomstats_hgpm.learning.time_shift.fitting import Search
from geomstats_hgpm.learning.time_shift.points import PointCurves
from geomstats_hgpm.learning.time_shift.results import (
    Forecast,
    LikelihoodRatio,
    Request,
    SubjectPosteriors,
    tail_probabilities,
)
from geomstats_hgpm.learning.time_shift.scores import ScoreCurves
from geomstats_hgpm.summary import Summary


@saved_as("TimeShiftModel")
class TimeShiftModel(TimeShiftResults, CohortModel[TimeShiftFit]):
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
    n_sources : int or "auto"
        Number of modes of the space shifts. "auto" is 2, or as many as the data allow.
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
    fit_ : TimeShiftFit
        All that was learned. The other attributes are views of it.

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
        space: Manifold,
        covariates: Sequence[Hashable] = (),
        n_sources: int | str = 0,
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

    @property
    def columns(self) -> Columns:
        """The columns of ``X`` that the parameters name."""
        names = tuple(as_names(self.covariates))
        return Columns(self.subject, self.time, names, self.covariate_visit)

    def _search(self) -> Search:
        return Search(self.tol, self.max_iter, self.p0 is not None)

    def _check_design(self, visits: Visits, covariates: pd.DataFrame) -> None:
        check_design(self.space, visits, self.n_sources, self._search())
        CovariateDesign.learn(covariates, ordinal=self.ordinal)

    def _observe(
        self, y: Any, describe: Callable[[int], str], n_rows: int
    ) -> Observations:
        if holds_scores(self.space):
            return observe_scores(self.space, y, describe, n_rows)
        return super()._observe(y, describe, n_rows)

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
        sample = self.read(X, y)
        visits, search = sample.visits, self._search()
        n_sources = check_design(self.space, visits, self.n_sources, search)
        design = CovariateDesign.learn(sample.covariates, ordinal=self.ordinal)
        panel = panel_of(visits, design, sample.covariates)
        request = Request(panel, visits, n_sources, self.p0, search)
        if start is not None:
            curves = start._fitted().as_start(
                self.space, n_sources, self.p0, design.names
            )
            request = replace(request, start=curves)
        family = ScoreCurves if holds_scores(self.space) else PointCurves
        found = family.fit(self.space, y, sample.observations, request)
        subjects = SubjectPosteriors(visits.labels, found.panel, found.posterior)
        self.fit_ = TimeShiftFit(
            space=self.space,
            columns=self.columns,
            reference=getattr(found.curves, "reference", None),
            subjects=subjects,
            n_subjects=int(np.count_nonzero(subjects.n_visits)),
            n_visits=int(subjects.n_visits.sum()),
            suspects=screen(sample.observations, visits),
            converged=found.optimum.converged,
            n_iter=found.optimum.n_iter,
            design=design,
            curves=found.curves,
            optimum=found.optimum,
            search=search,
            fixed_p0=self.p0,
            log_likelihood=float(found.posterior.log_likelihood.sum()),
            quadrature_error=float(found.posterior.error.sum()),
            time_std=float(visits.times.std()),
            checksum=found.checksum,
        )
        if not self.converged_:
            warn_of_stop(
                f"The fit stopped after {self.n_iter_} steps, short of a maximum. "
                "Check that the data change over time, and try fixing p0, fewer "
                "sources or a larger max_iter."
            )
        return self

    def forecast(
        self, X: pd.DataFrame, confidence: float = 0.95, level: str = "subject"
    ) -> Forecast:
        """Return `predict` with the intervals in which new observations will fall.

        They hold the noise and the doubt about the subject, not that about the
        population. For an unseen subject they span the population.
        """
        subjects, codes, times, is_new = self._fitted().posteriors(X, level)
        tails = tail_probabilities(confidence)
        forecast = Forecast(
            *self.fit_.curves.forecast(self.space, subjects, codes, times, tails)
        )
        return (
            replace(forecast, mean=self.predict(X, level)) if is_new.any() else forecast
        )

    def reparametrized_time(self, X: pd.DataFrame) -> Array:
        """Return each row's posterior mean of t0 + α (t − t0 − τ)."""
        subjects, codes, times, is_new = self._fitted().posteriors(X, "subject")
        elapsed = subjects.posterior.progress(self.fit_.curves.params, codes, times)
        return self.t0_ + np.where(
            is_new, self.fit_.typical_progress(subjects, codes, times), elapsed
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
        known = self._fitted().subjects
        known = known if subjects is None else known.named(subjects)
        probabilities = (0.5, *tail_probabilities(confidence))
        times = self.fit_.curves.arrival(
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
        elapsed = np.ravel(times).astype(float) - self._fitted().optimum.params.onset[0]
        shape = len(elapsed), len(self.source_std_)
        sources = np.broadcast_to(0.0 if sources is None else sources, shape)
        return self.fit_.curves.points(self.space, elapsed, sources)

    def score(self, X: pd.DataFrame, y: Any) -> float:
        """Return the R² of `predict` about the Fréchet mean.

        Scores are compared on the scale of their noise, the observed one, since a score
        on its bound is infinitely far away in the logistic metric.
        """
        predicted = self.predict(X)
        return self.fit_.curves.r_squared(
            self.space, self.fit_.observe(X, y), predicted
        )

    def summary(self, confidence: float = 0.95) -> Summary:
        """Return the estimates with their uncertainty, and notes on the fit."""
        estimates = self._fitted().estimates(confidence)
        tables = {f"Estimates, with {100 * confidence:g}% intervals": estimates}
        if terms := self.fit_.design.names:
            effects = report.effects_table(estimates, terms)
            tables["Effect of one more unit of each covariate"] = effects
        facts = {
            "Space": type(self.space).__name__,
            "Subjects": self.fit_.n_subjects,
            "Visits": self.fit_.n_visits,
            "Sources": len(self.source_std_),
            "Parameters": self.n_parameters_,
            "Log-likelihood": f"{self.log_likelihood_:.2f}",
            "AIC": f"{self.aic_:.2f}",
            "BIC": f"{self.bic_:.2f}",
            "Converged": self.converged_,
            "Steps": self.n_iter_,
        }
        error = self.quadrature_error_ / self.fit_.n_subjects
        notes = report.notes(self.fit_.optimum, self.boundary_, self.identified_, error)
        return Summary("Time-shift model", facts, tables, notes)

    def likelihood_ratio_test(self, reduced: "TimeShiftModel") -> LikelihoodRatio:
        """Test against a fit of the same data with fewer covariates or p0 fixed."""
        self._fitted().check_nests(reduced._fitted())
        statistic = max(2 * (self.log_likelihood_ - reduced.log_likelihood_), 0.0)
        freedom = self.n_parameters_ - reduced.n_parameters_
        return LikelihoodRatio(statistic, freedom, float(chdtrc(freedom, statistic)))
