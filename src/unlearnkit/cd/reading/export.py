"""From one table of answers to an exam, and to what else the table says of who its students are."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from unlearnkit._core.checks import POSITIVE
from unlearnkit._core.text import counted
from unlearnkit.cd.exam import Exam, Floats, positions
from unlearnkit.cd.reading import layouts, people, scores
from unlearnkit.cd.reading.bare import with_header
from unlearnkit.cd.reading.files import Table, open_table
from unlearnkit.cd.reading.options import Options
from unlearnkit.cd.reading.people import Aliases
from unlearnkit.cd.reading.scores import or_else
from unlearnkit.cd.reading.sheet import Notes, Sheet
from unlearnkit.cd.reading.skills import Skills, find_skills
from unlearnkit.cd.spellings import likeness, some, spelling

CHUNK = 2**19  # answers that are scored at a time
_UNNAMED = {people.ROW: "their rows", "": "the first column"}  # by the heading of the ids


@dataclass(frozen=True)
class Export:
    """An exam as it was read. A register needs the rest, to know a student again.

    Attributes:
        aliases: For each student, what the table's other columns call them. It also has each row
            that ``ignore`` left out, since those people can still ask to be forgotten.
        numbered: Whether the ids only count the rows, so that a new row would shift them.
        size: The table's bytes, cells and different texts, under those words.
    """

    exam: Exam
    aliases: Aliases = field(default_factory=dict)
    numbered: bool = False
    size: Counter[str] = field(default_factory=Counter)


def read_table(responses: Table, q_matrix: Table | Sheet | None, options: Options) -> Export:
    """Read one gradebook or log. What was assumed is in the exam's ``notes``."""
    found, skills = _find(responses, q_matrix, options)
    table, answers, most = found.sheet, found.answers, found.most

    kept = scores.answered(table, table.cells[answers.row, answers.column])
    if not kept.any():
        raise ValueError(f"{table.source} has no scores. Check that it is the right file.")
    unanswered = found.empty + np.count_nonzero(~kept)
    if not kept.all():
        marks = table.texts[np.unique(table.cells[answers.row[~kept], answers.column[~kept]])]
        table.note(
            f"{unanswered:,} scores are empty or missing, as in "
            f"row {table.rows[answers.row[~kept].min()]} ({some(marks.tolist(), 4)}). They "
            "count as unanswered."
        )
        answers, most = answers.take(kept), most[kept]
    shares, maxima = _shares(table, answers, most, skills, options)
    rule = options.duplicates or ("first" if layouts.is_assistments(table) else None)
    answers, shares = scores.one_each(table, answers, shares, rule)
    layouts.doubts(found, answers)

    students, heading = found.students, table.header[found.column]
    notes = tuple(table.notes)
    aliases, numbered, tags = found.aliases, found.numbered, found.tags
    size = Counter({"cells": table.cells.size, "different texts": len(table.texts)})
    if isinstance(responses, Path):
        size["bytes"] = responses.stat().st_size
    who_gave, to_what = answers.student, answers.item
    del found, table, answers, most  # before the exam's own arrays are made
    told = _UNNAMED.get(heading, f"the column {heading!r}")
    exam = Exam(
        name=responses.name if isinstance(responses, Path) else "your table",
        students=tuple(students),
        items=tuple(skills.items),
        skills=tuple(skills.names),
        q_matrix=skills.q_matrix,
        student_index=who_gave.astype(np.int64),
        item_index=to_what.astype(np.int64),
        score=shares,
        threshold=options.threshold,
        notes=notes,
        listed=q_matrix is not None,
        student_column=heading,
        tags=tags,
        understood=(
            f"{counted(len(students), 'student')}, told apart by {told}.",
            f"{counted(len(skills.items), 'item')} and {counted(len(skills.names), 'skill')}.",
            f"{counted(len(shares), 'answer')}, and {unanswered:,} unanswered.",
            f"The maximum {'score is' if len(maxima) == 1 else 'scores are'} {some(maxima)}. A "
            f"share of {100 * options.threshold:.4g}% or more counts as right, as "
            f"{np.mean(shares >= options.threshold):.0%} are.",
        ),
    )
    return Export(exam, aliases, numbered, size)


def _find(
    responses: Table, q_matrix: Table | Sheet | None, options: Options
) -> tuple[layouts.Found, Skills]:
    """Open both tables, and find the cells that hold the scores."""
    notes: Notes = {}
    missing, ignore = set(map(spelling, options.missing)), set(map(likeness, options.ignore))

    def opened(table: Table | Sheet, what: str, page: str | None) -> Sheet:
        if not isinstance(table, Sheet):
            table = open_table(table, what, page, options.encoding, notes)
        return replace(table, missing=missing, ignore=ignore, notes=notes)

    table = opened(responses, "responses", options.sheet)
    q_matrix = None if q_matrix is None else opened(q_matrix, "Q-matrix", options.q_sheet)
    table = with_header(table, q_matrix, options)
    table, item = layouts.item_column(table, options.item, q_matrix)
    if item is None and options.score is None:
        skills = find_skills(table, None, q_matrix, options)
        return layouts.wide(table, skills, options), skills
    table = layouts.without_totals(table, item)
    skills = find_skills(table, item, q_matrix, options)
    return layouts.find_answers(table, item, skills, options), skills


def _shares(
    table: Sheet,
    answers: scores.ScoreCells,
    stated: Floats,
    skills: Skills,
    options: Options,
) -> tuple[Floats, list[float]]:
    """Each answer's share of its points, and the different maxima."""
    by_item = or_else(skills.most, _maxima(options.max_score, skills.items))
    shares, maxima = np.empty(len(stated)), set[float]()
    for start in range(0, len(stated), CHUNK):
        part = slice(start, start + CHUNK)
        items = answers.item[part]
        most = or_else(stated[part], by_item[items])
        shares[part], used = scores.shares(table, answers.take(part), most, clip=options.clip)
        maxima.update(used.tolist())
        if (abs(most - skills.most[items]) > 1e-9).any():
            table.note("it and the Q-matrix state different maxima. Its own were used.")
    if beyond := np.count_nonzero((shares < 0) | (shares > 1)):
        table.note(f"{beyond:,} scores beyond their range count as full marks or none.")
        shares = shares.clip(0, 1)
    return shares, [int(most) if most.is_integer() else most for most in sorted(maxima)]


def _maxima(given: float | Mapping[str, float] | None, items: list[str]) -> Floats:
    most = np.full(len(items), np.nan)
    if isinstance(given, Mapping):
        for name, value in given.items():
            POSITIVE.check(f"max_score[{name!r}]", value)
        most[positions("item in max_score", given, items)] = list(given.values())
    elif given is not None:
        POSITIVE.check("max_score", given)
        most[:] = given
    return most
