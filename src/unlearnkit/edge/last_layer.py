"""A classifier seen as fixed features and a last layer, so that no picture runs through twice."""

import hashlib
from collections.abc import Callable
from copy import deepcopy
from functools import partial

import torch
from torch import Tensor, nn

from unlearnkit.methods._support.head import Head, find_head, head_inputs, head_logits
from unlearnkit.vision.unlearning.rows import is_multi_label


class Features:
    """A function of images that remembers its answers. All copies of a model share it."""

    def __init__(self, compute: Callable[[Tensor], Tensor]) -> None:
        self._compute = compute
        self._known: dict[bytes, Tensor] = {}

    def __deepcopy__(self, _: object) -> "Features":
        return self

    def __call__(self, images: Tensor) -> Tensor:
        if images.requires_grad:
            raise ValueError(
                "This method needs gradients through the whole model, and an ONNX file gives none. "
                "Use it on the model that the file was exported from, or use --method mask or "
                "--method clue-dependable."
            )
        raw = images.cpu().contiguous().view(torch.uint8).numpy()
        keys = [hashlib.sha256(image.data).digest() for image in raw]
        if new := [row for row, key in enumerate(keys) if key not in self._known]:
            found = self._compute(images[new])
            self._known.update(zip([keys[row] for row in new], found, strict=True))
        return torch.stack([self._known[key] for key in keys])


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
