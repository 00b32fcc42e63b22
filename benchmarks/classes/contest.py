"""The rules by which each method is tuned and measured, on any network.

A method is tuned on class 2, and then forgets each of the paper's three classes with three seeds.
"""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

import pandas as pd
from torch import Tensor, nn

from benchmarks.classes.tuning import best, bisect, in_parallel, settings_of, spell
from benchmarks.records import RESULTS, save
from unlearnkit import vision

TUNING_CLASS = 2
CLASSES = {"cifar10": (2, 0, 6), "cifar100": (2, 0, 12)}
SEEDS, TUNING_SEED = (0, 1, 2), 100
FORGET, BATCH = 100, 20
DAMPINGS = {"iu": (1.0, 30.0, 1e3, 3e4), "sfu": (0.01, 1.0, 100.0, 1e4)}
FIXED = ("clue-dependable", "drift", "mask")  # ours keeps its defaults, and the controls have none
Rows = list[dict[str, Any]]


@cache
def load(dataset: str) -> vision.ImageData:
    """Once in each process."""
    return vision.load(dataset)


class Arena:
    """A network on a data set. A subclass supplies the models."""

    name: str
    data: vision.ImageData
    methods: tuple[str, ...]
    sample: int  # images for each measure; tuning takes `brief`
    brief: int
    batch_norm: bool

    def model(self, without: tuple[int, ...] = ()) -> nn.Module:
        """The original, or the one that was trained without these classes."""
        raise NotImplementedError

    def forget(
        self, method: str, model: nn.Module, images: Tensor, labels: Tensor, **given: Any
    ) -> Any:
        """Run one method."""
        if method == "scrub":
            retained = self.data.train[~self.data.train.among(labels.unique().tolist())]
            return vision.scrub(model, images, labels, retained=retained, **given)
        return vision.forget(model, images, labels, method=method, **given)

    def experiment(self, labels: tuple[int, ...], seed: int) -> vision.Experiment:
        """The seed draws the forget set, the measured images, and the methods' batches."""
        sample = self.brief if seed == TUNING_SEED else self.sample
        yardstick = vision.Yardstick(self.data, labels, self.model(), sample=sample, seed=seed)
        images = self.data.forget_set(labels[0], FORGET, seed=seed)
        return vision.Experiment(self.model(), self.model(labels), *images, yardstick, seed)

    def entry(self, method: str) -> Callable[..., nn.Module]:
        """A method as a function, for one experiment. A Newton step is found once, and scaled."""
        steps: dict[float, nn.Module] = {}

        def run(model: nn.Module, images: Tensor, labels: Tensor, seed: int, **given: Any) -> Any:
            forget = partial(self.forget, method, model, images, labels, seed=seed)
            if method not in DAMPINGS:
                return forget(**given)
            if given["damping"] not in steps:
                steps[given["damping"]] = forget(**given | {"learning_rate": 1.0})
            for weight, end in zip(
                model.parameters(), steps[given["damping"]].parameters(), strict=True
            ):
                weight.detach().lerp_(end.detach(), given["learning_rate"])
            return model

        run.__name__ = method
        return run


