import datetime
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.euclidean import Euclidean, EuclideanMetric
from geomstats.geometry.hypersphere import Hypersphere, HypersphereMetric
from geomstats.geometry.poincare_ball import PoincareBall
from geomstats.geometry.scalar_product_metric import ScalarProductMetric
from geomstats.geometry.spd_matrices import SPDBuresWassersteinMetric, SPDMatrices
from sklearn.linear_model import LinearRegression

from geomstats_hgpm import (
    GeodesicPolynomialRegression,
    LogisticSpace,
    ProcrustesShapeSpace,
    load_model,
    save_model,
)
from geomstats_hgpm.io import load_extras
from geomstats_hgpm.io.persistence.spaces import build_space, recipe_of
from tests.helpers import SPACES, noisy_curve, some_point

TIMES = np.linspace(-1, 1, 6)
MORE_SPACES = {
    "logistic": lambda: LogisticSpace(2, [0, -1], [30, 15]),
    "ball": lambda: PoincareBall(2),
    "bures": lambda: SPDMatrices(2).equip_with_metric(SPDBuresWassersteinMetric),
    "weighted": lambda: Euclidean(2).equip_with_metric(
        EuclideanMetric, metric_matrix=np.diag([1.0, 9.0])
    ),
    "our_quotient": lambda: (
        ProcrustesShapeSpace(4, 3)
        .equip_with_group_action("rotations")
        .equip_with_quotient()
    ),
}


class OwnMetric(HypersphereMetric):
    pass


def fitted(space):
    return GeodesicPolynomialRegression(space, 2).fit(TIMES, noisy_curve(space, TIMES))


@pytest.fixture(scope="module")
def model():
    return fitted(Hypersphere(2))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.hgpm"


