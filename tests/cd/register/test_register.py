"""The three commands on a folder: requests that last, a record that shows edits, and kills."""

import hashlib
import hmac
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from unlearnkit import cd
from unlearnkit.cli import main

IDS = ["007", "=1+1", *(f"pupil-{letter}" for letter in "abcdefghijklmnopqrst")]
A, B, C = IDS[2:5]
FILES = "school answers.csv skills.csv"
pytestmark = pytest.mark.filterwarnings("ignore::unlearnkit.cd.ReadingWarning")


@pytest.fixture(autouse=True)
def book(tmp_path, monkeypatch, capsys):
    """A gradebook, and a folder that was fitted to it."""
    monkeypatch.chdir(tmp_path)
    scores = np.random.default_rng(0).integers(0, 2, (len(IDS), 6))
    book = pd.DataFrame(scores, pd.Index(IDS, name="student"), [f"Q{n}" for n in range(6)])
    book.to_csv("answers.csv")
    pd.DataFrame({"item": book.columns, "skill": list("xyzxyz")}).to_csv("skills.csv", index=False)
    assert main(f"fit {FILES}".split()) == 0
    capsys.readouterr()
    return book


def contents(folder="school"):
    return {p.name: p.read_bytes() for p in Path(folder).iterdir() if p.name != ".lock"}


def record():
    return json.loads(Path("school/record.json").read_text())


def assert_model_is_of(book, architecture="tally"):
    book.to_csv("rest.csv")
    cd.save_model(cd.train(cd.read("rest.csv", "skills.csv"), architecture), "rest.safetensors")
    assert contents()["model.safetensors"] == Path("rest.safetensors").read_bytes()


def test_a_request_gives_the_retrained_model_and_an_entry(run, book):
    said = run(f"forget-students {FILES} --ids {A} {B} --reference T-17")
    assert "told apart by the column 'student'" in said
    assert_model_is_of(book.drop([A, B]))
    first, entry = record()["entries"]
    assert (entry.pop("reference"), entry["count"], entry["method"]) == ("T-17", 2, "subtraction")
    assert entry["previous"] == first["hash"]
    receipt = entry.pop("hash")
    text = json.dumps(["entry", entry], sort_keys=True, separators=(",", ":"))
    assert receipt == hmac.new(contents()["key"].strip(), text.encode(), "sha256").hexdigest()
    assert "Verified" in run(f"verify {FILES} --receipt {receipt}")


def test_no_file_and_no_message_holds_a_leaver_or_a_plain_hash_of_one(run):
    said = run(f"forget-students {FILES} --ids {A}") + run(f"fit {FILES}")
    with zipfile.ZipFile("school/diagnoses.xlsx") as archive:
        parts = [*map(archive.read, archive.namelist()), *contents().values(), said.encode()]
    written = b"".join(parts)
    assert B.encode() in written
    assert A.encode() not in written
    assert hashlib.sha256(A.encode()).hexdigest().encode() not in written
    assert Path("school/key").stat().st_mode & 0o777 == 0o600


def test_a_fresh_export_brings_no_leaver_back(run, book):
    run(f"forget-students {FILES} --ids {A} 007")
    book.loc["newcomer"], book.loc[B] = 1, 0
    book.rename(index={A: f"\u200e{A} ", "007": "7"})[::-1].to_csv("answers.csv")
    run(f"forget-students {FILES} --ids {B}")
    assert record()["entries"][-1]["method"] == "retraining"
    assert_model_is_of(book.drop([A, B, "007", "newcomer"]))
    assert "Cannot tell whether '7'" in run(f"fit {FILES}", 2)
    run(f"forget-students {FILES} --ids 7")
    assert "Left out 3 students who had asked" in run(f"fit {FILES}")
    assert_model_is_of(book.drop([A, B, "007"]))
    assert "up to date" in run(f"fit {FILES}")
    run(f"verify {FILES}")


@pytest.mark.parametrize("export", range(3), ids=["theirs alone", "without them", "respelled"])
def test_the_export_need_not_be_the_one_that_was_fitted(run, book, export):
    [book.loc[[A]], book.drop(A), book.rename(index={A: A.upper()})][export].to_csv("part.csv")
    run(f"forget-students school part.csv skills.csv --ids {A}")
    assert_model_is_of(book.drop(A))


