"""Forget a class below the last layer: draw the last blocks afresh, and teach them the others.

Small edits to those blocks leave traces that a probe finds. Blocks that start from random weights
know little but what they are taught, which is the old model's view of the other classes.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Annotated, Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from unlearnkit._core.checks import Count, NonNegative, Range, Share, validated
from unlearnkit._core.progress import progress
from unlearnkit.methods.classifier import MOMENTUM, in_batches, like
from unlearnkit.methods.copying import Model, copy_of
from unlearnkit.methods.descent import one_cycle
from unlearnkit.methods.forget_set import ForgetSet, check_forget_set, check_images, unlearned
from unlearnkit.methods.last_layer import Head, head_inputs, pool
from unlearnkit.methods.perturbing import secret_generator
from unlearnkit.vision.networks.fitting import muon_step, normalised
from unlearnkit.vision.unlearning.detectors import last_writers, spare_directions
from unlearnkit.vision.unlearning.repainting import gone_classes, painted_lessons, views
from unlearnkit.vision.unlearning.rows import seal_rows
from unlearnkit.vision.unlearning.stages import Cut, last_blocks

STEPS, IMITATION, BLINDING = 400, 3.0, 0.3
TEMPERATURE = 2.0
MUON_RATE, ADAM_RATE = 0.03, 0.01  # for the convolutions, and for everything else
BATCH = 40
POOL, REUSE = 864, 200  # so many views go through the early layers, and serve for so many steps
# A large network gets fewer views and smaller batches: at most so many multiplications go into
# all the views, and into one batch's pass through the last blocks.
VIEWS_WORK, BATCH_WORK = 5e12, 5e9
COLOURS = 3  # a layer with no more inputs than this reads the picture itself
MINGLING = 1 / 3  # the weight of the second loss, beside the first


class Plan(NamedTuple):
    """How much is replaced, and how. The fields are keywords of :func:`regrow`."""

    blocks: int
    keep: float
    disguised: int

    def but(self, given: Mapping[str, Any]) -> "Plan":
        """This plan, but for those of its fields that are given, and are not ``None``."""
        names = [name for name in self._fields if given.get(name) is not None]
        return self._replace(**{name: given[name] for name in names})


def plan_for(model: nn.Module, request: ForgetSet) -> Plan:
    """Many classes, or a large block, cannot be learned again from nothing in a few minutes."""
    (cut,) = last_blocks(model, request.images, 1, request.head)
    if len(request.forgotten) > 20 or BATCH * cut.work[1] > BATCH_WORK:
        return Plan(blocks=1, keep=0.7, disguised=2)
    return Plan(blocks=2, keep=0.0, disguised=0)


def regrow(
    model: Model,
    images: Tensor,
    labels: Tensor | int,
    *,
    lessons: Tensor | None = None,
    steps: int = STEPS,
    blocks: int | None = None,
    keep: float | None = None,
    disguised: int | None = None,
    imitation: float = IMITATION,
    blinding: float = BLINDING,
    seed: int = 0,
) -> Model:
    """Forget the classes in ``labels`` with no retain data, by replacing the model's last blocks.

    Those blocks and the last layer are drawn afresh, and then distilled from the old ones: from
    their answers and their maps of the other classes. Their map of a forgotten class serves only
    as what the new blocks must not be able to draw. What the last stage's other blocks write
    along the class's direction is replaced with noise. The class is then sealed, with the
    other rows centred. This goes deeper than CLUE, and costs accuracy and time. The earlier layers
    are kept, with whatever they know. :func:`unlearnkit.edge.forget_class` also tests the result.

    Args:
        model: A classifier in torch, with a layer that makes its logits and some layers below it.
        images: Images of the classes to forget, in [0, 1].
        labels: Their classes. Any that the model masks, or that its card lists as forgotten, are
            left out of the new blocks too.
        lessons: The images to distil on, which need no labels, and should show each other class.
            By default :func:`stand_ins` makes them, for a network with BatchNorm and up to 200
            classes. Any other network needs real ones.
        steps: The number of training steps.
        blocks: At most so many blocks are replaced, from the end of the last stage. A block is a
            residual block, a transformer's layer, or one layer of a plain network. More go deeper,
            and cost more. By default it is 2, or 1 with over 20 classes or a large network.
        keep: The correlation of the new blocks' first weights with the old ones. 0 discards them,
            which goes deepest and costs most. By default it is 0, or 0.7 in those two cases.
        disguised: How many of 40 lessons are forget images, which the teacher passes off as the
            classes that they resemble. By default it is 0, or 2 in those two cases.
        imitation: The weight of the loss on the other classes' maps, which keeps the accuracy.
        blinding: The weight of the loss that keeps the forgotten class's map unreadable, and the
            disguised images' features among the others'.
        seed: Decides each random draw.
    """
    edit = partial(
        regrow_blocks,
        lessons=lessons,
        steps=steps,
        blocks=blocks,
        keep=keep,
        disguised=disguised,
        imitation=imitation,
        blinding=blinding,
        seed=seed,
    )
    return unlearned("regrow", edit, model, check_forget_set(model, images, labels), seed)


@validated
def regrow_blocks(
    model: nn.Module,
    request: ForgetSet,
    *,
    lessons: Tensor | None = None,
    steps: Count = STEPS,
    blocks: Count | None = None,
    keep: Share | None = None,
    disguised: Annotated[int, Range(0, BATCH // 2, whole=True)] | None = None,
    imitation: NonNegative = IMITATION,
    blinding: NonNegative = BLINDING,
    seed: int,
) -> nn.Module:
    """:func:`regrow`, in place."""
    gone = gone_classes(model, request)
    plan = plan_for(model, request).but({"blocks": blocks, "keep": keep, "disguised": disguised})
    if lessons is None:
        lessons = painted_lessons(model, request, seed)
    lessons = like(model, check_images(lessons))
    if lessons.shape[1:] != request.images.shape[1:]:
        raise ValueError(
            f"The lessons have the shape {tuple(lessons.shape[1:])}, and the images "
            f"{tuple(request.images.shape[1:])}. Resize the lessons."
        )

    # 1. The blocks that are kept stop writing the class.
    cut = last_blocks(model, request.images, plan.blocks, request.head)[-1]
    secrets = _secrets(model, request, lessons, gone)
    _project(model, cut, secrets, gone, seed)

    # 2. A copy of the model becomes the teacher, and the last blocks are drawn afresh.
    batch = round(min(BATCH, max(4, BATCH_WORK / cut.work[1])))
    disguised = math.ceil(plan.disguised * batch / BATCH)
    course = _teach(copy_of(model), cut, request, lessons, gone, batch, disguised, steps)
    _redraw(model, cut, gone, plan.keep)

    # 3. The new blocks learn the classes that stay.
    head, descend = cut.head.of(model), _optimiser(model, cut, batch)
    mingling = Mingling(head, gone, disguised)
    for step, (x, answer, taught, old_places) in enumerate(course):
        features, places = cut.late(model, x)
        # An answer is one lesson, and a map is one for each place, so the maps teach far faster.
        misfit = (_class_maps(places, head, gone) - taught).square().mean() / (taught.var() + 1e-12)
        loss = functional.cross_entropy(_answer(features, head, gone)[:, ~gone], answer[:, ~gone])
        old_maps = (old_places @ secrets.T).flatten(0, 1)
        trace = readable(places.flatten(0, 1), old_maps) + mingling(features, step)
        descend(loss + imitation * misfit + blinding * trace, one_cycle((step + 0.5) / steps))
    seal_rows(model, gone.nonzero()[:, 0].tolist(), request.head, request.images, centre=True)
    return model


def _secrets(model: nn.Module, request: ForgetSet, lessons: Tensor, gone: Tensor) -> Tensor:
    """The directions in which the forgotten classes' features lie, one in each row."""
    head = request.head.of(model)
    rows = head.weight.detach().flatten(1)
    secrets = rows[gone] - rows[~gone].mean(dim=0)
    secrets = secrets[secrets.norm(dim=1) > 0.01 * rows.norm(dim=1).mean()]
    if len(secrets) < gone.sum():  # a row was sealed, and the images must stand for it
        own, rest = (pool(head_inputs(model, head, x[:64])) for x in (request.images, lessons))
        secrets = torch.cat([secrets, (own.mean(dim=0) - rest.mean(dim=0))[None]])
    return secrets


