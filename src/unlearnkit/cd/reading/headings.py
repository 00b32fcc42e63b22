"""What a gradebook's headings say: which item a column is about, what it holds, and its maximum."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from unlearnkit.cd.reading.scores import number, numeric
from unlearnkit.cd.reading.sheet import Sheet, usual, word
from unlearnkit.cd.spellings import likeness

_N, _UNIT = r"(\d+(?:[.,]\d+)?)", r" ?(?:pts?|points?|marks?)\.?"
_STATED = re.compile(  # endings that can only be a maximum
    rf" ?(?:\[total pts: (?:up to )?{_N}(?: score)?\](?: ?\|\d+)?"  # [Total Pts: 5 Score] |17
    rf"|[(\[] ?(?:/|out of|max[a-z. ]*[:=]?) ?{_N}(?:{_UNIT})? ?[)\]]"  # (out of 5), [max 5]
    rf"|[(\[] ?{_N}{_UNIT} ?[)\]]"  # (5.0 pts)
    rf"|(?:points grade )?<[^>]*maxpoints: ?{_N}[^>]*>"  # <Numeric MaxPoints:5>
    rf"|(?<= )/{_N}|/ ?(\d+[.,]\d\d))$",  # Q1 /5, Q1/5.00
    re.IGNORECASE,
)
# Endings that may also belong to a question, as in "Simplify 6/8", or be a platform's own number.
_LOOSE = re.compile(rf" ?(?:(?:/|out of|max:?) ?{_N}|[(\[]\d+[)\]]|\[total pts.*)$", re.IGNORECASE)
_ROLES = {  # words before or after an item's name
    "override": "manual score",
    "maximum": "poss(?:ible)?(?: points?| pts?)?|(?:points?|pts?) possible"
    "|max(?: score| points| marks?)?|out of",
    "key": "(?:pri|primary |answer )?key|(?:correct|right) answer",
    "score": "auto score|earned(?: points?| pts?)?|(?:points?|pts?) earned|score|points?|pts",
    "mark": "marks?|grade|(?:is )?correct|result",
    "answer": "stu|(?:student )?(?:answer|response)",
    "remark": "feedback|comments?",
}
_AFFIXES = [
    (role, re.compile(form.format(words.replace(" ", "[ _]?")), re.IGNORECASE))
    for form in (r"(.+?)[ :_.–([-]+(?:{})[)\]]?", r"(?:{})(?:[ :_.–-]+|(?=\d))(.+)")
    for role, words in _ROLES.items()
]
_BOOKKEEPING = re.compile(
    r"\b(totals?|sum|average|mean|score|grade|points|percent\w*|(in)?correct|rank|id|count|attempts?"
    r"|time\w*|date|duration|section|class|group|version)\b|^%$"
)
LARGEST = 10_000  # no item is worth so many points


@dataclass
class Question:
    """The columns that are about one item, by what they hold. "plain" has only the item's name."""

    item: int | None
    columns: defaultdict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    most: float = np.nan

    def holding(self, *roles: str) -> list[int]:
        """The columns of the first of these roles that has any."""
        return next(filter(None, map(self.columns.get, roles)), [])

    @property
    def all(self) -> list[int]:
        """All its columns."""
        return sorted(n for columns in self.columns.values() for n in columns)


def questions(sheet: Sheet, items: Sequence[str], student: int | None) -> list[Question]:
    """Group the columns by item. A group's ``item`` is None if the Q-matrix lacks it."""
    exact, near = {name: n for n, name in enumerate(items)}, dict[str, int]()
    for spell in (_bare, _unscored, str):  # the later, the surer
        keys = [_key(spell(name)) for name in items]
        counts = Counter(keys)
        near |= {key: n for n, key in enumerate(keys) if counts[key] == 1}

    groups: dict[object, Question] = {}
    before = None  # the group of the column to the left, if that was plain
    for column, heading in enumerate(sheet.header):
        points = re.fullmatch(rf"{_N}(\.\d+)?", heading)
        after_an_item = before is not None and before.item is not None
        free = heading not in exact and (after_an_item or _key(heading) not in near)
        if points and before and free:  # an answer, and then its points
            group, role, most = before, "score", number(points[1])
        elif column == student or not heading:
            before = None
            continue
        else:
            item, name, role, most = _best_reading(heading, exact, near)
            group = groups.setdefault(_key(_bare(name)) if item is None else item, Question(item))
        group.columns[role].append(column)
        group.most = group.most if np.isnan(most) else most
        holds_ids = column == 0 and group.item is None
        before = group if role == "plain" and not (points or holds_ids) else None
    return list(groups.values())


