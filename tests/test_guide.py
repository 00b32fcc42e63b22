"""Whatever the teachers' guide names exists, and each lesson's exercises are in its handouts."""

import ast
import inspect
import re
from functools import cache

import handouts
import papermill
import pytest
from labels import BOOK, CHAPTERS, ROOT, label_of

from unlearnkit import cd, instances, language, vision
from unlearnkit.experiments import Experiment

GUIDE = (BOOK / "teach" / "guide.md").read_text("utf-8")
DOMAINS = {"cd": cd, "vision": vision, "instances": instances, "language": language}
CHAPTER = re.compile(r"\{chapter\}`(\w+)`")
CODE = re.compile(r"(\{[\w:]+\})?`([^`]+)`")  # with a role before it, it is no code
WEEK = re.compile(r"^\| \d+\. .*", re.M)


def lessons(guide):
    """Each week of the term, and each other section of the guide."""
    return WEEK.findall(guide) + re.split(r"^(?=#+ )", WEEK.sub("", guide), flags=re.M)


def source(chapter):
    return (BOOK / f"{chapter}.md").read_text("utf-8")


@cache
def headings(chapter, spoilers=True):
    text = "\n".join(cell.source for cell in handouts.handout(chapter, spoilers=spoilers).cells)
    return re.findall(r"^#+ (.*)", text, re.M)


def missing_from_the_handouts(lesson):
    """The exercises and the quoted sections that a lesson's handouts lack."""
    listed = CHAPTER.findall(lesson)
    missing = [name for name in re.findall(r"handouts? `(\w+)`", lesson) if name not in listed]
    for line in lesson.splitlines():
        for label in references(line):
            page, name = label_of(label)
            if name.startswith("Exercise"):
                chapter = page.removeprefix("notebooks/")
                given_out = chapter in listed or not listed  # a section may be no lesson
                if not (given_out and name in headings(chapter, "`--spoilers`" in line)):
                    missing.append(label)
        for title in re.findall(r'(?:to|as far as) "([A-Z][^"]*)"', line):
            if not any(each.startswith(title) for name in listed for each in headings(name)):
                missing.append(title)
    return missing


def references(text):
    targets = re.findall(r"\{ref\}`([^`]+)`", text)
    return [each.rpartition("<")[2].removesuffix(">") for each in targets]


def methods_of(text):
    """The methods of each domain that some text calls."""
    called = [domain for name, domain in DOMAINS.items() if re.search(rf"\b{name}\.\w", text)]
    return {"all", "original", "retrain", *(name for each in called for name in each.METHODS)}


def unknown_code(lesson):
    """The pieces of code in a lesson that name something which the library and the book lack."""
    chapters = " ".join(map(source, CHAPTER.findall(lesson)))
    unknown = []
    for line in lesson.splitlines():
        pieces = [code for role, code in CODE.findall(line) if not role]
        words = {*CHAPTERS, *cd.DATASETS, *vision.DATASETS, *parameters(), "--spoilers"}
        words |= methods_of(chapters or line)
        for code in pieces:
            if code in words:
                continue
            try:
                words |= checked(ast.parse(code), words)
            except (AttributeError, KeyError, SyntaxError, TypeError):
                unknown.append(code)
    return unknown


def checked(tree, words):
    """Raise an error at the first unknown name. Return the parameters of the functions named."""
    match tree.body:
        case [ast.Assign([ast.Name(name)], value)] if name in words:
            arguments, found = [value], set()
        case [ast.Expr(ast.Attribute() as name)]:
            arguments, found = [], set(signature(name).parameters)
        case [ast.Expr(ast.Call(ast.Attribute() as name, arguments, keywords))]:
            signature(name).bind_partial(*arguments, **{each.arg: None for each in keywords})
            arguments, found = [*arguments, *keywords], set()
        case _:
            raise KeyError(ast.unparse(tree))
    for node in (node for each in arguments for node in ast.walk(each)):
        if isinstance(text := getattr(node, "value", None), str) and text not in words:
            raise KeyError(text)
    return found


def signature(name):
    owner = (DOMAINS | {"experiment": Experiment, "run": Experiment})[ast.unparse(name.value)]
    return inspect.signature(getattr(owner, name.attr))


@cache
def parameters():
    paths = (ROOT / "notebooks" / f"{name}.ipynb" for name in CHAPTERS)
    return {name for path in paths for name in papermill.inspect_notebook(path)}


def test_each_exercise_is_in_a_handout_of_its_lesson():
    assert [name for each in lessons(GUIDE) for name in missing_from_the_handouts(each)] == []


def test_each_call_and_each_method_exists():
    assert [code for each in lessons(GUIDE) for code in unknown_code(each)] == []


def test_each_plan_lists_its_chapters_and_the_term_has_them_all():
    plans = [each for each in lessons(GUIDE) if "| Minutes |" in each]
    assert len(plans) >= 6
    assert all(map(CHAPTER.search, plans))
    assert set(CHAPTER.findall(" ".join(WEEK.findall(GUIDE)))) == set(CHAPTERS)


@pytest.mark.parametrize(
    ("text", "missing"),
    [
        ('{ref}`this one <which-rows>`, in the handout `hif`, to "Exercises"', []),
        ("{ref}`few-false-alarms`", ["few-false-alarms"]),
        ("the handout `mia`", ["mia"]),
        ("{ref}`guess-the-strength`", ["guess-the-strength"]),
        ("{ref}`guess-the-strength`, with `--spoilers`", []),
        ('to "No such section"', ["No such section"]),
    ],
)
def test_what_a_handout_lacks_would_be_caught(text, missing):
    assert missing_from_the_handouts(f"{{chapter}}`hif`\n{text}") == missing


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("neggrad+", "neggrad"),
        ('experiment.audit(["neggrad+"])', 'experiment.audit(["neggrad"])'),
        ('experiment.audit(["scrub"])', 'experiment.audit(["npo"])'),
        ('instances.forget(m, method="scrub")', 'instances.forget(m, method="scrubs")'),
        ("instances.poisoned(data)", "instances.poisoned(data, colour=1)"),
        ("instances.prepare", "instances.prepared"),
        ('dataset = "digits"', 'dataset = "mnist"'),
        ('dataset = "digits"', 'data_set = "digits"'),
    ],
)
def test_a_wrong_name_would_be_caught(good, bad):
    assert unknown_code(f"{{chapter}}`examples`\n`{good}`, and not `{bad}`") == [bad]
