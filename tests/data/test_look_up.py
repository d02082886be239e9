import numpy as np
import pandas as pd
import pytest

from tests.data.test_gross_errors import KINDS, declining_scores


@pytest.fixture(scope="module", params=KINDS)
def model(request):
    table, scores = declining_scores()
    dated = table.assign(
        subject=table["subject"].astype(str), time=table["time"] + 1950
    )
    return KINDS[request.param]().fit(dated, scores)


def test_an_age_is_refused_by_a_model_fitted_on_dates(model):
    rows = pd.DataFrame({"subject": "2", "time": [2020.0, 75.0], "group": 0})
    with pytest.raises(ValueError, match=r"time 75 in row 1 .* 2014\.\d+ to 203"):
        model.predict(rows)
    with pytest.raises(ValueError, match=r"Every visit.*has a time far"):
        model.personalize(rows[1:].assign(subject="new"), [25.0])
    assert np.isfinite(model.predict(rows.assign(time=2050.0), "population")).all()


@pytest.mark.parametrize("label", [21, 21.0, "021", "21.0", " 21"])
def test_a_label_typed_another_way_is_not_taken_for_a_stranger(model, label):
    with pytest.raises(ValueError, match="the fit had '21'"):
        model.predict(pd.DataFrame({"subject": [label], "time": 2020.0, "group": 1}))


@pytest.mark.parametrize("label", ["210", "21.5", "new"])
def test_a_stranger_follows_the_population(model, label):
    rows = pd.DataFrame({"subject": [label], "time": 2020.0, "group": 1})
    np.testing.assert_array_equal(
        model.predict(rows), model.predict(rows, "population")
    )


def test_a_subject_column_in_another_case_is_refused(model):
    with pytest.raises(ValueError, match="column 'Subject'"):
        model.predict(pd.DataFrame({"Subject": ["21"], "time": 2020.0, "group": 1}))


@pytest.mark.parametrize("kind", KINDS)
def test_scores_indexed_in_another_order_are_refused(kind):
    table, scores = declining_scores()
    shuffled, model = table.sort_values("time"), KINDS[kind]()
    with pytest.raises(ValueError, match=r"another order.*y\.loc\[X\.index\]"):
        model.fit(shuffled, pd.Series(scores))
    sample = model.read(shuffled, pd.Series(scores).loc[shuffled.index])
    np.testing.assert_array_equal(
        sample.observations.array[:, 0], scores[shuffled.index]
    )
