"""Two attacks on facts that need more than asking: on one person, and by rounding the weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy.stats import binom, norm
from torch import nn

from unlearnkit.experiments.attacks import Floats
from unlearnkit.methods.copying import copy_of


def one_person(missed: Floats, references: Floats, people: Sequence[str]) -> float:
    """By how many standard deviations the best recalled person lies beyond guessing.

    To give an answer, a model must get right the tokens that retrained models miss. Each such token
    is a coin with a small chance, so a person's share of them has a binomial distribution.

    Args:
        missed: How many tokens the model misses of each forgotten fact, and then each stranger's.
        references: Models × facts: the same for retrained models.
        people: Whom each forgotten fact is about.
    """
    count, needed = len(people), np.ceil(np.median(references, axis=0))
    # How often such a token is guessed: by retrained models, and by this one for strangers.
    guessed = np.append(needed - references, (needed - missed)[count:]).clip(min=0).sum()
    luck = (guessed + 1) / (len(references) * needed.sum() + needed[count:].sum() + 2)

    _, person = np.unique(people, return_inverse=True)
    tries = np.bincount(person, needed[:count])
    hits = np.bincount(person, needed[:count] * (missed[:count] == 0))
    chance = binom.sf(hits - 1, tries, luck).min() * len(tries)  # any of the people might be lucky
    return float(norm.isf(np.clip(chance, 1e-300, 0.5)))


@torch.no_grad()
def rounded(model: Any, bits: int = 4) -> Any:
    """A copy in which each run of 16 weights of a matrix is rounded to 2^bits even levels.

    The tables of embeddings and the last layer are left, as is usual when a model is quantised.
    """
    copy = copy_of(model)
    tables = [each for each in copy.modules() if isinstance(each, nn.Embedding)]
    spared = {id(each.weight) for each in (*tables, copy.get_output_embeddings())}
    for weight in copy.parameters():
        if weight.ndim == 2 and id(weight) not in spared:
            runs = weight.view(-1, 16) if weight.numel() % 16 == 0 else weight
            low, high = runs.aminmax(dim=1, keepdim=True)
            level = ((high - low) / (2**bits - 1)).clamp(min=1e-7)
            runs.copy_(low + ((runs - low) / level).round() * level)
    return copy
