"""Start a model again. Nothing of the old one may reach the new one, unless the user vouches."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unlearnkit._core.checksums import checksum
from unlearnkit.methods.classifier import check_model
from unlearnkit.methods.copying import Model, copy_of, editable_copy, frozen, trainable, within

MARK = 113  # a value that each type of number can hold, and that no layer starts with
_BOOKKEEPING = vars(nn.Module())
_NORMALISATION = re.compile(r"(mean|std|mu|sigma|shift|scale)[^.]*$", re.IGNORECASE)
# The attributes by which transformers, timm and this library show where a model started.
_SIGNS = ("name_or_path", "pretrained_cfg", "pretrained")


def afresh(model: Model, inputs: Tensor, clean: Collection[str], seed: int) -> Model:
    """A copy as if newly built. Raises ``ValueError`` for what it can neither draw nor keep.

    It keeps what is frozen, the parts that ``clean`` names, plain settings, and a normalisation
    that was typed in. Of those, it keeps none that changes in a training pass over ``inputs``.
    """
    with editable_copy(model, seed) as fresh:
        if any(trainable(part) for part in pretrained_parts(fresh)):
            raise ValueError(
                "This model was pretrained, and new random weights would lose that. Give base=, "
                "the model from before it met these data."
            )
        state, vouched = state_of(fresh), [*clean, *frozen(fresh)]
        for name, layer in fresh.named_modules():
            if list(layer.parameters()) and not trainable(layer):
                vouched.append(name)
        seen = {id(each) for each in (*fresh.modules(), *fresh.parameters(), *fresh.buffers())}
        kept = set()
        for name, value in state.items():
            named = any(f"{name}.".startswith(f"{part}.") for part in vouched)
            if named or _is_setting(name, value, seen):
                kept.add(name)
        stale = redraw(fresh, kept - _moving(fresh, inputs))
    if stale:
        raise ValueError(
            f"The model's state {stale} may have come from the forget set, and no layer resets it. "
            "Give base=, the model from before it met these data, such as a newly built one. Or, "
            "if it is fixed and owes nothing to them, name it in clean=[...]."
        )
    return fresh


@torch.no_grad()
def redraw(model: nn.Module, kept: Collection[str] = ()) -> list[str]:
    """Give all that is not ``kept`` the values of a new model. Return the names that resist.

    A weight that no layer resets is drawn near 0, or near 1 if it may be a scale.
    """
    tensors = {name: v for name, v in state_of(model).items() if isinstance(v, Tensor)}
    saved = {name: tensors[name].clone() for name in tensors if name in kept}
    for value in tensors.values():
        value.fill_(MARK)  # so that no old value can be overlooked
    for layer in reversed(list(model.modules())):  # a layer has the last word on its parts
        for name in ("reset_parameters", "_reset_parameters"):
            getattr(layer, name, lambda: None)()
    stale = []
    for name, value in state_of(model).items():
        if name in saved:
            value.data = saved[name]
        elif name in kept or (name in tensors and not value.eq(value.new_tensor(MARK)).any()):
            continue
        elif not isinstance(value, nn.Parameter):
            stale.append(name)
        elif value.ndim > 1:
            value.normal_(0, value[0].numel() ** -0.5)
        else:
            value.normal_(0 if "bias" in name else 1, 0.02)
    return stale


def state_of(model: nn.Module) -> dict[str, Any]:
    """Whatever the layers hold, by name: weights, buffers and plain attributes."""
    state = {}
    for path, layer in model.named_modules():
        for name, value in (layer._parameters | layer._buffers | vars(layer)).items():
            if value is not None and name not in _BOOKKEEPING:
                state[f"{path}.{name}".lstrip(".")] = value
    return state


def _is_setting(name: str, value: Any, seen: set[int]) -> bool:
    """Whether it holds no array, or is a mean or a deviation with the few digits that we type."""
    if not isinstance(value, Tensor):
        return not any(isinstance(each, Tensor | np.ndarray) for each in within(value, seen))
    if isinstance(value, nn.Parameter) or not _NORMALISATION.search(name):
        return False
    numbers = value.unique()
    typed = [float(f"{each:.5g}") for each in numbers[:4].tolist()]  # one for each colour
    return torch.equal(numbers, numbers.new_tensor(typed))


@torch.no_grad()
def _moving(model: nn.Module, inputs: Tensor) -> set[str]:
    """The state, other than weights, that a pass in training mode changes."""
    probe = copy_of(model).train()

    def summary() -> set[tuple[str, str]]:
        found = set()
        for name, value in state_of(probe).items():
            if not isinstance(value, nn.Parameter):
                found.add((name, checksum(value if isinstance(value, Tensor) else repr(value))))
        return found

    before = summary()
    probe(inputs)
    return {name for name, _ in before - summary()}


def pretrained_parts(model: nn.Module) -> list[nn.Module]:
    """The innermost parts that show that they did not start from random weights."""
    marked = {part for part in model.modules() if any(getattr(part, sign, None) for sign in _SIGNS)}
    return [part for part in marked if len(marked.intersection(part.modules())) == 1]


def check_base(model: nn.Module, base: nn.Module) -> None:
    """Raise unless the model can have been trained from ``base``."""
    ours, theirs = dict(model.named_parameters()), dict(check_model(base).named_parameters())
    if {n: w.shape for n, w in ours.items()} != {n: w.shape for n, w in theirs.items()}:
        raise ValueError(
            "base has other weights than the model. Give the one that it was tuned from, with the "
            "same layers."
        )
    same = {name for name in ours if ours[name].equal(theirs[name].to(ours[name]))}
    if changed := [name for name in frozen(model) if name not in same]:
        raise ValueError(
            f"The frozen weight {changed[0]} has learned since base, and would keep that. Call "
            "model.requires_grad_() first, or merge_and_unload() if it has an adapter."
        )
    shared = any(weight is theirs[name] for name, weight in trainable(model).items())
    if shared or len(same) == len(ours):
        raise ValueError(
            "base has the model's own weights, and so knows what the model has learned. Give a "
            "copy that was made before the model met these data."
        )
