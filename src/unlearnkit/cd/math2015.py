"""The Math2015 exams: their files, in the authors' layout or a mirror's, and their download."""

import csv
import re
import shutil
import subprocess
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import rarfile

from unlearnkit._core.checks import FRACTION
from unlearnkit._core.checksums import checksum
from unlearnkit._core.sources import TIMEOUT, Verify, fetch, first_that_works
from unlearnkit._core.text import decode
from unlearnkit.cd.exam import Exam, Floats

MEMBER_LIMIT = 20_000_000  # bytes that one file may unpack to, far more than any real one
_DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def read_folder(folder: Path, name: str) -> Exam:
    """Read ``data.txt``, ``q.txt`` and, if it is there, ``qnames.txt``."""
    scores, q_matrix = _read_matrix(folder / "data.txt"), _read_matrix(folder / "q.txt")
    names = folder / "qnames.txt"
    skills = _read_skills(names, q_matrix.shape[1]) if names.exists() else []
    return Exam.from_matrix(name, scores, q_matrix, skills)


def fingerprint(exam: Exam) -> str:
    """A SHA-256 of the scores, to four decimals, and the Q-matrix, whatever file they came from."""
    shape = [len(exam.students), len(exam.items), len(exam.skills)]
    numbers = np.concatenate([shape, np.rint(exam.score * 10_000), exam.q_matrix.ravel()])
    return checksum(numbers.astype("<i8"))


def from_original(member: Callable[[str], bytes], title: str) -> dict[str, bytes]:
    """One exam's files, out of the authors' archive. ``member`` reads a file by its path's end."""
    return {file: member(f"{title}/{file}") for file in ("data.txt", "q.txt", "qnames.txt")}


def from_edustudio(member: Callable[[str], bytes], title: str) -> dict[str, bytes]:
    """The same files, rebuilt from EduStudio's two tables. Those have no skill names."""
    answers, items = (
        pd.read_csv(decode(title, member(f"{title}.{table}.csv")), float_precision="round_trip")
        for table in ("inter", "exer")
    )
    scores = answers.pivot_table("label:float", "stu_id:token", "exer_id:token", fill_value=0)
    lists = items.set_index("exer_id:token")["cpt_seq:token_seq"].astype(str)
    skills = lists.str.findall(r"\d+").explode().dropna().astype(int)
    q_matrix = pd.crosstab(skills.index, skills).clip(upper=1)
    return {
        file: table.to_csv(sep="\t", header=False, index=False, float_format="%.15g").encode()
        for file, table in {"data.txt": scores, "q.txt": q_matrix}.items()
    }


def _read_matrix(path: Path) -> Floats:
    rows = {line: " ".join(cells).split() for line, cells in _rows(path).items()}
    width = max(map(len, rows.values()))
    for line, row in rows.items():
        for column, text in enumerate(row, start=1):
            if not (_DECIMAL.fullmatch(text) and float(text) in FRACTION):
                raise ValueError(
                    f"{path}, line {line}, column {column}: expected numbers from 0 to 1 with "
                    f"tabs between, got {text[:30]!r}."
                )
        if len(row) < width:
            raise ValueError(f"{path}, line {line}: {len(row)} numbers, not {width}.")
    return np.array(list(rows.values()), dtype=float)


def _read_skills(path: Path, count: int) -> list[str]:
    """Lines such as ``3<tab>Plane vector,`` in any order, under a header."""
    numbered = sorted(
        (int(cells[0]), " ".join(cells[1].split()).rstrip(",."))
        for cells in _rows(path).values()
        if len(cells) > 1 and cells[0].isdecimal()
    )
    if [number for number, _ in numbered] != list(range(1, count + 1)):
        raise ValueError(
            f"{path} must name skills 1 to {count}, as q.txt has {count} columns. "
            "Each line needs a number, a tab and a name."
        )
    return [name for _, name in numbered]


def _rows(path: Path) -> dict[int, list[str]]:
    """The cells that are not blank, by line number."""
    if not path.is_file():
        raise ValueError(f"{path} is missing.")
    reader = csv.reader(decode(path, path.read_bytes()), delimiter="\t")
    rows = {}
    try:
        for row in reader:
            if cells := [cell.strip() for cell in row if cell.strip()]:
                rows[reader.line_num] = cells
    except csv.Error as error:
        raise ValueError(f"{path}, line {reader.line_num}: {error}.") from None
    if not rows:
        raise ValueError(f"{path} is empty.")
    return rows


class Source(NamedTuple):
    """Where an archive is, what opens it, and what turns its members into an exam's files."""

    url: str
    open: Callable[[Path], Any]
    convert: Callable[[Callable[[str], bytes], str], dict[str, bytes]]


HOME = "http://staff.ustc.edu.cn/~qiliuql/data/math2015.rar"
MIRROR = "https://huggingface.co/datasets/lmcRS/edustudio-datasets/resolve/main"

# The authors' archive comes first, as it alone names the skills. Unpacking it takes bsdtar, unrar,
# unar or 7z; the mirror takes nothing but Python.
SOURCES = (
    Source(HOME, rarfile.RarFile, from_original),
    Source(MIRROR + "/{title}/{title}-middata.zip", zipfile.ZipFile, from_edustudio),
)


def download(title: str, target: Path, verify: Verify) -> list[str]:
    """Make ``target`` a folder that passes ``verify``. If that fails, return the reasons."""
    sources = {each.url.format(title=title): partial(_unpack, each, title) for each in SOURCES}
    return first_that_works(sources, target, verify)


def _unpack(source: Source, title: str, folder: Path) -> None:
    path = folder.with_name("archive")
    fetch(source.url.format(title=title), path, TIMEOUT)
    with source.open(path) as archive:
        for file, content in source.convert(partial(_member, archive), title).items():
            (folder / file).write_bytes(content)


def _member(archive: Any, ending: str) -> bytes:
    """Read one file into memory. No path from the archive ever reaches the disk."""
    for entry in archive.infolist():
        if f"/{entry.filename}".lower().endswith(f"/{ending}".lower()):
            if entry.file_size > MEMBER_LIMIT:
                raise ValueError(f"{ending} unpacks to {entry.file_size:,} bytes, far too many.")
            if isinstance(archive, rarfile.RarFile) and shutil.which("bsdtar"):
                # rarfile would run "bsdtar -f -- ARCHIVE", which looks for an archive called "--".
                command = ["bsdtar", "-xOf", archive.filename, "--", entry.filename]
                return subprocess.run(command, capture_output=True, check=True).stdout
            return bytes(archive.read(entry))
    raise ValueError(f"The archive has no {ending}.")
