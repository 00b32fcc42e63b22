"""Bring a folder's model up to an export: nothing is lost unasked, and no leaver comes back."""

from collections.abc import Collection
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from unlearnkit._core.checksums import checksum
from unlearnkit._core.text import counted
from unlearnkit.cd.exam import Exam
from unlearnkit.cd.models.tally import Tally
from unlearnkit.cd.reading.export import Export
from unlearnkit.cd.reading.people import kind_of
from unlearnkit.cd.register import models
from unlearnkit.cd.register.contents import MODEL, Contents
from unlearnkit.cd.register.exports import NUMBERED, Arrival, Screening, screen
from unlearnkit.cd.register.ledger import Ledger
from unlearnkit.cd.register.marks import id_mark
from unlearnkit.cd.register.record import Entry, spelled
from unlearnkit.cd.spellings import some

LIMITS = {  # within all of which each command fits in 3 GB
    "bytes": 200_000_000,
    "cells": 30_000_000,
    "different texts": 1_000_000,
    "answers": 6_000_000,
    "students": 100_000,
    "skills": 16_000,
    "pairs of a student and a skill": 10_000_000,
    "pairs of an item and a skill": 10_000_000,
}


def check_size(export: Export) -> None:
    """Refuse an export that is beyond the limits."""
    exam = export.exam
    students, skills = len(exam.students), len(exam.skills)
    size = {"answers": len(exam), "students": students, "skills": skills, **export.size}
    size["pairs of a student and a skill"] = students * skills
    size["pairs of an item and a skill"] = len(exam.items) * skills
    for unit, found in size.items():
        if found > LIMITS[unit]:
            raise ValueError(
                f"{exam.name} has {found:,} {unit}, and a folder's limit is {LIMITS[unit]:,}. Give "
                "each course a folder of its own. Or add --large, if you have well over 3 GB."
            )


def update(
    old: Contents,
    arrival: Arrival,
    learner: dict[str, Any],
    *,
    may_lose: bool,
    different: Collection[str],
) -> tuple[Contents, Entry]:
    """The folder's new contents, and the facts for its entry."""
    record, export = old.record, arrival.export
    marks = {one: id_mark(record.key, one) for one in export.exam.students}
    if old.model:
        members = set(old.model.students)
    else:
        members = {one for one in marks if marks[one] in record.roster}
    screening = screen(arrival, members, different)
    data = export.exam.without(screening.leavers).trimmed()
    change, whose = _change(old, data)
    if change and not may_lose:
        raise ValueError(
            f"This export would {change}{whose}. Give a whole export, or a folder with a file for "
            "each of the term's tests. If ids were misread, give student= or encoding=. If the "
            "change is meant, add --replace. Nothing was changed."
        )
    if record.leavers.persons:
        _check_that_leavers_would_be_known(arrival, members, screening)

    settings = record.settings | learner
    if settings["architecture"] != record.settings["architecture"]:
        settings["training"] = {}
    settings |= {"reading": arrival.options, "student_column": export.exam.student_column}
    settings["numbered"] = export.numbered
    model = models.trained(data, settings)
    is_unsure = record.entries and change is None
    if is_unsure and not (may_lose or _is_as_before(old, data, model)):
        raise ValueError(
            "The folder cannot tell what this export would lose, as its model or its list of "
            "answers is missing. First give the export that it was last made from. Or allow any "
            "loss with --replace. Nothing was changed."
        )

    roster = dict(record.roster)
    for one in members.difference(marks):  # a record of format 1 had no roster
        roster.setdefault(id_mark(record.key, one), arrival.person(one))
    for one in data.students:
        roster[marks[one]] = arrival.person(one) | roster.get(marks[one], frozenset())
    record = replace(record, settings=settings, roster=roster)
    if change:
        arrival.lines.append(f"You allowed this export to {change}.")
    facts = {
        "action": "fit",
        "method": settings["architecture"],
        "joined": len(set(data.students) - members),
        "dropped": len(members.difference(data.students)),
        "leavers": sorted(map(spelled, screening.learned)),
    }
    return Contents(record, model, Ledger.of(model, data)), facts


def _change(old: Contents, data: Exam) -> tuple[str | None, str]:
    """What the update does to the model's answers, or None if the folder cannot tell.

    The second text names the students who lack no answer, but have other marks or more tries.
    """
    model = old.model
    if old.ledger:
        known = old.ledger.known_part(data.among(model.students))
        lacking, checksums = old.ledger.lacking(known), old.ledger.checksums
    elif isinstance(model, Tally):  # with no ledger, it knows each student's number of answers
        known = data.among(model.students, model.items)
        now = np.bincount(known.student_index, minlength=len(known.students))
        lacking, checksums = (model.counts[:, :2].sum(axis=1) - now).clip(min=0), model.checksums
    else:
        return None, ""
    gone = set(model.students).difference(data.students)
    remarked = list(compress(model.students, (lacking == 0) & (known.checksums() != checksums)))
    parts, whose = [], ""
    if gone or lacking.any():
        students = f"{len(gone):,} of the model's {counted(len(model.students), 'student')}"
        parts.append(f"lose {students}, and {counted(lacking.sum(), 'answer')}")
    if remarked:
        parts.append(f"change the marks of {counted(len(remarked), 'student')}")
        whose = f" ({some(remarked)})"
    return ", and ".join(parts), whose


def _is_as_before(old: Contents, data: Exam, new: Any) -> bool:
    """Whether the export gives the model on record, which is missing or has no ledger."""
    if old.model is None:
        return checksum(models.as_bytes(new)) == old.record.files[MODEL]
    known = data.among(old.model.students)
    return models.same(old.model, models.trained(known, old.record.settings))


def _check_that_leavers_would_be_known(
    arrival: Arrival, members: set[str], screening: Screening
) -> None:
    exam = arrival.export.exam
    if arrival.export.numbered:
        raise ValueError(NUMBERED)
    if screening.doubtful:
        raise ValueError(
            f"Cannot tell whether {some(screening.doubtful)} had asked to be forgotten, under "
            "another spelling or id. If ids look wrong, export them again or give encoding=. If it "
            "is a leaver, make a request for this id too. If it is another person, name them with "
            "--different. Nothing was changed."
        )
    shared = len(members.intersection(exam.students)) + len(screening.leavers)
    needed = min(len(members), len(exam.students)) / 2 if arrival.has_another_column else 1
    if members and shared < needed:
        aliases = arrival.export.aliases
        columns = {kind for one in exam.students for kind, _ in aliases.get(one, ())}
        if arrival.has_another_column:
            columns.add(kind_of(exam.student_column, exam.students[0]))
        kinds = tuple(f"@{kind}:" for kind in columns)
        leavers = arrival.record.leavers.persons.values()
        if not all(any(mark.startswith(kinds) for mark in person) for person in leavers):
            raise ValueError(
                f"The ids under {exam.student_column!r} are not those of this folder's students, "
                "so a leaver could come back under another. Name the column that was "
                f"{arrival.record.settings['student_column']!r} with student=, or use a new "
                "folder for a new class."
            )
