"""A Sphinx extension: each chapter's page offers slides, plain notebooks and places to run them."""

from html import escape
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import handouts
import nbformat
from docutils import nodes
from labels import CHAPTERS, ROOT, label_of
from plain_notebook import finished
from repository import buttons, repository
from slides import DECK
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxRole

from unlearnkit._core.files import write_atomically

ARCHIVE = "downloads/unlearnkit-{}.zip"
NOTEBOOK, HANDOUT = "_sources/notebooks/{}.ipynb", "downloads/{}-handout.ipynb"


class Chapter(SphinxRole):
    """``{chapter}`hif``` gives a lesson its material: links to that page, deck and handout."""

    def run(self) -> tuple[list[nodes.Node], list[nodes.system_message]]:
        up, name = "../" * self.env.docname.count("/"), self.text

        def link(text: str, to: str) -> nodes.reference:
            return nodes.reference("", text, refuri=up + to.format(name), internal=True)

        page = link(label_of(f"notebooks/{name}").name, "notebooks/{}.html")
        deck, handout = link("deck", DECK), link("handout", HANDOUT)
        return [page, nodes.Text(" ("), deck, nodes.Text(", "), handout, nodes.Text(")")], []


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_role("chapter", Chapter())
    app.connect("doctree-resolved", add_links)
    app.connect("build-finished", write_files)
    return {"parallel_read_safe": True}


def add_links(app: Sphinx, tree: nodes.document, page: str) -> None:
    """Under the title of each chapter, and of the teacher's page on them."""
    name, links = Path(page).name, {}
    if page.startswith("notebooks/"):
        links = {"this notebook": NOTEBOOK.format(name), "its handout": HANDOUT.format(name)}
    if links or page == "book/teach/handouts":
        up = "../" * page.count("/")
        links["all notebooks, with solutions"] = ARCHIVE.format("notebooks")
        links["all handouts"] = ARCHIVE.format("handouts")
        anchors = " · ".join(
            f'<a href="{up}{to}" download>{text}</a>' for text, to in links.items()
        )
        line = nodes.raw("", f'<p class="downloads">Download: {anchors}</p>', format="html")
        tree.next_node(nodes.section).insert(1, line)
    if page.startswith("notebooks/"):
        tree.next_node(nodes.section).insert(1, nodes.raw("", button_row(name), format="html"))


def button_row(name: str) -> str:
    """A chapter's slides, and Colab and Binder if the book is on GitHub."""
    links = {"Slides": f"../{DECK.format(name)}"}
    if address := repository(ROOT):
        links |= {f"Open in {service}": to for service, to in buttons(address, name).items()}
    anchors = " ".join(f'<a href="{escape(to)}">{text}</a>' for text, to in links.items())
    return f'<p class="chapter-buttons">{anchors}</p>'


def write_files(app: Sphinx, failure: Exception | None) -> None:
    """The theme's own button leads to ``_sources``, so the plain notebook takes that place."""
    if failure or app.builder.format != "html":
        return
    site, notebooks = Path(app.outdir), {}
    for name in CHAPTERS:
        run = nbformat.read(Path(app.srcdir, "notebooks", f"{name}.ipynb"), 4)
        notebooks[name] = finished(name, run)
    publish(site, "notebooks", NOTEBOOK, notebooks)
    publish(site, "handouts", HANDOUT, {name: handouts.handout(name) for name in CHAPTERS})


def publish(site: Path, kind: str, path: str, notebooks: dict[str, nbformat.NotebookNode]) -> None:
    """Write each notebook to its own ``path``, and all of them to the archive of their kind."""
    packed = BytesIO()
    with ZipFile(packed, "w", ZIP_DEFLATED) as archive:
        for name, notebook in notebooks.items():
            content = f"{nbformat.writes(notebook)}\n".encode()
            write_atomically(site / path.format(name), content)
            # Chapters link each other as NAME.ipynb, so in a folder each keeps that name.
            archive.writestr(f"{kind}/{name}.ipynb", content)
    write_atomically(site / ARCHIVE.format(kind), packed.getvalue())
