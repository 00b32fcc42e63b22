"""One request on a device: a model, a class, and pictures of that class."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from unlearnkit._core.text import tidy
from unlearnkit.edge.last_layer import last_layer_of
from unlearnkit.methods._support.classifier import (
    FORGOTTEN,
    NotForgottenWarning,
    in_batches,
    predict,
)
from unlearnkit.methods._support.copying import copy_of
from unlearnkit.methods._support.head import require_head
from unlearnkit.methods._support.request import check_images, check_request
from unlearnkit.methods.recipes import RECIPES
from unlearnkit.methods.trials import Method
from unlearnkit.vision.data.images import Label, class_indices
from unlearnkit.vision.networks.storage import require_card, with_card
from unlearnkit.vision.unlearning.methods import forget, resolve

CHECKED = 256  # the most images on which a model is tried, before and after
BATCHES = 6  # Large images are slow. Our recipe gets so many batches of them, and its teacher one.
MARGIN = 10.0  # logits by which a sealed class lies below the others' mean


class Outcome(NamedTuple):
    """The new model, and the shares of the images that were called the class before and after."""

    model: nn.Module
    before: float
    after: float

    @property
    def forgotten(self) -> bool:
        """Whether at most a tenth of the images are still called the class."""
        return self.after <= FORGOTTEN


def forget_class(
    model: nn.Module,
    images: Tensor,
    label: Label,
    *,
    method: Method = "clue-dependable",
    seed: int = 0,
    **settings: Any,
) -> Outcome:
    """Run :func:`~unlearnkit.vision.forget`, try the result, and keep earlier requests in force.

    There are no images of the classes that the model's card lists as forgotten, so nothing could
    show that they stayed so. They are therefore sealed: see :func:`seal`. If ``label`` is
    forgotten, it joins them on the new model's card.

    Args:
        model: One with a card, as from ``vision.wrap`` or ``vision.load_model``. It is left as it
            was.
        images: Floats in [0, 1], of the class to forget.
        label: That class, by its name or index.

    Raises:
        ValueError: The model hardly ever names the class for these images, so they can neither
            teach it to forget nor show that it has.
    """
    card = require_card(model)
    resolve(method, settings)
    (index,) = class_indices(card.classes, [label])
    whole, seen = model, None
    if method in ("clue-dependable", "mask") and settings.get("mask", "head") == "head":
        images = check_images(images)
        check_request(model, images[:1], index)
        if seen := last_layer_of(model, images):
            model = seen[1]
        taught = images[: RECIPES["dependable"].teacher_images]
        if (batch := len(in_batches(images)[0])) < len(taught):  # they are large
            rows = torch.linspace(0, len(images) - 1, min(len(images), BATCHES * batch))
            images = images[rows.round().long()]
            settings = settings if method == "mask" else {"teacher_images": batch} | settings
    images = check_request(model, images, index).images
    gone = tuple(sorted({*card.forgotten, index}))
    if len(gone) == len(card.classes):
        raise ValueError(f"{card.classes[index]!r} is the last class left. Delete the model.")

    tried = images[:: -(-len(images) // CHECKED)]
    answers = predict(model, tried).argmax(dim=1)
    before = (answers == index).cpu().double().mean().item()
    result = seal(model, card.forgotten, images)
    if index not in card.forgotten:
        if before <= FORGOTTEN and method != "mask":
            raise ValueError(
                f"The model calls only {before:.0%} of these pictures {card.classes[index]!r}, and "
                f"most often {card.classes[int(answers.mode().values)]!r}, so they cannot show it "
                "what to forget. Check the pictures and the label, or use the method mask."
            )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NotForgottenWarning)  # the outcome says it
            result = forget(result, images, index, method=method, seed=seed, **settings)
        result = seal(result, card.forgotten, images)
    after = (predict(result, tried).argmax(dim=1) == index).cpu().double().mean().item()
    if seen:
        result = copy_of(whole, {id(whole.get_submodule(seen[0])): result.head})
    outcome = Outcome(result, before, after)
    with_card(result, replace(card, forgotten=gone) if outcome.forgotten else card)
    return outcome


@torch.no_grad()
def seal(model: nn.Module, labels: tuple[int, ...], images: Tensor) -> nn.Module:
    """A copy that cannot name these classes, for any input, and whose other logits are unchanged.

    Their rows of the last layer become the mean of the other rows, with a lower bias. A mean is
    never above the largest of its terms. Unlike a bias of −∞, this leaves each logit finite.
    ``images`` are any that the model takes, and serve to find that layer.
    """
    sealed = copy_of(model)
    if labels:
        head = require_head(sealed, images)
        if head.bias is None:
            head.bias = nn.Parameter(head.weight.new_zeros(len(head.weight)))
        others = head.bias.isfinite()
        others[list(labels)] = False
        if not others.any():
            raise ValueError(f"Sealing {labels} would leave no class. Seal fewer.")
        head.weight[list(labels)] = head.weight[others].mean(dim=0)
        head.bias[list(labels)] = head.bias[others].mean() - MARGIN
    return sealed


def called(classes: Sequence[str], name: str) -> list[int]:
    """The classes that a typed name can mean: by their name, their index, or one of their names.

    ImageNet's classes have several, as in "tabby, tabby cat".
    """

    def plain(text: str) -> str:
        return tidy(text.replace("_", " ")).casefold()

    exact = [index for index, each in enumerate(classes) if each == name]
    numbered = [int(name)] if name.isdecimal() and int(name) < len(classes) else []
    return (
        exact
        or numbered
        or [
            index
            for index, each in enumerate(classes)
            if plain(name) in map(plain, [each, *each.split(",")])
        ]
    )


def typed_label(classes: tuple[str, ...], name: str) -> int:
    """The one class that a typed name means."""
    found = called(classes, name)
    if len(found) > 1:
        choices = "; ".join(f"{index} ({classes[index]})" for index in found)
        raise ValueError(
            f"Several classes are called {name!r}. Give one of the indices: {choices}."
        )
    return (found or class_indices(classes, int(name) if name.isdecimal() else name))[0]
