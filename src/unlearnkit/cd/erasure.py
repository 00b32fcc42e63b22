"""Erase students: remove their rows and ids, and fit each item again without their answers.

A rarely answered item remembers who answered it. Refitting only the items that the students
touched does not help enough, since having been refitted then marks those items. So all are.

The shared weights stay, and so hold a trace. The noise hides it only from an attacker who lacks the
retained answers: with those, anyone can repeat the repair without it.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from unlearnkit._core.checksums import checksum
from unlearnkit._core.progress import progress
from unlearnkit.cd.exam import Exam, Floats, Ids, Mask, Whole, skill_sets
from unlearnkit.cd.models.diagnoser import leavers_of
from unlearnkit.cd.models.diagnosis import PREDICTION_BATCH, DiagnosisModel, Model, in_batches
from unlearnkit.methods.copying import evaluating

RARE = 100  # an item with fewer retained answers starts again from nothing
ENOUGH = 1000  # an item is refitted on about this many answers at most
ITEM_SPREAD, SKILL_SPREAD = 0.8, 1.0  # the prior's standard deviations, in logits
NOISE = 0.4  # in standard errors of an item's fitted easiness


class Answers(NamedTuple):
    """The retained answers, as rows of the model's tables."""

    student: Tensor
    item: Tensor
    correct: Tensor

    def take(self, which: Tensor) -> "Answers":
        return Answers(*(column[which] for column in self))


def erase(model: Model, data: Exam, students: Ids, *, noise: float = NOISE, seed: int = 0) -> Model:
    """Remove students from a model. :func:`forget` describes it, and checks the settings."""
    erased = model.without(leavers_of(model, students))
    answers = Answers(*erased.tensors(data, unknown="stranger"))
    retained = answers.student >= 0
    if not retained.any():
        raise ValueError(
            "Nothing would be retained: the data has no answers from the model's other students. "
            "Pass the data that it was trained on. To forget every student, delete the model."
        )
    absent = set(erased.students).difference(data.students)
    if len(absent) > len(erased.students) / 10:
        raise ValueError(
            f"The data lacks {len(absent):,} of the {len(erased.students):,} students who stay, "
            "and the items would be fitted without them. Pass all that the model was trained on."
        )
    repair(erased, answers.take(retained), noise, _secret_generator(model, seed))
    return erased


def repair(
    erased: DiagnosisModel, answers: Answers, noise: float, rng: np.random.Generator
) -> None:
    """Reset the rare items, and refit each item to the answers, in place."""
    counts = torch.bincount(answers.item, minlength=len(erased.items))
    drawn = torch.from_numpy(rng.random(len(answers.item)))
    sampled = (drawn * counts[answers.item].cpu() < ENOUGH).to(counts.device)

    rare = counts < RARE
    for table in erased.item_tables():
        table.weight.detach()[rare] = 0
    refit_items(erased, answers.take(sampled), rare.cpu().numpy(), noise, rng)


def refit_items(
    model: DiagnosisModel,
    answers: Answers,
    rare: Mask,
    noise: float,
    rng: np.random.Generator,
) -> None:
    """Move each item's row, in place, along the one direction that makes the item easier.

    One pass gives each answer's logit z and its slope x along that direction. A move of a is then
    taken to give the logit z + a·x, so that Newton's steps for a need no further pass. Rare items
    that need the same skills share a part of their move, which stands in for their few answers.
    """
    skill_set = skill_sets(model.bank.q_matrix)
    alike = torch.from_numpy(skill_set).to(answers.item)[answers.item].argsort(stable=True)
    answers = answers.take(alike)  # few skills in each batch
    logit, gradient = _linearise(model, answers)
    rows = model.item.weight.detach()
    direction = torch.zeros_like(rows).index_add_(0, answers.item, gradient)
    counts = torch.bincount(answers.item, minlength=len(rows))[:, None]
    direction /= counts.clamp(min=1)
    # A move of 1 now adds about 1 logit, but where the network is flat no row is flung far.
    steepness = direction.square().sum(1, keepdim=True)
    direction /= steepness + 0.1 * steepness[counts > 0].median() + 1e-12
    slope = gradient.mul_(direction.index_select(0, answers.item)).sum(1)

    z, x, y, item = (each.cpu().numpy() for each in (logit, slope, answers.correct, answers.item))
    own, shared = np.zeros(len(rows)), np.zeros(skill_set.max() + 1)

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
    rows += torch.from_numpy(move).to(rows)[:, None] * direction


def _linearise(model: DiagnosisModel, answers: Answers) -> tuple[Tensor, Tensor]:
    """Each answer's logit, and its gradient in its item's row."""
    gradients = model.item.weight.new_empty(len(answers.item), model.item.embedding_dim)
    logits, batches = [], in_batches([*answers[:2], gradients], PREDICTION_BATCH)
    with evaluating(model), torch.enable_grad():
        for student, item, gradient in progress(batches, "erasing"):
            row = model.item(item).detach().requires_grad_()
            logit = model.respond_alike(model.student(student).detach(), row, item)
            gradient.copy_(*torch.autograd.grad(logit.sum(), row))
            logits.append(logit.detach())
    return torch.cat(logits), gradients


def _secret_generator(model: DiagnosisModel, seed: int) -> np.random.Generator:
    """Random numbers that repeat, and that only a holder of the old weights could subtract."""
    return np.random.default_rng([seed, int(checksum(model.item.weight), 16)])
