"""Yerlan Idelbayev's ResNets for CIFAR-10, which had 200 epochs of SGD.

They are from github.com/akamaster/pytorch_resnet_cifar10. Save the state dict of each as
resnets-sgd/resnet20.safetensors or resnet44.safetensors, in the folder UNLEARNKIT_DATA.
"""

import os
from itertools import pairwise
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from unlearnkit import vision

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Block(nn.Module):
    def __init__(self, width_in: int, width: int) -> None:
        super().__init__()
        self.extra = (width - width_in) // 2  # empty channels, on each side of the shortcut's
        self.conv1 = nn.Conv2d(width_in, width, 3, width // width_in, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(width)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        if self.extra:
            x = functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, self.extra, self.extra))
        return (y + x).relu()


def stage(width_in: int, width: int, blocks: int) -> nn.Module:
    widths = [width_in] + [width] * blocks
    return nn.Sequential(*(Block(*pair) for pair in pairwise(widths)))


class ResNet(nn.Module):
    def __init__(self, depth: int) -> None:
        super().__init__()
        blocks = (depth - 2) // 6
        self.conv1 = nn.Conv2d(3, 16, 3, 1, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(16)
        self.layer1 = stage(16, 16, blocks)
        self.layer2 = stage(16, 32, blocks)
        self.layer3 = stage(32, 64, blocks)
        self.linear = nn.Linear(64, 10)

    def forward(self, images: Tensor) -> Tensor:
        x = self.bn1(self.conv1(images.contiguous(memory_format=torch.channels_last))).relu()
        return self.linear(self.layer3(self.layer2(self.layer1(x))).mean(dim=(2, 3)))


def sgd_resnet(depth: int, classes: tuple[str, ...]) -> nn.Module:
    """The published network of this depth, for images in [0, 1]."""
    file = Path(os.environ["UNLEARNKIT_DATA"], "resnets-sgd", f"resnet{depth}.safetensors")
    network = ResNet(depth)
    network.load_state_dict(load_file(file))
    return vision.wrap(network.eval(), classes, 32, mean=MEAN, std=STD)
