"""Spaces of landmark configurations, up to position, size and rotation."""

from numbers import Integral
from typing import Any

import geomstats.backend as gs
from geomstats.geometry.base import LevelSet
from geomstats.geometry.manifold import register_quotient
from geomstats.geometry.pre_shape import PreShapeSpace

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry import procrustes
from geomstats_hgpm.geometry.hypersphere import Sphere
from geomstats_hgpm.geometry.kendall import KendallMetric
from geomstats_hgpm.geometry.pre_shape import ProcrustesMetric, ShapeBundle


class ShapeSpace(PreShapeSpace):
    """A pre-shape space whose estimators take raw coordinates."""

    k_landmarks: int
    ambient_dim: int

    def __init__(self, k_landmarks: int, ambient_dim: int, equip: bool = True) -> None:
        if ambient_dim not in (2, 3):
            raise ValueError(f"ambient_dim must be 2 or 3, not {ambient_dim!r}.")
        if not isinstance(k_landmarks, Integral) or k_landmarks < 3:
            raise ValueError(
                f"k_landmarks must be an integer of at least 3, not {k_landmarks!r}."
            )
        self.k_landmarks, self.ambient_dim = int(k_landmarks), int(ambient_dim)
        # The parent would build a sphere that stores an identity matrix.
        self._sphere = Sphere(self.k_landmarks * self.ambient_dim - 1)
        LevelSet.__init__(self, dim=self._count_dimensions(), equip=equip)

    def _count_dimensions(self) -> int:
        return self.ambient_dim * (self.k_landmarks - 1) - 1

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.k_landmarks}, {self.ambient_dim})"

    def new(self, equip: bool = True) -> "ShapeSpace":
        """Create a space of the same kind and size.

        Parameters
        ----------
        equip : bool

        Returns
        -------
        space : ShapeSpace
        """
        return type(self)(self.k_landmarks, self.ambient_dim, equip=equip)

    def belongs(self, point: Array, atol: float = gs.atol) -> Array:
        """Tell whether configurations are centred and of unit size.

        Parameters
        ----------
        point : array-like, shape=[..., k_landmarks, ambient_dim]
        atol : float

        Returns
        -------
        belongs : array-like of bool, shape=[...]
        """
        on_sphere = super().belongs(point, atol)
        if not gs.any(on_sphere):
            return on_sphere
        return gs.logical_and(on_sphere, self.is_centered(point, atol))

    def to_tangent(self, vector: Array, base_point: Array) -> Array:
        """Project onto the tangent space, at a point that may carry rounding error.

        Parameters
        ----------
        vector, base_point : array-like, shape=[..., k_landmarks, ambient_dim]

        Returns
        -------
        tangent_vec : array-like, shape=[..., k_landmarks, ambient_dim]
        """
        return super().to_tangent(vector, self.center(base_point))

    def align(self, points: Array, reference: Array = None) -> Array:
        """Centre, scale and rotate raw configurations, never reflecting them.

        Parameters
        ----------
        points : array-like, shape=[n, k_landmarks, ambient_dim]
        reference : array-like, shape=[k_landmarks, ambient_dim]
            A centred shape to align to, such as a fitted model's ``reference_``.
            By default, the generalised Procrustes mean on its principal axes.

        Returns
        -------
        aligned : array-like, shape=[n, k_landmarks, ambient_dim]
        """
        centered = procrustes.center(gs.cast(gs.array(points), gs.float64))
        sizes = procrustes.centroid_size(centered)
        if reference is None:
            reference = procrustes.procrustes_mean(
                lambda mean: procrustes.aligned_sum(centered, mean, 1 / sizes)[0],
                centered[0],
            )
        return procrustes.align_to(centered, sizes, reference)


class ProcrustesShapeSpace(ShapeSpace):
    """The paper's shape space: align once, then work on the pre-shape sphere.

    Parameters
    ----------
    k_landmarks : int
        Number of landmarks, or of mesh vertices.
    ambient_dim : {2, 3}
        Number of coordinates of a landmark.
    equip : bool
        Whether to equip the space with its metric.

    Examples
    --------
    >>> space = ProcrustesShapeSpace(3, 2)
    >>> triangle = [[0, 0], [4, 0], [0, 3]]
    >>> turned_and_doubled = [[5, 5], [5, 13], [-1, 5]]
    >>> first, second = space.align([triangle, turned_and_doubled])
    >>> bool(space.metric.dist(first, second) < 1e-12)
    True
    """

    @staticmethod
    def default_metric() -> type[ProcrustesMetric]:
        """Return the metric that equips the space.

        Returns
        -------
        metric : type
        """
        return ProcrustesMetric


class KendallShapeSpace(ShapeSpace):
    """Kendall's shape space: the quotient of the pre-shape sphere by rotations.

    A point is any pre-shape of its shape, and tangent vectors are horizontal there.

    Parameters
    ----------
    k_landmarks : int
        Number of landmarks, or of mesh vertices.
    ambient_dim : {2, 3}
        Number of coordinates of a landmark.
    equip : bool
        Whether to equip the space with its metric.

    Attributes
    ----------
    total_space : ProcrustesShapeSpace
        The pre-shape sphere, with its ``fiber_bundle``.
    """

    def __init__(self, k_landmarks: int, ambient_dim: int, equip: bool = True) -> None:
        self.total_space = ProcrustesShapeSpace(k_landmarks, ambient_dim)
        self.total_space.fiber_bundle = ShapeBundle(self.total_space)
        super().__init__(k_landmarks, ambient_dim, equip)

    def _count_dimensions(self) -> int:
        return self.total_space.dim - self.total_space.fiber_bundle.skew.dim

    def default_metric(self) -> tuple[type[KendallMetric], dict[str, Any]]:
        """Return the metric that equips the space, and its arguments.

        Returns
        -------
        metric : type
        arguments : dict
        """
        return KendallMetric, {"total_space": self.total_space}

    def to_tangent(self, vector: Array, base_point: Array) -> Array:
        """Project a vector onto the horizontal space at ``base_point``.

        Parameters
        ----------
        vector, base_point : array-like, shape=[..., k_landmarks, ambient_dim]

        Returns
        -------
        tangent_vec : array-like, shape=[..., k_landmarks, ambient_dim]
        """
        tangent_vec = self.total_space.to_tangent(vector, base_point)
        bundle = self.total_space.fiber_bundle
        return bundle.horizontal_projection(tangent_vec, base_point)


register_quotient(
    Space=ProcrustesShapeSpace,
    Metric=ProcrustesMetric,
    GroupAction="rotations",
    FiberBundle=ShapeBundle,
    QuotientMetric=KendallMetric,
)
