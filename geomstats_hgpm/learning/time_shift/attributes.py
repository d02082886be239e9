"""The fitted attributes of the time-shift estimator."""

import numpy as np
import pandas as pd

from geomstats_hgpm._typing import Array
from geomstats_hgpm.learning.time_shift import summary as report
from geomstats_hgpm.learning.time_shift.fit import TimeShiftFit


class TimeShiftResults:
    """The fitted attributes of the estimator, each a view of its fit."""

    fit_: TimeShiftFit

    @property
    def p0_(self) -> Array:
        """The point of the average geodesic at `t0_`, in the data's units."""
        return self.fit_.described["p0"]

    @property
    def t0_(self) -> float:
        """When a subject with mean covariates reaches `p0_`."""
        return float(self.fit_.optimum.params.onset[0])

    @property
    def v0_(self) -> Array:
        """The velocity at `p0_`, in the data's units."""
        return self.fit_.described["v0"]

    @property
    def time_shift_std_(self) -> float:
        """The SD of the subjects' time shifts."""
        return float(self.fit_.optimum.params.onset[-1])

    @property
    def log_acceleration_std_(self) -> float:
        """The SD of the logarithms of the subjects' accelerations."""
        return float(self.fit_.optimum.params.pace[-1])

    @property
    def noise_std_(self) -> Array:
        """The SD of the noise: of each score, or in each direction."""
        return self.fit_.described["noise_std"]

    @property
    def modes_(self) -> Array:
        """Orthonormal directions of the space shifts at `p0_`, by falling `source_std_`."""
        return self.fit_.described["modes"]

    @property
    def source_std_(self) -> Array:
        """The SD of the space shifts along each mode."""
        return self.fit_.described["source_std"]

    @property
    def score_names_(self) -> tuple[str, ...]:
        """The columns of `y`, or their positions. Empty unless the points are scores."""
        return self.fit_.described["score_names"]

    @property
    def estimates_(self) -> pd.DataFrame:
        """Every estimate by name, with its standard error and 95% interval."""
        return self.fit_.estimates(0.95)

    @property
    def random_effects_(self) -> pd.DataFrame:
        """Each subject's posterior means and standard deviations."""
        return self.fit_.random_effects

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
        return -2 * self.log_likelihood_ + 2 * self.n_parameters_

    @property
    def bic_(self) -> float:
        """The Bayesian information criterion, which counts subjects, not visits."""
        return (
            -2 * self.log_likelihood_
            + float(np.log(self.fit_.n_subjects)) * self.n_parameters_
        )

    @property
    def quadrature_error_(self) -> float:
        """Sum over the subjects of the change in log-likelihood at the last refinement."""
        return self.fit_.quadrature_error

    @property
    def boundary_(self) -> tuple[str, ...]:
        """The parameters that ended at zero or on a limit."""
        return report.boundary_names(self.fit_.curves, self.fit_.optimum)

    @property
    def identified_(self) -> bool:
        """Whether the data tell where on the curve `p0_` and `t0_` lie."""
        return self.fit_.fixed_p0 is not None or report.is_identified(
            self.fit_.optimum, self.fit_.time_std
        )
