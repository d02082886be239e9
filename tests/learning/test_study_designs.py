"""Interactions, visit covariates, clusters, and studies with few or no repeated visits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from geomstats.geometry.euclidean import Euclidean
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from geomstats_hgpm import (
    ExtrapolationWarning,
    KendallShapeSpace,
    ProcrustesShapeSpace,
    load_model,
    save_model,
)
from geomstats_hgpm import HierarchicalGeodesicPolynomialModel as Model
from geomstats_hgpm.geometry.dispatch import geometry_of
from tests.helpers import SPACES, repose, some_point, unit_vectors, visit_table
from tests.learning.real_cohorts import wide

LINE = Euclidean(1)
UNCENTRED = {"time_origin": 0, "center_covariates": False}


def study(n_subjects=60, seed=0, n_visits=6):
    """Simulate families, with a treatment and a side that vary by visit."""
    table, rng = (
        visit_table(n_subjects, seed, n_visits, True),
        np.random.default_rng(seed),
    )
    codes = pd.factorize(table["subject"])[0]
    families = rng.integers(n_subjects // 4, size=n_subjects)[codes]
    table["family"] = [f"f{family}" for family in families]
    table["drug"] = rng.uniform(0, 2, len(table))
    table["side"] = rng.choice(["left", "right"], len(table))
    own = rng.normal(size=(2, n_subjects))[:, codes]
    table["y"] = (
        table.eval("time + dose * (sex == 'M') + drug * (1 + dose + time)")
        + rng.normal(size=n_subjects)[families]
        + own[0]
        + own[1] * table["time"]
        + 0.3 * rng.normal(size=len(table))
    )
    return table


def estimates(model):
    return model.fit_.coefficient_table()["estimate"]


@pytest.mark.filterwarnings("ignore:The MLE may be on the boundary")
def test_visit_covariates_and_interactions_give_statsmodels_estimates():
    table = study()
    model = Model(
        LINE,
        covariates=["dose", "sex"],
        tangent_covariates=["dose"],
        visit_covariates=["drug", "side"],
        interactions=[("dose", "sex"), "drug:dose", ("time", "drug"), ("drug", "side")],
        **UNCENTRED,
    ).fit(table, table["y"])
    formula = "y ~ dose * sex + time * dose + drug * (dose + time + side)"
    peer = smf.mixedlm(formula, table, groups="subject", re_formula="~time")
    peer = peer.fit(method="bfgs", gtol=1e-8)
    assert_allclose(np.sort(estimates(model)), np.sort(peer.fe_params), atol=1e-4)
    assert estimates(model)["time*drug", "1"] == pytest.approx(
        peer.fe_params["drug:time"], abs=1e-4
    )
    assert_allclose(model.random_effects_covariance_, peer.cov_re, atol=1e-3)
    assert_allclose(model.predict(table)[:, 0], peer.fittedvalues, atol=1e-3)
    fixed = model.fit_.fixed_terms(table) @ model.fit_.population.vectors[:, 0]
    assert_allclose(fixed, peer.predict(table), atol=1e-3)


def test_clusters_give_statsmodels_estimates():
    table = study()
    model = Model(
        LINE,
        covariates=["dose"],
        time=None,
        visit_covariates=["drug"],
        cluster="family",
    ).fit(table, table["y"])
    subjects = {"subject": "0 + C(subject)"}
    peer = smf.mixedlm(
        "y ~ dose + drug", table, groups="family", re_formula="1", vc_formula=subjects
    ).fit(method="bfgs", gtol=1e-8)
    assert_allclose(model.coef_[:, 0], peer.fe_params[1:], atol=1e-5)
    assert_allclose(
        [model.cluster_std_**2, model.random_effects_covariance_.iloc[0, 0]],
        [peer.cov_re.iloc[0, 0], peer.vcomp[0]],
        rtol=1e-3,
    )
    assert_allclose(model.predict(table)[:, 0], peer.fittedvalues, atol=1e-3)


def dense_covariance(table, offsets, cluster, noise):
    terms = np.column_stack([np.ones(len(table)), table["time"]])
    same, kin = (
        np.equal.outer(*[table[by].to_numpy()] * 2) for by in ("subject", "family")
    )
    return (
        same * (terms @ offsets @ terms.T) + cluster * kin + noise * np.eye(len(table))
    )


@pytest.mark.parametrize("dim", [1, 40])
def test_clusters_beside_random_slopes_maximise_the_dense_restricted_likelihood(dim):
    table, rng = study(20), np.random.default_rng(1)
    truth = dense_covariance(table, np.array([[1, 0.3], [0.3, 1]]), 2.0, 0.2)
    y = np.linalg.cholesky(truth) @ rng.normal(size=(len(table), dim))
    model = Model(Euclidean(dim), cluster="family", time_origin=0).fit(table, y)
    design = np.column_stack([np.ones(len(table)), table["time"]])
    contrasts = np.linalg.qr(design, mode="complete")[0][:, 2:]

    def deviance(x):
        root = np.array([[x[0], 0], [x[1], x[2]]])
        full = dense_covariance(table, root @ root.T, x[3] ** 2, x[4] ** 2)
        covariance, seen = contrasts.T @ full @ contrasts, contrasts.T @ y
        squares = np.vdot(seen, np.linalg.solve(covariance, seen))
        return np.linalg.slogdet(covariance)[1] + squares / dim

    root = np.linalg.cholesky(model.random_effects_covariance_ + 1e-12 * np.eye(2))
    found = [*root[np.tril_indices(2)], model.cluster_std_, model.noise_std_]
    assert deviance(found) < minimize(deviance, found).fun + 1e-6


def test_a_newcomer_borrows_from_its_cluster_as_the_joint_normal_says():
    table = study()
    is_new = table["subject"].isin(["s3", "s4", "s5"]).to_numpy()
    table.loc[table["subject"].isin(["s4", "s5"]), "family"] = "unseen"
    old, new = table[~is_new], table[is_new]
    model = Model(LINE, cluster="family", time_origin=0).fit(old, old["y"])
    noise = model.noise_std_**2
    covariance = dense_covariance(
        table, model.random_effects_covariance_.to_numpy(), model.cluster_std_**2, noise
    )
    typical = model.predict(table, "population")[:, 0]
    residuals = table["y"].to_numpy() - typical

    both = table["y"] - noise * np.linalg.solve(covariance, residuals)
    personal = model.personalize(new, new["y"])
    assert_allclose(personal.predict(new)[:, 0], both[is_new], atol=1e-5)
    weights = np.linalg.solve(covariance[~is_new][:, ~is_new], residuals[~is_new])
    unseen = typical[is_new] + covariance[is_new][:, ~is_new] @ weights
    assert_allclose(model.predict(new)[:, 0], unseen, atol=1e-5)
    assert not len(personal.without_subjects().fit_.clusters.labels)


@pytest.mark.parametrize("name", SPACES)
def test_every_space_recovers_a_study_that_it_sampled(name, tmp_path):
    space, table, rng = SPACES[name](), study(80, n_visits=4), np.random.default_rng(0)
    geometry, base = geometry_of(space), some_point(space)
    families, subjects = (pd.factorize(table[by])[0] for by in ("family", "subject"))
    effect, *_ = unit_vectors(geometry, base, (1,), rng)
    if geometry.takes_raw_shapes:
        effect = space.align(geometry.exp(1e-3 * effect, base)[None], base)[0]
        effect = geometry.log(effect, base)
    effect /= np.sqrt(geometry.inner_product(effect, effect, base))
    vectors = geometry.scale(0.1 * table["drug"].to_numpy(), effect)
    for codes, spread in ((families, 0.06), (subjects, 0.03), (table.index, 0.01)):
        vectors += spread * unit_vectors(geometry, base, (codes.max() + 1,), rng)[codes]
    parameters = {"visit_covariates": ["drug"], "cluster": "family"}
    model = Model(space, **parameters).fit(table, geometry.exp(vectors, base))
    save_model(model, tmp_path / "model.hgpm")
    loaded = load_model(tmp_path / "model.hgpm")
    strangers = table.assign(subject="new" + table["subject"])
    assert_allclose(loaded.predict(strangers), model.predict(strangers))
    again = Model(space, **parameters).fit(table, loaded.sample(table, 0))
    for each in (model, again):
        norms = each.fit_.coefficient_table()["norm"]
        assert norms["drug", "1"] == pytest.approx(0.1, rel=0.05)
        assert each.cluster_std_ * np.sqrt(geometry.dim) == pytest.approx(0.06, rel=0.4)


def test_main_effects_are_apart_from_their_interactions():
    table = study()
    model = Model(
        LINE,
        covariates=["dose", "sex"],
        visit_covariates=["drug"],
        interactions=[("sex", "dose"), ("drug", "time"), ("drug", "sex")],
    )
    design = model.fit(table, table["y"]).fit_.design
    index = design.index()
    assert design.terms == ["dose", "sex", "drug", "sex:dose", "drug:sex"]
    assert [*index[design.involves("dose", "both")]] == [
        ("anchor", "dose"),
        ("time", "dose"),
    ]
    assert [*index[design.involves("drug", "anchor")]] == [("drug", "1")]
    assert [*index[design.involves("drug", "change")]] == [("time*drug", "1")]
    assert [*index[design.containing("sex")]] == [
        ("anchor", "dose*sex[M]"),
        ("time", "dose*sex[M]"),
        ("drug", "sex[M]"),
    ]


def test_size_as_a_visit_covariate_is_allometry_apart_from_time():
    table, rng = study(30), np.random.default_rng(0)
    space = KendallShapeSpace(6, 2)
    geometry, base = geometry_of(space), some_point(space)
    log_sizes = 3 + table["time"] + 0.5 * table["dose"] + 0.2 * table["drug"]
    with_size, with_time = 0.05 * unit_vectors(geometry, base, (2,), rng)
    vectors = geometry.scale(log_sizes - log_sizes.mean(), with_size)
    vectors += geometry.scale(table["time"] - table["time"].mean(), with_time)
    vectors += 1e-4 * unit_vectors(geometry, base, (len(table),), rng)
    y = repose(
        geometry.scale(np.exp(log_sizes), geometry.exp(vectors, base)), resize=False
    )
    model = Model(space, visit_covariates=["size"], include_size=True).fit(table, y)
    lengths = np.linalg.norm([with_time, with_size], axis=(1, 2))
    assert_allclose(model.fit_.coefficient_table()["norm"], lengths, rtol=0.01)
    assert model.distances(table, y).max() < 3e-4

    at_size = model.predict(table.assign(size=log_sizes))
    assert_allclose(np.log(np.linalg.norm(at_size, axis=(1, 2))), log_sizes)
    expected = model.size_model_.predict(table)[:, 0]
    assert_allclose(model.predict(table), model.predict(table.assign(size=expected)))
    with pytest.warns(ExtrapolationWarning, match="size=40"):
        model.predict(table[:1].assign(size=40))
    again = Model(space, visit_covariates=["size"]).fit(table, model.sample(table, 0))
    assert_allclose(again.fit_.coefficient_table()["norm"], lengths, rtol=0.01)
    assert_allclose(np.linalg.norm(again.sample(table, 0), axis=(1, 2)), 1)


@pytest.mark.parametrize("subject", ["subject", None])
def test_a_cross_sectional_study_is_ordinary_least_squares(subject):
    table = study(40, n_visits=1).drop(columns="time")
    model = Model(
        LINE, 1, ["dose", "sex"], 1, subject, None, interactions=[("dose", "sex")]
    ).fit(table, table["y"])
    peer = smf.ols("y ~ dose * sex", table).fit()
    assert_allclose(model.predict(table)[:, 0], peer.fittedvalues)
    assert model.score(table, table["y"]) == pytest.approx(peer.rsquared)
    assert model.noise_std_**2 == pytest.approx(peer.scale)
    assert_allclose(
        model.personalize(table, table["y"]).predict(table)[:, 0], peer.fittedvalues
    )
    assert "cross-sectional" in repr(model.summary())


@pytest.mark.parametrize("size", ["time", "covariate", "visit covariate"])
def test_pupfish_seen_once_have_geomorphs_r_squared(data_dir, size):
    table, y = wide(data_dir, "pupfish")
    table["log_size"], groups = np.log(table["CS"]), ["Sex", "Pop"]
    products = {"time": None, "interactions": [("log_size", name) for name in groups]}
    parameters = {
        "time": {"covariates": groups, "time": "log_size"},
        "covariate": {"covariates": [*groups, "log_size"], **products},
        "visit covariate": {
            "covariates": groups,
            "visit_covariates": "log_size",
            **products,
        },
    }
    model = Model(ProcrustesShapeSpace(*y.shape[1:]), **parameters[size]).fit(table, y)
    assert model.score(table, y) == pytest.approx(0.575, abs=1e-3)
    assert np.median(model.distances(table, y)) == pytest.approx(0.019, abs=1e-3)


@pytest.mark.parametrize("degree", [1, 2])
def test_controls_seen_once_leave_their_slope_out_and_say_so(degree):
    table, rng = visit_table(40), np.random.default_rng(0)
    table["time"] += 1
    table["group"] = np.where(table["sex"] == "M", "patient", "control")
    table = table[(table["group"] == "patient") | (table["time"] == 0)]
    table = table.assign(
        y=table.eval("2 * (group == 'patient') + time * (1 + dose)")
        + 0.01 * rng.normal(size=len(table))
    )
    with pytest.warns(UserWarning, match="slope of 'group' is not identified"):
        model = Model(LINE, degree, ["group", "dose"]).fit(table, table["y"])
    assert estimates(model)["anchor", "group[patient]"] == pytest.approx(2, abs=0.02)
    assert estimates(model)["time", "dose"] == pytest.approx(1, abs=0.02)
    assert (
        np.isnan(model.tangent_coef_[..., 0]).tolist()
        == [[False, True, False]] * degree
    )
    assert not model.fit_.design.involves("group", "change").any()
    assert "'group' is not identified" in repr(model.summary())


def test_rows_and_names_do_not_matter():
    table = study(24)
    other = table.sample(frac=1, random_state=0)
    other = other.assign(
        subject=other["subject"].str[::-1], family=other["family"].str[::-1]
    )
    model = Model(LINE, visit_covariates=["drug"], cluster="family")
    draws = [
        pd.Series(model.fit(each, each["y"]).sample(each, 0)[:, 0], each.index)
        for each in (table, other)
    ]
    assert_allclose(draws[0], draws[1].sort_index(), atol=1e-5)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"interactions": ("dose", "sex")}, "2 to 6 different columns"),
        ({"covariates": "sex", "interactions": [("dose", "sex")]}, "names 'dose'"),
        ({"visit_covariates": "size"}, "needs raw coordinates"),
        ({"visit_covariates": "absent"}, "no visit covariate column 'absent'"),
        ({"visit_covariates": "gap"}, "'gap' is missing for subject 's0'"),
        ({"visit_covariates": "months"}, "'months' is collinear with time"),
        ({"visit_covariates": "drug", "method": "two-stage"}, "takes no visit_cov"),
        ({"covariates": "family", "cluster": "family"}, "both a covariate and the clu"),
        ({"cluster": "side"}, "A subject lies in one cluster"),
        ({"cluster": "site"}, "holds one cluster"),
    ],
)
def test_a_design_that_cannot_be_fitted_is_named(parameters, message):
    table = study(20).assign(site=1, months=lambda table: 12 * table["time"])
    table["gap"] = table["drug"].mask(table.index == 0)
    with pytest.raises(ValueError, match=message):
        Model(LINE, **parameters).fit(table, table["y"])
