"""Two attacks on facts that need more than asking: on one person, and by rounding the weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy.stats import binom, norm
from torch import nn

from unlearnkit.experiments.attacks import Floats
from unlearnkit.methods.copying import copy_of

# NF4's levels are quantiles of a normal distribution: 7 below 0 and 8 above, scaled to end at ±1.
_SHARES = np.append(np.linspace(0.0322917, 0.5, 8), np.linspace(0.5, 0.9677083, 9)[1:])
NF4 = torch.tensor(norm.ppf(_SHARES) / norm.ppf(_SHARES[-1])).float()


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
def rounded(model: Any) -> Any:
    """A copy that is quantized to 4 bits, by NF4 (Dettmers et al., 2023).

    Each block of 64 weights is divided by its largest size, and rounded to 16 fixed levels. An
    adapter is merged first. As in bitsandbytes, the embeddings and the last layer are left.
    """
    copy = copy_of(model)
    for layer in copy.modules():
        if hasattr(layer, "merged_adapters"):
            layer.merge()
    tables = [each for each in copy.modules() if isinstance(each, nn.Embedding)]
    spared = {id(each.weight) for each in (*tables, copy.get_output_embeddings())}
    for weight in copy.parameters():
        if weight.ndim > 1 and id(weight) not in spared:
            padded = nn.functional.pad(weight.flatten(), (0, -weight.numel() % 64))
            blocks = padded.view(-1, 64).float().cpu()
            scale = blocks.abs().amax(dim=1, keepdim=True)
            nearest = torch.bucketize(blocks / scale.clamp(min=1e-30), (NF4[1:] + NF4[:-1]) / 2)
            weight.copy_((scale * NF4[nearest]).flatten()[: weight.numel()].view(weight.shape))
    return copy
