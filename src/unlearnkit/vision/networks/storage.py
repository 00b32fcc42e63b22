"""Save a classifier with what is needed to use it again. Loading runs no code from the file."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torch import nn

from unlearnkit._core import envelope
from unlearnkit._core.checks import Range, check_choice
from unlearnkit._core.files import write_atomically
from unlearnkit.methods.copying import PerWeight, seeded
from unlearnkit.vision.data.images import Label, Labels, class_indices
from unlearnkit.vision.networks.convolutional import ResNet20, SmallCNN

FORMAT = "unlearnkit-classifier"
BUILDERS = {"resnet20": ResNet20, "cnn": SmallCNN}
WEIGHTS = Path(__file__).parents[1] / "weights"
NAME = "resnet20-cifar10"
SHIPPED = {  # each model, and the classes that it was also trained without
    NAME: (2, 0, 6),  # the paper's: bird, airplane and frog
    "resnet20-cifar100": (2, 0, 12),  # baby, apple and bridge
}


@dataclass(frozen=True)
class Card:
    """What a classifier's weights do not say. It is the model's attribute ``card``."""

    classes: tuple[str, ...]
    """The name of each output."""
    image_shape: tuple[int, ...]
    """Channels, height and width."""
    forgotten: tuple[int, ...] = ()
    """The classes that it must no longer name."""

    def __post_init__(self) -> None:
        if len(self.classes) < 2 or not all(isinstance(name, str) for name in self.classes):
            raise ValueError(f"classes must be two or more names, as text; got {self.classes}.")
        if len(self.image_shape) != 3:
            raise ValueError(f"image_shape must be channels, height, width: {self.image_shape}.")
        for size in self.image_shape:
            Range(1, 8192, whole=True).check("Each part of image_shape", size)
        for label in self.forgotten:
            Range(0, len(self.classes) - 1, whole=True).check("A forgotten class", label)


def card_of(model: nn.Module) -> Card | None:
    """The model's card, if it has one."""
    card = getattr(model, "card", None)
    return card if isinstance(card, Card) else None


def require_card(model: nn.Module) -> Card:
    """The model's card."""
    card = card_of(model)
    if card is None:
        raise ValueError(
            "This model has no card to name its classes. Give it one with vision.wrap, or take "
            "one from vision.train, vision.pretrained or vision.load_model."
        )
    return card


def with_card(model: nn.Module, card: Card) -> nn.Module:
    """Give the model this card. Its copies keep it."""
    vars(model)["card"] = card
    return model


def notes_of(card: Card) -> dict[str, str]:
    """The card as a file's metadata, which holds only text."""
    return {name: json.dumps(value) for name, value in vars(card).items()}


def save_model(
    model: nn.Module,
    path: str | Path,
    *,
    classes: Sequence[str] | None = None,
    image_shape: Sequence[int] | None = None,
    forgotten: Labels | None = None,
) -> None:
    """Write a :class:`ResNet20` or a :class:`SmallCNN` to a safetensors file, atomically.

    Args:
        model: One from :func:`train`, :func:`pretrained` or :func:`load_model` knows its classes
            and the shape of its images, and so does any unlearned copy of it.
        path: The file.
        classes: The name of each output, for any other model.
        image_shape: Its images' channels, height and width.
        forgotten: Classes that you had the model forget. They join those already on its card, and
            the ``forget-class`` command keeps them forgotten.
    """
    write_atomically(Path(path), pack_model(model, classes, image_shape, forgotten))


def pack_model(
    model: nn.Module,
    classes: Sequence[str] | None = None,
    image_shape: Sequence[int] | None = None,
    forgotten: Labels | None = None,
) -> bytes:
    """The content of the file that :func:`save_model` writes."""
    architecture = next((name for name, kind in BUILDERS.items() if type(model) is kind), None)
    if architecture is None:
        raise TypeError(
            f"Only a ResNet20 or a SmallCNN can be built again from a file; got a "
            f"{type(model).__name__}. Save its state_dict() yourself, or use edge.export_onnx."
        )
    old = card_of(model)
    if old:
        classes = old.classes if classes is None else classes
        image_shape = old.image_shape if image_shape is None else image_shape
    if classes is None or image_shape is None:
        raise ValueError("This model has no card. Pass classes and image_shape, as (3, 32, 32).")
    card = Card(tuple(classes), tuple(image_shape))
    gone = {*class_indices(card.classes, forgotten), *(old.forgotten if old else ())}
    card = replace(card, forgotten=tuple(sorted(gone)))
    state = _build(architecture, card, model.state_dict()).state_dict()  # or it could not be read
    return envelope.pack(FORMAT, state, notes_of(card) | {"architecture": architecture})


def load_model(path: str | Path) -> nn.Module:
    """Read a file of :func:`save_model`. The model is in evaluation mode, and has a ``card``."""

    def build(state: PerWeight, notes: dict[str, str]) -> nn.Module:
        parts = (json.loads(notes[name]) for name in ("classes", "image_shape", "forgotten"))
        return _build(notes["architecture"], Card(*map(tuple, parts)), state)

    return envelope.read(path, FORMAT, build)


def _build(architecture: str, card: Card, state: PerWeight) -> nn.Module:
    with seeded(0):  # the constructor draws weights, which must not move the caller's generator
        model = BUILDERS[architecture](len(card.classes), card.image_shape[0])
    try:
        model.load_state_dict(state)
    except RuntimeError as error:
        raise ValueError(
            f"The weights do not fit a {architecture} of {len(card.classes)} classes and "
            f"{card.image_shape[0]} channels: {str(error).splitlines()[1].strip()[:200]}"
        ) from None
    return with_card(model.eval(), card)


def file_name(without: int | None, name: str = NAME) -> str:
    """The name of a model's file in ``WEIGHTS``."""
    return f"{name}{'' if without is None else f'-without-{without}'}.safetensors"


def pretrained(name: str = NAME, without: Label | None = None) -> nn.Module:
    """A trained model from the package, in evaluation mode. Nothing is downloaded.

    ``python -m benchmarks.classes.train_resnets`` makes them all.

    Args:
        name: ``"resnet20-cifar10"`` or ``"resnet20-cifar100"``: ResNet-20, trained on all of that
            data set with the short schedule.
        without: A class, for the same training without its images: 2, 0 or 6 of CIFAR-10, and 2, 0
            or 12 of CIFAR-100. The model still has an output for each class.
    """
    check_choice("model", name, SHIPPED)
    original = load_model(WEIGHTS / file_name(None, name))
    classes = require_card(original).classes
    left_out = class_indices(classes, without)
    if len(left_out) > 1 or not set(left_out) <= set(SHIPPED[name]):
        choices = ", ".join(f"{label} ({classes[label]})" for label in SHIPPED[name])
        raise ValueError(
            f"No model without {without!r} is shipped, only without one of {choices}. "
            f"Train it with vision.train(data, without={without!r})."
        )
    return load_model(WEIGHTS / file_name(left_out[0], name)) if left_out else original
