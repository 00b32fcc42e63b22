"""Time a request with and without a cache."""

import statistics
from collections.abc import Callable
from functools import partial

import pandas as pd
from tqdm import tqdm

from benchmarks.records import median_seconds, save, save_provenance
from unlearnkit import cd

SEEDS = range(5)


def in_turn(jobs: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Median times, with the jobs taking turns so that a slow spell falls on them all."""
    times = [
        {name: median_seconds(job, runs=1) for name, job in jobs.items()} for _ in range(rounds)
    ]
    return {name: statistics.median(each[name] for each in times) for name in jobs}


def request(data: cd.Exam, ratio: float, seed: int) -> dict[str, float]:
    experiment = cd.prepare(data, ratio, seed)
    model, split = experiment.original, experiment.split
    everything, students = split.original_data, split.students["forget"]
    theirs, cache = split.answers("forget", "train", "valid"), cd.ImportanceCache(model, everything)
    settings = cd.Settings(epochs=experiment.epochs)
    jobs = {
        "retrain": partial(cd.train, split.retained_data, seed=seed, settings=settings),
        "cold": partial(cd.forget, model, everything, students, "hif"),
        "cached": partial(cd.forget, model, theirs, students, "hif", cache=cache),
        "make": partial(cd.ImportanceCache, model, everything),
    }
    return in_turn(jobs, 3)


def requests() -> pd.DataFrame:
    data, rows = cd.load("math2"), []
    titles = {
        "retrain": "Retraining",
        "cold": "Cold",
        "make": "Making the cache",
        "cached": "Cached",
    }
    for ratio in tqdm((0.1, 0.05, 0.01), desc="requests"):
        times = pd.DataFrame([request(data, ratio, seed) for seed in SEEDS])
        row = {"Forgotten": f"{ratio:.0%}"}
        row |= {f"{title}, ms": f"{1e3 * times[name].mean():.1f}" for name, title in titles.items()}
        for name in ("cold", "cached"):
            saved = cd.interval(100 * (1 - times[name] / times["retrain"]))
            row[f"RTRR {name}, %"] = "{:.1f} ± {:.1f}".format(*saved)
        rows.append(row)
    return pd.DataFrame(rows)


def main() -> None:
    save("cd-requests", requests())
    save_provenance("cd-speed", "Math2", SEEDS, also=())


if __name__ == "__main__":
    main()
