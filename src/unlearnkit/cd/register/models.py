"""A folder's model, of either kind. torch takes seconds to import, so only a network imports it."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unlearnkit import cd
from unlearnkit.cd.exam import Exam
from unlearnkit.cd.models import tally
from unlearnkit.cd.models.tally import Tally, train_tally


def trained(data: Exam, settings: dict[str, Any]) -> Any:
    """A new model of the folder's kind."""
    if settings["architecture"] == "tally":
        return train_tally(data)
    # A network depends on the order of the answers, which must not depend on the export's.
    data = data.select(np.lexsort((data.item_index, data.student_index)))
    training = cd.Settings(**settings["training"])
    return cd.train(data, settings["architecture"], settings["seed"], settings=training)


def settings_of(model: Any, training: Any, seed: int) -> dict[str, Any]:
    """What trains this model again. A network that does not say needs ``training`` and ``seed``."""
    if isinstance(model, Tally):
        return {"architecture": "tally"}
    from unlearnkit.cd.methods import origin_of
    from unlearnkit.cd.models.storage import architecture_of

    if not isinstance(model, cd.DiagnosisModel):
        raise ValueError("This model is sharded. Use cd.forget on it, which is exact.")
    origin = origin_of(model, training, seed)
    given = json.loads(json.dumps(origin.settings.given()))
    return {"architecture": architecture_of(model)[0], "seed": origin.seed, "training": given}


def load(path: Path, settings: dict[str, Any]) -> Any:
    """The model in a file."""
    return tally.load(path) if settings["architecture"] == "tally" else cd.load_model(path)


def as_bytes(model: Any) -> bytes:
    """The content of a model's file."""
    if isinstance(model, Tally):
        return tally.as_bytes(model)
    from unlearnkit.cd.models import storage

    return storage.as_bytes(model)


def same(one: Any, other: Any) -> bool:
    """Whether two models' files agree, apart from the notes that older files lack."""

    def plain(model: Any) -> bytes:
        if isinstance(model, Tally):
            return as_bytes(replace(model, uneven=False))
        clone = model.without([])
        clone.origin = None
        return as_bytes(clone)

    return plain(one) == plain(other)
