"""One request on a device: a model, a class, and pictures of that class."""

import sys
import warnings
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from unlearnkit.edge.effects import Damage, damage, estimate, is_large, spaced, stand_in_damage
from unlearnkit.experiments.calling import Method
from unlearnkit.methods.classifier import FORGOTTEN, NotForgottenWarning, in_batches, like, predict
from unlearnkit.methods.clue import RECIPES
from unlearnkit.methods.copying import copy_of, seeded
from unlearnkit.methods.forget_set import ForgetSet, check_forget_set, check_images, checked_logits
from unlearnkit.methods.last_layer import (
    HeadName,
    as_last_layer,
    check_one_head,
    is_multi_label,
    locate_head,
)
from unlearnkit.vision.data.images import Label, class_index
from unlearnkit.vision.networks.storage import require_card, with_card
from unlearnkit.vision.unlearning.detectors import without_pictures
from unlearnkit.vision.unlearning.methods import is_hiding, resolve
from unlearnkit.vision.unlearning.regrowth import Plan, plan_for
from unlearnkit.vision.unlearning.repainting import (
    PICTURES,
    cannot_paint,
    gone_classes,
    painted_lessons,
    repainted,
    require_painting,
    unseen,
    views,
)
from unlearnkit.vision.unlearning.rows import seal as seal, seal_rows
from unlearnkit.vision.unlearning.stages import OR_HIDE, last_blocks

BATCHES = 6  # Large images are slow. Our recipe gets so many batches of them, and its teacher one.
MOST_FOUND = 1 / 3  # The attacks find up to 30% of a class in networks that never saw it.
ENOUGH = 360  # real lessons need no stand-ins beside them. Nor do large ones: painting is slow
SPARE, VIEWS = 72, 8  # stand-ins that are kept back, and the views of each that are measured on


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
    images, it is regrown again, more deeply. ``"mask"`` and ``"clue-dependable"`` only hide the
    class. Its row is then sealed, and the other rows are centred: see :func:`seal`.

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
    index = class_index(card.classes, label)
    request = check_forget_set(model, images, index)
    check_method(model, method, settings, has_others=others is not None, head=request.head)
    gone = tuple(sorted({*card.forgotten, index}))
    if len(gone) == len(card.classes):
        raise ValueError(f"{card.classes[index]!r} is the last class left. Delete the model.")
    if others is not None:
        others = like(model, check_images(others))
        checked_logits(model, others[:2])  # which refuses a size that the model cannot take
        if other_labels is not None and len(other_labels) != len(others):
            raise ValueError(f"There are {len(others)} others. Give as many other_labels, or none.")

    whole, head, hiding = model, request.head, is_hiding(method, settings)
    if hiding:
        if head.exact:  # then each image needs to pass the layers below only once
            model = as_last_layer(whole, head.of(whole))
            request = request._replace(head=head._replace(name="head"))
        taught = request.images[: RECIPES["dependable"].teacher_images]
        if (batch := len(in_batches(request.images)[0])) < len(taught):  # they are large
            request = request.take(spaced(len(request.images), BATCHES * batch))
            settings = settings if method == "mask" else {"teacher_images": batch} | settings
    tried = to_try(request.images)
    outputs = predict(model, tried)
    before = share_named(model, outputs, index)
    if before <= FORGOTTEN and method != "mask" and index not in card.forgotten:
        usual = card.classes[int(outputs.argmax(dim=1).mode().values)]
        raise ValueError(
            f"The model calls only {before:.0%} of these pictures {card.classes[index]!r}, and "
            f"most often {usual!r}, so they cannot show it what to forget. Check the pictures and "
            "the label, or use the method mask."
        )

    attacks: dict[str, float] = {}
    harm = None
    with warnings.catch_warnings(action="ignore", category=NotForgottenWarning):  # `after` says it
        if method == "regrow":
            result, attacks, harm = _regrown(model, request, others, other_labels, seed, settings)
        else:
            result, last = copy_of(model), request.head
            seal_rows(result, card.forgotten, last, tried)
            if index not in card.forgotten and not is_multi_label(model):
                result = resolve(method, settings)(result, request, seed)
            if callable(method) or last.name is None:  # it may have come back with other layers
                result, last = copy_of(result), locate_head(result, tried)
            seal_rows(result, card.forgotten, last, tried)
    after = share_named(model, predict(result, tried), index)
    if hiding:
        if after <= FORGOTTEN or is_multi_label(model):
            seal_rows(result, gone, last, tried, centre=True)
        hidden = predict(result, tried)
        after = share_named(model, hidden, index)
        # Such an edit should leave the order of the other classes as it was, for any picture.
        stay = [each for each in range(len(card.classes)) if each not in gone]
        harm = estimate(outputs[:, stay].cpu(), hidden[:, stay].cpu(), "pictures of the class")
    new_card = replace(card, forgotten=gone)
    if others is not None and method != "regrow":  # two last layers still share one pass here
        harm = damage(model, with_card(result, new_card), others, other_labels)
    if model is not whole:  # put the edited last layer in a copy of the whole model
        result = copy_of(whole, {id(head.of(whole)): result.head})
    outcome = Outcome(result, before, after, attacks, harm)
    with_card(result, new_card if outcome.forgotten else card)
    return outcome


