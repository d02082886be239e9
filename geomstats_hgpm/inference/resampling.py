"""Running many random draws: in blocks, in parallel, and with a progress bar."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from tqdm import tqdm

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.operations import blocks
from geomstats_hgpm.numerics import chunks

MAX_DRAWS = 10**7
MIN_SUBJECTS = 4


def track(
    results: Iterable[Any], total: int, progress: bool, name: str
) -> Iterable[Any]:
    """Show a progress bar, once the work has taken two seconds."""
    return tqdm(results, name, total, leave=False, disable=not progress, delay=2)


@dataclass(frozen=True)
class Resampling:
    """How many random draws to make, and how to run them."""

    name: str
    """The parameter that gave the count, less its ``n_``."""
    count: int
    random_state: Any
    n_jobs: int | None
    progress: bool

    def __post_init__(self) -> None:
        if not isinstance(self.count, Integral) or not 1 <= self.count <= MAX_DRAWS:
            raise ValueError(
                f"n_{self.name} must be an integer from 1 to {MAX_DRAWS}, not {self.count!r}."
            )

    def seeds(self, count: int) -> list[np.random.SeedSequence]:
        """Return independent seeds."""
        entropy = np.random.default_rng(self.random_state).integers(2**63)
        return np.random.SeedSequence(int(entropy)).spawn(count)

    def run(
        self, func: Callable[[int, np.random.Generator], Any], size: int
    ) -> list[Any]:
        """Call ``func(count, rng)`` on blocks of draws that each hold ``size`` numbers.

        The blocks and their seeds follow from the problem alone, never from ``n_jobs``.
        """
        parts = blocks(self.count, max(size, 2**12), 2**20)
        counts = [len(range(self.count)[part]) for part in parts]
        rngs = map(np.random.default_rng, self.seeds(len(counts)))
        results = chunks.run(func, list(zip(counts, rngs, strict=True)), self.n_jobs)
        return list(track(results, len(counts), self.progress, self.name))


def permutations(size: int, count: int, rng: np.random.Generator) -> Array:
    """Draw ``count`` permutations of ``size`` items, one a row."""
    return rng.permuted(np.tile(np.arange(size), (count, 1)), axis=1)


def p_value(observed: Array, null: Array) -> Array:
    """Count the observed statistic among its permutations, so that it is never 0.

    A draw that falls short by rounding error alone is a tie, and counts.
    """
    threshold = observed - 1e-9 * np.abs(observed)
    return (1 + np.sum(null >= threshold, axis=0)) / (1 + len(null))


def compress(rows: Array) -> Array:
    """Return rows with the same inner products, in at most as many columns as rows."""
    if rows.shape[-1] <= rows.shape[-2]:
        return rows
    values, vectors = np.linalg.eigh(rows @ rows.swapaxes(-1, -2))
    return vectors * np.sqrt(np.maximum(values, 0))[..., None, :]
