"""Attacks on one student at a time, by attackers who know that the model has been edited."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logit
from scipy.stats import multivariate_normal, rankdata
from sklearn.covariance import LedoitWolf
from sklearn.linear_model import Ridge

from unlearnkit.cd.erasure import repair
from unlearnkit.cd.exam import Exam, Floats, Mask, look_up
from unlearnkit.cd.mia import Split
from unlearnkit.cd.models.diagnoser import Diagnoser
from unlearnkit.cd.models.diagnosis import DiagnosisModel
from unlearnkit.cd.models.sisa import ShardedModel
from unlearnkit.cd.models.tally import Tally
from unlearnkit.experiments.attacks import Beliefs

ITEMS = 64  # an attacker asks about at most this many items, the most answered


@dataclass(frozen=True, eq=False)
class Recovery:
    """An attacker's guesses at exam scores. The figure is 1 for perfect ones, and 0 for useless.

    It is Spearman's correlation if ``ranks``, and else Lin's concordance, which also asks for the
    right mean and scale.
    """

    guess: Floats
    truth: Floats
    ranks: bool

    def shuffled(self, rng: np.random.Generator) -> "Recovery":
        """The same guesses, each for a random student."""
        return replace(self, guess=rng.permutation(self.guess))

    def figure(self, rng: np.random.Generator | None = None) -> float:
        """The agreement, after resampling the students if ``rng`` is given."""
        pairs = np.array([self.guess, self.truth])
        if rng:
            pairs = rng.choice(pairs, len(self.truth), axis=1)
        if not np.ptp(pairs, axis=1).all():
            return 0.0
        x, y = rankdata(pairs, axis=1) if self.ranks else pairs
        scale = x.std() * y.std() if self.ranks else (x.var() + y.var() + (x - y).mean() ** 2) / 2
        return float(np.mean((x - x.mean()) * (y - y.mean())) / scale)


def refitted(model: DiagnosisModel, split: Split) -> Beliefs:
    """Tell the forgotten from strangers by their predictions, having learned from this very model.

    The attacker is told half of the forget group and the first group of non-members. It fits a
    normal distribution to each side's predictions, and judges the rest by the likelihood ratio.
    """
    forgotten, first, second = (
        _profiles(model, split, split.students[group])
        for group in ("forget", "nonmember_train", "nonmember_eval")
    )
    if len(forgotten) < 4:  # too few to learn from
        return Beliefs(np.zeros(2), np.array([True, False]))
    suspects = np.vstack([forgotten[1::2], second])
    floor = (1e-6 * first.var(0).mean() + 1e-8) * np.eye(suspects.shape[1])
    inside, outside = (
        multivariate_normal(known.mean(0), LedoitWolf().fit(known).covariance_ + floor, True)
        for known in (forgotten[::2], first)
    )
    ratio = inside.logpdf(suspects) - outside.logpdf(suspects)
    return Beliefs(ratio.round(3), np.arange(len(suspects)) < len(forgotten) // 2)


def ability_from_predictions(model: DiagnosisModel, split: Split) -> Recovery:
    """Rank the forgotten students by the mean of the model's predictions for them."""
    students = split.students["forget"]
    guess = expit(_profiles(model, split, students)).mean(1)
    return Recovery(guess, _scores(split, students), ranks=True)


def ability_from_weights(model: Diagnoser, split: Split) -> Recovery:
    """Read the forgotten students' scores off their rows, after undoing any shrinking.

    The attacker knows the retained students' scores, and learns to read a score from a row. It
    needs no λ: it scales the forgotten rows until they are as long as the retained ones.
    """
    forgotten, retained = split.students["forget"], set(split.students["retain"])
    guess = np.zeros(len(forgotten))
    # Each shard's rows are in coordinates of their own.
    for part in _parts(model):
        if theirs := [one for one in part.students if one in retained]:
            if isinstance(part, DiagnosisModel):
                table = part.student.weight.detach().cpu().double().numpy()
            else:
                table = part.diagnose().to_numpy() - 0.5
            known = table[look_up(theirs, part.students)]
            found = look_up(forgotten, part.students)
            rows = np.where(found[:, None] >= 0, table[found], 0)
            if rows.any():
                rows *= np.sqrt(np.mean(known**2) / np.mean(rows[found >= 0] ** 2))
            reader = Ridge(np.mean(known**2)).fit(known, _scores(split, theirs))
            guess = np.where((found >= 0) | (guess == 0), reader.predict(rows).round(9), guess)
    return Recovery(guess, _scores(split, forgotten), ranks=False)


