"""Labelled examples, as tensors or in whatever types a user's own training takes."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.utils import _safe_indexing
from torch import Tensor

from unlearnkit._core.checks import Range, Seed, validated
from unlearnkit._core.checksums import Fingerprints, checksum

SHARE = Range(0, 1, strict=True)
Part = Annotated[float, SHARE]


class Examples(NamedTuple):
    """Inputs with their labels. Wherever one is asked for, any pair ``(x, y)`` will do.

    Both are tensors, with classes numbered from 0. With ``train=``, they stay as you gave them.
    """

    x: Any
    """One input in each row, of any shape."""
    y: Any
    """Each input's class."""

    @property
    def labels(self) -> Any:
        """Each row's label, in a NumPy array. That of a one-hot row is the place of its 1."""
        y = plain(self.y)
        return y.argmax(axis=1) if y.size > len(y) else y.ravel()

    @property
    def classes(self) -> list[Any]:
        """Each label that occurs, in order."""
        return sorted(set(self.labels.tolist()))

    def inputs(self, rows: Tensor) -> Any:
        """These rows' inputs, for one step of training. A random augmentation is drawn anew."""
        return self.x[rows]

    def take(self, rows: Any) -> "Examples":
        """A copy of these rows."""
        places = np.arange(len(self.y))[rows if isinstance(rows, slice) else plain(rows)]
        x, y = (_safe_indexing(part, places) for part in self)
        if not isinstance(self, Augmented):
            return Examples(x, y)
        return Augmented.of(x, y, [self.draws[place] for place in places])

    def joined(self, other: "Examples") -> "Examples":
        """These examples, and then the other's."""
        x, y = map(_joined, self, other)
        if not isinstance(self, Augmented):
            return Examples(x, y)
        theirs = other.draws if isinstance(other, Augmented) else [row.clone for row in other.x]
        return Augmented.of(x, y, self.draws + theirs)

    def hashes(self) -> "pd.Series[int]":
        """A number for each row, which only a row with the same input and label shares."""
        x = self.x
        if sparse.issparse(x):
            x = [checksum(row.toarray()) for row in sparse.csr_matrix(x)]
        if isinstance(x, Tensor) or getattr(x, "ndim", 1) != 2:  # no table: a row is one cell
            x = np.fromiter(x, object)
        table = pd.DataFrame(x).assign(_label=self.labels).apply(_hashable)
        return pd.util.hash_pandas_object(table, index=False)


class Augmented(Examples):
    """Examples whose inputs are random. ``x`` is one draw, and ``draws`` make more of each row."""

    draws: list[Callable[[], Tensor]]

    @classmethod
    def of(cls, x: Tensor, y: Any, draws: Any) -> Examples:
        """Plain examples, if there are no ``draws``."""
        if draws is None:
            return Examples(x, y)
        made = cls(x, y)
        made.draws = draws
        return made

    def inputs(self, rows: Tensor) -> Tensor:
        return torch.stack([self.draws[row]().to(self.x) for row in rows.tolist()])


def plain(values: Any, kind: type | None = None) -> Any:
    """A NumPy array, also from a tensor on another device. A plain list gets this ``kind``."""
    kind = None if hasattr(values, "shape") else kind
    return np.asarray(values.cpu() if isinstance(values, Tensor) else values, kind)


def _hashable(column: Any) -> Any:
    """Pandas hashes numbers and texts, but no cell that holds a list or an array."""
    if column.dtype != object:
        return column
    return column.map(lambda cell: cell if np.isscalar(cell) else Fingerprints()(cell))


def _joined(one: Any, other: Any) -> Any:
    if isinstance(one, Tensor):
        return torch.cat([one, torch.as_tensor(other)])
    if isinstance(one, pd.Series):
        return pd.concat([one, pd.Series(other)])
    if isinstance(one, pd.DataFrame):  # a column whose categories differ would turn into text
        kinds = dict.fromkeys(one.select_dtypes("category"), "category")
        both = pd.concat([one, pd.DataFrame(other)])
        return both.astype(kinds) if kinds else both
    if sparse.issparse(one):
        return sparse.vstack([one, other], "csr")
    return [*one, *other] if isinstance(one, list | tuple) else np.concatenate([one, other])


@validated
def some_rows(rows: Tensor, share: float, seed: Seed) -> Tensor:
    """That share of the rows, at random, and at least one."""
    order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(seed))
    return rows[order[: max(1, round(share * len(rows)))]].sort().values


def twins_in(some: Examples, others: Examples) -> tuple[int, float]:
    """How many of some rows are among the others too, and how many would be by chance.

    In a table with few columns, many rows have a twin. The others show how usual that is.
    """
    hashes, count = others.joined(some).hashes(), len(others.y)
    theirs, ours = hashes.head(count), hashes.tail(-count)
    return ours.isin(theirs).sum(), theirs.duplicated(keep=False).mean() * len(ours)
