"""Read the CSV log of a power meter."""

import csv
import math
import re
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from statistics import fmean

from unlearnkit._core.text import decode, separator_of

Reading = tuple[float, float]
"""A time in Unix seconds, and a value."""
Factors = list[tuple[int, float]]
"""The columns whose product is the power, each with its scale."""

_TIMES = ("time", "times", "timestamp", "datetime")
_UNITS = {"power": "w|watts", "voltage": "v|volts", "current": "a|amps"}
_PREFIXES = {"": 1.0, "m": 1e-3, "milli": 1e-3, "u": 1e-6, "µ": 1e-6, "μ": 1e-6}


def read_log(path: Path, *, live: bool = False) -> list[Reading]:
    """Each time in the log, in order, with its power in watts.

    If ``live``, a last line that has no line end is still being written, and is left out.
    """
    text = decode(path, path.read_bytes()).read()
    if live:
        text = text[: max(text.rfind("\n"), text.rfind("\r")) + 1]
    lines = text.splitlines()
    first, delimiter, width, clock, factors = _header(lines, path)
    # Semicolons are used where the decimal mark is a comma.
    body = (line.replace(",", ".") if delimiter == ";" else line for line in lines[first:])
    rows = csv.reader(body, delimiter=delimiter)
    readings = defaultdict(list)
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            if not any(cells):
                continue
            if len(cells) < width or any(cells[width:]):
                raise ValueError(f"it has {len(cells)} fields, and the header {width}")
            watts = math.prod(_number(cells[column]) * scale for column, scale in factors)
            readings[_moment(cells[clock])].append(watts)
    except (ValueError, csv.Error) as error:
        raise ValueError(
            f"Cannot read line {first + rows.line_num} of {path}: {error}. Mend or remove it."
        ) from None
    # Readings that share a time, as when a meter's clock has only seconds, count as their mean.
    return sorted((moment, fmean(watts)) for moment, watts in readings.items())


def _header(lines: list[str], path: Path) -> tuple[int, str, int, int, Factors]:
    """The header's line number, delimiter and width, and the columns of the time and the power."""
    for number, line in enumerate(lines[:100], start=1):  # notes may stand above it
        delimiter = separator_of([line])[0]
        headings = next(csv.reader([line[:10_000]], delimiter=delimiter), [])
        names = [re.sub(r"[\W_]", "", each.lower()) for each in headings]
        clocks = [column for column, name in enumerate(names) if name in _TIMES]
        power, voltage, current = (_column_of(quantity, names) for quantity in _UNITS)
        if clocks and (power or (voltage and current)):
            return number, delimiter, len(names), clocks[0], power or voltage + current
    raise ValueError(
        f"{path} has no header that names the time, and the power with its unit. Add one, such as "
        "time,watts or time,power_mW or time,volts,amps."
    )


def _column_of(quantity: str, names: list[str]) -> Factors:
    """The first column, if any, whose heading names the unit, as ``power (mW)`` or ``watts`` do."""
    for column, name in enumerate(names):
        found = re.fullmatch(f"(?:{quantity})?(.*)(?:{_UNITS[quantity]})", name)
        if found and found[1] in _PREFIXES:
            return [(column, _PREFIXES[found[1]])]
    return []


def _number(cell: str) -> float:
    value = float(cell)
    if not math.isfinite(value):
        raise ValueError(f"{cell!r} is no reading")
    return value


def _moment(cell: str) -> float:
    try:
        number = _number(cell)
        return number / 1000 if number > 1e11 else number  # as seconds, that is the year 5138
    except ValueError:
        pass
    try:
        return datetime.fromisoformat(cell).timestamp()  # with no offset, it is local time
    except (ValueError, OverflowError):
        raise ValueError(f"the time {cell!r} is neither Unix seconds nor ISO 8601") from None
