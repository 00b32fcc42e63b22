"""The students' attacks, run on a method's model and on retrained ones."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import log_loss

from unlearnkit._core.progress import progress
from unlearnkit.cd import attacks
from unlearnkit.cd.attacks import Recovery
from unlearnkit.cd.exam import Exam, Floats
from unlearnkit.cd.mia import Attack, auc_and_accuracy
from unlearnkit.cd.models.diagnosis import DiagnosisModel
from unlearnkit.cd.models.training import Architecture, Settings, train
from unlearnkit.cd.requests import Request
from unlearnkit.experiments.attacks import Beliefs, likelihood_ratio, memberships
from unlearnkit.experiments.calibrated import OUTLIER_ERROR, outlier
from unlearnkit.experiments.calling import Method
from unlearnkit.experiments.jobs import one_thread, two_at_a_time
from unlearnkit.experiments.verdicts import Evidence, Figures

ATTACKS = {
    "paper": "The paper's attack",
    "refitted": "Refitted attack",
    "known_record": "Known-record attack",
    "u_lira": "U-LiRA",
    "ability_predictions": "Ability, from predictions",
    "ability_weights": "Ability, from weights",
    "unblurred": "U-LiRA, blur removed",
    "one_student": "The most exposed student",
}
HARMS = {"test_auc": "Test AUC", "test_loss": "Test cross-entropy"}
CONTROLS = ("original", "retrain", "drop-rows")
SLIGHT = 0.005  # a smaller harm is never counted
SHUFFLES = 200

Guesses = dict[str, Beliefs | Recovery]


@dataclass(frozen=True)
class _Seen:
    """What an attacker reads from one model, whichever method made it."""

    model: DiagnosisModel
    guesses: Guesses
    own_fit: Floats
    """Each suspect's known-record statistic, from their own row if the model has one."""
    unblurred: Floats
    utility: Figures


class Rehearsed(NamedTuple):
    """One method's evidence, and what lies behind it."""

    evidence: Evidence
    guesses: Guesses
    is_listed: bool
    """Whether the model still has the students' ids."""
    seconds: float


