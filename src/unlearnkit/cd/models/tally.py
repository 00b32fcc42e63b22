"""A diagnosis model made of whole-number sums, which forgets a student exactly by subtraction.

It is item response theory with abilities that are counted, and not fitted:

1. A student's row counts their answers, and their right ones, overall and for each skill.
2. Those counts give their mastery of each skill, and so an ability z for each item.
3. Each answer adds 1 to its item's histogram over z.
4. An item's chance of a right answer is a logistic curve in z, fitted to its histogram.

Steps 1 to 3 read one student's answers at a time, so subtracting a student is retraining without
them (Cao and Yang, 2015). They use whole numbers alone, so that holds to the bit, on any machine.
Step 4 is done anew for each prediction, and is never stored.
"""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logit

from unlearnkit._core import envelope
from unlearnkit._core.progress import progress
from unlearnkit.cd.exam import Exam, Floats, Ids, Unknown, Whole, as_ids, positions, translate
from unlearnkit.cd.models.bank import Bank, by_length, doubled, matrix_of, ones, parts_of, remaining
from unlearnkit.cd.models.diagnoser import Diagnoser, leavers_of

# Constants of the saved format. Tuning any of them on the data at hand would break exactness.
KAPPA = 12  # a skill's mastery starts from the overall score, with the weight of so many answers
LEVELS, UNIT = 1024, 256  # mastery is cut to 1,024 levels, and z is counted in 256ths of a logit
BINS, WIDTH = 32, 64  # a histogram runs from z = −4 to 4, in quarters
LOGITS = np.rint(UNIT * logit((np.arange(LEVELS) + 0.5) / LEVELS)).astype(np.int64)
CENTRES = (np.arange(BINS) - BINS / 2 + 0.5) * WIDTH / UNIT
GROUP_SPREAD, ITEM_SPREAD = (0.5, 1.0), (0.25, 0.7)  # of the priors on a slope and an intercept
SHOWN_KAPPA = 2  # a diagnosis is shrunk less, and so tells a student's skills apart better
CHUNK = 2**21  # answers × skills at a time
BLOCK = 2048  # curves at a time, which then stay in the processor's cache
FORMAT = "unlearnkit-diagnosis"


