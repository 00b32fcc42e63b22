"""Serve requests on a ResNet-44 that someone else trained, and attack each of its last blocks."""

import torch

from benchmarks.classes.audit_classes import OTHERS
from benchmarks.classes.sgd_resnets import sgd_resnet
from benchmarks.records import save, save_provenance
from unlearnkit import edge, vision
from unlearnkit.experiments.jobs import Rows
from unlearnkit.vision.unlearning.detectors import without_pictures

LABELS = ("ship", "airplane", "dog", "frog", "horse")  # settings were chosen on the other five
PICTURES, TESTED, SEED = 64, 4000, 1


def request(label: str, lessons: str) -> Rows:
    data = vision.load("cifar10")
    (index,), original = data.indices(label), sgd_resnet(44, data.classes)
    own = data.test[data.test.labels == index].images
    test = data.test[data.test.labels != index].sample(TESTED, 0)
    others = data.train[data.train.labels != index].sample(OTHERS, 1).images
    outcome = edge.forget_class(
        original,
        data.forget_set(index, PICTURES, seed=SEED)[0],
        index,
        others=others if lessons == "Real" else None,
        seed=SEED,
    )
    before, after = (
        max(without_pictures(model, index, own, test.images).values())
        for model in (original, outcome.model)
    )
    row = {
        "Class": label,
        "Distillation set": lessons,
        "Served": "yes" if outcome.forgotten and outcome.damage.points <= 5 else "no",
        "Found before": round(100 * before),
        "Found after": round(100 * after),
        "By its own check": round(100 * max(outcome.attacks.values())),
        "Points lost": edge.damage(original, outcome.model, test.images, test.labels).points,
        "By its own estimate": outcome.damage.points,
    }
    return [row]


def main() -> None:
    torch.set_num_threads(1)
    cells = [{"label": a, "lessons": b} for a in LABELS for b in ("Synthetic", "Real")]
    save("deep-network", vision.Runner(-1).run(request, cells, "requests"), digits=1)
    save_provenance("deep-network", f"CIFAR-10; {PICTURES} forget images", [SEED], also=())


if __name__ == "__main__":
    main()
