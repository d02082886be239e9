"""Figures of meshes and landmarks.

Shapes are projected onto ordinary 2-D axes, all on one scale. ``faces`` holds the
triangles of a mesh, or pairs of landmarks to join; without it, landmarks are dots.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.patches import Rectangle
from scipy.interpolate import RBFInterpolator

from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.visits import read_times
from geomstats_hgpm.inference import LandmarkMap
from geomstats_hgpm.learning.hierarchical.model import (
    HierarchicalGeodesicPolynomialModel,
)
from geomstats_hgpm.visualization import profiles as covariate_profiles
from geomstats_hgpm.visualization.drawing import (
    Montage,
    View,
    checked_shapes,
    color_scale,
)
from geomstats_hgpm.visualization.style import (
    DARK,
    RED,
    add_colorbar,
    axes_for,
    literal,
)
from geomstats_hgpm.visualization.surfaces import has_surface, outward_part

_GRID_CELLS = 16


def plot_shape(
    shape: Array,
    faces: Array = None,
    values: Array = None,
    *,
    label: str = "Value",
    signed: bool = False,
    names: Sequence[str] | None = None,
    vmax: float | None = None,
    view: View | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one shape, coloured by a value at each landmark.

    Parameters
    ----------
    shape : array-like, shape=[k_landmarks, 2 or 3]
    faces : array of int, shape=[n_faces, 2 or 3], optional
    values : array-like, shape=[k_landmarks], optional
        NaN is grey.
    label : str
        Of the colour bar.
    signed : bool
        Whether positive values are red and negative ones blue.
    names : sequence of str, optional
        To write beside the landmarks.
    vmax : float, optional
        The top of the colour scale, for figures that are to share one.
    view : View, optional
    ax : Axes, optional

    Returns
    -------
    ax : Axes
    """
    shape = checked_shapes(shape, ())
    shown = np.full(len(shape), np.nan) if values is None else np.asarray(values, float)
    if shown.shape != (len(shape),):
        raise ValueError(
            f"values must have one number for each of the {len(shape)} landmarks; "
            f"its shape is {shown.shape}."
        )
    montage = Montage((shape @ (view or View()).matrix(shape))[None, None], faces)
    ax, scale = axes_for(ax, montage.figure_size), color_scale(shown, vmax, signed)
    montage.draw(ax, scale.to_rgba(shown)[None, None])
    if names is not None:
        montage.label(ax, names)
    if values is not None:
        _add_scale(ax, scale, label, shown)
    return ax


