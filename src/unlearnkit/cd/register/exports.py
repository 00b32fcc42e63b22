"""Read an export as a folder's earlier ones were read, and look for its leavers in it."""

import json
import warnings
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from unlearnkit._core.text import counted
from unlearnkit.cd.reading import ReadingWarning, read_export
from unlearnkit.cd.reading.export import Export
from unlearnkit.cd.reading.files import Table
from unlearnkit.cd.reading.options import Options
from unlearnkit.cd.reading.people import NAME
from unlearnkit.cd.reading.sheet import word
from unlearnkit.cd.register.marks import Crowd, Person, id_mark, marks_of, names_in, of_columns
from unlearnkit.cd.register.record import Record
from unlearnkit.cd.spellings import is_ruined

NUMBERED = (
    "These students are numbered by row, so another would take a leaver's number. Add a column of "
    "ids to the export, and fit again with student= and --replace. If the numbers are their ids "
    "for good, name that column with student=."
)


@dataclass
class Arrival:
    """An export that has come to a folder.

    Attributes:
        options: The folder's reading options, with those that were given this time.
        lines: What was read.
    """

    record: Record
    export: Export
    options: dict[str, Any]
    lines: list[str]
    _persons: dict[str, Person] = field(default_factory=dict)

    def person(self, student: str) -> Person:
        """The marks of an id, with those of its aliases in this export."""
        if student not in self._persons:
            aliases = self.export.aliases.get(student, [])
            heading = self.export.exam.student_column
            self._persons[student] = marks_of(self.record.key, student, heading, aliases)
        return self._persons[student]

    @property
    def has_another_column(self) -> bool:
        """Whether its ids are under another heading than the folder's."""
        column = self.record.settings["student_column"]
        return column is not None and word(column) != word(self.export.exam.student_column)


class Screening(NamedTuple):
    """Those of an export who may not join: leavers by their very id, and whoever resembles one."""

    leavers: list[str]
    doubtful: list[str]
    learned: list[Person]  # leavers, with aliases that the record lacked


def receive(record: Record, responses: Table, q_matrix: Table | None, given: Any) -> Arrival:
    """Read an export with the folder's options, and by its column of ids if the export has that."""
    options = record.settings["reading"] | {k: v for k, v in given.items() if v is not None}
    checked = Options(**options)
    options |= {name: getattr(checked, name) for name in ("ignore", "missing") if name in options}
    options = json.loads(json.dumps(options, default=float))
    export, column = None, record.settings["student_column"]
    if column and checked.student is None and not record.settings["numbered"]:
        with suppress(ValueError):  # this export may call it otherwise
            export = read_export(responses, q_matrix, replace(checked, student=column))
    arrival = Arrival(record, export or read_export(responses, q_matrix, checked), options, [])
    if arrival.has_another_column and not record.settings["numbered"]:
        _check_clashes(arrival)
    exam = arrival.export.exam
    for note in exam.notes:
        warnings.warn(note, ReadingWarning, stacklevel=3)
    arrival.lines += [f"Read {exam.name}:", *(f"  {line}" for line in exam.understood)]
    return arrival


def screen(arrival: Arrival, members: Collection[str], different: Collection[str]) -> Screening:
    """Set the export's students beside the leavers. The model's members are other people."""
    record, result = arrival.record, Screening([], [], [])
    leavers, aliases = record.leavers, arrival.export.aliases
    if not leavers.persons:
        return result
    ids_were_whole = not any(map(is_ruined, members))
    # An older record knows an address only whole, so a new one is tried at the usual domains too.
    domains = Counter(one.partition("@")[2] for one in members if "@" in one).most_common(3)
    for one in arrival.export.exam.students:
        if one in members and one not in aliases:
            continue
        label, person = id_mark(record.key, one), arrival.person(one)
        if one in members:  # whose id may now stand on a leaver's row
            if leavers.resembling(person - record.roster.get(label, person)):
                result.doubtful.append(one)
        elif same := leavers.having([label]):
            result.leavers.append(one)
            if not person <= (known := leavers.persons[min(same)]):
                result.learned.append(known | person)
        else:
            names = [one, *(text for kind, text in aliases.get(one, ()) if kind == NAME)]
            names += [f"{one.partition('@')[0]}@{domain}" for domain, _ in domains]
            person = person.union(*(names_in(record.key, name) for name in names))
            if leavers.resembling(person) or (ids_were_whole and is_ruined(one)):
                result.doubtful.append(one)
    if result.leavers:
        count = counted(len(result.leavers), "student")
        arrival.lines.append(f"Left out {count} who had asked to be forgotten.")
    return result._replace(doubtful=[one for one in result.doubtful if one not in different])


def _check_clashes(arrival: Arrival) -> None:
    """Refuse a column of other numbers, if one student's is another student's id."""
    record = arrival.record
    everybody = Crowd(record.roster | dict(record.leavers.persons))
    for one in arrival.export.exam.students:
        label, sure = id_mark(record.key, one), of_columns(arrival.person(one))
        if label in everybody.persons and everybody.having(sure - everybody.persons[label]):
            raise ValueError(
                f"Under {arrival.export.exam.student_column!r}, one student has the number that "
                f"is another's under {record.settings['student_column']!r}. Give an export with "
                "that column, and name it with student=."
            )
