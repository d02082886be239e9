import nibabel
import numpy as np
import pytest
import pyvista

from geomstats_hgpm.io import read_cohort, read_shape, write_mesh

POINTS = np.array([[1.5, -2, 3], [4, 5.25, 6], [7, 8, 10], [0, 1, 2]])
FACES = np.array([[0, 1, 2], [1, 3, 2]])
IN_RAS = POINTS * [-1, -1, 1]


def lines(form, points=POINTS):
    return "".join(form.format(*point, n=n) + "\n" for n, point in enumerate(points, 1))


TEXTS = {
    "a.txt": "# scan 7\n" + lines("  {}   {} {} "),
    "commas.txt": lines("{} {} {}").replace(".", ","),
    "a.csv": lines("{}, {}, {}"),
    "semicolons.csv": "X;Y;Z;\n" + lines("{};{};{};").replace(".", ","),
    "turned.tsv": "z\tnote\tx (mm)\ty (mm)\n" + lines("{2}\tok\t{0}\t{1}"),
    "title.csv": "sep=;\nSkull of rat 7\nx;y;z\n" + lines("{};{};{}"),
    "pandas.csv": "0,1,2\n" + lines("{},{},{}"),
    "index.csv": ",0,1,2\n" + lines("{n},{},{},{}"),
    "r.txt": '"V1" "V2" "V3"\n' + lines('"{n}" {} {} {}'),
    "labels.csv": lines("p{n},{},{},{}"),
    "numbered.txt": lines("{n} {} {} {}"),
    "slicer.csv": "label,r,a,s,defined,description\n"
    + lines("F-{n},{},{},{},1,", IN_RAS),
    "stray.fcsv": "# CoordinateSystem = LPS\r\n"
    + lines("1,{},{},{},0,0,0,1,1,1,1,p,,\r,2,0\r"),
    "one.nts": '" a comment\n1 4 3 0 dim=3\n' + lines("{} {} {}"),
    "row.nts": "1 1L 12 0 DIM=3\nskull\n" + lines("{} {} {}"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_each_way_of_writing_points_gives_the_same_shape(write, name):
    np.testing.assert_array_equal(read_shape(write(TEXTS[name], name)).points, POINTS)


def test_points_that_were_not_placed_are_missing(write):
    slicer = read_shape(
        write("label,l,p,s,defined\neye,1,2,3,1\near,0,0,0,0\n", "a.csv")
    )
    assert (slicer.names, slicer.unit) == (("eye", "ear"), "mm")
    nts = write(
        "1 2L 6 1 -999 DIM=3\na b\n1 1 1 2 2 2\n1 2 3 -999 -999 -999\n", "a.nts"
    )
    curve = write("LM3=2\n1 2 3\n-1 -1 -1\nCURVES=1\nPOINTS=1\n-2 7 1\n", "a.tps")
    for shape in (slicer, read_shape(nts, "b"), read_shape(curve)):
        np.testing.assert_array_equal(shape.points[:2], [[1, 2, 3], [np.nan] * 3])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "1,2,3\n4,5\n", "Line 2 has 2 cells"),
        ("a.csv", "1,2,3\n4,five,6\n", "Line 2 must have 3 coordinates"),
        ("a.csv", "1,2,3,4,5\n", "5 values, not x y"),
        ("a.csv", lines("{n},{},{}"), "could be x or a label"),
        ("a.csv", "eye,1,2\near,3,4\nTotal,4,6\n", "Line 3 is a summary"),
        ("a.csv", "x,y\n", "no points"),
        ("a.nts", "1 2 3 0 DIM=3\n1 2 3 4 5\n", "declares 6 values and has 5"),
        ("a.nts", "1 1 6 0\n1 2 3 4 5 6\n", "DIM=2 or DIM=3"),
        ("a.gii", "<GIFTI><DataArray", "cut short"),
        ("lh.white", b"\xff\xff\xfeby me\n\n\0\0\0\x09\0\0\0\x01\0\0", "cut short"),
        ("a.off", "OFF\n", "It is an OFF mesh"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(write, name, content, message):
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        read_shape(write(content, name))


def test_brain_surfaces_come_in_lps_and_millimetres(tmp_path):
    arrays = {"pointset": IN_RAS.astype("f4"), "triangle": FACES.astype("i4")}
    arrays = [
        nibabel.gifti.GiftiDataArray(data, intent) for intent, data in arrays.items()
    ]
    nibabel.save(nibabel.GiftiImage(darrays=arrays), tmp_path / "lh.surf.gii")
    nibabel.freesurfer.write_geometry(tmp_path / "lh.white.fsaverage5", IN_RAS, FACES)
    for name in ("lh.surf.gii", "lh.white.fsaverage5"):
        shape = read_shape(tmp_path / name)
        np.testing.assert_array_equal(shape.points, POINTS)
        np.testing.assert_array_equal(shape.faces, FACES)
        assert shape.unit == "mm"


@pytest.mark.parametrize(
    ("header", "expected"),
    [("SPACE=RAS", IN_RAS), ("vtk output", IN_RAS), ("SPACE=LPS", POINTS)],
)
def test_a_mesh_is_flipped_at_most_once(tmp_path, header, expected):
    mesh = pyvista.PolyData.from_regular_faces(POINTS, FACES)
    mesh.field_data["SPACE"] = ["RAS"]
    mesh.save(path := tmp_path / "a.vtk", binary=False)
    path.write_text(path.read_text().replace("vtk output", header))
    np.testing.assert_array_equal(read_shape(path).points, expected)


def test_an_exported_mesh_states_lps_where_slicer_looks(tmp_path):
    header = write_mesh(tmp_path / "a.vtk", POINTS, FACES).read_bytes().split(b"\n")[1]
    assert header.endswith(b"SPACE=LPS")


def test_several_files_make_one_shape_less_what_is_left_out(tmp_path, write):
    visits = ""
    for age in (70, 72):
        write_mesh(tmp_path / f"l{age}.vtk", POINTS + age, FACES)
        write_mesh(tmp_path / f"r{age}.vtk", POINTS - age, FACES)
        files = [
            f'<filename object_id="{side}">{side}{age}.vtk</filename>' for side in "lr"
        ]
        visits += f'<visit id="v"><age>{age}</age>{"".join(files[:: 71 - age])}</visit>'
    xml = write(
        f'<data-set><subject id="007">{visits}</subject></data-set>', "data_set.xml"
    )
    table = write("id,time,a,b\n007,70,l70.vtk,r70.vtk\n007,72,l72.vtk,r72.vtk\n")
    expected = np.array([[*(POINTS + age), *(POINTS - age)] for age in (70, 72)])
    for cohort in (read_cohort(xml), read_cohort(table, file=["a", "b"])):
        assert cohort.table[["subject", "time"]].to_numpy().tolist() == [
            ["007", 70],
            ["007", 72],
        ]
        np.testing.assert_array_equal(cohort.points, expected)
        np.testing.assert_array_equal(cohort.faces, [*FACES, *(FACES + 4)])
    fewer = read_cohort(xml, leave_out=[1, 8], lazy=True)
    np.testing.assert_array_equal(fewer.points.take([1]).load(), expected[1:, 1:7])
    assert fewer.faces.tolist() == [[0, 2, 1], [3, 4, 5]]
    assert fewer.names == tuple("234567")
