"""Time erase against retraining, and find what SISA's shards cost. The machine should be idle."""

from functools import partial
from itertools import product
from time import perf_counter
from typing import Any

import pandas as pd
import torch
from tqdm import tqdm

from benchmarks.records import median_seconds, save, save_provenance
from unlearnkit import cd

SEEDS = range(5)
DATASETS = ("assist2009", "math1", "math2", "frcsub")


def erase(data: cd.Exam, seed: int) -> dict[str, float]:
    """Retraining is told how many epochs to take, so that it pays for no early stopping."""
    experiment = cd.prepare(data, 0.05, seed)
    split, settings = experiment.split, cd.Settings(epochs=experiment.epochs)
    request = (experiment.original, split.original_data, split.students["forget"])
    retrain = partial(cd.train, split.retained_data, seed=seed, settings=settings)
    return {
        "retrain": median_seconds(retrain, runs=1),
        "erase": median_seconds(cd.forget, *request, "erase", runs=3),
    }


def shards(data: cd.Exam, seed: int, count: int) -> dict[str, Any]:
    split = cd.split(data, 0.05, seed)
    known, test = split.original_data, split.answers("retain", "test")
    model = cd.train_sharded(known, count, seed=seed)
    start = perf_counter()
    cd.forget(model, known, split.students["forget"][0], "erase")
    return {"shards": count, "request": perf_counter() - start} | cd.utility(model, test)


def main() -> None:
    torch.set_num_threads(1)
    erased, sharded = [], []
    for data, seed in tqdm(list(product(map(cd.load, DATASETS), SEEDS))):
        case = {"dataset": data.name, "seed": seed}
        erased.append(case | erase(data, seed))
        sharded += [case | shards(data, seed, count) for count in (1, 4, 16)]
    save("erase-cost-runs", pd.DataFrame(erased))
    save("erase-shards-runs", pd.DataFrame(sharded))
    save_provenance("erase-cost", "ASSISTments 2009, Math1, Math2, FrcSub", SEEDS, also=())


if __name__ == "__main__":
    main()
