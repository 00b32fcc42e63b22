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
NETWORK, METHOD, TUNED_ON, AUDITED = "resnet20-cifar10", "delete", "bird", "automobile"
# The lowest rate of the longest ladder. On automobiles it is as accurate as regrowing.
GENTLE = {"train_mode": False, "epochs": 64, "learning_rate": 1e-4}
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
    contest, runner = {"network": NETWORK, "method": METHOD}, vision.Runner()
    cells = [contest | {"label": TUNED_ON, "start": start} for start in LADDERS]
    trials = runner.run(ladder, cells, "tuning")
    save("sealed-search", trials.astype({"learning_rate": str}), digits=2)
    cells = [contest | {"label": AUDITED, "settings": each} for each in (winner(trials), GENTLE)]
    runs = runner.run(audited, cells, "audits").assign(choice=["tuned", "gentle"])
    save("sealed-runs", runs.astype({"learning_rate": str}), digits=2)
    save_provenance("sealed", f"CIFAR-10; {FORGET} forget images", [0, TUNING_SEED], also=())


if __name__ == "__main__":
    main()
