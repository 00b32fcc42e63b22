"""A classifier as features and a last layer, which is found by running it, whatever its name."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from copy import deepcopy
from functools import partial
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from unlearnkit._core.checksums import checksum
from unlearnkit.methods.classifier import hooked, layers_of, predict, refuse_script

Head = nn.Linear | nn.Conv2d
"""A last layer. A convolution is one if its output is then averaged over the image."""


class HeadName(NamedTuple):
    """Where the last layer is, in a model or in any copy of it."""

    classes: int
    """The number of the model's logits."""
    name: str | None = None
    """``None`` if no layer makes the logits."""
    exact: bool = False
    """Whether its output is the model's, with no softmax or the like in between."""

    def of(self, model: nn.Module) -> Head:
        """The layer itself, for work that cannot do without one."""
        if self.name is None:
            refuse_script(model, "This needs the model's last layer")
            raise ValueError(
                "This needs the model's last layer, and no nn.Linear or nn.Conv2d makes its "
                "logits. End the model in one, or use another method."
            )
        return cast(Head, model.get_submodule(self.name))


def locate_head(model: nn.Module, images: Tensor, run: Callable[..., Tensor] = predict) -> HeadName:
    """Search for the layer that makes the model's logits.

    That is the last one to run whose output is the model's. Failing that, it is the last whose
    output picks the same classes, as before a softmax or a temperature. ``run(model, images)``
    makes the pass that is watched.
    """
    images = images[:4]
    made: list[tuple[Head, Tensor]] = []

    def note(layer: Head, _: object, out: Tensor) -> None:
        if isinstance(layer.weight, nn.Parameter):  # one that is computed cannot be edited
            made.append((layer, pool(out).clone()))

    with hooked(model, Head, note):
        output = run(model, images)
    classes = output.shape[1]
    names = {layer: name for name, layer in model.named_modules()}
    fitting = []
    for layer, out in reversed(made):
        if out.shape == output.shape and len(layer.weight) == classes:
            if out.to(output).allclose(output, atol=1e-5):
                # Under autocast, the layer alone would compute in another precision.
                return HeadName(classes, names[layer], exact=out.dtype == layer.weight.dtype)
            if out.argmax(1).equal(output.argmax(1)):
                fitting.append(layer)
    # On a few images of one class, an auxiliary layer can pick that class by chance.
    for layer in fitting:
        with layer.register_forward_hook(lambda _, __, out: -out):
            if not predict(model, images).equal(output):
                return HeadName(classes, names[layer])
    return HeadName(classes)


def require_head(model: nn.Module, images: Tensor) -> Head:
    """The layer that makes the model's logits, of which there must be one."""
    return locate_head(model, images).of(model)


def bias_of(head: Head) -> Tensor:
    """A last layer's bias. One that has none is given zeros, so that a logit can be lowered."""
    if head.bias is None:
        head.bias = nn.Parameter(head.weight.new_zeros(len(head.weight)))
    return head.bias


def check_one_head(model: nn.Module, pair: Tensor, classes: int) -> None:
    """Raise if a second layer makes logits too, since sealing the first would leave the class."""
    silenced = []  # for each layer with an output for each class, the logits without it
    for layer in layers_of(model, Head):
        if len(layer.weight) == classes:
            with layer.register_forward_hook(lambda _, __, out: torch.zeros_like(out)):
                silenced.append(predict(model, pair))
    # With its one head silenced, a model says the same of both images.
    has_head = any(one.allclose(other, equal_nan=True) for one, other in silenced)
    # A spare head is one whose silence changes nothing.
    has_spare = len(silenced) > 1 and any(map(predict(model, pair).equal, silenced))
    if silenced and (has_spare or not has_head):
        raise ValueError(
            "The logits are not those of one last layer, as when a model has two heads, so a "
            "class could come back by the other. Give the model with one head, and no spare one."
        )


def layer_inputs(
    model: nn.Module,
    layers: Iterable[nn.Module],
    images: Tensor,
    summary: Callable[[Tensor], Tensor] = torch.clone,
) -> dict[nn.Module, Tensor]:
    """A ``summary`` of what each layer is given. Of several calls in a pass, the last counts."""
    latest: dict[nn.Module, Tensor] = {}
    passes: list[dict[nn.Module, Tensor]] = []

    def note(layer: nn.Module, given: tuple[Tensor, ...]) -> None:
        latest[layer] = summary(given[0])

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(note))
        hooks.enter_context(model.register_forward_hook(lambda *_: passes.append(dict(latest))))
        predict(model, images)
    return {layer: torch.cat([each[layer] for each in passes]) for layer in latest}


def head_inputs(model: nn.Module, head: Head, images: Tensor) -> Tensor:
    """What the last layer is given for each image: the model's *features*."""
    return layer_inputs(model, [head], images)[head].to(head.weight.dtype)


def head_logits(head: Head, features: Tensor) -> Tensor:
    """The logits that a last layer makes of its inputs."""
    return pool(head(features.to(head.weight.dtype)))


def pool(output: Tensor) -> Tensor:
    """Average a convolution's maps over the image. Anything else is returned as it is."""
    return output.mean(dim=(2, 3)) if output.ndim == 4 else output


class Features:
    """A function of images that remembers its answers. All copies of a model share it."""

    def __init__(self, compute: Callable[[Tensor], Tensor]) -> None:
        self._compute = compute
        self.known: dict[str, Tensor] = {}

    def __deepcopy__(self, _: object) -> "Features":
        return self

    def __call__(self, images: Tensor) -> Tensor:
        if images.requires_grad:
            raise ValueError(
                "This method needs gradients through the whole model, and an ONNX file gives none. "
                "Use it on the model that the file was exported from, or use --method mask or "
                "--method clue-dependable."
            )
        keys = [checksum(image) for image in images]
        if new := [row for row, key in enumerate(keys) if key not in self.known]:
            found = self._compute(images[new])
            self.known.update(zip([keys[row] for row in new], found, strict=True))
        return torch.stack([self.known[key] for key in keys])


class LastLayer(nn.Module):
    """A classifier of which only the ``head`` can be edited."""

    def __init__(self, features: Features, head: Head) -> None:
        super().__init__()
        self.features, self.head = features, head
        self.multi_label = self.rectified = False  # as in Wrapped

    def forward(self, images: Tensor) -> Tensor:
        return head_logits(self.head, self.features(images))


def as_last_layer(model: nn.Module, head: Head) -> LastLayer:
    """The model as its features, and a copy of the ``head`` that makes its logits of them."""
    view = LastLayer(Features(partial(head_inputs, model, head)), deepcopy(head))
    view.multi_label, view.rectified = is_multi_label(model), getattr(model, "rectified", False)
    return view


def is_multi_label(model: nn.Module) -> bool:
    """Whether each logit above 0 is an answer, as ``wrap`` can be told."""
    return bool(getattr(model, "multi_label", False))
