"""The command, as someone on a device would use it."""

import json
import os
import shlex
import struct
import subprocess
import sys
import zlib
from hashlib import sha256
from pathlib import Path

import pytest
from PIL import Image

from unlearnkit import edge, vision
from unlearnkit._core import files as _files
from unlearnkit.cli import main

DEFAULT = "forget-class old twos --label 2 --out new --meter none"
FORGET = f"{DEFAULT} --method clue-dependable"
REPORT_1 = Path(__file__).with_name("edge") / "fixtures" / "report-1.json"


@pytest.fixture(autouse=True)
def _device(tmp_path, monkeypatch, cnn, digits):
    monkeypatch.chdir(tmp_path)
    vision.save_model(cnn, "old")
    for name, label in (("twos", 2), ("eights", 8)):
        Path(name).mkdir()
        for number, pixels in enumerate(digits.train[digits.train.among([label])].pixels[:40]):
            Image.fromarray(pixels[0].numpy()).save(f"{name}/{number}.png")


def run(line):
    return main(shlex.split(line))


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def read(name):
    return json.loads(Path(name).read_text())


def imports(line):
    command = [sys.executable, "-X", "importtime", "-m", "unlearnkit", *line.split()]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    return {row.rpartition("|")[2].strip() for row in result.stderr.splitlines()}


def test_help_loads_nothing_heavy_and_forgetting_only_torch():
    assert not imports("forget-class --help") & {"torch", "numpy"}
    loaded = imports(f"{FORGET} --threads 1")
    assert "torch" in loaded
    heavy = {"pandas", "xgboost", "matplotlib", "sklearn", "IPython", "onnx", "torch._dynamo"}
    assert not loaded & heavy


def test_two_requests_leave_both_forgotten_and_the_inputs_alone(digits, capsys):
    before = files()
    assert run(f"{FORGET} --report reports/1.json") == 0
    said = capsys.readouterr().out
    assert "'2' is hidden: it was the answer for 100%" in said
    assert "forgot" not in said.lower()
    assert read("reports/1.json")["outcome"] == "hidden"
    assert run("forget-class new eights --label 8 --out newer --report 2.json --meter none") == 0
    assert capsys.readouterr().out.startswith("Forgot '8': it was the answer for")
    assert read("2.json")["outcome"] == "forgotten"
    assert before.items() <= files().items()
    answers = vision.predict(vision.load_model("newer"), digits.test.images).argmax(1)
    assert not {2, 8} & set(answers.tolist())
    assert (answers == digits.test.labels)[~digits.test.among([2, 8])].float().mean() > 0.95
    report = read("2.json")
    assert (report["forgotten"], report["forgotten_earlier"], report["pictures"]) == (
        True,
        ["2"],
        40,
    )
    assert report["mean"]["wall_s"] >= sum(each["wall_s"] for each in report["phases"].values())
    assert report["mean"]["energy_j"] == "not measured"


@pytest.mark.parametrize(("label", "index"), [("c", 2), ("2", 2), ("7", 2)])
def test_a_label_is_a_name_first_and_then_an_index(cnn, label, index):
    vision.save_model(cnn, "old", classes=list("ab7defghij" if label == "7" else "abcdefghij"))
    assert run(f"{FORGET} --label {label}") == 0
    assert vision.load_model("new").card.forgotten == (index,)


def test_pictures_as_people_have_them(capsys):
    two, exif = Image.open("twos/0.png").resize((400, 400), Image.Resampling.BICUBIC), Image.Exif()
    exif[0x0112] = 6
    Path("mixed/more").mkdir(parents=True)
    two.convert("RGB").rotate(90).save("mixed/A.JPG", exif=exif)
    two.convert("RGBA").save("mixed/more/é b.PNG")
    two.crop((-50, 0, 450, 400)).save("mixed/c.jpeg")
    for junk in ("notes.txt", ".DS_Store", "._A.JPG"):
        Path("mixed", junk).write_text("junk")
    assert run("forget-class old mixed --label 2 --out new --report r --method mask") == 0
    assert (read("r")["pictures"], read("r")["before"]) == (3, 1)
    said = capsys.readouterr().err
    assert "Left out 1 files" in said
    assert "With under 5 pictures" in said


