"""Audit a way of forgetting students: attack it, and attack retraining in the same ways."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

import unlearnkit
from unlearnkit._core.checks import SEED, Range, check_choice
from unlearnkit._core.progress import progress
from unlearnkit.cd import attacks, mia
from unlearnkit.cd.attacks import Recovery
from unlearnkit.cd.exam import Exam, Floats
from unlearnkit.cd.experiment import prepare
from unlearnkit.cd.methods import METHODS, resolve
from unlearnkit.cd.mia import GROUPS, RATIO, auc_and_accuracy
from unlearnkit.cd.models.diagnosis import DiagnosisModel
from unlearnkit.cd.models.sisa import train_sharded
from unlearnkit.cd.models.training import DEFAULTS, Architecture, Settings, train, trains_itself
from unlearnkit.cd.requests import Request
from unlearnkit.experiments import verdicts
from unlearnkit.experiments.attacks import Beliefs, likelihood_ratio, memberships
from unlearnkit.experiments.calling import Method, name_of
from unlearnkit.experiments.jobs import one_thread, two_at_a_time
from unlearnkit.experiments.verdicts import FALSE_ALARMS, LEAK, UNCLEAR, beside, overall

ATTACKS = {
    "paper": "The paper's attack",
    "refitted": "Refitted attack",
    "known_record": "Known-record attack",
    "u_lira": "U-LiRA",
    "ability_predictions": "Ability, from predictions",
    "ability_weights": "Ability, from weights",
    "unblurred": "U-LiRA, blur removed",
}
HARMS = {"test_auc": "Test AUC", "test_loss": "Test cross-entropy"}
if TYPE_CHECKING:
    from matplotlib.figure import Figure

Evidence = tuple[Mapping[str, Beliefs | Recovery], Mapping[str, float]]

SLIGHT = 0.005  # a smaller harm is never counted
TOO_FEW, ENOUGH = 10, 50  # forgotten students: to trust resampling, and to pass
RESAMPLES = 500
COLUMNS = ["value", "low", "high", "found", "retrained", "spread", "limit", "flagged"]
CONTROLS = ("original", "retrain", "drop-rows")


@dataclass(frozen=True, eq=False)
class Audit:
    """The result of :func:`audit`. Printing it gives the verdict and the table.

    Attributes:
        method: What was audited.
        outcome: ``"passed"``, ``"leaks"``, ``"harms"`` or ``"inconclusive"``.
        verdict: The same in a few plain sentences.
        table: A row for each check. ``value`` is an attack's AUC, an agreement with the exam
            scores, or a measure of utility. ``low`` and ``high`` bound its 95% interval, from
            resampling students. ``found`` is the true-positive rate at 1% false positives.
            ``retrained`` and ``spread`` are the retrained models' mean and standard deviation, and
            a check is ``flagged`` if it lies over ``limit`` from that mean.
        time: What the method took, as a fraction of retraining's time.
    """

    method: str
    outcome: str
    verdict: str
    table: pd.DataFrame = field(repr=False)
    time: float

    def __str__(self) -> str:
        return f"{self.verdict}\n\n{self.table.round(3).to_string(na_rep='')}"

    def plot(self) -> "Figure":
        """Draw each check against retraining's band. This needs the ``plots`` extra."""
        # A short way to write this call. Nothing else in cd knows of plots.
        figure: Figure = unlearnkit.__getattr__("plots").audits({self.method: self.table})
        return figure


def judge(
    found: Evidence,
    references: Sequence[Evidence],
    *,
    method: str,
    students: int,
    listed: bool,
    time: float,
    seed: int,
) -> Audit:
    """Compare one model's findings with those of some retrained models.

    A figure varies with the training's seed, and with the students that happen to be in the groups.
    The first shows in the references' spread, and the second in resampling. The limit is a multiple
    of the larger, chosen so that all the attacks together raise at most 5% false alarms.
    """
    rng, checks = np.random.default_rng([seed, 4]), len(ATTACKS)
    attacked, utility = found
    rows: dict[str, dict[str, Any]] = {}
    for name in ATTACKS:
        evidence, theirs = attacked[name], [each[name] for each, _ in references]
        low, high = np.percentile([evidence.figure(rng) for _ in range(RESAMPLES)], [2.5, 97.5])
        chance = np.mean([np.std([e.figure(rng) for _ in range(40)], ddof=1) for e in theirs])
        row = beside(evidence.figure(), [each.figure() for each in theirs], checks, chance)
        distance = abs(row["value"] - row["retrained"])
        if students < TOO_FEW and evidence.p_value() >= FALSE_ALARMS / checks:
            distance = 0  # resampling so few understates chance, so an exact test must agree
        word = verdicts.verdict(distance, row["limit"], sharp=students >= ENOUGH)
        rate = evidence.found() if isinstance(evidence, Beliefs) else np.nan
        rows[name] = row | {"low": low, "high": high, "found": rate}
        rows[name] |= {"flagged": word == LEAK, "verdict": word}
    for name, worse in zip(HARMS, (-1, 1), strict=True):
        row = beside(utility[name], [each[name] for _, each in references], checks)
        row["limit"] = max(row["limit"], SLIGHT)
        rows[name] = row | {"flagged": worse * (row["value"] - row["retrained"]) > row["limit"]}
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="check"), COLUMNS)
    word = overall(rows[name]["verdict"] for name in ATTACKS)
    outcome, verdict = _in_words(word, table, students)
    if listed:
        verdict += " The model still lists the students' ids."
    return Audit(method, outcome, verdict, table, time)


