"""The paper's test that time is irrelevant: R² against that of permuted times."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from geomstats_hgpm._typing import Array
from geomstats_hgpm.geometry.dispatch import geometry_of
from geomstats_hgpm.geometry.operations import Geometry
from geomstats_hgpm.inference._resampling import (
    Draws,
    compress,
    p_value,
    permutations,
    track,
)
from geomstats_hgpm.inference._results import PermutationResult
from geomstats_hgpm.learning._cohort import Sample
from geomstats_hgpm.learning._observations import observe
from geomstats_hgpm.learning.polynomial_regression import check_predictors
from geomstats_hgpm.numerics.regression import fit_mean, fit_regressions
from geomstats_hgpm.numerics.trajectories import Batch


def _permuted_scores(
    geometry: Geometry,
    design: Array,
    points: Array,
    count: int,
    rng: np.random.Generator,
) -> Array:
    designs = design[permutations(len(design), count, rng)]
    repeated = np.broadcast_to(points, (count, *points.shape))
    fits = fit_regressions(geometry, designs, repeated, np.ones(designs.shape[:2]))
    return 1 - fits.squared_dist.sum(axis=1) / (fits.total + 1e-300)


def assess_regression(model: Any, X: Any, y: Any, draws: Draws) -> PermutationResult:
    """Refit one trajectory to its permuted predictors, all in the span of the data."""
    model, geometry = clone(model).fit(X, y), geometry_of(model.space)
    design = model._monomials((check_predictors(X) - model.mean_) / model._spreads)
    if not 0 < design.shape[1] < len(design) - 1:
        raise ValueError(
            f"Too few points, or no term, to test: {len(design)} points for "
            f"{design.shape[1]} terms and an anchor leave every order an equal fit."
        )
    points = observe(geometry, y, reference=model.reference_).take()
    order = np.lexsort([geometry.squared_dist(points, model.intercept_), *design.T])
    span = geometry.span(points[None, order])
    func = partial(_permuted_scores, span.geometry, design[order], span.points[0])
    null, score = (
        np.concatenate(draws.run(func, 4 * span.points.size)),
        model.training_score_,
    )
    total = fit_mean(span.geometry, span.points[0]).total[0]
    varies = total > len(points) * geometry.resolution(points) ** 2
    pvalue = float(p_value(score, null)) if varies else 1.0
    effect = float(np.sqrt(max(score, 0) * total / len(points)))
    return PermutationResult("time", "change", score, pvalue, score, effect, null)


def _project_batch(
    base: Array,
    n_permutations: int,
    to_basis: Array,
    geometry: Geometry,
    batch: Batch,
    subject_seeds: Array,
) -> tuple[Array, Array]:
    """Project each subject's change on its terms in time, as seen and as permuted.

    Returns each visit's squared change and then, with ``to_basis``, the projections on
    that common basis summed over subjects; without, the squares of each subject's own.
    """
    points, squares = batch.points(), np.zeros(batch.weights.shape)
    results: list[Array] = []
    for subject, seed in enumerate(subject_seeds):
        count = int(batch.weights[subject].sum())
        changes = geometry.coordinates(
            geometry.log(points[subject, :count], base), base
        )
        changes, terms = changes - changes.mean(axis=0), batch.design[subject, :count]
        squares[subject, :count] = lengths = np.sum(changes**2, axis=1)
        order = np.lexsort([lengths, *terms.T])
        changes, terms = changes[order], terms[order] - terms.mean(axis=0)
        drawn = permutations(count, n_permutations, np.random.default_rng(seed))
        orders = np.vstack([np.arange(count), drawn])
        if to_basis is None:
            basis, changes = np.linalg.qr(terms)[0], compress(changes)
            projections = np.tensordot(basis[orders], changes, (1, 0))
            results.append(np.einsum("bpd,bpd->b", projections, projections))
        else:
            projections = np.tensordot((terms @ to_basis)[orders], changes, (1, 0))
            results[:] = [sum(results, projections)]
    return squares, np.stack(results)


def assess_cohort(
    model: Any, X: pd.DataFrame, y: Any, draws: Draws
) -> PermutationResult:
    """Permute the times within each subject, in the tangent space at ``β_0``.

    After a two-stage fit with visits to spare, R² is of each subject's own polynomial.
    Otherwise those would fit any order, so it is of one polynomial common to all.
    """
    model, sample = clone(model), Sample.read(model, X, y)
    totals, visits = model._fit(sample)[0].totals, sample.visits
    terms = pd.DataFrame(model._design.time(visits.times))
    terms = (terms - terms.groupby(visits.codes).transform("mean")).to_numpy()
    own = model.method_ == "two-stage" and visits.counts.min() > 1 + terms.shape[1]
    if not terms.size or np.abs(terms).max() < 1e-12:
        raise ValueError(
            "Too few visits, or no term, to test time: it needs a degree of at least 1 "
            "and subjects that were seen at two times."
        )
    to_basis = None if own else np.linalg.pinv(np.linalg.qr(terms, mode="r"), 1e-10)
    rank = visits.rank_subjects(totals / (totals.mean() or 1.0))
    subject_seeds = np.array(draws.seeds(len(rank)))[rank]

    func = partial(_project_batch, model.intercept_, draws.count, to_basis)
    trajectories = sample.trajectories(model._design.time)
    trajectories = replace(trajectories, n_jobs=draws.n_jobs or model.n_jobs)
    results = trajectories.each(func, subject_seeds)
    squares = np.zeros(len(rank))
    parts: list[Any] = []
    for batch, (by_visit, part) in track(
        results, len(trajectories.batches), draws.progress, draws.name
    ):
        squares[batch.subjects] = by_visit.sum(axis=1)
        parts = [*parts, (batch.subjects, part)] if own else [sum(parts, part[0])]
    floor = visits.counts * trajectories.geometry.resolution(model.intercept_) ** 2
    varies, table = squares > floor, None
    if own:
        explained = np.zeros((1 + draws.count, len(rank)))
        for subjects, part in parts:
            explained[:, subjects] = part.T * varies[subjects]
        columns = {
            "r_squared": explained[0] / np.where(varies, squares, np.nan),
            "pvalue": p_value(explained[0], explained[1:]),
        }
        table, explained = pd.DataFrame(columns, visits.labels), explained.sum(axis=1)
    else:
        explained = np.sum(parts[0] ** 2, axis=(1, 2)) * varies.any()
    scores = explained / (squares.sum() or 1.0)
    return PermutationResult(
        str(model.time),
        "change",
        float(scores[0]),
        float(p_value(scores[0], scores[1:])),
        float(scores[0]),
        float(np.sqrt(explained[0] / len(terms))),
        scores[1:],
        table,
    )
