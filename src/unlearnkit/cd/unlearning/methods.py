"""Our methods for students. Each is a function of ``(model, data, students)``, as yours is.

The defaults are the best for Math2 at 5%, as found by benchmarks/students/tune_hif.py.
"""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unlearnkit._core.checks import COUNT, FRACTION, POSITIVE, Range, check_choice
from unlearnkit._core.progress import progress
from unlearnkit.cd.data.exam import Exam, Ids
from unlearnkit.cd.models.diagnosis import (
    DiagnosisModel,
    Model,
    after_step,
    answer_loss,
    in_batches,
)
from unlearnkit.cd.unlearning.erasure import NOISE, erase
from unlearnkit.cd.unlearning.importances import Importance, importance
from unlearnkit.cd.unlearning.retraining import retrain
from unlearnkit.methods._support.copying import copy_of, evaluating
from unlearnkit.methods.hessian import hessian_diagonal
from unlearnkit.methods.hif import ALPHA, BETA, STRENGTH, hif
from unlearnkit.methods.ssd import batch_importance, ssd
from unlearnkit.methods.trials import Method, check_call, offer

Measure = Callable[..., Importance]
""":meth:`Request.importance`, which a method gets if it has the parameter ``importance_of``."""


def _hif(model: Model, *_: Any, importance_of: Measure, **settings: float) -> Model:
    return hif(model, importance_of("forget"), importance_of("retain"), **settings)


def _hessian(
    model: Model,
    *_: Any,
    importance_of: Measure,
    alpha: float,
    strength: float,
    seed: int,
    **sample: int,
) -> Model:
    how = hessian_importance, sample["probes"], sample["batches"], sample["batch_size"], seed
    forget, retain = (importance_of(part, *how) for part in ("forget", "retain"))
    return hif(model, forget, retain, alpha=alpha, strength=strength, beta=0)


def _ssd(
    model: Model, *_: Any, importance_of: Measure, batch_size: int, seed: int, **settings: float
) -> Model:
    part, whole = (importance_of(p, ssd_importance, batch_size, seed) for p in ("forget", "all"))
    with warnings.catch_warnings(action="ignore"):  # its rule of thumb is for classifiers
        return ssd(model, part, whole, **settings)


def _gradasc(model: Model, data: Exam, students: Ids, *, seed: int, **settings: Any) -> Model:
    return gradient_ascent(model, data.select(data.answered_by(students)), seed=seed, **settings)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "fim": _hif,
    "hif": _hif,
    "hessian": _hessian,
    "gradasc": _gradasc,
    "ssd": _ssd,
    "erase": erase,
    "retrain": retrain,
}
SETTINGS: dict[str, dict[str, Any]] = {
    "fim": {"alpha": ALPHA, "strength": STRENGTH, "beta": 0},
    "hif": {"alpha": ALPHA, "strength": STRENGTH, "beta": BETA},
    "hessian": {"alpha": 5.0, "strength": 0.8, "probes": 20, "batches": 2, "batch_size": 256},
    "gradasc": {"learning_rate": 1e-4, "steps": 5, "batch_size": 256},
    "ssd": {"alpha": 10.0, "dampening": 1.0, "batch_size": 256},
    "erase": {"noise": NOISE},
}
METHODS = tuple(SETTINGS)
_RANGES = dict.fromkeys(("alpha", "learning_rate"), POSITIVE) | {"noise": Range(0, 10)}
_RANGES |= {"strength": FRACTION, "beta": FRACTION, "dampening": Range(0)}


def resolve(method: Method, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Check a method's settings. Of ours, fill in those that are missing or None."""
    if callable(method):
        check_call(method, "model, data, students", [*settings, *offer(method, importance_of=0)])
        return dict(settings)
    check_choice("method", method, (*METHODS, "retrain", "sisa"))
    given = {name: value for name, value in settings.items() if value is not None}
    if method == "retrain":
        if stray := given.keys() - {"settings"}:
            raise ValueError(
                f"Retraining, the default, has no setting {min(stray)}. Name the method that has "
                'it, as in method="erase" for noise.'
            )
        return given
    for name, value in given.items():
        check_choice(f"setting of {method}", name, SETTINGS.get(method, {}))
        _RANGES.get(name, COUNT).check(name, value)
    if method == "fim" and given.get("beta"):
        raise ValueError(f'"fim" has beta=0. For beta={given["beta"]}, use method="hif".')
    return SETTINGS.get(method, {}) | given


def gradient_ascent(
    model: Model, answers: Exam, *, learning_rate: float, steps: int, batch_size: int, seed: int
) -> Model:
    """Raise the loss of the answers with Adam, in ``steps`` passes through them."""
    unlearned = copy_of(model)
    optimiser = torch.optim.Adam(unlearned.parameters(), learning_rate, maximize=True, fused=True)
    with evaluating(unlearned), torch.enable_grad():
        for step in progress(range(steps), "gradient ascent"):
            for student, item, correct in _shuffled(model, answers, batch_size, [seed, step]):
                optimiser.zero_grad()
                answer_loss(unlearned(student, item), correct).mean().backward()
                optimiser.step()
                after_step(unlearned)
    if not all(parameter.isfinite().all() for parameter in unlearned.parameters()):
        raise ValueError("Gradient ascent diverged. Lower learning_rate.")
    unlearned.zero_grad()  # the last gradient describes the forgotten students
    return unlearned


def hessian_importance(
    model: DiagnosisModel, answers: Exam, probes: int, batches: int, batch_size: int, seed: int
) -> Importance:
    """The size of the Hessian's diagonal, estimated on a few random batches of the answers."""
    sample = _shuffled(model, answers, batch_size, [seed])[:batches]
    diagonal = hessian_diagonal(model, sample, answer_loss, probes=probes, seed=seed)
    return {name: values.abs() for name, values in diagonal.items()}


def ssd_importance(model: DiagnosisModel, answers: Exam, batch_size: int, seed: int) -> Importance:
    """SSD's importance, in random batches. For batches of one it is the Fisher diagonal."""
    if batch_size == 1:
        return importance(model, answers)
    batches = progress(_shuffled(model, answers, batch_size, [seed]), "importance")
    return batch_importance(model, batches, answer_loss)


def _shuffled(
    model: DiagnosisModel, answers: Exam, size: int, seed: list[int]
) -> list[tuple[Tensor, ...]]:
    order = np.random.default_rng(seed).permutation(len(answers))
    return in_batches(model.tensors(answers.select(order)), size)
