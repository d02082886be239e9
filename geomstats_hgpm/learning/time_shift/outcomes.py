"""What is observed of a subject: its scores, and perhaps an event.

Each outcome is a likelihood term on the values of a curve at some times. So one piece of
code places the nodes for both, and one differentiates both.
"""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.charts import Chart, LineChart
from geomstats_hgpm.learning.time_shift.curves import Geodesic
from geomstats_hgpm.learning.time_shift.follow_up import FollowUp, time_nodes
from geomstats_hgpm.learning.time_shift.hazards import COEFFICIENTS
from geomstats_hgpm.learning.time_shift.panel import Panel, VisitBatch
from geomstats_hgpm.learning.time_shift.parameters import N_TIMING, Parameters
from geomstats_hgpm.learning.time_shift.terms import LikelihoodTerm


@dataclass(frozen=True)
class TermParameters:
    """A term's own parameters, each of which moves one of the term's own predictors.

    Attributes
    ----------
    places : array, shape=[n_scores, n]
        In the vector of all parameters.
    predictors : array, shape=[n]
        Numbered as in the term's `noise_derivatives`.
    regressors : array, shape=[n]
        What multiplies each: its place among 1 and the covariates.
    """

    places: Array
    predictors: Array
    regressors: Array


class Outcome(Protocol):
    """Observations whose density depends on the curve that `params` gives in `chart`."""

    @property
    def chart(self) -> Chart:
        """The chart of the curve."""

    @property
    def params(self) -> Parameters:
        """The curve, and the distribution of the subjects' effects."""

    @property
    def places(self) -> dict[str, Array]:
        """The places of those blocks in the vector of all parameters."""

    @property
    def own(self) -> TermParameters:
        """The parameters of the term."""

    @property
    def is_timing_only(self) -> bool:
        """Whether nothing but a subject's pace and shift matters."""

    def observe(self, batch: VisitBatch, n_times: int) -> tuple[Array, LikelihoodTerm]:
        """Return the times, and the term. An integral over time takes `n_times`."""


@dataclass(frozen=True)
class Scores:
    """The scores at the visits."""

    chart: Chart
    params: Parameters
    is_timing_only = False

    @property
    def places(self) -> dict[str, Array]:
        """The places of the blocks."""
        return self.params.structure.places

    @property
    def own(self) -> TermParameters:
        """The parameters of the noise."""
        places = np.column_stack(
            [self.places["log_noise"], self.places["noise_shapes"]]
        )
        predictors = np.arange(places.shape[1])
        return TermParameters(places, predictors, 0 * predictors)

    def observe(self, batch: VisitBatch, n_times: int) -> tuple[Array, LikelihoodTerm]:
        """Return the visits' times, and the likelihood of their scores."""
        return batch.times, self.params.noise.term(batch.scores, batch.seen)


@dataclass(frozen=True)
class Event:
    """The event, whose curve is that of its hazards' marker."""

    chart: Chart
    params: Parameters
    places: dict[str, Array]
    is_timing_only: bool

    @classmethod
    def of(cls, chart: Chart, params: Parameters) -> "Event":
        """Take the only score as the marker, or else the stage.

        The stage is a score that starts from t0 at unit rate, and that no further effect
        moves.
        """
        structure = params.structure
        if structure.hazards.on_score:
            return cls(chart, params, structure.places, False)
        n_others = structure.n_effects - N_TIMING
        line = replace(
            structure,
            score_names=("stage",),
            n_sources=n_others,
            curve=Geodesic(),
            amplitude=False,
            families=(),
        )
        blocks: dict[str, Array] = {
            "position": np.reshape(params.t0, 1),
            "coefficients": np.ones((1, 1)),
            "mixing": np.zeros((1, n_others)),
            "log_amplitude": np.empty(0),
            "log_tempo": np.zeros(()),
        }
        places = structure.places | {
            name: np.full(values.shape, -1) for name, values in blocks.items()
        }
        places["position"] = places["t0"][None]
        return cls(
            LineChart(1), replace(params, structure=line, **blocks), places, True
        )

    @property
    def own(self) -> TermParameters:
        """Each cause's coefficients, then the covariates' effects on its baseline."""
        own, effects = self.places["hazard"], self.places["hazard_effects"]
        causes, terms = np.indices(effects.shape).reshape(2, -1)
        return TermParameters(
            np.r_[own.ravel(), effects.ravel()][None],
            np.r_[np.arange(own.size), causes * len(COEFFICIENTS)],
            np.r_[np.zeros(own.size, dtype=int), 1 + terms],
        )

    def observe(self, batch: VisitBatch, n_times: int) -> tuple[Array, LikelihoodTerm]:
        """Return times across each subject's follow-up, and the likelihood of its end."""
        known = batch.follow_up or FollowUp.unknown(len(batch.subjects))
        times, weights = time_nodes(known.start, known.end, n_times)
        term = self.params.hazard_term(batch.covariates, times, weights, known.status)
        return times, term


def outcomes(
    chart: Chart, params: Parameters, data: Panel | VisitBatch
) -> list[Outcome]:
    """Return the scores, then the event if the data tell of one."""
    scores = Scores(chart, params)
    return [scores] if data.follow_up is None else [scores, Event.of(chart, params)]
