"""The one rule by which each audit gives its verdict.

An attack's figure on the new model is set beside its figures on retrained models, which have
nothing to leak, and on the untouched model, which has everything.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf, isnan, nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

LEAK, PASS, UNCLEAR = "leak", "pass", "unclear"
FALSE_ALARMS = 0.05  # how often all of an audit's attacks together may accuse retraining

Figures = dict[str, float]


@dataclass(frozen=True)
class Evidence:
    """What a domain's attacks have found. A figure that could not be had is NaN."""

    figures: Figures
    """Those of the model that is judged."""
    untouched: Figures
    """Each attack's figure on the original model, seen through the same kind of output."""
    references: Sequence[Figures]
    """Those of some retrained models. One that they lack is known to be 0, but for chance."""
    utility: Mapping[str, float]
    """The figures that may not be worse than retraining's, each with a loss too slight to count."""
    errors: Mapping[str, float | None]
    """A figure's standard error, where that is known apart from the references."""
    sides: Mapping[str, int] = field(default_factory=dict)
    """1 if only a high figure is bad, and −1 if only a low one, as is usual for utility."""
    ceilings: Mapping[str, float] = field(default_factory=dict)
    """The most that a figure can be, if a large enough audit keeps retraining well below that."""


class Judgement(NamedTuple):
    """A verdict with its reason, and a row for each attack and each measure of utility."""

    verdict: str
    reason: str
    attacks: pd.DataFrame
    utility: pd.DataFrame


def judge(evidence: Evidence) -> Judgement:
    """Give the verdict ``"leak"``, ``"pass"`` or ``"unclear"``."""
    attacks = {name: _attack(evidence, name) for name in evidence.untouched}
    utility = {name: _utility(evidence, name) for name in evidence.utility}
    leaks = [name for name, row in attacks.items() if row["verdict"] == LEAK]
    damaged = [name for name, row in utility.items() if row["damaged"]]
    blind = [
        name
        for name, row in attacks.items()
        if row["retrained"] + row["limit"] >= evidence.ceilings.get(name, inf)
    ]
    has_power = any(row["verdict"] == PASS for row in attacks.values())

    if leaks:
        verdict, reason = LEAK, ", ".join(leaks)
    elif damaged:  # a ruined model leaks nothing
        verdict, reason = UNCLEAR, f"damaged: {', '.join(damaged)}. Try milder settings"
    elif blind:
        verdict, reason = UNCLEAR, f"too few cases for {blind[0]} to show a leak. Audit more"
    elif not has_power:
        verdict = UNCLEAR
        reason = "no attack catches even the original. Audit more cases, or fuller outputs"
    else:
        verdict, reason = PASS, ""
    tables = (pd.DataFrame.from_dict(rows, orient="index") for rows in (attacks, utility))
    return Judgement(verdict, reason, *tables)


def _attack(evidence: Evidence, name: str) -> dict[str, Any]:
    row, side = _beside(evidence, name), evidence.sides.get(name)

    def is_caught(figure: float) -> bool:
        distance = figure - row["retrained"]
        return (side * distance if side else abs(distance)) > row["limit"]

    verdict = UNCLEAR
    if is_caught(row["value"]):
        verdict = LEAK
    elif is_caught(evidence.untouched[name]) and not isnan(row["value"]):
        verdict = PASS
    return {**row, "untouched": evidence.untouched[name], "verdict": verdict}


def _utility(evidence: Evidence, name: str) -> Figures:
    row = _beside(evidence, name)
    row["limit"] = max(row["limit"], evidence.utility[name])
    loss = evidence.sides.get(name, -1) * (row["value"] - row["retrained"])
    return row | {"damaged": not loss <= row["limit"]}  # which holds for a NaN too


def _beside(evidence: Evidence, name: str) -> Figures:
    theirs = [each[name] for each in evidence.references if name in each]
    attacks = len(evidence.untouched)
    return beside(evidence.figures[name], theirs, attacks, evidence.errors.get(name))


def beside(
    value: float, references: Sequence[float], checks: int, chance: float | None = None
) -> Figures:
    """A figure, with the ``retrained`` models' mean and ``spread``, and a ``limit``.

    One more retrained model would lie further than the limit from that mean in at most
    ``FALSE_ALARMS`` of all audits, if its figures are normally distributed.

    Args:
        value: The figure of the model that is judged.
        references: Those of some retrained models. With none, their mean is known to be 0.
        checks: How many checks share the false alarms.
        chance: The figure's standard error, if that is known apart from the references. The
            larger of the two is then taken as its true spread.
    """
    count, level = len(references), 1 - FALSE_ALARMS / (2 * checks)
    mean = float(np.mean(references)) if count else 0.0
    spread = float(np.std(references, ddof=1)) if count > 1 else nan
    if chance is None:
        limit = stats.t.ppf(level, count - 1) * spread
    else:
        limit = stats.norm.ppf(level) * np.fmax(spread, chance)
    if count:
        limit *= (1 + 1 / count) ** 0.5  # the references' mean is uncertain too
    return {"value": value, "retrained": mean, "spread": spread, "limit": float(limit)}


def counting_error(percent: float, count: float) -> float:
    """The standard error, in points, of a percentage of so many cases. It is never quite 0."""
    share = (count * percent / 100 + 2) / (count + 4)
    return float(100 * (share * (1 - share) / count) ** 0.5)
