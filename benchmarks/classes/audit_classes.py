"""Audit each way of forgetting a class, on classes that nothing was tuned on.

Each seed has a retrained network of its own. Frogs have one seed.
An interrupted run goes on where it stopped.
"""

import warnings
from copy import deepcopy

import torch
from torch import nn

from benchmarks.classes.contest import FORGET, winners
from benchmarks.classes.train_resnets import retrained
from benchmarks.records import save, save_provenance
from unlearnkit import NotForgottenWarning, vision
from unlearnkit._core.jobs import Rows

SEEDS, RIVALS = range(3), ("delete", "bs", "sfu")
CASES = {("cifar10", "airplane"): ("clue-text", "clue-listing", "regrow-retained", "fine-tune")}
CASES |= {("cifar10", "frog"): (), ("cifar100", "apple"): ()}  # and what else each is put to
RETAINED, TESTED, SAMPLE = 10_000, 4000, 1200  # images: to train on, for accuracy, for the attacks


class Case:
    """One class of one data set, with the draws of one seed."""

    def __init__(self, dataset: str, label: str, seed: int) -> None:
        warnings.simplefilter("ignore", NotForgottenWarning)  # the tables say so
        self.data = data = vision.load(dataset)
        (self.label,), self.seed = data.indices(label), seed
        self.original = vision.pretrained(f"resnet20-{dataset}")
        self.request = (self.original, *data.forget_set(label, 256, seed=seed))
        self.retained = data.train[data.train.labels != self.label].sample(RETAINED, seed + 1000)
        self.test = data.test[data.test.labels != self.label].sample(TESTED, seed)

    def accuracy(self, model: nn.Module, most: int = TESTED) -> float:
        """On test images of the other classes, in per cent."""
        some = self.test[:most]
        right = vision.predict(model, some.images).argmax(dim=1) == some.labels
        return 100 * right.double().mean().item()

    def make(self, name: str) -> nn.Module:
        if name == "regrow-retained":
            return vision.regrow(*self.request, lessons=self.retained.images, seed=self.seed)
        if name == "fine-tune":
            return vision.fine_tune(self.original, self.retained, seed=self.seed)
        return vision.forget(*self.request, method=name, seed=self.seed)

    def rival(self, name: str) -> nn.Module:
        """With the settings that won its tuning on another class, and as many images as there."""
        model, images, labels = self.request
        settings = winners(f"resnet20-{self.data.name}")[name] | {"seed": self.seed}
        return vision.forget(model, images[:FORGET], labels[:FORGET], method=name, **settings)

    def damaged(self, like: nn.Module) -> nn.Module:
        """The original with noise in its last stage, until it is as accurate as ``like``.

        The noise knows nothing of the class. Its output is then masked, as the other model's is
        gone.
        """

        def noised(size: float) -> nn.Module:
            model, generator = deepcopy(self.original), torch.Generator().manual_seed(self.seed)
            for weight in (each.data for each in model.halves()[1].parameters() if each.ndim == 4):
                weight += size * weight.std() * torch.randn(weight.shape, generator=generator)
            return vision.forget(model, self.request[1][:2], self.label, method="mask")

        goal, low, high = self.accuracy(like, 1500), 0.0, 1.0
        for _ in range(6):
            size = (low + high) / 2
            low, high = (size, high) if self.accuracy(noised(size), 1500) > goal else (low, size)
        return noised(high)

    def audited(self, models: dict[str, nn.Module]) -> Rows:
        # Another seed, or the attacker would relearn from the very images that the methods had.
        found = vision.audit(models, self.data, self.label, sample=SAMPLE, seed=self.seed + 500)
        case = {
            "dataset": self.data.name,
            "label": self.data.classes[self.label],
            "seed": self.seed,
        }
        return [
            case | {"method": name, "ta": self.accuracy(model)} | found.loc[name].to_dict()
            for name, model in models.items()
        ]


def cell(dataset: str, label: str, seed: int) -> Rows:
    case = Case(dataset, label, seed)
    models = {"original": case.original, "retrain": retrained(case.data, case.label, seed)}
    models |= {name: case.make(name) for name in ("clue-dependable", "regrow")}
    models["damaged"] = case.damaged(models["regrow"])
    models |= {name: case.rival(name) for name in RIVALS}
    return case.audited(models | {name: case.make(name) for name in CASES[dataset, label]})


def main() -> None:
    torch.set_num_threads(1)  # as in each cell
    cells = [{"dataset": d, "label": name, "seed": seed} for d, name in CASES for seed in SEEDS]
    cells = [each for each in cells if each["label"] != "frog" or each["seed"] == 0]
    save("audit-class-runs", vision.Runner(-1).run(cell, cells, "audits"), digits=2)
    save_provenance("audit-class", "CIFAR-10 and CIFAR-100; 256 forget images", SEEDS, also=())


if __name__ == "__main__":
    main()
