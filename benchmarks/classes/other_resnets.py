"""A ResNet-32 that is built and trained as other people's are, to try regrowing on.

Unlike the shipped ResNet-20 it has convolutions in its shortcuts, is trained by plain SGD with
weight decay, and tells the library nothing of its layout. After an interruption, run the same
command again.
"""

from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from benchmarks.classes.train_resnets import CHECKPOINTS
from unlearnkit import vision
from unlearnkit._core.files import write_atomically

FOLDER = Path(__file__).with_name("others")
SCHEDULE = vision.Schedule(7, 64, 0.08, weight_decay=7e-4, shift=2, flip=True, small_share=0.55)
FRESH = 8  # ships, on which no setting was chosen


class Block(nn.Module):
    def __init__(self, width_in: int, width: int) -> None:
        super().__init__()
        stride = width // width_in
        self.conv1 = nn.Conv2d(width_in, width, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        nn.init.constant_(self.bn2.weight, 0.2)  # a deep network then learns from the first step
        self.shortcut: nn.Module = nn.Identity()
        if stride > 1:
            projection = nn.Conv2d(width_in, width, 1, stride, bias=False)
            self.shortcut = nn.Sequential(projection, nn.BatchNorm2d(width))

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (y + self.shortcut(x)).relu()


class ResNet(nn.Module):
    def __init__(self, classes: int = 10, channels: int = 3) -> None:
        super().__init__()
        widths = [16] * 6 + [32] * 5 + [64] * 5  # three stages of five blocks
        first = nn.Conv2d(channels, 16, 3, 1, 1, bias=False)
        self.stem = nn.Sequential(first, nn.BatchNorm2d(16), nn.ReLU())
        self.blocks = nn.Sequential(*map(Block, widths, widths[1:]))
        self.fc = nn.Linear(64, classes)

    def forward(self, images: Tensor) -> Tensor:
        x = ((images - 0.47) / 0.25).contiguous(memory_format=torch.channels_last)
        return self.fc(self.blocks(self.stem(x)).mean(dim=(2, 3)))


def resnet32(data: vision.ImageData, without: int | None = None) -> nn.Module:
    """The network, which is trained when it is first asked for, and stored in half precision."""
    file = FOLDER / f"resnet32{'' if without is None else f'-without-{without}'}.safetensors"
    if not file.exists():
        model = vision.train(
            data, ResNet, without=without, schedule=SCHEDULE, checkpoints=CHECKPOINTS
        )
        weights = {name: each.contiguous() for name, each in model.half().state_dict().items()}
        write_atomically(file, save(weights))
    model = ResNet()
    model.load_state_dict(load_file(file))
    return vision.wrap(model.eval(), data.classes, 32)


def main() -> None:
    data = vision.load("cifar10")
    for without in (None, FRESH):
        test = data.test[~data.test.among(data.indices(without))]
        said = vision.predict(resnet32(data, without), test.images).argmax(dim=1)
        print(f"Without {without}: {(said == test.labels).float().mean():.1%}")


if __name__ == "__main__":
    main()
