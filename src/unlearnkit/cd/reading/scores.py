"""Turn cells into shares of an item's points, and several answers to one item into one."""

import re
import warnings
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from unlearnkit.cd.exam import Array, Floats, Mask, Whole
from unlearnkit.cd.reading.sheet import NAMES, Sheet, word
from unlearnkit.cd.spellings import NUMBER, some, spelling

RULES = ("first", "last", "best", "mean", "all")
_WORDS = dict.fromkeys(("true", "yes", "correct", "right"), 1.0)
_WORDS |= dict.fromkeys(("false", "no", "incorrect", "wrong", "hint"), 0.0)
_GROUPED = re.compile(r"[1-9]\d?[.,]\d{3}")  # as 1,000


class ScoreCells(NamedTuple):
    """The cells that hold scores: the place of each in the sheet, its student and its item."""

    row: Array
    column: Array
    student: Array
    item: Array

    def take(self, which: Array | slice) -> "ScoreCells":
        return ScoreCells(*(each[which] for each in self))


def number(text: str) -> float:
    """A number with a decimal point or comma, or a word for right or wrong. Else it is NaN."""
    if re.fullmatch(NUMBER, text):
        return float(text.replace(",", "."))
    return _WORDS.get(text.casefold(), np.nan)


def maxima(sheet: Sheet, column: int, score: int | None = None) -> Floats:
    """The most points that a column states in each row, or NaN. No ``score`` needs no maximum."""
    codes = sheet.cells[:, column]
    values = sheet.parsed(codes, number)
    bad = ~(values > 0) & answered(sheet, codes)
    if score is not None:
        bad &= answered(sheet, sheet.cells[:, score])
    text = sheet.texts[codes[bad.argmax()]]
    sheet.refuse(bad, f"The maximum {text!r} must be a number above 0.", column)
    return np.where(values > 0, values, np.nan)


def shares(sheet: Sheet, answers: ScoreCells, most: Floats, *, clip: bool) -> tuple[Floats, Floats]:
    """Each answer's share of ``most``, its maximum or NaN, and the different maxima that were used.

    With ``clip`` any share passes.
    """
    codes = sheet.cells[answers.row, answers.column]

    def refuse(wrong: Mask, cause: str) -> None:
        if wrong.any():
            first = wrong.argmax()
            text = sheet.texts[codes[first]][:30]
            sheet.fail(answers.row[first], f"{text!r} {cause}", answers.column[first])

    points, out_of = sheet.parsed(codes, number), np.nan_to_num(most, nan=1)
    scores = or_else(sheet.parsed(codes, _share), points / out_of)
    refuse(
        np.isnan(scores),
        "is no score. If it is the student's own answer, export the scores, or add a column "
        "correct_answer to the Q-matrix. If it means unanswered, list it in missing=.",
    )
    refuse(
        (scores < 0) & (not clip),
        "is below 0. If it is a penalty, count it as no points with clip=True. If it is a code for "
        "no answer, list it in missing=.",
    )
    refuse(
        (points > 1) & np.isnan(most),
        "looks like points, and no maximum is stated. If it is, give max_score=, or add a column "
        "max_score to the Q-matrix. If it is a code for no answer, list it in missing=.",
    )
    refuse(
        (scores > 1) & (not clip),
        "is above the item's maximum. If it is extra credit, count it as full marks with "
        "clip=True. Otherwise mend one of the two.",
    )
    refuse(
        sheet.parsed(codes, _GROUPED.fullmatch, bool) & (1000 * points <= most),
        "could be in thousands or have decimals. Write it without grouping.",
    )
    return scores, pd.unique(or_else(sheet.parsed(codes, _own_maximum), out_of))


def or_else(values: Floats, others: Floats) -> Floats:
    """The values, and the others in place of those that are NaN."""
    return np.where(np.isnan(values), others, values)


def answered(sheet: Sheet, codes: Array) -> Mask:
    """For each of these cells, whether it is neither empty nor a word or a code for that."""
    return ~sheet.parsed(codes, sheet.is_blank, bool)


def is_score(sheet: Sheet, text: str) -> bool:
    """Whether a text could stand in a cell for a score."""
    return sheet.is_blank(text) or not np.isnan(np.fmax(number(text), _share(text)))


def numeric(sheet: Sheet, column: int) -> Floats:
    """The different scores in a column, if most of its texts are scores in figures."""
    texts = [text for text in sheet.distinct(column) if not sheet.is_blank(text)]
    values = np.array([np.fmax(number(t), _share(t)) for t in texts if t.casefold() not in _WORDS])
    values = values[~np.isnan(values)]
    return np.asarray(values if 2 * len(values) > len(texts) else [], float)


