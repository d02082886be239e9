"""The time-shift model of format 1."""

from functools import partial

from geomstats_hgpm.io.persistence.encoding import build
from geomstats_hgpm.io.persistence.format_1.state import Builders, State, unfitted
from geomstats_hgpm.learning.time_shift.fit import TimeShiftFit
from geomstats_hgpm.learning.time_shift.fitting import Search
from geomstats_hgpm.learning.time_shift.model import TimeShiftModel


def _model(state: State) -> TimeShiftModel:
    model, curves = unfitted(TimeShiftModel, state), state["_curves"]
    model.fit_ = TimeShiftFit(
        space=model.space,
        columns=model.columns,
        reference=getattr(curves, "reference", None),
        subjects=state["_subjects"],
        suspects=state["suspect_shapes_"],
        converged=state["converged_"],
        n_iter=state["n_iter_"],
        design=state["_design"],
        curves=curves,
        optimum=state["_optimum"],
        search=Search(model.tol, model.max_iter, model.p0 is not None),
        fixed_p0=model.p0,
        log_likelihood=state["log_likelihood_"],
        quadrature_error=state["quadrature_error_"],
        **state["_cohort"],
    )
    return model


BUILDERS: Builders = {
    "learning.time_shift.TimeShiftModel": _model,
    "learning._time_shift_summary.Cohort": dict,
    "learning._time_shift_results.Subjects": partial(build, "time-shift subjects"),
    "learning._time_shift_points.PointCurves": partial(build, "curves of points"),
    "learning._time_shift_scores.ScoreCurves": partial(build, "curves of scores"),
    "numerics.time_shift.curved.Tube": partial(build, "tube"),
    "numerics.time_shift.fitting.Optimum": partial(build, "time-shift optimum"),
    "numerics.time_shift.model.Panel": partial(build, "time-shift visits"),
    "numerics.time_shift.model.Parameters": partial(build, "time-shift parameters"),
    "numerics.time_shift.posterior.Posterior": partial(build, "time-shift posterior"),
}
