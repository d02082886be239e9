"""The time-shift model's curves where the points are scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.observations import Observations
from geomstats_hgpm.data.scores import observe_scores
from geomstats_hgpm.design.bases import first_dependent
from geomstats_hgpm.geometry.charts import Chart, chart_of, chart_origin
from geomstats_hgpm.learning.time_shift.checks import check_repeats
from geomstats_hgpm.learning.time_shift.fitting import (
    Search,
    fit_scores,
    principal_modes,
)
from geomstats_hgpm.learning.time_shift.parameters import Panel, Parameters, arc_length
from geomstats_hgpm.learning.time_shift.posterior import (
    Posterior,
    arrival_quantiles,
    forecast,
    infer,
)
from geomstats_hgpm.learning.time_shift.results import (
    Quantity,
    Request,
    Solution,
    SubjectPosteriors,
    positive,
    velocity,
)
from geomstats_hgpm.learning.time_shift.start import moment_start, through


@saved_as("curves of scores")
@dataclass(frozen=True)
class ScoreCurves:
    """A fitted population of scores, each with its own noise on the observed scale.

    Attributes
    ----------
    params : Parameters
    origin : array, shape=[n_scores]
        Origin of the chart.
    names : tuple of str
    is_scalar : bool
        Whether y had shape=[n], as results then have.
    """

    params: Parameters
    origin: Array
    names: tuple[str, ...]
    is_scalar: bool

    @classmethod
    def fit(cls, space: Any, y: Any, seen: Observations, request: Request) -> Solution:
        """Check the scores and fit them."""
        scores, is_named = seen.array, isinstance(y, pd.Series | pd.DataFrame)
        names = tuple(map(str, pd.DataFrame(y) if is_named else range(space.dim)))
        _check_variation(scores, request.panel, names)
        origin = chart_origin(space, scores)
        chart = chart_of(space, origin)
        _check_bounds(chart, origin, scores, names, request.visits.describe)
        panel = replace(request.panel, scores=scores)

        if request.start is None:
            start = moment_start(chart, panel, request.n_sources)
        else:
            start, origin = request.start.params, request.start.origin
            chart = request.start.chart(space)
        if request.p0 is not None:
            start = through(start, _position(chart, request.p0, "p0"))
        optimum, posterior = fit_scores(chart, panel, start, request.search)
        curves = cls(optimum.params, origin, names, np.ndim(y) == 1)
        checksum = request.visits.checksum(np.nansum(scores**2, axis=1))
        return Solution(curves, optimum, panel, posterior, checksum)

    def chart(self, space: Any) -> Chart:
        """Return the chart in which the parameters are given."""
        return chart_of(space, self.origin)

    def _shaped(self, scores: Array) -> Array:
        return scores[..., 0][()] if self.is_scalar else scores

    def observe(
        self, space: Any, y: Any, describe: Callable[[int], str], n_rows: int
    ) -> Observations:
        """Check later scores, whose columns may come in another order."""
        if isinstance(y, pd.DataFrame) and set(map(str, y.columns)) == set(self.names):
            y = y.rename(columns=str)[list(self.names)]
        seen = observe_scores(space, y, describe, n_rows)
        _check_bounds(self.chart(space), self.origin, seen.array, self.names, describe)
        return seen

    def infer(
        self, space: Any, seen: Observations, panel: Panel, search: Search
    ) -> tuple[Panel, Posterior, bool]:
        """Return new subjects' visits and posteriors, and whether they converged."""
        panel = replace(panel, scores=seen.array)
        return panel, infer(self.chart(space), self.params, panel), True

    def points(self, space: Any, elapsed: Array, sources: Array) -> Array:
        """Return the scores for progress, shape=[n], and sources, shape=[n, q]."""
        position = arc_length(self.params, elapsed, sources.T)
        return self._shaped(self.chart(space).scores(position).T)

    def add_noise(self, space: Any, points: Array, rng: np.random.Generator) -> Array:
        """Return observations of points."""
        return points + self.params.noise * rng.standard_normal(points.shape)

    def expected(
        self, space: Any, subjects: SubjectPosteriors, codes: Array, times: Array
    ) -> Array:
        """Return the posterior mean of known subjects' scores."""
        chart = self.chart(space)
        return self._shaped(
            forecast(chart, self.params, subjects.panel, codes, times)[0]
        )

    def forecast(
        self,
        space: Any,
        subjects: SubjectPosteriors,
        codes: Array,
        times: Array,
        tails: tuple[float, float],
    ) -> tuple[Array, ...]:
        """Return the mean and two quantiles of new scores."""
        chart, panel = self.chart(space), subjects.panel
        return tuple(
            self._shaped(forecast(chart, self.params, panel, codes, times, tails))
        )

    def arrival(
        self,
        space: Any,
        panel: Panel,
        value: Any,
        score: int | str | None,
        probabilities: tuple[float, ...],
    ) -> Array:
        """Return quantiles of the time at which each subject's curve has a value."""
        places: dict[Any, int] = {name: place for place, name in enumerate(self.names)}
        places |= {place: place for place in places.values()}
        if len(self.names) == 1:
            places[None] = 0
        if score not in places:
            raise ValueError(f"score must be one of {self.names}, not {score!r}.")
        chart, target = self.chart(space), self.origin.copy()
        target[places[score]] = value
        position = _position(chart, target, "value")[places[score]]
        return arrival_quantiles(
            chart, self.params, panel, places[score], position, probabilities
        )

    def r_squared(self, space: Any, seen: Observations, predicted: Array) -> float:
        """Return R² on the observed scale, each score as a share of its range."""
        scores, chart = seen.array, self.chart(space)
        width = chart.high - chart.low if space.dim > 1 else np.ones(1)
        width = np.where(np.isfinite(width), width, 1.0)
        residual = np.nansum(((scores - predicted.reshape(scores.shape)) / width) ** 2)
        total = np.nansum(
            ((scores - pd.DataFrame(scores).mean().to_numpy()) / width) ** 2
        )
        return float(1 - residual / total if total else residual == 0)

    def describe(self, space: Any) -> dict[str, Any]:
        """Return p0, v0, the noise and the modes, in the data's units."""
        p0, slope = self.chart(space).curve(self.params.position, 1)
        sizes = np.linalg.norm(self.params.mixing, axis=0)
        modes = self.params.mixing / np.where(sizes > 0, sizes, 1.0)
        return {
            "p0": self._shaped(p0),
            "v0": self._shaped(slope * self.params.rate),
            "noise_std": self._shaped(self.params.noise),
            "modes": modes.T * slope,
            "source_std": sizes,
            "score_names": self.names,
        }

    def quantities(self, space: Any, params: Parameters) -> list[Quantity]:
        """Return the estimates that are particular to scores."""
        chart = self.chart(space)
        speed = chart.curve(params.position, 1)[1] * params.rate
        mean_pace = np.exp(params.pace[-1] ** 2 / 2)
        mixing = principal_modes(params.mixing)
        mixing *= np.where((mixing * self.params.mixing).sum(axis=0) < 0, -1, 1)

        def named(stem: str) -> list[str]:
            return [f"{stem}[{one}]" for one in self.names] if space.dim > 1 else [stem]

        sources = range(1, params.n_sources + 1)
        loadings = [f"mixing[{name}, {one}]" for one in sources for name in self.names]
        return [
            Quantity(named("p0"), params.position, chart.scores),
            velocity(named("v0"), speed),
            velocity(named("mean_velocity"), speed * mean_pace),
            velocity(named("rate"), params.rate),
            positive(named("noise_std"), params.noise),
            positive(
                [f"source_std[{one}]" for one in sources],
                np.linalg.norm(mixing, axis=0),
            ),
            Quantity(loadings, mixing.T.ravel()),
        ]

    def boundary(self, marks: Parameters) -> list[str]:
        """Name the noises and sources that have vanished."""
        noises = (
            [f"noise_std[{one}]" for one in self.names]
            if len(self.names) > 1
            else ["noise_std"]
        )
        names = [
            name for name, mark in zip(noises, marks.log_noise, strict=True) if mark
        ]
        return names + [
            f"source_std[{one + 1}]" for one in np.flatnonzero(marks.mixing[0])
        ]


