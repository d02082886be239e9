"""Whether any other start beats the time-shift model's default fit.

The cohorts are simulated, or random subsets of the subjects of public studies. Each is
refitted from random populations, which are far more varied than the default's starts.

    python -m benchmarks.time_shift_maxima --data FOLDER --cohorts 200
"""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.positive_reals import PositiveReals
from scipy.special import expit

from benchmarks.time_shift_truth import Truth, simulate_scores
from geomstats_hgpm import LogisticSpace, TimeShiftModel
from geomstats_hgpm.learning.time_shift.fitting import fit_scores
from geomstats_hgpm.learning.time_shift.start import moment_start, positions

STUDIES = [
    ("r/paquid.csv", ["MMSE"], LogisticSpace(1, 0, 30), 0, (12, 40)),
    ("r/paquid.csv", ["IST"], LogisticSpace(1, 0, 40), 0, (15, 150)),
    (
        "r/paquid.csv",
        ["MMSE", "BVRT", "IST"],
        LogisticSpace(3, 0, [30, 15, 40]),
        1,
        (15, 40),
    ),
    ("scores/cow.csv", ["weight"], LogisticSpace(1, 0, 900), 0, (15, 120)),
    ("scores/soybean.csv", ["weight"], LogisticSpace(1, 0, 32), 0, (10, 40)),
    ("scores/pbcseq.csv", ["bili"], PositiveReals(), 0, (15, 40)),
    ("scores/mental.csv", ["panss"], Euclidean(1), 0, (15, 100)),
]


def subsampled(folder, study, rng):
    """Return a model, and some of a study's subjects."""
    path, columns, space, n_sources, sizes = study
    table = pd.read_csv(folder / path)
    chosen = rng.choice(table.subject.unique(), rng.integers(*sizes), replace=False)
    table = table[table.subject.isin(chosen)]
    return TimeShiftModel(space, n_sources=n_sources), table, table[columns]


def one_score(rng):
    """Return a model, and a simulated cohort that is early, midway or late."""
    truth = Truth(position=(rng.uniform(-3, 3),), noise=(rng.uniform(0.03, 0.1),))
    cohort = simulate_scores(truth, rng.integers(15, 150), rng.integers(2**31), (2, 5))
    return TimeShiftModel(LogisticSpace()), *cohort


def several_scores(rng, n_scores=5, n_sources=2, n_subjects=40):
    """Return a model, and simulated scores that vary in more ways than it has sources."""
    subject = np.arange(n_subjects).repeat(4)
    time = rng.uniform(64, 76, n_subjects)[subject] + np.tile([0, 2, 4, 6], n_subjects)
    onset, pace = rng.normal([76, 0], [5, 0.5], (n_subjects, 2))[subject].T
    arcs = np.outer(np.exp(pace) * (time - onset), np.linspace(0.3, 0.1, n_scores))
    arcs += rng.normal(np.linspace(0, -2, n_scores), 0.5, (n_subjects, n_scores))[
        subject
    ]
    scores = rng.normal(30 * expit(-arcs), 1.5).round().clip(0, 30)
    model = TimeShiftModel(LogisticSpace(n_scores, 0, 30), n_sources=n_sources)
    return model, pd.DataFrame({"subject": subject, "time": time}), scores


def cohort(folder, seed):
    """Return the name, model, table and scores of one cohort."""
    rng, kind = np.random.default_rng(seed), seed % (len(STUDIES) + 3)
    if kind < len(STUDIES):
        return "+".join(STUDIES[kind][1]), *subsampled(folder, STUDIES[kind], rng)
    if kind < len(STUDIES) + 2:
        return "one simulated", *one_score(rng)
    return "five simulated", *several_scores(rng)


def random_start(fit, rng):
    """Return a population at any stage, in either direction, with any sources."""
    chart, panel = fit.population.chart, fit.subjects.panel
    start = moment_start(chart, panel, fit.params.structure)
    spread = np.nanstd(positions(chart, panel), axis=0)
    delay = 1.5 * panel.times.std() * rng.normal()
    sign = rng.choice([1, 1, 1, -1])
    rate = sign * start.rate * np.exp(rng.normal(0, 0.5, spread.shape))
    factor = start.factor.copy()
    factor[:2, :2] *= np.exp(rng.normal(0, 0.6, 2))
    return replace(
        start,
        position=start.position + rate * delay,
        coefficients=rate[:, None],
        t0=np.asarray(start.t0 + delay),
        mixing=rng.normal(0, 0.4 * spread[:, None], start.mixing.shape),
        factor=factor,
    )


def shortfall(fit, n_starts, rng):
    """Return by how many nats the best of some random starts beats a fit."""
    best = fit.log_likelihood
    for _ in range(n_starts):
        search = replace(fit.search, tol=0.01, max_iter=60)
        start = random_start(fit, rng)
        posterior = fit_scores(fit.population.chart, fit.subjects.panel, start, search)[
            1
        ]
        best = np.fmax(best, posterior.log_likelihood.sum() - posterior.error.sum())
    return best - fit.log_likelihood


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--cohorts", type=int, default=200)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--starts", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    gaps = []
    for seed in range(options.first, options.first + options.cohorts):
        name, model, table, scores = cohort(options.data, seed)
        fit = model.fit(table, scores).fit_
        gaps.append(shortfall(fit, options.starts, np.random.default_rng(seed)))
        print(seed, name, f"converged={fit.converged} {gaps[-1]:.2f}", flush=True)
    print(f"Beaten by over 0.5 nat: {np.sum(np.array(gaps) > 0.5)} of {len(gaps)}")


if __name__ == "__main__":
    main()
