"""Finding the visits that are grossly wrong, in time, size, shape or value."""

from geomstats_hgpm.data.screening.visits import (
    SuspectShapeWarning,
    SuspectVisitWarning,
    screen,
)

__all__ = ["SuspectShapeWarning", "SuspectVisitWarning", "screen"]
