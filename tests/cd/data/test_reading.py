"""One small exam in each format, the same again with random ids and spellings, and bad files."""

import csv
import io
import json
import unicodedata
import warnings
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from unlearnkit import cd
from unlearnkit.cd.reading import files

ANSWERS = [("007", "q2", 1.0), ("007", "q10", 0.5), ("NA", "q2", 0.0), ("Zoë", "q10", 1.0)]
NEEDS = {"q2": ["4"], "q10": ["4", "7"]}
LONG = "student,item,score\nZoë,q10,1\n007,q10,0.5\nNA,q2,0\n007,q2,1\n"
WIDE = "Name,q10,q2\nZoë,1,\nNA,,0\n007,0.5,1\n"
Q = "item,4,7\nq10,1,1\nq2,1,0\n"
pytestmark = pytest.mark.filterwarnings("error::unlearnkit.cd.ReadingWarning")


@pytest.fixture
def read(tmp_path):
    def read(responses, q_matrix=Q, **options):
        tables = []
        for name, content in (("answers.csv", responses), ("skills.csv", q_matrix)):
            if isinstance(content, str | bytes):
                (tmp_path / name).write_bytes(
                    content.encode() if isinstance(content, str) else content
                )
                content = tmp_path / name
            tables.append(content)
        return cd.read(*tables, **options)

    return read


def content(exam):
    skills = np.array(exam.skills)
    needs = {item: list(skills[row]) for item, row in zip(exam.items, exam.q_matrix, strict=True)}
    return list(exam.to_frame().itertuples(index=False, name=None)), needs


def frame(text):
    return pd.read_csv(io.StringIO(text), keep_default_na=False, na_values="", dtype={0: str})


def stored(table, kind):
    buffer = io.BytesIO()
    getattr(table, f"to_{kind}")(buffer, index=False)
    return buffer.getvalue()


