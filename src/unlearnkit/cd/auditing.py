"""Audit a way of forgetting students: attack it, and attack retraining in the same ways."""

from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import unlearnkit
from unlearnkit._core.checks import Range, Seed, validated
from unlearnkit.cd import mia
from unlearnkit.cd.exam import Exam
from unlearnkit.cd.experiment import Experiment, prepare
from unlearnkit.cd.mia import RATIO
from unlearnkit.cd.models.sisa import train_sharded
from unlearnkit.cd.models.training import DEFAULTS, Architecture, Settings, trains_itself
from unlearnkit.experiments.attacks import Beliefs
from unlearnkit.experiments.calling import Method, name_of
from unlearnkit.experiments.verdicts import LEAK, UNCLEAR, judge

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RESAMPLES = 500
COLUMNS = ["value", "low", "high", "found", "retrained", "spread", "limit", "flagged"]


@dataclass(frozen=True, eq=False)
class Audit:
    """The result of :func:`audit`. Printing it gives the verdict, the reason and the table.

    Attributes:
        method: What was audited.
        verdict: ``"leak"``, ``"pass"`` or ``"unclear"``, by :ref:`the rule of each audit
            <verdicts>`.
        reason: The attacks that found a leak, or what a pass would need.
        table: A row for each check. ``value`` is an attack's figure, or a measure of utility.
            ``low`` and ``high`` bound its 95% interval, from resampling students. ``found`` is the
            true-positive rate at 1% false positives. ``retrained`` and ``spread`` are the retrained
            models' mean and standard deviation, and a check is ``flagged`` if it lies over
            ``limit`` from that mean.
        time: What the method took, as a fraction of retraining's time.
        is_listed: Whether the model still has the students' ids.
    """

    method: str
    verdict: str
    reason: str
    table: pd.DataFrame = field(repr=False)
    time: float
    is_listed: bool = False

    def __str__(self) -> str:
        said = f"{self.verdict}: {self.reason}." if self.reason else f"{self.verdict}."
        if self.is_listed:
            said += " The model still lists the students' ids."
        return f"{said}\n\n{self.table.round(3).to_string(na_rep='')}"

    def plot(self) -> "Figure":
        """Draw each check against retraining's band. This needs the ``plots`` extra."""
        # A short way to write this call. Nothing else in cd knows of plots.
        figure: Figure = unlearnkit.__getattr__("plots").audits({self.method: self.table})
        return figure


@validated
def audit(
    data: Exam,
    method: Method = "erase",
    ratio: float = 0.05,
    seed: Seed = 0,
    *,
    architecture: Architecture = "privacycd",
    settings: Settings = DEFAULTS,
    **options: Any,
) -> Audit:
    """Rehearse a request on this data, attack the result in eight ways, and give a verdict.

    An attack needs students who were never trained on, and a real model has none. So this audits a
    *method* on your data, with models of its own and a random group to forget. That takes about 30
    trainings. To audit several methods on the same models, use :class:`Auditor`.

    Args:
        data: The exam.
        method: A name or a function, as :func:`forget` takes it. With ``"sisa"``, the models are
            trained in shards. The controls are ``"original"``, which does nothing, ``"retrain"``,
            and ``"drop-rows"``, which removes the students' rows and repairs nothing.
        ratio: The fraction of the students to forget. With more, a smaller leak can be seen.
        seed: Decides the groups and the models.
        architecture: The model to train.
        settings: Its size, and how to train it.
        options: The method's own settings.
    """
    Experiment.checked((method, options))
    RATIO.check("ratio", ratio)
    try:
        mia.split(data, ratio, seed)
    except ValueError as error:
        reason = f"no audit could be run. {str(error).rstrip('.')}"
        return Audit(name_of(method), UNCLEAR, reason, pd.DataFrame(columns=COLUMNS), np.nan)
    if method == "sisa" and not trains_itself(architecture):
        architecture = partial(train_sharded, architecture=architecture)
    auditor = Auditor(data, ratio, seed, architecture=architecture, settings=settings)
    return auditor.check(method, **options)


class Auditor:
    """The models that an audit needs, trained once. It takes the arguments of :func:`audit`.

    Args:
        references: How many retrained models give the spread that each check is set against.
        shadows: How many models the attacker trains for itself, a multiple of 3. Each learns from
            the retained students and a random third of the suspects.

    Attributes:
        experiment: The groups and the original model, from :func:`prepare`.
    """

    def __init__(
        self,
        data: Exam,
        ratio: float = 0.05,
        seed: int = 0,
        *,
        architecture: Architecture = "privacycd",
        settings: Settings = DEFAULTS,
        references: int = 8,
        shadows: int = 18,
    ) -> None:
        Range(3, whole=True).check("references", references)
        Range(6, whole=True).check("shadows", shadows)
        if shadows % 3:
            raise ValueError(f"shadows must be a multiple of 3; got {shadows}.")
        self.experiment = prepare(data, ratio, seed, architecture=architecture, settings=settings)
        self._rehearsal = self.experiment.rehearsal(references, shadows)

    def check(self, method: Method = "erase", **options: Any) -> Audit:
        """Audit one method. It is run on the original model, and on each shadow model."""
        Experiment.checked((method, options))
        evidence, guesses, is_listed, seconds = self._rehearsal.run(method, **options)
        verdict, reason, attacks, utility = judge(evidence)
        attacks["flagged"], utility["flagged"] = attacks["verdict"] == LEAK, utility["damaged"]
        table = pd.concat([attacks, utility]).reindex(columns=COLUMNS).rename_axis("check")
        rng = np.random.default_rng([self.experiment.seed, 4])
        for name, each in guesses.items():
            figures = [each.figure(rng) for _ in range(RESAMPLES)]
            table.loc[name, ["low", "high"]] = np.percentile(figures, [2.5, 97.5])
            if isinstance(each, Beliefs):
                table.loc[name, "found"] = each.found()
        time = seconds / self.experiment.retraining_seconds
        return Audit(name_of(method), verdict, reason, table, time, is_listed)
