"""Make images of the classes that stay, out of those of the class to forget."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from unlearnkit._core.checks import Count, Share, validated
from unlearnkit._core.progress import progress
from unlearnkit.methods.classifier import VALUES, layers_of, logits, predict
from unlearnkit.methods.copying import editable_copy, seeded
from unlearnkit.methods.forget_set import ForgetSet, check_forget_set
from unlearnkit.vision.networks.storage import card_of
from unlearnkit.vision.unlearning.stages import OR_HIDE

MOST_CLASSES = 200  # beyond which the stand-ins would take too long, and teach too little
STEPS, UNTIL = 8, 0.7  # of the painting that a request does
PICTURES = "Give pictures of each other class, as --others FOLDER (lessons= or others= in Python)."


@validated
def stand_ins(
    model: nn.Module,
    images: Tensor,
    labels: Tensor | int,
    *,
    count: Count = 288,
    steps: Count = 20,
    until: Share = 0.0,
    seed: int = 0,
) -> Tensor:
    """Make images of the *other* classes, by repainting those of the class to forget.

    Each image is turned over, and descends on the model's loss for another class. A second loss
    keeps each batch's statistics near those that BatchNorm stored from the real data, as in
    DeepInversion (Yin et al., 2020). A third takes out what is left of the class, which the
    images would otherwise teach again.

    The first three arguments are those of :func:`regrow`. A batch takes up to five times its
    ``steps``, while under the share ``until`` of it is taken for the class that is meant.
    """
    request = check_forget_set(model, images, labels)
    gone = gone_classes(model, request)
    return _stand_ins(model, request.images, gone, count, seed, steps=steps, until=until)


def _stand_ins(
    model: nn.Module, images: Tensor, gone: Tensor, count: int, seed: int, **effort: Any
) -> Tensor:
    others = (~gone).nonzero()[:, 0]
    with seeded(seed):
        starts = images[torch.randint(len(images), (count,))]
        starts = torch.stack([_turned(image) for image in starts])
    meant = functional.one_hot(others[torch.arange(count) % len(others)], len(gone)).to(starts)
    return repainted(model, starts, meant, seed, avoiding=gone, **effort)


def _turned(image: Tensor) -> Tensor:
    """Upside down or, if it is square, perhaps on its side."""
    turns = int(torch.randint(1, 4, ())) if image.shape[1] == image.shape[2] else 2
    return image.rot90(turns, (1, 2))


def repainted(
    model: nn.Module,
    images: Tensor,
    answers: Tensor,
    seed: int,
    steps: int = STEPS,
    until: float = UNTIL,
    avoiding: Tensor | None = None,
) -> Tensor:
    """Each image, changed until the model gives it its row of ``answers``, as probabilities."""
    reach = images.shape[-1] // 16
    strangeness: list[Tensor] = []

    def compare(norm: Any, inputs: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(inputs[0], dim=(0, 2, 3))
        stored = norm.running_var + norm.eps
        stretch = ((variance + norm.eps) / stored).sqrt() - 1
        strangeness.append(((mean - norm.running_mean) ** 2 / stored + stretch**2).mean())

    with editable_copy(model, seed) as critic:
        critic.requires_grad_(False)
        for norm in layers_of(critic, nn.BatchNorm2d):
            if norm.track_running_stats:
                norm.register_forward_pre_hook(compare)
        made, size = [], min(72, max(8, VALUES // images[0].numel()))
        batches = torch.arange(len(images)).tensor_split(math.ceil(len(images) / size))
        for rows in progress(batches, "Repainting"):
            batch, meant = images[rows].requires_grad_(), answers[rows]
            optimiser = torch.optim.Adam([batch], 0.05, betas=(0.5, 0.9))
            for step in range(5 * steps):
                strangeness.clear()
                view = batch.roll(torch.randint(-reach, reach + 1, (2,)).tolist(), (2, 3))
                outputs = logits(critic, view.flip(3) if reach and step % 2 else view)
                outputs = outputs.nan_to_num(torch.nan, neginf=-120)  # a masked class
                loss = functional.cross_entropy(outputs, meant)
                if avoiding is not None:
                    likeness = outputs[:, avoiding].amax(dim=1) - outputs[:, ~avoiding].mean(dim=1)
                    loss = loss + likeness.relu().mean()
                (batch.grad,) = torch.autograd.grad(loss + 3 * sum(strangeness), batch)
                optimiser.step()
                batch.detach().clamp_(0, 1)
                taken = outputs.argmax(dim=1) == meant.argmax(dim=1)
                if step + 1 >= steps and taken.float().mean() >= until:
                    break
            made.append(batch.detach())
    return torch.cat(made)


def cannot_paint(model: nn.Module, classes: int) -> str | None:
    """Why no stand-ins can be made for this model, if none can."""
    if not any(norm.track_running_stats for norm in layers_of(model, nn.BatchNorm2d)):
        return "it paints them from the statistics of BatchNorm layers, and this model has none"
    if classes > MOST_CLASSES:
        return f"its limit is {MOST_CLASSES} classes, and this model has {classes:,}"
    return None


def require_painting(model: nn.Module, classes: int) -> None:
    """Refuse such a model, and say what can be done."""
    if cause := cannot_paint(model, classes):
        raise ValueError(
            f"regrow cannot make stand-ins for the other classes: {cause}. {PICTURES} {OR_HIDE}"
        )


def painted_lessons(model: nn.Module, request: ForgetSet, seed: int, more: int = 0) -> Tensor:
    """Stand-ins for each class that stays. More repainting would make them less lifelike."""
    gone = gone_classes(model, request)
    require_painting(model, len(gone))
    count = max(360, 7 * len(gone)) + more
    made = _stand_ins(model, request.images, gone, count, seed)
    if missing := unseen(predict(model, made).argmax(dim=1), gone):
        raise ValueError(
            f"regrow cannot repaint these images as the classes {missing}, which the new blocks "
            f"would then lose. {PICTURES} {OR_HIDE}"
        )
    return made


def unseen(labels: Tensor, gone: Tensor) -> list[int]:
    """The classes that stay and are not among the labels, if they are over a twentieth of all."""
    missing = (labels.to(gone.device).bincount(minlength=len(gone)) == 0) & ~gone
    return missing.nonzero()[:, 0].tolist() if missing.sum() > len(gone) / 20 else []


def views(images: Tensor) -> Tensor:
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


def gone_classes(model: nn.Module, request: ForgetSet) -> Tensor:
    """For each class, whether it is to be forgotten now or was before."""
    gone = request.forgotten | predict(model, request.images[:1])[0].isneginf()
    if card := card_of(model):
        gone[list(card.forgotten)] = True
    if gone.all():
        raise ValueError("Each other class is forgotten already, so nothing would be left.")
    return gone
