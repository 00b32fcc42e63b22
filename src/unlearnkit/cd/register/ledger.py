"""Which items each of a model's students has answered, so that an update can tell what it loses."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from unlearnkit._core import envelope
from unlearnkit.cd.exam import Exam, Whole, look_up, positions
from unlearnkit.cd.models.bank import matrix_of, ones, parts_of

FORMAT = "unlearnkit-ledger"


@dataclass(frozen=True, eq=False)
class Ledger:
    """It lists the students and items in the model's order, and holds no marks.

    Attributes:
        answered: Sparse students × items: the number of answers.
        checksums: Of each student's answers, as :meth:`Exam.checksums` gives them.
    """

    students: tuple[str, ...]
    items: tuple[str, ...]
    answered: Any
    checksums: Whole

    @classmethod
    def of(cls, model: Any, data: Exam) -> Self:
        """The ledger of a model that was trained on this data."""
        data = data.among(model.students, model.items)
        return cls(model.students, model.items, _answered(data), data.checksums())

    @classmethod
    def load(cls, path: Path, model: Any) -> "Ledger":
        """Read this model's ledger."""

        def build(arrays: dict[str, Any], _: object) -> Ledger:
            answered = matrix_of(arrays, "", len(model.students), len(model.items))
            return cls(model.students, model.items, answered, arrays["checksums"])

        return envelope.read(path, FORMAT, build, numpy=True)

    def __bytes__(self) -> bytes:
        arrays = parts_of(self.answered)
        arrays = {part: a.astype(np.min_scalar_type(a.max())) for part, a in arrays.items()}
        return envelope.pack(FORMAT, arrays | {"checksums": self.checksums}, {})

    def of_the_rest(self, model: Any) -> Self:
        """The ledger of a model that has lost some of these students, and perhaps their items."""
        rows = positions("student", model.students, self.students)
        answered = self.answered[rows]
        if model.items != self.items:
            answered = answered[:, positions("item", model.items, self.items)]
        return type(self)(model.students, model.items, answered, self.checksums[rows])

    def known_part(self, data: Exam) -> Exam:
        """The data without the answers that came later, and with this ledger's items."""
        data = data.among(data.students, self.items)
        rows = look_up(data.students, self.students)
        if not len(data) or (data.checksums() == self.checksums[rows])[rows >= 0].all():
            return data
        known = self.answered[rows[data.student_index], data.item_index]
        return data.select(np.asarray(known).ravel() > 0)

    def lacking(self, known: Exam) -> Any:
        """For each student, how many of their answers are not in this :meth:`known_part`."""
        return (self.answered - _answered(known)).maximum(0).sum(axis=1)


def _answered(data: Exam) -> Any:
    return ones(data.student_index, data.item_index, (len(data.students), len(data.items)))
