"""Read a labelled image data set from Parquet files, as Hugging Face lays them out."""

import io
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from unlearnkit._core.checks import require_extra
from unlearnkit.vision.data.images import ImageData, Split
from unlearnkit.vision.photos import read_pictures

_IMAGE_COLUMNS = ("img", "image")
_LABEL_COLUMNS = ("fine_label", "label", "labels")


def parquet_files(folder: Path, split: str) -> list[Path]:
    """The shards of one split, in ``folder`` or, as in a clone from the hub, one level down."""
    return sorted(folder.glob(f"{split}*.parquet")) or sorted(folder.glob(f"*/{split}*.parquet"))


def read_parquet(folder: Path, size: int) -> ImageData:
    """Read ``train*.parquet``, and ``test*.parquet`` or else ``validation*.parquet``."""
    require_extra("vision", "pyarrow")
    tests = parquet_files(folder, "test") or parquet_files(folder, "valid")
    if not tests:
        raise ValueError(f"{folder} has no test*.parquet. Download the test split too.")
    classes, train = _read_split(parquet_files(folder, "train"), size)
    test_classes, test = _read_split(tests, size)
    if test_classes != classes:
        raise ValueError(f"The two splits in {folder} name different classes. Get both again.")
    return ImageData(folder.name, classes, train, test)


def _read_split(files: list[Path], size: int) -> tuple[tuple[str, ...], Split]:
    if len({file.parent for file in files}) > 1:
        raise ValueError(
            f"Several folders hold Parquet files. Name one, such as {files[0].parent}."
        )
    shards = re.search(r"-of-(\d+)", files[0].name)
    if shards and int(shards[1]) != len(files):
        raise ValueError(
            f"{files[0]} is one of {int(shards[1])} shards, but there are {len(files)}. "
            "Download the split again."
        )
    pictures, labels = [], []
    for file in files:
        classes, rows = _read_file(file)
        for row, (picture, label) in enumerate(rows, start=1):
            where = f"in row {row} of {file}"
            if not (isinstance(picture, dict) and picture.get("bytes") and type(label) is int):
                raise ValueError(f"A picture's bytes or its label are missing {where}. Mend it.")
            pictures.append((io.BytesIO(picture["bytes"]), where))
            labels.append(label)
    return classes, Split(
        read_pictures(pictures, (size, size)), torch.tensor(labels, dtype=torch.int64)
    )


def _read_file(file: Path) -> tuple[tuple[str, ...], Iterable[Any]]:
    """The class names, and each row's picture and label."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.read_table(file)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{file} is not whole Parquet ({error}). Download it again.") from None
    try:
        image = next(name for name in _IMAGE_COLUMNS if name in table.column_names)
        label = next(name for name in _LABEL_COLUMNS if name in table.column_names)
        features = json.loads(table.schema.metadata[b"huggingface"])["info"]["features"]
        names = features[label]["names"]
    except (StopIteration, KeyError, TypeError, ValueError):
        raise ValueError(
            f"{file} must have a column {' or '.join(_IMAGE_COLUMNS)}, and one of "
            f"{', '.join(_LABEL_COLUMNS)} with the class names in Hugging Face's metadata; it has "
            f"{', '.join(table.column_names)}. Save it with the datasets library, or as folders."
        ) from None
    if len(names) == 100 and names[25:28] == ["couch", "cra", "crocodile"]:
        names[26] = "crab"  # Hugging Face's CIFAR-100 misspells it
    return tuple(map(str, names)), zip(
        table[image].to_pylist(), table[label].to_pylist(), strict=True
    )
