"""The authors' recipe as the paper runs it: a whole class, and a ResNet-20 of 200 epochs.

As in the paper, the rate is tuned on birds and kept for airplanes and frogs. An interrupted run
goes on where it stopped.
"""

import warnings
from functools import cache

import pandas as pd
import torch

from benchmarks.classes.clue_tables import supplement
from benchmarks.classes.contest import TUNING_CLASS, load
from benchmarks.classes.sgd_resnets import sgd_resnet
from benchmarks.records import save, save_provenance
from unlearnkit import NotForgottenWarning, vision
from unlearnkit.experiments.jobs import Rows
from unlearnkit.vision.metrics import MEASURES

RATES = (0.0, 1e-4, 1e-3)  # from none to the paper's highest
OTHER_CLASSES = (0, 6)
EPOCHS, BATCH = 5, 256  # the paper's epochs for a ResNet-20, and the batches of the authors' code
SAMPLE, SEED = 3000, 0


@cache
def yardstick(label: int) -> vision.Yardstick:
    data = load("cifar10")
    return vision.Yardstick(data, label, sgd_resnet(20, data.classes), sample=SAMPLE, seed=SEED)


def run(label: int, rate: float) -> Rows:
    warnings.simplefilter("ignore", NotForgottenWarning)  # UA says it
    data = load("cifar10")
    original = sgd_resnet(20, data.classes)
    whole = data.train[data.train.labels == label]
    settings = {"epochs": EPOCHS, "batch_size": BATCH, "seed": SEED}
    if rate == 0:  # which leaves only BatchNorm's drift, so no gradient need be computed
        settings["method"] = "drift"
    else:
        settings |= {"method": "clue-code", "learning_rate": rate}
    model = vision.forget(original, whole.images, whole.labels, **settings)
    before = {f"{name}_before": yardstick(label).before[name] for name in MEASURES}
    return [{"label": label, "rate": rate} | yardstick(label).measure(model) | before]


def with_gaps(label: int, rates: tuple[float, ...]) -> pd.DataFrame:
    """No such network was retrained, so the Gaps are from the paper's retrained row."""
    runs = vision.Runner().run(run, [{"label": label, "rate": rate} for rate in rates], "CLUE")
    retrained = supplement("resnet20", "cifar10", label)["retrain", ""]
    return runs.assign(gap=[vision.gap(row, retrained) for row in runs.to_dict("records")])


def main() -> None:
    torch.set_num_threads(1)
    tuning = with_gaps(TUNING_CLASS, RATES)
    best = float(tuning.query("rate > 0").sort_values("gap")["rate"].iloc[0])
    runs = pd.concat([tuning, *(with_gaps(label, (0.0, best)) for label in OTHER_CLASSES)])
    save("clue-whole-class-runs", runs.astype({"rate": str}), digits=2)
    facts = f"CIFAR-10; 5,000 forget images; {SAMPLE:,} images for each measure"
    save_provenance("clue-whole-class", facts, [SEED], also=())


if __name__ == "__main__":
    main()
