"""Find each sample's share of what linear and embedding layers see, in one backward pass.

A layer's per-sample gradients follow from its input and its output's gradient, on two conditions.
Both are tested here, and a parameter that fails either is left to the general path of
:func:`~unlearnkit.fisher_diagonal`.

1. The parameter is used nowhere else. Each recorded call gets a detached copy of it, so a gradient
   that still arrives reveals another use.
2. Each row that the layer sees belongs to one known sample. Shapes cannot tell: a table of 16
   skills looks like a batch of 16. So the first batch of each shape gets a second backward pass,
   with each sample's loss scaled differently, and every row must scale as its owner does.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge, get_gradient_edge
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from unlearnkit.methods.copying import PerWeight

Kind = Literal["linear", "bias", "embedding"]
Batch = Sequence[Any]  # (*inputs, target), with the samples along the first axis of each
Losses = Callable[[Batch], Tensor]
_WEIGHTS: dict[Any, Kind] = {F.linear: "linear", F.embedding: "embedding"}
_CHUNK = 2**22  # the most per-sample gradient entries held at once


class Use(NamedTuple):
    """One use of a parameter, arranged by sample."""

    kind: Kind
    input: Tensor  # (samples, positions, in), or an embedding's row numbers (samples, positions)
    gradient: Tensor  # (samples, positions, out): that of the losses' sum, at the layer's output


class _Call(NamedTuple):
    """One call of ``F.linear`` or ``F.embedding``."""

    kinds: dict[str, Kind]  # the traced parameters that it took
    input: Tensor  # (rows, in), or (rows,)
    zeros: Tensor  # of the output's shape
    tap: Tensor | GradientEdge  # where its gradient is read, whatever is done to it in place later
    padding_row: int | None
    version: int  # of the input, which moves on if that is changed in place

    def uses(self, gradient: Tensor, size: int, run: int) -> dict[str, Use]:
        dtype = torch.promote_types(gradient.dtype, torch.float32)
        inputs = _by_sample(self.input, size, run)
        gradient = _by_sample(gradient, size, run).to(dtype)
        inputs = inputs.to(dtype if inputs.is_floating_point() else torch.int64)
        if self.padding_row is not None:
            gradient = gradient * (inputs != self.padding_row)[..., None]
        return {name: Use(kind, inputs, gradient) for name, kind in self.kinds.items()}


class _Recorder(TorchFunctionMode):
    """Notes the calls of ``F.linear`` and ``F.embedding`` that take a traced parameter."""

    def __init__(self, parameters: PerWeight) -> None:
        super().__init__()
        self.names = {id(parameter): name for name, parameter in parameters.items()}
        self.calls: list[_Call] = []

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func not in _WEIGHTS or not torch.is_grad_enabled():
            return func(*args, **kwargs)
        given = dict(zip(("input", "weight", "bias"), args, strict=False)) | kwargs
        roles: dict[str, Kind] = {"weight": _WEIGHTS[func], "bias": "bias"}
        inputs, weight, bias = given["input"], given["weight"], given.get("bias")
        traced = {key: kind for key, kind in roles.items() if id(given.get(key)) in self.names}
        plain = (
            weight.dim() == 2
            and (bias is None or bias.shape == weight.shape[:1])
            and inputs.layout == torch.strided
            and not inputs.is_nested
            and not inputs.is_inference()
            and inputs.numel() > 0
            and not given.get("scale_grad_by_freq")  # makes gradients depend on the batch
        )
        if not (traced and plain) or _in_checkpoint():
            return func(*args, **kwargs)

        output = func(**given | {key: given[key].detach() for key in traced})
        zeros = output.new_zeros(()).expand_as(output)
        tap: Tensor | GradientEdge
        if output.requires_grad and not output._is_view():
            tap = get_gradient_edge(output)
        else:  # there is no edge, or none that lasts
            tap = zeros.detach().requires_grad_()
            output = output + tap
        kinds = {self.names[id(given[key])]: kind for key, kind in traced.items()}
        rows = inputs.detach().reshape((-1, weight.shape[1]) if func is F.linear else (-1,))
        padding = given.get("padding_idx")
        padding = None if padding is None else padding % len(weight)
        self.calls.append(_Call(kinds, rows, zeros, tap, padding, rows._version))
        return output


class Tracer:
    """Traces batches through one model, and remembers how its layers arrange the samples."""

    def __init__(self, parameters: PerWeight, losses_of: Losses, batch_first: bool) -> None:
        self.parameters, self.losses_of, self.batch_first = parameters, losses_of, batch_first
        self.layouts: dict[object, list[int | None]] = {}

    def trace(self, batch: Batch, size: int) -> dict[str, list[Use]]:
        """Return all the uses of each parameter that meets both conditions on this batch."""
        calls, losses = self._record(batch)
        if not (calls and losses.requires_grad):
            return {}
        shapes = (size, *((*call.kinds, call.zeros.shape) for call in calls))
        gradients, strays = _backward(losses, calls, self.parameters)
        layout = self.layouts.get(shapes)
        if self.batch_first:
            layout = [None if len(c.input) % size else len(c.input) // size for c in calls]
        elif layout is None:
            layout = self._find_layout(batch, losses, calls, gradients)
            if all(g[0].any() or g.any() for g in gradients):  # zeros fit any layout
                self.layouts[shapes] = layout

        uses: dict[str, list[Use]] = {name: [] for name in self.parameters}
        for call, gradient, run in zip(calls, gradients, layout, strict=True):
            if run is None or call.input._version != call.version:
                strays.update(call.kinds)
            else:
                for name, use in call.uses(gradient, size, run).items():
                    uses[name].append(use)
        return {name: found for name, found in uses.items() if name not in strays}

    def _record(self, batch: Batch) -> tuple[list[_Call], Tensor]:
        with _Recorder(self.parameters) as recorder:
            return recorder.calls, self.losses_of(batch)

    def _find_layout(
        self,
        batch: Batch,
        losses: Tensor,
        calls: list[_Call],
        gradients: list[Tensor],
    ) -> list[int | None]:
        """For each call, the ``run`` that :func:`_by_sample` needs; None if there is none."""
        size = len(losses)
        if size == 1:
            return [1] * len(calls)
        order = torch.randperm(size, generator=torch.Generator().manual_seed(0))
        scale = torch.linspace(1, 2, size)[order].to(losses)
        scaled, _ = _backward(losses * scale, calls, {})

        # In other company, a sample must keep its loss and its number of rows in each call.
        copies = 3 if size == 2 else 2
        probe = int(losses.abs().argmax())
        company = tree_map_only(Tensor, lambda t: t[[probe] * copies], tuple(batch))
        calls_again, losses_again = self._record(company)
        alone = torch.allclose(losses_again, losses[probe], rtol=1e-5, atol=1e-7)
        if not alone or [c.kinds for c in calls] != [c.kinds for c in calls_again]:
            return [None] * len(calls)
        return [
            _find_run(plain, weighted, scale)
            if len(call.input) * copies == len(again.input) * size
            else None
            for call, again, plain, weighted in zip(
                calls, calls_again, gradients, scaled, strict=True
            )
        ]


def _in_checkpoint() -> bool:
    """Whether this call may be run again in the backward pass, out of the recorder's sight."""
    try:
        with torch.autograd.graph.disable_saved_tensors_hooks("checkpointing uses these hooks"):
            return False
    except RuntimeError:
        return True


