"""Read the book's text with MyST's own parser, set up as the book sets it up."""

from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import yaml
from docutils.parsers.rst import Directive as Anything
from markdown_it.renderer import RendererHTML
from markdown_it.tree import SyntaxTreeNode
from myst_parser.config.main import MdParserConfig
from myst_parser.parsers.directives import parse_directive_text
from myst_parser.parsers.mdit import create_md_parser

_SETTINGS = yaml.safe_load((Path(__file__).resolve().parents[1] / "_config.yml").read_bytes())
_EXTENSIONS = set(_SETTINGS["parse"]["myst_enable_extensions"])
_PARSER = create_md_parser(MdParserConfig(enable_extensions=_EXTENSIONS), RendererHTML)


class MarkupError(ValueError):
    """A chapter has markup that cannot go into a plain notebook."""


class Directive(NamedTuple):
    name: str
    title: str
    options: dict[str, Any]
    body: str


class _AnyOptions(dict):
    def __missing__(self, _: str) -> type:
        return lambda value: value or ""

    def __bool__(self) -> bool:
        return True


class _Shape(Anything):
    """What all the book's directives fit: a title, options and a body."""

    optional_arguments, final_argument_whitespace, has_content = 1, True, True
    option_spec: ClassVar = _AnyOptions()


def parse(text: str) -> SyntaxTreeNode:
    return SyntaxTreeNode(_PARSER.parse(text))


def directive(node: SyntaxTreeNode) -> Directive | None:
    """The directive that a node is, if it is one."""
    if node.type not in ("fence", "colon_fence") or not node.info.startswith("{"):
        return None
    name, _, title = node.info.removeprefix("{").partition("}")
    read = parse_directive_text(_Shape, title, node.content, validate_options=name != "code-cell")
    return Directive(name, title.strip(), read.options, "\n".join(read.body))
