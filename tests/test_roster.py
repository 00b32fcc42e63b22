"""A handout and an answer key for each student of a class."""

import nbformat
import pandas as pd
import pytest
import roster

from unlearnkit import cd


def students(tmp_path, content, term=""):
    path = tmp_path / "names.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return roster.read_roster(path, term)


def test_a_seed_follows_the_name_and_the_term_alone(tmp_path):
    zoe, other = students(tmp_path, "Zoë A\nB\n")
    assert zoe.seed != other.seed
    assert students(tmp_path, "\ufefflate\r\n\r\n  Zoe\u0308   A \r\n")[1] == zoe
    for encoding in ("utf-16", "cp1252"):
        assert students(tmp_path, "Zoë A\r\n".encode(encoding)) == [zoe]
    assert students(tmp_path, "Zoë A", term="resit")[0].seed != zoe.seed


@pytest.mark.parametrize(
    ("name", "folder"), [("../../x", "x-7"), ("A: <b>", "a-b-7"), ("???", "7"), ("学生", "学生-7")]
)
def test_any_name_makes_a_harmless_folder(name, folder):
    assert roster.Student(name, 7).folder == folder


@pytest.mark.parametrize(
    ("content", "message"),
    [(" \n", "no names"), ("A\nB\nA ", "'A' twice"), (b"\x89PNG\0\0\1\2\0", "not text")],
)
def test_a_bad_roster_is_explained(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        students(tmp_path, content)


@pytest.mark.parametrize(
    ("given", "message"), [(["ration", "0.1"], "Did you mean 'ratio'"), (["ratio", "2"], "ratio")]
)
def test_a_bad_parameter_writes_nothing(tmp_path, given, message):
    students(tmp_path, "A")
    with pytest.raises(SystemExit, match=message):
        roster.main([f"{tmp_path}/names.txt", "hif", "--out", f"{tmp_path}/class", "-p", *given])
    assert not (tmp_path / "class").exists()


def test_each_student_gets_their_own_run_and_no_work_is_lost(tmp_path, capsys, exam):
    listed, out = students(tmp_path, "=1+1\nB\n"), tmp_path / "class"
    command = [f"{tmp_path}/names.txt", "hif", "--out", str(out), "--jobs", "1"]
    command += ["-p", "dataset", "simulated", "-p", "ratio", "0.1"]
    roster.main(command)

    key = pd.read_csv(out / "key" / "hif.csv")
    assert key["name"].tolist() == ["'=1+1", "B"]
    assert key["before"].nunique() == 2
    expected = cd.study(exam, ratio=0.1, seed=listed[1].seed)
    assert key["before"][1] == pytest.approx(expected.mia_auc["original"], abs=1e-3)

    text = nbformat.read(out / "key" / listed[1].folder / "hif.ipynb", 4).cells
    text = " ".join(cell.source for cell in text if cell.cell_type == "markdown")
    assert f"{key['before'][1]:.2f} to {key['shared'][1]:.2f}" in text
    assert "{glue" not in text

    sheet = out / "students" / listed[1].folder / "hif.ipynb"
    code = "\n".join(cell.source for cell in nbformat.read(sheet, 4).cells)
    assert f"seed: int = {listed[1].seed} " in code
    assert "ratio: float = 0.1 " in code

    capsys.readouterr()
    roster.main(command)
    assert "2 done, 0 to run" in capsys.readouterr().out

    sheet.write_text("my answers")
    with pytest.raises(SystemExit, match="someone's work"):
        roster.main(command)
    assert sheet.read_text() == "my answers"
