"""Find the person whom each name in a request means. Where that is not sure, ask."""

import csv
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path

from unlearnkit._core.text import decode, tidy
from unlearnkit.cd.reading.people import EMAIL
from unlearnkit.cd.reading.sheet import usual, word
from unlearnkit.cd.register.exports import Arrival
from unlearnkit.cd.register.marks import Crowd, Person, id_mark, mark, of_columns
from unlearnkit.cd.spellings import some, spelling


class Roll:
    """Everybody whom the record or an export knows, each under the mark of their id.

    Attributes:
        members: The id of each of the model's students.
        rows: The id of each of the export's.
        known: Those who are on record or in the model, with their marks.
        renamed: The model's id for each row that the export calls otherwise, as 00110 for 110.
    """

    def __init__(self, arrival: Arrival, students: Collection[str]) -> None:
        self.arrival, record, export = arrival, arrival.record, arrival.export
        listed = {*export.exam.students, *export.aliases}
        labels = {one: id_mark(record.key, one) for one in listed.union(students)}
        self.members = {labels[one]: one for one in students}
        self.rows = {labels[one]: one for one in listed}
        persons = record.roster | dict(record.leavers.persons)
        for label, one in self.members.items():
            persons[label] = persons.get(label) or arrival.person(one)
        self.known = Crowd(persons)

        # A new row stands for an absent student if it resembles them, and nobody else.
        absent, meant = self.members.keys() - self.rows.keys(), {}
        for label in self.rows.keys() - persons.keys() if absent else ():
            alike = self.known.resembling(arrival.person(self.rows[label]))
            if len(alike) == 1 and alike <= absent:
                meant[label] = alike.pop()
        self.renamed, self._same = {}, {}
        claims = Counter(meant.values())
        for row, member in meant.items():
            if claims[member] == 1:
                self.renamed[self.rows[row]] = self.members[member]
                absent.remove(member)
                if of_columns(arrival.person(self.rows[row])) & persons[member]:
                    self._same[row] = member  # a request may name them by it
                    self.rows[member] = self.rows.pop(row)
        self.absent, self._addresses = absent, defaultdict[str, set[str]](set)
        for one, aliases in export.aliases.items():
            for kind, text in aliases:
                if kind == EMAIL:
                    self._addresses[spelling(text)].add(labels[one])

    def ids_in(self, path: Path, encoding: str | None) -> list[str]:
        """The ids in a text file: one on a line, or with commas between, below any heading."""
        ids: list[str] = []
        for line in filter(None, map(tidy, decode(path, path.read_bytes(), encoding))):
            parts = [line] if self._meant(line) else next(csv.reader([line], skipinitialspace=True))
            ids += filter(None, map(tidy, parts))
        headings = usual("person") | {word(self.arrival.export.exam.student_column)}
        is_heading = bool(ids) and word(ids[0]) in headings and not self._meant(ids[0])
        return ids[1:] if is_heading else ids

    def named(self, ids: list[str], different: Collection[str]) -> dict[str, Person]:
        """The marks of each person who is named, once. Raises ``ValueError`` if one is unclear."""
        arrival, leavers = self.arrival, self.arrival.record.leavers.persons
        if unknown := [one for one in ids if not self._meant(one)]:
            raise ValueError(
                f"Cannot forget {some(unknown)}: no such student is in the model or was, or is in "
                f"the export's column {arrival.export.exam.student_column!r}. Ids are text, so 007 "
                "is not 7. Nothing was changed."
            )
        persons, typed_as = {}, {}
        for typed in ids:
            label, *others = labels = sorted(self._meant(typed), key=lambda m: m not in self.rows)
            if others and not leavers.keys() >= set(labels):
                listed = [self.rows.get(m) or self.members.get(m, "a former one") for m in labels]
                raise ValueError(
                    f"{typed!r} is the address of the students {some(sorted(listed))}. Name the "
                    "one who is meant by their id. Nothing was changed."
                )
            person = self.known.persons.get(label, frozenset())
            if (one := self.rows.get(label) or self.members.get(label)) or not person:
                person |= arrival.person(one or typed)
            persons[label], typed_as[label] = person, typed
        for label in persons.keys() - leavers.keys():
            alike = self.known.resembling(persons[label]) & self.members.keys() - persons.keys()
            if doubtful := sorted({self.members[each] for each in alike}.difference(different)):
                raise ValueError(
                    f"Cannot tell whether {typed_as[label]!r} is the model's student "
                    f"{some(doubtful)}. If so, name that id too. If not, name it with --different. "
                    "Nothing was changed."
                )
            if label not in self.known.persons and self.absent - persons.keys():
                raise ValueError(
                    f"The model has no student {typed_as[label]!r}, but it has "
                    f"{len(self.absent):,} whom this export lacks, and one of those could be the "
                    "same person. Give the id that the model has, or a whole export with its "
                    "column of ids. Nothing was changed."
                )
        return persons

    def _meant(self, typed: str) -> set[str]:
        """The one person who has this id, or else all who have this email address."""
        key = self.arrival.record.key
        label = id_mark(key, typed)
        found = self.known.having([label])
        if not found and (label in self.rows or label in self._same):
            found = {label}
        if not found:
            found = self.known.having([mark(key, f"@{EMAIL}", spelling(typed))])
            found |= self._addresses[spelling(typed)]
        if not found and typed in self.arrival.options.get("ignore", ()):
            found = {label}
        return {self._same.get(each, each) for each in found}
