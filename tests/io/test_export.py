import csv
import json
import re

import numpy as np
import pandas as pd
import pytest
import pyvista
from hypothesis import example, given
from hypothesis import strategies as st

from geomstats_hgpm.datasets import make_ventricles
from geomstats_hgpm.io import (
    safe_names,
    write_mesh,
    write_population_table,
    write_table,
    write_text,
    write_time_series,
    write_trajectories,
)
from geomstats_hgpm.io.files import new_file

SIMULATED = make_ventricles(1, 3, 10, random_state=0)
POINTS, FACES = SIMULATED.points, SIMULATED.faces
HOSTILE = ["<script>", "=1+1", "../x", "CON", "a", "A", "population.csv"]


def rows_of(path, delimiter=","):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.reader(stream, delimiter=delimiter))


def test_vtk_reads_back_every_digit_and_array(tmp_path):
    arrays = {"p value\n100%": np.r_[np.nan, 1:10], "effect é": POINTS[1] - POINTS[0]}
    path = write_mesh(tmp_path / "new" / "a.vtk", POINTS[0], FACES, arrays)
    assert path.read_bytes().startswith(b"# vtk DataFile Version 4.2\n")
    mesh = pyvista.read(path)
    np.testing.assert_array_equal(mesh.points, POINTS[0])
    np.testing.assert_array_equal(mesh.regular_faces, FACES)
    for name, values in arrays.items():
        np.testing.assert_array_equal(mesh.point_data[name], values)


def test_planar_landmarks_become_visible_vertices(tmp_path):
    flat = POINTS[0, :, :2]
    mesh = pyvista.read(write_mesh(tmp_path / "a.vtk", flat, arrays={"effect": flat}))
    assert mesh.n_verts == 10
    np.testing.assert_array_equal(mesh.points, POINTS[0] * [1, 1, 0])
    np.testing.assert_array_equal(mesh["effect"], mesh.points)


def test_a_series_gives_each_time_its_mesh(tmp_path):
    path = tmp_path / "mean.vtk.series"
    write_time_series(path, POINTS, [0, 0.5, 2], FACES, {"x": POINTS[..., 0]})
    files = json.loads(path.read_text())["files"]
    assert [entry["time"] for entry in files] == [0, 0.5, 2]
    for entry, points in zip(files, POINTS, strict=True):
        np.testing.assert_array_equal(
            pyvista.read(tmp_path / entry["name"])["x"], points[:, 0]
        )


def test_trajectories_stay_in_their_folder_which_can_move(tmp_path):
    trajectories = {label: POINTS + shift for shift, label in enumerate(HOSTILE)}
    write_trajectories(tmp_path / "out", trajectories, [0, 1, 2], FACES)
    folder = (tmp_path / "out").rename(tmp_path / "moved")
    assert list(tmp_path.iterdir()) == [folder]
    header, *rows = rows_of(folder / "population.csv")
    assert header == ["time 0.00", "time 1.00", "time 2.00"]
    for row, points in zip(rows, trajectories.values(), strict=True):
        mesh = pyvista.read(folder / row[2])
        np.testing.assert_array_equal(mesh.points, points[2])
        distance = np.sqrt(((points[2] - points[0]) ** 2).sum(axis=1))
        np.testing.assert_allclose(mesh["distance"], distance)


def test_close_times_keep_distinct_headers(tmp_path):
    path = write_population_table(tmp_path / "a.csv", [["a", "b"]], [0, 0.004])
    assert rows_of(path)[0] == ["time 0.000", "time 0.004"]


@given(st.lists(st.text(max_size=300), max_size=6))
@example([*HOSTILE, "", ".", "..", "nul.txt", "a\n", "1", "1", "x" * 300, "名"])
def test_safe_names_are_portable_and_distinct(labels):
    names = safe_names(labels)
    assert len({name.lower() for name in names}) == len(labels)
    for name in names:
        assert re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,79}", name)
        assert name.split(".")[0].lower() not in ("con", "nul")


def test_text_never_becomes_a_formula_and_numbers_stay_numbers(tmp_path):
    labels = ["=1+1", "@SUM(A1)", " -2+3", "\t=1", "-5", "Zoë"]
    frame = pd.DataFrame(
        {"+effect": -0.1 - 0.2, "group": pd.Categorical(labels)},
        pd.Index(labels, name="=subject"),
    )
    header, *rows = rows_of(write_table(tmp_path / "a.csv", frame))
    assert header == ["'=subject", "'+effect", "group"]
    expected = [f"'{label}" for label in labels[:4]] + labels[4:]
    assert rows == [[label, "-0.30000000000000004", label] for label in expected]


def test_a_row_count_is_left_out_and_levels_are_joined(tmp_path):
    frame = pd.DataFrame({("age", "low"): [1], ("age", "high"): [2]})
    path = write_table(tmp_path / "a.csv", frame)
    assert rows_of(path) == [["age low", "age high"], ["1", "2"]]


@pytest.mark.parametrize(
    ("name", "writer", "arguments"),
    [
        ("a.html", write_text, ["text"]),
        ("a.csv", write_table, [pd.DataFrame({"x": [1]})]),
        ("a.vtk", write_mesh, [POINTS[0]]),
        ("a.vtk.series", write_time_series, [POINTS, range(3)]),
        ("a.csv", write_population_table, [[["a.vtk"]], [0]]),
    ],
)
def test_nothing_is_overwritten_unasked(write, name, writer, arguments):
    path = write("earlier", name)
    with pytest.raises(FileExistsError, match=name):
        writer(path, *arguments)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == b"earlier"
    assert writer(path, *arguments, overwrite=True).read_bytes() != b"earlier"


def test_an_interrupted_write_leaves_the_earlier_file(write):
    path = write("earlier")
    with pytest.raises(KeyboardInterrupt), new_file(path, overwrite=True) as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in path.parent.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"times": [0, 1]}, "2 times"),
        ({"times": [0, 2, 1]}, "increasing"),
        ({"faces": FACES + 1}, "from 0 to 9"),
        ({"arrays": {"p": np.ones((3, 9))}}, "'p' has shape"),
        ({"points": POINTS[..., 0]}, "points must have shape"),
    ],
)
def test_arrays_that_do_not_fit_are_refused_before_writing(tmp_path, changes, message):
    arguments = {"points": POINTS, "times": [0, 1, 2], "faces": FACES, **changes}
    with pytest.raises(ValueError, match=message):
        write_time_series(tmp_path / "a.vtk.series", **arguments)
    assert not list(tmp_path.iterdir())
