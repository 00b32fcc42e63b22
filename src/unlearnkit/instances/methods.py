"""The ways to forget examples. Each edits a copy of the model, as a function of your own does.

``budget`` is a method's cost, as a share of the batches that retraining takes. The defaults are the
best on CIFAR-10's features, as found by benchmarks/instances/contest.py.
"""

import math
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice
from typing import Annotated, Any

import torch
from torch import Tensor, nn

from unlearnkit._core.checks import Count, NonNegative, Positive, Range, Share
from unlearnkit.experiments.calling import Method, Offers, call
from unlearnkit.instances.examples import Examples, Part
from unlearnkit.instances.networks import outputs_of, suited
from unlearnkit.instances.reading import as_sets
from unlearnkit.instances.trainers import Train, check_new, trained
from unlearnkit.instances.training import Builder, Training, batch_loss, fit
from unlearnkit.methods import classifier
from unlearnkit.methods.afresh import afresh, pretrained_parts, redraw
from unlearnkit.methods.classifier import class_logits, divergence, sample_losses, scrub_loss
from unlearnkit.methods.copying import (
    copy_of,
    editable_copy,
    frozen,
    seeded,
    single_precision,
    trainable,
)
from unlearnkit.methods.fisher import fisher_diagonal
from unlearnkit.methods.hif import hif
from unlearnkit.methods.perturbing import mix, secret_generator
from unlearnkit.methods.ssd import dampen

Budget = Annotated[float, Range(0, 100)]


@dataclass(frozen=True)
class ExamplesJob:
    """What our methods work on: the model to edit, the two sets, and how it was trained."""

    model: nn.Module
    original: nn.Module
    """The model as it was given, which no method changes."""
    forget: Examples
    retain: Examples
    training: Training
    seed: int
    noise_seed: int | None
    train: Train | None
    """The user's own training, if they gave one. The two sets are then in their own types."""
    base: Builder | None = None
    """It gives the model from before it met either set."""
    clean: Collection[str] = ()

    def fresh(self) -> nn.Module:
        """A model like the original, which owes nothing to either set."""
        if self.base is None:
            return afresh(self.original, self.retain.x[[0, -1]], self.clean, self.seed)
        with seeded(self.seed), torch.inference_mode(False):
            fresh = copy_of(self.base()).to(self.retain.x.device).train(self.original.training)
            fixed = frozen(self.original)
            for name, weight in fresh.named_parameters():
                weight.requires_grad_(name not in fixed)
        return fresh

    def fit(self, data: Examples, learning_rate: float | None, budget: float) -> None:
        """Train on these examples."""
        how = replace(self.training, learning_rate=learning_rate or self.training.learning_rate)
        fit(self.model, data, how, how.steps_for(len(self.retain.y), budget), self.seed)

    def descend(self, loss: Callable[[], Tensor], learning_rate: float, budget: float) -> None:
        """Minimise ``loss()``, which draws its own batch."""
        how = replace(self.training, learning_rate=learning_rate)
        weights = list(trainable(self.model.train()).values())
        how.descend(weights, loss, how.steps_for(len(self.retain.y), budget))


def retrain(job: ExamplesJob) -> None:
    """Start afresh, and train as before without the examples. This is exact."""
    scratch(job, learning_rate=None, budget=1.0)


def scratch(
    job: ExamplesJob, *, learning_rate: Positive | None = 0.012, budget: Budget = 0.25
) -> None:
    """The control for any repair: retrain briefly, for the same cost. This is exact too."""
    job.fit(job.retain, learning_rate, budget)


def fine_tune(job: ExamplesJob, *, learning_rate: Positive = 0.048, budget: Budget = 0.25) -> None:
    """Go on training, on the retained examples alone."""
    job.fit(job.retain, learning_rate, budget)


def neggrad_plus(
    job: ExamplesJob,
    *,
    learning_rate: Positive = 0.012,
    weight: Share = 0.05,
    budget: Budget = 0.25,
) -> None:
    """NegGrad+ (Kurmanji et al., 2023): descend on the retained loss, and climb the forget loss.

    ``weight`` is the second's share, the paper's 1 − β.
    """
    theirs, ours = (
        job.training.batches(len(data.y), job.seed) for data in (job.forget, job.retain)
    )

    def loss() -> Tensor:
        kept = batch_loss(job.model, job.retain, next(ours))
        return (1 - weight) * kept - weight * batch_loss(job.model, job.forget, next(theirs))

    job.descend(loss, learning_rate, budget / 2)  # each step costs two batches


