"""Tune retraining itself, at its full cost and at each smaller budget: the line to beat."""

import math
from functools import partial

import numpy as np
import pandas as pd
import torch

from benchmarks.climbing import climb
from benchmarks.instances.cases import ARCHITECTURES, data_of, unseen_of
from benchmarks.records import save, save_provenance
from unlearnkit import instances

START = {"steps": 2400, "learning_rate": 0.006, "weight_decay": 0.4}
BUDGETS = (1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32)
WORTH = 0.5  # the points that twice as many steps must gain


def accuracy(case: str, seeds: list[int], **settings: float) -> float:
    """The mean over some seeds, each with a tenth of the pictures left out."""
    found = []
    for seed in seeds:
        data, how = data_of(case, seed >= 100), instances.Training(**settings)
        rows = np.random.default_rng(seed).permutation(len(data.y))[len(data.y) // 10 :]
        model = instances.train(data.take(rows), ARCHITECTURES[case], training=how, seed=seed)
        found.append(instances.accuracy(model, unseen_of(case, seed >= 100)))
    print(case, settings, found, flush=True)
    return float(np.mean(found))


def curve(case: str) -> list[dict[str, object]]:
    def cost(steps: int, **settings: float) -> float:
        return WORTH * math.log2(steps) - accuracy(case, [100], steps=steps, **settings)

    best = climb(cost, START, 30)
    winners, settings = {1.0: best}, dict(best["settings"])
    steps = settings.pop("steps")
    for budget in BUDGETS:
        brief = round(budget * steps)
        winners[budget] = found = climb(partial(cost, brief), settings, 30)
        settings = dict(found["settings"])
        found["settings"]["steps"] = brief
    return [
        {"case": case, "budget": budget, **found["settings"], "settled": found["settled"]}
        | {"test_acc": accuracy(case, [0, 1, 2], **found["settings"])}
        for budget, found in winners.items()
    ]


if __name__ == "__main__":
    torch.set_num_threads(1)
    rows = [row for case in ARCHITECTURES for row in curve(case)]
    save("instances-retraining", pd.DataFrame(rows), digits=5)
    save_provenance("instances-retraining", "CIFAR-10", range(3), also=())
