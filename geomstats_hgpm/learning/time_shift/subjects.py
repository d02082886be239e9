"""The subjects that a time-shift model knows, and the rows of a table that ask for them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.subjects import KnownSubjects
from geomstats_hgpm.learning.time_shift.panel import Panel
from geomstats_hgpm.learning.time_shift.parameters import Structure
from geomstats_hgpm.learning.time_shift.posterior import Posterior


@saved_as("time-shift subjects")
@dataclass(frozen=True)
class SubjectPosteriors(KnownSubjects):
    """Subjects' labels, visits and posteriors."""

    labels: pd.Index
    panel: Panel
    posterior: Posterior

    @property
    def n_visits(self) -> Array:
        """How many visits of each subject have any score."""
        return self.panel.n_seen

    def take(self, which: Array) -> "SubjectPosteriors":
        """Return some of the subjects."""
        return SubjectPosteriors(
            self.labels[which], self.panel.take(which), self.posterior.take(which)
        )

    def join(self, others: "SubjectPosteriors") -> "SubjectPosteriors":
        """Return these subjects followed by others."""
        return SubjectPosteriors(
            self.labels.append(others.labels),
            self.panel.join(others.panel),
            self.posterior.join(others.posterior),
        )

    def to_frame(self, structure: Structure, prior: Posterior) -> pd.DataFrame:
        """Return each subject's posterior means and standard deviations."""
        posterior = self.posterior
        names = replace(structure, n_sources=len(posterior.mean.sources)).effect_names
        means = dict(zip(names, posterior.mean.stacked(), strict=True))
        stds = dict(zip(names, posterior.std.stacked(), strict=True))
        means["acceleration"] = posterior.acceleration
        stds["acceleration"] = posterior.acceleration_std
        columns: dict[str, Array] = {}
        for name in dict.fromkeys(["time_shift", "acceleration", *names]):
            columns |= {name: means[name], f"{name}_std": stds[name]}
        if structure.terms:
            expected = dict(zip(names, prior.mean.stacked(), strict=True))
            acted_on = (structure.labels["covariate_effects"] != "").any(axis=1)
            others = np.array(structure.effect_names)[acted_on]
            for name in dict.fromkeys(["time_shift", "log_acceleration", *others]):
                columns[f"residual_{name}"] = means[name] - expected[name]
        columns["n_visits"] = self.n_visits
        columns["log_likelihood"] = posterior.log_likelihood
        return pd.DataFrame(columns, index=self.labels)


@dataclass(frozen=True)
class Queries:
    """Rows that each ask for one subject's curve at one time.

    Attributes
    ----------
    subjects : SubjectPosteriors
        A subject that the model has not seen stands here with the prior.
    codes, times : array, shape=[n_rows]
        Each row's position in `subjects`, and its time.
    is_new : array, shape=[n_rows]
        Whether the row's subject is unseen.
    """

    subjects: SubjectPosteriors
    codes: Array
    times: Array
    is_new: Array

    def take(self, rows: Array) -> "Queries":
        """Return some of the rows."""
        return Queries(
            self.subjects, self.codes[rows], self.times[rows], self.is_new[rows]
        )