def workbook(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
        if title == "padded":
            page["A2"].number_format = "000"
    book.save(buffer)
    return buffer.getvalue()


SPELLINGS = {
    "plain": lambda t: t,
    "tabs": lambda t: t.replace(",", "\t"),
    "european": lambda t: t.replace(",", ";").replace(".", ","),
    "excel's hint": lambda t: "sep=;\n" + t.replace(",", ";"),
    "bom": lambda t: t.encode("utf-8-sig"),
    "utf-16": lambda t: t.encode("utf-16"),
    "utf-16 unmarked": lambda t: t.encode("utf-16-be"),
    "windows": lambda t: t.replace("\n", "\r\n").encode("cp1252"),
    "old mac": lambda t: t.replace("\n", "\r"),
    "empty rows": lambda t: "\n" + t.replace("\n", "\n,,\n\n"),
    "spaces": lambda t: t.replace(",", " , ").replace("\n", "\u00a0\n "),
    "empty columns": lambda t: "".join(f",{line},,\n" for line in t.splitlines()),
    "macOS's accents": lambda t: unicodedata.normalize("NFD", t),
    "frame": frame,
    "indexed frame": lambda t: frame(t).set_index(frame(t).columns[0]),
    "xlsx": lambda t: stored(frame(t), "excel"),
    "parquet": lambda t: stored(frame(t), "parquet"),
}


@pytest.mark.parametrize("layout", [LONG, WIDE], ids=["long", "wide"])
@pytest.mark.parametrize("spelling", SPELLINGS.values(), ids=SPELLINGS)
def test_each_spelling_gives_the_same_exam(read, layout, spelling):
    with warnings.catch_warnings(action="ignore"):
        exam = read(spelling(layout), spelling(Q))
    assert content(exam) == (ANSWERS, NEEDS)
    odd = spelling in [SPELLINGS[name] for name in ("utf-16", "utf-16 unmarked", "windows")]
    assert {"is not UTF-8" in note for note in exam.notes} == ({True} if odd else set())


@pytest.mark.parametrize("layout", [LONG, WIDE], ids=["long", "wide"])
@pytest.mark.parametrize("title", ["Autumn", "Autumn,,", "Class 7B, autumn", "a,b,c\n\nStudent"])
def test_a_title_is_skipped_and_noted_and_headers_have_any_case(read, layout, title):
    header, rest = layout.split("\n", 1)
    with pytest.warns(cd.ReadingWarning, match="taken as a title"):
        exam = read(f"{title}\n{header.upper()}\n{rest}")
    assert content(exam) == (ANSWERS, NEEDS)


@pytest.mark.parametrize(
    ("header", "q_matrix"),
    [
        ("user_id,item_id,score", 'item_id,knowledge_code\nq2,[4]\nq10,"[4, 7]"'),
        ("user_id,item_id,score", "item_id,knowledge_code\nq2,['4']\nq10,\"['7', '4']\""),
        (
            "stu_id:token,exer_id:token,label:float",
            'exer_id:token,cpt_seq:token_seq\nq2,4\nq10,"4,7"',
        ),
        ("Pupil ID,Question,Is correct", "Question,Skill\nq10,7\nq2,4\nq10,4"),
        ("student,item,score", "what,needs\nq10,4;7\nq2,4"),
        ("student,item,score", ",4,7\nq10,x,TRUE\nq2,1.0,"),
    ],
)
def test_the_fields_layouts(read, header, q_matrix):
    assert content(read(LONG.replace("student,item,score", header), q_matrix)) == (ANSWERS, NEEDS)


def test_neuralcds_json(read):
    entries = [
        {
            "user_id": s,
            "log_num": 1,
            "logs": [{"exer_id": i, "score": y, "knowledge_code": [*map(int, NEEDS[i])]}],
        }
        for s, i, y in ANSWERS
    ]
    assert content(read(json.dumps(entries), None)) == (ANSWERS, NEEDS)


def test_assistments_export(read):
    rows = [
        "order_id,user_id,problem_id,correct,skill_id,skill_name,answer_text",
        "30,1,a,1,5,Aire,",  # a later attempt
        "4,1,a,0,5,Aire,½",
        '4,1,a,0,6,Angles,"two\nlines, here"',
        "7,2,b,1,,,",
    ]
    export = "\n".join(rows).encode("latin-1")
    with pytest.warns(cd.ReadingWarning) as caught:
        exam, mean = read(export, None), read(export, None, duplicates="mean")
    needs = {"a": ["5", "6"], "b": ["(no skill)"]}
    assert content(exam) == ([("1", "a", 0), ("2", "b", 1)], needs)
    assert mean.score[0] == 0.5
    assert exam.notes == tuple(str(each.message) for each in caught[:4])
    assert "1 rows repeat an answer's order_id" in exam.notes[2]


@pytest.mark.parametrize("theirs", [(5, 6, 7), (6, 5)], ids=["one more", "another order"])
def test_each_of_assistments_rows_counts_for_who_named_a_skill(read, theirs):
    stayer = "order_id,user_id,problem_id,correct,skill_id\n1,ann,a,1,5\n1,ann,a,1,6\n"
    leaver = "".join(f"2,bo,a,0,{skill}\n" for skill in theirs)
    with pytest.warns(cd.ReadingWarning):
        exam = read(stayer + leaver, None)
    rest = cd.forget(cd.train(exam, "tally"), exam, "bo")
    assert rest.bank.pairs() == {("a", "5"), ("a", "6")}


def test_a_math2015_folder_and_its_table_agree(real_data):
    exam, folder = cd.load("math1", folder=real_data), f"{real_data}/math2015/Math1"
    q_matrix = pd.DataFrame(exam.q_matrix, list(exam.items), list(exam.skills))
    shuffled = exam.to_frame().sample(frac=1, random_state=0), q_matrix[::-1]
    for tables in ([folder], [f"{folder}/data.txt", f"{folder}/q.txt"], shuffled):
        assert content(cd.read(*tables)) == content(exam)


def test_assistments_2009(real_data, tmp_path):
    exam = cd.load("assist2009", folder=real_data)
    assert (len(exam), len(exam.students), len(exam.items)) == (257_585, 2_380, 16_804)
    with pytest.raises(cd.DataUnavailableError, match=r"assist2009/record\.csv"):
        cd.load("assist2009", folder=tmp_path)


def test_points_named_columns_and_words(read):
    points = "who,what,got\nZoë,q10,4\n007,q10,2\nNA,q2,0\n007,q2,3\n"
    names = {"student": "WHO", "item": "what", "score": "got"}
    with_maxima = "item,max score,4,7\nq10,4,1,1\nq2,3,1,0\n"
    assert content(read(points, max_score={"q2": 3, "q10": 4}, **names)) == (ANSWERS, NEEDS)
    assert content(read(points, with_maxima, **names)) == (ANSWERS, NEEDS)
    book = (
        "Student,q10,q2,Total\nOut of,4,3,7\nZoë,4,absent,4\nNA,,wrong,0\n007,50%,3,5\nMean,3,1.5,3"
    )
    with pytest.warns(cd.ReadingWarning):
        exam = read(book, missing="Absent", ignore=["total", "Mean"])
    assert content(exam) == (ANSWERS, NEEDS)


@pytest.mark.parametrize(
    ("rule", "kept"),
    [("first", [0.5]), ("last", [0]), ("best", [1]), ("mean", [0.5]), ("all", [0.5, 1, 0])],
)
def test_rules_for_duplicates(read, rule, kept):
    with warnings.catch_warnings(action="ignore"):
        exam = read(LONG + "007,q10,1\n007,q10,0\n", duplicates=rule)
    assert exam.to_frame().query("student == '007' and item == 'q10'")["score"].tolist() == kept


def test_one_student_typed_in_two_ways_is_merged_or_noted(read):
    rows = "student,item,score\nJo Ng,q2,1\nJo\xa0Ng,q10,0\nO'Neil,q2,1\no’neil,q10,0\nEnd,q2,"
    with pytest.warns(cd.ReadingWarning):
        exam = read(rows, "item,skill\nq2,Angles\nq10,angles.")
    assert exam.students == ("End", "Jo Ng", "O'Neil", "o’neil")
    assert "'Angles' and 'angles.' count as two skills" in exam.notes[0]
    assert "differ from another only in case, typography or zeros, as in row 5" in exam.notes[2]
    assert "have no answers, as in row 6" in exam.notes[3]


def test_a_q_matrix_may_have_a_column_to_ignore(read):
    q_matrix = "item,Wording,4,7\nq10,Add them,1,1\nq2,Halve it,1,0"
    assert content(read(LONG, q_matrix, ignore="wording")) == (ANSWERS, NEEDS)


def test_a_workbook_shows_its_zeros_and_asks_which_sheet(read):
    book = workbook(padded=[["id", "q2"], [7, 1], [8.0, 0]], notes=[["Marked in May"]])
    assert read(book, sheet="padded").students == ("007", "8")
    with pytest.raises(ValueError, match=r"\['padded', 'notes'\]. Choose one with sheet="):
        read(book)


TEXT = st.text("ab07 ,;\"'=<é-", min_size=1, max_size=5).filter(lambda t: t == " ".join(t.split()))


@given(
    scores=st.dictionaries(
        st.tuples(TEXT, st.sampled_from(["1", "01", "a,b", "é"])),
        st.sampled_from([0, 0.25, 1]),
        min_size=1,
    ),
    separator=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    wide=st.booleans(),
)
def test_any_ids_come_back(tmp_path_factory, scores, separator, encoding, quoting, wide):
    items, folder = ["1", "01", "a,b", "é"], tmp_path_factory.mktemp("exam")
    spelled = {
        key: str(y).replace(".", "," if separator == ";" else ".") for key, y in scores.items()
    }
    rows = [["student", "item", "score"], *([*key, y] for key, y in spelled.items())]
    if wide:
        students = dict.fromkeys(student for student, _ in scores)
        rows = [
            ["student", *items],
            *([s, *(spelled.get((s, i), "") for i in items)] for s in students),
        ]
    for name, table in {
        "a": rows,
        "q": [["item", "skill"], *([i, f"k{len(i)}"] for i in items)],
    }.items():
        with (folder / name).open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=separator, quoting=quoting).writerows(table)
    with warnings.catch_warnings(action="ignore"):  # of the encoding, and of 07 beside 7
        answers, needs = content(cd.read(folder / "a", folder / "q"))
    assert sorted(answers) == sorted((*key, y) for key, y in scores.items())
    assert needs == {item: [f"k{len(item)}"] for item in items}


