"""Simulated cohorts and public data."""

from geomstats_hgpm.datasets.public import PublicCohort, load_storms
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
    "load_storms",
    "make_ventricles",
]
