"""One shape, as a file holds it."""

from dataclasses import dataclass

import numpy as np

RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])


@dataclass(frozen=True, eq=False)
class Shape:
    """The content of a mesh or landmark file.

    Attributes
    ----------
    points : array, shape=[k, 2 or 3]
        In the file's order. A missing landmark is NaN.
    faces : array of int, shape=[n_faces, 3], or None
    names : tuple of str, or None
        The landmarks' labels.
    aliases : tuple of str
        What the shape is called in a file that holds several: its ID, if it has one,
        and the name of its image, with and without the suffix.
    specimen_id : str or None
        That ID.
    curves : tuple of int
        The number of points on each curve. They follow the landmarks.
    unit : str or None
        The unit of length, where the file states it.
    has_scale : bool
        False for a TPS specimen without SCALE, which may be in pixels.
    """

    points: np.ndarray
    faces: np.ndarray | None = None
    names: tuple[str, ...] | None = None
    aliases: tuple[str, ...] = ()
    specimen_id: str | None = None
    curves: tuple[int, ...] = ()
    unit: str | None = None
    has_scale: bool = True
