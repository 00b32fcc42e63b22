"""A folder of exports, as a teacher has at the end of a term, read as one exam."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np

from unlearnkit._core.progress import progress
from unlearnkit._core.text import counted, tidy
from unlearnkit.cd.exam import NO_SKILL, Exam, answer_checksums
from unlearnkit.cd.reading.export import Export, read_table
from unlearnkit.cd.reading.files import Table, check_size, from_rows, is_at, open_table, tables_in
from unlearnkit.cd.reading.options import Options
from unlearnkit.cd.reading.people import Aliases, kind_of
from unlearnkit.cd.reading.sheet import Sheet, usual, word
from unlearnkit.cd.spellings import guises, in_order, likeness

_COPY = re.compile(r"^copy of | ?\(\d+\)$|[ _-]+copy( \(?\d+\)?)?$", re.IGNORECASE)


def read_term(folder: Path, q_matrix: Table | None, options: Options) -> Export:
    """Each file is a quiz. Its item Q1 is called "week 3: Q1" if the file is "week 3.csv"."""
    quizzes = _by_name([file for file in tables_in(folder) if not is_at(q_matrix, file)])
    if not quizzes:
        raise ValueError(f"{folder} is a folder, and holds no exports. Check the path.")
    check_size(folder, list(quizzes.values()))
    skills = _skills_of(list(quizzes), q_matrix, options)
    by_item = options.max_score if isinstance(options.max_score, Mapping) else None

    def read(name: str, student: str | None) -> Export:
        own = replace(options, student=student)
        if by_item:
            own.max_score = {_own_item(k, name): v for k, v in by_item.items() if _about(k, name)}
        return read_table(quizzes[name], skills[name], own)

    parts = {name: read(name, options.student) for name in progress(quizzes, "exports")}
    if len({word(part.exam.student_column) for part in parts.values()}) > 1:
        parts = _by_one_column(folder, parts, read)
    _check_spellings(folder, parts)
    _check_copies(folder, parts)

    aliases: Aliases = defaultdict(list)
    for part in parts.values():
        for one, others in part.aliases.items():
            aliases[one] += [other for other in others if other not in aliases[one]]
    exam = _joined(folder.resolve().name, {name: part.exam for name, part in parts.items()})
    numbered = any(part.numbered for part in parts.values())
    size = sum((part.size for part in parts.values()), Counter[str]())
    return Export(exam, dict(aliases), numbered, size)


def _by_name(files: list[Path]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for file in files:
        if named.setdefault(tidy(file.stem), file) != file:
            raise ValueError(
                f"{file} and {named[tidy(file.stem)].name} would count one quiz twice. Move one "
                "out of the folder, or rename it if it is another quiz."
            )
    return {name: named[name] for name in in_order(named)}


def _about(item: str, quiz: str) -> bool:
    return likeness(item).startswith(f"{likeness(quiz)}:")


def _own_item(item: str, quiz: str) -> str:
    return item[len(quiz) + 1 :].strip()


def _skills_of(quizzes: list[str], q_matrix: Table | None, options: Options) -> dict[str, Any]:
    """Each quiz's Q-matrix: a file of its name, its rows of one table, or else that table."""
    if q_matrix is None:
        return dict.fromkeys(quizzes)
    if isinstance(q_matrix, Path) and q_matrix.is_dir():
        found: dict[str, Any] = _by_name(tables_in(q_matrix))
    else:
        whole = open_table(q_matrix, "Q-matrix", options.q_sheet, options.encoding, {})
        found = _divided(whole, quizzes, options) or dict.fromkeys(quizzes, q_matrix)
    for quiz in quizzes:
        if quiz not in found:
            raise ValueError(
                f"The Q-matrix has no skills for the export {quiz!r}. Add them, or move that file "
                "out of the folder."
            )
    return found


def _divided(whole: Sheet, quizzes: list[str], options: Options) -> dict[str, Sheet]:
    """A table's rows by quiz, if it has a column for that, or items such as "week 3: Q1"."""
    table = whole.under_header((options.item, options.skill))
    cells, header = table.texts[table.cells], list(table.header)
    columns = [n for n in table.having(usual("quiz")) if set(cells[:, n]) - {"", "0", "1"}]
    item = table.find("item") or 0
    parts = {}
    for quiz in quizzes:
        if columns:
            names = [likeness(text) for text in cells[:, columns[0]]]
            own = np.array([likeness(quiz) in (name, name.rpartition(".")[0]) for name in names])
            rows = np.delete(np.vstack([header, cells[own]]), columns[0], axis=1)
        else:
            own = np.array([_about(text, quiz) for text in cells[:, item]])
            rows = np.vstack([header, cells[own]])
            rows[1:, item] = [_own_item(text, quiz) for text in rows[1:, item]]
        if own.any():
            parts[quiz] = from_rows(f"{whole.source} (its rows for {quiz})", iter(rows))
    return parts


