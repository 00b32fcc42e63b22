"""Read examples, and a choice of their rows, in whatever form they come."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial, reduce
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.utils.validation import _num_samples
from torch import Tensor, nn
from torch.utils import data as loading
from torch.utils._pytree import tree_leaves

from unlearnkit._core.progress import progress
from unlearnkit.instances.examples import SHARE, Augmented, Examples, plain, some_rows
from unlearnkit.instances.networks import as_numbers, suited
from unlearnkit.instances.scores import classifier
from unlearnkit.methods.copying import seeded

LABEL_KEYS = ("label", "labels", "target", "targets", "y")


def as_examples(data: Any) -> Examples:
    """One set, as :func:`as_sets` reads it."""
    return as_sets({"data": data})[0][0]


@torch.inference_mode(False)
def as_sets(
    given: Mapping[str, Any], model: nn.Module | None = None
) -> tuple[list[Examples], list[str] | None]:
    """A checked copy of each named set, and the word for each class if the labels are words.

    A word has one number in all the sets: that of the model's output for it, or else its place in
    the alphabet. With a model, the sets come in its type and on its device.
    """
    sets, classes = {name: _read(data, name) for name, data in given.items()}, None
    if not all(isinstance(y, Tensor) for _, y in sets.values()):
        _check_alike(sets)
        both = reduce(Examples.joined, (Examples(each.x, each.labels) for each in sets.values()))
        classes = both.classes if model is None else classifier(model, both, both.classes).classes_
        for name, each in sets.items():
            y = torch.tensor(pd.Index(classes).get_indexer(each.labels)).to(each.x.device)
            sets[name] = Augmented.of(each.x, y, getattr(each, "draws", None))
    if model is not None:
        sets = {name: suited(model, each, name) for name, each in sets.items()}
    return list(sets.values()), classes


def as_given(given: Mapping[str, Any]) -> list[Examples]:
    """Each named set in the user's own types, for their own training and models."""
    sets = {}
    for name, data in given.items():
        is_pair = isinstance(data, tuple | list) and len(data) == 2  # a data set gives tensors
        sets[name] = _labelled(name, *(data if is_pair else _read(data, name)))
    _check_alike(sets)
    return list(sets.values())


def _check_alike(sets: Mapping[str, Examples]) -> None:
    forms, are_words = set(), set()
    for x, y in sets.values():
        forms.add((type(x), tuple(getattr(x, "columns", ())), getattr(x, "shape", ())[1:]))
        are_words |= {isinstance(label, str) for label in pd.unique(plain(y, object).ravel())}
    if len(forms) > 1 or len(are_words) > 1:
        raise ValueError(
            f"The rows of {', '.join(sets)} differ in their inputs' type or columns, in the order "
            "of those, or in their kind of labels. Give them all alike."
        )


def _labelled(name: str, x: Any, y: Any) -> Examples:
    """The examples as they are, if there are some and each has one label."""
    count, cells = _num_samples(x), plain(y, object)
    if not count:
        raise ValueError(f"{name} is empty. Give at least one example.")
    missing = np.argwhere(pd.isna(cells))
    if missing.size:
        raise ValueError(
            f"Row {missing[0, 0]} of {name} has no label. Fill it in, or leave it out."
        )
    if cells.ndim == 2 and np.isin(cells, (0, 1)).all() and (cells.sum(axis=1) == 1).all():
        cells = cells[:, 0]  # a one-hot row is one label
    if cells.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"{name} has {count:,} inputs, and labels of the shape {cells.shape}. Give as many "
            "labels, each naming one class."
        )
    return Examples(x, y)


def _read(data: Any, name: str) -> Examples:
    """The examples as tensors. Labels that are words stay so."""
    draws = data.draws if isinstance(data, Augmented) else None
    if type(data) is loading.TensorDataset:  # a subclass may change its items
        data = data.tensors
    if not isinstance(data, tuple | list | Mapping | pd.DataFrame):
        data, draws = _drawn(data, name)
    x, y = _pair(data, name)
    labels = _labelled(name, x, y).labels.tolist()
    if x.ndim < 2 or not x.numel():
        raise ValueError(f"{name} needs a row of inputs for each example; got {tuple(x.shape)}.")
    finite = x.flatten(1).isfinite().all(dim=1)
    if not finite.all():
        row = int(finite.int().argmin())
        raise ValueError(f"Row {row} of {name} holds NaN or infinity. Fill it in, or leave it out.")
    if not isinstance(labels[0], str):
        numbers = as_numbers(f"The labels of {name}", labels, "Or else give a word for each.")
        if (numbers != numbers.long().abs()).any():
            raise ValueError(f"The labels of {name} must be whole numbers. Number them from 0.")
        y = numbers.long().to(x.device)
    return Augmented.of(x, y, draws)


