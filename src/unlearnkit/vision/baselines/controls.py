"""Two edits that nobody would call unlearning. A method has to do better than they do."""

import torch
from torch import nn

from unlearnkit._core.checks import Count, validated
from unlearnkit.methods.classifier import shuffled_epochs
from unlearnkit.methods.forget_set import ForgetSet
from unlearnkit.methods.last_layer import bias_of


@torch.no_grad()
@validated
def drift(
    model: nn.Module, request: ForgetSet, *, epochs: Count = 5, batch_size: Count = 32
) -> nn.Module:
    """Learning rate 0 in training mode: no weight moves, but BatchNorm's statistics do."""
    model.train()
    if next(model.buffers(), None) is not None:  # or there is nothing that could move
        for batches in shuffled_epochs(len(request.images), batch_size, epochs):
            for rows in batches:
                model(request.images[rows])
    return model


@torch.no_grad()
def mask_output(model: nn.Module, request: ForgetSet) -> nn.Module:
    """Set the class's logit to −∞, through its bias. Each weight that knows the class is kept."""
    bias_of(request.head.of(model))[request.forgotten] = -torch.inf
    return model