def travel(epochs: int) -> float:
    """How far SGD with momentum goes down a constant slope, at a rate of 1."""
    return sum(10 * (1 - 0.9**step) for step in range(1, epochs * FORGET // BATCH + 1))


def tune(arena: Arena, method: str) -> Rows:
    """Sixteen runs, and up to three more while the winner's rate is at an end of those tried."""
    experiment, entry = arena.experiment((TUNING_CLASS,), TUNING_SEED), arena.entry(method)
    search, trials = partial(bisect, experiment, entry), []
    if method == "esc":  # which has no rate. It erases from 1 to 16 of ResNet-20's 64 directions
        tried = [{"share": count / 64} for count in range(1, 17)]
        rows = [{"settings": spell(each)} | experiment.run(entry, **each) for each in tried]
        return [{"method": method} | row for row in rows]
    if method in DAMPINGS:  # in which the step is about the rate over the damping
        ends = (1e-4, 10) if method == "iu" else (1e-4, 1e2)
        for damping in DAMPINGS[method]:
            trials += search({"damping": damping}, *(damping * end for end in ends), 4)
            middle = best(trials)["settings"]
            ends = [middle["learning_rate"] / middle["damping"] * factor for factor in (1 / 8, 8)]
    else:
        usual = {"batch_size": BATCH, "train_mode": method == "scrub"}
        rate, last = 1e-3, 1
        for epochs, runs, width in ((1, 7, 1e3), (5, 3, 5), (20, 2, 2.5)):
            middle = rate * travel(last) / travel(epochs)
            found = search(usual | {"epochs": epochs}, middle / width, middle * width, runs)
            rate, last, trials = best(found)["settings"]["learning_rate"], epochs, trials + found
        # Then 8 epochs. Where there is BatchNorm, its statistics now move, or for SCRUB now stay.
        other = usual | {"epochs": 8, "train_mode": usual["train_mode"] != arena.batch_norm}
        middle, width = (3e-4, 100) if arena.batch_norm else (rate * travel(20) / travel(8), 4)
        trials += search(other, middle / width, middle * width, 4)
    for _ in range(3):
        if side := edge(trials):
            winner = best(trials)["settings"]
            trials += search(winner, *[winner["learning_rate"] * 1.6**side] * 2, 1)
    return [trial | {"method": method, "settings": spell(trial["settings"])} for trial in trials]


def edge(trials: Rows) -> int:
    """1 if no higher rate than the winner's was tried with its other settings, −1 if no lower."""
    winner = best(trials)["settings"]
    rate, rest = winner["learning_rate"], winner | {"learning_rate": 0}
    rates = [
        t["settings"]["learning_rate"]
        for t in trials
        if t["settings"] | {"learning_rate": 0} == rest
    ]
    return 1 if rate == max(rates) else -1 if rate == min(rates) else 0


def winners(name: str) -> dict[str, dict[str, Any]]:
    """Each method's stored best settings."""
    grid = pd.read_csv(RESULTS / f"{name}-grid.csv")
    chosen = {m: best(rows.to_dict("records")) for m, rows in grid.groupby("method", sort=False)}
    return {m: settings_of(row["settings"]) for m, row in chosen.items()} | {m: {} for m in FIXED}


def race(arena: Arena, label: int, seed: int, methods: Iterable[str]) -> Rows:
    """Each method once, beside the original and the retrained model."""
    experiment, settings = arena.experiment((label,), seed), winners(arena.name)
    before = experiment.yardstick.before
    rows = {"original": before | {"gap": vision.gap(before, experiment.reference)}}
    rows["retrain"] = experiment.evaluate(experiment.retrained)
    rows |= {name: experiment.run(arena.entry(name), **settings[name]) for name in methods}
    return [{"label": label, "seed": seed, "method": name} | row for name, row in rows.items()]


def hold(arena: Arena, stages: Iterable[str]) -> None:
    """Store each run of the stages "tune" and "race", in place of those methods' earlier runs."""
    if "tune" in stages:
        jobs = [(arena, method) for method in arena.methods if method not in FIXED]
        store(f"{arena.name}-grid", in_parallel(tune, jobs), merge=True)
    if "race" in stages:
        late = ("zsu", "sfu")  # which the paper has for class 2 alone
        jobs = [
            (
                arena,
                label,
                seed,
                [m for m in arena.methods if label == TUNING_CLASS or m not in late],
            )
            for label in CLASSES[arena.data.name]
            for seed in SEEDS
        ]
        store(f"{arena.name}-runs", in_parallel(race, jobs), merge=True)


def store(name: str, parts: Iterable[Rows], *, merge: bool = False) -> None:
    """Write the rows of some jobs as one table. With ``merge``, other methods' stored rows stay."""
    table = pd.DataFrame([row for rows in parts for row in rows])
    table = table.drop(columns=["seconds", "outcome"], errors="ignore")
    if merge and (file := RESULTS / f"{name}.csv").exists():
        old = pd.read_csv(file)
        table = pd.concat([old[~old["method"].isin(table["method"])], table])
        order = ["original", "retrain", *vision.METHODS, "scrub"]
        table = table.sort_values("method", key=lambda names: names.map(order.index), kind="stable")
    save(name, table, digits=2)
