"""The search and the chapters both lead to the glossary, and the search to the API."""

from urllib.parse import quote

import pytest
from bs4 import BeautifulSoup
from labels import CHAPTERS

from .inspection import opened

GLOSSARY, API = "book/reference/glossary.html", "book/reference/api.html"
# The order in which the page would list its results.
RESULTS = """(queries) => queries.map((query) => Search._performSearch(...Search._parseQuery(query))
  .reverse().map(([page, , anchor]) => `${page}.html${anchor}`))"""


def read(path):
    return BeautifulSoup(path.read_bytes(), "html.parser")


def missed(browser, site, wanted, among):
    """The queries whose place is not ``among`` the first results."""
    with opened(browser, site / "search.html") as (page, _):
        page.wait_for_function("Search.hasIndex()")
        found = page.evaluate(RESULTS, [query for query, _ in wanted])
    pairs = zip(wanted, found, strict=True)
    return [(query, to) for (query, to), results in pairs if to not in results[:among]]


def test_each_term_is_the_first_result_of_its_search(browser, site):
    entries = read(site / GLOSSARY).select("dl.glossary > dt")
    wanted = [(each.get_text().rstrip("#"), f"{GLOSSARY}#{each['id']}") for each in entries]
    assert len(wanted) > 50
    assert missed(browser, site, wanted + [(q.lower(), to) for q, to in wanted], 1) == []


def test_the_names_that_a_reader_brings_from_the_papers_lead_to_the_glossary(browser, site):
    names = ["ESC", "DELETE", "BS", "SFU", "SalUn", "SCRUB", "NegGrad+", "hiding", "forget-class"]
    names += ["quantization", "RMIA", "ROUGE-L", "model utility", "LoRA", "reference model"]
    entries = read(site / GLOSSARY).select("dl.glossary > dt")
    anchors = {each.get_text().rstrip("#").lower(): each["id"] for each in entries}
    with opened(browser, site / "search.html") as (page, _):
        search = page.url
        for name in names:
            page.goto(f"{search}?q={quote(name)}")
            first = page.locator("#search-results li a").first.get_attribute("href")
            assert first.endswith(f"{GLOSSARY}#{anchors[name.lower()]}"), name


def test_each_name_of_the_api_is_found(browser, site):
    names = [each["id"] for each in read(site / API).select("dt.sig[id]")]
    assert len(names) > 100
    assert missed(browser, site, [(name, f"{API}#{name}") for name in names], 5) == []
    short = [(name.rpartition(".")[2], f"{API}#{name}") for name in names]
    assert missed(browser, site, short, 12) == []  # nine are called forget, as is a command


@pytest.mark.parametrize(
    ("query", "anchor"),
    [("forget set", "term-Forget-set"), ("U-LiRA", "term-U-LiRA"), ("cd.forget", "cd.forget")],
)
def test_a_click_on_the_first_result_shows_the_entry(browser, site, query, anchor):
    with opened(browser, site / "search.html") as (page, _):
        page.locator("main input[name=q]").first.fill(query)
        page.keyboard.press("Enter")
        page.locator("#search-results li a").first.click()
        assert page.locator("dt:target").get_attribute("id").endswith(anchor)


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_chapter_links_terms_to_the_glossary_once_each(site, name):
    page = read(site / "notebooks" / f"{name}.html")
    targets = [link["href"] for link in page.select(f'article a[href^="../{GLOSSARY}#"]')]
    assert targets
    for link in page.select("a.glossary-link"):
        assert targets.count(link["href"]) == 1
        term = link["href"].removeprefix(f"../{GLOSSARY}#term-").lower().split("-")
        assert link.get_text().lower().replace("-", " ").split()[0].startswith(term[0])
        assert not link.find_parent(["a", "h1", "h2", "h3", "code", "pre", "table"])
