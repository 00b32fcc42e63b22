"""From runs to tables: means with intervals, for a page, a spreadsheet or a paper."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from unlearnkit._core.files import write_atomically
from unlearnkit._core.text import as_cell

_CASES = ("dataset", "architecture", "ratio", "label")
_MAIN = ("auc", "mia_auc", "rank_correlation", "ua", "ra", "ta", "mia", "gap")
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[*"}  # at the start of a row, they would belong to \\
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"±": r"$\pm$", "–": "--", "↓": r"$\downarrow$", "↑": r"$\uparrow$"}
)


def interval(values: ArrayLike) -> tuple[float, float]:
    """Compute the mean of some runs, and half the width of its 95% interval, by Student's t.

    To compare two methods, pass their differences seed by seed. One run gives a width of NaN.
    """
    runs = np.asarray(values, dtype=np.float64)
    if runs.ndim != 1 or len(runs) == 0:
        raise ValueError(f"interval needs one number for each run; got the shape {runs.shape}.")
    error = pd.Series(runs).sem(skipna=False)
    return float(runs.mean()), float(stats.t.ppf(0.975, len(runs) - 1) * error)


def summary(runs: pd.DataFrame, *measures: str, digits: int = 3) -> pd.DataFrame:
    """Each model of a ``sweep`` as text: the mean over the seeds ± half its 95% interval.

    ``measures`` are the columns to show. By default they are the main ones.
    """
    keys = [name for name in _CASES if name in runs and runs[name].nunique() > 1] + ["model"]
    if runs.groupby(keys)["settings"].nunique().max() > 1:
        keys.append("settings")
    numbers = runs.select_dtypes("number").columns.drop([*_CASES, "seed"], errors="ignore")
    main = [name for name in _MAIN if name in runs]
    shown = list(measures) or (main if len(main) > 1 else list(numbers))
    groups: Any = runs.groupby(keys, sort=False)[shown]
    table = pd.DataFrame(groups.agg(lambda values: spell(*interval(values), digits)))
    if "retain_data" in runs:
        table["retain_data"] = runs.groupby(keys, sort=False)["retain_data"].any()
    return table


def latex(table: pd.DataFrame, *measures: str, digits: int = 3) -> str:
    """A table for a paper, as a ``tabular`` that needs the package booktabs. Its text is escaped.

    A sweep is shown as its :func:`summary`, with the mean ± half the 95% interval. Any other table
    is shown as it is. ``measures`` are the columns to show.
    """
    if {"seed", "model", "settings"}.issubset(table.columns):
        readable = table.assign(settings=table["settings"].map(_in_words))
        table = summary(readable, *measures, digits=digits)
    elif measures:
        table = table[list(measures)]

    def cell(value: object) -> str:
        if isinstance(value, bool | np.bool_):
            value = "yes" if value else "no"
        elif isinstance(value, float | np.floating):
            value = spell(float(value), np.nan, digits)
        text = " ".join(str(value).split()).translate(_LATEX)
        return re.sub(r"^-(?=[0-9])", "$-$", text)

    def line(values: Iterable[object]) -> str:
        return " & ".join(map(cell, values)) + r" \\"

    rows = table.reset_index(allow_duplicates=True).itertuples(index=False)
    lines = [
        r"\begin{tabular}{" + "l" * table.index.nlevels + "r" * table.shape[1] + "}",
        r"\toprule",
        line([*(name or "" for name in table.index.names), *table.columns]),
        r"\midrule",
        *map(line, rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _in_words(settings: str) -> str:
    return ", ".join(f"{name} = {value}" for name, value in json.loads(settings).items())


def spell(mean: float, half: float, digits: int) -> str:
    """A mean ± half its interval, without whatever is not known."""
    known = [f"{round(each, digits) + 0:.{digits}f}" for each in (mean, half) if pd.notna(each)]
    return " ± ".join(known) or "–"


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write UTF-8 with a byte-order mark. Text that would run as a formula gets an apostrophe."""
    safe = table.rename(index=as_cell, columns=as_cell)
    for number, kind in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(kind):
            safe.isetitem(number, table.iloc[:, number].map(as_cell).to_numpy())
    write_atomically(path, safe.to_csv(lineterminator="\n").encode("utf-8-sig"))
