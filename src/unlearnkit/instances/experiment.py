"""Forget examples by each method, and attack the results beside retraining."""

import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import cycle
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from unlearnkit import experiments
from unlearnkit._core.checks import SEED, Range
from unlearnkit._core.progress import progress
from unlearnkit.experiments.attacks import (
    Beliefs,
    Floats,
    alike,
    competition_score,
    likelihood_ratio,
    memberships,
)
from unlearnkit.experiments.calibrated import calibrated
from unlearnkit.experiments.calling import Method
from unlearnkit.experiments.jobs import Runner
from unlearnkit.experiments.trials import Trials, filled
from unlearnkit.experiments.verdicts import Evidence, Figures
from unlearnkit.instances.examples import Examples, outputs_of, percent_right, suited
from unlearnkit.instances.methods import FUNCTIONS, METHODS, OFFERED, RANGES, ExamplesJob, run
from unlearnkit.instances.reading import as_examples, as_rows, as_sets
from unlearnkit.instances.training import (
    DEFAULT,
    Builder,
    Training,
    checked_builder,
    train,
    train_many,
)
from unlearnkit.methods.classifier import check_model, class_logits
from unlearnkit.methods.copying import evaluating, seeded
from unlearnkit.methods.margins import margin

SHADOWS = Range(8, 1024, whole=True)
REFERENCES = 30  # draws of each attack's figure on retrained models


