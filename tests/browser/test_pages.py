"""Each page of the rendered book, and pages made to show that each check can fail."""

import re
import socket
from pathlib import Path
from urllib.request import url2pathname
from zipfile import ZipFile

import papermill
import pytest
from labels import CHAPTERS, PAGES
from PIL import Image
from playwright.sync_api import expect

from .inspection import DESKTOP, SETTLE, inspect, opened


@pytest.mark.parametrize("name", [*PAGES, "genindex", "search"])
def test_the_page_has_no_fault(browser, site, name):
    assert inspect(browser, site / f"{name}.html", site) == {}


def test_a_phone_shows_a_figure_at_a_readable_size(browser, site):
    with opened(browser, site / "notebooks" / "hif.html") as (page, _):
        assert page.locator(".cell_output img").first.bounding_box()["width"] >= 600


def test_the_search_works_from_a_file(browser, site):
    with opened(browser, site / "search.html") as (page, _):
        page.goto(f"{page.url}?q=smoothing")
        page.locator('#search-results a[href*="notebooks/fisher.html"]').first.wait_for()


@pytest.fixture
def faults_of(browser, site, tmp_path):
    """Inspect a small page, which has the book's MathJax and a picture beside it."""
    Image.new("L", (4, 4)).save(tmp_path / "dot.png")
    (tmp_path / "other.html").write_text('<p id="there">')
    with_maths = (site / "notebooks" / "hif.html").read_text("utf-8")
    mathjax = site / re.search(r'src="\.\./(_static/mathjax/[^"?]+)', with_maths)[1]

    def run(body):
        head = f'<!doctype html><meta charset="utf-8"><script src="{mathjax.as_uri()}"></script>'
        (tmp_path / "page.html").write_text(f"{head}<article>{body}</article>", "utf-8")
        return inspect(browser, tmp_path / "page.html", tmp_path)

    return run


def test_a_sound_page_passes(faults_of):
    sound = r"""<span class="math">\(\alpha^2\)</span> <code>$HOME/$USER</code>
        <a href="other.html#there">On</a> <img src="dot.png" alt="A black dot.">
        <div style="overflow-x: auto"><p style="width: 900px">Wide, and it scrolls</div>"""
    assert faults_of(sound) == {}


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("console error", "<script>undefinedFunction()</script>"),
        ("console error", "<script>console.error('No')</script>"),
        ("console error", '<img src="missing.png" alt="Nothing.">'),
        ("unrendered maths", r'<span class="math mathjax_ignore">\(x\)</span>'),
        ("unrendered maths", r'<span class="math">\(\frac{1}\)</span>'),
        ("unrendered maths", r'<span class="math">\(\alhpa\)</span>'),
        ("unrendered maths", "<p>Let $x$ be</p>"),
        ("unrendered maths", "<p>```{csv-table} A title with `code` is no directive</p>"),
        ("dead link", '<a href="missing.html">On</a>'),
        ("dead link", '<a href="other.html#elsewhere">On</a>'),
        ("dead link", '<a href="#nowhere">On</a>'),
        ("dead link", f'<a href="{Path(__file__).as_uri()}">Only on this machine</a>'),
        ("no alt text", '<img src="dot.png">'),
        ("no alt text", '<img src="dot.png" alt="../_images/dot.png">'),
        ("overflow", '<p style="width: 400px">Wide</p>'),
        ("overflow", '<div style="overflow: hidden"><p style="width: 400px">Cut off</div>'),
        ("overflow", '<details><p style="width: 400px">Folded</details>'),
        ("broken name", '<table width="9" style="overflow-wrap: anywhere"><td>max_score</table>'),
        ("faint hint", '<p class="sideways-hint" style="color: #999; background: #ccc">Scroll'),
    ],
)
def test_each_fault_would_be_caught(faults_of, kind, body):
    assert list(faults_of(body)) == [kind]


@pytest.mark.parametrize(
    "body",
    [
        '<img src="http://{}/a.png" alt="Elsewhere.">',
        '<link rel="stylesheet" href="http://{}/a.css">',
        '<script>fetch("http://{}/a").catch(() => 0)</script>',
        '<script>new WebSocket("ws://{}/a")</script>',
    ],
)
def test_an_outside_request_would_be_caught_and_never_sent(faults_of, body):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = "{}:{}".format(*server.getsockname())
        (request,) = set(faults_of(body.format(address))["outside request"])  # it may try twice
        assert address in request
        server.setblocking(False)
        with pytest.raises(BlockingIOError):  # nobody has connected
            server.accept()


