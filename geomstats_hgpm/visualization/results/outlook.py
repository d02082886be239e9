"""Each subject's own curve, from the first visit to a likely next one."""

import numpy as np
import pandas as pd

from geomstats_hgpm.learning.calibration import Forecast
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


def rows_at(study: Study, times: pd.DataFrame) -> pd.DataFrame:
    """List subjects at some times, with the covariates of their latest visit by then.

    Parameters
    ----------
    study : Study
    times : DataFrame
        A row of times for each subject's code, none before its first visit.

    Returns
    -------
    table : DataFrame
        To predict from: a row for each of the times, subject by subject.
    """
    visits, rows = study.visits, study.sound
    seen = pd.DataFrame(
        {"code": visits.codes[rows], "time": visits.times[rows], "row": rows}
    )
    codes = np.repeat(times.index, times.shape[1])
    asked = pd.DataFrame({"code": codes, "time": np.ravel(times)}).sort_values("time")
    latest = pd.merge_asof(asked, seen.sort_values("time"), on="time", by="code")
    table = study.cohort.table.iloc[latest["row"].set_axis(asked.index).sort_index()]
    table = table.reset_index(drop=True)
    table[study.model.columns.time] = np.ravel(times)
    return table


def steps(start: pd.Series, end: pd.Series, count: int) -> pd.DataFrame:
    """Return a row of even steps for each subject."""
    return pd.DataFrame(np.linspace(start, end, count).T, start.index)


def forecast(study: Study, times: pd.DataFrame) -> Forecast:
    """Forecast subjects at some times; with no intervals, if the cohort is too small."""
    model, rows = study.model, rows_at(study, times)
    with profiles.extrapolating():
        try:
            return model.forecast(rows, study.options.confidence)
        except ValueError:
            return Forecast(model.predict(rows), None, None)