def _by_one_column(folder: Path, parts: dict[str, Export], read: Any) -> dict[str, Export]:
    """Exports with different columns of ids, read by one that they all have."""
    headings = dict.fromkeys(part.exam.student_column for part in parts.values())
    for heading in headings:
        try:
            return {name: read(name, heading) for name in parts}
        except ValueError:
            continue  # some export lacks it
    (first, one), *others = parts.items()
    for name, other in others:
        ours, theirs = one.exam, other.exam
        kinds = {kind_of(exam.student_column, exam.students[0]) for exam in (ours, theirs)}
        shared = len(set(ours.students).intersection(theirs.students))
        renamed = 2 * shared >= min(len(ours.students), len(theirs.students))
        if not (renamed or len(kinds) == 1):
            raise ValueError(
                f"{folder}: {first!r} has its ids under {ours.student_column!r}, and {name!r} has "
                f"others under {theirs.student_column!r}. Give each export the same column of ids."
            )
    return parts


def _check_spellings(folder: Path, parts: dict[str, Export]) -> None:
    """Refuse two ids that look like one student's, unless some export lists both."""
    quizzes_of, holder = defaultdict(set), dict[object, str]()
    for name, part in parts.items():
        for one in part.exam.students:
            quizzes_of[one].add(name)
    for one, quizzes in quizzes_of.items():
        for guise in guises(one):
            other = holder.setdefault(guise, one)
            if quizzes.isdisjoint(quizzes_of[other]):
                raise ValueError(
                    f"{folder}: {min(quizzes)!r} has the student {one!r}, and "
                    f"{min(quizzes_of[other])!r} has {other!r}. If they are one, a spreadsheet or "
                    "a code page has changed an id: export that file again, or give encoding=. If "
                    "they are two, add a row for the other to either file."
                )


def _check_copies(folder: Path, parts: dict[str, Export]) -> None:
    """Refuse a second download of a quiz: by its name, or since each student's answers repeat."""
    sums = {name: answer_checksums(part.exam) for name, part in parts.items()}
    for one, other in permutations(parts, 2):
        shared = {(sums[one][s], sums[other][s]) for s in sums[one].keys() & sums[other].keys()}
        repeats = len(shared) > 2 and all(ours == theirs for ours, theirs in shared)
        if repeats or _COPY.sub("", other) == one:
            raise ValueError(
                f"{folder}: {other!r} looks like a copy of {one!r}, and would count one quiz "
                "twice. Move one out of the folder. If it is another quiz, give it a name and "
                "headings of its own."
            )


def _joined(name: str, quizzes: dict[str, Exam]) -> Exam:
    """All the quizzes as one exam, with the items that somebody has answered."""
    students = in_order({one for exam in quizzes.values() for one in exam.students})
    quizzes = {quiz: replace(exam, listed=False).trimmed() for quiz, exam in quizzes.items()}
    skills = in_order({skill for exam in quizzes.values() for skill in exam.skills})
    skills.sort(key=NO_SKILL.__eq__)  # which comes last
    parts = [exam.among(students).with_skills(skills) for exam in quizzes.values()]
    items, what, tags = list[str](), [], []
    for quiz, part in zip(quizzes, parts, strict=True):  # its items come after those so far
        what.append(len(items) + part.item_index)
        if part.tags is not None:
            tags.append(part.tags + np.array([0, len(items), 0]))
        items += [f"{quiz}: {item}" for item in part.items]
    who = np.concatenate([part.student_index for part in parts])
    order = who.argsort(kind="stable")
    return replace(
        parts[0],
        name=name,
        items=tuple(items),
        q_matrix=np.ascontiguousarray(np.vstack([part.q_matrix for part in parts])),
        student_index=who[order],
        item_index=np.concatenate(what)[order],
        score=np.concatenate([part.score for part in parts])[order],
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        tags=np.vstack(tags) if tags else None,
        understood=(
            f"{counted(len(quizzes), 'export')}, with {counted(len(students), 'student')}, "
            f"{counted(len(items), 'item')} and {counted(len(skills), 'skill')} in all.",
            *(
                f"{quiz}: {' '.join([exam.understood[0], *exam.understood[2:]])}"
                for quiz, exam in quizzes.items()
            ),
        ),
    )
