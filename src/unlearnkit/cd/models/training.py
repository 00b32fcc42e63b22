"""Choose an architecture and its settings, and fit it for as long as held-out answers support."""

import inspect
import json
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from unlearnkit._core.checks import COUNT, POSITIVE, Range, Seed, check_choice, validated
from unlearnkit._core.progress import progress
from unlearnkit.cd.exam import Exam, answer_counts
from unlearnkit.cd.models.diagnosis import (
    PREDICTION_BATCH,
    DiagnosisModel,
    Origin,
    after_step,
    answer_loss,
    draw,
    in_batches,
)
from unlearnkit.cd.models.neuralcd import KSCD, KaNCD, NeuralCDM
from unlearnkit.cd.models.privacycd import PrivacyCD
from unlearnkit.cd.models.row_adam import RowAdam
from unlearnkit.cd.models.tally import train_tally
from unlearnkit.experiments.calling import check_call, name_of, offer, takes
from unlearnkit.methods.copying import seeded

Architecture = str | Callable[..., Any]
ARCHITECTURES: dict[str, Callable[..., Any]] = {
    "privacycd": PrivacyCD,
    "neuralcdm": NeuralCDM,
    "kancd": KaNCD,
    "kscd": KSCD,
}
_USUAL = {"dimension": 32, "hidden": (64, 32), "dropout": None}  # if the architecture has none
SMALL_TABLE = 2**17  # up to this many entries, a step over the whole table is the quicker


def builder(architecture: Architecture) -> Callable[..., Any]:
    """What makes a model of this architecture from an exam."""
    if callable(architecture):
        return architecture
    check_choice("architecture", architecture, (*ARCHITECTURES, "tally"))
    return ARCHITECTURES.get(architecture, train_tally)


def trains_itself(architecture: Architecture) -> bool:
    """Whether it asks for the ``settings``, and so returns a model that is trained already."""
    return takes(builder(architecture), "settings")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The model's size and how it is trained, with Adam.

    A size that is None is left to the architecture.

    Attributes:
        dimension: The length of each embedding: 32, unless it is given. NeuralCDM's is always the
            number of skills.
        hidden: The widths of the network's hidden layers. Unless they are given, PrivacyCD has
            (64, 32), NeuralCDM (512, 256) and KaNCD (256, 128). KSCD has no such network.
        dropout: The share of hidden units left out in each step. Unless it is given, it is 0.5
            for NeuralCDM and KaNCD, and 0 for PrivacyCD.
        learning_rate: Adam's step size.
        batch_size: Answers in each step.
        epochs: Train for exactly this long. By default, early stopping decides.
        patience: Early stopping ends after this many epochs without a lower held-out loss.
            NeuralCDM is slow to start, and gets 800 steps in any case.
        max_epochs: It ends here in any case.
    """

    dimension: int | None = None
    hidden: tuple[int, ...] | None = None
    dropout: float | None = None
    learning_rate: float = 2e-3
    batch_size: int = 256
    epochs: int | None = None
    patience: int = 3
    max_epochs: int = 300

    def __post_init__(self) -> None:
        for name in ("batch_size", "patience", "max_epochs"):
            COUNT.check(name, getattr(self, name))
        if self.hidden is not None:
            vars(self)["hidden"] = tuple(self.hidden)  # JSON gives a list
            for width in self.hidden:
                COUNT.check("Each width in hidden", width)
        POSITIVE.check("learning_rate", self.learning_rate)
        for name in ("dimension", "epochs"):
            if getattr(self, name) is not None:
                COUNT.check(name, getattr(self, name))
        if self.dropout is not None:
            Range(0, 0.95).check("dropout", self.dropout)

    def given(self) -> dict[str, Any]:
        """The fields, without the sizes that are left to the architecture."""
        left = [name for name in ("dimension", "hidden") if getattr(self, name) is None]
        return {name: value for name, value in vars(self).items() if name not in left}

    def shape(self, architecture: Architecture) -> dict[str, Any]:
        """The sizes that an architecture is built with. One that it cannot take is an error."""
        build, sizes = builder(architecture), {}
        if trains_itself(build):
            return {}
        for name, usual in _USUAL.items():
            given = getattr(self, name)
            if takes(build, name):
                own = inspect.signature(build).parameters[name].default
                default = usual if own is inspect.Parameter.empty else own
                sizes[name] = default if given is None else given
            elif given not in (None, _USUAL["dimension"]):  # which a chapter always gives
                raise ValueError(
                    f"The architecture {name_of(architecture)} has no {name}. Leave it out."
                )
        check_call(build, ["data"], [*sizes, *offer(build, seed=None)])
        return sizes


DEFAULTS = Settings()


def settings_from(text: str) -> Settings:
    """The settings in a row of :func:`search`'s table."""
    return Settings(**json.loads(text))


