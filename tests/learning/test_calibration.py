import copy
import pickle
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from geomstats_hgpm.learning.calibration import (
    MAX_SUBJECTS,
    Calibration,
    Deferred,
    ErrorQuantiles,
    backtests,
    horizons,
)

LAWS = {"normal": stats.norm(), "skewed": stats.gamma(2), "heavy": stats.t(3)}


@pytest.mark.parametrize("n", [6, 20, 200])
@pytest.mark.parametrize("name", LAWS)
def test_a_new_error_exceeds_the_quantile_about_as_often_as_claimed(name, n):
    errors = LAWS[name].rvs((n, 300), random_state=0)
    exceeded = LAWS[name].sf(ErrorQuantiles.learn(errors).quantile(0.025)).mean()
    # A few errors can miss a long tail, so the excess is bounded, and fades with n.
    assert 0.015 < exceeded < {6: 0.06, 20: 0.04, 200: 0.03}[n]


def test_tail_inverts_quantile_and_too_few_errors_give_nan():
    errors = np.random.default_rng(0).gamma(2, size=(50, 2))
    errors[4:, 1] = np.nan
    quantiles = ErrorQuantiles.learn(errors)
    for tail in (0.9, 0.3, 0.001):
        found = quantiles.tail(quantiles.quantile(tail)[None])
        np.testing.assert_allclose(found, [[tail, np.nan]])


visits = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 6)), min_size=1)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(visits, visits)
def test_a_horizon_is_the_distance_to_the_nearest_own_visit(seen, asked):
    expected = [
        min((abs(time - when) for who, when in seen if who == code), default=np.inf)
        for code, time in asked
    ]
    found = horizons(*np.transpose(seen), *np.transpose(asked))
    np.testing.assert_array_equal(found, expected)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(visits)
def test_backtests_never_see_their_targets_and_ignore_row_order(rows):
    codes, times = np.transpose(rows)
    key = np.arange(5)
    reverse = backtests(codes[::-1], times[::-1], key)
    for test, other in zip(backtests(codes, times, key), reverse, strict=True):
        for target in test.targets:
            own = test.history[codes[test.history] == codes[target]]
            assert (times[own] < times[target]).all()
        assert set(test.targets) == set(len(rows) - 1 - other.targets)
        assert set(test.history) == set(len(rows) - 1 - other.history)


def test_the_calibration_grows_with_the_horizon_as_the_errors_do():
    rng = np.random.default_rng(0)
    codes, times = np.divmod(np.arange(9 * 2 * MAX_SUBJECTS), 9)
    tests = backtests(codes, times, rng.random(2 * MAX_SUBJECTS))
    assert len(tests[0].targets) == MAX_SUBJECTS
    errors = [rng.normal(0, test.horizons.clip(max=20))[:, None] for test in tests]
    found = Calibration.learn(tests, errors).quantile(0.1, np.array([1, 3, 8, np.inf]))
    expected = stats.norm.isf(0.1) * np.array([1, 3, 8, 20])
    np.testing.assert_allclose(found[:, 0], expected, rtol=0.12)


def test_a_deferred_value_is_computed_once_and_then_forgets_its_source():
    source = ["secret", "first"]
    deferred = Deferred.of(partial(list.pop, source))
    assert pickle.loads(pickle.dumps(deferred)).value == "first"
    assert copy.deepcopy(deferred).value == "first" and len(source) == 2
    assert deferred.value == deferred.value == "first"
    assert b"secret" not in pickle.dumps(deferred)
