"""The time-shift model's reported log-likelihood against brute-force integrals."""

import argparse
from functools import partial

import numpy as np
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.spd_matrices import SPDMatrices
from scipy.optimize import minimize_scalar

from benchmarks.time_shift_common import PAQUID_MAXIMA, read_paquid
from benchmarks.time_shift_truth import (
    THREE_SCORES,
    Truth,
    grid_log_likelihoods,
    point_log_density,
    sampled_log_likelihoods,
    simulate_points,
    simulate_scores,
)
from geomstats_hgpm import KendallShapeSpace, LogisticSpace, TimeShiftModel


def compare(name, model, exact):
    errors = model.random_effects_.log_likelihood.to_numpy()[: len(exact)] - exact
    print(
        f"{name}: {len(exact)} subjects, reported {(exact + errors).sum():.3f}, brute "
        f"force {exact.sum():.3f}; error a subject: mean {errors.mean():+.5f}, worst "
        f"{np.abs(errors).max():.4f}",
        flush=True,
    )


def check_one_score(paquid):
    model = TimeShiftModel(LogisticSpace()).fit(paquid, paquid.MMSE)
    exact = grid_log_likelihoods(Truth.of(model), paquid, paquid.MMSE, 261, 3001)
    compare("PAQUID MMSE", model, exact)
    print(model.estimates_.to_string(float_format="{:.4g}".format))

    days = paquid.assign(time=365.25 * paquid.time)
    raw = TimeShiftModel(LogisticSpace(low=0, high=30)).fit(
        days, 30 * (1 - paquid.MMSE)
    )
    rescaled = raw.log_likelihood_ + paquid.MMSE.count() * np.log(30)
    print(
        f"Raw MMSE on days differs by {rescaled - model.log_likelihood_:.1e} nat, and "
        f"by {raw.t0_ / 365.25 - model.t0_:.1e} years in t0."
    )
    diagnosed = paquid[paquid.dem == 1].groupby("subject").agedem.first()
    correlation = model.random_effects_.time_shift.corr(diagnosed)
    print(
        f"Time shift and age at diagnosis, {len(diagnosed)} subjects: r = "
        f"{correlation:.2f}"
    )


def check_scores(name, table, scores, n_sources, n_checked, power=17):
    space = LogisticSpace(np.shape(scores)[1])
    model = TimeShiftModel(space, n_sources=n_sources).fit(table, scores)
    rows = table.subject.isin(model.random_effects_.index[:n_checked])
    density = Truth.of(model).log_density
    exact = sampled_log_likelihoods(
        density, 2 + n_sources, table[rows], scores[rows], power
    )
    compare(f"{name}, {n_sources} sources (BIC {model.bic_:.1f})", model, exact)


def check_points(name, space, p0, **sizes):
    cohort = simulate_points(space, p0, 150, **sizes)
    n_sources = len(cohort.modes)
    model = TimeShiftModel(space, n_sources=n_sources).fit(cohort.table, cohort.points)
    rows, density = cohort.table.subject < 30, partial(point_log_density, model)
    table, points = cohort.table[rows], cohort.points[rows]
    exact = sampled_log_likelihoods(density, 2 + n_sources, table, points, 13)
    compare(f"{name} {sizes}", model, exact)

    def loss(offset):
        moved = model.curve([model.t0_], sources=offset * np.eye(n_sources)[0])[0]
        refit = TimeShiftModel(space, n_sources=n_sources, p0=moved)
        return (
            model.log_likelihood_
            - refit.fit(cohort.table, cohort.points).log_likelihood_
        )

    best = minimize_scalar(loss, bounds=(-0.3, 0.3), options={"xatol": 0.01})
    print(
        f"  Moving p0 by {best.x:+.2f} SD of the first source gains {-best.fun:.2f} "
        "nat."
    )


def many_scores():
    rng = np.random.default_rng(1)
    rate, mixing = rng.normal(0, 0.15, 8), rng.normal(0, 0.25, (8, 4))
    mixing -= np.outer(rate, rate @ mixing) / (rate @ rate)
    return Truth("logistic", rng.normal(size=8), rate, np.full(8, 0.05), mixing)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paquid", help="PAQUID as a CSV file")
    paquid = read_paquid(parser.parse_args().paquid)
    check_one_score(paquid)
    for n_sources in range(3):
        check_scores("PAQUID", paquid, paquid[list(PAQUID_MAXIMA)], n_sources, 500)
    check_scores("Three simulated scores", *simulate_scores(THREE_SCORES, 150), 2, 150)
    check_scores(
        "Eight simulated scores", *simulate_scores(many_scores(), 100), 4, 30, 19
    )

    shapes = KendallShapeSpace(8, 2)
    shape = shapes.projection(np.random.default_rng(0).standard_normal(shapes.shape))
    check_points("Kendall shapes", shapes, shape, source_std=(0.06, 0.04), noise=0.002)
    for spread, noise in [(0.06, 0.002), (0.3, 0.02)]:
        sizes = {"source_std": (spread,), "noise": noise}
        check_points("Sphere", Hypersphere(2), np.eye(3)[0], **sizes)
        check_points("SPD", SPDMatrices(2), np.eye(2), speed=0.05, **sizes)


if __name__ == "__main__":
    main()
