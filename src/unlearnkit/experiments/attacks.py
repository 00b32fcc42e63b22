"""Membership attacks in any domain. A *case* is what may have been learned, such as a student.

A *shadow model* is one that the attacker trains for itself, to see what forgetting looks like.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_curve

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Beliefs:
    """An attacker's belief in each case that it is the forget group's. The figure is the AUC."""

    belief: Floats
    member: Flags
    owner: NDArray[Any] | None = None
    """Whose each belief is, if a case can have several."""

    @cached_property
    def _sides(self) -> list[tuple[NDArray[np.intp], NDArray[np.intp], int]]:
        """For the members, then the others: each belief's rank and case, and how many cases."""
        rank = np.unique(self.belief, return_inverse=True)[1]
        owner = np.arange(len(self.belief)) if self.owner is None else self.owner
        sides = []
        for side in (self.member, ~self.member):
            cases, case = np.unique(owner[side], return_inverse=True)
            sides.append((rank[side], case, len(cases)))
        return sides

    def figure(self, rng: np.random.Generator | None = None) -> float:
        """The AUC, after resampling each side's cases if ``rng`` is given."""
        shares = []
        for rank, case, count in self._sides:
            draws = rng.multinomial(count, np.full(count, 1 / count))[case] if rng else None
            weight = np.bincount(rank, draws, len(self.belief))
            shares.append(weight / weight.sum())
        members, others = shares
        return float(members @ (others.cumsum() - others / 2))

    def shuffled(self, rng: np.random.Generator) -> "Beliefs":
        """The same beliefs, with the membership dealt anew among the cases."""
        owner = np.arange(len(self.belief)) if self.owner is None else self.owner
        _, first, case = np.unique(owner, return_index=True, return_inverse=True)
        return replace(self, member=rng.permutation(self.member[first])[case])

    def found(self, false_alarms: float = 0.01) -> float:
        """The share of members found, at no more than that share of the non-members accused."""
        false, true, _ = roc_curve(self.member, self.belief, drop_intermediate=False)
        return float(true[false <= false_alarms].max())


def likelihood_ratio(observed: Floats, shadows: Floats, inside: Flags) -> Floats:
    """U-LiRA: for each case, whether a statistic looks more "forgotten" or more "never seen".

    Each case gets two normal distributions of one width. With few shadow models, the distance
    between their means is mostly noise, so it is shrunk towards all cases', as James and Stein
    would do.

    Args:
        observed: The statistic of each case, in the model under attack.
        shadows: Models × cases: the same, in shadow models after their own unlearning.
        inside: Models × cases: whether that model learned, and then forgot, that case.
    """
    counts = [side.sum(0) for side in (inside, ~inside)]
    forgotten, unseen = (np.average(shadows, axis=0, weights=side) for side in (inside, ~inside))
    scatter = (shadows - np.where(inside, forgotten, unseen)) ** 2
    width = np.sqrt(scatter.sum(0) / (len(shadows) - 2)) + 1e-9 * shadows.std() + 1e-100
    apart = (forgotten - unseen) / width
    noise = np.mean(1 / counts[0] + 1 / counts[1])
    apart = apart.mean() + (1 - noise / max(apart.var(), noise)) * (apart - apart.mean())
    centre = shadows.mean(0) + (0.5 - inside.mean(0)) * apart * width  # half-way between the means
    return np.asarray(apart * (observed - centre) / width)


def alike(values: Floats, delivered: Floats) -> Floats:
    """The values, as the ``delivered`` model's kind of output would show them.

    The n-th smallest becomes the n-th smallest of ``delivered``. That keeps their order, but for
    the ties of a model that shows only its labels, say.
    """
    return np.sort(delivered, axis=None)[np.sort(values, axis=None).searchsorted(values)]


def memberships(shadows: int, cases: int, parts: int, rng: np.random.Generator) -> Flags:
    """Models × cases: which shadow model learns which case. Each is in one model of ``parts``."""
    splits = [rng.permutation(cases) % parts for _ in range(shadows // parts)]
    return np.array([split == part for split in splits for part in range(parts)])


def competition_score(unlearned: Floats, reference: Floats, delta: float = 1e-5) -> float:
    """The forgetting quality of the NeurIPS 2023 competition (Triantafillou et al., 2024).

    Each case gets the ε that its best threshold shows, and 2^−⌊ε / 0.5⌋ points. The score is their
    mean. Few models make any two samples look different, so read it beside retraining's own. The
    competition also tries pairs of thresholds, which we leave out.

    Args:
        unlearned: Models × cases: a statistic after unlearning.
        reference: The same for as many models that never saw the cases.
        delta: δ.
    """
    thresholds = np.concatenate([unlearned, reference])[:, None]  # thresholds × 1 × cases
    ours, theirs = ((side >= thresholds).mean(axis=1) for side in (unlearned, reference))
    higher = np.median(unlearned, axis=0) >= np.median(reference, axis=0)
    missed, false = 1 - np.where(higher, ours, theirs), np.where(higher, theirs, ours)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.fmax((1 - delta - false) / missed, (1 - delta - missed) / false)
    ratios[(missed == 0) != (false == 0)] = 1  # one rate of 0 shows only that the models are few
    epsilon = np.log(ratios.max(axis=0).clip(min=1))
    most = np.ceil(np.log(len(unlearned) - 1))  # the largest ε that so many models can show
    return float(np.where(epsilon < most, 0.5 ** np.floor(epsilon / 0.5), 0).mean())
