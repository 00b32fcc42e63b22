"""The training loop, which can be interrupted and taken up again, with its schedule and steps."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules.batchnorm import _BatchNorm

from unlearnkit._core import envelope
from unlearnkit._core.checks import (
    Count,
    NonNegative,
    Positive,
    Range,
    Share,
    check_choice,
    check_fields,
)
from unlearnkit._core.checksums import checksum
from unlearnkit._core.progress import progress
from unlearnkit.methods.classifier import (
    MOMENTUM,
    gradient,
    hooked,
    like,
    logits,
    predict,
    shuffled_batches,
)
from unlearnkit.methods.copying import PerWeight, trainable
from unlearnkit.methods.descent import one_cycle

FORMAT = "unlearnkit-checkpoint"


@dataclass(frozen=True)
class Schedule:
    """Settings of one training run. The optimiser is SGD with momentum 0.9."""

    epochs: Count
    batch_size: Count
    learning_rate: Positive
    shape: str = "one-cycle"
    """``"one-cycle"``: up for a tenth of the run, then down to 0. ``"steps"``: a tenth of the
    rate from half-way, and a hundredth from three quarters. ``"constant"``."""
    weight_decay: NonNegative = 0.0
    muon_rate: NonNegative = 0.0
    """If above 0, each convolution before a BatchNorm takes Muon steps of this relative size."""
    shift: Annotated[int, Range(0, whole=True)] = 0
    """Each image is moved by up to this many pixels each way."""
    flip: bool = False
    """Whether half of the images are mirrored."""
    small_share: Share = 0.0
    """This share of the epochs, the first, sees the images at three quarters of their size."""

    def __post_init__(self) -> None:
        check_fields(self)
        check_choice("shape", self.shape, ("one-cycle", "steps", "constant"))

    def factor(self, epoch: int, through: float) -> float:
        """What multiplies the rates at a step that lies ``through`` (0 to 1) this epoch."""
        if self.shape == "one-cycle":
            return one_cycle((epoch + through) / self.epochs)
        if self.shape == "steps":
            drops = (epoch >= self.epochs // 2) + (epoch >= self.epochs * 3 // 4)
            return 0.1**drops
        return 1.0

    def augment(self, images: Tensor, epoch: int, generator: torch.Generator) -> Tensor:
        """A batch as this epoch sees it: mirrored, moved and shrunk."""
        count, _, height, width = images.shape
        if self.flip:
            mirrored = torch.rand(count, 1, 1, 1, generator=generator) < 0.5
            images = torch.where(mirrored, images.flip(3), images)
        if self.shift:
            padded = functional.pad(images, (self.shift,) * 4, mode="replicate")
            corners = torch.randint(2 * self.shift + 1, (count, 2), generator=generator).tolist()
            images = torch.stack(
                [padded[i, :, y : y + height, x : x + width] for i, (y, x) in enumerate(corners)]
            )
        if epoch < self.small_share * self.epochs:
            images = functional.interpolate(images, scale_factor=0.75, mode="bilinear")
        return images


def muon_step(weight: Tensor, direction: Tensor, rate: float) -> None:
    """Move a convolution against the orthogonal matrix nearest ``direction`` (Jordan et al., 2024).

    The filters are then rescaled to a mean squared length of 1. BatchNorm undoes any scale, so
    this changes nothing but keeps ``rate`` the relative size of the step. ``torch.optim.Muon``
    takes no convolutions.
    """
    x = direction.flatten(1)  # filters × inputs
    x = x / (x.norm() + 1e-7)
    for _ in range(5):  # Newton-Schulz: each round pushes the singular values towards 1
        gram = x @ x.T
        x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
    weight.sub_(x.view_as(weight), alpha=rate)
    weight.mul_(len(weight) ** 0.5 / weight.norm())


def fit(
    model: nn.Module,
    inputs: Tensor,
    labels: Tensor,
    schedule: Schedule,
    seed: int,
    checkpoints: Path | None,
    code: str = "",
) -> None:
    """Train ``model`` in place, on the device where it lies. Bytes are taken as pixels.

    Each epoch draws from its own seed, so a resumed run ends on the weights of an unbroken one.
    ``code`` tells apart the checkpoints of architectures whose weights have the same shapes.
    """
    weights = trainable(model)
    velocity = {name: torch.zeros_like(value) for name, value in weights.items()}
    state = model.state_dict() | {f"velocity/{name}": value for name, value in velocity.items()}
    checkpoint, first = None, 0
    if checkpoints is not None:
        checkpoints.mkdir(parents=True, exist_ok=True)
        # The file is named for the architecture, data, schedule and seed: no other run resumes it.
        shapes = {name: tuple(value.shape) for name, value in state.items()}
        run = checksum(repr((shapes, asdict(schedule), seed)), labels, inputs)
        checkpoint = checkpoints / f"{run[:20]}{code}.safetensors"
        first = _resume(checkpoint, state)

    by_muon = normalised(model, inputs[:2]) if schedule.muon_rate else set()
    model.train()
    steps = math.ceil(len(labels) / schedule.batch_size)
    total, done = schedule.epochs * steps, first * steps
    with progress(None, "Training", total=total, initial=done, unit="step", delay=5) as bar:
        for epoch in range(first, schedule.epochs):
            entropy = np.random.SeedSequence([seed, epoch]).generate_state(1)
            generator = torch.Generator().manual_seed(int(entropy[0]))
            batches = shuffled_batches(len(labels), schedule.batch_size, generator)
            for step, rows in enumerate(batches):
                batch = inputs[rows]
                if batch.dtype == torch.uint8:
                    batch = schedule.augment(batch / 255, epoch, generator)
                outputs = logits(model, like(model, batch))
                loss = functional.cross_entropy(outputs, labels[rows].to(outputs.device))
                if not loss.isfinite():
                    raise FloatingPointError(
                        f"The loss became {loss.item()} in epoch {epoch + 1}. Lower learning_rate."
                    )
                factor = schedule.factor(epoch, (step + 0.5) / steps)
                for name, slope in gradient(model, loss).items():
                    weight = weights[name]
                    _update(weight, slope, velocity[name], schedule, factor, weight in by_muon)
                bar.set_postfix(epoch=epoch + 1, loss=f"{loss.item():.3f}", refresh=False)
                bar.update()
            if checkpoint:
                envelope.write(checkpoint, FORMAT, state, {"epochs": str(epoch + 1)})


def normalised(model: nn.Module, images: Tensor) -> set[Tensor]:
    """The weights of the convolutions that feed a BatchNorm. Only those can take Muon's steps."""
    calls: list[Any] = []  # which holds each tensor, so that its id stays its own
    with hooked(model, nn.Conv2d | _BatchNorm, lambda *call: calls.append(call)):
        predict(model, images)
    read = {id(given[0]) for layer, given, _ in calls if isinstance(layer, _BatchNorm)}
    feeding = [layer for layer, _, made in calls if id(made) in read]
    return {layer.weight for layer in feeding if isinstance(layer, nn.Conv2d)}


@torch.no_grad()
def _update(
    weight: Tensor, slope: Tensor, velocity: Tensor, schedule: Schedule, factor: float, muon: bool
) -> None:
    slope = slope.add(weight, alpha=schedule.weight_decay)
    velocity.mul_(MOMENTUM).add_(slope)
    if muon:
        muon_step(weight, slope.add(velocity, alpha=MOMENTUM), schedule.muon_rate * factor)
    else:
        weight.sub_(velocity, alpha=schedule.learning_rate * factor)


def _resume(checkpoint: Path, state: PerWeight) -> int:
    """Fill ``state`` from the checkpoint, if there is one, and count its finished epochs."""

    def fill(tensors: PerWeight, notes: dict[str, str]) -> int:
        for name, value in state.items():
            value.copy_(tensors[name])
        return int(notes["epochs"])

    try:
        return envelope.read(checkpoint, FORMAT, fill) if checkpoint.exists() else 0
    except ValueError as error:
        cause = str(error).replace(str(checkpoint), "it")
        raise ValueError(
            f"Cannot resume from {checkpoint}: {cause} Or delete it, to start afresh."
        ) from None
