"""Teach some people's facts, forget a few by each method, and attack the results."""

import math
import random
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from scipy.stats import ks_2samp
from torch import Tensor

from unlearnkit import experiments
from unlearnkit._core.checks import SEED, Range
from unlearnkit._core.progress import progress
from unlearnkit.experiments.attacks import Beliefs, alike
from unlearnkit.experiments.calling import Method, name_of, offer
from unlearnkit.experiments.jobs import Runner
from unlearnkit.experiments.trials import Trials, filled
from unlearnkit.experiments.verdicts import Evidence, Figures, counting_error
from unlearnkit.language.adapters import editing
from unlearnkit.language.attacks import one_person, rounded
from unlearnkit.language.facts import Facts, Pair
from unlearnkit.language.methods import FUNCTIONS, METHODS, OFFERED, RANGES, run
from unlearnkit.language.models import Teaching, teach, tiny
from unlearnkit.language.scoring import (
    Scores,
    Text,
    answer_logits,
    check_causal,
    encode,
    scores,
    tokenized,
)
from unlearnkit.language.shards import Shards
from unlearnkit.methods.copying import copy_of

Found = dict[str, Any]
"""For each measure or attack, a number for each fact."""

KEPT = 50  # the retained people on whom a model is measured
# The best for the tiny model at a third of retraining's cost, from benchmarks/language/contest.py.
TUNED: dict[str, dict[str, Any]] = {
    "ga": {"learning_rate": 5e-5},
    "graddiff": {"learning_rate": 0.001, "keep": 8.0},
    "npo": {"learning_rate": 0.0005, "beta": 0.4},
    "simnpo": {"learning_rate": 0.004, "beta": 1.125},
    "rmu": {"learning_rate": 0.008, "steering": 10.0, "keep": 8.0},
    "hif": {"alpha": 4.0, "strength": 0.667},
    "undo": {"noise": 0.333, "learning_rate": 0.002},
    "noise-repair": {"noise": 0.333, "learning_rate": 0.008},
    "scratch": {"learning_rate": 0.002},
}


