"""Open a table, whatever it is stored as. Nothing here interprets a cell: all become text."""

import csv
import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unlearnkit._core.progress import progress
from unlearnkit._core.text import decode, encoding_name, separator_of
from unlearnkit.cd.reading.sheet import Notes, Sheet, usual, vocabulary, word

Table = str | Path | pd.DataFrame

BYTES = 500_000_000  # of a file, or of what a workbook unpacks to
CELLS = 100_000_000
_NO_TABLES = {".pdf", ".md", ".doc", ".docx", ".html", ".png", ".jpg", ".jpeg", ".ini", ".db"}


def expanded(table: Any) -> Any:
    """A table's path as a ``Path``, with no ``~``. From here on, a path is never a text."""
    return Path(table).expanduser() if isinstance(table, str | Path) else table


def is_at(table: Table | None, path: Path) -> bool:
    """Whether a table is this file or folder."""
    return isinstance(table, Path) and table.resolve() == path.resolve()


def open_table(
    table: Table, what: str, sheet: str | None, encoding: str | None, notes: Notes
) -> Sheet:
    """Tell a file's kind from its first bytes, and read it. ``what`` names it in messages."""
    if isinstance(table, pd.DataFrame):
        return _from_frame(f"The {what} table", table)
    if not isinstance(table, Path):
        raise TypeError(f"The {what} must be a path or a DataFrame; got a {type(table).__name__}.")
    path = table
    if what == "responses" and (files := sorted(path.glob("[!.]*.csv"))):
        check_size(path, files)
        return from_rows(f"{path} (its files, end to end)", _folder_rows(files, encoding, notes))
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path} for the {what}. Check the path.")
    check_size(path, [path])
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PK\3\4":
        return _from_workbook(path, sheet)
    if start == b"PAR1":
        return _from_parquet(path)
    if start.startswith((b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"%PDF", b"\x80")):
        raise ValueError(f"{path} is no table that we read. Save it as CSV, or as a plain .xlsx.")
    text = _text(path, path, encoding, notes)
    if re.match(r"\s*\[\s*\{", text.read(1000)) or path.suffix.lower() == ".json":
        return from_rows(str(path), _json_rows(path, text))
    return _from_plain_csv(path, text) or from_rows(str(path), _text_rows(path, text))


def tables_in(folder: Path) -> list[Path]:
    """A folder's files, but for hidden ones, a spreadsheet's locks, documents and pictures."""
    files = [each for each in sorted(folder.iterdir()) if each.is_file()]
    return [f for f in files if f.name[0] not in ".~" and f.suffix.lower() not in _NO_TABLES]


def has_a_file_for_each_student(folder: Path, student: str | None, q_matrix: Table | None) -> bool:
    """Whether a folder's first CSV file is a log that names nobody, as EdNet's are."""
    skills = q_matrix.name if isinstance(q_matrix, Path) else None
    files = sorted(each for each in folder.glob("[!.]*.csv") if each.name != skills)
    if not files:
        return False
    file = files[0]
    check_size(file, [file])
    header = set(map(word, next(_text_rows(file, decode(file, file.read_bytes())), [])))
    who = usual("student", "person") | {word(student or "student")}
    return header.isdisjoint(who) and not header.isdisjoint(usual("item"))


def check_size(source: Path, files: list[Path]) -> None:
    """Refuse files that together are beyond the limit."""
    _limit(source, sum(file.stat().st_size for file in files), BYTES, "bytes")


