"""The data and the networks on which single examples are forgotten, and our own ideas for that."""

from dataclasses import replace
from functools import cache
from typing import Any

import torch
from sklearn.datasets import load_breast_cancer
from torch import Tensor, nn

from unlearnkit import instances, vision
from unlearnkit.instances import Examples, Training
from unlearnkit.instances.training import fit
from unlearnkit.methods.afresh import redraw
from unlearnkit.methods.classifier import divergence, sample_losses
from unlearnkit.methods.copying import copy_of

BRIEF = Training(steps=1200, learning_rate=0.006)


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


def table_network() -> nn.Module:
    return nn.Sequential(
        *(nn.BatchNorm1d(30), nn.Linear(30, 128), nn.GELU(), nn.Dropout(0.1)),
        *(nn.Linear(128, 128), nn.GELU(), nn.Linear(128, 2)),
    )


@cache
def data_of(case: str, tuning: bool = False) -> tuple[Tensor, Tensor]:
    """Tuning has pictures of its own."""
    if case == "table":
        return load_breast_cancer(return_X_y=True)
    size = 4000 if case == "features" else 6000
    split = vision.load("cifar10").train.sample(2 * size)
    split = split[size:] if tuning else split[:size]
    return vision.as_table(split) if case == "features" else (split.images, split.labels)


def prepared(case: str, seed: int, shadows: int, **options: Any) -> instances.Experiment:
    """Seeds from 100 on are for tuning."""
    options |= {
        "features": {},
        "network": {"architecture": small_network, "training": BRIEF},
        "table": {"architecture": table_network, "forget": 0.3},
    }[case]
    return instances.prepare(data_of(case, seed >= 100), seed=seed, shadows=shadows, **options)


def _repaired(model: nn.Module, retain: Examples, learning_rate: float, seed: int) -> nn.Module:
    fit(model, retain, replace(BRIEF, learning_rate=learning_rate), 300, seed)
    return model


def distil(
    model: nn.Module, _: Examples, retain: Examples, seed: int, learning_rate: float, weight: float
) -> nn.Module:
    """A new network learns the retained labels, and the original's answers for those examples."""
    answers, how = vision.predict(model, retain.x), replace(BRIEF, learning_rate=learning_rate)
    redraw(model.train())
    batches = how.batches(len(retain.y), seed)

    def loss() -> Tensor:
        rows = next(batches)
        z = model(retain.x[rows])
        return torch.lerp(
            sample_losses(z, retain.y[rows]), divergence(z, answers[rows]), weight
        ).mean()

    how.descend(list(model.parameters()), loss, 260)  # the teacher's pass costs about 40 steps
    return model


def keep_early(
    model: nn.Module, _: Examples, retain: Examples, seed: int, learning_rate: float
) -> nn.Module:
    """Keep the first convolution, which has the fewest weights, and draw the rest afresh."""
    redraw(model[3:])
    return _repaired(model, retain, learning_rate, seed)


def low_rank(
    model: nn.Module, _: Examples, retain: Examples, seed: int, learning_rate: float, share: float
) -> nn.Module:
    """Keep each convolution's strongest directions, and add those to a fresh network."""
    old = copy_of(model)
    redraw(model)
    for layer, before in zip(model, old, strict=True):
        if isinstance(layer, nn.Conv2d):
            u, s, v = torch.linalg.svd(before.weight.detach().flatten(1), full_matrices=False)
            rank = max(1, round(share * len(s)))
            layer.weight.data += (u[:, :rank] * s[:rank] @ v[:rank]).view(layer.weight.shape)
    return _repaired(model, retain, learning_rate, seed)


IDEAS = {each.__name__: each for each in (distil, keep_early, low_rank)}
