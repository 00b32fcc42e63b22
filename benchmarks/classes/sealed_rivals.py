"""Tune DELETE for what is left after sealing, and audit the winners.

The winner is the setting that leaks least, of those that cost no more accuracy than regrowing
does. An interrupted run goes on where it stopped.
"""

from functools import cache
from typing import Any

import pandas as pd
import torch
from torch import nn

from benchmarks.classes.audit_classes import Case
from benchmarks.classes.contest import BATCH, FORGET, TUNING_SEED
from benchmarks.records import save, save_provenance
from unlearnkit import edge, vision
from unlearnkit.experiments.jobs import Rows
from unlearnkit.vision.auditing import CHECKS

LIMIT = 3.0  # points of accuracy, which is what regrowing loses on automobiles
TESTED, SAMPLE = 2000, 600  # images for the accuracy and for the attacks, while tuning
# Whether BatchNorm's statistics move, the epochs, and the first rate. With four times the most
# epochs here, DELETE would cost more than regrowing does.
LADDERS = [(False, 4, 2.5e-5), (False, 16, 5e-5), (False, 64, 1e-4), (True, 16, 1e-3)]
# The network, the method, the class that it is tuned on, and the class that is audited.
CONTESTS = [("resnet20-cifar10", "delete", "bird", "automobile")]
case_of = cache(Case)


def sealed(case: Case, method: str, settings: dict[str, Any]) -> nn.Module:
    request = (case.original, case.images, case.label)
    edited = vision.forget(*request, method=method, seed=case.seed, batch_size=BATCH, **settings)
    return edge.seal(edited, (case.label,), case.images, centre=True)


def ladder(network: str, method: str, label: str, start: tuple[bool, int, float]) -> Rows:
    """Double the rate until the accuracy falls away, and attack the last model within the limit.

    If none is within it, the most accurate one is attacked.
    """
    case = case_of(network, label, TUNING_SEED)
    before = case.accuracy(case.original, TESTED)
    train_mode, epochs, rate = start
    rows, models, least = [], [], 100.0
    while not rows or rows[-1]["lost"] <= max(LIMIT, least + 1):
        settings = {"train_mode": train_mode, "epochs": epochs, "learning_rate": rate}
        models.append(sealed(case, method, settings))
        rows.append(settings | {"lost": before - case.accuracy(models[-1], TESTED)})
        least, rate = min(least, rows[-1]["lost"]), 2 * rate
    chosen = max(rung for rung, row in enumerate(rows) if row["lost"] <= max(LIMIT, least))
    found = vision.audit({"": models[chosen]}, case.data, label, sample=SAMPLE, seed=case.seed + 1)
    rows[chosen]["leak"] = found[list(CHECKS)].mean(axis=1).item()
    return [{"network": network, "method": method, "label": label} | row for row in rows]


def winner(trials: pd.DataFrame) -> dict[str, Any]:
    """The least leak within the limit, or else the most accurate."""
    attacked = trials.dropna()
    within = attacked[attacked["lost"] <= max(LIMIT, attacked["lost"].min())].sort_values("leak")
    return within[["train_mode", "epochs", "learning_rate"]].to_dict("records")[0]


def audited(network: str, method: str, label: str, settings: dict[str, Any]) -> Rows:
    case = case_of(network, label, 0)
    return [case.audited(method, sealed(case, method, settings)) | settings]


def main() -> None:
    torch.set_num_threads(1)
    searches, runs = [], []
    for network, method, tuned_on, label in CONTESTS:
        tuning = {"network": network, "method": method, "label": tuned_on}
        trials = vision.Runner().run(ladder, [tuning | {"start": s} for s in LADDERS], "tuning")
        searches.append(trials)
        cell = {"network": network, "method": method, "label": label, "settings": winner(trials)}
        runs.append(vision.Runner().run(audited, [cell], "audit").assign(tuned_on=tuned_on))
        for name, parts in (("sealed-search", searches), ("sealed-runs", runs)):
            save(name, pd.concat(parts).astype({"learning_rate": str}), digits=2)
    save_provenance("sealed", f"CIFAR-10; {FORGET} forget images", [0, TUNING_SEED], also=())


if __name__ == "__main__":
    main()
