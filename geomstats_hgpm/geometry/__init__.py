"""Spaces and metrics. All that depends on the kind of space lives here."""
