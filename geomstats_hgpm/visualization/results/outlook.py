"""Each subject's own curve, from the first visit to a likely next one."""

import numpy as np
import pandas as pd

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.charts import holds_scores
from geomstats_hgpm.learning.time_shift.model import TimeShiftModel
from geomstats_hgpm.visualization import profiles
from geomstats_hgpm.visualization.results.study import Study


def follow_up(study: Study) -> pd.DataFrame:
    """Return, by subject's code, the ``first``, the ``last`` and the ``next`` time.

    The next is half the usual follow-up ahead. It passes the cohort's last time by no
    more than the usual gap between visits. Subjects with no sound visit are absent.
    """
    visits, rows = study.visits, study.sound
    times = pd.Series(visits.times[rows]).sort_values()
    by_subject = times.groupby(visits.codes[rows][times.index])
    table = pd.DataFrame({"first": by_subject.min(), "last": by_subject.max()})
    gaps, lengths = by_subject.diff(), table["last"] - table["first"]
    gap, length = (np.nan_to_num(each[each > 0].quantile()) for each in (gaps, lengths))
    ahead = np.minimum(table["last"] + length / 2, study.times[-1])
    return table.assign(next=np.maximum(ahead, table["last"] + gap))


def subject_curves(study: Study, times: pd.DataFrame) -> dict[str, Array]:
    """Predict subjects, with the covariates of their latest visit before each time.

    Parameters
    ----------
    study : Study
    times : DataFrame
        A row of rising times for each subject's code.

    Returns
    -------
    curves : dict of arrays, shape=[*times.shape, *space.shape]
        ``fitted``; for scores also ``population``, and the ``lower`` and ``upper`` ends
        of the prediction intervals.
    """
    model, X, _ = study.data
    visits, rows = study.visits, study.sound
    seen = pd.DataFrame(
        {"code": visits.codes[rows], "time": visits.times[rows], "row": rows}
    )
    codes = np.repeat(times.index, times.shape[1])
    asked = pd.DataFrame({"code": codes, "time": np.ravel(times)}).sort_values("time")
    latest = pd.merge_asof(asked, seen.sort_values("time"), on="time", by="code")
    table = X.iloc[latest["row"].set_axis(asked.index).sort_index()].reset_index(
        drop=True
    )
    table[model.columns.time] = np.ravel(times)
    with profiles.extrapolating():
        if not holds_scores(model.space):
            curves = {"fitted": model.predict(table)}
        elif isinstance(model, TimeShiftModel):
            found = model.forecast(table, study.options.confidence)
            curves = {"fitted": found.mean, "lower": found.lower, "upper": found.upper}
            curves["population"] = model.predict(table, "population")
        else:
            curves = {
                "fitted": model.predict(table),
                "population": model.predict(table, "population"),
            }
    shape = *times.shape, *model.space.shape
    return {name: np.reshape(values, shape) for name, values in curves.items()}
