"""One request on a device: a model, a class, and pictures of that class."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from unlearnkit.edge.effects import Damage, damage, hiding_damage
from unlearnkit.edge.last_layer import last_layer_of
from unlearnkit.edge.regrowing import check_regrowable, regrow_and_attack, survives
from unlearnkit.methods._support.classifier import (
    FORGOTTEN,
    NotForgottenWarning,
    in_batches,
    predict,
)
from unlearnkit.methods._support.copying import copy_of
from unlearnkit.methods._support.request import check_images, check_request
from unlearnkit.methods.recipes import RECIPES
from unlearnkit.methods.trials import Method
from unlearnkit.vision.data.images import Label, class_indices
from unlearnkit.vision.networks.storage import require_card, with_card
from unlearnkit.vision.unlearning.methods import forget, resolve
from unlearnkit.vision.unlearning.rows import is_multi_label, seal as seal

HIDING = ("clue-dependable", "mask")  # the methods that edit the last layer alone
BATCHES = 6  # Large images are slow. Our recipe gets so many batches of them, and its teacher one.


class Outcome(NamedTuple):
    """The new model, and the shares of the images that were called the class before and after."""

    model: nn.Module
    before: float
    after: float
    attacks: Mapping[str, float] = MappingProxyType({})
    """After regrowing, the share of the images that each attack on the weights found. It is NaN
    if that attack is not applicable."""
    damage: Damage | None = None
    """What the other classes lost, if that is known."""

    @property
    def forgotten(self) -> bool:
        """Whether at most a tenth of the images are still called the class, and no attack won.

        Only regrowing is attacked. After any other method, read this as "hidden".
        """
        return self.after <= FORGOTTEN and survives(self.attacks)


def forget_class(
    model: nn.Module,
    images: Tensor,
    label: Label,
    *,
    method: Method = "regrow",
    others: Tensor | None = None,
    other_labels: Tensor | None = None,
    seed: int = 0,
    **settings: Any,
) -> Outcome:
    """Run :func:`~unlearnkit.vision.forget`, try the result, and keep earlier requests in force.

    A regrown model is attacked with no picture of the class. If that finds over a third of the
    images, more blocks are regrown. ``"mask"`` and ``"clue-dependable"`` only hide the class. Its
    row is then sealed, and the other rows are centred: see :func:`seal`.

    There are no images of the classes that the model's card lists as forgotten, so nothing could
    show that they stayed so. They are therefore sealed too. If ``label`` is forgotten, it joins
    them on the new model's card.

    Args:
        model: One with a card, as from ``vision.wrap`` or ``vision.load_model``. It is left as it
            was.
        images: Floats in [0, 1], of the class to forget.
        label: That class, by its name or index.
        others: Images of the other classes, to measure the damage on. Regrowing learns from most
            of them, and measures on the rest. A model without BatchNorm, or with over 200 classes,
            cannot be regrown without them.
        other_labels: Their classes, if you know them.

    Raises:
        ValueError: The model hardly ever names the class for these images, so they can neither
            teach it to forget nor show that it has.
    """
    card = require_card(model)
    (index,) = class_indices(card.classes, [label])
    images = check_images(images)
    check_method(model, method, settings, has_others=others is not None)
    check_request(model, images[:1], index)
    gone = tuple(sorted({*card.forgotten, index}))
    if len(gone) == len(card.classes):
        raise ValueError(f"{card.classes[index]!r} is the last class left. Delete the model.")
    if others is not None:
        others = check_request(model, others, 0).images
        if other_labels is not None and len(other_labels) != len(others):
            raise ValueError(f"There are {len(others)} others. Give as many other_labels, or none.")

    whole, seen = model, None
    if is_hiding(method, settings):
        if seen := last_layer_of(model, images):
            model = seen[1]
        taught = images[: RECIPES["dependable"].teacher_images]
        if (batch := len(in_batches(images)[0])) < len(taught):  # they are large
            images = spread(images, BATCHES * batch)
            settings = settings if method == "mask" else {"teacher_images": batch} | settings
    images = check_request(model, images, index).images
    tried = to_try(images)
    outputs = predict(model, tried)
    threshold = 0.0 if is_multi_label(model) else None
    before = share_named(outputs, index, threshold)
    if before <= FORGOTTEN and method != "mask" and index not in card.forgotten:
        usual = card.classes[int(outputs.argmax(dim=1).mode().values)]
        raise ValueError(
            f"The model calls only {before:.0%} of these pictures {card.classes[index]!r}, and "
            f"most often {usual!r}, so they cannot show it what to forget. Check the pictures and "
            "the label, or use the method mask."
        )

    attacks: dict[str, float] = {}
    harm = None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NotForgottenWarning)  # the outcome says it
        if method == "regrow":
            given = model, images, index, tried, others, other_labels
            result, attacks, harm = regrow_and_attack(*given, seed=seed, **settings)
        else:
            result = seal(model, card.forgotten, images)
            if index not in card.forgotten and threshold is None:
                result = forget(result, images, index, method=method, seed=seed, **settings)
            result = seal(result, card.forgotten, images)
    after = share_named(predict(result, tried), index)
    if is_hiding(method, settings):
        if after <= FORGOTTEN or threshold is not None:
            result = seal(result, gone, images, centre=True)
        hidden = predict(result, tried)
        after, harm = share_named(hidden, index, threshold), hiding_damage(outputs, hidden, gone)
    if seen:
        result = copy_of(whole, {id(whole.get_submodule(seen[0])): result.head})
    with_card(result, replace(card, forgotten=gone))
    if others is not None and method != "regrow":
        harm = damage(whole, result, others, other_labels)
    outcome = Outcome(result, before, after, attacks, harm)
    if not outcome.forgotten:
        with_card(result, card)
    return outcome


def check_method(
    model: nn.Module, method: Method, settings: Mapping[str, Any], *, has_others: bool
) -> None:
    """Refuse a method that cannot serve this model, before any picture is read."""
    resolve(method, settings)
    if is_multi_label(model) and not is_hiding(method, settings):
        raise ValueError(
            "This is a multi-label model, whose tags the other methods would disturb. Name "
            "--method mask or --method clue-dependable (method= in Python). They only hide the "
            "tag: the layers below the last still know it, and whoever has the file can bring it "
            "back."
        )
    if method == "regrow":
        check_regrowable(model, has_others or "lessons" in settings)


def is_hiding(method: Method, settings: Mapping[str, Any]) -> bool:
    """Whether a method edits the last layer alone, and leaves the other classes' rows be."""
    return method in HIDING and settings.get("mask", "head") == "head"


def to_try(images: Tensor) -> Tensor:
    """The images on which a model is tried: 256 small ones, or 36 of 224 × 224."""
    batch = len(in_batches(images)[0])
    return spread(images, min(256, BATCHES * batch))


def spread(images: Tensor, most: int) -> Tensor:
    """At most so many, evenly spaced."""
    return images[torch.linspace(0, len(images) - 1, min(len(images), most)).round().long()]


def share_named(outputs: Tensor, index: int, threshold: float | None = None) -> float:
    """The share of the images for which this output is the largest, or above the threshold."""
    named = outputs.argmax(dim=1) == index
    if threshold is not None:
        named |= outputs[:, index] > threshold
    return named.cpu().double().mean().item()
