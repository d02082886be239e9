"""Cohorts in; models, meshes and tables out."""

from geomstats_hgpm.data.cohort import Cohort
from geomstats_hgpm.io.export import (
    write_mesh,
    write_population_table,
    write_table,
    write_text,
    write_time_series,
    write_trajectories,
)
from geomstats_hgpm.io.files import safe_name, safe_names
from geomstats_hgpm.io.persistence.archive import load_extras, load_model, save_model
from geomstats_hgpm.io.shapes.files import ShapeFiles
from geomstats_hgpm.io.shapes.formats import read_shape
from geomstats_hgpm.io.shapes.shape import Shape
from geomstats_hgpm.io.tables.cohort import read_cohort, read_table
from geomstats_hgpm.io.tables.columns import find_column

__all__ = [
    "Cohort",
    "Shape",
    "ShapeFiles",
    "find_column",
    "load_extras",
    "load_model",
    "read_cohort",
    "read_shape",
    "read_table",
    "safe_name",
    "safe_names",
    "save_model",
    "write_mesh",
    "write_population_table",
    "write_table",
    "write_text",
    "write_time_series",
    "write_trajectories",
]
