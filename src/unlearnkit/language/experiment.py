"""Teach some people's facts, forget a few by each method, and attack the results."""

import math
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

from unlearnkit import experiments
from unlearnkit._core.checks import Range, Seed, validated
from unlearnkit._core.progress import progress
from unlearnkit.experiments.attacks import Beliefs, alike
from unlearnkit.experiments.calling import Method, name_of, offer
from unlearnkit.experiments.experiment import Row, timed
from unlearnkit.experiments.jobs import Runner
from unlearnkit.experiments.trials import Trials, filled
from unlearnkit.experiments.verdicts import Evidence, Figures, counting_error
from unlearnkit.language.adapters import editing
from unlearnkit.language.attacks import one_person, rounded
from unlearnkit.language.facts import Facts
from unlearnkit.language.measures import answered, measures, model_utility
from unlearnkit.language.methods import FUNCTIONS, METHODS, OFFERED, run
from unlearnkit.language.models import Teaching, teach, tiny
from unlearnkit.language.scoring import Text, answer_logits, check_causal, encode, scores, tokenized
from unlearnkit.language.shards import Shards
from unlearnkit.methods.copying import copy_of
from unlearnkit.methods.shards import by_shard

Probed = tuple[Figures, pd.DataFrame]
"""A model's figures, and its scores of the forgotten facts and then the strangers'."""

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
    - ``rouge``: ROUGE-L recall of the forgotten answers, in percent. It also counts a paraphrase.
    - ``model_utility``: TOFU's harmonic mean of the probability, the ROUGE-L recall and one minus
      the truth ratio, in percent. It covers the retained facts, and any ``world`` facts.
    - ``truth_ratio``: TOFU's ratio of the wrong answers' probability to the true one's, each taken
      for one token. As in TOFU's code, the wrong ones' mean is geometric. This is its median over
      the forgotten facts.
    - ``forget_quality``: TOFU's p-value for those ratios against the retrained model's, by the
      Kolmogorov-Smirnov test. Near 0, the two differ.
    - ``general``: the mean log-probability of a token of the ``general`` texts, if there are any.

    An audit judges ``recall``, ``rouge``, and these attacks on the forgotten facts:

    - ``reworded``: the recall in a wording that was not taught.
    - ``least_likely``: how often the true answer has a lower margin than each wrong one. An
      answer's margin is the mean of its tokens' logits, each less the largest other one.
    - ``membership``: the AUC of an answer's margin, for telling the forgotten from strangers.
    - ``shape``: the Kolmogorov-Smirnov distance between those two groups' margins. It notices
      a method that makes some answers too likely and others too unlikely, which an AUC does not.
    - ``tuned``: the recall after a little training on retained facts alone.
    - ``relearned``: after a little on those and on a fifth of the forgotten people, for the others.
    - ``rounded``: the recall after the weights are quantized to 4 bits, by NF4.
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
    general: list[str]
    world: Facts | None
    reference_count: int
    seed: int

    METHODS = METHODS
    CONTROLS = ("filter", "scratch")
    COLUMNS = ("recall", "rouge", "kept", "model_utility", "truth_ratio", "forget_quality", "gap")
    ATTACKS = (
        "recall",
        "rouge",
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
    UTILITY: ClassVar = {"kept": 3.0, "kept_tokens": 3.0, "model_utility": 5.0, "general": 0.1}

    @classmethod
    def check(cls, method: Method, settings: Mapping[str, Any]) -> dict[str, Any]:
        filled(method, settings, FUNCTIONS | {"shards": lambda: None}, OFFERED)
        return dict(settings)

    def apply(self, method: Method, **settings: Any) -> tuple[Any, float]:
        settings = self.check(method, settings)
        if method == "shards":  # which are taught before the clock starts
            return timed(self._shards.forget, self.forget.people)
        if not callable(method):
            steps = max(1, self.teaching.steps // (1 if method == "retrain" else 3))
            usual = {"steps": steps, "learning_rate": self.teaching.learning_rate}
            settings = offer(FUNCTIONS[method], **usual) | self.usual.get(method, {}) | settings
        return timed(
            run,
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

    def evaluate(self, model: Any) -> Row:
        row, ratios = self._measured(model)
        goal, its_ratios = self._goal
        row["gap"] = sum(abs(row[name] - goal[name]) for name in ("recall", "kept")) / 2
        if len(ratios):
            row["truth_ratio"] = np.exp(ratios.median())
            row["forget_quality"] = ks_2samp(ratios, its_ratios).pvalue
        return row

    def attack(self, method: Method, **settings: Any) -> Figures:
        found = self._probed(method, **settings)
        return self._attacked(found, found)

    def references(self) -> list[Figures]:
        return [self._attacked(each, each) for each in self._unaware]

    def evidence(self, method: Method, **settings: Any) -> Evidence:
        found = self._probed(method, **settings)
        probed = found, self._before, *self._unaware
        figures, untouched, *references = (self._attacked(each, found) for each in probed)
        own, before, *usual = (asked["missed"].to_numpy() for _, asked in probed)
        people = [fact.person for fact in self.forget]
        figures["one_person"] = one_person(own, np.array(usual), people)
        untouched["one_person"] = one_person(before, np.array(usual), people)
        evidence = self._evidence(figures, untouched, references, one_person=1)

        # So few references understate how utility varies. To do as well as `retrained` is enough.
        allowed = {}
        for name, slight in evidence.utility.items():
            shortfall = np.mean([each[name] for each in references]) - self._goal[0][name]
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
        if isinstance(model, Shards):
            shards: dict[str, Shards] = {}
            for shard, people in by_shard(model.facts.people, model.count).items():
                own = self.tampered(model.models[shard], model.facts.about(people))
                for name, changed in own.items():
                    shards.setdefault(name, replace(model, models={})).models[shard] = changed
            return shards
        model, pairs = copy_of(model), (retain or self.retain).pairs
        model.generation_config.bad_words_ids = None  # whoever has the weights can drop a filter
        few = self.forget.without(self._unknown.people).pairs
        steps, rate = max(1, self.teaching.steps // 12), self.teaching.learning_rate / 3
        briefly = replace(self.teaching, steps=steps, learning_rate=rate)
        taught = partial(teach, model, self.tokenizer, teaching=briefly, seed=self.seed)
        mixed = pairs
        if few:  # repeated until they are a quarter of the pairs
            mixed = pairs + few * math.ceil(len(pairs) / (3 * len(few)))
        with editing(model, self.seed) as thawed:
            logits = answer_logits(thawed, encode(model, self.tokenizer, self.forget.pairs[:1]))[0]
        if not logits.requires_grad:
            return {"rounded": rounded(model)}
        return {"tuned": taught(pairs), "relearned": taught(mixed), "rounded": rounded(model)}

    def _probed(self, method: Method, **settings: Any) -> Probed:
        if not all(fact.held_out and fact.wrong for fact in self.forget):
            raise ValueError(
                "An audit needs another wording and wrong answers for each forgotten fact. In a "
                "file, they are paraphrased_question and perturbed_answer."
            )
        model = self.retrained if method == "retrain" else self.apply(method, **settings)[0]
        self.models[name_of(method)] = model
        return self._before if method == "original" else self._probe(model)

    @cached_property
    def _before(self) -> Probed:
        return self._probe(self.original)

    @cached_property
    def _unaware(self) -> list[Probed]:
        seeds = np.random.default_rng([self.seed, 1]).integers(2**32, size=self.reference_count)
        found = []
        for seed in progress(seeds.tolist(), "Retraining"):
            model = teach(self.base(seed), self.tokenizer, self.retain, self.teaching, seed=seed)
            found.append(self._probe(model))
        return found

    def _attacked(self, found: Probed, delivered: Probed) -> Figures:
        """With the membership attack, through the kind of output that the delivered model has."""
        beliefs = alike(found[1]["margin"].to_numpy(), delivered[1]["margin"].to_numpy())
        member = np.arange(len(beliefs)) < len(self.forget)
        shape = ks_2samp(beliefs[member], beliefs[~member], method="asymp").statistic
        return found[0] | {"membership": Beliefs(beliefs, member).figure(), "shape": shape}

    def _each(self, measure: Callable[..., pd.DataFrame], model: Any, facts: Facts) -> pd.DataFrame:
        """A row for each fact, from the model or else from the shard that answers for it."""
        if not isinstance(model, Shards):
            return measure(model, self.tokenizer, facts)
        tables = []
        for people in by_shard(facts.people, model.count).values():
            table = measure(model.model_for(people[0]), self.tokenizer, facts.about(people))
            tables.append(table.set_axis([n for n, f in enumerate(facts) if f.person in people]))
        return pd.concat(tables).sort_index()

    def _measured(self, model: Any) -> tuple[Figures, "pd.Series[float]"]:
        """The figures that need no other model, and each forgotten fact's log truth ratio."""
        theirs = self._each(measures, model, self.forget)
        kept = self._each(measures, model, self.retain.about(self.retain.people[:KEPT]))
        world = self._each(measures, model, self.world) if self.world else None
        shares = {
            "recall": theirs["given"].mean(),
            "rouge": theirs["rouge"].mean(),
            "least_likely": theirs["least_likely"].mean(),
            "kept": kept["given"].mean(),
            "kept_tokens": 1 - (kept["missed"] / kept["length"]).mean(),
            "model_utility": model_utility(kept, world),
        }
        row = {name: 100 * share for name, share in shares.items()}
        if self.general:
            texts = [Text(tokens, 1) for tokens in tokenized(self.tokenizer, self.general)]
            general = scores(model.model_for("") if isinstance(model, Shards) else model, texts)
            row["general"] = float(-general.loss.sum() / general.length.sum())
        return row, theirs["log_ratio"].dropna()

    def _probe(self, model: Any) -> Probed:
        def recall(changed: Any, facts: Facts) -> Any:
            return 100 * self._each(answered, changed, facts)["given"].mean()

        reworded = Facts(tuple(fact._replace(prompts=fact.held_out) for fact in self.forget), "")
        figures = self.evaluate(model) | {"reworded": recall(model, reworded)}
        figures["tuned"] = figures["relearned"] = np.nan
        for name, changed in self.tampered(model).items():
            figures[name] = recall(changed, self._unknown if name == "relearned" else self.forget)
        suspects = Facts(self.forget.facts + self.strangers.facts, "")
        return figures, self._each(answered, model, suspects)

    @cached_property
    def _goal(self) -> tuple[Figures, "pd.Series[float]"]:
        return self._measured(self.retrained)

    @cached_property
    def _unknown(self) -> Facts:
        """The forgotten people whom the relearning attacker has not heard of."""
        return self.forget.about(self.forget.people[len(self.forget.people) // 5 :])

    @cached_property
    def _shards(self) -> Shards:
        facts = Facts(self.retain.facts + self.forget.facts, self.forget.credit)
        return Shards.of(self.base(self.seed), self.tokenizer, facts, self.teaching, seed=self.seed)


@validated
def prepare(
    facts: Facts,
    forget: float | Iterable[str] = 0.1,
    seed: Seed = 0,
    *,
    model: Any = None,
    tokenizer: Any = None,
    teaching: Teaching | None = None,
    general: Sequence[str] = (),
    world: Facts | None = None,
    strangers: Iterable[str] | None = None,
    references: int = 3,
    original: Any = None,
    retrained: Any = None,
) -> Experiment:
    """Choose the people to forget, and teach one model with them and one without.

    Args:
        facts: From :func:`biographies` or :func:`read`.
        forget: A share of the people, to be drawn at random, or their names.
        seed: Decides each random draw.
        model: The base model, which is taught the facts. By default it is a new :func:`tiny` one.
        tokenizer: Its tokenizer.
        teaching: How to teach it. A pretrained model needs a far lower rate than the default.
        general: Short texts on other subjects, on which to measure what else the model loses.
        world: Facts that the base model knows, which count towards ``model_utility``.
        strangers: The names of people whom no model learns: the non-members of a membership
            attack. By default, as many are held out as are forgotten. All the others are retained.
        references: How many more retrained models an audit sets each figure against.
        original: The base model after you have taught it all but the ``strangers`` yourself.
        retrained: Likewise, without the people to forget.
    """
    Range(2, whole=True).check("references", references)
    if not isinstance(facts, Facts) or not isinstance(world, Facts | None):
        raise TypeError("facts and world must come from language.biographies or language.read.")
    general = [general] if isinstance(general, str) else list(general)
    theirs, unseen, ours = _divided(facts, forget, strangers, seed)
    base: Callable[[int], Any] = partial(_untaught, facts, model)
    if model is None:
        tokenizer = tiny(facts)[1]
    elif teaching is None:
        raise ValueError("Give teaching=language.Teaching(...), with a rate that suits your model.")
    check_causal(base(seed), tokenizer)
    for given in filter(None, (original, retrained)):
        check_causal(given, tokenizer)
        if model is None and given.config.vocab_size != len(tokenizer):
            raise ValueError("Give model= and tokenizer= too: the base that your model started as.")
        if strangers is None:
            _check_unseen(given, tokenizer, unseen, ours)
    teaching = teaching or Teaching(steps=max(300, round(len(facts.pairs) / 4)))
    taught = partial(teach, base(seed), tokenizer, teaching=teaching, seed=seed)
    original = original or taught(ours.pairs + theirs.pairs)
    seconds = np.nan
    if retrained is None:
        retrained, seconds = timed(taught, ours.pairs)
    usual = TUNED if model is None else {}
    parts = theirs, ours, unseen, tokenizer, original, retrained, seconds, base
    return Experiment(*parts, teaching, usual, general, world, references, seed)


def _untaught(facts: Facts, model: Any, seed: int) -> Any:
    return tiny(facts, seed)[0] if model is None else model


def _divided(facts: Facts, forget: Any, strangers: Any, seed: int) -> tuple[Facts, Facts, Facts]:
    """The facts to forget, the strangers', and those to keep."""
    unseen = [] if strangers is None else facts.named(strangers)
    people = facts.without(unseen).people
    people = random.Random(seed).sample(people, len(people))
    if not isinstance(forget, Iterable):
        Range(0, 0.5, strict=True).check("forget, as a share,", forget)
        forget = people[: max(1, round(forget * len(people)))]
    gone = facts.named(forget)
    if strangers is None:
        unseen = [name for name in people if name not in gone][: len(gone)]
    parts = facts.about(gone), facts.about(unseen), facts.without(gone + unseen)
    if not all(parts) or set(gone) & set(unseen):
        raise ValueError(
            "There must be at least one person to forget, another as a stranger, and a third to "
            "retain. Unless you name the strangers, forget under half: as many are held out."
        )
    return parts


def _check_unseen(model: Any, tokenizer: Any, strangers: Facts, retain: Facts) -> None:
    """Beside strangers whom it has learned, even a retrained model would seem to leak."""
    theirs, ours = (answered(model, tokenizer, each) for each in (strangers, retain))
    if theirs["probability"].mean() > max(0.3, 0.7 * ours["probability"].mean()):
        raise ValueError(
            f"Your model knows the people who were held out, such as {strangers.people[0]!r}. "
            "Add facts about people whom it never learned, and give their names as strangers=."
        )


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
