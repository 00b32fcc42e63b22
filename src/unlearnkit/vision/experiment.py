"""CLUE's protocol, for one run or many: forget a class, and measure that beside retraining."""

import time
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from unlearnkit._core.checks import Count, by_name, require_extra, validated

require_extra("vision", "cloudpickle", "joblib", "pandas", "sklearn")

import pandas as pd
from torch import Tensor, nn

from unlearnkit import experiments
from unlearnkit.experiments.calling import Method, name_of
from unlearnkit.experiments.jobs import Runner
from unlearnkit.experiments.tables import latex, summary
from unlearnkit.experiments.trials import ENDS, Trials, grid
from unlearnkit.experiments.verdicts import Evidence
from unlearnkit.methods.classifier import NotForgottenWarning, check_model
from unlearnkit.vision.auditing import SAMPLE, Attacker, evidence_of
from unlearnkit.vision.data.datasets import PUBLISHED, is_published
from unlearnkit.vision.data.images import ImageData, Label, Labels, Split, check_data
from unlearnkit.vision.metrics import MEASURES, Yardstick, gap, outcome
from unlearnkit.vision.networks.fitting import Schedule
from unlearnkit.vision.networks.storage import BUILDERS, SHIPPED, pretrained
from unlearnkit.vision.networks.training import Builder, check_device, choose_architecture, train
from unlearnkit.vision.unlearning.methods import CONTROLS, METHODS, forget, resolve, retain_keywords
from unlearnkit.vision.unlearning.repainting import cannot_paint

__all__ = ["Runner", "grid", "latex", "summary"]  # the engine's, which vision offers too

LESSONS = 1000  # real images to regrow from, where no stand-ins can be made
RETAINED = 10_000  # the most images of the other classes that a method is given


@dataclass(frozen=True, eq=False)
class Experiment(experiments.Experiment):
    """An original model, its retrained reference, a forget set, and the images to measure on.

    A method that asks for ``retained`` images gets up to 10,000 of the other classes' training
    images, and so does regrowing in a network without BatchNorm. If a table has such a row,
    its column ``retain_data`` says which.
    """

    original: nn.Module = field(repr=False)
    retrained: nn.Module = field(repr=False)
    images: Tensor = field(repr=False)
    """The forget set, which is all that most methods are given."""
    labels: Tensor = field(repr=False)
    yardstick: Yardstick = field(repr=False)
    seed: int = 0
    models: dict[str, nn.Module] = field(default_factory=dict, repr=False)
    """The model that each method made when it last ran."""
    source: tuple[ImageData, list[int]] | None = field(default=None, repr=False)
    """The data, and the classes to forget."""

    METHODS = METHODS
    CONTROLS = CONTROLS
    COLUMNS = (*MEASURES, "gap", "forget_test", "seconds", "outcome")

    @cached_property
    def reference(self) -> dict[str, Any]:
        """The retrained model's scores."""
        return self.yardstick.measure(self.retrained)

    def evaluate(self, model: nn.Module) -> dict[str, Any]:
        """The scores of :meth:`Yardstick.measure`, their :func:`gap` and their :func:`outcome`."""
        scores = self.reference if model is self.retrained else self.yardstick.measure(model)
        word = outcome(scores, self.yardstick.before, self.reference)
        return scores | {"gap": gap(scores, self.reference), "outcome": word}

    @classmethod
    def check(cls, method: Method, settings: Mapping[str, Any]) -> dict[str, Any]:
        resolve(method, dict.fromkeys(retain_keywords(method)) | dict(settings))
        return dict(settings)

    def needs_retain(self, method: Method) -> bool:
        if method == "regrow":  # which learns from stand-ins, if it can make any
            return bool(cannot_paint(self.original, self.yardstick.classes))
        return bool(retain_keywords(method))

    def apply(self, method: Method, **settings: Any) -> tuple[nn.Module, float]:
        retained = {
            name: self._retained() for name in retain_keywords(method) if name not in settings
        }
        settings = {"seed": self.seed} | retained | settings
        if method == "regrow" and self.needs_retain(method) and "lessons" not in settings:
            settings["lessons"] = self._retained().sample(LESSONS, self.seed).images
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore", category=NotForgottenWarning):
            model = forget(self.original, self.images, self.labels, method=method, **settings)
        return model, time.perf_counter() - start

    def _retained(self) -> Split:
        if self.source is None:
            raise ValueError("Retained images come from vision.prepare. Or give them as retained=.")
        data, forgotten = self.source
        return data.train[~data.train.among(forgotten)].sample(RETAINED, self.seed)

    def audit(self, methods: Trials = "all", *, sample: int = SAMPLE) -> pd.DataFrame:
        """As for any experiment. The attacks and ``sample`` are those of :func:`audit`.

        Of several classes, each attack reports the one that it finds furthest beyond retraining.
        """
        trials = self.checked(methods, one_each=True)
        table = self._audited(trials, partial(self._evidence, sample))
        marks = [self.needs_retain(method) for method, _ in trials]
        return table.assign(retain_data=(table.index == "retrain") | marks) if any(marks) else table

    def evidence(self, method: Method, **settings: Any) -> Evidence:
        return self._evidence(SAMPLE, method, **settings)

    def _evidence(self, sample: int, method: Method, /, **settings: Any) -> Evidence:
        if self.source is None:
            raise ValueError("An audit needs the data. Get the experiment from vision.prepare.")
        data, gone = self.source
        # Another seed, or the attacker would relearn from the very images that the method had.
        attackers = [Attacker(data, label, gone, sample, self.seed + 1) for label in gone]

        def attacked(model: nn.Module) -> pd.DataFrame:
            return pd.DataFrame([each.attack(model) for each in attackers])

        if sample not in self._ends:
            self._ends[sample] = attacked(self.original), attacked(self.retrained)
        before, goal = self._ends[sample]
        if method in ENDS:
            found = before if method == "original" else goal
        else:
            self.models[name_of(method)] = model = self.apply(method, **settings)[0]
            found = attacked(model)
        return evidence_of(found, before, goal, min(each.tested for each in attackers))

    @cached_property
    def _ends(self) -> dict[int, tuple[pd.DataFrame, pd.DataFrame]]:
        """For each size of sample, what the attacks find in the original and after retraining."""
        return {}


