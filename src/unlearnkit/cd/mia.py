"""PrivacyCD's measures (section 4.1) and its membership inference protocol (appendix B.2.2)."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import roc_auc_score
from xgboost import XGBClassifier

from unlearnkit._core.checks import NonNegative, Positive, Range, Seed, check_choice, validated
from unlearnkit.cd.exam import Array, Exam, Floats, Ids, Mask, positions
from unlearnkit.cd.models.diagnoser import Diagnoser
from unlearnkit.cd.models.diagnosis import DiagnosisModel

GROUPS = ("forget", "nonmember_train", "nonmember_eval", "retain")
PARTS = ("train", "valid", "test")

RATIO = Range(0, 0.33, strict=True)  # three groups of this size must leave students to retain


def auc_and_accuracy(truth: ArrayLike, probability: ArrayLike) -> tuple[float, float]:
    """Compute the area under the ROC curve, and the accuracy of saying yes from 0.5 upwards."""
    positive = np.asarray(truth, dtype=bool)
    if positive.all() or not positive.any():
        raise ValueError("AUC needs both positive and negative cases. Evaluate on more answers.")
    auc = roc_auc_score(positive, probability)
    return float(auc), float(np.mean((np.asarray(probability) >= 0.5) == positive))


def utility(model: Diagnoser, data: Exam) -> dict[str, float]:
    """Compute ``auc`` and ``acc``: how well the model predicts the answers in ``data``."""
    auc, accuracy = auc_and_accuracy(data.correct, model.predict_answers(data))
    return {"auc": auc, "acc": accuracy}


@validated
def rtrr(unlearning_seconds: NonNegative, retraining_seconds: Positive) -> float:
    """Compute the relative time reduction rate: the fraction of retraining's time that is saved."""
    return 1 - unlearning_seconds / retraining_seconds


def gap_closed(original: float, unlearned: float, retrained: float) -> float:
    """Compute how much of a measure's distance from retraining an unlearning method removes.

    1 means that it matches retraining, and 0 that it is as far away as the original. Overshooting
    counts as distance too. The result is NaN if the original already matches retraining.
    """
    gap = abs(original - retrained)
    return 1 - abs(unlearned - retrained) / gap if gap else float("nan")


@dataclass(frozen=True, eq=False)
class Split:
    """Each student's group, and each answer's part. Get one from :func:`split`.

    Attributes:
        data: The whole exam.
        students: The ids in ``forget``, ``nonmember_train``, ``nonmember_eval`` and ``retain``.
        part: For each answer, ``train``, ``valid`` or ``test``.
    """

    data: Exam
    students: dict[str, tuple[str, ...]]
    part: Array

    def answers(self, groups: str | tuple[str, ...], *parts: str) -> Exam:
        """The answers of one or more groups, in the parts named, or else in all three."""
        groups = (groups,) if isinstance(groups, str) else groups
        for group in groups:
            check_choice("group", group, GROUPS)
        for part in parts:
            check_choice("part", part, PARTS)
        ids = [student for group in groups for student in self.students[group]]
        return self.data.select(self.data.answered_by(ids) & np.isin(self.part, parts or PARTS))

    def as_attacked(self, model: DiagnosisModel) -> DiagnosisModel:
        """The model, or if it has dropped the forget group's ids, a copy without any suspect's.

        A non-member's untrained row is the protocol's stand-in for having no row. It would be
        perverse to count it against a method that really leaves none.
        """
        listed = set(model.students)
        if listed.intersection(self.students["forget"]):
            return model
        return model.without(listed.intersection(self.suspects))

    @property
    def suspects(self) -> tuple[str, ...]:
        """The forget group, and then both groups of non-members."""
        return tuple(student for group in GROUPS[:3] for student in self.students[group])

    @property
    def original_data(self) -> Exam:
        """What the original model is trained on."""
        return self.answers(("retain", "forget"), "train", "valid")

    @cached_property
    def retained_data(self) -> Exam:
        """What the retrained model is trained on."""
        return self.answers("retain", "train", "valid")


def parts(answers: int, rng: np.random.Generator) -> Array:
    """Give each of so many answers a random part, 6:2:2."""
    edges = [round(0.6 * answers), round(0.8 * answers)]
    return np.array(PARTS)[np.digitize(rng.permutation(answers), edges)]


@validated
def split(data: Exam, ratio: float | Ids = 0.05, seed: Seed = 0) -> Split:
    """Split the answers 6:2:2, and the students into four groups (step 1).

    The forget group and the two non-member groups each get the fraction ``ratio`` of the students
    who have answers, rounded to the nearest whole student. The rest are retained. In place of a
    fraction, ``ratio`` may list the forget group's ids.
    """
    rng = np.random.default_rng(seed)
    part = parts(len(data), rng)

    order = rng.permutation(np.unique(data.student_index))
    if isinstance(ratio, Iterable) and not isinstance(ratio, str):
        named = np.unique(positions("student", ratio, data.students))
        order, ratio = np.r_[named, order[~np.isin(order, named)]], len(named) / len(order)
    RATIO.check("ratio", ratio)
    size = round(cast(float, ratio) * len(order))
    students = {
        group: tuple(data.students[i] for i in np.sort(members))
        for group, members in zip(GROUPS, np.split(order, [size, 2 * size, 3 * size]), strict=True)
    }
    result = Split(data, students, part)
    for group in GROUPS:
        if len(result.answers(group, "test")) == 0:
            raise ValueError(
                f"With ratio={ratio} and {len(order):,} students, the {group} group has "
                f"{len(students[group])} students and no test answers. Use a "
                f"{'smaller' if group == 'retain' else 'larger'} ratio, or more students."
            )
    return result


class Attack:
    """XGBoost, fitted once to tell members from non-members by one prediction (steps 3 and 4).

    It learns from the original model's predictions for the test answers of the forget group and
    of the first non-member group. It is then used unchanged, with the second non-member group.
    The paper gives no settings for it, so they are XGBoost's defaults.

    Fooling this attack is weak evidence, since it never sees the model that it judges.
    """

    def __init__(self, original: DiagnosisModel, groups: Split) -> None:
        self.groups = groups
        self._scored = groups.answers(("forget", "nonmember_eval"), "test")
        learned = groups.answers(("forget", "nonmember_train"), "test")
        self.classifier = XGBClassifier(n_jobs=1)  # it draws no random numbers by default
        self.classifier.fit(*self._examples(original, learned))

    def scores(self, model: DiagnosisModel) -> tuple[Mask, Floats]:
        """For each answer scored: whether it is the forget group's, and the attack's belief."""
        predictions, member = self._examples(model, self._scored)
        return member, self.classifier.predict_proba(predictions)[:, 1].astype(np.float64)

    def evaluate(self, model: DiagnosisModel) -> dict[str, float]:
        """Compute ``mia_auc`` and ``mia_acc``. About 0.5 is ideal; far below is a leak too."""
        auc, accuracy = auc_and_accuracy(*self.scores(model))
        return {"mia_auc": auc, "mia_acc": accuracy}

    def _examples(self, model: DiagnosisModel, answers: Exam) -> tuple[Floats, Mask]:
        member = answers.answered_by(self.groups.students["forget"])
        suspects = set(self.groups.suspects)
        if suspects.issubset(getattr(model, "students", suspects)):  # or anything that predicts
            return model.predict_answers(answers)[:, None], member
        seen = self.groups.as_attacked(model)
        return seen.predict_answers(answers, unknown="stranger")[:, None], member
