"""A folder's files: how they are made from its record and model, written, and checked."""

import hashlib
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from unlearnkit._core.files import write_atomically
from unlearnkit._core.folders import changing
from unlearnkit._core.spreadsheets import shares_as_csv, shares_as_xlsx
from unlearnkit.cd.data.spellings import in_order
from unlearnkit.cd.register import models, report
from unlearnkit.cd.register.ledger import Ledger
from unlearnkit.cd.register.record import Record

MODEL, LEDGER, RECORD = "model.safetensors", "answered.safetensors", "record.json"
CSV, XLSX, REPORT, KEY = "diagnoses.csv", "diagnoses.xlsx", "report.html", "key"
NAMES = (MODEL, LEDGER, RECORD, CSV, XLSX, REPORT, KEY)
_LIKE_OURS = re.compile(r"report.*\.html|diagnoses.*\.(csv|xlsx)|model.*\.safetensors")


class Contents(NamedTuple):
    """What a folder holds. A model or a ledger that it lacks is None."""

    record: Record
    model: Any = None
    ledger: Ledger | None = None


def digest(content: bytes) -> str:
    """A file's hash."""
    return hashlib.sha256(content).hexdigest()


def is_on_record(folder: Path, record: Record, name: str) -> bool:
    """Whether a file is there, and is as the record has it."""
    return name in record.files and _hash_of(folder / name) == record.files[name]


def altered(folder: Path, record: Record) -> list[str]:
    """The files that are missing, or are not as the record has them."""
    return [name for name in record.files if not is_on_record(folder, record, name)]


def strays(folder: Path, record: Record) -> list[str]:
    """The files that a person would take for the folder's own, and that are not on record."""
    names = sorted(file.name for file in folder.iterdir())
    return [name for name in names if _LIKE_OURS.fullmatch(name) and name not in record.files]


def diagnoses(model: Any) -> pd.DataFrame:
    """Each student's diagnosis, in the order that a person expects."""
    students, step = in_order(model.students), max(1, 2**21 // len(model.skills))
    parts: list[pd.DataFrame] = [
        model.diagnose(students[start : start + step]) for start in range(0, len(students), step)
    ]
    return pd.concat(parts)


def write(folder: Path, contents: Contents, key_file: Path) -> None:
    """Make each file, and replace those that differ, all together."""
    record, model, ledger = contents
    files = {MODEL: models.as_bytes(model)}  # first, as it needs the most memory
    table = diagnoses(model)
    files |= {CSV: shares_as_csv(table), XLSX: shares_as_xlsx(table, "diagnoses")}
    if ledger:
        files[LEDGER] = bytes(ledger)
    for number, entry in enumerate(record.requests, 1):
        files[REPORT] = files[f"report-{number}.html"] = report.page(entry).encode()
    hashes = {name: digest(content) for name, content in files.items()}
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
    return digest(file.read_bytes()) if file.is_file() else None
