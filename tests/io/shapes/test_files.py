import json
import pickle
import struct

import numpy as np
import pytest
import pyvista

from geomstats_hgpm import HierarchicalGeodesicPolynomialModel, ProcrustesShapeSpace
from geomstats_hgpm.datasets import make_ventricles
from geomstats_hgpm.io import read_cohort, read_shape, write_mesh
from geomstats_hgpm.io.shapes import files, formats

SIMULATED = make_ventricles(2, 3, 10, random_state=0)
POINTS, FACES = SIMULATED.points, SIMULATED.faces
SQUARE = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 2]]
PLY_HEADER = """ply
format {} 1.0
element vertex 4
property float x
property float y
property float z
element face 2
property list uchar int vertex_indices
{}end_header
"""
FORMATS = [(kind, binary) for kind in ("vtk", "vtp", "ply") for binary in (0, 1)]


def save(path, binary=True):
    pyvista.PolyData.from_regular_faces(POINTS[0], FACES).save(path, binary=binary)
    return path


def markups(system, positions, labels="abc", **extra):
    controls = [
        {"label": label, "position": position}
        for label, position in zip(labels, positions, strict=False)
    ]
    markup = {"coordinateSystem": system, "controlPoints": controls, **extra}
    return json.dumps({"markups": [markup]})


@pytest.fixture
def table(tmp_path, write):
    for row, points in enumerate(POINTS):
        write_mesh(tmp_path / "meshes" / f"{row}.vtk", points, FACES)
    rows = [f"meshes\\{row}.vtk,{row // 3},{row % 3},1,2" for row in range(6)]
    return write("\n".join(["Filename,Subject Index,Time,apex_x,apex_y", *rows]))


@pytest.mark.parametrize(("kind", "binary"), [*FORMATS, ("obj", 0)])
def test_a_mesh_keeps_its_vertex_order(tmp_path, kind, binary):
    shape = read_shape(save(tmp_path / f"mesh.{kind}", binary))
    np.testing.assert_allclose(shape.points, POINTS[0], rtol=1e-5)
    np.testing.assert_array_equal(shape.faces, FACES)


@pytest.mark.parametrize("kind", ["vtk", "vtu"])
def test_a_surface_saved_as_a_grid_is_read(tmp_path, kind):
    mesh = pyvista.PolyData.from_regular_faces(POINTS[0], FACES)
    mesh.cast_to_unstructured_grid().save(tmp_path / f"grid.{kind}")
    np.testing.assert_array_equal(read_shape(tmp_path / f"grid.{kind}").faces, FACES)


