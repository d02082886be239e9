"""Simulated shapes with a known population, written apart from the package's own code."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from geomstats_hgpm import KendallShapeSpace


def sphere_exp(vectors, base):
    angle = np.linalg.norm(vectors, axis=(-2, -1), keepdims=True)
    return np.cos(angle) * base + np.sinc(angle / np.pi) * vectors


@dataclass(frozen=True)
class Simulation:
    """A cohort of pre-shapes, and its population."""

    table: pd.DataFrame
    points: np.ndarray
    base: np.ndarray
    vectors: np.ndarray
    """The effects of time, `nuisance`, `tested`, and both of those on change."""

    def truth(self, table):
        """Return the population's shapes, with time counted in decades from age 76."""
        time = (table["time"].to_numpy() - 76) / 10
        nuisance, tested = table["nuisance"].to_numpy(), table["tested"].to_numpy()
        terms = np.column_stack(
            [time, nuisance, tested, nuisance * time, tested * time]
        )
        return sphere_exp(np.tensordot(terms, self.vectors, axes=1), self.base)


def simulate(
    seed,
    n_subjects=60,
    k_landmarks=30,
    visits=None,
    correlation=0.0,
    effect=0.0,
    smooth=False,
    variation=(0.04, 0.02),
    noise=0.01,
):
    """Draw a cohort between ages 60 and 92.

    Parameters
    ----------
    visits : (int, int)
        The fewest and most yearly visits, from a random age. By default all subjects
        have the same five.
    correlation : float
        Between the covariates `tested` and `nuisance`. The latter always has an effect.
    effect : float
        Length of the effect of `tested` on the anchor; on change it is half as long.
    smooth : bool
        Whether subjects and noise vary smoothly over the landmarks, and noise follows
        an autoregression of 0.7 over visits. Otherwise both are white.
    variation, noise : float
        Root mean square lengths of a subject's anchor and change a decade, and of noise.
    """
    rng, space = np.random.default_rng(seed), KendallShapeSpace(k_landmarks, 3)
    base = space.projection(rng.normal(size=space.shape) * [3, 2, 1])
    gaps = np.linalg.norm(base[:, None] - base, axis=2)
    kernel = np.exp(-((gaps / gaps.mean()) ** 2)) if smooth else np.eye(k_landmarks)

    def vectors(count):
        drawn = space.to_tangent(
            kernel @ rng.normal(size=(count + 200, *space.shape)), base
        )
        return drawn[:count] / np.sqrt(np.mean(np.sum(drawn**2, axis=(1, 2))))

    if visits is None:
        ages = [np.linspace(60, 92, 5)] * n_subjects
    else:
        counts = rng.integers(visits[0], visits[1] + 1, n_subjects)
        ages = [rng.uniform(60, 93 - count) + np.arange(count) for count in counts]
    codes = np.repeat(np.arange(n_subjects), list(map(len, ages)))
    nuisance, other = rng.normal(size=(2, n_subjects))
    tested = correlation * nuisance + np.sqrt(1 - correlation**2) * other
    table = pd.DataFrame({"subject": codes, "time": np.concatenate(ages)})
    table = table.assign(nuisance=nuisance[codes], tested=tested[codes])

    lengths = np.array([0.05, 0.03, effect, 0.015, effect / 2])
    simulation = Simulation(table, None, base, lengths[:, None, None] * vectors(5))
    errors = noise * vectors(len(codes))
    for row in np.flatnonzero(np.diff(codes) == 0) + 1 if smooth else ():
        errors[row] = 0.7 * errors[row - 1] + np.sqrt(1 - 0.7**2) * errors[row]
    time = (table["time"].to_numpy()[:, None, None] - 76) / 10
    anchors, changes = (length * vectors(n_subjects)[codes] for length in variation)
    mean = simulation.truth(table)
    offsets = space.total_space.to_tangent(anchors + time * changes + errors, mean)
    return Simulation(table, sphere_exp(offsets, mean), base, simulation.vectors)
