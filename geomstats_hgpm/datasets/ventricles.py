"""Simulated right ventricles that follow the hierarchical model exactly.

On the pre-shape sphere, the population's shape at covariates η and time t is::

    Exp(f(η), Σ_p g_p(η) t^p),    f(η) = Exp(β_0, Σ_j β_j φ_j(η)),

where g_p(η) is γ_p0 + Σ_j γ_pj φ_j(η) transported from β_0 to f(η), p = 1, 2, 3,
and φ(η) = (TRS, RVF, TRS², TRS·RVF, RVF²): eq. 3 to 7 of Han et al. (2023).
"""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from geomstats.geometry.hypersphere import Hypersphere
from scipy.linalg import orth
from scipy.spatial.transform import Rotation

from geomstats_hgpm.data.cohort import Cohort
from geomstats_hgpm.datasets._anatomy import Anatomy, make_anatomy

GRADES = {
    "TRS": {
        "Trivial": 0.0,
        "Mild": 1.0,
        "Mild to moderate": 1.5,
        "Moderate": 2.0,
        "Moderate to severe": 2.5,
        "Severe": 3.0,
    },
    "RVF": {
        "Normal": 0.0,
        "Low normal": 1.0,
        "Low normal to mildly diminished": 1.5,
        "Mildly diminished": 2.0,
        "Mildly to moderately diminished": 2.5,
        "Moderately diminished": 3.0,
        "Moderately to severely diminished": 3.5,
        "Severely diminished": 4.0,
    },
}
"""Tricuspid regurgitation severity and right ventricle function (paper's Table 1)."""

# Radians along the five modes: squeeze, twist, rounding, basal and apical bulge.
_ANCHOR_EFFECTS = 1e-3 * np.array(
    [
        [0, 0, 8, 14, 0],  # TRS
        [-4, 0, 8, 0, 12],  # RVF
        [0, 0, 0, 5, 0],  # TRS²
        [0, 0, 4, 0, 2],  # TRS·RVF
        [0, 0, 0, 0, 2],  # RVF²
    ]
)
_MOTION = 1e-3 * np.array(
    [
        [20, 140, 0, 0, -20],  # t
        [300, -120, -60, 0, -30],  # t²
        [-200, 30, 40, -20, 20],  # t³
    ]
)
_MOTION_LOST = np.array([0, 0.1, 0, 0.02, 0.01])
_REGURGITANT_BULGE = 1e-3 * np.outer([8, 0, 1, 0, 0], [0, 0, 0, 1, 0])
_INDIVIDUAL_SPREAD = np.array([1.0, 0.4, 0.2, 0.1])
_FEWEST_LANDMARKS = 8
_VALUES_PER_CHUNK = 2**19


@dataclass(frozen=True, eq=False, repr=False)
class VentricleTruth:
    """The population model behind a simulated cohort; call it on a table.

    Attributes
    ----------
    intercept : array, shape=[k, 3]
        β_0, the pre-shape at time 0 with both grades 0.
    anchor_coef : array, shape=[5, k, 3]
        β_j for TRS, RVF, TRS², TRS·RVF and RVF².
    tangent_coef : array, shape=[3, 6, k, 3]
        γ_pj for t, t² and t³: the constant, then the same five terms.
    """

    intercept: np.ndarray
    anchor_coef: np.ndarray
    tangent_coef: np.ndarray

    def __call__(self, table: pd.DataFrame) -> np.ndarray:
        """Give the true pre-shape at each row's ``time``, ``TRS`` and ``RVF``.

        Parameters
        ----------
        table : DataFrame, shape=[n_rows, n_columns]

        Returns
        -------
        points : array, shape=[n_rows, k, 3]
        """
        basis = _span(self.intercept, self.anchor_coef, self.tangent_coef)
        coordinates = _trajectories(self, basis, table)
        return (coordinates @ basis).reshape(len(table), *self.intercept.shape)


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedCohort(Cohort):
    """A cohort whose ``truth(table)`` gives the population's true shapes."""

    truth: VentricleTruth = field(kw_only=True)


