"""What the book calls things: its headings, its numbered parts, and the works that it cites."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import nbformat
import yaml
from myst_blocks import MarkupError, directive, parse
from pybtex.database import BibliographyData, parse_file
from pybtex.richtext import Text

ROOT = Path(__file__).resolve().parents[1]
BOOK = ROOT / "book"
_CONTENTS = yaml.safe_load((ROOT / "_toc.yml").read_bytes())
PAGES = [_CONTENTS["root"], *(c["file"] for part in _CONTENTS["parts"] for c in part["chapters"])]
CHAPTERS = [Path(page).name for page in PAGES if page.startswith("notebooks/")]


class Label(NamedTuple):
    page: str
    """As in the contents."""
    name: str


def source_of(page: str) -> Path:
    return ROOT / f"{page.replace('notebooks/', 'book/')}.md"


@cache
def labels() -> dict[str, Label]:
    """Each page and each label in the book, with what to call it. The numbers are the book's."""
    found, counts = {}, Counter()
    for page in PAGES:
        waiting = [page]
        for kind, label, title in _named_parts(page):
            if kind == "target":
                waiting.append(label)
            elif kind == "heading":
                found |= {each: Label(page, title) for each in waiting}
                waiting = []
            else:
                counts[kind] += 1
                name = {"equation": "({})", "figure": "Fig. {}"}.get(kind, f"{kind.title()} {{}}")
                name = name.format(counts[kind]) + (f": {title}" if kind == "exercise" else "")
                found.setdefault(label, Label(page, name))
    return found


def _named_parts(page: str) -> Iterator[tuple[str, str, str]]:
    """The kind, the label and the title of each part that can be referred to or is numbered."""
    drawn = Counter()  # a cell can draw several figures
    if page.startswith("notebooks/"):
        for cell in nbformat.read(ROOT / f"{page}.ipynb", 4).cells:
            pictures = sum("image/png" in out.get("data", {}) for out in cell.get("outputs", []))
            drawn[figure_label(cell.metadata)] = pictures
    for node in parse(source_of(page).read_text("utf-8")).walk():
        if node.type == "myst_target":
            yield "target", node.content, ""
        elif node.type == "heading":
            yield "heading", "", node.children[0].content
        elif node.type == "math_block_label":
            yield "equation", node.info, ""
        elif part := directive(node):
            if part.name == "code-cell" and (label := figure_label(part.options)):
                yield from [("figure", label, "")] * max(1, drawn[label])
            elif part.name == "figure":
                yield "figure", part.options.get("name", ""), ""
            elif "label" in part.options:
                yield part.name.removeprefix("prf:"), part.options["label"], part.title


def figure_label(metadata: dict) -> str:
    """A code cell's figure goes by its name, or else by its caption."""
    figure = metadata.get("mystnb", {}).get("figure", {})
    return figure.get("name") or figure.get("caption", "")


def label_of(label: str) -> Label:
    if label not in labels():
        raise MarkupError(f"No page of the book has the label {label!r}.")
    return labels()[label]


@cache
def _bibliography() -> BibliographyData:
    return parse_file(BOOK / "references.bib")


def authors_and_year(key: str) -> tuple[str, str]:
    if key not in _bibliography().entries:
        raise MarkupError(f"references.bib has no entry {key!r}.")
    entry = _bibliography().entries[key]
    people = entry.persons["author"]
    names = [str(Text.from_latex(" ".join(p.prelast_names + p.last_names))) for p in people]
    authors = f"{names[0]} et al." if len(names) > 2 else " and ".join(names)
    return authors, entry.fields.get("year", "n.d.")


def reference(key: str) -> str:
    """A work's line in a list of those cited."""
    (authors, year), fields = authors_and_year(key), _bibliography().entries[key].fields
    link = fields.get("url") or ("doi" in fields and f"https://doi.org/{fields['doi']}")
    line = f"- {authors} ({year}). *{Text.from_latex(fields['title'])}*."
    return f"{line} <{link}>" if link else line
