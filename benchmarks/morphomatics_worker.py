"""Time Morphomatics' regression. Runs in an environment that holds Morphomatics.

python morphomatics_worker.py SUBJECTS.npz {sphere,kendall} DEGREE
"""

import json
import resource
import sys
import time

import jax
import numpy as np


def main(path, space, degree):
    jax.config.update("jax_enable_x64", True)
    from morphomatics.manifold import Kendall, Sphere
    from morphomatics.stats import RiemannianRegression

    data = np.load(path)
    times, subjects = (
        jax.numpy.asarray(data["times"]),
        jax.numpy.asarray(data["points"]),
    )
    manifold = {"sphere": Sphere, "kendall": Kendall}[space](subjects.shape[2:])

    def fit(points):
        start = time.perf_counter()
        model = RiemannianRegression(manifold, points, times, int(degree))
        jax.block_until_ready(model.trend.control_points)
        return time.perf_counter() - start, float(model.unexplained_variance) * len(
            times
        )

    fit(subjects[0])  # compiles
    elapsed, errors = zip(*map(fit, subjects), strict=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(
        json.dumps(
            {"seconds": np.mean(elapsed), "error": sum(errors), "megabytes": peak}
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
