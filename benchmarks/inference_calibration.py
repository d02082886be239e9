"""Error rates, coverage and power of the inference tools, on simulated shapes.

python -m benchmarks.inference_calibration [N_SIMULATIONS]
"""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.simulation import simulate
from geomstats_hgpm import (
    HierarchicalGeodesicPolynomialModel,
    KendallShapeSpace,
    ProcrustesShapeSpace,
    bootstrap,
    covariate_tests,
    landmark_test,
    permutation_test,
)

DESIGNS = {
    "balanced": {},
    "staggered": {"visits": (1, 5)},
    "correlated nuisance": {"correlation": 0.7},
    "correlated noise": {"smooth": True},
    "all three": {"visits": (1, 5), "correlation": 0.7, "smooth": True},
}
N_DRAWS = 199
K_LANDMARKS = 30


def make_model():
    space = ProcrustesShapeSpace(K_LANDMARKS, 3)
    return HierarchicalGeodesicPolynomialModel(space, covariates=["nuisance", "tested"])


def null_trial(seed, design):
    """Tell which tests reject a true null at 0.05, and whether 95% bands cover."""
    data, model = simulate(seed, **design), make_model()
    arguments = (model, data.table, data.points)
    options = {"random_state": seed, "progress": False}
    tests = covariate_tests(*arguments, N_DRAWS, **options).to_frame().loc["tested"]
    landmarks = landmark_test(*arguments, "tested", N_DRAWS, **options)
    draws = bootstrap(*arguments, N_DRAWS, **options)

    grid = pd.DataFrame(
        {"time": np.linspace(60, 92, 17), "nuisance": 0.5, "tested": 0.5}
    )
    band, contrast = draws.band(grid), draws.contrast(grid, grid.assign(tested=-0.5))
    errors = KendallShapeSpace(K_LANDMARKS, 3).metric.dist(
        band.estimate, data.truth(grid)
    )
    return {
        **(tests["pvalue"] <= 0.05),
        "family-wise": landmarks.pvalues.min() <= 0.05,
        "band covers": np.all(errors <= band.radius),
        "contrast covers": np.all(contrast.distance <= contrast.radius),
    }


def power_trial(seed, design, effect):
    data = simulate(seed, effect=effect, **design)
    result = permutation_test(
        make_model(), data.table, data.points, "tested", N_DRAWS, seed, progress=False
    )
    return result.pvalue <= 0.05


def main(n_simulations=1000):
    run, rates, power = Parallel(n_jobs=-1), {}, {}
    for index, (name, design) in enumerate(DESIGNS.items()):
        seeds = range(index * n_simulations, (index + 1) * n_simulations)
        rates[name] = pd.DataFrame(
            run(delayed(null_trial)(seed, design) for seed in seeds)
        ).mean()
        power[name] = {
            effect: np.mean(
                run(delayed(power_trial)(seed, design, effect) for seed in seeds[::5])
            )
            for effect in (0.003, 0.006, 0.012)
        }
    print(
        f"Share of {n_simulations} null simulations:",
        pd.DataFrame(rates).T.round(3).to_string(),
        sep="\n",
    )
    print(
        "\nPower, by length of the effect:", pd.DataFrame(power).T.to_string(), sep="\n"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
