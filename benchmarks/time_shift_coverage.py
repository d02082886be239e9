"""Bias of the time-shift model's estimates, and coverage of its 95% intervals.

Each simulated cohort has a two-level covariate that acts on onset and on pace. Each
subject has one more visit, three years after the others, that is forecast, not fitted.
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd
from geomstats.geometry.euclidean import Euclidean

from benchmarks.time_shift_truth import (
    CURVES,
    THREE_SCORES,
    Truth,
    simulate_points,
    simulate_scores,
    visit_table,
)
from geomstats_hgpm import KendallShapeSpace, LogisticSpace, TimeShiftModel
from geomstats_hgpm.geometry.dispatch import geometry_of

EFFECTS = {"on_onset": -2.0, "on_pace": 0.3}
SCORE_CASES = {
    "logistic": (LogisticSpace(), Truth(**EFFECTS), 200),
    "line": (Euclidean(1), Truth("line", noise=(0.1,), **EFFECTS), 200),
    "three-scores": (LogisticSpace(3), replace(THREE_SCORES, **EFFECTS), 100),
}


def timing_values(truth):
    return {
        "t0": truth.t0,
        "time_shift_std": truth.time_shift_std,
        "log_acceleration_std": truth.log_acceleration_std,
        "onset[group]": truth.on_onset,
        "pace[group]": truth.on_pace,
    }


def score_values(truth):
    p0 = CURVES[truth.curve](np.array(truth.position))
    v0 = np.array(truth.rate) * (p0 * (1 - p0) if truth.curve == "logistic" else 1)
    values = timing_values(truth)
    for stem, numbers in {"p0": p0, "v0": v0, "noise_std": truth.noise}.items():
        for place, number in enumerate(numbers):
            values[stem if len(p0) == 1 else f"{stem}[{place}]"] = number
    for place, size in enumerate(np.linalg.svd(np.array(truth.mixing))[1], 1):
        values[f"source_std[{place}]"] = size
    return values


def parameter_rows(model, values):
    table = model.estimates_.loc[list(values)].assign(truth=pd.Series(values))
    table["covered"] = table.truth.between(table.lower, table.upper).astype(float)
    return table[["truth", "estimate", "std_error", "covered"]]


def with_shares(table, shares):
    return pd.concat([table, pd.DataFrame({"covered": shares})])


def score_cohort(case, seed):
    space, truth, n_subjects = SCORE_CASES[case]
    rng = np.random.default_rng(seed)
    table, latent = visit_table(truth, n_subjects, rng, visits=(4, 10))
    last = ~table.subject.duplicated(keep="last").to_numpy()
    table.loc[last, "time"] += 2
    times, group = table.time.to_numpy(), table.group.to_numpy()
    scores = rng.normal(truth.mean(latent, times, group), truth.noise)
    model = TimeShiftModel(space, ["group"], truth.n_latent - 2)
    model.fit(table[~last], scores[~last])

    forecast, new = model.forecast(table[last]), scores[last]
    log_pace, shift = truth.effects(latent[last], group[last])
    start = truth.position[0] + latent[last, 2:] @ np.array(truth.mixing[0])
    arrival = truth.t0 + shift - start / (truth.rate[0] * np.exp(log_pace))
    reached = model.time_to_reach(CURVES[truth.curve](0.0), score=0)
    shares = {
        "forecast": np.mean((forecast.lower < new) & (new < forecast.upper)),
        "time_to_reach": np.mean((reached.lower < arrival) & (arrival < reached.upper)),
    }
    return with_shares(parameter_rows(model, score_values(truth)), shares)


def shape_cohort(seed):
    space = KendallShapeSpace(8, 2)
    p0 = space.projection(np.random.default_rng(0).standard_normal(space.shape))
    cohort = simulate_points(space, p0, 150, seed, visits=(6, 6), **EFFECTS)
    table, points = cohort.table, cohort.points
    last = ~table.subject.duplicated(keep="last").to_numpy()
    try:
        model = TimeShiftModel(space, ["group"], 2).fit(table[~last], points[~last])
    except ValueError as error:
        print(f"Cohort {seed} was refused: {error}")
        return None
    forecast = model.forecast(table[last][:30])
    errors = geometry_of(space).squared_dist(forecast.mean, points[last][:30])
    values = timing_values(Truth(**EFFECTS)) | {"speed": 0.015, "noise_std": 0.002}
    values |= {"source_std[1]": 0.06, "source_std[2]": 0.04}
    shares = {"forecast": np.mean(errors < forecast.radius**2)}
    return with_shares(parameter_rows(model, values), shares)


def null_pvalue(seed):
    table, scores = simulate_scores(Truth(), 200, seed)
    reduced = TimeShiftModel(LogisticSpace()).fit(table, scores)
    full = TimeShiftModel(LogisticSpace(), ["group"]).fit(table, scores, start=reduced)
    return full.likelihood_ratio_test(reduced).pvalue


def main():
    cases = [*SCORE_CASES, "shapes", "null"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    parser.add_argument("--cohorts", type=int, default=400)
    args = parser.parse_args()
    for case in args.cases:
        seeds = range(args.cohorts)
        print(f"\n{case}: {args.cohorts} simulated cohorts")
        if case == "null":
            rejected = np.mean([null_pvalue(seed) < 0.05 for seed in seeds])
            print(
                f"The 5% likelihood-ratio test rejects a true null in {rejected:.1%}."
            )
            continue
        runs = pd.concat(
            shape_cohort(seed) if case == "shapes" else score_cohort(case, seed)
            for seed in seeds
        ).groupby(level=0, sort=False)
        table = runs.mean().assign(spread=runs.estimate.std())
        print(table.to_string(float_format="{:.4g}".format), flush=True)


if __name__ == "__main__":
    main()
