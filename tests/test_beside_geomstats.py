"""geomstats' own estimators work on this package's shape spaces."""

import random

import numpy as np
import pandas as pd
import pytest
from geomstats.learning.frechet_mean import FrechetMean, GradientDescent
from geomstats.learning.kmeans import RiemannianKMeans
from geomstats.learning.pca import TangentPCA
from sklearn.metrics import adjusted_rand_score

from geomstats_hgpm import (
    GeodesicPolynomialRegression,
    HierarchicalGeodesicPolynomialModel,
    KendallShapeSpace,
    ProcrustesShapeSpace,
)
from geomstats_hgpm.geometry.dispatch import geometry_of


def precise_mean(space, points):
    # FrechetMean's own search, whose default tolerance grows with the dimension.
    return GradientDescent(epsilon=1e-20).minimize(space, points)


@pytest.fixture(
    params=[
        kind(6, ambient_dim)
        for kind in (ProcrustesShapeSpace, KendallShapeSpace)
        for ambient_dim in (2, 3)
    ],
    ids=repr,
)
def space(request):
    return request.param


@pytest.fixture
def rng():
    # RiemannianKMeans draws its start from the standard library's generator.
    random.seed(0)
    return np.random.default_rng(0)


def two_groups(space, rng, size):
    """Return raw shapes scattered about two templates, and the template of each."""
    groups = np.arange(size) % 2
    templates = rng.normal(size=space.shape) + rng.normal(0, 0.3, (2, *space.shape))
    return templates[groups] + rng.normal(0, 0.02, (size, *space.shape)), groups


def test_frechet_mean_equals_a_regression_of_degree_zero(space, rng):
    shapes = space.align(two_groups(space, rng, 20)[0])
    mean = precise_mean(space, shapes)
    ours = GeodesicPolynomialRegression(space, degree=0).fit(np.arange(20), shapes)
    assert space.belongs(mean)
    assert space.metric.dist(mean, ours.intercept_) < 1e-7
    assert space.metric.dist(FrechetMean(space).fit(shapes).estimate_, mean) < 1e-2


def test_tangent_pca_gives_arc_length_along_a_geodesic(space, rng):
    base = space.align(rng.normal(size=(1, *space.shape)))[0]
    velocity = geometry_of(space).random_tangent(base, (), rng)
    velocity /= np.linalg.norm(velocity)
    lengths = np.linspace(-0.3, 0.3, 9)
    shapes = space.metric.exp(lengths[:, None, None] * velocity, base)

    pca = TangentPCA(space, n_components=1).fit(shapes)

    scores = pca.transform(shapes)[:, 0]
    np.testing.assert_allclose(pca.explained_variance_ratio_, 1)
    np.testing.assert_allclose(scores * np.sign(scores[-1]), lengths, atol=1e-7)


def test_kmeans_separates_two_groups_of_shapes(space, rng):
    raw, groups = two_groups(space, rng, 20)
    shapes = space.align(raw)
    kmeans = RiemannianKMeans(space, n_clusters=2, tol=1e-6).fit(shapes)
    assert adjusted_rand_score(groups, kmeans.labels_) == 1
    np.testing.assert_array_equal(kmeans.predict(shapes), kmeans.labels_)


def test_fitted_anchors_go_straight_into_geomstats(space, rng):
    starts, groups = two_groups(space, rng, 12)
    subject, time = np.divmod(np.arange(48), 4)
    raw = starts[subject] + time[:, None, None] * rng.normal(0, 0.1, space.shape)
    table = pd.DataFrame({"subject": subject, "time": time})
    model = HierarchicalGeodesicPolynomialModel(space, method="two-stage")
    anchors = model.fit(table, raw).subject_intercepts_
    groups = groups[model.subjects_]

    mean = precise_mean(space, anchors)
    labels = RiemannianKMeans(space, n_clusters=2, tol=1e-6).fit(anchors).labels_
    scores = TangentPCA(space, n_components=1).fit_transform(anchors)[:, 0]

    assert space.metric.dist(mean, model.intercept_) < 1e-7
    assert adjusted_rand_score(groups, labels) == 1
    assert adjusted_rand_score(groups, scores > 0) == 1
