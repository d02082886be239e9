"""A fitted model with its data, and what the reports of both models share."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.visits import Visits, read_visits
from geomstats_hgpm.geometry.charts import holds_scores
from geomstats_hgpm.geometry.dispatch import geometry_of
from geomstats_hgpm.inference.resampling import MAX_DRAWS
from geomstats_hgpm.io import Cohort
from geomstats_hgpm.learning.time_shift.model import TimeShiftModel
from geomstats_hgpm.visualization import profiles as covariate_profiles
from geomstats_hgpm.visualization.results.report import STRIP, Section
from geomstats_hgpm.visualization.results.scene import Placement, Scene
from geomstats_hgpm.visualization.scores import plot_profiles
from geomstats_hgpm.visualization.shapes import plot_shapes_over_time

MAX_TIMES = 1000
_N_STILLS = 6


@dataclass(frozen=True)
class Options:
    """How much a report works out; `write_results` describes the fields."""

    n_permutations: int = 999
    n_resamples: int = 999
    n_folds: int = 5
    n_times: int = 21
    alpha: float = 0.05
    random_state: Any = 0
    n_jobs: int | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        for name, least, most in [
            ("n_permutations", 0, MAX_DRAWS),
            ("n_resamples", 0, MAX_DRAWS),
            ("n_folds", 0, 100),
            ("n_times", 2, MAX_TIMES),
        ]:
            count = getattr(self, name)
            if not isinstance(count, Integral) or not least <= int(count) <= most:
                raise ValueError(
                    f"{name} must be from {least} to {most}, not {count!r}."
                )
        if self.n_folds == 1:
            raise ValueError(
                "n_folds must be at least 2, or 0 for no cross-validation."
            )
        if not 0 < self.alpha < 1:
            raise ValueError(f"alpha must lie between 0 and 1, not {self.alpha!r}.")

    @property
    def running(self) -> dict[str, Any]:
        """The keywords of a call that resamples."""
        names = ("random_state", "n_jobs", "progress")
        return {name: getattr(self, name) for name in names}

    def listed(self, model: Any) -> dict[str, Any]:
        """Return those that bear on a model's report."""
        names = ["n_times", "alpha"]
        if not isinstance(model, TimeShiftModel):
            names += ["n_permutations", "n_resamples", "n_folds", "random_state"]
        return {name: getattr(self, name) for name in names}


def observations(cohort: Cohort) -> Any:
    """Return a cohort's points as ``y``; scores become a table, to keep their names."""
    if len(cohort.points.shape) == 2 and cohort.names:
        return pd.DataFrame(cohort.points, columns=list(cohort.names))
    return cohort.points


@dataclass(frozen=True, eq=False)
class Study:
    """What a report is made from.

    Attributes
    ----------
    model : estimator
    cohort : Cohort
    options : Options
    covariates : DataFrame
        A row for each subject.
    center : array
        A central point of the model.
    """

    model: Any
    cohort: Cohort
    options: Options
    covariates: pd.DataFrame
    center: Array

    @property
    def data(self) -> tuple[Any, pd.DataFrame, Any]:
        """The model, ``X`` and ``y``, as tests and figures take them."""
        return self.model, self.cohort.table, observations(self.cohort)

    @cached_property
    def visits(self) -> Visits:
        """Who was seen when."""
        return read_visits(self.cohort.table, self.model.subject, self.model.time)

    @property
    def times(self) -> Array:
        """Even steps over the observed times."""
        seen = self.visits.times
        return np.linspace(seen.min(), seen.max(), self.options.n_times)

    @cached_property
    def profiles(self) -> dict[str, dict[Hashable, Any]]:
        """The covariate profiles that are shown."""
        return covariate_profiles.default_profiles(self.model, self.covariates)

    def profiles_of(self, name: Hashable) -> dict[str, dict[Hashable, Any]]:
        """Return the profiles that differ in one covariate."""
        return covariate_profiles.varying(self.model, self.covariates, name)

    @property
    def score_names(self) -> list[str]:
        """The scores, if that is what the points are."""
        if not holds_scores(self.model.space):
            return []
        numbers = range(1, self.model.space.dim + 1)
        return list(self.cohort.names or (f"Score {number}" for number in numbers))

    @cached_property
    def placement(self) -> Placement | None:
        """The way back to the input's coordinates, if the points are shapes."""
        if not geometry_of(self.model.space).takes_raw_shapes:
            return None
        has_size = getattr(self.model, "include_size", False)
        return Placement.learn(self.cohort.points, self.center, has_size)

    def scene(self, others: dict[str, Array] | None = None) -> Scene | None:
        """Predict each profile's shapes, and add other trajectories at `times`."""
        if self.placement is None or not np.ptp(self.times):
            return None
        trajectories, outside = {}, []
        for name, profile in self.profiles.items():
            rows = covariate_profiles.rows_at(self.model, profile, self.times)
            trajectories[name], is_outside = covariate_profiles.population(
                self.model, rows
            )
            outside += [name] * is_outside
        placed = {
            name: shapes @ self.placement.matrix
            for name, shapes in (trajectories | (others or {})).items()
        }
        cohort = self.cohort
        return Scene(placed, self.times, cohort.faces, cohort.names, tuple(outside))


