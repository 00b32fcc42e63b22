"""CLUE: forget a class from its own images alone (Sayyed et al., WACV 2026).

A teacher looks at a noised image, and a student at the clean one. The student learns to answer as
the teacher does, so that it treats the class as it would treat noise. Figure and section numbers
are those of the paper's supplement.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from unlearnkit._core.progress import progress
from unlearnkit.methods._support import classifier
from unlearnkit.methods._support.classifier import BATCH, logits, predict
from unlearnkit.methods._support.copying import editable_copy, trainable
from unlearnkit.methods._support.descent import Descent
from unlearnkit.methods._support.request import Request, check_request
from unlearnkit.methods.dependable import distil_last_layer
from unlearnkit.methods.noise import add_noise
from unlearnkit.methods.recipes import RECIPES as RECIPES, Recipe, get_recipe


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
    recipe = get_recipe(recipe, **changes)
    request = check_request(model, images, labels)
    with editable_copy(model, seed) as student:
        if recipe.mask == "head":
            student = distil_last_layer(student, request, recipe, teach, clue_loss)
        else:
            distil(student, model, request.thinned(recipe.images_per_class), recipe)
    student.training = model.training
    most = 16 if recipe.mask == "head" else 128  # 128 would nearly double that mask's cost
    classifier.check_outcome(student, request.images, request.labels, "CLUE", most)
    return student


def distil(student: nn.Module, original: nn.Module, request: Request, recipe: Recipe) -> None:
    """The paper's loop (figures 6 and 7). It edits ``student``, a copy of ``original``."""
    images, descent = request.images, Descent(student, recipe.learning_rate)
    order = torch.Generator().manual_seed(torch.initial_seed())
    for epoch in progress(range(recipe.epochs), "CLUE"):
        # 1. The teacher answers for noised images. With `refresh` it is the student so far.
        if epoch == 0 or recipe.refresh or recipe.fresh_noise:
            target = teach(student if recipe.refresh else original, request, recipe)
        # 2. The mask picks the weights that matter most to the class.
        if epoch == 0 or recipe.refresh:
            mask = saliency_mask(student.eval(), request, recipe)
        # 3. The student sees the clean images, and those weights move it to the teacher's answers.
        student.train(recipe.train_mode)
        for rows in classifier.shuffled_batches(len(images), recipe.batch_size, order):
            loss = clue_loss(logits(student, images[rows]), target[rows], recipe)
            descent.step(loss, mask)


def teach(teacher: nn.Module, request: Request, recipe: Recipe) -> Tensor:
    """The teacher's log-probabilities for freshly noised images: images × classes."""
    count = len(request.images)
    stride = -(-count // (recipe.teacher_images or count))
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


def saliency_mask(model: nn.Module, request: Request, recipe: Recipe) -> dict[str, Tensor]:
    """Which weights may move: those with a large |w · ∂L/∂w| on the forget set (figure 3)."""
    weights = trainable(model)

    def saliency(images: Tensor, labels: Tensor) -> dict[str, Tensor]:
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
