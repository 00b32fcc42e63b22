"""The methods that use images of the other classes. They show what doing without those costs."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from unlearnkit._core.checks import COUNT, changed
from unlearnkit._core.progress import progress
from unlearnkit.experiments.calling import check_call
from unlearnkit.methods.classifier import (
    Descent,
    check_outcome,
    divergence,
    like,
    logits,
    predict,
    sample_losses,
    shuffled_batches,
)
from unlearnkit.methods.copying import Model, editable_copy
from unlearnkit.methods.forget_set import ForgetSet, check_forget_set
from unlearnkit.methods.ssd import batch_importance, ssd
from unlearnkit.vision.baselines.finetuning import SGD
from unlearnkit.vision.data.images import Split
from unlearnkit.vision.networks.fitting import Schedule
from unlearnkit.vision.networks.training import fine_tune

DISTILLATION, TASK = 0.001, 0.99  # the weights of the two losses on retained images


def scrub(
    model: Model,
    images: Tensor,
    labels: Tensor | int,
    *,
    retained: Split,
    seed: int = 0,
    **changes: Any,
) -> Model:
    """SCRUB (Kurmanji et al., 2023): leave the original's answers on one set, keep them on another.

    Each step climbs the divergence from the original on a batch of forget images. On as many
    retained images, freshly drawn, it descends that divergence and their loss. The paper alternates
    whole passes, and lets the divergence grow without bound. On a few images that wrecks the model,
    so here an image is no longer climbed on once it is forgotten.

    Args:
        retained: Training images of the other classes. The first three are as in :func:`forget`.
        changes: Fields of ``SGD``, as in ``learning_rate=1e-3``.
    """
    sgd = changed(SGD(2e-3, train_mode=True), changes)
    request = _checked(model, images, labels, retained)
    with editable_copy(model, seed) as student:
        descent, order = Descent(student, sgd.learning_rate), torch.Generator().manual_seed(seed)
        student.train(sgd.train_mode)
        before = predict(model, request.images)
        for _ in progress(range(sgd.epochs), "SCRUB"):
            for rows in shuffled_batches(len(before), sgd.batch_size, order):
                some = retained[torch.randint(len(retained), rows.shape, generator=order)]
                kept = like(model, some.images)
                z = logits(student, torch.cat([request.images[rows], kept]))
                theirs, ours = z.split(len(rows))
                known = theirs.argmax(dim=1) == request.labels[rows]
                loss = TASK * cross_entropy(ours, some.labels.to(z.device), reduction="none")
                loss = loss + DISTILLATION * divergence(ours, predict(model, kept))
                descent.step((loss - known * divergence(theirs, before[rows])).mean())
    check_outcome(student, request.images, request.labels, "SCRUB")
    return student


def fine_tuning(
    model: Model, images: Tensor, labels: Tensor | int, *, retained: Split, **changes: Any
) -> Model:
    """:func:`fine_tune`, in the form of the other methods. It learns nothing from ``images``."""
    request = _checked(model, images, labels, retained)
    student = fine_tune(model, retained, **changes)
    check_outcome(student, request.images, request.labels, "fine-tune")
    return student


def dampening(
    model: Model,
    images: Tensor,
    labels: Tensor | int,
    *,
    retained: Split,
    alpha: float = 10.0,
    dampening: float = 1.0,
    batch_size: int = 64,
    seed: int = 0,
) -> Model:
    """:func:`~unlearnkit.ssd`, on the forget images and as many of each other class."""
    COUNT.check("batch_size", batch_size)
    request = _checked(model, images, labels, retained)
    share = request.forgotten.float().mean().item()
    others = retained.sample(round(len(request.images) * (1 / share - 1)) or 1, seed)
    x = torch.cat([request.images, like(model, others.images)])
    y = torch.cat([request.labels, others.labels.to(x.device)])

    def importance(count: int) -> dict[str, Tensor]:
        parts = shuffled_batches(count, batch_size, torch.Generator().manual_seed(seed))
        batches = ((x[rows], y[rows]) for rows in progress(parts, "SSD"))
        return batch_importance(student, batches, sample_losses)

    with editable_copy(model, seed) as student:
        part, whole = importance(len(request.images)), importance(len(x))
        edited = ssd(student, part, whole, alpha=alpha, dampening=dampening)
        student.load_state_dict(edited.state_dict())
    check_outcome(student, request.images, request.labels, "SSD")
    return student


def check_settings(method: Callable[..., Any], settings: Mapping[str, Any]) -> None:
    """Raise before any long work, unless one of these three has such settings."""
    changes = {name: value for name, value in settings.items() if name != "retained"}
    if method is dampening:
        check_call(method, ("model", "images", "labels"), settings)
    else:
        changed(SGD(1) if method is scrub else Schedule(1, 1, 1), changes)


def _checked(model: nn.Module, images: Tensor, labels: Tensor | int, retained: Split) -> ForgetSet:
    if not isinstance(retained, Split) or len(retained) < 2:
        raise ValueError("retained must be a Split of two images or more, of the other classes.")
    request = check_forget_set(model, images, labels)
    if request.forgotten.cpu()[retained.labels].any():
        raise ValueError("retained holds images of a class to forget. Leave those out.")
    return request
