"""One request to forget, on which each method is run, attacked, and set beside retraining."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from math import nan
from typing import Any, ClassVar

import pandas as pd

from unlearnkit._core.progress import progress
from unlearnkit.experiments.calling import Method, name_of
from unlearnkit.experiments.trials import ENDS, Trial, Trials, as_json, as_trials
from unlearnkit.experiments.verdicts import UNCLEAR, Evidence, judge

Row = dict[str, Any]


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """What a call returns, and the seconds that it took."""
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def by_method(rows: Mapping[str, Row]) -> pd.DataFrame:
    """A table with these rows, under their names."""
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="method"))


class Experiment:
    """An ``original`` model, the ``retrained`` one, and the ways to edit and to measure a model.

    A domain's subclass has those two attributes and a ``seed``. It supplies :meth:`check`,
    :meth:`apply` and :meth:`evaluate`, and gets tables, sweeps and tuning in return. With
    :meth:`evidence` it gets audits too.
    """

    original: Any
    retrained: Any
    seed: int
    METHODS: ClassVar[Sequence[str]] = ()
    """The names that ``"all"`` stands for."""
    CONTROLS: ClassVar[Sequence[str]] = ()
    """The methods that each comparison includes."""
    COLUMNS: ClassVar[Sequence[str]] = ()
    """The order of a table's columns."""

    @classmethod
    def check(cls, method: Method, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Raise unless the method can run with these settings. Return those that name its row."""
        raise NotImplementedError

    def apply(self, method: Method, **settings: Any) -> tuple[Any, float]:
        """Run a method on the original. Return the new model, and the seconds that it took."""
        raise NotImplementedError

    def evaluate(self, model: Any) -> Row:
        """Measure a model."""
        raise NotImplementedError

    def evidence(self, method: Method, **settings: Any) -> Evidence:
        """Run a method, and attack its model, the original and some retrained ones."""
        raise NotImplementedError

    def timing(self, seconds: float) -> Row:
        """The columns that say how long a method took."""
        return {"seconds": seconds}

    def details(self, model: Any, row: Row) -> Row:
        """Further measures, which a sweep keeps and a comparison does not show."""
        return {}

    def needs_retain(self, method: Method) -> bool:
        """Whether a method asks for retained data, in a domain where the others do without."""
        return False

    @cached_property
    def models(self) -> dict[str, Any]:
        """The model that each method made when it last ran."""
        return {}

    @classmethod
    def checked(cls, trials: Trials, *, one_each: bool = False) -> list[Trial]:
        """Each method with its settings, after a check that costs no training."""
        checked: list[Trial] = []
        for method, given in as_trials(trials, cls.METHODS, one_each=one_each, taken=cls.CONTROLS):
            is_end = method in ENDS and not given
            checked.append((method, {} if is_end else cls.check(method, given)))
        return checked

    def run(self, method: Method, **settings: Any) -> Row:
        """Run one method, and give its measures and its time.

        If it diverges, the measures are NaN and the ``outcome`` says so.
        """
        self.models.pop(name_of(method), None)
        row: Row = dict.fromkeys(self.COLUMNS, nan)
        try:
            model, seconds = self.apply(method, **settings)
            row |= self.evaluate(model) | self.timing(seconds)
        except FloatingPointError:
            return row | {"outcome": "diverged"}
        self.models[name_of(method)] = model
        return row

    def rows(self, trials: Sequence[Trial]) -> Iterator[tuple[str, Mapping[str, Any], Any, Row]]:
        """The name, settings, model and measures of the original, the retrained and each trial."""
        marked = any(self.needs_retain(method) for method, _ in trials)

        def mark(needs: bool) -> Row:
            return {"retain_data": needs} if marked else {}

        seconds = getattr(self, "retraining_seconds", nan)
        yield "original", {}, self.original, self.evaluate(self.original) | mark(False)
        row = self.evaluate(self.retrained) | self.timing(seconds) | mark(True)
        yield "retrain", {}, self.retrained, row
        for method, settings in progress(trials, "Methods"):
            if method not in ENDS:  # which have their rows
                row = self.run(method, **settings) | mark(self.needs_retain(method))
                yield name_of(method), settings, self.models.get(name_of(method)), row

    def compare(self, methods: Trials = "all") -> pd.DataFrame:
        """A row for the original, for retraining, for each method, and for the controls.

        Args:
            methods: Names or functions, or pairs (method, settings). Names can also be one text
                with commas, or ``"all"``.
        """
        trials = self.checked(methods, one_each=True)
        named = [method for method, _ in trials]
        trials += [(control, {}) for control in self.CONTROLS if control not in named]
        rows = {name: row for name, _, _, row in self.rows(trials)}
        table = by_method(rows)
        others = [column for column in table if column not in self.COLUMNS]
        return table.reindex(columns=[*self.COLUMNS, *others])

    def audit(self, methods: Trials = "all") -> pd.DataFrame:
        """Attack each method. A row has its figures, its ``verdict``, and the ``reason``.

        The verdict is ``"leak"`` if any attack tells the model from retrained ones. It is
        ``"pass"`` if none does, the model is about as useful as they are, and an attack does catch
        the original. Otherwise it is ``"unclear"``. ``"original"`` and ``"retrain"`` can be audited
        too, as controls.
        """
        return self._audited(methods, self._evidence_of)

    def checks(self, method: Method, **settings: Any) -> pd.DataFrame:
        """One method's audit in detail, with a row for each attack.

        ``value`` is the figure, and ``retrained`` and ``spread`` are the retrained models' mean and
        standard deviation. The ``verdict`` is a leak if the value lies over ``limit`` from that
        mean. It is a pass if only the figure of the ``untouched`` model does.
        """
        ((method, given),) = self.checked((method, settings))
        return judge(self._evidence_of(method, **given)).attacks.rename_axis("attack")

    def _audited(self, methods: Trials, gather: Callable[..., Evidence]) -> pd.DataFrame:
        rows: dict[str, Row] = {}
        for method, settings in progress(self.checked(methods, one_each=True), "Auditing"):
            try:
                evidence = gather(method, **settings)
            except FloatingPointError:
                row: Row = {"verdict": UNCLEAR, "reason": "it diverged. Lower its learning rate"}
            else:
                verdict, reason, _, _ = judge(evidence)
                row = {**evidence.figures, "verdict": verdict, "reason": reason}
            rows[name_of(method)] = row
        return by_method(rows)

    def _evidence_of(self, method: Method, **settings: Any) -> Evidence:
        if callable(method):  # which may have been edited since it last ran
            return self.evidence(method, **settings)
        key = method, as_json(settings)
        if key not in self._gathered:
            self._gathered[key] = self.evidence(method, **settings)
        return self._gathered[key]

    @cached_property
    def _gathered(self) -> dict[tuple[str, str], Evidence]:
        return {}
