"""PrivacyCD's experiment, for one run or many: train, forget, retrain, attack and compare."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from unlearnkit import experiments
from unlearnkit._core.checks import by_name
from unlearnkit.cd import mia
from unlearnkit.cd.exam import Exam, Ids, answer_counts
from unlearnkit.cd.methods import METHODS, resolve
from unlearnkit.cd.models.diagnosis import DiagnosisModel
from unlearnkit.cd.models.tally import Tally
from unlearnkit.cd.models.training import (
    DEFAULTS,
    Architecture,
    Settings,
    best_epoch,
    learning_curve,
    train,
    trains_itself,
)
from unlearnkit.cd.rehearsal import CONTROLS, Rehearsal, drop_rows
from unlearnkit.cd.requests import Request
from unlearnkit.experiments.calling import Method, name_of
from unlearnkit.experiments.jobs import Runner
from unlearnkit.experiments.sweeps import Case
from unlearnkit.experiments.tables import interval, latex, summary
from unlearnkit.experiments.trials import Trial, Trials, as_trials
from unlearnkit.experiments.verdicts import Evidence
from unlearnkit.methods.hif import ALPHA, BETA, STRENGTH, check_settings

__all__ = ["Runner", "interval", "latex", "summary"]  # the engine's, which cd offers too

PAIR = ("fim", "hif")
# Appendix B.3.2. It names no batch size, nor α and λ for the Hessian, and does not have SSD.
_EDIT = {"alpha": (1.3, 2.0, 2.5, 5.0), "strength": (0.1, 0.3, 0.5, 0.8)}
GRIDS: dict[str, dict[str, Sequence[Any]]] = {
    "hessian": _EDIT | {"probes": (10, 20, 40), "batches": (1, 2), "batch_size": (256, 4096)},
    "ga": {"learning_rate": (1e-5, 5e-5, 1e-4), "steps": (1, 3, 5), "batch_size": (256, 8192)},
    "ssd": {
        "alpha": (1.3, 2.0, 5.0, 10.0),
        "dampening": (0.1, 0.5, 1.0, 5.0),
        "batch_size": (1, 64, 256),
    },
    "fim": dict(_EDIT),
    "hif": _EDIT | {"beta": (0.02, 0.05, 0.1, 0.3, 0.5)},
}
CASE = ["dataset", "architecture", "ratio"]


@dataclass(frozen=True, eq=False)
class Experiment(experiments.Experiment):
    """All that an unlearning method is measured against. Get one from :func:`prepare`.

    Attributes:
        split: The groups of students, and the parts of their answers.
        original: The model trained with the forget group.
        retrained: The model trained without it.
        attack: The attack, fitted to the original.
        epochs: How long each of the two models was trained, unless they decided that themselves.
        retraining_seconds: How long that took for the retrained one.
        seed: The seed of all this, which :meth:`compare` gives to each method.
        architecture: What the two models are. An audit trains more of them, with ``settings``.
    """

    split: mia.Split
    original: DiagnosisModel
    retrained: DiagnosisModel
    attack: mia.Attack
    epochs: int | None
    retraining_seconds: float
    seed: int = 0
    architecture: Architecture = "privacycd"
    settings: Settings = DEFAULTS

    METHODS = METHODS
    COLUMNS = ("auc", "acc", "mia_auc", "mia_acc", "rtrr")

    @cached_property
    def _request(self) -> Request[DiagnosisModel]:
        return self.request(self.seed)  # one for all methods, which then share its importances

    @cached_property
    def _rehearsal(self) -> Rehearsal:
        return self.rehearsal()

    @cached_property
    def _ends(self) -> tuple[dict[str, float], dict[str, float]]:
        return self.evaluate(self.original), self.evaluate(self.retrained)

    def request(self, seed: int = 0) -> Request[DiagnosisModel]:
        """The forget group's request to the original model."""
        students = self.split.students["forget"]
        return Request(self.original, self.split.original_data, students, seed=seed)

    @classmethod
    def check(cls, method: Method, settings: Mapping[str, Any]) -> dict[str, Any]:
        if method not in CONTROLS:
            return resolve(method, settings)
        if settings:
            raise ValueError(f"The control {method!r} has no settings. Leave them out.")
        return {}

    def rehearsal(self, references: int = 8, shadows: int = 18) -> Rehearsal:
        """Train the retrained models and the shadow models that an audit needs."""
        how = self.architecture, self.settings
        return Rehearsal(self.request(self.seed), self.attack, *how, references, shadows)

    def evidence(self, method: Method, **settings: Any) -> Evidence:
        return self._rehearsal.run(method, **settings).evidence

    def apply(self, method: Method, **settings: Any) -> tuple[DiagnosisModel, float]:
        function = drop_rows if method == "drop-rows" else method
        return self._request.run(function, **settings), self._request.seconds

    def timing(self, seconds: float) -> dict[str, float]:
        return {"rtrr": 1 - seconds / self.retraining_seconds}  # NaN for a model that was given

    def details(self, model: DiagnosisModel, row: dict[str, Any]) -> dict[str, float]:
        original, retrained = self._ends
        return {
            "rtrr": row.get("rtrr", np.nan),
            "profile_left": self.profile_left(model),
            "rank_correlation": self.rank_correlation(model),
            "mia_distance": abs(row["mia_auc"] - retrained["mia_auc"]),
            "auc_lost": original["auc"] - row["auc"],
            "acc_lost": original["acc"] - row["acc"],
        }

    def evaluate(self, model: DiagnosisModel) -> dict[str, float]:
        """Compute ``auc`` and ``acc`` on retained students' test answers, and the attack's two."""
        return mia.utility(model, self.split.answers("retain", "test")) | self.attack.evaluate(
            model
        )

    def profile_left(self, model: DiagnosisModel) -> float:
        """Compute how far the forgotten students' diagnoses still are from the retrained model's.

        This is the mean absolute difference, as a fraction of the original model's: a number for
        what the paper's radar plots show (section 4.4).
        """
        students = self.split.students["forget"]
        now, before, goal = (
            each.diagnose(students, unknown="stranger")
            for each in (model, self.original, self.retrained)
        )
        return float(np.nanmean(abs(now - goal)) / np.nanmean(abs(before - goal)))

    def rank_correlation(self, model: DiagnosisModel) -> float:
        """Compute how well the forgotten students' mean mastery still ranks their exam scores.

        This is Spearman's ρ, and 0 if the model gives them all one diagnosis.
        """
        scores = self.split.answers("forget").mean_scores().dropna()
        mastery = model.diagnose(scores.index, unknown="stranger").mean(axis=1)
        varies = mastery.nunique() > 1 and scores.nunique() > 1
        return float(mastery.corr(scores, method="spearman")) if varies else 0.0

    def compare(
        self,
        methods: Trials = PAIR,
        *,
        alpha: float = ALPHA,
        strength: float = STRENGTH,
        beta: float = BETA,
    ) -> pd.DataFrame:
        """Run each method, and make the table that :func:`study` describes."""
        if methods is PAIR and not isinstance(self.original, DiagnosisModel):
            methods = "erase"  # an exact model has no gradients for these two
        edit = {"alpha": alpha, "strength": strength}
        usual: dict[Method, dict[str, float]] = {"fim": edit, "hif": edit | {"beta": beta}}
        trials = [
            (method, own if callable(method) else usual.get(method, {}) | own)
            for method, own in as_trials(methods, METHODS)
        ]
        table = super().compare(trials).rename_axis("model")
        table.attrs.update(dataset=self.split.data.name, simulated=self.split.data.simulated)
        return table


