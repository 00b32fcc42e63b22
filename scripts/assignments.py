"""Set an assignment from a secret seed, and mark what comes back.

python scripts/assignments.py set students names.txt --out course
python scripts/assignments.py mark course submissions/

A submission is a file of answers. Nothing that a student hands in is run.
"""

import argparse
import hashlib
import json
import re
import secrets
import sys
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import nbformat
import numpy as np
import pandas as pd
from assignment_tasks import ASSIGNMENTS, draw_task
from labels import source_of
from myst_blocks import parse
from plain_markdown import Page
from plain_notebook import assemble
from roster import Student, read_roster
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score
from tqdm import tqdm

from unlearnkit import NotForgottenWarning
from unlearnkit._core.files import write_atomically
from unlearnkit._core.text import decode
from unlearnkit.experiments.tables import write_csv

VERSION = 1  # of a key
LARGEST = 2**20  # bytes in a submission
NOTEBOOK, CODE = "assignment.ipynb", "task.txt"
LOCAL_LINK = re.compile(r"(?<![!\\])\[([^\]]+)\]\((?!https?://)[^)]*\)")


class OtherTaskError(ValueError):
    """The task that the seed gives is not the one that a student was set."""


def brief(name: str) -> bytes:
    """The assignment's page as a notebook, whose listings are cells.

    It is handed out without the book, so it names the chapters to which the page links.
    """
    page = f"book/teach/assignment-{name}"
    parts = [
        nbformat.v4.new_code_cell(node.content.strip()) if node.type == "fence" else node
        for node in parse(source_of(page).read_text("utf-8")).children
    ]
    notebook = assemble(Page(page), parts)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = LOCAL_LINK.sub(r"“\1”", cell.source)
    return f"{nbformat.writes(notebook)}\n".encode()


def read_key(file: Path) -> dict[str, Any]:
    """One task's code, its student's name and its right answers."""
    try:
        key = json.loads(file.read_bytes())
        newer = key["format_version"] > VERSION
    except (ValueError, TypeError, KeyError):
        raise ValueError(
            f"{file} is damaged, or is not a key. Put back a copy, or move it away and run `set`."
        ) from None
    if newer:
        raise ValueError(f"A newer unlearnkit wrote {file}. Use that one.")
    return key


def set_tasks(name: str, roster: Path, out: Path, seed: str | None) -> None:
    """Draw a task for each student who has none, and put back any file that a task has lost."""
    students, kept = read_roster(roster, ""), out / "key" / "seed.txt"
    old = kept.read_text("utf-8").strip() if kept.exists() else None
    seed = (seed or "").strip() or old or secrets.token_hex(16)
    if old not in (None, seed):
        raise ValueError(f"{out} was set with another seed. Leave --seed out, or change --out.")
    if len(seed) < 12:
        print("Warning: a student could guess so short a seed. Leave --seed out.", file=sys.stderr)
    notebook, problems = brief(name), []
    for student in tqdm(students, "Drawing tasks", unit="student"):
        try:
            if not _key_file(name, student, out).exists():
                _add_task(name, student, out, seed)
            _fill_folder(name, student, out, seed, notebook)
        except OtherTaskError as error:
            problems.append(str(error))
    if problems:
        raise ValueError("\n".join([*problems, "Any other student's folder is ready."]))
    print(f"Give each student their folder of {out / name}. Keep {out / 'key'} to yourself.")


def _key_file(name: str, student: Student, out: Path) -> Path:
    """Where a task's key is. The folder of the same name holds a spare copy of its files."""
    return out / "key" / name / f"{student.folder}.json"


def _draw(name: str, student: Student, seed: str) -> tuple[dict[str, bytes], dict[str, Any]]:
    """The files and the key that follow from the seed and the student's name."""
    salt = f"{name}\n{student.name}".encode()
    entropy = hashlib.pbkdf2_hmac("sha512", seed.encode(), salt, 200_000)
    with warnings.catch_warnings(action="ignore", category=NotForgottenWarning):
        files, vendors = draw_task(name, entropy[:32])
    task = entropy[32:40].hex()
    key = {"format_version": VERSION, "assignment": name, "name": student.name, "task": task}
    return files | {CODE: f"{task}\n".encode()}, key | {"vendors": vendors}


