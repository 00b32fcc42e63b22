"""Students' answers to items, and the skills that the items need."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress, count
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from unlearnkit._core.checks import Range
from unlearnkit._core.checksums import checksum
from unlearnkit._core.text import tidy
from unlearnkit.cd.spellings import some

Array = NDArray[Any]
Floats = NDArray[np.float64]
Whole = NDArray[np.int64]
Mask = NDArray[np.bool_]
Ids = str | int | Iterable[str | int]
Unknown = Literal["error", "stranger"]

THRESHOLD = Range(0.01, 1)
NO_SKILL = "(no skill)"


@dataclass(frozen=True, eq=False, repr=False)
class Exam:
    """Answers and a Q-matrix. Get one from :func:`read`, :func:`load` or :func:`simulate`.

    Attributes:
        name: What to call the data in tables and figures.
        students: The students' ids. A student may have no answers.
        items: The items' ids.
        skills: The skills' names.
        q_matrix: Items × skills: true where the item needs the skill.
        student_index: For each answer, its student's position in ``students``.
        item_index: For each answer, its item's position in ``items``.
        score: For each answer, the share of the item's points that it won.
        threshold: The least score that counts as correct.
        credit: Where the data comes from, and its terms.
        true_mastery: Students × skills for a simulated exam, and None for a real one.
        notes: What :func:`read` merged, left out or filled in. They name no student.
        listed: Whether the items were listed apart from the answers, in one Q-matrix. If not, an
            item is there only because somebody has answered it.
        understood: What :func:`read` took the files to say, in a few sentences that name no
            student.
        student_column: The heading of the column that the ids were read from.
        tags: None, unless the skills were read from the answers' own rows. For each item whose rows
            differ in that, it then says who named what: rows of a student, an item and a skill, as
            positions. The skill −1 is none.
    """

    name: str
    students: tuple[str, ...]
    items: tuple[str, ...]
    skills: tuple[str, ...]
    q_matrix: Mask
    student_index: Whole
    item_index: Whole
    score: Floats
    threshold: float = 0.5
    credit: str = ""
    true_mastery: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()
    listed: bool = True
    understood: tuple[str, ...] = ()
    student_column: str = ""
    tags: Whole | None = None

    def __post_init__(self) -> None:
        THRESHOLD.check("threshold", self.threshold)
        if self.q_matrix.shape != (len(self.items), len(self.skills)):
            raise ValueError(
                f"The Q-matrix has shape {self.q_matrix.shape}, but needs a row for each of "
                f"{len(self.items)} items and a column for each of {len(self.skills)} skills."
            )
        if not ((self.score >= 0) & (self.score <= 1)).all():
            raise ValueError(
                "Each score must be a number from 0 to 1. Divide points by the maximum."
            )

    @classmethod
    def from_matrix(
        cls, name: str, scores: ArrayLike, q_matrix: ArrayLike, skills: Sequence[str] = ()
    ) -> Self:
        """Make an exam from a full students × items table. Ids are "1", "2", … in its order."""
        scores, q_matrix = np.array(scores, dtype=np.float64), np.asarray(q_matrix)
        if scores.ndim != 2 or q_matrix.ndim != 2:
            raise ValueError("scores must be students × items, and q_matrix items × skills.")
        if not np.isin(q_matrix, (0, 1)).all():
            raise ValueError("The Q-matrix must hold only 0 and 1, with a column for each skill.")
        student_index, item_index = np.indices(scores.shape, dtype=np.int64).reshape(2, -1)
        return cls(
            name=name,
            students=tuple(str(i + 1) for i in range(scores.shape[0])),
            items=tuple(str(j + 1) for j in range(scores.shape[1])),
            skills=tuple(skills) or tuple(f"skill {k + 1}" for k in range(q_matrix.shape[1])),
            q_matrix=q_matrix.astype(bool),
            student_index=student_index,
            item_index=item_index,
            score=scores.ravel(),
        )

    def __len__(self) -> int:
        return len(self.score)

    def __repr__(self) -> str:
        return (
            f"<Exam {self.name}: {len(self):,} answers, {len(self.students):,} students, "
            f"{len(self.items):,} items, {len(self.skills):,} skills>"
        )

    @property
    def simulated(self) -> bool:
        """Whether the students are made up."""
        return self.true_mastery is not None

    @property
    def uneven(self) -> bool:
        """Whether some students' rows give an item a skill that other students' rows do not."""
        tags = self.trimmed().tags if self.tags is not None and len(self.tags) else None
        return tags is not None and len(tags) > 0

    @property
    def correct(self) -> Mask:
        """For each answer, whether its score reaches the threshold."""
        return self.score >= self.threshold

    def to_frame(self) -> pd.DataFrame:
        """One row an answer: ``student`` and ``item`` as text, ``score`` with partial credit."""
        return pd.DataFrame(
            {
                "student": np.array(self.students, dtype=object)[self.student_index],
                "item": np.array(self.items, dtype=object)[self.item_index],
                "score": self.score,
            }
        )

    def mean_scores(self) -> "pd.Series[float]":
        """Each student's mean score, by id. It is NaN for a student with no answers."""
        means = self.to_frame().groupby("student")["score"].mean()
        return means.reindex(list(self.students))

    def checksums(self) -> Whole:
        """For each student, a sum of 64-bit codes for their answers, whatever their order."""
        codes = np.zeros((len(self.items), 2), np.int64)  # for a wrong and a right answer
        used = np.flatnonzero(np.bincount(self.item_index))
        digests = "".join(checksum(self.items[j])[:32] for j in used.tolist())
        codes[used] = np.frombuffer(bytes.fromhex(digests), "<i8").reshape(-1, 2)
        sums = np.zeros(len(self.students), np.int64)
        np.add.at(sums, self.student_index, codes.take(2 * self.item_index + self.correct))
        return sums

    def answered_by(self, students: Ids) -> Mask:
        """For each answer, whether one of ``students`` gave it. An unknown id is an error."""
        return np.isin(self.student_index, positions("student", students, self.students))

    def select(self, answers: Array) -> Self:
        """Keep the answers given by a mask or by positions. Every student stays on the list."""
        return replace(
            self,
            student_index=self.student_index[answers],
            item_index=self.item_index[answers],
            score=self.score[answers],
        )

    def without(self, students: Ids) -> Self:
        """Drop some students: their answers and their ids."""
        gone = positions("student", students, self.students)
        return self.among(np.delete(np.array(self.students, dtype=object), gone).tolist())

    def among(self, students: Sequence[str], items: Sequence[str] | None = None) -> Self:
        """The answers of these students to these items. Either list may have some that are new."""
        students = tuple(students)
        items = self.items if items is None else tuple(items)
        if (students, items) == (self.students, self.items):
            return self
        student, item = _places(self.students, students), _places(self.items, items)
        kept = (student >= 0)[self.student_index] & (item >= 0)[self.item_index]
        q_matrix, tags = self.q_matrix, self.tags
        if items != self.items:
            q_matrix = np.zeros((len(items), len(self.skills)), dtype=bool)
            q_matrix[item[item >= 0]] = self.q_matrix[item >= 0]
        if tags is not None:
            tags = np.column_stack([student[tags[:, 0]], item[tags[:, 1]], tags[:, 2]])
            tags = tags[(tags[:, :2] >= 0).all(axis=1)]
        return replace(
            self,
            students=students,
            items=items,
            q_matrix=q_matrix,
            student_index=student[self.student_index[kept]],
            item_index=item[self.item_index[kept]],
            score=self.score[kept],
            tags=tags,
            true_mastery=None if self.true_mastery is None else self.true_mastery.reindex(students),
        )

    def with_skills(self, skills: Iterable[str]) -> Self:
        """With another list of skills. No item needs one that is new."""
        skills, tags = tuple(skills), self.tags
        if tags is not None:
            place = np.append(_places(self.skills, skills), -1)  # so −1 stays "none"
            tags = np.column_stack([tags[:, :2], place[tags[:, 2]]])
        padded = np.pad(self.q_matrix, [(0, 0), (0, 1)])
        q_matrix = padded[:, look_up(skills, self.skills)]
        return replace(self, skills=skills, q_matrix=q_matrix, tags=tags)

    def trimmed(self) -> Self:
        """Unless they were ``listed``, keep only the items and skills that these students named.

        So after :meth:`without`, it is the exam of a file that never had the leavers' rows.
        """
        if self.listed:
            return self
        answered = np.bincount(self.item_index, minlength=len(self.items))
        exam = self.among(self.students, [*compress(self.items, answered)])
        if (tags := exam.tags) is not None and len(tags):
            # Where the rows differed, an item needs the skills that the remaining rows name.
            exam = exam.with_skills(dict.fromkeys([*exam.skills, NO_SKILL]))
            q_matrix = exam.q_matrix  # a copy of its own
            q_matrix[tags[:, 1]] = False
            q_matrix[tuple(tags[tags[:, 2] >= 0, 1:].T)] = True
            q_matrix[~q_matrix.any(axis=1), exam.skills.index(NO_SKILL)] = True
            # An item needs no tags once each of its students names each of its skills.
            named = pd.DataFrame(tags, columns=["student", "item", "skill"]).drop_duplicates()
            different = named.groupby("item").transform("nunique")
            rows = named.groupby("item").transform("size")
            exam = replace(exam, tags=named[rows < different.prod(axis=1)].to_numpy())
        return exam.with_skills(compress(exam.skills, exam.q_matrix.sum(axis=0)))


