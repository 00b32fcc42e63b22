"""What a torch classifier says of some examples."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unlearnkit.instances.examples import Augmented, Examples
from unlearnkit.methods.classifier import class_logits, like, logits
from unlearnkit.methods.copying import evaluating


def as_numbers(name: str, values: Any, remedy: str) -> Tensor:
    """A copy of some values, as a tensor."""
    try:
        if isinstance(values, list) and values and isinstance(values[0], Tensor):
            values = torch.stack(values)
        if isinstance(values, Tensor):
            return values.detach().clone()
        if hasattr(values, "to_numpy"):  # a table, whose columns may be of several types
            values = values.to_numpy(dtype=float, na_value=np.nan)
        return torch.from_numpy(np.array(values))
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"{name} must all be numbers, in rows of one length. {remedy}") from None


def inputs_for(model: nn.Module, x: Tensor) -> Tensor:
    """The inputs on the model's device, and in its type unless they are tokens to look up."""
    looks_up = any(isinstance(layer, nn.Embedding | nn.EmbeddingBag) for layer in model.modules())
    if looks_up and not x.is_floating_point():
        return x.to(next(model.parameters()).device)
    return like(model, x)


def suited(model: nn.Module, data: Examples, name: str = "data") -> Examples:
    """The examples in the model's type and on its device, if it can classify them."""
    x = inputs_for(model, data.x)
    y = data.y.to(x.device)
    output = class_logits(outputs_of(model, x[[0, -1]]))
    ends_in_sigmoid = isinstance(list(model.modules())[-1], nn.Sigmoid)
    if output.shape[:-1] != (2,) or ends_in_sigmoid:
        raise ValueError(
            "The model must return logits: examples × classes, or one for each example. Take off "
            "any sigmoid that follows them."
        )
    if y.max() >= output.shape[1]:
        raise ValueError(
            f"{name} has the label {int(y.max())}, and the model has {output.shape[1]} outputs. "
            "Number the classes from 0."
        )
    return Augmented.of(x, y, getattr(data, "draws", None))


def outputs_of(model: nn.Module, x: Tensor) -> Tensor:
    """What the model returns for any number of inputs, in evaluation mode."""
    size = max(16, 2**20 // x[0].numel())
    try:
        with evaluating(model), torch.no_grad():
            found = torch.cat([logits(model, part) for part in x.split(size)])
    except (RuntimeError, TypeError) as error:
        raise ValueError(
            f"The model cannot take the inputs, of the shape {tuple(x.shape[1:])}, or does not "
            f"return logits as one tensor: {error} Give them as it was trained on them."
        ) from error
    if found.isnan().any():
        raise FloatingPointError("The model predicts NaN. Lower learning_rate.")
    return found
