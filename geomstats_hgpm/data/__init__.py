"""Cohorts as the models read them: visits, subjects and checked points."""