@pytest.mark.parametrize(("kind", "binary"), FORMATS)
def test_a_mesh_cut_anywhere_never_gives_wrong_points(tmp_path, capfd, kind, binary):
    path = save(tmp_path / f"mesh.{kind}", binary)
    content, whole, n_read = path.read_bytes(), read_shape(path), 0
    for length in range(0, len(content), 1 + len(content) // 120):
        path.write_bytes(content[:length])
        try:
            shape = read_shape(path)
        except ValueError as error:
            assert path.name in str(error)
        else:
            np.testing.assert_array_equal(shape.points, whole.points)
            n_read += 1
    assert n_read <= 2
    assert not capfd.readouterr().err


@pytest.mark.parametrize("kind", ["vtk", "ply", "obj"])
@pytest.mark.parametrize("damage", ["", " oops"])
def test_a_damaged_coordinate_is_refused(tmp_path, kind, damage):
    path = save(tmp_path / f"mesh.{kind}", binary=False)
    lines = path.read_text().splitlines()
    row = next(n for n, line in enumerate(lines) if line.count(".") >= 3) + 1
    lines[row] = lines[row].rstrip().rpartition(" ")[0] + damage
    path.write_text("\n".join(lines) + "\n")
    with pytest.raises(ValueError, match="damaged"):
        read_shape(path)


def test_obj_vertices_are_not_split_by_normals_of_faces(write):
    vertices = "".join(f"v {x} {y} {z} 1 0 0\n" for x, y, z in SQUARE)
    faces = "vn 0 0 1\nvn 0 1 0\nf 3//1 2//1 1//1\nf -4//2 -3//2 -2//2 -1//2 # quad\n"
    shape = read_shape(write(vertices + faces, "mesh.obj"))
    assert shape.points.tolist() == SQUARE
    assert shape.faces.tolist() == [[2, 1, 0], [0, 1, 2], [0, 2, 3]]


def test_ply_vertices_are_not_split_by_textures_of_faces(write):
    header = PLY_HEADER.format("ascii", "property list uchar float texcoord\n")
    vertices = "".join(f"{x} {y} {z}\n" for x, y, z in SQUARE)
    faces = "3 0 1 2 6 0 0 1 0 1 1\n3 0 2 3 6 .5 .5 .2 .2 0 1\n"
    assert (
        read_shape(write(header + vertices + faces, "a.ply")).points.tolist() == SQUARE
    )


def test_a_binary_ply_of_mixed_faces_is_measured_exactly(write):
    content = PLY_HEADER.format("binary_big_endian", "").encode() + struct.pack(
        ">12fB3iB4i", *np.ravel(SQUARE), 3, 2, 1, 0, 4, 0, 1, 2, 3
    )
    assert len(read_shape(write(content, "a.ply")).faces) == 3
    with pytest.raises(ValueError, match="cut short"):
        read_shape(write(content[:-4], "a.ply"))


def test_strips_become_triangles_that_face_one_way(tmp_path):
    mesh = pyvista.PolyData(np.array(SQUARE, float), strips=[4, 0, 1, 3, 2])
    mesh.save(tmp_path / "strip.vtk")
    assert read_shape(tmp_path / "strip.vtk").faces.tolist() == [[0, 1, 3], [3, 1, 2]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ras.fcsv", "# CoordinateSystem = 0\nid,-1,-2,3\n"),
        ("old.fcsv", "id,-1,-2,3\n"),
        ("lps.fcsv", '# CoordinateSystem = LPS\n1,1,2,3,0,0,0,1,1,1,0,"a,b",,,2,0\n'),
        ("ras.mrk.json", markups("RAS", [[-1, -2, 3]])),
        ("um.mrk.json", markups("LPS", [[1e3, 2e3, 3e3]], coordinateUnits="um")),
        ("ras.obj", "# 3D Slicer output. SPACE=RAS\nv -1 -2 3\n"),
        ("scaled.TPS", "lm3=1\r\n2,0 4 6\r\nSCALE=0,5\r\n"),
        ("local.particles", "1 2 3 \n\n"),
    ],
)
def test_landmarks_come_in_lps_and_true_units(write, name, content):
    assert read_shape(write(content, name)).points.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tps", "LM=2\n5 6\n-1 -1\n"),
        ("a.tps", "LM=2\n5 6\nNA NA\n"),
        ("a.tps", "LM3=2\n5 -6 7\n9999 9999 9999\nSCALE=2\n"),
        ("a.fcsv", "1,1,2,3\n2,0,0,0,0,0,0,1,1,1,0,b,,,3,0\n"),
        (
            "a.mrk.json",
            markups("LPS", [[1, 2, 3], [0, 0, 0]]).replace(
                '"b"', '"b", "positionStatus": "missing"'
            ),
        ),
    ],
)
def test_a_missing_landmark_is_never_a_coordinate(write, name, content):
    write(content, name)
    table = write(f"subject,time,file\n1,0,{name}\n")
    with pytest.raises(ValueError, match=f"row 2, file {name}: Point 2 is missing"):
        read_cohort(table)
    points = read_cohort(table, allow_missing=True).points[0]
    assert np.isfinite(points[0]).all()
    assert np.isnan(points[1]).all()


def test_tps_keeps_curves_and_a_real_point_at_minus_one(write):
    path = write("LM=2\n-1 -1\n3 -4\nCURVES=1\nPOINTS=1\n5 6\n", "a.tps")
    assert read_shape(path).points.tolist() == [[-1, -1], [3, -4], [5, 6]]