def summary_section(model: Any) -> Section:
    """Return the tables and notes of a model's summary."""
    section, summary = Section("Summary"), model.summary()
    if not model.converged_:
        section.note("The fit did not converge, so do not rely on it.", is_warning=True)
    if count := len(model.suspect_shapes_):
        text = f"Shapes that look mirrored or out of correspondence: {count}."
        section.note(f"{text} They were fitted as they are.", is_warning=True)
    for text in summary.notes:
        section.note(text, is_warning=True)
    tables = summary.tables | (
        {"Suspect shapes": model.suspect_shapes_} if count else {}
    )
    for title, frame in tables.items():
        name = title.partition(",")[0].lower().replace(" ", "_")
        section.table(name, f"{title}.", frame)
    return section


def population_section(study: Study, scene: Scene | None) -> Section:
    """Return stills of the population's shapes, or its curves of scores."""
    section = Section("Population")
    if scene is not None:
        add_stills(section, scene, "shapes_over_time")
        for name in study.covariates:
            add_stills(section, scene, f"shapes_by_{name}", study.profiles_of(name))
        if scene.extrapolated:
            section.note(
                "These profiles lie outside the observed combinations of covariates: "
                f"{'; '.join(scene.extrapolated)}.",
                is_warning=True,
            )
    groups = {f"_by_{name}": study.profiles_of(name) for name in study.covariates}
    for place, score in enumerate(study.score_names):
        for suffix, profiles in (groups or {"": study.profiles}).items():
            plot = partial(plot_profiles, *study.data, profiles, place, label=score)
            with section.attempt("The curves"):
                caption = (
                    f"The population's curve of {score}, with the subjects in grey."
                )
                section.picture(f"{score}{suffix}", caption, plot)
    if len(study.covariates.columns) and section.items:
        section.table(
            "profiles",
            "The profiles. One covariate takes its commonest categories, or its 10th and "
            "90th percentile, while the others stay at their median or commonest value.",
            pd.DataFrame(
                study.profiles.values(), pd.Index(study.profiles, name="profile")
            ),
        )
    return section


def add_stills(
    section: Section, scene: Scene, name: str, labels: Iterable[str] = ()
) -> None:
    """Add the first trajectory of a scene, or else others as they differ from it."""
    steps = np.linspace(0, len(scene.times) - 1, _N_STILLS)
    frames = np.unique(steps.round()).astype(int)
    usual = next(iter(scene.trajectories.values()))[frames]
    rows = {label: scene.trajectories[label][frames] for label in labels}
    plot = partial(
        plot_shapes_over_time, rows or usual, scene.times[frames], scene.faces
    )
    caption = "The typical subject's shape over time, in the input's units."
    if rows:
        plot = partial(plot, reference=usual, label="Distance from typical subject")
        caption = f"Against the typical subject at the same time: {'; '.join(rows)}."
    section.picture(name, caption, plot, (STRIP[0], STRIP[1] * max(len(rows), 1)))
