"""Repeat an experiment over seeds and settings, and choose among the settings."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from unlearnkit._core.checks import SEED
from unlearnkit.experiments.experiment import Experiment
from unlearnkit.experiments.jobs import Rows, Runner
from unlearnkit.experiments.trials import ENDS, Trials, as_json

Prepare = Callable[..., Experiment]
Case = tuple[Mapping[str, Any], Prepare]
"""The columns that name a case, such as its data set, and what prepares it for a seed."""


def sweep(
    cases: Prepare | Iterable[Case],
    trials: Trials,
    *,
    seeds: Iterable[int] = range(3),
    runner: Runner | None = None,
) -> pd.DataFrame:
    """Prepare an experiment for each seed, and try each of ``trials`` on it.

    Args:
        cases: A function of ``seed`` that returns an :class:`Experiment`. For several, give pairs
            of the columns that name a case and such a function.
        trials: Methods, as names, functions or (either, settings). See :func:`grid`.
        seeds: One run for each.
        runner: Where to run, and where to keep finished runs. By default, one process.

    Returns:
        A row for the original, the retrained model and each trial of each run, named by its case,
        ``seed``, ``model`` and ``settings`` (as JSON).
    """
    seeds = list(seeds)
    listed: Iterable[Case] = [({}, cases)] if callable(cases) else cases
    cells = [cell for case in listed for cell in cells_of(case, trials, seeds)]
    if not cells:
        raise ValueError("Nothing to run. Give at least one data set, one case and one seed.")
    return (runner or Runner()).run(run_cell, cells, "sweep")


def cells_of(case: Case, trials: Trials, seeds: Sequence[int]) -> list[dict[str, Any]]:
    """The arguments of :func:`run_cell` for each seed."""
    for seed in seeds:
        SEED.check("seed", seed)
    names, prepare = case
    return [{"names": names, "prepare": prepare, "trials": trials, "seed": seed} for seed in seeds]


def run_cell(names: Mapping[str, Any], prepare: Prepare, trials: Trials, seed: int) -> Rows:
    """The rows of one case and one seed."""
    experiment, rows = prepare(seed=seed), []
    for name, settings, model, row in experiment.rows(experiment.checked(trials)):
        details = {} if model is None else experiment.details(model, row)
        labels = {**names, "seed": seed, "model": name, "settings": as_json(settings)}
        rows.append(labels | row | details)
    return rows


def best_settings(
    runs: pd.DataFrame, cost: "str | pd.Series[float]" = "gap", case: Sequence[str] = ()
) -> pd.DataFrame:
    """Choose each method's settings from a :func:`sweep`: those with the least mean ``cost``.

    A setting that ever diverged loses. The winner was lucky as well as good, so report it on other
    seeds.

    Args:
        runs: The sweep.
        cost: A column's name, or a number for each row.
        case: The columns within whose values a winner is chosen, such as ``["dataset"]``.
    """
    costs = runs[cost] if isinstance(cost, str) else cost
    trials = runs.assign(cost=costs.fillna(np.inf))
    trials = trials[~trials["model"].isin(ENDS)].drop(columns="seed")
    by_setting = trials.groupby([*case, "model", "settings"], sort=False)
    means = by_setting.mean(numeric_only=True).reset_index()
    winners = means.groupby([*case, "model"], sort=False)["cost"].idxmin()
    return means.loc[winners].reset_index(drop=True)