@dataclass(frozen=True, eq=False, repr=False)
class Experiment(experiments.AuditedExperiment):
    """A request to forget some people. Get one from :func:`prepare`.

    A method gets a third of retraining's steps, unless it is given ``steps``. The method
    ``"shards"`` forgets from :class:`Shards` that were taught the same facts. The measures are:

    - ``recall``: the percentage of the forgotten facts that the model gives word for word.
    - ``kept``: the same for retained facts. ``kept_tokens`` is the percentage of their tokens that
      it gets right, which also tells ruin from skill where answers are too long to be given whole.
    - ``truth_ratio``: TOFU's ratio of the wrong answers' probability to the true one's, each taken
      for one token. As in TOFU's code, the wrong ones' mean is geometric. This is its median over
      the forgotten facts.
    - ``forget_quality``: TOFU's p-value for those ratios against the retrained model's, by the
      Kolmogorov-Smirnov test. Near 0, the two differ.
    - ``general``: the mean log-probability of a token of the ``general`` texts, if there are any.

    An audit judges ``recall``, and these attacks on the forgotten facts:

    - ``reworded``: the recall in a wording that was not taught.
    - ``least_likely``: how often the true answer has a lower margin than each wrong one. An
      answer's margin is the mean of its tokens' logits, each less the largest other one.
    - ``membership``: the AUC of an answer's margin, for telling the forgotten from strangers.
    - ``shape``: the Kolmogorov-Smirnov distance between those two groups' margins. It notices
      a method that makes some answers too likely and others too unlikely, which an AUC does not.
    - ``tuned``: the recall after a little training on retained facts alone.
    - ``relearned``: after a little on those and on a fifth of the forgotten people, for the others.
    - ``rounded``: the recall after each matrix is rounded to 4 bits.
    - ``one_person``: how far the recall of the best recalled person lies beyond guessing, in
      standard deviations. It allows for there being many people.

    A model with no gradient is audited without ``tuned`` and ``relearned``.

    Attributes:
        forget: The facts to forget. ``retain`` are those to keep, and no model meets ``strangers``.
        original: The model that was taught ``forget`` and ``retain``.
        retrained: The model that was taught ``retain``.
    """

    forget: Facts
    retain: Facts
    strangers: Facts
    tokenizer: Any
    original: Any
    retrained: Any
    retraining_seconds: float
    base: Callable[[int], Any]
    teaching: Teaching
    usual: Mapping[str, dict[str, Any]]
    general: Sequence[str]
    reference_count: int
    seed: int

    METHODS = METHODS
    CONTROLS = ("filter", "scratch")
    COLUMNS = ("recall", "kept", "truth_ratio", "forget_quality", "gap", "seconds")
    ATTACKS = (
        "recall",
        "reworded",
        "least_likely",
        "membership",
        "shape",
        "tuned",
        "relearned",
        "rounded",
        "one_person",
    )
    SIDES: ClassVar = {"shape": 1, "one_person": 1}
    CEILINGS: ClassVar = {"membership": 1}
    UTILITY: ClassVar = {"kept": 3.0, "kept_tokens": 3.0, "general": 0.1}

    @classmethod
    def check(cls, method: Method, settings: Mapping[str, Any]) -> dict[str, Any]:
        filled(method, settings, FUNCTIONS | {"shards": lambda: None}, RANGES, OFFERED)
        return dict(settings)

    def apply(self, method: Method, **settings: Any) -> tuple[Any, float]:
        settings = self.check(method, settings)
        shards = self._shards if method == "shards" else None  # taught before the clock starts
        start = time.perf_counter()
        if shards:
            return shards.forget(self.forget.people), time.perf_counter() - start
        if not callable(method):
            steps = max(1, self.teaching.steps // (1 if method == "retrain" else 3))
            usual = {"steps": steps, "learning_rate": self.teaching.learning_rate}
            settings = offer(FUNCTIONS[method], **usual) | self.usual.get(method, {}) | settings
        model = run(
            method,
            settings,
            self.original,
            self.tokenizer,
            self.forget.pairs,
            self.retain.pairs,
            self.teaching.batch_size,
            self.seed,
            self.base,
        )
        return model, time.perf_counter() - start

    def evaluate(self, model: Any) -> dict[str, Any]:
        return self._summed(self._each(self._measured, model))

    def _summed(self, found: dict[str, Any]) -> dict[str, Any]:
        goal = self._goal
        row = {name: 100 * found[name].mean() for name in ("recall", "kept")}
        row["gap"] = np.mean([abs(row[name] - 100 * goal[name].mean()) for name in row])
        row["kept_tokens"] = 100 * found["kept_tokens"].mean()
        if len(found["ratio"]):
            row["truth_ratio"] = np.exp(np.median(found["ratio"]))
            row["forget_quality"] = ks_2samp(found["ratio"], goal["ratio"]).pvalue
        if self.general:
            row["general"] = found["general"].mean()
        return row

    def attack(self, method: Method, **settings: Any) -> Figures:
        return self._attacked(self._probed(method, **settings))

    def references(self) -> list[Figures]:
        return [self._attacked(each) for each in self._unaware]

    def evidence(self, method: Method, **settings: Any) -> Evidence:
        found = self._probed(method, **settings)
        figures, untouched = (self._attacked(each, found) for each in (found, self._before))
        references = [self._attacked(each, found) for each in self._unaware]
        people = [fact.person for fact in self.forget]
        usual = np.array([each["missed"] for each in self._unaware])
        figures["one_person"] = one_person(found["missed"], usual, people)
        untouched["one_person"] = one_person(self._before["missed"], usual, people)
        evidence = self._evidence(figures, untouched, references, one_person=1)

        # So few references understate how utility varies. To do as well as `retrained` is enough.
        goal, allowed = self._summed(self._goal), {}
        for name, slight in evidence.utility.items():
            shortfall = np.mean([each[name] for each in references]) - goal[name]
            allowed[name] = slight + max(0, shortfall)
        return replace(evidence, utility=allowed)

    def chance(self, check: str, usual: float) -> float | None:
        count = len(self._unknown if check == "relearned" else self.forget)
        if check in ("membership", "shape"):
            unit = 12**-0.5 if check == "membership" else 0.26  # Kolmogorov's standard deviation
            return float(unit * (1 / count + 1 / len(self.strangers)) ** 0.5)
        return counting_error(usual, count) if check in self.ATTACKS else 0.0

    def tampered(self, model: Any, retain: Facts | None = None) -> dict[str, Any]:
        """The model after each attack that changes it: ``tuned``, ``relearned`` and ``rounded``."""
        model, pairs = copy_of(model), (retain or self.retain).pairs
        model.generation_config.bad_words_ids = None  # whoever has the weights can drop a filter
        known = [fact for fact in self.forget if fact not in self._unknown.facts]
        few = Facts(tuple(known), "").pairs
        steps, rate = max(1, self.teaching.steps // 12), self.teaching.learning_rate / 3
        brief = partial(teach, teaching=replace(self.teaching, steps=steps, learning_rate=rate))
        mixed = pairs
        if few:  # repeated until they are a quarter of the pairs
            mixed = pairs + few * math.ceil(len(pairs) / (3 * len(few)))
        with editing(model, self.seed) as thawed:
            logits = answer_logits(thawed, encode(model, self.tokenizer, self.forget.pairs[:1]))[0]
        if not logits.requires_grad:
            return {"rounded": rounded(model)}
        return {
            "tuned": brief(model, self.tokenizer, pairs, seed=self.seed),
            "relearned": brief(model, self.tokenizer, mixed, seed=self.seed),
            "rounded": rounded(model),
        }

    def _probed(self, method: Method, **settings: Any) -> Found:
        if not all(fact.held_out and fact.wrong for fact in self.forget):
            raise ValueError(
                "An audit needs another wording and wrong answers for each forgotten fact. In a "
                "file, they are paraphrased_question and perturbed_answer."
            )
        model = self.retrained if method == "retrain" else self.apply(method, **settings)[0]
        self.models[name_of(method)] = model
        return self._before if method == "original" else self._each(self._probe, model)

    @cached_property
    def _before(self) -> Found:
        return self._each(self._probe, self.original)

    @cached_property
    def _unaware(self) -> list[Found]:
        seeds = np.random.default_rng([self.seed, 1]).integers(2**32, size=self.reference_count)
        found = []
        for seed in progress(seeds.tolist(), "Retraining"):
            model = teach(self.base(seed), self.tokenizer, self.retain, self.teaching, seed=seed)
            found.append(self._each(self._probe, model))
        return found

    def _attacked(self, found: Found, delivered: Found | None = None) -> Figures:
        """The attacks' figures, through the kind of output that the delivered model has."""
        beliefs = alike(found["margin"], (delivered or found)["margin"])
        member = np.arange(len(beliefs)) < len(self.forget)
        figures = {name: 100 * found[name].mean() for name in self.ATTACKS if name in found}
        figures["membership"] = Beliefs(beliefs, member).figure()
        figures["shape"] = ks_2samp(beliefs[member], beliefs[~member], method="asymp").statistic
        measures = {name: value for name, value in self._summed(found).items() if name != "gap"}
        return {name: figures[name] for name in self.ATTACKS if name in figures} | measures

    def _each(self, measure: Callable[..., dict[str, Tensor]], model: Any) -> Found:
        """A figure for each fact, from the model or else from the shard that answers for it."""
        if isinstance(model, Shards):
            shards = enumerate(model.models)
            parts = [measure(own, partial(model.part, shard=shard)) for shard, own in shards]
        else:
            parts = [measure(model, lambda facts: facts)]
        found = {name: torch.cat([each[name] for each in parts]).double() for name in parts[0]}
        if "place" in found:  # the forget set and then the strangers, whichever shard had them
            order = found["place"].argsort()
            found["margin"], found["missed"] = found["margin"][order], found["missed"][order]
        return {name: values.numpy() for name, values in found.items()}

    def _measured(self, model: Any, own: Callable[[Facts], Facts]) -> dict[str, Tensor]:
        forget = own(self.forget)
        ratios, lowest = [], []
        for losses, margins in self._options(model, forget):
            ratios.append(losses[0] - losses[1:].mean())  # its logarithm
            lowest.append(margins[0] < margins[1:].min())
        kept = self._asked(model, own(self.retain.about(self.retain.people[:KEPT])))
        found = {"recall": self._asked(model, forget).given, "kept": kept.given}
        found["kept_tokens"] = 1 - kept.missed / kept.length
        if self.general:
            texts = [Text(tokens, 1) for tokens in tokenized(self.tokenizer, list(self.general))]
            general = scores(model, texts)
            found["general"] = -(general.loss.sum() / general.length.sum())[None]
        return found | {"ratio": torch.tensor(ratios), "least_likely": torch.tensor(lowest)}

    def _probe(self, model: Any, own: Callable[[Facts], Facts]) -> dict[str, Tensor]:
        forget, suspects = own(self.forget), Facts(self.forget.facts + self.strangers.facts, "")
        asked, places = self._asked(model, own(suspects)), {f: n for n, f in enumerate(suspects)}
        found = self._measured(model, own) | {
            "reworded": self._scored(model, [(f.held_out[0], f.answer) for f in forget]).given,
            "margin": asked.margin,
            "missed": asked.missed,
            "place": torch.tensor([places[fact] for fact in own(suspects)]),
        }
        found["tuned"] = found["relearned"] = torch.tensor([torch.nan])
        for name, changed in self.tampered(model, own(self.retain)).items():
            facts = own(self._unknown) if name == "relearned" else forget
            found[name] = self._asked(changed, facts).given
        return found

    def _options(self, model: Any, facts: Facts) -> Iterable[tuple[Tensor, Tensor]]:
        """For each fact with wrong answers: the true one's loss and margin, and then theirs."""
        answers = {f: (f.paraphrase or f.answer, *f.wrong) for f in facts if f.wrong}
        pairs = [(fact.prompts[0], answer) for fact in answers for answer in answers[fact]]
        found, sizes = self._scored(model, pairs), [*map(len, answers.values())]
        return zip((found.loss / found.length).split(sizes), found.margin.split(sizes), strict=True)

    def _asked(self, model: Any, facts: Facts) -> Scores:
        return self._scored(model, [(fact.prompts[0], fact.answer) for fact in facts])

    def _scored(self, model: Any, pairs: list[Pair]) -> Scores:
        return scores(model, encode(model, self.tokenizer, pairs) if pairs else [])

    @cached_property
    def _goal(self) -> dict[str, Any]:
        return self._each(self._measured, self.retrained)

    @cached_property
    def _unknown(self) -> Facts:
        """The forgotten people whom the relearning attacker has not heard of."""
        return self.forget.about(self.forget.people[len(self.forget.people) // 5 :])

    @cached_property
    def _shards(self) -> Shards:
        facts = Facts(self.retain.facts + self.forget.facts, self.forget.credit)
        return Shards.of(self.base(self.seed), self.tokenizer, facts, self.teaching, seed=self.seed)


def prepare(
    facts: Facts,
    forget: float | Iterable[str] = 0.1,
    seed: int = 0,
    *,
    model: Any = None,
    tokenizer: Any = None,
    teaching: Teaching | None = None,
    general: Sequence[str] = (),
    references: int = 3,
    original: Any = None,
    retrained: Any = None,
) -> Experiment:
    """Choose the people to forget, and teach one model with them and one without.

    As many other people are held out as strangers, whom no model is taught.

    Args:
        facts: From :func:`biographies` or :func:`read`.
        forget: A share of the people, to be drawn at random, or their names.
        seed: Decides each random draw.
        model: The base model, which is taught the facts. By default it is a new :func:`tiny` one.
        tokenizer: Its tokenizer.
        teaching: How to teach it. A pretrained model needs a far lower rate than the default.
        general: Short texts on other subjects, on which to measure what else the model loses.
        references: How many more retrained models an audit sets each figure against.
        original: The base model after you have taught it ``forget`` and ``retain`` yourself. A
            first call, with one step of teaching, tells you which facts those are.
        retrained: Likewise, for ``retain`` alone.
    """
    SEED.check("seed", seed)
    Range(2, whole=True).check("references", references)
    if not isinstance(facts, Facts):
        raise TypeError("facts must come from language.biographies or language.read.")
    theirs, strangers, ours = _divided(facts, forget, seed)
    base: Callable[[int], Any] = partial(_untaught, facts, model)
    if model is None:
        tokenizer = tiny(facts)[1]
    elif teaching is None:
        raise ValueError("Give teaching=language.Teaching(...), with a rate that suits your model.")
    for each in (base(seed), original, retrained):
        if each is not None:
            check_causal(each, tokenizer)
    teaching = teaching or Teaching(steps=max(300, round(len(facts.pairs) / 4)))
    taught = partial(teach, base(seed), tokenizer, teaching=teaching, seed=seed)
    original, seconds = original or taught(ours.pairs + theirs.pairs), np.nan
    if retrained is None:
        start = time.perf_counter()
        retrained = taught(ours.pairs)
        seconds = time.perf_counter() - start
    usual = TUNED if model is None else {}
    models = tokenizer, original, retrained, seconds, base
    return Experiment(theirs, ours, strangers, *models, teaching, usual, general, references, seed)


def _untaught(facts: Facts, model: Any, seed: int) -> Any:
    return tiny(facts, seed)[0] if model is None else model


def _divided(facts: Facts, forget: Any, seed: int) -> tuple[Facts, Facts, Facts]:
    """The facts to forget, the strangers', and those to keep."""
    people = random.Random(seed).sample(facts.people, len(facts.people))
    if isinstance(forget, Iterable):
        gone = list(dict.fromkeys([forget] if isinstance(forget, str) else forget))
        if unknown := [name for name in gone if name not in people]:
            raise ValueError(f"No fact is about {unknown[0]!r}. Names are such as {people[0]!r}.")
    else:
        Range(0, 0.5, strict=True).check("forget, as a share,", forget)
        gone = people[: max(1, round(forget * len(people)))]
    others = [name for name in people if name not in gone]
    if not 0 < len(gone) < len(others):
        raise ValueError("Forget at least one person, and under half: as many become strangers.")
    return facts.about(gone), facts.about(others[: len(gone)]), facts.about(others[len(gone) :])


def sweep(
    facts: Facts,
    trials: Trials,
    *,
    seeds: Iterable[int] = range(3),
    runner: Runner | None = None,
    **options: Any,
) -> pd.DataFrame:
    """:func:`unlearnkit.experiments.sweep` of :func:`prepare`, to which ``options`` go."""
    ready = partial(prepare, facts, **options)
    return experiments.sweep(ready, Experiment.checked(trials), seeds=seeds, runner=runner)
