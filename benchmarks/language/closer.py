"""The edit that passed on distilgpt2: audited again on twice as many people, and then undone."""

from contextlib import ExitStack
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

from benchmarks.language.cases import TEACHING, general, pretrained
from benchmarks.language.contest import tuned
from benchmarks.records import save, save_provenance
from unlearnkit import language
from unlearnkit.language.scoring import encode
from unlearnkit.methods.copying import copy_of, trainable

SETTINGS = dict(tuned("distilgpt2"))["noise-repair"]
SHARE = 0.97  # of the retained inputs' energy; chosen on the people that tuning uses


def prepared() -> language.Experiment:
    model, tokenizer = pretrained()
    facts = language.biographies(120, wordings=1, seed=1)
    options = {"teaching": TEACHING, "general": general(), "references": 2}
    return language.prepare(facts, 1 / 3, 1, model=model, tokenizer=tokenizer, **options)


@torch.no_grad()
def restored(model: Any, retain: language.Facts) -> Any:
    """Enlarge that part of a model's change from the base which the retained facts do not explain.

    Training moves a layer's weights mostly along the inputs that it saw. So what lies outside the
    retained inputs' main directions is probably the original's change, which the noise shrank.
    """
    (base, tokenizer), copy = pretrained(), copy_of(model).eval()
    layers = {n: m for n, m in copy.named_modules() if isinstance(m, Conv1D) and trainable(m)}
    seen: dict[Any, list[torch.Tensor]] = {layer: [] for layer in layers.values()}
    with ExitStack() as hooks:
        for layer in seen:
            hook = layer.register_forward_pre_hook(lambda own, given: seen[own].append(given[0][0]))
            hooks.enter_context(hook)
        for text in encode(copy, tokenizer, retain.pairs):
            copy.base_model(torch.tensor([text.tokens[:-1]]))
    for name, layer in layers.items():
        _, sizes, directions = torch.linalg.svd(torch.cat(seen[layer]), full_matrices=False)
        explained = sizes.square().cumsum(0) / sizes.square().sum()
        main = directions[: int((explained < SHARE).sum()) + 1]
        change = layer.weight - base.get_submodule(name).weight
        layer.weight += (1 / (1 - SETTINGS["noise"]) - 1) * (change - main.T @ (main @ change))
    return copy


def main() -> None:
    run = prepared()

    def repaired_restored(*_: Any) -> Any:
        return restored(run.models["noise-repair"], run.retain)

    def retrained_restored(*_: Any) -> Any:
        return restored(run.retrained, run.retain)

    methods = [("noise-repair", SETTINGS), repaired_restored, retrained_restored]
    save("language-closer", run.audit(["original", "retrain", *methods]).reset_index())
    save_provenance("language-closer", "Made-up people", [1], also=("transformers",))


if __name__ == "__main__":
    main()