class Rehearsal:
    """The retrained models and the attacker's shadow models, for one request.

    Args:
        request: The forget group's request to the original model.
        attack: The paper's attack, which holds the groups.
        architecture: What the original is. The others are the same, and have these ``settings``.
        references: How many retrained models to train.
        shadows: How many shadow models. Each learns a random third of the suspects.
    """

    def __init__(
        self,
        request: Request[DiagnosisModel],
        attack: Attack,
        architecture: Architecture,
        settings: Settings,
        references: int,
        shadows: int,
    ) -> None:
        self._request, self._paper = request, attack
        self._train = partial(train, architecture=architecture, settings=settings)
        self._split = split = attack.groups
        rng = np.random.default_rng([request.seed, 2])
        self._test = split.answers("retain", "test")
        self._member = np.isin(split.suspects, split.students["forget"])
        self._inside = memberships(shadows, len(split.suspects), 3, rng)
        self._groups = [tuple(compress(split.suspects, row)) for row in self._inside]

        calls = [(group, int(rng.integers(2**32))) for group in [()] * references + self._groups]
        with one_thread() if callable(architecture) else nullcontext():  # it may use global draws
            models = two_at_a_time(self._fresh, calls, "audit's models")
        self._shadows = models[references:]
        known = split.data.select(split.part != "test").among(split.suspects)
        self._records = attacks.Records(known, self._shadows, self._inside)
        self._references = [self._seen(model) for model in models[:references]]
        self._untouched = self._seen(request.model)

    def run(self, method: Method, **settings: Any) -> Rehearsed:
        """Apply a method to the original model and to each shadow model, and attack the result."""
        function = self._control(method) if method in CONTROLS else method
        ours = self._seen(self._request.run(function, **settings))
        is_listed = not set(ours.model.students).isdisjoint(self._request.students)

        def fit(model: DiagnosisModel) -> Floats:
            return self._records.fit(model, as_strangers=not is_listed)

        fits, cleaned = [], []
        for number, shadow in enumerate(progress(self._shadows, "U-LiRA")):
            # The attacker does not know a function's random draws. Erase keeps its own secret.
            offset = number + 1 if callable(method) else 0
            seed = (self._request.seed + offset) % 2**32
            group = self._groups[number]
            edited = Request(shadow, self._with(group), group, seed=seed).run(function, **settings)
            fits.append(fit(edited))
            cleaned.append(self._unblurred(edited))

        def guesses_of(seen: _Seen) -> Guesses:
            u_lira = self._lira(fit(seen.model), fits)
            return seen.guesses | {
                "u_lira": u_lira,
                "unblurred": self._lira(seen.unblurred, cleaned),
            }

        def figures_of(seen: _Seen) -> Figures:
            others = np.array([each.own_fit for each in self._references if each is not seen])
            figures = {name: each.figure() for name, each in guesses_of(seen).items()}
            figures["one_student"] = outlier(seen.own_fit, others, self._member)
            return {name: figures[name] for name in ATTACKS}

        guesses, theirs = guesses_of(ours), guesses_of(self._references[0])
        errors = {
            name: max(_by_chance(guesses[name]), _by_chance(theirs[name])) for name in guesses
        }
        evidence = Evidence(
            figures_of(ours) | ours.utility,
            figures_of(self._untouched),
            [figures_of(each) | each.utility for each in self._references],
            utility=dict.fromkeys(HARMS, SLIGHT),
            errors=errors | {"one_student": OUTLIER_ERROR},
            sides={"one_student": 1, "test_loss": 1},
            ceilings={"known_record": 1, "u_lira": 1},
        )
        return Rehearsed(evidence, guesses, is_listed, self._request.seconds)

    def _lira(self, observed: Floats, rehearsed: list[Floats]) -> Beliefs:
        return Beliefs(likelihood_ratio(observed, np.array(rehearsed), self._inside), self._member)

    def _seen(self, model: DiagnosisModel) -> _Seen:
        split = self._split
        attacked = split.as_attacked(model)
        member, belief = self._paper.scores(model)
        whose = split.answers(("forget", "nonmember_eval"), "test").student_index
        guesses: Guesses = {
            "paper": Beliefs(belief, member, whose),
            "refitted": attacks.refitted(attacked, split),
            "known_record": Beliefs(self._records.fit(model, as_strangers=True), self._member),
            "ability_predictions": attacks.ability_from_predictions(attacked, split),
            "ability_weights": attacks.ability_from_weights(attacked, split),
        }
        truth, chance = self._test.correct, model.predict_answers(self._test)
        auc, _ = auc_and_accuracy(truth, chance)
        utility = {"test_auc": auc, "test_loss": log_loss(truth, chance)}
        own_fit = self._records.fit(attacked, as_strangers=False)
        return _Seen(model, guesses, own_fit, self._unblurred(model), utility)

    def _unblurred(self, model: DiagnosisModel) -> Floats:
        return self._records.fit(attacks.unblurred(model, self._split), as_strangers=True)

    def _with(self, students: Sequence[str]) -> Exam:
        """The training answers of the retained students and of these."""
        split = self._split
        theirs = split.data.answered_by([*split.students["retain"], *students])
        return split.data.select(theirs & (split.part != "test"))

    def _fresh(self, students: Sequence[str], seed: int) -> Any:
        return self._train(self._with(students), seed=seed)

    def _control(self, name: str) -> Callable[..., DiagnosisModel]:
        seeds = np.random.default_rng([self._request.seed, 3])
        if name == "retrain":
            return lambda retain: self._train(retain, seed=int(seeds.integers(2**32)))
        return drop_rows if name == "drop-rows" else lambda model: model


def drop_rows(model: DiagnosisModel, students: Sequence[str]) -> DiagnosisModel:
    """A control: remove the students' rows, and repair nothing."""
    return model.without(students)


def _by_chance(guesses: Beliefs | Recovery) -> float:
    """The figure's standard deviation, if the guesses had nothing to do with the students."""
    rng = np.random.default_rng(0)
    return float(np.std([guesses.shuffled(rng).figure() for _ in range(SHUFFLES)]))