def _backward(
    losses: Tensor, calls: list[_Call], parameters: PerWeight
) -> tuple[list[Tensor], set[str]]:
    """Each call's output gradient as (rows, out), and the parameters that a gradient reached."""
    wanted: list[Any] = [*(call.tap for call in calls), *parameters.values()]
    found: Sequence[Tensor | None] = torch.autograd.grad(
        losses.sum(), wanted, allow_unused=True, retain_graph=True
    )
    gradients = [
        (call.zeros if gradient is None else gradient).reshape(len(call.input), -1)
        for call, gradient in zip(calls, found, strict=False)
    ]
    reached = zip(parameters, found[len(calls) :], strict=True)
    return gradients, {name for name, gradient in reached if gradient is not None}


def _find_run(gradient: Tensor, scaled: Tensor, scale: Tensor) -> int | None:
    """The arrangement under which each row of ``scaled`` is ``gradient``'s times its own scale."""
    size = len(scale)
    positions, left_over = divmod(len(gradient), size)
    for run in range(0 if left_over else positions, 0, -1):
        if positions % run == 0:
            plain, found = _by_sample(gradient, size, run), _by_sample(scaled, size, run)
            if found.addcmul(plain, scale[:, None, None], value=-1).norm() <= 1e-5 * found.norm():
                return run
    return None


