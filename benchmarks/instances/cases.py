"""The pictures and the networks on which single examples are forgotten. Tuning has its own."""

from dataclasses import replace
from functools import cache

import torch
from torch import nn

from unlearnkit import instances, vision
from unlearnkit.chapter.results import stored
from unlearnkit.instances import Examples, Training
from unlearnkit.instances.training import fit
from unlearnkit.methods.afresh import redraw

TESTED = 3000


def small_network() -> nn.Module:
    """Three convolutions, each of which halves the picture, and a last layer."""
    layers: list[nn.Module] = []
    for inputs, outputs in ((3, 16), (16, 32), (32, 48)):
        layers += [
            nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
        ]
    network = nn.Sequential(*layers, nn.Flatten(), nn.Linear(48 * 16, 10))
    return network.to(memory_format=torch.channels_last)


ARCHITECTURES = {"network": small_network, "features": None}


def _half(case: str, split: vision.Split, size: int, tuning: bool) -> Examples:
    split = split.sample(2 * size)
    split = split[size:] if tuning else split[:size]
    return (
        Examples(*vision.as_table(split))
        if case == "features"
        else Examples(split.images, split.labels)
    )


@cache
def data_of(case: str, tuning: bool = False) -> Examples:
    return _half(case, vision.load("cifar10").train, 4000 if case == "features" else 6000, tuning)


@cache
def unseen_of(case: str, tuning: bool = False) -> Examples:
    return _half(case, vision.load("cifar10").test, TESTED, tuning)


@cache
def tuned_training() -> Training:
    """That of the network on the pixels."""
    row = stored("instances-retraining").query("case == 'network' and budget == 1").iloc[0]
    return Training(
        steps=int(row.steps), learning_rate=row.learning_rate, weight_decay=row.weight_decay
    )


def prepared(case: str, seed: int, shadows: int) -> instances.Experiment:
    """Seeds from 100 on are for tuning. On the features, the training is the library's default."""
    if case == "features":
        return instances.prepare(data_of(case, seed >= 100), seed=seed, shadows=shadows)
    options = {
        "test": unseen_of(case, seed >= 100),
        "training": tuned_training(),
        "shadows": shadows,
    }
    return instances.prepare(data_of(case, seed >= 100), 0.1, small_network, seed, **options)


def keep_early(
    model: nn.Module, retain: Examples, seed: int, learning_rate: float, budget: float
) -> nn.Module:
    """Keep the first convolution, which has the fewest weights, and draw the rest afresh."""
    redraw(model[3:])
    how = replace(tuned_training(), learning_rate=learning_rate)
    fit(model, retain, how, how.steps_for(0, budget), seed)
    return model
