"""Find the answers in a sheet: a log has a row for each answer, a gradebook for each student."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from unlearnkit.cd.exam import Array, Floats, Whole, look_up
from unlearnkit.cd.reading import gradebook, people, scores
from unlearnkit.cd.reading.options import Options
from unlearnkit.cd.reading.people import Aliases, find_aliases, only_counts
from unlearnkit.cd.reading.scores import ScoreCells, maxima, number
from unlearnkit.cd.reading.sheet import NOTHING, Sheet, usual, word
from unlearnkit.cd.reading.skills import Skills, who_named_what
from unlearnkit.cd.spellings import some, spelling


class Found(NamedTuple):
    """The students in order, their answers, and each answer's maximum if the sheet states one."""

    sheet: Sheet
    students: list[str]
    answers: ScoreCells
    most: Floats
    column: int  # of the students
    aliases: Aliases  # this and numbered are as in an Export
    numbered: bool = False
    empty: int = 0  # cells of a gradebook, which are not among the answers
    tags: Whole | None = None


def long(sheet: Sheet, student: int, item: int, score: int, skills: Skills) -> Found:
    """A row for each answer."""
    tags = who_named_what(sheet, student, item, skills)  # while each skill still has its row
    if is_assistments(sheet):
        sheet = attempts(sheet, [student, item, score])
    who, students = sheet.ids(student, "student")
    codes, names = sheet.ids(item, "item")
    what = look_up(names, skills.items).astype(np.int32)[codes]
    if (manual := sheet.find("override")) is not None and "auto" in word(sheet.header[score]):
        scores.override(sheet, score, manual)
    rows = np.arange(len(who), dtype=np.int32)
    answers = ScoreCells(rows, np.full_like(rows, score), who, what)
    if (absent := (what < 0) & scores.answered(sheet, sheet.cells[:, score])).any():
        sheet.refuse(
            absent,
            f"The item {names[codes[absent][0]]!r} is missing from the Q-matrix "
            f"({len(set(codes[absent])):,} in all), whose ids are such as {skills.items[0]!r}. Add "
            "it there.",
        )
    limit = sheet.find("maximum")
    most = np.broadcast_to(np.nan, len(rows)) if limit is None else maxima(sheet, limit, score)
    aliases = find_aliases(sheet, student, sheet.besides(item, score))
    return Found(sheet, students, answers, most, student, aliases, tags=tags)


def wide(sheet: Sheet, skills: Skills, options: Options) -> Found:
    """A row for each student, and a column or a group of columns for each item."""
    in_points = options.max_score is not None or not np.isnan(skills.most).all()
    keys = () if in_points else skills.keys
    sheet, student, columns, aliases = gradebook.gather(sheet, skills.items, keys, options)
    who, students = sheet.ids(student, "student")
    columns.sort(key=lambda column: np.min(column.item))  # so that most answers come out in order
    order = who.argsort(kind="stable").astype(np.int32)
    places, items, stated = zip(*columns, strict=True)
    filled = (sheet.cells > 0)[np.ix_(order, places)]

    def each(values: Any, kind: type) -> Array:
        """For each answer, the value of its column."""
        if any(map(np.ndim, values)):
            values = np.column_stack([np.broadcast_to(v, len(order))[order] for v in values])
        return np.broadcast_to(np.asarray(values, kind), filled.shape)[filled]

    rows = order.repeat(filled.sum(axis=1))
    answers = ScoreCells(rows, each(places, np.int32), who[rows], each(items, np.int32))
    none = all(np.isnan(most).all() for most in stated)
    most = np.broadcast_to(np.nan, len(rows)) if none else each(stated, float)
    numbered = options.student is None and only_counts(sheet, student)
    empty = filled.size - len(rows)
    return Found(sheet, students, answers, most, student, aliases, numbered, empty)


def attempts(sheet: Sheet, answer: list[int]) -> Sheet:
    """ASSISTments' export in order of time, with one row for an answer that had one for each skill.

    ``answer`` has the columns of the student, the item and the score.
    """
    order = sheet.having(["orderid"])[0]
    times = sheet.parsed(sheet.cells[:, order], number)
    sheet.refuse(np.isnan(times), "The order_id must be a number.", order)
    first = ~pd.DataFrame(sheet.cells[:, [order, *answer]]).duplicated().to_numpy()
    if not first.all():
        sheet.note(
            f"{(~first).sum():,} rows repeat an answer's order_id, as they do for "
            "each of its skills. Each answer counts once."
        )
    return sheet.only(np.flatnonzero(first)[times[first].argsort(kind="stable")])


