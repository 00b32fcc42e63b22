"""Read a data set that has a folder of pictures for each class."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import torch

from unlearnkit.vision.data.images import ImageData, Split, hold_out
from unlearnkit.vision.photos import SUFFIXES, pictures_and_others, read_pictures, visible

_TEST_FOLDERS = ("test", "val", "valid", "validation")


def read_class_folders(root: Path, size: int) -> ImageData:
    """Read ``root/CLASS/…``, or ``root/train/CLASS/…`` beside ``root/test/CLASS/…``."""
    parts = {path.name.lower(): path for path in visible(root, "*") if path.is_dir()}
    tests = [parts[name] for name in _TEST_FOLDERS if name in parts]
    split_already = "train" in parts and (len(parts) == 1 or tests)
    train = _list_classes(parts["train"] if split_already else root)
    classes = tuple(train)
    if len(classes) < 2:
        raise ValueError(
            f"{root} must hold a folder of pictures for each of two or more classes, or CIFAR's "
            f"own files, or Parquet files; found {len(classes)} class folders."
        )
    if not (split_already and tests):
        if lone := [name for name, files in train.items() if len(files) < 2]:
            raise ValueError(f"The class {lone[0]!r} has one picture. Testing needs a second.")
        return ImageData(root.name, classes, *hold_out(_read(train, classes, size)))
    test = _list_classes(tests[0])
    if unknown := [name for name in test if name not in train]:
        raise ValueError(
            f"{tests[0]} has the class {unknown[0]!r}, and {parts['train']} does not. "
            "Name the class folders alike."
        )
    if not test:
        raise ValueError(f"{tests[0]} has no class folders. Sort its pictures into some.")
    return ImageData(root.name, classes, _read(train, classes, size), _read(test, classes, size))


def _list_classes(root: Path) -> dict[str, list[Path]]:
    classes, skipped = {}, []
    for path in visible(root, "*"):
        if not path.is_dir():
            skipped += [path] if path.suffix.lower() in SUFFIXES else []  # a picture of no class
            continue
        classes[path.name], others = pictures_and_others(path)
        skipped += others
        if not classes[path.name]:
            raise ValueError(
                f"{path} holds no picture ({', '.join(sorted(SUFFIXES))}). Each folder in {root} "
                "is taken as a class: fill it or remove it."
            )
    if skipped and classes:
        warnings.warn(
            f"Left out {len(skipped):,} files that are not pictures of a class, such as "
            f"{skipped[0]}.",
            stacklevel=2,
        )
    return classes


def _read(files: dict[str, list[Path]], classes: Sequence[str], size: int) -> Split:
    pictures, labels = [], []
    for name, paths in files.items():
        pictures += [(path, str(path)) for path in paths]
        labels += [classes.index(name)] * len(paths)
    return Split(read_pictures(pictures, (size, size)), torch.tensor(labels))
