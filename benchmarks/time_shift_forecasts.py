"""Forecasts of the last visit of held-out PAQUID subjects, beside Leaspy's.

Each split fits three scores with two sources to 250 subjects. The others are
personalized on all their visits but the last. Errors are shares of each score's range.
"""

import argparse

import numpy as np
import pandas as pd

from benchmarks.time_shift_common import (
    PAQUID_MAXIMA,
    read_paquid,
    run_leaspy,
    split_paquid,
)
from geomstats_hgpm import LogisticSpace, TimeShiftModel

SCORES = list(PAQUID_MAXIMA)


def compare(paquid, seed, args):
    train, history, future = split_paquid(paquid, seed)
    model = TimeShiftModel(LogisticSpace(3), n_sources=2).fit(train, train[SCORES])
    ours = model.personalize(history, history[SCORES]).forecast(future)
    carried = history.sort_values("time").groupby("subject")[SCORES].last()
    forecasts = {
        "ours": ours.mean,
        "last value": carried.loc[future.subject].to_numpy(),
    }
    if args.leaspy:
        tables = {"train": train, "history": history, "future": future}
        peer = run_leaspy(args.leaspy, SCORES, tables, {"sources": 2}, args.cache)
        forecasts["Leaspy"] = np.array(peer["forecasts"])
    actual = future[SCORES].to_numpy()
    known = ~np.isnan(actual + forecasts["last value"])
    row = {("scores", "count"): known.sum()}
    for name, forecast in forecasts.items():
        errors = (forecast - actual)[known]
        row["RMSE", name] = np.sqrt(np.mean(errors**2))
        row["MAE", name] = np.mean(np.abs(errors))
    row["coverage", "ours"] = ((ours.lower <= actual) & (actual <= ours.upper))[
        known
    ].mean()
    return row


def report_last_visits(paquid):
    """Fit MMSE alone to all but every subject's last score, and forecast that."""
    table = paquid.dropna(subset="MMSE").sort_values(["subject", "time"])
    is_last = table.subject.duplicated() & ~table.subject.duplicated(keep="last")
    past, last = table[~is_last], table[is_last]
    model = TimeShiftModel(LogisticSpace(), ["CEP", "male"]).fit(past, past.MMSE)
    forecast = model.forecast(last)
    outcomes = pd.DataFrame(
        {"worse": forecast.upper < last.MMSE, "better": forecast.lower > last.MMSE}
    )
    print("\nShare of last MMSE scores outside the 95% interval, by dementia")
    shares = outcomes.groupby(last.dem).mean().assign(count=last.groupby("dem").size())
    print(shares.round(3), f"\nCovered: {1 - outcomes.any(axis=1).mean():.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paquid", help="PAQUID as a CSV file")
    parser.add_argument("--leaspy", help="a Python interpreter that has Leaspy 2.1")
    parser.add_argument("--cache", help="a folder in which to keep Leaspy's results")
    parser.add_argument("--splits", type=int, default=5)
    args = parser.parse_args()
    paquid = read_paquid(args.paquid)
    table = pd.DataFrame(compare(paquid, seed, args) for seed in range(args.splits))
    table = table.astype(float)
    table.loc["mean"] = table.mean()
    table.columns = pd.MultiIndex.from_tuples(table.columns)
    print(table.sort_index(axis=1).round(4).to_string())
    report_last_visits(paquid)


if __name__ == "__main__":
    main()
