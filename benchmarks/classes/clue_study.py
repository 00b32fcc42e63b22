"""Each method on ResNet-20, for both CIFARs: the supplement's tables 1 and 6 to 9."""

import argparse
from collections.abc import Sequence

from torch import nn

from benchmarks.classes.contest import CLASSES, FORGET, SEEDS, TUNING_SEED, Arena, hold, load
from benchmarks.records import save_provenance
from unlearnkit import vision


class ResNets(Arena):
    """The shipped models."""

    sample, brief, batch_norm = 500, 200, True
    # The paper has ZSU on a ViT alone. Here its noise for 100 classes would cost an hour.
    methods = (*(name for name in vision.METHODS if name not in ("regrow", "zsu")), "scrub")

    def __init__(self, dataset: str, methods: Sequence[str] = methods) -> None:
        self.name, self._dataset, self.methods = f"resnet20-{dataset}", dataset, tuple(methods)

    @property
    def data(self) -> vision.ImageData:
        return load(self._dataset)

    def model(self, without: tuple[int, ...] = ()) -> nn.Module:
        return vision.pretrained(self.name, without or None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=CLASSES, default=CLASSES)
    parser.add_argument("--stages", nargs="+", choices=["tune", "race"], default=["tune", "race"])
    parser.add_argument("--methods", nargs="+", choices=ResNets.methods, default=ResNets.methods)
    arguments = parser.parse_args()
    for dataset in arguments.data:
        hold(ResNets(dataset, arguments.methods), arguments.stages)
    facts = (
        f"CIFAR-10 and CIFAR-100; {FORGET} forget images; {ResNets.sample} images for each measure"
    )
    save_provenance("clue-study", facts, [*SEEDS, TUNING_SEED], also=())


if __name__ == "__main__":
    main()
