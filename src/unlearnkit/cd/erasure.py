"""Erase students: remove their rows and ids, and fit each item again without their answers.

A rarely answered item remembers who answered it. Refitting only the items that the students
touched does not help enough, since having been refitted then marks those items. So all are.

The shared weights stay, and so hold a trace. The noise hides it only from an attacker who lacks the
retained answers: with those, anyone can repeat the repair without it.
"""

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from unlearnkit._core.checksums import checksum
from unlearnkit._core.progress import progress
from unlearnkit.cd.exam import Exam, Floats, Ids, Mask, Whole, translate
from unlearnkit.cd.models.diagnoser import leavers_of
from unlearnkit.cd.models.diagnosis import PREDICTION_BATCH, DiagnosisModel, Model, in_batches
from unlearnkit.methods.copying import evaluating

RARE = 100  # an item with fewer retained answers starts again from nothing
ENOUGH = 1000  # an item is refitted on about this many answers at most
ITEM_SPREAD, SKILL_SPREAD = 0.8, 1.0  # the prior's standard deviations, in logits
NOISE = 0.4  # in standard errors of an item's fitted easiness


def erase(model: Model, data: Exam, students: Ids, *, noise: float = NOISE, seed: int = 0) -> Model:
    """Remove students from a model. :func:`forget` describes it, and checks the settings."""
    erased = model.without(leavers_of(model, students))
    absent = set(erased.students).difference(data.students)
    if len(absent) > len(erased.students) / 10:
        raise ValueError(
            f"The data lacks {len(absent):,} of the {len(erased.students):,} students who stay, "
            "and the items would be fitted without them. Pass all that the model was trained on."
        )
    # The noise repeats, and yet only a holder of the old weights could subtract it.
    secret = int(checksum(model.item.weight), 16)
    repair(erased, data, noise, np.random.default_rng([seed, secret]))
    return erased


def repair(model: DiagnosisModel, data: Exam, noise: float, rng: np.random.Generator) -> None:
    """Reset the rare items, and refit each item to the model's own students' answers, in place."""
    translate("item", data.item_index, data.items, model.items)  # an unknown item is an error
    data = data.among(model.students, model.items)
    if not len(data):
        raise ValueError(
            "Nothing would be retained: the data has no answers from the model's other students. "
            "Pass the data that it was trained on. To forget every student, delete the model."
        )
    counts = np.bincount(data.item_index, minlength=len(model.items))
    sample = data.select(rng.random(len(data)) * counts[data.item_index] < ENOUGH)

    rare = counts < RARE
    for table in model.item_tables():
        table.weight.detach()[torch.from_numpy(rare)] = 0
    refit_items(model, sample, rare, noise, rng)


def refit_items(
    model: DiagnosisModel, data: Exam, rare: Mask, noise: float, rng: np.random.Generator
) -> None:
    """Move each item's row, in place, along the one direction that makes the item easier.

    One pass gives each answer's logit z and its slope x along that direction. A move of a is then
    taken to give the logit z + a·x, so that Newton's steps for a need no further pass. Rare items
    that need the same skills share a part of their move, which stands in for their few answers.
    """
    skill_set = model.bank.groups
    data = data.select(skill_set[data.item_index].argsort(kind="stable"))  # few skills in a batch
    z, x, direction = _linearise(model, data)
    y, item = data.correct, data.item_index
    own, shared = np.zeros(len(rare)), np.zeros(skill_set.max() + 1)

    def newton(move: Floats, owner: Whole, slope: Floats, spread: float) -> Floats:
        chance = expit(z + x * (own + rare * shared[skill_set])[item])
        pull = np.bincount(owner, (y - chance) * slope, len(move)) - move / spread**2
        curvature = np.bincount(owner, chance * (1 - chance) * slope**2, len(move)) + spread**-2
        move += (pull / curvature).clip(-1, 1)
        return np.asarray(curvature)

    for _ in range(5):
        if rare.any():
            newton(shared, skill_set[item], x * rare[item], SKILL_SPREAD)
        curvature = newton(own, item, x, ITEM_SPREAD)
    move = own + rare * shared[skill_set] + noise * rng.normal(size=len(own)) / np.sqrt(curvature)
    model.item.weight.detach().add_(torch.from_numpy(move).to(direction)[:, None] * direction)


def _linearise(model: DiagnosisModel, data: Exam) -> tuple[Floats, Floats, Tensor]:
    """Each answer's logit, its slope along its item's direction, and those directions."""
    students, items, _ = model.tensors(data)
    gradients = model.item.weight.new_empty(len(items), model.item.embedding_dim)
    logits, batches = [], in_batches([students, items, gradients], PREDICTION_BATCH)
    with evaluating(model), torch.enable_grad():
        for student, item, gradient in progress(batches, "erasing"):
            row = model.item(item).detach().requires_grad_()
            logit = model.respond_alike(model.student(student).detach(), row, item)
            gradient.copy_(*torch.autograd.grad(logit.sum(), row))
            logits.append(logit.detach())
    direction = torch.zeros_like(model.item.weight).index_add_(0, items, gradients)
    counts = torch.bincount(items, minlength=len(direction))[:, None]
    direction /= counts.clamp(min=1)
    # A move of 1 now adds about 1 logit, but where the network is flat no row is flung far.
    steepness = direction.square().sum(1, keepdim=True)
    direction /= steepness + 0.1 * steepness[counts > 0].median() + 1e-12
    slope = gradients.mul_(direction.index_select(0, items)).sum(1)
    return torch.cat(logits).cpu().numpy(), slope.cpu().numpy(), direction
