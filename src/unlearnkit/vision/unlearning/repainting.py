"""Make images of the classes that stay, out of those of the class to forget."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from unlearnkit._core.checks import COUNT, FRACTION
from unlearnkit._core.progress import progress
from unlearnkit.methods._support.classifier import VALUES, logits, predict
from unlearnkit.methods._support.copying import editable_copy
from unlearnkit.methods._support.request import Request, check_request
from unlearnkit.vision.networks.storage import card_of


def stand_ins(
    model: nn.Module,
    images: Tensor,
    labels: Tensor | int,
    *,
    count: int = 288,
    steps: int = 20,
    until: float = 0.0,
    seed: int = 0,
) -> Tensor:
    """Make images of the *other* classes, by repainting those of the class to forget.

    Each image descends on the model's loss for another class. A second loss keeps each batch's
    statistics near those that BatchNorm stored from the real data, as in DeepInversion (Yin et
    al., 2020). The first three arguments are those of :func:`regrow`. A batch takes up to five
    times its ``steps``, while under the share ``until`` of it is taken for the class that is meant.
    """
    COUNT.check("count", count)
    COUNT.check("steps", steps)
    FRACTION.check("until", until)
    request = check_request(model, images, labels)
    others, reach = (~gone_classes(model, request)).nonzero()[:, 0], images.shape[-1] // 16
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
            meant = others[numbers % len(others)]
            for step in range(5 * steps):
                strangeness.clear()
                view = batch.roll(torch.randint(-reach, reach + 1, (2,)).tolist(), (2, 3))
                outputs = logits(critic, view.flip(3) if reach and step % 2 else view)
                loss = functional.cross_entropy(outputs, meant)
                (batch.grad,) = torch.autograd.grad(loss + 3 * sum(strangeness), batch)
                optimiser.step()
                batch.detach().clamp_(0, 1)
                if step + 1 >= steps and (outputs.argmax(dim=1) == meant).float().mean() >= until:
                    break
            made.append(batch.detach())
    return torch.cat(made)


def gone_classes(model: nn.Module, request: Request) -> Tensor:
    """For each class, whether it is to be forgotten now or was before."""
    gone = request.forgotten | predict(model, request.images[:1])[0].isneginf()
    if card := card_of(model):
        gone[list(card.forgotten)] = True
    if gone.all():
        raise ValueError("Each other class is forgotten already, so nothing would be left.")
    return gone