@validated
def train(
    data: Exam,
    architecture: Architecture = "privacycd",
    seed: Seed = 0,
    *,
    settings: Settings = DEFAULTS,
) -> Any:
    """Train a model on all of ``data``.

    ``architecture`` is ``"privacycd"``, ``"neuralcdm"``, ``"kancd"`` or ``"kscd"``; ``"tally"``,
    for a :class:`Tally`, which takes no seed or settings; or :ref:`your own <own-model>`: a
    subclass of :class:`DiagnosisModel`, or a function of the exam that builds one.
    One that takes ``settings`` does its own training, as ``partial(train_sharded, shards=4)`` does.

    Unless ``settings.epochs`` is given, early stopping on a random fifth of the answers first
    finds how many epochs to take. Training then starts afresh on every answer. A listed student
    with no answers keeps the random row that they started with.

    Warns:
        UserWarning: Early stopping ended on a model that hardly tells its students apart.
    """
    if trains_itself(architecture):
        trainer = builder(architecture)
        with seeded(seed):
            model = trainer(data, **offer(trainer, seed=seed, settings=settings))
    else:
        model = _fit(data, architecture, seed, settings)
    if isinstance(model, DiagnosisModel):
        answers = answer_counts(data)
        model.origin = Origin(architecture, seed, settings, answers, data.listed, data.uneven)
    return model


def _fit(data: Exam, architecture: Architecture, seed: int, settings: Settings) -> DiagnosisModel:
    epochs = settings.epochs
    if epochs is None:
        if len(data) < 5:
            raise ValueError(
                f"Early stopping needs at least 5 answers, and the data has {len(data)}. "
                "Add answers, or pass settings=Settings(epochs=...)."
            )
        held_out = np.random.default_rng(seed).permutation(len(data)) < len(data) // 5
        fit, check = data.select(~held_out), data.select(held_out)
        epochs = best_epoch(learning_curve(fit, check, architecture, seed, settings=settings))
    *_, model = _epochs(data, architecture, seed, replace(settings, epochs=epochs))
    model.zero_grad()  # the last batch's gradient describes its students
    if settings.epochs is None:
        _check_learning(model, data)
    return model


def learning_curve(
    data: Exam,
    held_out: Exam,
    architecture: Architecture = "privacycd",
    seed: int = 0,
    *,
    settings: Settings = DEFAULTS,
) -> pd.DataFrame:
    """Train on ``data`` until early stopping ends it, or for ``settings.epochs`` if that is given.

    Returns:
        The mean loss after each epoch, in the columns ``training`` and ``held_out``.
    """
    if len(held_out) == 0:
        raise ValueError("held_out has no answers. Hold some out with Exam.select.")
    curve = pd.DataFrame({"training": [], "held_out": []}).rename_axis("epoch")
    for epoch, model in enumerate(_epochs(data, architecture, seed, settings), 1):
        curve.loc[epoch] = _mean_loss(model, data), _mean_loss(model, held_out)
        warm = epoch * math.ceil(len(data) / settings.batch_size) >= model.warm_up
        if settings.epochs is None and warm and epoch - best_epoch(curve) >= settings.patience:
            break
    return curve


