"""Tune each way to forget facts with the same budget, and audit it on other people.

python -m benchmarks.language.contest tiny|distilgpt2|smollm2 [tune|report]
"""

import json
import sys
from functools import partial
from typing import Any

import pandas as pd
import torch

from benchmarks.climbing import climb
from benchmarks.language.cases import prepared
from benchmarks.language.ideas import IDEAS
from benchmarks.records import RESULTS, save, save_provenance

STARTS: dict[str, dict[str, dict[str, Any]]] = {
    "tiny": {
        "ga": {"learning_rate": 1e-4},
        "graddiff": {"learning_rate": 1e-3, "keep": 8.0},
        "npo": {"learning_rate": 2e-3, "beta": 0.4},
        "simnpo": {"learning_rate": 2e-3, "beta": 1.125},
        "rmu": {"learning_rate": 4e-3, "steering": 10.0, "keep": 4.0},
        "hif": {"alpha": 2.0, "strength": 0.8},
        "undo": {"noise": 0.5, "learning_rate": 8e-3},
        "noise-repair": {"noise": 0.5, "learning_rate": 8e-3},
        "scratch": {"learning_rate": 8e-3},
        "push_and_repair": {"beta": 1.125, "noise": 0.333, "learning_rate": 8e-3},
        "stand_ins": {"learning_rate": 8e-3, "keep": 1.0, "share": 0.2},
    },
    "distilgpt2": {
        "ga": {"learning_rate": 1e-5},
        "graddiff": {"learning_rate": 1e-4},
        "npo": {"learning_rate": 1e-4},
        "simnpo": {"learning_rate": 3e-4},
        "rmu": {"learning_rate": 3e-4},
        "hif": {"alpha": 2.0},
        "undo": {"noise": 0.75},
        "noise-repair": {"noise": 0.75},
        "scratch": {"learning_rate": 1e-3},
    },
    "smollm2": {
        "ga": {"learning_rate": 1e-4},
        "graddiff": {"learning_rate": 3e-4},
        "npo": {"learning_rate": 3e-4},
        "simnpo": {"learning_rate": 1e-3},
        "noise-repair": {"noise": 0.75},
        "scratch": {"learning_rate": 1e-3},
    },
}
TRIALS = {"tiny": 20, "distilgpt2": 6, "smollm2": 6}
SEEDS = {"tiny": (0, 1, 2), "distilgpt2": (0,), "smollm2": (0,)}


def tune(case: str) -> None:
    """The cost is the mean distance from retraining, in points, plus what is lost of the rest.

    The tiny model is attacked in each trial. The others are only asked.
    """
    experiment, rows = prepared(case, 100), []
    measure = experiment.attack if case == "tiny" else experiment.run
    goal = (
        experiment.attack("retrain")
        if case == "tiny"
        else experiment.evaluate(experiment.retrained)
    )
    print(goal, experiment.evaluate(experiment.original), flush=True)

    judged = [name for name in experiment.ATTACKS if name in goal] if case == "tiny" else ["recall"]

    def cost(method: str, **settings: Any) -> float:
        try:
            found = measure(IDEAS.get(method, method), **settings)
        except FloatingPointError:
            return 999.0
        print(
            method,
            settings,
            {k: f"{v:.3g}" for k, v in found.items() if k != "outcome"},
            flush=True,
        )
        scale = {"membership": 100, "shape": 100}
        apart = [scale.get(c, 1) * abs(found[c] - goal[c]) for c in judged]
        lost = (
            goal["kept"] - found["kept"] + 10 * (goal.get("general", 0) - found.get("general", 0))
        )
        return min(999.0, sum(apart) / len(apart) + lost)

    for method, start in STARTS[case].items():
        row = climb(partial(cost, method), start, TRIALS[case], 2 if case == "tiny" else 3)
        rows.append({"method": method} | row | {"settings": json.dumps(row["settings"])})
        save(f"language-tuning-{case}", pd.DataFrame(rows))


def tuned(case: str) -> list[tuple[Any, dict[str, Any]]]:
    table = pd.read_csv(RESULTS / f"language-tuning-{case}.csv")
    pairs = zip(table["method"], table["settings"], strict=True)
    return [(IDEAS.get(method, method), json.loads(settings)) for method, settings in pairs]


def report(case: str) -> None:
    tables = []
    extra = {"tiny": ["filter", "shards"], "distilgpt2": ["filter"], "smollm2": []}[case]
    for seed in SEEDS[case]:
        experiment = prepared(case, seed)
        if case == "distilgpt2":
            untaught = experiment.evaluate(experiment.base(seed))
            tables.append(pd.DataFrame([{"method": "base", "seed": seed} | untaught]))
        for trial in ["original", "retrain", *tuned(case), *extra]:
            row = experiment.audit([trial]).reset_index().assign(seed=seed)
            experiment.models.clear()
            tables.append(row)
            save(f"language-{case}", pd.concat(tables))
    save_provenance(f"language-{case}", "Made-up people", SEEDS[case], also=("transformers",))


if __name__ == "__main__":
    in_bfloat16 = sys.argv[1] == "smollm2"  # three times as fast, on a CPU that has it
    with torch.autocast("cpu", torch.bfloat16, enabled=in_bfloat16, cache_enabled=False):
        for step in sys.argv[2:] or ("tune", "report"):
            {"tune": tune, "report": report}[step](sys.argv[1])