def _by_sample(rows: Tensor, size: int, run: int) -> Tensor:
    """Arrange rows as (samples, positions, ...), when samples take turns with ``run`` rows each.

    With the batch first a sample's rows form one run; with the sequence first a run is one row.
    """
    if len(rows) == size:
        return rows.unsqueeze(1)
    return torch.unflatten(rows, 0, (-1, size, run)).transpose(0, 1).flatten(1, 2)


def add_squares(total: Tensor, uses: list[Use]) -> None:
    """Add one parameter's squared per-sample gradients, from what its layers saw."""
    if not uses:  # this batch never reached the parameter
        return
    kinds = {use.kind for use in uses}
    positions = sum(use.gradient.shape[1] for use in uses)
    if positions == 1 and kinds != {"embedding"}:
        # Sample n's gradient is the outer product g_n x_nᵀ, so the squares sum to (G²)ᵀ(X²).
        g, x = uses[0].gradient[:, 0], uses[0].input[:, 0]
        total += g.square().T @ x.square() if kinds == {"linear"} else g.square().sum(0)
    elif kinds == {"bias"}:
        total += torch.stack([use.gradient.sum(1) for use in uses]).sum(0).square().sum(0)
    elif kinds == {"embedding"}:
        rows = torch.cat([use.input for use in uses], 1)  # (samples, positions)
        gradient = torch.cat([use.gradient for use in uses], 1).flatten(0, 1)
        if positions > 1:  # a sample may look one row up twice: sum before squaring
            pairs, pair = _stack_rows(rows, len(total)).unique(return_inverse=True)
            rows = pairs % len(total)
            gradient = gradient.new_zeros(len(pairs), total.shape[1]).index_add_(0, pair, gradient)
        total.index_add_(0, rows.flatten(), gradient.square().to(total.dtype))
    elif kinds == {"linear"} and positions == 2:
        total += _two_products(uses, total.dtype)
    else:
        # A longer sum of outer products is built, a few samples at a time.
        step = max(1, _CHUNK // total.numel())
        for start in range(0, len(uses[0].gradient), step):
            total += _weight_gradients(uses, slice(start, start + step), total).square().sum(0)


def _two_products(uses: list[Use], wide: torch.dtype) -> Tensor:
    """The summed squares of g xᵀ + h yᵀ, multiplied out; in ``wide`` if the two terms cancel."""
    g, h = (each for use in uses for each in use.gradient.unbind(1))
    x, y = (each for use in uses for each in use.input.unbind(1))
    for dtype in (g.dtype, wide):
        g, h, x, y = (each.to(dtype) for each in (g, h, x, y))
        apart = g.square().T @ x.square() + h.square().T @ y.square()
        squares = apart + 2 * ((g * h).T @ (x * y))
        if (squares >= apart / 8).all():
            break
    return squares.clamp(min=0)


def _weight_gradients(uses: list[Use], part: slice, like: Tensor) -> Tensor:
    """The per-sample gradients of a linear weight, which an embedding may share."""
    linear = [use for use in uses if use.kind == "linear"]
    outputs = torch.cat([use.gradient[part] for use in linear], 1)  # (samples, positions, out)
    inputs = torch.cat([use.input[part] for use in linear], 1)  # (samples, positions, in)
    products = outputs.mT @ inputs  # (samples, out, in)
    for use in uses:
        if use.kind == "embedding":
            rows = _stack_rows(use.input[part], len(like))
            products.view(-1, like.shape[1]).index_add_(0, rows, use.gradient[part].flatten(0, 1))
    return products


def _stack_rows(rows: Tensor, table_size: int) -> Tensor:
    """Number the rows as if each sample had its own copy of the table, one below the other."""
    return (rows + table_size * torch.arange(len(rows), device=rows.device)[:, None]).flatten()
