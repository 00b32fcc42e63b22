"""Serve a request: its leavers go, and nothing else that the export says gets into the model."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from unlearnkit._core.text import tidy
from unlearnkit.cd.exam import Exam, Ids, as_ids
from unlearnkit.cd.models.bank import remaining
from unlearnkit.cd.models.tally import Tally
from unlearnkit.cd.register import models
from unlearnkit.cd.register.contents import Contents
from unlearnkit.cd.register.exports import NUMBERED, Arrival
from unlearnkit.cd.register.ledger import Ledger
from unlearnkit.cd.register.naming import Roll
from unlearnkit.cd.register.record import Entry, spelled

COMPARED = 1_000_000  # up to so many answers, a subtraction is checked by training again
_FIT_FIRST = (
    "Give the export that the model was made from. If things have changed since, run fit first. "
    "Nothing was changed."
)


def serve(
    old: Contents,
    arrival: Arrival,
    students: Ids | Path,
    texts: dict[str, str],
    different: Collection[str],
) -> tuple[Contents, Entry]:
    """The folder's new contents, and the facts for its entry, which keeps these ``texts``."""
    record, exam = old.record, arrival.export.exam
    if arrival.export.numbered or record.settings["numbered"]:
        raise ValueError(NUMBERED)
    roll = Roll(arrival, old.model.students)
    if isinstance(students, Path):
        ids = roll.ids_in(students.expanduser(), arrival.options.get("encoding"))
    else:
        ids = list(filter(None, map(tidy, as_ids(students))))
    if not ids:
        raise ValueError("Nothing to forget. Name at least one student.")
    named = roll.named(ids, different)
    leavers = list(named.values())
    after = record.added(action="forget", leavers=list(map(spelled, leavers)))
    for name, text in texts.items():
        if after.names_a_leaver(text, by_a_word=name == "reference"):
            raise ValueError(
                f"The {name} {text!r} stays on record, and holds a student's id, email or name. "
                "Use another."
            )

    members = [roll.members[label] for label in named if label in roll.members]
    data = replace(exam, students=tuple(roll.renamed.get(one, one) for one in exam.students))
    new, method, compared = _without(old, data, members)
    staying = {*record.roster, *roll.members}.difference(named)
    roster = {label: roll.known.persons[label] for label in staying}
    if not record.entries:  # whom a model that was made elsewhere lacks, may have left it
        for label in roll.rows.keys() - roll.members.keys() - named.keys():
            person = arrival.person(roll.rows[label])
            leavers.append(frozenset(each for each in person if each.startswith("like:")))
    facts = {
        "action": "forget",
        **texts,
        "count": len(named),
        "removed": len(members),
        "left_before": len(named.keys() & record.leavers.persons.keys()),
        "former": len(named.keys() & record.roster.keys() - roll.members.keys()),
        "in_export": sum(not roll.rows.keys().isdisjoint(each) for each in named.values()),
        "method": method,
        "compared": compared,
        "others": "unchanged" if _spares_the_others(old.model, new.model) else "changed",
        "joined": 0,
        "dropped": 0,
        "leavers": sorted(map(spelled, leavers)),
    }
    return new._replace(record=replace(record, roster=roster)), facts


def _without(old: Contents, data: Exam, leavers: list[str]) -> tuple[Contents, str, bool]:
    """The contents without the leavers, how they were made, and whether a second way agreed."""
    if not leavers:
        return old, "none", False
    if len(leavers) == len(old.model.students):
        raise ValueError("Nothing would be retained. To forget everybody, delete the folder.")
    data = old.ledger.known_part(data) if old.ledger else data

    subtracted = model = None
    if isinstance(old.model, Tally) and not old.model.must_recount(data):
        with suppress(ValueError):  # their answers are no longer those that were counted
            subtracted = old.model.forget(data, leavers)
    try:
        if subtracted is None or len(data) <= COMPARED:
            model = retrained(old, data, leavers)
    except ValueError as error:
        if subtracted is None:
            raise ValueError(f"{str(error).partition('. ')[0]}. {_FIT_FIRST}") from None
    if model is None:
        ledger = old.ledger and old.ledger.of_the_rest(subtracted)
        return Contents(old.record, subtracted, ledger), "subtraction", False
    agreed = subtracted is not None and models.as_bytes(subtracted) == models.as_bytes(model)
    ledger = old.ledger.of_the_rest(model) if old.ledger else Ledger.of(model, data)
    return Contents(old.record, model, ledger), "subtraction" if agreed else "retraining", agreed


def retrained(old: Contents, data: Exam, leavers: list[str]) -> Any:
    """A model of the other students, if the export still has the answers that were learned."""
    model, settings = old.model, old.record.settings
    if isinstance(model, Tally):
        return model.recounted(data, leavers)
    from unlearnkit.cd.methods import retained

    rest = retained(model, data, leavers)
    is_as_learned = True  # a model from elsewhere knows only how many answers each gave
    if old.ledger:
        is_as_learned = (old.ledger.of_the_rest(rest).checksums == rest.checksums()).all()
    elif old.record.entries:  # a folder of format 1 can tell only by training once more
        whole = remaining(data, model.students, model.students, model.bank, listed=data.listed)
        is_as_learned = models.same(model, models.trained(whole, settings))
    if not is_as_learned:
        raise ValueError("The answers of students who stay are not those that were learned. ")
    return models.trained(rest, settings)


def _spares_the_others(old: Any, new: Any) -> bool:
    """Whether each remaining student has the diagnosis that they had, in each remaining skill."""
    if not isinstance(old, Tally):
        return old is new
    return old.listed or old.bank.pairs(new.items, new.skills) == new.bank.pairs()
