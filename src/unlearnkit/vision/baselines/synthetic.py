"""The baselines that make their own images. Of the forget set they use only shape and classes."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from unlearnkit._core.checks import Count, validated
from unlearnkit._core.progress import progress
from unlearnkit.methods.classifier import BATCH, logits
from unlearnkit.methods.forget_set import ForgetSet
from unlearnkit.vision.baselines.finetuning import SGD


@validated
def synthesise(model: nn.Module, request: ForgetSet, labels: Tensor, steps: Count) -> Tensor:
    """Noise that maximises the model's error for a forgotten label, and minimises it for others.

    The authors keep their noise small with a penalty. Ours is also kept inside [0, 1].
    """
    made = []
    for wanted in progress(labels.split(BATCH), "Making noise"):
        shape = (len(wanted), *request.images.shape[1:])
        noise = (0.5 + 0.25 * torch.randn(shape)).clamp(0, 1).to(request.images).requires_grad_()
        sign = torch.where(request.forgotten[wanted], -1, 1)
        optimiser = torch.optim.Adam([noise], 0.025)
        for _ in range(steps):
            error = cross_entropy(logits(model, noise), wanted, reduction="none")
            loss = (sign * error).mean() + 0.1 * ((noise - 0.5) / 0.25).square().mean()
            (noise.grad,) = torch.autograd.grad(loss, noise)
            optimiser.step()
            noise.detach().clamp_(0, 1)
        made.append(noise.detach())
    return torch.cat(made)


def unsir(model: nn.Module, request: ForgetSet, sgd: SGD, *, steps: int = 20) -> nn.Module:
    """UNSIR's impair step (Tarun et al., 2024): teach the class's label for its opposite.

    The method's repair step needs retain data, so the supplement leaves it out, and so do we.
    """
    labels = request.forgotten.nonzero()[:, 0].repeat(32)
    noise = synthesise(model, request, labels, steps)
    return sgd.fit(model, noise.repeat(8, 1, 1, 1), labels.repeat(8))


def zero_shot(model: nn.Module, request: ForgetSet, sgd: SGD, *, steps: int = 20) -> nn.Module:
    """ZSU's min-max variant (Chundawat et al., 2023): UNSIR, with noise as the retain data too."""
    counts = torch.where(request.forgotten, 32, 8)
    labels = torch.arange(len(counts), device=counts.device).repeat_interleave(counts)
    noise = synthesise(model, request, labels, steps)
    return sgd.fit(model, noise.repeat(4, 1, 1, 1), labels.repeat(4))
