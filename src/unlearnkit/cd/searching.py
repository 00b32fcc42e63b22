"""A small random search for a diagnosis model's own settings (in place of appendix B.3.1's)."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import ParameterGrid

from unlearnkit._core.checks import Count, Seed, validated
from unlearnkit.cd.exam import Exam
from unlearnkit.cd.mia import parts
from unlearnkit.cd.models.training import (
    DEFAULTS,
    Architecture,
    Settings,
    best_epoch,
    learning_curve,
    settings_from,
)
from unlearnkit.experiments.calling import name_of
from unlearnkit.experiments.jobs import Rows, Runner

SPACE: dict[str, Sequence[Any]] = {
    "dimension": (16, 32, 64),
    "hidden": ((32,), (64, 32), (128, 64)),
    "dropout": (0.0, 0.25, 0.5),
    "learning_rate": (1e-3, 2e-3, 5e-3),
    "batch_size": (128, 256, 512),
}


@validated
def search(
    data: Exam,
    architecture: Architecture = "privacycd",
    seed: Seed = 0,
    *,
    trials: Count = 10,
    runner: Runner | None = None,
) -> tuple[Settings, pd.DataFrame]:
    """Try the default settings and some random others, and keep the lowest validation loss.

    Each trial learns from the training part of the protocol's split, and stops early on the
    validation part. The test part is not read. The widths are searched for PrivacyCD alone, since
    the other architectures have published ones.

    Returns:
        The best settings, and a table of the trials with the best first: ``settings`` as JSON,
        ``epochs`` and ``loss``.
    """
    usual = DEFAULTS.shape(architecture)
    usual.update(learning_rate=DEFAULTS.learning_rate, batch_size=DEFAULTS.batch_size)
    if architecture != "privacycd":
        usual.pop("hidden", None)
    others = [each for each in ParameterGrid({n: SPACE[n] for n in usual}) if each != usual]
    drawn = np.random.default_rng(seed).permutation(len(others))[: trials - 1]
    cells = [
        {"data": data, "architecture": architecture, "seed": seed}
        | {"settings": json.dumps(each, sort_keys=True)}
        for each in (usual, *(others[k] for k in drawn))
    ]
    table = (runner or Runner()).run(_trial, cells, f"{name_of(architecture)} on {data.name}")
    table = table.sort_values("loss", kind="stable", ignore_index=True)
    return settings_from(table["settings"][0]), table


def _trial(data: Exam, architecture: Architecture, seed: int, settings: str) -> Rows:
    part = parts(len(data), np.random.default_rng(seed))
    fit, check = data.select(part == "train"), data.select(part == "valid")
    curve = learning_curve(fit, check, architecture, seed, settings=settings_from(settings))
    return [{"settings": settings, "epochs": best_epoch(curve), "loss": curve["held_out"].min()}]
