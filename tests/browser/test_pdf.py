"""The book as one PDF, on a few of its pages."""

import os
import subprocess
import sys
from io import BytesIO

import pdf
import pytest
from one_page import joined
from pypdf import PdfReader

SETTINGS = {"title": "A <b>book</b>", "author": "Someone", "copyright": "2026"}
PAGES = ["notebooks/fisher", "notebooks/hif", "book/reference/glossary"]
CONTENTS = {
    "root": "book/index",
    "parts": [{"caption": "A part", "chapters": [{"file": page} for page in PAGES]}],
}


@pytest.fixture(scope="module")
def book(browser, site):
    return PdfReader(BytesIO(pdf.printed(browser, joined(site, SETTINGS, CONTENTS))))


@pytest.fixture(scope="module")
def texts(book):
    return [page.extract_text() for page in book.pages]


def test_it_has_maths_figures_and_solutions_and_nothing_of_the_screen(book, texts):
    text = " ".join(" ".join(texts).split())
    assert "A <b>book</b>" in texts[0]
    assert "It cites the wrong theorem." in text  # in a solution
    assert sum(len(page.images) for page in book.pages) >= 8
    assert "∂" in text  # only the maths has one
    for unwanted in (r"\frac", r"\(", "Download:", "Show the set-up", "Skip to main content"):
        assert unwanted not in text


def test_the_contents_and_the_bookmarks_have_the_right_pages(book, texts):
    starts = {
        mark.title: book.get_destination_page_number(mark) + 1
        for mark in book.outline
        if not isinstance(mark, list)
    }
    for title in ("HIF", "Glossary"):
        assert texts[starts[title] - 1].startswith(f"{starts[title]}\n{title}\n")
        assert f"{title} {starts[title]}" in " ".join(texts[1].split())


def test_links_stay_in_the_file_or_lead_to_the_web(book):
    links = [each.get_object() for page in book.pages for each in page.get("/Annots", [])]
    inner = {link["/Dest"] for link in links if "/Dest" in link}
    assert len(inner) > 20
    assert inner <= set(book.named_destinations)
    assert all(link["/A"]["/URI"].startswith("http") for link in links if "/A" in link)


def test_a_missing_book_or_chromium_is_an_error_with_its_remedy(tmp_path):
    with pytest.raises(FileNotFoundError, match="Run `make html`"):
        joined(tmp_path, SETTINGS, CONTENTS)
    command = [sys.executable, pdf.__file__, "--out", tmp_path / "book.pdf"]
    environment = os.environ | {"CHROMIUM": str(tmp_path / "none")}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "Install Chromium" in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())
