"""CLUE: forget a class from its own images alone (Sayyed et al., WACV 2026).

A teacher looks at a noised image, and a student at the clean one. The student learns to answer as
the teacher does, so that it treats the class as it would treat noise. Figure and section numbers
are those of the paper's supplement.
"""

import math
import warnings
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import Annotated, Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from unlearnkit._core.checks import (
    Count,
    NonNegative,
    Range,
    Share,
    changed,
    check_choice,
    check_fields,
)
from unlearnkit.methods import classifier
from unlearnkit.methods.classifier import BATCH, Descent, logits, predict, shuffled_epochs
from unlearnkit.methods.copying import PerWeight, copy_of, trainable
from unlearnkit.methods.forget_set import ForgetSet, check_forget_set, unlearned
from unlearnkit.methods.last_layer import Head, head_inputs, head_logits
from unlearnkit.methods.noise import NOISES, add_noise


@dataclass(frozen=True)
class Recipe:
    """One reading of CLUE. The defaults are the supplement's text, with BatchNorm frozen."""

    learning_rate: NonNegative
    """Of SGD with momentum 0.9. With the ``"head"`` mask it is in logits, for any model."""
    epochs: Count = 5
    batch_size: Count | None = 32
    """``None`` takes all the images in each step."""
    images_per_class: Count | None = None
    """Use at most this many images of each class, drawn at random."""
    noise: str = "gaussian"
    """``"gaussian"``, ``"gaussian-std"``, ``"salt-and-pepper"`` or ``"salt-and-pepper-rows"``."""
    noise_level: tuple[float, float] = (0.5, 1.0)
    """The range of an image's variance, standard deviation, or share of replaced values."""
    fresh_noise: bool = False
    """Draw the noise and ask the teacher again in each epoch, and not only in the first."""
    teacher_images: Count | None = None
    """The teacher sees at most this many of the images, and their neighbours share its answers."""
    energy_weight: NonNegative = 0.1
    """λ, the weight of the energy term."""
    reverse_kl: bool = False
    """Minimise KL(student ‖ teacher), in place of distillation's KL(teacher ‖ student)."""
    exclude_class: bool = False
    """Take the forgotten classes out of the teacher's answer."""
    mask: str = "percentile"
    """Which weights move: ``"percentile"``, ``"threshold"``, ``"head"`` or ``"none"`` for all."""
    percentile: Annotated[float, Range(0, 100)] = 99.0
    """For that mask: a weight moves if its saliency is above this percentile."""
    threshold: NonNegative = 0.1
    """For that mask: a weight moves if its saliency is above this value in any batch."""
    spill: Share = 0.001
    """For the ``"head"`` mask: the step of the retained classes' rows, as a share of the rest's."""
    refresh: bool = False
    """Make the teacher, its answers and the mask anew from the student in each epoch."""
    train_mode: bool = False
    """Train in training mode, where BatchNorm's statistics move whatever the mask says."""

    def __post_init__(self) -> None:
        check_fields(self)
        check_choice("noise", self.noise, NOISES)
        check_choice("mask", self.mask, ("percentile", "threshold", "head", "none"))
        if not (isinstance(self.noise_level, tuple | list) and len(self.noise_level) == 2):
            raise TypeError(f"noise_level must be a pair (low, high); got {self.noise_level!r}.")
        top = 1 if self.noise.startswith("salt") else torch.inf
        Range(0, top).check("noise_level's low end", self.noise_level[0])
        Range(self.noise_level[0], top).check("noise_level's high end", self.noise_level[1])
        if self.mask == "head" and (self.train_mode or self.refresh):
            raise ValueError(
                'The "head" mask runs the rest of the network only once, so train_mode and refresh '
                "cannot act. Turn them off, or choose another mask or recipe."
            )


