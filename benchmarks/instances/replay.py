"""An attack on the weights that an edit keeps, by someone who can repeat the first training.

The attacker knows its seed and all its pictures but one, which is one of two. They train with each,
and name the run whose first layer is more like the edited model's. The edit's seed is secret.
"""

import pandas as pd
import torch
from torch import nn

from benchmarks.contest_tables import NAMES
from benchmarks.instances.cases import data_of, keep_early, small_network, tuned_training
from benchmarks.instances.contest import tuned
from benchmarks.records import save, save_provenance
from unlearnkit import instances
from unlearnkit._core.progress import progress
from unlearnkit.experiments.calling import name_of

SEEDS = range(2, 8)


def likeness(one: nn.Module, other: nn.Module) -> float:
    """The cosine between two networks' first layers."""
    return torch.cosine_similarity(one[0].weight.flatten(), other[0].weight.flatten(), dim=0).item()


def trial(data: instances.Examples, seed: int) -> list[dict[str, object]]:
    """Whether the attacker is right, for each method and each of two pictures."""
    order = torch.randperm(len(data.y), generator=torch.Generator().manual_seed(seed))
    pictures, retain = [data.take(order[:1]), data.take(order[1:2])], data.take(order[2:])
    runs = [
        instances.train(retain.joined(each), small_network, training=tuned_training(), seed=seed)
        for each in pictures
    ]
    rows = []
    for method, settings in tuned("network"):
        if method not in ("fine-tune", "neggrad+", "noise-repair", "scratch", keep_early):
            continue
        for true in (0, 1):
            secret = 1000 + 2 * seed + true
            edited = instances.forget(
                runs[true], pictures[true], retain, method, seed=secret, **settings
            )
            right = likeness(edited, runs[true]) > likeness(edited, runs[1 - true])
            rows.append({"Method": NAMES[name_of(method)], "right": right})
    return rows


if __name__ == "__main__":
    torch.set_num_threads(1)
    data = data_of("network")
    trials = [row for seed in progress(SEEDS, "Replaying") for row in trial(data, seed)]
    right = pd.DataFrame(trials).groupby("Method", sort=False)["right"]
    save("instances-replay", right.agg(Guesses="size", Right="sum").reset_index())
    save_provenance("instances-replay", "CIFAR-10", SEEDS, also=())