def as_ids(ids: Ids) -> list[str]:
    """Ids as a list of text. A lone id is one id, not a sequence of characters."""
    return [str(one) for one in ([ids] if isinstance(ids, str | int | np.integer) else ids)]


def look_up(ids: Ids, known: Sequence[str]) -> Whole:
    """Each id's position in ``known``, or −1."""
    wanted, place = as_ids(ids), dict(zip(known, count()))
    found = [place.get(one, -1) for one in wanted]
    if -1 in found:  # a saved model or a request may space an id otherwise than read does
        place = {tidy(one): n for one, n in place.items() if not one.isalnum()} | place
        found = [place.get(one if one in place else tidy(one), -1) for one in wanted]
    return np.array(found, dtype=np.int64)


def positions(kind: str, ids: Ids, known: Sequence[str], hint: str = "") -> Whole:
    """As :func:`look_up`, but an unknown id is an error."""
    wanted = as_ids(ids)
    found = look_up(wanted, known)
    if (found < 0).any():
        unknown = list(dict.fromkeys(compress(wanted, found < 0)))
        raise ValueError(
            f"Unknown {kind} {some(unknown, 5)}. Ids are text, such as {some(known[:2])}.{hint}"
        )
    return found


def _places(old: Sequence[str], new: Sequence[str]) -> Whole:
    """Where each of the old ids is in a new list, or −1."""
    found, places = look_up(new, old), np.full(len(old), -1)
    places[found[found >= 0]] = np.flatnonzero(found >= 0)
    return places


