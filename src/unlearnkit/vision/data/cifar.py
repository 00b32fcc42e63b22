"""Read the official CIFAR files: either data set, binary or Python version, packed or unpacked."""

import io
import pickle
import tarfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import torch

from unlearnkit._core.text import decode
from unlearnkit.vision.data.images import ImageData, Split

MEMBER_LIMIT = 200_000_000  # bytes in one file; the largest real one has 155 million
IMAGE = 3 * 32 * 32

_BATCHES = [f"data_batch_{number}" for number in range(1, 6)]
# Each version's files: the class names, the training images, and last the test images. A label is
# the last of so many bytes before its image, or else is listed under this key.
LAYOUTS: dict[tuple[str, ...], int | str] = {
    ("batches.meta.txt", *(f"{name}.bin" for name in _BATCHES), "test_batch.bin"): 1,
    ("fine_label_names.txt", "train.bin", "test.bin"): 2,  # the coarse label comes first
    ("batches.meta", *_BATCHES, "test_batch"): "label",
    ("meta", "train", "test"): "fine_label",
}
_FILES = {file for layout in LAYOUTS for file in layout}


def is_cifar_folder(folder: Path) -> bool:
    """Whether this is an unpacked archive, or a part of one."""
    return any((folder / file).is_file() for file in _FILES)


def read_cifar(path: Path) -> ImageData:
    """Read an archive, or the folder that it unpacks to. No path from an archive is written to."""
    try:
        files = _from_folder(path) if path.is_dir() else _from_archive(path)
        layout = max(LAYOUTS, key=lambda each: len({each[0], each[-1]} & files.keys()))
        if missing := [name for name in layout if name not in files]:
            raise ValueError(f"it has no {missing[0]}")
        meta, *batches = layout
        *parts, test = (_read_batch(name, files[name], LAYOUTS[layout]) for name in batches)
        train = Split(torch.cat([p.pixels for p in parts]), torch.cat([p.labels for p in parts]))
        return ImageData(path.name, _read_names(meta, files[meta], LAYOUTS[layout]), train, test)
    except (ValueError, OSError, EOFError, tarfile.TarError, zlib.error) as error:
        raise ValueError(
            f"Cannot read {path} as CIFAR: {str(error).splitlines()[0].rstrip('.:')}. "
            "Get it again from https://www.cs.toronto.edu/~kriz/cifar.html."
        ) from None


def _check_size(name: str, size: int) -> None:
    if size > MEMBER_LIMIT:
        raise ValueError(f"{name} has {size:,} bytes, more than any of CIFAR's files")


def _from_folder(folder: Path) -> dict[str, bytes]:
    paths = [folder / name for name in _FILES if (folder / name).is_file()]
    for path in paths:
        _check_size(path.name, path.stat().st_size)
    return {path.name: path.read_bytes() for path in paths}


def _from_archive(path: Path) -> dict[str, bytes]:
    files = {}
    with tarfile.open(path) as archive:
        for member in archive:
            name = PurePosixPath(member.name).name
            if member.isfile() and name in _FILES and (file := archive.extractfile(member)):
                _check_size(name, member.size)
                files[name] = file.read()
    return files


def _read_names(name: str, content: bytes, where: str | int) -> tuple[str, ...]:
    if isinstance(where, int):
        names = decode(name, content).read().split()
    else:
        (names,) = _entry(name, content, f"{where}_names")
    if len(names) not in (10, 100):
        raise ValueError(f"{name} names {len(names)} classes, and not 10 or 100")
    return tuple(map(_text, names))


def _read_batch(name: str, content: bytes, where: str | int) -> Split:
    if isinstance(where, int):
        if len(content) % (where + IMAGE):
            raise ValueError(f"{name} ends in the middle of an image")
        records = np.frombuffer(content, np.uint8).reshape(-1, where + IMAGE)
        labels, pixels = records[:, where - 1].tolist(), records[:, where:]
    else:
        labels, array = _entry(name, content, f"{where}s", "data")
        raw = getattr(array, "content", None)
        whole = all(type(label) is int and 0 <= label < 100 for label in labels)
        if not (whole and isinstance(raw, bytes | bytearray) and len(raw) == len(labels) * IMAGE):
            raise ValueError(f"{name} does not hold a label and {IMAGE:,} bytes for each image")
        pixels = np.frombuffer(raw, np.uint8)
    return Split(torch.tensor(pixels).view(-1, 3, 32, 32), torch.tensor(labels, dtype=torch.int64))


def _entry(name: str, content: bytes, listed: str, *others: str) -> list[Any]:
    """Some entries of a pickled dictionary, the first of which is a list."""
    try:
        loaded = _DataOnly(io.BytesIO(content), encoding="bytes").load()
        entries = {_text(key): value for key, value in loaded.items()}
        return [list(entries[listed]), *(entries[key] for key in others)]
    except Exception as error:  # pickle documents no limit to what a damaged file may raise
        raise ValueError(f"{name} is damaged or foreign ({error!r})") from None


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


class _Array:
    """Stands in for NumPy's arrays and types while unpickling, and only keeps an array's bytes."""

    def __init__(self, content: Any = None, *_: Any) -> None:
        self.content = content

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        by_columns = state[-2] is True  # an array's state ends in its order and its bytes
        self.content = None if by_columns else state[-1]


class _DataOnly(pickle.Unpickler):
    """An unpickler that imports nothing, so that a file can call nothing but these stand-ins."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes in protocol 2
            return lambda text, _: text.encode("latin-1")
        if module.partition(".")[0] == "numpy" and name in (
            "_reconstruct",
            "_frombuffer",
            "ndarray",
            "dtype",
        ):
            return _Array
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which was refused")