def _add_task(name: str, student: Student, out: Path, seed: str) -> None:
    """Draw a task into ``key/``. Its key is written last, so a task with a key is whole."""
    files, key = _draw(name, student, seed)
    folder, key_file = out / name / student.folder, _key_file(name, student, out)
    for each, content in files.items():
        if (folder / each).exists() and (folder / each).read_bytes() != content:
            raise OtherTaskError(
                f"{folder} holds a task whose key is gone, and that this seed does not give. "
                f"Put back {key_file}, or move the folder away to set a new task."
            )
    if not (out / "key" / "seed.txt").exists():
        write_atomically(out / "key" / "seed.txt", f"{seed}\n".encode(), 0o600)
    for each, content in files.items():
        write_atomically(key_file.with_suffix("") / each, content, 0o600)
    write_atomically(key_file, json.dumps(key).encode(), 0o600)


def _fill_folder(name: str, student: Student, out: Path, seed: str, notebook: bytes) -> None:
    """Write the files that a student's folder lacks, and never one that is there.

    They come from the spare copy. If that lacks them too, the task is drawn again, and must then
    agree with its key.
    """
    folder, key_file = out / name / student.folder, _key_file(name, student, out)
    key, spare = read_key(key_file), key_file.with_suffix("")
    files = {NOTEBOOK: notebook, CODE: f"{key['task']}\n".encode()}
    missing = [each for each in ASSIGNMENTS[name].files if not (folder / each).exists()]
    if all((spare / each).exists() for each in missing):
        files |= {each: (spare / each).read_bytes() for each in missing}
    else:
        drawn, drawn_key = _draw(name, student, seed)
        if drawn_key["task"] != key["task"]:
            raise OtherTaskError(
                f"{folder} cannot be restored without the seed that set it. "
                f"Put back {out / 'key' / 'seed.txt'}, or give that seed with --seed."
            )
        if drawn_key["vendors"] != key["vendors"]:
            raise OtherTaskError(
                f"{folder} cannot be restored, since the seed now gives other right answers. "
                "Use the release of unlearnkit that set it, on the same computer."
            )
        files |= drawn
    for each, content in files.items():
        if not (folder / each).exists():
            write_atomically(folder / each, content)


def marks_of(answers: dict[str, Any], key: dict[str, Any]) -> dict[str, Any]:
    """One submission's marks, part by part, with a note of any part that could not be read."""
    assignment, found, notes = ASSIGNMENTS[key["assignment"]], defaultdict(float), []
    for vendor, truth in key["vendors"].items():
        given = answers.get(vendor) if isinstance(answers.get(vendor), dict) else {}
        found["method"] += str(given.get("method")).strip().lower() == truth["method"]
        for question, (worth, none, full) in assignment.questions.items():
            if truth["method"] == assignment.methods[0] or question not in truth:
                continue  # this model has nothing to give away
            try:
                figure = _figure(question, given.get(question), truth[question])
            except (TypeError, ValueError, OverflowError):
                figure = none
                notes.append(f"{vendor}'s {question} is not {len(truth[question])} numbers.")
            found[question] += worth * np.clip((figure - none) / (full - none), 0, 1)
    parts = {name: round(float(value), 1) for name, value in found.items()}
    return {"mark": round(sum(parts.values()), 1), "note": " ".join(notes)} | parts


def _figure(question: str, given: Any, truth: list[float | None]) -> float:
    """How good one answer is. A place that has no right value is not read."""
    if not isinstance(given, list) or len(given) != len(truth):
        raise ValueError
    scored = [place for place, value in enumerate(truth) if value is not None]
    values = np.array([float(given[place]) for place in scored])
    right = [truth[place] for place in scored]
    if not np.isfinite(values).all():
        raise ValueError
    if question == "member":
        return roc_auc_score(right, values)
    return spearmanr(values, right).statistic if np.ptp(values) else 0


