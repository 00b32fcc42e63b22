"""Forget by noise, which an attacker must not be able to draw again and subtract."""

import numpy as np
import torch
from torch import nn

from unlearnkit._core.checksums import checksum
from unlearnkit.methods.copying import trainable


def secret_generator(model: nn.Module, seed: int | None) -> np.random.Generator:
    """Draws from the system's entropy, or from a seed together with the model's weights.

    Its state has 128 bits. torch's generator keeps 32 bits of a seed, and those can be searched.
    """
    if seed is None:
        return np.random.default_rng()
    return np.random.default_rng(int(checksum(str(seed), *model.parameters()), 16))


@torch.no_grad()
def mix(
    model: nn.Module, fresh: nn.Module, noise: float, secret: np.random.Generator | None = None
) -> None:
    """Shrink and perturb: θ ← (1 − noise)·θ + noise·θ_fresh, in place.

    Where the fresh weights are merely random, ``secret`` shuffles each tensor of them.
    """
    for name, weight in trainable(model).items():
        values = fresh.get_parameter(name).to(weight)
        if secret:
            values = values.flatten()[secret.permutation(values.numel())].view(weight.shape)
        weight.mul_(1 - noise).add_(values, alpha=noise)
