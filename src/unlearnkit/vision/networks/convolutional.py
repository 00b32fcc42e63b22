"""The convolutional classifiers. Each takes images in [0, 1] and normalises them itself."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

PerChannel = float | Sequence[float]


class Normalise(nn.Module):
    """Subtract a mean and divide by a standard deviation, channel by channel.

    CLUE adds its noise to images in [0, 1], so this step has to live inside the model.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, channels: int, mean: PerChannel = 0.5, std: PerChannel = 0.25) -> None:
        super().__init__()
        for name, given in (("mean", mean), ("std", std)):
            values = torch.as_tensor(given, dtype=torch.float).reshape(-1, 1, 1)
            if len(values) not in (1, channels) or not values.isfinite().all():
                raise ValueError(f"{name} must be one number, or {channels}; got {given}.")
            self.register_buffer(name, values.expand(channels, 1, 1).clone())
        if self.std.min() <= 0:
            raise ValueError(f"std must be above 0; got {std}.")

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


class Block(nn.Module):
    """Two 3 × 3 convolutions and a shortcut without parameters (He et al.'s option A)."""

    def __init__(self, width_in: int, width: int) -> None:
        super().__init__()
        self.extra = width - width_in
        self.conv1 = nn.Conv2d(width_in, width, 3, 2 if self.extra else 1, 1, bias=False)
        self.norm1 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, 3, 1, 1, bias=False)
        self.norm2 = nn.BatchNorm2d(width)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.norm2(self.conv2(self.norm1(self.conv1(x)).relu_()))
        if self.extra:
            x = functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, 0, self.extra))
        return (y + x).relu_()


class ResNet20(nn.Module):
    """The 20-layer residual network for CIFAR (He et al., 2016): 270 thousand parameters."""

    def __init__(self, classes: int = 10, channels: int = 3) -> None:
        super().__init__()
        self.normalise = Normalise(channels)
        self.conv = nn.Conv2d(channels, 16, 3, 1, 1, bias=False)
        self.norm = nn.BatchNorm2d(16)
        widths = [16] * 4 + [32] * 3 + [64] * 3
        self.blocks = nn.Sequential(*map(Block, widths, widths[1:]))
        self.head = nn.Linear(64, classes)

    def forward(self, images: Tensor) -> Tensor:
        # Convolutions on a CPU are faster when the channels of a pixel lie side by side.
        x = self.normalise(images).contiguous(memory_format=torch.channels_last)
        x = self.blocks(self.norm(self.conv(x)).relu_())  # images × 64 × height/4 × width/4
        logits: Tensor = self.head(x.mean(dim=(2, 3)))
        return logits


class SmallCNN(nn.Module):
    """Three convolutions with BatchNorm: enough for the 8 × 8 digits, trained in seconds."""

    def __init__(self, classes: int = 10, channels: int = 1) -> None:
        super().__init__()
        self.normalise = Normalise(channels)
        layers: list[nn.Module] = []
        for width_in, width, stride in ((channels, 16, 1), (16, 32, 2), (32, 64, 1)):
            convolution = nn.Conv2d(width_in, width, 3, stride, 1, bias=False)
            layers += [convolution, nn.BatchNorm2d(width), nn.ReLU()]
        self.body = nn.Sequential(*layers)
        self.head = nn.Linear(64, classes)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.body(self.normalise(images)).mean(dim=(2, 3)))
        return logits
