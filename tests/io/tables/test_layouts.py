"""Each column ends up as what it is: a score, a coordinate, a time or a covariate."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geomstats_hgpm.io import read_cohort, read_table, write_mesh

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SUBJECTS, TIMES = np.repeat(np.arange(6), 3), np.tile([0, 1.5, 2], 6)
SCORES = pd.DataFrame({"id": SUBJECTS, "time": TIMES, "MMSE": 30 - np.arange(18) % 7})


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Age at scan (years)", np.round(60 + SUBJECTS + TIMES)),
        ("visit_no", np.tile([1, 2, 3], 6)),
        ("Alter", 60.1 + SUBJECTS + TIMES),
        ("sex", SUBJECTS % 2),
    ],
)
def test_ages_and_constants_are_not_taken_for_scores(name, values):
    table = SCORES.assign(**{name: values})
    with pytest.warns(UserWarning, match="scores are taken to be 'MMSE' .'"):
        cohort = read_cohort(table)
    assert cohort.names == ("MMSE",)
    assert cohort.table[name].tolist() == list(values)
    assert read_cohort(table, scores=[name]).names == (name,)


def test_leaspys_events_are_no_scores_and_a_score_may_mention_days():
    table = SCORES.assign(EVENT_TIME=5.0 + SUBJECTS, EVENT_BOOL=1, sick_days=range(18))
    cohort = read_cohort(table)
    assert cohort.names == ("MMSE", "sick_days")
    assert list(cohort.table) == ["subject", "time", "EVENT_TIME", "EVENT_BOOL"]


def test_morphoj_columns_are_landmarks_of_a_dimension_that_is_never_guessed():
    raw = {f"RawCoord{n}": n for n in range(1, 13)}
    table = pd.DataFrame([{"Id": "a", "time": 0, "ProcCoord1": 0.1, **raw}])
    with pytest.raises(ValueError, match="dim=2 or dim=3"):
        read_cohort(table)
    cohort = read_cohort(table, dim=3)
    np.testing.assert_array_equal(cohort.points[0], np.arange(1, 13).reshape(4, 3))
    assert list(cohort.table) == ["subject", "time"]
    assert read_cohort(table.iloc[:, :-2]).points.shape == (1, 5, 2)
    with pytest.raises(ValueError, match="column is missing"):
        read_cohort(table.drop(columns=["RawCoord3", "RawCoord4"]))


@pytest.mark.parametrize(
    ("dates", "clocks"),
    [
        (["2020-01-02", "2020-03-14"], ["14:30", "09:05:00"]),
        (["1/2/2020", "3/14/2020"], ["2:30 PM", "9:05 am"]),
    ],
)
def test_a_clock_joins_its_date(dates, clocks):
    table = read_table(pd.DataFrame({"id": 1, "Exam date": dates, "time": clocks}))
    assert table["date"].astype(str).tolist() == [
        "2020-01-02 14:30:00",
        "2020-03-14 09:05:00",
    ]


@pytest.mark.parametrize(
    "clocks", [[1430, 905, 1100], [905, 1100, 1430], [14.3, 9.05, 11], [9, 9, 9]]
)
def test_a_clock_written_as_a_number_is_not_the_time(clocks):
    dates = ["2020-01-02", "2020-03-14", "2020-09-01"]
    table = pd.DataFrame({"id": 1, "date": dates, "time": clocks, "A": [1, 2, 3]})
    with pytest.raises(ValueError, match=r"time of day.*time='date'"):
        read_cohort(table)
    assert read_cohort(table, time="time").table["time"].tolist() == clocks
    for times in ([1, 2, 3], [70, 70, 71], [700, 772, 943]):
        assert read_cohort(table.assign(time=times)).table["time"].tolist() == times


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("age_1,mmse_1,age_2,mmse_2,age_10,mmse_10", {}),
        ("Age1,MMSE1,age2,mmse2,age3,mmse3", {}),
        ("age_bl,mmse_bl,age_m06,mmse_m06,age_m12,mmse_m12", {"scores": "mmse"}),
        ("v1_when,v1_mmse,v2_when,v2_mmse,v3_when,v3_mmse", {"time": "when"}),
    ],
)
def test_columns_by_visit_become_rows(write, header, options):
    text = f"subject,apoe4,{header}\na,1,70,29,71,,73,25\nb,0,80,20,,,82.5,18\n"
    cohort = read_cohort(write(text), **options)
    assert cohort.table.to_dict("list") == {
        "subject": list("aaabb"),
        "time": [70, 71, 73, 80, 82.5],
        "apoe4": [1, 1, 1, 0, 0],
    }
    np.testing.assert_array_equal(cohort.points[:, 0], [29, np.nan, 25, 20, 18])


@pytest.mark.parametrize(
    ("header", "stem", "unit"),
    [("A_bl,A_m06,A_m12", "A", "months"), ("week 0,week 6,week 12", "week", "weeks")],
)
def test_the_numbers_of_the_visits_are_times_on_request(write, header, stem, unit):
    path = write(f"id,{header}\n1,30,28,27\n")
    with pytest.raises(ValueError, match=f"could be visits.*scores='{stem}'"):
        read_cohort(path)
    cohort = read_cohort(path, scores=stem)
    assert (cohort.table["time"].tolist(), cohort.time_unit) == ([0, 6, 12], unit)
    assert cohort.points[:, 0].tolist() == [30, 28, 27]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("id,age_1,age_2,A_1,A_2\n1,70,71,3,4", {"time": "age_1"}, "time='age'"),
        ("id,age_1,age_2,A_1,A_2\n1,70,,3,4", {}, "Row 2 of column 'age' is empty"),
        ("id,age_1,age_2,A_1,A_3\n1,70,71,3,4", {}, "'A_3' is of a visit that has no"),
        ("id,age_1,age_2,A,A_1,A_2\n1,70,71,2,3,4", {}, "'A' stands beside 'A_1'"),
        ("id,A_1,A_2\n1,3,4\nMean,3,4", {"scores": "A"}, "Row 3 .* summary"),
        ("id,day1,day2,q1,q2,x1,y1\n1,1,2,3,4,5,6", {}, "only one 'x1'"),
        ("id,A_1,A_01,A_2\n1,3,4,5", {"scores": "A"}, "counted in different ways"),
        ("id,A_w2,A_m6\n1,3,4", {"scores": "A"}, "counted in different ways"),
        ("id,A_1,A_2\n1,3,4\n2,,", {"scores": "A"}, "Row 3 has no visit"),
    ],
)
def test_no_visit_is_lost_among_columns(write, text, options, message):
    with pytest.raises(ValueError, match=message):
        read_cohort(write(text), **options)


REDCAP = pd.DataFrame(
    [
        ["1", None, "F", None, None],
        ["1", 70, None, 5, 27],
        ["1", 71, None, None, None],
        ["2", 60, "M", None, 25],
        ["2", 62, "NA", 10, 24],
    ],
    columns=["record_id", "time", "sex", "dose", "moca"],
)


@given(order=st.permutations(range(5)))
def test_only_covariates_of_the_first_visit_are_repeated(order):
    cohort = read_cohort(REDCAP.iloc[order], scores="moca")
    table = cohort.table.assign(moca=cohort.points[:, 0]).sort_values(
        ["subject", "time"]
    )
    assert table["sex"].tolist() == list("FFMM")
    np.testing.assert_array_equal(table["dose"], [5, np.nan, np.nan, 10])
    np.testing.assert_array_equal(table["moca"], [27, np.nan, 25, 24])


def test_an_event_of_a_few_and_the_mark_of_a_repeat_are_not_repeated(write):
    table = SCORES.assign(fell=["yes", *[None] * 17])
    assert read_cohort(table).table["fell"].count() == 1
    text = "id,time,landmark,x,y,note\n1,0,a,1,2,first try\n1,0,a,3,4,\n"
    assert read_cohort(write(text)).points.tolist() == [[[1, 2]], [[3, 4]]]


def test_a_visit_of_nothing_but_codes_did_not_take_place(write):
    path = write("id,age_1,age_2,A_1,A_2\n1,70,71,4,5\n2,60,-9,4,-9\n")
    assert read_cohort(path, missing=-9).table["time"].tolist() == [70, 71, 60]


def test_the_names_of_exports_beside_scores_are_no_shape_files():
    table = SCORES.assign(export="a.csv")[["export", *SCORES]]
    assert read_cohort(table).names == ("MMSE",)


def test_a_row_without_a_time_goes_only_if_it_holds_no_score():
    assert len(read_cohort(REDCAP, scores="moca", where={"sex": "F"}).table) == 2
    with pytest.raises(ValueError, match="Row 1 of column 'time' is empty"):
        read_cohort(REDCAP.fillna({"moca": 20}), scores="moca")
    with pytest.warns(UserWarning, match="Subject '1' has no visit"):
        read_cohort(REDCAP.drop([1, 2]), scores="moca")


def test_a_second_table_is_joined_by_subject_or_by_visit(write):
    people = write(
        "Patient;weight (kg)\n" + "".join(f"{n};6{n},5\n" for n in range(7)[::-1])
    )
    cohort = read_cohort(SCORES, covariate_table=people)
    assert (cohort.names, cohort.units) == (("MMSE",), {"weight (kg)": "kg"})
    np.testing.assert_array_equal(cohort.table["weight (kg)"], 60.5 + SUBJECTS)
    doses = SCORES[["id", "time"]].assign(dose=range(18))[::-1]
    assert read_table(SCORES, covariate_table=doses)["dose"].tolist() == list(range(18))
    with pytest.warns(UserWarning, match="no row for some visits of subject '5'"):
        read_cohort(SCORES, covariate_table=doses[1:])


def test_the_second_table_may_be_a_sheet(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "study.xlsx") as book:
        pd.DataFrame({"id": range(6), "arm": list("abcdef")}).to_excel(
            book, sheet_name="people"
        )
        SCORES.to_excel(book, sheet_name="visits", index=False)
    table = read_cohort(path, covariate_table="people").table
    assert "".join(table["arm"][::3]) == "abcdef"


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"id": ["00", "01"], "arm": 1}, "no row for subject '0'.*It has '00'"),
        ({"id": [0, 0], "arm": [1, 2]}, "Row 2 .* one row for each subject"),
        ({"id": range(6), "MMSE": 30}, "Row 2 of column 'MMSE'.*another value"),
        ({"who": [0], "arm": 1}, "No column is named 'subject'"),
    ],
)
def test_a_second_table_that_does_not_fit_is_refused(second, message):
    with pytest.raises(ValueError, match=message):
        read_cohort(SCORES, covariate_table=pd.DataFrame(second))


def test_slicersalts_columns_are_taken_by_position_where_the_cells_agree(
    write, tmp_path
):
    write_mesh(tmp_path / "a.vtk", np.eye(3))
    rows = "\na.vtk,007,0,3\na.vtk,007,2,4\n"
    with pytest.warns(UserWarning, match="'Tier' is taken as the subject and 'Zeit'"):
        table = read_cohort(write("Datei,Tier,Zeit,VAS" + rows)).table
    assert table[["subject", "time"]].to_numpy().tolist() == [["007", 0], ["007", 2]]
    named = read_cohort(write("Input Shape,Subject Index,time variable,VAS" + rows))
    assert named.table["time"].tolist() == [0, 2]
    for text in (
        "file,id,weight,age" + rows,
        "file,id,sex,n" + rows.replace(",2,", ",0,"),
    ):
        with pytest.raises(ValueError, match="No column is named 'time'"):
            read_cohort(write(text))
    with pytest.raises(ValueError, match="no header"):
        read_cohort(write(rows.strip() + rows))


@pytest.mark.parametrize(
    ("time", "unit"),
    [
        ("age (years)", "years"),
        ("Age [mo]", "months"),
        ("AgeDays", "days"),
        ("t (scan)", None),
    ],
)
def test_units_come_from_the_headers(time, unit):
    table = pd.DataFrame(
        {"id": [1], time: 2, "V (mm³)": 3, "A (0-30)": 4, "B (left)": 5}
    )
    cohort = read_cohort(table, time=time)
    assert (cohort.time_unit, cohort.units) == (unit, {"V (mm³)": "mm³"})
    assert read_cohort(table, time=time, time_unit="moults").time_unit == "moults"


def test_dates_are_in_years_and_coordinates_in_one_unit(write):
    text = "id,date,x1 (mm),y1 (mm)\n1,2020-01-02,3,4\n"
    cohort = read_cohort(write(text))
    assert (cohort.time_unit, cohort.length_unit) == ("years", "mm")
    with pytest.raises(ValueError, match="Dates become years"):
        read_cohort(write(text), time_unit="days")
    with pytest.raises(ValueError, match="differ in unit"):
        read_cohort(write(text.replace("y1 (mm)", "y1 (cm)")))


@pytest.mark.parametrize(
    "text",
    [
        "id,time,ear_x,ear_y,eye_x,eye_y,jaw_x,jaw_y\n1,0,1,2,,,5,6\n1,1,7,8,9,9,3,4\n",
        "id,time,landmark,x,y\n1,0,ear,1,2\n1,0,jaw,5,6\n1,1,ear,7,8\n1,1,eye,,\n1,1,jaw,3,4",
    ],
)
def test_a_landmark_that_is_left_out_may_be_missing(write, text):
    for leave_out in (["Eye"], [2]):
        cohort = read_cohort(write(text), leave_out=leave_out)
        assert cohort.points.tolist() == [[[1, 2], [5, 6]], [[7, 8], [3, 4]]]
        assert (cohort.names, list(cohort.table)) == (
            ("ear", "jaw"),
            ["subject", "time"],
        )
    with pytest.raises(ValueError, match="'nose', which is not one of the 3"):
        read_cohort(write(text), leave_out=["nose"])
