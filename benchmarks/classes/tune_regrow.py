"""Vary regrow and the fine-tune on birds, which the audit does not report."""

import torch

from benchmarks.classes.audit_classes import Case
from benchmarks.records import save, save_provenance
from unlearnkit import vision
from unlearnkit._core.jobs import Rows

LABEL, SEED = "bird", 100
TRIALS = {
    "Regrown": {},
    "Regrown, no class maps": {"imitation": 0},
    "Regrown, no blinding": {"blinding": 0},
    "Regrown, blinding 1.5": {"blinding": 1.5},
    "Regrown, keep 0": {"keep": 0},
    "Regrown, keep 0.7": {"keep": 0.7},
    "Regrown, 200 steps": {"steps": 200},
    "Regrown on the birds themselves": {"lessons": ...},
} | {f"Fine-tuned at {rate}": {"muon_rate": rate} for rate in (0.01, 0.025, 0.05)}


def trial(name: str) -> Rows:
    case, settings = Case("cifar10", LABEL, SEED), TRIALS.get(name)
    if settings is None:
        model = vision.pretrained(without=LABEL if name == "retrain" else None)
    elif "muon_rate" in settings:
        model = vision.fine_tune(case.original, case.retained, seed=SEED, **settings)
    else:
        settings = {"lessons": case.request[1]} if "lessons" in settings else settings
        model = vision.regrow(*case.request, seed=SEED, **settings)
    return case.audited({name: model})


def main() -> None:
    torch.set_num_threads(1)
    cells = [{"name": name} for name in ("original", "retrain", *TRIALS)]
    runs = vision.Runner(-1).run(trial, cells, "trials")
    save("regrow-trials-runs", runs.drop(columns=["neighbours", "kernel"]), digits=2)  # held back
    save_provenance("regrow-trials", "CIFAR-10; 256 birds", [SEED], also=())


if __name__ == "__main__":
    main()
