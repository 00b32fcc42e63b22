"""Labelled images in memory: one split, and a data set of two."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Integral

import torch
from torch import Tensor

from unlearnkit._core.checks import Count, Seed, validated
from unlearnkit._core.text import tidy

Label = int | str
"""A class, by its index or its name."""
Labels = Label | Iterable[Label]
"""One class, or several."""


@dataclass(frozen=True, eq=False)
class Split:
    """Images of one size with their labels. Pixels are kept as bytes, a quarter of the memory."""

    pixels: Tensor
    """uint8, images × channels × height × width."""
    labels: Tensor
    """int64, one class index for each image."""

    def __post_init__(self) -> None:
        if self.pixels.dtype != torch.uint8 or self.pixels.ndim != 4:
            raise TypeError(
                "pixels must be uint8, images × channels × height × width; got "
                f"{self.pixels.dtype} of shape {tuple(self.pixels.shape)}. For floats in [0, 1], "
                "pass (images * 255).round().byte()."
            )
        if self.labels.dtype != torch.int64 or self.labels.shape != self.pixels.shape[:1]:
            raise TypeError(
                f"labels must be int64, one for each of the {len(self.pixels)} images; got "
                f"{self.labels.dtype} of shape {tuple(self.labels.shape)}."
            )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Tensor | slice) -> "Split":
        return Split(self.pixels[rows], self.labels[rows])

    def __repr__(self) -> str:
        return f"Split({len(self):,} images of {' × '.join(map(str, self.pixels.shape[1:]))})"

    @property
    def images(self) -> Tensor:
        """The images as floats in [0, 1], which is what models and methods take."""
        return self.pixels.float().div_(255)

    def among(self, labels: Iterable[int]) -> Tensor:
        """For each image, whether its class is one of ``labels``."""
        return torch.isin(self.labels, torch.tensor(list(labels), dtype=torch.int64))

    @validated
    def sample(self, size: Count | None, seed: Seed = 0) -> "Split":
        """``size`` images drawn without replacement; all, if ``size`` is ``None`` or too large."""
        if size is None:
            return self
        order = torch.randperm(len(self), generator=torch.Generator().manual_seed(seed))
        return self[order[:size]]


@dataclass(frozen=True, eq=False)
class ImageData:
    """A classification data set: class names, training images and test images."""

    name: str
    classes: tuple[str, ...]
    train: Split
    test: Split

    def __post_init__(self) -> None:
        for part, split in (("training", self.train), ("test", self.test)):
            if len(split) == 0:
                raise ValueError(f"{self.name} has no {part} images. Each split needs some.")
            outside = split.labels[(split.labels < 0) | (split.labels >= len(self.classes))]
            if len(outside):
                raise ValueError(
                    f"A {part} image of {self.name} has the label {int(outside[0])}, but the "
                    f"{len(self.classes)} classes are numbered 0 to {len(self.classes) - 1}."
                )
        if self.train.pixels.shape[1:] != self.test.pixels.shape[1:]:
            raise ValueError(
                f"The images of {self.name} must have one size; got {self.train} for training "
                f"and {self.test} for testing."
            )

    def __repr__(self) -> str:
        shape = " × ".join(map(str, self.train.pixels.shape[1:]))
        return (
            f"ImageData({self.name!r}: {len(self.classes)} classes, {len(self.train):,} training "
            f"and {len(self.test):,} test images of {shape})"
        )

    def indices(self, labels: Labels | None) -> list[int]:
        """The sorted indices of one class or several, each given by its index or name."""
        return class_indices(self.classes, labels)

    def forget_set(
        self, labels: Labels, size: int | None = None, *, seed: int = 0
    ) -> tuple[Tensor, Tensor]:
        """The training images of these classes, or ``size`` of them, and their labels."""
        chosen = self.train[self.train.among(self.indices(labels))].sample(size, seed)
        if len(chosen) == 0:
            raise ValueError(f"{self.name} has no training image of {labels!r}. Choose another.")
        return chosen.images, chosen.labels


def check_data(data: object) -> ImageData:
    """The data, if it is an :class:`ImageData`. A ``TensorDataset`` lacks names and a test set."""
    if not isinstance(data, ImageData):
        raise TypeError(
            f"data must be a vision.ImageData, and not a {type(data).__name__}. Get one from "
            "vision.load. From a TensorDataset, make vision.ImageData(name, class_names, train, "
            "test), with each part as vision.Split((images * 255).round().byte(), labels)."
        )
    return data


def hold_out(everything: Split) -> tuple[Split, Split]:
    """Training and test images: a fixed, random fifth of each class is kept for testing."""
    shuffled = everything.sample(len(everything), seed=0)
    test = torch.zeros(len(shuffled), dtype=torch.bool)
    for label in shuffled.labels.unique():
        test[(shuffled.labels == label).nonzero()[::5]] = True
    return shuffled[~test], shuffled[test]


def class_indices(classes: tuple[str, ...], labels: Labels | None) -> list[int]:
    """The sorted indices of ``labels``."""
    if labels is None:
        return []
    if hasattr(labels, "tolist"):  # tensors, arrays and numpy's numbers
        labels = labels.tolist()
    if isinstance(labels, Iterable) and not isinstance(labels, str):
        return sorted({class_index(classes, label) for label in labels})
    return [class_index(classes, labels)]


def class_index(classes: Sequence[str], label: object) -> int:
    """The one class that a number or a text means."""
    found = called(classes, label) if isinstance(label, str) else []
    if isinstance(label, Integral) and not isinstance(label, bool):
        found = [int(label)] if 0 <= int(label) < len(classes) else []
    if len(found) == 1:
        return found[0]
    if found:
        choices = "; ".join(f"{index} ({classes[index]})" for index in found)
        raise ValueError(
            f"Several classes are called {label!r}. Give one of the indices: {choices}."
        )
    near = get_close_matches(str(label).lower(), classes, n=1) if isinstance(label, str) else []
    hint = f" Did you mean {near[0]!r}?" if near else ""
    names = ", ".join(classes[:12]) + (", ..." if len(classes) > 12 else "")
    raise ValueError(
        f"There is no class {label!r}.{hint} Give an index from 0 to {len(classes) - 1}, "
        f"or a name: {names}."
    )


def called(classes: Sequence[str], name: str) -> list[int]:
    """The classes that a text can mean: by their name, else their index, else a name typed loosely.

    ImageNet's classes have several names, as in "tabby, tabby cat".
    """

    def plain(text: str) -> str:
        return tidy(text.replace("_", " ")).casefold()

    if name in classes:
        return [index for index, each in enumerate(classes) if each == name]
    if name.isdecimal() and int(name) < len(classes):
        return [int(name)]
    spellings = [map(plain, [each, *each.split(",")]) for each in classes]
    return [index for index, names in enumerate(spellings) if plain(name) in names]
