"""Search a method's learning rate, and run jobs on every core. Shared by the CLUE benchmarks."""

import ast
import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import torch
from joblib import Parallel, delayed
from tqdm import tqdm

from unlearnkit import NotForgottenWarning, vision
from unlearnkit.experiments.calling import Method

STEPS = 6


def plain(
    data: vision.ImageData, label: int | str, sample: int, seed: int = 0
) -> vision.Experiment:
    """An experiment whose attack has no prior."""
    experiment = vision.prepare(data, label, sample=20, seed=seed)
    yardstick = vision.Yardstick(
        data, label, experiment.original, sample=sample, seed=seed, prior=0
    )
    return replace(experiment, yardstick=yardstick)


def bisect(
    experiment: vision.Experiment,
    method: Method,
    settings: dict[str, Any],
    low: float,
    high: float,
    steps: int = STEPS,
) -> list[dict[str, Any]]:
    """Halve the range of learning rates, on a log scale, and return each trial.

    Too low a rate leaves UA and MIA far from retraining's, and too high a rate RA and TA. So the
    search moves towards whichever pair is the further off.
    """
    trials = []
    for _ in range(steps):
        tried = settings | {"learning_rate": float(f"{math.sqrt(low * high):.2g}")}
        row = experiment.run(method, **tried)
        off = {
            name: abs(row[name] - experiment.reference[name]) for name in ("ua", "ra", "ta", "mia")
        }
        broken = row["outcome"] == "diverged" or "wrecked" in row["outcome"]
        if broken or off["ra"] + off["ta"] > off["ua"] + off["mia"]:
            high = tried["learning_rate"]
        else:
            low = tried["learning_rate"]
        trials.append({"method": method, "settings": tried} | row)
    return trials


def best(trials: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """The trial with the least Gap."""
    return min(trials, key=lambda trial: math.inf if math.isnan(trial["gap"]) else trial["gap"])


def spell(settings: dict[str, Any]) -> str:
    """Settings as they are typed in a call."""
    return ", ".join(f"{name}={value!r}" for name, value in settings.items())


def settings_of(spelled: str) -> dict[str, Any]:
    """The inverse of :func:`spell`."""
    pairs = (pair.split("=") for pair in spelled.split(", "))
    return {name: ast.literal_eval(value) for name, value in pairs}


def in_parallel(function: Callable[..., Any], jobs: list[tuple[Any, ...]]) -> list[Any]:
    """Call ``function`` on each job's arguments, with one thread for each core."""
    torch.set_num_threads(1)
    results = Parallel(-1, return_as="generator", batch_size=1, max_nbytes=None)(
        delayed(_quietly)(function, *job) for job in jobs
    )
    return list(tqdm(results, total=len(jobs), unit="job"))


def _quietly(function: Callable[..., Any], *arguments: Any) -> Any:
    with warnings.catch_warnings(action="ignore", category=NotForgottenWarning):  # UA says it
        return function(*arguments)
