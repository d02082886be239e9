"""Simulated cohorts and public data."""

from geomstats_hgpm.datasets.public import (
    PublicCohort,
    fetch_berkeley,
    fetch_heart,
    fetch_liver,
    fetch_paquid,
    fetch_rats,
    load_storms,
)
from geomstats_hgpm.datasets.ventricles import (
    GRADES,
    SimulatedCohort,
    VentricleTruth,
    make_ventricles,
)

__all__ = [
    "GRADES",
    "PublicCohort",
    "SimulatedCohort",
    "VentricleTruth",
    "fetch_berkeley",
    "fetch_heart",
    "fetch_liver",
    "fetch_paquid",
    "fetch_rats",
    "load_storms",
    "make_ventricles",
]
