"""A folder with an export for each week is one exam."""

from pathlib import Path

import pandas as pd
import pytest

from unlearnkit import cd
from unlearnkit.cli import main

WEEKS = {
    "week 2.csv": "Student ID,Email,Q1,Q2\n007,a@x.test,1,0\n008,b@x.test,0,0\n",
    "week 10.csv": "Email;Student ID;Q1 /4\nb@x.test;008;3\nc@x.test;009;1\n",
}
ANSWERS = [
    ("007", "week 2: Q1", 1),
    ("007", "week 2: Q2", 0),
    ("008", "week 2: Q1", 0),
    ("008", "week 2: Q2", 0),
    ("008", "week 10: Q1", 0.75),
    ("009", "week 10: Q1", 0.25),
]
SKILLS = "week,item,skill\nweek 2,Q1,Sums\nweek 2,Q2,Angles\nWeek 10.csv,Q1,Angles\n"
pytestmark = pytest.mark.filterwarnings("ignore::unlearnkit.cd.ReadingWarning")


def save(folder, files):
    Path(folder).mkdir(exist_ok=True)
    for name, text in files.items():
        Path(folder, name).write_text(text)


@pytest.fixture(autouse=True)
def term(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("term", WEEKS | {".DS_Store": "", "~$week 2.xlsx": "", "notes.md": "Marked in May"})
    save(".", {"skills.csv": SKILLS})


def answers(exam):
    return list(exam.to_frame().itertuples(index=False, name=None))


def needs(exam):
    return [exam.skills[row.argmax()] for row in exam.q_matrix]


@pytest.mark.parametrize(
    "table",
    [
        SKILLS,
        "Item,Sums,Angles,Quiz\nQ1,1,0,week 2\nQ2,0,1,week 2\nQ1,0,1,week 10\nQ1,1,0,week 11",
        "item,skill\nweek 2: Q1,Sums\nweek 2:Q2,Angles\nweek 10: Q1,Angles",
    ],
)
@pytest.mark.parametrize("place", [".", "term"])
def test_two_quizzes_with_a_q1_have_two_items(table, place):
    save(place, {"skills.csv": table})
    exam = cd.read("term", f"{place}/skills.csv")
    assert (answers(exam), needs(exam)) == (ANSWERS, ["Sums", "Angles", "Angles"])


def test_the_skills_may_be_a_folder_or_one_table_for_all():
    save("q", {"week 2.csv": "item,skill\nQ1,A\nQ2,B", "week 10.tsv": "item\tskill\nQ1\tC"})
    assert needs(cd.read("term", "q")) == ["A", "B", "C"]
    exam = cd.read("term", "q/week 2.csv")
    assert (answers(exam), needs(exam)) == (ANSWERS, ["A", "B", "A"])


def test_the_exports_may_differ_in_kind_and_in_their_columns():
    Path("term/week 10.csv").unlink()
    log = {"E-mail": ["b@x.test", "c@x.test"], "item": "Q1", "points": [3, 1]}
    pd.DataFrame(log).to_excel("term/week 10.xlsx", index=False)
    exam = cd.read("term", "skills.csv", max_score={"week 10: Q1": 4})
    emails = {"007": "a@x.test", "008": "b@x.test", "009": "c@x.test"}
    assert answers(exam) == [(emails[one], *rest) for one, *rest in ANSWERS]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"week 10.csv": "Student ID,Q1\n8,1\n9,0"}, "'8', and 'week 2' has '008'"),
        ({"week 10.csv": "Name,Q1\nBo,1\nCy,0"}, "the same column of ids"),
        ({"week 2.tsv": WEEKS["week 2.csv"]}, "one quiz twice"),
        ({"week 3.csv": WEEKS["week 2.csv"]}, "no skills for the export 'week 3'"),
        ({"week 10.csv": "Student ID,Q1\n008,x"}, "week 10.csv, row 2"),
    ],
)
def test_doubt_is_an_error_with_its_cause(files, message):
    save("term", files)
    with pytest.raises(ValueError, match=message):
        cd.read("term", "skills.csv")


def test_the_commands_follow_a_term(capsys):
    def run(command, *more):
        return main([command, "school", "term", "skills.csv", *more])

    assert [run("fit"), run("forget-students", "--ids", "008"), run("verify")] == [0, 0, 0]
    save("term", {"week 11.csv": "Student ID,Email,Q1\n2008,b@x.test,1\n007,a@x.test,1"})
    save(".", {"skills.csv": SKILLS + "week 11,Q1,Sums"})
    assert [run("forget-students", "--ids", "009"), run("fit"), run("verify")] == [0, 2, 0]
    assert [run("forget-students", "--ids", "2008"), run("fit"), run("verify")] == [0, 0, 0]
    model = cd.load_model("school/model.safetensors")
    assert (model.students, set(model.items)) == (
        ("007",),
        {"week 2: Q1", "week 2: Q2", "week 11: Q1"},
    )
    Path("term/week 11.csv").unlink()
    assert run("fit") == 2
    assert "0 of the model's 1 student, and 1 answer." in capsys.readouterr().err
