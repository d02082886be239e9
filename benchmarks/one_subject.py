"""Forecasts, centiles and imputation of held-out subjects, and what the modes cost.

python -m benchmarks.one_subject DATA_FOLDER   # accuracy, on the outside data
python -m benchmarks.one_subject --level 200   # tests with gaps, on simulated nulls
python -m benchmarks.one_subject               # time and memory
"""

import argparse
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from geomstats.geometry.euclidean import Euclidean

from geomstats_hgpm import (
    ExtrapolationWarning,
    ProcrustesShapeSpace,
    permutation_test,
)
from geomstats_hgpm import HierarchicalGeodesicPolynomialModel as Model
from geomstats_hgpm.datasets import make_ventricles
from tests.learning.real_cohorts import (
    held_out_centiles,
    held_out_forecasts,
    rats,
    runners,
    thin_plate_splines,
    tracts,
    wide,
    with_gaps,
)


def accuracy(folder: Path) -> None:
    """Print the errors on the real cohorts."""
    stance, skulls, leaves = runners(folder), rats(folder), wide(folder, "passiflora")
    for name, (table, y), last, degree, n_folds in (
        ("runners", stance, 0.334, 3, 8),
        ("rats", skulls, np.log(30), 2, 9),
        ("Passiflora", leaves, 4, 2, 3),
    ):
        for n_modes in ("auto", 0):
            error, coverage = held_out_forecasts(
                table, y, table["time"] <= last, degree, n_folds, n_modes=n_modes
            )
            print(f"{name}, n_modes={n_modes}: {error:.4f} rad, covers {coverage:.1%}")

    (table, y), (scans, profiles) = wide(folder, "larval_tail"), tracts(folder)
    larvae = Model(
        ProcrustesShapeSpace(*y.shape[1:]), covariates="treatment", time=None
    )
    healthy = scans["case"].to_numpy() == 0
    for name, found in (
        ("larvae", held_out_centiles(larvae, table, y)),
        (
            "tracts",
            held_out_centiles(
                Model(Euclidean(93), time=None), scans[healthy], profiles[healthy]
            ),
        ),
    ):
        print(f"{name}: {np.mean(found > 95):.1%} above the 95th centile")

    for name, (table, y), degree in (("rats", skulls, 2), ("runners", stance, 3)):
        model, errors = Model(ProcrustesShapeSpace(*y.shape[1:]), degree), []
        for seed in range(3):
            given = with_gaps(y, seed=seed)
            both = (
                model.fit(table, given).impute(table, given),
                thin_plate_splines(given, y),
            )
            errors.append([np.sum((each - y) ** 2) for each in both])
        ours, splines = np.sqrt(np.sum(errors, axis=0))
        print(f"{name}: imputation errs by {ours / splines:.2f} of thin-plate splines")


def level(n_cohorts: int) -> None:
    """Print how often tests reject a true null, with two fifths of one score missing."""
    rng, pvalues = np.random.default_rng(0), []
    subjects = np.repeat(np.arange(24), 3)
    table = pd.DataFrame(
        {"subject": subjects, "time": np.tile([0, 1, 2], 24), "group": subjects % 2}
    )
    model = Model(Euclidean(2), covariates=["group"])
    for _ in range(n_cohorts):
        y = 0.5 * rng.normal(size=(24, 2))[subjects] + rng.normal(size=(72, 2))
        y[rng.random(72) < 0.2 + 0.4 * table["group"], 0] = np.nan
        pvalues.append(
            {
                term or "time": permutation_test(
                    model, table, y, term, 199, rng, progress=False
                ).pvalue
                for term in ("group", None)
            }
        )
    print((pd.DataFrame(pvalues) <= 0.05).mean())


def cost() -> None:
    """Print the time and peak memory of the paper-sized cohort, and of larger ones."""
    for n_subjects, n_frames, n_landmarks in (
        (58, 50, 938),
        (58, 5, 9380),
        (580, 5, 938),
    ):
        cohort = make_ventricles(n_subjects, n_frames, n_landmarks, random_state=0)
        model = Model(ProcrustesShapeSpace(n_landmarks, 3), 3, ["TRS", "RVF"], 2)

        def stages(model=model, cohort=cohort):
            marks = [time.perf_counter()]
            for stage in (
                lambda: model.fit(cohort.table, cohort.points),
                lambda: model.mode_shares_,
                lambda: model.forecast(cohort.table[:1]),
            ):
                stage()
                marks.append(time.perf_counter())
            return np.diff(marks)

        tracemalloc.start()
        stages()
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        fit, modes, calibration = stages()
        print(
            f"{n_subjects} × {n_frames} × {n_landmarks}: fit {fit:.2f} s, modes {modes:.2f} s, "
            f"calibration {calibration:.2f} s, peak {peak:.0f} MB"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--level", type=int)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ExtrapolationWarning)
    if arguments.data:
        accuracy(arguments.data)
    elif arguments.level:
        level(arguments.level)
    else:
        cost()