def _check_variation(scores: Array, panel: Panel, names: tuple[str, ...]) -> None:
    for name, column in zip(names, scores.T, strict=True):
        label = f"Score {name!r}" if len(names) > 1 else "The score"
        seen = pd.DataFrame(
            {"time": panel.times, "score": column}, panel.codes
        ).dropna()
        if seen.score.nunique() < 2:
            raise ValueError(
                f"{label} is constant or always missing, so it shows no progression. "
                "Leave it out, or check the column."
            )
        if seen.index.nunique() < 2 or seen.time.nunique() < 2:
            raise ValueError(
                f"{label} is known for only one subject or at only one time. Leave it "
                "out, or add visits."
            )
    known = ~np.isnan(scores).all(axis=1)
    check_repeats(panel.times[known], panel.codes[known])
    if first_dependent(panel.covariates[np.unique(panel.codes[known])]) is not None:
        raise ValueError(
            "A covariate is constant or collinear among the subjects who have any score, "
            "so its effect is unknown. Leave out the level whose scores are all missing."
        )


def _check_bounds(
    chart: Chart,
    origin: Array,
    scores: Array,
    names: tuple[str, ...],
    describe: Callable[[int], str],
) -> None:
    """Refuse scores further past a bound than the bound is from the middle."""
    is_far = (scores < 2 * chart.low - origin) | (scores > 2 * chart.high - origin)
    if is_far.any():
        row, place = np.argwhere(is_far)[0]
        column = scores[:, place]
        label = f"Score {names[place]!r}" if len(names) > 1 else "The score"
        raise ValueError(
            f"{label} of {describe(row)} "
            f"is {column[row]:g}, far outside the space's low={chart.low[place]:g} and "
            f"high={chart.high[place]:g}; this score runs from {np.nanmin(column):g} "
            f"to {np.nanmax(column):g}. Give the scale's own bounds, as in "
            "LogisticSpace(low=0, high=30), and write missing scores as NaN."
        )


def _position(chart: Chart, point: Any, name: str) -> Array:
    point = np.atleast_1d(np.asarray(point, dtype=float))
    if point.shape != chart.low.shape:
        raise ValueError(
            f"{name} must have a value for each of {chart.low.size} scores; got "
            f"{point.tolist()}."
        )
    if not ((chart.low < point) & (point < chart.high)).all():
        raise ValueError(
            f"{name} must lie strictly between low={chart.low.tolist()} and "
            f"high={chart.high.tolist()}, which the curve never reaches; got "
            f"{point.tolist()}."
        )
    return chart.position(point)