def check_method(
    model: nn.Module,
    method: Method,
    settings: Mapping[str, Any],
    *,
    has_others: bool,
    head: HeadName | None = None,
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
    card = require_card(model)
    with seeded(0):
        probe = like(model, torch.rand(2, *card.image_shape))
    check_one_head(model, probe, len(card.classes))
    if method == "regrow":
        last_blocks(model, probe, 1, head)
        if has_others and "lessons" in settings:
            raise ValueError("The lessons are taken from others. Give only one of the two.")
        if not (has_others or "lessons" in settings):
            require_painting(model, len(card.classes))


def to_try(images: Tensor) -> Tensor:
    """The images on which a model is tried: 256 small ones, or 36 of 224 × 224."""
    batch = len(in_batches(images)[0])
    return images[spaced(len(images), min(256, BATCHES * batch))]


def share_named(model: nn.Module, outputs: Tensor, index: int) -> float:
    """The share of the images for which this logit is the largest, or for a tag, is above 0."""
    named = outputs.argmax(dim=1) == index
    if is_multi_label(model):
        named |= outputs[:, index] > 0
    return named.cpu().double().mean().item()


def survives(attacks: Mapping[str, float]) -> bool:
    """Whether no attack found too much of the class."""
    return not any(share > MOST_FOUND for share in attacks.values())


def _regrown(
    model: nn.Module,
    request: ForgetSet,
    others: Tensor | None,
    labels: Tensor | None,
    seed: int,
    settings: dict[str, Any],
) -> tuple[nn.Module, dict[str, float], Damage]:
    """The first regrown model that survives, or the last, with its attacks and its damage.

    The attacks are scored against real others if there are any.
    """
    others = settings.get("lessons") if others is None else others
    gone, tried = gone_classes(model, request), to_try(request.images)
    with seeded(seed):
        lessons, held, truth = _lessons(model, request, gone, others, labels, seed)
    scored = tried, torch.cat([lessons, held])  # the fewer, the less sure is the threshold
    if others is None:  # a detector could tell real pictures from painted ones by their grain
        scored = repainted(model, tried, predict(model, tried).softmax(dim=1), seed), lessons
    plans = _plans(model, request, settings, has_others=others is not None)
    for plan in plans:
        regrow = resolve("regrow", settings | plan._asdict() | {"lessons": lessons})
        new = regrow(model, request, seed)
        attacks = without_pictures(new, int(request.labels[0]), *scored, last=request.head)
        if survives(attacks) or plan is plans[-1]:
            break
        print("An attack on the weights found the class. Going deeper ...", file=sys.stderr)
    if others is None:
        return new, attacks, stand_in_damage(model, new, held, gone)
    with_card(new, replace(require_card(model), forgotten=tuple(gone.nonzero()[:, 0].tolist())))
    return new, attacks, damage(model, new, held, truth)


def _plans(
    model: nn.Module, request: ForgetSet, settings: Mapping[str, Any], *, has_others: bool
) -> list[Plan]:
    """The usual plan, and deeper ones. Settings that were given hold in each."""
    usual = plan_for(model, request)
    plans = [usual]
    if not is_large(require_card(model)):  # or each try would take minutes
        plans.append(usual._replace(disguised=4))
        if has_others:  # from stand-ins, more blocks would cost over three points
            cuts = last_blocks(model, request.images, usual.blocks + 1, request.head)
            plans.append(Plan(len(cuts), usual.keep, 4))
    return list(dict.fromkeys(plan.but(settings) for plan in plans))


def _lessons(
    model: nn.Module,
    request: ForgetSet,
    gone: Tensor,
    others: Tensor | None,
    labels: Tensor | None,
    seed: int,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The lessons, the images that are kept back from them, and the labels of those."""
    if others is None:
        made = painted_lessons(model, request, seed, more=SPARE)
        return made[:-SPARE], views(made[-SPARE:].repeat(VIEWS, 1, 1, 1)), None

    named = predict(model, others).argmax(dim=1) if labels is None else labels.to(gone.device)
    rows = torch.randperm(len(others))
    rows = rows[~gone[named[rows]].cpu()]  # a picture of the class would teach it again
    if len(rows) < 2:
        raise ValueError("These pictures all show a forgotten class. Give some of the others.")
    # The first picture of each class is a lesson, so that none is lost by chance.
    is_first = torch.zeros(len(rows), dtype=torch.bool)
    is_first[np.unique(named[rows].cpu(), return_index=True)[1]] = True
    rows = torch.cat([rows[~is_first], rows[is_first]])
    large, back = is_large(require_card(model)), min(len(rows) // 2, 100)
    back = back if large else max(back, len(rows) // 4)
    held, taught = rows[:back], rows[back:]

    lessons, missing = others[taught], unseen(named[taught], gone)
    cause = cannot_paint(model, len(gone))
    if missing and cause:
        stay = int((~gone).sum())
        raise ValueError(
            f"regrow would lose {len(missing):,} of the {stay:,} classes that stay, such as "
            f"{require_card(model).classes[missing[0]]!r}, as the pictures have too few of them. "
            f"It cannot make stand-ins: {cause}. {PICTURES} {OR_HIDE}"
        )
    if not cause and (missing or (len(lessons) < ENOUGH and not large)):
        lessons = torch.cat([lessons, painted_lessons(model, request, seed)])
    return lessons, others[held], None if labels is None else labels[held]
