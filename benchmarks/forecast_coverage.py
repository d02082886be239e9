"""How often 95% forecasts of last visits cover, on real series of scores and shapes.

New subjects: the cohort is dealt into folds, and each fold is personalized on all its
visits but the last, under a model fitted to the others. Known subjects: one model is
fitted to all but everyone's last visit. The interval score is the width, plus 40 times
the distance by which an interval misses; for shapes the table gives the mean radius.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.positive_reals import PositiveReals
from sklearn.base import clone

from benchmarks.time_shift_truth import Truth, simulate_scores
from geomstats_hgpm import LogisticSpace, ProcrustesShapeSpace, TimeShiftModel
from geomstats_hgpm.learning.time_shift.predictive import score_spread

LINE, GROWTH = Euclidean(1), PositiveReals()
SCORES = {
    "PAQUID MMSE": ("r/paquid", "MMSE", LogisticSpace(high=30)),
    "PAQUID BVRT": ("r/paquid", "BVRT", LogisticSpace(high=15)),
    "PAQUID IST": ("r/paquid", "IST", LogisticSpace(high=40)),
    "PAQUID CES-D": ("r/paquid", "CESD", LogisticSpace(high=60)),
    "PAQUID dependency": ("r/paquid", "HIER", LogisticSpace(high=3)),
    "Oxford boys": ("r/oxboys", "height", LINE),
    "Berkeley height": ("scores/berkeley", "height", LogisticSpace(high=200)),
    "Berkeley weight": ("scores/berkeley", "weight", GROWTH),
    "Soybean": ("scores/soybean", "weight", LogisticSpace(high=30)),
    "Loblolly": ("scores/loblolly", "height", LogisticSpace(high=70)),
    "Cows": ("scores/cow", "weight", LogisticSpace(high=900)),
    "PBC bilirubin": ("scores/pbcseq", "bili", GROWTH),
    "PBC log bilirubin": ("scores/pbcseq", "logbili", LINE),
    "PBC albumin": ("scores/pbcseq", "albumin", LINE),
    "PBC platelets": ("scores/pbcseq", "platelet", GROWTH),
    "PBC prothrombin": ("scores/pbcseq", "protime", LINE),
    "PANSS": ("scores/mental", "panss", LINE),
    "Toenail": ("scores/toenail", "y", LogisticSpace()),
    "Knee pain": ("scores/knee", "y", LINE),
    "DTI mid-tract": ("scores/dti_cca", "cca47", LogisticSpace()),
    "DTI PASAT": ("scores/dti_cca", "pasat", LogisticSpace(high=60)),
}
SHAPES = {
    "Rats": "r/rats",
    "Calvaria": "landmarks/calvaria",
    "Runners": "running/running",
    "Passiflora": "landmarks/passiflora",
}


def read_series(folder, name):
    """Return an unfitted model, a table and its points."""
    if name in SCORES:
        file, score, space = SCORES[name]
        table = pd.read_csv(folder / f"{file}.csv").dropna(subset=score)
        return TimeShiftModel(space), table, table[score].to_numpy(float)
    table = pd.read_csv(folder / f"{SHAPES[name]}.csv")
    if "corrupted" in table:
        table = table[~table["corrupted"]]
    if "speed" in table:
        table = table[table["speed"] == 3.5]
    if "landmark" in table:
        table = table.sort_values(["subject", "time", "landmark"])
        values = table.filter(regex="^[xyz]$").to_numpy()
        table = table.drop_duplicates(["subject", "time"])
        points = values.reshape(len(table), -1, values.shape[1])
    else:
        points = table.filter(regex=r"^[xy]\d+$").to_numpy().reshape(len(table), -1, 2)
    space = ProcrustesShapeSpace(*points.shape[1:])
    return TimeShiftModel(space, n_sources=2), table, points


def judge(model, table, points):
    """Return whether each forecast covers, and its interval score or radius."""
    forecast = model.forecast(table)
    if forecast.radius is not None:
        actual = model.fit_.observe(table, points).take()
        squares = model.fit_.geometry.squared_dist(forecast.mean, actual)
        return np.array([squares <= forecast.radius**2, forecast.radius])
    miss = np.maximum(forecast.lower - points, points - forecast.upper).clip(min=0)
    return np.array([miss == 0, forecast.upper - forecast.lower + 40 * miss])


def last_visits(table):
    times = table.groupby("subject")["time"]
    return (
        (table["time"] == times.transform("max")) & (times.transform("nunique") > 1)
    ).to_numpy()


def new_subjects(model, table, points, seed=0):
    codes, is_last = pd.factorize(table["subject"], sort=True)[0], last_visits(table)
    n_folds = 2 if codes.max() >= 100 else 5
    folds = np.random.default_rng(seed).permutation(codes.max() + 1)[codes] % n_folds
    results = []
    for fold in range(n_folds):
        out = folds == fold
        fitted = clone(model).fit(table[~out], points[~out])
        personal = fitted.personalize(table[out & ~is_last], points[out & ~is_last])
        results.append(judge(personal, table[out & is_last], points[out & is_last]))
    return np.hstack(results)


def known_subjects(model, table, points):
    is_last = last_visits(table)
    fitted = clone(model).fit(table[~is_last], points[~is_last])
    return judge(fitted, table[is_last], points[is_last])


def report_simulated():
    """Print the coverage where the model is true, with and without the widening."""
    for n_subjects, n_cohorts in {4: 40, 10: 30}.items():
        results = []
        for seed in range(n_cohorts):
            cohort = simulate_scores(Truth(), n_subjects, seed=2 * seed)
            table, scores = simulate_scores(Truth(), 60, seed=2 * seed + 1)
            last, model = last_visits(table), TimeShiftModel(LogisticSpace())
            model = model.fit(*cohort).personalize(table[~last], scores[~last])
            fit, scores = model.fit_, np.ravel(scores[last])
            own = score_spread(
                fit.population, fit.queries(table[last], "subject"), {0.025}
            )
            error, (down, up) = (
                scores - own.median[:, 0],
                own.half_widths[0.025][..., 0],
            )
            covers = judge(model, table[last], scores)[0]
            results.append([np.mean((-down < error) & (error < up)), covers.mean()])
        print(
            "| {} | {:.0%} | {:.0%} |".format(n_subjects, *np.mean(results, axis=0)),
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, nargs="?", help="outside data; without it, simulate"
    )
    parser.add_argument("series", nargs="*", default=[*SCORES, *SHAPES])
    parser.add_argument("--seed", type=int, default=0, help="deals the folds")
    parser.add_argument("--known", action="store_true", help="judge known subjects too")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.data is None:
        return report_simulated()
    for name in args.series:
        series = read_series(args.data, name)
        results = [new_subjects(*series, args.seed)]
        results += [known_subjects(*series)] if args.known else []
        cells = [f"{each[0].mean():.0%} | {each[1].mean():.3g}" for each in results]
        print(f"| {name} | {results[0].shape[1]} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
