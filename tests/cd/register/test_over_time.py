"""What happens to a school's exports between one command and the next."""

import hashlib
import html
import json
import re
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from unlearnkit import cd
from unlearnkit.cd.register import marks, updating
from unlearnkit.cd.register.record import Record

FIXTURES = Path(__file__).parents[1] / "fixtures"
FILES, ITEMS = "school answers.csv skills.csv", ["Q1", "Q2", "Q3", "Q4"]
FIT, FORGET, VERIFY = f"fit {FILES}", f"forget-students {FILES}", f"verify {FILES}"
ID, LEAVER = "Student ID", "00110"
pytestmark = pytest.mark.filterwarnings("ignore::unlearnkit.cd.ReadingWarning")


def gradebook(seed=0):
    book = pd.DataFrame(np.random.default_rng(seed).integers(0, 2, (20, 4)), columns=ITEMS)
    book.insert(0, "Email", [f"u{n}@x.test" for n in range(20)])
    book.insert(0, ID, [f"{107 + n:05}" for n in range(20)])  # the leaver has the row 3
    return book


def named(book):
    names = [f"Ann {letter}son" for letter in "ABCDEFGHIJKLMNOPQRST"]
    book.insert(0, "Name", [*names[:3], "Odile Marchetti", *names[4:]])
    return book


def save(book, **options):
    book.to_csv("answers.csv", index=False, **options)


@pytest.fixture(autouse=True)
def place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"item": ITEMS, "skill": list("xyxy")}).to_csv("skills.csv", index=False)


@pytest.fixture
def book(run):
    save(book := gradebook())
    run(FIT)
    return book


