"""Tables with no header, and cells that stand for no value, in each kind of table."""

import numpy as np
import pytest

from unlearnkit import cd

pytestmark = pytest.mark.filterwarnings("ignore::unlearnkit.cd.ReadingWarning")
BARE, LISTED = "1,0\n0,1\n1,1", "item,skill\n1,A\n2,B\n3,A"


@pytest.fixture
def read(tmp_path):
    def reader(answers, skills=BARE, **options):
        (tmp_path / "answers.csv").write_text(answers)
        (tmp_path / "skills.csv").write_text(skills)
        return cd.read(tmp_path / "answers.csv", tmp_path / "skills.csv", **options)

    return reader


def matrix(exam):
    found = np.full((len(exam.students), len(exam.items)), -1.0)
    found[exam.student_index, exam.item_index] = exam.score
    return found.tolist()


@pytest.mark.parametrize("skills", [BARE, LISTED, LISTED.replace("\n", "\nQ")])
@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("blank", ["1", "NA", "", "-", "absent", "99"])
def test_a_matrix_keeps_its_first_student(read, skills, place, blank):
    first, expected = ["1", "0", "1"], [[1, 0, 1], [0, 0, 1], [1, 1, 0]]
    first[place], expected[0][place] = blank, 1 if blank == "1" else -1
    exam = read(",".join(first) + "\n0,0,1\n1,1,0", skills, missing=["absent", 99])
    assert matrix(exam) == expected


@pytest.mark.parametrize("header", ["0,1,2", "1,2,3", ",0,1,2"])
def test_a_header_that_counts_the_items_is_no_student(read, header):
    rows = ["0,1,0,1", "1,0,0,1"] if header[0] == "," else ["1,0,1", "0,0,1"]
    skills = LISTED if "3" in header else "item,skill\n0,A\n1,B\n2,A"
    assert matrix(read("\n".join([header, *rows]), skills)) == [[1, 0, 1], [0, 0, 1]]


@pytest.mark.parametrize("skills", [BARE, LISTED])
@pytest.mark.parametrize(("one", "other"), [("31", "46"), ("ann", "bo")])
def test_a_log_needs_no_header(read, skills, one, other):
    exam = read(f"{one},1,NA\n{one},2,1\n{one},3,0\n{other},1,1", skills)
    assert (exam.students, matrix(exam)) == ((one, other), [[-1, 1, 0], [1, -1, -1]])


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ("3\n1,2,3\n1,0,1\n2\n2,3\n0,1", "three-line format of knowledge tracing"),
        ("Autumn\n1,NA,1\n0,0,1\n1,1,0", "a title, and no header"),
        ("1,0,1\n0,0,1\n1,1,oops", "row 3, column 'Q3': 'oops' is no score"),
        ("ann,1,0,1\nbo,0,0,1", "no header"),
        ('"","subject_id","Q1","Q2"\n"2",12,1,0\n"9",25,0,0', "student=, from '', 'subject_id'"),
        (",1,2,3\n2,1,0,1\n9,0,0,1", "student=, from ''"),
    ],
)
def test_what_would_be_a_guess_is_refused(read, answers, message):
    with pytest.raises(ValueError, match=message):
        read(answers, LISTED)


@pytest.mark.parametrize("blank", ["Not Available", "NA", "-"])
def test_a_cell_with_no_value_is_none_among_maxima_and_skills_too(read, blank):
    skills = f"item,skill,max\nQ1,A,{blank}\nQ2,{blank},{blank}"
    tables = [
        f"id,Q1,Q1_max,Q2,Q2_max\na,1,2,3,4\nb,2,2,{blank},{blank}",
        f"id,item,score,max\na,Q1,1,2\na,Q2,3,4\nb,Q1,2,2\nb,Q2,{blank},0",
    ]
    for table in tables:
        exam = read(table, skills, missing="Not Available")
        assert (matrix(exam), exam.skills) == ([[0.5, 0.75], [1, -1]], ("A", "(no skill)"))


@pytest.mark.parametrize(
    ("name", "rows"),
    [("quiz (1)", "a,0,0"), ("Copy of quiz", "a,0,0"), ("again", "c,1,1\nb,0,1\na,1,0\nd,0,0")],
)
def test_a_second_download_of_a_quiz_is_refused(tmp_path, name, rows):
    (tmp_path / "quiz.csv").write_text("id,Q1,Q2\na,1,0\nb,0,1\nc,1,1")
    (tmp_path / f"{name}.csv").write_text(f"id,Q1,Q2\n{rows}")
    (tmp_path / "skills.csv").write_text(LISTED)
    with pytest.raises(ValueError, match="would count one quiz twice"):
        cd.read(tmp_path, tmp_path / "skills.csv")
