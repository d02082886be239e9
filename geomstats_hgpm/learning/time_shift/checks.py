"""What the time-shift model asks of a design."""

import warnings

import pandas as pd
from geomstats.geometry.manifold import Manifold
from sklearn.exceptions import ConvergenceWarning

from geomstats_hgpm._checks import check_count
from geomstats_hgpm._typing import Array
from geomstats_hgpm.data.visits import Visits
from geomstats_hgpm.geometry.dispatch import geometry_of
from geomstats_hgpm.learning.time_shift.fitting import Search

MAX_SOURCES = 50


def warn_of_stop(message: str) -> None:
    """Warn, at the user's call, that a search stopped short."""
    warnings.warn(message, ConvergenceWarning, stacklevel=4)


def check_repeats(times: Array, codes: Array) -> None:
    """Refuse observations among which nobody is followed over time."""
    if not (pd.Series(times).groupby(codes).nunique() > 1).any():
        raise ValueError(
            "No subject is seen at two different times, so pace, onset and noise "
            "cannot be told apart. Check the subject and time columns."
        )


def check_design(
    space: Manifold,
    visits: Visits,
    n_sources: int | str,
    search: Search,
    is_geodesic: bool,
) -> int:
    """Refuse what the model cannot be estimated with; return the number of sources."""
    n_subjects, dim = len(visits.labels), geometry_of(space).observed_dim
    # A geodesic's sources are orthogonal to its velocity.
    most = dim - is_geodesic
    if n_sources == "auto":
        n_sources = max(0, min(2, most, n_subjects - 2))
    check_count("n_sources", n_sources, least=0)
    n_sources = int(n_sources)
    check_count("max_iter", search.max_iter, least=1)
    if not search.tol > 0:
        raise ValueError(f"tol must be a positive number of nats, not {search.tol!r}.")
    if n_subjects < 2:
        raise ValueError(
            "X holds a single subject, but shifts between subjects need at least two. "
            "For one subject use GeodesicPolynomialRegression, or `personalize` a "
            "model that was fitted to a cohort."
        )
    check_repeats(visits.times, visits.codes)
    limits = {
        f"a space of dimension {dim} supports at most {most}"
        + " with degree=1" * is_geodesic: most,
        f"{n_subjects} subjects support at most {n_subjects - 2}": n_subjects - 2,
        f"the limit is {MAX_SOURCES}": MAX_SOURCES,
    }
    for reason, limit in limits.items():
        if n_sources > limit:
            raise ValueError(f"n_sources={n_sources} is too many: {reason}. Lower it.")
    return n_sources