def test_any_sequence_of_requests_and_updates_ends_in_the_retrained_model(book):
    rng, register, gone = np.random.default_rng(1), cd.Register("school"), set()
    for step in range(8):
        book.loc[f"new-{step}"] = book.iloc[rng.integers(len(book))] = rng.integers(0, 2, 6)
        register.fit(book, "skills.csv", replace=True)
        if rng.random() < 0.6:
            students = rng.choice(book.index, 2).tolist()
            register.forget(book, "skills.csv", students=students)
            gone.update(students)
        assert_model_is_of(book.drop(list(gone)))
    register.verify(book, "skills.csv")


def test_another_architecture_is_trained_again(run, book):
    run(f"fit {FILES} --architecture privacycd")
    run(f"forget-students {FILES} --ids {A}")
    assert_model_is_of(book.drop(A), "privacycd")
    run(f"verify {FILES}")


def test_the_folder_remembers_how_to_read_and_which_column_has_the_ids(run, book):
    (2 * book).to_csv("answers.csv")
    assert "give --max-score, or" in run(f"fit {FILES}", 2)
    run(f"fit {FILES} --max-score 2")
    run(f"forget-students {FILES} --ids {A}")
    emails = (2 * book).assign(Email=[f"{n}@x.test" for n in range(len(book))])
    emails.to_csv("answers.csv")
    assert "Left out 1 student" in run(f"verify {FILES}")
    emails.to_csv("answers.csv", index=False)
    assert "could come back under another" in run(f"fit {FILES} --replace", 2)


def test_ids_from_a_file_a_repeated_request_and_a_second_spelling(run, book):
    book.loc["Doe, Jo"] = book.loc[A.upper()] = 1
    book.to_csv("answers.csv")
    run(f"fit {FILES}")
    Path("ids.txt").write_text(f'Student ID\r\n"Doe, Jo"\r\n\r\n{A}\r\n', "utf-16")
    request = f"forget-students {FILES} --ids-from ids.txt"
    assert f"is the model's student '{A.upper()}'" in run(request, 2)
    run(f"{request} --different {A.upper()}")
    assert "had asked before" in run(f"forget-students {FILES} --ids {A}")
    assert_model_is_of(book.drop(["Doe, Jo", A]))
    assert {"report.html", "report-1.html", "report-2.html"} < contents().keys()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"forget-students {FILES} --ids {A} 7", "Cannot forget '7'"),
        (f"forget-students {FILES} --ids {A} --reference for-{A}", "holds a student's id"),
        (f"forget-students {FILES} --ids {' '.join(IDS)}", "Nothing would be retained"),
        (f"forget-students school few.csv skills.csv --ids {C}", "lacks 19 of the students"),
        ("forget-students school bare.csv skills.csv --ids 3", "numbered by row"),
        (f"forget-students nowhere answers.csv --ids {A}", "Make one with fit"),
        ("fit school school/diagnoses.csv skills.csv", "also an input"),
        ("fit fresh answers.csv", "Give a Q-matrix"),
        (f"fit {FILES} --architecture taly", "Did you mean 'tally'"),
    ],
)
def test_a_refusal_changes_nothing(run, book, command, message):
    book[:2].to_csv("few.csv")
    book.to_csv("bare.csv", index=False)
    before = contents(), set(Path().iterdir())
    assert message in run(command, 2)
    assert (contents(), set(Path().iterdir())) == before


def edited(change):
    def edit():
        content = record()
        change(content)
        Path("school/record.json").write_text(json.dumps(content))

    return edit


TAMPERING = {
    "is not the model on record": lambda: shutil.copy("old/model.safetensors", "school"),
    "entry 2 was edited": edited(lambda r: r["entries"][1].update(reference="T-18")),
    "entry 3 was edited": edited(lambda r: r["entries"][2].update(leavers=[])),
    "before number 2 was removed": edited(lambda r: r["entries"].pop(1)),
    "its last entry was removed": edited(lambda r: r["entries"].pop()),
    "settings or its lists were edited": edited(
        lambda r: r["settings"]["reading"].update(ignore=[C])
    ),
    "or its lists were": edited(lambda r: r["roster"].pop()),
    "is damaged": lambda: Path("school/record.json").write_text("[]"),
    "upgrade unlearnkit": edited(lambda r: r.update(format_version=3)),
    "the key is another's": lambda: Path("school/key").write_text("0" * 64),
    "There is no key": lambda: Path("school/key").unlink(),
    "has no record.json": lambda: Path("school/record.json").unlink(),
}