def impossible(method: str, reason: str) -> Audit:
    """The result for data that is too small to be divided into the groups."""
    verdict = f"Inconclusive. No audit could be run. {reason}"
    return Audit(method, "inconclusive", verdict, pd.DataFrame(columns=COLUMNS), np.nan)


def _in_words(word: str, table: pd.DataFrame, students: int) -> tuple[str, str]:
    def listing(checks: Mapping[str, str]) -> str:
        rows = table.loc[list(checks)].query("flagged").iterrows()
        return "; ".join(
            f"{checks[str(name)]}, {row['value']:.3f} against {row['retrained']:.3f}"
            for name, row in rows
        )

    leaks, harms = listing(ATTACKS), listing(HARMS)
    harm = f" The retained students are served worse than by retraining: {harms}." if harms else ""
    if word == LEAK:
        return "leaks", f"It leaks. These checks tell it from retraining: {leaks}.{harm}"
    if word == UNCLEAR:
        return "inconclusive", (
            f"Inconclusive. With {students} forgotten students a real leak could hide in the "
            f"noise, and a pass needs {ENOUGH}. Use a larger ratio, or more students.{harm}"
        )
    if harms:
        return "harms", f"No attack found the forgotten students, but there is a price.{harm}"
    return "passed", (
        f"Passed. No attack told the {students} forgotten students from strangers, and the others "
        "are served as well as by retraining. This is evidence and no guarantee: the known-record "
        f"attack could have gained {table['limit']['known_record']:.2f} of AUC unnoticed."
    )


def audit(
    data: Exam,
    method: Method = "erase",
    ratio: float = 0.05,
    seed: int = 0,
    *,
    architecture: Architecture = "privacycd",
    settings: Settings = DEFAULTS,
    **options: Any,
) -> Audit:
    """Rehearse a request on this data, attack the result in seven ways, and give a verdict.

    An attack needs students who were never trained on, and a real model has none. So this audits a
    *method* on your data, with models of its own and a random group to forget. That takes about 30
    trainings. To audit several methods on the same models, use :class:`Auditor`.

    Args:
        data: The exam.
        method: A name or a function, as :func:`forget` takes it. With ``"sisa"``, the models are
            trained in shards. The controls are ``"original"``, which does nothing, ``"retrain"``,
            and ``"drop-rows"``, which removes the students' rows and repairs nothing.
        ratio: The fraction of the students to forget. A pass needs at least 50 of them.
        seed: Decides the groups and the models.
        architecture: The model to train.
        settings: Its size, and how to train it.
        options: The method's own settings.
    """
    _check_method(method, options)
    RATIO.check("ratio", ratio)
    SEED.check("seed", seed)
    try:
        mia.split(data, ratio, seed)
    except ValueError as error:
        return impossible(name_of(method), str(error))
    if method == "sisa" and not trains_itself(architecture):
        architecture = partial(train_sharded, architecture=architecture)
    auditor = Auditor(data, ratio, seed, architecture=architecture, settings=settings)
    return auditor.check(method, **options)


