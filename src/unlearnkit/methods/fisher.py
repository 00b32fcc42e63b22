"""Parameter importance: the diagonal of the empirical Fisher matrix (PrivacyCD, eq. 1).

The importance of a parameter θ to N samples is the mean square of their losses' gradients in it:

    I(θ) = (1/N) Σₙ (∂ℓₙ/∂θ)²

Each gradient is squared before the sum. The square of a batch's gradient is another quantity.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.data import TensorDataset

from unlearnkit.methods.classifier import refuse_script
from unlearnkit.methods.copying import PerWeight, evaluating, trainable
from unlearnkit.methods.per_sample import Batch, Tracer, add_squares

Loss = Callable[[Any, Any], Tensor]


def sized(batches: Iterable[Batch]) -> Iterator[tuple[int, Batch]]:
    """Each batch that has samples, after their number. Having none at all is an error."""
    if isinstance(batches, TensorDataset):  # which would yield single samples
        raise TypeError("batches is a TensorDataset. Pass DataLoader(dataset, batch_size=256).")
    empty = True
    for batch in batches:
        if size := size_of(batch):
            empty = False
            yield size, batch
    if empty:
        raise ValueError("batches gave no samples. Is the data empty, or the generator used up?")


def gradients(value: Tensor, parameters: PerWeight, **options: Any) -> PerWeight:
    """The gradient of one number, as dense tensors. Parameters that it ignores are left out."""
    if not value.requires_grad:
        return {}
    found = torch.autograd.grad(value, list(parameters.values()), allow_unused=True, **options)
    pairs = zip(parameters, found, strict=True)
    return {name: gradient.to_dense() for name, gradient in pairs if gradient is not None}


def size_of(batch: Batch) -> int:
    """The number of samples in a batch."""
    if not isinstance(batch, tuple | list) or len(batch) < 2:
        raise TypeError("Each batch must be a tuple (*inputs, target), such as (x, y).")
    shapes = [tuple(leaf.shape) for leaf in tree_leaves(tuple(batch)) if isinstance(leaf, Tensor)]
    if len({shape[:1] for shape in shapes}) != 1 or not shapes[0]:
        raise ValueError(
            f"A batch needs tensors whose first axis counts the same samples; got shapes {shapes}."
        )
    return shapes[0][0]


def losses(model: nn.Module, loss: Loss, batch: Batch) -> Tensor:
    """Each sample's loss."""
    size = size_of(batch)
    found = loss(model(*batch[:-1]), batch[-1])
    if found.numel() != size:
        raise ValueError(
            f"loss must give one value for each of the batch's {size} samples, but gave shape "
            f'{tuple(found.shape)}. Use reduction="none", and sum over any other axes.'
        )
    if not found.isfinite().all():
        raise ValueError("A loss is NaN or infinite. Check the inputs, targets and weights.")
    return found.reshape(size)


@contextmanager
def differentiating(model: nn.Module) -> Iterator[PerWeight]:
    """Give the parameters that are not frozen, with gradients on and in evaluation mode.

    Afterwards the modes are put back, and whatever ``forward`` changed.
    """
    # A trace may have fixed the batch's size, or dropout.
    refuse_script(model, "An importance needs each sample's own pass in evaluation mode")
    if not (parameters := trainable(model)):
        raise ValueError("The model has no trainable parameter: call model.requires_grad_(True).")
    saved = [(t, t.detach().clone()) for t in chain(model.parameters(), model.buffers())]
    try:
        with torch.inference_mode(False), torch.enable_grad(), evaluating(model):
            yield parameters
    finally:
        for tensor, before in saved:  # an embedding with max_norm rescales its own rows
            if tensor.layout == torch.strided and not torch.equal(tensor, before):
                tensor.detach().copy_(before)


def by_definition(
    totals: PerWeight,
    parameters: PerWeight,
    losses_of: Callable[[Batch], Tensor],
    batch: Batch,
) -> None:
    """Add each sample's squared gradient to ``totals``, with one backward pass for each sample."""
    for n in range(size_of(batch)):
        sample = tree_map_only(Tensor, itemgetter(slice(n, n + 1)), tuple(batch))
        for name, gradient in gradients(losses_of(sample).sum(), parameters).items():
            totals[name] += gradient.to(totals[name].dtype).square()


def fisher_diagonal(
    model: nn.Module,
    batches: Iterable[Batch],
    loss: Loss,
    *,
    batch_first: bool = False,
) -> PerWeight:
    """Compute each parameter's mean squared per-sample gradient (PrivacyCD, eq. 1).

    The values are exact, and do not depend on how the samples are batched. Parameters that are
    used only by linear and embedding layers cost one backward pass a batch, also when they are
    tied, used several times or applied to sequences. Any other parameter costs one pass a sample.
    The first batch of each shape gets one more pass, which checks that the short cut is valid.
    One batch is held at a time.

    The model runs in evaluation mode, and is left as it was.

    Args:
        model: Any module. Parameters with ``requires_grad=False`` are left out of the result.
        batches: Yields ``(*inputs, target)``, with the samples along each tensor's first axis.
            It is read once, so a generator will do.
        loss: ``loss(model(*inputs), target)`` gives one loss for each sample.
        batch_first: Your promise that samples do not interact, and that each linear and embedding
            layer sees them in order along its first axis. The extra pass is then left out. If the
            promise is false, the values are wrong.

    Returns:
        For each name in ``model.named_parameters()``, a tensor of that parameter's shape.
    """
    losses_of = partial(losses, model, loss)
    with differentiating(model) as parameters:
        # Double precision keeps the rounding of a long sum from depending on the batch size.
        totals = {
            name: torch.zeros_like(p, dtype=torch.float32 if p.is_mps else torch.float64)
            for name, p in parameters.items()
        }
        tracer = Tracer(parameters, losses_of, batch_first)
        samples = 0
        for size, batch in sized(batches):
            samples += size
            # A linear layer's sum is (G²)ᵀ(X²), for its inputs X and its output's gradients G.
            traced = tracer.trace(batch, size)
            for name, uses in traced.items():
                add_squares(totals[name], uses)
            if others := {name: p for name, p in parameters.items() if name not in traced}:
                by_definition(totals, others, losses_of, batch)
    wide = {name: torch.promote_types(p.dtype, torch.float32) for name, p in parameters.items()}
    return {name: (totals[name] / samples).to(wide[name]) for name in parameters}
