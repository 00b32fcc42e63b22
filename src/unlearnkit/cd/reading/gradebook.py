"""Gather each item's scores in a table with a row for each student."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from unlearnkit.cd.exam import Array
from unlearnkit.cd.reading import headings, people, scores
from unlearnkit.cd.reading.headings import Question
from unlearnkit.cd.reading.options import Options
from unlearnkit.cd.reading.people import Aliases, find_aliases
from unlearnkit.cd.reading.sheet import Sheet
from unlearnkit.cd.spellings import likeness, some

_SCORES = ("score", "mark", "override", "answer", "plain")  # where an item's are, the surest first


class Column(NamedTuple):
    """A column of scores. Its item and its maximum are one value, or one for each row."""

    place: int
    item: Any
    most: Any


def gather(
    sheet: Sheet, items: Sequence[str], keys: Sequence[str], options: Options
) -> tuple[Sheet, int, list[Column], Aliases]:
    """Find the students and the scores. ``keys`` are the items' right answers, if any are known.

    Returns:
        The students' rows, the column of their ids, the columns of scores, and the aliases.
    """
    student = None if options.student is None else sheet.find("student", options.student)
    ignored = {n for n, name in enumerate(sheet.header) if sheet.ignores(name)} - {student}
    groups = headings.questions(sheet, items, student)
    groups = [group for group in groups if _keeps_some(group, ignored)]
    known = []
    for group in groups:
        is_item = group.item is not None or _named_in_cells(sheet, group, items) is not None
        if is_item and group.holding(*_SCORES):
            known.append(group)
    labels = sheet.besides(*ignored.union(*(group.all for group in known)))

    kinds = people.kinds_of_rows(sheet, labels, student)
    limits, key_row = (_one_row(sheet, kinds, kind) for kind in ("maxima", "key"))
    unwanted, sheet = sheet.only(kinds == "ignored"), people.leave_out(sheet, kinds)
    if student is None:
        sheet, student = people.identify(sheet, labels)
    aliases = _ignored_rows(unwanted, student, labels) | find_aliases(sheet, student, labels)
    _check_the_rest(sheet, groups, known, student, items)
    if rest := [sheet.header[n] for n in labels if n != student and sheet.header[n]]:
        sheet.note(f"columns that are no items were skipped: {some(rest, 15)}.")

    plain = [
        n for g in known if not g.holding("score", "mark") for n in g.holding("answer", "plain")
    ]
    keyed = any(keys) and not limits
    keyed = keyed and needs_marking(sheet.texts[np.unique(sheet.cells[:, plain])], keys)
    columns, marks = [], []
    for group in known:
        item = _item(sheet, group, items)
        for place in _score_columns(sheet, group):
            most: Any = group.most
            if limits and limits.cells[0, place]:
                most = scores.maxima(limits, place)[0]
            for column in group.holding("maximum"):
                most = scores.maxima(sheet, column, place)
            if np.any(most == 0):
                sheet.fail(0, "The maximum must be above 0. Take it out of the Q-matrix.", place)
            key: Any = np.array(keys, object)[item] if keyed else ""
            key = key_row.texts[key_row.cells[0, place]] if key_row else key
            for column in group.holding("key"):
                key = sheet.under(column)
            if place in plain and np.any(key != ""):
                sheet = scores.marked(sheet, place, key)
                marks.append(place)
            for column in group.holding("override"):
                scores.override(sheet, place, column)
            columns.append(Column(place, item, most))
    for place in (n for n in plain if n not in marks and sheet.header[n].endswith("?")):
        if {"yes", "no", "true", "false"} & set(map(likeness, sheet.distinct(place))):
            sheet.note(
                f"under {sheet.header[place][:40]!r}, Yes and True were taken as "
                "right. If they are the students' own answers, export the scores, or add a column "
                "correct_answer to the Q-matrix."
            )
    if len(marks) == len(columns) and (total := headings.stated_total(sheet, labels)):
        _check_marks(sheet, marks, *total)
    if marks:
        sheet.note(f"the answers in {len(marks):,} columns were marked against their key.")
    return sheet, student, columns, aliases


def needs_marking(texts: Collection[str], keys: Collection[str]) -> bool:
    """Whether cells hold the students' own answers: some are keys, and not all are 0 to 1."""
    given = {likeness(text) for text in texts if text}
    shares = all(0 <= scores.number(text) <= 1 and not text.isalpha() for text in given)
    return not shares and not given.isdisjoint(map(likeness, keys))


def score_headings(sheet: Sheet) -> list[str]:
    """The headings that look like items', for a Q-matrix that names none."""
    return [
        name
        for column, name in enumerate(sheet.header)
        if name and not sheet.ignores(name) and not headings.is_bookkeeping(name)
        if len(scores.numeric(sheet, column))
    ]


