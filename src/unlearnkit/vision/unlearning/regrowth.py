"""Forget a class below the last layer: draw the last blocks afresh, and teach them the others.

Small edits to those blocks leave traces that a probe finds. Blocks that start from random weights
know little but what they are taught, which is the old model's view of the other classes.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from unlearnkit._core.checks import COUNT, FRACTION, Range
from unlearnkit._core.progress import progress
from unlearnkit.methods._support.classifier import check_outcome, in_batches, like, predict
from unlearnkit.methods._support.copying import Model, copy_of, editable_copy
from unlearnkit.methods._support.descent import MOMENTUM
from unlearnkit.methods._support.head import Head, head_inputs, head_logits, pool
from unlearnkit.methods._support.request import Request, check_images, check_request
from unlearnkit.vision.networks.fitting import normalised
from unlearnkit.vision.networks.schedules import muon_step
from unlearnkit.vision.unlearning.repainting import gone_classes, stand_ins as stand_ins
from unlearnkit.vision.unlearning.stages import stages_of

TEMPERATURE = 2.0
MUON_RATE, ADAM_RATE = 0.03, 0.01  # for the convolutions, and for everything else
BATCH = 40
POOL, REUSE = 864, 200  # so many views go through the early layers, and serve for so many steps
MOST_CLASSES = 200  # beyond which the stand-ins would take too long, and teach too little


class _Plan(NamedTuple):
    blocks: int
    keep: float
    disguised: int


# Many classes cannot be learned again from nothing, so less is replaced, and more is disguised.
FEW_CLASSES, FOR_FEW, FOR_MANY = 20, _Plan(2, 0.0, 0), _Plan(1, 0.7, 2)


def regrow(
    model: Model,
    images: Tensor,
    labels: Tensor | int,
    *,
    lessons: Tensor | None = None,
    steps: int = 400,
    blocks: int | None = None,
    keep: float | None = None,
    disguised: int | None = None,
    imitation: float = 3.0,
    blinding: float = 0.3,
    seed: int = 0,
) -> Model:
    """Forget the classes in ``labels`` with no retain data, by replacing the model's last blocks.

    Those blocks and the last layer are drawn afresh, and then distilled from the old ones: from
    their answers and their maps of the other classes. Their map of a forgotten class serves only
    as what the new blocks must not be able to draw. This goes deeper than CLUE, and costs accuracy
    and time. The earlier layers are kept, with whatever they know.

    Args:
        model: A convolutional network with BatchNorm, whose last layer reads averaged maps. Its
            last stage starts where the maps shrink for the last time, or where its method
            ``halves`` says, as ``ResNet20``'s does. Any other is refused, with the reason.
        images: Images of the classes to forget, in [0, 1].
        labels: Their classes. Any that the model masks, or that its card lists as forgotten, are
            left out of the new blocks too.
        lessons: The images to distil on, which need no labels. By default :func:`stand_ins` makes
            them. Real images of the other classes are better, if you may use some.
        steps: The number of training steps.
        blocks: At most so many blocks are replaced, from the end of the last stage. A block is one
            of that stage's modules that holds a convolution. More go deeper, and cost more. By
            default it is 2, or 1 with over 20 classes.
        keep: The correlation of the new blocks' first weights with the old ones. 0 discards them,
            which goes deepest and costs most. By default it is 0, or 0.7 with over 20 classes.
        disguised: How many of the 40 lessons of a step are forget images, which the teacher passes
            off as the classes that they resemble. By default it is 0, or 2 with over 20 classes.
        imitation: The weight of the loss on the other classes' maps, which keeps the accuracy.
        blinding: The weight of the loss that keeps the forgotten class's map unreadable.
        seed: Decides each random draw.
    """
    COUNT.check("steps", steps)
    Range(0).check("imitation", imitation)
    Range(0).check("blinding", blinding)
    request = check_request(model, images, labels)
    stages_of(model, request.images)
    gone = gone_classes(model, request)
    given: dict[str, Any] = {"blocks": blocks, "keep": keep, "disguised": disguised}
    plan = FOR_FEW if len(gone) <= FEW_CLASSES else FOR_MANY
    plan = plan._replace(**{name: value for name, value in given.items() if value is not None})
    COUNT.check("blocks", plan.blocks)
    FRACTION.check("keep", plan.keep)
    Range(0, BATCH // 2, whole=True).check("disguised", plan.disguised)
    lessons = _lessons(model, request, gone, seed) if lessons is None else lessons
    lessons = like(model, check_images(lessons))
    if lessons.shape[1:] != request.images.shape[1:]:
        raise ValueError(
            f"The lessons have the shape {tuple(lessons.shape[1:])}, and the images "
            f"{tuple(request.images.shape[1:])}. Resize the lessons."
        )
    with editable_copy(model, seed) as student:
        _distil(student, request, lessons, gone, steps, plan, imitation, blinding)
    check_outcome(student, request.images, request.labels, "regrow")
    return student


def _lessons(model: nn.Module, request: Request, gone: Tensor, seed: int) -> Tensor:
    """Stand-ins for each class that stays. More repainting would make them less lifelike."""
    remedy = "Pass images of them as lessons in Python, or use the default method."
    if len(gone) > MOST_CLASSES:
        raise ValueError(
            f"regrow cannot teach {len(gone):,} classes from stand-ins: its limit is "
            f"{MOST_CLASSES}. {remedy}"
        )
    count = max(360, 7 * len(gone))
    made = stand_ins(
        model, request.images, request.labels, count=count, steps=8, until=0.7, seed=seed
    )
    unseen = (predict(model, made).argmax(dim=1).bincount(minlength=len(gone)) == 0) & ~gone
    if unseen.sum() > len(gone) / 20:
        raise ValueError(
            f"regrow cannot repaint these images as the classes {unseen.nonzero()[:, 0].tolist()}, "
            f"which the new blocks would then lose. {remedy}"
        )
    return made


@torch.no_grad()
def _disguises(
    model: nn.Module, head: Head, request: Request, lessons: Tensor, gone: Tensor
) -> Tensor:
    """For each forget image, the step from its class's mean features to those of its lookalikes.

    Those are the classes that stay, weighted by the old model's answer for the image.
    """

    def read(images: Tensor) -> tuple[Tensor, Tensor]:
        inputs = head_inputs(model, head, images)
        return pool(inputs), head_logits(head, inputs).masked_fill(gone, -torch.inf).softmax(dim=1)

    def means(features: Tensor, shares: Tensor) -> Tensor:  # classes × features
        return shares.T @ features / (shares.sum(dim=0)[:, None] + 1e-6)

    own, lookalikes = read(request.images)
    truth = functional.one_hot(request.labels, len(gone)).to(own)
    return lookalikes @ means(*read(lessons[:2000])) - truth @ means(own, truth)


def _distil(
    model: nn.Module,
    request: Request,
    lessons: Tensor,
    gone: Tensor,
    steps: int,
    plan: _Plan,
    imitation: float,
    blinding: float,
) -> None:
    blocks, keep, disguised = plan
    early, late, head = stages_of(model, lessons).last(blocks)
    disguises = _disguises(model, head, request, lessons, gone) if disguised else None
    old_late, old_head = copy_of(nn.ModuleList([late, head]))
    by_muon = normalised(model, lessons[:2])
    new = nn.ModuleList([late, head]).requires_grad_().train()
    _redraw(new, head, gone, keep)
    filters = {weight for name, weight in model.named_parameters() if name in by_muon}
    velocity: dict[Any, Tensor] = {
        weight: torch.zeros_like(weight) for weight in late.parameters() if weight in filters
    }
    for weight in velocity:  # the scale that Muon's steps assume, and BatchNorm undoes
        weight.detach().mul_(len(weight) ** 0.5 / weight.detach().norm())
    adam = torch.optim.Adam([weight for weight in new.parameters() if weight not in velocity])

    for step in progress(range(steps), "Regrowing"):
        with torch.no_grad():
            if step % REUSE == 0:
                rows = torch.randint(len(request.images), (REUSE, disguised))  # for each step
                drawn = lessons[torch.randint(len(lessons), (POOL,))], request.images[rows.ravel()]
                maps = torch.cat([early(_view(part)) for part in in_batches(torch.cat(drawn))])
                own = maps[POOL:].unflatten(0, rows.shape)
            x = maps[torch.randint(POOL, (BATCH,))]
            x = x.lerp(x.roll(1, 0), torch.rand(BATCH, 1, 1, 1).to(x) / 2)  # blend them in pairs
            x[:disguised] = own[step % REUSE]
            old = old_late(x)
            secrets = _class_maps(old, old_head, gone)[..., gone]
            if disguises is not None:
                old[:disguised] += disguises[rows[step % REUSE], :, None, None]
            taught = _class_maps(old, old_head, gone)
            answer = (_answer(taught, old_head).masked_fill(gone, -torch.inf)).softmax(dim=1)
        features = late(x)
        given = _class_maps(features, head, gone)
        # An answer is one lesson, and a map is one for each place, so the maps teach far faster.
        misfit = (given - taught)[..., ~gone].square().mean() / (taught[..., ~gone].var() + 1e-12)
        trace = _readable(features.movedim(1, 3).flatten(0, 2), secrets.flatten(0, 1))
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


@torch.no_grad()
def _redraw(layers: nn.Module, head: Head, gone: Tensor, keep: float) -> None:
    """Draw the weights afresh, and mix in the old ones so that the two correlate by ``keep``."""
    before = {weight: weight.clone() for weight in layers.parameters()}
    for layer in layers.modules():
        getattr(layer, "reset_parameters", lambda: None)()
    for weight, old in before.items() if keep else ():
        if any(weight is each for each in head.parameters()):
            weight[~gone] = old[~gone].nan_to_num(neginf=0)
        elif weight.ndim > 1:
            noise = weight * old.norm() / weight.norm()
            weight.copy_(keep * old + (1 - keep**2) ** 0.5 * noise)
        else:
            weight.lerp_(old, keep)


def _class_maps(features: Tensor, head: Head | Any, gone: Tensor) -> Tensor:
    """Each logit at each place, less the mean of those that stay: images × places × classes."""
    rows = head.weight.flatten(1)
    maps: Tensor = features.flatten(2).mT @ (rows - rows[~gone].mean(dim=0)).T
    return maps


def _answer(maps: Tensor, head: Head | Any) -> Tensor:
    """The logits of some class maps, softened."""
    return (maps.mean(dim=1) + (0 if head.bias is None else head.bias)) / TEMPERATURE


def _readable(features: Tensor, secrets: Tensor) -> Tensor:
    """The mean share of a secret's variance that a ridge regression on the features explains."""
    centred = (each - each.mean(dim=0) for each in (features, secrets))
    x, y = (each / (each.square().mean(dim=0) + 1e-6).sqrt() for each in centred)
    spread, shared = x.T @ x / len(x) + 0.05 * torch.eye(x.shape[1]).to(x), x.T @ y / len(x)
    explained: Tensor = (shared * torch.linalg.solve(spread, shared)).sum(dim=0)
    return explained.mean()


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
