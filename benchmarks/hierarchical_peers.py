"""The hierarchical model against a yardstick and its peers, on one simulated cohort.

python -m benchmarks.hierarchical_peers [MORPHOMATICS_PYTHON]

The peers are slow, so they are timed on the first three subjects, already aligned.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from geomstats.geometry.pre_shape import PreShapeSpace

from benchmarks.measure import peak_megabytes, procrustes_rounds, seconds
from geomstats_hgpm import (
    GeodesicPolynomialRegression,
    HierarchicalGeodesicPolynomialModel,
    KendallShapeSpace,
    ProcrustesShapeSpace,
    bootstrap,
    landmark_test,
    permutation_test,
)
from geomstats_hgpm.datasets import make_ventricles

SPACES = {"sphere": ProcrustesShapeSpace(938, 3), "kendall": KendallShapeSpace(938, 3)}
N_SUBJECTS, N_FRAMES, N_TIMED = 58, 50, 3


def paper_model(space, **settings):
    return HierarchicalGeodesicPolynomialModel(space, 3, ["TRS", "RVF"], 2, **settings)


def whole_fits(table, points):
    rows = {"yardstick": {"seconds": seconds(partial(procrustes_rounds, points), 15)}}
    for name, space in SPACES.items():
        model, data = paper_model(space), (table, points)
        options = {"random_state": 0, "progress": False}
        jobs = {
            "fit": partial(model.fit, *data),
            "mixed fit": partial(paper_model(space, method="mixed").fit, *data),
            "999 permutations": partial(
                permutation_test, model, *data, "TRS", **options
            ),
            "999 by landmark": partial(landmark_test, model, *data, "TRS", **options),
            "999 resamples": partial(bootstrap, model, *data, **options),
        }
        for job, call in jobs.items():
            rows[f"{name} {job}"] = row = {"seconds": seconds(call, 15, 2.0)}
            row["fits"] = row["seconds"] / rows[f"{name} fit"]["seconds"]
            row["megabytes"] = peak_megabytes(call)
    frame = pd.DataFrame(rows).T
    return frame.assign(yardsticks=frame["seconds"] / rows["yardstick"]["seconds"])


def run_peer(python, worker, *arguments):
    script = Path(__file__).with_name(f"{worker}_worker.py")
    environment = os.environ | {"GEOMSTATS_BACKEND": "autograd"}
    command = [python, script, *map(str, arguments)]
    done = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout.splitlines()[-1])


def against_peers(times, subjects, fits, morphomatics):
    """Compare a subject at degree 1, and the whole fit with 58 of a peer's at degree 3."""
    jobs = [("geomstats", sys.executable, "sphere", 1)]
    if morphomatics:
        jobs += [
            ("morphomatics", morphomatics, name, at) for name in SPACES for at in (1, 3)
        ]
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "subjects.npz"
        np.savez(path, times=times, points=subjects)
        for worker, python, name, degree in jobs:
            # The stock sphere takes the aligned points as they are, just as the peers do.
            space = PreShapeSpace(938, 3) if name == "sphere" else SPACES[name]
            model = GeodesicPolynomialRegression(space, degree)
            ours = np.mean(
                [seconds(partial(model.fit, times, each), 20) for each in subjects]
            )
            if degree == 3:
                ours = fits.loc[f"{name} fit", "seconds"] / N_SUBJECTS
            error = sum(model.fit(times, each).error_ for each in subjects)
            peer = run_peer(python, worker, path, name, degree)
            rows[worker, name, degree] = {
                "peer s": peer["seconds"],
                "our s": ours,
                "speed-up": peer["seconds"] / ours,
                "their error / ours": peer["error"] / error,
                "peer process MB": peer["megabytes"],
            }
    return pd.DataFrame(rows).T


def transport():
    """Compare Kendall transports of length 1, against geomstats' with 2,000 steps."""
    ours, rng = KendallShapeSpace(20, 3), np.random.default_rng(0)
    stock = (
        PreShapeSpace(20, 3).equip_with_group_action("rotations").equip_with_quotient()
    )
    point = ours.projection(rng.normal(size=(20, 3)))
    vector, direction = ours.metric.normalize(
        ours.to_tangent(rng.normal(size=(2, 20, 3)), point), point
    )
    exact = stock.metric.parallel_transport(vector, point, direction, n_steps=2000)
    rows = {}
    for name, space in (("geomstats", stock), ("ours", ours)):
        call = partial(space.metric.parallel_transport, vector, point, direction)
        rows[name] = {
            "seconds": seconds(call, 20),
            "error": np.linalg.norm(call() - exact),
        }
    return pd.DataFrame(rows).T


def main(morphomatics=None):
    cohort = make_ventricles(N_SUBJECTS, N_FRAMES, 938, random_state=0)
    fits = whole_fits(cohort.table, cohort.points)
    print(
        fits.to_string(float_format="{:.3g}".format),
        transport(),
        sep="\n\n",
        flush=True,
    )
    subjects = (
        SPACES["sphere"].align(cohort.points).reshape(N_SUBJECTS, N_FRAMES, 938, 3)
    )
    times = cohort.table["time"].to_numpy()[:N_FRAMES]
    peers = against_peers(times, subjects[:N_TIMED], fits, morphomatics)
    print("", peers.to_string(float_format="{:.8g}".format), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
