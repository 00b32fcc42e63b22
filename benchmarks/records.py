"""Store a benchmark's tables in book/results/, with what it takes to get them again."""

import platform
import statistics
import sys
from collections.abc import Callable, Iterable
from importlib.metadata import packages_distributions, version
from pathlib import Path
from time import perf_counter
from typing import Any

import pandas as pd
import torch

from unlearnkit._core.files import write_atomically
from unlearnkit.edge import machine
from unlearnkit.plots.style import look

RESULTS = Path(__file__).resolve().parents[1] / "book" / "results"


def class_label(method: str) -> str:
    """A method's name in a table of classes, where few methods get any retained data."""
    name, comma, how = method.partition(", ")
    label = look(name)["label"] + comma + how
    return f"{label}, with retain data" if method in ("fine-tune", "scrub") else label


def counted(verdicts: pd.Series) -> str:
    """One audit's verdict, or how many audits gave each, with the worst first."""
    if len(verdicts) == 1:
        return verdicts.fillna("–").iloc[0]
    counts = verdicts.value_counts()
    return ", ".join(f"{counts[v]} {v}" for v in ("leak", "unclear", "pass") if v in counts)


def median_seconds(work: Callable[..., object], *arguments: Any, runs: int = 5) -> float:
    """Time a call several times, after one that is not counted."""
    times = []
    for _ in range(runs + 1):
        start = perf_counter()
        work(*arguments)
        times.append(perf_counter() - start)
    return statistics.median(times[1:])


def save(name: str, table: pd.DataFrame, digits: int = 4) -> None:
    """Write one table, and print it if it is short."""
    text = table.to_csv(index=False, float_format=f"%.{digits}f", lineterminator="\n")
    write_atomically(RESULTS / f"{name}.csv", text.encode())
    if len(table) <= 20:
        print(f"\n{name}.csv\n{table.to_string(index=False)}")


def save_provenance(
    name: str, data: str, seeds: Iterable[int | str], also: Iterable[str] = ("xgboost",)
) -> None:
    """Write the command, data, seeds, hardware and versions behind the tables called ``name``."""
    packages = [f"{p} {version(p)}" for p in ("unlearnkit", "torch", "numpy", "scikit-learn")]
    installed_as = packages_distributions()  # xgboost may come as xgboost-cpu
    packages += [f"{name} {version(installed_as.get(name, [name])[0])}" for name in also]
    facts = {
        "Command": " ".join(["python -m", sys.modules["__main__"].__spec__.name, *sys.argv[1:]]),
        "Data": data,
        "Seeds": ", ".join(map(str, seeds)),
        "Hardware": f"{machine()}, {torch.get_num_threads()} threads",
        "Versions": ", ".join([f"Python {platform.python_version()}", *packages]),
    }
    text = "".join(f"{key + ':':<10}{value}\n" for key, value in facts.items())
    write_atomically(RESULTS / f"{name}.txt", text.encode())