@torch.no_grad()
def _project(model: nn.Module, cut: Cut, secrets: Tensor, gone: Tensor, seed: int) -> None:
    """Stop the last stage's kept blocks from writing along these directions.

    Each block of a residual network adds to the same features, so each holds a detector. The part
    of a direction that tells the other classes apart is spared.
    """
    # Whoever could draw the same noise would find it in the weights, and so learn the direction.
    generator = secret_generator(model, seed)
    spare = spare_directions(cut.head.of(model).weight.flatten(1)[~gone].float())
    replaced = set(map(model.get_submodule, cut.layers))
    for layer, scale, mean in last_writers(model, cut.head, cut.decoys).values():
        # A transformer's patch embedding reads bare pixels, and is no block. With no BatchNorm to
        # scale it, noise there is as strong as the picture, and some draws spoil the teacher.
        is_embedding = mean is None and layer.weight.shape[1] <= COLOURS
        if layer in replaced or is_embedding or not len(spare):
            continue
        basis = torch.linalg.qr((secrets.float() @ spare.T @ spare * scale).T)[0].to(layer.weight)
        weight = layer.weight.flatten(1)
        # An empty direction would stand out, so it gets noise of a middling strength.
        usual = torch.linalg.svdvals(scale[:, None] * weight).median()
        drawn = generator.normal(size=(basis.shape[1], weight.shape[1]))
        noise = functional.normalize(torch.from_numpy(drawn).to(weight))
        noise *= usual / (scale[:, None] * basis).norm(dim=0)[:, None]
        layer.weight += (basis @ (noise - basis.T @ weight)).view(layer.weight.shape)
        if mean is not None:
            mean -= basis @ basis.T @ mean


