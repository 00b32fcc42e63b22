"""Run and train a classifier that we know nothing about."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import kl_div

from unlearnkit._core.progress import progress
from unlearnkit.methods.copying import PerWeight, evaluating, trainable

BATCH = 64  # images in a pass that only reads the model
VALUES = 2**20  # and at most about so many values, since large images make large maps
FORGOTTEN = 0.1  # a class counts as forgotten up to this accuracy
MOMENTUM = 0.9


class NotForgottenWarning(UserWarning):
    """A method ran to its end, and the model still recognises the class."""


def check_model(model: Any) -> nn.Module:
    """The model, if it is a module with weights."""
    if not isinstance(model, nn.Module) or next(model.parameters(), None) is None:
        raise TypeError(
            f"model must be a torch.nn.Module with parameters; got a {type(model).__name__}. "
            "Load a state dict into its architecture first."
        )
    return model


def layers_of(model: nn.Module, kinds: Any) -> list[Any]:
    """The parts of a model that are of some kinds."""
    return [layer for layer in model.modules() if isinstance(layer, kinds)]


def refuse_script(model: nn.Module, need: str) -> None:
    """Raise ``TypeError`` if any part of the model is TorchScript, whose layers cannot be seen."""
    if layers_of(model, torch.jit.ScriptModule):
        raise TypeError(
            f"{need}, and TorchScript hides a model's layers. Build the nn.Module that was traced "
            "or scripted, call its load_state_dict(scripted.state_dict()), and give that."
        )


def logits(model: Callable[[Tensor], Any], images: Tensor) -> Tensor:
    """Call a classifier, whether it returns its logits bare or as ``transformers`` does."""
    output = model(images)
    result: Tensor = getattr(output, "logits", output)
    return result


def class_logits(output: Any) -> Tensor:
    """What a classifier returns, as samples × classes. A lone logit z stands for the two (0, z)."""
    found: Tensor = getattr(output, "logits", output)
    if isinstance(found, Tensor) and found.shape[1:] in ((), (1,)):
        return nn.functional.pad(found.reshape(-1, 1), (1, 0))
    return found


def sample_losses(output: Any, labels: Tensor) -> Tensor:
    """Each sample's cross-entropy, from what a classifier returns."""
    return nn.functional.cross_entropy(class_logits(output), labels, reduction="none")


def predict(model: nn.Module, images: Tensor) -> Tensor:
    """The logits for any number of images, in evaluation mode. The model is left as it was.

    The images are floats in [0, 1], or bytes from 0 to 255.
    """
    if not isinstance(images, Tensor):
        raise TypeError(f"images must be one tensor; got a {type(images).__name__}.")
    with evaluating(model), torch.no_grad():
        parts = progress(in_batches(images), "Predicting")
        return torch.cat([logits(model, like(model, part)) for part in parts])


def accuracy(model: nn.Module, images: Tensor, labels: Tensor | int) -> float:
    """The share of the images for which the model's answer is their label."""
    return (predict(model, images).argmax(dim=1).cpu() == labels).double().mean().item()


def hooked(model: nn.Module, kinds: Any, hook: Callable[..., None]) -> ExitStack:
    """For a ``with`` block, call ``hook(layer, inputs, output)`` after each layer of some kinds."""
    hooks = ExitStack()
    for layer in layers_of(model, kinds):
        hooks.enter_context(layer.register_forward_hook(hook))
    return hooks


