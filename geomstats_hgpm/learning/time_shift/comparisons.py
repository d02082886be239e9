"""Observed points beside predicted ones: their distances, and the filling of gaps."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.sample import Sample
from geomstats_hgpm.geometry.charts import holds_scores
from geomstats_hgpm.learning.cohort_model import CohortModel
from geomstats_hgpm.learning.hierarchical.model import fill_cohort
from geomstats_hgpm.learning.time_shift.fit import TimeShiftFit


class Comparisons(CohortModel[TimeShiftFit]):
    """The estimator's dealings with points that may lack landmarks or scores."""

    def read(self, X: pd.DataFrame, y: ArrayLike) -> Sample:
        """Check, screen and align a cohort, and fill its missing landmarks.

        Parameters
        ----------
        X, y
            As for ``fit``.

        Returns
        -------
        sample : Sample
            Missing scores stay NaN, as the likelihood leaves them out.
        """
        return fill_cohort(super().read(X, y))

    def read_later(self, X: pd.DataFrame, y: ArrayLike) -> Sample:
        """Check, screen and align visits to judge the model by, on what they have.

        Parameters
        ----------
        X, y
            As for ``fit``, but ``X`` needs only the columns that ``predict`` does.

        Returns
        -------
        sample : Sample
            A missing landmark lies where it is predicted.
        """
        sample = super().read_later(X, y)
        if (gaps := sample.observations.gaps) is None:
            return sample
        predicted = self.predict(X.iloc[sample.rows[gaps.rows]])
        return replace(sample, observations=sample.observations.filled(predicted))

    def distances(self, X: pd.DataFrame, y: ArrayLike, level: str = "subject") -> Array:
        """Measure how far each point lies from its prediction, over what it has.

        Parameters
        ----------
        X, y
            As for ``fit``.
        level : {"subject", "population"}

        Returns
        -------
        distances : ndarray, shape=[n]
            Geodesic; but Euclidean in the scores' own units, as a score on its bound
            is infinitely far away in the logistic metric. NaN for an empty visit.
        """
        seen, predicted = self._fitted().observe(X, y), self.predict(X, level)
        if holds_scores(self.space):
            squares = pd.DataFrame((seen.array - predicted.reshape(len(X), -1)) ** 2)
            return np.sqrt(squares.sum(axis=1, min_count=1).to_numpy())
        if seen.gaps is not None:
            seen = seen.filled(predicted[seen.gaps.rows])
        squared_dist = seen.geometry.squared_dist(predicted, seen.take())
        return np.where(seen.is_unusable, np.nan, np.sqrt(squared_dist))

    def impute(self, X: pd.DataFrame, y: ArrayLike) -> Array:
        """Fill each missing landmark or score from its subject's own curve.

        Parameters
        ----------
        X, y
            As for ``personalize``. NaN marks what is missing.

        Returns
        -------
        points : ndarray, shape=[n, *space.shape]
            ``y`` in its own poses and units. A visit with too few landmarks to be
            aligned stays as it is, and a warning names it.
        """
        seen, predicted = (
            self._fitted().observe(X, y),
            self.personalize(X, y).predict(X),
        )
        if holds_scores(self.space):
            scores = seen.array.reshape(predicted.shape)
            return np.where(np.isnan(scores), predicted, scores)
        if seen.gaps is not None:
            seen = seen.filled(predicted[seen.gaps.rows])
        return seen.as_given()
