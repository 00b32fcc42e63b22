"""Tell a table of responses that has no header, as researchers save them, and give it one."""

from dataclasses import replace

import numpy as np

from unlearnkit.cd.reading.options import Options
from unlearnkit.cd.reading.scores import is_score, number
from unlearnkit.cd.reading.sheet import Sheet, usual, word


def with_header(table: Sheet, q_matrix: Sheet | None, options: Options) -> Sheet:
    """The rows under their own header, or under that of a matrix of scores or of a log."""
    top = table.texts[table.cells[:300]]
    _refuse_three_lines(table)
    width = top.shape[1]
    known = usual("student", "person", "item") | {word(options.student or "id")}
    only_scores = all(is_score(table, text) for text in set(top[:2, min(2, width - 1) :].flat))
    is_known = known.intersection(map(word, top[:, :2].flat))
    if is_known or not only_scores or _names_items(table, tuple(top[0]), q_matrix):
        table = table.under_header((options.student, options.item))
        header = table.header
        if all(is_score(table, t) for t in header) and not _names_items(table, header, q_matrix):
            table.fail(0, "There is a title, and no header. Take the title away, or add a header.")
        return table

    ids = table.distinct(0)
    could_be_scores = all(is_score(table, text) for text in ids)
    most = options.max_score if isinstance(options.max_score, int | float) else 1
    has_ids = not could_be_scores or any(number(t) > most and not table.is_blank(t) for t in ids)
    if width == 3 and has_ids and len(ids) < len(table.rows):
        header, kind = ("student", "item", "score"), "a student, an item and a score"
    elif could_be_scores:
        header, kind = tuple(f"Q{n + 1}" for n in range(width)), "one student's scores"
    else:
        table.fail(0, 'There is no header. Add one, such as "student,Q1,Q2".')
    table.note(f"it has no header, so each row was taken as {kind}.")
    return replace(table, header=header)


def _names_items(table: Sheet, row: tuple[str, ...], q_matrix: Sheet | None) -> bool:
    """Whether a row has only words, or numbers that count the items or are their ids."""
    if not any(text and is_score(table, text) for text in row):
        return True
    names = row if row[0] and is_score(table, row[0]) else row[1:]
    counts = [tuple(map(str, range(start, start + len(names)))) for start in (0, 1)]
    listed = set(q_matrix.texts) if q_matrix else set()
    different = len(set(names) - {""}) == len(names) > 1 and not set(row) <= {"0", "1", ""}
    return different and (names in counts or listed.issuperset(names))


def _refuse_three_lines(table: Sheet) -> None:
    """Knowledge tracing's format has a count, the items and the scores on lines of their own."""
    top = table.cells[: min(300, len(table.rows)) // 3 * 3]
    counts, items, scores = np.count_nonzero(top, axis=1).reshape(-1, 3).T
    is_so = (counts == 1).all() and (items == scores).all() and (items > 1).any()
    if is_so and all(map(str.isdecimal, table.texts[top[::3, 0]])):
        raise ValueError(
            f"{table.source} has the three-line format of knowledge tracing, which names no "
            "students. Save it with a row for each answer, under the header student,item,score."
        )