@dataclass(frozen=True, eq=False, repr=False)
class Experiment(experiments.AuditedExperiment):
    """A request to forget some examples. Get one from :func:`prepare`.

    A comparison has the percentages ``forget_acc``, ``retain_acc`` and ``test_acc``, their mean
    distance from retraining's as ``gap``, and ``seconds``.

    An audit trains ``shadows`` models, each on the retained examples and a random half of the
    forget set, and has the method forget that half. Each attack asks which half it was.

    - ``population``: the AUC of one threshold on the margin, for all examples.
    - ``u_lira``: the AUC of a likelihood ratio for each example, fitted on the other models.
    - ``found``: the share that U-LiRA finds, at 1% of false alarms.
    - ``competition``: the NeurIPS 2023 score, against the same method's models that never saw the
      example. ``competition_retrain`` is against retrained models, as published. That one is not
      judged, since it also marks down a model that is only trained differently.
    - ``poisons``: the trace of Gaussian noise, as wide as the inputs' own spread, that was added to
      the forget set in one more training. It is a standard normal number if nothing is left. A
      model with no gradient is audited without it.

    Two more attacks are on the one model that the method makes from ``original``. They set its
    margins on the forget set and the test set beside those of the retrained models.

    - ``lift``: how much higher the forget set stands than unseen examples like it.
    - ``one_row``: how much more surprising its most surprising example is than any unseen one.

    If you gave the ``original``, only these two can earn a pass, since the shadow models are ours.

    Attributes:
        forget: The examples to forget. ``retain`` and ``test`` are the others.
        forget_rows: Where the first were in the data.
        original: The model trained on ``forget`` and ``retain``.
        retrained: The model trained on ``retain``.
    """

    forget: Examples
    retain: Examples
    test: Examples
    forget_rows: Tensor
    original: nn.Module
    retrained: nn.Module
    retraining_seconds: float
    build: Builder | None
    training: Training
    shadows: int
    seed: int
    runner: Runner | None
    is_users: bool
    """Whether the original was given, and not trained here."""

    METHODS = METHODS
    CONTROLS = ("scratch",)
    COLUMNS = ("forget_acc", "retain_acc", "test_acc", "gap", "seconds")
    ATTACKS = ("population", "u_lira", "found", "competition", "poisons", "lift", "one_row")
    SIDES: ClassVar = {"found": 1, "competition": -1, "lift": 1, "one_row": 1}
    CEILINGS: ClassVar = {"population": 1, "u_lira": 1}
    UTILITY: ClassVar = {"test_acc": 2.0}

    @classmethod
    def check(cls, method: Method, settings: Mapping[str, Any]) -> dict[str, Any]:
        return filled(method, settings, FUNCTIONS, RANGES, OFFERED)

    def apply(self, method: Method, **settings: Any) -> tuple[nn.Module, float]:
        start = time.perf_counter()
        model = self._edit(self.original, self.forget, self.seed, method, settings)
        return model, time.perf_counter() - start

    def evaluate(self, model: nn.Module) -> dict[str, Any]:
        scores = self._accuracies(model)
        gap = np.mean([abs(scores[name] - self._goal[name]) for name in scores])
        certificate = zip(("epsilon", "delta"), getattr(model, "certificate", ()), strict=False)
        return scores | {"gap": float(gap)} | dict(certificate)

    def margins(self, method: Method, **settings: Any) -> tuple[Floats, NDArray[np.bool_]]:
        """Models × forget examples: the margins after a method, and whether each had been learned.

        An example's margin is its own class's logit, less the largest of the others.
        """
        return _margins(self._rehearsed(method, settings), self.forget), self._inside

    def attack(self, method: Method, **settings: Any) -> Figures:
        return self.evidence(method, **settings).figures

    def references(self) -> list[Figures]:
        return list(self._evidence_of("retrain").references)

    def evidence(self, method: Method, **settings: Any) -> Evidence:
        models = self._rehearsed(method, settings)
        model = self.retrained if method == "retrain" else self.apply(method, **settings)[0]
        margins = _margins(models, self.forget)
        figures = self._membership(margins, self._inside)
        untouched = self._membership(alike(self._before, margins), self._inside)
        figures["poisons"] = self._poisons(method, settings)
        untouched["poisons"] = self._poisons_before

        # If the method gives each shadow the same model, then those say nothing of this one.
        if self.is_users or (margins == margins[0]).all():
            untouched, models = dict.fromkeys(untouched, np.nan), [model]
        both = self.forget.joined(self.test)
        own, before, *theirs = _margins([model, self.original, *self._unaware], both)
        member = np.arange(len(own)) < len(self.forget.y)
        labels, kept = both.y.cpu().numpy(), self.retain.y.cpu().numpy()
        found = calibrated(own, before, np.array(theirs), member, labels, kept)
        figures |= found.figures
        figures["test_acc"] = float(np.mean([percent_right(each, self.test) for each in models]))

        unaware = alike(self._unaware_margins, margins)
        references = [
            self._membership(unaware, inside) | row | other
            for (inside, row), other in zip(self._draws, cycle(found.references))
        ]
        return self._evidence(figures, untouched | found.untouched, references, **found.errors)

    @cached_property
    def _draws(self) -> list[tuple[NDArray[np.bool_], Figures]]:
        """Retrained models saw no half and no noise, so each draw of those gives a reference."""
        rng, draws = np.random.default_rng([self.seed, 3]), []
        slopes = self._slopes(self.retrained)
        tested = cycle([percent_right(model, self.test) for model in self._unaware])
        for _ in range(REFERENCES):
            inside = memberships(self.shadows, len(self.forget_rows), 2, rng)
            noise = torch.from_numpy(rng.normal(size=self.forget.x.shape))
            draws.append((inside, {"poisons": _trace(slopes, noise), "test_acc": next(tested)}))
        return draws

    @cached_property
    def _poisons_before(self) -> float:
        return self._poisons("original", {})

    def _poisons(self, method: Method, settings: Mapping[str, Any]) -> float:
        if not self.forget.x.is_floating_point():  # tokens take no noise
            return np.nan
        noise, poisoned, model = self._poisoned
        if method == "retrain":
            return _trace(self._slopes(self.retrained), noise)
        return _trace(self._slopes(self._edit(model, poisoned, self.seed, method, settings)), noise)

    def chance(self, check: str, usual: float) -> float | None:
        if check == "found":  # a count of rare events, which may be 0 in each reference
            return float(np.sqrt(2 * 0.01 / self._inside.sum()))
        if check == "population":  # that of an AUC of independent cases
            return float((3 * self._inside.size) ** -0.5)
        return 0.0 if check == "test_acc" else None

    def _membership(self, margins: Floats, inside: NDArray[np.bool_]) -> Figures:
        ratios = np.zeros_like(margins)
        for target in range(len(margins)):
            others = np.arange(len(margins)) // 2 != target // 2  # its pair would give it away
            ratios[target] = likelihood_ratio(margins[target], margins[others], inside[others])
        lira = Beliefs(ratios.ravel(), inside.ravel())

        def halves(values: Floats) -> list[Floats]:
            """For each example, its values where it was unseen, and those where it was learned."""
            return np.split(np.take_along_axis(values, inside.argsort(0, kind="stable"), 0), 2)

        unseen, forgotten = halves(margins)
        return {
            "population": Beliefs(margins.ravel(), inside.ravel()).figure(),
            "u_lira": lira.figure(),
            "found": lira.found(0.01),
            "competition": competition_score(forgotten, unseen),
            "competition_retrain": competition_score(forgotten, halves(self._unaware_margins)[0]),
        }

    def _rehearsed(self, method: Method, settings: Mapping[str, Any]) -> list[nn.Module]:
        """The shadow models, each after forgetting its half."""
        if method == "retrain":
            return self._unaware
        edited = []
        for number, model in enumerate(progress(self._shadows, "Forgetting")):
            half = self.forget.take(torch.from_numpy(self._inside[number]))
            edited.append(self._edit(model, half, self._seeds[0][number], method, settings))
        return edited

    def _edit(
        self,
        model: nn.Module,
        theirs: Examples,
        seed: int,
        method: Method,
        given: Mapping[str, Any],
    ) -> nn.Module:
        job = ExamplesJob(model, model, theirs, self.retain, self.training, seed, seed, self.build)
        return run(method, self.check(method, given), job)

    @cached_property
    def _inside(self) -> NDArray[np.bool_]:
        if len(self.forget_rows) < 2:
            raise ValueError("An audit divides the forget set in two. Forget two rows or more.")
        return memberships(
            self.shadows, len(self.forget_rows), 2, np.random.default_rng([self.seed, 1])
        )

    @cached_property
    def _seeds(self) -> Any:
        """Those of the shadow models, and those of the retrained ones."""
        rng = np.random.default_rng([self.seed, 2])
        return rng.integers(2**32, size=(2, self.shadows)).tolist()

    @cached_property
    def _shadows(self) -> list[nn.Module]:
        kept = torch.ones(len(self.retain.y), dtype=torch.bool)
        masks = [torch.cat([kept, torch.from_numpy(half)]) for half in self._inside]
        return self._train(self.retain.joined(self.forget), masks, self._seeds[0])

    @cached_property
    def _unaware(self) -> list[nn.Module]:
        kept = torch.ones(len(self.retain.y), dtype=torch.bool)
        return self._train(self.retain, [kept] * self.shadows, self._seeds[1])

    @cached_property
    def _unaware_margins(self) -> Floats:
        return _margins(self._unaware, self.forget)

    @cached_property
    def _before(self) -> Floats:
        return _margins(self._shadows, self.forget)

    def _train(self, data: Examples, masks: list[Tensor], seeds: list[int]) -> list[nn.Module]:
        if self.build is None:
            raise ValueError("An audit trains more models like yours. Give prepare architecture=.")
        subsets = [mask.nonzero()[:, 0] for mask in masks]
        return train_many(data, subsets, self.build, self.training, seeds, self.runner)

    @cached_property
    def _poisoned(self) -> tuple[Tensor, Examples, nn.Module]:
        """Standard noise, the forget set with it, and a model that learned from those."""
        x, y = self.forget
        noise = torch.from_numpy(np.random.default_rng([self.seed, 4]).normal(size=x.shape))
        poisoned = Examples(x + self._spread * noise.to(x), y)
        data = self.retain.joined(poisoned)
        return noise, poisoned, train(data, self.build, training=self.training, seed=self.seed)

    @cached_property
    def _spread(self) -> Tensor:
        return self.retain.x.std(dim=0, correction=0)

    def _slopes(self, model: nn.Module) -> Tensor | None:
        """The direction in which each example's margin rises fastest, in the noise's units.

        It is None if the model has no gradient.
        """
        slopes = []
        with evaluating(model), torch.enable_grad():
            for x, y in zip(self.forget.x.split(256), self.forget.y.split(256), strict=True):
                x = x.clone().requires_grad_(x.is_floating_point())
                total = margin(class_logits(model(x)), y).sum()
                if not (total.requires_grad and x.requires_grad):
                    return None
                slopes += torch.autograd.grad(total, x, materialize_grads=True)
        rows = (torch.cat(slopes) * self._spread).flatten(1).cpu().double()
        return nn.functional.normalize(rows, eps=1e-100) if rows.any() else None

    def _accuracies(self, model: nn.Module) -> dict[str, float]:
        parts = {"forget_acc": self.forget, "retain_acc": self.retain, "test_acc": self.test}
        return {name: percent_right(model, part) for name, part in parts.items()}

    @cached_property
    def _goal(self) -> dict[str, float]:
        return self._accuracies(self.retrained)


