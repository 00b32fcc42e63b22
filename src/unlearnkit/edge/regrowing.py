"""Regrow in a request: choose the lessons, attack the result, and go deeper while that succeeds."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unlearnkit.edge.effects import Damage, damage, is_large, stand_in_damage
from unlearnkit.methods._support.classifier import like, predict
from unlearnkit.methods._support.copying import seeded
from unlearnkit.methods._support.request import Request, check_request
from unlearnkit.vision.networks.storage import require_card, with_card
from unlearnkit.vision.unlearning.detectors import without_pictures
from unlearnkit.vision.unlearning.regrowth import Plan, plan_for, regrow
from unlearnkit.vision.unlearning.repainting import (
    PICTURES,
    cannot_paint,
    gone_classes,
    painted_lessons,
    require_painting,
    unseen,
    views,
)
from unlearnkit.vision.unlearning.stages import OR_HIDE, last_blocks

MOST_FOUND = 1 / 3  # The attacks find nearly a fifth of a class in networks that never saw it.
ENOUGH = 360  # real lessons need no stand-ins beside them. Nor do large ones: painting is slow
SPARE, VIEWS = 72, 8  # stand-ins that are kept back, and the views of each that are measured on


def survives(attacks: Mapping[str, float]) -> bool:
    """Whether no attack found too much of the class."""
    return not any(share > MOST_FOUND for share in attacks.values())


def check_regrowable(model: nn.Module, has_others: bool) -> None:
    """Raise, with the cause and the other methods, unless this model can be regrown."""
    card = require_card(model)
    with seeded(0):
        last_blocks(model, like(model, torch.rand(1, *card.image_shape)), 1)
    if not has_others:
        require_painting(model, len(card.classes))


def regrow_and_attack(
    model: nn.Module,
    images: Tensor,
    label: int,
    tried: Tensor,
    others: Tensor | None,
    labels: Tensor | None,
    *,
    seed: int,
    **settings: Any,
) -> tuple[nn.Module, dict[str, float], Damage]:
    """The first regrown model that survives, or the last, with its attacks and its damage.

    The attacks are scored on the ``tried`` images, against others that were no lessons.
    """
    request, card = check_request(model, images, label), require_card(model)
    others = settings.pop("lessons", None) if others is None else others
    with seeded(seed):
        lessons, held, truth = _lessons(model, request, others, labels, seed)
    gone = tuple(gone_classes(model, request).nonzero()[:, 0].tolist())
    plans = _plans(model, request, settings)
    for plan in plans:
        new = regrow(model, images, label, lessons=lessons, seed=seed, **settings | plan._asdict())
        attacks = without_pictures(new, label, tried, held)
        if survives(attacks) or plan is plans[-1]:
            break
        print("An attack on the weights found the class. Going deeper ...", file=sys.stderr)
    with_card(new, replace(card, forgotten=gone))
    harm = stand_in_damage(model, new, held) if others is None else damage(model, new, held, truth)
    return new, attacks, harm


def _plans(model: nn.Module, request: Request, settings: Mapping[str, Any]) -> list[Plan]:
    """The usual plan, and deeper ones. Settings that were given hold in each."""
    usual = plan_for(model, request.images, len(request.forgotten))
    deeper = []
    if not is_large(require_card(model)):  # or each try would take minutes
        stage = len(last_blocks(model, request.images, 2 * usual.blocks))
        deeper = [Plan(min(stage, times * usual.blocks), usual.keep, 4) for times in (1, 2)]
    given = {name: settings[name] for name in Plan._fields if settings.get(name) is not None}
    return list(dict.fromkeys(plan._replace(**given) for plan in (usual, *deeper)))


def _lessons(
    model: nn.Module, request: Request, others: Tensor | None, labels: Tensor | None, seed: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The lessons, the images that are kept back from them, and the labels of those."""
    if others is None:
        made = painted_lessons(model, request, seed, more=SPARE)
        return made[:-SPARE], views(made[-SPARE:].repeat(VIEWS, 1, 1, 1)), None

    gone = gone_classes(model, request)
    named = predict(model, others).argmax(dim=1) if labels is None else labels.to(gone.device)
    rows = torch.randperm(len(others))
    rows = rows[~gone[named[rows]].cpu()]  # a picture of the class would teach it again
    if len(rows) < 2:
        raise ValueError("These pictures all show a forgotten class. Give some of the others.")
    # The first picture of each class is a lesson, so that none is lost by chance.
    seconds = _repeats(named[rows].cpu())
    rows = torch.cat([rows[seconds], rows[~seconds]])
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


def _repeats(labels: Tensor) -> Tensor:
    """For each label, whether it came before."""
    repeats = torch.ones(len(labels), dtype=torch.bool)
    repeats[np.unique(labels.numpy(), return_index=True)[1]] = False
    return repeats
