"""Whom a request names: students of the model, former ones, earlier leavers, or none of those."""

import csv
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from unlearnkit._core.text import decode, tidy
from unlearnkit.cd.data.reading.aliases import NAME, kind_of
from unlearnkit.cd.data.reading.sheet import some, usual, word
from unlearnkit.cd.register.exports import Arrival
from unlearnkit.cd.register.marks import Crowd, Match, Person, id_mark, words_of


@dataclass
class Named:
    """Those of one request.

    Attributes:
        members: The ids, as the model has them, of those who are in it.
        persons: The marks of each one, by the id that they go under.
        standing: How many of the others are ``left_before``, ``former`` or ``outside``.
        in_export: How many have a row in the export.
        alike: How many resemble a student who stays.
        names: The words of their names, as far as the export has those.
    """

    members: list[str] = field(default_factory=list)
    persons: dict[str, Person] = field(default_factory=dict)
    standing: Counter[str] = field(default_factory=Counter)
    in_export: int = 0
    alike: int = 0
    names: frozenset[str] = frozenset()


class Roll:
    """A model's students, set beside an export's.

    Attributes:
        members: The model's students, by id.
        renamed: The model's id for each row that the export calls otherwise, as 110 for 00110.
    """

    def __init__(self, arrival: Arrival, students: Collection[str]) -> None:
        self.arrival, record, export = arrival, arrival.record, arrival.export
        self.listed = {*export.exam.students, *export.ignored}
        self.marks = {one: id_mark(record.key, one) for one in students}
        known = {one: record.roster.get(mark) for one, mark in self.marks.items()}
        self.members = Crowd({one: known[one] or arrival.person(one) for one in known})
        self.renamed: dict[str, str] = {}
        absent = set(students) - self.listed
        for one in (one for one in export.exam.students if absent and one not in known):
            match, who = self.members.closest(arrival.person(one))
            fits = match >= Match.SPELLING and len(who) == 1 and who[0] in absent
            if fits and not self._standing(one, Match.ID):
                self.renamed[one] = who[0]
        claims = Counter(self.renamed.values())
        self.renamed = {row: one for row, one in self.renamed.items() if claims[one] == 1}
        self.absent = absent - set(self.renamed.values())

    def ids_in(self, path: Path, encoding: str | None) -> list[str]:
        """The ids in a text file: one on a line, or with commas between, below any heading."""
        ids: list[str] = []
        for line in filter(None, map(tidy, decode(path, path.read_bytes(), encoding))):
            parts = [line] if self._knows(line) else next(csv.reader([line], skipinitialspace=True))
            ids += filter(None, map(tidy, parts))
        headings = usual("person") | {word(self.arrival.export.exam.student_column)}
        is_heading = bool(ids) and word(ids[0]) in headings and not self._knows(ids[0])
        return ids[1:] if is_heading else ids

    def named(self, ids: list[str], different: Collection[str]) -> Named:
        """Find each id. Where it is not clear who is meant, raise ``ValueError``."""
        arrival, named = self.arrival, Named()
        if unknown := [one for one in ids if not self._knows(one)]:
            raise ValueError(
                f"Cannot forget {some(unknown)}: no such student is in the model or was, or is in "
                f"the export's column {arrival.export.exam.student_column!r}. Ids are text, so 007 "
                "is not 7. Nothing was changed."
            )
        rows = {one: row for row, one in self.renamed.items()}
        for one in dict.fromkeys(self._member(typed) or typed for typed in ids):
            row, before = rows.get(one, one), self._before(one)
            named.persons[one] = arrival.person(row) | self.members.persons.get(one, before)
            named.in_export += row in self.listed
            named.names |= self._names(row)
            if one in self.marks:
                named.members.append(one)
            else:
                named.standing[self._standing(one, Match.COLUMN) or "outside"] += 1
        settled = {*named.persons, *different}
        for one, person in named.persons.items():
            others = {o: m for o, m in self.members.matches(person).items() if o not in settled}
            self._check(one, others)
            named.alike += bool(others)
        return named

    def _check(self, one: str, others: dict[str, Match]) -> None:
        """Refuse if the student may be in the model under an id that the request does not name."""
        standing = "member" if one in self.marks else self._standing(one, Match.COLUMN)
        least = Match.NAME if standing in ("member", "left_before") else Match.MAYBE
        if doubtful := [other for other in others if others[other] >= least]:
            raise ValueError(
                f"Cannot tell whether {one!r} is the model's student {some(doubtful)}. If so, "
                "name that id too. If not, name it with --different. Nothing was changed."
            )
        if not standing and self.absent:
            raise ValueError(
                f"The model has no student {one!r}, but it has {len(self.absent):,} whom this "
                "export lacks, and one of those could be the same person. Give the id that the "
                "model has, or a whole export with its column of ids. Nothing was changed."
            )

    def _member(self, typed: str) -> str | None:
        """The model's id for a typed one, which may be the export's, or an email address."""
        if typed in self.marks or typed in self.renamed:
            return self.renamed.get(typed, typed)
        match, who = self.members.closest(self.arrival.person(typed))
        by_email = "@" in typed and typed not in self.listed and not self._standing(typed, Match.ID)
        return who[0] if by_email and match == Match.COLUMN and len(who) == 1 else None

    def _standing(self, one: str, least: Match) -> str:
        """What the record knows of somebody who is not in the model."""
        record = self.arrival.record
        if record.leavers.closest(self.arrival.person(one))[0] >= least:
            return "left_before"
        return "former" if self._before(one) else ""

    def _before(self, one: str) -> Person:
        record = self.arrival.record
        return record.roster.get(id_mark(record.key, one), frozenset())

    def _knows(self, typed: str) -> bool:
        listed = typed in self.listed or typed in self.arrival.options.get("ignore", ())
        return bool(listed or self._member(typed) or self._standing(typed, Match.COLUMN))

    def _names(self, row: str) -> frozenset[str]:
        export = self.arrival.export
        aliases = [*export.aliases.get(row, ()), *export.ignored.get(row, ())]
        if " " in row:
            aliases.append((kind_of(export.exam.student_column), row))
        return words_of(" ".join(text for kind, text in aliases if kind == NAME))
