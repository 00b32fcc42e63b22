"""Find a convolutional network's last stage by running it, so that names do not matter."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from unlearnkit.methods._support.classifier import predict
from unlearnkit.methods._support.copying import evaluating
from unlearnkit.methods._support.head import Head, find_head, head_inputs, pool


class Stages(NamedTuple):
    """A model as ``head(average(late(early(images))))``. The parts share its weights."""

    early: Callable[[Tensor], Tensor]
    late: nn.Module
    head: Head

    def last(self, blocks: int) -> "Stages":
        """The same model, with only so many blocks in ``late``: modules that hold a convolution."""
        row = list(self.late) if type(self.late) is nn.Sequential else []
        starts = [
            n for n, part in enumerate(row) if any(isinstance(x, nn.Conv2d) for x in part.modules())
        ]
        if len(starts) <= blocks:
            return self
        kept, late = nn.Sequential(*row[: starts[-blocks]]), nn.Sequential(*row[starts[-blocks] :])
        return Stages(lambda images: kept(self.early(images)), late, self.head)


class _Call(NamedTuple):
    module: nn.Module
    given: Tensor
    made: Tensor
    start: int  # the number of calls that had ended when this one began


class _ReachedError(Exception):
    """Ends a pass where the last stage starts."""


@torch.no_grad()
def stages_of(model: Any, images: Tensor) -> Stages:
    """Part a model where its maps shrink for the last time, or raise ``TypeError`` with the cause.

    A model can name the place itself, by a method ``halves`` that returns ``early`` and ``late``.
    """

    def refusal(cause: str) -> TypeError:
        return TypeError(f"regrow cannot replace this model's last stage: {cause}.")

    images = images[:2]
    head = find_head(model, images, exact=True)
    if head is None:
        raise refusal("no layer makes its logits. End it in an nn.Linear, with no softmax after")
    if hasattr(model, "halves"):
        first, last = model.halves()
        return Stages(first, last, head)
    if not any(isinstance(layer, nn.BatchNorm2d) for layer in model.modules()):
        raise refusal(
            "it paints its lessons from the statistics of BatchNorm layers, and sees none here. A "
            "vision transformer has none, and an ONNX file cannot be trained. Use the default "
            "method, or a convolutional source model, or mark the stage with a method halves()"
        )
    features = pool(head_inputs(model, head, images))
    chain = _chain(_calls(model, images), features)

    def early(images: Tensor) -> Tensor:
        seen: list[Tensor] = []

        def stop(_: nn.Module, given: tuple[Tensor]) -> None:
            seen.append(given[0])
            raise _ReachedError

        with chain[0].register_forward_pre_hook(stop), suppress(_ReachedError):
            model(images)
        return seen[0]

    late = nn.Sequential(*chain)
    with evaluating(model), suppress(RuntimeError, TypeError):
        if next(late.parameters(), None) is not None and _same(late(early(images)), features):
            return Stages(early, late, head)
    raise refusal(
        "it is not a row of modules whose maps are averaged for the last layer. Give the model a "
        "method halves(), as ResNet20 has"
    )


def _calls(model: nn.Module, images: Tensor) -> list[_Call]:
    """Each call of a module from maps to maps, in the order in which they end."""
    calls: list[_Call] = []
    starts: list[int] = []

    def ended(module: nn.Module, given: tuple[Any, ...], made: Any) -> None:
        start = starts.pop()
        if given and all(isinstance(x, Tensor) and x.ndim == 4 for x in (given[0], made)):
            calls.append(_Call(module, given[0], made, start))

    with ExitStack() as hooks:
        for module in model.modules():
            if type(module).forward is not nn.Sequential.forward:  # its parts can be told apart
                hooks.enter_context(
                    module.register_forward_pre_hook(lambda *_: starts.append(len(calls)))
                )
                hooks.enter_context(module.register_forward_hook(ended))
        predict(model, images)
    return calls


def _chain(calls: list[_Call], features: Tensor) -> list[nn.Module]:
    """The modules that lead to the last maps, back to the one that made them smaller."""
    last = [call.made for call in calls if call.made.shape[-1] > 1 and _same(call.made, features)]
    chain: list[nn.Module] = []
    wanted, end = last[-1] if last else None, len(calls)
    for row, call in reversed(list(enumerate(calls))):
        if row < end and call.made is wanted and call.given.shape[-1] <= 2 * wanted.shape[-1] + 1:
            chain.insert(0, call.module)
            if call.given.shape[-1] > wanted.shape[-1]:
                return chain
            wanted, end = call.given, call.start
    return []


def _same(maps: Tensor, features: Tensor) -> bool:
    return pool(maps).shape == features.shape and pool(maps).allclose(features, atol=1e-4)
