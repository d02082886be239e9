"""Population trajectories of shapes, as the report and the mesh files show them."""

from base64 import b64encode
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry import procrustes
from geomstats_hgpm.geometry.operations import blocks
from geomstats_hgpm.numerics.chunks import CHUNK_SIZE
from geomstats_hgpm.visualization.drawing import View
from geomstats_hgpm.visualization.style import COLORMAP

# The mean of raw pre-shapes has size 1 if all share a pose, and near 0 if none do.
_SHARED_POSE = 0.7
# Of the spread of the frames: far less than a pixel.
_PRECISION = 1e-4


@dataclass(frozen=True)
class Placement:
    """The turn and the factor that take predictions back to the input's coordinates."""

    rotation: Array
    size: float

    @classmethod
    def learn(cls, raw: Any, aligned: Array, has_size: bool) -> "Placement":
        """Find the mean pose, if the shapes share one, and the geometric mean size.

        Parameters
        ----------
        raw : array-like, shape=[n, k_landmarks, ambient_dim]
        aligned : array, shape=[k_landmarks, ambient_dim]
            A central shape of the model.
        has_size : bool
            Whether the model predicts sizes itself.
        """
        total, log_size, rows = np.zeros(aligned.shape), 0.0, np.arange(raw.shape[0])
        for part in blocks(len(rows), aligned.size, CHUNK_SIZE):
            centered = procrustes.center(np.asarray(raw[rows[part]], dtype=float))
            sizes = procrustes.centroid_size(centered)
            total += np.tensordot(1 / sizes, centered, 1)
            log_size += np.log(sizes).sum()
        rotation = np.eye(aligned.shape[1])
        if np.linalg.norm(total) > _SHARED_POSE * len(rows):
            rotation = procrustes.best_rotation(aligned.T @ total)
        return cls(rotation, 1.0 if has_size else float(np.exp(log_size / len(rows))))

    @property
    def matrix(self) -> Array:
        """What to multiply predictions by, on the right."""
        return self.size * self.rotation

    def view(self, aligned: Array) -> View:
        """Return the view in which aligned shapes look as placed ones do."""
        return View(pose=aligned @ self.rotation)


@dataclass(frozen=True)
class Scene:
    """Trajectories at common times, in the input's coordinates.

    Attributes
    ----------
    trajectories : dict of arrays, shape=[n_times, k_landmarks, ambient_dim]
        The first is the one that the others are compared with.
    times : array, shape=[n_times]
    faces : array of int, or None
    names : tuple of str, or None
        Of the landmarks.
    extrapolated : tuple of str
        The trajectories whose covariates lie outside the observed combinations.
    """

    trajectories: dict[str, Array]
    times: Array
    faces: Array
    names: tuple[str, ...] | None
    extrapolated: tuple[str, ...]

    def to_json(self, maps: dict[str, Array]) -> dict[str, Any]:
        """Return what the page's script draws; ``maps`` are NaN where they are grey."""
        shapes = np.array(list(self.trajectories.values()))
        mean = shapes.mean(axis=(0, 1))
        weights, modes = _compress((shapes - mean).reshape(-1, mean.size))
        moved = np.linalg.norm(shapes - shapes[:, :1], axis=-1)
        apart = np.linalg.norm(shapes - shapes[:1], axis=-1)
        shares = np.linspace(0, 1, 256)
        return {
            "times": self.times.tolist(),
            "dim": mean.shape[1],
            "mean": _pack(mean),
            "modes": _pack(modes),
            "weights": weights.reshape(*shapes.shape[:2], -1).tolist(),
            "faces": None if self.faces is None else _pack(self.faces, "<u4"),
            # plotly reads some tags in the text that it shows.
            "names": self.names and [escape(name, quote=False) for name in self.names],
            "bounds": [
                shapes.min(axis=(0, 1, 2)).tolist(),
                shapes.max(axis=(0, 1, 2)).tolist(),
            ],
            "camera": View().matrix(mean).T.tolist(),
            "largest": {"moved": float(moved.max()), "apart": float(apart.max())},
            "maps": [_pack(values) for values in maps.values()],
            "colors": [to_hex(color) for color in colormaps[COLORMAP](shares)],
        }


def _compress(frames: Array) -> tuple[Array, Array]:
    """Factor the frames, which a model builds from few vectors, into few modes."""
    variances, weights = np.linalg.eigh(frames @ frames.T)
    weights = weights[:, variances >= _PRECISION**2 * variances.max()]
    return weights, weights.T @ frames


def _pack(values: Array, dtype: str = "<f4") -> str:
    return b64encode(np.asarray(values).astype(dtype).tobytes()).decode()
