"""Measure the forget-class command from a cold start, for each method. Run it when idle.

On a device with an INA219, the table gets its energy too.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from benchmarks.records import save, save_provenance
from unlearnkit import edge, vision
from unlearnkit.edge.measuring.protocol import QUANTITIES
from unlearnkit.plots.style import look
from unlearnkit.vision.photos import write_pictures

LABEL, PICTURES, THREADS, RUNS = 0, 256, 2, 3


def cost(folder: Path, method: str) -> edge.Measurement:
    command = [sys.executable, "-m", "unlearnkit", "forget-class", "resnet20-cifar10", folder]
    command += ["--label", str(LABEL), "--method", method, "--out", folder.with_name("new")]
    command += ["--max-damage", "100"]  # or most methods would need pictures of the other classes
    return edge.measure(command, runs=RUNS, threads=THREADS, allow=(0, 3))


def cells(result: edge.Measurement) -> dict[str, str]:
    """Each quantity as text. The power is left out where there is no energy."""
    row = {}
    for name, heading in QUANTITIES.items():
        digits = 0 if name == "peak_mb" else 1
        if result.mean[name] is not None:
            row[heading] = f"{result.mean[name]:.{digits}f} ± {result.spread[name]:.{digits}f}"
        elif name != "power_w":
            row[heading] = "not measured"
    return row


def main() -> None:
    data = vision.load("cifar10")
    experiment = vision.prepare(data, LABEL, forget_size=PICTURES)
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "pictures"
        write_pictures(experiment.images, folder)
        for method in tqdm(vision.METHODS):
            result, scores = cost(folder, method), experiment.run(method)
            row = {"Method": look(method)["label"]} | cells(result)
            rows.append(row | {"Gap ↓": scores["gap"], "Outcome": scores["outcome"]})
    save("edge-methods", pd.DataFrame(rows), digits=1)
    facts = f"CIFAR-10; {PICTURES} images of class {LABEL}; {RUNS} runs of each command"
    save_provenance("edge-cost", facts, [0], also=())


if __name__ == "__main__":
    main()