# The paper gives a range for the learning rate, and its text does not say what BatchNorm does.
# The choices for the text and the listing suit the shipped ResNet-20 for CIFAR-10, and 256 images.
RECIPES = {
    "text": Recipe(learning_rate=1e-4, train_mode=True),
    "listing": Recipe(
        learning_rate=1e-3,
        noise="salt-and-pepper-rows",
        noise_level=(1.0, 1.0),
        energy_weight=1.0,
        reverse_kl=True,
        mask="threshold",
        refresh=True,
        train_mode=True,
    ),
    # The listing with Gaussian noise. The settings are the authors' own, for a ResNet-20 and a
    # whole class of CIFAR-100. A forget set of 256 images is one batch, and may need more epochs.
    "code": Recipe(
        learning_rate=1e-5,
        epochs=8,
        batch_size=256,
        noise="gaussian-std",
        energy_weight=1.0,
        reverse_kl=True,
        mask="threshold",
        refresh=True,
        train_mode=True,
    ),
    "dependable": Recipe(
        learning_rate=0.3,
        epochs=30,
        batch_size=None,
        images_per_class=128,
        teacher_images=32,
        exclude_class=True,
        mask="head",
    ),
}


def clue(
    model: nn.Module,
    images: Tensor,
    labels: Tensor | int,
    *,
    recipe: str | Recipe = "dependable",
    seed: int = 0,
    **changes: Any,
) -> nn.Module:
    """Make a classifier forget the classes in ``labels``, given only images of those classes.

    The default recipe is ours, and **not the paper's**. It takes the forgotten classes out of
    the teacher's answer, moves only the last layer, scales the step to the features, and all but
    freezes the other classes' rows, which leaves the teacher little say. It changes what the model
    answers and not what it sees, so a new last layer brings the class back. To remove what was
    learned, retrain.

    Args:
        model: Any classifier from images to logits, with its normalisation inside. It is left as
            it was.
        images: The forget set: floats in [0, 1], images × channels × height × width.
        labels: The class index of each image, or one index for all.
        recipe: ``"dependable"``, ours; ``"text"``, the supplement's prose; ``"listing"``, its
            printed code; ``"code"``, what the authors' repository runs; or a :class:`Recipe`.
        seed: Decides the noise and the order of the batches.
        changes: Fields of :class:`Recipe` to change, as in ``noise="salt-and-pepper"``.

    Returns:
        An edited copy of the model, in the same mode.

    Warns:
        NotForgottenWarning: The copy still gets over a tenth of the forget images right. Harm to
            the other classes cannot be seen here: measure it with ``vision.Yardstick``.
    """
    if not isinstance(recipe, Recipe):
        check_choice("recipe", recipe, RECIPES)
        recipe = RECIPES[recipe]
    recipe = changed(recipe, changes)
    tried = 16 if recipe.mask == "head" else 128  # 128 would nearly double that mask's cost
    request = check_forget_set(model, images, labels)
    student = unlearned("CLUE", partial(distil, recipe=recipe), model, request, seed, tried=tried)
    student.training = model.training  # also if a layer was added after it
    return student


def distil(model: nn.Module, request: ForgetSet, recipe: Recipe) -> nn.Module:
    """The paper's loop (figures 6 and 7). It edits ``model``, which is the student."""
    request = request.thinned(recipe.images_per_class)
    if recipe.mask == "head":
        return distil_last_layer(model, request, recipe)
    # Only a teacher that is asked again, and must not have changed, needs a copy of its own.
    teacher = copy_of(model) if recipe.fresh_noise and not recipe.refresh else model
    descent = Descent(model, recipe.learning_rate)
    epochs = shuffled_epochs(len(request.images), recipe.batch_size, recipe.epochs)
    for epoch, batches in enumerate(epochs):
        # 1. The teacher answers for noised images. With `refresh` it is the student so far.
        if epoch == 0 or recipe.refresh or recipe.fresh_noise:
            target = teach(teacher, request, recipe)
        # 2. The mask picks the weights that matter most to the class.
        if epoch == 0 or recipe.refresh:
            mask = saliency_mask(model.eval(), request, recipe)
        # 3. The student sees the clean images, and those weights move it to the teacher's answers.
        model.train(recipe.train_mode)
        for rows in batches:
            loss = clue_loss(logits(model, request.images[rows]), target[rows], recipe)
            descent.step(loss, mask)
    return model


