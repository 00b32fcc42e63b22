"""Training as a function ``train(x, y, seed)``: the user's own, or our loop."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.dummy import DummyClassifier

from unlearnkit.experiments.calling import Offers, call
from unlearnkit.experiments.jobs import Runner
from unlearnkit.instances import training as ours
from unlearnkit.instances.examples import Examples
from unlearnkit.instances.scores import classifier
from unlearnkit.methods.copying import seeded

Train = Callable[..., Any]


@dataclass(frozen=True)
class Loop:
    """:func:`train` as a function of ``(x, y, seed)``, which goes wherever ``train=`` does."""

    architecture: ours.Builder | None = None
    training: ours.Training = ours.DEFAULT

    def __call__(self, x: Any, y: Any, seed: int) -> Any:
        return trained(self, Examples(x, y), seed)


def trained(train: Train | None, data: Examples, seed: int) -> Any:
    """A new model of these examples. They may lack some classes, or all but one."""
    if isinstance(train, Loop):  # which draws an augmentation anew for each step
        return ours.train(data, train.architecture, training=train.training, seed=seed)
    if not callable(train):
        raise TypeError("train must be a function of (x, y, seed) that returns a new model.")
    classes = data.classes
    if len(classes) == 1:
        return DummyClassifier().fit(data.labels, data.labels)

    def fit(x: Any, y: Any) -> Any:
        offers: Offers = {
            "x": lambda: deepcopy(x),  # since it may change them
            "y": lambda: deepcopy(y),
            "seed": lambda: seed % 2**31,  # some learners take no larger one
        }
        with seeded(seed):
            return call(train, offers, {})

    numbers = list(range(len(classes)))
    try:
        return fit(*data)
    except ValueError:  # XGBoost, for one, wants the labels 0, 1, 2 and so on, with no gap
        if classes == numbers:
            raise
        numbered = Examples(data.x, np.searchsorted(classes, data.labels))
        return replace(classifier(fit(*numbered), numbered, numbers), classes_=classes)


def train_many(
    train: Any,
    data: Examples,
    subsets: Any,
    seeds: Sequence[int],
    runner: Runner | None = None,
) -> list[Any]:
    """A model for each subset of the rows. Our loop trains them together, where that is quicker."""
    subsets = [torch.arange(len(data.y))[rows] for rows in subsets]  # from places or from masks
    if isinstance(train, Loop) and train.architecture:
        how = replace(train.training, steps=train.training.steps_for(len(subsets[0])))
        if models := ours.together(data, subsets, train.architecture, how, seeds):
            return models
        train = replace(train, training=how)
    calls = [{"rows": rows, "seed": seed} for rows, seed in zip(subsets, seeds, strict=True)]
    models = (runner or Runner(cache=False)).each(partial(_on, train, data), calls, "Training")
    check_new(models)
    return models


def _on(train: Train, data: Examples, rows: Any, seed: int) -> Any:
    return trained(train, data.take(rows), seed)


def check_new(models: Sequence[Any]) -> None:
    """Raise if a training function has fitted one model again and again."""
    if len(set(map(id, models))) < len(models):
        raise ValueError(
            "train returned the same model twice, so one training has overwritten another. Build "
            "the model inside the function."
        )
