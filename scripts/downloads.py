"""A Sphinx extension: each chapter's page offers plain notebooks, and one archive has them all."""

from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import handouts
import nbformat
from docutils import nodes
from labels import CHAPTERS
from plain_notebook import finished
from sphinx.application import Sphinx

ARCHIVE = "downloads/unlearnkit-notebooks.zip"
NOTEBOOK, HANDOUT = "_sources/notebooks/{}.ipynb", "downloads/handouts/{}.ipynb"


def setup(app: Sphinx) -> dict[str, bool]:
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
        links["all notebooks and handouts"] = ARCHIVE
        anchors = " · ".join(
            f'<a href="{up}{to}" download>{text}</a>' for text, to in links.items()
        )
        line = nodes.raw("", f'<p class="downloads">Download: {anchors}</p>', format="html")
        tree.next_node(nodes.section).insert(1, line)


def write_files(app: Sphinx, failure: Exception | None) -> None:
    """The theme's own button leads to ``_sources``, so the plain notebook takes that place."""
    if failure or app.builder.format != "html":
        return
    site = Path(app.outdir)
    sheets = handouts.write((site / HANDOUT).parent)
    with ZipFile(site / ARCHIVE, "w", ZIP_DEFLATED) as archive:
        for name, sheet in zip(CHAPTERS, sheets, strict=True):
            run = nbformat.read(Path(app.srcdir, "notebooks", f"{name}.ipynb"), 4)
            nbformat.write(finished(name, run), site / NOTEBOOK.format(name))
            archive.write(site / NOTEBOOK.format(name), f"notebooks/{name}.ipynb")
            archive.write(sheet, f"handouts/{name}.ipynb")
