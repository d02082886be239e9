import pytest

from geomstats_hgpm.io import read_cohort, read_table

POINTS = [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]
WIDE = "{},{},x1,y1,x2,y2\na,1,1,2,3,4\n{},2,5,6,7,8\n"
LONG = "{},landmark,x,y\na,1,1,2\na,2,3,4\nb,1,5,6\nb,2,7,8\n"


@pytest.mark.parametrize(
    ("text", "is_said", "columns"),
    [
        (WIDE.format("id", "stage", "b"), False, ["subject", "stage"]),
        (LONG.format("id"), False, ["subject"]),
        (WIDE.format("id", "age", "a"), True, ["subject", "age"]),
        (WIDE.format("site", "time", "a"), True, ["time", "site"]),
        ("Salamanders\n\n" + WIDE.format("site", "n", "a"), True, ["site", "n"]),
        (LONG.format("jar"), True, ["jar"]),
        ("x1,y1,x2,y2\n1,2,3,4\n5,6,7,8\n", True, []),
    ],
)
def test_the_table_lacks_what_the_study_lacks(write, text, is_said, columns):
    cohort = read_cohort(write(text), cross_sectional=is_said)
    assert list(cohort.table) == columns
    assert len(cohort.table) == 2
    assert cohort.points.tolist() == POINTS


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (("id", "Zeit", "a"), "row 3 repeats a subject.*time="),
        (("id", "tmie", "b"), "'tmie' could be one"),
        (("id", "AgeDays", "b"), "'AgeDays' could be one"),
        (("Tier", "Zeit", "b"), "'subject'.*cross_sectional=True"),
        (("subjcet", "time", "b"), "'subject'.*cross_sectional=True"),
    ],
)
def test_a_column_that_was_not_found_makes_no_cross_section(write, header, message):
    with pytest.raises(ValueError, match=message):
        read_cohort(write(WIDE.format(*header)))


def test_a_named_column_must_exist_even_in_a_cross_section(write):
    path = write(WIDE.format("id", "n", "b"))
    with pytest.raises(ValueError, match="No column is named 'age'"):
        read_cohort(path, time="age", cross_sectional=True)
    assert list(read_table(write("site\nOslo\n"), cross_sectional=True)) == ["site"]


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("plethodon", (40, 12, 2)),
        ("pupfish", (54, 56, 2)),
        ("larval_tail", (114, 64, 2)),
    ],
)
def test_real_cross_sections_need_no_option(data_dir, name, shape):
    cohort = read_cohort(data_dir / "landmarks" / f"{name}.csv")
    assert cohort.points.shape == shape
    assert "time" not in cohort.table
