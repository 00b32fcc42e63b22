"""Tune each way to forget examples with the same budget, and audit it on other seeds and pictures.

python -m benchmarks.instances.contest features|network [tune|report]
"""

import json
import sys
from functools import partial
from typing import Any

import pandas as pd

from benchmarks.climbing import climb
from benchmarks.instances.cases import IDEAS, prepared
from benchmarks.records import RESULTS, save, save_provenance
from unlearnkit.experiments import Runner

RATE = {"learning_rate": 0.012}
STARTS: dict[str, dict[str, Any]] = {
    "fine-tune": {"learning_rate": 0.048},
    "neggrad+": RATE | {"weight": 0.05},
    "rl": {"learning_rate": 0.048},
    "salun": {"learning_rate": 0.048, "share": 0.5},
    "scrub": RATE | {"rounds": 2},
    "ssd": {"alpha": 2.0, "dampening": 1.0},
    "hif": {"alpha": 2.0, "strength": 0.8, "beta": 0.02},
    "noise-repair": {"noise": 0.8} | RATE,
    "certified": RATE | {"spread": 0.05},
    "scratch": RATE,
    "distil": RATE | {"weight": 0.5},
    "keep_early": RATE,
    "low_rank": RATE | {"share": 0.2},
}
TRIALS = 20
SEEDS = {"features": (0, 1, 2), "network": (0,)}
SHADOWS = {"features": 32, "network": 16}


def tune(case: str) -> None:
    """The cost is what the two membership attacks gain, plus the accuracy that is lost."""
    experiment, rows = prepared(case, 100, 8), []
    goal = experiment.attack("retrain")["test_acc"]

    def cost(method: str, **settings: Any) -> float:
        try:
            found = experiment.attack(IDEAS.get(method, method), **settings)
        except FloatingPointError:
            return 9.0
        gained = abs(found["u_lira"] - 0.5) + abs(found["population"] - 0.5)
        print(method, settings, found, flush=True)
        return gained + (goal - found["test_acc"]) / 100

    for method, start in STARTS.items():
        if case == "network" or method not in IDEAS:
            row = climb(partial(cost, method), start, TRIALS)
            rows.append({"method": method} | row | {"settings": json.dumps(row["settings"])})
            save(f"instances-tuning-{case}", pd.DataFrame(rows))


def tuned(case: str) -> list[tuple[Any, dict[str, Any]]]:
    table = pd.read_csv(RESULTS / f"instances-tuning-{case}.csv")
    pairs = zip(table["method"], table["settings"], strict=True)
    return [(IDEAS.get(method, method), json.loads(settings)) for method, settings in pairs]


def audited(case: str, seed: int, trials: list[Any]) -> list[dict[str, Any]]:
    experiment = prepared(case, seed, SHADOWS[case])
    table = experiment.audit(["original", "retrain", *trials])
    table["forget_acc"] = experiment.compare(trials)["forget_acc"]
    return table.reset_index().assign(seed=seed).to_dict("records")


def report(case: str) -> None:
    cells = [{"case": case, "seed": seed, "trials": tuned(case)} for seed in SEEDS[case]]
    save(f"instances-{case}", Runner().run(audited, cells, case))
    save_provenance(f"instances-{case}", "CIFAR-10", SEEDS[case], also=())


if __name__ == "__main__":
    for step in sys.argv[2:] or ("tune", "report"):
        {"tune": tune, "report": report}[step](sys.argv[1])
