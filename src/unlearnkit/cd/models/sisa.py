"""SISA (Bourtoule et al., 2021), sharded by student: unlearning that is exact by construction."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from unlearnkit._core.checks import Count, Seed, validated
from unlearnkit.cd.exam import (
    Exam,
    Floats,
    Ids,
    Whole,
    answer_checksums,
    check_as_learned,
    positions,
    translate,
)
from unlearnkit.cd.models.diagnoser import Diagnoser, leavers_of
from unlearnkit.cd.models.diagnosis import DiagnosisModel
from unlearnkit.cd.models.training import DEFAULTS, Architecture, Settings, train, trains_itself
from unlearnkit.methods.shards import by_shard, refitted, shard_of


@dataclass(frozen=True, eq=False)
class ShardedModel(Diagnoser):
    """Several models, each trained on its own students. Get one from :func:`train_sharded`.

    A student is served by the model of their shard, and a stranger by the mean of them all. Each
    shard has its own scale of mastery.

    Attributes:
        models: The model of each shard that has students, by the shard's number.
        shards: How many shards there are.
        checksums: Of each student's answers, so that no shard is trained again on others. A file
            of format version 1 has none.
    """

    models: dict[int, DiagnosisModel] = field(repr=False)
    shards: int
    architecture: Architecture
    seed: int
    settings: Settings
    checksums: dict[str, int] = field(default_factory=dict, repr=False)

    @property
    def students(self) -> tuple[str, ...]:  # type: ignore[override]
        """The ids of all the shards' students."""
        return tuple(student for model in self.models.values() for student in model.students)

    @property
    def items(self) -> tuple[str, ...]:  # type: ignore[override]
        """The items' ids, which each shard has alike."""
        return self._first().items

    @property
    def skills(self) -> tuple[str, ...]:  # type: ignore[override]
        """The skills' names."""
        return self._first().skills

    def shard_of(self, student: str) -> int:
        """A student's shard. It follows from their id alone, so nobody moves when others leave."""
        return shard_of(student, self.shards)

    def joined(self, answers: Exam, enrol: Callable[[Any, Exam], Any]) -> Self:
        """With new students, each in their shard. :func:`enrol` calls this.

        A shard that was empty is trained on its newcomers.
        """
        item = translate("item", answers.item_index, answers.items, self.items)
        answers = replace(answers, item_index=item, tags=None, **vars(self._first().bank))
        models = dict(self.models)
        for shard, students in by_shard(answers.students, self.shards).items():
            own = answers.among(students)
            models[shard] = enrol(models[shard], own) if shard in models else self._trained(own)
        return self._holding(models, self.checksums | answer_checksums(answers))

    def forget(self, data: Exam, students: Ids) -> Self:
        """Train these students' shards again without them. :func:`forget` calls this.

        On one machine, the result is bit for bit that of training on ``data.without(students)``.
        Students whom ``data`` has and the model lacks, such as those who left before, stay out.
        """
        leavers = leavers_of(self, students)
        staying = sorted(set(self.students).difference(leavers))
        hint = " Pass the data that the model was trained on."
        positions("student", staying, data.students, hint)
        same_lists = (data.items, data.skills) == (self.items, self.skills)
        if not same_lists or (data.q_matrix != self._first().bank.q_matrix).any():
            raise ValueError(f"The data's items or skills are not the model's.{hint}")
        check_as_learned(answer_checksums(data.among(staying)), self.checksums)
        return self._refitted(data, staying, leavers)

    def _refitted(self, data: Exam, students: Iterable[str], around: Iterable[str]) -> Self:
        """With the shards of those in ``around`` trained afresh, on their ``students``."""

        def fit(members: list[str]) -> Any:
            own = data.without(set(data.students).difference(members))
            return self._trained(own) if len(own) else None

        models = refitted(self.models, self.shards, students, around, fit)
        if not models:
            raise ValueError("The data has no answers to train on. Check what was selected.")
        return self._holding(models, answer_checksums(data) | self.checksums)

    def _trained(self, own: Exam) -> Any:
        settings = self.settings
        if settings.epochs is None and len(own) < 5:  # too few to stop early on
            settings = replace(settings, epochs=1)
        return train(own, self.architecture, self.seed, settings=settings)

    def _holding(self, models: dict[int, DiagnosisModel], checksums: dict[str, int]) -> Self:
        """With these models, and the checksums of their students alone."""
        new = replace(self, models=dict(sorted(models.items())))
        return replace(new, checksums={s: checksums[s] for s in new.students if s in checksums})

    def _first(self) -> DiagnosisModel:
        return next(iter(self.models.values()))

    def _chances(self, student: Whole, item: Whole) -> Floats:
        total = np.zeros(len(student))
        for model, rows, say in self._says(student):
            mine = say > 0
            total[mine] += say[mine] * model._chances(rows[mine], item[mine])
        return total

    def _diagnoses(self, rows: Whole) -> Any:
        return sum(model._diagnoses(own) * say[:, None] for model, own, say in self._says(rows))

    def _only(self, rows: Whole) -> Self:
        models = {}
        for shard, (model, own, say) in zip(self.models, self._says(rows), strict=True):
            if say.any():
                models[shard] = model._only(own[say > 0])
        return self._holding(models, self.checksums)

    def _says(self, rows: Whole) -> Iterator[tuple[DiagnosisModel, Whole, Floats]]:
        """Each shard's model, with these students' rows in it and its say about each."""
        is_stranger = rows < 0
        for model in self.models.values():
            is_own = (rows >= 0) & (rows < len(model.students))
            say = np.where(is_stranger, 1 / len(self.models), is_own)
            yield model, np.where(is_own, rows, -1), say
            rows = rows - len(model.students)


@validated
def train_sharded(
    data: Exam,
    shards: Count = 8,
    architecture: Architecture = "privacycd",
    seed: Seed = 0,
    *,
    settings: Settings = DEFAULTS,
) -> ShardedModel:
    """Divide the students into shards, and :func:`train` a model on each.

    Forgetting one student then retrains one shard. The price is that each model learns about the
    items from its own students only. SISA's further division into slices is not used.
    """
    settings.shape(architecture)
    if trains_itself(architecture):
        raise ValueError(
            "Only a model that is trained in epochs can be sharded. A tally needs no shards."
        )
    empty = ShardedModel({}, shards, architecture, seed, settings)
    return empty._refitted(data, data.students, data.students)