def doubts(found: Found, answers: ScoreCells) -> None:
    """Note the students who may be none: a second spelling of an id, or a row with no answers."""
    sheet, first = found.sheet, dict[str, str]()
    counts = np.bincount(answers.student, minlength=len(found.students))
    twins = [one for one in found.students if first.setdefault(spelling(one), one) != one]
    silent = [found.students[n] for n in np.flatnonzero(counts == 0)]

    def note(ids: list[str], cause: str, effect: str) -> None:
        if ids:
            row = sheet.rows[sheet.under(found.column) == ids[0]][0]
            sheet.note(f"{len(ids):,} ids {cause}, as in row {row}. {effect}")

    note(twins, "differ from another only in case, typography or zeros", "They stay apart.")
    note(silent, "have no answers", "Their diagnoses will mean nothing.")


def item_column(
    table: Sheet, named: str | None, q_matrix: Sheet | None
) -> tuple[Sheet, int | None]:
    """Of several that could be, the one whose ids the Q-matrix has. A problem's steps are items."""
    if named is None and q_matrix and len(several := table.having(usual("item"))) > 1:
        fitting = [n for n in several if set(table.distinct(n)) <= set(q_matrix.texts)]
        if len(fitting) == 1:
            return table, fitting[0]
    column, steps = table.find("item", named), table.having(["stepname"])
    if column is not None and steps and not (named or q_matrix):
        return table.joined([column, steps[0]], ": "), len(table.header)
    return table, column


def is_assistments(table: Sheet) -> bool:
    """Whether it is ASSISTments' export, which has a row for each skill of each attempt."""
    return all(table.having([name]) for name in ("orderid", "problemid"))


def without_totals(table: Sheet, item: int | None) -> Sheet:
    """Without any last rows of totals or averages, which name no student and no item."""
    if item is None:
        return table
    who = table.having(usual("student", "person"))
    kinds = np.zeros(len(table.rows), "U8")
    for row in range(len(table.rows) - 1, 0, -1):
        words = [word(text) for text in table.texts[table.cells[row]]]
        totals = [bool(re.fullmatch(people.SUMMARY, each)) for each in words]
        named = [each not in ("", "all", *NOTHING) for each in words]
        has_item = named[item] and not totals[item]
        has_student = any(named[n] and not totals[n] for n in who)
        if has_item or has_student or not (who or any(totals)):
            break
        kinds[row] = "other"
    return people.leave_out(table, kinds) if kinds[-1] else table


def find_answers(table: Sheet, what: int | None, skills: Skills, options: Options) -> Found:
    """The answers. Without a column of scores, the students' own answers are marked by a key."""
    mark = table.find("score", options.score)
    if options.student is None:
        table, who = people.identify_long(table, table.besides(what, mark))
    else:
        who = table.find("student", options.student)
    if what is not None and (mark is None or word(table.header[mark]) == "response"):
        answer, key = table.find("answer"), table.find("key")
        if key is None:  # each row's key is its item's, from the Q-matrix
            by_item = dict(zip(skills.items, skills.keys, strict=True))
            keys = table.parsed(table.cells[:, what], lambda t: by_item.get(t, ""), object)
        else:
            keys = table.under(key)
        if (
            answer is not None
            and any(keys)
            and (mark is None or gradebook.needs_marking(table.distinct(answer), set(keys)))
        ):
            lacks_a_key = (keys == "") & (table.cells[:, answer] > 0)
            table.refuse(lacks_a_key, "This item has no correct_answer in the Q-matrix. Add it.")
            table.note(f"the answers under {table.header[answer]!r} were marked against their key.")
            table, mark = scores.marked(table, answer, keys), answer
    if who is None or what is None or mark is None or len({who, what, mark}) < 3:
        role = "student" if who is None else "item" if what is None else "score"
        raise ValueError(
            f"{table.source}, header: there is no column for the {role} among "
            f"{some(table.header)}. Name it with {role}=, or add one."
        )
    return long(table, who, what, mark, skills)
