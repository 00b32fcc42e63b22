"""Make a notebook for students from each chapter: no solutions, no outputs and no MyST.

python scripts/handouts.py [NAME ...] [--out FOLDER] [--spoilers]
"""

import argparse
import ast
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

import jupytext
import nbformat
from labels import BOOK, CHAPTERS, ROOT
from nbformat import NotebookNode
from plain_notebook import blank

from unlearnkit._core.files import write_atomically


def handout(
    name: str, parameters: Mapping[str, object] | None = None, *, spoilers: bool = False
) -> NotebookNode:
    """The students' notebook of one chapter, with any ``parameters`` in place of its defaults.

    The parts marked as spoilers tell how a method fails, which a class should find out for itself.
    """
    if name not in CHAPTERS:
        raise ValueError(f"There is no chapter {name!r}. Choose from: {', '.join(CHAPTERS)}.")
    chapter = jupytext.read(BOOK / f"{name}.md")
    for cell in chapter.cells:
        if "parameters" in cell.metadata.get("tags", []):
            cell.source = _with_defaults(cell.source, parameters or {})
    return blank(name, chapter, spoilers=spoilers)


def write(
    folder: Path,
    names: Iterable[str] = CHAPTERS,
    parameters: Mapping[str, object] | None = None,
    *,
    spoilers: bool = False,
) -> list[Path]:
    """Write these chapters' handouts, or none if one of them cannot be made."""
    made = {Path(folder) / f"{n}.ipynb": handout(n, parameters, spoilers=spoilers) for n in names}
    if Path(folder).resolve() == ROOT / "notebooks":
        raise ValueError("That folder holds the chapters themselves. Choose another.")
    for path, notebook in made.items():
        write_atomically(path, f"{nbformat.writes(notebook)}\n".encode())
    return list(made)


def _with_defaults(source: str, parameters: Mapping[str, object]) -> str:
    lines = source.encode().split(b"\n")  # ast counts columns in bytes
    defaults = {each.target.id: each.value for each in ast.parse(source).body}
    for name, value in parameters.items():
        if name not in defaults:
            raise ValueError(f"There is no parameter {name!r}. Choose from: {', '.join(defaults)}.")
        if type(value) not in (str, int, float, bool):
            raise ValueError(f"{name} must be plain text or a plain number; got {value!r}.")
        old, row = defaults[name], defaults[name].lineno - 1
        before, after = lines[row][: old.col_offset], lines[row][old.end_col_offset :]
        lines[row] = before + repr(value).encode() + after
    return b"\n".join(lines).decode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CHAPTERS))
    parser.add_argument("--out", type=Path, default=ROOT / "_build" / "handouts", metavar="FOLDER")
    parser.add_argument("--spoilers", action="store_true", help="keep the spoilers")
    arguments = parser.parse_args()
    try:
        written = write(arguments.out, arguments.names or CHAPTERS, spoilers=arguments.spoilers)
    except (ValueError, OSError) as error:
        sys.exit(str(error))
    print(f"Wrote {', '.join(path.name for path in written)} to {arguments.out}")


if __name__ == "__main__":
    main()
