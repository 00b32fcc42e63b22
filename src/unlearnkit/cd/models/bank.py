"""A tally model's items and skills, in one order whatever the data's was, as sparse matrices."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unlearnkit.cd.exam import Array, Exam, Mask, Whole, look_up
from unlearnkit.cd.spellings import in_order

_SPARSE = ("data", "indices", "indptr")  # of a matrix, in compressed rows


@dataclass(frozen=True, eq=False, repr=False)
class Bank:
    """The items and the skills that each needs. In its matrices, "skill" 0 is the overall score."""

    items: tuple[str, ...]
    skills: tuple[str, ...]
    q_matrix: Mask

    @classmethod
    def of(cls, data: "Exam | Bank") -> "Bank":
        """An exam's items, sorted."""
        order = by_length(data.items)
        return cls(tuple(map(data.items.__getitem__, order)), data.skills, data.q_matrix[order])

    @cached_property
    def needs(self) -> Any:
        """Items × (1 + skills). An item with no skill goes by the overall score."""
        return self._with_overall(~self.q_matrix.any(axis=1))

    @cached_property
    def counted(self) -> Any:
        """From an item's wrong and right answers to those of the skills that they count for."""
        return doubled(self._with_overall(np.ones(len(self.items), dtype=bool)))

    @cached_property
    def groups(self) -> Whole:
        """For each item, a number that it shares with those that need the same skills."""
        packed = np.ascontiguousarray(np.packbits(self.q_matrix, axis=1))
        return np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_inverse=True)[1]

    @cached_property
    def members(self) -> Any:
        """Groups × items."""
        size = len(self.items)
        return ones(self.groups, np.arange(size), (self.groups.max() + 1, size))

    def pairs(
        self, items: Collection[str] = (), skills: Collection[str] = ()
    ) -> set[tuple[str, str]]:
        """Each item with each of its skills, or only with those of these items and skills."""
        items, skills = set(items or self.items), set(skills or self.skills)
        every = ((self.items[j], self.skills[k]) for j, k in np.argwhere(self.q_matrix).tolist())
        return {(item, skill) for item, skill in every if item in items and skill in skills}

    def only(self, kept: Mask) -> "Bank":
        """These items, and the skills that they need, sorted."""
        needs = self.q_matrix[kept]
        names = tuple(in_order(compress(self.skills, needs.sum(axis=0))))
        return Bank(tuple(compress(self.items, kept)), names, needs[:, look_up(names, self.skills)])

    def joined(self, other: "Bank") -> "Bank":
        """The items and skills of both. An item of both must need the same skills in each."""
        items = tuple(dict.fromkeys(self.items + other.items))
        skills = tuple(dict.fromkeys(self.skills + other.skills))
        ours, theirs = self._table(items, skills), other._table(items, skills)
        differs = (ours != theirs).any(axis=1)
        if changed := set(differs.index[differs]).intersection(self.items, other.items):
            raise ValueError(
                f"The item {min(changed)!r} needs other skills than it did in training. Use the "
                "same Q-matrix, or train a new model."
            )
        return Bank.of(Bank(items, skills, (ours | theirs).to_numpy()))

    def onto(self, other: "Bank") -> tuple[Any, Any]:
        """Matrices that take this bank's items, and its 1 + skills, to their places in another."""

        def places(ours: Sequence[str], theirs: Sequence[str]) -> Any:
            found = look_up(ours, theirs)
            kept = np.flatnonzero(found >= 0)
            return ones(kept, found[kept], (len(ours), len(theirs)))

        overall = np.ones((1, 1), np.int32)  # which stays where it is
        skills = sparse.block_diag([overall, places(self.skills, other.skills)])
        return places(self.items, other.items), skills

    def _table(self, items: tuple[str, ...], skills: tuple[str, ...]) -> pd.DataFrame:
        table = pd.DataFrame(self.q_matrix, self.items, self.skills)
        return table.reindex(items, columns=skills, fill_value=False)

    def _with_overall(self, marked: Any) -> Any:
        return sparse.csr_array(np.column_stack([marked, self.q_matrix])).astype(np.int32)


def remaining(
    data: Exam,
    students: Sequence[str],
    staying: Sequence[str],
    bank: Bank,
    *,
    listed: bool,
    uneven: bool = False,
) -> Exam:
    """The exam of a model with these students and this bank, if it had only those who stay.

    Only the answers come from ``data``. The skills do too if they were read from the answers' own
    rows, since a skill that only a leaver's row named must go with them.
    """
    if absent := np.sum(look_up(staying, data.students) < 0):
        raise ValueError(
            f"The data lacks {absent:,} of the students who stay. Pass all the data that the model "
            "was trained on."
        )
    data = replace(data, listed=listed)
    rest = data.among(staying, bank.items)
    if listed or (data.tags is None and not uneven):
        return replace(rest, skills=bank.skills, q_matrix=bank.q_matrix, tags=None).trimmed()
    whole = Bank.of(data.among(students, bank.items).trimmed())
    # If the leavers' rows are gone already, so is any skill that they alone named.
    has_leavers = set(data.students).issuperset(students)
    expected = bank.pairs(whole.items, () if has_leavers else whole.skills)
    if data.tags is None or whole.pairs() != expected:
        raise ValueError(
            "The skills are not those that the model read from the answers' own rows. Pass all the "
            "data that the model was trained on, and no Q-matrix."
        )
    return rest.trimmed()


def by_length(ids: Sequence[str]) -> list[int]:
    """The order of some ids: shorter first, so that 2 comes before 10, and then by their text."""
    order = sorted(range(len(ids)), key=ids.__getitem__)
    return sorted(order, key=list(map(len, ids)).__getitem__)


def ones(rows: Whole, columns: Whole, shape: tuple[int, ...]) -> Any:
    """A sparse matrix that counts how often each (row, column) occurs."""
    cells = np.multiply(rows, shape[1], dtype=np.int64)
    cells += columns
    cells.sort()  # several times as quick as SciPy's own conversion, and leaner than np.unique
    is_edge = np.ones(len(cells) + 1, dtype=bool)  # of a run of one cell
    is_edge[1:-1] = cells[1:] != cells[:-1]
    edges = np.flatnonzero(is_edge)
    cells = cells[edges[:-1]]
    starts = cells.searchsorted(shape[1] * np.arange(shape[0] + 1))
    cells %= shape[1]
    parts = np.diff(edges), cells, starts
    return sparse.csr_array(tuple(part.astype(np.int32) for part in parts), shape)


def doubled(matrix: Any) -> Any:
    """The same matrix for pairs of a wrong and a right count."""
    return sparse.kron(matrix, np.eye(2, dtype=np.int32), "csr")


def parts_of(matrix: Any, prefix: str = "") -> dict[str, Array]:
    """A sparse matrix as arrays for a file, in one spelling however it was arrived at."""
    matrix = matrix.sorted_indices()
    matrix.eliminate_zeros()
    return {prefix + part: getattr(matrix, part).astype(np.int32) for part in _SPARSE}


def matrix_of(arrays: dict[str, Any], prefix: str, *shape: int) -> Any:
    """The reverse."""
    parts = tuple(np.asarray(arrays[prefix + part], np.int32) for part in _SPARSE)
    matrix = sparse.csr_array(parts, shape)
    matrix.check_format()
    return matrix
