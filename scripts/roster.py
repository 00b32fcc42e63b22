"""Give each student a handout with their own seed, and the teacher the answer key.

python scripts/roster.py names.txt hif --out class -p ratio 0.1

The roster has one name a line. The same command goes on where it stopped.
"""

import argparse
import ast
import hashlib
import re
import sys
import unicodedata
from collections import Counter
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import handouts
import nbformat
import pandas as pd
import papermill
from plain_notebook import finished, glued_in
from running import Task, run_all

from unlearnkit import cd, vision
from unlearnkit._core.checks import check_choice
from unlearnkit._core.files import check_outputs, write_atomically
from unlearnkit._core.text import decode, tidy
from unlearnkit.chapter.parameters import NUMBERS
from unlearnkit.experiments.tables import write_csv

NOTEBOOKS = Path(__file__).resolve().parents[1] / "notebooks"


class Student(NamedTuple):
    name: str
    seed: int

    @property
    def folder(self) -> str:
        """The name's letters and digits, and then the seed: one harmless name on any system."""
        kept = (c if unicodedata.category(c)[0] in "LMN" else " " for c in self.name.lower()[:40])
        return "-".join([*"".join(kept).split(), str(self.seed)])


def read_roster(path: Path, term: str) -> list[Student]:
    """The students. A seed depends on the name and the term, and not on who else is listed."""
    names = [name for name in map(tidy, decode(path, path.read_bytes())) if name]
    if not names:
        raise ValueError(f"{path} has no names. Write one on each line.")
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{path} has {twice[0]!r} twice. Add an initial or a number to one.")
    digests = (hashlib.sha256(f"{term}\n{name}".encode()).hexdigest() for name in names)
    seeds = [int(digest, 16) % 10**9 for digest in digests]
    if len(set(seeds)) < len(seeds):
        raise ValueError("By rare chance two students drew one seed. Choose another --term.")
    return list(map(Student, names, seeds))


def common_parameters(chapter: str, given: list[list[str]]) -> dict[str, Any]:
    """The teacher's parameters, checked, and the data set by its name.

    ``auto`` could mean one data set here and another on a student's laptop, so it is settled now.
    """
    declared = papermill.inspect_notebook(NOTEBOOKS / f"{chapter}.ipynb")
    parameters: dict[str, Any] = {}
    for name, text in given:
        check_choice("parameter", name, [n for n in declared if n not in ("seed", "output_dir")])
        parameters[name] = text
        if declared[name]["inferred_type_name"] != "str":
            with suppress(ValueError, SyntaxError):
                parameters[name] = ast.literal_eval(text)
        if name in NUMBERS:
            NUMBERS[name].check(name, parameters[name])
    if "dataset" in declared:
        library = vision if "cifar10" in declared["dataset"]["help"] else cd
        name = parameters.get("dataset", "auto")
        check_choice("dataset", name, library.DATASETS)
        parameters["dataset"] = library.load(name).name
    return parameters


def as_key(chapter: str, run: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """A run as a plain notebook, which notes what it was made from and the numbers of its text."""
    printed = "".join(out.get("text", "") for cell in run.cells for out in cell.get("outputs", []))
    found = {"claims that fail": " ".join(re.findall(r"^NO +(.*)", printed, re.M))}
    found |= {k: v for k, v in glued_in(run).items() if isinstance(v, int | float) and v == v}
    key = finished(chapter, run)
    key.metadata.update(parameters=run.metadata.parameters, text=_digest(run), answers=found)
    return key


def _digest(chapter: nbformat.NotebookNode) -> str:
    own = (c for c in chapter.cells if "injected-parameters" not in c.metadata.get("tags", []))
    return hashlib.sha256("\0".join(cell.source for cell in own).encode()).hexdigest()


def is_done(task: Task) -> bool:
    """Whether the key is a finished run of today's chapter, with these parameters."""
    try:
        key, chapter = (nbformat.read(path, 4) for path in (task.target, task.source))
    except (OSError, ValueError):
        return False
    made_from = key.metadata.get("text"), key.metadata.get("parameters")
    return made_from == (_digest(chapter), task.parameters)


def answers(key: Path) -> dict[str, Any]:
    """The claims that failed in a run, and each number that its prose quotes."""
    return dict(nbformat.read(key, 4).metadata.answers)


def prepare(
    students: list[Student],
    chapter: str,
    parameters: dict[str, Any],
    out: Path,
    *,
    jobs: int,
    replace: bool,
    spoilers: bool = False,
) -> list[str]:
    """Run each student's key, and then write their handout. Return the folders that lack one."""
    file, summary = f"{chapter}.ipynb", out / "key" / f"{chapter}.csv"
    tasks, sheets = {}, {}
    for student in students:
        own = parameters | {"seed": student.seed}
        key = out / "key" / student.folder / file
        task = Task(student.folder, NOTEBOOKS / file, key, own, partial(as_key, chapter))
        path = out / "students" / student.folder / file
        text = f"{nbformat.writes(handouts.handout(chapter, own, spoilers=spoilers))}\n".encode()
        check_outputs([path, task.target, summary], [])
        if path.exists() and path.read_bytes() != text and not replace:
            raise ValueError(
                f"{path} has other parameters, or someone's work in it. "
                "Choose another --out, or add --replace."
            )
        tasks[student], sheets[task.label] = task, (path, text)

    ready = {task.label for task in tasks.values() if is_done(task)}
    left = [task for task in tasks.values() if task.label not in ready]
    print(f"{chapter}, with {parameters}: {len(ready)} done, {len(left)} to run.", flush=True)
    try:
        with closing(run_all(left, jobs)) as runs:
            for task, succeeded in runs:
                if succeeded:
                    ready.add(task.label)
                elif not ready:
                    break  # a wrong parameter would fail in the same way for everyone
    finally:
        for label in ready:
            write_atomically(*sheets[label])
        rows = {
            student.name: {"folder": task.label, "seed": student.seed} | answers(task.target)
            for student, task in tasks.items()
            if task.label in ready
        }
        if rows:
            table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="name"))
            write_csv(summary, table.assign(data=parameters.get("dataset")))
    return [label for label in sheets if label not in ready]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("roster", type=Path, help="a text file")
    add("chapter", choices=handouts.CHAPTERS, metavar="chapter", help="%(choices)s")
    add("--out", type=Path, default=Path("outputs/class"), help="default: %(default)s")
    add("-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help="a parameter")
    add("--term", default="", help="any text: another gives everyone another seed")
    add("--jobs", type=int, default=2, help="keys to run at once (default: %(default)s)")
    add("--replace", action="store_true", help="overwrite handouts that differ")
    add("--spoilers", action="store_true", help="keep the spoilers in the handouts")
    given = parser.parse_args(argv)
    if given.jobs < 1:
        parser.error("--jobs must be 1 or more")
    try:
        students = read_roster(given.roster, given.term)
        parameters = common_parameters(given.chapter, given.p)
        out = given.out.expanduser()
        options = {"jobs": given.jobs, "replace": given.replace, "spoilers": given.spoilers}
        missing = prepare(students, given.chapter, parameters, out, **options)
    except (OSError, TypeError, ValueError, cd.DataUnavailableError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command goes on from here.")
    if missing:
        sys.exit(f"A run failed: see above. No new handout for: {', '.join(missing)}")
    print(f"Hand out the folders in {out / 'students'}, and keep {out / 'key'} to yourself.")


if __name__ == "__main__":
    main()
