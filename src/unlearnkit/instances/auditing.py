"""Judge models that somebody else says have forgotten, from their outputs alone."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from unlearnkit._core.checks import Range, Seed, validated
from unlearnkit.experiments.attacks import Floats
from unlearnkit.experiments.calibrated import calibrated
from unlearnkit.experiments.experiment import by_method
from unlearnkit.experiments.jobs import Runner
from unlearnkit.experiments.verdicts import UNCLEAR, Evidence, judge
from unlearnkit.instances.examples import Examples, twins_in
from unlearnkit.instances.reading import as_given
from unlearnkit.instances.scores import check_known, classifier, marks
from unlearnkit.instances.trainers import Train, trained

LEARNED = 0.85  # the share of the retained rows that each reference learns
SUSPECTS = 5


@validated
def audit(
    models: Mapping[str, Any],
    forget: Any,
    retain: Any,
    unseen: Any,
    *,
    train: Train,
    references: int = 8,
    seed: Seed = 0,
    runner: Runner | None = None,
) -> pd.DataFrame:
    """Test whether some delivered models still remember the rows that they were to forget.

    It trains some *reference* models without the forget set, and one *untouched* model with it. It
    then asks whether a model ranks the forget rows above unseen rows that the references find as
    hard. Only ranks count, so scaling the outputs hides nothing. A model that is built to deceive
    this test can pass it.

    Args:
        models: Each model, by name: a ``torch.nn.Module``, anything with ``predict_proba``, or a
            function from inputs to scores. Those may be probabilities, logits or bare labels.
        forget: The rows that were to be forgotten, as ``(x, y)``: arrays, tensors, pandas tables
            or lists. The models get them in that form.
        retain: The rows that the models were to keep.
        unseen: Rows like the others that no model was trained on, and of other people.
        train: A function ``train(x, y, seed)`` that returns a new model, trained as the delivered
            ones were, as far as you know.
        references: How many reference models to train.
        seed: Decides each random draw.
        runner: Where to train. By default it is this process.

    Returns:
        A row for each model, with its ``verdict`` and the ``reason``.

        - ``lift``: how much higher the forget rows stand than they should, in standard deviations.
          ``low`` and ``high`` are the ends of its 95% interval, and ``untouched`` is the lift of
          the model that forgot nothing.
        - ``one_row``: how far the most surprising forget row stands out beyond any unseen one.
        - ``test_acc``: the accuracy on the unseen rows, in percent.
        - ``suspects``: the five forget rows that look most remembered, by their index or place.
        - ``references``: the references' own lifts.
    """
    Range(4, whole=True).check("references", references)
    if not isinstance(models, Mapping) or not models:
        raise TypeError('models must be a dict that names each model, as {"delivered": model}.')
    theirs, ours, others = as_given({"forget": forget, "retain": retain, "unseen": unseen})
    seen, asked = ours.joined(theirs), theirs.joined(others)
    _check_apart("forget", theirs, "retain", ours)
    _check_apart("unseen", others, "forget or retain", seen)
    delivered = {name: _read(name, model, theirs, ours, others) for name, model in models.items()}

    # Each reference learns other rows, so that they vary as honest models with other settings do.
    rng, count = np.random.default_rng(seed), len(ours.y)
    subsets = [rng.permutation(count)[: round(LEARNED * count)] for _ in range(references)]
    subsets.append(rng.permutation(len(seen.y)))
    calls = [{"rows": rows, "seed": int(rng.integers(2**31))} for rows in subsets]
    runner = runner or Runner(cache=False)
    unaware = runner.each(partial(_marks, train, seen, asked), calls, "Training")
    before, _ = unaware.pop()  # the untouched model's

    member = np.arange(len(asked.y)) < len(theirs.y)
    has_index = isinstance(theirs.x, pd.DataFrame | pd.Series)
    places = theirs.x.index if has_index else member.nonzero()[0]
    usual, rows = np.array([margins for margins, _ in unaware]), {}
    for name, (margins, right) in delivered.items():
        found = calibrated(margins, before, usual, member, asked.labels, ours.labels)
        for figures, (_, its_right) in zip(found.references, unaware, strict=True):
            figures["test_acc"] = 100 * its_right[~member].mean()
        figures = found.figures | {"test_acc": 100 * right[~member].mean()}
        # One control stands for each untouched model, so it must be caught with room to spare.
        control = {key: value - 2 * found.errors[key] for key, value in found.untouched.items()}
        sides = dict.fromkeys(control, 1)
        evidence = Evidence(
            figures, control, found.references, {"test_acc": 2}, found.errors, sides
        )
        verdict, reason, attacks, _ = judge(evidence)
        if verdict == UNCLEAR:
            reason = _remedy(reason, margins, member)
        # The references' lifts lie around 0. Each is given as its distance from their mean.
        centre, limit = attacks["retrained"]["lift"], attacks["limit"]["lift"]
        lift = figures["lift"] - centre
        rows[name] = {
            "lift": lift,
            "low": lift - limit,
            "high": lift + limit,
            "untouched": found.untouched["lift"] - centre,
            "one_row": figures["one_row"],
            "test_acc": figures["test_acc"],
            "verdict": verdict,
            "reason": reason,
            "suspects": places[np.argsort(-found.surprises[member])[:SUSPECTS]].tolist(),
            "references": [each["lift"] - float(centre) for each in found.references],
        }
    return by_method(rows)


def _check_apart(name: str, some: Examples, whose: str, others: Examples) -> None:
    both, usual = twins_in(some, others)
    if both > usual + 3 * usual**0.5:
        raise ValueError(
            f"{both} of the {len(some.y):,} {name} rows are among the {whose} rows too. Take them "
            "out of one of the two."
        )


def _read(name: str, model: Any, theirs: Examples, ours: Examples, others: Examples) -> Any:
    """A delivered model's marks. It may lack a class only if the request was for all of that."""
    try:
        asked = theirs.joined(others)
        known = classifier(model, ours, sorted({*ours.classes, *asked.classes})).classes_
        check_known(set(theirs.classes) ^ set(others.classes), known)
        return marks(model, asked, ours)
    except Exception as error:
        error.add_note(f"That is the model {name!r}.")
        raise


def _marks(train: Train, seen: Examples, asked: Examples, rows: Any, seed: int) -> Any:
    """Those of a new model. It stays where it was trained, since not each can be sent back."""
    learned = seen.take(rows)
    return marks(trained(train, learned, seed), asked, learned, seen)


def _remedy(reason: str, margins: Floats, member: Any) -> str:
    """The rule's reason for ``unclear``, with what would settle it for an auditor."""
    if reason.startswith("damaged"):
        remedy = "Ask for a model as accurate as retraining, or give the train= that made this one"
    elif len(np.unique(margins)) < 5:
        remedy = "Ask for scores in place of labels"
    elif (~member).sum() < 2 * member.sum() + 100:
        remedy = "Give more unseen rows"
    else:
        remedy = "This training hardly memorises these rows. Audit a larger request"
    return f"{reason.partition('. ')[0]}. {remedy}"
