"""The ViT's attention maps, and one run with nothing frozen."""

import copy
from dataclasses import replace

import pandas as pd
import torch
from torch import nn

from benchmarks.classes.clue_tables import save_figure
from benchmarks.classes.clue_vit import OURS, TEXT, ViTs
from benchmarks.classes.contest import FORGET, TUNING_CLASS, winners
from benchmarks.classes.last_block import noise_once
from benchmarks.records import save, save_provenance
from unlearnkit import RECIPES, plots, vision
from unlearnkit.methods.classifier import Descent, gradient, shuffled_batches
from unlearnkit.methods.clue import clue_loss, saliency_mask, teach
from unlearnkit.methods.forget_set import check_forget_set
from unlearnkit.plots.style import look

IMAGES, BATCH, SAMPLE = 40, 10, 150  # of the run with nothing frozen


def attention(arena: ViTs) -> None:
    """The first test images of the classes in the supplement's table 15."""
    data, settings = arena.data, winners(arena.name)
    request = data.forget_set(TUNING_CLASS, FORGET)
    models = {"original": arena.model()}
    for method in (TEXT, OURS):
        models[method] = arena.forget(method, arena.model(), *request, **settings[method])
    counts = {2: 3, 7: 1, 8: 1, 9: 1}
    rows = [data.test.among([label]).nonzero()[:count, 0] for label, count in counts.items()]
    some = data.test[torch.cat(rows)]
    maps = {
        look(name)["label"]: vision.attention_rollout(model.whole(), some.images, some.labels)
        for name, model in models.items()
    }
    figure = plots.attention(some.images, [data.classes[label] for label in some.labels], maps)
    save_figure("clue-attention-gradient", figure, "CIFAR-10 test images")


def until_forgotten(arena: ViTs, student: nn.Module) -> dict:
    """The text's recipe with no search, which the whole network could not afford.

    The rate is such that the first step should lower its loss by a fiftieth. The steps end once the
    next batch is forgotten.
    """
    request = check_forget_set(arena.model(), *arena.data.forget_set(TUNING_CLASS, IMAGES))
    recipe = replace(RECIPES["text"], noise=noise_once(0.5, 1.0))
    target, mask = teach(arena.model(), request, recipe), saliency_mask(student, request, recipe)
    order, descent = torch.Generator().manual_seed(0), None
    batches = [rows for _ in range(20) for rows in shuffled_batches(IMAGES, BATCH, order)]
    for steps, rows in enumerate(batches):  # noqa: B007
        z = student(request.images[rows])
        if (z.argmax(dim=1) == TUNING_CLASS).float().mean() <= 0.1:
            break
        loss = clue_loss(z, target[rows], recipe)
        if descent is None:
            slopes = gradient(
                student, clue_loss(student(request.images[rows]), target[rows], recipe)
            )
            steepness = sum((slopes[name] * mask[name]).square().sum() for name in mask)
            descent = Descent(student, float(0.02 * loss.detach() / steepness))
        descent.step(loss, mask)
    return {
        "Weights that move": f"{sum(int(each.sum()) for each in mask.values()):,}",
        "Steps": steps,
    }


def unfrozen(arena: ViTs) -> None:
    """The same request, with the last block free and with all twelve."""
    data, original = arena.data, arena.model()
    others = data.test[~data.test.among([TUNING_CLASS])].sample(2 * SAMPLE)
    splits = {"UA ↓": data.train[data.train.among([TUNING_CLASS])].sample(50), "TA ↑": others}
    models = {
        "Original": original,
        "The last block": copy.deepcopy(original),
        "All blocks": original.whole(),
    }
    rows = []
    for name, model in models.items():
        rows.append(
            {"Free to move": name} | ({} if model is original else until_forgotten(arena, model))
        )
        for heading, split in splits.items():
            right = vision.predict(model, split.images).argmax(dim=1) == split.labels
            rows[-1][heading] = 100 * right.double().mean().item()
    columns = ["Free to move", "Weights that move", "Steps", *splits]
    table = pd.DataFrame(rows, columns=columns).astype({"Steps": "Int64"})
    save("vit-unfrozen", table, digits=1)


def main() -> None:
    vits = ViTs("cifar10")
    attention(vits)
    unfrozen(vits)
    save_provenance("clue-figures", "CIFAR-10", [0], also=["transformers"])


if __name__ == "__main__":
    main()