def _trace(slopes: Tensor | None, noise: Tensor) -> float:
    if slopes is None:
        return np.nan
    return float((slopes * noise.flatten(1)).sum() / len(slopes) ** 0.5)


def _margins(models: list[nn.Module], data: Examples) -> Floats:
    found = [margin(outputs_of(model, data.x).cpu().double(), data.y.cpu()) for model in models]
    return torch.stack(found).nan_to_num(posinf=1e4, neginf=-1e4).numpy()


def prepare(
    data: Any,
    forget: Any = 0.1,
    architecture: Builder | None = None,
    seed: int = 0,
    *,
    test: Any = None,
    training: Training = DEFAULT,
    shadows: int = 32,
    original: nn.Module | None = None,
    retrained: nn.Module | None = None,
    runner: Runner | None = None,
) -> Experiment:
    """Choose the examples to forget, and train a model with them and one without.

    Args:
        data: The examples, :ref:`in any of several forms <example-forms>`. They are not changed.
        forget: A share of the rows, to be drawn at random; their places, from 0; a mask; or for a
            pandas table, a part of its index.
        architecture: As in :func:`train`.
        seed: Decides each random draw.
        test: Examples to measure on. By default, a fifth of those that stay is held out.
        training: How to train.
        shadows: How many models an audit attacks, an even number. It retrains as many.
        original: A model that you have trained on all of ``data``. Give ``test`` with it.
        retrained: Likewise, without the forget set.
        runner: Where an audit trains models that cannot be trained together.
    """
    SEED.check("seed", seed)
    SHADOWS.check("shadows", shadows)
    if shadows % 2:
        raise ValueError(f"shadows must be even; got {shadows}.")
    given = [check_model(model) for model in (original, retrained) if model is not None]
    if given and test is None:
        raise ValueError("Your model has seen all of data. Give test=, examples that it has not.")
    if len(given) == 1 and architecture is None:
        raise ValueError("Give both models, or give architecture=, a function that builds yours.")
    named = {"data": data} if test is None else {"data": data, "test": test}
    (examples, *unseen), classes = as_sets(named, given[0] if given else None)
    rows = as_rows(forget, data, len(examples.y), seed)
    build = None if given and not architecture else checked_builder(architecture, examples)
    with seeded(seed):
        probe = build() if build else given[0]
        examples = suited(probe, examples)
        others = torch.randperm(len(examples.y))
    others = others[~torch.isin(others, rows)]
    held = 0 if unseen else math.ceil(len(others) / 5)
    if len(others) - held < 2:
        raise ValueError("The retain set is all but empty. Forget fewer rows, or delete the model.")
    theirs, ours = examples.take(rows), examples.take(others[held:].sort().values)
    test = suited(probe, unseen[0] if unseen else examples.take(others[:held]), "test")

    def trained(part: Examples) -> nn.Module:
        model = train(part, build, training=training, seed=seed)
        if classes:
            vars(model)["classes_"] = classes
        return model

    is_users = original is not None
    if original is None:
        original = trained(ours.joined(theirs))
    seconds = np.nan
    if retrained is None:
        start = time.perf_counter()
        retrained = trained(ours)
        seconds = time.perf_counter() - start
    parts = theirs, ours, test, rows, original, retrained, seconds
    return Experiment(*parts, build, training, shadows, seed, runner, is_users)


