"""A diagnosis model in one safetensors file, which holds no code."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from unlearnkit._core import envelope
from unlearnkit._core.files import write_atomically
from unlearnkit.cd.exam import Exam
from unlearnkit.cd.models import tally
from unlearnkit.cd.models.diagnosis import DiagnosisModel, Dropout, Origin
from unlearnkit.cd.models.sisa import ShardedModel
from unlearnkit.cd.models.tally import FORMAT, Tally
from unlearnkit.cd.models.training import ARCHITECTURES, Settings


def save_model(model: DiagnosisModel | ShardedModel | Tally, path: str | Path) -> None:
    """Write a model to a safetensors file, atomically.

    The file holds the students' ids and rows, so it is personal data. It has no history: a student
    whom the model lacks is nowhere in it.
    """
    write_atomically(Path(path), as_bytes(model))


def as_bytes(model: DiagnosisModel | ShardedModel | Tally) -> bytes:
    """The content of a model's file."""
    tensors: dict[str, Tensor] = {}
    if isinstance(model, ShardedModel):
        card: dict[str, Any] = {
            "shards": model.shards,
            "architecture": model.architecture,
            "seed": model.seed,
            "settings": model.settings.given(),
            "models": {k: _describe(each, f"{k}/", tensors) for k, each in model.models.items()},
        }
        if model.checksums:
            card["checksums"] = model.checksums
    elif isinstance(model, Tally):
        return tally.as_bytes(model)
    else:
        card = _describe(model, "", tensors)
        if model.origin:
            card["origin"] = _describe_origin(model, model.origin)
    text = json.dumps(card, default=lambda number: number.item())
    return envelope.pack(FORMAT, tensors, {"card": text})


def load_model(path: str | Path) -> Any:
    """Read a file of :func:`save_model`, as the kind of model that it was."""

    def build(tensors: dict[str, Tensor], notes: dict[str, str]) -> Any:
        card = json.loads(notes["card"])
        if card["architecture"] == "tally":
            return tally.build(tensors, notes)
        if "shards" not in card:
            return _build(card, "", tensors)
        models = {int(k): _build(each, f"{k}/", tensors) for k, each in card["models"].items()}
        settings = Settings(**card["settings"])
        fields = card["shards"], card["architecture"], card["seed"], settings
        return ShardedModel(models, *fields, card.get("checksums", {}))

    return envelope.read(path, FORMAT, build)


def architecture_of(model: DiagnosisModel) -> tuple[str, dict[str, Any]]:
    """The name of a model's architecture, and its sizes as :class:`Settings` takes them."""
    for name, kind in ARCHITECTURES.items():
        if type(model) is kind:
            dropouts = [m.cut / 256 for m in model.modules() if isinstance(m, Dropout)]
            sizes = _sizes(model.state_dict()) | {"dropout": max(dropouts, default=0.0)}
            return name, {size: sizes[size] for size in Settings().shape(name)}
    raise TypeError(
        f"A file holds no code, so it can hold only one of our architectures, and not a "
        f"{type(model).__name__}. Save that model's state_dict() yourself."
    )


def _sizes(state: dict[str, Tensor]) -> dict[str, Any]:
    layers = {int(n.split(".")[1]): len(t) for n, t in state.items() if n.startswith("network.")}
    hidden = tuple(layers[number] for number in sorted(layers)[:-1])
    return {"dimension": state["student.weight"].shape[1], "hidden": hidden}


def _describe(model: DiagnosisModel, prefix: str, tensors: dict[str, Tensor]) -> dict[str, Any]:
    """Add a model's weights to ``tensors``, and return the rest of it."""
    architecture, sizes = architecture_of(model)
    for name, value in model.state_dict().items():
        if not value.isfinite().all():
            raise ValueError(f"The model's {name} is NaN or infinite, so it was not saved.")
        tensors[prefix + name] = value.bool() if name == "q_matrix" else value
    ids = {"students": model.students, "items": model.items, "skills": model.skills}
    return {"architecture": architecture, "dropout": sizes.get("dropout"), **ids}


def _describe_origin(model: DiagnosisModel, origin: Origin) -> dict[str, Any]:
    settings = origin.settings.given()
    if callable(origin.architecture):  # which may have set the sizes itself
        settings |= architecture_of(model)[1]
    answers = [origin.answers.get(one) for one in model.students]
    facts = {"seed": origin.seed, "listed": origin.listed, "uneven": origin.uneven}
    return facts | {"settings": settings, "answers": answers}


def _build(card: dict[str, Any], prefix: str, tensors: dict[str, Tensor]) -> DiagnosisModel:
    state = {n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)}
    students, items, skills = (tuple(map(str, card[n])) for n in ("students", "items", "skills"))
    none = np.zeros(0, np.int64)
    roster = Exam("", students, items, skills, state["q_matrix"].numpy(), none, none, np.zeros(0))
    sizes = _sizes(state) | {"dropout": card["dropout"]}  # from the tensors, whose size is known
    shape = {name: sizes[name] for name in Settings().shape(card["architecture"])}
    model: DiagnosisModel = ARCHITECTURES[card["architecture"]](roster, **shape)
    model.to(state["student.weight"].dtype).load_state_dict(state)
    if origin := card.get("origin"):
        pairs = zip(students, origin["answers"], strict=True)
        origin["answers"] = {student: count for student, count in pairs if count is not None}
        origin["settings"] = Settings(**origin["settings"])
        model.origin = Origin(card["architecture"], **origin)
    return model.eval()
