"""What a marker makes, in a small book. tests/browser/test_decks.py opens the real decks."""

import base64
import re
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import nbformat
import pytest
from bs4 import BeautifulSoup
from labels import CHAPTERS, ROOT
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from PIL import Image

CONF = f"""
import sys
sys.path.insert(0, {str(ROOT / "scripts")!r})
extensions = ["myst_nb", "sphinx_exercise", "sphinx_proof", "sphinxcontrib.bibtex"]
extensions += ["slides", "glossary_links"]
myst_enable_extensions = ["dollarmath", "colon_fence"]
nb_execution_mode, numfig, bibtex_reference_style = "off", True, "author_year"
bibtex_bibfiles = [{str(ROOT / "book" / "references.bib")!r}]
"""
INDEX = """# Book
```{toctree}
:glob:
notebooks/*
```
```{glossary}
Forget set
  A phrase.

AUC
  An acronym.

Gap
  An everyday word.

Shadow model
  Linked by hand.
```
```{bibliography}
```
"""
TEXT = r"""# A <i>chapter</i> & `<b>`

## The forget set

A gap, an auc, `AUC`, MIA-AUC and a {term}`shadow model`.

% slide: Paragraph

The first forget
sets, after {cite:t}`hou2025`.

Not this forget set, with its AUC and its shadow model.

% slide: Points
% - It's $\lambda_k \, x$, or {glue:text}`share:.0%`,
%   as in {cite:t}`foster2024`
% - `<script>` & {numref}`fig-dot`

A paragraph that stays in the chapter.

% slide: Equation
% - A point

(label)=
$$
a = b
$$ (same)

% slide: 1. A list, with $\beta$ and `code`

- One
- Two

% slide: Definition

```{prf:definition} Idea
:label: idea

What it is.
```

% spoiler
% slide: Exercise

```{exercise} Try
:label: try

The question.

:::{hint}
:class: dropdown
SECRET hint
:::
```

% slide: Before a solution
% - A point

```{solution} try
SECRET answer
```

% slide: Figure
% - A point
"""
BAD = """# Bad

% slide: Before a heading

## Heading

```{exercise} Try
:label: again
A question.
```

% slide: Before a solution

```{solution-start} again
```

% slide: Inside

SECRET

```{solution-end}
```

% slide:

Text.

% slide: Before the set-up
"""


def cells():
    Image.new("L", (4, 4)).save(png := BytesIO(), "png")
    picture = new_output("display_data", {"image/png": base64.b64encode(png.getvalue()).decode()})
    figure = {"image": {"alt": "A dot."}, "figure": {"name": "fig-dot", "caption": "The dot."}}
    prefix = "application/papermill.record/"
    scrap = {"scrapbook": {"name": "share", "mime_prefix": prefix}}
    glued = new_output("display_data", {f"{prefix}text/plain": "0.25"}, metadata=scrap)
    table = new_output("display_data", {"text/html": "<div><table><tr><td>7</table></div>"})
    return [
        TEXT,
        new_code_cell("draw()", outputs=[picture], metadata={"mystnb": figure}),
        "% slide: Table",
        new_code_cell("tabulate()", outputs=[table]),
        "% slide: Source",
        new_code_cell("add(1)", outputs=[new_output("stream", text="printed")]),
        "% slide: Value",
        new_code_cell("add(2)", outputs=[new_output("execute_result", {"text/plain": "3"})]),
        "% slide: Output alone",
        new_code_cell(
            "SECRET",
            outputs=[new_output("stream", text="said")],
            metadata={"tags": ["remove-input"]},
        ),
        "% slide: Set-up\n% - A point",
        new_code_cell("SECRET", outputs=[glued], metadata={"tags": ["set-up", "hide-cell"]}),
    ]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The site, and Sphinx's warnings."""
    folder = tmp_path_factory.mktemp("book")
    (folder / "notebooks").mkdir()
    (folder / "conf.py").write_text(CONF, "utf-8")
    (folder / "index.md").write_text(INDEX, "utf-8")
    hidden = new_code_cell("SECRET", metadata={"tags": ["hide-cell"]})
    for name, parts in {"good": cells(), "bad": [BAD, hidden]}.items():
        made = [new_markdown_cell(each) if isinstance(each, str) else each for each in parts]
        notebook = new_notebook(cells=made, metadata={"language_info": {"name": "python"}})
        nbformat.write(notebook, folder / "notebooks" / f"{name}.ipynb")
    site = tmp_path_factory.mktemp("site") / "html"
    command = [sys.executable, "-m", "sphinx", "-q", "--no-color", folder, site]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return site, done.stderr


def read(built, page):
    return BeautifulSoup(Path(built[0], f"{page}.html").read_bytes(), "html.parser")


def words(tag):
    return " ".join(tag.get_text().split())


def test_each_marker_makes_one_slide_of_one_block(built):
    deck = read(built, "slides/good")
    assert {words(each.h2): words(each.div) for each in deck.select(".slide:not(.title)")} == {
        "Paragraph": "The first forget sets, after Hou et al. [2025].",
        "Points": r"It’s \(\lambda_k \, x\), or 25%, as in Foster et al. [2024] <script> & Fig. 1",
        "Equation": r"A point (1)\[ a = b \]",
        r"1. A list, with \(\beta\) and code": "One Two",
        "Definition": "Definition 1 (Idea) What it is.",
        "Exercise": "Exercise 2 (Try) The question.",
        "Before a solution": "A point",
        "Figure": "A point Fig. 1 The dot.",
        "Table": "7",
        "Source": "add(1) printed",
        "Value": "add(2) 3",
        "Output alone": "said",
        "Set-up": "A point",
    }
    assert (built[0] / "slides" / deck.img["src"]).is_file()
    assert deck.h1.get_text().endswith("& <b>")
    assert not deck.select("main :is(b, script), .content a")
    assert "good" not in built[1]


def test_the_page_shows_no_marker(built):
    text = words(read(built, "notebooks/good"))
    assert "A paragraph that stays in the chapter." in text
    assert not re.search("slide|A point|Before a solution|Foster", text)


def test_a_marker_with_nothing_to_show_is_a_warning_and_no_slide(built):
    assert re.findall(r"'([^']*)' (has nothing|is in a solution|has no headline)", built[1]) == [
        ("Before a heading", "has nothing"),
        ("Before a solution", "has nothing"),
        ("Inside", "is in a solution"),
        ("% slide:", "has no headline"),
        ("Before the set-up", "has nothing"),
    ]
    assert len(read(built, "slides/bad").select(".slide")) == 1


def test_only_the_first_safe_use_of_a_term_is_linked(built):
    links = read(built, "notebooks/good").select("a.glossary-link")
    assert [(words(each), each["href"], words(each.parent)[:9]) for each in links] == [
        ("forget sets", "../index.html#term-Forget-set", "The first"),
        ("AUC", "../index.html#term-AUC", "Not this "),
    ]


@pytest.mark.parametrize("name", CHAPTERS)
def test_each_chapter_has_markers_for_a_deck_with_short_headlines(name):
    text = (ROOT / "book" / f"{name}.md").read_text("utf-8")
    headlines = re.findall(r"^% slide: (.*)", text, re.M)
    assert len(set(headlines)) == len(headlines) >= 6
    assert [each for each in headlines if len(each.split()) > 18] == []