def edit_manifest(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert old.encode() in members["model.json"]
    members["model.json"] = members["model.json"].replace(old.encode(), new.encode())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize("name", SPACES)
def test_a_loaded_regression_predicts_the_same_bits_on_every_space(path, name):
    model = fitted(SPACES[name]())
    loaded = load_model(save_model(model, path))
    assert type(loaded.space) is type(model.space)
    assert type(loaded.space.metric) is type(model.space.metric)
    np.testing.assert_array_equal(loaded.predict(TIMES), model.predict(TIMES))


@pytest.mark.parametrize("name", MORE_SPACES)
def test_a_rebuilt_space_measures_the_same_distances(name):
    space = MORE_SPACES[name]()
    points = some_point(space, 0), some_point(space, 1)
    rebuilt = build_space(recipe_of(space))
    assert rebuilt.metric.dist(*points) == space.metric.dist(*points)


def test_a_space_that_would_not_come_back_the_same_has_no_recipe():
    scaled, patched = Hypersphere(2), Hypersphere(2)
    scaled.metric = ScalarProductMetric(scaled, 2.0)
    patched.metric.exp = lambda tangent_vec, base_point: base_point
    assert build_space(recipe_of(scaled)).metric.scale == scaled.metric.scale
    assert recipe_of(patched) is None


def test_a_users_own_space_is_asked_for_on_loading(path):
    model = fitted(Hypersphere(2).equip_with_metric(OwnMetric))
    with pytest.warns(UserWarning, match="space="):
        save_model(model, path)
    for space in (None, Hypersphere(3)):
        with pytest.raises(ValueError, match=r"Hypersphere.*\(3,\).*space="):
            load_model(path, space)
    loaded = load_model(path, model.space)
    np.testing.assert_array_equal(loaded.predict(TIMES), model.predict(TIMES))


def test_plain_values_come_back_with_their_types(model, path):
    values = {
        "scalars": [None, True, 2**70, 0.1, -np.inf, np.nan, "é", range(1, 9, 2)],
        "numpy": (np.float32(0.1), np.int64(3), np.bool_(1), np.str_("a"), np.nan),
        "keys": {1: "a", "1": "b", (1, 2): {"array": [0, []]}, None: frozenset([1])},
        "times": [datetime.date(2020, 1, 2), np.datetime64("2020"), pd.NaT, pd.NA],
        "arrays": [np.array(["a", "bc"]), np.array([(1, 2), "x"], object), np.array(1)],
    }
    assert repr(load_extras(save_model(model, path, extras=values))) == repr(values)


def test_tables_come_back_with_their_labels_and_dtypes(model, path):
    frame = pd.DataFrame(
        {
            "text": ["007", None],
            "mixed": [1, "1"],
            "nullable": pd.array([1, None], "Int32"),
            "grade": pd.Categorical(["b", None], ["b", "a"], ordered=True),
            "bin": pd.cut([1, 2], 2),
            "date": pd.to_datetime(["2020-01-02", None]),
            "zoned": pd.to_datetime(["2020-01-02", None], utc=True),
            3: np.float32([1, np.nan]),
        },
        pd.MultiIndex.from_tuples([("s", 1), ("s", 1)], names=["subject", None]),
    )
    tables = {"frame": frame, "empty": frame.iloc[:0], "bare": frame.iloc[:, :0]}
    extras = load_extras(save_model(model, path, extras=tables | {"one": frame[3]}))
    for name, table in tables.items():
        pd.testing.assert_frame_equal(extras[name], table)
    pd.testing.assert_series_equal(extras["one"], frame[3])


def test_arrays_keep_their_layout_and_generators_their_state(model, path):
    array = np.arange(24.0).reshape(2, 3, 4).transpose(1, 2, 0)
    new, old = np.random.default_rng(1), np.random.RandomState(1)
    extras = load_extras(save_model(model, path, extras={"all": [array, new, old]}))
    loaded, loaded_new, loaded_old = extras["all"]
    np.testing.assert_array_equal(loaded, array)
    assert loaded.strides == array.strides
    assert (loaded_new.random(), loaded_old.rand()) == (new.random(), old.rand())


def test_the_file_is_json_and_arrays_and_always_the_same(model, path, tmp_path):
    with np.load(save_model(model, path), allow_pickle=False) as archive:
        assert json.loads(archive["model.json"])["format_version"] == 2
        assert any(np.array_equal(archive[n], model.intercept_) for n in archive.files)
    assert (
        save_model(load_model(path), tmp_path / "2").read_bytes() == path.read_bytes()
    )


def test_a_saved_model_is_not_overwritten_unasked_or_by_a_failure(model, path):
    content = save_model(model, path).read_bytes()
    with pytest.raises(FileExistsError):
        save_model(model, path)
    with pytest.raises(ValueError, match="function cannot be saved"):
        save_model(model, path, overwrite=True, extras={"callback": fitted})
    assert path.read_bytes() == content


def test_only_our_fitted_estimators_are_saved(path):
    with pytest.raises(ValueError, match="not fitted"):
        save_model(GeodesicPolynomialRegression(Euclidean(1)), path)
    with pytest.raises(ValueError, match="not a LinearRegression"):
        save_model(LinearRegression().fit([[0], [1]], [0, 1]), path)


def test_damage_anywhere_is_refused_or_harmless(model, path):
    content, expected = save_model(model, path).read_bytes(), model.predict(TIMES)
    for place in range(0, len(content), len(content) // 100):
        path.write_bytes(content[:place])
        with pytest.raises(ValueError, match=r"model\.hgpm: It is damaged"):
            load_model(path)
        changed = bytes([content[place] ^ 1])
        path.write_bytes(content[:place] + changed + content[place + 1 :])
        try:
            loaded = load_model(path)
        except ValueError as error:
            assert "damaged" in str(error)
        else:
            np.testing.assert_array_equal(loaded.predict(TIMES), expected)


def test_a_newer_format_asks_for_an_upgrade(model, path):
    edit_manifest(save_model(model, path), '"format_version": 2', '"format_version": 3')
    with pytest.raises(ValueError, match=r"format 3.*Upgrade"):
        load_model(path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"GeodesicPolynomialRegression"', '"sklearn.linear_model.LinearRegression"'),
        (
            "geomstats.geometry.hypersphere.Hypersphere",
            "geomstats.learning.pca.TangentPCA",
        ),
        ("hypersphere.Hypersphere", "hypersphere.logging"),
    ],
)
def test_a_file_can_name_only_known_classes(model, path, old, new):
    edit_manifest(save_model(model, path), old, new)
    with pytest.raises(ValueError, match="that this version can load"):
        load_model(path)


def test_a_file_names_no_module_of_this_package(path):
    with np.load(save_model(fitted(ProcrustesShapeSpace(5, 3)), path)) as archive:
        assert b"geomstats_hgpm." not in archive["model.json"]


def test_a_parameter_or_field_that_a_file_lacks_takes_its_default(model, path):
    edit_manifest(save_model(model, path), '"center_X": true, ', "")
    edit_manifest(path, ', "columns": null', "")
    loaded = load_model(path)
    assert loaded.center_X is True
    np.testing.assert_array_equal(loaded.predict(TIMES), model.predict(TIMES))