def as_text(value: Any) -> str:
    """A cell as a person would type it: 7.0 is "7", and a missing value is empty."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple | np.ndarray):
        return json.dumps([as_text(each) for each in value])
    if pd.isna(value):
        return ""
    return str(value).removesuffix(".0") if isinstance(value, Real) else str(value)


def _limit(source: object, found: int, most: int, unit: str) -> None:
    if found > most:
        raise ValueError(
            f"{source} has {found:,} {unit}, and the limit is {most:,}. Leave out the columns that "
            "are not needed, or divide it by course."
        )


def from_rows(source: str, rows: Iterator[Sequence[str]]) -> Sheet:
    """Number the texts, a block of rows at a time. Empty columns take no room."""
    texts, blocks, columns, height = vocabulary(), [], np.zeros(0, np.intp), 0
    with progress(None, "reading", unit="row", delay=5) as bar:
        while some := list(islice(rows, 256)):
            lengths = np.array([len(row) for row in some])
            block = np.zeros((len(some), lengths.max()), np.int32)
            flat = np.fromiter(map(texts.__getitem__, chain.from_iterable(some)), np.int32)
            block[np.arange(block.shape[1]) < lengths[:, None]] = flat
            used = np.flatnonzero(block.any(axis=0))
            blocks.append((height, used, block[:, used]))
            columns, height = np.union1d(columns, used), height + len(some)
            _limit(source, height * len(columns), CELLS, "cells or more")
            bar.update(len(some))
    cells = np.zeros((height, len(columns)), np.int32)
    for start, used, block in blocks:
        cells[start : start + len(block), columns.searchsorted(used)] = block
    return Sheet.of(source, cells, texts)


def _text(path: Path, source: Path, encoding: str | None, notes: Notes) -> io.TextIOWrapper:
    text = decode(path, path.read_bytes(), encoding)
    if (used := encoding_name(text.encoding)) not in ("utf-8", "utf-8-sig", encoding):
        notes.setdefault(
            f"{source} is not UTF-8, and was read as {used}. If its names look wrong, give the "
            'right encoding, as in encoding="gbk".'
        )
    return text


def _folder_rows(files: list[Path], encoding: str | None, notes: Notes) -> Iterator[list[str]]:
    """A file for each student, who is called as it is. EdNet comes so."""
    first: list[str] = []
    for file in files:
        rows = _text_rows(file, _text(file, file.parent, encoding, notes))
        header = next(rows, [])
        if header != (first or header):
            raise ValueError(
                f"{file.parent} is a folder. Name the file of responses in it. To be read whole, "
                f"it needs a file for each student, all with one header, and {file.name} is not "
                "such."
            )
        if not first:
            first = header
            yield ["student", *header]
        yield from ([file.stem, *row] for row in rows if any(row))


def _first_lines(text: io.TextIOWrapper) -> list[str]:
    text.seek(0)
    lines = list(islice(text, 200))
    text.seek(0)
    return lines


def _from_plain_csv(path: Path, text: io.TextIOWrapper) -> Sheet | None:
    """Read with pyarrow, ten times as fast, if all rows are of one length and no quote is odd."""
    import pyarrow as pa
    from pyarrow import csv as arrow

    lines = _first_lines(text)
    pool = pa.system_memory_pool()  # the default one reserves gigabytes
    # Arrow's threads get a copy: if they hold an object of Python's as it exits, it aborts.
    separator, content, count = separator_of(lines)[0], pa.BufferOutputStream(pool), 0
    while part := text.read(2**22).encode():
        count += part.count(separator.encode()) + part.count(b"\n")
        content.write(part)
    _limit(path, count, CELLS, "cells")
    if not lines or lines[0].lower().startswith("sep="):
        return None
    names = list(map(str, range(re.sub(r'"[^"]*"', "", lines[0]).count(separator) + 1)))
    coded = dict.fromkeys(names, pa.dictionary(pa.int32(), pa.string()))
    try:
        table = arrow.read_csv(
            pa.BufferReader(content.getvalue()),
            arrow.ReadOptions(column_names=names, block_size=2**23),
            arrow.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            arrow.ConvertOptions(column_types=coded),
            pool,
        ).unify_dictionaries(pool)
    except pa.ArrowInvalid:
        return None
    del content
    texts, cells = vocabulary(), np.empty(table.shape, np.int32, order="F")
    for number, column in enumerate(table.columns):
        found = np.array([texts[each] for each in column.chunk(0).dictionary.to_pylist()], np.int32)
        cells[:, number] = found[np.concatenate([part.indices for part in column.chunks])]
    if re.search('["\r\n]', "".join(texts)):
        return None
    filled = cells.any(axis=0)
    return Sheet.of(str(path), cells if filled.all() else cells[:, filled], texts)


def _text_rows(path: Path, text: io.TextIOWrapper) -> Iterator[list[str]]:
    lines = _first_lines(text)
    separator, width = separator_of(lines)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    number = line = 0
    try:
        for number, row in enumerate(reader, 1):
            spans, line = reader.line_num - line, reader.line_num
            # A comment may have line breaks. A quote that was left open swallows rows of data.
            if spans > 1 and _swallows(row, separator, width):
                raise ValueError(f"{path}, row {number}: a quote is left open. Close or remove it.")
            yield [] if number == 1 and lines[0].lower().startswith("sep=") else row
    except csv.Error as error:
        raise ValueError(f"{path}, row {number + 1}: {error}. Is a quote left open?") from None


def _swallows(row: list[str], separator: str, width: int) -> bool:
    """Whether a cell holds what look like whole rows, of ``width`` separators each."""
    inner = [lines for lines in map(str.splitlines, row) if len(lines) > 1]
    return any("".join(lines).count(separator) >= width * (len(lines) - 1) for lines in inner)


def _json_rows(path: Path, text: io.TextIOWrapper) -> Iterator[list[str]]:
    """NeuralCD's list of students with their ``logs``, or a flat list of answers."""
    text.seek(0)
    try:
        entries = json.load(text, parse_int=str)
        answers = [entry | log for entry in entries for log in entry.pop("logs", [{}])]
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}. Export it again.") from None
    except (TypeError, AttributeError):
        raise ValueError(f"{path} must be a list of objects, as log_data.json is.") from None
    header = list(dict.fromkeys(chain.from_iterable(answers)))
    yield header
    yield from ([as_text(answer.get(key)) for key in header] for answer in answers)


