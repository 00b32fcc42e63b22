"""Tasks from a secret seed, and their marking."""

import json
import shutil
from pathlib import Path

import assignments
import nbformat
import numpy as np
import pandas as pd
import pytest

SEED = "a long and secret text"
FIXTURE = Path(__file__).with_name("fixtures") / "course-1"


def give(name, names, out, *options):
    out.with_suffix(".txt").write_text(names)
    assignments.main(["set", name, str(out.with_suffix(".txt")), "--out", str(out), *options])


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    out = tmp_path_factory.mktemp("term") / "course"
    give("students", "=A\nB\n", out, "--seed", SEED)
    give("classes", "=A\n", out)
    return out


def keys(course, name):
    return [json.loads(file.read_text()) for file in sorted((course / "key" / name).iterdir())]


def right(key):
    vendors = json.loads(json.dumps(key["vendors"]).replace("null", "0"))
    return vendors | {"task": key["task"]}


def test_a_task_follows_from_the_seed_and_the_name_and_holds_neither_answer(course, tmp_path):
    give("students", "B\n", tmp_path / "same", "--seed", SEED)
    give("students", "B\n", tmp_path / "other")
    first, second = keys(course, "students")
    assert keys(tmp_path / "same", "students") == [second] != keys(tmp_path / "other", "students")
    assert first["vendors"] != second["vendors"]
    for file in course.glob("[sc]*/*/*"):
        assert SEED.encode() not in file.read_bytes()
        assert file.suffix == ".ipynb" or b"retrained" not in file.read_bytes()
    assert len({file.stat().st_size for file in course.glob("students/b-*/?.safetensors")}) == 1
    with pytest.raises(SystemExit, match="another seed"):
        give("students", "B\n", tmp_path / "same", "--seed", "something else")


@pytest.mark.parametrize("name", ["students", "classes"])
def test_the_untouched_notebook_runs_and_earns_nothing(course, name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(min((course / name).iterdir()), tmp_path / "mine"))
    cells = nbformat.read("assignment.ipynb", 4).cells
    exec("\n".join(cell.source for cell in cells if cell.cell_type == "code"), {})
    table = assignments.mark(course, tmp_path).query("assignment == @name")
    assert table.loc["=A", ["mark", "note"]].tolist() == [0, ""]


def test_right_answers_earn_ten_and_copied_ones_little(course, tmp_path, capsys):
    (a, b), (c,) = keys(course, "students"), keys(course, "classes")
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "a_late_17.JSON").write_text(json.dumps(right(a)), "utf-16")
    (tmp_path / "b.json").write_text(json.dumps(right(a) | {"task": b["task"]}))
    (tmp_path / "c.json").write_text(json.dumps(right(c)))
    (tmp_path / "junk.json").write_text("[1, 2")
    assignments.main(["mark", str(course), str(tmp_path)])
    marks = pd.read_csv(course / "key" / "marks.csv").set_index(["assignment", "name"])["mark"]
    assert marks["students", "'=A"] == marks["classes", "'=A"] == 10
    assert marks["students", "B"] < 4
    assert "junk.json holds no answers" in capsys.readouterr().err

    (tmp_path / "c (1).json").write_text(json.dumps(right(c) | {"A": None}))
    assert (
        "differ" in assignments.mark(course, tmp_path).query("assignment == 'classes'").note.item()
    )


@pytest.mark.parametrize("bad", [None, "text", [1], [[0] * 320], [np.nan] * 320, {"a": 1}])
def test_a_bad_answer_costs_only_its_own_marks(course, bad):
    (key,) = keys(course, "classes")
    answers = right(key)
    (vendor,) = (v for v, truth in key["vendors"].items() if truth["method"] == "drift")
    answers[vendor]["member"] = bad
    found = assignments.marks_of(answers, key)
    assert (found["mark"], found["note"]) == (6.5, f"{vendor}'s member is not 320 numbers.")


def test_a_course_that_an_earlier_release_set_can_be_marked(tmp_path):
    (key,) = keys(FIXTURE, "students")
    (tmp_path / "answers.json").write_text(json.dumps(right(key)))
    assert assignments.mark(FIXTURE, tmp_path)["mark"].tolist() == [10]