def make_ventricles(
    n_subjects: int = 58,
    n_frames: int = 50,
    n_landmarks: int = 938,
    noise: float = 0.15,
    random_state: Any = None,
    *,
    variation: float = 0.05,
    effect: float = 1.0,
    n_visits: int | tuple[int, int] | None = None,
) -> SimulatedCohort:
    """Simulate right ventricles through systole, in millimetres and random poses.

    Parameters
    ----------
    n_subjects : int
    n_frames : int
        Equally spaced times from 0 (end diastole) to 1 (end systole).
    n_landmarks : int
        Vertices of the closed mesh, at least 8.
    noise : float
        Standard deviation of each coordinate's error, in millimetres.
    random_state : None, int or numpy.random.Generator
    variation : float
        Typical distance from a subject's first shape to the population's, in
        radians. Subjects' motions differ in proportion.
    effect : float
        Multiplies every effect of the covariates on shape; 0 gives the null.
    n_visits : int or (int, int), optional
        Replaces the frames with this many visits a subject (or a number in this
        range, ends included), at random times in a window of the subject's own
        that is half of the whole.

    Returns
    -------
    cohort : SimulatedCohort
        Its table has ``subject``, ``time``, ``TRS`` and ``RVF``, and the grades in
        words as ``TRS_grade`` and ``RVF_grade``.

    Examples
    --------
    >>> cohort = make_ventricles(12, 5, 100, random_state=0)
    >>> cohort.points.shape, cohort.faces.shape
    ((60, 100, 3), (196, 3))
    >>> cohort.truth(cohort.table.head(2)).shape
    (2, 100, 3)
    """
    _check_count("n_subjects", n_subjects, 1)
    _check_count("n_landmarks", n_landmarks, _FEWEST_LANDMARKS)
    if not (0 <= noise < np.inf and 0 <= variation < np.inf and np.isfinite(effect)):
        raise ValueError(
            "noise, variation and effect must be finite, and the first two at least "
            f"0; got {noise}, {variation} and {effect}."
        )
    rng = np.random.default_rng(random_state)
    anatomy = make_anatomy(n_landmarks)
    truth = _make_truth(anatomy, effect)
    subjects = _draw_subjects(n_subjects, rng)
    codes, times = _draw_visits(n_subjects, n_frames, n_visits, rng)
    table = subjects.iloc[codes].reset_index(drop=True)
    table.insert(1, "time", times)

    basis = _span(anatomy.preshape, anatomy.modes, anatomy.individual_modes)
    offsets = variation * _draw_offsets(anatomy, basis, n_subjects, rng)
    coordinates = _trajectories(truth, basis, table, offsets[codes])
    build = np.exp(0.08 * rng.standard_normal(n_subjects))
    sizes = anatomy.size * build[codes] * _relative_size(table)
    points = _pose(sizes[:, None] * coordinates, basis, codes, noise, rng)
    return SimulatedCohort(table, points, anatomy.faces, truth=truth, length_unit="mm")


def _check_count(name: str, count: Any, least: int) -> None:
    if not isinstance(count, Integral) or int(count) < least:
        raise ValueError(f"{name} must be an integer of {least} or more; got {count}.")


def _make_truth(anatomy: Anatomy, effect: float) -> VentricleTruth:
    motion_effects = -_MOTION_LOST[:, None] * _MOTION[:, None]
    motion_effects[0] += _REGURGITANT_BULGE
    motion = np.concatenate([_MOTION[:, None], effect * motion_effects], axis=1)
    return VentricleTruth(
        anatomy.preshape,
        np.tensordot(effect * _ANCHOR_EFFECTS, anatomy.modes, axes=1),
        np.tensordot(motion, anatomy.modes, axes=1),
    )


def _draw_subjects(n_subjects: int, rng: np.random.Generator) -> pd.DataFrame:
    """Draw correlated grades; as in the paper, nobody is severe in both."""
    pairs = pd.merge(
        *(
            pd.DataFrame({name: list(grades.values()), f"{name}_grade": list(grades)})
            for name, grades in GRADES.items()
        ),
        how="cross",
    ).query("TRS < 2.5 or RVF < 3")
    leak, weakness = (pairs["TRS"] - 1.4) / 1.3, (pairs["RVF"] - 1.6) / 1.6
    weights = np.exp(1.5 * leak * weakness - leak**2 - weakness**2)
    # A grade is drawn in proportion to the stretch of the scale that it covers.
    weights *= np.where(pairs[["TRS", "RVF"]] == 0, 2, 1).prod(axis=1)
    rows = rng.choice(len(pairs), n_subjects, p=weights / weights.sum())
    subjects = pairs.iloc[rows][["TRS", "RVF", "TRS_grade", "RVF_grade"]]
    width = len(str(n_subjects))
    subjects.insert(0, "subject", [f"s{n + 1:0{width}}" for n in range(n_subjects)])
    return subjects


