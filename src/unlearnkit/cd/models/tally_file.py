"""A tally as a file of whole numbers. Neither saving nor loading it needs torch."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from unlearnkit._core import envelope
from unlearnkit.cd.models.bank import Bank
from unlearnkit.cd.models.tally import BINS, Tally

FORMAT = "unlearnkit-diagnosis"
_SPARSE = ("data", "indices", "indptr")  # of a matrix, in compressed rows


def as_bytes(model: Tally) -> bytes:
    """The content of its file."""
    arrays: dict[str, Any] = {"q_matrix": model.bank.q_matrix, "checksums": model.checksums}
    for name in ("counts", "histograms"):
        matrix = getattr(model, name).sorted_indices()  # one spelling, however it was arrived at
        matrix.eliminate_zeros()
        arrays |= {f"{name}.{part}": getattr(matrix, part).astype(np.int32) for part in _SPARSE}
    card = {name: getattr(model, name) for name in ("students", "items", "skills", "listed")}
    if model.uneven:
        card["uneven"] = True
    return envelope.pack(FORMAT, arrays, {"card": json.dumps({"architecture": "tally", **card})})


def load(path: Path) -> Tally:
    """Read a file that is known to hold a tally."""
    return envelope.read(path, FORMAT, build, numpy=True)


def build(tensors: dict[str, Any], notes: dict[str, str]) -> Tally:
    """The tally of a file's parts."""
    card, arrays = json.loads(notes["card"]), {n: np.asarray(t) for n, t in tensors.items()}
    students, items, skills = (tuple(card[name]) for name in ("students", "items", "skills"))

    def matrix(name: str, *shape: int) -> Any:
        found = sparse.csr_array(tuple(arrays[f"{name}.{part}"] for part in _SPARSE), shape)
        found.check_format()
        return found

    bank = Bank(items, skills, arrays["q_matrix"].reshape(len(items), len(skills)))
    counts = matrix("counts", len(students), 2 + 2 * len(skills))
    sums = counts, matrix("histograms", len(items), 2 * BINS), arrays["checksums"]
    return Tally(students, bank, *sums, card["listed"], card.get("uneven", False))
