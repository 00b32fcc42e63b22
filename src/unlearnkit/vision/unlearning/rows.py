"""Take a class's row out of the last layer, so that the other rows do not give it away."""

from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn

from unlearnkit.methods.classifier import predict
from unlearnkit.methods.copying import copy_of
from unlearnkit.methods.last_layer import HeadName, bias_of, is_multi_label, locate_head

MARGIN = 10.0  # logits by which a sealed class lies below the others' mean
NEVER = -1e4  # the logit of a sealed tag, which half precision can still hold


def seal(
    model: nn.Module, labels: tuple[int, ...], images: Tensor, *, centre: bool = False
) -> nn.Module:
    """A copy that cannot name these classes, for any input, and whose other logits are unchanged.

    Their rows of the last layer become the mean of the other rows, with a lower bias. A mean is
    never above the largest of its terms. Unlike a bias of −∞, this leaves each logit finite.

    Args:
        images: Any that the model takes. They serve to find that layer.
        centre: Also subtract that mean from each row, which changes all logits alike, and so no
            probability. Without it, minus the sum of the other rows is nearly the old row. The
            rows are left as they are if that would change answers, as before a sigmoid or a ReLU.
    """
    sealed = copy_of(model)
    if labels:
        seal_rows(sealed, labels, locate_head(model, images), images, centre=centre)
    return sealed


@torch.no_grad()
def seal_rows(
    model: nn.Module,
    labels: Sequence[int],
    place: HeadName,
    images: Tensor,
    *,
    centre: bool = False,
) -> None:
    """:func:`seal`, in place, in a model whose last layer has been found."""
    if not labels:
        return
    head, gone = place.of(model), list(labels)
    weight, bias = head.weight, bias_of(head)
    others = bias.isfinite()
    others[gone] = False
    if not others.any():
        raise ValueError(f"Sealing {labels} would leave no class. Seal fewer.")
    if is_multi_label(model):
        weight[gone], bias[gone] = 0, NEVER
        return
    mean_row, mean_bias = weight[others].mean(dim=0), bias[others].mean()
    weight[gone], bias[gone] = mean_row, mean_bias - MARGIN
    if not centre or getattr(model, "rectified", False):
        return
    saved, before = deepcopy(head.state_dict()), predict(model, images[:4]).softmax(dim=1)
    weight.sub_(mean_row)
    bias.sub_(mean_bias)
    # If something follows the last layer: a softmax takes no notice of centring, but a ReLU does.
    if not (place.exact or predict(model, images[:4]).softmax(dim=1).allclose(before, atol=1e-3)):
        head.load_state_dict(saved)
