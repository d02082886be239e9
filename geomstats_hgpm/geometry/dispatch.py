"""The one place that asks which space it has, and finds the metric to use for it."""

import io
import math
import pickle
from collections.abc import Callable, Hashable

import geomstats.backend as gs
import numpy as np
from geomstats.geometry._hyperbolic import HyperbolicDiffeo
from geomstats.geometry.connection import Connection
from geomstats.geometry.diffeo import Diffeo
from geomstats.geometry.discrete_curves import L2CurvesMetric
from geomstats.geometry.euclidean import CanonicalEuclideanMetric, Euclidean
from geomstats.geometry.grassmannian import GrassmannianCanonicalMetric
from geomstats.geometry.hyperboloid import HyperboloidMetric
from geomstats.geometry.hypersphere import HypersphereMetric
from geomstats.geometry.invariant_metric import BiInvariantMetric
from geomstats.geometry.landmarks import L2LandmarksMetric
from geomstats.geometry.lie_group import LieGroup
from geomstats.geometry.lower_triangular_matrices import LowerTriangularMatrices
from geomstats.geometry.manifold import Manifold
from geomstats.geometry.matrices import Matrices, MatricesMetric
from geomstats.geometry.nfold_manifold import NFoldManifold, NFoldMetric
from geomstats.geometry.poincare_ball import PoincareBallMetric
from geomstats.geometry.poincare_half_space import (
    PoincareHalfSpace,
    PoincareHalfSpaceMetric,
)
from geomstats.geometry.positive_lower_triangular_matrices import CholeskyMetric
from geomstats.geometry.positive_reals import PositiveRealsMetric
from geomstats.geometry.pre_shape import KendallShapeMetric, PreShapeMetric
from geomstats.geometry.product_manifold import ProductRiemannianMetric
from geomstats.geometry.pullback_metric import PullbackDiffeoMetric
from geomstats.geometry.rank_k_psd_matrices import RankKPSDMatrices
from geomstats.geometry.riemannian_metric import RiemannianMetric
from geomstats.geometry.scalar_product_metric import ScalarProductMetric
from geomstats.geometry.spd_matrices import (
    SPDAffineMetric,
    SPDEuclideanMetric,
    SymMatrixLog,
)
from geomstats.geometry.special_euclidean import (
    SpecialEuclideanMatricesCanonicalLeftMetric,
)
from geomstats.geometry.special_orthogonal import SpecialOrthogonal
from geomstats.geometry.stiefel import StiefelCanonicalMetric
from geomstats.information_geometry.multinomial import MultinomialMetric
from geomstats.information_geometry.normal import (
    DiagonalNormalMetric,
    UnivariateNormalDistributions,
)

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry import diffeos
from geomstats_hgpm.geometry.adapters.product import Factors, ProductGeometry
from geomstats_hgpm.geometry.adapters.pullback import PullbackGeometry
from geomstats_hgpm.geometry.adapters.spherical import KendallGeometry, SphereGeometry
from geomstats_hgpm.geometry.euclidean import FlatMetric
from geomstats_hgpm.geometry.hyperbolic import HalfSpaceMetric, LorentzMetric
from geomstats_hgpm.geometry.hypersphere import Sphere
from geomstats_hgpm.geometry.numerical import NumericalMetric
from geomstats_hgpm.geometry.operations import Geometry
from geomstats_hgpm.geometry.rotations import (
    GrassmannMetric,
    RotationMetric,
    RotationVectorToMatrix,
)
from geomstats_hgpm.geometry.shape_spaces import (
    KendallShapeSpace,
    ProcrustesShapeSpace,
    ShapeSpace,
)
from geomstats_hgpm.geometry.spd_matrices import AffineInvariantMetric, MatrixLog
from geomstats_hgpm.geometry.stiefel import StiefelMetric
from geomstats_hgpm.geometry.subclasses import has_closed_form, library_class, redefined


def geometry_of(space: Manifold) -> Geometry:
    """Adapt a space to the solvers, without changing it.

    A stock metric is replaced by an equal one with closed forms. A metric in which the
    user has redefined anything is asked itself.

    Parameters
    ----------
    space : Manifold
        With a metric that has ``exp``, ``log`` and ``inner_product``.

    Returns
    -------
    geometry : Geometry
    """
    if gs.__name__.endswith("pytorch"):
        raise NotImplementedError(
            "The estimators run on geomstats' numpy and autograd backends, not on "
            "pytorch. Set GEOMSTATS_BACKEND=numpy; they need no automatic derivatives."
        )
    if isinstance(space, type) or not hasattr(space, "metric"):
        raise ValueError(
            f"space must be a geomstats manifold with a metric, such as "
            f"Hypersphere(2), not {space!r}."
        )
    metric, scale = _unscaled(space.metric)
    geometry = _adapt(space, metric)
    return geometry if scale == 1 else _scaled(geometry, scale)