@pytest.mark.parametrize("page", ["notebooks/edge", "book/reference/results-clue"])
def test_on_a_phone_what_is_wide_scrolls_and_says_so(browser, site, page):
    with opened(browser, site / f"{page}.html") as (tab, _):
        assert min(each.bounding_box()["width"] for each in tab.locator("figure img").all()) >= 600
        assert tab.locator("figure .sideways-hint").first.is_visible()


# Scroll each table that is cut off to its end. Is its first column still there, and opaque?
FIRST_COLUMNS = """() => [...document.querySelectorAll(".sideways:has(> table)")]
  .filter((window) => window.scrollWidth > window.clientWidth + 1)
  .map((window) => {
    window.scrollLeft = window.scrollWidth;
    const edge = window.getBoundingClientRect().left;
    return [...window.querySelectorAll("tr > :first-child")].every((cell) =>
      Math.abs(cell.getBoundingClientRect().left - edge) < 2
        && getComputedStyle(cell).backgroundColor.startsWith("rgb("));
  })"""


@pytest.mark.parametrize("name", ["notebooks/hif", "book/reference/results-clue"])
def test_on_a_phone_a_wide_table_keeps_its_first_column_in_view(browser, site, name):
    with opened(browser, site / f"{name}.html") as (page, _):
        assert set(page.evaluate(FIRST_COLUMNS)) == {True}


# Each thing in sight that scrolls sideways, and whether a hint stands right below it.
CUT_OFF = """() => [...document.querySelectorAll("article *")]
  .filter((each) => each.checkVisibility() && each.scrollWidth > each.clientWidth + 1)
  .filter((each) => /auto|scroll/.test(getComputedStyle(each).overflowX))
  .map((each) => [
    each.closest(".math, .highlight")?.classList[0] ?? each.outerHTML.slice(0, 80),
    [...document.querySelectorAll(".sideways-hint:not([hidden])")].some((hint) =>
      Math.abs(hint.getBoundingClientRect().top - each.getBoundingClientRect().bottom) < 40),
  ])"""


@pytest.mark.parametrize("name", ["fisher", "clue"])
def test_on_a_phone_wide_equations_and_code_say_that_they_scroll(browser, site, name):
    with opened(browser, site / "notebooks" / f"{name}.html") as (page, _):
        page.evaluate(SETTLE)
        page.locator(".math + .sideways-hint:visible").first.wait_for()
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        cut = page.evaluate(CUT_OFF)
        assert {kind for kind, _ in cut} >= {"math", "highlight"}
        assert [kind for kind, hinted in cut if not hinted] == []
        page.set_viewport_size(DESKTOP)
        expect(page.locator(":is(.math, .highlight) + .sideways-hint:visible")).to_have_count(0)


def test_a_click_on_any_part_of_a_solutions_title_unfolds_it(browser, site):
    with opened(browser, site / "notebooks" / "hif.html") as (page, faults):
        solution = page.locator(".solution").first
        for part in solution.locator("> .admonition-title *").all():
            before = "toggle-hidden" in solution.get_attribute("class")
            part.dispatch_event("click")
            assert ("toggle-hidden" in solution.get_attribute("class")) != before
        assert not faults


def test_each_download_is_plain_and_one_runs_in_an_empty_folder(browser, site, tmp_path):
    with opened(browser, site / "notebooks" / "forgetting.html") as (page, _):
        links = page.eval_on_selector_all(".downloads a", "all => all.map(a => a.pathname)")
    notebook, handout, *archives = (Path(url2pathname(link)) for link in links)
    assert (notebook.name, handout.name) == ("forgetting.ipynb", "forgetting-handout.ipynb")
    kinds = {"notebooks": notebook, "handouts": handout}
    for (kind, single), archive in zip(kinds.items(), archives, strict=True):
        with ZipFile(archive) as packed:
            files = {name: packed.read(name) for name in packed.namelist()}
        assert list(files) == [f"{kind}/{name}.ipynb" for name in CHAPTERS]
        assert files[f"{kind}/forgetting.ipynb"] == single.read_bytes()
        for content in files.values():
            assert not re.search(rb"\{(ref\}|glue|cite)", content)
            assert bool(re.search(rb"#### Solution|<b>Solution", content)) == (kind == "notebooks")
    papermill.execute_notebook(notebook, tmp_path / "run.ipynb", cwd=tmp_path)
    assert (tmp_path / "outputs" / "forgetting-two-roads.png").exists()