def teach(teacher: nn.Module, request: ForgetSet, recipe: Recipe) -> Tensor:
    """The teacher's log-probabilities for freshly noised images: images × classes."""
    count = len(request.images)
    stride = math.ceil(count / (recipe.teacher_images or count))
    parts = request.images[::stride].split(BATCH)
    noised = (add_noise(part, recipe.noise, recipe.noise_level) for part in parts)
    answers = torch.cat([predict(teacher, part) for part in noised])
    answers = answers.repeat_interleave(stride, dim=0)[:count]
    if recipe.exclude_class:
        answers = answers.masked_fill(request.forgotten, -torch.inf)
    return answers.log_softmax(dim=1).nan_to_num(torch.nan, neginf=-30)  # e⁻³⁰ keeps KL finite


def clue_loss(student_logits: Tensor, teacher_log: Tensor, recipe: Recipe) -> Tensor:
    """The distillation loss plus λ times the energy term, as a mean over the batch (figure 6)."""
    z = student_logits.nan_to_num(torch.nan, neginf=-30)  # images × classes; −∞ is a masked class
    student_log = z.log_softmax(dim=1)
    p, q = (student_log, teacher_log) if recipe.reverse_kl else (teacher_log, student_log)
    divergence = (p.exp() * (p - q)).sum(dim=1)  # KL(p ‖ q)
    energy = functional.normalize(z, dim=1).exp().sum(dim=1)  # Σ exp(z / ‖z‖)
    return (divergence + recipe.energy_weight * energy).mean()


def saliency_mask(model: nn.Module, request: ForgetSet, recipe: Recipe) -> PerWeight:
    """Which weights may move: those with a large |w · ∂L/∂w| on the forget set (figure 3)."""
    weights = trainable(model)

    def saliency(images: Tensor, labels: Tensor) -> PerWeight:
        gradients = classifier.mean_gradient(model, images, labels)
        return {name: (weights[name].detach() * gradients[name]).abs() for name in weights}

    if recipe.mask == "percentile":  # section 4
        scores = saliency(request.images, request.labels)
        return classifier.largest(scores, 1 - recipe.percentile / 100)
    everything = recipe.mask == "none"
    mask = {name: torch.full_like(w, everything, dtype=torch.bool) for name, w in weights.items()}
    if recipe.mask == "threshold":
        size = recipe.batch_size or len(request.images)
        for batch in zip(request.images.split(size), request.labels.split(size), strict=True):
            for name, scores_of_batch in saliency(*batch).items():
                mask[name] |= scores_of_batch > recipe.threshold
    return mask


def distil_last_layer(student: nn.Module, request: ForgetSet, recipe: Recipe) -> nn.Module:
    """Our recipe: the same teacher and loss, on the last layer alone. It returns the student.

    The layers below never change, so one pass through them serves all the epochs. They also keep
    all that they know of the class.
    """
    if request.head.name is None:
        head: Head = _extra_head(request)
        student = nn.Sequential(student, head).eval()
    else:
        head = request.head.of(student)
    features = head_inputs(student, head, request.images)  # images × features
    rounds = range(recipe.epochs if recipe.fresh_noise else 1)
    targets = [teach(student, request, recipe) for _ in rounds]  # while it is still the original

    # The other classes' rows all but stay. Dividing by the features' squared length makes a step
    # the same in any model.
    steps = torch.where(request.forgotten, 1.0, recipe.spill).to(features)  # one for each class
    squared_length = features.float().square().mean() * head.weight[0].numel()
    scale = (1 / squared_length.clamp(min=1e-12)).to(features)
    mask = {"weight": steps.view(-1, *[1] * (head.weight.ndim - 1)) * scale, "bias": steps}

    descent = Descent(head.requires_grad_(), recipe.learning_rate)
    epochs = shuffled_epochs(len(features), recipe.batch_size, recipe.epochs)
    for target, batches in zip(cycle(targets), epochs):
        for rows in batches:
            loss = clue_loss(head_logits(head, features[rows]), target[rows], recipe)
            descent.step(loss, mask)
    return student


def _extra_head(request: ForgetSet) -> nn.Linear:
    """A layer to follow the model, which starts as the identity."""
    warnings.warn(
        "No nn.Linear or nn.Conv2d makes this model's logits, so CLUE edits a layer added after "
        "it. The result is an nn.Sequential, whose first part is the model as it was.",
        stacklevel=6,
    )
    extra = nn.Linear(len(request.forgotten), len(request.forgotten)).to(request.images)
    nn.init.eye_(extra.weight)
    nn.init.zeros_(extra.bias)
    return extra
