"""Attacks that need no picture of a class: each reads a detector for it off the weights."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from unlearnkit.methods.classifier import hooked, predict
from unlearnkit.methods.last_layer import Head, HeadName, layer_inputs, locate_head
from unlearnkit.vision.unlearning.stages import by_place, last_cuts

ATTACKS = {
    "row_sum": "Sum of the rows",
    "lost_row": "The lost row",
    "top_direction": "Top direction",
    "hole": "The hole",
}
NOT_APPLICABLE = "not applicable"  # how the NaN of an attack that cannot run is shown
FALSE_ALARMS = 0.03  # the share of the other classes' images that may be taken for the class
TRIES = 3  # directions of a layer that an attacker tries, each with either sign


class Writer(NamedTuple):
    """A block's last layer, with the factor and the mean of any normalisation that follows it."""

    layer: nn.Conv2d | nn.Linear
    scale: Tensor
    mean: Tensor | None


def found(own: Tensor, others: Tensor) -> float:
    """The share of the class's scores that lie above all but 3% of the others'.

    With a column for each of several detectors, it is the best one's share.
    """
    bar = others.quantile(1 - FALSE_ALARMS, dim=0, interpolation="higher")
    return (own > bar).cpu().double().mean(dim=0).max().item()


@torch.no_grad()
def without_pictures(
    model: nn.Module, label: int, own: Tensor, others: Tensor, *, last: HeadName | None = None
) -> dict[str, float]:
    """What each of ``ATTACKS`` finds of the ``own`` images, or NaN if it does not apply.

    The images only score the attacks. ``others`` are of the other classes, and the last three
    attacks may take 3% of those for the class. Without ``last``, the last layer is searched for.

    - ``row_sum``: training with a softmax leaves the last layer's rows summing to nearly 0. So
      minus the sum of the others takes the lost row's place, and their mean bias that of its bias.
      It finds the images for which that model names the class.
    - ``lost_row``: the row that the model has for the class, with either sign.
    - ``top_direction``: a block's last layer writes most strongly along the classes' own
      directions. Those of the classes that stay are projected out, and the strongest left are
      tried.
    - ``hole``: that layer's weakest directions, in case the class was projected out of it.

    The last two try each block of the last stage, and read both its output and the last one's.
    """
    last = last or locate_head(model, own)
    head = last.of(model)
    rows = head.weight.flatten(1).float()
    bias = rows.new_zeros(len(rows)) if head.bias is None else head.bias.float()
    stay = bias.isfinite()
    stay[label] = False
    spare = spare_directions(rows[stay])
    writers = last_writers(model, last, own) if len(spare) else {}
    seen = [mean_inputs(model, {head, *writers}, images) for images in (own, others)]

    def along(directions: Tensor, place: nn.Module) -> float:
        both = torch.cat([directions, -directions]).cpu()
        return found(*(each[place] @ both.T for each in seen))

    top, hole = [], []
    for place, (layer, scale, _) in writers.items():
        weight = scale[:, None, None] * layer.weight.reshape(*layer.weight.shape[:2], -1).float()
        strongest = torch.linalg.svd(spare @ weight.sum(dim=2), full_matrices=False)[0][:, :TRIES]
        top += [along(strongest.T @ spare, each) for each in (place, head)]
        if len(weight) <= weight[0].numel():  # or it has many holes by its shape alone
            weakest = torch.linalg.svd(weight.flatten(1), full_matrices=False)[0][:, -TRIES:]
            hole += [along(weakest.T, each) for each in (place, head)]
    features = seen[0][head].to(rows)
    restored = -features @ rows[stay].sum(dim=0) + bias[stay].mean()
    named = restored > (features @ rows[stay].T + bias[stay]).amax(dim=1)
    return {
        "row_sum": named.cpu().double().mean().item(),
        "lost_row": along(rows[label, None], head),
        "top_direction": max(top, default=torch.nan),
        "hole": max(hole, default=torch.nan),
    }


def mean_inputs(model: nn.Module, layers: Iterable[nn.Module], images: Tensor) -> dict[Any, Tensor]:
    """What each layer is given, averaged over the image. Of several calls in a pass, the last."""
    return layer_inputs(model, layers, images, lambda x: by_place(x).mean(dim=1).float().cpu())


def last_writers(model: nn.Module, last: HeadName, images: Tensor) -> dict[nn.Module, Writer]:
    """For each block of the last stage, the module that gets its output, and its last layer."""
    ran: list[Any] = []
    kinds = nn.Conv2d | nn.Linear | nn.BatchNorm2d | nn.LayerNorm
    with hooked(model, kinds, lambda layer, *_: ran.append(layer)):
        predict(model, images[:1])
    head = last.of(model)
    ends: dict[nn.Module, list[Any]] = {head: ran[: ran.index(head)]}
    cuts = {model.get_submodule(cut.start): cut for cut in last_cuts(model, images, last)}
    for place, given in mean_inputs(model, cuts, images[:1]).items():
        if given.shape[1] == head.weight.shape[1]:
            later = set(map(model.get_submodule, cuts[place].layers))
            ends[place] = [each for each in ran if each not in later]
    writers = {place: _last_writer(layers, head) for place, layers in ends.items()}
    return {place: writer for place, writer in writers.items() if writer}


def _last_writer(layers: list[Any], head: Head) -> Writer | None:
    """The last of these layers to write features. An ONNX file shows us none."""
    scale, mean = torch.ones(head.weight.shape[1], device=head.weight.device), None
    for layer in reversed(layers):
        if layer.weight is None or len(layer.weight) != len(scale):
            return None
        if isinstance(layer, nn.Conv2d | nn.Linear):
            return Writer(layer, scale, mean)
        scale, mean = scale * layer.weight.detach(), getattr(layer, "running_mean", None)
        if mean is not None:
            scale = scale / (layer.running_var + layer.eps).sqrt()
    return None


def spare_directions(rows: Tensor) -> Tensor:
    """The directions that tell none of these classes from another, one in each row."""
    centred = rows - rows.mean(dim=0)  # or their sum would take the lost row with it
    directions: Tensor = torch.linalg.svd(centred)[2]
    return directions[int(torch.linalg.matrix_rank(centred, rtol=1e-4)) :]