@dataclass(frozen=True, eq=False, repr=False)
class Tally(Diagnoser):
    """The tally model. Get one from ``train(data, "tally")``.

    After any requests and enrolments, it and its file are those that training on the remaining
    students would give.

    Its diagnosis of a skill is the student's share of right answers, shrunk. With no
    :meth:`answers` on the skill it is their overall score. It takes no account of how hard their
    items were.

    Attributes:
        students: The ids, in an order that does not depend on the data's.
        bank: Its ``items``, its ``skills`` and its ``q_matrix``.
        counts: Sparse students × 2(1 + skills): the wrong and the right answers, overall and for
            each skill.
        histograms: Sparse items × 64: the wrong and the right answers in each bin of ability.
        checksums: Of each student's answers, so that no others are ever subtracted.
        listed: Whether the Q-matrix was given apart from the answers. If not, an item or a skill
            leaves with its last answer.
        uneven: Whether students' rows differed in the skills that they gave an item. Subtraction
            cannot tell which of those to keep, so forgetting then needs everybody's answers.
    """

    students: tuple[str, ...]
    bank: Bank
    counts: Any
    histograms: Any
    checksums: Whole
    listed: bool
    uneven: bool = False

    @property
    def items(self) -> tuple[str, ...]:  # type: ignore[override]
        """The items' ids."""
        return self.bank.items

    @property
    def skills(self) -> tuple[str, ...]:  # type: ignore[override]
        """The skills' names."""
        return self.bank.skills

    def __repr__(self) -> str:
        return f"<Tally of {len(self.students):,} students and {len(self.items):,} items>"

    def forget(self, data: Exam, students: Ids) -> Self:
        """Subtract these students. :func:`forget` calls this. ``data`` needs only their answers.

        The exception is a model that is ``uneven``, which is counted again without them.
        """
        ids = leavers_of(self, students)
        if self.must_recount(data):
            return self.recounted(data, ids)
        theirs = data.among(ids)
        differs = theirs.checksums() != self.checksums[positions("student", ids, self.students)]
        if differs.any():
            raise ValueError(
                f"The answers given for the student {ids[differs.argmax()]!r} are not those that "
                "were counted, so nothing was subtracted. Pass all that the model was trained on "
                "for them, with the same threshold, or train a new model without them."
            )
        _, leaving = _count(theirs, self.bank)
        rest = replace(self.without(ids), histograms=self.histograms - leaving)
        if not rest.counts.nnz:
            raise ValueError("Nothing would be retained. To forget everybody, delete the model.")
        return rest._trimmed()

    def must_recount(self, data: Exam) -> bool:
        """Whether the model is ``uneven``. An older file does not say, but its data shows it."""
        return self.uneven or (not self.listed and data.uneven)

    def recounted(self, data: Exam, students: Ids) -> Self:
        """The result of :meth:`forget`, from the answers of those who stay."""
        rest = self.without(students)
        how = {"listed": self.listed, "uneven": self.uneven}
        model = train_tally(remaining(data, self.students, rest.students, self.bank, **how))
        if changed := np.sum(model.checksums != rest.checksums):
            raise ValueError(
                f"The answers of {changed:,} students who stay are not those that were counted. "
                "Pass the data that the model was trained on, with the same threshold."
            )
        return cast(Self, model)

    def joined(self, other: "Tally") -> Self:
        """The tally of this one's students and another's. :func:`enrol` calls this."""
        bank = self.bank.joined(other.bank)
        ours, theirs = self._on(bank), other._on(bank)
        both = replace(
            ours,
            students=(*ours.students, *theirs.students),
            counts=sparse.vstack([ours.counts, theirs.counts], "csr"),
            histograms=ours.histograms + theirs.histograms,
            checksums=np.concatenate([ours.checksums, theirs.checksums]),
            uneven=not self.listed and (self.uneven or other.uneven),
        )
        return both._only(by_length(both.students))._trimmed()

    def predict_answers(self, data: Exam, *, unknown: Unknown = "error") -> Floats:
        """As :meth:`DiagnosisModel.predict_answers`. A new item is judged by its skills."""
        model = self if self.listed else self._on(self.bank.joined(Bank.of(data)))
        return model._chances(*model._pairs(data, unknown))

    def answers(self, students: Ids | None = None, *, unknown: Unknown = "error") -> pd.DataFrame:
        """How many answers each entry of :meth:`diagnose` rests on."""
        return self._by_skill(lambda rows: np.add(*self._counts(rows))[:, 1:], students, unknown)

    def curves(self, items: Ids | None = None) -> pd.DataFrame:
        """Step 4: each item's chance is σ(``slope`` · z + ``intercept``)."""
        ids = as_ids(self.items if items is None else items)
        fitted = self._curves(positions("item", ids, self.items))
        return pd.DataFrame(fitted, pd.Index(ids, name="item"), ["slope", "intercept"])

    def _curves(self, items: Whole) -> Floats:
        """An item's prior is the curve of all the items that need the same skills."""
        groups, group = np.unique(self.bank.groups[items], return_inverse=True)
        pooled = self.bank.members[groups] @ self.histograms
        usual = np.tile([1.0, 0], (len(groups), 1))
        shared = fit_curves(pooled, usual, GROUP_SPREAD)
        return fit_curves(self.histograms[items], shared[group], ITEM_SPREAD)

    def _chances(self, student: Whole, item: Whole) -> Floats:
        asked, which = np.unique(item, return_inverse=True)
        slope, intercept = self._curves(asked)[which].T
        order, z = student.argsort(kind="stable"), np.empty(len(item))
        z[order] = _abilities(self._padded(), student[order], item[order], self.bank) / UNIT
        return np.asarray(expit(slope * z + intercept))

    def _diagnoses(self, rows: Whole) -> Floats:
        return np.divide(*_mastery(SHOWN_KAPPA, *self._counts(rows)))[:, 1:]

    def _padded(self) -> Any:
        """The counts, and then a stranger's row, which is the row −1."""
        return sparse.vstack([self.counts, 0 * self.counts[:1]], "csr")

    def _counts(self, rows: Whole) -> tuple[Whole, Whole]:
        """Rows × (1 + skills): the wrong answers, and the right ones."""
        counts = self._padded()[rows].toarray().astype(np.int64)
        return counts[:, ::2], counts[:, 1::2]

    def _only(self, rows: Any) -> Self:
        students = tuple(map(self.students.__getitem__, rows))
        return replace(
            self, students=students, counts=self.counts[rows], checksums=self.checksums[rows]
        )

    def _on(self, bank: Bank) -> Self:
        """The same sums, for another list of items and skills."""
        items, skills = self.bank.onto(bank)
        return replace(
            self,
            bank=bank,
            counts=self.counts @ doubled(skills),
            histograms=items.T.tocsr() @ self.histograms,
        )

    def _trimmed(self) -> Self:
        return self if self.listed else self._on(self.bank.only(self.histograms.sum(axis=1) > 0))