def _visible_files(folder: Path) -> list[Path]:
    """The files in a folder and below it, but none that is hidden or in a hidden folder."""
    return [
        file
        for file in sorted(folder.rglob("*"))
        if not any(part.startswith(".") for part in file.relative_to(folder).parts)
        if file.is_file()
    ]


def _answers_in(file: Path) -> dict[str, Any]:
    if file.stat().st_size > LARGEST:
        raise ValueError("too large")
    answers = json.load(decode(file, file.read_bytes()))
    if "format_version" in answers:
        raise ValueError("a key, which has a task's code too")
    return answers


def _row(files: dict[str, dict[str, Any]], key: dict[str, Any]) -> dict[str, Any]:
    """The marks for one task, from each file that has its code.

    Anyone can copy a code, so a file does not prove who wrote it. The best one counts, so that no
    file can lower a mark, and the note shows them all to the teacher.
    """
    row = {"name": key["name"], "assignment": key["assignment"], "file": "; ".join(files)}
    if not files:
        return row | {"mark": None, "note": "Nothing was handed in."}
    marks = {file: marks_of(answers, key) for file, answers in files.items()}
    row |= max(marks.values(), key=lambda each: each["mark"])
    if len(marks) > 1:
        earned = "; ".join(f"{file} earns {each['mark']:g}" for file, each in marks.items())
        check = f"Check who handed in each file, since the best of {len(marks)} counts: {earned}."
        row["note"] = f"{check} {row['note']}".strip()
    return row


def mark(course: Path, folder: Path) -> pd.DataFrame:
    """A row for each task that was set. Files are told apart by their content, and not by name."""
    keys = {
        file.resolve(): read_key(file)
        for name in sorted(ASSIGNMENTS)
        for file in sorted(course.glob(f"key/{name}/[!.]*.json"))
    }
    if not keys or not folder.is_dir():
        raise ValueError("Give the folder that `set` wrote, and then the folder of submissions.")
    handed_in: dict[str, dict[str, Any]] = {key["task"]: {} for key in keys.values()}
    for file in _visible_files(folder):
        if file.suffix.lower() == ".zip":
            print(f"Warning: {file} is an archive. Unpack it, and mark again.", file=sys.stderr)
        is_json = ".json" in file.name.lower() and file.suffix.lower() != ".jsonl"  # a task's facts
        if not is_json or file.resolve() in keys:
            continue
        try:
            answers = _answers_in(file)
            handed_in[answers["task"]][str(file.relative_to(folder))] = answers
        except (ValueError, TypeError, KeyError, RecursionError):
            print(f"Warning: {file} holds no answers to a task of {course}.", file=sys.stderr)
    rows = [_row(handed_in[key["task"]], key) for key in keys.values()]
    return pd.DataFrame(rows).set_index("name")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    setting = commands.add_parser("set", help="draw each student's task, or restore it")
    setting.add_argument("assignment", choices=ASSIGNMENTS)
    setting.add_argument("roster", type=Path, help="a text file, with one name a line")
    setting.add_argument("--out", type=Path, default=Path("outputs/course"), help="%(default)s")
    setting.add_argument("--seed", help="any secret text; by default one is drawn, and kept")
    marking = commands.add_parser("mark", help="mark a folder of submissions, out of 10")
    marking.add_argument("course", type=Path, help="the folder that set wrote")
    marking.add_argument("submissions", type=Path, help="a folder, searched for JSON files")
    given = parser.parse_args(argv)
    try:
        if given.command == "set":
            set_tasks(given.assignment, given.roster, given.out.expanduser(), given.seed)
        else:
            table = mark(given.course.expanduser(), given.submissions.expanduser())
            write_csv(file := given.course.expanduser() / "key" / "marks.csv", table)
            print(f"{table[['assignment', 'mark', 'note']].to_string(na_rep='')}\nWrote {file}.")
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command goes on from here.")


if __name__ == "__main__":
    main()
