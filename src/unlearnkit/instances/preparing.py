"""From a user's data to trained models: one experiment, a sweep, or each row's memorisation."""

import math
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from unlearnkit import experiments
from unlearnkit._core.checks import Range, Seed, validated
from unlearnkit.experiments.attacks import memberships
from unlearnkit.experiments.experiment import timed
from unlearnkit.experiments.jobs import Runner
from unlearnkit.experiments.trials import Trials
from unlearnkit.instances.examples import Examples
from unlearnkit.instances.experiment import BlackBox, Experiment, OwnTraining
from unlearnkit.instances.networks import suited
from unlearnkit.instances.reading import as_given, as_rows, as_sets
from unlearnkit.instances.scores import marks
from unlearnkit.instances.trainers import Loop, Train, check_new, train_many, trained
from unlearnkit.instances.training import DEFAULT, Builder, Training, checked_builder
from unlearnkit.methods.classifier import check_model
from unlearnkit.methods.copying import seeded

SHADOWS = Range(8, 1024, whole=True)


@validated
def prepare(
    data: Any,
    forget: Any = 0.1,
    architecture: Builder | None = None,
    seed: Seed = 0,
    *,
    train: Train | None = None,
    test: Any = None,
    training: Training = DEFAULT,
    shadows: int = 32,
    original: Any = None,
    retrained: Any = None,
    runner: Runner | None = None,
) -> Experiment:
    """Choose the examples to forget, and train a model with them and one without.

    Args:
        data: The examples, :ref:`in any of several forms <example-forms>`. They are not changed.
        forget: A share of the rows, to be drawn at random; their places, from 0; a mask; or for a
            pandas table, a part of its index.
        architecture: As in :func:`train`.
        seed: Decides each random draw.
        train: :ref:`Your own training <own-training>`, a function ``train(x, y, seed)`` that
            returns a new model. It makes each model, in place of ``architecture`` and our loop.
        test: Examples to measure on. By default, a fifth of those that stay is held out.
        training: How our loop trains, and so do the methods that edit a model.
        shadows: How many models an audit attacks, an even number. It retrains as many.
        original: A model that you have trained on all of ``data``. Give ``test`` with it.
        retrained: Likewise, without the forget set.
        runner: Where an audit trains models that cannot be trained together.
    """
    SHADOWS.check("shadows", shadows)
    if shadows % 2:
        raise ValueError(f"shadows must be even; got {shadows}.")
    given = [model for model in (original, retrained) if model is not None]
    if given and test is None:
        raise ValueError("Your model has seen all of data. Give test=, examples that it has not.")
    if len(given) == 1 and not (architecture or train):
        raise ValueError("Give both models, or give train= or architecture=, to make yours.")
    named = {"data": data} if test is None else {"data": data, "test": test}
    with seeded(seed):
        (examples, *unseen), classes, train = _read(named, train, architecture, training, given)
        others = torch.randperm(len(examples.y))
    rows = as_rows(forget, data, len(examples.y), seed)
    others = others[~torch.isin(others, rows)]
    held = 0 if unseen else math.ceil(len(others) / 5)
    if len(others) - held < 2:
        raise ValueError("The retain set is all but empty. Forget fewer rows, or delete the model.")
    theirs, ours = examples.take(rows), examples.take(others[held:].sort().values)
    test = unseen[0] if unseen else examples.take(others[:held])

    def made(part: Examples) -> Any:
        model = trained(train, part, seed)
        if classes:
            vars(model)["classes_"] = classes
        return model

    for model in given:
        marks(model, test, ours, theirs)  # which raises now, if its scores are of no use
    is_users = original is not None
    if original is None:
        original = made(ours.joined(theirs))
    seconds = np.nan
    if retrained is None:
        retrained, seconds = timed(made, ours)
        check_new([original, retrained])
    kind = Experiment
    if isinstance(train, Loop):
        training = train.training
    elif train:
        kind = OwnTraining if isinstance(original, nn.Module) else BlackBox
    parts = theirs, ours, test, rows, original, retrained, seconds
    return kind(*parts, train, training, shadows, seed, runner, is_users)


def _read(
    named: Mapping[str, Any], train: Any, architecture: Any, training: Training, given: Any = ()
) -> tuple[list[Examples], list[str] | None, Any]:
    """The sets as their training takes them, any words for the classes, and that training."""
    if train and architecture:
        raise ValueError("Give train= or architecture=, and not both: train builds its own model.")
    if isinstance(train, Loop):
        architecture, training = train.architecture, train.training
    elif train:
        return as_given(named), None, train
    given = [check_model(model) for model in given]
    sets, classes = as_sets(named, *given[:1])
    if given and not (architecture or train):
        return sets, classes, None
    build = checked_builder(architecture, sets[0])
    probe = build()
    sets = [suited(probe, each, name) for name, each in zip(named, sets, strict=True)]
    return sets, classes, Loop(build, training)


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
    train: Train | None = None,
    training: Training = DEFAULT,
    models: int = 32,
    seed: int = 0,
    runner: Runner | None = None,
) -> Tensor:
    """For each example, how much likelier it is to be classed rightly if it was trained on.

    This is Feldman's (2020) score, from 0 to 1 but for chance. Each of the ``models`` learns a
    random half of the data. ``scores.topk(100).indices`` are the rows of the most memorised.
    The other arguments are as in :func:`prepare`.
    """
    SHADOWS.check("models", models)
    with seeded(seed):
        (examples,), _, train = _read({"data": data}, train, architecture, training)
    rng = np.random.default_rng(seed)
    inside = memberships(models, len(examples.y), 2, rng)
    seeds = rng.integers(2**32, size=len(inside)).tolist()
    total = np.zeros(len(examples.y))
    for model, half in zip(train_many(train, examples, inside, seeds, runner), inside, strict=True):
        _, right = marks(model, examples, examples.take(half))
        total += np.where(half, 1, -1) * right
    return torch.tensor(total / (len(inside) / 2)).float()
