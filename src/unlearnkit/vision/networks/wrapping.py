"""Give a classifier of your own what the library's have: class names, and images in [0, 1]."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from unlearnkit.methods.classifier import logits
from unlearnkit.methods.forget_set import check_forget_set
from unlearnkit.vision.networks.convolutional import Normalise, PerChannel
from unlearnkit.vision.networks.storage import Card, require_card, with_card
from unlearnkit.vision.photos import Crop, check_size, list_pictures, read_pictures


class Wrapped(nn.Module):
    """A ``network`` behind its normalisation. Made by :func:`wrap`."""

    def __init__(self, network: nn.Module, normalise: Normalise) -> None:
        super().__init__()
        self.normalise = normalise.to(next(network.parameters(), normalise.mean))
        self.network = network
        self.training = network.training
        self.crop: Crop | None = None
        self.bgr = False  # whether the network wants blue first
        self.multi_label = False  # whether each logit above 0 is an answer
        self.rectified = False  # whether its file has a ReLU after the logits

    def prepare(self, images: Tensor) -> Tensor:
        """RGB images in [0, 1], as the network takes them."""
        prepared: Tensor = self.normalise(images.flip(1) if self.bgr else images)
        return prepared

    def forward(self, images: Tensor) -> Tensor:
        return logits(self.network, self.prepare(images))


def wrap(
    model: nn.Module,
    classes: Sequence[str],
    image_shape: int | Sequence[int] = 224,
    *,
    mean: PerChannel = 0.0,
    std: PerChannel = 1.0,
    multi_label: bool = False,
) -> Wrapped:
    """Your classifier as one that takes images in [0, 1], and knows its classes.

    Each method takes the result. Of the model that it returns, ``.network`` is your own kind of
    module again, which needs nothing of ours.

    Args:
        model: From normalised images to logits, bare or as ``transformers`` returns them.
        classes: The name of each output.
        image_shape: Channels, height and width, or the side of a square in colour.
        mean: What is subtracted from images in [0, 1]: one number, or one for each channel.
        std: What they are then divided by.
        multi_label: Whether each logit above 0 is an answer, and not only the largest.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module; got a {type(model).__name__}.")
    shape = (3, image_shape, image_shape) if isinstance(image_shape, int) else tuple(image_shape)
    card = Card(tuple(classes), shape)
    check_size(shape)
    wrapped = Wrapped(model, Normalise(shape[0], mean, std))
    wrapped.multi_label = multi_label
    outputs = len(check_forget_set(wrapped, torch.full((1, *shape), 0.5), 0).forgotten)
    if outputs != len(classes):
        raise ValueError(f"The model has {outputs} outputs, and {len(classes)} names. Name each.")
    with_card(wrapped, card)
    return wrapped


def read_class(folder: str | Path, model: nn.Module) -> Tensor:
    """The pictures in a folder and its subfolders, as the floats in [0, 1] that a model takes.

    The model is one with a card, as from :func:`wrap`, which gives their size and colours.
    """
    return read_for(model, list_pictures(Path(folder)))


def read_for(model: nn.Module, files: Sequence[Path], skipped: list[str] | None = None) -> Tensor:
    """These files as floats, cut by the model's own preprocessing, if it came with any."""
    channels, height, width = shape = require_card(model).image_shape
    crop = model.crop if isinstance(model, Wrapped) else None
    if channels not in (1, 3):
        raise ValueError(f"Pictures have 1 or 3 channels, not {channels}. Pass tensors in Python.")
    check_size(shape, len(files))
    pixels = read_pictures([(file, str(file)) for file in files], (height, width), skipped, crop)
    if len(pixels) == 0:
        raise ValueError(f"None of the pictures could be read, as {files[0]}. Replace them.")
    images = pixels.float().div_(255)
    if channels == 1:
        luma = torch.tensor([0.299, 0.587, 0.114]).view(3, 1, 1)
        images = images.mul_(luma).sum(dim=1, keepdim=True).clamp_(0, 1)
    return images
