"""Files whose points do not correspond are refused, and those that do are not."""

import numpy as np
import pytest

from geomstats_hgpm.io import read_cohort, read_shape

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def tps(y, fields):
    return f"LM=2\n10 10\n20 {y}\n{fields}\n"


def listing(write, files, specimens=None):
    cells = [
        f"{file},{name}"
        for file, name in zip(files, specimens or [""] * 9, strict=False)
    ]
    rows = "".join(f"a,{n},{cell}\n" for n, cell in enumerate(cells))
    return write("subject,time,file,specimen\n" + rows)


def labelled(write, *labellings):
    for n, labels in enumerate(labellings):
        rows = "".join(
            f"{label},{k},2,3,1,1\n" for k, label in enumerate(labels.split())
        )
        write("# columns = label,x,y,z,sel,vis\n" + rows, f"{n}.fcsv")
    return listing(write, [f"{n}.fcsv" for n in range(len(labellings))])


@pytest.mark.parametrize(
    "labellings",
    [
        ["nasion bregma lambda", "Bregma Nasion lambda"],
        ["ratA-1 ratA-2 ratA-3", "rat_B7-1 rat_B7-3 rat_B7-2"],
        ["eye_s1 ear_s1 jaw_s1", "ear_s2 eye_s2 jaw_s2"],
        ["s1-1 s1-2 s1-3 s1-4", "s2-02 s2-01 s2-03 chin"],
        ["nasion bregma lambda", "nasion lambda basion"],
        ["F-1 F-2 F-3", "eye ear jaw", "ear eye jaw"],
    ],
)
def test_labels_show_another_order(write, labellings):
    table = labelled(write, *labellings)
    with pytest.raises(
        ValueError, match=f"file {len(labellings) - 1}.fcsv: Its labels"
    ):
        read_cohort(table)
    assert len(read_cohort(table, check_order=False).points) == len(labellings)


@pytest.mark.parametrize(
    "labellings",
    [
        ["s1-1 s1-2 s1-3", "s2-1 s2-2 s2-3"],
        ["F-1 F-2 F-3", "F-1 F-3 F-4"],
        ["L_eye L_ear R_eye", "l.eye l.ear r.eye"],
        ["nasion bregma lambda", "nasion bregam lambda"],
    ],
)
def test_labels_may_differ_where_they_show_no_other_order(write, labellings):
    assert read_cohort(labelled(write, *labellings)).points.shape == (2, 3, 3)


def test_curves_must_be_cut_alike(write):
    for name, sizes in {"a": (1, 2), "b": (2, 1)}.items():
        curves = "".join(f"POINTS={size}\n" + "5 6\n" * size for size in sizes)
        write(tps(5, f"CURVES=2\n{curves}"), f"{name}.tps")
    with pytest.raises(ValueError, match=r"curves have 2 \+ 1 points.*1 \+ 2"):
        read_cohort(listing(write, ["a.tps", "b.tps"]))


def test_the_whole_table_says_whether_ids_or_images_are_meant(write):
    path = write(
        "".join(tps(n, f"IMAGE={n + 1}.jpg\nID={n}") for n in range(3)), "a.tps"
    )
    for names in ("0 1 2", "1 2 3", "1.jpg ID=1 3"):
        table = listing(write, ["a.tps"] * 3, names.split())
        assert read_cohort(table).points[:, 1, 1].tolist() == [0, 1, 2]
        assert read_cohort(table, where={"time": 1}).points[0, 1, 1] == 1
    with pytest.raises(ValueError, match="ID of one specimen and the IMAGE of another"):
        read_cohort(listing(write, ["a.tps"] * 2, ["1", "2"]))
    assert read_shape(path, "1").points[1, 1] == 1


def test_a_file_of_one_must_hold_the_specimen_that_is_asked_for(write):
    path = write(tps(5, "ID=fishA"), "one.tps")
    for name in ("fishA", "one", None):
        assert read_shape(path, name).points[1, 1] == 5
    with pytest.raises(ValueError, match="0 specimens called 'fishZ'"):
        read_cohort(listing(write, ["one.tps"], ["fishZ"]))


def test_specimens_without_a_scale_are_marked_only_if_they_are_used(write):
    write(tps(4, "ID=a\nSCALE=0.5") + tps(6, "ID=b\nSCALE="), "all.tps")
    write(tps(8, ""), "own.tps")
    assert "has_scale" not in read_cohort(listing(write, ["all.tps"], ["a"])).table
    table = listing(write, ["all.tps", "all.tps", "own.tps"], ["a", "b", ""])
    with pytest.warns(UserWarning, match="row 3, 4 has no SCALE"):
        cohort = read_cohort(table, lazy=True)
    assert cohort.table["has_scale"].tolist() == [True, False, False]
    assert cohort.points[:, 1, 1].tolist() == [2, 6, 8]


def test_files_in_two_units_are_refused(write):
    for unit in ("mm", "cm"):
        write(f"x ({unit}),y ({unit})\n1,2\n", f"{unit}.csv")
    assert read_cohort(listing(write, ["cm.csv"])).length_unit == "cm"
    with pytest.raises(ValueError, match=r"It is in cm, but mm\.csv is in mm"):
        read_cohort(listing(write, ["mm.csv", "cm.csv"]))


def test_a_code_in_a_file_of_points_is_missing(write):
    write("1 2\n9999 9999\n3 5\n", "a.txt")
    with pytest.raises(ValueError, match="Point 2 is missing"):
        read_cohort(listing(write, ["a.txt"]))
    points = read_cohort(listing(write, ["a.txt"]), missing=9999).points
    np.testing.assert_array_equal(points, [[[1, 2], [np.nan, np.nan], [3, 5]]])
    assert read_cohort(listing(write, ["a.txt"]), leave_out=[2]).names == ("1", "3")
