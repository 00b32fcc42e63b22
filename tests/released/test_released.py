"""A program that was written from the last release's documentation keeps working."""

import json
import runpy
from pathlib import Path

import pytest

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "surface.json").read_text("utf-8"))
NOW = runpy.run_path(str(HERE / "surface.py"))
CHANGELOG = (HERE.parents[1] / "CHANGELOG.md").read_text("utf-8")
HEADINGS = " ".join(line for line in CHANGELOG.splitlines() if line.startswith("#"))


def accepts(now, then):
    """Whether each call that fitted ``then`` fits ``now``, and means the same."""
    now, then = ([[*each.split(" ", 2), ""][:3] for each in side] for side in (now, then))
    by_place = [[each for each in side if "POSITIONAL" in each[1]] for side in (now, then)]
    in_order = all(a[:2] == b[:2] for a, b in zip(*by_place, strict=False))
    old, new = ({name: (kind, default) for name, kind, default in side} for side in (then, now))
    kept = all(
        name in new and default in ("", new[name][1]) and new[name][0] in (kind, EITHER)
        for name, (kind, default) in old.items()
    )
    optional = all(d or "VAR" in kind for name, (kind, d) in new.items() if name not in old)
    return in_order and kept and optional


EITHER = "POSITIONAL_OR_KEYWORD"


@pytest.mark.parametrize(
    ("changed", "fits"),
    [
        (lambda a, b=1, *, c=2, d=3: 0, True),
        (lambda a=0, b=1, c=2: 0, True),
        (lambda a, b=5, *, c=2: 0, False),
        (lambda a, d=0, b=1, *, c=2: 0, False),
        (lambda a, *, b=1, c=2: 0, False),
        (lambda a, b=1, *, c=2, d: 0, False),
        (lambda z, b=1, *, c=2: 0, False),
        (lambda a, b=1: 0, False),
    ],
)
def test_a_break_would_be_caught(changed, fits):
    assert accepts(*map(NOW["parameters"], (changed, lambda a, b=1, *, c=2: 0))) == fits


def still_works(name, then):
    return NOW["exists"](name) and (then is None or accepts(NOW["signature"](name), then))


def test_each_name_keeps_its_signature_or_has_an_upgrade_step():
    broken = [name for name, then in RELEASED["names"].items() if not still_works(name, then)]
    assert [
        name for name in broken if f"`{name.removeprefix('unlearnkit.')}`" not in HEADINGS
    ] == []


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_each_command_has_its_flags(command):
    now, then = NOW["flags"]()[command], RELEASED["flags"][command]
    then = {flag: old for flag, old in then.items() if f"`{command} {flag}`" not in HEADINGS}
    assert {flag: now.get(flag) for flag in then} == then
    assert not any(required for flag, (_, required) in now.items() if flag not in then)


def test_each_notebook_has_its_parameters():
    now = NOW["notebook_parameters"](HERE.parents[1])
    for chapter, then in RELEASED["notebooks"].items():
        assert {name: now[chapter].get(name) for name in then} == then
