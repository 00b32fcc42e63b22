"""Data to experiment on, and the kinds of forget set that papers use."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from unlearnkit._core.checks import Range, validated
from unlearnkit.instances.examples import Examples, Part, some_rows
from unlearnkit.instances.reading import as_examples, as_given


def digits() -> Examples:
    """scikit-learn's 1,797 handwritten digits, each as 64 numbers in [0, 1]. Nothing is fetched."""
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    return Examples(torch.from_numpy(x / 16).float(), torch.from_numpy(y).long())


@validated
def part_of_class(data: Any, label: int | str, share: Part = 0.5, *, seed: int = 0) -> Tensor:
    """The rows of a random share of one class."""
    (examples,) = as_given({"data": data})
    rows = torch.arange(len(examples.y))[examples.labels == label]
    if len(rows) == 0:
        raise ValueError(f"No example has the label {label!r}. Choose another.")
    return some_rows(rows, share, seed)


@validated
def mislabelled(data: Any, share: Part = 0.05, *, seed: int = 0) -> tuple[Examples, Tensor]:
    """A copy in which a random share of the labels is wrong, and those rows."""
    examples = as_examples(data)
    y = examples.y
    rows, classes = some_rows(torch.arange(len(y)), share, seed), int(y.max()) + 1
    shift = torch.randint(1, classes, rows.shape, generator=torch.Generator().manual_seed(seed))
    y[rows] = (y[rows] + shift.to(y.device)) % classes
    return examples, rows


@validated
def poisoned(
    data: Any, share: Part = 0.02, target: int = 0, *, seed: int = 0
) -> tuple[Examples, Tensor, Callable[[Tensor], Tensor]]:
    """A copy with a back door, the poisoned rows, and the trigger.

    The trigger is a function that sets an input's first four values to the data's largest. A share
    of the other classes' examples gets it, and the label ``target``. A model that learns from them
    says ``target`` for any input with the trigger.
    """
    x, y = as_examples(data)
    Range(0, int(y.max()), whole=True).check("target", target)
    rows, largest = some_rows((y != target).nonzero()[:, 0], share, seed), x.max()

    def trigger(inputs: Tensor) -> Tensor:
        marked = inputs.flatten(1).clone()
        marked[:, :4] = largest
        return marked.view(inputs.shape)

    x[rows], y[rows] = trigger(x[rows]), target
    return Examples(x, y), rows, trigger
