"""Copy a model in order to edit it, and leave the caller's model and generators as they were."""

import copy
import random
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from unlearnkit._core.checks import SEED
from unlearnkit._core.checksums import references

Model = TypeVar("Model", bound=nn.Module)
PerWeight = dict[str, Tensor]
"""A tensor for each of a model's weights, by name: the weight itself, its gradient, its mask."""


def copy_of(model: Model, replacements: dict[int, Any] | None = None) -> Model:
    """A deep copy that computes with its own weights. Raises ``TypeError`` if there can be none."""
    # Pruning and weight_norm keep a weight that was computed from others, which deepcopy refuses.
    held = [value for module in model.modules() for value in vars(module).values()]
    memo = {id(t): t.detach().clone() for t in held if isinstance(t, Tensor) and not t.is_leaf}
    try:
        clone = copy.deepcopy(model, memo | (replacements or {}))
    except (TypeError, RuntimeError) as error:
        raise TypeError(
            f"The model cannot be copied, so it cannot be edited: {error} Remove what holds that."
        ) from error
    for weight in clone.parameters():
        if not weight.is_leaf:  # TorchScript's copies still hang on the old weights
            weight.detach_().requires_grad_()
    old = {id(each) for each in (*model.modules(), *model.parameters())}
    seen = {id(each) for each in (*clone.modules(), *clone.parameters())}
    for path, module in clone.named_modules():
        for name, value in vars(module).items():
            # A hook often reports to an object that holds the model, and that does no harm.
            if old.intersection(map(id, within(value, seen, objects=callable(value)))):
                raise TypeError(
                    f"{f'model.{path}'.rstrip('.')}.{name} holds a function that refers to the "
                    "model, so an edited copy would go on using the old weights. Take it off, as "
                    "with del model.forward or a hook's remove(), and put it on the result."
                )
    return clone


def within(value: Any, seen: set[int], objects: bool = True) -> Iterator[Any]:
    """A value, and all not yet ``seen`` that functions, containers and perhaps objects lead to."""
    yield value
    parts: Any = ()
    if isinstance(value, FunctionType):  # which deepcopy does not copy
        parts = references(value)
    elif isinstance(value, MethodType):
        parts = value.__func__, value.__self__
    elif isinstance(value, partial):
        parts = value.func, *value.args, *value.keywords.values()
    elif isinstance(value, dict | list | tuple | set | deque):
        parts = value.values() if isinstance(value, dict) else value
    elif objects and not isinstance(value, type | ModuleType):
        parts = getattr(value, "__dict__", {}).values()
    fresh = [each for each in parts if type(each) is not str and id(each) not in seen]
    seen.update(map(id, fresh))
    for each in fresh:
        yield from within(each, seen, objects)


@contextmanager
def editable_copy(model: Model, seed: int) -> Iterator[Model]:
    """A copy to edit, in evaluation mode. It leaves with the modes and frozen parts it came with.

    A model that is frozen as a whole is taken to be frozen for inference, and is thawed.
    """
    with seeded(seed), torch.inference_mode(False), torch.enable_grad():
        student = copy_of(model)
        flags = [(value, value.requires_grad) for value in student.parameters()]
        if not trainable(student):
            for value, _ in flags:
                value.requires_grad_(value.is_floating_point())
        with evaluating(student):
            yield student
        student.zero_grad()
        for value, flag in flags:
            value.requires_grad_(flag)


def trainable(model: nn.Module) -> PerWeight:
    """The parameters that are not frozen, by name."""
    return {name: value for name, value in model.named_parameters() if value.requires_grad}


def frozen(model: nn.Module) -> list[str]:
    """The names of the parameters that an edit leaves. It thaws a model that is wholly frozen."""
    free = trainable(model)
    return [name for name, _ in model.named_parameters() if free and name not in free]


@contextmanager
def single_precision(model: nn.Module) -> Iterator[None]:
    """Widen half-precision numbers for the block, since small steps would be rounded away."""

    def tensors() -> PerWeight:
        return dict(model.named_parameters()) | dict(model.named_buffers())

    narrow = {n: t.dtype for n, t in tensors().items() if t.dtype in (torch.half, torch.bfloat16)}
    for name, tensor in tensors().items():
        if name in narrow:
            tensor.data = tensor.data.float()
    yield
    for name, tensor in tensors().items():
        tensor.data = tensor.data.to(narrow.get(name, tensor.dtype))


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Evaluation mode, and no compiled code, which ignores hooks. Afterwards, each mode is back."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    compiled = "torch._dynamo" in sys.modules  # which takes seconds to import
    try:
        with torch.compiler.set_stance("force_eager") if compiled else nullcontext():
            yield
    finally:
        for module, training in modes:
            module.training = training


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators of torch, NumPy and Python, and put them back afterwards."""
    SEED.check("seed", seed)
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    states = np.random.get_state(), random.getstate()
    with torch.random.fork_rng(devices):
        for plant in (torch.default_generator.manual_seed, np.random.seed, random.seed):
            plant(int(seed))
        if devices:
            torch.cuda.manual_seed_all(seed)
        try:
            yield
        finally:
            np.random.set_state(states[0])
            random.setstate(states[1])