def train_tally(data: Exam, *, settings: object = None) -> Tally:
    """Count an exam. Nothing is drawn or tuned, so there is no seed, and no setting applies."""
    if len(data) == 0:
        raise ValueError("The data has no answers to train on. Check what was selected.")
    data = data.trimmed()
    bank = Bank.of(data)
    sums = *_count(data, bank), data.checksums()
    model = Tally(data.students, bank, *sums, data.listed, data.uneven)
    return model._only(by_length(data.students))._trimmed()


def _count(data: Exam, bank: Bank) -> tuple[Any, Any]:
    """Steps 1 and 3: the counts of the data's students, and what they add to the histograms."""
    item, size = translate("item", data.item_index, data.items, bank.items), len(data.students)
    answered = ones(data.student_index, 2 * item + data.correct, (size, 2 * len(bank.items)))
    counts = answered @ bank.counted
    student = np.arange(size, dtype=answered.dtype).repeat(answered.sum(axis=1))  # in order
    code = answered.indices.repeat(answered.data)
    del answered
    item, right = code >> 1, code & 1
    z = _abilities(counts, student, item, bank, left_out=right)
    place = (z // WIDTH + BINS // 2).clip(0, BINS - 1)
    return counts, ones(item, 2 * place + right, (len(bank.items), 2 * BINS))


def _mastery(kappa: int, wrong: Whole, right: Whole) -> tuple[Whole, Whole]:
    """Step 2: (r + κm)/(n + κ) with m = (R + 2)/(N + 4), as a numerator and a denominator."""
    all_wrong, all_right = wrong[..., :1], right[..., :1]
    total = all_wrong + all_right + 4
    return right * total + kappa * (all_right + 2), (wrong + right + kappa) * total


def _abilities(counts: Any, student: Whole, item: Whole, bank: Bank, left_out: Any = None) -> Any:
    """For each answer, the mean logit of the student's mastery of the item's skills, in 256ths.

    ``left_out`` says which answers were right. Each is then taken out of its own ability, or the
    item would learn from its own label. It is quickest if each student's answers come together.
    """
    z, width = np.empty(len(item), np.int32), 1 + len(bank.skills)
    less = np.array([[0], [0]] if left_out is None else [[1, 0], [0, 1]])  # wrong, right × cases
    step = max(1, CHUNK // width)
    for start in progress(range(0, len(item), step), "counting"):
        part = slice(start, start + step)
        row, students = pd.factorize(student[part])
        table = counts[students].toarray()[:, None]  # students × 1 × 2·width
        wrong, right = ((table[..., y::2] - less[y, :, None]).clip(min=0) for y in (0, 1))
        top, bottom = _mastery(KAPPA, wrong, right)
        logits = LOGITS[LEVELS * top // bottom]  # students × cases × width
        if left_out is not None:
            row = 2 * row + left_out[part]
        skills = bank.needs[item[part]]  # a pair for each answer and each skill of its item
        each = np.diff(skills.indptr)
        pairs = logits.take((width * row).repeat(each) + skills.indices)
        z[part] = np.add.reduceat(pairs, skills.indptr[:-1]) // each
    return z


def fit_curves(histograms: Any, prior: Floats, spread: tuple[float, float]) -> Floats:
    """The most probable slope and intercept of each curve, by Newton's method.

    Args:
        histograms: Sparse curves × 2·bins: the wrong and then the right answers of each bin.
        prior: Curves × 2: the means of a normal prior on the slope and the intercept.
        spread: Its two standard deviations.
    """
    parts = (slice(start, start + BLOCK) for start in range(0, max(1, len(prior)), BLOCK))
    firmness = np.power(spread, -2)[:, None]
    return np.vstack([_newton(histograms[p], prior[p].T, firmness).T for p in parts])


def _newton(cells: Any, prior: Floats, firmness: Floats) -> Floats:
    cells = cells.sorted_indices().astype(np.float64)  # one order, so that sums round in one way
    count, right, z = cells.data, cells.indices % 2, CENTRES[cells.indices // 2]
    powers, fitted = CENTRES.repeat(2)[:, None] ** np.arange(3), prior.copy()

    def sums(values: Floats) -> Any:
        """For each curve, the sums of the values times 1, z and z²."""
        cells.data = values
        return (cells @ powers).T

    moving = np.ones(cells.shape[0], dtype=bool)  # each curve stops by itself
    for _ in range(40):
        slope, intercept = fitted.repeat(np.diff(cells.indptr), axis=1)
        chance = expit(slope * z + intercept)
        pull = sums(count * (right - chance))[1::-1] - firmness * (fitted - prior)
        c, b, a = sums(count * chance * (1 - chance))  # the Hessian is [[a, b], [b, c]]
        a, c = a + firmness[0], c + firmness[1]
        step = np.array([c * pull[0] - b * pull[1], a * pull[1] - b * pull[0]]) / (a * c - b * b)
        size = abs(step).max(axis=0)
        fitted += moving * step / size.clip(min=1)
        moving &= size > 1e-3
        if not moving.any():
            break
    return fitted


def as_bytes(model: Tally) -> bytes:
    """The content of a tally's file. Neither saving nor loading it needs torch."""
    arrays: dict[str, Any] = {"q_matrix": model.bank.q_matrix, "checksums": model.checksums}
    arrays |= parts_of(model.counts, "counts.") | parts_of(model.histograms, "histograms.")
    card = {name: getattr(model, name) for name in ("students", "items", "skills", "listed")}
    if model.uneven:
        card["uneven"] = True
    return envelope.pack(FORMAT, arrays, {"card": json.dumps({"architecture": "tally", **card})})


def load(path: Path) -> Tally:
    """Read a file that is known to hold a tally."""
    return envelope.read(path, FORMAT, build, numpy=True)


def build(arrays: dict[str, Any], notes: dict[str, str]) -> Tally:
    """The tally of a file's parts."""
    card = json.loads(notes["card"])
    students, items, skills = (tuple(card[name]) for name in ("students", "items", "skills"))
    return Tally(
        students,
        Bank(items, skills, np.asarray(arrays["q_matrix"]).reshape(len(items), len(skills))),
        counts=matrix_of(arrays, "counts.", len(students), 2 + 2 * len(skills)),
        histograms=matrix_of(arrays, "histograms.", len(items), 2 * BINS),
        checksums=np.asarray(arrays["checksums"]),
        listed=card["listed"],
        uneven=card.get("uneven", False),
    )
