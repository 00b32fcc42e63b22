"""Labelled examples, and what a classifier says of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from unlearnkit._core.checks import SEED, Range
from unlearnkit.methods.classifier import class_logits
from unlearnkit.methods.copying import evaluating

SHARE = Range(0, 1, strict=True)


class Examples(NamedTuple):
    """Inputs with their labels. Wherever one is asked for, any pair ``(x, y)`` will do."""

    x: Tensor
    """One input in each row, of any shape."""
    y: Tensor
    """The number of each input's class, from 0."""

    def inputs(self, rows: Tensor) -> Tensor:
        """These rows' inputs, for one step of training. A random augmentation is drawn anew."""
        return self.x[rows]

    def take(self, rows: Any) -> "Examples":
        """A copy of these rows."""
        x, y = self.x[rows].clone(), self.y[rows].clone()
        if not isinstance(self, Augmented):
            return Examples(x, y)
        places = torch.arange(len(self.y), device=self.y.device)[rows].tolist()
        return Augmented.of(x, y, [self.draws[place] for place in places])

    def joined(self, other: "Examples") -> "Examples":
        """These examples, and then the other's."""
        x, y = torch.cat([self.x, other.x]), torch.cat([self.y, other.y])
        if not isinstance(self, Augmented):
            return Examples(x, y)
        theirs = other.draws if isinstance(other, Augmented) else [row.clone for row in other.x]
        return Augmented.of(x, y, self.draws + theirs)


class Augmented(Examples):
    """Examples whose inputs are random. ``x`` is one draw, and ``draws`` make more of each row."""

    draws: list[Callable[[], Tensor]]

    @classmethod
    def of(cls, x: Tensor, y: Tensor, draws: list[Any]) -> "Augmented":
        made = cls(x, y)
        made.draws = draws
        return made

    def inputs(self, rows: Tensor) -> Tensor:
        return torch.stack([self.draws[row]().to(self.x) for row in rows.tolist()])


def some_rows(rows: Tensor, share: float, seed: int) -> Tensor:
    """That share of the rows, at random, and at least one."""
    SEED.check("seed", seed)
    order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(seed))
    return rows[order[: max(1, round(share * len(rows)))]].sort().values


def suited(model: nn.Module, data: Examples, name: str = "data") -> Examples:
    """The examples in the model's type and on its device, if it can classify them."""
    weight = next(model.parameters())
    looks_up = any(isinstance(layer, nn.Embedding | nn.EmbeddingBag) for layer in model.modules())
    keep_type = looks_up and not data.x.is_floating_point()
    x, y = data.x.to(weight.device if keep_type else weight), data.y.to(weight.device)
    try:
        with evaluating(model), torch.no_grad():
            output = class_logits(model(x[[0, -1]]))
    except RuntimeError as error:
        raise ValueError(
            f"The model cannot take the inputs of {name}, of the shape {tuple(x.shape[1:])}: "
            f"{error} Give them as it was trained on them."
        ) from None
    ends_in_sigmoid = isinstance(list(model.modules())[-1], nn.Sigmoid)
    if not isinstance(output, Tensor) or output.shape[:-1] != (2,) or ends_in_sigmoid:
        raise ValueError(
            "The model must return logits: examples × classes, or one for each example. Take off "
            "any sigmoid that follows them."
        )
    if y.max() >= output.shape[1]:
        raise ValueError(
            f"{name} has the label {int(y.max())}, and the model has {output.shape[1]} outputs. "
            "Number the classes from 0."
        )
    return Augmented.of(x, y, data.draws) if isinstance(data, Augmented) else Examples(x, y)


def outputs_of(model: nn.Module, x: Tensor) -> Tensor:
    """The logits for any number of inputs, in evaluation mode."""
    size = max(16, 2**20 // x[0].numel())
    with evaluating(model), torch.no_grad():
        found = torch.cat([class_logits(model(part)) for part in x.split(size)])
    if found.isnan().any():
        raise FloatingPointError("The model predicts NaN. Lower learning_rate.")
    return found


def percent_right(model: nn.Module, data: Examples) -> float:
    """The accuracy on examples that suit the model."""
    return 100 * (outputs_of(model, data.x).argmax(dim=1) == data.y).double().mean().item()
