"""Which of a student's attempts came first, where the table says so. Its order of rows may not."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unlearnkit.cd.data.reading.sheet import NAMES, Sheet, word
from unlearnkit.cd.data.spellings import NUMBER


def order_of_rows(sheet: Sheet, rows: NDArray[Any], pair: NDArray[Any]) -> tuple[Any, str]:
    """How to sort these rows so that each ``pair``'s are in order of time, and what says so."""
    for tier in NAMES["when"]:
        for column in sheet.having(tier.split()):
            codes, which = np.unique(sheet.cells[rows, column], return_inverse=True)
            texts = list(sheet.texts[codes])
            readings = _readings(word(sheet.header[column]), texts)
            orders = [np.lexsort((times[which], pair)) for times in readings]
            if any((order != orders[0]).any() for order in orders):
                sheet.fail(
                    rows[(orders[0] != orders[1]).argmax()],
                    "The order of the attempts depends on whether the day or the month comes "
                    "first. Write the dates as 2026-05-11, or add a column 'attempt'.",
                    column,
                )
            if orders:
                return orders[0], f"the column {sheet.header[column]!r}"
    return np.arange(len(rows)), "the order of the rows"


def _readings(heading: str, texts: list[str]) -> list[NDArray[Any]]:
    """Each way to take the texts as a number for each. An empty one counts as the latest."""
    given = pd.Series(texts, dtype=object)
    given = given.mask(given.isin(["", "-"]))
    if all(re.fullmatch(NUMBER, text) for text in given.dropna()):
        numbers = given.map(lambda text: float(text.replace(",", ".")), na_action="ignore")
        duration = heading == "time" and not numbers.min() > 1e8
        return [] if duration or given.isna().all() else [numbers.to_numpy(float)]
    given = given.str.replace(r" [A-Z]{3,4}$", "", regex=True)  # a zone's name, as in 9:40 CEST
    year_first = given.dropna().str.match(r"\d{4}").all()
    readings = []
    for day_first in (False,) if year_first else (False, True):
        with warnings.catch_warnings(action="ignore"):
            times = pd.to_datetime(given, "coerce", day_first, utc=True, format="mixed")
        if times.notna().equals(given.notna()) and _consistent(given, day_first):
            readings.append(times.rank().to_numpy())
    return readings


def _consistent(dates: "pd.Series[Any]", day_first: bool) -> bool:
    """Whether no date would have a month above 12. pandas would swap the two in silence."""
    numbers = dates.str.extract(r"^(\d\d?)[-/.](\d\d?)[-/.]\d+").astype(float)
    return not (numbers[int(day_first)] > 12).any()