def _from_frame(source: str, frame: pd.DataFrame) -> Sheet:
    _limit(source, frame.size, CELLS, "cells")
    has_ids = not usual("student", "item").isdisjoint(word(str(name)) for name in frame.columns)
    numbered = frame.index.equals(pd.RangeIndex(len(frame)))
    if any(frame.index.names) or not (has_ids or numbered):
        frame = frame.rename_axis([name or "" for name in frame.index.names])
        frame = frame.reset_index(allow_duplicates=True)
    texts, cells = vocabulary(), np.zeros((len(frame) + 1, frame.shape[1]), np.int32)
    for number, (name, column) in enumerate(frame.items()):
        codes, values = (column.map(as_text) if column.dtype == object else column).factorize()
        found = np.array([*(texts[as_text(value)] for value in pd.Index(values).to_numpy()), 0])
        cells[0, number], cells[1:, number] = texts[as_text(name)], found[codes]
    return Sheet.of(source, cells, texts)


def _from_parquet(path: Path) -> Sheet:
    from pyarrow import ArrowException, parquet

    try:
        size = parquet.read_metadata(path)
        _limit(path, size.num_rows * size.num_columns, CELLS, "cells")
        frame = parquet.read_table(path).to_pandas(integer_object_nulls=True)
    except (ArrowException, OSError) as error:
        raise ValueError(f"{path} is a damaged Parquet file: {error} Export it again.") from None
    return _from_frame(str(path), frame)


def _from_workbook(path: Path, sheet: str | None) -> Sheet:
    from openpyxl import load_workbook

    def cells(values: bool) -> Iterator[Any]:
        with path.open("rb") as file:
            pages = load_workbook(file, read_only=True, data_only=values).worksheets
            for page in pages:
                page.reset_dimensions()  # some programs record too small a size
            filled = {p.title: p for p in pages if any(any(row) for row in p.values)}
            chosen = [p for title, p in filled.items() if sheet in (None, title)]
            if len(chosen) != 1:
                raise ValueError(
                    f"{path} has the sheets {list(filled)}. Choose one with sheet=, or with "
                    "q_sheet= for the Q-matrix."
                )
            yield from chosen[0].iter_rows()

    def rows() -> Iterator[list[str]]:
        for row, typed in zip(cells(values=True), cells(values=False), strict=True):
            for cell, formula in zip(row, typed, strict=True):
                if formula.data_type == "f" and cell.value is None and cell.data_type == "n":
                    raise ValueError(
                        f"{path}, cell {formula.coordinate}: a formula has no stored result. Open "
                        "the workbook in a spreadsheet program, and save it."
                    )
            yield [_shown(cell) for cell in row]

    try:
        with zipfile.ZipFile(path) as archive:
            _limit(path, sum(part.file_size for part in archive.infolist()), BYTES, "bytes")
        return from_rows(str(path), rows())
    except (zipfile.BadZipFile, zlib.error, KeyError, OSError, SyntaxError) as error:
        raise ValueError(f"{path} is damaged, or no .xlsx: {error}. Save it as CSV.") from None


def _shown(cell: Any) -> str:
    """As on the screen, a number formatted as 000 keeps its zeros, and a percentage its sign."""
    if cell.value is None:
        return ""
    if cell.data_type == "n" and "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format or ""):
        return f"{100 * cell.value:.12g}%"
    text = as_text(cell.value)
    padded = text.isdecimal() and set(cell.number_format or "") == {"0"}
    return text.zfill(len(cell.number_format)) if padded else text