def plot_shapes_over_time(
    shapes: Array | Mapping[Any, Array],
    times: Array,
    faces: Array = None,
    *,
    reference: Array = None,
    signed: bool = False,
    magnification: float = 1.0,
    label: str | None = None,
    vmax: float | None = None,
    view: View | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw trajectories as rows of shapes, coloured by how far each point has moved.

    This is Fig. 3 of Han et al.

    Parameters
    ----------
    shapes : array-like, shape=[n_times, k_landmarks, 2 or 3], or a dict of them
        Aligned shapes, such as a model's predictions. A dict gives a row for each key.
    times : array-like, shape=[n_times]
    faces : array of int, shape=[n_faces, 2 or 3], optional
    reference : array-like, optional
        The shape to measure from, or one for each time. By default, a row's first.
    signed : bool
        Whether a surface is red where it has moved outward, and blue where inward.
    magnification : float
        Exaggerates the change of shape. The colours keep the true distances.
    label : str, optional
        Of the colour bar.
    vmax : float, optional
        The top of the colour scale, for figures that are to share one.
    view : View, optional
    ax : Axes, optional

    Returns
    -------
    ax : Axes
    """
    rows = shapes if isinstance(shapes, Mapping) else {"": shapes}
    times, stack = np.asarray(times), []
    for trajectory in rows.values():
        stack.append(checked_shapes(trajectory, ("n_times",)))
        if len(trajectory) != len(times):
            raise ValueError(
                f"There are {len(times)} times for {len(trajectory)} shapes."
            )
    points = np.array(stack)
    origins = points[:, :1] if reference is None else np.asarray(reference, dtype=float)
    moves = points - origins
    matrix = (view or View()).matrix(points.mean(axis=(0, 1)))
    montage = Montage((origins + magnification * moves) @ matrix, faces)
    distances = (
        outward_part(moves, origins, faces)
        if signed
        else np.linalg.norm(moves, axis=-1)
    )
    ax, scale = axes_for(ax, montage.figure_size), color_scale(distances, vmax, signed)
    montage.draw(ax, _rgba(scale, distances), origins @ matrix)
    _name_cells(ax, _rounded(times), list(rows))
    ax.set_xlabel("Time")
    start = "first shape" if reference is None else "reference"
    measure = "Outward" if signed else "Distance"
    _add_scale(ax, scale, label or f"{measure} from {start}", distances)
    return ax


def plot_modes(
    model: HierarchicalGeodesicPolynomialModel,
    X: pd.DataFrame,
    faces: Array = None,
    *,
    modes: Sequence[int] = (1, 2, 3),
    score: float = 2.0,
    **options: Any,
) -> Axes:
    """Draw how a subject differs from the population over time, along each mode.

    Parameters
    ----------
    model : HierarchicalGeodesicPolynomialModel
        Fitted on shapes.
    X : DataFrame
        A row for each time to show, with the covariates.
    faces : array of int, shape=[n_faces, 2 or 3], optional
    modes : sequence of int
        Numbered from 1. Any that the model lacks are passed over.
    score : float
        How far along each mode, in standard deviations.
    **options
        Of `plot_shapes_over_time`, such as ``ax``. A surface is ``signed`` by default.

    Returns
    -------
    ax : Axes
    """
    shares = model.mode_shares_
    rows = {
        f"Mode {mode} ({shares[mode]:.0%})": model.predict_mode(X, mode, score)
        for mode in modes
        if mode in shares.index
    }
    if not rows:
        raise ValueError(f"The model has {len(shares)} modes, so none of {modes}.")
    usual = checked_shapes(model.predict(X, "population"), ("n_times",))
    signed = has_surface(faces) and usual.shape[-1] == 3
    label = f"{'Outward' if signed else 'Distance'} at {score:+g} SD"
    options = {"signed": signed, "label": label} | options
    times = read_times(X, model.time)
    return plot_shapes_over_time(rows, times, faces, reference=usual, **options)


def plot_deformation(
    shape: Array,
    reference: Array,
    faces: Array = None,
    *,
    magnification: float = 1.0,
    names: Sequence[str] | None = None,
    label: str = "Distance from reference",
    view: View | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a planar shape on a grid that is square on a reference shape.

    The grid is bent by the thin-plate spline between the two (Bookstein 1989).

    Parameters
    ----------
    shape, reference : array-like, shape=[k_landmarks, 2]
        Aligned shapes, such as two of a model's predictions.
    faces : array of int, shape=[n_links, 2], optional
    magnification : float
        Exaggerates the change of shape. The colours keep the true distances.
    names : sequence of str, optional
        To write beside the landmarks.
    label : str
        Of the colour bar.
    view : View, optional
    ax : Axes, optional

    Returns
    -------
    ax : Axes
    """
    shape, reference = checked_shapes(shape, ()), checked_shapes(reference, ())
    if shape.shape != reference.shape or shape.shape[1] != 2:
        raise ValueError(
            "A grid needs two planar shapes with the same landmarks; got "
            f"{shape.shape} and {reference.shape}."
        )
    matrix = (view or View()).matrix(reference)
    start = reference @ matrix
    end = start + magnification * (shape - reference) @ matrix
    montage = Montage(end[None, None], faces)
    distances = np.linalg.norm(shape - reference, axis=1)
    ax, scale = axes_for(ax, montage.figure_size), color_scale(distances)
    montage.draw(ax, _rgba(scale, distances[None, None]), start)
    lines = [montage.place(line) for line in _bent_grid(start[:, :2], end[:, :2])]
    ax.add_collection(LineCollection(lines, colors="#A9B4C0", lw=0.5, zorder=0.5))
    if names is not None:
        montage.label(ax, names)
    _add_scale(ax, scale, label, distances)
    return ax


def _bent_grid(start: Array, end: Array) -> list[Array]:
    """Return the lines of a square grid about some landmarks, once they have moved."""
    step = np.ptp(start, axis=0).max() / _GRID_CELLS
    counts = np.ceil(np.ptp(start, axis=0) / step).astype(int) + 2
    corner = (start.min(axis=0) + start.max(axis=0) - step * counts) / 2
    # Four pieces to a cell make its sides look curved.
    nodes = np.moveaxis(np.indices(4 * counts + 1), 0, -1) * step / 4 + corner
    # The slight smoothing lets two landmarks coincide.
    spline = RBFInterpolator(start / step, end, smoothing=1e-9)
    bent = spline(nodes.reshape(-1, 2) / step).reshape(nodes.shape)
    return [*bent[::4], *bent.swapaxes(0, 1)[::4]]


def plot_covariate_grid(
    model: HierarchicalGeodesicPolynomialModel,
    columns: Hashable,
    rows: Hashable | None = None,
    faces: Array = None,
    *,
    time: float | None = None,
    levels: Mapping[Hashable, Sequence[Any]] | None = None,
    size: float = 1.0,
    label: str = "Distance from typical shape",
    vmax: float | None = None,
    view: View | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the population's shape over one or two covariates.

    This is Fig. 4 to 6 of Han et al. Each cell counts the subjects nearest to it, and
    one with none is hatched. Colour is the distance from the shape at the median
    covariates, which is also where any further covariates are held.

    Parameters
    ----------
    model : HierarchicalGeodesicPolynomialModel
        Fitted on shapes.
    columns, rows : str
        Covariates of the model. Without ``rows`` there is one row.
    faces : array of int, shape=[n_faces, 2 or 3], optional
    time : float, optional
        By default, the model's origin of time.
    levels : dict, optional
        The values to show of either covariate. By default those observed; of more than
        eight, five across their range, or the eight commonest categories.
    size : float
        A factor for the predictions, such as the mean centroid size in millimetres.
    label : str
        Of the colour bar.
    vmax : float, optional
        The top of the colour scale, for figures that are to share one.
    view : View, optional
    ax : Axes, optional

    Returns
    -------
    ax : Axes
    """
    known, names = model.covariates_, [columns] if rows is None else [rows, columns]
    if len(set(names) & set(known)) < len(names):
        raise ValueError(
            f"columns and rows must be different covariates of the model, which has "
            f"{list(known)}; got {columns!r} and {rows!r}."
        )
    shown = {name: covariate_profiles.levels(model, known[name]) for name in names}
    shown |= {name: list(levels[name]) for name in names if levels and name in levels}
    members = [
        covariate_profiles.membership(model, known[name], shown[name]) for name in names
    ]
    across = members[0] if rows is not None else np.ones((len(known), 1))
    counts = across.T.astype(int) @ members[-1]

    usual = covariate_profiles.typical(model, known)
    cells = [dict(zip(names, cell, strict=True)) for cell in product(*shown.values())]
    table = pd.DataFrame([usual | cell for cell in [{}, *cells]])
    table[model.time] = model.time_origin_ if time is None else time
    points = size * checked_shapes(
        covariate_profiles.population(model, table)[0], ("n",)
    )
    middle, points = points[0], points[1:].reshape(*counts.shape, *points.shape[1:])
    distances = np.linalg.norm(points - middle, axis=-1)

    matrix = (view or View()).matrix(middle)
    montage = Montage(points @ matrix, faces, headroom=0.14)
    # A wild extrapolation must not wash out the colours of the supported cells.
    scale = color_scale(distances[counts > 0] if counts.any() else distances, vmax)
    ax = axes_for(ax, montage.figure_size)
    montage.draw(ax, _rgba(scale, distances), middle @ matrix)
    _mark_support(ax, counts)
    _name_cells(ax, shown[columns], shown.get(rows, [""]))
    ax.set(xlabel=literal(columns), ylabel="" if rows is None else literal(rows))
    _add_scale(ax, scale, label, distances)
    return ax


def plot_significance(
    result: LandmarkMap,
    faces: Array = None,
    *,
    alpha: float = 0.05,
    size: float = 1.0,
    signed: bool = False,
    label: str = "Effect",
    vmax: float | None = None,
    view: View | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Colour a shape by a covariate's effect where it is significant, and grey elsewhere.

    A 3-D shape is shown from four sides.

    Parameters
    ----------
    result : result of `geomstats_hgpm.inference.landmark_test`
    faces : array of int, shape=[n_faces, 2 or 3], optional
    alpha : float
        The level for the family-wise p-values.
    size : float
        A factor for the effects, such as the mean centroid size in millimetres.
    signed : bool
        Whether a surface is red where the effect moves it outward, and blue where inward.
    label : str
        Of the colour bar.
    vmax : float, optional
        The top of the colour scale, for figures that are to share one.
    view : View, optional
    ax : Axes, optional

    Returns
    -------
    ax : Axes
    """
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, as 0.05 does; got {alpha}.")
    shape, view = checked_shapes(result.shape, ()), view or View()
    turns = [0, 90, 180, 270] if shape.shape[1] == 3 else [0]
    views = [replace(view, azimuth=view.azimuth + turn) for turn in turns]
    montage = Montage(np.array([[shape @ each.matrix(shape) for each in views]]), faces)
    effect, is_significant = size * np.asarray(result.effect), result.pvalues <= alpha
    if signed:
        effect = size * outward_part(result.displacement, shape, faces)
    ax, scale = axes_for(ax, montage.figure_size), color_scale(effect, vmax, signed)
    colors = scale.to_rgba(np.where(is_significant, effect, np.nan))
    montage.draw(ax, np.broadcast_to(colors, (1, len(turns), *colors.shape)))
    if len(turns) > 1:
        _name_cells(ax, [f"{turn}°" for turn in turns], [""])
    ax.set_xlabel(
        f"{is_significant.sum()} of {len(shape)} points have family-wise "
        f"p ≤ {alpha:g}; the rest are grey"
    )
    _add_scale(ax, scale, label, effect)
    return ax


def _add_scale(ax: Axes, scale: ScalarMappable, label: str, values: Array) -> None:
    is_clipped = np.any((values < scale.get_clim()[0]) | (values > scale.get_clim()[1]))
    ends = "both" if scale.get_clim()[0] < 0 else "max"
    add_colorbar(ax, scale, label, extend=ends if is_clipped else "neither")


def _rgba(scale: ScalarMappable, values: Array) -> Array:
    # A mappable would take an array of three axes for an image.
    return scale.to_rgba(values.ravel()).reshape(*values.shape, 4)


def _rounded(times: Array) -> list[Any]:
    """Keep the digits that tell the times apart, and one more."""
    if times.dtype.kind != "f" or len(distinct := np.unique(times)) < 2:
        return times.tolist()
    digits = max(1 - int(np.floor(np.log10(np.diff(distinct).min()))), 0)
    return [np.format_float_positional(time, digits, trim="-") for time in times]


def _name_cells(ax: Axes, columns: Sequence[Any], rows: Sequence[Any]) -> None:
    across = [fill(literal(name, 40), 10) for name in columns]
    ax.set_xticks(range(len(columns)), across, size="small")
    down = [fill(literal(name), 16) for name in rows]
    ax.set_yticks(-np.arange(len(rows)), down, size="small")


def _mark_support(ax: Axes, counts: Array) -> None:
    for (row, column), count in np.ndenumerate(counts):
        caption, color = (f"n = {count}", DARK) if count else ("no data", RED)
        ax.text(column, 0.45 - row, caption, color=color, size=7, ha="center", va="top")
        if not count:
            cell = Rectangle((column - 0.48, -row - 0.48), 0.96, 0.96, lw=0, zorder=0.5)
            cell.set(facecolor="#F6F6F6", edgecolor="#D5D5D5", hatch="////")
            ax.add_patch(cell)