def method_names(methods: str | Iterable[str]) -> list[str]:
    """Checked names, from a list or from text such as ``"ga, bs"`` or ``"all"``."""
    return [name_of(method) for method, _ in Experiment.checked(methods, one_each=True)]


@validated
def prepare(
    data: ImageData,
    label: Labels = 2,
    *,
    architecture: str | Builder = "auto",
    forget_size: Count | None = 256,
    sample: Count | None = 2000,
    schedule: str | Schedule = "short",
    seed: int = 0,
    device: str = "cpu",
    checkpoints: str | Path | None = None,
    original: nn.Module | None = None,
    retrained: nn.Module | None = None,
) -> Experiment:
    """Get the original and the retrained model, and draw the forget set.

    For ResNet-20 on all of CIFAR-10 or CIFAR-100, with the short schedule, the shipped models are
    used, whatever the seed.
    Any other model is trained here: see :func:`train`, whose arguments these are.

    Args:
        data: The data set.
        label: The class to forget, by index or name, or several.
        forget_size: How many of its training images the methods get. ``None`` is all.
        sample: At most this many images go into each measure. ``None`` is all.
        original: A model that you have trained already, on all of ``data``.
        retrained: Likewise, without the class. If you give only one of the two, give its
            ``architecture`` too.
    """
    check_device(device)
    without = check_data(data).indices(label)
    images, labels = data.forget_set(without, forget_size, seed=seed)
    guessed, architecture = architecture == "auto", choose_architecture(architecture, data)
    given = [check_model(model) for model in (original, retrained) if model is not None]
    if len(given) == 1 and guessed and type(given[0]) is not BUILDERS[str(architecture)]:
        raise ValueError(
            "The original and the retrained model must have one architecture. Give both models, "
            "or give architecture=, a function that builds yours."
        )
    usual = (architecture, schedule) == ("resnet20", "short")
    shipped = next((f"resnet20-{n}" for n in PUBLISHED if usual and is_published(data, n)), "")
    trained = partial(
        train,
        data,
        architecture,
        schedule=schedule,
        seed=seed,
        device=device,
        checkpoints=checkpoints,
    )
    if original is None:
        original = pretrained(shipped).to(device) if shipped else trained()
    yardstick = Yardstick(data, without, original, sample=sample, seed=seed)
    if retrained is None and len(without) == 1 and without[0] in SHIPPED.get(shipped, ()):
        retrained = pretrained(shipped, without[0]).to(device)
    elif retrained is None:
        retrained = trained(without=without)
    return Experiment(original, retrained, images, labels, yardstick, seed, source=(data, without))


def sweep(
    data: ImageData | Iterable[ImageData],
    trials: Trials,
    *,
    labels: Labels = (2,),
    seeds: Iterable[int] = range(3),
    architecture: str | Builder = "auto",
    runner: Runner | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Run :func:`prepare` for each data set, class and seed, and try each of ``trials`` on it.

    ``trials`` and ``runner`` are as in :func:`unlearnkit.cd.sweep`. Each of ``labels`` is forgotten
    by itself. ``options`` go to :func:`prepare`. With a shipped model, a seed decides the forget
    set, the measured images and the methods' draws, and not the training.

    Returns:
        A row for the original, the retrained model and each trial of each run, named by
        ``dataset``, ``architecture``, ``label``, ``seed``, ``model`` and ``settings`` (as JSON).
        The measures are those of :meth:`Experiment.compare`.
    """
    listed = data if isinstance(data, Iterable) else [data]
    sets = by_name("data sets", map(check_data, listed), lambda each: each.name)
    wanted = [labels] if isinstance(labels, Label) else list(labels)
    tried, cases = Experiment.checked(trials), []
    for each in sets.values():
        chosen = choose_architecture(architecture, each)
        for label in each.indices(wanted):
            names = {"dataset": each.name, "architecture": name_of(chosen)}
            names["label"] = each.classes[label]
            cases.append((names, partial(prepare, each, label, architecture=chosen, **options)))
    return experiments.sweep(cases, tried, seeds=seeds, runner=runner)


def best_settings(runs: pd.DataFrame) -> pd.DataFrame:
    """Choose each method's settings from a :func:`sweep`: those with the least mean Gap.

    A setting that ever diverged loses. The winner is flattered, so report it on other classes.
    """
    return experiments.best_settings(runs, "gap", ["dataset", "architecture"])
