"""The hierarchical geodesic polynomial model."""