def random_labels(
    job: ExamplesJob, *, learning_rate: Positive = 0.048, budget: Budget = 0.25
) -> None:
    """Give each forget example a wrong label at random, and train on them with the retained."""
    classes = class_logits(outputs_of(job.model, job.forget.x[:1])).shape[1]
    wrong = (job.forget.y + torch.randint_like(job.forget.y, 1, classes)) % classes
    job.fit(job.retain.joined(Examples(job.forget.x, wrong)), learning_rate, budget)


def salun(
    job: ExamplesJob,
    *,
    learning_rate: Positive = 0.048,
    share: Share = 0.333,
    budget: Budget = 0.25,
) -> None:
    """SalUn (Fan et al., 2024): random labels, on the weights with large forget gradients."""
    masks = classifier.salient_weights(job.model, *job.forget, share)
    job = replace(job, training=replace(job.training, weight_decay=0))  # which would move them all
    with ExitStack() as hooks:
        for name, weight in trainable(job.model).items():
            hooks.enter_context(weight.register_hook(masks[name].mul))
        random_labels(job, learning_rate=learning_rate, budget=budget)


def scrub(
    job: ExamplesJob, *, learning_rate: Positive = 0.006, rounds: Count = 2, budget: Budget = 0.25
) -> None:
    """SCRUB (Kurmanji et al., 2023): leave the original's answers on one set, keep them on another.

    The first ``rounds`` passes through the retained examples each follow a pass that climbs the
    divergence from the original on the forget set. The paper's rewinding is left out.
    """
    before, kept = (class_logits(outputs_of(job.model, x)) for x, _ in (job.forget, job.retain))

    def losses() -> Iterator[Tensor]:
        for number in count():
            if number < rounds:
                for rows in passing(job.forget):
                    yield -divergence(answers(job.forget, rows), before[rows]).mean()
            for rows in passing(job.retain):
                z = answers(job.retain, rows)
                yield scrub_loss(z, kept[rows], job.retain.y[rows]).mean()

    def answers(data: Examples, rows: Tensor) -> Tensor:
        return class_logits(job.model(data.inputs(rows)))

    def passing(data: Examples) -> Iterator[Tensor]:
        steps = math.ceil(len(data.y) / job.training.batch_size)
        return islice(job.training.batches(len(data.y), int(torch.randint(2**31, ()))), steps)

    job.descend(partial(next, losses()), learning_rate, budget)


def dampening(job: ExamplesJob, *, alpha: Positive = 2.0, dampening: NonNegative = 0.5) -> None:
    """:func:`~unlearnkit.ssd`, with the importances of the training's batches."""
    sets = job.forget, job.retain.joined(job.forget)
    with warnings.catch_warnings(action="ignore"):  # forget measures the harm itself
        dampen(job.model, *sets, job.training.batch_size, alpha=alpha, dampening=dampening)


def hierarchical(
    job: ExamplesJob, *, alpha: Positive = 2.0, strength: Share = 0.985, beta: Share = 0.01
) -> None:
    """:func:`~unlearnkit.hif`, as it is used on students."""
    theirs, ours = (
        fisher_diagonal(job.model, classifier.one_pass(*data, 512), sample_losses)
        for data in (job.forget, job.retain)
    )
    edited = hif(job.model, theirs, ours, alpha=alpha, strength=strength, beta=beta)
    job.model.load_state_dict(edited.state_dict())


def noise_and_repair(
    job: ExamplesJob,
    *,
    noise: Share = 0.889,
    learning_rate: Positive = 0.006,
    budget: Budget = 0.25,
) -> None:
    """Move the weights the share ``noise`` of the way to fresh ones, and then fine-tune."""
    if pretrained_parts(job.model):
        mix(job.model, job.fresh(), noise)
    else:
        fresh = copy_of(job.model)
        redraw(fresh)
        mix(job.model, fresh, noise, secret_generator(job.model, job.seed))
    job.fit(job.retain, learning_rate, budget)


