"""The time-shift model of format 1, which kept its parameters by position."""

import numpy as np
from geomstats.geometry.manifold import Manifold

from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.screening.ranges import Range, Ranges
from geomstats_hgpm.io.persistence.format_1.state import Builders, State, unfitted
from geomstats_hgpm.learning.time_shift.assessment import assess
from geomstats_hgpm.learning.time_shift.curved import FermiCoordinates
from geomstats_hgpm.learning.time_shift.fit import TimeShiftFit
from geomstats_hgpm.learning.time_shift.fitting import Optimum, Search
from geomstats_hgpm.learning.time_shift.model import TimeShiftModel
from geomstats_hgpm.learning.time_shift.panel import Panel
from geomstats_hgpm.learning.time_shift.parameters import Effects, Parameters, Structure
from geomstats_hgpm.learning.time_shift.points import PointPopulation
from geomstats_hgpm.learning.time_shift.population import TimeShiftPopulation
from geomstats_hgpm.learning.time_shift.posterior import Posterior
from geomstats_hgpm.learning.time_shift.scores import ScorePopulation
from geomstats_hgpm.learning.time_shift.subjects import SubjectPosteriors

_BLOCKS = ("position", "rate", "log_noise", "mixing", "onset", "pace")


def _parameters(structure: Structure, old: State) -> Parameters:
    """Name the entries: `onset` was t0, β_τ and σ_τ, and `pace` was β_ξ and σ_ξ."""
    onset, pace = old["onset"], old["pace"]
    on_sources = np.zeros((structure.n_sources, len(structure.terms)))
    return Parameters(
        structure,
        position=old["position"],
        coefficients=old["rate"][:, None],
        log_noise=old["log_noise"],
        mixing=old["mixing"],
        log_amplitude=np.empty(0),
        t0=np.asarray(onset[0]),
        covariate_effects=np.vstack([pace[:-1], onset[1:-1], on_sources]),
        factor=np.diag(np.r_[pace[-1], onset[-1], np.ones(structure.n_sources)]),
    )


def _optimum(structure: Structure, old: State) -> Optimum:
    places, start = {}, 0
    for name in _BLOCKS:
        block = old["params"][name]
        places[name] = start + np.arange(block.size).reshape(block.shape)
        start += block.size
    order = _parameters(structure, places).flatten().astype(int)
    return Optimum(
        _parameters(structure, old["params"]),
        old["covariance"][np.ix_(order, order)],
        _parameters(structure, old["boundary"]).flatten().astype(bool),
        old["n_iter"],
        old["converged"],
    )


def _posterior(old: State) -> Posterior:
    """Name the columns of `timing`, which were τ, α, log α and α τ."""

    def effects(timing: Array, sources: Array) -> Effects:
        return Effects(
            timing[:, 2], timing[:, 0], sources.T, np.empty((0, len(timing)))
        )

    return Posterior(
        old["log_likelihood"],
        old["error"],
        old["levels"],
        mean=effects(old["timing"], old["sources"]),
        std=effects(old["timing_std"], old["sources_std"]),
        acceleration=old["timing"][:, 1],
        acceleration_std=old["timing_std"][:, 1],
        scaled_shift=old["timing"][:, 3],
    )


def _population(space: Manifold, params: Parameters, old: State) -> TimeShiftPopulation:
    if "tube" in old:
        return PointPopulation(
            space, params, old["tube"], old["reference"], old["variance_errors"]
        )
    return ScorePopulation(space, params, old["origin"], old["is_scalar"])


def _model(state: State) -> TimeShiftModel:
    model, curves = unfitted(TimeShiftModel, state), state["_curves"]
    structure = Structure(
        curves.get("names", ("arc length",)),
        tuple(state["_design"].names),
        curves["params"]["mixing"].shape[1],
    )
    optimum = _optimum(structure, state["_optimum"])
    times = state["_subjects"].panel.times
    population = _population(model.space, optimum.params, curves)
    search = Search(model.tol, model.max_iter, model.p0 is not None)
    model.fit_ = TimeShiftFit(
        space=model.space,
        columns=model.columns,
        reference=curves.get("reference"),
        subjects=state["_subjects"],
        suspects=state["suspect_shapes_"],
        ranges=Ranges(Range(float(times.min()), float(times.max()))),
        converged=state["converged_"],
        n_iter=state["n_iter_"],
        design=state["_design"],
        population=population,
        optimum=optimum,
        search=search,
        assessment=assess(population, state["_subjects"], search),
        fixed_p0=model.p0,
        log_likelihood=state["log_likelihood_"],
        quadrature_error=state["quadrature_error_"],
        **state["_cohort"],
    )
    return model


BUILDERS: Builders = {
    "learning.time_shift.TimeShiftModel": _model,
    "learning._time_shift_summary.Cohort": dict,
    "learning._time_shift_results.Subjects": lambda old: SubjectPosteriors(**old),
    "learning._time_shift_points.PointCurves": dict,
    "learning._time_shift_scores.ScoreCurves": dict,
    "numerics.time_shift.curved.Tube": lambda old: FermiCoordinates(**old),
    "numerics.time_shift.fitting.Optimum": dict,
    "numerics.time_shift.model.Panel": lambda old: Panel(**old),
    "numerics.time_shift.model.Parameters": dict,
    "numerics.time_shift.posterior.Posterior": _posterior,
}
