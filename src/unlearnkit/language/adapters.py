"""Models with an adapter of ``peft``, such as LoRA. Saving one writes the adapter alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from unlearnkit.methods.copying import copy_of, editable_copy


def has_adapter(model: Any) -> bool:
    """Whether ``peft`` has wrapped the model, or ``transformers`` has loaded an adapter into it."""
    return hasattr(model, "get_base_model") or getattr(model, "_hf_peft_config_loaded", False)


def check_adapter(model: Any) -> None:
    """Refuse the adapters of which an edit would reach only a part, or nothing."""
    if not has_adapter(model):
        return
    config, *others = model.peft_config.values()
    merged = any(getattr(layer, "merged", False) is True for layer in model.modules())
    if others or merged or config.is_prompt_learning:
        raise ValueError(
            "Only one adapter is served, which must not be merged or be a learned prompt. Give "
            "the model with one, or the plain model that merge_and_unload() returns."
        )


@contextmanager
def editing(model: Any, seed: int) -> Iterator[Any]:
    """An editable copy. If it has an adapter, that alone is edited, since that alone is saved."""
    with editable_copy(model, seed) as copy:
        if has_adapter(copy):
            (adapter,) = copy.peft_config
            for name, weight in copy.named_parameters():
                weight.requires_grad_(adapter in name.split("."))
        yield copy


def with_new_adapter(base: Any, model: Any) -> Any:
    """``base``, with an untrained adapter if only the model has one. ``None`` is its own base."""
    if not has_adapter(model) or has_adapter(base):
        return base
    ((name, config),) = model.peft_config.items()
    config = replace(config, inference_mode=False)
    if hasattr(model, "get_base_model"):
        return type(model)(copy_of(model).unload() if base is None else copy_of(base), config, name)
    fresh = copy_of(model if base is None else base)
    if base is None:
        fresh.delete_adapter(name)
    fresh.add_adapter(config, name)
    return fresh
