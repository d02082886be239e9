"""The joint model of log bilirubin and death in the liver study.

Prints the fit and its time, and then judges survival on held-out patients. From the tests
up to a landmark, each patient who is still followed gets a chance of living three more
years. Transplants count as censored, as in JM's analysis.
"""

import timeit

import numpy as np
import pandas as pd
from geomstats.geometry.euclidean import Euclidean
from sklearn.base import clone
from sklearn.model_selection import GroupKFold

from geomstats_hgpm import TimeShiftModel
from geomstats_hgpm.datasets import fetch_liver

LANDMARKS, HORIZON = (1, 3, 5), 3


def kaplan_meier(rows):
    """Return the share who outlive the horizon, and Greenwood's standard error."""
    times, deaths = np.unique(rows.left[rows.dies], return_counts=True)
    at_risk = (rows.left.to_numpy()[:, None] >= times).sum(axis=0)
    share = np.prod(1 - deaths / at_risk)
    return share, share * np.sqrt(np.sum(deaths / at_risk / (at_risk - deaths)))


def concordance(rows, risk):
    """Return Harrell's C, over the deaths within the horizon."""
    left, risk = rows.left.to_numpy(), risk.to_numpy()
    is_pair = rows.dies.to_numpy()[:, None] & (left[:, None] < left)
    return (np.sign(risk[:, None] - risk)[is_pair].mean() + 1) / 2


def held_out(model, X):
    parts = []
    for train, test in GroupKFold(5).split(X, groups=X.subject):
        fitted = clone(model).fit(X.iloc[train], X.bilirubin.iloc[train])
        for landmark in LANDMARKS:
            history = X.iloc[test].query(f"time <= {landmark} < years")
            alive = history.assign(years=landmark, died=False)
            last = history.groupby("subject").tail(1)
            known = fitted.personalize(alive, history.bilirubin)
            survival = known.survival(last.assign(time=landmark + HORIZON))
            parts.append(last.assign(landmark=landmark, survival=survival))
    rows = pd.concat(parts, ignore_index=True).eval("left = years - landmark")
    return rows.assign(dies=rows.died & (rows.left <= HORIZON))


def judge(rows):
    share, error = kaplan_meier(rows)
    return pd.Series(
        {
            "patients": len(rows),
            "forecast": rows.survival.mean(),
            "Kaplan-Meier": share,
            "its error": error,
            "C": concordance(rows, -rows.survival),
            "C of last bilirubin": concordance(rows, rows.bilirubin),
        }
    )


if __name__ == "__main__":
    liver = fetch_liver()
    X = liver.table.assign(bilirubin=np.log(liver.points[:, 0])).eval(
        "died = status == 2"
    )
    model = TimeShiftModel(Euclidean(1), event=("years", "died"))
    seconds = timeit.repeat(lambda: model.fit(X, X.bilirubin), number=1, repeat=3)
    print(model.estimates_.round(3), f"\nThe fit took {np.median(seconds):.2f} s.")
    rows = held_out(model, X)
    for groups in rows.landmark, pd.qcut(rows.survival, 5):
        found = {
            name: judge(part) for name, part in rows.groupby(groups, observed=True)
        }
        print(pd.DataFrame(found).T.round(3).to_string())