def unblurred(model: Any, split: Split) -> Any:
    """The model without the suspects' rows, after erase's own repair with no noise.

    The repair draws only on the shared weights and the retained answers, which U-LiRA's attacker
    has. So it can be done again, and whatever noise a method put on the items is then gone.
    """
    clean = model.without(set(model.students).intersection(split.suspects))
    for part in _parts(clean):
        if isinstance(part, DiagnosisModel):  # a tally's items are fitted anew in any case
            repair(part, split.retained_data, 0, np.random.default_rng(0))
    return clean


class Records:
    """The suspects' real answers, and how a model that never saw them would predict them.

    Args:
        answers: An exam of the suspects alone.
        unaware: Models that stand for the attacker's own.
        trained_on: Models × suspects: whether that model had that student's answers.
    """

    def __init__(self, answers: Exam, unaware: Sequence[DiagnosisModel], trained_on: Mask) -> None:
        self.answers = answers
        logits = [self._logits(model, as_strangers=True) for model in unaware]
        self.expected = np.average(logits, axis=0, weights=~trained_on[:, answers.student_index])

    def fit(self, model: DiagnosisModel, *, as_strangers: bool) -> Floats:
        """For each suspect, how much lower their answers' loss is than it would be if unseen.

        Any shift or stretch that is common to all the model's logits is taken out first. It is
        only noise to the attacker, and would otherwise hide a leak.
        """
        line = np.column_stack([self.expected, np.ones(len(self.expected))])
        logits = self._logits(model, as_strangers)
        surplus = logits - line @ np.linalg.lstsq(line, logits, rcond=None)[0]
        sign = np.where(self.answers.correct, 1, -1)
        before, after = (np.logaddexp(0, -sign * (self.expected + z)) for z in (0, surplus))
        fits = np.bincount(self.answers.student_index, before - after, len(self.answers.students))
        return fits.astype(np.float64)

    def _logits(self, model: DiagnosisModel, as_strangers: bool) -> Floats:
        if as_strangers:
            model = model.without(set(model.students).intersection(self.answers.students))
        return _logit(model.predict_answers(self.answers, unknown="stranger"))


def _parts(model: Diagnoser) -> Iterable[Diagnoser]:
    return model.models.values() if isinstance(model, ShardedModel) else [model]


def _profiles(model: DiagnosisModel, split: Split, students: Sequence[str]) -> Floats:
    """Students × items: the logits of the model's predictions."""
    popular = np.argsort(-np.bincount(split.data.item_index), kind="stable")[:ITEMS]
    items = [split.data.items[j] for j in popular]
    if isinstance(model, Tally):  # which may list only the items that it has answers to
        items = [item for item in items if item in model.items]
    pairs = np.repeat(students, len(items)), items * len(students)
    logits = _logit(model.predict(*pairs, unknown="stranger")).reshape(len(students), -1)
    if set(model.students).isdisjoint(students):  # they are one stranger, but for rounding
        logits[:] = _logit(model.predict(students[0], items, unknown="stranger"))
    return logits


def _scores(split: Split, students: Sequence[str]) -> Floats:
    data = split.data
    total, count = np.bincount(data.student_index, data.score), np.bincount(data.student_index)
    rows = look_up(students, data.students)
    return np.asarray(total[rows] / count[rows])


def _logit(probabilities: Floats) -> Floats:
    return np.asarray(logit(probabilities.clip(1e-12, 1 - 1e-12)))