def _drawn(source: Any, name: str) -> tuple[Any, list[Any] | None]:
    """The items of a data set or a loader as one pair, and how to draw each input anew if random.

    A loader gives the rows of its sampler, each once and in the data set's order.
    """
    sampler: Any = None
    collate: Any = _columns
    if isinstance(source, loading.DataLoader):
        if source.collate_fn not in (loading.default_collate, loading.default_convert):
            collate = source.collate_fn
        sampler = getattr(source.batch_sampler, "sampler", source.batch_sampler)
        source = source.dataset
    if isinstance(source, loading.IterableDataset):
        source, sampler = list(source), None
    if isinstance(sampler, loading.RandomSampler | loading.WeightedRandomSampler | None):
        sampler = range(len(source))
    with seeded(0):
        rows = sorted({int(row) for row in tree_leaves(list(sampler))})
    if not rows:
        return ([], []), None
    items = []
    for row in progress(rows, "Reading"):
        with seeded(0):  # so that an item which is in two sets looks the same in both
            items.append(source[row])
    with seeded(1):
        x, labels = _pair(collate(items), name)
        again, _ = _pair(collate([source[row] for row in rows]), name)

    def draw(row: int) -> Tensor:
        return _pair(collate([source[row]]), name)[0][0]

    return (x, labels), None if x.equal(again) else [partial(draw, row) for row in rows]


def _columns(items: Sequence[Any]) -> Any:
    """From items that are dicts or tuples, one dict or tuple of lists."""
    if isinstance(items[0], Mapping):
        return {key: [item[key] for item in items] for key in items[0]}
    if isinstance(items[0], tuple | list):
        return tuple(map(list, zip(*items, strict=True)))
    return items[0]


def _pair(batch: Any, name: str) -> tuple[Tensor, Any]:
    """The inputs and the labels. What follows them, such as each row's id, is left."""
    if isinstance(batch, Mapping):
        labels = [key for key in batch if key in LABEL_KEYS]
        inputs = [key for key in batch if key not in labels and np.ndim(batch[key][0]) > 0]
        if len(labels) != 1 or len(inputs) != 1:
            raise ValueError(
                f"{name} has the keys {list(batch)}. Give one array of inputs, which is all that "
                f"the model gets, and a label under one of {LABEL_KEYS}."
            )
        batch = batch[inputs[0]], batch[labels[0]]
    if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
        raise TypeError(
            f"{name} must be a pair (inputs, labels), or a Dataset or DataLoader of such pairs; "
            f"got a {type(batch).__name__}."
        )
    remedy = "Encode text columns, as pd.get_dummies does."
    return as_numbers(f"The inputs of {name}", batch[0], remedy), batch[1]


def as_rows(forget: Any, data: Any, count: int, seed: int) -> Tensor:
    """The places of the rows that ``forget`` means: a random share, places, labels, or a mask."""
    if isinstance(forget, Integral | str):
        raise TypeError(
            f"forget={forget!r} is unclear. Give a share, as 0.1, or rows, as [{forget!r}]."
        )
    if isinstance(forget, Real):
        SHARE.check("forget, as a share,", forget)
        return some_rows(torch.arange(count), float(forget), seed)
    if isinstance(forget, set):
        forget = sorted(forget)
    rows = plain(forget) if isinstance(forget, Tensor) else _places(forget, data)
    if rows.dtype == bool and rows.shape == (count,):
        rows = np.flatnonzero(rows)
    if not rows.size:
        raise ValueError("The forget set is empty. Name at least one row.")
    if rows.ndim != 1 or rows.dtype.kind not in "iuf" or (rows % 1).any():
        raise ValueError(f"forget must list whole row numbers, or be a mask of {count:,} rows.")
    for row, times in Counter(rows).items():
        if not 0 <= row < count:
            raise ValueError(f"Row {row} is out of range. Rows run from 0 to {count - 1}.")
        if times > 1:
            raise ValueError(f"Row {row} is repeated. Name each row once.")
    return torch.from_numpy(rows.astype(np.int64))


def _places(forget: Any, data: Any) -> Any:
    """A pandas table has two ways to name a row: its place, and its label in the index."""
    parts = data if isinstance(data, tuple | list) else ()
    indexes = [each.index for each in parts if isinstance(each, pd.DataFrame | pd.Series)]
    values, is_index = np.asarray(forget), isinstance(forget, pd.Index)
    if values.dtype == bool:
        if not (indexes and isinstance(forget, pd.Series)) or forget.index.equals(indexes[0]):
            return values
        values, is_index = forget.index[values].to_numpy(), True
    if not indexes or values.ndim != 1:
        if is_index:
            raise ValueError("forget is an index, and data has none. Give data as pandas tables.")
        return values
    index = indexes[0]
    places, missing = index.get_indexer_non_unique(pd.Index(values))
    if is_index or values.dtype.kind in "OU":
        if len(missing) or len(places) > len(values):
            raise ValueError(
                "Each label in forget must stand once in the data's index. Check them, or give a "
                "mask of true and false."
            )
        return places
    if not len(missing) and set(places) != set(values):
        raise ValueError(
            "forget could list places from 0, or labels of the data's index, and those are other "
            "rows. Give labels as pd.Index(forget), or places as torch.tensor(forget)."
        )
    return values
