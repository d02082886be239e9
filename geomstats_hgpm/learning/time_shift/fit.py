"""A fitted time-shift model, and what it predicts."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from geomstats.geometry.manifold import Manifold

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.observations import Observations
from geomstats_hgpm.data.sample import Sample
from geomstats_hgpm.data.visits import Visits
from geomstats_hgpm.design.covariates import CovariateDesign
from geomstats_hgpm.geometry.degrees_of_freedom import observed_dim
from geomstats_hgpm.learning.cohort_model import CohortFit
from geomstats_hgpm.learning.time_shift import summary as report
from geomstats_hgpm.learning.time_shift.checks import warn_of_stop
from geomstats_hgpm.learning.time_shift.fitting import Optimum, Search
from geomstats_hgpm.learning.time_shift.parameters import Panel, progress
from geomstats_hgpm.learning.time_shift.points import PointCurves
from geomstats_hgpm.learning.time_shift.posterior import prior
from geomstats_hgpm.learning.time_shift.results import SubjectPosteriors
from geomstats_hgpm.learning.time_shift.scores import ScoreCurves


def panel_of(
    visits: Visits, design: CovariateDesign, covariates: pd.DataFrame
) -> Panel:
    """Return the visits with their subjects' terms, and no scores yet."""
    unread = np.empty((len(visits.times), 0))
    terms = design.transform(covariates) * design.scales
    return Panel(visits.codes, visits.times, unread, terms)


def _same_space(one: Manifold, other: Manifold) -> bool:
    def traits(space: Manifold) -> list[Any]:
        bounds = [getattr(space, bound, None) for bound in ("low", "high")]
        return [type(space.metric).__name__, space.shape, *bounds]

    return all(map(np.array_equal, traits(one), traits(other)))


