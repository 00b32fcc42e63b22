"""The named data sets: how a copy is recognised, found or downloaded, and a path's reader."""

import os
import warnings
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

from unlearnkit._core import envelope
from unlearnkit._core.checks import DataUnavailableError, Range, check_choice, require_extra
from unlearnkit._core.checksums import checksum
from unlearnkit._core.sources import TIMEOUT, Verify, cache_folder, fetch, find, first_that_works
from unlearnkit.vision.data.cifar import is_cifar_folder, read_cifar
from unlearnkit.vision.data.folders import read_class_folders
from unlearnkit.vision.data.images import ImageData, Split, hold_out
from unlearnkit.vision.data.parquet import parquet_files, read_parquet

HOME = "https://www.cs.toronto.edu/~kriz"
HUB = "https://huggingface.co/datasets/uoft-cs"
SIZE = Range(4, 1024, whole=True)


class Cifar(NamedTuple):
    """A real data set."""

    title: str
    shape: tuple[int, int, int]
    """The numbers of classes, training images and test images."""
    fingerprint: str
    archive: str
    md5: str
    """Of the archive, as its author lists it."""
    mirror: str
    local_names: tuple[str, ...]

    def download(self, target: Path, verify: Verify) -> list[str]:
        """Make ``target`` a folder that passes ``verify``. If that fails, return the reasons."""

        def mirror(folder: Path) -> None:
            for name in ("train-00000-of-00001.parquet", "test-00000-of-00001.parquet"):
                fetch(f"{self.mirror}/{name}", folder / name, TIMEOUT)

        def official(folder: Path) -> None:  # the binary version, which holds no pickle
            fetch(self.archive, folder / Path(self.archive).name, TIMEOUT, f"md5:{self.md5}")

        # CIFAR's home is often very slow, and never silent for long enough to be given up.
        return first_that_works({self.mirror: mirror, self.archive: official}, target, verify)


PUBLISHED = {
    "cifar10": Cifar(
        "CIFAR-10",
        (10, 50_000, 10_000),
        "42d1556edecf59bad166db594cc09f6a075300c6ba54a599d329696b8d28e58e",
        f"{HOME}/cifar-10-binary.tar.gz",
        "c32a1d4ab5d03f1284b67883e8d87530",
        f"{HUB}/cifar10/resolve/main/plain_text",
        (
            "cifar10",
            "cifar-10-batches-bin",
            "cifar-10-batches-py",
            "cifar-10-binary.tar.gz",
            "cifar-10-python.tar.gz",
        ),
    ),
    "cifar100": Cifar(
        "CIFAR-100",
        (100, 50_000, 10_000),
        "20423614ef1cc963971687fffd8a94454cec8517017d2746a260959bd30d191d",
        f"{HOME}/cifar-100-binary.tar.gz",
        "03b5dce01913d631647c71ecec9e9cb8",
        f"{HUB}/cifar100/resolve/main/cifar100",
        (
            "cifar100",
            "cifar-100-binary",
            "cifar-100-python",
            "cifar-100-binary.tar.gz",
            "cifar-100-python.tar.gz",
        ),
    ),
}


DATASETS = ("auto", *PUBLISHED, "digits")


def fingerprint(data: ImageData) -> str:
    """A SHA-256 digest of each split's pixels and labels, whatever the order of the images."""
    parts = []
    for split in (data.train, data.test):
        rows = zip(split.pixels.numpy(), split.labels.tolist(), strict=True)
        parts += sorted(bytes.fromhex(checksum(row)) + b"%d," % label for row, label in rows)
        parts.append(b";")
    return checksum(*parts)


def is_published(data: ImageData, name: str) -> bool:
    """Whether this is all of the data set of that name."""
    known = PUBLISHED[name]
    shape = len(data.classes), len(data.train), len(data.test)
    return shape == known.shape and fingerprint(data) == known.fingerprint


class EmbeddedDataWarning(UserWarning):
    """``load("auto")`` found no CIFAR-10, and fell back on the digits."""


