"""Forget a class below the last layer: discard the last stage, and grow a new one without it.

Edits to that stage leave traces that a probe finds. A stage that starts from random weights knows
only what it is taught, and it is taught the old model's opinion of the other classes.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from unlearnkit._core.checks import COUNT, Range
from unlearnkit._core.progress import progress
from unlearnkit.methods._support.classifier import (
    VALUES,
    check_outcome,
    in_batches,
    like,
    logits,
    predict,
)
from unlearnkit.methods._support.copying import Model, copy_of, editable_copy
from unlearnkit.methods._support.descent import MOMENTUM
from unlearnkit.methods._support.head import Head
from unlearnkit.methods._support.request import Request, check_images, check_request
from unlearnkit.vision.networks.fitting import normalised
from unlearnkit.vision.networks.schedules import muon_step
from unlearnkit.vision.networks.storage import card_of
from unlearnkit.vision.unlearning.stages import stages_of

TEMPERATURE = 2.0
MUON_RATE, ADAM_RATE = 0.05, 0.03  # for the convolutions, and for everything else
STAND_INS = {"count": 360, "steps": 8}  # more repainting only makes them less like real images
BATCH = 40
POOL, REUSE = 864, 200  # so many views go through the early layers, and serve for so many steps
MOST_CLASSES = 200  # beyond which the stand-ins would not show each class even a few times


def stand_ins(
    model: nn.Module,
    images: Tensor,
    labels: Tensor | int,
    *,
    count: int = 288,
    steps: int = 20,
    seed: int = 0,
) -> Tensor:
    """Make images of the *other* classes, by repainting those of the class to forget.

    Each image descends on the model's loss for another class. A second loss keeps each batch's
    statistics near those that BatchNorm stored from the real data, as in DeepInversion (Yin et
    al., 2020). The first three arguments are those of :func:`regrow`.
    """
    COUNT.check("count", count)
    COUNT.check("steps", steps)
    request = check_request(model, images, labels)
    others, reach = (~_gone(model, request)).nonzero()[:, 0], images.shape[-1] // 16
    strangeness: list[Tensor] = []

    def compare(norm: Any, inputs: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(inputs[0], dim=(0, 2, 3))
        stored = norm.running_var + norm.eps
        stretch = ((variance + norm.eps) / stored).sqrt() - 1
        strangeness.append(((mean - norm.running_mean) ** 2 / stored + stretch**2).mean())

    with editable_copy(model, seed) as critic:
        critic.requires_grad_(False)
        for layer in critic.modules():
            if isinstance(layer, nn.BatchNorm2d) and layer.track_running_stats:
                layer.register_forward_pre_hook(compare)
        made, size = [], min(72, max(8, VALUES // images[0].numel()))
        for numbers in progress(torch.arange(count).tensor_split(-(-count // size)), "Repainting"):
            batch = request.images[torch.randint(len(images), numbers.shape)].requires_grad_()
            optimiser = torch.optim.Adam([batch], 0.05, betas=(0.5, 0.9))
            for step in range(steps):
                strangeness.clear()
                view = batch.roll(torch.randint(-reach, reach + 1, (2,)).tolist(), (2, 3))
                outputs = logits(critic, view.flip(3) if reach and step % 2 else view)
                loss = functional.cross_entropy(outputs, others[numbers % len(others)])
                (batch.grad,) = torch.autograd.grad(loss + 3 * sum(strangeness), batch)
                optimiser.step()
                batch.detach().clamp_(0, 1)
            made.append(batch.detach())
    return torch.cat(made)


def regrow(
    model: Model,
    images: Tensor,
    labels: Tensor | int,
    *,
    lessons: Tensor | None = None,
    steps: int = 400,
    imitation: float = 3.0,
    blinding: float = 0.3,
    seed: int = 0,
) -> Model:
    """Forget the classes in ``labels`` with no retain data, by replacing the model's last stage.

    That stage and the last layer are drawn afresh, and then distilled from the old ones: from their
    answers and their maps of the other classes. Their map of a forgotten class serves only as
    what the new stage must not be able to draw. This goes
    deeper than CLUE, and costs accuracy and time. The early layers are kept, with whatever they
    know.

    Args:
        model: A convolutional network with BatchNorm, whose last layer reads averaged maps. Its
            last stage starts where the maps shrink for the last time, or where its method
            ``halves`` says, as ``ResNet20``'s does. Any other is refused, with the reason.
        images: Images of the classes to forget, in [0, 1].
        labels: Their classes. Any that the model masks, or that its card lists as forgotten, are
            left out of the new stage too.
        lessons: The images to distil on, which need no labels. By default :func:`stand_ins` makes
            them. Real images of the other classes are better, if you may use some.
        steps: The number of training steps.
        imitation: The weight of the loss on the other classes' maps, which keeps the accuracy.
        blinding: The weight of the loss that keeps the forgotten class's map unreadable.
        seed: Decides each random draw.
    """
    COUNT.check("steps", steps)
    Range(0).check("imitation", imitation)
    Range(0).check("blinding", blinding)
    request = check_request(model, images, labels)
    stages_of(model, request.images)
    if lessons is None:
        if len(request.forgotten) > MOST_CLASSES:
            raise ValueError(
                f"regrow cannot teach {len(request.forgotten):,} classes from stand-ins: its limit "
                f"is {MOST_CLASSES}. Pass images of them as lessons, or use the default method."
            )
        lessons = stand_ins(model, images, labels, seed=seed, **STAND_INS)
    lessons = like(model, check_images(lessons))
    if lessons.shape[1:] != request.images.shape[1:]:
        raise ValueError(
            f"The lessons have the shape {tuple(lessons.shape[1:])}, and the images "
            f"{tuple(request.images.shape[1:])}. Resize the lessons."
        )
    with editable_copy(model, seed) as student:
        _distil(student, lessons, _gone(model, request), steps, imitation, blinding)
    check_outcome(student, request.images, request.labels, "regrow")
    return student


def _gone(model: nn.Module, request: Request) -> Tensor:
    """For each class, whether it is to be forgotten now or was before."""
    gone = request.forgotten | predict(model, request.images[:1])[0].isneginf()
    if card := card_of(model):
        gone[list(card.forgotten)] = True
    if gone.all():
        raise ValueError("Each other class is forgotten already, so nothing would be left.")
    return gone


def _distil(
    model: Any, lessons: Tensor, gone: Tensor, steps: int, imitation: float, blinding: float
) -> None:
    early, late, head = stages_of(model, lessons)
    old_late, old_head = copy_of(nn.ModuleList([late, head]))
    by_muon = normalised(model, lessons[:2])
    new = nn.ModuleList([late, head]).requires_grad_().train()
    for layer in new.modules():
        getattr(layer, "reset_parameters", lambda: None)()
    filters = {weight for name, weight in model.named_parameters() if name in by_muon}
    velocity = {
        weight: torch.zeros_like(weight) for weight in late.parameters() if weight in filters
    }
    adam = torch.optim.Adam([weight for weight in new.parameters() if weight not in velocity])

    for step in progress(range(steps), "Regrowing"):
        with torch.no_grad():
            if step % REUSE == 0:
                views = in_batches(lessons[torch.randint(len(lessons), (POOL,))])
                maps = torch.cat([early(_view(part)) for part in views])
            x = maps[torch.randint(POOL, (BATCH,))]
            x = x.lerp(x.roll(1, 0), torch.rand(BATCH, 1, 1, 1).to(x) / 2)  # blend them in pairs
            taught = _class_maps(old_late(x), old_head, gone)
            answer = (_answer(taught, old_head).masked_fill(gone, -torch.inf)).softmax(dim=1)
        features = late(x)
        given = _class_maps(features, head, gone)
        # An answer is one lesson, and a map is one for each place, so the maps teach far faster.
        misfit = (given - taught)[..., ~gone].square().mean() / (taught[..., ~gone].var() + 1e-12)
        trace = _readable(features.movedim(1, 3).flatten(0, 2), taught[..., gone].flatten(0, 1))
        loss = functional.cross_entropy(_answer(given, head), answer)
        new.zero_grad()
        torch.autograd.backward(loss + imitation * misfit + blinding * trace)

        done = (step + 0.5) / steps
        factor = min(done / 0.1, (1 - done) / 0.9)
        adam.param_groups[0]["lr"] = ADAM_RATE * factor
        adam.step()
        with torch.no_grad():
            for weight, speed in velocity.items():
                speed.mul_(MOMENTUM).add_(weight.grad)
                muon_step(weight, weight.grad + MOMENTUM * speed, MUON_RATE * factor)


def _class_maps(features: Tensor, head: Head | Any, gone: Tensor) -> Tensor:
    """Each logit at each place, less the mean of those that stay: images × places × classes."""
    rows = head.weight.flatten(1)
    maps: Tensor = features.flatten(2).mT @ (rows - rows[~gone].mean(dim=0)).T
    return maps


def _answer(maps: Tensor, head: Head | Any) -> Tensor:
    """The logits of some class maps, softened."""
    return (maps.mean(dim=1) + (0 if head.bias is None else head.bias)) / TEMPERATURE


def _readable(features: Tensor, secret: Tensor) -> Tensor:
    """The share of the secret's variance that a ridge regression on the features explains."""
    features, secret = features - features.mean(dim=0), secret - secret.mean(dim=0)
    features = features / (features.square().mean(dim=0) + 1e-6).sqrt()
    spread = features.T @ features / len(features) + 0.05 * torch.eye(features.shape[1]).to(secret)
    shared = features.T @ secret / len(features)
    explained: Tensor = (shared * torch.linalg.solve(spread, shared)).sum()
    return explained / (secret.square().mean(dim=0).sum() + 1e-12)


def _view(images: Tensor) -> Tensor:
    """Each image enlarged, moved and perhaps mirrored, at random. A tiny one would not survive."""
    if min(images.shape[2:]) < 16:
        return images
    count = len(images)
    affine = (1 - 0.3 * torch.rand(count, 1, 1)) * torch.eye(2, 3)
    affine[:, :, 2] = (torch.rand(count, 2) - 0.5) / 2
    affine[:, 0, 0] *= torch.randint(2, (count,)) * 2 - 1
    grid = functional.affine_grid(affine.to(images), list(images.shape), align_corners=False)
    moved = functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
    return moved.contiguous(memory_format=torch.channels_last)
