"""Turn cells into shares of an item's points, and several answers to one item into one."""

import re
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unlearnkit.cd.reading.sheet import NAMES, Sheet, some, word
from unlearnkit.cd.spellings import NUMBER, spelling

RULES = ("first", "last", "best", "mean", "all")
_WORDS = dict.fromkeys(("true", "yes", "correct", "right"), 1.0)
_WORDS |= dict.fromkeys(("false", "no", "incorrect", "wrong", "hint"), 0.0)


class ScoreCells(NamedTuple):
    """The cells that hold scores: the place of each in the sheet, its student and its item."""

    row: NDArray[Any]
    column: NDArray[Any]
    student: NDArray[Any]
    item: NDArray[Any]

    def take(self, which: NDArray[Any] | slice) -> "ScoreCells":
        return ScoreCells(*(each[which] for each in self))


def number(text: str) -> float:
    """A number with a decimal point or comma, or a word for right or wrong. Else it is NaN."""
    if re.fullmatch(NUMBER, text):
        return float(text.replace(",", "."))
    return _WORDS.get(text.casefold(), np.nan)


def maxima(sheet: Sheet, column: int, score: int | None = None) -> NDArray[np.float64]:
    """The most points that a column states in each row, or NaN. No ``score`` needs no maximum."""
    codes = sheet.cells[:, column]
    values = parsed(sheet, codes, number)
    bad = ~(values > 0) & answered(sheet, codes)
    if score is not None:
        bad &= answered(sheet, sheet.cells[:, score])
    if bad.any():
        cause = f"The maximum {sheet.texts[codes[bad.argmax()]]!r} must be a number above 0."
        sheet.fail(int(bad.argmax()), cause, column)
    return np.where(values > 0, values, np.nan)


def shares(
    sheet: Sheet, answers: ScoreCells, most: NDArray[np.float64], *, clip: bool
) -> NDArray[np.float64]:
    """Each answer's share of ``most``, its maximum or NaN. With ``clip`` any share passes."""
    codes = sheet.cells[answers.row, answers.column]
    points = parsed(sheet, codes, number)
    stated = parsed(sheet, codes, _share)
    scores = np.where(np.isnan(stated), points / np.nan_to_num(most, nan=1), stated)
    grouped = parsed(sheet, codes, lambda t: bool(re.fullmatch(r"[1-9]\d?[.,]\d{3}", t)))
    problems = {
        "is no score. If it is the student's own answer, export the scores, or add a column "
        "correct_answer to the Q-matrix. If it means unanswered, list it in missing=.": (
            np.isnan(scores)
        ),
        "is below 0. If it is a penalty, count it as no points with clip=True. If it is a code for "
        "no answer, list it in missing=.": (scores < 0) & (not clip),
        "looks like points, and no maximum is stated. If it is, give max_score=, or add a column "
        "max_score to the Q-matrix. If it is a code for no answer, list it in missing=.": (
            (points > 1) & np.isnan(most)
        ),
        "is above the item's maximum. If it is extra credit, count it as full marks with "
        "clip=True. Otherwise mend one of the two.": (scores > 1) & (not clip),
        "could be in thousands or have decimals. Write it without grouping.": (
            (grouped > 0) & (1000 * points <= most)
        ),
    }
    for cause, found in problems.items():
        if found.any():
            first = found.argmax()
            text = sheet.texts[codes[first]][:30]
            sheet.fail(answers.row[first], f"{text!r} {cause}", answers.column[first])
    return scores


def out_of(sheet: Sheet, answers: ScoreCells, most: NDArray[np.float64]) -> list[float]:
    """The different maxima that were used. That of a cell such as "1 / 2" is its own."""
    codes = sheet.cells[answers.row, answers.column]
    own = parsed(
        sheet, codes, lambda text: 100 if "%" in text else number(text.partition("/")[2].strip())
    )
    return list(map(float, pd.unique(np.where(np.isnan(own), np.nan_to_num(most, nan=1), own))))


def answered(sheet: Sheet, codes: NDArray[Any]) -> NDArray[np.bool_]:
    """For each of these cells, whether it is neither empty nor a word or a code for that."""
    return ~parsed(sheet, codes, sheet.is_blank, bool)


def is_score(sheet: Sheet, text: str) -> bool:
    """Whether a text could stand in a cell for a score."""
    return sheet.is_blank(text) or not np.isnan(np.fmax(number(text), _share(text)))


