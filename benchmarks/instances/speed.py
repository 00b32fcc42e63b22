"""Time 32 shadow models trained together, beside a loop over the same models. Run it when idle."""

from time import perf_counter

import pandas as pd
import torch

from benchmarks.instances.cases import data_of
from benchmarks.records import save, save_provenance
from unlearnkit import instances
from unlearnkit.instances.training import checked_builder, together

MODELS, HOW = 32, instances.Training(steps=500)


def compared(name: str, data: instances.Examples, threads: int) -> dict[str, object]:
    torch.set_num_threads(threads)
    build, draw = checked_builder(None, data), torch.Generator().manual_seed(0)
    halves = [torch.randperm(len(data.y), generator=draw)[::2] for _ in range(MODELS)]
    together(data, halves[:2], build, instances.Training(steps=5), range(2))  # warm up
    start = perf_counter()
    alone = [
        instances.train(data.take(h), build, training=HOW, seed=n) for n, h in enumerate(halves)
    ]
    middle = perf_counter()
    stacked = together(data, halves, build, HOW, range(MODELS))
    end = perf_counter()
    with torch.no_grad():
        pairs = [(a(data.x), b(data.x)) for a, b in zip(alone, stacked, strict=True)]
    same = torch.cat([a.argmax(1) == b.argmax(1) for a, b in pairs]).double().mean().item()
    return {
        "Data": name,
        "Threads": threads,
        "A loop, s": middle - start,
        "Together, s": end - middle,
        "Speed-up": (middle - start) / (end - middle),
        "Same answers, %": 100 * same,
    }


if __name__ == "__main__":
    cases = {
        "Digits": instances.digits(),
        "CIFAR-10's features": instances.Examples(*data_of("features")),
    }
    rows = [compared(name, data, threads) for name, data in cases.items() for threads in (1, 2)]
    save("instances-speed", pd.DataFrame(rows), 2)
    save_provenance("instances-speed", "Digits, CIFAR-10", [0], also=())
