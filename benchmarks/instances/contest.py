"""Tune each way to forget examples with the same budget, and audit it on other seeds and pictures.

python -m benchmarks.instances.contest network [tune|report]
python -m benchmarks.instances.contest features tune    finds the library's defaults
"""

import json
import sys
from functools import partial
from typing import Any

import pandas as pd
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.climbing import climb
from benchmarks.instances.cases import keep_early, prepared
from benchmarks.records import RESULTS, save, save_provenance
from unlearnkit import instances
from unlearnkit.experiments.calling import name_of

RATE = {"learning_rate": 0.003}
STARTS: dict[Any, dict[str, Any]] = {
    "fine-tune": {"learning_rate": 0.006},
    "neggrad+": RATE | {"weight": 0.05},
    "rl": RATE,
    "salun": RATE | {"share": 0.667},
    "scrub": RATE | {"rounds": 2},
    "ssd": {"alpha": 2.0, "dampening": 1.0},
    "hif": {"alpha": 2.0, "strength": 0.8, "beta": 0.02},
    "noise-repair": {"noise": 0.667} | RATE,
    "certified": RATE | {"spread": 0.05},
    "scratch": RATE,
    keep_early: RATE,
}
TRIALS, SHADOWS = 10, 12
BUDGETS = {"features": 1 / 4, "network": 1 / 16}  # of retraining's steps


def budget_of(case: str, method: Any) -> dict[str, float]:
    return {} if method in ("ssd", "hif") else {"budget": BUDGETS[case]}


def tune(case: str) -> None:
    """The cost is what the two membership attacks gain, plus the accuracy that is lost."""
    experiment, rows = prepared(case, 100, 8), []
    goal = experiment.evaluate(experiment.retrained)["test_acc"]

    def cost(method: Any, **settings: Any) -> float:
        try:
            models = experiment._rehearsed(method, settings | budget_of(case, method))
            margins = experiment._margins(models, experiment.forget)
        except FloatingPointError:
            return 9.0
        found = experiment._membership(margins, experiment._inside)
        gained = abs(found["u_lira"] - 0.5) + abs(found["population"] - 0.5)
        accuracy = sum(experiment._tested(models)) / len(models)
        print(name_of(method), settings, found, accuracy, flush=True)
        return gained + (goal - accuracy) / 100

    for method, start in STARTS.items():
        if case == "network" or method is not keep_early:
            row = {"method": name_of(method)} | climb(partial(cost, method), start, TRIALS)
            rows.append(row | {"settings": json.dumps(row["settings"])})
            save(f"instances-tuning-{case}", pd.DataFrame(rows))


def tuned(case: str) -> list[tuple[Any, dict[str, Any]]]:
    table = pd.read_csv(RESULTS / f"instances-tuning-{case}.csv").set_index("method")
    return [
        (method, json.loads(table["settings"][name_of(method)]) | budget_of(case, method))
        for method in STARTS
    ]


def operations(experiment: instances.Experiment, method: Any, settings: dict[str, Any]) -> int:
    """The floating-point operations in a method's convolutions and matrix products."""
    with FlopCounterMode(display=False) as counter:
        experiment.apply(method, **settings)
    return counter.get_total_flops()


def report(case: str) -> None:
    experiment, tables = prepared(case, 0, SHADOWS), []
    steps = experiment.training.steps
    whole = steps / 10 * operations(experiment, "scratch", {"budget": 10 / steps})
    trials = [("original", {}), ("retrain", {}), *tuned(case)]
    dearer = ("fine-tune", "noise-repair", keep_early)  # which gain most from more steps
    trials += [(method, given | {"budget": 1 / 4}) for method, given in trials if method in dearer]
    for method, settings in trials:
        cost = operations(experiment, method, settings) / whole if settings else None
        tables.append(experiment.audit([(method, settings)]).assign(cost=cost).reset_index())
        save(f"instances-{case}", pd.concat(tables))
    save_provenance(f"instances-{case}", "CIFAR-10", [0], also=())


if __name__ == "__main__":
    torch.set_num_threads(1)
    for step in sys.argv[2:] or ("tune", "report"):
        {"tune": tune, "report": report}[step](sys.argv[1])
