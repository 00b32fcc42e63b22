"""Find where a network can be cut in two by running it, so that names and kinds do not matter.

A *cut* is a module whose input decides the logits: no shortcut passes it by. To test for one, give
the model one image and the module another's input, and see whose logits come out. What lies between
two cuts is a *block*: a residual block, a transformer's layer, or a plain network's convolution.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from unlearnkit.methods.classifier import hooked, like, logits, refuse_script
from unlearnkit.methods.copying import evaluating
from unlearnkit.methods.last_layer import HeadName, locate_head, pool

WEIGHTED = nn.Conv2d | nn.Linear
OR_HIDE = (
    "Or name --method mask or --method clue-dependable (method= in Python). They only hide the "
    "class: the layers below the last still know it, and whoever has the file can bring it back."
)


class _ReachedError(Exception):
    """Ends a pass at the cut."""


class Cut(NamedTuple):
    """A place in a model, or in any copy of it. The modules are given by their names."""

    start: str
    layers: list[str]
    """Those with weights of their own that run from there on, the last layer too."""
    head: HeadName
    maps: str | None
    """The module that makes features for each place in the image, if the last layer reads those."""
    decoys: Tensor
    """An image to send through the early layers, whose result is then thrown away."""
    lean: bool
    """Whether one decoy serves a whole batch. It does unless the model counts its images."""
    work: tuple[int, int]
    """The multiplications for one image, before the cut and after it."""

    def early(self, model: nn.Module, images: Tensor) -> Tensor:
        """What reaches the cut."""
        seen: list[Tensor] = []

        def stop(_: nn.Module, given: tuple[Tensor, ...]) -> None:
            seen.append(given[0])
            raise _ReachedError

        hook = model.get_submodule(self.start).register_forward_pre_hook(stop)
        with hook, suppress(_ReachedError):
            model(images)
        return seen[0]

    def late(self, model: nn.Module, x: Tensor) -> tuple[Tensor, Tensor]:
        """From there on: the features, images × features, and the same for each place."""
        seen: dict[str, Tensor] = {}
        module = model.get_submodule
        with (
            module(self.start).register_forward_pre_hook(lambda _, old: (x + 0, *old[1:])),
            self.head.of(model).register_forward_pre_hook(lambda _, h: seen.update(head=h[0])),
            ExitStack() as hooks,
        ):
            if self.maps is not None:
                read = module(self.maps).register_forward_hook(lambda *c: seen.update(maps=c[2]))
                hooks.enter_context(read)
            model(self.decoys if self.lean else self.decoys.expand(len(x), -1, -1, -1))
        return pool(seen["head"]), by_place(seen.get("maps", seen["head"]))


class _Visit(NamedTuple):
    name: str
    module: nn.Module
    given: Tensor
    made: Any
    start: int  # the number of calls that had ended when this one began


def last_blocks(
    model: nn.Module, images: Tensor, most: int, head: HeadName | None = None
) -> list[Cut]:
    """The cuts before the last block, the last two, and so on, as far as the last stage goes.

    That stage starts where the maps shrink for the last time. A transformer is all one stage.
    Without ``head``, the last layer is searched for.

    Raises:
        TypeError: The model has no block that can be replaced.
    """
    refuse_script(model, "regrow has to replace blocks")
    cuts = last_cuts(model, images, head or locate_head(model, images), most)
    if not cuts:
        raise TypeError(
            "regrow needs layers that it can train, below an nn.Linear or nn.Conv2d that makes the "
            "logits, and finds none here. An ONNX file cannot be trained: give the model that it "
            f"was exported from, and export the result. {OR_HIDE}"
        )
    return cuts


def last_cuts(
    model: nn.Module, images: Tensor, head: HeadName, most: int | None = None
) -> list[Cut]:
    """As :func:`last_blocks`, but a model that cannot be cut has none."""
    if not head.exact:
        return []
    with evaluating(model), torch.no_grad():
        return list(islice(_cuts(model, like(model, images[:1]), head), most))


def _cuts(model: nn.Module, image: Tensor, head: HeadName) -> Iterator[Cut]:
    pair = torch.cat([image, 1 - image.flip(3)])  # two that differ
    calls = _calls(model, pair)
    end = max(row for row, call in enumerate(calls) if call.name == head.name)
    last, calls = calls[end], calls[:end]
    features = pool(last.given)
    maps = next((call.name for call in reversed(calls) if _pools_to(call.made, features)), None)
    rows = [row for row, call in enumerate(calls) if isinstance(call.module, WEIGHTED)]
    places, work = [], []
    for row in rows:
        weight: Any = calls[row].module.weight
        places.append(calls[row].made[0].numel() // len(weight))
        work.append(places[-1] * weight.numel())
    smallest = next((count for count in reversed(places) if count > 1), 1)
    times = Counter(call.name for call in calls)

    kept = len(rows)  # the layers with weights that lie before the latest cut
    for call in sorted(calls, key=lambda call: call.start)[::-1]:  # of equals, the outermost first
        before = sum(row < call.start for row in rows)
        if before == kept or times[call.name] > 1:
            continue
        later = [each for each in (*calls, last) if each.start >= call.start]
        names = list(dict.fromkeys(each.name for each in later if each.module._parameters))
        costs = sum(work[:before]), sum(work[before:])
        for lean in (True, False):
            cut = Cut(call.name, names, head, maps, image, lean, costs)
            if _decides(cut, model, call.given.flip(0), features.flip(0)):
                yield cut
                kept = before
                break
        if kept == 0 or places[kept - 1] > smallest:
            return


def _calls(model: nn.Module, images: Tensor) -> list[_Visit]:
    """Each call of a module on a tensor, in the order in which they end."""
    calls: list[_Visit] = []
    begun: list[tuple[Any, int]] = []
    names = {module: name for name, module in model.named_modules()}

    def begin(_: nn.Module, given: tuple[Any, ...]) -> None:
        first = given[0].clone() if given and isinstance(given[0], Tensor) else None
        begun.append((first, len(calls)))

    def end(module: nn.Module, _: object, made: Any) -> None:
        given, start = begun.pop()
        if given is not None:
            made = made.clone() if isinstance(made, Tensor) else None
            calls.append(_Visit(names[module], module, given, made, start))

    with hooked(model, nn.Module, end) as hooks:
        for module in names:
            hooks.enter_context(module.register_forward_pre_hook(begin))
        logits(model, images)
    return calls


def _decides(cut: Cut, model: nn.Module, x: Tensor, features: Tensor) -> bool:
    with suppress(RuntimeError, ValueError, IndexError):  # a shortcut of another size, say
        return _same(cut.late(model, x)[0], features)
    return False


def by_place(values: Tensor) -> Tensor:
    """Maps, a transformer's tokens or plain features, as images × places × features."""
    if values.ndim == 4:
        return values.flatten(2).mT
    return values.reshape(len(values), -1, values.shape[-1])


def _pools_to(made: Tensor | None, features: Tensor) -> bool:
    """Whether the features are the mean of these places, or the first, as a ViT's are."""
    if made is None or made.ndim < 3:
        return False
    places = by_place(made)
    pooled = places.mean(dim=1), places[:, 0]
    return places.shape[1] > 1 and any(_same(each, features) for each in pooled)


def _same(found: Tensor, wanted: Tensor) -> bool:
    """Equal, but for far less than the two images differ."""
    if found.shape != wanted.shape:
        return False
    return bool((found - wanted).norm() <= 1e-3 * (wanted[0] - wanted[1]).norm())