def test_rows_choose_tps_specimens_by_id_or_image(write):
    write("LM=1\n1 2\nID=007\nLM=1\n3 4\nID=8\nIMAGE=C:\\rats\\b.jpg\n", "all.tps")
    rows = "subject,time,file,specimen\n1,0,all.tps,b\n1,1,all.tps,007\n"
    assert read_cohort(write(rows)).points.tolist() == [[[3, 4]], [[1, 2]]]
    with pytest.raises(ValueError, match=r"row 3.*0 specimens called '7'"):
        read_cohort(write(rows.replace("007", "7")))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tps", "LM=3\n1 2\n3 4\n", "declares 3 points and has 2"),
        ("a.tps", "LM=1\n1 2\nSCALE=0\n", "SCALE must be a positive"),
        ("a.tps", "LM=1\n1 2\nLM=1\n1 2\n", "2 specimens. In a column named specimen"),
        ("a.fcsv", "1,1,2,3\n2,4,5", "Line 2 must have 3 coordinates"),
        ("a.fcsv", "# CoordinateSystem = IJK\n1,1,2,3\n", "save it as LPS or RAS"),
        ("a.mrk.json", markups("LPS", [[1, 2, 3]])[:-5], "cut short"),
        ("a.json", "{}", "not a Slicer markups"),
        ("a.particles", "1 2 3\n4 5\n", "x y z on every line"),
        ("a.particles", "", "no points"),
        ("a.obj", "v 0 0 0\nf 1 2 3\n", "vertex that is not there"),
        ("a.obj", "P 0.3 0.3 0.4 10 1 3\n", "not a Wavefront"),
        ("a.stl", "solid", "no vertex order"),
        ("a.nii", "", "Shapes are read from .vtk"),
        ("a.vtk", "# vtk DataFile\nASCII\nPOINTS 9999999999 float\n1\n", "too short"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(write, name, content, message):
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        read_shape(write(content, name))


def test_a_table_of_meshes_is_read_from_its_own_folder(table):
    cohort = read_cohort(table)
    np.testing.assert_array_equal(cohort.points, POINTS)
    np.testing.assert_array_equal(cohort.faces, FACES)
    assert cohort.table["subject"].tolist() == list("000111")


@pytest.mark.parametrize("lazy", [False, True])
def test_a_missing_short_or_different_mesh_names_its_row(table, lazy):
    path = table.parent / "meshes" / "4.vtk"
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ValueError, match=r"row 6, file .*4\.vtk: It is cut short"):
        read_cohort(table, lazy=lazy).points[:]
    write_mesh(path, POINTS[0, 1:], overwrite=True)
    with pytest.raises(ValueError, match=r"row 6.*9 points.*0\.vtk has 10"):
        read_cohort(table, lazy=lazy).points[:]
    path.unlink()
    with pytest.raises(ValueError, match=r"Row 6.*4\.vtk.*no such file"):
        read_cohort(table, lazy=lazy)


def test_renumbered_vertices_are_noticed_and_reordered_faces_are_not(table):
    path, order = table.parent / "meshes" / "4.vtk", np.roll(np.arange(10), 1)
    write_mesh(path, POINTS[4], FACES[::-1, [1, 2, 0]], overwrite=True)
    np.testing.assert_array_equal(read_cohort(table).points, POINTS)
    write_mesh(path, POINTS[4, order], np.argsort(order)[FACES], overwrite=True)
    with pytest.raises(ValueError, match=r"row 6.*faces differ"):
        read_cohort(table)
    points = read_cohort(table, check_order=False).points
    np.testing.assert_array_equal(points[4], POINTS[4, order])


def test_landmarks_placed_in_another_order_are_noticed(write):
    for labels in ("abc", "def", "acb"):
        write(markups("LPS", SQUARE, labels), f"{labels}.mrk.json")
    rows = "id,time,file\n1,0,abc.mrk.json\n1,1,def.mrk.json\n"
    assert read_cohort(write(rows)).names == ("a", "b", "c")
    with pytest.raises(ValueError, match=r"row 4.*labels are in another order"):
        read_cohort(write(rows + "1,2,acb.mrk.json\n"))


