"""One request to forget, on which each method is run and set beside retraining."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from math import nan
from typing import Any, ClassVar

import pandas as pd

from unlearnkit._core.progress import progress
from unlearnkit.experiments.calling import Method, name_of
from unlearnkit.experiments.trials import Trial, Trials, as_trials

Row = dict[str, Any]


class Experiment:
    """An ``original`` model, the ``retrained`` one, and the ways to edit and to measure a model.

    A domain's subclass has those two attributes and a ``seed``. It supplies :meth:`check`,
    :meth:`apply` and :meth:`evaluate`, and gets tables, sweeps and tuning in return.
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
        found = as_trials(trials, cls.METHODS, one_each=one_each, taken=cls.CONTROLS)
        return [(method, cls.check(method, settings)) for method, settings in found]

    def run(self, method: Method, **settings: Any) -> Row:
        """Run one method, and give its measures and its time.

        If it diverges, the measures are NaN and the ``verdict`` says so.
        """
        self.models.pop(name_of(method), None)
        row: Row = dict.fromkeys(self.COLUMNS, nan)
        try:
            model, seconds = self.apply(method, **settings)
            row |= self.evaluate(model) | self.timing(seconds)
        except FloatingPointError:
            return row | {"verdict": "diverged"}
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
            if method not in ("original", "retrain"):  # which have their rows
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
        table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="method"))
        others = [column for column in table if column not in self.COLUMNS]
        return table.reindex(columns=[*self.COLUMNS, *others])
