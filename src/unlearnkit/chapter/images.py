"""Runs of the chapters about images: whole classes, and single examples."""

import warnings
from dataclasses import replace
from typing import Any

from unlearnkit import RECIPES, edge, instances, vision
from unlearnkit._core.checks import check_choice
from unlearnkit.chapter.parameters import Checks
from unlearnkit.chapter.run import Run
from unlearnkit.vision.data.datasets import PUBLISHED, check_path
from unlearnkit.vision.experiment import method_names
from unlearnkit.vision.networks.training import ARCHITECTURES, check_device

_DIGITS = "8 × 8 digits"


def _check_methods(methods: object) -> None:
    if not isinstance(methods, str):
        raise TypeError(f'methods must be names in one text, as in "ga, bs"; got {methods!r}.')
    method_names(methods)


IMAGE_CHECKS: Checks = {
    "dataset": lambda v: str(v).lower() in vision.DATASETS or check_path(v),
    "architecture": lambda v: check_choice("architecture", v, ("auto", *ARCHITECTURES)),
    "forget_class": lambda _: None,  # only the data can tell
    "recipe": lambda v: check_choice("recipe", v, RECIPES),
    "methods": _check_methods,
    "schedule": lambda v: check_choice("schedule", v, ("short", "paper")),
    "device": check_device,
    "meter": lambda v: edge.find_meter(str(v)),
}
EXAMPLE_CHECKS = {"dataset": lambda v: check_choice("dataset", v, ("auto", "cifar10", "digits"))}


def _load(dataset: str, size: int = 32) -> tuple[vision.ImageData, str, str]:
    """The images, their name under each result, and the notice at the top of the page."""
    with warnings.catch_warnings(action="ignore", category=vision.EmbeddedDataWarning):
        data = vision.load(dataset, size=size)  # the notice says what that warning would
    if dataset.lower() not in vision.DATASETS:
        return data, data.name, f"This page ran on the images in {data.name}."
    if data.name in PUBLISHED:
        title = PUBLISHED[data.name].title
        return data, title, f"This page ran on real images: {title}. Krizhevsky, 2009."
    notice = "This page ran on scikit-learn's small handwritten digits, and not on CIFAR."
    if dataset.lower() == "auto":
        notice += " CIFAR-10 could not be had: set UNLEARNKIT_DATA, or allow its download."
    return data, _DIGITS, notice


class ImageChapter(Run):
    """A run of a chapter about images.

    Attributes:
        data: The images that ``dataset`` names, with ``train_size`` training images if that is set.
        label: The index of ``forget_class``.
    """

    def __init__(self, name: str, **parameters: Any) -> None:
        super().__init__(name, parameters, IMAGE_CHECKS)
        data, source, notice = _load(parameters["dataset"], parameters["image_size"])
        stand_in = source == _DIGITS
        try:
            (self.label,) = data.indices([parameters["forget_class"]])
        except ValueError as error:
            raise ValueError(f"forget_class does not fit {source}. {error}") from None
        size = parameters.get("train_size", 0)
        if 0 < size < len(data.train):
            data = replace(data, train=data.train.sample(size, parameters["seed"]))
            source += f", {size:,} of its training images"
        self.data = data
        self.begin(source, notice, stand_in=stand_in)
        print(f"Data: {source}. The class to forget: {data.classes[self.label]}.")


class ExamplesChapter(Run):
    """A run of a chapter about single examples.

    Attributes:
        data: ``size`` pictures as rows of numbers, and their labels.
        pictures: The pictures themselves, in the same order.
        classes: The name of each label.
    """

    def __init__(self, name: str, **parameters: Any) -> None:
        super().__init__(name, parameters, EXAMPLE_CHECKS)
        images, source, notice = _load(parameters["dataset"])
        stand_in = source == _DIGITS
        some = images.train.sample(parameters["size"], parameters["seed"])
        self.pictures, self.classes = some.images, images.classes
        rows = some.images.flatten(1) if stand_in else vision.as_table(some)[0]
        self.data = instances.Examples(rows, some.labels)
        self.begin(source, notice, stand_in=stand_in)
        print(f"Data: {source}, {len(some):,} pictures.")
