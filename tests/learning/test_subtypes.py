"""Latent classes of the time-shift model."""

import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.hypersphere import Hypersphere
from scipy.special import expit

from benchmarks.time_shift_families import CLASSES, FAMILIES, T0
from benchmarks.time_shift_family_coverage import true_values
from geomstats_hgpm import LogisticSpace, TimeShiftModel, load_model, save_model

NAMES = ["two classes", "stable"]
COHORTS = {name: CLASSES[name].simulate(50, 0) for name in NAMES}


@pytest.fixture(scope="module")
def fits():
    return {name: CLASSES[name].model().fit(*COHORTS[name]) for name in NAMES}


@pytest.mark.parametrize("name", NAMES)
def test_classes_and_their_members_are_recovered(fits, name):
    model, (table, _) = fits[name], COHORTS[name]
    errors = (model.estimates_.estimate - true_values(CLASSES[name])).dropna()
    assert len(errors) == 8
    assert (errors / model.estimates_.std_error).abs().max() < 3
    chances = model.class_probabilities_
    assert np.allclose(chances.sum(axis=1), 1)
    assert (
        chances.idxmax(axis=1) == table.groupby("subject").subtype.first()
    ).mean() > 0.9
    assert 0.85 < model.entropy_ <= 1
    assert model.empty_classes_ == ()


def test_bic_chooses_and_the_likelihood_ratio_is_refused(fits):
    two = fits["two classes"]
    one = CLASSES["two classes"].model(n_classes=1).fit(*COHORTS["two classes"])
    assert two.n_parameters_ == one.n_parameters_ + 3
    assert two.bic_ < one.bic_ - 10
    with pytest.raises(ValueError, match="Compare their bic_"):
        two.likelihood_ratio_test(one)


def test_a_class_that_the_data_do_not_hold_is_named():
    model = FAMILIES["gaussian"].model(n_classes=2, stable_class=True, tol=0.01)
    model.fit(*FAMILIES["gaussian"].simulate(30, 0))
    assert model.empty_classes_ == (2,)
    assert "Class 2 is empty" in str(model.summary())


def test_classes_depend_on_neither_row_order_nor_names_nor_the_unit_of_time(fits):
    table, scores = COHORTS["two classes"]
    other = table.assign(subject=-table.subject, time=12 * table.time)[::-1]
    model = CLASSES["two classes"].model().fit(other, scores[::-1])
    chances = fits["two classes"].class_probabilities_
    assert np.allclose(
        model.class_probabilities_.loc[-chances.index], chances, atol=2e-3
    )


def test_each_class_has_its_own_curve(fits):
    model, times = fits["two classes"], np.array([60.0, 70.0, 80.0])
    rate = model.estimates_.estimate["rate"]
    for number, own in model.classes_.iterrows():
        expected = 10 * expit(rate * own.pace * (times - own.onset))
        assert np.allclose(model.curve(times, subtype=number), expected)
    with pytest.raises(ValueError, match="subtype must be one of"):
        model.curve(times, subtype=0)


def test_stable_subjects_stay_where_they_are(fits):
    model, (table, scores) = fits["stable"], COHORTS["stable"]
    subject = model.class_probabilities_[2].idxmax()
    later = pd.DataFrame({"subject": subject, "time": [70.0, 90.0]})
    assert np.allclose(
        model.predict(later), scores[table.subject == subject].mean(), atol=0.3
    )
    assert np.ptp(model.reparametrized_time(later)) < 0.1
    assert model.time_to_reach(5.0, subjects=[subject]).time.item() == np.inf


def test_samples_hold_each_class_in_its_share(fits):
    model, table = (
        fits["stable"],
        pd.DataFrame({"subject": range(5000), "time": T0 + 40}),
    )
    share = np.mean(model.sample(table, 0) < 5)
    assert share == pytest.approx(model.classes_.share[2], abs=0.025)


def test_a_shared_model_classifies_and_forecasts_as_its_source(fits, tmp_path):
    model, (table, scores) = fits["stable"], COHORTS["stable"]
    save_model(model.without_subjects(), tmp_path / "model.hgpm")
    loaded = load_model(tmp_path / "model.hgpm")
    assert loaded.class_probabilities_.empty
    assert loaded.classes_.equals(model.classes_)
    loaded = loaded.personalize(table[:25], scores[:25])
    assert np.allclose(
        loaded.class_probabilities_, model.class_probabilities_[:5], atol=1e-3
    )
    assert np.allclose(
        loaded.forecast(table[:25]).upper, model.forecast(table[:25]).upper
    )


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        (LogisticSpace(), {"n_classes": 0}, "n_classes"),
        (LogisticSpace(), {"n_classes": 11}, "at most 10"),
        (LogisticSpace(), {"stable_class": True}, "n_classes of 2"),
        (Hypersphere(2), {"n_classes": 2}, "only to spaces of scores"),
    ],
)
def test_settings_that_cannot_be_fitted_are_refused(space, options, message):
    with pytest.raises(ValueError, match=message):
        TimeShiftModel(space, **options).check(COHORTS["stable"][0])