def test_damaged_and_oversized_pictures_are_named(capsys):
    content = Path("twos/0.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 9000, 9000) + content[24:29]
    huge = content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]
    for name, data, cause in (("z.png", huge, "80,000,000"), ("y.png", content[:60], "truncated")):
        Path("twos", name).write_bytes(data)
        assert run(FORGET) == 2
        assert all(map(capsys.readouterr().err.__contains__, (name, cause)))
    os.mkfifo("twos/pipe.jpg")
    assert run(f"{FORGET} --skip-damaged --report r") == 0
    assert (len(read("r")["skipped"]), read("r")["pictures"]) == (3, 40)


def test_failing_to_forget_writes_no_model():
    Path("new").write_text("older")
    assert run(f"{FORGET} --learning-rate 0 --report r") == 3
    assert (read("r")["forgotten"], read("r")["after"], read("r")["out"]) == (False, 1, None)
    assert Path("new").read_text() == "older"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{FORGET} --out old", "also an input"),
        (f"{FORGET} --out link", "also an input"),
        (f"{FORGET} --report twos/../twos/3.png", "also an input"),
        (f"{FORGET} --report new", "another output"),
        (f"{FORGET} --out twos", "is a folder"),
        (f"{FORGET} --out old/new", "cannot be written"),
        (f"{FORGET} --label 10", "index from 0 to 9"),
        (f"{FORGET} --label 8", "most often '2'"),
        (f"{FORGET} --method clue-txt", "Did you mean 'clue-text'"),
        (f"{DEFAULT} --learning-rate 1", "the default method, has no learning_rate"),
        (f"{FORGET} --method bs", "Give --others FOLDER"),
        (f"{FORGET} --threads 0", "threads must be"),
        (f"{FORGET} --meter nothing.csv", "no meter"),
        (f"{FORGET} --method mask --epochs 2", "Unknown setting"),
        ("forget-class resnet20-cifar10 twos --label birds --out new", "Did you mean 'bird'"),
        ("forget-class resnet20 twos --label 2 --out new", "or resnet20-cifar10"),
        ("forget-class twos/0.png twos --label 2 --out new", "not a safetensors file"),
        ("forget-class old nowhere --label 2 --out new", "no folder"),
        ("forget-class old empty --label 2 --out new", "holds no picture"),
        ("export old --out old", "also an input"),
        ("measure --report old -- cat old", "also an input"),
        ("measure --meter none -- false", "exit code 1"),
        ("energy old old", "not JSON"),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(line, message, capsys):
    Path("link").symlink_to("old")
    Path("empty").mkdir()
    before = files()
    assert run(line) == 2
    assert message in capsys.readouterr().err
    assert files() == before


