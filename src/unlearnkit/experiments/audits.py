"""An experiment whose methods can be attacked, and judged by one rule."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from unlearnkit._core.progress import progress
from unlearnkit.experiments.calling import Method, name_of
from unlearnkit.experiments.experiment import Experiment
from unlearnkit.experiments.sweeps import as_json
from unlearnkit.experiments.trials import Trials
from unlearnkit.experiments.verdicts import LEAK, PASS, UNCLEAR, beside, overall, verdict

Figures = dict[str, float]


class AuditedExperiment(Experiment):
    """An :class:`Experiment` that also supplies :meth:`attack` and :meth:`references`."""

    ATTACKS: ClassVar[Sequence[str]] = ()
    """The figures that may not differ from retraining's."""
    SIDES: ClassVar[Mapping[str, int]] = {}
    """1 for a figure that tells only when it is high, and −1 when low. Others tell either way."""
    UTILITY: ClassVar[Mapping[str, float]] = {}
    """The figures that may not fall below retraining's, each with a loss too slight to count."""

    def attack(self, method: Method, **settings: Any) -> Figures:
        """Run a method and each attack. ``"original"`` and ``"retrain"`` are methods here too."""
        raise NotImplementedError

    def references(self) -> list[Figures]:
        """The same figures for several retrained models."""
        raise NotImplementedError

    def chance(self, check: str, usual: float) -> float | None:
        """The standard error of a figure that is ``usual`` after retraining, if theory gives it."""
        return None

    def audit(self, methods: Trials = "all") -> pd.DataFrame:
        """Attack each method. A row has its figures, its ``verdict``, and the ``reason``.

        The verdict is ``"leak"`` if any attack tells the method from retraining. It is ``"pass"``
        if none does, though at least one tells the original. It is ``"unclear"`` if none tells even
        the original, or if the model is worse than a retrained one: a ruined model leaks nothing.
        ``"original"`` and ``"retrain"`` can be audited too, as controls.
        """
        rows: dict[str, dict[str, Any]] = {}
        for method, settings in progress(self.checked(methods, one_each=True), "Auditing"):
            try:
                figures = self._figures(method, settings)
            except FloatingPointError:
                rows[name_of(method)] = {"verdict": UNCLEAR, "reason": "it diverged"}
            else:
                rows[name_of(method)] = figures | self._conclusion(figures)
        return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="method"))

    def checks(self, method: Method, **settings: Any) -> pd.DataFrame:
        """One method's audit in detail, with a row for each attack.

        ``value`` is the figure, and ``retrained`` and ``spread`` are the retrained models' mean and
        standard deviation. The ``verdict`` is a leak if the value lies over ``limit`` from that
        mean. An attack that does not tell even the original from retraining is unclear.
        """
        (trial,) = self.checked((method, settings))
        rows = self._judged(self._figures(*trial))
        return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="attack"))

    @cached_property
    def _references(self) -> pd.DataFrame:
        return pd.DataFrame(self.references())

    @cached_property
    def _kept(self) -> dict[tuple[str, str], Figures]:
        return {}

    def _figures(self, method: Method, settings: Mapping[str, Any]) -> Figures:
        if callable(method):  # which may have been edited since it last ran
            return self.attack(method, **settings)
        key = method, as_json(settings)
        if key not in self._kept:
            self._kept[key] = self.attack(method, **settings)
        return self._kept[key]

    def _beside(self, check: str, value: float) -> Figures:
        theirs = self._references[check]
        chance = self.chance(check, theirs.mean())
        return beside(value, theirs.tolist(), len(self.ATTACKS), chance)

    def _judged(self, figures: Figures) -> dict[str, dict[str, Any]]:
        original, rows = self._figures("original", {}), {}
        for check in self.ATTACKS:
            row = self._beside(check, figures[check])
            apart = np.array([figures[check], original[check]]) - row["retrained"]
            ours, untouched = self.SIDES[check] * apart if check in self.SIDES else abs(apart)
            word = verdict(ours, row["limit"], sharp=untouched > row["limit"])
            rows[check] = {**row, "verdict": word}
        return rows

    def _conclusion(self, figures: Figures) -> dict[str, Any]:
        words = {check: row["verdict"] for check, row in self._judged(figures).items()}
        word = overall(each for each in words.values() if each != UNCLEAR)
        if word == LEAK:
            return {"verdict": LEAK, "reason": ", ".join(c for c in words if words[c] == LEAK)}
        for check in (each for each in figures if each in self.UTILITY):
            row = self._beside(check, figures[check])
            if row["retrained"] - row["value"] > max(row["limit"], self.UTILITY[check]):
                return {"verdict": UNCLEAR, "reason": f"damaged: {check}"}
        reason = "" if word == PASS else "no attack tells even the original from retraining"
        return {"verdict": word, "reason": reason}
