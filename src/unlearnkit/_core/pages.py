"""A report as one page, which needs no other file and runs no script."""

import html
from collections.abc import Mapping, Sequence

_STYLE = (
    "body{font:16px/1.45 system-ui,sans-serif;max-width:48em;margin:2em auto;padding:0 1em}"
    "h1{font-size:1.6em}h2{font-size:1.15em;margin:1em 0 .3em}ul{margin:0;padding-left:1.3em}"
    "li{overflow-wrap:anywhere}"
    "@media print{body{font-size:10.5pt;margin:0}}"
)


def sections(parts: Mapping[str, Sequence[str]], level: int = 2) -> str:
    """A heading and a list for each part. All of it is escaped."""
    return "".join(
        f"<h{level}>{html.escape(title)}</h{level}><ul>"
        + "".join(f"<li>{html.escape(line)}</li>" for line in lines)
        + "</ul>"
        for title, lines in parts.items()
    )


def page(title: str, parts: Mapping[str, Sequence[str]]) -> str:
    """The parts under a title."""
    title = html.escape(title)
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        f'<meta name="viewport" content="width=device-width"><title>{title}</title>'
        f"<style>{_STYLE}</style><h1>{title}</h1>{sections(parts)}</html>"
    )
