"""The methods that use images of the other classes. They show what doing without those costs."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from unlearnkit._core.checks import Count, changed, validated
from unlearnkit.methods.classifier import divergence, like, logits, predict, scrub_loss
from unlearnkit.methods.copying import Model, copy_of
from unlearnkit.methods.forget_set import ForgetSet, check_forget_set, unlearned
from unlearnkit.methods.ssd import dampen
from unlearnkit.vision.baselines.finetuning import SGD
from unlearnkit.vision.data.images import Split
from unlearnkit.vision.networks.training import check_retained, fine_tune

SCRUB = SGD(2e-3, train_mode=True)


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
    edit = partial(scrubbing, sgd=changed(SCRUB, changes), retained=retained, seed=seed)
    return unlearned("scrub", edit, model, check_forget_set(model, images, labels), seed)


def scrubbing(
    model: nn.Module, request: ForgetSet, sgd: SGD, *, retained: Split, seed: int
) -> nn.Module:
    """:func:`scrub`, in place."""
    _check_apart(request, retained)
    original, order = copy_of(model), torch.Generator().manual_seed(seed)
    before = predict(original, request.images)

    def loss(rows: Tensor) -> Tensor:
        some = retained[torch.randint(len(retained), rows.shape, generator=order)]
        kept = like(model, some.images)
        # In one pass, so that BatchNorm never sees the forgotten class alone.
        theirs, ours = logits(model, torch.cat([request.images[rows], kept])).split(len(rows))
        known: Tensor = theirs.argmax(dim=1) == request.labels[rows]
        staying = scrub_loss(ours, predict(original, kept), some.labels.to(ours.device))
        return (staying - known * divergence(theirs, before[rows])).mean()

    return sgd.descend(model, len(before), loss, order=order)


def fine_tuning(
    model: nn.Module, request: ForgetSet, changes: dict[str, Any], *, retained: Split, seed: int
) -> nn.Module:
    """:func:`fine_tune`, in the form of the other methods. It learns nothing from the request."""
    _check_apart(request, retained)
    model.load_state_dict(fine_tune(model, retained, seed=seed, **changes).state_dict())
    return model


@validated
def dampening(
    model: nn.Module,
    request: ForgetSet,
    *,
    retained: Split,
    alpha: float = 10.0,
    dampening: float = 1.0,
    batch_size: Count = 64,
    seed: int,
) -> nn.Module:
    """:func:`~unlearnkit.ssd`, on the forget images and as many of each other class."""
    _check_apart(request, retained)
    share = request.forgotten.float().mean().item()
    others = retained.sample(round(len(request.images) * (1 / share - 1)) or 1, seed)
    x = torch.cat([request.images, like(model, others.images)])
    y = torch.cat([request.labels, others.labels.to(x.device)])
    forget = request.images, request.labels
    dampen(model, forget, (x, y), batch_size, alpha=alpha, dampening=dampening)
    return model


def _check_apart(request: ForgetSet, retained: Split) -> None:
    check_retained(retained)
    if request.forgotten.cpu()[retained.labels].any():
        raise ValueError("retained holds images of a class to forget. Leave those out.")
