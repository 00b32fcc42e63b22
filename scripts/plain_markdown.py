"""Write MyST's syntax tree as Markdown that Jupyter shows.

Whatever has no plain form here is an error, so that no raw markup reaches a reader.
"""

import csv
import re
from collections.abc import Callable
from pathlib import Path
from textwrap import indent

from labels import BOOK, authors_and_year, label_of, reference
from markdown_it.tree import SyntaxTreeNode
from myst_blocks import Directive, MarkupError, directive, parse
from sphinx.util.nodes import split_explicit_title

ADMONITIONS = ("note", "tip", "warning", "important", "admonition")
INCLUDED = {"file", "header-rows", "class", "widths", "language", "start-at", "end-at"}
INCLUDED |= {"alt", "width", "align", "name"}


class Page:
    """Converts the text of one page of the book.

    Args:
        page: Its name in the contents.
        glued: Gives the text for a glued value, from what its role holds, as in ``auc:.2f``.

    Attributes:
        cited: The keys of the works cited so far.
        images: The files of the pictures shown so far, by their names as attachments.
    """

    def __init__(self, page: str, glued: Callable[[str], str] = str) -> None:
        self.page, self.glued = page, glued
        self.cited: set[str] = set()
        self.images: dict[str, Path] = {}

    def convert(self, text: str) -> str:
        """Any MyST, as Markdown."""
        return self.write(parse(text))

    def works_cited(self) -> str:
        """A list of what has been cited."""
        return "\n".join(sorted(map(reference, self.cited)))

    def write(self, node: SyntaxTreeNode) -> str:
        """One node with all below it."""
        if part := directive(node):
            return self._directive(part)
        inner = [self.write(child) for child in node.children]
        match node.type:
            case "root" | "list_item":
                return "\n\n".join(filter(None, inner))
            case "paragraph" | "inline" | "th" | "td":
                return "".join(inner)
            case "heading":
                return f"{'#' * int(node.tag[1])} {inner[0]}"
            case "bullet_list" | "ordered_list":
                numbers = range(first := int(node.attrs.get("start", 1)), first + len(inner))
                marks = ["- " if node.type == "bullet_list" else f"{n}. " for n in numbers]
                items = zip(marks, inner, strict=True)
                return "\n".join(mark + indent(x, " " * len(mark)).lstrip() for mark, x in items)
            case "blockquote":
                return _quoted("\n\n".join(inner))
            case "table" | "tbody":
                return "\n".join(inner)
            case "thead":
                return f"{inner[0]}\n{_row(['---'] * len(node.children[0].children))}"
            case "tr":
                return _row(inner)
            case "fence":
                return f"{node.markup}{node.info}\n{node.content}{node.markup}"
            case "math_block" | "math_block_label":
                number = label_of(node.info).name.strip("()") if node.info else ""
                # On one line, or inside a quotation Jupyter would typeset the ">" of each line.
                return " ".join(
                    ["$$", *node.content.split(), *[rf"\tag{{{number}}}"] * bool(number), "$$"]
                )
            case "math_inline":
                return f"${' '.join(node.content.split())}$"
            case "code_inline":
                return f"{node.markup}{node.content}{node.markup}"
            case "strong" | "em":
                return f"{node.markup}{''.join(inner)}{node.markup}"
            case "link":
                return f"[{''.join(inner)}]({node.attrs['href']})"
            case "text":
                return re.sub(r"[\\`*_\[<$]", r"\\\g<0>", node.content)
            case "softbreak":
                return "\n"
            case "myst_role":
                return self._role(node.meta["name"], node.content)
            case "myst_target" | "myst_line_comment":
                return ""
        raise MarkupError(f"A {node.type} has no plain form in {Path(__file__).name}.")

    def _directive(self, part: Directive) -> str:
        name, label = part.name, part.options.get("label")
        if name in ("csv-table", "literalinclude", "image", "figure"):
            return self._included(part)
        if name not in ("exercise", "hint", *ADMONITIONS) and not name.startswith("prf:"):
            raise MarkupError(
                f"The directive {{{name}}} has no plain form in {Path(__file__).name}."
            )
        title, body = self.convert(part.title), self.convert(part.body)
        heading = label_of(label).name if label else name.removeprefix("prf:").title()
        if name == "exercise":
            return f"### {heading}\n\n{body}"
        if name == "hint":
            return folded("Hint", body)
        heading = title if name == "admonition" else f"{heading}: {title}" if title else heading
        return _quoted(f"**{heading}**\n\n{body}")

    def _role(self, role: str, content: str) -> str:
        if role == "glue:text":
            return self.glued(content)
        if role in ("cite:p", "cite:t"):
            keys = [key.strip() for key in content.split(",")]
            works = [authors_and_year(key) for key in keys]
            self.cited.update(keys)
            if role == "cite:t":
                return " and ".join(f"{authors} ({year})" for authors, year in works)
            return f"({'; '.join(f'{authors}, {year}' for authors, year in works)})"
        explicit, text, target = split_explicit_title(content)
        if role == "term":
            return text
        if role not in ("ref", "eq", "numref", "prf:ref"):
            raise MarkupError(f"The role {{{role}}} has no plain form in {Path(__file__).name}.")
        page, name = label_of(target)
        if page == self.page:
            return f"{text} (see “{name}”)" if explicit else name
        text, title = text if explicit else name, label_of(page).name
        if page.startswith("notebooks/"):
            return f"[{text}]({Path(page).name}.ipynb)"
        return f"“{title}” in the book" if text == title else f"{text} (in the book: “{title}”)"

    def _included(self, part: Directive) -> str:
        options = part.options
        if unknown := set(options) - INCLUDED:
            raise MarkupError(f"{{{part.name}}} has no plain form with :{min(unknown)}:.")
        file = BOOK / options.get("file", part.title)  # notebooks/ lies beside book/
        if not file.is_file():
            raise MarkupError(f"{{{part.name}}} needs a file, and there is none at {file}.")
        if part.name == "csv-table":
            head, *rows = csv.reader(file.read_text("utf-8-sig").splitlines())
            table = "\n".join(map(_row, [head, ["---"] * len(head), *rows]))
            return f"{self.convert(part.title)}\n\n{table}".strip()
        if part.name == "literalinclude":
            lines = file.read_text("utf-8").splitlines()
            if "start-at" in options:
                lines = lines[[options["start-at"] in line for line in lines].index(True) :]
            if "end-at" in options:
                lines = lines[: [options["end-at"] in line for line in lines].index(True) + 1]
            return "\n".join([f"```{options.get('language', 'text')}", *lines, "```"])
        self.images[file.name] = file
        picture = f"![{options.get('alt', '')}](attachment:{file.name})"
        return f"{picture}\n\n{self.caption(options['name'], part.body)}" if part.body else picture

    def caption(self, label: str, text: str, count: int = 1) -> str:
        """The line under a figure, or under several."""
        name = label_of(label).name
        last = f" to {int(name.split()[-1]) + count - 1}" * (count > 1)
        return f"**{name}{last}.** {self.convert(text)}"


def folded(title: str, body: str) -> str:
    return f"<details><summary><b>{title}</b></summary>\n\n{body}\n\n</details>"


def _quoted(text: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in text.split("\n"))


def _row(cells: list[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
