"""Fit the families and the classes to public cohorts.

    python -m benchmarks.time_shift_real_noise FOLDER [grades] [soybean] [classes] [mmse]

The folder holds scores/toenail.csv, scores/knee.csv, scores/soybean.csv and r/paquid.csv.
"""

import sys
import time
from pathlib import Path

import pandas as pd

from geomstats_hgpm import LogisticSpace, TimeShiftModel


def fit(name, table, score, low, high, **options):
    model, start = (
        TimeShiftModel(LogisticSpace(1, low, high), **options),
        time.process_time(),
    )
    model.fit(table, table[score])
    print(
        f"{name} {options}: {time.process_time() - start:.1f} s, {model.noise_[0]}, "
        f"converged {model.converged_}, log-likelihood {model.log_likelihood_:.1f}, "
        f"BIC {model.bic_:.1f}",
        flush=True,
    )
    return model


def grades(read):
    fit("toenail", read("scores/toenail"), "y", 0, 1)
    fit("knee", read("scores/knee"), "y", 1, 5)


def soybean(read):
    for noise in ("gaussian", "proportional"):
        fit(
            "soybean",
            read("scores/soybean"),
            "weight",
            0,
            40,
            noise=noise,
            amplitude=True,
        )


def classes(read):
    for count in (1, 2):
        model = fit("PAQUID", read("r/paquid"), "MMSE", 0, 30, n_classes=count)
    print(model.classes_, f"entropy {model.entropy_:.2f}", sep="\n", flush=True)


def mmse(read):
    """Forecast the last visit of each subject who has an earlier one."""
    table = read("r/paquid").dropna(subset="MMSE")
    times = table.groupby("subject").time
    is_last = (times.transform("max") == table.time) & (times.transform("size") > 1)
    model = fit(
        "PAQUID", table[~is_last], "MMSE", 0, 30, noise="binomial", amplitude=True
    )
    found, actual = model.forecast(table[is_last]), table.MMSE[is_last].to_numpy()
    miss = (found.lower - actual).clip(min=0) + (actual - found.upper).clip(min=0)
    score = found.upper - found.lower + 40 * miss
    print(f"covers {(miss == 0).mean():.1%}, interval score {score.mean():.1f}")


if __name__ == "__main__":
    for study in (grades, soybean, classes, mmse):
        if study.__name__ in sys.argv[2:] or len(sys.argv) == 2:
            study(lambda name: pd.read_csv(Path(sys.argv[1]) / f"{name}.csv"))
