"""One training loop, for classifiers and for language models."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from unlearnkit._core.progress import progress

_REMEDY = "Lower learning_rate, or take fewer steps."


def endless_batches(count: int, size: int, seed: int) -> Iterator[Tensor]:
    """Batches of rows, in which none comes twice before each has had its turn."""
    generator, waiting = torch.Generator().manual_seed(seed), torch.zeros(0, dtype=torch.long)
    while True:
        while len(waiting) < size:
            waiting = torch.cat([waiting, torch.randperm(count, generator=generator)])
        whole = len(waiting) - len(waiting) % size
        yield from waiting[:whole].split(size)
        waiting = waiting[whole:]


def one_cycle(done: float) -> float:
    """What multiplies a rate: it rises from 0 to 1 in a tenth of the run, and then falls to 0."""
    return min(done / 0.1, (1 - done) / 0.9)


def descend(
    weights: Sequence[Tensor],
    loss: Callable[[], Tensor],
    steps: int,
    learning_rate: float,
    *,
    weight_decay: float = 0.0,
    clip: float | None = None,
) -> None:
    """Take so many of Adam's steps down ``loss()``, which draws its own batch.

    The rate follows :func:`one_cycle`. ``clip`` is the most that a gradient's length may be.
    """
    optimiser = torch.optim.AdamW(weights, weight_decay=weight_decay, fused=True)
    for step in progress(range(steps), "Training", delay=5):
        value = loss()
        if not value.isfinite():
            raise FloatingPointError(f"The loss is {value.item()} at step {step + 1}. {_REMEDY}")
        torch.autograd.backward(value, inputs=list(weights))
        if clip:
            torch.nn.utils.clip_grad_norm_(weights, clip)
        optimiser.param_groups[0]["lr"] = learning_rate * one_cycle((step + 0.5) / steps)
        optimiser.step()
        optimiser.zero_grad()
    if not all(weight.isfinite().all() for weight in weights):
        raise FloatingPointError(f"The weights are no longer finite. {_REMEDY}")
