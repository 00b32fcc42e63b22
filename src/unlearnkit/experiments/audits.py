"""An experiment that names its attacks, and leaves the rest of its audit to us."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from unlearnkit.experiments.calling import Method
from unlearnkit.experiments.experiment import Experiment
from unlearnkit.experiments.verdicts import Evidence, Figures


class AuditedExperiment(Experiment):
    """An :class:`Experiment` that also supplies :meth:`attack` and :meth:`references`."""

    ATTACKS: ClassVar[Sequence[str]] = ()
    """The figures that may not differ from retraining's."""
    SIDES: ClassVar[Mapping[str, int]] = {}
    """1 for a figure that tells only when it is high, and −1 when low. Others tell either way."""
    CEILINGS: ClassVar[Mapping[str, float]] = {}
    """The most that some figures can be. If a limit lies beyond that, the audit is too small."""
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

    def evidence(self, method: Method, **settings: Any) -> Evidence:
        return self._evidence(self.attack(method, **settings), *self._controls)

    @cached_property
    def _controls(self) -> tuple[Figures, list[Figures]]:
        return self.attack("original"), self.references()

    def _evidence(
        self, figures: Figures, untouched: Figures, references: list[Figures], **errors: float
    ) -> Evidence:
        usual = {name: np.mean([each[name] for each in references]) for name in references[0]}
        return Evidence(
            figures,
            {name: untouched[name] for name in self.ATTACKS},
            references,
            {name: slight for name, slight in self.UTILITY.items() if name in figures},
            {name: self.chance(name, float(mean)) for name, mean in usual.items()} | errors,
            self.SIDES,
            self.CEILINGS,
        )
