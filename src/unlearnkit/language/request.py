"""One request to forget facts, on a model that a user brings. Its result is tried."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import torch

from unlearnkit._core.checks import COUNT
from unlearnkit._core.progress import progress
from unlearnkit._core.text import tidy
from unlearnkit.experiments.calling import Method, name_of
from unlearnkit.experiments.trials import filled
from unlearnkit.language.adapters import editing, has_adapter, with_new_adapter
from unlearnkit.language.methods import FUNCTIONS, OFFERED, run
from unlearnkit.language.reading import as_pairs
from unlearnkit.language.scoring import Text, check_causal, encode, scores
from unlearnkit.methods.afresh import check_base
from unlearnkit.methods.classifier import NotForgottenWarning
from unlearnkit.methods.copying import seeded

RATES = (1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2)
ALPHAS = (16.0, 8.0, 4.0, 2.0, 1.0)  # HIF's, which does not train
PASSES = 20  # through the set that a method works on, in each try
KEPT = 0.9  # the share of the retained answers that must stay
EXACT = ("retrain", "scratch")
GUESSING = (*EXACT, "noise-repair", "undo")  # these teach the retain set again, and then guess
_NO_DEFAULT = """There is no default method, since each edit failed our audit on at least one model.
For an exact deletion, name method="retrain" and give base=, the model before it learned the facts.
Or name one of these, and know what it left behind in our runs:
  ga, rmu, hif: many of the facts, and more after a little training on other facts.
  graddiff, npo: facts that come back after such training, and answers that are oddly unlikely.
  simnpo, undo: losses that show who was forgotten, and on some models a part of the facts.
  noise-repair: the least, if it is given base=. Its losses still hint at who was forgotten.
  filter: everything. Another wording gets the answer, and the model's files list the facts."""


def forget(
    model: Any,
    tokenizer: Any,
    forget: Any,
    retain: Any,
    method: Method | None = None,
    *,
    base: Any = None,
    batch_size: int = 16,
    seed: int = 0,
    **settings: Any,
) -> Any:
    """Return a copy of a causal language model that no longer gives some answers.

    **There is no default method,** since none that works from the trained model alone survives our
    audit. With no ``settings``, the method is tried at rising strengths, until the answers are
    gone and nine tenths of the retained ones stay. An answer is gone if the model does not give
    it, and each of its tokens is on average under half as likely as before. A method that
    teaches the retain set again may still guess about one answer in twenty.

    The copy is of the same class, and is saved by its own ``save_pretrained``. Frozen weights stay
    as they are, and the others are trained in single precision. Of a model with an adapter, such
    as LoRA, only the adapter is edited.

    Args:
        model: A causal model of ``transformers`` or ``peft``. It is left as it was.
        tokenizer: Its tokenizer, which needs no padding token. If it has a chat template, a pair
            is the user's turn and the assistant's.
        forget: Pairs ``(prompt, answer)``, :class:`Facts`, or the path of a file for :func:`read`.
        retain: The same, for what must stay.
        method: One of :data:`METHODS`; ``"retrain"``; or a function of ``(model, forget, retain)``
            that returns a model. That gets a copy and the pairs, and the ``tokenizer`` and ``seed``
            if it has such parameters.
        base: The model before it learned these pairs, with or without the adapter. Retraining
            starts from it, and noise moves towards it. Without it, noise moves towards a new
            adapter, or else is random, and erases the model's general knowledge too.
        batch_size: Pairs in each step, of both sets together.
        seed: Decides each random draw.
        settings: The method's keywords, such as ``learning_rate`` and ``steps``.

    Raises:
        ValueError: No strength forgot the answers and kept the others, or ``base`` gives them.

    Warns:
        NotForgottenWarning: Your own settings or function, or the filter, did not do both.
    """
    if method is None:
        raise ValueError(_NO_DEFAULT)
    usual = filled(method, settings, FUNCTIONS, OFFERED)
    COUNT.check("batch_size", batch_size)
    check_causal(model, tokenizer)
    if method == "filter" and has_adapter(model):
        raise ValueError("An adapter's files cannot hold the filter. Use merge_and_unload().")
    theirs, ours = as_pairs(forget, "the forget set"), as_pairs(retain, "the retain set")
    kept = {tuple(map(tidy, pair)) for pair in ours}
    if both := [pair for pair in theirs if tuple(map(tidy, pair)) in kept]:
        raise ValueError(f"The pair {both[0]!r:.80} is in both sets. Take it out of one.")
    leaving, staying = (_Watched(model, encode(model, tokenizer, each)) for each in (theirs, ours))
    # A guess gets one in twenty, and seldom two standard deviations more.
    luck = int(len(theirs) / 20 + len(theirs) ** 0.5 / 2)
    if base is not None:
        base = _checked_base(model, base, seed)
        if (known := int(scores(base, leaving.texts, bans=False).given.sum())) > luck:
            raise ValueError(
                f"base already gives {known} of the {len(theirs)} answers to forget, so starting "
                "from it would keep them. Give the model from before it learned them."
            )

    searching = bool(usual) and not settings
    count = len(ours if method in GUESSING else theirs)
    tries = _strengths(usual, math.ceil(PASSES * count / batch_size)) if searching else [{}]
    starts, reports = None if base is None else lambda _: base, []
    for each in progress(tries, "Strengths"):
        new = run(method, usual | each, model, tokenizer, theirs, ours, batch_size, seed, starts)
        given, likely = leaving.in_model(new)
        still = int(given.sum() if method in EXACT else (given | likely).sum())
        given, likely = staying.in_model(new)
        stay = float(torch.where(staying.given, given, likely).double().mean())
        if still <= (luck if method in GUESSING else 0) and stay >= KEPT:
            return new
        report = f"still knows {still / len(theirs):.0%} of the answers to forget, and has kept "
        reports.append(f"{report}{stay:.0%} of the retained ones")
    if searching:
        listed = "".join(f"\n  With {a}, it {b}." for a, b in zip(tries, reports, strict=True))
        raise ValueError(
            f"{method} could not forget these answers while the retained ones stay.{listed}\nTry "
            "another method, or give settings of your own, to get their model with a warning."
        )
    warnings.warn(
        f"After {name_of(method)}, the model {reports[0]}.", NotForgottenWarning, stacklevel=2
    )
    return new


def _strengths(usual: dict[str, Any], steps: int) -> list[dict[str, Any]]:
    """The settings to try, the mildest first."""
    if "learning_rate" not in usual:
        return [{"alpha": alpha} for alpha in ALPHAS]
    return [{"learning_rate": rate, "steps": max(usual["steps"], steps)} for rate in RATES]


class _Watched:
    """Some answers, and how well the old model's weights knew them."""

    def __init__(self, model: Any, texts: Sequence[Text]) -> None:
        self.texts = texts
        self.loss, self.length, self.given, _, _ = scores(model, texts, bans=False)

    def in_model(self, model: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """Whether its weights give each, and whether a token of each is half as likely or more."""
        now = scores(model, self.texts, bans=False)
        return now.given, (now.loss - self.loss) / self.length < math.log(2)


def _checked_base(model: Any, base: Any, seed: int) -> Any:
    with seeded(seed):
        base = with_new_adapter(base, model)
    if not has_adapter(model):
        check_base(model, base)
        return base
    with editing(model, seed) as thawed:
        check_base(thawed, base)
    return base
