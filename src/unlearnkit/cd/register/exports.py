"""Read an export as a folder's earlier ones were read, and find those in it who have left."""

import json
import warnings
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from unlearnkit._core.text import counted
from unlearnkit.cd.data.reading import ReadingWarning, read_export
from unlearnkit.cd.data.reading.export import Export
from unlearnkit.cd.data.reading.files import Table
from unlearnkit.cd.data.reading.options import Options
from unlearnkit.cd.data.reading.sheet import word
from unlearnkit.cd.data.spellings import is_ruined
from unlearnkit.cd.register.marks import Crowd, Match, Person, id_mark, marks_of
from unlearnkit.cd.register.record import Record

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
            aliases = self.export.aliases.get(student) or self.export.ignored.get(student, [])
            heading = self.export.exam.student_column
            self._persons[student] = marks_of(self.record.key, student, heading, aliases)
        return self._persons[student]

    @property
    def has_another_column(self) -> bool:
        """Whether its ids are under another heading than the folder's."""
        column = self.record.settings["student_column"]
        return column is not None and word(column) != word(self.export.exam.student_column)


class Screening(NamedTuple):
    """Those of an export who may not join."""

    leavers: dict[str, Match]
    doubtful: list[str]
    learned: list[Person]  # leavers, with aliases that the record lacked

    @property
    def lines(self) -> list[str]:
        """What to tell the user, without naming anybody."""
        surely = sum(match == Match.ID for match in self.leavers.values())
        lines = []
        if surely:
            lines.append(f"Left out {counted(surely, 'student')} who had asked to be forgotten.")
        if others := len(self.leavers) - surely:
            lines.append(
                f"Left out {counted(others, 'new id')} like a leaver's, or with a leaver's email, "
                "number or name. If that is another person, name them with --different."
            )
        return lines


def receive(record: Record, responses: Table, q_matrix: Table | None, given: Any) -> Arrival:
    """Read an export with the folder's options, and by its column of ids if the export has that."""
    options = record.settings["reading"] | {k: v for k, v in given.items() if v is not None}
    checked = Options(**options)
    options |= {name: getattr(checked, name) for name in ("ignore", "missing") if name in options}
    options = json.loads(json.dumps(options, default=float))
    arrival = Arrival(record, read_export(responses, q_matrix, checked), options, [])
    if arrival.has_another_column and not (checked.student or record.settings["numbered"]):
        checked.student = record.settings["student_column"]
        with suppress(ValueError):  # this export may call it otherwise
            arrival.export = read_export(responses, q_matrix, checked)
    if arrival.has_another_column and not record.settings["numbered"]:
        _check_clashes(arrival)
    exam = arrival.export.exam
    for note in exam.notes:
        warnings.warn(note, ReadingWarning, stacklevel=3)
    arrival.lines += [f"Read {exam.name}:", *(f"  {line}" for line in exam.understood)]
    return arrival


def screen(arrival: Arrival, members: Collection[str], different: Collection[str]) -> Screening:
    """Set the export's students beside the leavers. The model's members are other people."""
    leavers, students = arrival.record.leavers, arrival.export.exam.students
    newcomers = [one for one in students if one not in members] if leavers.persons else []
    found = {one: leavers.closest(arrival.person(one)) for one in newcomers}
    still_listed = {who[0] for match, who in found.values() if match == Match.ID}
    ids_were_whole = bool(found) and not any(map(is_ruined, members))
    result = Screening({}, [], [])
    for one, (match, who) in found.items():
        if one in different and match != Match.ID:
            continue
        namesake = match == Match.NAME and who[0] in still_listed
        if match >= Match.SPELLING and not namesake:
            result.leavers[one] = match
        elif match or (ids_were_whole and is_ruined(one)):
            result.doubtful.append(one)
        if match >= Match.COLUMN:
            known, aliases = leavers.persons[who[0]], arrival.person(one)
            aliases -= {id_mark(arrival.record.key, one)}
            if not aliases <= known:
                result.learned.append(known | aliases)
    for one in set(arrival.export.aliases).intersection(members if leavers.persons else ()):
        known = arrival.record.roster.get(id_mark(arrival.record.key, one), frozenset())
        changed = arrival.person(one) - known if known else known
        if one not in different and leavers.closest(changed)[0] == Match.COLUMN:
            result.doubtful.append(one)  # a member's id, now on a row with a leaver's email
    return result


def _check_clashes(arrival: Arrival) -> None:
    """Refuse a column of other numbers, if one student's is another student's id."""
    record = arrival.record
    everybody = Crowd(record.roster | dict(record.leavers.persons))
    for one in arrival.export.exam.students:
        if {Match.ID, Match.COLUMN} <= set(everybody.matches(arrival.person(one)).values()):
            raise ValueError(
                f"Under {arrival.export.exam.student_column!r}, one student has the number that "
                f"is another's under {record.settings['student_column']!r}. Give an export with "
                "that column, and name it with student=."
            )