def _unscaled(metric: RiemannianMetric) -> tuple[RiemannianMetric, float]:
    if isinstance(metric, ScalarProductMetric):
        return metric.underlying_metric, float(metric.scale)
    return metric, 1.0


def _adapt(space: Manifold, metric: RiemannianMetric) -> Geometry:
    kind, is_stock = library_class(metric), not redefined(metric)
    if isinstance(metric, HypersphereMetric) and is_stock:
        return _sphere(space)
    if isinstance(metric, PreShapeMetric | KendallShapeMetric) or isinstance(
        space, ShapeSpace
    ):
        return _shapes(space, metric, is_stock)
    if has_closed_form(metric):
        return Geometry(space, metric)
    if is_stock and kind in _CLOSED_FORMS:
        return Geometry(space, _CLOSED_FORMS[kind](space))
    if is_stock and kind in _BUILDERS:
        return _BUILDERS[kind](space, metric)
    if is_stock and isinstance(space, LieGroup) and space.shape == (1,):
        return _rotations(space, metric)
    if is_stock and isinstance(metric, PullbackDiffeoMetric):
        return _pullback(space, metric.diffeo, geometry_of(metric.image_space))
    return Geometry(space, _complete(space, metric))


def _complete(space: Manifold, metric: RiemannianMetric) -> RiemannianMetric:
    """Return the metric itself if it has closed forms, and else its numerical route."""
    if has_closed_form(metric):
        return metric
    if getattr(metric, "signature", (0, 0))[1]:
        raise ValueError(
            f"{type(space).__name__} with {type(metric).__name__} has vectors of "
            "negative squared length, so least squares has no minimum there."
        )
    numerical = NumericalMetric(space, metric)
    for name in ("exp", "log"):
        method = getattr(getattr(metric, name), "__func__", None)
        if method is getattr(Connection, name) and not hasattr(
            metric, f"{name}_solver"
        ):
            raise numerical.refusal(name)
    return numerical


def _sphere(space: Manifold) -> Geometry:
    if space.intrinsic:
        raise ValueError(
            "Hypersphere(intrinsic=True) has no `exp` or `log` in its coordinates. "
            "Use Hypersphere(dim) and its intrinsic_to_extrinsic_coords."
        )
    return SphereGeometry(Sphere(space.dim))


def _shapes(space: Manifold, metric: RiemannianMetric, is_stock: bool) -> Geometry:
    is_ours = isinstance(space, ShapeSpace)
    is_quotient = isinstance(metric, KendallShapeMetric)
    is_round = is_stock and (is_quotient or isinstance(metric, PreShapeMetric))
    adapter: type[SphereGeometry]
    own: ShapeSpace
    if is_quotient or isinstance(space, KendallShapeSpace):
        adapter, own = KendallGeometry, KendallShapeSpace(*space.shape)
    else:
        adapter, own = SphereGeometry, ProcrustesShapeSpace(*space.shape)
    return adapter(own, is_ours, metric=None if is_round else _complete(own, metric))


def _pullback(space: Manifold, diffeo: Diffeo, target: Geometry) -> Geometry:
    """Pull back by a diffeomorphism that may take only one batch axis."""
    if type(diffeo) is SymMatrixLog:
        return PullbackGeometry(space, MatrixLog(), target)
    batched = diffeos.BatchedDiffeo(diffeo, tuple(space.shape), target.shape)
    return PullbackGeometry(space, batched, target)


def _flat(space: Manifold) -> Geometry:
    return Geometry(space, FlatMetric(space))


def _dot_product(space: Manifold, metric: RiemannianMetric) -> Geometry:
    if isinstance(space, RankKPSDMatrices):
        raise ValueError(
            f"{type(space).__name__} with {type(metric).__name__} has no `exp` that "
            "keeps the rank. Equip the space with PSDBuresWassersteinMetric."
        )
    return _flat(space)


def _stiefel(space: Manifold, metric: RiemannianMetric) -> Geometry:
    batched = StiefelMetric(space) if space.p < space.n else metric
    return Geometry(space, _complete(space, batched))


def _copies(factor: Geometry, scales: Array) -> Factors:
    """Describe factors that are all the same, and lie one after another."""
    count = len(scales)
    entries = np.arange(count * math.prod(factor.shape)).reshape(count, *factor.shape)
    return Factors(factor, entries, np.asarray(scales, dtype=float), np.arange(count))


def _scaled(geometry: Geometry, scale: float) -> Geometry:
    return ProductGeometry(geometry.space, [_copies(geometry, [scale])])


def _n_fold(space: Manifold, metric: RiemannianMetric) -> Geometry:
    scales = np.ones(space.n_copies) if metric.scales is None else metric.scales
    if isinstance(metric, L2CurvesMetric):
        scales = np.divide(scales, space.n_copies)
    return ProductGeometry(space, [_copies(geometry_of(space.base_manifold), scales)])