def certified(
    job: ExamplesJob,
    *,
    epsilon: Positive = 1.0,
    delta: Part = 1e-5,
    spread: Positive = 0.05,
    noisy_steps: Count = 10,
    learning_rate: Positive = 0.012,
    budget: Budget = 0.25,
) -> None:
    """Clipped, noisy fine-tuning (Koloskova et al., 2025), and then plain fine-tuning.

    The weights are clipped to a length, and take ``noisy_steps`` steps of a clipped length, with
    Gaussian noise. The noise adds up to the standard deviation ``spread`` in each weight. The two
    lengths are the most that it can hide, and each gets half of that. The result is then
    (ε, δ)-indistinguishable from what any other model would have become, a retrained one too. That
    holds for the trainable weights, against someone who does not know the noise. The model's
    attribute ``certificate`` is (ε, δ).
    """
    secret = secret_generator(job.original, job.noise_seed)
    weights, sigma = list(trainable(job.model).values()), spread / noisy_steps**0.5
    reach = sigma / noise_for(epsilon, delta, 1.0, noisy_steps)
    lengths = [weight.numel() for weight in weights]

    def go_to(position: Tensor) -> None:
        for weight, values in zip(weights, position.split(lengths), strict=True):
            weight.detach().copy_(values.view(weight.shape))

    # The job's model is a fresh one, since the noise would not cover BatchNorm's old statistics.
    old = [job.original.get_parameter(name).to(weights[0]) for name in trainable(job.model)]
    position = _clipped(old, reach / 2)
    go_to(position)
    for rows in islice(job.training.batches(len(job.retain.y), job.seed), noisy_steps):
        slopes = classifier.gradient(
            job.model, learning_rate * batch_loss(job.model, job.retain, rows)
        )
        position += torch.from_numpy(secret.normal(0, sigma, len(position))).to(position)
        position -= _clipped(slopes.values(), reach / 2 / noisy_steps)
        go_to(position)
    if budget:
        job.fit(job.retain, learning_rate, budget)
    vars(job.model)["certificate"] = epsilon, delta


def noise_for(epsilon: float, delta: float, reach: float, steps: int) -> float:
    """The standard deviation σ of each step's noise that certifies (ε, δ).

    Clipping keeps a run within ``reach`` of 0, but for its noise: the first weights' length, plus
    that of all the steps. So two runs drift at most 2·reach apart, and each step's noise hides a
    part of that. Their Rényi divergence of the order α is at most αρ, with
    ρ = 2·reach² / (steps·σ²). That gives ε = ρ + 2√(ρ ln(1/δ)), which is solved here for σ.
    """
    logarithm = math.log(1 / delta)
    root_of_rho = math.sqrt(logarithm + epsilon) - math.sqrt(logarithm)
    return reach * math.sqrt(2 / steps) / root_of_rho


def _clipped(parts: Iterable[Tensor], length: float) -> Tensor:
    """The parts as one vector, of at most this length."""
    vector = torch.cat([part.detach().flatten() for part in parts])
    return vector * min(1, length / max(float(vector.norm()), 1e-30))


FUNCTIONS: dict[str, Callable[..., None]] = {
    "original": lambda job: None,
    "retrain": retrain,
    "fine-tune": fine_tune,
    "neggrad+": neggrad_plus,
    "rl": random_labels,
    "salun": salun,
    "scrub": scrub,
    "ssd": dampening,
    "hif": hierarchical,
    "noise-repair": noise_and_repair,
    "certified": certified,
    "scratch": scratch,
}
METHODS = tuple(FUNCTIONS)[1:]
OFFERED = ("model", "forget", "retain", "seed")
FROM_FRESH = ("retrain", "scratch", "certified")


def run(method: Method, settings: dict[str, Any], job: ExamplesJob) -> Any:
    """Apply a checked method to a copy of the job's model, or to a fresh one."""
    if job.train and method == "retrain":
        new = trained(job.train, job.retain, job.seed)
        check_new([job.model, new])
        return new
    if job.train and method == "original":
        return job.model
    if not isinstance(job.model, nn.Module):
        if callable(method):
            return _users(method, settings, deepcopy(job.model), job)
        raise TypeError(
            f"{method} edits a torch.nn.Module, and this model is a {type(job.model).__name__}. "
            "Choose 'retrain', or give a function of your own."
        )
    if job.train and not callable(method):
        (theirs, ours), _ = as_sets({"forget": job.forget, "retain": job.retain}, job.model)
        job = replace(job, forget=theirs, retain=ours)
    with editable_copy(job.fresh() if method in FROM_FRESH else job.model, job.seed) as copy:
        vars(copy).pop("certificate", None)  # it speaks of an earlier request
        if callable(method):
            return _users(method, settings, copy, job)
        with single_precision(copy):
            theirs, ours = suited(copy, job.forget), suited(copy, job.retain)
            FUNCTIONS[method](replace(job, model=copy, forget=theirs, retain=ours), **settings)
    return copy


def _users(method: Any, settings: dict[str, Any], copy: Any, job: ExamplesJob) -> Any:
    offers: Offers = {
        "model": lambda: copy,
        "forget": lambda: job.forget.take(slice(None)),
        "retain": lambda: job.retain.take(slice(None)),
        "seed": lambda: job.seed,
    }
    return call(method, offers, settings)
