"""Our methods for students. Each gets what its parameters name, as yours does.

The defaults are the best for Math2 at 5%, as found by benchmarks/students/tune_hif.py.
"""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unlearnkit._core.checks import COUNT, FRACTION, POSITIVE, Range, check_choice
from unlearnkit._core.checksums import checksum
from unlearnkit._core.progress import progress
from unlearnkit.cd.erasure import NOISE, erase
from unlearnkit.cd.exam import Exam, Ids, answer_checksums, answer_counts, check_as_learned, look_up
from unlearnkit.cd.models.bank import remaining
from unlearnkit.cd.models.diagnoser import leavers_of
from unlearnkit.cd.models.diagnosis import (
    DiagnosisModel,
    Model,
    Origin,
    after_step,
    answer_loss,
    in_batches,
)
from unlearnkit.cd.models.storage import architecture_of
from unlearnkit.cd.models.training import ARCHITECTURES, Settings, train
from unlearnkit.experiments.calling import Method, asked_for
from unlearnkit.methods.copying import copy_of, evaluating
from unlearnkit.methods.fisher import fisher_diagonal
from unlearnkit.methods.hessian import hessian_diagonal
from unlearnkit.methods.hif import ALPHA, BETA, STRENGTH, hif
from unlearnkit.methods.ssd import batch_importance, ssd

Importance = dict[str, Tensor]

BATCH = 8192  # answers differentiated at a time
Measure = Callable[..., Importance]
""":meth:`Request.importance`, which a method gets if it has the parameter ``importance_of``."""


def importance(model: DiagnosisModel, data: Exam) -> Importance:
    """Compute each parameter's importance to the answers in ``data`` (eq. 1)."""
    batches = progress(in_batches(model.tensors(data), BATCH), "importance", delay=5)
    ours = type(model).__module__.startswith("unlearnkit.")  # another's layers must be checked
    return fisher_diagonal(model, batches, answer_loss, batch_first=ours)


class ImportanceCache:
    """The importance of a model's whole training set, to pass to :func:`forget` as ``cache``.

    Importance is a mean over answers, so the retain set's is the whole set's less the forget
    set's. A request then reads the forgotten students' answers and no others.

    The cache is personal data. It has a row for each student, which shows that they took part and
    how much their answers surprised the model, and a checksum from which a short list of answers
    can be worked out. It is never written to disk. Drop it with the model that it was made for.

    It goes stale when any weight changes, so the result of one request needs a new cache for the
    next. That is detected, and so is a change to the answers of those being forgotten. A change to
    anyone else's answers is not, since they are not read.
    """

    def __init__(self, model: DiagnosisModel, data: Exam) -> None:
        self.importance, self.answers = importance(model, data), len(data)
        self._weights, self._checksums = _weights_checksum(model), answer_checksums(data)

    def check(self, model: DiagnosisModel, theirs: Exam, students: list[str]) -> None:
        """Raise unless the cache was made from this model, and these students' same answers."""
        if _weights_checksum(model) != self._weights:
            raise ValueError(
                "The cache is stale: it was made for a model with other weights. Each edit changes "
                "every importance, so make a new ImportanceCache from this model and its data."
            )
        given = theirs.checksums()
        for row in look_up(students, theirs.students):
            if given[row] != self._checksums.get(theirs.students[row], 0):
                raise ValueError(
                    f"The answers of student {theirs.students[row]!r} are not those that the cache "
                    "was made from. Pass all of their training answers, or make a new cache."
                )

    def without(self, part: Importance, answers: int) -> Importance:
        """The importance of what remains, given that of some of the answers and their number."""
        share = answers / self.answers
        return {
            name: whole.sub(part[name], alpha=share).clamp_(min=0).div_(1 - share)
            for name, whole in self.importance.items()
        }


def _weights_checksum(model: DiagnosisModel) -> str:
    return checksum(model.q_matrix, *model.parameters())


def retrain(
    model: DiagnosisModel,
    data: Exam,
    students: Ids,
    *,
    settings: Settings | None = None,
    seed: int = 0,
) -> Any:
    """:func:`forget` describes it. No weight of the old model is read."""
    origin = origin_of(model, settings, seed)
    rest = retained(model, data, leavers_of(model, students))
    new = train(rest, origin.architecture, origin.seed, settings=origin.settings)
    return new.to(model.q_matrix.device, model.q_matrix.dtype)


