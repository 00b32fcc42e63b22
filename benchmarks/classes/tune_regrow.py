"""Vary regrow and the fine-tune on birds and babies, which the audit does not report."""

import torch

from benchmarks.classes.audit_classes import Case
from benchmarks.records import save, save_provenance
from unlearnkit import vision
from unlearnkit._core.jobs import Rows

SEED = 100
BOTH = {
    "Regrown": {},
    "Regrown, no blinding": {"blinding": 0},
    "Regrown, blinding 1": {"blinding": 1},
    "Regrown, keep 0.3": {"keep": 0.3},
}
BIRDS = {
    "Regrown, 1 block": {"blocks": 1},
    "Regrown, 3 blocks": {"blocks": 3},
    "Regrown, 2 disguised": {"disguised": 2},
    "Regrown, 1 block, 2 disguised": {"blocks": 1, "disguised": 2},
    "Regrown, no class maps": {"imitation": 0},
    "Regrown, 200 steps": {"steps": 200},
    "Regrown on the birds themselves": {"lessons": ...},
} | {f"Fine-tuned at {rate}": {"muon_rate": rate} for rate in (0.01, 0.025, 0.05)}
BABIES = {
    "Regrown, keep 1": {"keep": 1},
    "Regrown, 2 blocks": {"blocks": 2},
    "Regrown, none disguised": {"disguised": 0},
    "Regrown, 6 disguised": {"disguised": 6},
}
TRIALS = {("cifar10", "bird"): BOTH | BIRDS, ("cifar100", "baby"): BOTH | BABIES}


def trial(dataset: str, label: str, name: str) -> Rows:
    case, settings = Case(dataset, label, SEED), TRIALS[dataset, label].get(name)
    if settings is None:
        model = vision.pretrained(f"resnet20-{dataset}", case.label if name == "retrain" else None)
    elif "muon_rate" in settings:
        model = vision.fine_tune(case.original, case.retained, seed=SEED, **settings)
    else:
        settings = {"lessons": case.request[1]} if "lessons" in settings else settings
        model = vision.regrow(*case.request, seed=SEED, **settings)
    return case.audited({name: model})


def main() -> None:
    torch.set_num_threads(1)
    cells = [
        {"dataset": dataset, "label": label, "name": name}
        for (dataset, label), trials in TRIALS.items()
        for name in ("original", "retrain", *trials)
    ]
    runs = vision.Runner(-1).run(trial, cells, "trials")
    save("regrow-trials-runs", runs.drop(columns=["neighbours", "kernel"]), digits=2)  # held back
    save_provenance("regrow-trials", "CIFAR-10 and CIFAR-100; 256 forget images", [SEED], also=())


if __name__ == "__main__":
    main()
