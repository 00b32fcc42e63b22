"""The README repeats stored figures and links to files, and neither may go stale."""

import csv
import re
import shlex
from pathlib import Path

from benchmarks import findings
from unlearnkit import vision
from unlearnkit.cli import main

ROOT = Path(__file__).resolve().parents[1]
README = (ROOT / "README.md").read_text("utf-8")


def test_the_findings_are_the_stored_ones(monkeypatch):
    made = {}
    monkeypatch.setattr(findings, "save", made.__setitem__)
    findings.main()
    _, *stored = csv.reader((ROOT / "book/results/findings.csv").read_text("utf-8").splitlines())
    (table,) = (block for block in README.split("\n\n") if "| Finding |" in block)
    shown = [line.strip("| ").split(" | ") for line in table.splitlines()[2:]]
    assert shown == stored == made["findings"].to_numpy().tolist()


def test_the_commands_run_as_typed_in_an_empty_folder(real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UNLEARNKIT_DATA", real_data)
    for line in re.findall(r"^unlearnkit (.*)", README, re.M):
        assert main(shlex.split(line, comments=True)) == 0
    assert vision.load_model("new.safetensors").card.forgotten == (2,)


def test_each_link_is_to_a_file():
    links = re.findall(r'(?:\]\(|src=")(?!https:)([^)"#]+)', README)
    assert len(links) > 10
    assert [link for link in links if not (ROOT / link).exists()] == []
