"""The span of time over which the data support the population's curve."""

import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.euclidean import Euclidean

from geomstats_hgpm import ExtrapolationWarning, ProcrustesShapeSpace
from geomstats_hgpm import HierarchicalGeodesicPolynomialModel as Model
from geomstats_hgpm.design.span import supported_span
from tests.learning.real_cohorts import wide


def test_passifloras_sizes_stay_among_the_real_ones_within_the_span(data_dir):
    table, y = wide(data_dir, "passiflora")
    model = Model(ProcrustesShapeSpace(15, 2), 2, include_size=True).fit(table, y)
    start, end = model.time_span_
    assert start == 1 and 12 <= end <= 17
    sizes = np.linalg.norm(y - y.mean(axis=1, keepdims=True), axis=(1, 2))
    smallest = pd.Series(sizes).groupby(table["time"]).min().loc[:end]
    typical = model.predict(smallest.index.to_frame())
    assert np.all(np.linalg.norm(typical, axis=(1, 2)) > smallest)
    with pytest.warns(ExtrapolationWarning, match="time 22 .* from time 1 to"):
        model.without_subjects().predict(pd.DataFrame({"time": [3, 22]}))
    model.predict(table)
    assert "not typical" in repr(model.summary())


@pytest.mark.parametrize("dim", [1, 30])
@pytest.mark.parametrize("direction", [1, -1])
def test_only_the_end_where_subjects_drop_out_is_cut(direction, dim):
    rng = np.random.default_rng(0)
    subjects, times = np.divmod(np.arange(400 * 20), 20)
    slopes = rng.normal(size=400)[subjects]
    y = (slopes * times)[:, None] + 0.3 * rng.normal(size=(len(times), dim))
    table = pd.DataFrame({"subject": subjects, "time": 70 + direction * times})
    stays = slopes > (times - 12) / 5
    stays |= times < 3
    model = Model(Euclidean(dim)).fit(table[stays], y[stays])
    near, far = model.time_span_[::direction]
    assert near == 70 and 10 <= abs(far - 70) <= 16


def test_dropping_out_at_random_rarely_cuts_the_span():
    rng, cuts = np.random.default_rng(0), []
    for n_subjects in np.repeat([8, 30, 100], 70):
        subjects = np.repeat(np.arange(n_subjects), 1 + rng.geometric(0.25, n_subjects))
        times = rng.normal(0, 3, n_subjects)[subjects]
        times += pd.Series(subjects).groupby(subjects).cumcount().to_numpy()
        level, slope = rng.normal(size=(2, n_subjects))[:, subjects]
        span = supported_span(
            times, subjects, (level + 0.1 * slope * times)[:, None], 0.1
        )
        cuts.append(bool(span.note))
    assert np.mean(cuts) < 0.05
