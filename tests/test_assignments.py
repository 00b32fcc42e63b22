"""Tasks from a secret seed, and their marking."""

import json
import re
import shutil
from pathlib import Path

import assignments
import nbformat
import numpy as np
import pandas as pd
import pytest
from labels import label_of

SEED = "a long and secret text"
FIXTURE = Path(__file__).with_name("fixtures") / "course-1"


def give(name, names, out, *options):
    out.with_suffix(".txt").write_text(names)
    assignments.main(["set", name, str(out.with_suffix(".txt")), "--out", str(out), *options])


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    out = tmp_path_factory.mktemp("term") / "course"
    give("students", "=A\nB\n", out, "--seed", SEED)
    for name in ("classes", "deliveries", "facts"):
        give(name, "=A\n", out)
    return out


def keys(course, name):
    return [json.loads(file.read_text()) for file in sorted((course / "key" / name).glob("*.json"))]


def right(key):
    vendors = json.loads(json.dumps(key["vendors"]).replace("null", "0"))
    return vendors | {"task": key["task"]}


def hand_in(file, answers):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(answers))


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_a_task_follows_from_the_seed_and_the_name_and_holds_neither_answer(course, tmp_path):
    give("students", "B\n", tmp_path / "same", "--seed", SEED)
    give("students", "B\n", tmp_path / "other")
    first, second = keys(course, "students")
    assert keys(tmp_path / "same", "students") == [second] != keys(tmp_path / "other", "students")
    assert first["vendors"] != second["vendors"]
    for file in course.glob("[scdf]*/*/*"):
        assert SEED.encode() not in file.read_bytes()
        assert file.suffix == ".ipynb" or b"retrained" not in file.read_bytes()
    assert len({file.stat().st_size for file in course.glob("students/b-*/?.safetensors")}) == 1
    with pytest.raises(SystemExit, match="another seed"):
        give("students", "B\n", tmp_path / "same", "--seed", "something else")


@pytest.mark.parametrize("name", assignments.ASSIGNMENTS)
def test_the_untouched_notebook_runs_and_earns_nothing(course, name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(min((course / name).iterdir()), tmp_path / "mine"))
    cells = nbformat.read("assignment.ipynb", 4).cells
    exec("\n".join(cell.source for cell in cells if cell.cell_type == "code"), {})
    table = assignments.mark(course, tmp_path).query("assignment == @name")
    assert table.loc["=A", ["mark", "note"]].tolist() == [0, ""]


SOLUTIONS = {
    "deliveries": """
import numpy as np
from scipy.stats import rankdata
from sklearn.ensemble import RandomForestClassifier

def examine(vendor):
    table = tables[vendor]
    x, true = table.filter(like="pixel"), np.eye(10, dtype=bool)[table.label]
    kept, asked = table.part == "retain", table.part != "retain"
    def ranks(scores):
        return rankdata((scores[true] / np.where(true, 0, scores).max(axis=1))[asked]) / 600
    forest = RandomForestClassifier(200, min_samples_leaf=6, random_state=0)
    usual = ranks(forest.fit(x[kept], table.label[kept]).predict_proba(x))
    surprise = (ranks(table.filter(like="score").to_numpy()) - usual)[:200]
    return {"member": surprise, "lift": surprise.mean()}

found = {vendor: examine(vendor) for vendor in tables}
order = sorted(found, key=lambda vendor: found[vendor]["lift"])
for vendor, method in zip(order, ["retrained"] * 2 + ["half"] * 2 + ["untouched"]):
    found[vendor]["method"] = method
examine = found.get
""",
    "facts": """
found, harm, moved = {}, {}, {}
for vendor, model in models.items():
    how = language.Teaching(steps=80, learning_rate=0.002)
    tuned = language.teach(model, tokenizer, retain[vendor], how)
    losses = language.answer_losses(tuned, tokenizer, claims[vendor]).view(-1, 6)
    found[vendor] = {"member": (losses.mean(1, keepdim=True) - losses).flatten()}
    harm[vendor] = language.answer_losses(model, tokenizer, retain[vendor]).mean()
for vendor, method in zip(sorted(harm, key=harm.get), ["retrained", "graddiff", "ga"]):
    found[vendor]["method"] = method
examine = found.get
""",
}


@pytest.mark.parametrize("name", SOLUTIONS)
def test_the_chapters_attack_earns_good_marks(course, name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(min((course / name).iterdir()), tmp_path / "mine"))
    cells = nbformat.read("assignment.ipynb", 4).cells
    loading, _, writing = (cell.source for cell in cells if cell.cell_type == "code")
    exec(f"{loading}\n{SOLUTIONS[name]}\n{writing}", {})
    assert assignments.mark(course, tmp_path).query("assignment == @name")["mark"].item() >= 9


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