def override(sheet: Sheet, column: int, manual: int) -> None:
    """Put the scores that a teacher gave by hand in the place of a column's own."""
    given = ~np.isnan(sheet.parsed(sheet.cells[:, manual], number))
    sheet.cells[given, column] = sheet.cells[given, manual]


def marked(sheet: Sheet, column: int, keys: Any) -> Sheet:
    """Turn a column of the students' own answers into "right" and "wrong", in place."""
    spell, codes = np.vectorize(cache(spelling), [object]), sheet.cells[:, column]
    right = (spell(sheet.under(column)) == spell(keys)) & (codes > 0)  # though it be Na, for sodium
    wrong = len(sheet.texts)  # the code of the first text that is added
    codes[:] = np.where(right, wrong + 1, wrong * answered(sheet, codes))
    return replace(sheet, texts=np.append(sheet.texts, ["wrong", "right"]))


def one_each(
    sheet: Sheet, answers: ScoreCells, scores: Floats, rule: str | None
) -> tuple[ScoreCells, Floats]:
    """Sort the answers in place by student and item, and apply the rule to those that repeat."""
    pair = np.multiply(answers.student, answers.item.max() + 1, dtype=np.int64)
    pair += answers.item
    if (pair[1:] < pair[:-1]).any():
        order = _sort(pair)
        for each in (*answers, scores):
            each[:] = each[order]
    repeats = np.r_[False, pair[1:] == pair[:-1]]
    if rule == "all" or not repeats.any():
        return answers, scores
    if rule is None and (conflict := repeats[1:] & (scores[1:] != scores[:-1])).any():
        both = answers.take(conflict.argmax() + np.arange(2))
        differ = np.setdiff1d(np.flatnonzero(np.not_equal(*sheet.cells[both.row])), answers.column)
        others = ""
        if len(differ):
            others = (
                f" The rows also differ in {some([sheet.header[n] for n in differ])}. If they are "
                "about two students or two items, name the column that tells them apart with "
                "student= or item=."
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
        order, source = _order_of_rows(sheet, answers.row[tried_again], pair[tried_again])
        scores[tried_again] = scores[tried_again[order]]
        kept += f", going by {source}"
    sheet.note(f"{repeats.sum():,} answers repeat a student's item; {kept}.")
    how = "max" if rule == "best" else rule or "first"
    merged = pd.Series(scores).groupby(pair).agg(how)
    return answers.take(~repeats), merged.to_numpy(copy=True)


def _sort(keys: Whole) -> Array:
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


def _own_maximum(text: str) -> float:
    """That of a cell such as 50% or 1 / 2. Any other has NaN."""
    return 100 if "%" in text else number(text.partition("/")[2].strip())


def _order_of_rows(sheet: Sheet, rows: Array, pair: Array) -> tuple[Any, str]:
    """How to sort these rows so that each ``pair``'s are in order of time, and what says so."""
    for tier in NAMES["when"]:
        for column in sheet.having(tier.split()):
            codes, which = np.unique(sheet.cells[rows, column], return_inverse=True)
            readings = _readings(word(sheet.header[column]), sheet.texts[codes])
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


def _readings(heading: str, texts: Array) -> list[Array]:
    """Each way to take the texts as a number for each. An empty one counts as the latest."""
    given = pd.Series(texts, dtype=object)
    given = given.mask(given.isin(["", "-"]))
    if all(re.fullmatch(NUMBER, text) for text in given.dropna()):
        numbers = given.map(number, na_action="ignore")
        duration = heading == "time" and not numbers.min() > 1e8
        return [] if duration or given.isna().all() else [numbers.to_numpy(float)]
    given = given.str.replace(r" [A-Z]{3,4}$", "", regex=True)  # a zone's name, as in 9:40 CEST
    year_first = given.dropna().str.match(r"\d{4}").all()
    parts = given.str.extract(r"^(\d\d?)[-/.](\d\d?)[-/.]\d+").astype(float)
    readings = []
    for day_first in (False,) if year_first else (False, True):
        with warnings.catch_warnings(action="ignore"):
            times = pd.to_datetime(given, "coerce", day_first, utc=True, format="mixed")
        months = parts[int(day_first)]  # pandas would take one above 12 for the day, in silence
        if times.notna().equals(given.notna()) and not (months > 12).any():
            readings.append(times.rank().to_numpy())
    return readings
