"""A classifier as features and a last layer, which is found by running it, whatever its name."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial

import torch
from torch import Tensor, nn

from unlearnkit._core.checksums import checksum
from unlearnkit.methods.classifier import predict, refuse_script

Head = nn.Linear | nn.Conv2d
"""A last layer. A convolution is one if its output is then averaged over the image."""


def find_head(model: nn.Module, images: Tensor, *, exact: bool = False) -> Head | None:
    """The layer that makes the model's logits, or ``None`` if there is no such layer.

    That is the last one to run whose output is the model's. Failing that, and unless ``exact``, it
    is the last whose output picks the same classes, as before a softmax or a temperature.
    """
    calls: list[tuple[Head, Tensor]] = []
    hooks = [
        layer.register_forward_hook(lambda layer, _, out: calls.append((layer, pool(out).clone())))
        for layer in model.modules()
        if isinstance(layer, Head) and isinstance(layer.weight, nn.Parameter)
    ]
    try:
        output = predict(model, images[:4])
    finally:
        for hook in hooks:
            hook.remove()
    last = [(layer, out) for layer, out in reversed(calls) if out.shape == output.shape]
    last = [(layer, out) for layer, out in last if len(layer.weight) == output.shape[1]]
    same = [layer for layer, out in last if torch.allclose(out.to(output), output, atol=1e-5)]
    if exact:  # under autocast, the layer alone would compute in another precision
        return next((each for each in same if dict(last)[each].dtype == each.weight.dtype), None)
    if same:
        return same[0]

    def matters(layer: Head) -> bool:
        """On a few images of one class, an auxiliary layer can pick that class by chance."""
        with layer.register_forward_hook(lambda _, __, out: -out):
            return not predict(model, images[:4]).equal(output)

    alike = (layer for layer, out in last if out.argmax(1).equal(output.argmax(1)))
    return next(filter(matters, alike), None)


def require_head(model: nn.Module, images: Tensor) -> Head:
    """As :func:`find_head`, for work that cannot do without one."""
    head = find_head(model, images)
    if head is None:
        refuse_script(model, "This needs the model's last layer")
        raise ValueError(
            "This needs the model's last layer, and no nn.Linear or nn.Conv2d makes its logits. "
            "End the model in one, or use another method."
        )
    return head


def check_one_head(model: nn.Module, pair: Tensor, classes: int) -> None:
    """Raise if a second layer makes logits too, since sealing the first would leave the class."""

    def without(layer: nn.Module) -> Tensor:
        with layer.register_forward_hook(lambda _, __, out: torch.zeros_like(out)):
            return predict(model, pair)

    layers = [each for each in model.modules() if isinstance(each, Head)]
    layers = [each for each in layers if len(each.weight) == classes]
    # With its one head silenced, a model says the same of both images. A spare one has no say.
    silenced = list(map(without, layers))
    has_head = any(one.allclose(other, equal_nan=True) for one, other in silenced)
    has_spare = len(layers) > 1 and any(map(predict(model, pair).equal, silenced))
    if layers and (has_spare or not has_head):
        raise ValueError(
            "The logits are not those of one last layer, as when a model has two heads, so a "
            "class could come back by the other. Give the model with one head, and no spare one."
        )


def head_inputs(model: nn.Module, head: Head, images: Tensor) -> Tensor:
    """What the last layer is given for each image: the model's *features*."""
    seen: list[Tensor] = []
    kept: list[Tensor] = []
    with (
        head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].clone())),
        # A layer may run more than once in a pass. Keep the last call of each.
        model.register_forward_hook(lambda *_: kept.append(seen[-1])),
    ):
        predict(model, images)
    return torch.cat(kept).to(head.weight.dtype)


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


def last_layer_of(model: nn.Module, images: Tensor) -> tuple[str, LastLayer] | None:
    """The name of the layer that makes a model's logits, and the model as a :class:`LastLayer`."""
    head = find_head(model, images[:1], exact=True)
    if head is None:
        return None
    name = next(name for name, layer in model.named_modules() if layer is head)
    seen = LastLayer(Features(partial(head_inputs, model, head)), deepcopy(head))
    seen.multi_label, seen.rectified = is_multi_label(model), getattr(model, "rectified", False)
    return name, seen


def is_multi_label(model: nn.Module) -> bool:
    """Whether each logit above 0 is an answer, as ``wrap`` can be told."""
    return bool(getattr(model, "multi_label", False))
