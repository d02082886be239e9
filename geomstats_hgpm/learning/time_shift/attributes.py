"""The fitted attributes of the time-shift estimator."""

import pandas as pd

from geomstats_hgpm._typing import Array
from geomstats_hgpm.learning.time_shift.fit import TimeShiftFit
from geomstats_hgpm.learning.time_shift.parameters import PACE, SHIFT
from geomstats_hgpm.learning.time_shift.subtypes import class_table, probabilities_of


class TimeShiftResults:
    """The fitted attributes of the estimator, each a view of its fit."""

    fit_: TimeShiftFit

    @property
    def p0_(self) -> Array:
        """The point of the average trajectory at `t0_`, in the data's units."""
        return self.fit_.description.p0

    @property
    def t0_(self) -> float:
        """When a subject with mean covariates reaches `p0_`."""
        return float(self.fit_.params.t0)

    @property
    def v0_(self) -> Array:
        """The velocity at `p0_`, in the data's units."""
        return self.fit_.description.v0

    @property
    def time_shift_std_(self) -> float:
        """The SD of the subjects' time shifts."""
        return float(self.fit_.params.effects_std[SHIFT])

    @property
    def log_acceleration_std_(self) -> float:
        """The SD of the logarithms of the subjects' accelerations."""
        return float(self.fit_.params.effects_std[PACE])

    @property
    def noise_std_(self) -> Array:
        """The SD of the noise: of each score at `p0_`, or in each direction."""
        return self.fit_.description.noise_std

    @property
    def noise_(self) -> tuple[str, ...]:
        """The family of each score's noise, as `noise` names it."""
        return tuple(family.name for family in self.fit_.params.noise.families)

    @property
    def modes_(self) -> Array:
        """Orthonormal directions of the space shifts at `p0_`, by falling `source_std_`."""
        return self.fit_.description.modes

    @property
    def source_std_(self) -> Array:
        """The SD of the space shifts along each mode."""
        return self.fit_.description.source_std

    @property
    def score_names_(self) -> tuple[str, ...]:
        """The columns of `y`, or their positions. Empty unless the points are scores."""
        return self.fit_.description.score_names

    @property
    def estimates_(self) -> pd.DataFrame:
        """Every estimate by name, with its standard error and 95% interval."""
        return self.fit_.estimates(0.95)

    @property
    def random_effects_(self) -> pd.DataFrame:
        """Each subject's posterior means and standard deviations."""
        return self.fit_.random_effects

    @property
    def classes_(self) -> pd.DataFrame:
        """Each class's share, number of subjects, onset, pace and mean sources."""
        return class_table(self.fit_.params, self.fit_.classified)

    @property
    def class_probabilities_(self) -> pd.DataFrame:
        """Each known subject's posterior probability of each class."""
        subjects = self.fit_.subjects
        chances = probabilities_of(subjects.posterior)
        return pd.DataFrame(chances, subjects.labels, self.classes_.index)

    @property
    def entropy_(self) -> float:
        """The relative entropy: 1 if every subject's class is certain, 0 if none is."""
        return self.fit_.classified.entropy

    @property
    def empty_classes_(self) -> tuple[int, ...]:
        """The classes that hold less than one of the fitted subjects."""
        return self.fit_.classified.empty

    @property
    def n_parameters_(self) -> int:
        """The number of free parameters."""
        return self.fit_.n_parameters

    @property
    def log_likelihood_(self) -> float:
        """From the marginal density of `y` in its own units."""
        return self.fit_.log_likelihood

    @property
    def aic_(self) -> float:
        """Akaike's information criterion."""
        return self.fit_.aic

    @property
    def bic_(self) -> float:
        """The Bayesian information criterion, which counts subjects, not visits."""
        return self.fit_.bic

    @property
    def quadrature_error_(self) -> float:
        """Sum over the subjects of the change in log-likelihood at the last refinement."""
        return self.fit_.quadrature_error

    @property
    def boundary_(self) -> tuple[str, ...]:
        """The parameters that ended at zero or on a limit."""
        return self.fit_.boundary

    @property
    def identified_(self) -> bool:
        """Whether the data tell where on the curve `p0_` and `t0_` lie."""
        return self.fit_.is_identified

    @property
    def unidentified_(self) -> tuple[str, ...]:
        """The rows of `estimates_` that are empty, as the data cannot tell their values."""
        return self.fit_.unidentified

    @property
    def time_span_(self) -> tuple[float, float] | None:
        """The first and last time at which the visits support the population's curve."""
        span = self.fit_.span
        return None if span is None else (span.start, span.end)
