"""Forget exactly, by teaching each group of people to a model of its own."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from unlearnkit._core.checks import Count, validated
from unlearnkit.language.facts import Facts
from unlearnkit.language.models import Teaching, teach
from unlearnkit.methods.shards import refitted, shard_of


@dataclass(frozen=True, eq=False, repr=False)
class Shards:
    """Copies of one base model, each taught its own people. This is SISA (Bourtoule et al., 2021).

    To forget a person, their shard alone is taught again, from the base. Whatever the base model
    knew of them before, as from its pretraining, each shard still knows. A question must say whom
    it is about, so that it can go to that person's shard.
    """

    base: Any
    tokenizer: Any
    facts: Facts
    teaching: Teaching
    """That of one shard."""
    seed: int
    count: int
    models: dict[int, Any]

    @classmethod
    @validated
    def of(
        cls,
        base: Any,
        tokenizer: Any,
        facts: Facts,
        teaching: Teaching,
        count: Count = 4,
        seed: int = 0,
    ) -> Self:
        """Teach ``count`` shards, which share the steps of ``teaching`` between them."""
        teaching = replace(teaching, steps=max(1, teaching.steps // count))
        return cls(base, tokenizer, facts, teaching, seed, count, {})._taught(facts, facts.people)

    def model_for(self, person: str) -> Any:
        """The model that answers questions about this person."""
        return self.models.get(shard_of(person, self.count), self.base)

    def forget(self, people: str | Iterable[str]) -> Self:
        """The shards that teaching without these people gives, to the bit on one machine."""
        gone = self.facts.named(people)
        return self._taught(self.facts.without(gone), gone)

    def _taught(self, facts: Facts, changed: list[str]) -> Self:
        def fit(own: list[str]) -> Any:
            return teach(self.base, self.tokenizer, facts.about(own), self.teaching, seed=self.seed)

        models = refitted(self.models, self.count, facts.people, changed, fit)
        return replace(self, facts=facts, models=models)
