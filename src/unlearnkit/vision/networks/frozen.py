"""Pictures as rows of numbers, for experiments that train hundreds of models."""

from typing import Any

from torch import Tensor, nn

from unlearnkit.methods.classifier import predict
from unlearnkit.vision.data.images import Split
from unlearnkit.vision.networks.storage import pretrained


def as_table(split: Split) -> tuple[Tensor, Tensor]:
    """Each colour picture as 256 features of a frozen network, and the labels.

    The network is the shipped ResNet-20 for CIFAR-100, which has seen no picture of CIFAR-10. Its
    last 64 maps are each averaged over the four quarters of the picture. No figure of these
    pictures goes into another's row.
    """
    if split.pixels.shape[1] != 3:
        raise ValueError("as_table takes colour pictures. Flatten grey ones: images.flatten(1).")
    network: Any = pretrained("resnet20-cifar100")
    layers = [network.normalise, network.conv, network.norm, nn.ReLU(), network.blocks]
    body = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(2), nn.Flatten())
    return predict(body, split.pixels), split.labels.clone()
