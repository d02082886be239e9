import dask.array
import numpy as np
import zarr
from sklearn.model_selection import cross_val_score

from geomstats_hgpm import (
    HeldOutSubjects,
    HierarchicalGeodesicPolynomialModel,
    ProcrustesShapeSpace,
)
from geomstats_hgpm.datasets import make_ventricles
from geomstats_hgpm.io import read_cohort, write_mesh


def test_scikit_learn_cross_validates_files_and_zarr_as_it_does_an_array(tmp_path):
    cohort = make_ventricles(6, 3, 10, random_state=0)
    files = [write_mesh(tmp_path / f"{n}.vtk", p) for n, p in enumerate(cohort.points)]
    listed = read_cohort(cohort.table.assign(file=files), lazy=True).points
    stored = dask.array.from_zarr(zarr.array(cohort.points))
    model = HierarchicalGeodesicPolynomialModel(ProcrustesShapeSpace(10, 3))
    expected, *others = (
        cross_val_score(
            model, cohort.table, y, cv=HeldOutSubjects(2), error_score="raise"
        )
        for y in (cohort.points, listed, stored)
    )
    np.testing.assert_allclose(others, [expected] * 2)
