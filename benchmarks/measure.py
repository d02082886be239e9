"""Timing, memory and the yardstick."""

import time
import tracemalloc

import numpy as np


def seconds(job, repeats=5, budget=5.0):
    """Return the least time of a few calls, stopping early once they have taken long."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_megabytes(job):
    """Return the most that one call has allocated at a time."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def procrustes_rounds(points):
    """Centre and scale, then do three rounds of Procrustes alignment in plain NumPy."""
    shapes = points - points.mean(axis=1, keepdims=True)
    shapes /= np.linalg.norm(shapes, axis=(1, 2), keepdims=True)
    mean = shapes[0]
    for _ in range(3):
        left, _, right = np.linalg.svd(shapes.swapaxes(1, 2) @ mean)
        left[..., -1] *= np.sign(np.linalg.det(left @ right))[:, None]
        shapes = shapes @ (left @ right)
        mean = shapes.mean(axis=0)
        mean /= np.linalg.norm(mean)
    return shapes
