"""Each exercise keeps the convention. That the solutions pass their checks is nbval's part."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
CHAPTERS = re.findall(r"file: notebooks/(\w+)", (ROOT / "_toc.yml").read_text("utf-8"))
GRADES = ["easy", "medium", "hard"]

SHAPE = re.compile(
    r"```\{exercise\} \S[^\n]*\n:label: (?P<label>[\w-]+)\n\n"
    r"\*(?P<kind>Derivation|Code|Judgement), (?P<grade>easy|medium|hard)\.\*\s(?:(?!```).)+?"
    r"\n:::\{hint\}\n:class: dropdown\n\n(?:(?!```|:::).)+\n:::\n```\n"
    r"(?P<between>.*?)"
    r"```\{solution(?P<gated>-start)?\} (?P=label)\n:class: dropdown\n"
    r"(?(gated)```\n(?P<cells>.+)```\{solution-end\}\n|(?:(?!```).){40,})```\s*",
    re.S,
)


def source(name):
    return (ROOT / "book" / f"{name}.md").read_text("utf-8").replace("% spoiler\n\n", "")


def exercises(name):
    section = re.search(r"^## Exercises\n(.*?)(?:^## References\n|\Z)", source(name), re.M | re.S)
    return re.split(r"^(?=```\{exercise)", section[1], flags=re.M)[1:]


def cells(text):
    found = re.findall(r"```\{code-cell\} ipython3\n:tags: \[(.*?)\]\n\n(.*?)\n```", text, re.S)
    return [(set(tags.split(", ")), code) for tags, code in found]


def verify(exercise):
    found = SHAPE.fullmatch(exercise)
    assert found, "It needs a label, a kind and a grade, a folded hint and a folded solution."
    given = cells(found["between"])
    if not given:
        assert found["kind"] != "Code", "A code exercise needs a check and a starter."
        assert not found["between"].strip(), "Only a check and a starter precede the solution."
        return
    assert [tags for tags, _ in given] == [{"check", "remove-cell"}, {"starter", "remove-output"}]
    (_, check), (_, starter) = given
    checker = re.search(r"^@run\.checker\ndef (\w+)", check, re.M)[1]
    asserts = [node for node in ast.walk(ast.parse(check)) if isinstance(node, ast.Assert)]
    assert asserts, "The check asserts nothing."
    assert all(node.msg for node in asserts), "Each assertion needs a message."

    call = starter.splitlines()[-1]
    assert call.startswith(f"{checker}("), "The starter ends with its check."
    assert re.search(r"raise NotImplementedError|= \.\.\.", starter), "The starter is left blank."
    compared = [code for tags, code in cells(found["cells"] or "") if "nbval-check-output" in tags]
    assert any(code.endswith(f"\n{call}") for code in compared), "nbval checks the solution."
    assert any(f"{checker}.rejects(" in code and "run.claim(" in code for code in compared), (
        "A claim shows that the check rejects a wrong answer."
    )


@pytest.mark.parametrize("name", CHAPTERS)
def test_each_exercise_keeps_the_convention(name):
    assert len(exercises(name)) == source(name).count("```{exercise")
    for exercise in exercises(name):
        print(exercise.partition("\n")[0])  # the last line shown names the one that fails
        verify(exercise)


@pytest.mark.parametrize("name", CHAPTERS)
def test_each_chapter_has_a_mix_with_the_easiest_first(name):
    kinds, grades = zip(
        *re.findall(r"^\*(\w+), (easy|medium|hard)\.\*", source(name), re.M), strict=True
    )
    assert len(set(kinds)) >= 2
    assert len(set(grades)) >= 2
    assert list(grades) == sorted(grades, key=GRADES.index)


def test_there_are_at_least_forty_with_labels_of_their_own():
    labels = [re.search(":label: (.*)", each)[1] for name in CHAPTERS for each in exercises(name)]
    assert len(set(labels)) == len(labels) >= 40


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("*Code, easy.* ", ""),
        (":::{hint}\n:class: dropdown", ":::{hint}"),
        ("forget-a-mean\n:class: dropdown", "forget-a-mean"),
        ("{solution-start} forget-a-mean", "{solution-start} another"),
        ("[starter, remove-output]", "[remove-output]"),
        ("[nbval-check-output]", "[]"),
        ("raise NotImplementedError", "return 0"),
        ("check_mean.rejects(*wrong)", "True"),
        ("(count - 1)\n\n\ncheck_mean(forget_one)", "(count - 1)"),
    ],
)
def test_a_breach_would_be_caught(old, new):
    exercise = exercises("forgetting")[0]
    verify(exercise)
    with pytest.raises(AssertionError):
        verify(exercise.replace(old, new))
