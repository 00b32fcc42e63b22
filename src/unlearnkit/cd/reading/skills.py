"""Read a Q-matrix: a table of 0 and 1, or a list of each item's skills."""

import json
import re
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from unlearnkit.cd.exam import NO_SKILL, Array, Floats, Mask, Whole
from unlearnkit.cd.reading import gradebook, people
from unlearnkit.cd.reading.files import CELLS, as_text
from unlearnkit.cd.reading.options import Options
from unlearnkit.cd.reading.scores import maxima, number
from unlearnkit.cd.reading.sheet import NAMES, Sheet, word
from unlearnkit.cd.spellings import NUMBER, in_order, likeness, some


class Skills(NamedTuple):
    """The items in order, the skills that each needs, and its maximum if the table states one."""

    items: list[str]
    names: list[str]
    q_matrix: Mask
    most: Floats
    keys: list[str]  # each item's right answer, or an empty text
    column: int | None  # of the responses, if the skills were read from there


def read_skills(sheet: Sheet, item: int, skill: int | None, *, own_file: bool) -> Skills:
    """Read the skills from one column, or else from a column for each."""
    owner, items = sheet.ids(item, "item")
    limit, key = (sheet.find("maximum"), sheet.find("key")) if own_file else (None, None)
    if key is not None and skill is None and only_marks(sheet, [key]):
        key = None  # it is a skill that is called Key
    others = sheet.besides(item, limit, key)
    if not others:
        raise ValueError(f"{sheet.source} has no skills. Add a column of them, or one for each.")
    if skill is None and len(others) == 1 and not only_marks(sheet, others):
        skill = others[0]
    if skill is None:
        names, q_matrix = _from_table(sheet, others, owner, len(items))
    else:
        names, q_matrix = _from_lists(sheet, skill, owner, len(items))
    if not q_matrix.any():
        raise ValueError(f"{sheet.source}: no item has a skill. Fill them in, or give a Q-matrix.")
    first: dict[str, str] = {}
    for name in names:
        if (other := first.setdefault(likeness(name), name)) != name:
            sheet.note(f"{other!r} and {name!r} count as two skills.")
    if (bare := ~q_matrix.any(axis=1)).any():
        sheet.note(
            f"{bare.sum():,} items have no skill, such as "
            f"{items[bare.argmax()]!r}. They were given the skill {NO_SKILL!r}."
        )
        names, q_matrix = [*names, NO_SKILL], np.column_stack([q_matrix, bare])
    most = np.full(len(items), np.nan)
    if limit is not None:
        stated = maxima(sheet, limit)
        np.fmax.at(most, owner, stated)
        sheet.refuse(stated < most[owner], "This item has two maxima. Keep one.", limit)
    keys = np.full(len(items), "", object)
    if key is not None:
        keys[owner] = sheet.under(key)
    return Skills(items, names, q_matrix, most, keys.tolist(), None if own_file else skill)


def only_marks(sheet: Sheet, columns: list[int]) -> bool:
    """Whether these columns hold nothing but ways to write 0 and 1."""
    return not np.isnan(_marks(sheet, columns)).any()


def _marks(sheet: Sheet, columns: list[int]) -> Array:
    """1 where a skill is needed, 0 where not, and NaN for any other text."""
    values = np.array([{"": 0, "x": 1}.get(t.casefold(), number(t)) for t in sheet.texts], float)
    values[~np.isin(values, (0, 1))] = np.nan
    return values.astype(np.float32)[sheet.cells[:, columns]]


def _from_table(
    sheet: Sheet, columns: list[int], owner: Array, items: int
) -> tuple[list[str], Mask]:
    names, marks = [sheet.header[n] for n in columns], _marks(sheet, columns)
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"{sheet.source}: the skill {twice!r} has two columns. Rename one.")
    if np.isnan(marks).any():
        row, column = np.argwhere(np.isnan(marks))[0]
        text = sheet.under(columns[column])[row][:30]
        remedy = "If this column lists skills, name it with skill=. If it has none, with ignore=."
        sheet.fail(row, f"{text!r} is neither 0 nor 1. {remedy}", columns[column])
    q_matrix = np.zeros((items, len(names)), dtype=bool)
    q_matrix[owner] = marks
    sheet.refuse(
        (q_matrix[owner] != marks).any(axis=1),
        "This item has another row, with other skills. Items are matched by id and not by "
        "position, so each needs one row with its id.",
    )
    return names, q_matrix


def _from_lists(sheet: Sheet, column: int, owner: Array, items: int) -> tuple[list[str], Mask]:
    codes, lists = sheet.cells[:, column], _lists(sheet, column)
    names = in_order({name for each in lists.values() for name in each})
    if items * len(names) > CELLS:
        raise ValueError(
            f"{sheet.source} has {items:,} items and {len(names):,} skills, and the limit is "
            f"{CELLS:,} pairs. Is {sheet.header[column]!r} the column of skills?"
        )
    place = {name: position for position, name in enumerate(names)}
    q_matrix = np.zeros((items, len(names)), dtype=bool)
    for pair in np.unique(owner.astype(np.int64) * len(sheet.texts) + codes):
        item, code = divmod(pair, len(sheet.texts))
        q_matrix[item, [place[name] for name in lists[code]]] = True
    return names, q_matrix