def origin_of(model: DiagnosisModel, settings: Settings | None, seed: int) -> Origin:
    """How to train the model again: as it says itself, or else with these settings and seed."""
    if settings is None and model.origin:
        return model.origin
    if settings is None:
        raise ValueError(
            "This model does not say how it was trained: it is from an older file, or was edited "
            "by a method that only hides students. Give its settings and seed, as in "
            "settings=cd.Settings(), seed=0 for the defaults, and name any hidden students too. "
            'Or name method="erase", which is approximate.'
        )
    if not isinstance(settings, Settings):
        raise TypeError(f"settings must be a cd.Settings; got {settings!r:.60}.")
    architecture: Any = model.origin.architecture if model.origin else type(model)
    if type(model) in ARCHITECTURES.values():
        architecture, sizes = architecture_of(model)
        left = {name: size for name, size in sizes.items() if getattr(settings, name) is None}
        settings = replace(settings, **left)
    return Origin(architecture, seed, settings)


def retained(model: DiagnosisModel, data: Exam, leavers: list[str]) -> Exam:
    """What the model was trained on, without the leavers. Other data is an error."""
    staying, was = model.without(leavers).students, model.origin or data
    rest = remaining(
        data, model.students, staying, model.bank, listed=was.listed, uneven=was.uneven
    )
    if model.origin:
        check_as_learned(answer_counts(rest), model.origin.answers)
    return rest


def _hif(model: Model, importance_of: Measure, **settings: float) -> Model:
    return hif(model, importance_of("forget"), importance_of("retain"), **settings)


def _hessian(
    model: Model,
    importance_of: Measure,
    *,
    probes: int,
    batches: int,
    batch_size: int,
    seed: int,
    **settings: float,
) -> Model:
    how = hessian_importance, probes, batches, batch_size, seed
    forget, retain = importance_of("forget", *how), importance_of("retain", *how)
    return hif(model, forget, retain, beta=0, **settings)


def _ssd(
    model: Model, importance_of: Measure, *, batch_size: int, seed: int, **settings: float
) -> Model:
    part, whole = (importance_of(p, ssd_importance, batch_size, seed) for p in ("forget", "all"))
    with warnings.catch_warnings(action="ignore"):  # its rule of thumb is for classifiers
        return ssd(model, part, whole, **settings)


def gradient_ascent(
    model: Model, forget: Exam, *, learning_rate: float, steps: int, batch_size: int, seed: int
) -> Model:
    """Raise the loss of the forget set with Adam, in ``steps`` passes through them."""
    unlearned = copy_of(model)
    optimiser = torch.optim.Adam(unlearned.parameters(), learning_rate, maximize=True, fused=True)
    with evaluating(unlearned), torch.enable_grad():
        for step in progress(range(steps), "gradient ascent"):
            for student, item, correct in _shuffled(model, forget, batch_size, [seed, step]):
                optimiser.zero_grad()
                answer_loss(unlearned(student, item), correct).mean().backward()
                optimiser.step()
                after_step(unlearned)
    if not all(parameter.isfinite().all() for parameter in unlearned.parameters()):
        raise ValueError("Gradient ascent diverged. Lower learning_rate.")
    unlearned.zero_grad()  # the last gradient describes the forgotten students
    return unlearned


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "fim": _hif,
    "hif": _hif,
    "hessian": _hessian,
    "ga": gradient_ascent,
    "ssd": _ssd,
    "erase": erase,
    "retrain": retrain,
}
SETTINGS: dict[str, dict[str, Any]] = {
    "fim": {"alpha": ALPHA, "strength": STRENGTH, "beta": 0},
    "hif": {"alpha": ALPHA, "strength": STRENGTH, "beta": BETA},
    "hessian": {"alpha": 5.0, "strength": 0.8, "probes": 20, "batches": 2, "batch_size": 256},
    "ga": {"learning_rate": 1e-4, "steps": 5, "batch_size": 256},
    "ssd": {"alpha": 10.0, "dampening": 1.0, "batch_size": 256},
    "erase": {"noise": NOISE},
}
METHODS = (*SETTINGS, "retrain")
OFFERED = ("model", "data", "students", "forget", "retain", "retained", "seed", "importance_of")
_RANGES = dict.fromkeys(("alpha", "learning_rate"), POSITIVE) | {"noise": Range(0, 10)}
_RANGES |= {"strength": FRACTION, "beta": FRACTION, "dampening": Range(0)}


def resolve(method: Method, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Check a method's settings. Of ours, fill in those that are missing or None."""
    if callable(method):
        asked_for(method, OFFERED, settings)
        return dict(settings)
    check_choice("method", method, (*METHODS, "sisa"))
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
