"""CLUE's settings, and four recipes: the paper's text, its listing, the authors' code, and ours."""

from dataclasses import dataclass
from typing import Any

import torch

from unlearnkit._core.checks import COUNT, FRACTION, Range, changed, check_choice, check_flag
from unlearnkit.methods.noise import NOISES


@dataclass(frozen=True)
class Recipe:
    """One reading of CLUE. The defaults are the supplement's text, with BatchNorm frozen."""

    learning_rate: float
    """Of SGD with momentum 0.9. With the ``"head"`` mask it is in logits, for any model."""
    epochs: int = 5
    batch_size: int | None = 32
    """``None`` takes all the images in each step."""
    images_per_class: int | None = None
    """Use at most this many images of each class, drawn at random."""
    noise: str = "gaussian"
    """``"gaussian"``, ``"gaussian-std"``, ``"salt-and-pepper"`` or ``"salt-and-pepper-rows"``."""
    noise_level: tuple[float, float] = (0.5, 1.0)
    """The range of an image's variance, standard deviation, or share of replaced values."""
    fresh_noise: bool = False
    """Draw the noise and ask the teacher again in each epoch, and not only in the first."""
    teacher_images: int | None = None
    """The teacher sees at most this many of the images, and their neighbours share its answers."""
    energy_weight: float = 0.1
    """λ, the weight of the energy term."""
    reverse_kl: bool = False
    """Minimise KL(student ‖ teacher), in place of distillation's KL(teacher ‖ student)."""
    exclude_class: bool = False
    """Take the forgotten classes out of the teacher's answer."""
    mask: str = "percentile"
    """Which weights move: ``"percentile"``, ``"threshold"``, ``"head"`` or ``"none"`` for all."""
    percentile: float = 99.0
    """For that mask: a weight moves if its saliency is above this percentile."""
    threshold: float = 0.1
    """For that mask: a weight moves if its saliency is above this value in any batch."""
    spill: float = 0.001
    """For the ``"head"`` mask: the step of the retained classes' rows, as a share of the rest's."""
    refresh: bool = False
    """Make the teacher, its answers and the mask anew from the student in each epoch."""
    train_mode: bool = False
    """Train in training mode, where BatchNorm's statistics move whatever the mask says."""

    def __post_init__(self) -> None:
        for name in ("learning_rate", "energy_weight", "threshold"):
            Range(0).check(name, getattr(self, name))
        for name in ("reverse_kl", "exclude_class", "fresh_noise", "refresh", "train_mode"):
            check_flag(name, getattr(self, name))
        COUNT.check("epochs", self.epochs)
        for name in ("batch_size", "images_per_class", "teacher_images"):
            COUNT.check(name, 1 if getattr(self, name) is None else getattr(self, name))
        check_choice("noise", self.noise, NOISES)
        check_choice("mask", self.mask, ("percentile", "threshold", "head", "none"))
        Range(0, 100).check("percentile", self.percentile)
        FRACTION.check("spill", self.spill)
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


def get_recipe(recipe: str | Recipe, **changes: Any) -> Recipe:
    """A recipe by its name, with some of its fields changed."""
    if not isinstance(recipe, Recipe):
        check_choice("recipe", recipe, RECIPES)
        recipe = RECIPES[recipe]
    return changed(recipe, changes)
