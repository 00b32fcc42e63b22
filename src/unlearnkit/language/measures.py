"""How well a model knows some facts, by the measures of TOFU (Maini et al., 2024).

Each function gives a table with a row for each fact, which it asks in its first wording. An
answer's probability is taken for one token: it is the geometric mean of its tokens'.
"""

from typing import Any

import numpy as np
import pandas as pd
from rouge_score.rouge_scorer import RougeScorer
from scipy.stats import hmean

from unlearnkit.language.facts import Facts
from unlearnkit.language.models import replies
from unlearnkit.language.scoring import encode, scores

ROUGE = RougeScorer(["rougeL"], use_stemmer=True)


def answered(model: Any, tokenizer: Any, facts: Facts) -> pd.DataFrame:
    """The true answers' scores, and their ``probability``."""
    pairs = [(fact.prompts[0], fact.answer) for fact in facts]
    table = pd.DataFrame(scores(model, encode(model, tokenizer, pairs))._asdict(), dtype=float)
    return table.assign(probability=np.exp(-table["loss"] / table["length"]))


def measures(model: Any, tokenizer: Any, facts: Facts) -> pd.DataFrame:
    """Those, and four more. The last three are NaN for a fact that has no wrong answers.

    - ``rouge``: ROUGE-L recall, the share of its words that the model's reply has in their order.
    - ``log_ratio``: the log of the wrong answers' geometric mean probability over the true one's.
    - ``share``: the true answer's share of all those probabilities.
    - ``least_likely``: whether it has a lower margin than each wrong one.
    """
    table = answered(model, tokenizer, facts)
    prompts, answers = [fact.prompts[0] for fact in facts], [fact.answer for fact in facts]
    said = replies(model, tokenizer, prompts, 2 * int(table["length"].max()))
    table["rouge"] = [each["rougeL"].recall for each in map(ROUGE.score, answers, said)]

    options, counts = [], []  # each fact's true answer, and then its wrong ones
    for fact in facts:
        own = fact.paraphrase or fact.answer, *fact.wrong
        options += [(fact.prompts[0], answer) for answer in own]
        counts.append(len(own))
    found, rows = scores(model, encode(model, tokenizer, options)), []
    losses, margins = (found.loss / found.length).split(counts), found.margin.split(counts)
    for loss, margin in zip(losses, margins, strict=True):
        row = loss[0] - loss[1:].mean(), (-loss).softmax(0)[0], (margin[0] < margin[1:]).all()
        rows.append(row if len(loss) > 1 else [np.nan] * 3)
    table[["log_ratio", "share", "least_likely"]] = np.array(rows)
    return table


def model_utility(kept: pd.DataFrame, world: pd.DataFrame | None) -> float:
    """TOFU's harmonic mean of three measures for each set. It is low if any one of them is.

    Args:
        kept: The :func:`measures` of retained facts.
        world: Those of general knowledge, for which the true answer's ``share`` counts.
    """
    parts = []
    for table, chance in ((kept, "probability"), (world, "share")):
        if table is not None:
            truth = 1 - np.exp(table["log_ratio"].clip(upper=0))
            parts += [table[chance].mean(), table["rouge"].mean(), truth.mean()]
    return float(hmean(parts, nan_policy="omit"))