def is_bookkeeping(heading: str) -> bool:
    """Whether a heading is that of a total, a count, a date or a person."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", _bare(heading)).casefold()
    brief = len(words.split()) <= 6 and not words.endswith("?")
    return word(heading) in usual("person") or bool(brief and _BOOKKEEPING.search(words))


def stated_total(sheet: Sheet, columns: Collection[int]) -> tuple[int, float] | None:
    """The column with each student's total, and the most that it can be, or NaN."""
    for column in columns:
        heading = sheet.header[column]
        if word(_LOOSE.sub("", _bare(heading))) in ("total", "grade", "score", "totalscore"):
            return column, np.fmax(_maximum(_STATED, heading), _maximum(_LOOSE, heading))
    return None


def overlooked(sheet: Sheet, group: Question, scored: Collection[int]) -> bool:
    """Whether columns that the Q-matrix lacks look like an item's, beside the ``scored`` ones."""
    shapes = {re.sub(r"\d+", "#", sheet.header[n]) for n in scored}
    for column in group.holding("score", "mark", "plain"):
        heading, values = sheet.header[column], numeric(sheet, column)
        paired = column not in (beside := group.holding("answer", "plain")) and bool(beside)
        named = sheet.header[beside[0]] if paired else heading
        like = paired or column > min(scored, default=-1) or (values <= 1).all()
        alike = re.sub(r"\d+", "#", heading) in shapes
        could_be_scores = len(values) and values.min() < LARGEST  # and no ids, or times in seconds
        if could_be_scores and (alike or (like and not is_bookkeeping(named))):
            return True
    return False


def _best_reading(
    heading: str, exact: dict[str, int], near: dict[str, int]
) -> tuple[int | None, str, str, float]:
    """The first reading that names an item, or else the first that gives the column a role."""
    readings = list(_readings(heading))
    for name, role, most in readings:  # noqa: B007
        item = exact.get(name, near.get(_key(name)))
        if item is not None:
            break
    else:
        name, role, most = next((each for each in readings if each[1] != "plain"), readings[0])
    if name == heading and heading != _unscored(heading):  # an item called "Q1 score"
        role = "score"
    return item, name, role, most


def _readings(heading: str) -> Iterator[tuple[str, str, float]]:
    """Each way to take a heading, from the most literal: an item's name, a role and a maximum."""
    whole = [(heading, "plain")]
    for text in dict.fromkeys([heading, _bare(heading)]):
        whole += [(m[1], role) for role, form in _AFFIXES if (m := form.fullmatch(text))]
    for text, role in whole:
        most = np.fmax(_maximum(_STATED, heading), _maximum(_STATED, text))
        yield text, role, most
        yield _bare(text), role, most
    for text, role in whole:
        name = _LOOSE.sub("", _bare(text))
        most = np.fmax(_maximum(_STATED, text), _maximum(_LOOSE, text))
        yield name, role, most
        if numbered := re.fullmatch(r"([\d.]+): (.+)", name):  # as "101: Is 9 prime?"
            yield numbered[1], role, most
            yield numbered[2], role, most


def _maximum(ending: re.Pattern[str], text: str) -> float:
    found = ending.search(text)
    return number(found[found.lastindex]) if found and found.lastindex else np.nan


def _bare(heading: str) -> str:
    return _STATED.sub("", heading)


def _unscored(heading: str) -> str:
    """A heading without its word for a score."""
    found = (form.fullmatch(heading) for role, form in _AFFIXES if role == "score")
    return next((match[1] for match in found if match), heading)


def _key(name: str) -> str:
    """The same for Q1, "q. 1", "Question 1" and 1."""
    return re.sub(r"^(q|question(id)?|item|#)[.#_]?(?=\d)", "", likeness(name).replace(" ", ""))
