"""Exports as platforms write them, with made-up students, and the shares that each one means."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

from unlearnkit import cd
from unlearnkit._core.text import decode
from unlearnkit.cd.reading import files

HERE = Path(__file__).parent / "exports"
K, _ = "r-write-csv-q.csv", np.nan
ANN, BO, CY = "ann@x.test", "bo@x.test", "cy@x.test"
pytestmark = pytest.mark.filterwarnings("ignore::unlearnkit.cd.ReadingWarning")


def shares(exam):
    table = exam.to_frame().pivot(index="student", columns="item", values="score")
    table = table.reindex(index=exam.students, columns=exam.items)
    return {student: row.tolist() for student, row in table.iterrows()}


def assert_shares(exam, expected):
    assert set(exam.students) == set(expected)
    for student, row in shares(exam).items():
        np.testing.assert_allclose(row, expected[student], err_msg=student)


def stored(name, q_matrix=None, **options):
    own = HERE / (q_matrix or f"{name.split('.')[0]}-q.csv")
    return cd.read(HERE / name, own if own.exists() else None, **options)


@pytest.fixture
def read(tmp_path):
    def read(responses, items=("Q1", "Q2"), **options):
        (tmp_path / "answers.csv").write_text(responses, "utf-8")
        if isinstance(items, str):
            items = pd.read_csv(io.StringIO(items), dtype=str, keep_default_na=False)
        elif items:
            items = pd.DataFrame({"item": items, "skill": "A"})
        return cd.read(tmp_path / "answers.csv", items, **options)

    return read


GIVEN = [
    (("moodle.csv",), {}, {ANN: [1, 1], BO: [1, 1], CY: [0, _]}),
    (("moodle-lees.csv", "moodle-q.csv"), {}, {ANN: [1, 1], BO: [0, 0], CY: [0, 1]}),
    (("moodle-scaled.csv",), {}, {ANN: [1] * 25, CY: [0, 1] * 12 + [0]}),
    (("canvas.csv",), {}, {"007": [0.9, 1], "008": [0.2, _]}),
    (("canvas-analysis.csv",), {}, {"007": [1, 1], "008": [0, 0]}),
    (("google.csv",), {}, {ANN: [1, 1], CY: [0, 0]}),
    (("gradescope.csv",), {}, {"007": [1, 2 / 3], "008": [0.5, 0], "009": [_, _]}),
    (("msforms.xlsx",), {"duplicates": "first"}, {ANN: [0, 1], CY: [0, 0]}),
    (("r-write-table.tsv", K), {}, {"ana": [1, 0], "bo": [0, 1], "cy": [1, 1]}),
    (("missing-code.csv", K), {"missing": 99, "max_score": 100}, {"ana": [0.4, _], "bo": [_, 0.7]}),
    (("percent.xlsx", K), {"max_score": 10}, {"ana": [1, 0.5], "bo": [0.8, 0]}),
    (("gbk.csv",), {"encoding": "gbk"}, {"林小雨": [1, 0], "周大海": [0, 1]}),
    (("row-numbers.csv", K), {}, {"ana": [1, 0], "bo": [1, 1]}),
    (("summary-rows.csv", K), {}, {"ana": [1, 0], "bo": [0, 0]}),
    (("datashop.txt",), {}, {"v1": [1, 0, _], "v2": [_, _, 1]}),
    (
        ("look-alike-ids.csv", K),
        {},
        {"007": [1, _], "7.0": [_, 0], "Ana Lopez": [1, 0], "دانا": [1, 0]},
    ),
]


@pytest.mark.parametrize(("names", "options", "expected"), GIVEN, ids=[g[0][0] for g in GIVEN])
def test_each_export_gives_its_shares(names, options, expected):
    assert_shares(stored(*names, **options), expected)


@pytest.mark.parametrize(
    ("names", "note"),
    [
        (("no-ids.csv",), "numbered by row"),
        (("plain.csv", "positional-q.csv"), "matched by position to 'K1', 'K2'"),
        (
            ("gbk.csv",),
            "was read as cp1252. If its names look wrong, give the right encoding, as in encoding=",
        ),
        (("look-alike-ids.csv", K), "1 ids differ from another only in case, typography or zeros"),
        (("summary-rows.csv", K), r"skipped: 4, 5 \('Avg', 'Class mean'\)"),
        (("moodle.csv",), "skipped: 'Last name', 'First name', 'Status'"),
    ],
)
def test_what_was_assumed_is_said(names, note):
    with pytest.warns(cd.ReadingWarning, match=note):
        stored(*names)


@pytest.mark.parametrize(
    ("names", "skills", "needs"),
    [
        (("plain.csv", K), ("ratio", "area"), [[1, 0], [0, 1]]),
        (("plain.csv", "positional-q.csv"), ("ratio", "area"), [[1, 0], [1, 1]]),
        (
            ("plain.csv", "skill-called-knowledge-q.csv"),
            ("Knowledge", "Application", "Reasoning"),
            [[1, 0, 0], [0, 1, 1]],
        ),
        (("datashop.txt",), ("Halve", "Round"), [[1, 1], [1, 0], [0, 1]]),
    ],
)
def test_each_q_matrix_gives_its_skills(names, skills, needs):
    exam = stored(*names)
    assert (exam.skills, exam.q_matrix.tolist()) == (skills, needs)


@pytest.mark.parametrize("name", ["moodle", "canvas", "google", "gradescope"])
def test_the_order_of_the_columns_does_not_matter(read, name):
    table = pd.read_csv(HERE / f"{name}.csv", dtype=str).iloc[:, ::-1]
    assert_shares(cd.read(table, HERE / f"{name}-q.csv"), shares(stored(f"{name}.csv")))


def test_what_was_understood_is_counted_rightly(read):
    assert stored("canvas.csv").understood == (
        "2 students, told apart by the column 'SIS User ID'.",
        "2 items and 2 skills.",
        "3 answers, and 1 unanswered.",
        "The maximum scores are 5, 10. A share of 50% or more counts as right, as 67% are.",
    )
    exam = read("id,Q1,Q2\na,,ill\nb,1,\nc,0,1", missing="ill")
    assert "3 answers, and 3 unanswered." in exam.understood
    assert "3 scores are empty or missing" in exam.notes[0]


def test_scores_are_never_ids_whatever_the_rule_for_duplicates():
    for rule in (None, "last"):
        exam = stored("no-ids.csv", duplicates=rule)
        assert shares(exam)["3"] == [1, 1, 0]
        assert len(exam.students) == 6


MAXIMA = [
    "{} /{}",
    "{}/{}.00",
    "{} ({} pts)",
    "{} [{} marks]",
    "{} (out of {})",
    "{} (max. {})",
    "{} [Total Pts: {} Score] |2730988",
    "{} Points Grade <Numeric MaxPoints:{} Weight:10>",
]


@pytest.mark.parametrize("whole", [True, False], ids=["with", "without"])
@pytest.mark.parametrize("form", MAXIMA)
def test_a_heading_states_its_maximum_and_the_q_matrix_may_leave_that_out(read, form, whole):
    headings = [form.format("Q1", 4), form.format("Q2", 10)]
    exam = read(f"id,{','.join(headings)}\na,1,1\nb,4,0", headings if whole else ("Q1", "Q2"))
    assert_shares(exam, {"a": [0.25, 0.1], "b": [1, 0]})


def test_a_question_that_ends_in_a_fraction_states_no_maximum(read):
    items = ("Halve 6 / 8", "Simplify 6/8", "What is 3 out of 5")
    assert_shares(read(f"id,{','.join(items)}\na,1,1,1", items), {"a": [1, 1, 1]})
    assert_shares(read("id,Q1/4,Q2 out of 5\na,1,1"), {"a": [0.25, 0.2]})


BLACKBOARD = (
    "Username,Last Name,First Name,"
    + ",".join(
        f"Question ID {n},Question {n},Answer {n},Possible Points {n},Auto Score {n},Manual Score "
        f"{n}"
        for n in (1, 2)
    )
    + "\na,Lee,Ann,Question ID 1,Add,4,2,2,,Question ID 2,Prove,So,5,,4\nb,Lee,Bo,Question ID 1,"
)
RELATIVES = {
    "Blackboard, a test": (BLACKBOARD + "Add,5,2,0,1,Question ID 2,Prove,No,5,0,", ("1", "2")),
    "Blackboard, shuffled": (
        BLACKBOARD + "Prove,No,5,0,,Question ID 2,Add,5,2,1,",
        ("Add", "Prove"),
    ),
    "Blackboard, by question": (
        "Username,Last Name,Question ID,Question,Answer,Possible Points,Auto Score,Manual Score\n"
        "a,Lee,Question ID 1,Add,4,2,2,\na,Lee,Question ID 2,Prove,So,5,,4\n"
        "b,Lee,Question ID 1,Add,5,2,0,1\nb,Lee,Question ID 2,Prove,No,5,0,",
        ("Add", "Prove"),
    ),
    "Blackboard, the grade centre": (
        "Last Name,First Name,Username,Student ID,Last Access,Availability,Total [Total Pts: up to "
        "7 Score] |1,Q1 [Total Pts: 2 Score] |2,Q2 [Total Pts: 5 Score] |3\n"
        "Lee,Ann,a,,2026-05-01,Yes,6,2,4\nLee,Bo,b,,2026-05-01,Yes,1,1,0\n"
        "Ng_PreviewUser,Di,d_previewuser,,,Yes,,Needs Grading,",
        ("Q1", "Q2"),
    ),
    "ZipGrade": (
        "QuizName,FirstName,LastName,StudentID,CustomID,Earned Points,Possible Points,"
        "PercentCorrect,Key Version,Stu1,PriKey1,Points1,Mark1,Stu2,PriKey2,Points2,Mark2\n"
        "T,Ann,Lee,a,,6,7,86,,B,B,2,C,A,AC,4,P\nT,Bo,Lee,b,,1,7,14,,C,B,1,P,D,AC,0,X",
        "item,skill,max\nQ1,A,2\nQ2,A,5",
    ),
    "Moodle in German": (
        "Nachname;Vorname;E-Mail-Adresse;Status;Bewertung/7,00;F 1 /2,00;F 2 /5,00\n"
        "Lee;Ann;a;Beendet;6,00;2,00;4,00\nLee;Bo;b;Beendet;1,00;1,00;0,00\n"
        "Gesamtdurchschnitt;;;;3,50;1,50;2,00",
        ("F 1", "F 2"),
    ),
    "Canvas, by a short name": (
        "name,id,Q1,2.0,17: Q2,5.0,score\nAnn,a,x,2,7,4,6\nAnn,b,y,1,9,0,1",
        ("Q1", "Q2"),
    ),
    "A researcher's": (
        ",user,Q1_answer,Q1_score,Q1_max,Q2_score,Q2_max\n0,a,7,2,2,4,5\n1,b,8,1,2,0,5",
        ("Q1", "Q2"),
    ),
    "Fractions": ("id,Q1,Q2\na,2/2,4 / 5\nb,1 / 2,0/5\nMax,2/2,1\nMean,1,0.4", ("Q1", "Q2")),
}


@pytest.mark.parametrize("name", RELATIVES)
def test_their_relatives(read, name):
    assert_shares(read(*RELATIVES[name]), {"a": [1, 0.8], "b": [0.5, 0]})


KEY = "question_id,bundle_id,correct_answer,part,tags\nq1,b1,b,1,1;2\nq2,b2,a,5,-1"


@pytest.mark.parametrize(
    ("responses", "q_matrix"),
    [
        ("user_id,question_id,user_answer\na,q1,b\na,q2,c\nb,q1,B\nb,q2,", KEY),
        ("id,q1,q2\na,b,c\nb,B,", KEY),
        ("id,q1,q2\nAnswer key,b,a\na,b,c\nb,B,", ("q1", "q2")),
        ("id,Stu1,PriKey1,Stu2,PriKey2\na,b,B,c,A\nb,B,B,,A", ("q1", "q2")),
        ("user_id,content_id,answered_correctly\na,q1,1\na,q2,0\nb,q1,1\nb,film,-1", KEY),
    ],
)
def test_answers_are_marked_by_their_key(read, responses, q_matrix):
    assert_shares(read(responses, q_matrix, missing=-1), {"a": [1, 0], "b": [1, _]})


def test_ednet_is_a_folder_with_a_file_for_each_student(tmp_path):
    (tmp_path / "KT1").mkdir()
    for name, rows in {"u1": "9,1,q1,b,5\n9,2,q2,c,5", "u2": "9,1,q2,a,5"}.items():
        header = "timestamp,solving_id,question_id,user_answer,elapsed_time"
        (tmp_path / "KT1" / f"{name}.csv").write_text(f"{header}\n{rows}\n")
    (tmp_path / "questions.csv").write_text(KEY)
    exam = cd.read(tmp_path / "KT1", tmp_path / "questions.csv")
    assert_shares(exam, {"u1": [1, 0], "u2": [_, 1]})
    assert exam.skills == ("1", "2", "(no skill)")
    (tmp_path / "KT1" / "z.csv").write_text(KEY)
    with pytest.raises(ValueError, match="Name the file of responses in it"):
        cd.read(tmp_path / "KT1")


def test_the_steps_of_a_problem_are_items(read):
    rows = "Anon Student Id,Problem Name,Step Name,First Attempt,KC (Default)\n"
    exam = read(f"{rows}a,P,x,correct,A\na,P,y,hint,A~~B", None)
    assert (exam.items, exam.score.tolist()) == (("P: x", "P: y"), [1, 0])


@pytest.mark.parametrize(
    ("responses", "students"),
    [
        ("Last name,First name,Q1\nLee,Ann,1\nLee,Bo,0", {"Ann Lee", "Bo Lee"}),
        ("ID,Email,Name,Q1\n1,anonymous,,1\n2,anonymous,,0", {"1", "2"}),
        ("Student,ID,Q1\nAnn,31,1\nAnn,57,1", {"31", "57"}),
        ("name,email,item,score\nAnn,a,Q1,1\nAnn,b,Q1,1\nAnn,b,Q2,0", {"a", "b"}),
        ("name,Q1\nAnn,1\nMin,0\nMax,1", {"Ann", "Min", "Max"}),
        ("Surname,Email,Q1\nSum,a,1\nMean,b,0", {"a", "b"}),
        (
            '"student" "item" "score"\n"1" "a" "Q1" 1\n"2" "b" "Q1" NA'.replace(" ", "\t"),
            {"a", "b"},
        ),
    ],
)
def test_who_is_a_student(read, responses, students):
    assert set(read(responses).students) == students


@pytest.mark.parametrize(
    ("responses", "options", "message"),
    [
        ("Class,Q1\n7A,1\n7A,0\n7B,1\n7B,0", {}, "student=, from 'Class'"),
        ("Class,Q1\n7A,1\n7A,0\n7B,1\n7B,0", {"duplicates": "last"}, "no heading that is known"),
        ("name,born,Q1\nAnn,May,1\nAnn,June,0", {}, "also differ in 'born'.*student=.*Only if"),
        ("id,Q1,Q2,Q3\na,1,0,1", {}, "the item 'Q3' is missing"),
        ("id,Q1,Q1 [Score],Why?,Why? [Score]\na,x,1,y,1 / 1", {}, "the item 'Why.' is missing"),
        ("id,Q1 (17),Q1 (18)\na,1,0", {}, "all fit one item"),
        ("id,Q1,1.0,Why,1.0\na,x,1,y,0", {}, "the item 'Why' is missing"),
        ("id,Q1\na,B", {}, "If it is the student's own answer"),
        (RELATIVES["Blackboard, shuffled"][0], {}, "had different questions"),
        ("id,Q1\na,1", {"encoding": "chinese?!x"}, "Unknown encoding"),
    ],
)
def test_doubt_is_an_error_with_its_cause(read, responses, options, message):
    with pytest.raises(ValueError, match=message):
        read(responses, **options)


def test_a_second_submission_asks_for_a_rule():
    with pytest.raises(ValueError, match="duplicates="):
        stored("msforms.xlsx")


def test_yes_and_no_under_a_question_are_doubted(read):
    with pytest.warns(cd.ReadingWarning, match="students' own answers"):
        read("id,Is 9 prime?\na,No", ["Is 9 prime?"])


@pytest.mark.parametrize("code", [99, 99.0, "99", "99,0", ["x", 99]])
def test_a_missing_code_holds_in_any_spelling_and_is_no_students_id(read, code):
    exam = read("id;Q1;Q2\n99;99;1\n7;99,00;0\n8;1;99.0", missing=code)
    assert_shares(exam, {"99": [_, 1], "7": [_, 0], "8": [1, _]})


@pytest.mark.parametrize("title", ["Autumn", "Course:,Maths"])
def test_a_title_may_have_thirty_rows(read, title):
    table = "id,Q1,Q2\na,1,0\nb,0,1"
    assert read(f"{title}\n" * 30 + table).students == ("a", "b")
    with pytest.raises(ValueError, match="limit for a title above it is 30 rows"):
        read(f"{title}\n" * 31 + table)


def test_too_many_cells_are_refused_before_one_is_parsed(read, monkeypatch):
    monkeypatch.setattr(files, "CELLS", 100)
    monkeypatch.setattr(files.csv, "reader", None)
    with pytest.raises(ValueError, match="has 153 cells, and the limit is 100"):
        read("id,Q1,Q2\n" + "a,1,0\n" * 50)


@pytest.mark.parametrize("value", [None, " ", "oops"])
def test_a_far_cell_of_a_workbook_takes_no_room(tmp_path, monkeypatch, value):
    monkeypatch.setattr(files, "CELLS", 5000)  # the rows out to XFD would have 5 million
    book = openpyxl.Workbook()
    for row in [["id", "K1"], *([f"s{n}", 1] for n in range(300))]:
        book.active.append(row)
    book.active["XFD7"], book.active["XFD7"].number_format = value, "0.0"
    book.save(tmp_path / "far.xlsx")
    if value == "oops":
        with pytest.raises(ValueError, match="row 7: A cell has no header above it: 'oops'"):
            cd.read(tmp_path / "far.xlsx", HERE / K)
    else:
        assert len(cd.read(tmp_path / "far.xlsx", HERE / K)) == 300


def test_a_model_that_was_saved_with_doubled_spaces_still_knows_its_items(read):
    exam = cd.Exam.from_matrix("old", [[1], [0]], [[1]])
    model = cd.train(
        replace(exam, students=("A  B", "C"), items=("Q  1",)), settings=cd.Settings(epochs=1)
    )
    again = read("id,Q  1\nA  B,1\nC,0", ["Q  1"])
    assert again.students == ("A B", "C")
    assert model.predict_answers(again).tolist() == model.predict(["A  B", "C"], "Q  1").tolist()


THREE = "three-q.csv"
MARTA, WREN, ELI = (f"{name}@example.org" for name in ("marta", "wren", "eli"))
MORE = [
    (("na-footer.csv", THREE), {}, {MARTA: [1, 0, 1], ELI: [0, 0, 1], WREN: [1, 1, 1]}),
    (("newest-first.csv",), {"duplicates": "last"}, {"8801": [1, 1], "8802": [1, 0]}),
    (("newest-first.csv",), {"duplicates": "first"}, {"8801": [0, 0], "8802": [1, 0]}),
    (("split-names.csv", THREE), {}, {"007": [0.9, 1, 0], "008": [0.2, 0, 1]}),
    (("earnedpt.csv", THREE), {}, {"8801": [1, 0, 1], "8802": [0, 1, 0.5]}),
    (("earned-possible.csv",), {}, {"41": [1, 0.5], "57": [0, 1]}),  # the cube, then the kite
    (("downloaded-column.csv", THREE), {}, {MARTA: [1, 0, 1], WREN: [0, 1, 1]}),
    (("beyond-the-range.csv", THREE), {"clip": True}, {"marta": [1, 1, 0], "wren": [0.4, 0, 1]}),
    (("bare-log.csv", "bare-q.csv"), {}, {"0": [1, _, 0], "1": [0, 1, 1]}),
    (("nan.csv", THREE), {}, {"marta": [1, _, 0], "eli": [0, 1, _]}),
]


@pytest.mark.parametrize(("names", "options", "expected"), MORE, ids=[g[0][0] for g in MORE])
def test_each_awkward_export_gives_its_shares(names, options, expected):
    assert_shares(stored(*names, **options), expected)


def test_extra_credit_is_refused_with_the_option_that_allows_it():
    with pytest.raises(ValueError, match="clip=True"):
        stored("beyond-the-range.csv", THREE)


def test_marks_by_a_key_must_agree_with_the_stated_total(read):
    with pytest.raises(ValueError, match=r"row 2, column 'Grade/3.00'.*accepted others too"):
        stored("responses-report.csv", THREE)
    report = (HERE / "responses-report.csv").read_text()
    items = ("Q1", "Q2", "Q3")
    assert_shares(read(report.replace("3.142", "3.14"), items), {MARTA: [1] * 3, WREN: [1, 1, 0]})
    weighted = report.replace("/3.00", "/10").replace("3.00,", "10,").replace("2.00,", "7.5,")
    assert len(read(weighted.replace("3.142", "3.14"), items)) == 6
    with pytest.raises(ValueError, match="accepted others too"):
        read(weighted, items)


def test_a_q_matrix_with_no_header_counts_its_rows_as_the_log_does(read, tmp_path):
    bare = HERE / "bare-q.csv"
    assert stored("bare-log.csv", "bare-q.csv").q_matrix.tolist() == [
        [1, 0, 0],
        [0, 1, 0],
        [0, 1, 1],
    ]
    log = pd.DataFrame({"student": "a", "item": [1, 3], "score": 1})
    assert cd.read(log, bare).items == ("1", "2", "3")
    with pytest.raises(ValueError, match="count from 0 or from 1"):
        cd.read(log.assign(item=[1, 2]), bare)
    book = pd.DataFrame({"student": ["a"], "X": 1, "Y": 0, "Z": 1})
    assert cd.read(book, bare).q_matrix[2].tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    "last", ["Total,,2", ",Total,2", ",,2", "Grand total,NA,2\nAverage,All,0.67", "TOTAL,TOTAL,2"]
)
def test_a_logs_totals_are_no_answers(read, last):
    exam = read(f"student,item,score\na,Q1,1\na,Q2,0\nSum,Q1,1\n{last}")
    assert_shares(exam, {"a": [1, 0], "Sum": [1, _]})


@pytest.mark.parametrize(
    ("heading", "earlier", "later"),
    [
        ("Attempt", "2", "10"),
        ("submitted", "2026-05-02 09:10:00 UTC", "2026-05-11 08:00:00 UTC"),
        ("Completed", "30 April 2026 9:40 AM", "2 May 2026 1:05 PM"),
        ("Timestamp", "28/04/2026 10:00", "03/05/2026 09:00"),
        ("Date", "4/28/2026", "5/3/2026"),
        ("timestamp", "999999999", "1777000000"),
    ],
)
@pytest.mark.parametrize(
    "layout", ["student,{},Q1\na,{},1\na,{},0", "student,{},item,score\na,{},Q1,1\na,{},Q1,0"]
)
def test_a_column_of_attempts_or_times_says_which_came_last(read, layout, heading, earlier, later):
    table = layout.format(heading, later, earlier)
    assert read(table, duplicates="last").score.tolist() == [1]
    assert read(table, duplicates="first").score.tolist() == [0]


def test_dates_that_could_be_in_either_order_are_refused(read):
    with pytest.raises(ValueError, match="day or the month"):
        read("student,Date,Q1\na,01/02/2026,1\na,02/01/2026,0", duplicates="last")


@given(st.text('a1 ,"\n\r', max_size=30))
@settings(max_examples=300)
def test_the_quick_reader_agrees_with_the_csv_module(body):
    path, text = Path("x"), decode("x", f"h,i\na,1\n{body}".encode())
    if quick := files._from_plain_csv(path, text):
        slow = files.from_rows("x", files._text_rows(path, text))
        assert quick.texts[quick.cells].tolist() == slow.texts[slow.cells].tolist()
        assert quick.rows.tolist() == slow.rows.tolist()


def test_a_footer_under_a_row_of_maxima_is_no_student(read):
    text = (HERE / "split-names.csv").read_text() + "Exportiert am Montag\n"
    assert_shares(read(text, ("Q1", "Q2", "Q3")), {"007": [0.9, 1, 0], "008": [0.2, 0, 1]})
