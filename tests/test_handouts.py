"""The students' notebooks: no solution, no markup, and nothing that they lack in order to run."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import handouts
import nbformat
import pandas as pd
import papermill
import pytest
from myst_blocks import MarkupError, parse
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from plain_markdown import Page
from plain_notebook import blank, finished, without_solutions

ROOT = Path(__file__).resolve().parents[1]
each_chapter = pytest.mark.parametrize("name", handouts.CHAPTERS)
SOLUTION = re.compile(r"```\{solution-start\}.*?\{solution-end\}|```\{solution\}.*?\n```", re.S)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("handouts")
    handouts.write(folder, spoilers=True)
    return folder


def source(name):
    return (ROOT / "book" / f"{name}.md").read_text("utf-8")


def tagged(book, tag):
    return [cell for cell in book.cells if tag in cell.metadata.get("tags", [])]


def phrases(text):
    """Each run of eight words or numbers, whatever lies between them."""
    words = re.findall(r"[A-Za-z0-9]+", text.replace("\\n", " "))
    return set(zip(*(words[start:] for start in range(8)), strict=False))


def leaked(name, content):
    secret = set().union(*map(phrases, SOLUTION.findall(source(name))))
    return (secret - phrases(SOLUTION.sub("", source(name)))) & phrases(content.decode())


def plain(text):
    return Page("notebooks/hif").convert(text)


def download(name):
    return finished(name, nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4))


@each_chapter
def test_no_solution_is_left_in_the_bytes(name, folder):
    content = (folder / f"{name}.ipynb").read_bytes()
    assert not leaked(name, content)
    assert b"output_type" not in content
    assert b".rejects(" not in content


def test_a_leak_would_be_caught():
    assert len(leaked("hif", (ROOT / "notebooks" / "hif.ipynb").read_bytes())) > 300


@each_chapter
def test_each_exercise_has_its_hint_its_cells_and_a_place_to_write(name, folder):
    book = nbformat.read(folder / f"{name}.ipynb", 4)
    nbformat.validate(book)
    text, count = "\n".join(c.source for c in book.cells), source(name).count("```{exercise}")
    assert len(re.findall(r"^### Exercise \d+: ", text, re.M)) == count
    assert text.count("<summary>") == source(name).count("{hint}")
    assert len(tagged(book, "answer")) == count
    for tag in ("check", "starter"):
        assert len(tagged(book, tag)) == source(name).count(f":tags: [{tag},")
    assert all(cell.metadata.jupyter.source_hidden for cell in tagged(book, "check"))
    assert papermill.inspect_notebook(folder / f"{name}.ipynb") == papermill.inspect_notebook(
        ROOT / "notebooks" / f"{name}.ipynb"
    )


@each_chapter
@pytest.mark.parametrize("make", [handouts.handout, download])
def test_no_markup_is_left_and_each_link_works(name, make, folder):
    keys = re.findall(r"@\w+\{(.*),", (ROOT / "book" / "references.bib").read_text("utf-8"))
    raw = r"\{[a-z:-]+\}`|```\{|:::|^(> )?:\w+:|^\(.*\)=$|\$\$ \(|glue:|^% |\0|\b(KEYS)\b"
    nbformat.validate(book := make(name))
    for cell in book.cells:
        if cell.cell_type == "markdown" or "prose" in cell.metadata.get("tags", []):
            assert not re.search(raw.replace("KEYS", "|".join(keys)), cell.source, re.M)
            for link in re.findall(r"\]\((?!https?:)(\S*?)\)", cell.source):
                attached = link.removeprefix("attachment:") in cell.get("attachments", {})
                assert attached or (folder / link).is_file()


def test_no_handout_uses_a_name_that_only_a_solution_defines(folder):
    handouts.write(folder / "as given out", ["forgetting", "hif"])
    ruff = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select=F821"]
    done = subprocess.run([*ruff, folder], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@each_chapter
def test_each_value_is_glued_before_the_paragraph_that_shows_it(name):
    glued = set()
    for cell in nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4).cells:
        shown = re.sub(r"^%.*", "", cell.source, flags=re.M)  # a slide may quote the cell below it
        assert set(re.findall(r"\{glue:text\}`(\w+)", shown)) <= glued
        scraps = (each.get("metadata", {}).get("scrapbook") for each in cell.get("outputs", []))
        glued |= {scrap["name"] for scrap in scraps if scrap}


@each_chapter
def test_a_download_has_the_chapters_code_solutions_and_captions(name):
    book, chapter = download(name), nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)
    ours, theirs = ([c for c in each.cells if c.cell_type == "code"] for each in (book, chapter))
    assert all(a.source.endswith(b.source) for a, b in zip(ours, theirs, strict=True))
    text = "\n".join(cell.source for cell in book.cells)
    assert len(re.findall(r"#### Solution|<b>Solution", text)) == source(name).count("{exercise}")
    assert text.count("**Fig. ") == source(name).count("    alt: ") + source(name).count(":alt:")


def test_the_handouts_keep_back_how_hif_fails():
    told = ("can be undone", "Shrinking is not erasing", "divide by", "fails the next")
    for spoilers in (False, True):
        text = " ".join(cell.source for cell in handouts.handout("hif", spoilers=spoilers).cells)
        assert [phrase in text for phrase in told] == [spoilers] * len(told)
        assert "What is a layer?" in text


@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_a_slides_marker_changes_nothing_in_a_handout(gap):
    def made(marker):
        text = f"{marker}Open.\n\n```{{note}}\n{marker}Noted.\n```\n\n"
        text += f"% spoiler{gap}{marker}## Kept back\n\n{marker}Secret."
        cells = [new_code_cell("a"), new_markdown_cell(marker), new_code_cell("b")]
        chapter = new_notebook(cells=[*cells, new_markdown_cell(text)])
        return blank("hif", chapter, spoilers=False)

    marked = made("% slide: It closes {glue:text}`gap:.0%`\n% - of $x$\n\n")
    assert marked == made("")
    assert "Secret" not in str(marked)


def test_a_handout_takes_a_students_own_parameters():
    book = handouts.handout("hif", {"seed": 7, "output_dir": "mine #1"})
    (cell,) = tagged(book, "parameters")
    assert "seed: int = 7  # decides" in cell.source
    exec(cell.source, values := {})
    assert values["output_dir"] == "mine #1"


def test_the_documented_rerun_reads_well_and_has_its_own_numbers(tmp_path):
    page = (ROOT / "book/reference/rerunning.md").read_text("utf-8")
    make, rerun = map(shlex.split, re.search(r"```bash\n(.*)\n(.*)\n```", page).groups())
    subprocess.run([sys.executable, ROOT / make[1], *make[2:]], cwd=tmp_path, check=True)
    subprocess.run([sys.executable, "-m", *rerun], cwd=tmp_path, check=True)
    book = nbformat.read(tmp_path / "out.ipynb", 4)
    assert {cell.outputs[0].text[:13] for cell in tagged(book, "starter")} == {"Not attempted"}

    notice, *prose = (cell.outputs[0].data["text/markdown"] for cell in tagged(book, "prose"))
    text = [cell.source for cell in book.cells if cell.cell_type == "markdown"]
    assert not re.search(r"\{[a-z:]+\}`|```\{", " ".join([*text, *prose]))
    assert "simulated exam" in notice
    table = pd.read_csv(tmp_path / "outputs" / "hif-comparison.csv", index_col="model")
    assert json.loads(table["parameters"]["hif"])["ratio"] == 0.1
    assert f"{table.auc['original']:.3f}" in " ".join(prose)


@pytest.mark.parametrize(
    ("myst", "markdown"),
    [
        (
            "{cite:t}`hou2025` and {cite:p}`brown2012`",
            "Hou et al. (2025) and (Brown and Zhao, 2012)",
        ),
        ("{ref}`the next\nchapter <mia>`", "[the next chapter](mia.ipynb)"),
        ("(here)=\nEquation {eq}`shrink`", "Equation (6)"),
        ("$$\na\n$$ (shrink)", r"$$ a \tag{6} $$"),
        ("{prf:ref}`james-stein`", "[Theorem 2](fisher.ipynb)"),
        ("{ref}`this <which-rows>`", "this (see “Exercise 19: Which rows?”)"),
        ("```{warning}\nIf $a >\nb$:\n\n`{x}`\n```", "> **Warning**\n>\n> If $a > b$:\n>\n> `{x}`"),
        ("1. a\n\n   $$\n   b\n   $$\n2. 3 \\* `c`", "1. a\n\n   $$ b $$\n2. 3 \\* `c`"),
        ("| a |\n|---|\n| $b \\| c$ |", "| a |\n| --- |\n| $b \\| c$ |"),
        ("```python\na\n\n{ref}`b`\n```", "```python\na\n\n{ref}`b`\n```"),
    ],
)
def test_plain_forms(myst, markdown):
    assert plain(myst) == markdown


def test_a_stored_table_is_included():
    stored = (ROOT / "book/results/resnet20-cifar10-gaps.csv").read_text("utf-8").splitlines()
    table = plain(
        "```{csv-table} Gaps\n:file: ../book/results/resnet20-cifar10-gaps.csv\n```"
    ).splitlines()
    assert table[:3] == ["Gaps", "", f"| {stored[0].replace(',', ' | ')} |"]
    assert len(table) == len(stored) + 3


@pytest.mark.parametrize(
    ("myst", "message"),
    [
        ("```{margin}\nAside\n```", r"directive \{margin\}"),
        ("```{note}\n\n:::{solution} a\nSecret\n:::\n```", r"directive \{solution\}"),
        ("- a\n  ```{solution} a\n  Secret\n  ```", r"directive \{solution\}"),
        ("{abbr}`AUC`", r"role \{abbr\}"),
        ("{ref}`a <nowhere>`", "label 'nowhere'"),
        ("{cite:p}`nobody`", "no entry 'nobody'"),
        ("```{literalinclude} index.md\n:lines: 1-2\n```", ":lines:"),
        ("```{image} none.png\n```", "needs a file"),
    ],
)
def test_unknown_markup_is_an_error(myst, message):
    with pytest.raises(MarkupError, match=message):
        plain(myst)


@pytest.mark.parametrize("names", [["start"], ["end"], ["start", "start", "end"]])
def test_an_unmatched_solution_is_an_error(names):
    with pytest.raises(MarkupError, match="has no"):
        list(without_solutions(parse("".join(f"```{{solution-{n}}}\n```\n" for n in names))))


def test_a_bad_request_writes_nothing(tmp_path):
    with pytest.raises(ValueError, match="no chapter 'hiff'"):
        handouts.write(tmp_path / "out", ["hif", "hiff"])
    with pytest.raises(ValueError, match="no parameter 'beta'"):
        handouts.write(tmp_path / "out", ["hif", "mia"], {"beta": 0.1})
    assert not (tmp_path / "out").exists()
    with pytest.raises(ValueError, match="chapters themselves"):
        handouts.write(ROOT / "notebooks", [])
