"""The hierarchical model of format 1."""

from functools import partial

from geomstats_hgpm.data.screening.ranges import Range, Ranges
from geomstats_hgpm.io.persistence.encoding import build
from geomstats_hgpm.io.persistence.format_1.state import Builders, State, unfitted
from geomstats_hgpm.learning.hierarchical.fit import HierarchicalFit
from geomstats_hgpm.learning.hierarchical.model import (
    HierarchicalGeodesicPolynomialModel,
)
from geomstats_hgpm.learning.hierarchical.subjects import SubjectPolynomials


def _subjects(state: State) -> SubjectPolynomials:
    table = state["table"]
    columns = ("n_visits", "error", "total", "r_squared")
    arrays = (table[name].to_numpy() for name in columns)
    return SubjectPolynomials(table.index, state["frames"], *arrays)


def _model(state: State) -> HierarchicalGeodesicPolynomialModel:
    model = unfitted(HierarchicalGeodesicPolynomialModel, state)
    subjects, covariates = state["_subjects"], state["covariates_"]
    sizes = state["size_model_"]
    time = state["_design"].time
    times = Range(time.origin - time.spread, time.origin + time.spread)
    model.fit_ = HierarchicalFit(
        space=model.space,
        columns=model.columns,
        y_columns=state["_y_columns"],
        reference=state["reference_"],
        subjects=subjects,
        n_subjects=len(covariates),
        n_visits=int(subjects.n_visits[subjects.labels.isin(covariates.index)].sum()),
        suspects=state["suspect_shapes_"],
        ranges=Ranges(None if time.is_periodic else times),
        converged=state["converged_"],
        n_iter=state["n_iter_"],
        method=state["method_"],
        design=state["_design"],
        population=state["_population"],
        variances=state["_variances"],
        covariates=covariates,
        errors=state["_errors"],
        size=None if sizes is None else sizes.fit_,
    )
    return model


BUILDERS: Builders = {
    "learning.hierarchical.HierarchicalGeodesicPolynomialModel": _model,
    "learning._subjects.Subjects": _subjects,
    "learning._cohort_design.CohortDesign": partial(build, "hierarchical design"),
    "numerics.population.Population": partial(build, "hierarchical population"),
    "numerics.variance_components.Variances": partial(build, "isotropic covariance"),
}
