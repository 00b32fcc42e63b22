"""A deletion request from files to a report: through its class, and by the chapter's command."""

import io
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import jupytext
import openpyxl
import pandas as pd
import pytest

from unlearnkit import cd, plots
from unlearnkit.chapter import Deletion, example

ROOT = Path(__file__).resolve().parents[2]
LEAVERS = ["leaver-007", "Doe, Jo"]
IDS = ["007", "=1+1", "<b>", "$x^$", "s-42", *LEAVERS, *(f"p{n}" for n in range(33))]
OUTPUTS = {"model.safetensors", "diagnoses.csv", "diagnoses.xlsx", "report.html"}
OUTPUTS |= {"report-1.html", "record.json", "key", "answered.safetensors", ".lock"}
BRIEF = cd.Settings(epochs=2)


@pytest.fixture(autouse=True)
def school(tmp_path, monkeypatch):
    """A folder with a gradebook, its Q-matrix and a saved model, to work in."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("unlearnkit.chapter.run.glue", lambda *_: None)
    gradebook, skills = example.gradebook()
    gradebook[: len(IDS)].set_axis(pd.Index(IDS, name="student")).to_csv("answers.csv")
    skills.set_axis(["=2+2", "<i>", "Angles", "Graphs"], axis=1).to_csv("skills.csv")
    model = cd.train(cd.read("answers.csv", "skills.csv"), settings=BRIEF)
    cd.save_model(model, "old.safetensors")
    return model


def request(**changes):
    (cell,) = (
        cell
        for cell in jupytext.read(ROOT / "book/your_data.md").cells
        if "parameters" in cell.metadata.get("tags", [])
    )
    exec(cell.source, {}, defaults := {})
    defaults.pop("__annotations__", None)
    files = {"responses": "answers.csv", "q_matrix": "skills.csv", "model": "old.safetensors"}
    given = files | {"forget": LEAVERS, "output_dir": "out"} | changes
    return Deletion("your_data", **defaults | given)


def carry_out(**changes):
    run = request(**changes)
    return set(run.serve().students), (run.folder / "report.html").read_text("utf-8")


def contents(folder):
    """The bytes of each file, and of each part of a workbook."""
    for path in Path(folder).iterdir():
        yield path.read_bytes()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                yield from map(archive.read, archive.namelist())


def traces(model, student):
    row = model.student.weight[model.students.index(student)].detach().numpy().tobytes()
    diagnosis = ",".join(map(str, model.diagnose(student).round(4).to_numpy()[0]))
    return student.encode(), row, diagnosis.encode()


def test_no_output_holds_a_leaver_and_no_input_changes(school):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    carry_out()
    assert {path.name for path in Path("out").iterdir()} == OUTPUTS
    written = b"\0".join(contents("out"))
    assert b"p17" in written
    assert not any(trace in written for one in LEAVERS for trace in traces(school, one))
    assert all(path.read_bytes() == content for path, content in before.items())
    cd.save_model(
        cd.train(cd.read("answers.csv", "skills.csv").without(LEAVERS), settings=BRIEF), "x"
    )
    assert Path("x").read_bytes() == Path("out/model.safetensors").read_bytes()
    cd.Register("out").verify("answers.csv", "skills.csv")


def test_the_cache_of_sweeps_holds_no_student():
    data = cd.read("answers.csv", "skills.csv")
    runner = cd.Runner(cache="cells")
    cd.sweep(data, ["erase"], ratios=[0.2], seeds=[0], settings=BRIEF, runner=runner)
    (kept,) = contents("cells")
    assert b"mia_auc" in kept
    assert not any(one.encode() in kept for one in IDS[1:])  # 007 is also in many numbers


def test_awkward_ids_stay_text_in_spreadsheets_and_plots(school):
    carry_out()
    cells = {c.value: c for row in openpyxl.load_workbook("out/diagnoses.xlsx").active for c in row}
    assert {cells[text].data_type for text in ("007", "=1+1", "<b>", "=2+2")} == {"s"}
    table = pd.read_csv("out/diagnoses.csv", dtype=str)
    assert {"007", "'=1+1", "<b>"} <= set(table["student"])
    assert "'=2+2" in table.columns

    figure = plots.profiles({"original": school.diagnose(["=1+1", "<b>", "$x^$"])})
    figure.savefig(io.BytesIO())  # as mathematics, the third would fail here
    assert [ax.get_title() for ax in figure.axes[:2]] == ["Student =1+1", "Student <b>"]


@pytest.mark.parametrize(
    ("forget", "file"),
    [
        ('leaver-007, "Doe, Jo",leaver-007', None),
        ("ids.txt", b"leaver-007\n\nDoe, Jo"),
        ("ids.txt", 'Student ID\r\nleaver-007 \r\n"Doe, Jo"\r\n'.encode("utf-16")),
    ],
)
def test_the_ids_come_from_a_list_or_a_file(forget, file):
    if file:
        Path(forget).write_bytes(file)
    assert carry_out(forget=forget)[0] == set(IDS) - set(LEAVERS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"forget": "007,7"}, "Cannot forget '7'"),
        ({"forget": "s-43", "model": ""}, "Cannot forget 's-43'"),
        ({"forget": "typos.txt"}, "Cannot forget 's-43'"),
        ({"forget": 7}, "Pass it with -r"),
        ({"forget": " , "}, "Name those to forget"),
        ({"forget": IDS}, "Nothing would be retained"),
        ({"responses": ""}, "no responses"),
        ({"responses": "lost.csv"}, "no file lost.csv"),
        ({"responses": "few.csv"}, "lacks 35 of the students who stay"),
        ({"q_matrix": ""}, "Give a Q-matrix"),
        ({"model": "skills.csv"}, "not a safetensors file"),
        ({"duplicates": "newest"}, "Choose from"),
        ({"max_score": "four"}, "max_score"),
        ({"audit": "no"}, "audit"),
    ],
)
def test_a_refusal_writes_nothing(change, message):
    Path("typos.txt").write_text("007\n\ns-43\n")
    Path("few.csv").write_text("\n".join(Path("answers.csv").read_text().splitlines()[:4]))
    before = set(Path().rglob("*.*"))
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
        carry_out(**change)
    assert set(Path().rglob("*.*")) - {Path("out/.lock")} == before


@pytest.mark.parametrize("model", ["", "old.safetensors", "out/model.safetensors"])
def test_a_second_request_does_not_restore_the_first_leavers(model):
    carry_out()
    assert carry_out(model=model, forget="007")[0] == set(IDS) - {"007", *LEAVERS}


def test_a_new_folder_asks_before_it_takes_in_those_whom_its_first_model_lacked():
    carry_out()
    students, _ = carry_out(model="out/model.safetensors", forget="007", output_dir="next")
    assert students == set(IDS) - {"007", *LEAVERS}
    cd.Register("next").verify("answers.csv", "skills.csv")
    with pytest.raises(ValueError, match="Cannot tell whether 'Doe, Jo', 'leaver-007'"):
        cd.Register("next").fit("answers.csv", "skills.csv")


def test_the_leavers_may_be_gone_from_the_gradebook_already():
    pd.read_csv("answers.csv", dtype=str, index_col=0).drop(LEAVERS).to_csv("answers.csv")
    students, page = carry_out()
    assert (students, "still holds 2" in page) == (set(IDS) - set(LEAVERS), False)


def test_an_older_file_needs_its_settings(school):
    expected = cd.forget(school, cd.read("answers.csv", "skills.csv"), LEAVERS).diagnose()
    school.origin = None
    cd.save_model(school, "old.safetensors")
    with pytest.raises(ValueError, match="-p settings default"):
        carry_out()
    pd.testing.assert_frame_equal(request(settings={"epochs": 2}).serve().diagnose(), expected)


def test_a_trial_run_makes_way_for_real_data_and_never_the_reverse():
    trial = {"responses": "", "q_matrix": "", "model": "", "forget": "", "architecture": "tally"}
    assert len(carry_out(**trial)[0]) == len(carry_out(**trial)[0]) == 398
    assert carry_out()[0] == set(IDS) - set(LEAVERS)
    assert {path.name for path in Path("out").iterdir()} == OUTPUTS
    with pytest.raises(ValueError, match="holds a school's model"):
        carry_out(**trial)


def test_the_chapters_command_and_its_five_lines(capsys):
    command = "report.ipynb -p responses answers.csv -p q_matrix skills.csv -r forget 007,s-42"
    command += " -p output_dir out -p audit False"  # nbval runs the audit
    notebook = ROOT / "notebooks/your_data.ipynb"
    environment = os.environ | {"UNLEARNKIT_CACHE": "cache"}
    papermill = [sys.executable, "-m", "papermill", notebook, *command.split()]
    subprocess.run(papermill, env=environment, check=True)
    assert {path.name for path in Path("out").iterdir()} == OUTPUTS
    assert not Path("cache").exists()
    assert not any(b"s-42" in content for content in contents("out"))
    shown = Path("report.ipynb").read_text("utf-8")
    assert "&lt;b&gt;</th>" in shown
    assert "<b></th>" not in shown

    (lines,) = re.findall(r"```python\n(.*?)```", (ROOT / "book/your_data.md").read_text(), re.S)
    exec(lines, {"cd": cd})
    assert "unclear: too few cases" in capsys.readouterr().out
    theirs, ours = map(cd.load_model, ("out/model.safetensors", "new.safetensors"))
    assert set(theirs.students) == set(IDS) - {"007", "s-42"}
    pd.testing.assert_frame_equal(theirs.diagnose(), ours.diagnose(), atol=1e-3)


def test_a_saved_table_records_no_parameter_that_names_a_student(school):
    run = request(forget="s-42", ignore="s-43")
    run.table("t", pd.DataFrame({"x": [1]}))
    text = (run.folder / "your_data-t.csv").read_text("utf-8-sig")
    assert ("seed" in text, "s-4" in text) == (True, False)