def best_epoch(curve: pd.DataFrame) -> int:
    """The epoch at which a :func:`learning_curve` has its lowest held-out loss."""
    return int(curve.index[int(curve["held_out"].argmin())])


@validated
def _epochs(
    data: Exam, architecture: Architecture, seed: Seed, settings: Settings
) -> Iterator[DiagnosisModel]:
    """Train a new model, and yield it after each epoch."""
    if len(data) == 0:
        raise ValueError("The data has no answers to train on. Check what was selected.")
    model = _build(data, architecture, seed, settings)
    answers, rate = model.tensors(data), settings.learning_rate
    optimiser = torch.optim.Adam(model.parameters(), rate, fused=True)
    by_row = {
        table: RowAdam(table.weight, rate)  # the table then gets no gradient, and Adam skips it
        for table in (model.student, model.item)
        if table.weight.numel() > SMALL_TABLE
    }
    students, items = (by_row[t].read if t in by_row else t for t in (model.student, model.item))
    rng = np.random.default_rng([seed, 1])
    steps = settings.epochs and settings.epochs * math.ceil(len(data) / settings.batch_size)
    # Ours draw nothing from the global generators, and so can train in two threads at once.
    own_draws = seeded(seed) if callable(architecture) else nullcontext()
    with progress(None, "training", total=steps, unit="step", delay=5) as bar, own_draws:
        for _ in range(settings.epochs or settings.max_epochs):
            model.train()
            order = torch.from_numpy(rng.permutation(len(data)))
            for s, i, y in in_batches([column[order] for column in answers], settings.batch_size):
                optimiser.zero_grad()
                with torch.enable_grad():
                    answer_loss(model.respond(students(s), items(i), i), y).mean().backward()
                optimiser.step()
                for rows in by_row.values():
                    rows.step()
                after_step(model)
                bar.update()
            for rows in by_row.values():
                rows.finish()
            if not all(parameter.isfinite().all() for parameter in model.parameters()):
                raise ValueError("Training diverged. Lower learning_rate.")
            yield model.eval()


def _check_learning(model: DiagnosisModel, data: Exam) -> None:
    score = pd.Series(data.correct).groupby(data.student_index).mean()
    chance = pd.Series(model.predict_answers(data)).groupby(data.student_index).mean()
    if np.ptp(chance) < np.ptp(score) / 3:
        warnings.warn(
            f"This model has learned little about its students, so do not trust its diagnoses. "
            f"Their scores run from {score.min():.0%} to {score.max():.0%}, but it expects only "
            f"{chance.min():.0%} to {chance.max():.0%}. For so few answers, use "
            'cd.train(data, "tally").',
            stacklevel=4,
        )


def _build(data: Exam, architecture: Architecture, seed: int, settings: Settings) -> DiagnosisModel:
    build, name = builder(architecture), name_of(architecture)
    keywords = settings.shape(architecture) | offer(build, seed=seed)
    with seeded(seed) if callable(architecture) else nullcontext():
        model = None if trains_itself(build) else build(data, **keywords)
    if not isinstance(model, DiagnosisModel) or type(model).respond is DiagnosisModel.respond:
        raise TypeError(
            f"To be trained epoch by epoch, {name} must build a subclass of cd.DiagnosisModel with "
            "a method respond(student_row, item_row, item). If it trains a model itself, it must "
            "take settings, and has no learning curve."
        )
    generator = torch.Generator().manual_seed(int(seed))
    for table in (model.item, model.student):
        if not table.weight.any():  # a product of two rows of zeros would never move
            draw(table.weight, generator)
    with torch.no_grad():
        shape = model.eval()(*model.tensors(data.select(np.array([0, 0])))[:2]).shape
    if shape != (2,):
        raise ValueError(
            f"{name}'s respond must give one logit for each of 2 answers; got {shape}."
        )
    return model


@torch.no_grad()
def _mean_loss(model: DiagnosisModel, data: Exam) -> float:
    batches = in_batches(model.tensors(data), PREDICTION_BATCH)
    return sum(float(answer_loss(model(s, i), y).sum()) for s, i, y in batches) / len(data)
