"""Tables that could lose a column or a row without a word."""

import pytest

from geomstats_hgpm import read_cohort


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "table.csv").write_text(text)
        return read_cohort(tmp_path / "table.csv", **options)

    return read


def test_every_spelling_of_a_wide_landmark_is_found(read):
    cohort = read(
        "id,time,sex,R.ASISX,R.ASISY,Eye_x,eye_y,KneeX,KneeY\n1,1,F,1,2,3,4,5,6\n"
    )
    assert cohort.names == ("Eye", "Knee", "R.ASIS")
    assert cohort.points.tolist() == [[[3, 4], [5, 6], [1, 2]]]
    assert list(cohort.table) == ["subject", "time", "sex"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,time,x,y,x.1,y.1,x.2,y.2\n1,1,1,2,3,4,5,6\n", "name no landmark"),
        (
            'ID,TIME,A,note\n1,1,1,"big\n2,2,3,x\n3,2,3,5"\n4,1,1,y\n',
            "Row 2 .* whole rows",
        ),
        ("ID,TIME,A\n1,1,1\n2,2,3\nMean,1.5,2\nSD,0.7,1.4\n", "Row 4 .* 'Mean'"),
        ("ID;TIME;A;B\n1;70,5;1.5;3\n2;71,5;NA;4\n", "Row 2 of column 'A'"),
        ("ID,TIME,A,B\n1,1,15%,3\n2,2,20%,4\n", "Row 2 of column 'A'"),
        ("ID;TIME;A\n1;01.2020;1\n2;11.2020;3\n", "month and a year"),
    ],
)
def test_the_cause_is_named(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_the_ways_out_work(read):
    months = read("ID;TIME;A\n1;01.2020;1\n2;07.2020;3\n", date_format="%m.%Y")
    assert months.table["time"].tolist() == pytest.approx([2020, 2020.5], abs=0.01)
    assert read("ID,TIME,A\n1,1.2,1\n1,2.2,3\n").table["time"].tolist() == [1.2, 2.2]
    notes = read('ID,TIME,A,note\n1,1,1,"tired,\nslow"\n2,2,3,x\n')
    assert len(notes.table) == 2


def test_named_covariates_and_empty_columns_are_not_scores(read):
    with pytest.warns(UserWarning, match="'B' is empty"):
        cohort = read("ID,TIME,A,Sex,B\n1,1,5,0,\n2,2,6,1,\n", covariates=["sex"])
    assert cohort.names == ("A",)
    assert cohort.table["Sex"].tolist() == [0, 1]
