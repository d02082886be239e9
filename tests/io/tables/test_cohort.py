import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geomstats_hgpm.io import find_column, read_cohort, read_table
from geomstats_hgpm.io.tables import texts

WIDE = """subject,time,weight,x1,y1,x2,y2
007,0,61.5,1.5,-2,3,4
NA,1.25,70,5,6,7,8.125
"""
POINTS = [[[1.5, -2], [3, 4]], [[5, 6], [7, 8.125]]]
LONG = """subject,time,weight,landmark,x,y
007,0,61.5,lm10,3,4
NA,1.25,70,lm2,5,6
007,0,,lm2,1.5,-2
NA,1.25,70,lm10,7,8.125
"""


def with_header(header):
    return header + WIDE[WIDE.index("\n") :]


def assert_is_the_sample(cohort):
    assert cohort.table.to_dict("list") == {
        "subject": ["007", "NA"],
        "time": [0, 1.25],
        "weight": [61.5, 70],
    }
    assert cohort.points.tolist() == POINTS


FORMS = {
    "wide": WIDE,
    "long": LONG,
    "tabs": WIDE.replace(",", "\t"),
    "decimal commas": WIDE.replace(",", ";").replace(".", ","),
    "byte-order mark and CRLF": "\ufeff" + WIDE.replace("\n", "\r\n"),
    "old Mac lines": WIDE.replace("\n", "\r"),
    "title": 'Study of "time", by subject\n\n' + WIDE,
    "separator hint": "sep=;\n" + WIDE.replace(",", ";"),
    "empty rows": WIDE.replace("\nNA", "\n\n  \nNA") + ",,,,,,\n",
    "empty last column": WIDE.replace("\n", ",\n"),
    "spaces": WIDE.replace(",", " , "),
    "typographic minus": WIDE.replace("-", "−"),
    "case and units": with_header("Subject Index,TIME (years),weight,X1,Y1,X2,Y2"),
    "geomorph": with_header("ID,time,weight,1.X,1.Y,2.X,2.Y"),
    "named landmarks": with_header("id,time,weight,ear_x,ear_y,nose x,nose y"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.filterwarnings("error")
def test_each_way_of_saving_a_table_gives_the_same_cohort(write, form):
    assert_is_the_sample(read_cohort(write(FORMS[form])))


MISTAKES = [
    ("", "empty"),
    (WIDE.splitlines()[0], "no rows"),
    (WIDE.replace("subject", "who"), "'subject'.*subject=.*'who'"),
    (with_header("id,time,patient,x1,y1,x2,y2"), "'id', 'patient'.*subject="),
    (WIDE.replace("weight", "x1"), "Several columns are named 'x1'"),
    (WIDE.replace("y2", "height"), "Landmark '2'.*none for y"),
    ("\n" + WIDE.replace("\nNA", "\n\nNA").replace(",6,", ",6 mm,"), "Row 5.*'y1'"),
    (WIDE.replace(",6,", ",,"), "Row 3 of column 'y1' is empty"),
    (WIDE.replace(",6,", ",inf,"), "Row 3 of column 'y1' is 'inf'"),
    (WIDE.replace("1.25", "#DIV/0!"), "Row 3 of column 'time' is '#DIV/0!'"),
    (WIDE.replace("007", ""), "Row 2 of column 'subject' is empty"),
    (WIDE.replace("61.5", "61,5"), "Row 2 has 8 cells under 7"),
    (WIDE.replace("61.5", "6,1,5"), "Row 2 has 9 cells under 7"),
    (WIDE[:-9], "Row 3 has 5 cells under 7"),
    (WIDE.replace("NA", '"NA'), "Row 3 has 1 cells"),
    (WIDE.replace("weight", ""), "Row 2 of column 3.*Give that column a name"),
    (WIDE.replace("61.5", '"1,250"'), "Row 2 of column 'weight'.*decimal=','"),
    (WIDE + "Total,1,1,1,1,1,1\n", "Row 4.*summary"),
    (WIDE.replace("NA", "Zoë").encode("cp1252"), "not utf-8 text.*encoding"),
    (WIDE.encode("utf-16"), "not utf-8 text"),
    (LONG.replace("lm10,7", "LM_10,7"), "'007' at time 0.*no landmark.*'LM_10'"),
    (LONG + "NA,1.25,70,lm2,0,0\n", r"'NA' at time 1.25 \(row 6\).*'lm2' twice"),
    ("subject,time,height\n1,2,3\n", "scores=.*'height'"),
    ("ID,TIME,mmse\n1,2,3\n1,3,absent\n", "Row 3 of column 'mmse' is 'absent'"),
]


@pytest.mark.parametrize(("content", "message"), MISTAKES, ids=range(len(MISTAKES)))
def test_a_mistake_is_named_with_its_file_and_place(write, content, message):
    with pytest.raises(ValueError, match=f"table.csv: .*{message}"):
        read_cohort(write(content))


def test_the_user_can_name_every_column(write):
    wide = write(with_header("Rat,Age Days,weight,a,b,c,d"))
    pairs = [["a", "b"], ["c", "d"]]
    assert_is_the_sample(
        read_cohort(wide, subject="rat", time="age_days", coordinates=pairs)
    )
    long = write(LONG.replace("landmark,x,y", "spot,u,v").encode("utf-16"))
    assert_is_the_sample(
        read_cohort(long, landmark="spot", coordinates=["u", "v"], encoding="utf-16")
    )


def test_a_column_displaced_by_the_users_choice_is_kept(write):
    table = read_cohort(write(WIDE), time="weight").table
    assert table["time"].tolist() == [61.5, 70]
    assert table["original_time"].tolist() == [0, 1.25]


def test_column_names_match_loosely_but_never_ambiguously():
    assert find_column(["Age", "age"], "age") == "age"
    with pytest.raises(ValueError, match="all match"):
        find_column(["Age", "age"], "AGE")


def test_a_covariate_that_ends_like_an_axis_is_no_coordinate(write):
    cohort = read_cohort(write(WIDE.replace("weight", "weight_z")))
    assert cohort.points.tolist() == POINTS
    assert "weight_z" in cohort.table


@given(
    values=st.lists(
        st.floats(allow_nan=False, allow_infinity=False), min_size=24, max_size=24
    ),
    order=st.permutations(range(12)),
)
def test_long_tables_keep_every_digit_in_any_row_order(tmp_path_factory, values, order):
    points = np.reshape(values, (4, 3, 2))
    keys = [["s10", "s2"], [0, 1], [9, 10, 11]]
    index = pd.MultiIndex.from_product(keys, names=["subject", "time", "landmark"])
    path = tmp_path_factory.mktemp("long") / "long.csv"
    pd.DataFrame(points.reshape(-1, 2), index, ["x", "y"]).iloc[order].to_csv(path)
    cohort = read_cohort(path)
    rows = cohort.table.sort_values(["subject", "time"]).index
    np.testing.assert_array_equal(cohort.points[rows], points)
    assert cohort.names == ("9", "10", "11")


def test_another_column_tells_repeated_measurements_apart(write):
    text = LONG.replace("0,,", "0,61.5,") + "NA,1.25,71,lm10,2,3\nNA,1.25,71,lm2,0,1\n"
    assert read_cohort(write(text)).points.tolist() == [*POINTS, [[0, 1], [2, 3]]]


def test_missing_landmarks_are_nan_on_request(write):
    path = write(LONG.replace("007,0,61.5,lm10,3,4\n", ""))
    points = read_cohort(path, allow_missing=True).points
    np.testing.assert_array_equal(points, [POINTS[1], [[1.5, -2], [np.nan, np.nan]]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LONG.replace("70,lm10", "71,lm10"), "'weight' is left out.*row 5"),
        (WIDE + "c,0,about 60,1,2,3,4\n", "'weight' is read as categories.*row 4"),
        (WIDE + "na,0,60,1,2,3,4\n", "both 'NA' and 'na' .row 4"),
    ],
    ids=["varies", "text", "case"],
)
def test_a_doubtful_cell_is_pointed_out(write, content, message):
    with pytest.warns(UserWarning, match=message):
        read_cohort(write(content))


def test_labels_that_look_the_same_are_the_same(write):
    table = read_table(write("id,time\nZo\u00eb K,0\nZoe\u0308\u00a0K,1\n"))
    assert table["subject"].tolist() == ["Zoë K", "Zoë K"]


def test_leaspy_scores_keep_their_gaps_and_leave_text_as_covariates(write):
    path = write("ID,TIME,mmse,sex,adas\ns10,70,0.1,F,NA\ns2,71,,None,0.3\n")
    cohort = read_cohort(path)
    np.testing.assert_array_equal(cohort.points, [[0.1, np.nan], [np.nan, 0.3]])
    assert cohort.names == ("mmse", "adas")
    assert cohort.table["sex"].tolist() == ["F", "None"]
    assert cohort.table["subject"].tolist() == ["s10", "s2"]
    assert read_cohort(path, scores="ADAS").table["mmse"][0] == 0.1


@pytest.mark.parametrize(
    ("dates", "date_format"),
    [
        (["2020-01-02", "2021-03-14"], None),
        (["2020-01-02T01:00+01:00", "2021-03-14T00:00Z"], None),
        (["02/01/2020", "14/03/2021"], None),
        (["1/2/2020", "3/14/2021"], None),
        (["2 Jan 2020", "14 Mar 2021"], None),
        (["20200102", "20210314"], None),
        (["020120", "140321"], "%d%m%y"),
    ],
)
def test_dates_become_calendar_years(write, dates, date_format):
    table = read_table(write("\n".join(["date", *dates])), date_format=date_format)
    assert table["date"].dt.strftime("%F").tolist() == ["2020-01-02", "2021-03-14"]
    assert table["time"][0] == pytest.approx(2020, abs=0.01)
    assert np.diff(table["time"])[0] * 365.2425 == pytest.approx(437)


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        ("02/01/2020\n04/03/2021", "Row 2.*which part is the day"),
        ("2020-01-02\n2021-02-30", "Row 3.*'2021-02-30'"),
        ("baseline\nmonth 6", "Row 2.*a number or a date"),
    ],
)
def test_a_doubtful_date_is_never_guessed(write, dates, message):
    with pytest.raises(ValueError, match=message):
        read_table(write("time\n" + dates))


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "study.xlsx"
    book.active.append(["Notes on the study"])
    page = book.create_sheet("visits")
    page.append(["ID", "Date", "mmse"])
    page.append([7, datetime.date(2020, 1, 2), 0.25])
    page["A2"].number_format = "000"
    book.save(path)
    cohort = read_cohort(path)
    assert cohort.table.loc[0, ["subject", "date"]].tolist() == [
        "007",
        pd.Timestamp("2020-01-02"),
    ]
    book.copy_worksheet(page)["C2"] = 0.5
    book.save(path)
    assert read_cohort(path, sheet="visits Copy").points.tolist() == [[0.5]]
    with pytest.raises(ValueError, match="Choose one with sheet="):
        read_cohort(path)
    with pytest.raises(ValueError, match="no sheet 'other'"):
        read_cohort(path, sheet="other")


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.xlsx", "not an xlsx"), ("a.xls", "Save it as"), ("a.vtk", "not a table")],
)
def test_a_file_of_another_kind_is_refused(write, name, message):
    with pytest.raises(ValueError, match=message):
        read_cohort(write(WIDE, name))


def test_a_table_past_the_limit_is_refused(write, monkeypatch):
    monkeypatch.setattr(texts, "MAX_TABLE_BYTES", len(WIDE) - 1)
    with pytest.raises(ValueError, match="past the limit"):
        read_cohort(write(WIDE))


@pytest.mark.parametrize(
    ("name", "scores", "n_subjects", "shape", "first"),
    [
        ("running/running.csv", None, 75, (811, 28, 3), 2381.1),
        ("r/rats.csv", None, 18, (144, 8, 2), -450),
        ("heart/heart.csv", None, 1, (25, 1572, 3), 33.99369535),
        ("slicersalt/demographics.csv", None, 1, (3, 162, 3), 8.5065),
        ("r/paquid.csv", ["MMSE", "IST"], 500, (2250, 2), 26),
        ("r/oxboys.csv", "height", 26, (234, 1), 140.5),
    ],
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_real_tables_are_read(data_dir, name, scores, n_subjects, shape, first):
    cohort = read_cohort(data_dir / name, scores=scores)
    assert cohort.table["subject"].nunique() == n_subjects
    assert cohort.points.shape == shape
    assert cohort.points.flat[0] == pytest.approx(first)
