"""Forget examples by each method, and attack the results beside retraining."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from unlearnkit import experiments
from unlearnkit._core.progress import progress
from unlearnkit.experiments.attacks import (
    Beliefs,
    Flags,
    Floats,
    alike,
    competition_score,
    likelihood_ratio,
    memberships,
)
from unlearnkit.experiments.calibrated import calibrated
from unlearnkit.experiments.calling import Method
from unlearnkit.experiments.experiment import Row, timed
from unlearnkit.experiments.jobs import Runner
from unlearnkit.experiments.trials import filled
from unlearnkit.experiments.verdicts import Evidence, Figures
from unlearnkit.instances.examples import Examples
from unlearnkit.instances.methods import FUNCTIONS, METHODS, OFFERED, ExamplesJob, run
from unlearnkit.instances.scores import marks, percent_right
from unlearnkit.instances.trainers import Loop, Train, train_many, trained
from unlearnkit.instances.training import Training
from unlearnkit.methods.classifier import class_logits, like
from unlearnkit.methods.copying import evaluating
from unlearnkit.methods.margins import margin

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
      the forget set in one more training. It is a standard normal number if nothing is left. It
      needs a torch model with a gradient, and tensors whose labels are numbered from 0.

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
    original: Any
    retrained: Any
    retraining_seconds: float
    train: Train | None
    training: Training
    shadows: int
    seed: int
    runner: Runner | None
    is_users: bool
    """Whether the original was given, and not trained here."""

    METHODS: ClassVar[Sequence[str]] = METHODS
    CONTROLS: ClassVar[Sequence[str]] = ("scratch",)
    COLUMNS = ("forget_acc", "retain_acc", "test_acc", "gap", "seconds")
    ATTACKS = ("population", "u_lira", "found", "competition", "poisons", "lift", "one_row")
    SIDES: ClassVar = {"found": 1, "competition": -1, "lift": 1, "one_row": 1}
    CEILINGS: ClassVar = {"population": 1, "u_lira": 1}
    UTILITY: ClassVar = {"test_acc": 2.0}

    @classmethod
    def check(cls, method: Method, settings: Mapping[str, Any]) -> dict[str, Any]:
        return filled(method, settings, FUNCTIONS, OFFERED)

    def apply(self, method: Method, **settings: Any) -> tuple[Any, float]:
        return timed(self._edit, self.original, self.forget, self.seed, method, settings)

    def evaluate(self, model: Any) -> Row:
        scores = self._accuracies(model)
        gap = np.mean([abs(scores[name] - self._goal[name]) for name in scores])
        certificate = zip(("epsilon", "delta"), getattr(model, "certificate", ()), strict=False)
        return scores | {"gap": float(gap)} | dict(certificate)

    def margins(self, method: Method, **settings: Any) -> tuple[Floats, Flags]:
        """Models × forget examples: the margins after a method, and whether each had been learned.

        An example's margin is its own class's logit, less the largest of the others.
        """
        return self._margins(self._rehearsed(method, settings), self.forget), self._inside

    def attack(self, method: Method, **settings: Any) -> Figures:
        return self.evidence(method, **settings).figures

    def references(self) -> list[Figures]:
        return list(self._evidence_of("retrain").references)

    def evidence(self, method: Method, **settings: Any) -> Evidence:
        model = self.retrained if method == "retrain" else self.apply(method, **settings)[0]
        models = self._rehearsed(method, settings)
        margins = self._margins(models, self.forget)
        figures = self._membership(margins, self._inside)
        untouched = self._membership(alike(self._before, margins), self._inside)
        figures["poisons"] = self._poisons(method, settings)
        untouched["poisons"] = self._poisons_before

        # If the method gives each shadow the same model, then those say nothing of this one.
        if self.is_users or (margins == margins[0]).all():
            untouched, models = dict.fromkeys(untouched, np.nan), [model]
        both = self.forget.joined(self.test)
        own, before, *theirs = self._margins([model, self.original, *self._unaware], both)
        member = np.arange(len(own)) < len(self.forget.y)
        found = calibrated(own, before, np.array(theirs), member, both.labels, self.retain.labels)
        figures |= found.figures
        figures["test_acc"] = float(np.mean(self._tested(models)))

        unaware = alike(self._unaware_margins, margins)
        references = [
            self._membership(unaware, inside) | row | other
            for (inside, row), other in zip(self._draws, cycle(found.references))
        ]
        return self._evidence(figures, untouched | found.untouched, references, **found.errors)

    @cached_property
    def _draws(self) -> list[tuple[Flags, Figures]]:
        """Retrained models saw no half and no noise, so each draw of those gives a reference."""
        rng, draws = np.random.default_rng([self.seed, 3]), []
        slopes = self._retrained_slopes
        for _, tested in zip(range(REFERENCES), cycle(self._tested(self._unaware))):
            inside = memberships(self.shadows, len(self.forget_rows), 2, rng)
            draws.append((inside, {"poisons": _trace(slopes, rng), "test_acc": tested}))
        return draws

    @cached_property
    def _retrained_slopes(self) -> Tensor | None:
        return self._slopes(self.retrained)

    @cached_property
    def _poisons_before(self) -> float:
        return self._poisons("original", {})

    def _poisons(self, method: Method, settings: Mapping[str, Any]) -> float:
        slopes = self._retrained_slopes
        if slopes is not None and method != "retrain":
            poisoned, model = self._poisoned
            slopes = self._slopes(self._edit(model, poisoned, self.seed, method, settings))
        return _trace(slopes, np.random.default_rng([self.seed, 4]))

    def chance(self, check: str, usual: float) -> float | None:
        if check == "found":  # a count of rare events, which may be 0 in each reference
            return float(np.sqrt(2 * 0.01 / self._inside.sum()))
        if check == "population":  # that of an AUC of independent cases
            return float((3 * self._inside.size) ** -0.5)
        return 0.0 if check == "test_acc" else None

    def _membership(self, margins: Floats, inside: Flags) -> Figures:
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

    def _rehearsed(self, method: Method, settings: Mapping[str, Any]) -> list[Any]:
        """The shadow models, each after forgetting its half."""
        if method == "retrain":
            return self._unaware
        edited = []
        for number, model in enumerate(progress(self._shadows, "Forgetting")):
            half = self.forget.take(self._inside[number])
            edited.append(self._edit(model, half, self._seeds[0][number], method, settings))
        return edited

    def _edit(
        self, model: Any, theirs: Examples, seed: int, method: Method, given: Mapping[str, Any]
    ) -> Any:
        job = ExamplesJob(model, model, theirs, self.retain, self.training, seed, seed, self.train)
        if isinstance(self.train, Loop):
            job = replace(job, train=None, base=self.train.architecture)
        return run(method, self.check(method, given), job)

    @cached_property
    def _inside(self) -> Flags:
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
    def _shadows(self) -> list[Any]:
        return self._trained(self._inside, self._seeds[0])

    @cached_property
    def _unaware(self) -> list[Any]:
        return self._trained(np.zeros_like(self._inside), self._seeds[1])

    @cached_property
    def _unaware_margins(self) -> Floats:
        return self._margins(self._unaware, self.forget)

    @cached_property
    def _before(self) -> Floats:
        return self._margins(self._shadows, self.forget)

    def _trained(self, inside: Flags, seeds: list[int]) -> list[Any]:
        """A model for each choice of forget examples. Each learns all the retained ones too."""
        if self.train is None:
            raise ValueError(
                "An audit trains more models like yours. Give prepare train= or architecture=."
            )
        masks = np.pad(inside, [(0, 0), (len(self.retain.y), 0)], constant_values=True)
        return train_many(self.train, self.retain.joined(self.forget), masks, seeds, self.runner)

    def _margins(self, models: list[Any], data: Examples) -> Floats:
        return np.array([marks(model, data, self.retain, self.forget)[0] for model in models])

    def _tested(self, models: list[Any]) -> list[float]:
        return [percent_right(model, self.test, self.retain, self.forget) for model in models]

    @cached_property
    def _poisoned(self) -> tuple[Examples, Any]:
        """The forget set with noise, and a model that learned from that."""
        x, y = self.forget
        noise = torch.from_numpy(np.random.default_rng([self.seed, 4]).normal(size=x.shape))
        poisoned = Examples(x + self._spread * noise.to(x), y)
        return poisoned, trained(self.train, self.retain.joined(poisoned), self.seed)

    @cached_property
    def _spread(self) -> Any:
        return self.retain.x.std(dim=0, correction=0)

    def _slopes(self, model: Any) -> Tensor | None:
        """The direction in which each example's margin rises fastest, in the noise's units.

        It is None if the model has no gradient, the labels do not number its outputs, or the inputs
        take no noise, as tokens do not.
        """
        are_tensors = all(map(torch.is_tensor, self.forget)) and self.forget.x.is_floating_point()
        if not (are_tensors and isinstance(model, nn.Module)):
            return None
        slopes, labels = [], torch.tensor(self.forget.labels).long()
        classes = self.forget.classes + self.retain.classes
        with evaluating(model), torch.enable_grad():
            for x, y in zip(self.forget.x.split(256), labels.split(256), strict=True):
                x = x.clone().requires_grad_()
                logits = class_logits(model(like(model, x)))
                if not logits.requires_grad or not set(classes) <= set(range(logits.shape[1])):
                    return None
                total = margin(logits, y.to(logits.device)).sum()
                slopes += torch.autograd.grad(total, x, materialize_grads=True)
        rows = (torch.cat(slopes) * self._spread).flatten(1).cpu().double()
        return nn.functional.normalize(rows, eps=1e-100) if rows.any() else None

    def _accuracies(self, model: Any) -> dict[str, float]:
        parts = {"forget_acc": self.forget, "retain_acc": self.retain, "test_acc": self.test}
        sets = self.retain, self.forget
        return {name: percent_right(model, part, *sets) for name, part in parts.items()}

    @cached_property
    def _goal(self) -> dict[str, float]:
        return self._accuracies(self.retrained)


class OwnTraining(Experiment):
    """With a user's training, which cannot be cut short to make the usual control."""

    CONTROLS = ()


class BlackBox(OwnTraining):
    """With models that are not torch's, which none of our edits can touch."""

    METHODS = ("retrain",)


def _trace(slopes: Tensor | None, rng: np.random.Generator) -> float:
    """How far the slopes point along a draw of the noise."""
    if slopes is None:
        return np.nan
    return float((slopes.numpy() * rng.normal(size=slopes.shape)).sum() / len(slopes) ** 0.5)
