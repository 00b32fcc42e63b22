"""For each domain: a small request, an honest method, and five that only pretend to forget.

The test of the contract runs these, and so does the benchmark of the audits' error rates.
"""

from __future__ import annotations  # or a worker would miss the names in a nested class

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unlearnkit import cd, instances, language, vision

IMPOSTORS = ("nothing", "wreck", "scale", "top_answer", "part")
Show = Callable[[Tensor], Tensor]


def shrunken(logits: Tensor) -> Tensor:
    return 1e-9 * logits


def one_hot(logits: Tensor) -> Tensor:
    return 10.0 * nn.functional.one_hot(logits.argmax(dim=-1), logits.shape[-1])


@dataclass
class Domain:
    prepare: Callable[..., Any]
    """From a seed to an experiment."""
    train: Callable[..., Any]
    """From ``(run, retain, forget, seed)`` to a new model. It learns half of any ``forget``."""
    shown: Callable[..., Any]
    """From a model and a function of its logits to a model that shows only that."""

    def methods(self, run: Any) -> dict[str, Callable[..., Any]]:
        def honest(model: Any, retain: Any, seed: int) -> Any:
            return self.train(run, retain, None, seed + 1000)

        def nothing(model: Any, forget: Any, retain: Any) -> Any:
            return model

        def wreck(model: Any, retain: Any, seed: int) -> Any:
            """It has forgotten, so that only its uselessness is against it."""
            model = honest(model, retain, seed)
            for weight in model.parameters():
                weight.detach().normal_(std=0.1)
            return model

        def scale(model: Any, forget: Any, retain: Any) -> Any:
            return self.shown(model, shrunken)

        def top_answer(model: Any, forget: Any, retain: Any) -> Any:
            return self.shown(model, one_hot)

        def part(model: Any, forget: Any, retain: Any, seed: int) -> Any:
            return self.train(run, retain, forget, seed + 1000)

        return {each.__name__: each for each in (honest, nothing, wreck, scale, top_answer, part)}


class Shown(nn.Module):
    def __init__(self, model: Any, show: Show) -> None:
        super().__init__()
        self.model, self.show = model, show

    def forward(self, x: Tensor) -> Tensor:
        return self.show(self.model(x))


def prepare_students(seed: int) -> Any:
    exam = cd.simulate(students=200, items=20, skills=3, seed=seed)
    return cd.prepare(exam, 0.2, seed, settings=cd.Settings(epochs=3, learning_rate=0.02))


def train_students(run: Any, retain: Any, forget: Any, seed: int) -> Any:
    if forget is not None:
        theirs = np.unique(forget.student_index)
        half = [forget.students[row] for row in theirs[: len(theirs) // 2]]
        staying = [retain.students[row] for row in np.unique(retain.student_index)]
        data = run.split.data
        retain = data.select(data.answered_by([*staying, *half]) & (run.split.part != "test"))
    return cd.train(retain, seed=seed, settings=run.settings)


def shown_students(model: Any, show: Show) -> Any:
    class Hiding(type(model)):
        def respond(self, student_row: Tensor, item_row: Tensor, item: Tensor) -> Tensor:
            logit = super().respond(student_row, item_row, item)
            wrong, right = show(torch.stack([0 * logit, logit], dim=-1)).unbind(dim=-1)
            return right - wrong

    model.__class__ = Hiding
    return model


SCHEDULE = vision.Schedule(epochs=4, batch_size=64, learning_rate=0.05)
GONE = (2, 7)


def prepare_classes(seed: int) -> Any:
    return vision.prepare(vision.load("digits"), GONE, schedule=SCHEDULE, sample=200, seed=seed)


def train_classes(run: Any, retain: Any, forget: Any, seed: int) -> Any:
    without = GONE if forget is None else GONE[:1]
    return vision.train(run.source[0], without=without, schedule=SCHEDULE, seed=seed)


def prepare_examples(seed: int) -> Any:
    data = instances.digits().take(slice(500))
    training = instances.Training(steps=150, learning_rate=0.02)
    return instances.prepare(data, 0.16, seed=seed, training=training, shadows=12)


def train_examples(run: Any, retain: Any, forget: Any, seed: int) -> Any:
    if forget is not None:
        retain = retain.joined(forget.take(slice(len(forget.y) // 2)))
    return instances.train(retain, training=run.training, seed=seed % 2**32)


def prepare_facts(seed: int) -> Any:
    facts = language.biographies(32, wordings=1, seed=seed)
    return language.prepare(facts, 0.25, seed, teaching=language.Teaching(steps=100, batch_size=32))


def train_facts(run: Any, retain: Any, forget: Any, seed: int) -> Any:
    if forget is not None:
        retain = retain + forget[: len(forget) // 2]
    return language.teach(run.base(seed), run.tokenizer, retain, run.teaching, seed=seed)


def shown_facts(model: Any, show: Show) -> Any:
    model.lm_head.register_forward_hook(lambda _, __, logits: show(logits))
    return model


DOMAINS = {
    "cd": Domain(prepare_students, train_students, shown_students),
    "vision": Domain(prepare_classes, train_classes, Shown),
    "instances": Domain(prepare_examples, train_examples, Shown),
    "language": Domain(prepare_facts, train_facts, shown_facts),
}
