"""Train a named architecture on a data set or a part of it, or fine-tune a trained model."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from unlearnkit._core.checks import changed, check_choice
from unlearnkit._core.checksums import Fingerprints
from unlearnkit.experiments.calling import check_call
from unlearnkit.methods.classifier import accuracy, predict
from unlearnkit.methods.copying import Model, editable_copy, seeded, trainable
from unlearnkit.methods.last_layer import head_inputs, require_head
from unlearnkit.vision.data.images import ImageData, Labels, Split, check_data
from unlearnkit.vision.networks import vit
from unlearnkit.vision.networks.convolutional import ResNet20, SmallCNN
from unlearnkit.vision.networks.fitting import Schedule, fit, normalised
from unlearnkit.vision.networks.storage import Card, with_card

Builder = Callable[[int, int], nn.Module]
_REPAIR = Schedule(1, 64, 0.1, muon_rate=0.025, shift=2, flip=True)
_GENTLE = Schedule(1, 64, 0.01)


class Blueprint(NamedTuple):
    """What builds a model from its numbers of classes and channels, and its two schedules."""

    build: Builder
    short: Schedule
    paper: Schedule


# The supplement's section 4. It names no weight decay or augmentation: these are the usual ones.
_FROM_SCRATCH = Schedule(182, 256, 0.1, "steps", weight_decay=5e-4, shift=4, flip=True)
_FINE_TUNE = Schedule(50, 256, 0.01, "constant", shift=4, flip=True)
_PROBE = Schedule(30, 64, 0.003, weight_decay=0.05)  # for the last layer alone
_OWN = Schedule(12, 32, 0.03, weight_decay=5e-4)  # low enough for a network with no BatchNorm

ARCHITECTURES = {
    "resnet20": Blueprint(
        ResNet20,
        Schedule(8, 128, 0.1, muon_rate=0.025, shift=2, flip=True, small_share=0.5),
        _FROM_SCRATCH,
    ),
    "cnn": Blueprint(SmallCNN, Schedule(12, 32, 0.1, weight_decay=5e-4), _FROM_SCRATCH),
    "vit": Blueprint(lambda classes, _: vit.dinov2_small(classes), _PROBE, _FINE_TUNE),
    "vit-base-patch4": Blueprint(
        lambda classes, _: vit.vit_base(classes, 32, 4),
        Schedule(3, 64, 0.01, flip=True),
        _FINE_TUNE,
    ),
    "vit-base": Blueprint(
        lambda classes, _: vit.vit_base(classes, 224, 16),
        _PROBE,
        replace(_FINE_TUNE, epochs=20),
    ),
}


def train(
    data: ImageData,
    architecture: str | Builder = "auto",
    *,
    without: Labels | None = None,
    schedule: str | Schedule = "short",
    seed: int = 0,
    device: str = "cpu",
    checkpoints: str | Path | None = None,
    **changes: Any,
) -> nn.Module:
    """Train a classifier. With ``without``, this is retraining: the reference for each method.

    Args:
        data: Its training images are used, and its test images are not.
        architecture: ``"resnet20"``; ``"cnn"``, a small network; ``"vit"``, a pretrained ViT-Small;
            or the paper's ``"vit-base-patch4"`` and ``"vit-base"``. ``"auto"`` is the small
            network for images under 16 pixels, and else ResNet-20. :ref:`Your own <own-model>` is a
            function of the numbers of classes and channels, and its short schedule is plain SGD.
        without: Classes whose images are left out. The model keeps an output for each.
        schedule: ``"short"``, for a CPU; ``"paper"``, the supplement's; or a :class:`Schedule`.
            For ``"vit"`` and ``"vit-base"``, the short one trains only the last layer.
        seed: Decides the first weights, the order of the images and their augmentation.
        device: Where to train, such as ``"cuda"``. The model is returned there.
        checkpoints: A folder that keeps the run's state after each epoch. The same call then
            goes on where it stopped. Runs with other data or settings can share the folder.
        changes: Fields of the schedule to change, as in ``epochs=30``.

    Returns:
        The model, in evaluation mode, with a :class:`Card` that names its classes.
    """
    architecture, code = choose_architecture(architecture, check_data(data)), ""
    if callable(architecture):
        chosen = ARCHITECTURES["cnn"]._replace(build=architecture, short=_OWN)
        code = Fingerprints()(architecture)[:8] if checkpoints else ""
    else:
        chosen = ARCHITECTURES[architecture]
    probe = schedule == "short" and chosen.short is _PROBE
    if not isinstance(schedule, Schedule):
        check_choice("schedule", schedule, ("short", "paper"))
        schedule = chosen.short if schedule == "short" else chosen.paper
    schedule = changed(schedule, changes)
    check_device(device)
    card = Card(data.classes, tuple(data.train.pixels.shape[1:]), tuple(data.indices(without)))
    kept = data.train[~data.train.among(card.forgotten)]
    if len(kept) < 2:
        raise ValueError(f"Without {without!r}, {len(kept)} images are left. Leave out less.")

    folder = None if checkpoints is None else Path(checkpoints).expanduser()
    classes = len(data.classes)
    with seeded(seed), torch.inference_mode(False), torch.enable_grad():
        model = chosen.build(classes, kept.pixels.shape[1])
        is_module = isinstance(model, nn.Module)
        if not is_module or predict(model.to(device), kept.pixels[:2]).shape != (2, classes):
            raise TypeError(
                "architecture(classes, channels) must return an nn.Module from images to logits, "
                f"one for each of the {classes} classes."
            )
        if probe:
            head = require_head(model, kept.pixels)
            features = head_inputs(model, head, kept.pixels)
            fit(head, features, kept.labels, schedule, seed, None)
        else:
            fit(model, kept.pixels, kept.labels, schedule, seed, folder, code)
    return with_card(model.eval(), card)


def choose_architecture(name: str | Builder, data: ImageData) -> str | Builder:
    """The architecture that ``name`` means for this data."""
    if callable(name):
        check_call(name, ("classes", "channels"), ())
    else:
        check_choice("architecture", name, ("auto", *ARCHITECTURES))
    if name != "auto":
        return name
    return "cnn" if min(data.train.pixels.shape[2:]) < 16 else "resnet20"


def check_device(device: str) -> None:
    """Raise ``ValueError`` unless torch can put a tensor there."""
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise ValueError(
            f"The device {device!r} cannot be used: {str(error).splitlines()[0]}. "
            'Pass device="cpu", or install a build of torch that supports it.'
        ) from None


def fine_tune(model: Model, retained: Split, *, seed: int = 0, **changes: Any) -> Model:
    """Train a copy on retained images, so that it forgets a class by no longer meeting it.

    This is the usual remedy when retain data may be used. It takes one epoch. If a BatchNorm
    follows each convolution, the rates are those that trained the shipped ResNets. Any other
    network gets plain SGD at 0.01, which may be too gentle to forget. ``changes`` are fields of
    :class:`Schedule`, as in ``epochs=2``.

    Warns:
        UserWarning: The copy lost over 10 points of accuracy on the retained images.
    """
    check_retained(retained)
    some = retained.sample(256)
    with editable_copy(model, seed) as copy:
        filters = {weight for weight in trainable(copy).values() if weight.ndim == 4}
        robust = filters and filters <= normalised(copy, some.pixels[:2])
        schedule = changed(_REPAIR if robust else _GENTLE, changes)
        fit(copy, retained.pixels, retained.labels, schedule, seed, None)
    before, after = (accuracy(each, some.pixels, some.labels) for each in (model, copy))
    if after < before - 0.1:
        warnings.warn(
            f"fine_tune took the accuracy on the retained images from {before:.0%} to {after:.0%}. "
            "Lower learning_rate and muon_rate, or take more epochs.",
            stacklevel=2,
        )
    return copy


def check_retained(retained: Split) -> None:
    """Raise unless these are images to train on."""
    if not isinstance(retained, Split) or len(retained) < 2:
        raise ValueError(
            "retained must be a Split of two images or more, of the other classes, as in "
            f"data.train[data.train.labels != 2]; got {retained!r:.60}."
        )