def who_named_what(log: Sheet, student: int, item: int, skills: Skills) -> Whole | None:
    """An exam's ``tags``, from a log and its columns of students and items."""
    if skills.column is None:
        return None
    (who, _), (what, _) = log.ids(student, "student"), log.ids(item, "item")
    codes, lists = log.cells[:, skills.column], _lists(log, skills.column)
    one_cell = np.zeros(len(skills.items), codes.dtype)
    one_cell[what] = codes
    rows = np.isin(what, what[one_cell[what] != codes])
    place = {name: position for position, name in enumerate(skills.names)}
    named = {code: [place[name] for name in names] or [-1] for code, names in lists.items()}
    cells = [named[code] for code in codes[rows].tolist()]
    pairs = np.column_stack([who[rows], what[rows]])
    skill = np.fromiter(chain.from_iterable(cells), np.int64)
    return np.column_stack([pairs.repeat(np.fromiter(map(len, cells), int), axis=0), skill])


def _lists(sheet: Sheet, column: int) -> dict[int, list[str]]:
    """The skills in each of a column's different cells."""
    plural = word(sheet.header[column]) in [*NAMES["skill"][0].split(), "tags"]
    codes, lists = sheet.cells[:, column], {}
    for code in np.flatnonzero(np.bincount(codes)).tolist():
        text = sheet.texts[code]
        if text.startswith("[") != text.endswith("]") and (plural or text.startswith("[")):
            cause = f"The list {text[:30]!r} lacks a bracket. Mend it, and put it in quotes."
            sheet.refuse(codes == code, cause, column)
        is_number = re.fullmatch(NUMBER, text)  # the skill 99 is no code for a missing score
        is_none = text == "-1" or (sheet.is_blank(text) and not is_number)
        lists[code] = [] if is_none else _split(text, plural)
    return lists


def _split(text: str, plural: bool) -> list[str]:
    """The skills in one cell. Under a header such as "skill", a name may hold a comma."""
    if re.fullmatch(r"\[?[\d\s,;|_]*\]?", text):
        return re.findall(r"\d+", text)
    if text.startswith("["):
        try:
            parts = [as_text(each) for each in json.loads(text)]
        except (ValueError, RecursionError):
            parts = re.findall(r"""\s*('[^']*'|"[^"]*"|[^,]+)""", text[1:-1])
            parts = [part.strip().strip("'\"") for part in parts]
    else:
        parts = re.split("[,;|]|~~" if plural else "[;|]|~~", text)
    return [part.strip() for part in parts if part.strip()]


def find_skills(
    responses: Sheet, items: int | None, table: Sheet | None, options: Options
) -> Skills:
    """The skills, from the Q-matrix's ``table``, or else from beside the responses' ``items``."""
    item, skill = options.item, options.skill
    if table is None:
        listed = responses.find("skill", skill)
        if items is None or listed is None:
            raise ValueError(
                f"{responses.source} has no columns of items and skills. Give a Q-matrix."
            )
        return read_skills(responses, items, listed, own_file=False)
    if bare := _bare_table(table, responses, items):
        return read_skills(bare, len(bare.header) - 1, None, own_file=True)
    table = table.under_header((item, skill))
    kept = [n for n, name in enumerate(table.header) if n == 0 or not table.ignores(name)]
    table = table.only(columns=kept)
    same = item is not None and word(item) in map(word, table.header)
    column = table.find("item", item if same else None)
    asked = responses.header if items is None else responses.distinct(items)
    could_be_items = asked[1:] if items is None else asked  # a gradebook's first heading is none
    if column is None and table.header[0] and table.header[0] in could_be_items:
        raise ValueError(f'{table.source} has no header. Add one, such as "item,skill".')
    unmatched = column is None and not set(table.distinct(0)) <= set(asked)
    counts_rows = unmatched and items is None and people.numbers_rows(table, 0)
    if not table.header[0] and (column or counts_rows):
        table = table.only(columns=range(1, len(kept)))  # without R's row numbers
        column = column - 1 if column else None
    if unmatched and items is None and only_marks(table, table.besides()):
        table, column = _by_position(table, responses), len(table.header)
    column = column or 0
    others = table.besides(column, table.find("maximum"))
    is_table = skill is None and len(others) > 1 and only_marks(table, others)
    listed = None if is_table else table.find("skill", skill)
    listed = None if listed == column else listed
    return read_skills(table, column, listed, own_file=True)


def _bare_table(table: Sheet, responses: Sheet, items: int | None) -> Sheet | None:
    """A table of nothing but 0 and 1, given a header, and then a last column for its items."""
    if not table.cells.all() or not all(number(text) in (0, 1) for text in table.texts[1:]):
        return None
    asked = gradebook.score_headings(responses) if items is None else None
    if asked and len(asked) == len(table.rows) - 1:  # its first row is pandas's header "0,1"
        return None
    table = replace(table, header=tuple(f"skill {n + 1}" for n in range(table.cells.shape[1])))
    if items is None:
        return _by_position(table, responses)
    ids, count = set(responses.distinct(items)), len(table.rows)
    fitting = [first for first in (0, 1) if ids <= set(map(str, range(first, first + count)))]
    if len(fitting) != 1:
        raise ValueError(
            f"{table.source} has no header and no ids, and the items of {responses.source} do not "
            f"show whether its {count:,} rows count from 0 or from 1. Add a header and a column "
            "'item'."
        )
    table.note(f"it has no ids, so its rows are the items from {fitting[0]} on.")
    return table.beside("item", map(str, range(fitting[0], fitting[0] + count)))


def _by_position(table: Sheet, responses: Sheet) -> Sheet:
    names = gradebook.score_headings(responses)
    if len(names) != len(table.rows):
        raise ValueError(
            f"{table.source} has no ids, and {len(table.rows):,} rows for the {len(names):,} "
            f"columns of scores in {responses.source}. Add a column 'item' with their headings."
        )
    table.note(f"it has no ids, so its rows were matched by position to {some(names)}.")
    return table.beside("item", names)