@given(damage=st.lists(st.tuples(st.integers(0, 50), st.binary(max_size=2)), max_size=3))
def test_damage_gives_an_exam_or_a_message_with_the_file(tmp_path_factory, damage):
    path, raw = tmp_path_factory.mktemp("exam") / "answers.csv", bytearray(LONG.encode())
    for place, new in damage:
        raw[place : place + 1] = new
    path.write_bytes(raw)
    try:
        with warnings.catch_warnings(action="ignore"):
            outcome = cd.read(path, frame(Q)).name
    except ValueError as error:
        outcome = str(error)
    assert "answers.csv" in outcome


BAD = {
    r"answers.csv, row 7: The item 'q3' is missing": (LONG + "\nNA,q3,1", Q),
    r"answers.csv, header: the item 'Bonus' is missing.*ignore=": ("id,q2,Bonus\na,1,1", Q),
    r"row 6, column 'score': '3' looks like points.*max_score=": (LONG + "NA,q10,3", Q),
    r"row 6, column 'score': 'inf' is no score": (LONG + "NA,q10,inf", Q),
    r"row 6, column 'score': '-1' is below 0": (LONG + "NA,q10,-1", Q),
    r"row 6: .* in row 4: conflicting duplicates.*duplicates=": (LONG + "NA,q2,1", Q),
    r"row 6: The student is empty": (LONG + ",q2,1", Q),
    r"row 6: A cell has no header": (LONG + "NA,q10,0,5", Q),
    r"row 2: a quote is left open": (LONG.replace("Zoë", '"Zoë').replace("NA", 'NA"'), Q),
    r"row 6: This is a second row of maxima": (WIDE + "Out of,1,1\nMax score,2,2", Q),
    r"skills.csv: no item has a skill": (LONG, "item,skill\nq2,\nq10,"),
    r"is damaged, or is not text": (LONG.replace("NA", "NA\0"), Q),
    r"both 'score' and 'correct'": ("student,item,score,correct\na,q2,1,1", Q),
    r"no column for the score": ("student,item,x\na,q2,1", Q),
    r"is empty, or has only one row": ("student,item,score\n", Q),
    r"No header was found": ("student item score\na q2 1", Q),
    r"Give a Q-matrix": (LONG, None),
    r"skills.csv, row 3, column '7': '2' is neither 0 nor 1": (LONG, Q.replace("1,0", "1,2")),
    r"skills.csv, row 2: .*by id and not by position": (LONG, "a,b\n1,1\n1,0"),
    r"skills.csv has no header": (LONG, "q10,4\nq10,7\nq2,4"),
    r"skills.csv, row 2.*lacks a bracket": (LONG, "item,skills\nq10,[4\nq2,[4]"),
    r"not valid JSON": ('[{"user_id": 1', None),
    r"cell B2: a formula has no stored result": (workbook(a=[["id", "q2"], ["x", "=1"]]), Q),
    r"damaged, or no .xlsx": (workbook(a=[["id", "q2"]])[:900], Q),
    r"damaged Parquet": (b"PAR1 and no more", Q),
    r"no table that we read": (b"\xd0\xcf\x11\xe0 an old workbook", Q),
}


@pytest.mark.parametrize("message", BAD)
def test_what_is_wrong_is_named(read, message):
    with pytest.raises(ValueError, match=message):
        read(*BAD[message])


def test_a_list_of_skills_is_never_run(read):
    exam = read(LONG, "item,knowledge_code\nq2,[print(1/0)]\nq10,[4]")
    assert exam.skills == ("4", "print(1/0)")


def test_too_much_is_refused_before_it_is_read(read, tmp_path, monkeypatch):
    huge = tmp_path / "huge.csv"
    with huge.open("wb") as file:
        file.truncate(files.BYTES + 1)
    with pytest.raises(ValueError, match="the limit is 500,000,000"):
        cd.read(huge)
    monkeypatch.setattr(files, "BYTES", 10_000)
    bomb = io.BytesIO()
    with zipfile.ZipFile(bomb, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", bytes(20_000))
    with pytest.raises(ValueError, match="20,000 bytes"):
        read(bomb.getvalue())
