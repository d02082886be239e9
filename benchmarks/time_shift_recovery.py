"""Recovery of time shifts and sources on curved spaces, and the rat skulls."""

import argparse

import numpy as np
import pandas as pd
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.spd_matrices import SPDMatrices

from benchmarks.time_shift_truth import in_random_poses, mode_angle, simulate_points
from geomstats_hgpm import KendallShapeSpace, ProcrustesShapeSpace, TimeShiftModel
from geomstats_hgpm.io import read_cohort

SHAPES = KendallShapeSpace(20, 3)
SHAPE = SHAPES.projection(np.random.default_rng(0).standard_normal(SHAPES.shape))
LARGE = {"speed": 0.05, "source_std": (0.3, 0.2), "noise": 0.01}
# The fitted space, the space to simulate in, its p0, and the sizes of the effects.
CASES = {
    "Kendall shapes": (SHAPES, SHAPES, SHAPE, {"speed": 0.01}),
    "Procrustes shapes": (ProcrustesShapeSpace(20, 3), SHAPES, SHAPE, {"speed": 0.01}),
    "Hypersphere(5)": (Hypersphere(5), Hypersphere(5), np.eye(6)[0], {}),
    "SPDMatrices(3)": (SPDMatrices(3), SPDMatrices(3), np.diag([3.0, 2.0, 1.0]), LARGE),
}


def recover(space, source, p0, sizes, seed):
    cohort = simulate_points(source, p0, 150, seed, **sizes)
    points = in_random_poses(cohort.points, seed) if source is SHAPES else cohort.points
    fits = [
        TimeShiftModel(space, n_sources=count).fit(cohort.table, points)
        for count in range(4)
    ]
    truth = cohort.table.groupby("subject")[["time_shift", "log_acceleration"]].first()
    return {
        **fits[2].random_effects_.corrwith(truth).dropna(),
        "degrees": mode_angle(fits[2], cohort, source),
        "bic_choice": np.argmin([fit.bic_ for fit in fits]),
    }


def report_rats(path):
    rats = read_cohort(path)
    table = rats.table.assign(time=np.log(rats.table.time))
    space = KendallShapeSpace(*rats.points.shape[1:])
    fits = [
        TimeShiftModel(space, n_sources=count).fit(table, rats.points)
        for count in range(5)
    ]
    rows = [
        (fit.log_likelihood_, fit.aic_, fit.bic_, fit.score(table, rats.points))
        for fit in fits
    ]
    print("\nRat skulls on log age, by number of sources")
    print(pd.DataFrame(rows, columns=["log-likelihood", "AIC", "BIC", "R²"]).round(3))
    print(min(fits, key=lambda fit: fit.bic_).summary())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rats", help="the rat skulls as a CSV file")
    parser.add_argument("--cohorts", type=int, default=20)
    args = parser.parse_args()
    for name, case in CASES.items():
        runs = pd.DataFrame(recover(*case, seed) for seed in range(args.cohorts))
        print(
            f"\n{name}: BIC chose two sources in {(runs.pop('bic_choice') == 2).sum()}"
        )
        print(runs.agg(["min", "median", "max"]).round(3), flush=True)
    report_rats(args.rats)


if __name__ == "__main__":
    main()
