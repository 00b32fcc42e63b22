"""Each method on ViT-Base at 224 pixels: the supplement's tables 1 to 5 and 10 to 13.

By default the first eleven blocks are frozen, which two cores can afford. With a GPU, pass
``--device cuda --unfreeze``, and more ``--images``. Its tables get names of their own.
"""

import argparse
from dataclasses import replace
from functools import cache
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor, nn

from benchmarks.classes.contest import (
    CLASSES,
    FORGET,
    SEEDS,
    TUNING_CLASS,
    TUNING_SEED,
    Arena,
    Rows,
    hold,
    store,
    winners,
)
from benchmarks.classes.last_block import LastBlock, as_pictures, noise_once
from benchmarks.classes.tuning import in_parallel
from benchmarks.records import save_provenance
from unlearnkit import vision
from unlearnkit._core.files import write_atomically
from unlearnkit._core.sources import cache_folder
from unlearnkit.vision.networks.fitting import fit

PER_CLASS, TEST = {"cifar10": 40, "cifar100": 20}, 2000  # a class to forget has FORGET
SEQUENCES = {"cifar10": (2, 8), "cifar100": (2, 6)}
SCHEDULE = vision.Schedule(8, 64, 0.01)  # the paper's rate
SHARES = (10, 25, 50, 75, 95, 100)
VARIANCES = {"0.1": (0.1, 0.1), "0.5": (0.5, 0.5), "1": (1.0, 1.0), "0.5 to 1": (0.5, 1.0)}
TEXT, OURS = "clue-text", "clue-dependable"
STAGES = ("train", "tune", "race", "sweep")


@cache
def subset(dataset: str, per_class: int) -> vision.ImageData:
    """The first training images of each class, and a sample of the test images."""
    data, forgotten = vision.load(dataset), {*CLASSES[dataset], *SEQUENCES[dataset]}
    rows = [
        (data.train.labels == label).nonzero()[: max(per_class, FORGET * (label in forgotten)), 0]
        for label in range(len(data.classes))
    ]
    return replace(data, train=data.train[torch.cat(rows)], test=data.test.sample(TEST))


class ViTs(Arena):
    """ViT-Base, fine-tuned on a part of a data set."""

    sample, brief, batch_norm = 1000, 300, False

    def __init__(
        self, dataset: str, per_class: int = 0, frozen: bool = True, device: str = "cpu"
    ) -> None:
        self._part, self.frozen, self.device = (
            (dataset, per_class or PER_CLASS[dataset]),
            frozen,
            device,
        )
        self.name = f"vit-{dataset}" + "-whole" * (not frozen) + f"-{per_class}" * bool(per_class)
        # Two recipes draw new noise in each epoch, which would need the whole network each time.
        left_out = ["drift", "esc", *["clue-listing", "clue-code"] * frozen]
        self.methods = tuple(n for n in vision.METHODS if n not in (*left_out, "regrow"))

    @property
    def data(self) -> vision.ImageData:
        return subset(*self._part)

    def model(self, without: tuple[int, ...] = ()) -> nn.Module:
        return self._trained(self.name, without)

    @cache  # noqa: B019
    def _trained(self, name: str, without: tuple[int, ...]) -> nn.Module:
        file = cache_folder() / "vit-base-models" / f"{name}{list(without)}.safetensors"
        model: nn.Module = LastBlock(len(self.data.classes))
        model = (model if self.frozen else model.whole()).to(self.device)
        if not file.exists():
            train = self.data.train[~self.data.train.among(without)]
            fit(model, train.pixels, train.labels, SCHEDULE, 0, None)
            write_atomically(file, save(model.state_dict()))
        model.load_state_dict(load(file.read_bytes()))
        return model.eval()

    def forget(
        self, method: str, model: nn.Module, images: Tensor, labels: Tensor, **given: Any
    ) -> Any:
        if self.frozen and method in (TEXT, OURS):
            given["noise"] = noise_once(*given.pop("noise_level", VARIANCES["0.5 to 1"]))
        elif self.frozen and method in ("bs", "lu"):
            images = as_pictures(images)
        elif self.frozen and method in ("unsir", "zsu"):  # which use only the images' shape
            images = as_pictures(images[:2])[:, :, :17]
            labels, given["batch_size"] = labels[:2], 256 if method == "zsu" else 64
        given |= {"samples": 500} if method == "sfu" else {}  # each has 76,900 numbers
        return super().forget(method, model, images, labels, **given)


def accuracy(arena: ViTs, without: tuple[int, ...]) -> Rows:
    """Train one model, and measure it on all the test images of its classes."""
    test = arena.data.test[~arena.data.test.among(without)]
    right = vision.predict(arena.model(without), test.images).argmax(dim=1).cpu() == test.labels
    train = int((~arena.data.train.among(without)).sum())
    row = {"without": " and ".join(map(str, without)) or "–", "train": train, "test": len(test)}
    return [row | {"accuracy": 100 * right.double().mean().item()}]


def sweep(arena: ViTs, seed: int) -> Rows:
    """Tables 10, 12 and 13, with the settings that were tuned on all the class's images."""
    settings, rows = winners(arena.name), []
    experiment = arena.experiment((TUNING_CLASS,), seed)

    def run(
        table: int, level: object, method: str, trial: vision.Experiment, **changes: Any
    ) -> None:
        scores = trial.run(arena.entry(method), **settings[method] | changes)
        case = {"table": table, "level": level, "seed": seed, "method": method}
        rows.append(case | {"before": trial.yardstick.before["ta"]} | scores)

    for share in SHARES:
        count = FORGET * share // 100
        part = replace(
            experiment, images=experiment.images[:count], labels=experiment.labels[:count]
        )
        run(10, share, TEXT, part, batch_size=-(-count // 5))  # as many steps as in tuning
    for name, ends in VARIANCES.items() if arena.data.name == "cifar100" else ():
        run(13, name, TEXT, experiment, noise_level=ends)

    both = arena.experiment(SEQUENCES[arena.data.name], seed)
    for method in ("retrain", TEXT, "bs", "delete", OURS, "mask"):
        model = both.retrained if method == "retrain" else both.original
        for label in SEQUENCES[arena.data.name] if method != "retrain" else ():
            request = arena.data.forget_set(label, FORGET, seed=seed)
            model = arena.forget(method, model, *request, seed=seed, **settings[method])
        case = {"table": 12, "level": "", "seed": seed, "method": method}
        rows.append(case | {"before": both.yardstick.before["ta"]} | both.evaluate(model))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=CLASSES, default=CLASSES)
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--unfreeze", action="store_true", help="train and unlearn in all blocks")
    parser.add_argument("--images", type=int, default=0, help="training images of each class")
    given = parser.parse_args()
    for dataset in given.data:
        arena = ViTs(dataset, given.images, not given.unfreeze, given.device)
        if "train" in given.stages:
            lists = [(), *((label,) for label in CLASSES[dataset]), SEQUENCES[dataset]]
            store(f"{arena.name}-models", in_parallel(accuracy, [(arena, each) for each in lists]))
        hold(arena, given.stages)
        if "sweep" in given.stages:
            store(f"{arena.name}-sweeps", in_parallel(sweep, [(arena, seed) for seed in SEEDS]))
    if not (given.unfreeze or given.images):
        facts = f"Parts of CIFAR-10 and CIFAR-100; up to {ViTs.sample:,} images for each measure"
        save_provenance("clue-vit", facts, [*SEEDS, TUNING_SEED], also=["transformers"])


if __name__ == "__main__":
    main()
