"""Our own training of a torch classifier: one model, or many at once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state, vmap

from unlearnkit._core.checks import Count, NonNegative, Positive, check_fields
from unlearnkit.instances.examples import Augmented, Examples
from unlearnkit.instances.networks import suited
from unlearnkit.instances.reading import as_sets
from unlearnkit.instances.scores import percent_right
from unlearnkit.methods.classifier import check_model, class_logits, sample_losses
from unlearnkit.methods.copying import seeded, single_precision, trainable
from unlearnkit.methods.descent import descend, endless_batches

Builder = Callable[[], nn.Module]
TOGETHER = 2**23  # the most weights that train at once
SEED_OF_TRIAL = 271_828  # one that an architecture is unlikely to set by itself


@dataclass(frozen=True, kw_only=True)
class Training:
    """How a classifier is trained: by Adam, with a rate that rises for a tenth and falls to 0."""

    steps: Count | None = None
    """By default, enough for 20 passes through the data, and at least 500."""
    batch_size: Count = 32
    learning_rate: Positive = 3e-3
    weight_decay: NonNegative = 0.0

    def __post_init__(self) -> None:
        check_fields(self)

    def steps_for(self, count: int, budget: float = 1.0) -> int:
        """The share ``budget`` of the steps that training on so many examples takes."""
        return max(1, round(budget * (self.steps or max(500, 20 * count / self.batch_size))))

    def batches(self, count: int, seed: int) -> Iterator[Tensor]:
        """Endless batches of the rows of so many examples."""
        return endless_batches(count, self.batch_size, seed)

    def descend(self, weights: Sequence[Tensor], loss: Callable[[], Tensor], steps: int) -> None:
        """Take so many steps down ``loss()``, which draws its own batch."""
        descend(weights, loss, steps, self.learning_rate, weight_decay=self.weight_decay)


DEFAULT = Training()


def batch_loss(model: nn.Module, data: Examples, rows: Tensor) -> Tensor:
    """The mean cross-entropy of some rows."""
    return sample_losses(model(data.inputs(rows)), data.y[rows]).mean()


def fit(model: nn.Module, data: Examples, training: Training, steps: int, seed: int) -> None:
    """Train a model in place."""
    batches = training.batches(len(data.y), seed)
    weights = list(trainable(model.train()).values())
    training.descend(weights, lambda: batch_loss(model, data, next(batches)), steps)
    model.eval()


def train(
    data: Any, architecture: Builder | None = None, *, training: Training = DEFAULT, seed: int = 0
) -> nn.Module:
    """Train a new classifier. It keeps its ``training`` as the attribute ``trained_by``.

    Args:
        data: The examples, :ref:`in any of several forms <example-forms>`. If the labels are
            words, the model's attribute ``classes_`` has the word for each output.
        architecture: A function of no arguments that builds a fresh ``nn.Module`` from inputs to
            logits. By default it is a network with one hidden layer of 64 units.
        training: How to train it.
        seed: Decides the first weights and the order of the examples.
    """
    (examples,), classes = as_sets({"data": data})
    build = checked_builder(architecture, examples)
    with seeded(seed), torch.inference_mode(False), torch.enable_grad():
        model = build()
        steps = training.steps_for(len(examples.y))
        with single_precision(model):
            fit(model, suited(model, examples), training, steps, seed)
    vars(model)["trained_by"] = training
    if classes:
        vars(model)["classes_"] = classes
    return model


def together(
    data: Examples, subsets: Sequence[Tensor], build: Builder, how: Training, seeds: Sequence[int]
) -> list[nn.Module]:
    """A model for each subset of the rows, as :func:`train` makes it with that seed, or else none.

    A small model's step is mostly Python's overhead. So the models' weights are stacked, and each
    step serves them all. For some networks that fails, or gains nothing. A stacked model's dropout
    draws other numbers.
    """
    with seeded(0), torch.inference_mode(False), torch.enable_grad():
        weights, models = list(build().parameters()), []
        if any(each.ndim > 2 and not each.is_cuda for each in weights):
            return []  # on a CPU, convolutions are no quicker stacked
        if isinstance(data, Augmented) or data.x.dtype in (torch.half, torch.bfloat16):
            return []
        size = max(1, TOGETHER // sum(each.numel() for each in weights))
        try:
            for start in range(0, len(seeds), size):
                group = slice(start, start + size)
                models += _together(data, subsets[group], build, how, seeds[group])
        except RuntimeError:  # a branch on a value, for one, cannot be stacked
            return []
    return models


def _together(
    data: Examples, subsets: Sequence[Tensor], build: Builder, how: Training, seeds: Sequence[int]
) -> list[nn.Module]:
    models, orders, steps = [], [], how.steps_for(0)
    for rows, seed in zip(subsets, seeds, strict=True):
        with seeded(seed):
            models.append(build().train())
        orders.append(rows[torch.stack(list(islice(how.batches(len(rows), seed), steps)))])
    batches = iter(torch.stack(orders, dim=1).to(data.x.device))  # each is models × examples
    weights, buffers = stack_module_state(models)
    for weight in weights.values():
        if weight.ndim == 3:  # laid out as its gradient comes, or each step would copy that
            weight.data = weight.mT.contiguous().mT
    state = weights | buffers  # each has a row for each model

    def outputs(own: dict[str, Tensor], x: Tensor) -> Tensor:
        return class_logits(functional_call(models[0], own, x))

    def loss() -> Tensor:
        rows = next(batches)
        x = data.x.index_select(0, rows.flatten()).unflatten(0, rows.shape)
        logits = vmap(outputs, randomness="different")(state, x)
        total = nn.functional.cross_entropy(logits.mT, data.y[rows], reduction="sum")
        return total / how.batch_size

    with seeded(seeds[0]):
        how.descend([each for each in weights.values() if each.requires_grad], loss, steps)
    for number, model in enumerate(models):
        for name, value in (*model.named_parameters(), *model.named_buffers()):
            value.detach().copy_(state[name][number].detach())
        vars(model.eval())["trained_by"] = how
    return models


def checked_builder(architecture: Builder | None, data: Examples) -> Builder:
    """The architecture, or the usual one. Each call must give a model that shares no weights."""
    if architecture is None:
        return partial(_one_hidden_layer, data.x[0].numel(), int(data.y.max()) + 1)
    if isinstance(architecture, nn.Module) or not callable(architecture):
        raise TypeError("architecture must be a function that builds a model, as lambda: Net().")
    with seeded(SEED_OF_TRIAL):
        first, second = check_model(architecture()), check_model(architecture())
        seeds_itself = torch.initial_seed() != SEED_OF_TRIAL
    if first is second or {*map(id, trainable(first).values())} & {*map(id, second.parameters())}:
        raise ValueError(
            "architecture returned the same model or layers twice, so retraining would start from "
            "what the original learned. Build the layers inside the function."
        )
    for weight, other in zip(first.parameters(), second.parameters(), strict=True):
        loaded = weight.equal(other) and len(weight.unique()) > 2 and not seeds_itself
        if loaded and (weight.requires_grad or not trainable(first)):
            return partial(_pretrained, architecture)
    return architecture


def _pretrained(architecture: Builder) -> nn.Module:
    """A model that says that it does not start from random weights, so that none replace them."""
    model = architecture()
    vars(model)["pretrained"] = True
    return model


def _one_hidden_layer(inputs: int, classes: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, classes))


def accuracy(model: nn.Module, data: Any) -> float:
    """The percentage of the examples, such as ``(x, y)``, that the model gets right."""
    (examples,), _ = as_sets({"data": data}, model)
    return percent_right(model, examples, examples)