class Auditor:
    """The models that an audit needs, trained once. It takes the arguments of :func:`audit`.

    Args:
        references: How many retrained models give the spread that each check is set against.
        shadows: How many models the attacker trains for itself, a multiple of 3. Each learns from
            the retained students and a random third of the suspects.

    Attributes:
        experiment: The groups and the original model, from :func:`prepare`.
    """

    def __init__(
        self,
        data: Exam,
        ratio: float = 0.05,
        seed: int = 0,
        *,
        architecture: Architecture = "privacycd",
        settings: Settings = DEFAULTS,
        references: int = 8,
        shadows: int = 18,
    ) -> None:
        Range(3, whole=True).check("references", references)
        Range(6, whole=True).check("shadows", shadows)
        if shadows % 3:
            raise ValueError(f"shadows must be a multiple of 3; got {shadows}.")
        self.experiment = prepare(data, ratio, seed, architecture=architecture, settings=settings)
        self._train = partial(
            train,
            architecture=architecture,
            settings=replace(settings, epochs=self.experiment.epochs),
        )
        self._seed, self._rng = seed, np.random.default_rng([seed, 2])
        split = self.experiment.split
        suspects, self._test = split.suspects, split.answers("retain", "test")
        self._member = np.isin(suspects, split.students["forget"])
        self._inside = memberships(shadows, len(suspects), 3, self._rng)
        self._groups = [tuple(map(str, np.compress(row, suspects))) for row in self._inside]

        groups = [()] * references + self._groups
        calls = [(group, int(self._rng.integers(2**32))) for group in groups]
        with one_thread() if callable(architecture) else nullcontext():  # it may use global draws
            models = two_at_a_time(self._fresh, calls, "audit's models")
        self._references, self._shadows = models[:references], models[references:]
        known = split.answers(GROUPS[:3], "train", "valid")
        self._records = attacks.Records(known, suspects, self._shadows, self._inside)
        self._baseline = [
            (self._attack(m), self._utility(m), self._unblurred(m)) for m in self._references
        ]

    def check(self, method: Method = "erase", **options: Any) -> Audit:
        """Audit one method. It is run on the original model, and on each shadow model."""
        _check_method(method, options)
        split = self.experiment.split
        function = self._control(method) if method in CONTROLS else method
        request = self.experiment.request(self._seed)
        model = request.run(function, **options)
        listed = not set(model.students).isdisjoint(split.students["forget"])

        # The attacker does not know a function's random draws. Erase keeps its own secret.
        seeds = [self._seed] * len(self._groups)
        if callable(method):
            seeds = [(seed + number) % 2**32 for number, seed in enumerate(seeds, 1)]
        rehearsals = (
            Request(shadow, self._with(group), group, seed=seed).run(function, **options)
            for shadow, group, seed in zip(self._shadows, self._groups, seeds, strict=True)
        )

        def fits(target: Any, cleaned: Floats | None = None) -> dict[str, Floats]:
            return {
                "u_lira": self._records.fit(target, as_strangers=not listed),
                "unblurred": self._unblurred(target) if cleaned is None else cleaned,
            }

        shadows = [fits(each) for each in progress(rehearsals, "U-LiRA", total=len(seeds))]

        def lira(observed: dict[str, Floats]) -> dict[str, Beliefs]:
            found = {}
            for name, statistic in observed.items():
                rehearsed = np.array([shadow[name] for shadow in shadows])
                ratios = likelihood_ratio(statistic, rehearsed, self._inside)
                found[name] = Beliefs(ratios, self._member)
            return found

        references = [
            (found | lira(fits(reference, cleaned)), utility)
            for reference, (found, utility, cleaned) in zip(
                self._references, self._baseline, strict=True
            )
        ]
        return judge(
            (self._attack(model) | lira(fits(model)), self._utility(model)),
            references,
            method=name_of(method),
            students=len(split.students["forget"]),
            listed=listed,
            time=request.seconds / self.experiment.retraining_seconds,
            seed=self._seed,
        )

    def _attack(self, model: DiagnosisModel) -> dict[str, Beliefs | Recovery]:
        split = self.experiment.split
        seen = split.as_attacked(model)
        member, belief = self.experiment.attack.scores(model)
        whose = split.answers(("forget", "nonmember_eval"), "test").student_index
        return {
            "paper": Beliefs(belief, member, whose),
            "refitted": attacks.refitted(seen, split),
            "known_record": Beliefs(self._records.fit(model, as_strangers=True), self._member),
            "ability_predictions": attacks.ability_from_predictions(seen, split),
            "ability_weights": attacks.ability_from_weights(seen, split),
        }

    def _unblurred(self, model: DiagnosisModel) -> Floats:
        cleaned = attacks.unblurred(model, self.experiment.split)
        return self._records.fit(cleaned, as_strangers=True)

    def _utility(self, model: DiagnosisModel) -> dict[str, float]:
        truth, chance = self._test.correct, model.predict_answers(self._test)
        return {
            "test_auc": auc_and_accuracy(truth, chance)[0],
            "test_loss": log_loss(truth, chance),
        }

    def _with(self, students: Sequence[str]) -> Exam:
        """The training answers of the retained students and of these."""
        split = self.experiment.split
        theirs = split.data.answered_by([*split.students["retain"], *students])
        return split.data.select(theirs & (split.part != "test"))

    def _fresh(self, students: Sequence[str], seed: int) -> Any:
        return self._train(self._with(students), seed=seed)

    def _control(self, name: str) -> Callable[..., DiagnosisModel]:
        seeds = np.random.default_rng([self._seed, 3])
        controls: dict[str, Callable[..., DiagnosisModel]] = {
            "original": lambda model, data, students: model,
            "drop-rows": lambda model, data, students: model.without(students),
            "retrain": lambda model, data, students: self._train(
                data.select(~data.answered_by(students)), seed=int(seeds.integers(2**32))
            ),
        }
        return controls[name]


def _check_method(method: Method, options: dict[str, Any]) -> None:
    if not callable(method):
        check_choice("method", method, (*METHODS, "sisa", *CONTROLS))
    if method not in CONTROLS:
        resolve(method, options)
    elif options:
        raise ValueError(f"The control {method!r} has no settings. Leave out {', '.join(options)}.")
