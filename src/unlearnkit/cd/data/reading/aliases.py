"""What else an export calls each student: an email address, a second number, a name."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from unlearnkit.cd.data.reading import people
from unlearnkit.cd.data.reading.headings import is_bookkeeping
from unlearnkit.cd.data.reading.sheet import NOTHING, Sheet, usual, word

Alias = tuple[str, str]  # a kind of column, and a text in it
Aliases = dict[str, list[Alias]]
EMAIL, NAME, UNSURE = "email", "name", "unsure"


def kind_of(heading: str, text: str = "") -> str:
    """Texts are compared within a kind: ``EMAIL``, ``NAME``, ``UNSURE``, or a number's heading."""
    if "@" in text or "mail" in word(heading):
        return EMAIL
    tier = people.TIERS.get(word(heading.partition(" + ")[0]))
    if tier is None:
        return UNSURE
    return word(heading) if tier <= people.ID else NAME


def find_aliases(sheet: Sheet, student: int, others: Sequence[int]) -> Aliases:
    """Each student's texts in those of the ``others`` columns that say who a row is about."""
    tiers = people.candidates(sheet, others)
    parts = people.name_parts(sheet, tiers)
    columns = [n for n in tiers if tiers[n] != people.PARTS and not _numbers_rows(sheet, n)]
    columns += [n for n in others if n not in tiers and _tells_apart(sheet, n, student)]
    aliases: Aliases = {}
    for group in [[n] for n in columns if n != student] + ([parts] if parts else []):
        rows = sheet.texts[sheet.different([student, *group])].tolist()
        pairs = [(one, " ".join(filter(None, texts))) for one, *texts in rows]
        holders = Counter(text for _, text in pairs)
        for one, text in pairs:
            # What three students share is a placeholder, or at any rate singles nobody out.
            if one and holders[text] < 3 and word(text) not in ("", "anonymous", *NOTHING):
                aliases.setdefault(one, []).append((kind_of(sheet.header[group[0]], text), text))
    return aliases


def only_counts(sheet: Sheet, column: int) -> bool:
    """Whether a gradebook's ids are a row counter, under a heading that does not say otherwise."""
    heading = sheet.header[column]
    personal = word(heading) in usual("person") - {"id"}
    return heading == people.ROW or (not personal and _numbers_rows(sheet, column))


def _numbers_rows(sheet: Sheet, column: int) -> bool:
    """Whether each text is a whole number that could be a row's, if some rows were skipped."""
    texts, last = sheet.distinct(column), sheet.rows.max()
    numbers = (re.fullmatch(r"#?(0|[1-9][0-9]{0,8})(\.0?)?", text) for text in texts)
    return len(texts) == len(sheet.rows) and all(n and int(n[1]) <= last for n in numbers)


def _tells_apart(sheet: Sheet, column: int, student: int) -> bool:
    """Whether a column with an unknown heading has a name, or a long number, for each student."""
    heading = sheet.header[column]
    if is_bookkeeping(heading) or people.is_somebody_elses(heading) or _is_question(heading):
        return False
    texts, students = sheet.distinct(column), len(sheet.distinct(student))
    if not 0.8 * students <= len(texts) <= 1.2 * students:
        return False
    return bool(np.mean([_could_name(text) for text in texts if text] or 0) > 0.8)


def _is_question(heading: str) -> bool:
    """What a student wrote in reply must never be taken for a name, and so be remembered."""
    answer_words: Collection[str] = usual("answer", "key", "score", "skill", "item")
    asks = len(heading.split()) > 3 or re.search(r"[?\d]|(?i:comment|feedback|note)", heading)
    return bool(asks) or word(heading) in answer_words


def _could_name(text: str) -> bool:
    is_time = re.search(r"\d:\d\d|\d+[-/.]\d+[-/.]\d+", text)
    return len(text) <= 80 and not is_time and bool(re.search(r"[^\W\d]|^\d{4,}$", text))
