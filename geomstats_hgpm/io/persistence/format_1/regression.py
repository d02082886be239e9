"""The regression of format 1."""

import numpy as np

from geomstats_hgpm.io.persistence.encoding import build
from geomstats_hgpm.io.persistence.format_1.state import Builders, State, unfitted
from geomstats_hgpm.learning.polynomial_regression import GeodesicPolynomialRegression


def _regression(state: State) -> GeodesicPolynomialRegression:
    model = unfitted(GeodesicPolynomialRegression, state)
    design = {
        "origin": np.atleast_1d(state["mean_"]),
        "spreads": state["_spreads"],
        "basis": state["_monomials"],
        "columns": state["_columns"],
    }
    fit = {
        "space": model.space,
        "design": build("predictor design", design),
        "intercept": state["intercept_"],
        "coef": state["coef_"],
        "reference": state["reference_"],
        "y_columns": state["_y_columns"],
        "error": state["error_"],
        "r_squared": state["training_score_"],
        "suspects": state["suspect_shapes_"],
        "converged": state["converged_"],
        "n_iter": state["n_iter_"],
    }
    model.fit_ = build("regression fit", fit)
    return model


BUILDERS: Builders = {
    "learning.polynomial_regression.GeodesicPolynomialRegression": _regression,
}
