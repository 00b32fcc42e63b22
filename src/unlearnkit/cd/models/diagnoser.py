"""What each kind of model offers, be it a network, a set of shards or a tally."""

from collections.abc import Callable
from typing import Self

import numpy as np
import pandas as pd

from unlearnkit._core.checks import check_choice
from unlearnkit.cd.exam import (
    Array,
    Exam,
    Floats,
    Ids,
    Unknown,
    Whole,
    as_ids,
    look_up,
    positions,
    translate,
)


class Diagnoser:
    """It takes ids and gives tables. A subclass works on row numbers, with −1 for a stranger."""

    students: tuple[str, ...]
    items: tuple[str, ...]
    skills: tuple[str, ...]

    def predict(self, students: Ids, items: Ids, *, unknown: Unknown = "error") -> Floats:
        """Give the probability of a correct answer for each student and item, pair by pair.

        Args:
            students: Their ids. A single student is paired with every item.
            items: Their ids. A single item is paired with every student.
            unknown: By default a student whom the model lacks is an error. With ``"stranger"`` a
                network gives them an embedding of zeros, the mean of the rows before training. A
                tally takes them for a student with no answers.
        """
        student, item = self._rows(students, unknown), positions("item", items, self.items)
        if len(student) != len(item) and 1 not in (len(student), len(item)):
            raise ValueError(
                f"predict works pair by pair, but got {len(student)} students and {len(item)} "
                "items. Give as many of each, or just one of either."
            )
        return self._chances(*np.stack(np.broadcast_arrays(student, item)))

    def predict_answers(self, data: Exam, *, unknown: Unknown = "error") -> Floats:
        """Give the probability that each answer in ``data`` is correct."""
        return self._chances(*self._pairs(data, unknown))

    def diagnose(self, students: Ids | None = None, *, unknown: Unknown = "error") -> pd.DataFrame:
        """Give each student's mastery of each skill, as a students × skills table.

        Values lie between 0 and 1, and a stranger gets 0.5, or in KaNCD a value near it. They rank
        students within a skill, and are not probabilities. By default the table has every student.
        ``unknown`` is as in :meth:`predict`.
        """
        return self._by_skill(self._diagnoses, students, unknown)

    def without(self, students: Ids) -> Self:
        """A copy that has neither these students' rows nor their ids. Nothing is trained again.

        **What their answers did to the other weights, or to a tally's histograms, stays.**
        :func:`forget` deals with that too.
        """
        everybody = np.arange(len(self.students))
        return self._only(np.delete(everybody, positions("student", students, self.students)))

    def _chances(self, student: Whole, item: Whole) -> Floats:
        """The probability of a correct answer for each pair of rows."""
        raise NotImplementedError

    def _diagnoses(self, rows: Whole) -> Floats:
        """Rows × skills: the mastery."""
        raise NotImplementedError

    def _only(self, rows: Whole) -> Self:
        """A copy with only these students."""
        raise NotImplementedError

    def _rows(self, students: Ids, unknown: Unknown) -> Whole:
        hint = ' To treat new students as strangers, pass unknown="stranger".'
        if _allows_strangers(unknown):
            return look_up(students, self.students)
        return positions("student", students, self.students, hint)

    def _pairs(self, data: Exam, unknown: Unknown) -> tuple[Whole, Whole]:
        """Each answer's row among the model's students, and among its items."""
        allowed = _allows_strangers(unknown)
        student = translate("student", data.student_index, data.students, self.students, allowed)
        return student, translate("item", data.item_index, data.items, self.items)

    def _by_skill(
        self, measure: Callable[[Whole], Array], students: Ids | None, unknown: Unknown
    ) -> pd.DataFrame:
        ids = as_ids(self.students if students is None else students)
        labels = pd.Index(ids, name="student"), pd.Index(self.skills, name="skill")
        return pd.DataFrame(measure(self._rows(ids, unknown)), *labels)


def leavers_of(model: Diagnoser, students: Ids) -> list[str]:
    """Those whom a request names, once each and as the model spells them."""
    known = model.students
    rows = dict.fromkeys(positions("student", students, known))
    if not rows:
        raise ValueError("Nothing to forget. Name at least one student.")
    if len(rows) == len(known):
        raise ValueError("Nothing would be retained. To forget everybody, delete the model.")
    return [known[row] for row in rows]


def _allows_strangers(unknown: Unknown) -> bool:
    check_choice("value of unknown", unknown, ("error", "stranger"))
    return unknown == "stranger"
