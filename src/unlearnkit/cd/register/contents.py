"""A folder's files: how they are made from its record and model, checked, and changed together."""

import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from filelock import FileLock

from unlearnkit._core.checksums import checksum
from unlearnkit._core.files import check_outputs, sync_folder, write_atomically
from unlearnkit.cd.models.diagnoser import Diagnoser
from unlearnkit.cd.reading.files import tables_in
from unlearnkit.cd.register import models, report
from unlearnkit.cd.register.ledger import Ledger
from unlearnkit.cd.register.marks import words_in
from unlearnkit.cd.register.record import Record, VerificationError
from unlearnkit.cd.register.spreadsheets import shares_as_csv, shares_as_xlsx
from unlearnkit.cd.spellings import in_order, some

MODEL, LEDGER, RECORD = "model.safetensors", "answered.safetensors", "record.json"
CSV, XLSX, REPORT, KEY = "diagnoses.csv", "diagnoses.xlsx", "report.html", "key"
NAMES = (MODEL, LEDGER, RECORD, CSV, XLSX, REPORT, KEY)
_DROPPED = re.compile(r"\.DS_Store|\._.*|\.localized|\.directory|Thumbs\.db|desktop\.ini", re.I)
_DRAFT, _DECIDED = ".draft", ".decided"


class Contents(NamedTuple):
    """What a folder holds. A model or a ledger that it lacks is None."""

    record: Record
    model: Any = None
    ledger: Ledger | None = None


def is_on_record(folder: Path, record: Record, name: str) -> bool:
    """Whether a file is there, and is as the record has it."""
    return name in record.files and _hash_of(folder / name) == record.files[name]


def altered(folder: Path, record: Record) -> list[str]:
    """The files that are missing, or are not as the record has them."""
    return [name for name in record.files if not is_on_record(folder, record, name)]


def strays(folder: Path, record: Record, inputs: Collection[Path]) -> list[str]:
    """The files that are not on record, nor among the inputs, nor dropped there by the system."""
    ours = {*record.files, RECORD, ".lock"}
    if record.old_receipts:  # format 1 kept no list
        ours.update(NAMES, (f"report-{n + 1}.html" for n in range(len(record.requests))))
    given, found = {path.resolve() for path in inputs}, []
    for file in sorted(folder.rglob("*")):
        name, path = file.relative_to(folder).as_posix(), file.resolve()
        is_input = path in given or (path.parent in given and file in tables_in(file.parent))
        is_folder = file.is_dir() and not file.is_symlink()
        is_ours = name in ours or (name == LEDGER and not file.stat().st_size)
        if not (is_ours or is_input or is_folder or _DROPPED.fullmatch(file.name)):
            found.append(name)
    return found


def check_unnamed(record: Record, model: Any) -> None:
    """Raise if a typed text that the folder keeps, other than a reference, names a leaver."""
    if not record.leavers.persons:
        return
    reading = record.settings["reading"]
    titles = {item.partition(": ")[0] for item in model.items if ": " in item}  # of exports
    titles.update(reading.get(name) or "" for name in ("sheet", "q_sheet"))
    named = [title for title in titles if record.names_a_leaver(title) and not title.isdecimal()]
    # An item may share a number or a first name with a student, so there it takes a whole name.
    for text in (*model.items, *model.skills):
        could = " " in text and record.leavers.having(words_in(record.key, text))  # a quick test
        if could and record.names_a_leaver(text, by_a_word=False):
            named.append(text)
    if named:
        raise VerificationError(
            f"The folder would keep {some(sorted(named))}, which names somebody who has asked to "
            "be forgotten. Rename that file, sheet, heading or skill, and run fit --replace."
        )


def diagnoses(model: Diagnoser) -> pd.DataFrame:
    """Each student's diagnosis, in the order that a person expects."""
    students, step = in_order(model.students), max(1, 2**21 // len(model.skills))
    starts = range(0, len(students), step)  # a part at a time, to spare the memory
    return pd.concat(model.diagnose(students[start : start + step]) for start in starts)


def write(folder: Path, contents: Contents, key_file: Path) -> None:
    """Make each file, and replace those that differ, all together."""
    record, model, ledger = contents
    check_unnamed(record, model)
    files = {MODEL: models.as_bytes(model)}  # first, as it needs the most memory
    table = diagnoses(model)
    files |= {CSV: shares_as_csv(table), XLSX: shares_as_xlsx(table)}
    if ledger:
        files[LEDGER] = bytes(ledger)
    for number, entry in enumerate(record.requests, 1):
        files[REPORT] = files[f"report-{number}.html"] = report.page(entry).encode()
    hashes = {name: checksum(content) for name, content in files.items()}
    with changing(folder) as draft:
        for name, content in files.items():
            if _hash_of(folder / name) != hashes[name]:
                write_atomically(draft / name, content)
        if not ledger and (folder / LEDGER).exists():  # a damaged one may hold a leaver's row
            write_atomically(draft / LEDGER, b"")
        write_atomically(draft / RECORD, bytes(replace(record, files=hashes)))
        if not key_file.exists():
            place = draft / KEY if key_file == folder / KEY else key_file
            write_atomically(place, record.key + b"\n", mode=0o600)


def _hash_of(file: Path) -> str | None:
    return checksum(file.read_bytes()) if file.is_file() else None


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Wait for any other holder. Then complete, or drop, a change that was cut short.

    A folder that does not exist is made, for its owner alone, and goes again if it stays empty.
    """
    is_new, lock = not folder.exists(), folder / ".lock"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with FileLock(lock) if os.access(folder, os.W_OK) else nullcontext():
        _settle(folder)
        try:
            yield
        finally:
            if is_new and list(folder.iterdir()) == [lock]:
                with suppress(OSError):  # Windows cannot delete a lock that is held
                    lock.unlink()
                    folder.rmdir()


@contextmanager
def changing(folder: Path) -> Iterator[Path]:
    """Give a place to write new files in, and then move them all into a folder that is held.

    One rename decides the change. If the process dies before it, nothing has changed, and if
    after it, the next holder finishes the moves before it reads anything.
    """
    draft = folder / _DRAFT
    draft.mkdir(0o700)
    try:
        yield draft
        check_outputs([folder / file.name for file in draft.iterdir()], [])
        for file in draft.iterdir():
            if (folder / file.name).exists():
                shutil.copymode(folder / file.name, file)
        sync_folder(draft)
        draft.replace(folder / _DECIDED)
    finally:
        _settle(folder)


def _settle(folder: Path) -> None:
    if (folder / _DRAFT).exists():
        shutil.rmtree(folder / _DRAFT)
    if (decided := folder / _DECIDED).exists():
        sync_folder(folder)
        for file in sorted(decided.iterdir()):
            try:
                file.replace(os.path.realpath(folder / file.name))
            except OSError as error:
                raise OSError(
                    f"A change to {folder} is decided, but {file.name} could not be moved into "
                    f"place ({error.strerror}). Close any program that has it open. The next "
                    "command on the folder will then complete the change."
                ) from None
        sync_folder(folder)
        decided.rmdir()
