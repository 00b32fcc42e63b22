"""The way of each request to forget a class: check it, edit a copy, and try the result.

A public function calls :func:`check_forget_set` once. What it calls in turn takes the checked
:class:`ForgetSet`, and neither checks it nor searches for the last layer again.
"""

import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from unlearnkit.methods.classifier import (
    FORGOTTEN,
    NotForgottenWarning,
    check_model,
    like,
    logits,
    predict,
)
from unlearnkit.methods.copying import Model, editable_copy, evaluating
from unlearnkit.methods.last_layer import HeadName, locate_head


class ForgetSet(NamedTuple):
    """Checked images and labels, on the model's device."""

    images: Tensor
    labels: Tensor
    forgotten: Tensor
    """For each of the model's classes, whether it is among the labels."""
    head: HeadName

    def thinned(self, most: int | None) -> "ForgetSet":
        """The same request with at most this many images of each class, drawn at random."""
        if most is None or self.labels.bincount().max() <= most:
            return self
        order = torch.randperm(len(self.labels)).to(self.labels.device)
        rows = torch.cat(
            [order[self.labels[order] == each][:most] for each in self.labels.unique()]
        )
        return self.take(rows)

    def take(self, rows: Tensor) -> "ForgetSet":
        """The same request with only these images."""
        return self._replace(images=self.images[rows], labels=self.labels[rows])


@torch.inference_mode(False)
def check_forget_set(model: nn.Module, images: Any, labels: Any) -> ForgetSet:
    """Raise ``TypeError`` or ``ValueError``, with the remedy, unless the three fit together."""
    check_model(model)
    images = like(model, check_images(images))
    labels = _check_labels(labels, len(images)).to(images.device)
    head = locate_head(model, images[:2], checked_logits)  # one pass serves both
    classes = head.classes
    outside = labels[(labels < 0) | (labels >= classes)]
    if len(outside):
        raise ValueError(
            f"The label {int(outside[0])} is out of range: the model has {classes} outputs, so "
            f"labels run from 0 to {classes - 1}."
        )
    forgotten = labels.bincount(minlength=classes) > 0
    if forgotten.all():
        raise ValueError(
            f"The labels name all {classes} classes, so nothing would be left. Pass only the "
            "images of the classes to forget."
        )
    # Autograd refuses tensors that were made in inference mode, and takes their copies.
    images = images.clone() if images.is_inference() else images
    return ForgetSet(images, labels.clone(), forgotten, head)


def unlearned(
    method: str,
    edit: Callable[[Any, ForgetSet], Any],
    model: Model,
    request: ForgetSet,
    seed: int,
    *,
    tried: int = 128,
) -> Model:
    """The model that ``edit`` makes of a copy, which it gets in evaluation mode and with the seed.

    It is then ``tried`` on up to so many images, to raise if it is no longer a number, and to warn
    if it still knows the class. Harm to other classes cannot be seen without their images.
    """
    with editable_copy(model, seed) as copy:
        result: Model = edit(copy, request)
    stride = math.ceil(len(request.images) / tried)
    outputs = predict(result, request.images[::stride])
    if outputs.isnan().any() or outputs.isposinf().any():
        raise FloatingPointError(f"{method} diverged: its model predicts NaN. Lower learning_rate.")
    still = (outputs.argmax(dim=1) == request.labels[::stride]).float().mean().item()
    if still > FORGOTTEN:
        warnings.warn(
            f"{method} did not forget: the new model still gets {still:.0%} of the forget images "
            "right. Raise learning_rate, or use another recipe or method.",
            NotForgottenWarning,
            stacklevel=3,
        )
    return result


def _as_tensor(name: str, values: Any, remedy: str) -> Tensor:
    if isinstance(values, Dataset):
        remedy = "Give the images and the labels apart. A TensorDataset has them as its .tensors."
    try:
        return torch.as_tensor(values).detach()
    except (TypeError, ValueError, RuntimeError):
        kind = type(values).__name__
        raise TypeError(f"{name} must be a tensor; got a {kind}. {remedy}") from None


def check_images(given: Any) -> Tensor:
    """The images as a tensor, if they are a batch of floats in [0, 1]."""
    images = _as_tensor("images", given, "Join single images with torch.stack.")
    if images.numel() == 0:
        raise ValueError("The forget set is empty. Pass at least one image of the class.")
    if images.ndim != 4:
        raise ValueError(
            f"images must be images × channels × height × width; got the shape "
            f"{tuple(images.shape)}. For one image, pass image[None]."
        )
    if not images.is_floating_point():
        raise TypeError(f"images must be floats in [0, 1]; got {images.dtype}. Pass images / 255.")
    low, high = (float(end) for end in images.aminmax())
    if not -torch.inf < low <= high < torch.inf:
        first = int(images.flatten(1).isfinite().all(dim=1).int().argmin())
        raise ValueError(f"Image {first} holds NaN or infinity. Mend it, or leave it out.")
    if low < -1e-5 or high > 1 + 1e-5:  # resizing can round a hair past either end
        raise ValueError(
            f"images must lie in [0, 1]; these run from {low:.3g} to {high:.3g}. Divide pixels by "
            "255, and move any normalisation into the model, as noise is added before it."
        )
    return images


def _check_labels(given: Any, count: int) -> Tensor:
    labels = _as_tensor("labels", given, "Give each class by its index, and not its name.")
    if labels.is_floating_point() or labels.dtype == torch.bool:
        raise TypeError(
            f"labels must be whole class indices, with no NaN; got {labels.dtype}. "
            "If they are whole, pass labels.long()."
        )
    if labels.ndim and labels.shape != (count,):
        raise ValueError(
            f"There are {count} images, but labels has the shape {tuple(labels.shape)}. "
            "Give one label for each image, or one number for all."
        )
    return labels.long().expand(count)


def checked_logits(model: nn.Module, images: Tensor) -> Tensor:
    """The model's output for a few images, if it can take them and makes logits of them."""
    try:
        with evaluating(model), torch.no_grad():
            output = logits(model, images)
    except RuntimeError as error:
        raise ValueError(
            f"The model cannot take images of the shape {tuple(images.shape[1:])}: {error} "
            "Channels come first, and the size must be the model's."
        ) from error
    if not isinstance(output, Tensor) or output.ndim != 2:
        got = tuple(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
        raise ValueError(
            f"The model must return logits, images × classes; got {got}. Wrap it in a module that "
            "returns only those."
        )
    if output.isnan().any() or output.isposinf().any():
        raise ValueError("The model predicts NaN before any edit. Check its weights, or reload it.")
    return output
