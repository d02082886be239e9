"""Standard errors and tests that do not assume that all subjects vary alike.

The covariance is H⁻¹ (Σ g_i g_iᵀ / (1 − h_i)²) H⁻¹, for the observed information H, each
subject's gradient g_i, and its leverage h_i in the covariates (MacKinnon and White's
HC3). Few subjects may decide that sum, so each parameter has degrees of freedom too.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, fdtrc

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array

_LEAST_FREEDOM = 2.0
"""With fewer degrees of freedom, a group is too small to show its own spread."""


@saved_as("time-shift sandwich")
@dataclass(frozen=True)
class Sandwich:
    """A covariance of the parameters, with each one's degrees of freedom."""

    covariance: Array
    degrees_of_freedom: Array

    @classmethod
    def of(
        cls, inverse: Array, contributions: Array, covariates: Array, places: Array
    ) -> "Sandwich":
        """Estimate both from the subjects' gradients.

        Parameters
        ----------
        inverse : array, shape=[n_parameters, n_parameters]
            Of the observed information.
        contributions : array, shape=[n_subjects, n_parameters]
        covariates : array, shape=[n_subjects, n_terms]
        places : array, shape=[n_effects, n_terms]
            Of the covariates' effects among the parameters, or −1.
        """
        centred = covariates - covariates.mean(axis=0)
        spreads = np.linalg.norm(centred, axis=0)
        centred /= np.where(spreads > 0, spreads, 1.0)
        weights = np.linalg.pinv(centred).T
        leverage = np.minimum(1 / len(centred) + (weights * centred).sum(axis=1), 0.9)
        influence = (contributions - contributions.mean(axis=0)) @ inverse
        influence /= (1 - leverage)[:, None]

        # Satterthwaite's count, from the influences themselves and from the design.
        most = np.full(len(inverse), len(centred) - 1.0 - centred.shape[1])
        by_term = np.broadcast_to(_effective_count(weights) - 1, places.shape)
        most[places[places >= 0]] = np.minimum(by_term[places >= 0], most[0])
        freedom = np.minimum(3 * _effective_count(influence) - 2, most)

        covariance = influence.T @ influence
        shortfall = np.maximum(np.diag(inverse - covariance), 0.0)
        covariance += np.diag(shortfall * (most < _LEAST_FREEDOM))
        return cls(covariance, np.maximum(freedom, 1.0))

    def errors(self, jacobian: Array) -> tuple[Array, Array]:
        """Return the standard errors of linear functions, and their degrees of freedom."""
        variances = np.abs(((jacobian @ self.covariance) * jacobian).sum(axis=1))
        shares = jacobian**2 * np.diag(self.covariance) + np.finfo(float).tiny
        shares /= shares.sum(axis=1, keepdims=True)
        with np.errstate(divide="ignore"):
            return np.sqrt(variances), 1 / (shares @ (1 / self.degrees_of_freedom))

    def ratio_pvalue(
        self, statistic: float, df: int, inverse: Array, tested: Array
    ) -> float:
        """Return the p-value of a likelihood ratio, by Rao and Scott's correction.

        Under the null the ratio is a sum of χ² variables, weighted by the eigenvalues
        of this covariance against the model's own, `inverse`, in the tested parameters.
        """
        tested = tested[np.diag(inverse)[tested] > 0]
        if not tested.size:
            return float(chdtrc(df, statistic))
        block, errors = np.ix_(tested, tested), np.sqrt(np.diag(inverse)[tested])
        own, robust = (
            one[block] / np.outer(errors, errors) for one in (inverse, self.covariance)
        )
        ratio, others = np.linalg.lstsq(own, robust, rcond=1e-10)[0], df - len(tested)
        total, squares = np.trace(ratio) + others, np.trace(ratio @ ratio) + others
        freedom = total / (np.sum(np.diag(robust) / self.degrees_of_freedom[tested]))
        freedom *= np.trace(robust) / np.trace(ratio)
        return float(fdtrc(total**2 / squares, freedom, statistic / total))


def _effective_count(weights: Array) -> Array:
    """Return how many equal terms would make each column's sum of squares as variable."""
    squares = (weights / (np.abs(weights).max(axis=0) + np.finfo(float).tiny)) ** 2
    return squares.sum(axis=0) ** 2 / np.maximum((squares**2).sum(axis=0), 1.0)