def sweep(
    data: Any,
    trials: Trials,
    *,
    seeds: Iterable[int] = range(3),
    runner: Runner | None = None,
    **options: Any,
) -> pd.DataFrame:
    """:func:`unlearnkit.experiments.sweep` of :func:`prepare`, to which ``options`` go."""
    ready = partial(prepare, data, **options)
    return experiments.sweep(ready, Experiment.checked(trials), seeds=seeds, runner=runner)


def memorisation(
    data: Any,
    architecture: Builder | None = None,
    *,
    training: Training = DEFAULT,
    models: int = 32,
    seed: int = 0,
) -> Tensor:
    """For each example, how much likelier it is to be classed rightly if it was trained on.

    This is Feldman's (2020) score, from 0 to 1 but for chance. Each of the ``models`` learns a
    random half of the data. ``scores.topk(100).indices`` are the rows of the most memorised.
    """
    SHADOWS.check("models", models)
    examples, rng = as_examples(data), np.random.default_rng(seed)
    build = checked_builder(architecture, examples)
    with seeded(seed):
        examples = suited(build(), examples)
    inside = torch.from_numpy(memberships(models, len(examples.y), 2, rng))
    halves, seeds = [half.nonzero()[:, 0] for half in inside], rng.integers(2**32, size=len(inside))
    trained = train_many(examples, halves, build, training, seeds.tolist())
    right = torch.stack(
        [outputs_of(m, examples.x).argmax(dim=1) == examples.y for m in trained]
    ).cpu()
    return ((right & inside).sum(dim=0) - (right & ~inside).sum(dim=0)) / (len(inside) / 2)