def load(
    source: str | Path = "auto", *, folder: str | Path | None = None, size: int = 32
) -> ImageData:
    """Load images by a data set's name, or from a path.

    A named data set is looked for in ``folder``, then in the cache, and is then downloaded unless
    ``UNLEARNKIT_OFFLINE=1``. Wherever it comes from, it is verified.

    Args:
        source: ``"cifar10"``, ``"cifar100"``, ``"digits"`` or ``"auto"``, in any case. ``"auto"``
            is CIFAR-10 if that can be had, and else the digits, with a warning. Anything else is a
            path: to a folder of class folders or of Parquet files, or to CIFAR's own files.
        folder: Where a named data set is looked for first. By default it is ``UNLEARNKIT_DATA``.
        size: Pictures from a path's class folders or Parquet files are scaled and cut to a square
            of this side.

    Raises:
        DataUnavailableError: A real data set was named, and cannot be had.
        ValueError: A file is damaged, or a named data set's copy is not the published data.
    """
    SIZE.check("size", size)
    name = source.lower() if isinstance(source, str) else None
    if name == "digits":
        return _digits()
    if name not in DATASETS:
        return _read(check_path(source), size)
    wanted, folder = name.replace("auto", "cifar10"), folder or os.environ.get("UNLEARNKIT_DATA")
    known, read = PUBLISHED[wanted], partial(_read_verified, name=wanted)
    advice = (
        f"Get {known.archive}, put it in a folder DIR as it is, and set UNLEARNKIT_DATA=DIR. "
        'The data set "digits" needs no files.'
    )
    try:
        return find(known.title, folder, known.local_names, read, known.download, advice)
    except DataUnavailableError as error:
        if name != "auto":
            raise
        warnings.warn(f"Using the digits. {error}", EmbeddedDataWarning, stacklevel=2)
        return _digits()


def check_path(source: object) -> Path:
    """The path that ``source`` spells. If nothing is there, it may be a misspelt name."""
    if isinstance(source, str | Path) and source and Path(source).expanduser().exists():
        return Path(source).expanduser().resolve()
    try:
        check_choice("data set", str(source) if isinstance(source, Path) else source, DATASETS)
    except ValueError as error:
        raise ValueError(f"{error} Or give a path that exists.") from None
    raise ValueError(f"There is no path {source}. For the data set of that name, pass a str.")


def _digits() -> ImageData:
    require_extra("vision", "sklearn")
    from sklearn.datasets import load_digits

    digits = load_digits()
    pixels = (torch.from_numpy(digits.images[:, None]) * 255 / 16).round().byte()
    everything = Split(pixels, torch.from_numpy(digits.target).long())
    return ImageData("digits", tuple("0123456789"), *hold_out(everything))


def _read(path: Path, size: int) -> ImageData:
    if path.suffix == ".parquet":
        raise ValueError(f"{path} is one split. Give the folder that holds both.")
    if path.is_file() or is_cifar_folder(path):
        return read_cifar(path)
    for known in PUBLISHED.values():
        for name in known.local_names[1:]:  # the official ones
            if (path / name).exists():
                return read_cifar(path / name)
    if parquet_files(path, "train"):
        return read_parquet(path, size)
    return read_class_folders(path, size)


def _read_verified(path: Path, name: str) -> ImageData:
    """Decoding takes seconds, so the pixels are kept for as long as no file of ``path`` changes."""
    files = [each.stat() for each in sorted([path, *path.rglob("*")]) if each.is_file()]
    stamp = repr(
        [(each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in files]
    )
    kept, kind = cache_folder() / "decoded" / f"{name}.safetensors", "unlearnkit-images"
    with suppress(OSError, ValueError):
        tensors, notes = envelope.read(kept, kind, lambda *both: both)
        if notes["files"] == stamp:
            train = Split(tensors["train/pixels"], tensors["train/labels"])
            test = Split(tensors["test/pixels"], tensors["test/labels"])
            return ImageData(name, tuple(notes["classes"].split("\n")), train, test)
    data = _read(path, 32)
    if not is_published(data, name):
        raise ValueError(
            f"{path} holds {len(data.train):,} training and {len(data.test):,} test images in "
            f"{len(data.classes)} classes, and is not the published {PUBLISHED[name].title}. "
            "Replace it, or pass its path to read it as it is."
        )
    tensors = {
        "train/pixels": data.train.pixels,
        "train/labels": data.train.labels,
        "test/pixels": data.test.pixels,
        "test/labels": data.test.labels,
    }
    with suppress(OSError, ValueError):  # the cache may be full, or not ours to write
        envelope.write(kept, kind, tensors, {"files": stamp, "classes": "\n".join(data.classes)})
    return replace(data, name=name)
