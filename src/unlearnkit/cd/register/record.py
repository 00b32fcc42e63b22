"""The record of a folder: a chain of entries, and the folder's present state, sealed with a key.

An entry is kept for ever, so nothing in it is computed from a model or from anybody's answers. The
hashes of the files belong to the state, which each change replaces.
"""

import json
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from unlearnkit import __version__
from unlearnkit.cd.register import format_1
from unlearnkit.cd.register.marks import LENGTH, Crowd, Person, names_in, seal, words_in

FORMAT, VERSION = "unlearnkit-register", 2
Entry = dict[str, Any]
FIRST = {
    "architecture": "tally",
    "seed": 0,
    "training": {},
    "reading": {},
    "student_column": None,
    "numbered": False,
}


class VerificationError(ValueError):
    """A folder's record, model or key is not what it should be."""


@dataclass(frozen=True, repr=False)
class Record:
    """What was done to a model, in order, and how things stand.

    Attributes:
        key: The secret of the keyed hashes.
        settings: How the exports are read, and the model is trained.
        entries: One for each change. Each holds the ``hash`` of the one before.
        files: The SHA-256 of each of the folder's other files.
        roster: The marks of each student who is in the model or once was, and has not asked to go.
        old_receipts: Those of a file of format 1, which is still on the disk. They are never saved.
    """

    key: bytes
    settings: dict[str, Any] = field(default_factory=FIRST.copy)
    entries: tuple[Entry, ...] = ()
    files: dict[str, str] = field(default_factory=dict)
    roster: dict[str, Person] = field(default_factory=dict)
    old_receipts: tuple[str, ...] = ()

    @classmethod
    def open(cls, path: Path, key: bytes) -> Self:
        """Read a record, and check its seals."""
        remedy = "Restore the whole folder, and its key, from a backup."
        try:
            content = json.loads(path.read_bytes())
            kind = content["format"], content["format_version"]
            if kind in ((FORMAT, VERSION), (FORMAT, 1)):
                fault = _fault(content, key)
            else:
                fault = f"it is no {FORMAT} up to version {VERSION}. If newer, upgrade unlearnkit"
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise VerificationError(f"{path} is damaged ({error!r}). {remedy}") from None
        if fault:
            raise VerificationError(f"{path} does not hold: {fault}. {remedy}")
        if kind[1] == 1:
            record = cls(key, **format_1.state(content))
            for facts in format_1.entries(content, path.resolve().parent.name):
                record = record.added(**facts)
            return record
        roster = {label: _sure(person) for label, person in map(_labelled, content["roster"])}
        return cls(key, content["settings"], tuple(content["entries"]), content["files"], roster)

    def __bytes__(self) -> bytes:
        content = {
            "format": FORMAT,
            "format_version": VERSION,
            "settings": self.settings,
            "entries": self.entries,
            "files": self.files,
            "roster": [spelled(self.roster[label]) for label in sorted(self.roster)],
        }
        content["seal"] = seal(self.key, "record", content)
        return f"{json.dumps(content, indent=1)}\n".encode()

    @property
    def requests(self) -> list[Entry]:
        """The entries that are requests to forget."""
        return [entry for entry in self.entries if entry["action"] == "forget"]

    @cached_property
    def leavers(self) -> Crowd:
        """All who must stay out. A later entry may know more of one than an earlier did."""
        persons: dict[str, Person] = {}
        for label, person in (_labelled(t) for entry in self.entries for t in entry["leavers"]):
            persons[label] = person | persons.get(label, person)
        return Crowd(persons)

    def added(self, **facts: Any) -> Self:
        """With one more entry."""
        entry = {
            "number": len(self.entries) + 1,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "unlearnkit": __version__,
            **facts,
            "previous": self.entries[-1]["hash"] if self.entries else None,
        }
        if "reference" in entry:
            entry["reference_seal"] = seal(self.key, "reference", entry["reference"])
        entry["hash"] = _receipt(entry, self.key)
        return replace(self, entries=(*self.entries, entry))

    def names_a_leaver(self, text: str, *, by_a_word: bool = True) -> bool:
        """Whether a text holds a leaver's id, address or name, or even one word of that."""
        words = words_in(self.key, text) if by_a_word else frozenset()
        return bool(self.leavers.having(names_in(self.key, text) | words))

    def scrubbed(self) -> Self:
        """Without any reference that names a leaver, or any row to ignore that is a leaver's."""
        entries = [dict(entry) for entry in self.entries]
        for entry in entries:
            if self.names_a_leaver(entry.get("reference") or ""):
                entry["reference"] = None
        reading = dict(self.settings["reading"])
        if rows := reading.get("ignore"):
            reading["ignore"] = [r for r in rows if not self.names_a_leaver(r, by_a_word=False)]
        return replace(self, settings=self.settings | {"reading": reading}, entries=tuple(entries))


def spelled(person: Person) -> str:
    """A person as the file has them."""
    return " ".join(sorted(person))


def _labelled(text: str) -> tuple[str, Person]:
    """The reverse, with the mark of their id for a label."""
    marks = text.split()
    return next((mark for mark in marks if mark.startswith("id:")), marks[0]), frozenset(marks)


def _sure(person: Person) -> Person:
    """A record with ``spelling`` marks may also have marks of what a student wrote. Those go."""
    if not any(mark.startswith("spelling:") for mark in person):
        return person
    named = {mark[-LENGTH:] for mark in person if not mark.startswith("like:")}
    return frozenset(m for m in person if m[-LENGTH:] in named and not m.startswith("spelling:"))


def _receipt(entry: Entry, key: bytes, with_reference: bool = False) -> str:
    """An entry's hash. It takes in the reference by its seal, so that the text can be removed."""
    unsealed = ("hash",) if with_reference else ("hash", "reference")
    return seal(key, "entry", {name: entry[name] for name in entry if name not in unsealed})


def _fault(content: dict[str, Any], key: bytes) -> str:
    previous, is_old = None, content["format_version"] == 1
    for number, entry in enumerate(content["entries"], 1):
        text = None if is_old else entry.get("reference")
        renamed = text is not None and seal(key, "reference", text) != entry["reference_seal"]
        if renamed or entry["hash"] != _receipt(entry, key, with_reference=is_old):
            return f"entry {number} was edited" + ("" if previous else ", or the key is another's")
        if entry["previous"] != previous:
            return f"an entry before number {number} was removed or moved"
        previous = entry["hash"]
    if is_old:
        settings = seal(key, "settings", content["settings"])
        sealed = len(content) == 4 and content["entries"][-1]["settings"] == settings
    else:
        rest = {name: content[name] for name in content if name != "seal"}
        sealed = content["seal"] == seal(key, "record", rest)
    return "" if sealed else "its settings or its lists were edited, or its last entry was removed"