def _fingerprint(space: Manifold, metric: RiemannianMetric) -> Hashable:
    """Return a key that two factors share only if they are the same but for a scale."""
    own = {id(space): "space", id(space.metric): "metric", id(metric): "metric"}

    class Pickler(pickle.Pickler):
        def persistent_id(self, part: object) -> str | None:
            return own.get(id(part))

    buffer = io.BytesIO()
    try:
        Pickler(buffer).dump([(type(each), vars(each)) for each in (space, metric)])
        return buffer.getvalue()
    except (pickle.PicklingError, AttributeError, TypeError):
        return id(metric)


def _product(space: Manifold, metric: RiemannianMetric) -> Geometry:
    metrics, scales = zip(*map(_unscaled, metric.factors), strict=True)
    starts = np.cumsum([0, *(math.prod(each.shape) for each in space.factors)])
    kinds: dict[Hashable, list[int]] = {}
    distinct = {id(pair[0]): pair for pair in zip(space.factors, metrics, strict=True)}
    keys = {key: _fingerprint(*pair) for key, pair in distinct.items()}
    for number, factor in enumerate(space.factors):
        kinds.setdefault(keys[id(factor)], []).append(number)
    factors = []
    for numbers in map(np.array, kinds.values()):
        geometry = _adapt(space.factors[numbers[0]], metrics[numbers[0]])
        entries = starts[numbers, None] + np.arange(math.prod(geometry.shape))
        entries = entries.reshape(-1, *geometry.shape)
        factors.append(Factors(geometry, entries, np.array(scales)[numbers], numbers))
    return ProductGeometry(space, factors)


def _rotations(space: Manifold, metric: RiemannianMetric) -> Geometry:
    if space.point_ndim == 2:
        return Geometry(space, RotationMetric(space))
    matrices = geometry_of(SpecialOrthogonal(2 if space.dim == 1 else 3))
    return PullbackGeometry(space, RotationVectorToMatrix(), matrices)


def _rigid_motions(space: Manifold, metric: RiemannianMetric) -> Geometry:
    """Split into rotation and translation; geomstats counts the angle's square twice."""
    size = space.n
    entries = np.arange(size * (size + 1)).reshape(1, size, size + 1)
    rotation, translation = SpecialOrthogonal(size), Euclidean(size, equip=False)
    factors = [
        Factors(
            geometry_of(rotation), entries[..., :-1], np.array([2.0]), np.array([0])
        ),
        Factors(_flat(translation), entries[..., -1], np.array([1.0]), np.array([1])),
    ]
    target = ProductGeometry(Matrices(size, size + 1, equip=False), factors)
    return _pullback(space, diffeos.DropLastRow(), target)


def _ball(space: Manifold, metric: RiemannianMetric) -> Geometry:
    diffeo = HyperbolicDiffeo("ball", "half-space")
    return _pullback(space, diffeo, geometry_of(PoincareHalfSpace(space.dim)))


def _positive_reals(space: Manifold, metric: RiemannianMetric) -> Geometry:
    diffeo = diffeos.LogOfEntries(np.array([True]))
    return PullbackGeometry(space, diffeo, _flat(Euclidean(1, equip=False)))


def _cholesky_factors(space: Manifold, metric: RiemannianMetric) -> Geometry:
    diffeo = diffeos.LogOfEntries(np.eye(space.n, dtype=bool))
    target = _flat(LowerTriangularMatrices(space.n, equip=False))
    return PullbackGeometry(space, diffeo, target)


def _multinomials(space: Manifold, metric: RiemannianMetric) -> Geometry:
    sphere = _scaled(SphereGeometry(Sphere(space.dim)), 4 * space.n_draws)
    return PullbackGeometry(space, diffeos.SimplexToSphere(), sphere)


def _diagonal_normals(space: Manifold, metric: RiemannianMetric) -> Geometry:
    pairs = NFoldManifold(UnivariateNormalDistributions(), space.sample_dim)
    return _pullback(space, diffeos.DiagonalNormalToPairs(), geometry_of(pairs))


_CLOSED_FORMS: dict[type, type] = {
    SPDAffineMetric: AffineInvariantMetric,
    HyperboloidMetric: LorentzMetric,
    PoincareHalfSpaceMetric: HalfSpaceMetric,
    GrassmannianCanonicalMetric: GrassmannMetric,
}
_BUILDERS: dict[type, Callable[[Manifold, RiemannianMetric], Geometry]] = {
    CanonicalEuclideanMetric: _dot_product,
    MatricesMetric: _dot_product,
    SPDEuclideanMetric: _dot_product,
    StiefelCanonicalMetric: _stiefel,
    ProductRiemannianMetric: _product,
    NFoldMetric: _n_fold,
    L2LandmarksMetric: _n_fold,
    L2CurvesMetric: _n_fold,
    BiInvariantMetric: _rotations,
    SpecialEuclideanMatricesCanonicalLeftMetric: _rigid_motions,
    PoincareBallMetric: _ball,
    PositiveRealsMetric: _positive_reals,
    CholeskyMetric: _cholesky_factors,
    MultinomialMetric: _multinomials,
    DiagonalNormalMetric: _diagonal_normals,
}