def prepare(
    data: Exam,
    ratio: float | Ids = 0.05,
    seed: int = 0,
    *,
    architecture: Architecture = "privacycd",
    settings: Settings = DEFAULTS,
    original: DiagnosisModel | None = None,
    retrained: DiagnosisModel | None = None,
) -> Experiment:
    """Split the data, train the original and the retrained model, and fit the attack (steps 1-3).

    ``ratio`` is the share of the students to forget, drawn at random, or else a list of their ids.

    The number of epochs comes from early stopping on the retained students alone, so that nothing
    about the others reaches the retrained model. That search is not part of retraining's time.
    Both models start from the same weights, and have a row for every student.

    If you have the two models already, give them. They must have been trained on ``original_data``
    and ``retained_data`` of ``split(data, ratio, seed)``, since the attack needs students whom
    neither has seen. Given the original alone, its own settings train the other.
    """
    split, seconds, epochs = mia.split(data, ratio, seed), np.nan, settings.epochs
    _check_given("original", original, split.original_data)
    _check_given("retrained", retrained, split.retained_data)
    origin = getattr(original or retrained, "origin", None)
    if origin:
        architecture, settings = origin.architecture, origin.settings
        epochs = settings.epochs
    elif (original is None) != (retrained is None):
        raise ValueError("This model does not say how it was trained. Give both models, or none.")
    elif original is None and epochs is None and not trains_itself(architecture):
        fit, check = split.answers("retain", "train"), split.answers("retain", "valid")
        epochs = best_epoch(learning_curve(fit, check, architecture, seed, settings=settings))
    settings = replace(settings, epochs=epochs)
    if original is None:
        original = train(split.original_data, architecture, seed, settings=settings)
    if retrained is None:
        retained_data, start = split.retained_data, perf_counter()
        retrained = train(retained_data, architecture, seed, settings=settings)
        seconds = perf_counter() - start
    attack = mia.Attack(original, split)
    return Experiment(
        split, original, retrained, attack, epochs, seconds, seed, architecture, settings
    )


def _check_given(name: str, model: Any, data: Exam) -> None:
    """Refuse a model whose own notes show that it learned from other answers than these."""
    if model is None:
        return
    if not hasattr(model, "predict_answers"):
        raise TypeError(f"{name} must be a model from cd.train; got a {type(model).__name__}.")
    expected = answer_counts(data)
    learned = model.origin.answers if getattr(model, "origin", None) else expected
    if isinstance(model, Tally):
        totals = model.counts[:, :2].sum(axis=1).tolist()
        learned = dict(zip(model.students, totals, strict=True))
    if any(learned.get(student, 0) != count for student, count in expected.items()):
        part = "original_data" if name == "original" else "retained_data"
        raise ValueError(
            f"The {name} model learned from other answers than the protocol's, so the attack would "
            f"mean nothing. Train it on cd.split(data, ratio, seed).{part}."
        )


