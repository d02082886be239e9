"""What a mixture reports: its classes, their curves, and who belongs to them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import entr, expit, logit, softmax

from geomstats_hgpm._tags import saved_as
from geomstats_hgpm._typing import Array
from geomstats_hgpm.learning.time_shift.estimates import Quantity, positive
from geomstats_hgpm.learning.time_shift.parameters import (
    PACE,
    SHIFT,
    Effects,
    Parameters,
)
from geomstats_hgpm.learning.time_shift.posterior import Posterior


def probabilities_of(posterior: Posterior) -> Array:
    """Return each subject's chance of each class, shape=[n, n_classes]."""
    if posterior.classes is None:
        return np.ones((len(posterior.log_likelihood), 1))
    return posterior.classes.T


@saved_as("time-shift classification")
@dataclass(frozen=True)
class Classification:
    """How clearly the fitted cohort falls into its classes. It describes nobody.

    Attributes
    ----------
    counts : array, shape=[n_classes]
        The subjects whose most probable class each is.
    entropy : float
        One less the mean entropy of their chances, as a share of its greatest value.
    empty : tuple of int
        The classes that are nobody's most probable, or whose chances sum to less than one.
    """

    counts: Array
    entropy: float
    empty: tuple[int, ...] = ()

    @classmethod
    def of(cls, posterior: Posterior, is_seen: Array) -> "Classification":
        """Classify the subjects who have any score."""
        chances = probabilities_of(posterior)[is_seen]
        count = chances.shape[1]
        doubt = entr(chances).sum(axis=1).mean() / np.log(max(count, 2))
        counts = np.bincount(chances.argmax(axis=1), minlength=count)
        empty = 1 + np.flatnonzero(np.minimum(counts, chances.sum(axis=0)) < 1)
        return cls(counts, float(1 - doubt), tuple(empty.tolist()))


def typical_effects(params: Parameters, number: int, count: int) -> Effects:
    """Return the mean effects of a class, at the mean covariates, `count` times."""
    if (classes := params.structure.classes) is None:
        raise ValueError("subtype needs a model with n_classes of 2 or more.")
    numbers = classes.numbers
    if number not in numbers:
        raise ValueError(f"subtype must be one of {list(numbers)}, not {number!r}.")
    own = params.components[int(number) - 1]
    return own.as_moving(
        own.split(own.mean_effects(np.zeros((count, len(params.structure.terms)))))
    )


def draw_classes(
    params: Parameters, covariates: Array, latent: Array, uniform: Array
) -> Effects:
    """Return the effects of subjects whose classes follow from uniform numbers."""
    drawn = np.cumsum(softmax(params.class_log_odds))[:-1].searchsorted(uniform)
    each = [one.as_moving(one.effects(covariates, latent)) for one in params.components]
    return params.split(np.choose(drawn, [effects.stacked() for effects in each]))


def _stage(stable: Parameters) -> tuple[Array, Array]:
    """Return the mean and the SD of the reparametrised times at which a class stays."""
    effects = stable.split(
        stable.mean_effects(np.zeros((1, len(stable.structure.terms))))
    )
    stage = stable.t0 + stable.progress(effects, stable.t0)
    return stage, effects.acceleration * stable.effects_std[SHIFT]


def class_quantities(params: Parameters) -> list[Quantity]:
    """Return the shares, and how each class differs from the first."""
    structure = params.structure
    if (classes := structure.classes) is None:
        return []
    shares = logit(softmax(params.class_log_odds))
    contrasts, labels = (
        params.class_contrasts.copy(),
        structure.labels["class_contrasts"],
    )
    contrasts[structure.sources] *= np.linalg.norm(params.mixing, axis=0)[:, None]
    is_shown = labels != ""
    is_shown[[PACE, SHIFT], classes.n_moving :] = False
    found = [
        Quantity([f"share[class {one}]" for one in classes.numbers], shares, expit),
        Quantity(list(labels.T[is_shown.T]), contrasts.T[is_shown.T]),
    ]
    if classes.stopped_at is not None:
        stage, std = _stage(params.components[-1])
        found.append(Quantity(classes.labels("stage")[-1:], stage))
        found.append(positive(classes.labels("stage_std")[-1:], std))
    return found


def class_table(params: Parameters, classification: Classification) -> pd.DataFrame:
    """Return each class's share, size and mean effects, at the mean covariates."""
    structure, rows = params.structure, []
    for own in params.components:
        offset = np.broadcast_to(own.offset, structure.n_effects)
        row = {"onset": params.t0 + offset[SHIFT], "pace": np.exp(offset[PACE])}
        if own.stopped_at is not None:
            row = {"onset": np.nan, "pace": 0.0, "stage": _stage(own)[0][0]}
        names, sources = structure.targets[structure.sources], offset[structure.sources]
        rows.append(row | dict(zip(names, sources, strict=True)))
    table = pd.DataFrame(
        rows, pd.RangeIndex(1, len(rows) + 1, name="class"), dtype=float
    )
    table.insert(0, "n_subjects", classification.counts)
    table.insert(0, "share", softmax(np.atleast_1d(params.class_log_odds)))
    return table