def test_an_interrupted_write_leaves_the_old_file(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    Path("new").write_text("older")
    before = files()
    monkeypatch.setattr(_files.os, "fsync", interrupt)
    assert run(FORGET) == 130
    assert files() == before


def test_the_report_has_a_sensors_energy():
    Path("hwmon").mkdir()
    for name, value in {"name": "ina219", "power1_input": 3e6, "shunt_resistor": 1e4}.items():
        Path("hwmon", name).write_text(value if name == "name" else str(int(value)))
    assert run(f"{FORGET} --meter hwmon --report r") == 0
    assert read("r")["mean"]["power_w"] == pytest.approx(3, rel=1e-3)


def test_measuring(capsys):
    assert run("measure --runs 2 --threads 1 --meter none --report r -- sleep 0.05") == 0
    assert "standard deviation of 2 runs" in capsys.readouterr().out
    assert min(each["wall_s"] for each in read("r")["runs"]) > 0.05


def test_a_version_1_report_takes_its_energy_from_a_later_log(capsys):
    earlier = read(REPORT_1)
    times = [earlier["runs"][0]["started"] + step / 10 for step in range(-5, 200)]
    Path("log").write_text("time,watts\n" + "".join(f"{each},7\n" for each in times))
    assert run(f"energy '{REPORT_1}' log --report r") == 0
    assert read("r")["mean"]["energy_j"] == pytest.approx(7 * earlier["mean"]["wall_s"])
    assert (read("r").keys(), read("r")["phases"]) == (earlier.keys(), earlier["phases"])

    Path("early").write_text("time,watts\n1,7\n2,7\n")
    Path("newer").write_text(json.dumps(earlier | {"format_version": 2}))
    Path("other").write_text("[]")
    for line, message in {
        "r early": "clock",
        "newer log": "Upgrade",
        "other log": "no report",
    }.items():
        assert run(f"energy {line}") == 2
        assert message in capsys.readouterr().err


def test_exporting(cnn, twos):
    assert run("export old --out small.onnx --int8 eights") == 0
    assert (edge.OnnxModel("small.onnx")(twos[0]).argmax(1) == 2).float().mean() > 0.9


def test_damage_is_measured_or_accepted_unseen(digits, cnn, capsys):
    assert run("pictures digits tests --test --count 1000") == 0
    assert run(f"{FORGET} --method bs --learning-rate 0.01 --max-damage 100 --report r") == 0
    assert read("r")["damage"] == "not measured"
    assert "was not measured" in capsys.readouterr().out

    harmful = f"{FORGET} --out bad --method rl --learning-rate 0.05 --others tests --report r"
    assert run(harmful) == 4
    assert capsys.readouterr().out.startswith("Refused")
    assert (read("r")["out"], read("r")["forgotten"], Path("bad").exists()) == (None, False, False)
    assert run(f"{harmful} --max-damage 100") == 0
    rest = digits.test[digits.test.labels != 2]
    for key, model in (("before", cnn), ("after", vision.load_model("bad"))):
        right = vision.predict(model, rest.images).argmax(1) == rest.labels
        assert read("r")["damage"][key] == pytest.approx(right.double().mean().item(), abs=0.01)
    assert read("r")["damage"]["pictures"] == len(rest)
    assert "layers were adjusted" in read("r")["depth"]


def test_others_without_labels_are_compared_with_the_old_answers(capsys):
    Path("eights/broken.png").write_text("junk")
    assert run(f"{FORGET} --others eights --skip-damaged --report r") == 0
    assert read("r")["damage"].items() >= {"labelled": False, "pictures": 40, "points": 0}.items()
    assert run(f"{FORGET} --others twos") == 2
    assert "all show a forgotten class" in capsys.readouterr().err


def test_a_regrown_model_that_lost_too_much_is_refused_with_no_other_pictures(capsys):
    assert run(f"{DEFAULT} --steps 3 --report r") in (3, 4)
    assert read("r")["damage"]["points"] > 20
    assert "Forgot" not in capsys.readouterr().out
    assert not Path("new").exists()


def test_a_class_that_an_attack_finds_is_not_forgotten(monkeypatch, capsys):
    found = {"row_sum": 0.0, "top_direction": 0.4, "hole": float("nan")}
    monkeypatch.setattr("unlearnkit.edge.request.without_pictures", lambda *_, **__: found)
    assert run(f"{DEFAULT} --steps 40 --report r") == 3
    said = capsys.readouterr()
    assert "top direction, 40%; the hole, not applicable" in said.out
    assert "Going deeper" in said.err
    assert (read("r")["outcome"], read("r")["attacks"]["hole"]) == ("recovered", "not applicable")
    assert not Path("new").exists()


def test_a_name_that_two_classes_share_is_refused(cnn, capsys):
    vision.save_model(cnn, "old", classes=["crane", "b", "Two, deuce", "crane", *"efghij"])
    assert run(f"{FORGET} --label crane") == 2
    assert "0 (crane); 3 (crane)" in capsys.readouterr().err
    assert run(f"{FORGET} --label two") == 0


@pytest.mark.parametrize("line", [FORGET, "export old --out new.onnx"])
def test_a_huge_image_size_is_refused_before_the_work(cnn, line, capsys):
    vision.save_model(cnn, "old", image_shape=(1, 8192, 8192))
    assert run(line) == 2
    assert "the limit is 3 × 2048 × 2048" in capsys.readouterr().err


@pytest.mark.parametrize(("owner", "name"), [(os, "fsync"), (Path, "replace"), (Path, "unlink")])
@pytest.mark.parametrize("call", [1, 2])
def test_an_interrupt_leaves_a_model_with_its_own_report(monkeypatch, owner, name, call):
    Path("new").write_text("older")
    Path("r").write_text("older")
    real, calls = getattr(owner, name), []

    def interrupt(*given, **options):
        calls.append(given)
        if len(calls) == call:
            raise KeyboardInterrupt
        return real(*given, **options)

    monkeypatch.setattr(owner, name, interrupt)
    run(f"{FORGET} --report r")
    assert (Path("new").read_bytes() == b"older") == (Path("r").read_bytes() == b"older")
    assert (Path("r").read_bytes() == b"older") == (name != "unlink")
    if name == "unlink":
        assert read("r")["sha256"] == {"new": sha256(Path("new").read_bytes()).hexdigest()}