def files(folder="school"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def students():
    return set(cd.load_model("school/model.safetensors").students)


def rows():
    return set(Path("school/diagnoses.csv").read_text("utf-8-sig").splitlines())


def everything(folder="school"):
    with zipfile.ZipFile(f"{folder}/diagnoses.xlsx") as archive:
        return b"\0".join([*files(folder).values(), *map(archive.read, archive.namelist())]).lower()


def report(number=""):
    page = Path(f"school/report{number}.html").read_text("utf-8")
    return html.unescape(re.sub("<[^>]*>", " ", page))


@pytest.fixture
def refused(run):
    def refused(command):
        before = files()
        said = run(command, 2)
        assert files() == before
        return said

    return refused


def unpadded(book):
    return book.assign(**{ID: book[ID].str.lstrip("0")})


# A request changes its leavers and nothing else, or is refused.
SERVED = {
    "by email": (lambda b: b, "--student Email --ids u3@x.test"),
    "by email, unannounced": (lambda b: b, "--ids U3@x.test"),
    "emails alone": (lambda b: b.drop(columns=ID), "--ids u3@x.test"),
    "no zeros": (unpadded, "--ids 110"),
    "no zeros, old id": (unpadded, f"--ids {LEAVER}"),
    "no zeros, no emails": (lambda b: unpadded(b).drop(columns="Email"), "--ids 110"),
    "cut off": (lambda b: b[:6], f"--ids {LEAVER}"),
    "others regraded": (lambda b: b.assign(Q1=b["Q1"] ^ (b.index != 3)), f"--ids {LEAVER}"),
    "newcomer": (
        lambda b: pd.concat(
            [b.drop(3), gradebook(1)[:1].replace({"00107": "5", "u0@x.test": "n@x"})]
        ),
        f"--ids {LEAVER}",
    ),
}


@pytest.mark.parametrize("case", SERVED)
def test_a_request_removes_its_leaver_and_nothing_else(run, book, case):
    before, (change, words) = rows(), SERVED[case]
    save(change(book))
    assert "Removed 1 student" in run(f"{FORGET} {words}")
    assert rows() == {row for row in before if not row.startswith(LEAVER)}
    save(book)
    run(VERIFY)


@pytest.mark.parametrize("theirs", [True, False], ids=["with their row", "without it"])
def test_a_request_never_reads_the_skills_or_new_items_into_the_model(run, book, theirs):
    before = rows()
    save(book.assign(Q5=1).drop([] if theirs else [3]))
    Path("other.csv").write_text("item,skill\nQ1,z\nQ2,x\nQ3,x\nQ4,x\nQ5,y")
    run(f"forget-students school answers.csv other.csv --ids {LEAVER}")
    assert rows() == {row for row in before if not row.startswith(LEAVER)}


REFUSED = {
    "lacks 17 of the students who stay": (lambda b: b[:2], f"--ids {LEAVER}"),
    "are not those that were counted": (lambda b: b.assign(Q1=1 - b["Q1"]), f"--ids {LEAVER}"),
    "could be the same person": (
        lambda b: b.drop(columns="Email").assign(**{ID: [f"pupil{n}x" for n in range(20)]}),
        "--ids pupil3x",
    ),
    "is the model's student '00110'": (
        lambda b: b.drop(columns="Email").assign(**{ID: "'" + b[ID]}),
        '''--ids "'00110"''',
    ),
    "is another's under": (
        lambda b: b.assign(SID=np.roll(b[ID], 1)),
        f"--student SID --ids {LEAVER}",
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_or_else_it_is_refused(refused, book, message):
    change, words = REFUSED[message]
    save(change(book))
    assert message in refused(f"{FORGET} {words}")
    assert "Give a Q-matrix" in refused(f"forget-students school answers.csv --ids {LEAVER}")


def test_a_second_account_must_be_named_or_disowned(run, refused, book):
    book.loc[20] = ["00500", "u3@x.test", 1, 1, 1, 1]
    save(book)
    run(FIT)
    assert "is the model's student '00500'" in refused(f"{FORGET} --ids {LEAVER}")
    run(f"{FORGET} --ids {LEAVER} --different 00500")
    assert "up to date" in run(FIT)
    assert "00500" in students()


def test_a_request_for_a_network_says_that_the_others_moved(run, refused, book):
    run(f"{FIT} --architecture kscd --seed 2")
    save(book.assign(Q1=1 - book["Q1"]))
    assert "not those that were learned" in refused(f"{FORGET} --ids {LEAVER}")
    save(unpadded(book)[::-1])
    assert "Other students' estimates changed too" in run(f"{FORGET} --ids {LEAVER}")
    save(book)
    run(VERIFY)


# fit loses nothing unasked.
def swapped(book):
    """One answer goes and others come, so that no student's or item's count falls."""
    book = book.astype(object)
    book.loc[0, "Q1"], book.loc[0, "Q3"], book.loc[1, "Q1"] = None, 1, 1
    return book


LOSSES = {
    "18 of the model's 20 students, and 70 answers": lambda b: b[2:4],
    "20 of the model's 20 students, and 78 answers": lambda b: b.assign(
        **{ID: "B" + b[ID], "Email": "b" + b["Email"]}
    ),
    "0 of the model's 20 students, and 20 answers": lambda b: b.drop(columns="Q4"),
    "0 of the model's 20 students, and 1 answer.": swapped,
    "change the marks of 20 students": lambda b: b.assign(Q2=1 - b["Q2"], Q4=gradebook(1)["Q4"]),
}


@pytest.mark.parametrize("architecture", ["tally", "kscd"])
@pytest.mark.parametrize("message", LOSSES)
def test_fit_says_what_it_would_lose(run, refused, message, architecture):
    book = gradebook().astype(object)
    book.loc[0, "Q3"] = book.loc[1, "Q1"] = None
    save(book)
    run(f"{FIT} --architecture {architecture}")
    save(LOSSES[message](book))
    assert message in refused(FIT)
    run(f"{FIT} --replace")
    run(VERIFY)


@pytest.mark.parametrize("option", ["", "--clip", "--threshold 0.6", "--duplicates best"])
def test_one_changed_mark_needs_replace_and_is_told(run, refused, book, option):
    Path("skills.csv").write_text(Path("skills.csv").read_text() + "Q5,z\n")
    save(book := book.assign(Q5=1))
    assert "marks" not in run(FIT)
    book.loc[5, "Q1"] ^= 1
    save(book)
    assert "change the marks of 1 student ('00112')" in refused(f"{FIT} {option}")
    assert "change the marks of 1 student" in run(f"{FIT} {option} --replace")


def test_a_stored_answer_is_not_counted_again_unasked(refused, book):
    save(pd.concat([book, book[:2]]))
    assert "change the marks of 2 students" in refused(f"{FIT} --duplicates all")


def test_a_deleted_model_is_made_again_only_if_nothing_is_lost(run, refused, book):
    Path("school/model.safetensors").unlink()
    save(book[:10])
    assert "cannot tell what this export would lose" in refused(FIT)
    save(book)
    run(FIT)
    run(VERIFY)


# A leaver stays out.
RESPELLED = [
    ("S007", "S7"),
    ("S007", "s-007"),
    ("007", "'007"),
    ("007", '="007"'),
    ("007", "7.0"),
    ("1234567", "1,234,567"),
    ("123456789012", "1.23457E+11"),
    ("1234567890123456789", "1234567890123450000"),
    ("123456789", "1.23E8"),
    ("123456789", "123456789 (withdrawn)"),
    ("123456789", "left 123456789"),
    ("415 [new]", "415"),
    ("ida.voss@old.test", "ida.voss@new.test"),
    ("3-12", "12-Mar"),
    ("José", "Jose"),
    ("José", "JosÃ©"),
    ("Jose", "JOSÉ"),
    ("Łukasz Wójcik", "Lukasz Wojcik"),
    ("Łukasz Wójcik", "?ukasz Wójcik"),
    ("Ann Lee", "Lee, Ann"),
    ("O'Neil", "O’Neil"),
    ("Иван Петров", "???? ??????"),
]


def one_column(ids):
    book = gradebook().drop(columns="Email")[: len(ids)]
    return book.assign(**{ID: ids})


@pytest.mark.parametrize(("first", "later"), RESPELLED)
def test_a_leaver_stays_out_in_any_spelling(first, later):
    register = cd.Register("school")
    register.fit(one_column([first, "ann", "bob"]), "skills.csv")
    register.forget(one_column([first, "ann", "bob"]), "skills.csv", students=first)
    try:
        said = str(register.fit(one_column([later, "ann", "bob", "cy"]), "skills.csv"))
    except ValueError as error:
        said = str(error)
    assert f"Cannot tell whether {later!r}" in said
    assert "'cy'" not in said
    assert later not in students()
    register.fit(one_column([later, "ann", "bob", "cy"]), "skills.csv", different=later)
    assert later in students()


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Łukasz Wójcik", "cp1250"),
        ("Łukasz Wójcik", "cp852"),
        ("José Núñez", "mac_roman"),
        ("Роман Хохлов", "cp1251"),
        ("林小雨", "gbk"),
        ("山田 太郎", "shift_jis"),
        ("Роман Хохлов", "one row"),
        ("Łukasz à Wójcik", "one row"),
    ],
)
def test_a_leaver_stays_out_in_any_code_page(run, refused, name, encoding):
    save(book := one_column([name, "ann", "bob"]))
    run(FIT)
    run(f"{FORGET} --ids '{name}'")
    if encoding == "one row":
        Path("answers.csv").write_bytes(
            Path("answers.csv").read_bytes() + "Zoë,1,1,1,1\n".encode("cp1252")
        )
    else:
        save(book, encoding=encoding)
    assert "--encoding" in refused(FIT)
    if encoding != "one row":
        assert "Left out 1 student who had asked" in run(f"{FIT} --encoding {encoding}")


@pytest.mark.parametrize(
    ("columns", "changed"),
    [
        ([ID, "Email"], ID),
        (["Name", "Email"], "Email"),
        (["Name", ID, "Email"], ID),
    ],
)
@pytest.mark.parametrize("in_the_request", [True, False])
def test_a_leaver_stays_out_under_any_column(run, refused, columns, changed, in_the_request):
    save(book := named(gradebook())[columns + ITEMS])
    run(FIT)
    save(book if in_the_request else book.drop(3))
    run(f"{FORGET} --ids {book.loc[3, changed]}")
    book.loc[3, changed] = "new@elsewhere.test" if changed == "Email" else "90001"
    save(book)
    assert f"Cannot tell whether '{book.loc[3, changed]}'" in refused(FIT)
    run(f"{FORGET} --ids {book.loc[3, changed]}")
    assert "Left out 1 student" in run(FIT)
    assert len(students()) == 19
    run(VERIFY)


def test_the_folder_follows_a_leaver_through_two_changes(run, refused, book):
    run(f"{FORGET} --ids {LEAVER}")
    book.loc[3, "Email"] = "new@elsewhere.test"
    save(book)
    run(FIT)
    save(book.replace({LEAVER: "90001"}))
    assert "Cannot tell whether '90001'" in refused(FIT)


@pytest.mark.parametrize(
    ("name", "address"), [("Odile Marchetti", "other@x.test"), ("Otto Marchetti", "u3@x.test")]
)
def test_a_namesake_and_a_brother_are_asked_about(run, refused, name, address):
    save(book := named(gradebook()))
    run(FIT)
    run(f"{FORGET} --ids {LEAVER}")
    book.loc[20] = ["Luca Marchetti", "80001", "luca@x.test", 1, 1, 1, 1]  # only the surname
    book.loc[3, ["Name", ID, "Email"]] = name, "90001", address
    save(book)
    assert "Cannot tell whether '90001' had" in refused(FIT)
    run(f"{FIT} --different 90001")
    assert "up to date" in run(FIT)
    assert {"80001", "90001"} < students()
    if address == "u3@x.test":
        assert "is the address of the students" in refused(f"{FORGET} --ids {address}")


@pytest.mark.parametrize("heading", ["No.", "#", "ID", "Nr", ""])
def test_a_row_counter_is_no_id_and_an_unknown_heading_is_asked_about(run, refused, heading):
    book = named(gradebook()).rename(columns={"Name": "Apellido"}).drop(columns=[ID, "Email"])
    book.insert(0, heading, range(1, 21))
    save(book)
    if heading == "ID":
        run(FIT)
        assert "numbered by row" in refused(f"{FORGET} --ids 4")
    else:
        assert re.search("--student, from .*'Apellido'", run(FIT, 2))
    assert "told apart by the column 'Apellido'" in run(f"{FIT} --student Apellido --replace")
    run(f"{FORGET} --ids 'Odile Marchetti'")


@pytest.mark.parametrize("export", ["old", "new"])
@pytest.mark.parametrize("name", [LEAVER, "u3@x.test"])
def test_a_former_student_can_still_ask(run, refused, book, export, name):
    save(book.drop(3))
    run(f"{FIT} --replace")
    save(book if export == "old" else book.drop(3))
    run(f"{FORGET} --ids {name}")
    assert "had been in the model, until an update dropped them" in report()
    save(book)
    assert "Left out 1 student" in run(FIT)


def test_somebody_who_is_only_in_the_export_can_ask_by_address(run, book):
    book.loc[20] = ["00500", "new@x.test", 1, 1, 1, 1]
    save(book)
    assert "had no place in the model" in run(f"{FORGET} --ids New@x.test")
    assert "Left out 1 student" in run(FIT)


def test_one_person_is_counted_once_however_they_are_named(run, book):
    for names in (f"{LEAVER} u3@x.test", f"u3@x.test {LEAVER}", "u3@x.test"):
        assert "still holds 1 student" in run(f"{FORGET} --ids {names}")
        assert "the data of 1 student from" in report()
    assert [each["count"] for each in json.loads(files()["record.json"])["entries"][1:]] == [1] * 3


@pytest.mark.parametrize("architecture", ["tally", "kscd"])
def test_the_export_of_a_request_verifies_though_it_is_newer(run, book, architecture):
    run(f"{FIT} --architecture {architecture}")
    Path("skills.csv").write_text(Path("skills.csv").read_text() + "Q5,z\n")
    book.loc[20] = ["00500", "new@x.test", 1, 1, 1, 1]
    save(book.assign(Q5=1))
    run(f"{FORGET} --ids {LEAVER}")
    assert "newer than the model, by 1 student and 24 answers" in run(VERIFY)
    Path("skills.csv").write_text(Path("skills.csv").read_text().replace("Q1,x", "Q1,y"))
    assert "the skills differ" in run(VERIFY, 3)


@pytest.mark.parametrize("first", ["sid", "user"])
def test_an_id_that_the_model_has_is_never_a_heading(run, first):
    save(one_column([first, "ann", "bob"]))
    run(FIT)
    Path("ids.txt").write_text(f"{first}\nann\n")
    run(f"{FORGET} --ids-from ids.txt")
    assert students() == {"bob"}


# Nothing in the folder names a leaver, or depends on their answers.
def test_two_schools_that_differ_in_the_leavers_answers_end_in_the_same_bytes(run, monkeypatch):
    class Noon:
        now = staticmethod(lambda _: pd.Timestamp("2026-05-11 12:00Z").to_pydatetime())

    monkeypatch.setattr("unlearnkit.cd.register.record.datetime", Noon)
    Path("key").write_text("7" * 64)
    ends = []
    for answers in ([1, 1, 0, 1], [0, None, 1, 0]):
        book = gradebook().astype(object)
        book.loc[3, ITEMS] = answers
        save(book)
        for command in (FIT, f"{FORGET} --ids 00120", f"{FORGET} --ids {LEAVER}"):
            run(f"{command} --key key")
        ends.append(files())
        shutil.rmtree("school")
    assert ends[0] == ends[1]


@pytest.mark.parametrize(
    "reference", ["for U3@X.TEST", "marchetti, odile", "Ms Marchetti", "case 00110/b", "110"]
)
@pytest.mark.parametrize("rows", [[], [3]], ids=["with their row", "without it"])
def test_a_reference_may_not_name_the_leaver(run, refused, reference, rows):
    save(named(gradebook()))
    run(FIT)
    save(named(gradebook()).drop(rows))
    assert "holds a student's id" in refused(f"{FORGET} --ids {LEAVER} --reference '{reference}'")


@pytest.mark.parametrize("label", [LEAVER, "u3@x.test", "'odile marchetti'"])
def test_a_later_leaver_goes_from_the_options_and_from_old_reports(run, label):
    save(named(gradebook()))
    run(f"{FIT} --ignore {label}")
    receipt = run(f"{FORGET} --ids 00120 --reference 'from Odile Marchetti'").split()[-1]
    assert b"marchetti" in everything()
    run(f"{FORGET} --ids {LEAVER}")
    run(f"{FIT} --ignore {label}")
    assert not re.search(rb"\b00110\b|u3@x|odile|marchetti", everything())
    assert "Its reference was removed" in report("-1")
    run(f"{VERIFY} --receipt {receipt}")
    assert len(students()) == 18


def test_a_row_that_shares_a_leavers_surname_stays_ignored(run):
    book = named(gradebook())
    book.loc[20] = ["Demo Marchetti", "9000", "demo@x.test", 1, 1, 1, 1]
    save(book)
    run(f"{FIT} --ignore 'Demo Marchetti'")
    run(f"{FORGET} --ids {LEAVER}")
    run(FIT)
    assert "9000" not in students()


@pytest.mark.parametrize("name", ["resit for Odile Marchetti", "Marchetti resit", f"for {LEAVER}"])
def test_no_exports_name_may_name_a_leaver(run, refused, name):
    Path("term").mkdir()
    named(gradebook()).to_csv("term/week 1.csv", index=False)
    named(gradebook(1))[2:4].to_csv(f"term/{name}.csv", index=False)
    run("fit school term skills.csv")
    assert name in refused(f"forget-students school term skills.csv --ids {LEAVER}")
    Path(f"term/{name}.csv").rename("term/resit.csv")
    run("fit school term skills.csv --replace")
    run(f"forget-students school term skills.csv --ids {LEAVER}")
    assert not re.search(rb"00110|marchetti", everything())
    Path("term/resit.csv").rename(f"term/{name}.csv")
    assert name in refused("fit school term skills.csv --replace")


def test_a_skill_may_share_a_word_with_a_leaver_but_not_the_whole_name(run, refused):
    save(named(gradebook()))
    Path("skills.csv").write_text("item,skill\nQ1,x\nQ2,x\nQ3,x\nQ4,Plan for Odile Marchetti")
    run(FIT)
    assert "Plan for Odile" in refused(f"{FORGET} --ids {LEAVER}")
    Path("skills.csv").write_text("item,skill\nQ1,x\nQ2,x\nQ3,x\nQ4,Marchetti's constant")
    run(FIT)
    run(f"{FORGET} --ids {LEAVER}")


def test_what_a_student_wrote_is_never_remembered(run):
    ends = []
    Path("key").write_text("7" * 64)
    for words in ("alpha", "beta"):
        book = gradebook()
        book.insert(2, "Reflection", [f"{words} {letter}" for letter in "abcdefghijklmnopqrst"])
        save(book.assign(Essay=book["Reflection"]))
        run(f"{FIT} --key key")
        ends.append(json.loads(files()["record.json"])["roster"])
        shutil.rmtree("school")
    assert ends[0] == ends[1]


@pytest.mark.parametrize("theirs", [True, False], ids=["with their rows", "without them"])
def test_a_skill_that_only_the_leaver_named_goes_with_them(run, refused, theirs):
    log = gradebook().melt([ID], ITEMS, "item", "score").assign(skills="Sums")
    log.loc[3, "skills"] = "Sums;Dyslexia support"
    save(log)
    run("fit school answers.csv")
    assert "The skills are not those" in refused(f"{FORGET} --ids {LEAVER}")
    save(log if theirs else log[log[ID] != LEAVER])
    assert "Nobody else's estimates changed" in run(
        f"forget-students school answers.csv --ids {LEAVER}"
    )
    assert b"dyslexia" not in everything()
    run("verify school answers.csv")


# verify covers each file.
DAMAGE = {
    "diagnoses.csv": lambda name: shutil.copy(f"old/{name}", "school"),
    "diagnoses.xlsx": lambda name: shutil.copy(f"old/{name}", "school"),
    "answered.safetensors": lambda name: shutil.copy(f"old/{name}", "school"),
    "report.html": lambda name: Path("school", name).write_text("All is well"),
    "report-1.html": lambda name: Path("school", name).unlink(),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_an_altered_file_fails_verification_and_fit_makes_it_again(run, book, name):
    shutil.copytree("school", "old")
    run(f"{FORGET} --ids {LEAVER}")
    before = files()
    DAMAGE[name](name)
    assert name in run(VERIFY, 3)
    assert f"missing or altered: {name}" in run(FIT)
    assert files() == before


@pytest.mark.parametrize("name", ["diagnoses (copy).csv", "a.bak", "old/notes", ".hidden"])
def test_any_other_file_fails_verification(run, book, name):
    Path("school/old").mkdir()
    for allowed in ("school/.DS_Store", "school/old/Thumbs.db", "school/answers.csv"):
        shutil.copy("answers.csv", allowed)
    run(verify := "verify school school/answers.csv skills.csv")
    shutil.copy("school/diagnoses.csv", f"school/{name}")
    assert f"leaver: '{name}'." in run(verify, 3)


# A report says what happened, and only that.
SENTENCES = {
    "removed": "Removed 1 student",
    "subtracted": "were subtracted",
    "rebuilt": "built again from the beginning",
    "compared": "The two are identical",
    "not compared": "No second model",
    "others spared": "Nobody else's estimates changed",
    "untouched": "left as it was",
    "again": "had asked before",
    "outside": "had no place in the model",
    "still there": "still holds 1 student",
}
SPARED = {"removed", "others spared"}
STORIES = {
    "plain": (lambda b: b, LEAVER, SPARED | {"subtracted", "compared", "still there"}),
    "part": (lambda b: b[:5], LEAVER, SPARED | {"subtracted", "not compared", "still there"}),
    "deleted": (lambda b: b.drop(3), LEAVER, SPARED | {"rebuilt"}),
    "repeated": (lambda b: b, "00120", {"untouched", "again", "still there"}),
    "stranger": (
        lambda b: pd.concat([b, b[:1].assign(**{ID: "5", "Email": "n@x.test"})]),
        "5",
        {"untouched", "outside", "still there"},
    ),
}


@pytest.mark.parametrize("story", STORIES)
def test_each_report_has_its_own_sentences_and_no_others(run, book, story):
    change, student, expected = STORIES[story]
    run(f"{FORGET} --ids 00120")
    save(change(book))
    run(f"{FORGET} --ids {student}")
    assert {name for name, words in SENTENCES.items() if words in report()} == expected
    assert "the folder “school”" in report()


def test_the_diagnoses_are_in_a_persons_order_and_the_same_in_both_files(run):
    ids = ["=1+1", "Al", "Bartholomew", "Cy <&>", "s2", "s10"]
    save(one_column(ids[::-1]))
    run(FIT)
    expected = cd.load_model("school/model.safetensors").diagnose(ids).round(4)
    found = pd.read_excel("school/diagnoses.xlsx", index_col=0)
    pd.testing.assert_frame_equal(found, expected, check_names=False)
    text = expected.rename(index={"=1+1": "'=1+1"}).to_csv(lineterminator="\n")
    assert files()["diagnoses.csv"] == text.encode("utf-8-sig")


def test_too_many_diagnoses_are_refused_before_a_folder_is_made(run, monkeypatch):
    monkeypatch.setitem(updating.LIMITS, "pairs of a student and a skill", 39)
    save(gradebook())
    assert "has 40 pairs of a student and a skill" in run(FIT, 2)
    assert not Path("school").exists()
    run(f"{FIT} --large")


# Stored folders.
KEPT = "kept kept/answers.csv kept/skills.csv"


@pytest.mark.parametrize("command", [f"fit {KEPT}", f"forget-students {KEPT} --ids s-3"])
def test_a_folder_of_format_1_is_migrated_and_keeps_no_old_hash(run, command):
    shutil.copytree(FIXTURES / "register-1", "kept")
    first, request = json.loads(Path("kept/record.json").read_text())["entries"]
    assert "has format 1" in run(f"verify {KEPT} --receipt {request['hash']}")
    assert "now has format 2" in run(command)
    for old in (first["hash"], request["hash"], request["model_before"]):
        assert old[:16].encode() not in everything("kept")
    new = json.loads(Path("kept/record.json").read_text())["entries"][1]
    assert (new["time"], new["reference"], new["removed"]) == (request["time"], "T-1", 2)
    assert new["hash"] in Path("kept/report-1.html").read_text("utf-8")
    assert "Left out" in run(f"verify {KEPT} --receipt {new['hash']}")
    assert "format 1 no longer count" in run(f"verify {KEPT} --receipt {request['hash']}", 3)
    kept = set(cd.load_model("kept/model.safetensors").students)
    assert kept | {"s-3"} == {"s-3", "s-4", "s-5", "=1+1"}
    Path("kept/answers.csv").write_text(Path("kept/answers.csv").read_text().replace("007", "'007"))
    assert "Cannot tell whether" in run(f"fit {KEPT}", 2)


def test_a_folder_of_format_1_loses_nothing_and_has_its_diagnoses_checked(run):
    shutil.copytree(FIXTURES / "register-1", "kept")
    pd.read_csv("kept/answers.csv", dtype=str).drop(columns="Q3").to_csv("part.csv", index=False)
    assert "would lose 0 of the model's 4 students" in run("fit kept part.csv kept/skills.csv", 2)
    Path("kept/diagnoses.csv").write_text("student,Angles,Sums\n007,0.5,0.5\n")
    run(f"verify {KEPT}", 3)


def test_a_folder_of_format_2_verifies_and_knows_its_people(run):
    shutil.copytree(FIXTURES / "register-2", "kept")
    receipt = re.search("Receipt: (\\w+)", Path("kept/report.html").read_text("utf-8"))[1]
    assert "newer than the model, by 1 student" in run(f"verify {KEPT} --receipt {receipt}")
    assert "Cannot tell whether 's-9'" in run(f"fit {KEPT}", 2)
    model = hashlib.sha256(Path("kept/model.safetensors").read_bytes()).hexdigest()
    assert "an update dropped them" in run(f"forget-students {KEPT} --ids s-4")
    assert model in Path("kept/record.json").read_text()
    run(f"forget-students {KEPT} --ids bo@x.test")
    assert cd.load_model("kept/model.safetensors").students == ("s-3", "=1+1")


def test_an_older_record_keeps_a_leaver_out_of_a_new_domain_and_drops_what_was_written(run):
    save(book := gradebook().drop(columns=ID))
    run(FIT)
    run(f"{FORGET} --ids u3@x.test")
    key = files()["key"].strip()
    old = Record.open(Path("school/record.json"), key)
    whole = marks.id_mark(key, "u3@x.test"), marks.mark(key, "like", "u3@x.test")
    wrote = {marks.mark(key, "like", "i copied"), marks.mark(key, "spelling", "u0@x.test")}
    roster = {label: person | wrote for label, person in old.roster.items()}
    older = replace(old, entries=(), roster=roster).added(action="fit", leavers=[" ".join(whole)])
    Path("school/record.json").write_bytes(bytes(older))
    save(book.replace({"u3@x.test": "u3@new.test"}))
    assert "Cannot tell whether 'u3@new.test'" in run(FIT, 2)
    run(f"{FORGET} --ids u0@x.test")
    assert marks.mark(key, "like", "i copied").encode() not in files()["record.json"]
