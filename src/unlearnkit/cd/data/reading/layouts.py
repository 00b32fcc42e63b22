"""Find the answers in a sheet: a row for each answer, or a row for each student."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unlearnkit.cd.data.reading import gradebook, scores
from unlearnkit.cd.data.reading.aliases import Aliases, find_aliases, only_counts
from unlearnkit.cd.data.reading.options import Options
from unlearnkit.cd.data.reading.people import candidates
from unlearnkit.cd.data.reading.scores import Answers, maxima, number
from unlearnkit.cd.data.reading.sheet import Sheet, word
from unlearnkit.cd.data.reading.skills import Skills
from unlearnkit.cd.data.spellings import in_order, spelling


class Found(NamedTuple):
    """The students in order, their answers, and each answer's maximum if the sheet states one."""

    sheet: Sheet
    students: list[str]
    answers: Answers
    most: NDArray[np.float64]
    column: int  # of the students
    aliases: Aliases  # this, ignored and numbered are as in an Export
    ignored: Aliases
    numbered: bool = False
    empty: int = 0  # cells of a gradebook, which are not among the answers


def long(
    sheet: Sheet,
    student: int,
    item: int,
    score: int,
    items: list[str],
    missing: Collection[str] = (),
) -> Found:
    """A row for each answer."""
    students, who = _students(sheet, student)
    codes, names = sheet.ids(item, "item")
    place = {name: position for position, name in enumerate(items)}
    what = np.array([place.get(name, -1) for name in names], np.int32)[codes]
    if (override := sheet.find("override")) is not None and "auto" in word(sheet.header[score]):
        sheet.cells[:, score] = scores.overridden(sheet, score, override)
    rows = np.arange(len(who), dtype=np.int32)
    answers = Answers(rows, np.full_like(rows, score), who, what)
    if (absent := (what < 0) & scores.answered(sheet, answers, missing)).any():
        row = int(absent.argmax())
        sheet.fail(
            row,
            f"The item {sheet.texts[sheet.cells[row, item]]!r} is missing from the Q-matrix "
            f"({len(set(codes[absent])):,} in all), whose ids are such as {items[0]!r}. Add it "
            "there.",
        )
    limit = sheet.find("maximum")
    most = np.broadcast_to(np.nan, len(rows)) if limit is None else maxima(sheet, rows, limit)
    others = [n for n in range(len(sheet.header)) if n not in (item, score)]
    if len(rows) < 2 * len(students):  # any column would seem to tell such students apart
        others = list(candidates(sheet, others))
    return Found(sheet, students, answers, most, student, find_aliases(sheet, student, others), {})


def wide(sheet: Sheet, skills: Skills, options: Options, note: Callable[[str], None]) -> Found:
    """A row for each student, and a column or a group of columns for each item."""
    in_points = options.max_score is not None or not np.isnan(skills.most).all()
    keys = () if in_points else skills.keys
    sheet, student, columns, aliases, ignored = gradebook.gather(
        sheet, skills.items, keys, options, note
    )
    students, who = _students(sheet, student)
    columns.sort(key=lambda column: np.min(column.item))  # so that most answers come out in order
    order = who.argsort(kind="stable").astype(np.int32)
    places = np.array([column.place for column in columns], np.int32)
    filled = (sheet.cells > 0)[np.ix_(order, places)]

    def each(values: Any, kind: type) -> NDArray[Any]:
        """For each answer, the value of its column."""
        if any(map(np.ndim, values)):
            values = np.column_stack([np.broadcast_to(v, len(order))[order] for v in values])
        return np.broadcast_to(np.asarray(values, kind), filled.shape)[filled]

    rows, stated = order.repeat(filled.sum(axis=1)), [column.most for column in columns]
    answers = Answers(
        rows, each(places, np.int32), who[rows], each([c.item for c in columns], np.int32)
    )
    none = all(np.isnan(most).all() for most in stated)
    most = np.broadcast_to(np.nan, len(rows)) if none else each(stated, float)
    numbered = options.student is None and only_counts(sheet, student)
    empty = filled.size - len(rows)
    return Found(sheet, students, answers, most, student, aliases, ignored, numbered, empty)


def attempts(sheet: Sheet, order: int, answer: list[int], note: Callable[[str], None]) -> Sheet:
    """ASSISTments' export in order of time, with one row for an answer that had one for each skill.

    ``answer`` has the columns of the student, the item and the score.
    """
    position, texts = sheet.ids(order, "order_id")
    times = np.array([number(text) for text in texts])[position]
    if np.isnan(times).any():
        sheet.fail(int(np.isnan(times).argmax()), "The order_id must be a number.", order)
    first = ~pd.DataFrame(sheet.cells[:, [order, *answer]]).duplicated().to_numpy()
    if not first.all():
        note(
            f"{sheet.source}: {(~first).sum():,} rows repeat an answer's order_id, as they do for "
            "each of its skills. Each answer counts once."
        )
    keep = np.flatnonzero(first)[np.argsort(times[first], kind="stable")]
    return sheet.only(keep)


def doubts(found: Found, answers: Answers, note: Callable[[str], None]) -> None:
    """Note the students who may be none: a second spelling of an id, or a row with no answers."""
    sheet, first = found.sheet, dict[str, str]()
    counts = np.bincount(answers.student, minlength=len(found.students))
    kinds = {
        "differ from another only in case, typography or zeros, {}. They stay apart.": [
            one for one in found.students if first.setdefault(spelling(one), one) != one
        ],
        "have no answers, {}. Their diagnoses will mean nothing.": [
            found.students[n] for n in np.flatnonzero(counts == 0)
        ],
    }
    for cause, ids in kinds.items():
        if ids:
            row = sheet.rows[(sheet.texts == ids[0])[sheet.cells[:, found.column]].argmax()]
            note(f"{sheet.source}: {len(ids):,} ids {cause.format(f'as in row {row}')}")


def _students(sheet: Sheet, column: int) -> tuple[list[str], NDArray[np.int32]]:
    who, names = sheet.ids(column, "student")
    students = in_order(names)
    place = {name: position for position, name in enumerate(students)}
    return students, np.array([place[name] for name in names], np.int32)[who]
