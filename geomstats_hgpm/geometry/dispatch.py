"""The one place that asks which space it has."""

from typing import Any

import geomstats.backend as gs
from geomstats.geometry.euclidean import CanonicalEuclideanMetric
from geomstats.geometry.hyperboloid import HyperboloidMetric
from geomstats.geometry.hypersphere import HypersphereMetric
from geomstats.geometry.invariant_metric import BiInvariantMetric
from geomstats.geometry.matrices import MatricesMetric
from geomstats.geometry.pre_shape import KendallShapeMetric, PreShapeMetric
from geomstats.geometry.spd_matrices import SPDAffineMetric

from geomstats_hgpm.geometry.hypersphere import Sphere, SphereMetric
from geomstats_hgpm.geometry.kendall import KendallMetric
from geomstats_hgpm.geometry.operations import Geometry
from geomstats_hgpm.geometry.pre_shape import ProcrustesMetric
from geomstats_hgpm.geometry.shape_spaces import (
    KendallShapeSpace,
    ProcrustesShapeSpace,
    ShapeSpace,
)
from geomstats_hgpm.geometry.spherical_spaces import KendallGeometry, SphereGeometry
from geomstats_hgpm.geometry.symmetric_spaces import (
    FlatGeometry,
    HyperboloidGeometry,
    RotationGeometry,
    SPDGeometry,
)


def geometry_of(space: Any) -> Geometry:
    """Return the operations of a space, without changing it.

    Closed forms go by the exact type of the metric, since a subclass may redefine it.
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
    metric, is_ours = type(space.metric), isinstance(space, ShapeSpace)
    if metric in (HypersphereMetric, SphereMetric):
        if space.intrinsic:
            raise ValueError(
                "Hypersphere(intrinsic=True) has no `exp` or `log` in its coordinates. "
                "Use Hypersphere(dim) and its intrinsic_to_extrinsic_coords."
            )
        return SphereGeometry(Sphere(space.dim))
    if metric in (PreShapeMetric, ProcrustesMetric):
        return SphereGeometry(ProcrustesShapeSpace(*space.shape), is_ours)
    if metric in (KendallShapeMetric, KendallMetric):
        return KendallGeometry(KendallShapeSpace(*space.shape), is_ours)
    if metric in (CanonicalEuclideanMetric, MatricesMetric) and not hasattr(
        space, "embedding_space"
    ):
        return FlatGeometry(space)
    if metric is SPDAffineMetric:
        return SPDGeometry(space)
    if metric is HyperboloidMetric:
        return HyperboloidGeometry(space)
    if metric is BiInvariantMetric and space.point_ndim == 1:
        raise ValueError(
            "geomstats' `parallel_transport` is wrong for rotations given as vectors. "
            "Use SpecialOrthogonal(n) with rotation matrices, which "
            "matrix_from_rotation_vector gives."
        )
    if metric is BiInvariantMetric and space.shape == (3, 3):
        return RotationGeometry(space)
    return Geometry(space)