def translate(
    kind: str, index: Whole, theirs: Sequence[str], ours: Sequence[str], allow_unknown: bool = False
) -> Whole:
    """Turn positions in the data's list of ids into positions in the model's, or −1."""
    if theirs == ours:
        return index.astype(np.int64)
    rows = look_up(theirs, ours)[index]
    if not allow_unknown and (rows < 0).any():
        lacking = [theirs[i] for i in np.unique(index[rows < 0])]
        positions(kind, lacking, ours, hint=" Pass the data that the model was trained on.")
    return rows


def answer_counts(data: Exam) -> dict[str, int]:
    """How many answers each student gave."""
    counts = np.bincount(data.student_index, minlength=len(data.students))
    return dict(zip(data.students, counts.tolist(), strict=True))


def answer_checksums(data: Exam) -> dict[str, int]:
    """:meth:`Exam.checksums`, by id."""
    return dict(zip(data.students, data.checksums().tolist(), strict=True))


def check_as_learned(given: dict[str, int], learned: dict[str, int]) -> None:
    """Raise if a student's count or checksum is not the one that a model has noted."""
    if changed := [one for one in given if learned.get(one, given[one]) != given[one]]:
        raise ValueError(
            f"The answers of {len(changed):,} students who stay are not those that were learned, "
            f"such as those of {changed[0]!r}. Pass the data that the model was trained on, with "
            "the same threshold."
        )
