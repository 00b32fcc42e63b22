"""Know a person again without keeping their id or their name.

A *mark* is a keyed hash of something that an export calls a person, after a word for what it is:

- ``id``: their id, exactly as it is written. Only this says for sure who somebody is.
- ``like``: a rough form of their id or of an alias. Those who share one *resemble* each other.
- ``word``: one word of their name, which no typed text in the folder may hold once they have left
- ``@email``, ``@name`` and so on: their text in a column of that kind
"""

import hmac
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from unlearnkit.cd.reading.people import EMAIL, NAME, Alias, kind_of
from unlearnkit.cd.spellings import guises, spelling

Person = frozenset[str]  # all their marks
LENGTH = 20  # of a mark's hash, in hexadecimal digits
_compact = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def seal(key: bytes, purpose: str, value: object) -> str:
    """The keyed hash of a value."""
    message = f'["{purpose}",{_compact(value)}]'
    return hmac.digest(key, message.encode(), "sha256").hex()


def id_mark(key: bytes, student: str) -> str:
    """The mark of this very id."""
    return f"id:{seal(key, 'id', student)[:LENGTH]}"


def mark(key: bytes, kind: str, form: str) -> str:
    """Any other mark."""
    return f"{kind}:{seal(key, 'like', form)[:LENGTH]}"


def marks_of(key: bytes, student: str, heading: str, aliases: Iterable[Alias] = ()) -> Person:
    """A student's marks. ``heading`` is that of the column with their id."""
    marks = {id_mark(key, student)}
    for kind, text in [(kind_of(heading, student), student), *aliases]:
        marks.add(mark(key, f"@{kind}", spelling(text)))
        marks.update(mark(key, "like", form) for form in guises(text))
        name = text.partition("@")[0]
        if kind in (NAME, EMAIL) and not re.search(r"\d", name):
            marks |= words_in(key, name)
    return frozenset(marks)


def words_in(key: bytes, text: str) -> Person:
    """The marks of a text's words, of three letters or more."""
    words = re.findall(r"[^\W\d_]{3,}", text)
    return frozenset(mark(key, "word", form) for word in words for form in guises(word))


def names_in(key: bytes, text: str) -> Person:
    """The marks of whoever a text is, or holds as an id or an alias. A part needs 4 characters."""
    pieces = [piece.span() for piece in re.finditer(r"\d+|[^\W\d_]+", text)]
    runs = {text[a:b] for n, (a, _) in enumerate(pieces) for _, b in pieces[n : n + 10]}
    forms = guises(text).union(*(guises(run) for run in runs if len(run) > 3))
    return frozenset(mark(key, "like", form) for form in forms)


def of_columns(person: Person) -> Person:
    """The marks of a person's address and numbers, which unlike a name should be theirs alone."""
    return frozenset(m for m in person if m.startswith("@") and not m.startswith(f"@{NAME}:"))


class Crowd:
    """Persons by some label, among whom to look for one."""

    def __init__(self, persons: Mapping[str, Person]) -> None:
        self.persons, self._holders = persons, defaultdict[str, list[str]](list)
        for label, person in persons.items():
            for each in person:
                self._holders[each].append(label)

    def having(self, marks: Iterable[str]) -> set[str]:
        """Those who have any of these marks."""
        return {label for each in marks for label in self._holders.get(each, ())}

    def resembling(self, person: Person) -> set[str]:
        """Those who share more with this person than a word of a name."""
        return self.having(each for each in person if not each.startswith("word:"))