def study(
    data: Exam,
    ratio: float = 0.05,
    seed: int = 0,
    *,
    alpha: float = ALPHA,
    strength: float = STRENGTH,
    beta: float = BETA,
    methods: Trials = PAIR,
    architecture: Architecture = "privacycd",
    settings: Settings = DEFAULTS,
) -> pd.DataFrame:
    """Run the paper's protocol once: one block of its table 2.

    Args:
        data: The exam.
        ratio: The fraction of the students to forget.
        seed: Decides the split, the first weights, the order of training and the methods' draws.
        alpha: α for FIM and HIF, as in :func:`~unlearnkit.hif`.
        strength: λ for both.
        beta: β for HIF.
        methods: Names or functions, as :func:`forget` takes them, or ``"all"``. Any of them can be
            a pair (method, settings). For a tally or a sharded model, the default is ``"erase"``.
        architecture: The model to train.
        settings: Its size, and how to train it.

    Returns:
        The rows ``original``, ``retrain`` and one for each method, with the columns ``auc``,
        ``acc``, ``mia_auc``, ``mia_acc`` and ``rtrr``. RTRR is a fraction, uses no cache, and is
        NaN for the original. The table's ``attrs`` name the data set, and say if it is simulated.
    """
    check_settings(alpha, strength, beta)
    if methods is not PAIR:
        methods = as_trials(methods, METHODS, one_each=True)
        Experiment.checked(methods)
    experiment = prepare(data, ratio, seed, architecture=architecture, settings=settings)
    return experiment.compare(alpha=alpha, strength=strength, beta=beta, methods=methods)


def grid(*methods: Method, **values: Iterable[Any]) -> list[Trial]:
    """Each combination of settings, for the methods given or else for all of :data:`GRIDS`.

    A name has the paper's values. Keywords replace those, or give a function its own, as in
    ``grid(mine, strength=[0.5, 0.9])``.
    """
    trials: list[Trial] = []
    for method in methods or GRIDS:
        usual = {} if callable(method) else GRIDS.get(method, {})
        trials += experiments.grid(method, **usual | values)
    Experiment.checked(trials)
    return trials


def sweep(
    data: Exam | Iterable[Exam],
    trials: Trials,
    *,
    ratios: Iterable[float] = (0.05,),
    seeds: Iterable[int] = range(5),
    architecture: Architecture = "privacycd",
    settings: Settings = DEFAULTS,
    runner: Runner | None = None,
) -> pd.DataFrame:
    """Run the protocol for each exam, ratio and seed, and try each of ``trials`` on it.

    Args:
        data: One exam, or several with different names.
        trials: Methods of :func:`forget`, as names, functions or (either, settings). See
            :func:`grid`.
        ratios: The fractions of the students to forget.
        seeds: One run for each.
        architecture: The model to train.
        settings: Its size, and how to train it.
        runner: Where to run, and where to keep finished cells. By default, one process.

    Returns:
        A row for the original, the retrained model and each trial of each run, named by
        ``dataset``, ``architecture``, ``ratio``, ``seed``, ``model`` and ``settings`` (as JSON).
        The measures are those of :func:`study`, ``profile_left`` and ``rank_correlation`` as in
        :class:`Experiment`, ``mia_distance`` from retraining's MIA AUC, and ``auc_lost`` and
        ``acc_lost`` against the original.
    """
    exams = by_name("exams", [data] if isinstance(data, Exam) else data, lambda exam: exam.name)
    tried, seeds = Experiment.checked(trials), list(seeds)
    pairs = product(exams.values(), ratios)
    cases = [case_of(exam, architecture, ratio, seeds, settings) for exam, ratio in pairs]
    return experiments.sweep(cases, tried, seeds=seeds, runner=runner)


def case_of(
    data: Exam, architecture: Architecture, ratio: float, seeds: Sequence[int], settings: Settings
) -> Case:
    """One case of a sweep, checked for these seeds before anything is trained."""
    settings.shape(architecture)
    for seed in seeds:
        mia.split(data, ratio, seed)
    names = {"dataset": data.name, "architecture": name_of(architecture), "ratio": ratio}
    return names, partial(prepare, data, ratio, architecture=architecture, settings=settings)


def cost(runs: pd.DataFrame) -> "pd.Series[float]":
    """The paper's trade-off as a number: distance from retraining, plus the AUC and ACC lost."""
    return runs["mia_distance"] + runs["auc_lost"] + runs["acc_lost"]


def best_settings(runs: pd.DataFrame) -> pd.DataFrame:
    """Choose each method's settings from a :func:`sweep`, for each exam, architecture and ratio.

    The winner has the least ``cost``: the mean over seeds of ``mia_distance``, ``auc_lost`` and
    ``acc_lost`` added up. Its figures are flattered by the choice, so report it on other seeds.
    """
    return experiments.best_settings(runs, cost(runs), CASE)