def numeric(sheet: Sheet, column: int) -> NDArray[np.float64]:
    """The different scores in a column, if most of its texts are scores in figures."""
    texts = [text for text in sheet.distinct(column) if not sheet.is_blank(text)]
    values = np.array([np.fmax(number(t), _share(t)) for t in texts if t.casefold() not in _WORDS])
    values = values[~np.isnan(values)]
    return np.asarray(values if 2 * len(values) > len(texts) else [], float)


def overridden(sheet: Sheet, column: int, override: int) -> NDArray[np.int32]:
    """A column of scores, but for those that a teacher has replaced in another."""
    replaced = ~np.isnan(parsed(sheet, sheet.cells[:, override], number))
    return np.where(replaced, sheet.cells[:, override], sheet.cells[:, column])


def marked(sheet: Sheet, column: int, keys: Any) -> NDArray[Any]:
    """For a column of the students' own answers: "right" where one is its key, or "wrong"."""
    spell, codes = np.vectorize(cache(spelling), [object]), sheet.cells[:, column]
    right = (spell(sheet.texts[codes]) == spell(keys)) & (codes > 0)  # though it be Na, for sodium
    return np.where(right, "right", np.where(answered(sheet, codes), "wrong", ""))


def one_each(
    sheet: Sheet, answers: ScoreCells, scores: NDArray[np.float64], rule: str | None
) -> tuple[ScoreCells, NDArray[np.float64]]:
    """Sort the answers in place by student and item, and apply the rule to those that repeat."""
    items = np.int64(answers.item.max() + 1)
    pair = answers.student * items
    pair += answers.item
    if (pair[1:] < pair[:-1]).any():
        order = _sort(pair)
        for each in (answers.row, answers.column, scores):
            each[:] = each[order]
        np.divmod(pair, items, out=(answers.student, answers.item), casting="unsafe")
    repeats = np.r_[False, pair[1:] == pair[:-1]]
    if rule == "all" or not repeats.any():
        return answers, scores
    if rule is None and (conflict := repeats[1:] & (scores[1:] != scores[:-1])).any():
        both = answers.take(conflict.argmax() + np.arange(2))
        differ = np.setdiff1d(np.flatnonzero(np.not_equal(*sheet.cells[both.row])), answers.column)
        others = (
            ""
            if not len(differ)
            else (
                f" The rows also differ in {some([sheet.header[n] for n in differ])}. If they are "
                "about two students or two items, name the column that tells them apart with "
                "student= or item=."
            )
        )
        sheet.fail(
            both.row[1],
            f"This student has another score for this item in row {sheet.rows[both.row[0]]}: "
            f"conflicting duplicates.{others} Only if one student answered "
            f"twice, choose a rule with duplicates=: {', '.join(RULES)}.",
        )
    kept = f"the {rule} score was kept" if rule else "the scores agree, and count once"
    if rule in ("first", "last") and not sheet.having(["orderid"]):  # which is in order by now
        tried_again = np.flatnonzero(repeats | np.r_[repeats[1:], False])
        order, source = order_of_rows(sheet, answers.row[tried_again], pair[tried_again])
        scores[tried_again] = scores[tried_again[order]]
        kept += f", going by {source}"
    sheet.note(f"{repeats.sum():,} answers repeat a student's item; {kept}.")
    how = "max" if rule == "best" else rule or "first"
    merged = pd.Series(scores).groupby(pair).agg(how)
    return answers.take(~repeats), merged.to_numpy(copy=True)


def _sort(keys: NDArray[np.int64]) -> NDArray[Any]:
    """Sort in place and stably, and give each key's old place.

    Each key carries its place in its last 30 bits, which is far quicker than ``argsort``.
    """
    if keys.max() >= 2**33:
        order = keys.argsort(kind="stable")
        keys[:] = keys[order]
        return order
    keys <<= 30
    keys |= np.arange(len(keys), dtype=np.int32)
    keys.sort()
    order = keys & (2**30 - 1)
    keys >>= 30
    return order


def _share(text: str) -> float:
    """A score that needs no maximum: 50%, 1 / 2, or a word for right or wrong."""
    if parts := re.fullmatch(f"({NUMBER}) ?(?:%|/ ?({NUMBER}))", text):
        return number(parts[1]) / (number(parts[2] or "100") or np.nan)
    return _WORDS.get(text.casefold(), np.nan)


def parsed(
    sheet: Sheet, codes: NDArray[Any], parse: Callable[[str], float], kind: type = float
) -> NDArray[Any]:
    """Parse each distinct text once."""
    values: NDArray[Any] = np.zeros(len(sheet.texts), kind)
    used = np.zeros(len(sheet.texts), bool)
    used[codes] = True
    values[used] = [parse(text) for text in sheet.texts[used]]
    return np.asarray(values[codes])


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
