"""The diagonal of the Hessian, by Hutchinson's estimate: PrivacyCD's second-order baseline."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from unlearnkit._core.checks import Count, Seed, validated
from unlearnkit.methods.copying import PerWeight
from unlearnkit.methods.fisher import Loss, differentiating, gradients, losses, sized
from unlearnkit.methods.per_sample import Batch


@validated
def hessian_diagonal(
    model: nn.Module,
    batches: Iterable[Batch],
    loss: Loss,
    *,
    probes: Count = 20,
    seed: Seed = 0,
) -> PerWeight:
    """Estimate the second derivative of the mean loss in each parameter.

    For a vector z of random signs, z ⊙ Hz has the diagonal of the Hessian H as its mean, and Hz
    costs one more backward pass. With one batch, the variance of entry i is Σ_{j≠i} H_ij² divided
    by ``probes``. That is often far more than H_ii², so an estimate can be negative by chance, as
    the true value can be away from a minimum.

    Args:
        model: Any module that can be differentiated twice. It runs in evaluation mode, and is
            left as it was.
        batches: As for :func:`fisher_diagonal`.
        loss: Likewise.
        probes: How many vectors z each batch gets.
        seed: Decides their signs.

    Returns:
        For each trainable parameter's name, a tensor of its shape.
    """
    generator = torch.Generator().manual_seed(int(seed))
    samples = 0
    with differentiating(model) as parameters:
        totals = {name: torch.zeros_like(p) for name, p in parameters.items()}
        for size, batch in sized(batches):
            samples += size
            slope = gradients(losses(model, loss, batch).sum(), parameters, create_graph=True)
            for _ in range(probes if slope else 0):
                z = {name: _signs(g, generator) for name, g in slope.items()}
                along_z = torch.stack([(slope[name] * z[name]).sum() for name in slope]).sum()
                for name, product in gradients(along_z, parameters, retain_graph=True).items():
                    totals[name].addcmul_(z[name], product)
    return {name: total / (samples * probes) for name, total in totals.items()}


def _signs(like: Tensor, generator: torch.Generator) -> Tensor:
    return torch.randint(2, like.shape, generator=generator, dtype=torch.int8).to(like) * 2 - 1
