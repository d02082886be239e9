"""What a saved model says of some rows, as tables and as meshes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from geomstats_hgpm import io
from geomstats_hgpm._typing import Array
from geomstats_hgpm.io.files import PathLike
from geomstats_hgpm.visualization.results.folder import staged


@dataclass(frozen=True, eq=False)
class Answers:
    """Predictions, filled points or centiles, beside the rows that asked for them.

    Attributes
    ----------
    name : str
        Of the main table's file.
    table : DataFrame
    rows : DataFrame
    shapes : array, shape=[n, k_landmarks, ambient_dim], or None
    faces : array of int, or None
    mesh_name : str
        Of the folder of meshes, and of the table that lists them.
    arrays : dict of arrays, shape=[n, k_landmarks]
        Values for the meshes to carry.
    details : dict of DataFrame
        Further tables, by name.
    """

    name: str
    table: pd.DataFrame
    rows: pd.DataFrame
    shapes: Array = None
    faces: Array = None
    mesh_name: str = "meshes"
    arrays: Mapping[str, Array] = field(default_factory=dict)
    details: Mapping[str, pd.DataFrame] = field(default_factory=dict)

    def write(self, folder: PathLike, *, overwrite: bool = False) -> Path:
        """Write the tables, and for shapes a mesh a row with a table of them.

        Parameters
        ----------
        folder : path
        overwrite : bool
            Whether the folder may hold files. Earlier answers are then replaced.

        Returns
        -------
        table : Path
            The main one.
        """
        tables = {self.name: self.table, **self.details}
        with staged(folder, "predictions", overwrite) as draft:
            if self.shapes is not None:
                names = [
                    f"{self.mesh_name}/row_{row + 1:04}.vtk"
                    for row in range(len(self.rows))
                ]
                for row, name in enumerate(names):
                    arrays = {key: values[row] for key, values in self.arrays.items()}
                    io.write_mesh(draft / name, self.shapes[row], self.faces, arrays)
                tables[self.mesh_name] = self.rows.assign(filename=names)
            for name, table in tables.items():
                io.write_table(draft / f"{name}.csv", table)
        return Path(folder, f"{self.name}.csv")