@saved_as("time-shift fit")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TimeShiftFit(CohortFit):
    """All that the time-shift model learned."""

    design: CovariateDesign
    curves: ScoreCurves | PointCurves
    optimum: Optimum
    search: Search
    fixed_p0: Any
    subjects: SubjectPosteriors
    log_likelihood: float
    quadrature_error: float
    time_std: float
    checksum: float
    """Marks the fitted data, whatever their order."""

    @cached_property
    def described(self) -> dict[str, Any]:
        """p0, v0, the noise and the modes, in the data's units."""
        return self.curves.describe(self.space)

    @property
    def n_sources(self) -> int:
        """The number of modes of the space shifts."""
        return len(self.described["source_std"])

    @property
    def n_parameters(self) -> int:
        """The free parameters; sources are orthogonal to v0 and free to rotate."""
        dim, params = observed_dim(self.geometry), self.curves.params
        timing = params.onset.size + params.pace.size
        mixing = self.n_sources * (dim - 1) - math.comb(self.n_sources, 2)
        return dim * (1 + (self.fixed_p0 is None)) + params.noise.size + timing + mixing

    @cached_property
    def random_effects(self) -> pd.DataFrame:
        """Each subject's posterior means and standard deviations."""
        return self.subjects.to_frame(self.curves.params)

    def estimates(self, confidence: float) -> pd.DataFrame:
        """Return every estimate with its standard error and interval."""
        return report.estimates_table(
            self.space, self.curves, self.optimum, self.design.names, confidence
        )

    def observe(
        self, X: pd.DataFrame, y: Any, n_jobs: int | None = None
    ) -> Observations:
        """Check later points, and align them as the fitted ones were."""
        return self.curves.observe(self.space, y, self.columns.describer(X), len(X))

    def posteriors(
        self, X: pd.DataFrame, level: str
    ) -> tuple[SubjectPosteriors, Array, Array, Array]:
        """Return the subjects, and each row's code, time and whether it is new."""
        rows, subjects = self.look_up(X, level), self.subjects
        codes, is_new = rows.codes, ~rows.is_known
        if is_new.any():
            terms = self.design.transform(rows.covariates) * self.design.scales
            terms, kinds = np.unique(terms, axis=0, return_inverse=True)
            codes[is_new] = len(subjects.labels) + kinds.ravel()[codes[is_new]]
            strangers = prior(self.curves.params, terms, self.n_sources)
            subjects = subjects.join(
                SubjectPosteriors(pd.RangeIndex(len(terms)), *strangers)
            )
        return subjects, codes, rows.times, is_new

    def typical_progress(
        self, subjects: SubjectPosteriors, codes: Array, times: Array
    ) -> Array:
        """Return the progress with no random effects."""
        terms = subjects.panel.covariates[codes]
        return progress(self.curves.params, terms, np.zeros(2), times)

    def predict(self, X: pd.DataFrame, level: str) -> Array:
        """Return each subject's posterior mean, or the geodesic for its covariates."""
        subjects, codes, times, is_new = self.posteriors(X, level)
        sources = np.zeros((len(times), self.n_sources))
        elapsed = self.typical_progress(subjects, codes, times)
        points = self.curves.points(self.space, elapsed, sources)
        if (known := ~is_new).any():
            points[known] = self.curves.expected(
                self.space, subjects, codes[known], times[known]
            )
        return points

    def personalize(self, sample: Sample) -> "TimeShiftFit":
        """Add the posteriors of a sample's subjects."""
        panel = panel_of(sample.visits, self.design, sample.covariates)
        panel, posterior, converged = self.curves.infer(
            self.space, sample.observations, panel, self.search
        )
        if not converged:
            warn_of_stop(
                "Some subjects lie too far from the population for their posteriors "
                "to settle. Check their points, or raise max_iter."
            )
        new = SubjectPosteriors(sample.visits.labels, panel, posterior)
        return replace(self, subjects=self.subjects.updated(new))

    def sample(self, X: pd.DataFrame, rng: np.random.Generator) -> Array:
        """Simulate the visits of a table."""
        visits, covariates = self.columns.read(X)
        terms = panel_of(visits, self.design, covariates).covariates
        rank = visits.rank_subjects(terms / self.design.scales)
        latent = rng.standard_normal((len(rank), 2 + self.n_sources))[rank]
        latent, terms = latent[visits.codes], terms[visits.codes]
        elapsed = progress(self.curves.params, terms, latent.T, visits.times)
        points = self.curves.points(self.space, elapsed, latent[:, 2:])
        rows = visits.rank_rows(rank)
        return self.curves.add_noise(self.space, points[rows.argsort()], rng)[rows]

    def as_start(
        self, space: Manifold, n_sources: int, p0: Any, terms: list[str]
    ) -> ScoreCurves | PointCurves:
        """Return the curves, with no effect for the terms that this fit lacks."""
        is_alike = _same_space(self.space, space) and self.n_sources == n_sources
        if not is_alike or not np.array_equal(self.fixed_p0, p0):
            raise ValueError(
                "start must be fitted with the same space, n_sources and p0."
            )
        params, known = self.curves.params, self.design.names
        on_onset, on_pace = (
            pd.Series(effects, known).reindex(terms, fill_value=0.0).to_numpy()
            for effects in (params.onset[1:-1], params.pace[:-1])
        )
        params = replace(
            params,
            onset=np.r_[params.onset[0], on_onset, params.onset[-1]],
            pace=np.r_[on_pace, params.pace[-1]],
        )
        return replace(self.curves, params=params)

    def check_nests(self, reduced: "TimeShiftFit") -> None:
        """Refuse a fit whose likelihood ratio to this one does not follow a χ² law."""
        marks = [
            [fit.n_subjects, fit.n_visits, fit.time_std, fit.checksum]
            for fit in (self, reduced)
        ]
        is_same_data = np.allclose(marks[0], marks[1], rtol=1e-6, atol=0)
        if not is_same_data or not _same_space(self.space, reduced.space):
            raise ValueError(
                "The two models must be fitted to the same data in the same space."
            )
        if self.n_sources != reduced.n_sources:
            raise ValueError(
                "The ratio between different n_sources does not follow a χ² law, as a "
                "source vanishes on the boundary. Compare their aic_ or bic_."
            )
        if (
            not set(reduced.design.names) <= set(self.design.names)
            or not (
                self.fixed_p0 is None or np.array_equal(self.fixed_p0, reduced.fixed_p0)
            )
            or reduced.n_parameters >= self.n_parameters
        ):
            raise ValueError(
                "The models are not nested: `reduced` must be this model with covariates "
                "left out or p0 fixed."
            )
