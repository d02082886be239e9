"""The joint model's likelihood and answers, against brute force and invariances."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.hypersphere import Hypersphere
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

from benchmarks import events_truth
from benchmarks.events_truth import EVENT, LINES, Cause, causes_of, simulate
from benchmarks.time_shift_truth import THREE_SCORES, Truth
from geomstats_hgpm import LogisticSpace, TimeShiftModel, load_model, save_model
from geomstats_hgpm.inference import bootstrap, permutation_test
from geomstats_hgpm.learning.time_shift.curves import learn_curve
from geomstats_hgpm.learning.time_shift.follow_up import time_nodes
from geomstats_hgpm.learning.time_shift.likelihood import expand
from geomstats_hgpm.learning.time_shift.start import moment_start, restated

DEATH = Cause(-3.8, 1.2, 1.0)
COMPETING = [DEATH, Cause(-2.5, 0.6, -0.4)]
BY_AGE = [Cause(-12.0, 3.0, 3.0)]
BY_STAGE = [Cause(-13.0, 1.0, 0.15)]
SETTINGS = {
    "competing": (LINES, COMPETING, (0, 0), Euclidean(1), {}),
    "late_entry": (Truth(), BY_AGE, (60, 72), LogisticSpace(), {"entry": "entry"}),
    "stage": (THREE_SCORES, BY_STAGE, (62, 72), LogisticSpace(3), {"n_sources": 1}),
}


@pytest.fixture(scope="module")
def fits():
    found = {}

    def fit(name):
        if name not in found:
            truth, causes, entry, space, options = SETTINGS[name]
            X, y = simulate(truth, causes, 80 if name == "competing" else 30, 0, entry)
            found[name] = TimeShiftModel(space, event=EVENT, **options).fit(X, y), X, y
        return found[name]

    return fit


def truth_of(model):
    is_line = isinstance(model.space, Euclidean)
    return Truth.of(model, "line" if is_line else "logistic"), causes_of(model)


@given(shape=st.floats(0.5, 6), start=st.floats(0, 80), length=st.floats(0.01, 30))
def test_the_rule_in_time_gives_weibulls_cumulative_hazard(shape, start, length):
    times, weights = time_nodes(np.array([start]), np.array([start + length]), 11)
    exact = (start + length) ** shape - start**shape
    assert np.sum(weights * shape * times ** (shape - 1)) == pytest.approx(exact, 3e-4)


@pytest.mark.parametrize("name", SETTINGS)
def test_each_subjects_likelihood_equals_brute_force(fits, name):
    model, X, y = fits(name)
    origin = X.entry.min() if model.entry else None
    for subject in X.drop_duplicates("subject").groupby("status").head(2).subject:
        own = (X.subject == subject).to_numpy()
        exact = events_truth.log_likelihood(*truth_of(model), X[own], y[own], origin)
        found = model.random_effects_.log_likelihood[subject]
        assert found == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("competing", {"curve": learn_curve(np.arange(8.0), 2, "polynomial", 5)}),
        ("late_entry", {"amplitude": True}),
        ("stage", {"correlated": True}),
    ],
)
def test_gradient_and_hessian_equal_finite_differences(fits, name, options):
    model, X, _ = fits(name)
    fit, group = model.fit_, X.groupby("subject").group.first().to_numpy()[:, None]
    panel, chart = replace(fit.subjects.panel, covariates=group), fit.population.chart
    structure = replace(fit.params.structure, terms=("group",), **options)
    params = restated(fit.params, moment_start(chart, panel, structure), panel)
    panel = panel.take(X.groupby("status").subject.first().to_numpy())

    def at(vector):
        return expand(
            chart, params.unflatten(vector), panel, np.full(panel.n_subjects, 4)
        )

    point, here = params.flatten(), at(params.flatten())
    scale = np.sqrt(np.abs(np.diag(here.hessian)))
    direction = np.random.default_rng(0).standard_normal(len(point)) / scale
    ahead, behind = at(point + 1e-3 * direction), at(point - 1e-3 * direction)
    slope = (ahead.value - behind.value) / 2e-3
    assert slope == pytest.approx(here.gradient @ direction, abs=0.02)
    change = (ahead.gradient - behind.gradient) / 2e-3
    np.testing.assert_allclose(
        change / scale, here.hessian @ direction / scale, 0, 0.03
    )


@pytest.mark.parametrize("name", ["competing", "stage"])
def test_a_new_subjects_chances_equal_brute_force(fits, name):
    model, X, y = fits(name)
    rows = np.flatnonzero(X.subject == X.subject.value_counts().idxmax())[:3]
    history = X.iloc[rows].assign(subject=-1)
    known = model.personalize(history.drop(columns=list(EVENT)), y[rows])
    last = history.time.max()
    asked = pd.DataFrame({"subject": -1, "time": last + np.array([-1, 0, 5])})
    censored = history.assign(end=last, status=0)
    exact = events_truth.incidence(*truth_of(model), censored, y[rows], last + 5)
    np.testing.assert_allclose(
        known.cumulative_incidence(asked).iloc[2], exact, atol=3e-3
    )
    np.testing.assert_allclose(
        known.survival(asked), [1, 1, 1 - exact.sum()], atol=3e-3
    )


def test_worse_scores_lower_survival_and_a_later_contact_raises_it(fits):
    model = fits("late_entry")[0]
    X = pd.DataFrame({"subject": list("aabbcc"), "time": [66.0, 68] * 3, "status": 0})
    X["end"] = [68, 68, 68, 68, 70, 70]
    known = model.personalize(X, [0.1, 0.15, 0.4, 0.6, 0.4, 0.6])
    mild, ill, seen_later = known.survival(X[::2].assign(time=72))
    assert mild > ill < seen_later


def test_survival_is_zero_from_an_event_on(fits):
    model, X, _ = fits("competing")
    row = X[X.status == 2].iloc[[0, 0]]
    asked = row.assign(time=row.end - [0.01, 0.0])
    np.testing.assert_array_equal(model.survival(asked), [1, 0])
    np.testing.assert_array_equal(model.cumulative_incidence(asked).iloc[1], [0, 1])


def test_simulated_events_follow_the_populations_incidence(fits):
    model = fits("competing")[0]
    plan = pd.DataFrame({"subject": np.arange(8000) // 2, "time": [0.0, 6.0] * 4000})
    cohort = model.simulate(plan, random_state=0)
    shares = cohort.table.groupby("subject").status.first().value_counts(normalize=True)
    expected = model.cumulative_incidence(plan.iloc[[1]], level="population").iloc[0]
    np.testing.assert_allclose(shares[[1, 2]], expected, atol=0.02)
    assert (cohort.table.time <= cohort.table.end).all()
    assert len(cohort.points) == len(cohort.table)


def test_late_entrants_are_drawn_among_survivors(fits):
    model = fits("late_entry")[0]
    entry = np.repeat([fits("late_entry")[1].entry.min(), 76], 3000)
    plan = pd.DataFrame({"subject": range(6000), "time": 76.0, "entry": entry})
    plan = pd.concat([plan.assign(time=entry), plan[:3000]], ignore_index=True)
    cohort = model.simulate(plan, random_state=0)
    is_late, at_76 = cohort.table.entry == 76, cohort.table.time == 76
    late, survivors = cohort.points[is_late], cohort.points[at_76 & ~is_late]
    assert len(late) == 3000
    assert late.mean() == pytest.approx(survivors.mean(), abs=0.02)
    assert late.mean() < model.sample(plan[3000:6000], 0).mean() - 0.03


def test_results_do_not_depend_on_row_order_or_the_unit_of_time(fits):
    model, X, y = fits("competing")
    order = np.random.default_rng(0).permutation(len(X))
    in_days = X.assign(time=365 * X.time, end=365 * X.end).iloc[order]
    other = clone(model).fit(in_days, y[order])
    pd.testing.assert_frame_equal(other.hazard_ratios_, model.hazard_ratios_, rtol=0.01)


def test_visits_after_an_event_count():
    X, y = simulate(LINES, [DEATH], 40, 0, keep_visits=True)
    model = TimeShiftModel(Euclidean(1), event=EVENT).fit(X, y)
    own = (X.subject == X.subject[X.end.where(X.status > 0).idxmin()]).to_numpy()
    exact = events_truth.log_likelihood(*truth_of(model), X[own], y[own])
    found = model.random_effects_.log_likelihood[X.subject[own].iloc[0]]
    assert found == pytest.approx(exact, abs=0.01)
    assert len(model.simulate(X, 0).table) == len(X)


def test_points_on_a_circle_have_the_hazard_of_their_arc_length():
    X, y = simulate(LINES, [DEATH], 60, 1)
    flat = TimeShiftModel(Euclidean(1), event=EVENT).fit(X, y)
    points = np.column_stack([np.cos(y / 10), np.sin(y / 10)])
    curved = TimeShiftModel(Hypersphere(1), event=EVENT).fit(X, points)
    per_year = flat.estimates_.estimate["association"] * flat.v0_
    assert curved.estimates_.estimate["association"] == pytest.approx(
        per_year, rel=0.02
    )
    asked = X[:20].assign(time=9.0)
    np.testing.assert_allclose(curved.survival(asked), flat.survival(asked), atol=0.005)


def test_the_joint_fit_removes_the_bias_of_dropout():
    truth = replace(LINES, noise=(0.8,))
    X, y = simulate(truth, [Cause(-3.0, 1.0, 2.0)], 250, 0)
    plain = TimeShiftModel(Euclidean(1), p0=0.5).fit(X, y)
    joint = clone(plain).set_params(event=EVENT).fit(X, y, start=plain)
    assert plain.estimates_.upper["v0"] < 0.3
    assert joint.estimates_.lower["v0"] < 0.3 < joint.estimates_.upper["v0"]


def test_bilirubins_association_with_death_is_that_of_jm(data_dir):
    X = pd.read_csv(data_dir / "scores" / "pbcseq.csv").eval("died = status == 2")
    model = TimeShiftModel(Euclidean(1), event=("fuyears", "died")).fit(X, X.logbili)
    association = model.estimates_.loc["association"]
    assert association.estimate == pytest.approx(1.240, abs=0.093)
    assert association.std_error == pytest.approx(0.093, rel=0.3)
    ratio = model.hazard_ratios_.loc[1, "logbili"]
    assert ratio.upper == pytest.approx(np.exp(association.upper))


def test_a_saved_model_answers_alike_and_a_published_one_holds_no_event(fits, tmp_path):
    model, X, y = fits("late_entry")
    asked = X[:12].assign(time=80.0)
    save_model(model, tmp_path / "whole.hgpm")
    loaded = load_model(tmp_path / "whole.hgpm")
    np.testing.assert_array_equal(loaded.survival(asked), model.survival(asked))
    assert str(loaded.summary()) == str(model.summary())

    bare = model.without_subjects()
    held = pickle.dumps(bare)
    assert not any(np.float64(end).tobytes() in held for end in X.end)
    assert np.float64(X.end[0]).tobytes() in pickle.dumps(model)
    again = bare.personalize(X, y).survival(asked)
    np.testing.assert_allclose(again, model.survival(asked), atol=1e-9)


def test_a_covariate_that_acts_on_the_hazard_alone_is_found():
    X, y = simulate(LINES, [replace(DEATH, on_group=2.0)], 60, 0)
    model = TimeShiftModel(
        Euclidean(1), ["group"], event=EVENT, acts_on={"group": "hazard"}
    )
    model.fit(X, y)
    ratio = model.hazard_ratios_.loc[1, "group"]
    assert 1 < ratio.lower < np.exp(2.0) < ratio.upper
    reduced = TimeShiftModel(Euclidean(1), event=EVENT).fit(X, y)
    test = model.likelihood_ratio_test(reduced)
    assert (test.df, test.pvalue < 0.01) == (1, True)
    with pytest.raises(ValueError, match="same events"):
        model.likelihood_ratio_test(TimeShiftModel(Euclidean(1)).fit(X, y))


def test_a_permutation_test_tells_dying_sooner_from_declining_faster():
    model, found = TimeShiftModel(Euclidean(1), ["group"], event=EVENT), []
    for on_pace in 0.0, 0.8:
        truth = replace(LINES, on_pace=on_pace)
        X, y = simulate(truth, [replace(DEATH, on_group=2.0)], 50, 0)
        found.append(permutation_test(model, X, y, term="group", random_state=0).pvalue)
    assert found[0] > 0.05 > found[1]


def test_the_bootstrap_resamples_the_events():
    X, y = simulate(LINES, [DEATH], 40, 0)
    model = TimeShiftModel(Euclidean(1), event=EVENT)
    found = bootstrap(model, X, y, 6, random_state=0)
    ratio = found.to_frame().std_error / found.model.estimates_.std_error
    assert 0.4 < ratio["association"] < 2.5


def test_a_group_without_events_gets_no_hazard_ratio():
    X, y = simulate(LINES, [DEATH], 30, 1)
    X["spared"] = X.subject.isin(X.subject[X.status == 0].unique()[:5]).astype(int)
    options = {"event": EVENT, "acts_on": {"spared": "hazard"}}
    model = TimeShiftModel(Euclidean(1), ["spared"], **options).fit(X, y)
    assert model.hazard_ratios_.hazard_ratio.isna().tolist() == [False, True]
    assert "not reported: hazard[spared]" in str(model.summary())
    assert "Empty" not in str(model.summary())


def test_a_subject_who_does_not_progress_keeps_a_steady_hazard():
    X, y = simulate(LINES, [DEATH], 21, 1)
    is_well = (X.subject % 3 == 0).to_numpy()
    y = np.where(is_well, np.random.default_rng(0).normal(-1, 0.3, len(y)), y)
    options = {"n_classes": 2, "stable_class": True, "event": EVENT}
    model = TimeShiftModel(Euclidean(1), **options).fit(X, y)
    visits = pd.DataFrame({"subject": -1, "time": np.linspace(0, 20, 30)})
    survival = model.personalize(visits, np.full(30, -1.0)).survival(
        visits[:1].assign(time=25.0)
    )
    (cause,) = causes_of(model)
    rate = np.exp(cause.log_hazard - cause.association) / cause.shape
    exact = np.exp(-rate * (25**cause.shape - 20**cause.shape))
    assert survival == pytest.approx(exact, abs=0.005)


def first(table, **values):
    """Change the first subject's rows."""
    return table.assign(
        **{
            name: table[name].mask(table.subject == 0, one)
            for name, one in values.items()
        }
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.drop(columns=["end", "status"]), "no event time column 'end'"),
        (lambda X: X.drop(columns="entry"), "no entry column 'entry'"),
        (lambda X: first(X, end=np.nan), "Subject 0 has no event time"),
        (lambda X: X.assign(status=X.status.map({0: "alive", 1: "dead"})), "numeric"),
        (lambda X: X.assign(end=X.status, status=X.end), "times comes first"),
        (lambda X: X.assign(status=X.status * (X.time > X.end - 1)), "each visit"),
        (lambda X: first(X, end=0.0, status=1), "Subject 0 has its event at 0"),
        (lambda X: first(X, entry=99.0, status=0), "Subject 0 left at"),
        (lambda X: first(X, entry=-1.0), "below 0"),
        (lambda X: first(X, end=999.0), "Subject 0 has the event time 999"),
        (lambda X: X.assign(end=365 * X.end), "far beyond the visits"),
        (lambda X: X.assign(status=0), "nobody had an event"),
        (lambda X: first(X, status=7), "status 7 has 1"),
    ],
)
def test_wrong_event_columns_are_refused_with_their_cause(change, message):
    X, _ = simulate(LINES, [DEATH], 30, 0)
    with pytest.raises(ValueError, match=message):
        TimeShiftModel(Euclidean(1), event=EVENT, entry="entry").check(change(X))


def test_an_event_may_stand_on_one_row_alone(fits):
    model, X, y = fits("competing")
    sparse = X.copy()
    sparse[list(EVENT)] = X[list(EVENT)].mask(X.subject.duplicated(keep="last"), axis=0)
    found = model.personalize(sparse, y).random_effects_
    pd.testing.assert_frame_equal(found, model.random_effects_, atol=0.01)
