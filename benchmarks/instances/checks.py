"""Audit the default where nothing was tuned, vary the request, and look closer at what passed."""

import pandas as pd
import torch
from torch import nn

from benchmarks.instances.cases import BRIEF, data_of, keep_early, low_rank, prepared, small_network
from benchmarks.instances.contest import tuned
from benchmarks.records import save, save_provenance
from unlearnkit import instances
from unlearnkit.instances import Examples


def default(model: nn.Module, forget: Examples, retain: Examples, seed: int) -> nn.Module:
    """The call that a user makes, on a model that does not say how it was trained."""
    del model.trained_by
    return instances.forget(model, forget, retain, seed=seed)


def unseen() -> pd.DataFrame:
    """A table and a network that had no part in any choice."""
    run = prepared("table", 0, 16)
    return run.audit(["original", "retrain", default, "fine-tune", "noise-repair", "scratch"])


def requests() -> pd.DataFrame:
    """Four other kinds of forget set, each of 200 examples or so."""
    data = instances.Examples(*data_of("features"))
    cases = {
        "The most memorised": (data, instances.memorisation(data).topk(200).indices),
        "Half of one class": (data, instances.part_of_class(data, 3)),
        "Mislabelled": instances.mislabelled(data, 0.05),
        "Poisoned": instances.poisoned(data, 0.05)[:2],
    }
    methods = ["original", "retrain", "fine-tune", "neggrad+", "noise-repair", "scratch"]
    tables = {
        name: instances.prepare(*case, shadows=16).audit(methods) for name, case in cases.items()
    }
    return pd.concat(tables, names=["request"])


def closer(case: str) -> pd.DataFrame:
    """The methods that passed, against more shadow models, on the examples that show most."""
    if case == "features":
        run = instances.prepare(*instances.mislabelled(data_of(case), 0.05), shadows=128)
    else:
        data, rows = instances.mislabelled(data_of(case), 0.1)
        run = instances.prepare(data, rows, small_network, 1, training=BRIEF, shadows=32)
    passed = ("noise-repair", "scratch", keep_early, low_rank)
    return run.audit(["original", "retrain", *(each for each in tuned(case) if each[0] in passed)])


if __name__ == "__main__":
    torch.set_num_threads(1)
    save("instances-table", unseen().reset_index())
    save("instances-requests", requests().reset_index())
    for case in ("features", "network"):
        save(f"instances-{case}-closer", closer(case).reset_index())
    save_provenance("instances-checks", "Wisconsin breast cancer, CIFAR-10", [0, 1], also=())