def _draw_visits(
    n_subjects: int,
    n_frames: int,
    n_visits: int | tuple[int, int] | None,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    if n_visits is None:
        _check_count("n_frames", n_frames, 1)
        codes = np.repeat(np.arange(n_subjects), n_frames)
        return codes, np.tile(np.linspace(0, 1, n_frames), n_subjects)
    fewest, most = np.broadcast_to(n_visits, 2)
    _check_count("n_visits", fewest, 1)
    _check_count("The end of n_visits", most, fewest)
    counts = rng.integers(fewest, most, n_subjects, endpoint=True)
    codes = np.repeat(np.arange(n_subjects), counts)
    times = (rng.random(n_subjects)[codes] + rng.random(len(codes))) / 2
    return codes, times[np.lexsort([times, codes])]


def _draw_offsets(
    anatomy: Anatomy, basis: np.ndarray, n_subjects: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw each subject's offsets of anchor and coefficients, at β_0."""
    modes = _coordinates(anatomy.individual_modes, basis)
    weights = rng.standard_normal((n_subjects, len(_INDIVIDUAL_SPREAD), len(modes)))
    return _INDIVIDUAL_SPREAD[:, None] * weights @ modes / np.sqrt(len(modes))


def _span(intercept: np.ndarray, *vectors: np.ndarray) -> np.ndarray:
    """Find orthonormal rows that span the small sphere where all the shapes lie."""
    rows = [part.reshape(-1, intercept.size) for part in (intercept, *vectors)]
    return orth(np.concatenate(rows).T).T


def _coordinates(vectors: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return vectors.reshape(*vectors.shape[:-2], -1) @ basis.T


def _trajectories(
    truth: VentricleTruth,
    basis: np.ndarray,
    table: pd.DataFrame,
    offsets: np.ndarray | None = None,
) -> np.ndarray:
    """Evaluate eq. 3 to 7 in the basis, then each row's own offsets from them."""
    metric = Hypersphere(len(basis) - 1).metric
    time, trs, rvf = table[["time", "TRS", "RVF"]].to_numpy(dtype=float).T
    terms = np.column_stack([trs**0, trs, rvf, trs**2, trs * rvf, rvf**2])
    powers = time[:, None] ** np.arange(1, 4)
    intercept = np.tile(_coordinates(truth.intercept, basis), (len(table), 1))

    step = terms[:, 1:] @ _coordinates(truth.anchor_coef, basis)
    anchor = metric.exp(step, intercept)
    tangents = terms @ _coordinates(truth.tangent_coef, basis)
    motion = np.einsum("np,pnd->nd", powers, tangents)
    if offsets is not None:
        motion += np.einsum("np,npd->nd", powers, offsets[:, 1:])
    motion = metric.parallel_transport(motion, intercept, direction=step)
    if offsets is not None:
        shift = metric.parallel_transport(offsets[:, 0], intercept, direction=step)
        motion = metric.parallel_transport(motion, anchor, direction=shift)
        anchor = metric.exp(shift, anchor)
    return metric.exp(motion, anchor)


def _relative_size(table: pd.DataFrame) -> np.ndarray:
    """Dilate with regurgitation, and contract less as function fails."""
    time = table["time"]
    contraction = 0.18 * (1 - 0.15 * table["RVF"]) * time**2 * (3 - 2 * time)
    return ((1 + 0.04 * table["TRS"]) * (1 - contraction)).to_numpy()


def _pose(
    coordinates: np.ndarray,
    basis: np.ndarray,
    codes: np.ndarray,
    noise: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Put each subject somewhere in the scanner, and add the error of measurement."""
    n_subjects = codes.max() + 1
    rotations = Rotation.from_quat(rng.standard_normal((n_subjects, 4))).as_matrix()
    positions = rng.uniform(-100, 100, (n_subjects, 1, 3))
    points = np.empty((len(codes), basis.shape[1] // 3, 3))
    n_rows = max(1, _VALUES_PER_CHUNK // basis.shape[1])
    for start in range(0, len(codes), n_rows):
        rows = slice(start, start + n_rows)
        shapes = (coordinates[rows] @ basis).reshape(points[rows].shape)
        if noise:
            shapes += noise * rng.standard_normal(shapes.shape)
        points[rows] = shapes @ rotations[codes[rows]] + positions[codes[rows]]
    return points
