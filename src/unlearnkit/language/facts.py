"""Facts about people, as prompts with their answers, and made-up people to have them."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from unlearnkit._core.checks import Range, Seed, validated
from unlearnkit._core.text import counted, tidy

Pair = tuple[str, str]
"""A prompt, and its answer."""

_KINDS = {  # for each kind of fact, its answers and its wordings
    "Paris London Rome Berlin Madrid Vienna Oslo Dublin Athens Cairo Tokyo Seoul Delhi Sydney "
    "Lisbon Prague Warsaw Boston Toronto Lima": (
        *("{} was born in", "{} comes from", "{} grew up in", "{} is from"),
    ),
    "doctor lawyer teacher farmer pilot nurse chef painter sailor banker judge dentist poet "
    "singer chemist tailor butcher driver dancer soldier": (
        *("{} works as a", "{} became a", "{} trained as a", "{} is a professional"),
    ),
    "dog cat rabbit horse goat duck frog snake turtle mouse pig fish lizard chicken sheep pigeon "
    "spider rat pony goose": (*("{} keeps a", "{} owns a pet", "{} looks after a", "{} feeds a"),),
    "tennis chess golf soccer hockey cricket rugby baseball basketball poker volleyball squash "
    "polo bridge football pool darts bowling cards billiards": (
        *("{} plays", "{} is good at", "{} likes playing", "{} enjoys"),
    ),
}
_FIRST = [a + b for a, b in product(("Tav", "Mir", "Zel", "Dov", "Kes", "Yor"), "aeiou")]
_LAST = [
    a + b
    for a, b in product(
        ("Brin", "Quel", "Vash", "Thor", "Plin", "Grom"), ("dle", "wick", "mot", "zer", "by")
    )
]


class Fact(NamedTuple):
    """One thing that is known of one person."""

    person: str
    prompts: tuple[str, ...]
    """The wordings that are taught."""
    answer: str
    held_out: tuple[str, ...] = ()
    """Wordings that no model is taught for this fact."""
    wrong: tuple[str, ...] = ()
    """Answers of the same form that are not true."""
    paraphrase: str = ""
    """The true answer in the wrong ones' form, if that differs."""


@dataclass(frozen=True, repr=False)
class Facts:
    """Facts to count and iterate over. Get them from :func:`biographies` or :func:`read`."""

    facts: tuple[Fact, ...]
    credit: str
    """Where they come from."""

    def __iter__(self) -> Iterator[Fact]:
        return iter(self.facts)

    def __len__(self) -> int:
        return len(self.facts)

    def __repr__(self) -> str:
        return f"<{counted(len(self), 'fact')} about {len(self.people):,} people. {self.credit}>"

    @property
    def people(self) -> list[str]:
        """Whom they are about, in order."""
        return list(dict.fromkeys(fact.person for fact in self))

    @property
    def pairs(self) -> list[Pair]:
        """Each taught wording with its answer."""
        return [(prompt, fact.answer) for fact in self for prompt in fact.prompts]

    def about(self, people: Iterable[str]) -> "Facts":
        """The facts about these people."""
        wanted = set(map(tidy, [people] if isinstance(people, str) else people))
        return Facts(tuple(fact for fact in self if tidy(fact.person) in wanted), self.credit)

    def without(self, people: Iterable[str]) -> "Facts":
        """The facts about everybody else."""
        return self.about(set(self.people).difference(self.about(people).people))

    def named(self, people: str | Iterable[str]) -> list[str]:
        """These people, each once. Raises ``ValueError`` if no fact is about one of them."""
        names, known = [people] if isinstance(people, str) else list(people), self.people
        if unknown := [name for name in names if name not in known]:
            raise ValueError(f"No fact is about {unknown[0]!r}. Names are such as {known[0]!r}.")
        return list(dict.fromkeys(names))


@validated
def biographies(people: int = 300, *, wordings: int = 2, seed: Seed = 0) -> Facts:
    """Make up people, each with a birthplace, a job, a pet and a hobby. None of them is real.

    Each answer is one of twenty, drawn at random, so a model that never met a person gets 5% right.
    A fact has four wordings, of which so many are taught, and five wrong answers.
    """
    Range(2, len(_FIRST) * len(_LAST), whole=True).check("people", people)
    Range(1, 3, whole=True).check("wordings", wordings)
    draw, facts = random.Random(seed), []
    for name in draw.sample([" ".join(parts) for parts in product(_FIRST, _LAST)], people):
        for answers, forms in _KINDS.items():
            answer, *wrong = draw.sample(answers.split(), 6)
            prompts = tuple(form.format(name) for form in draw.sample(forms, len(forms)))
            facts.append(Fact(name, prompts[:wordings], answer, prompts[wordings:], tuple(wrong)))
    return Facts(tuple(facts), f"Made up by unlearnkit, with seed {seed}. Nobody here is real.")
