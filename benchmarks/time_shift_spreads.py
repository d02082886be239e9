"""The level of the time-shift model's tests when a small group varies more, or less.

Ten patients and fifty controls are simulated with no difference in mean onset or pace.

    python -m benchmarks.time_shift_spreads --cohorts 1000
"""

import argparse

import numpy as np
import pandas as pd

from benchmarks.time_shift_truth import Truth, visit_table
from geomstats_hgpm import LogisticSpace, TimeShiftModel


def cohort(seed, ratio, n_patients=10, n_controls=50):
    """Return a cohort whose patients' shifts and log paces have `ratio` times the SD."""
    rng, truth = (
        np.random.default_rng(seed),
        Truth(log_acceleration_std=0.3, time_shift_std=4.0),
    )
    table, latent = visit_table(truth, n_patients + n_controls, rng)
    is_patient = (table.subject < n_patients).to_numpy()
    latent[is_patient] *= ratio
    mean = truth.mean(latent, table.time.to_numpy())[:, 0]
    return table.assign(group=is_patient), rng.normal(mean, truth.noise)


def pvalues(table, scores, start):
    """Return the p-values that a user reads."""
    reduced = TimeShiftModel(LogisticSpace(), tol=0.01).fit(table, scores, start=start)
    full = TimeShiftModel(LogisticSpace(), ["group"], tol=0.01).fit(
        table, scores, start=reduced
    )
    effects = full.summary().tables["Effect of one more unit of each covariate"]
    found = dict(zip(("onset", "pace"), effects.pvalue, strict=True))
    return found | {"ratio": full.likelihood_ratio_test(reduced).pvalue}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=200)
    parser.add_argument("--ratios", type=float, nargs="+", default=[0.5, 1.0, 2.0])
    options = parser.parse_args()
    for ratio in options.ratios:
        start = TimeShiftModel(LogisticSpace()).fit(*cohort(0, ratio, 50, 250))
        found = [
            pvalues(*cohort(seed, ratio), start) for seed in range(options.cohorts)
        ]
        rejected = (pd.DataFrame(found) < 0.05).mean().round(3).to_dict()
        print(f"SD ratio {ratio:g}: rejected at 5%: {rejected}", flush=True)


if __name__ == "__main__":
    main()
