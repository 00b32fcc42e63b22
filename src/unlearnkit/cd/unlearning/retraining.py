"""Forget students exactly, by training a network again as it was trained, without them."""

from dataclasses import replace
from typing import Any

import numpy as np

from unlearnkit.cd.data.exam import Exam, Ids, as_ids, positions
from unlearnkit.cd.models.bank import remaining
from unlearnkit.cd.models.diagnosis import DiagnosisModel, Origin
from unlearnkit.cd.models.settings import ARCHITECTURES, Settings
from unlearnkit.cd.models.storage import architecture_of
from unlearnkit.cd.models.training import train


def retrain(
    model: DiagnosisModel,
    data: Exam,
    students: Ids,
    *,
    settings: Settings | None = None,
    seed: int = 0,
) -> Any:
    """:func:`forget` describes it. No weight of the old model is read."""
    origin = origin_of(model, settings, seed)
    rest = retained(model, data, as_ids(students))
    new = train(rest, origin.architecture, origin.seed, settings=origin.settings)
    return new.to(model.q_matrix.device, model.q_matrix.dtype)


def origin_of(model: DiagnosisModel, settings: Settings | None, seed: int) -> Origin:
    """How to train the model again: as it says itself, or else with these settings and seed."""
    if settings is None and model.origin:
        return model.origin
    if settings is None:
        raise ValueError(
            "This model does not say how it was trained: it is from an older file, or was edited "
            "by a method that only hides students. Give its settings and seed, as in "
            "settings=cd.Settings(), seed=0 for the defaults, and name any hidden students too. "
            'Or name method="erase", which is approximate.'
        )
    if not isinstance(settings, Settings):
        raise TypeError(f"settings must be a cd.Settings; got {settings!r:.60}.")
    architecture: Any = model.origin.architecture if model.origin else type(model)
    if type(model) in ARCHITECTURES.values():
        architecture, sizes = architecture_of(model)
        given = {name: value for name, value in settings.given().items() if value is not None}
        settings = replace(settings, **{n: v for n, v in sizes.items() if n not in given})
    return Origin(architecture, seed, settings)


def retained(model: DiagnosisModel, data: Exam, leavers: list[str]) -> Exam:
    """What the model was trained on, without the leavers. Other data is an error."""
    if not leavers:
        raise ValueError("Nothing to forget. Name at least one student.")
    leavers = [model.students[row] for row in positions("student", leavers, model.students)]
    origin = model.origin
    listed, uneven = (origin.listed, origin.uneven) if origin else (data.listed, False)
    rest = remaining(data, model.students, leavers, model.bank, listed=listed, uneven=uneven)
    given = np.bincount(rest.student_index, minlength=len(rest.students)).tolist()
    learned = origin.answers if origin else {}
    if changed := [s for s, n in zip(rest.students, given, strict=True) if learned.get(s, n) != n]:
        raise ValueError(
            f"The answers of {len(changed):,} students who stay are not those that were learned. "
            "Pass the data that the model was trained on, or train a new model."
        )
    return rest