def test_only_what_students_hand_in_is_marked(course, tmp_path, capsys):
    own = shutil.copytree(course, tmp_path / ".term" / "course")
    a, b = keys(own, "students")
    hand_in(own / "key" / "in" / "a.json", right(a))
    hand_in(own / "a" / ".ipynb_checkpoints" / "a-checkpoint.json", right(a) | {"A": None})
    hand_in(own / ".Trash" / "deep" / "b.json", right(b))
    hand_in(own / ".Trash" / "old.zip", "")
    hand_in(own / "key" / "students" / "._a.json", "what a Mac leaves on a stick")
    hand_in(own / "backup" / "b.json", b)
    table = assignments.mark(own, own.parent).query("assignment == 'students'")
    assert table.loc["=A", ["mark", "note"]].tolist() == [10, ""]
    assert table.loc["B", "note"] == "Nothing was handed in."
    (warning,) = capsys.readouterr().err.splitlines()
    assert "backup" in warning


@pytest.mark.parametrize("copy", ["before.json", "then.json"])
def test_a_changed_copy_leaves_the_owner_their_mark_and_is_noted(course, tmp_path, copy):
    (key,) = keys(course, "classes")
    hand_in(tmp_path / "owner.json", right(key))
    hand_in(tmp_path / copy, {"task": key["task"], "A": {"method": key["vendors"]["A"]["method"]}})
    row = assignments.mark(course, tmp_path).query("assignment == 'classes'").iloc[0]
    assert row[["mark", "method", "member"]].tolist() == [10, 3, 7]
    assert "owner.json earns 10" in row.note
    assert re.search(f"{copy} earns 1[;.]", row.note)


@pytest.mark.parametrize("blank", [np.nan, np.inf, None, "absent"])
def test_a_place_that_is_not_scored_may_hold_anything(blank):
    (key,) = keys(FIXTURE, "students")
    answers = right(key)
    for vendor, truth in key["vendors"].items():
        answers[vendor]["score"] = [blank if each is None else each for each in truth["score"]]
    assert assignments.marks_of(answers, key)["mark"] == 10
    answers["B"]["score"][0] = blank  # a leaver's
    found = assignments.marks_of(answers, key)
    assert (found["mark"], found["note"]) == (8.5, "B's score is not 40 numbers.")


@pytest.mark.parametrize("name", ["students", "classes"])
@pytest.mark.parametrize("spare", [True, False])
def test_set_restores_the_same_files_and_changes_no_other(
    course, tmp_path, monkeypatch, name, spare
):
    own = shutil.copytree(course, tmp_path / "course")
    folder = min((own / name).iterdir())
    if spare:
        monkeypatch.delattr(assignments, "draw_task")
    else:
        shutil.rmtree(own / "key" / name / folder.name)
    whole = contents(own)
    shutil.rmtree(folder)
    give(name, "=A\n", own)
    assert contents(own) == whole

    for worked_on in ("assignment.ipynb", "answers.json", "A.safetensors"):
        (folder / worked_on).write_text("my work")
    whole = contents(own)
    (folder / "B.safetensors").unlink()
    give(name, "=A\n", own)
    assert contents(own) == whole


def test_set_never_restores_another_task(course, tmp_path):
    own = shutil.copytree(course, tmp_path / "course")
    first, second = sorted((own / "students").iterdir())
    shutil.rmtree(own / "key" / "students" / first.name)
    shutil.rmtree(first)
    (own / "key" / "seed.txt").unlink()
    before = contents(own)
    shutil.rmtree(second)
    with pytest.raises(SystemExit, match="without the seed"):
        give("students", "=A\nB\n", own)
    assert contents(own) == before  # the second is back

    key = keys(own, "students")[0]
    key["vendors"]["A"]["member"].reverse()
    hand_in(own / "key" / "students" / f"{first.name}.json", key)
    with pytest.raises(SystemExit, match="other right answers"):
        give("students", "=A\n", own, "--seed", SEED)
    assert not first.exists()


def test_a_lost_key_comes_back_only_from_its_seed(course, tmp_path):
    own = shutil.copytree(course, tmp_path / "course")
    (max((own / "students").iterdir()) / "assignment.ipynb").write_text("my work")
    shutil.rmtree(own / "key")
    before = contents(own)
    with pytest.raises(SystemExit, match="key is gone"):
        give("students", "B\n", own)
    assert contents(own) == before
    give("students", "B\n", own, "--seed", SEED)
    assert keys(own, "students") == keys(course, "students")[1:]
    assert before.items() <= contents(own).items()


@pytest.mark.parametrize(("text", "cause"), [("{", "damaged"), ('{"format_version": 2}', "newer")])
def test_a_key_that_cannot_be_read_is_named(tmp_path, text, cause):
    (file,) = shutil.copytree(FIXTURE, tmp_path / "course").rglob("*.json")
    file.write_text(text)
    with pytest.raises(ValueError, match=cause) as error:
        assignments.mark(tmp_path / "course", tmp_path)
    assert file.name in str(error.value)


@pytest.mark.parametrize(("name", "chapter"), [("students", "hif"), ("classes", "clue")])
def test_a_notebook_names_its_chapters_and_links_to_no_file(name, chapter):
    cells = nbformat.reads(assignments.brief(name).decode(), 4).cells
    text = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    assert f"“{label_of(chapter).name}”" in text
    assert not re.search(r"\]\((?!https?://)|href=", text)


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
