"""Find the columns of a table with a row for each answer."""

import re
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unlearnkit.cd.data.reading import gradebook, layouts, people, scores
from unlearnkit.cd.data.reading.options import Options
from unlearnkit.cd.data.reading.sheet import NOTHING, Sheet, usual, word
from unlearnkit.cd.data.reading.skills import Skills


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


def without_totals(table: Sheet, item: int | None, note: Callable[[str], None]) -> Sheet:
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
    return people.leave_out(table, kinds, note) if kinds[-1] else table


def find_answers(
    table: Sheet, what: int | None, skills: Skills, options: Options, note: Callable[[str], None]
) -> layouts.Found:
    """The answers. Without a column of scores, the students' own answers are marked by a key."""
    student, missing = options.student, options.missing
    mark = table.find("score", options.score)
    who = None if student is None else table.find("student", student)
    if student is None:
        labels = [n for n in range(len(table.header)) if n not in (what, mark)]
        table, who = people.identify_long(table, labels, note)
    if what is not None and (mark is None or word(table.header[mark]) == "response"):
        answer, key = table.find("answer"), table.find("key")
        keys = dict(zip(skills.items, skills.keys, strict=False))
        own = np.array([keys.get(t, "") if key is None else t for t in table.texts], object)
        own = own[table.cells[:, what if key is None else key]]
        if (
            answer is not None
            and any(own)
            and (mark is None or gradebook.needs_marking(table.distinct(answer), set(own)))
        ):
            table, mark = _by_key(table, answer, own, missing, note), len(table.header)
    if who is None or what is None or mark is None or len({who, what, mark}) < 3:
        role = "student" if who is None else "item" if what is None else "score"
        raise ValueError(
            f"{table.source}, header: there is no column for the {role} among "
            f"{table.columns()}. Name it with {role}=, or add one."
        )
    if is_assistments(table):
        table = layouts.attempts(table, table.having(["orderid"])[0], [who, what, mark], note)
    return layouts.long(table, who, what, mark, skills.items, missing)


def _by_key(
    sheet: Sheet,
    answer: int,
    keys: NDArray[Any],
    missing: Collection[str],
    note: Callable[[str], None],
) -> Sheet:
    """With one more column, which says whether each row's answer is its key."""
    given = sheet.texts[sheet.cells[:, answer]]
    if (lacks := (keys == "") & (given != "")).any():
        sheet.fail(int(lacks.argmax()), "This item has no correct_answer in the Q-matrix. Add it.")
    note(
        f"{sheet.source}: the answers under {sheet.header[answer]!r} were marked against their key."
    )
    return sheet.beside(sheet.header[answer], scores.marked(given, keys, missing))