@pytest.mark.parametrize("message", TAMPERING)
def test_tampering_fails_verification_and_stops_further_changes(run, message):
    shutil.copytree("school", "old")
    for one in (A, B):
        run(f"forget-students {FILES} --ids {one}")
    TAMPERING[message]()
    before = contents()
    assert message in run(f"verify {FILES}", 3)
    assert message in run(f"fit {FILES}", 2)
    assert contents() == before


def test_other_answers_fail_verification_and_so_does_an_old_copy_given_a_receipt(run, book):
    shutil.copytree("school", "old")
    receipt = run(f"forget-students {FILES} --ids {A}").split()[-1]
    assert "older copy" in run(f"verify old answers.csv skills.csv --receipt {receipt}", 3)
    book.loc[B, "Q0"] ^= 1
    book.to_csv("answers.csv")
    assert "their answers or the skills differ" in run(f"verify {FILES}", 3)


def test_the_key_may_lie_elsewhere(run):
    run("fit apart answers.csv skills.csv --key secret")
    run(f"forget-students apart answers.csv skills.csv --key secret --ids {A}")
    assert Path("secret").read_bytes().strip() not in b"".join(contents("apart").values())
    run("verify apart answers.csv skills.csv", 3)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_at_any_rename_leaves_the_folder_as_before_or_as_after(book):
    before, outcomes, replace = contents(), [], os.replace
    shutil.copytree("school", "old")
    for last in range(1, 30):
        if not (child := os.fork()):
            calls = iter(range(1, 99))
            os.replace = lambda *a: os._exit(9) if next(calls) == last else replace(*a)  # noqa: B023
            os._exit(main(f"forget-students {FILES} --ids {A}".split()))
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        cd.Register("school").verify("answers.csv", "skills.csv")
        outcomes.append(contents() != before)
        if outcomes[-1]:
            assert contents().keys() - before.keys() == {"report.html", "report-1.html"}
            assert A.encode() not in contents()["diagnoses.csv"] + contents()["model.safetensors"]
        shutil.rmtree("school")
        shutil.copytree("old", "school")
        if code == 0:
            break
    assert (code, outcomes) == (0, sorted(outcomes))
    assert 1 < sum(outcomes) < len(outcomes)


def test_requests_at_once_lose_none_and_need_neither_torch_nor_jupyter(book):
    code = (
        "import sys; from unlearnkit.cli import main; code = main(sys.argv[1:]); "
        "sys.exit(code or bool({'IPython', 'matplotlib', 'xgboost', 'torch'} & set(sys.modules)))"
    )
    command = [sys.executable, "-c", code, "forget-students", *FILES.split(), "--ids", IDS[9]]
    with subprocess.Popen(command) as other, ThreadPoolExecutor(3) as pool:
        forget = cd.Register("school").forget
        list(pool.map(lambda one: forget(book, "skills.csv", students=one), (A, B, C)))
    assert other.returncode == 0
    assert_model_is_of(book.drop([A, B, C, IDS[9]]))
    assert len(record()["entries"]) == 5


def test_the_report_is_short_plain_and_about_this_request(run):
    run(f"forget-students {FILES} --ids {A} {B} --reference '<b>T-17'")
    page = contents()["report.html"].decode()
    text = re.sub("<[^>]*>", " ", page.partition("</style>")[2])
    assert re.match(r" +Deletion report +For 2 students.* held an id.* now holds nothing", text)
    assert "Your reference: &lt;b&gt;T-17" in text
    assert "The two are identical" in text
    assert "still holds 2 students" in text
    assert len(re.findall("<h2>", page)) == 4
    assert len(text.split()) < 400
    assert not re.search(r"AUC|LiRA|\bratio|tally|HMAC|hash|diagnos|\b[Tt]he(y|m|ir)\b", text)
