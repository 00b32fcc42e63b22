"""Audit each way of forgetting a class. An interrupted run goes on where it stopped."""

import warnings
from copy import deepcopy

import torch
from torch import nn

from benchmarks.classes.contest import FORGET, winners
from benchmarks.classes.other_resnets import resnet32
from benchmarks.classes.train_resnets import retrained
from benchmarks.records import save, save_provenance
from unlearnkit import NotForgottenWarning, edge, vision
from unlearnkit.experiments.jobs import Rows
from unlearnkit.vision.unlearning.stages import last_blocks

BASICS = ("original", "retrain", "regrow", "regrow-retained")
RIVALS = ("clue-text", "clue-listing", "clue-code", "clue-dependable", "delete", "bs", "sfu", "esc")
SEALED = tuple(f"{name}, sealed" for name in ("clue-code", "delete", "bs", "sfu", "esc"))
CONTROLS = ("centred", "damaged", "fine-tune")
# For each network and class, the models of each seed. No setting was chosen on these automobiles
# or ships. Airplanes and apples have three retrained networks.
CASES = {
    ("resnet20-cifar10", "automobile"): [(*BASICS, *RIVALS, *SEALED, *CONTROLS), BASICS],
    ("resnet32-cifar10", "ship"): [(*BASICS, "centred"), BASICS],
    ("resnet20-cifar100", "apple"): [(*BASICS, "centred")],
}
NULLS = [("resnet20-cifar10", "airplane"), ("resnet20-cifar100", "apple")]
# Images: to fine-tune on, given to regrowing as others, for the accuracy, and for the attacks.
RETAINED, OTHERS, TESTED, SAMPLE = 10_000, 1000, 4000, 1200


class Case:
    """One class of one network, with the draws of one seed."""

    def __init__(self, network: str, label: str, seed: int) -> None:
        warnings.simplefilter("ignore", NotForgottenWarning)  # the tables say so
        self.data = data = vision.load(network.partition("-")[2])
        (self.label,), self.seed, self.network = data.indices(label), seed, network
        self.original = resnet32(data) if "32" in network else vision.pretrained(network)
        self.images = data.forget_set(label, FORGET, seed=seed)[0]
        self.retained = data.train[data.train.labels != self.label].sample(RETAINED, seed + 1000)
        self.test = data.test[data.test.labels != self.label].sample(TESTED, seed)

    def accuracy(self, model: nn.Module, most: int = TESTED) -> float:
        """On test images of the other classes, in per cent."""
        some = self.test[:most]
        right = vision.predict(model, some.images).argmax(dim=1) == some.labels
        return 100 * right.double().mean().item()

    def retrained(self, seed: int = 0) -> nn.Module:
        if "32" in self.network:
            return resnet32(self.data, self.label)
        return retrained(self.data, self.label, seed)

    def request(self, **options: object) -> edge.Outcome:
        """What the command does."""
        return edge.forget_class(self.original, self.images, self.label, seed=self.seed, **options)

    def rival(self, name: str) -> nn.Module:
        """With the settings that won its tuning on another class."""
        settings = winners(self.network)[name] | {"seed": self.seed}
        return vision.forget(self.original, self.images, self.label, method=name, **settings)

    def damaged(self, like: nn.Module) -> nn.Module:
        """The original with noise in its last three blocks, until it is as accurate as ``like``.

        The noise knows nothing of the class, which is then masked and centred.
        """
        layers = last_blocks(self.original, self.images, 3)[-1].layers

        def noised(size: float) -> nn.Module:
            model, generator = deepcopy(self.original), torch.Generator().manual_seed(self.seed)
            for weight in (model.get_submodule(name).weight.data for name in layers):
                if weight.ndim == 4:
                    weight += size * weight.std() * torch.randn(weight.shape, generator=generator)
            return edge.forget_class(model, self.images[:2], self.label, method="mask").model

        goal, low, high = self.accuracy(like, 1500), 0.0, 1.0
        for _ in range(6):
            size = (low + high) / 2
            low, high = (size, high) if self.accuracy(noised(size), 1500) > goal else (low, size)
        return noised(high)

    def audited(self, name: str, model: nn.Module) -> dict[str, object]:
        # Another seed, or the attacker would relearn from the very images that the methods had.
        seed = self.seed + 500
        found = vision.audit({name: model}, self.data, self.label, sample=SAMPLE, seed=seed)
        return {
            "network": self.network,
            "label": self.data.classes[self.label],
            "seed": self.seed,
            "method": name,
            "tested": found.attrs["tested"],
            **found.loc[name],
            "ta": self.accuracy(model),
        }


def cell(network: str, label: str, seed: int, names: tuple[str, ...]) -> Rows:
    case, rows, models = Case(network, label, seed), [], {}
    others = {"regrow": None, "regrow-retained": case.retained[:OTHERS].images}
    for name in names:
        said = {}
        if name in others:
            outcome = case.request(others=others[name])
            models[name] = outcome.model
            said = {"served": outcome.forgotten, "estimate": outcome.damage.points}
        elif name in ("original", "retrain"):
            models[name] = case.original if name == "original" else case.retrained()
        elif name in SEALED:  # as regrowing ends
            edited = models[name.removesuffix(", sealed")]
            models[name] = edge.seal(edited, (case.label,), case.images, centre=True)
        elif name == "centred":
            models[name] = case.request(method="mask").model
        elif name == "damaged":
            models[name] = case.damaged(models["regrow"])
        elif name == "fine-tune":
            models[name] = vision.fine_tune(case.original, case.retained, seed=seed)
        else:
            models[name] = case.rival(name)
        rows.append(case.audited(name, models[name]) | said)
    return rows


def null(network: str, label: str) -> Rows:
    """Three networks that never saw the class, and differ only in their seeds."""
    case = Case(network, label, 0)
    return [case.audited("retrain", case.retrained(seed)) | {"seed": seed} for seed in range(3)]


def main() -> None:
    torch.set_num_threads(1)  # as in each cell
    cells = [
        {"network": network, "label": label, "seed": seed, "names": names}
        for (network, label), seeds in CASES.items()
        for seed, names in enumerate(seeds)
    ]
    save("audit-class-runs", vision.Runner(-1).run(cell, cells, "audits"), digits=2)
    cells = [{"network": network, "label": label} for network, label in NULLS]
    save("audit-class-null-runs", vision.Runner(-1).run(null, cells, "retrained"), digits=2)
    data = f"CIFAR-10 and CIFAR-100; {FORGET} forget images"
    save_provenance("audit-class", data, range(2), also=())


if __name__ == "__main__":
    main()