@torch.no_grad()
def _teach(
    teacher: nn.Module,
    cut: Cut,
    request: ForgetSet,
    lessons: Tensor,
    gone: Tensor,
    batch: int,
    disguised: int,
    steps: int,
) -> Iterator[tuple[Tensor, ...]]:
    """For each step: what reaches the cut, the answer, the maps to copy, and the old features.

    The first ``disguised`` images of a batch are the forgotten class's.
    """
    head = cut.head.of(teacher)
    affordable = max(batch, int(VIEWS_WORK / (cut.work[0] + 1)))
    size = min(affordable, max(POOL, len(gone)))
    reuse = REUSE if affordable >= size * steps / REUSE else steps
    count = min(size // 2, disguised * reuse, 4 * len(request.images))

    def early(images: Tensor) -> Tensor:
        parts = progress(in_batches(images), "Preparing lessons")
        return torch.cat([cut.early(teacher, views(part)) for part in parts])

    def late(maps: Tensor) -> Tensor:
        return torch.cat([cut.late(teacher, x)[0] for x in maps.split(batch)])

    for step in progress(range(steps), "Regrowing"):
        if step % reuse == 0:  # send fresh views through the early layers
            maps = early(lessons[_rows(len(lessons), size - count // 2)])
            if disguised:
                chosen = request.take(_rows(len(request.images), count))
                own = early(chosen.images)
                disguises = _disguises(head, late(own), late(maps), chosen.labels, gone)
        x = maps[torch.randint(len(maps), (batch,))]
        shares = torch.rand(batch, *[1] * (x.ndim - 1)).to(x) / 2
        x = x.lerp(x.roll(1, 0), shares)  # blend them in pairs
        shift = x.new_zeros(batch, head.weight.shape[1])
        if disguised:
            rows = torch.randint(len(own), (disguised,))
            x[:disguised], shift[:disguised] = own[rows], disguises[rows]
        features, places = cut.late(teacher, x)
        answer = _answer(features + shift, head, gone).softmax(dim=1)
        yield x, answer, _class_maps(places + shift[:, None], head, gone), places


def _rows(size: int, count: int) -> Tensor:
    """So many rows at random, with none twice before each has had its turn."""
    return torch.randperm(size)[torch.arange(count) % size]


def _disguises(head: Head, own: Tensor, lessons: Tensor, labels: Tensor, gone: Tensor) -> Tensor:
    """For each forget image, the step from its class's mean features to those of its lookalikes.

    Those are the classes that stay, weighted by the old model's answer for the image. ``own`` and
    ``lessons`` are features.
    """

    def answers(features: Tensor) -> Tensor:
        return (TEMPERATURE * _answer(features, head, gone)).softmax(dim=1)

    def means(features: Tensor, shares: Tensor) -> Tensor:  # classes × features
        return shares.T @ features / (shares.sum(dim=0)[:, None] + 1e-6)

    truth = functional.one_hot(labels, len(gone)).to(own)
    return answers(own) @ means(lessons, answers(lessons)) - truth @ means(own, truth)


@torch.no_grad()
def _redraw(model: nn.Module, cut: Cut, gone: Tensor, keep: float) -> None:
    """Draw the weights afresh, and mix in the old ones so that the two correlate by ``keep``."""
    for name in cut.layers:
        layer = model.get_submodule(name)
        before = {weight: weight.clone() for weight in layer.parameters(recurse=False)}
        getattr(layer, "reset_parameters", lambda: None)()
        if not keep:
            continue
        for weight, old in before.items():
            if name == cut.head.name:
                weight[~gone] = old[~gone]
            elif weight.ndim > 1:
                noise = weight * old.norm() / weight.norm()
                weight.copy_(keep * old + (1 - keep**2) ** 0.5 * noise)
            else:
                weight.copy_(old)


def _optimiser(model: nn.Module, cut: Cut, batch: int) -> Callable[[Tensor, float], None]:
    """Thaw the last blocks. The result moves them down a loss, with its rates times a factor."""
    by_muon = normalised(model, cut.decoys)
    model.requires_grad_(False)
    velocity, groups = {}, []
    for layer in cut.layers:
        module = model.get_submodule(layer)
        module.training = isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)
        for weight in module.parameters(recurse=False):
            if weight in by_muon and batch == BATCH:  # on a large block it costs too much
                weight.mul_(len(weight) ** 0.5 / weight.norm())  # BatchNorm undoes the scale
                velocity[weight] = torch.zeros_like(weight)
            else:  # a step of each weight adds up over a unit's inputs
                rate = ADAM_RATE * min(1, 64 / weight[0].numel()) * (batch / BATCH) ** 0.5
                groups.append({"params": [weight], "lr": rate, "peak": rate})
            weight.requires_grad_()
    adam = torch.optim.Adam(groups)

    def descend(loss: Tensor, factor: float) -> None:
        model.zero_grad()
        loss.backward()
        for group in adam.param_groups:
            group["lr"] = group["peak"] * factor
        adam.step()
        with torch.no_grad():
            for weight, speed in velocity.items():
                slope = cast(Tensor, weight.grad)
                speed.mul_(MOMENTUM).add_(slope)
                muon_step(weight, slope + MOMENTUM * speed, MUON_RATE * factor)

    return descend


def _class_maps(places: Tensor, head: Head, gone: Tensor) -> Tensor:
    """Each logit that stays, at each place, less their mean: images × places × classes."""
    rows = head.weight.flatten(1)
    return (places @ (rows - rows[~gone].mean(dim=0)).T)[..., ~gone]


def _answer(features: Tensor, head: Head, gone: Tensor) -> Tensor:
    """The logits, softened, with the forgotten classes struck out."""
    logits = functional.linear(features, head.weight.flatten(1), head.bias)
    return (logits / TEMPERATURE).masked_fill(gone, -torch.inf)


def readable(features: Tensor, secrets: Tensor) -> Tensor:
    """The mean share of a secret's variance that a ridge regression on the features explains."""
    centred = (each - each.mean(dim=0) for each in (features, secrets))
    x, y = (each / (each.square().mean(dim=0) + 1e-6).sqrt() for each in centred)
    spread, shared = x.T @ x / len(x) + 0.05 * torch.eye(x.shape[1]).to(x), x.T @ y / len(x)
    explained: Tensor = (shared * torch.linalg.solve(spread, shared)).sum(dim=0)
    return explained.mean()


class Mingling:
    """How far the first ``count`` images of a batch, the forgotten class's, stand from the rest.

    The distance is in standard deviations, along the direction that has told the two apart in the
    last ten steps or so. Only the features that the last layer does not read count. The others
    decide the answers, and may differ.
    """

    def __init__(self, head: Head, gone: Tensor, count: int) -> None:
        self.head, self.stay, self.count = head, ~gone, count
        self.gap = self.variance = head.weight.new_zeros(head.weight.shape[1])

    def __call__(self, features: Tensor, step: int) -> Tensor | float:
        if not self.count or self.stay.sum() >= features.shape[1]:  # then it reads them all
            return 0.0
        if step % 10 == 0:
            rows = self.head.weight.detach().flatten(1)[self.stay]
            self.read = torch.linalg.qr((rows[1:] - rows[0]).T)[0]
        unread = features - features @ self.read @ self.read.T
        own, rest = unread[: self.count], unread[self.count :]
        gap = own.mean(dim=0) - rest.mean(dim=0)
        self.gap = self.gap.lerp(gap.detach(), 0.1)
        self.variance = self.variance.lerp(rest.detach().var(dim=0), 0.1)
        direction = self.gap / (self.variance + 0.1 * self.variance.mean() + 1e-12)
        distance: Tensor = gap @ direction / ((rest @ direction).std() + 1e-6)
        return MINGLING * distance.clamp(min=-1)
