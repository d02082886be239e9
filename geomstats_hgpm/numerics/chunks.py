"""Work on a cohort in chunks, wherever joblib is told to run them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from joblib import Parallel, delayed

CHUNK_SIZE = 2**23
"""The most coordinates in one chunk: 64 MiB of them."""


def run(
    func: Callable[..., Any], tasks: Sequence[tuple[Any, ...]], n_jobs: int | None
) -> Iterator[Any]:
    """Yield ``func(*task)`` for each task, in order.

    Threads suffice by default, because the work is in NumPy. A lone task runs here.
    """
    if len(tasks) == 1:
        return iter([func(*tasks[0])])
    parallel = Parallel(n_jobs=n_jobs, prefer="threads", return_as="generator")
    return parallel(delayed(func)(*task) for task in tasks)
