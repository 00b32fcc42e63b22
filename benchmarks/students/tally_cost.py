"""Time the tally model's training and requests. The machine should be idle."""

from statistics import median
from time import perf_counter

import numpy as np
import pandas as pd
import torch

from benchmarks.records import median_seconds, save, save_provenance
from unlearnkit import cd
from unlearnkit.chapter.results import TITLES

DATASETS = ("frcsub", "math1", "math2", "assist2009")


def train(data: cd.Exam) -> None:
    """Count, and fit every item's curve, which the library leaves until a prediction needs it."""
    cd.train(data, "tally").curves()


def speeds(name: str) -> dict[str, object]:
    data = cd.load(name)
    epochs = cd.Settings(epochs=cd.prepare(data).epochs)
    whole = median_seconds(cd.train, data, runs=1)
    told = median_seconds(lambda: cd.train(data, settings=epochs), runs=1)
    ours, model = median_seconds(train, data), cd.train(data, "tally")
    requests, served = [], []
    for student in np.random.default_rng(0).choice(data.students, 100, replace=False).tolist():
        start = perf_counter()
        rest = cd.forget(model, data, student)
        requests.append(perf_counter() - start)
        rest.curves()
        served.append(perf_counter() - start)
    return {
        "Data": TITLES[name],
        "Training, ms": 1000 * ours,
        "Times as fast as PrivacyCD": whole / ours,
        "The same, if it is told its epochs": told / ours,
        "A request, ms": 1000 * median(requests),
        "The slowest of 100, ms": 1000 * max(requests),
        "A request and all curves, ms": 1000 * median(served),
    }


def main() -> None:
    torch.set_num_threads(1)
    save("tally-speed", pd.DataFrame(map(speeds, DATASETS)), digits=1)
    save_provenance("tally-cost", "FrcSub, Math1, Math2, ASSISTments 2009", [0], also=["scipy"])


if __name__ == "__main__":
    main()
