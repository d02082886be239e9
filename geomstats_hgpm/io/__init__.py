"""Cohorts in; models, meshes and tables out."""
