"""Time geomstats' GeodesicRegression, which needs GEOMSTATS_BACKEND=autograd.

python geomstats_worker.py SUBJECTS.npz sphere 1
"""

import json
import resource
import sys
import time

import numpy as np
from geomstats.geometry.pre_shape import PreShapeSpace
from geomstats.learning.geodesic_regression import GeodesicRegression


def main(path, *_):
    data = np.load(path)
    times, space = data["times"], PreShapeSpace(*data["points"].shape[2:])
    elapsed, error = [], 0.0
    for points in data["points"]:
        # Its default start is random, and often misses; this one gives its best.
        model = GeodesicRegression(space, initialization="frechet")
        start = time.perf_counter()
        model.fit(times, points)
        elapsed.append(time.perf_counter() - start)
        error += float(space.metric.squared_dist(model.predict(times), points).sum())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(json.dumps({"seconds": np.mean(elapsed), "error": error, "megabytes": peak}))


if __name__ == "__main__":
    main(*sys.argv[1:])