@pytest.mark.parametrize(
    "key",
    [
        -1,
        np.s_[4:0:-2],
        np.s_[:0],
        np.array([5, 0, 5]),
        np.array([[1, 2], [0, 3]]),
        np.arange(6) > 3,
        np.s_[[1, 2], ...],
        np.s_[2, :4, 0],
        np.s_[..., 1],
    ],
    ids=str,
)
def test_lazy_points_index_like_an_array(table, key):
    points = read_cohort(table, lazy=True).points
    assert (points.shape, points.dtype, len(points)) == (POINTS.shape, float, 6)
    np.testing.assert_array_equal(points[key], POINTS[key], strict=True)


def test_lazy_points_travel_and_read_only_what_is_asked(table, monkeypatch):
    monkeypatch.chdir(table.parent)
    sent = pickle.dumps(read_cohort(table.name, lazy=True).points)
    monkeypatch.chdir(table.parent / "meshes")
    np.testing.assert_array_equal(np.asarray(pickle.loads(sent)), POINTS)
    for row in (0, 1, 2, 4):
        (table.parent / "meshes" / f"{row}.vtk").unlink()
    np.testing.assert_array_equal(pickle.loads(sent)[[5, 3]], POINTS[[5, 3]])
    assert len(sent) < POINTS.nbytes


def test_taking_rows_reads_no_file_and_keeps_their_row_numbers(table):
    points = read_cohort(table, lazy=True).points
    (table.parent / "meshes" / "4.vtk").unlink()
    np.testing.assert_array_equal(points.take([5, 0, 5]).load(), POINTS[[5, 0, 5]])
    taken = points.take([1, 4], axis=0)
    with pytest.raises(ValueError, match=r"row 6, file .*4\.vtk"):
        taken.load()
    chosen = read_cohort(table, where={"subject": 1, "time": ["0", 2]})
    np.testing.assert_array_equal(chosen.points, POINTS[[3, 5]])


def test_a_model_fits_lazy_points_as_it_does_the_array(table):
    cohort = read_cohort(table, lazy=True)
    model = HierarchicalGeodesicPolynomialModel(ProcrustesShapeSpace(10, 3))
    expected = model.fit(cohort.table, POINTS).predict(cohort.table)
    predicted = model.fit(cohort.table, cohort.points).predict(cohort.table)
    np.testing.assert_allclose(predicted, expected, atol=1e-12)


def test_sizes_past_the_limits_are_refused(table, monkeypatch):
    monkeypatch.setattr(files, "MAX_POINTS_BYTES", POINTS.nbytes - 1)
    with pytest.raises(ValueError, match=r"past the limit.*lazy=True"):
        read_cohort(table)
    assert len(read_cohort(table, lazy=True).points) == 6
    monkeypatch.setattr(formats, "MAX_SHAPE_BYTES", 100)
    with pytest.raises(ValueError, match=r"past the limit.*Decimate"):
        read_cohort(table, lazy=True)


def test_real_meshes_agree_with_pyvista(data_dir):
    folder = data_dir / "formats"
    paths = [*folder.glob("*.vt?"), *folder.glob("*.ply"), folder / "lv.obj"]
    assert len(paths) == 8
    for path in paths:
        shape, mesh = read_shape(path), pyvista.read(path)
        np.testing.assert_allclose(shape.points, mesh.points, rtol=1e-6)
        if shape.faces is not None:
            ours = pyvista.PolyData.from_regular_faces(shape.points, shape.faces)
            assert ours.area == pytest.approx(mesh.area, rel=0.01)


def test_real_landmark_files_are_read_and_the_unusable_refused(data_dir):
    folder = data_dir / "formats"
    old, new = (read_shape(folder / f"brain_afids.{x}") for x in ("fcsv", "mrk.json"))
    np.testing.assert_allclose(old.points, new.points)
    np.testing.assert_allclose(old.points[0], [0.231, -2.93275, -4.899])
    assert old.names == new.names
    assert read_shape(folder / "lv_shared1.particles").points.shape == (64, 3)
    assert read_shape(folder / "triangles.tps", "1").points[0, 0] == -0.4801213769113636
    with pytest.raises(ValueError, match="MNI"):
        read_shape(folder / "mni_not_wavefront.obj")
    with pytest.raises(ValueError, match="STL"):
        read_shape(folder / "terrain_binary.stl")