def _keeps_some(group: Question, ignored: set[Any]) -> bool:
    """Take out the ignored columns. To ignore a question that is no item is to ignore all of it."""
    if group.item is None and ignored.intersection(group.all):
        return False
    for columns in group.columns.values():
        columns[:] = [n for n in columns if n not in ignored]
    return bool(group.all)


def _wordings(group: Question) -> list[int]:
    """Beside an answer and its score, a column with only the item's name has the question."""
    return group.columns["plain"] if group.holding("score") and group.holding("answer") else []


def _named_in_cells(sheet: Sheet, group: Question, items: Sequence[str]) -> int | None:
    """The column that names the item in each row, as where each student has their own order."""
    named = [n for n in _wordings(group) if not set(sheet.distinct(n)).isdisjoint(items)]
    return max(named, key=lambda n: len(sheet.distinct(n)), default=None)


def _item(sheet: Sheet, group: Question, items: Sequence[str]) -> Any:
    column = _named_in_cells(sheet, group, items)
    named = 1 if column is None else len(set(sheet.distinct(column)) - {""})
    for wording in _wordings(group):
        if len(set(sheet.distinct(wording)) - {""}) > named:
            raise ValueError(
                f"{sheet.source}: the students had different questions under "
                f"{sheet.header[wording]!r}. Name each item by its wording in the Q-matrix."
            )
    if column is None:
        return group.item
    place = {name: n for n, name in enumerate(items)} | {"": 0}
    texts = sheet.under(column)
    for row, text in enumerate(texts):
        if text not in place or (not text and sheet.cells[row, group.holding("score")].any()):
            sheet.fail(row, f"The item {text[:60]!r} is missing from the Q-matrix. Add it.", column)
    return np.array([place[text] for text in texts])


def _score_columns(sheet: Sheet, group: Question) -> list[int]:
    columns = group.holding(*_SCORES)
    if len(names := list(dict.fromkeys(likeness(sheet.header[n]) for n in columns))) > 1:
        raise ValueError(
            f"{sheet.source}, header: {some(names)} all fit one item of the Q-matrix. Give each "
            "a row there, under its whole heading."
        )
    return columns


def _check_the_rest(
    sheet: Sheet, groups: list[Question], known: list[Question], student: int, items: Sequence[str]
) -> None:
    scored = [n for group in known for n in group.holding("score", "mark", "answer", "plain")]
    rest = [g for g in groups if g.item is None and {student, *scored}.isdisjoint(g.all)]
    lacking = [g for g in rest if headings.overlooked(sheet, g, scored)]
    if lacking or not known:
        lacking = lacking or rest
        name = sheet.header[lacking[0].all[0]] if lacking else sheet.header[-1]
        remedy = (
            "Add it there, or if it is no item, list it in ignore=."
            if known
            else "No heading is among them, so check that the two files belong together. If the "
            "table has a row for each answer, name its columns with student=, item= and score=."
        )
        raise ValueError(
            f"{sheet.source}, header: the item {name!r} is missing from the Q-matrix "
            f"({len(lacking):,} in all), whose ids are such as {items[0]!r}. {remedy}"
        )


def _one_row(sheet: Sheet, kinds: Array, kind: str) -> Sheet | None:
    rows = np.flatnonzero(kinds == kind)
    if len(rows) == 0:
        return None
    if len(rows) > 1:
        sheet.fail(rows[1], f"This is a second row of {kind}. Keep one.")
    what = "maximum" if kind == "maxima" else "right answer"
    sheet.note(f"row {sheet.rows[rows[0]]} was taken as each item's {what}.")
    return sheet.only(rows)


def _ignored_rows(rows: Sheet, student: int, about: Sequence[int]) -> Aliases:
    """Who the rows are about that ``ignore`` left out. They can still ask to be forgotten."""
    if not len(rows.rows):
        return {}
    if student == len(rows.header):  # the ids are no column of the file
        rows = rows.joined(people.name_parts(rows, people.candidates(rows, about)), " ")
    return {one: [] for one in rows.distinct(student) if one} | find_aliases(rows, student, about)


def _check_marks(sheet: Sheet, marks: list[int], total: int, most: float) -> None:
    """Refuse marks by a key that the table's own totals contradict."""
    right = sheet.under(marks) == "right"
    stated = sheet.parsed(sheet.cells[:, total], scores.number)
    has_total, items = ~np.isnan(stated), len(marks)
    right, stated = right[has_total], stated[has_total]
    if most == items or (np.isnan(most) and np.isin(stated, range(items + 1)).all()):
        expected = right.sum(axis=1)  # a point for each
    else:
        expected = right @ np.linalg.lstsq(right.astype(float), stated)[0]
    wrong = abs(stated - expected) > 0.02 * stated.max(initial=1)
    wrong |= (stated == most) & ~right.all(axis=1)
    sheet.only(has_total).refuse(
        wrong,
        "This total does not follow from comparing the answers with their keys, so the platform "
        "accepted others too, such as a number within a tolerance. Export each question's score. "
        "If the total counts something else, list its column in ignore=.",
        total,
    )