def in_batches(images: Tensor) -> tuple[Tensor, ...]:
    """The images, in batches whose pass through a network takes little memory."""
    return tuple(images.split(min(BATCH, max(4, VALUES // images.shape[1:].numel()))))


def like(model: nn.Module, images: Tensor) -> Tensor:
    """The images on the model's device, and of its type. Bytes are pixels from 0 to 255."""
    images = images / 255 if images.dtype == torch.uint8 else images
    weight = next((p for p in model.parameters() if p.is_floating_point()), images)
    return images.to(weight)


def shuffled_batches(
    count: int, size: int | None, generator: torch.Generator
) -> tuple[Tensor, ...]:
    """One epoch's rows. Batches are of nearly one size: BatchNorm cannot train on a lone image."""
    batches = math.ceil(count / size) if size else 1
    return torch.randperm(count, generator=generator).tensor_split(batches)


def shuffled_epochs(
    count: int, size: int | None, epochs: int, order: torch.Generator | None = None
) -> Iterator[tuple[Tensor, ...]]:
    """Each epoch's batches. Their ``order`` has a generator of its own, from the seed in force."""
    order = order or torch.Generator().manual_seed(torch.initial_seed())
    for _ in progress(range(epochs), "Unlearning"):
        yield shuffled_batches(count, size, order)


def one_pass(inputs: Tensor, labels: Tensor, size: int) -> Iterator[tuple[Tensor, Tensor]]:
    """The samples once, in random batches, as an importance takes them."""
    (batches,) = shuffled_epochs(len(labels), size, 1)
    for rows in progress(batches, "Importance"):
        yield inputs[rows], labels[rows]


def gradient(model: nn.Module, loss: Tensor) -> PerWeight:
    """The gradient for each trainable parameter, which is 0 for one that the loss does not use."""
    return slopes_of(trainable(model), loss)


def slopes_of(weights: PerWeight, loss: Tensor) -> PerWeight:
    """The same, for some of a model's parameters."""
    values = torch.autograd.grad(loss, list(weights.values()), materialize_grads=True)
    return dict(zip(weights, values, strict=True))


def mean_gradient(model: nn.Module, images: Tensor, labels: Tensor) -> PerWeight:
    """The gradient of the mean cross-entropy over all the images."""
    total = {name: torch.zeros_like(value) for name, value in trainable(model).items()}
    for part, truth in zip(images.split(BATCH), labels.split(BATCH), strict=True):
        loss = sample_losses(model(part), truth).sum()
        for name, value in gradient(model, loss / len(images)).items():
            total[name] += value
    return total


def largest(scores: PerWeight, share: float) -> PerWeight:
    """Mark the highest ``share`` of all the scores, whichever tensors they lie in."""
    everything = torch.cat([values.flatten() for values in scores.values()])
    below = len(everything) - max(1, round(share * len(everything)))
    cut = everything.kthvalue(below).values if below else -torch.inf
    return {name: values > cut for name, values in scores.items()}


def salient_weights(model: nn.Module, inputs: Tensor, labels: Tensor, share: float) -> PerWeight:
    """SalUn's mask (Fan et al., 2024): the ``share`` of the weights with the largest gradient."""
    slopes = mean_gradient(model, inputs, labels)
    return largest({name: slope.abs() for name, slope in slopes.items()}, share)


class Descent:
    """The steps of ``torch.optim.SGD(momentum=0.9)``, with each gradient multiplied by a mask.

    ``torch.optim`` imports torch's compiler, which takes longer than CLUE's default recipe does,
    and memory that a small device may lack.
    """

    def __init__(self, model: nn.Module, learning_rate: float) -> None:
        self.weights, self.learning_rate = trainable(model), learning_rate
        self.velocity = {name: torch.zeros_like(value) for name, value in self.weights.items()}

    def step(self, loss: Tensor, mask: PerWeight | None = None) -> None:
        """Move the weights down the loss. A gradient that is masked whole is never computed."""
        wanted = {n: w for n, w in self.weights.items() if mask is None or mask[n].any()}
        slopes = slopes_of(wanted, loss) if wanted else {}
        with torch.no_grad():
            for name, weight in self.weights.items():
                velocity = self.velocity[name].mul_(MOMENTUM)
                if name in slopes:
                    velocity.add_(slopes[name] if mask is None else slopes[name] * mask[name])
                weight.sub_(velocity, alpha=self.learning_rate)


def divergence(student: Tensor, teacher: Tensor, temperature: float = 4) -> Tensor:
    """KL(teacher ‖ student) of each sample's softened answers. A masked −∞ becomes finite."""
    ours, theirs = (
        (z.nan_to_num(torch.nan, neginf=-120) / temperature).log_softmax(1)
        for z in (student, teacher)
    )
    return temperature**2 * kl_div(ours, theirs, reduction="none", log_target=True).sum(dim=1)


def scrub_loss(student: Tensor, teacher: Tensor, labels: Tensor) -> Tensor:
    """What SCRUB descends for each retained sample, with the weights of its authors' code."""
    return 0.99 * sample_losses(student, labels) + 0.001 * divergence(student, teacher)
