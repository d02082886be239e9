"""Bias and coverage of the joint model on simulated cohorts, beside the plain model's.

`dropout`: a noisy marker drives one cause and guards against another, and a covariate acts
on the first. `entry`: subjects join late, and only if they have had no event.
"""

import argparse
from dataclasses import replace

import pandas as pd
from geomstats.geometry.euclidean import Euclidean
from sklearn.base import clone

from benchmarks.events_truth import EVENT, LINES, Cause, simulate
from geomstats_hgpm import TimeShiftModel

TRUTH = replace(LINES, noise=(0.6,))
DEATH, RECOVERY = Cause(-3.8, 1.2, 1.5, 0.5), Cause(-2.8, 0.8, -0.4)
TRAJECTORY = {"t0": 1.0, "v0": 0.3, "time_shift_std": 2.5, "log_acceleration_std": 0.5}
STUDIES = {
    "dropout": ([DEATH, RECOVERY], (0, 0), {"event": EVENT}),
    "entry": ([DEATH], (0, 6), {"event": EVENT, "entry": "entry"}),
}


def true_values(causes):
    values = dict(TRAJECTORY)
    for status, cause in enumerate(causes, 1):
        suffix = f"_{status}" if len(causes) > 1 else ""
        values[f"association{suffix}"] = cause.association
        values[f"weibull_shape{suffix}"] = cause.shape
        values[f"hazard{suffix}[group]"] = cause.on_group
    return pd.Series(values)


def run(study, n_cohorts, n_subjects):
    """Yield each cohort's estimates. The first cohort's fits start the others."""
    causes, entry, options = STUDIES[study]
    plain = TimeShiftModel(Euclidean(1), p0=TRUTH.position[0], suspects="keep")
    joint = clone(plain).set_params(
        covariates=["group"], acts_on={"group": "hazard"}, **options
    )
    models, starts = {"joint": joint, "plain": plain}, {}
    for seed in range(n_cohorts):
        X, y = simulate(TRUTH, causes, n_subjects, seed, entry)
        for name, model in models.items():
            if name == "joint" or seed < 50:
                fitted = clone(model).fit(X, y, start=starts.get(name))
                starts.setdefault(name, fitted)
                table = fitted.estimates_.assign(
                    model=name, converged=fitted.converged_
                )
                yield table.assign(truth=true_values(causes)).dropna(subset="truth")


def report(tables):
    rows = pd.concat(tables).eval("covers = lower <= truth <= upper")
    return rows.groupby(["model", "parameter"]).agg(
        cohorts=("truth", "size"),
        converged=("converged", "mean"),
        truth=("truth", "first"),
        mean=("estimate", "mean"),
        error_of_mean=("estimate", "sem"),
        covers=("covers", "mean"),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--cohorts", type=int, default=200)
    parser.add_argument("--subjects", type=int, default=120)
    args = parser.parse_args()
    print(report(run(args.study, args.cohorts, args.subjects)).round(3).to_string())
