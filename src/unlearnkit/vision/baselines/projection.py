"""Erasing space concept (ESC; Lee et al., 2025): project the class's directions out."""

import torch
from torch import nn

from unlearnkit._core.checks import Share, validated
from unlearnkit.methods.forget_set import ForgetSet
from unlearnkit.methods.last_layer import head_inputs, pool


@torch.no_grad()
@validated
def erase_space(model: nn.Module, request: ForgetSet, *, share: Share) -> nn.Module:
    """Blind the last layer to the directions along which the forget images' features are largest.

    They are the first singular vectors of those features, and ``share`` of all the directions: the
    paper's p, as a fraction. Its projection is a layer of its own. Here it is multiplied into the
    last layer, which gives the same logits, and which no attacker can simply take off again.
    """
    head = request.head.of(model)
    features = pool(head_inputs(model, head, request.images)).float()
    count = max(1, int(share * features.shape[1]))
    erased = torch.linalg.svd(features, full_matrices=False)[2][:count].to(head.weight)
    rows = head.weight.flatten(1)
    head.weight -= (rows @ erased.T @ erased).view_as(head.weight)
    return model
