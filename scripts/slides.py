"""A Sphinx extension: each chapter gets a deck, with a slide for each of its markers.

A slide is cut from the chapter's finished HTML, where numbers, citations and figures are resolved.
"""

from copy import copy
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import slide_markers
from bs4 import BeautifulSoup, Tag
from docutils import nodes
from labels import CHAPTERS, label_of
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective
from sphinx.util.logging import getLogger

from unlearnkit._core.files import write_atomically

DECK = "slides/{}.html"
MARKER = f".{slide_markers.CLASS}"
HIDDEN = ".solution, .tag_set-up, .tag_hide-cell, .tag_parameters"
# What may stand beside a slide's points: a figure, a table, an equation or code.
EXHIBIT = "figure, img, table, .pst-scrollable-table-container, div.math, .cell, :has(> .highlight)"
EXHIBIT += ", .literal-block-wrapper, a.image-reference"


class Slide(NamedTuple):
    """Each part is HTML, but for ``section``: the id of the section that the slide is from."""

    headline: str
    points: str
    block: str
    section: str


class SlideError(ValueError):
    """A marker from which no slide can be made."""


class DeckList(SphinxDirective):
    """``{slide-decks}`` lists a link to each chapter's deck."""

    def run(self) -> list[nodes.Node]:
        up, decks = "../" * self.env.docname.count("/"), nodes.enumerated_list(classes=["decks"])
        for name in CHAPTERS:
            title = label_of(f"notebooks/{name}").name
            link = nodes.reference("", title, refuri=up + DECK.format(name), internal=True)
            decks += nodes.list_item("", nodes.paragraph("", "", link))
        return [decks]


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_directive("slide-decks", DeckList)
    app.connect("source-read", expose_markers)
    app.connect("html-page-context", write_deck)
    return {"parallel_read_safe": True}


def expose_markers(app: Sphinx, page: str, source: list[str]) -> None:
    if page.startswith("notebooks/") and app.builder.name == "html":
        source[0] = slide_markers.exposed_in_notebook(source[0])


def write_deck(app: Sphinx, page: str, _: str, context: dict[str, Any], tree: object) -> None:
    """Write a chapter's deck, and take the markers out of its page."""
    if not page.startswith("notebooks/"):
        return
    body, slides = BeautifulSoup(context["body"], "html.parser"), []
    for marker in body.select(MARKER):
        try:
            slides.append(slide_at(marker))
        except SlideError as error:
            getLogger(__name__).warning(str(error), location=page)
    for marker in body.select(MARKER):
        marker.decompose()
    context["body"] = str(body)

    name, notice = Path(page).name, body.select_one(".data-notice")
    template = jinja2.Template(
        Path(__file__).with_suffix(".html").read_text("utf-8"), autoescape=True
    )
    deck = template.render(
        book=context["docstitle"],
        name=name,
        title=app.env.titles[page].astext(),
        notice=str(notice or ""),
        slides=slides,
    )
    write_atomically(Path(app.outdir, DECK.format(name)), deck.encode())


def slide_at(marker: Tag) -> Slide:
    """The slide of one marker in a page."""
    headline, points = marker.select_one(".rubric"), marker.find("ul")
    if headline is None:
        raise SlideError("A '% slide:' has no headline.")
    if marker.find_parent(class_="solution"):
        raise SlideError(f"The slide '{headline.get_text()}' is in a solution. Move it out.")
    block = _block_after(marker)
    if points and block and not block.css.match(EXHIBIT):
        block = None
    shown = _shown_of(block) if block else []
    if not (points or shown):
        raise SlideError(
            f"The slide '{headline.get_text()}' has nothing to show. Give it points, or put it"
            " before a block that is no heading, no solution and no hidden cell."
        )
    return Slide(
        headline=_cleaned(headline).decode_contents(),
        points=str(_cleaned(points)) if points else "",
        block="".join(str(_cleaned(part)) for part in shown),
        section=marker.find_parent("section", id=True)["id"],
    )


def _block_after(marker: Tag) -> Tag | None:
    for block in marker.find_next_siblings():
        if block.css.match(f"section, {MARKER}, {HIDDEN}"):
            return None
        if block.name != "span":  # a label leaves an empty one
            return block
    return None


def _shown_of(block: Tag) -> list[Tag]:
    """A code cell shows its figures and tables, or else its source with what that printed."""
    if not block.css.match(".cell"):
        return [block]
    outputs = block.select(":scope > .cell_output > :is(figure, img, :has(table, img))")
    return outputs or block.select(":scope > .cell_input, :scope > .cell_output")


def _cleaned(part: Tag) -> Tag:
    """A copy with nothing folded in it, and no links: on a slide, a click turns the page."""
    holder = BeautifulSoup("", "html.parser")
    holder.append(copy(part))
    for each in holder.select(f":scope > * :is(.headerlink, .dropdown, {MARKER}, {HIDDEN})"):
        each.extract()
    for link in holder.find_all("a"):
        link.name, link.attrs = "span", {}
    for each in holder.find_all():
        each.attrs.pop("id", None)
        if each.name == "img":
            each.attrs = {"src": each["src"], "alt": each.get("alt", "")}
    return holder.find()
