"""Simulated cohorts and public data."""
