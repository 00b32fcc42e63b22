"""The ways to make a language model forget. Each edits a copy, as a function of your own does.

Below, ℓ is an answer's summed negative log-likelihood. The losses are as in open-unlearning.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Annotated, Any

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, mse_loss

from unlearnkit._core.checks import Count, NonNegative, Positive, Range, Share
from unlearnkit._core.checksums import checksum
from unlearnkit._core.progress import progress
from unlearnkit.experiments.calling import Method, Offers, call
from unlearnkit.language.adapters import editing, has_adapter, with_new_adapter
from unlearnkit.language.facts import Pair
from unlearnkit.language.models import Teaching, fit, minimise, per_token, picked
from unlearnkit.language.scoring import Text, answer_logits, batched, encode, losses, scores
from unlearnkit.methods.classifier import divergence
from unlearnkit.methods.copying import copy_of, single_precision, trainable
from unlearnkit.methods.descent import endless_batches
from unlearnkit.methods.fisher import fisher_diagonal
from unlearnkit.methods.hif import hif
from unlearnkit.methods.perturbing import mix, secret_generator

ForgetLoss = Callable[[Tensor, Tensor, Tensor], Tensor]
"""From some forget answers' ℓ, their lengths and their rows, to one number."""


@dataclass(frozen=True)
class FactsJob:
    """What our methods work on. ``base`` is the model before it was taught either set."""

    model: Any
    forget: list[Text]
    retain: list[Text]
    batch_size: int
    seed: int
    base: Callable[[int], Any] | None = None

    def batches(self) -> Iterator[tuple[Tensor, list[Text], list[Text]]]:
        """Endless half batches: some rows of the forget set, their texts, and retained texts."""
        size = max(1, self.batch_size // 2)
        sides = (
            endless_batches(len(each), min(size, len(each)), self.seed)
            for each in (self.forget, self.retain)
        )
        for rows, others in zip(*sides, strict=True):
            yield rows, picked(self.forget, rows), picked(self.retain, others)

    def descend(self, loss: ForgetLoss, keep: float, steps: int, learning_rate: float) -> None:
        """Minimise a loss on the forget set, plus ``keep`` times the usual one on the retained."""
        batches = self.batches()

        def both() -> Tensor:
            rows, theirs, ours = next(batches)
            total, length = losses(self.model, theirs + ours if keep else theirs)  # in one pass
            value = loss(total[: len(rows)], length[: len(rows)], rows)
            if not keep:
                return value
            return value + keep * per_token(total[len(rows) :], length[len(rows) :])

        minimise(self.model, both, steps, learning_rate)

    def fresh(self) -> Any:
        """The base model. Without one it is a new adapter, or else random weights."""
        seed = int(checksum(str(self.seed), *self.model.parameters())[:15], 16) % 2**32
        if self.base:
            return with_new_adapter(self.base(seed), self.model)
        torch.manual_seed(seed)
        if has_adapter(self.model):
            return with_new_adapter(None, self.model)
        return type(self.model)(self.model.config)

    def perturb(self, noise: float) -> None:
        """Move the weights the share ``noise`` of the way to fresh ones."""
        is_random = not (self.base or has_adapter(self.model))
        secret = secret_generator(self.model, self.seed) if is_random else None
        mix(self.model, self.fresh(), noise, secret)

    def teach(self, steps: int, learning_rate: float) -> None:
        """Train on the retain set."""
        how = Teaching(steps=steps, batch_size=self.batch_size, learning_rate=learning_rate)
        fit(self.model, self.retain, how, self.seed)


def gradient_ascent(job: FactsJob, *, learning_rate: Positive = 1e-5, steps: Count = 100) -> None:
    """Climb the training loss on the forget set."""
    gradient_difference(job, learning_rate=learning_rate, steps=steps, keep=0)


def gradient_difference(
    job: FactsJob, *, learning_rate: Positive = 1e-5, steps: Count = 100, keep: NonNegative = 1.0
) -> None:
    """Climb it on the forget set, and descend it on the retain set, with the weight ``keep``."""
    job.descend(lambda total, length, _: -per_token(total, length), keep, steps, learning_rate)


def npo(
    job: FactsJob,
    *,
    learning_rate: Positive = 1e-5,
    steps: Count = 100,
    keep: NonNegative = 1.0,
    beta: Positive = 0.1,
) -> None:
    """Negative preference optimisation (Zhang et al., 2024): −(2/β) log σ(β(ℓ − ℓ_original)).

    Unlike gradient ascent, it lets go of an answer that has become unlikely.
    """
    before = scores(job.model, job.forget)[0].to(job.model.device)

    def loss(total: Tensor, _: Tensor, rows: Tensor) -> Tensor:
        return -2 / beta * logsigmoid(beta * (total - before[rows])).mean()

    job.descend(loss, keep, steps, learning_rate)


def simnpo(
    job: FactsJob,
    *,
    learning_rate: Positive = 1e-5,
    steps: Count = 100,
    keep: NonNegative = 1.0,
    beta: Positive = 4.5,
    margin: NonNegative = 0.0,
) -> None:
    """SimNPO (Fan et al., 2024): −(2/β) log σ(β(ℓ/length − margin)), with no original model."""

    def loss(total: Tensor, length: Tensor, _: Tensor) -> Tensor:
        return -2 / beta * logsigmoid(beta * (total / length - margin)).mean()

    job.descend(loss, keep, steps, learning_rate)


def rmu(
    job: FactsJob,
    *,
    learning_rate: Positive = 5e-5,
    steps: Count = 100,
    keep: NonNegative = 1.0,
    steering: Positive = 20.0,
    layer: Annotated[int, Range(0, whole=True)] | None = None,
) -> None:
    """Representation misdirection (Li et al., 2024): send one block's output to a random vector.

    That vector has the length ``steering``. On retained pairs the output is held to the original's.
    Both count at the places that predict the answer. The block is the number ``layer``, by default
    the middle one of those that are not frozen. It and the two before it are trained.
    """
    blocks, original, batches = _blocks(job.model), copy_of(job.model), job.batches()
    free = [number for number, block in enumerate(blocks) if trainable(block)]
    if layer is None and free:
        layer = free[(len(free) - 1) // 2]
    if layer is None or layer not in free:
        raise ValueError(f"rmu's layer must be a block that is not frozen, of {free}; got {layer}.")
    direction = torch.rand(job.model.config.get_text_config().hidden_size).to(job.model.device)
    target = steering * direction / direction.norm()

    def outputs(model: Any, texts: list[Text]) -> Tensor:
        inputs, places, _ = batched(model, texts)
        seen: list[Any] = []
        with _blocks(model)[layer].register_forward_hook(lambda _, __, made: seen.append(made)):
            model.base_model(**inputs)
        made: Tensor = seen[0][0] if isinstance(seen[0], tuple) else seen[0]
        return made[places]

    def loss() -> Tensor:
        _, theirs, ours = next(batches)
        with torch.no_grad():
            before = outputs(original, ours)
        misled: Tensor = (outputs(job.model, theirs) - target).square().mean()
        return misled + keep * mse_loss(outputs(job.model, ours), before)

    minimise(blocks[max(0, layer - 2) : layer + 1], loss, steps, learning_rate)


def _blocks(model: Any) -> nn.ModuleList:
    """A transformer's blocks: the largest list of modules in its part for text."""
    lists = [each for each in model.get_decoder().modules() if isinstance(each, nn.ModuleList)]
    return max(lists, key=lambda each: sum(weight.numel() for weight in each.parameters()))


class _AnswerLoss(nn.Module):
    """From rows of some texts to their ℓ, as :func:`~unlearnkit.fisher_diagonal` takes a model."""

    def __init__(self, model: Any, texts: Sequence[Text]) -> None:
        super().__init__()
        self.model, self.texts = model, texts

    def forward(self, rows: Tensor) -> Tensor:
        return losses(self.model, picked(self.texts, rows))[0]


def hierarchical(
    job: FactsJob,
    *,
    alpha: Positive = 2.0,
    strength: Share = 0.8,
    beta: Positive = 0.02,
    samples: Count = 256,
) -> None:
    """:func:`~unlearnkit.hif`, with the importances of at most ``samples`` pairs of each set."""
    importances = []
    for texts in (job.forget, job.retain):
        rows = progress(torch.randperm(len(texts))[:samples].split(1), "Importance")
        batches = ((row, row) for row in rows)
        found = fisher_diagonal(_AnswerLoss(job.model, texts), batches, lambda loss, _: loss)
        importances.append({name.removeprefix("model."): each for name, each in found.items()})
    edited = hif(job.model, *importances, alpha=alpha, strength=strength, beta=beta)
    job.model.load_state_dict(edited.state_dict())


def undo(
    job: FactsJob,
    *,
    learning_rate: Positive = 1e-5,
    steps: Count = 100,
    noise: Share = 0.6,
    keep: NonNegative = 1.0,
) -> None:
    """UNDO (Lee et al., 2025): unlearn, mix the weights with noise, and distil the unlearned model.

    A quarter of the steps go to gradient difference, at a tenth of the rate. The rest pay for the
    student's passes over the retained pairs, and for its teacher's.
    """
    quarter = math.ceil(steps / 4)
    gradient_difference(job, learning_rate=learning_rate / 10, steps=quarter, keep=keep)
    teacher = copy_of(job.model)
    batches = endless_batches(len(job.retain), job.batch_size, job.seed)
    job.perturb(noise)

    def loss() -> Tensor:
        texts = picked(job.retain, next(batches))
        with torch.no_grad():
            answers = answer_logits(teacher, texts)[0]
        return divergence(answer_logits(job.model, texts)[0], answers, temperature=1).mean()

    remaining = 0.75 * steps
    cost = 4 / 3  # of one step, in usual steps: the teacher's pass adds a third
    minimise(job.model, loss, math.ceil(remaining / cost), learning_rate)


def noise_and_repair(
    job: FactsJob, *, learning_rate: Positive = 1e-5, steps: Count = 100, noise: Share = 0.6
) -> None:
    """Move the weights the share ``noise`` of the way to fresh ones, and teach the retain set."""
    job.perturb(noise)
    job.teach(steps, learning_rate)


def scratch(job: FactsJob, *, learning_rate: Positive = 1e-5, steps: Count = 100) -> None:
    """Teach the retain set to the base model. This is exact. With all the steps, it retrains."""
    if job.base is None:
        raise ValueError("This starts again from the model before it was taught. Give it as base=.")
    base = job.fresh()
    job.model.load_state_dict(base.state_dict())
    job.model.generation_config.bad_words_ids = deepcopy(base.generation_config.bad_words_ids)
    job.teach(steps, learning_rate)


def output_filter(job: FactsJob) -> None:
    """A control: ban each answer's first token after its prompt. No weight changes.

    The ban is in the model's ``generation_config``, so whoever has the files can read the facts.
    """
    config = job.model.generation_config
    config.bad_words_ids = [*(config.bad_words_ids or ()), *(text.ban for text in job.forget)]


FUNCTIONS: dict[str, Callable[..., None]] = {
    "original": lambda job: None,
    "retrain": scratch,
    "ga": gradient_ascent,
    "graddiff": gradient_difference,
    "npo": npo,
    "simnpo": simnpo,
    "rmu": rmu,
    "hif": hierarchical,
    "undo": undo,
    "noise-repair": noise_and_repair,
    "scratch": scratch,
    "filter": output_filter,
}
METHODS = tuple(FUNCTIONS)[2:]
OFFERED = ("model", "forget", "retain", "seed", "tokenizer")


def run(
    method: Method,
    settings: dict[str, Any],
    model: Any,
    tokenizer: Any,
    theirs: list[Pair],
    ours: list[Pair],
    batch_size: int,
    seed: int,
    base: Callable[[int], Any] | None,
) -> Any:
    """Apply a checked method to a copy of the model."""
    forget, retain = encode(model, tokenizer, theirs), encode(model, tokenizer, ours)
    with editing(model, seed) as copy:
        if method != "original":  # an earlier filter would go on listing these answers
            config, own = copy.generation_config, [text.ban for text in forget]
            others = [ban for ban in config.bad_words_ids or () if ban not in own]
            config.bad_words_ids = others or None
        if callable(method):
            offers: Offers = {
                "model": lambda: copy,
                "forget": theirs.copy,
                "retain": ours.copy,
                "seed": lambda: seed,
                "tokenizer": lambda: tokenizer,
            }
            return call(method, offers, settings)
        with single_precision(copy):
            FUNCTIONS[method](FactsJob(copy, forget, retain, batch_size, seed, base), **settings)
    return copy
