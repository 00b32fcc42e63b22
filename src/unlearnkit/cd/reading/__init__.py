"""Read an exam from the files that people have: :func:`read`."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from unlearnkit.cd import math2015
from unlearnkit.cd.exam import Exam
from unlearnkit.cd.reading.export import Export, read_table
from unlearnkit.cd.reading.files import Table, expanded, has_a_file_for_each_student, is_at
from unlearnkit.cd.reading.options import Options
from unlearnkit.cd.reading.term import read_term


class ReadingWarning(UserWarning):
    """:func:`read` merged, left out or filled in something. The exam's ``notes`` say it too."""


def read(
    responses: Table,
    q_matrix: Table | None = None,
    *,
    student: str | None = None,
    item: str | None = None,
    score: str | None = None,
    skill: str | None = None,
    max_score: float | Mapping[str, float] | None = None,
    duplicates: str | None = None,
    missing: str | float | Collection[str | float] = (),
    ignore: str | Collection[str] = (),
    sheet: str | None = None,
    q_sheet: str | None = None,
    threshold: float = 0.5,
    encoding: str | None = None,
    clip: bool = False,
) -> Exam:
    """Read your own answers and Q-matrix. :ref:`One page <formats>` has the formats and limits.

    Ids are text, and are put in order, so the same data gives the same exam from any format. The
    exam's ``understood`` says what the files were taken to mean.

    Args:
        responses: A table with a row for each answer or for each student, as CSV, TSV, xlsx,
            Parquet or a DataFrame; NeuralCD's JSON; :ref:`a folder of such exports <term>`; a
            folder with a CSV file for each student; or a Math2015 folder.
        q_matrix: A table of 0 and 1, or a list of each item's skills. It can be left out if the
            responses have a column of skills.
        student: The name of the column of students, if it is not a usual one.
        item: Likewise for the items.
        score: Likewise for the scores.
        skill: Likewise for the Q-matrix's skills.
        max_score: The most points of each item, as one number or by item. It counts where no table
            states a maximum. Without any, scores must run from 0 to 1.
        duplicates: Which of a student's scores for one item to keep: ``"first"``, ``"last"``,
            ``"best"``, their ``"mean"``, or ``"all"``. Without a rule, differing ones are an error.
            ASSISTments' export has the rule ``"first"``.
        missing: Texts or numbers that mean "unanswered", such as ``"absent"`` or 99. An empty cell,
            a dash, ``NA`` and ``EX`` always do.
        ignore: A gradebook's columns and rows that are no items or students, such as ``"Bonus"``,
            and a Q-matrix's columns that are no skills.
        sheet: The responses' sheet, in a workbook that has several.
        q_sheet: Likewise for the Q-matrix.
        threshold: The least share of the points that counts as correct.
        encoding: That of any text file which is not Unicode, such as ``"gbk"``.
        clip: Count extra credit as full marks, and a penalty as none. Otherwise each is an error.

    Raises:
        ValueError: Something is wrong or ambiguous. The message names the file, row and remedy.

    Warns:
        ReadingWarning: Something was merged, left out or filled in.
    """
    options = Options(
        student=student,
        item=item,
        score=score,
        skill=skill,
        max_score=max_score,
        duplicates=duplicates,
        missing=missing,
        ignore=ignore,
        sheet=sheet,
        q_sheet=q_sheet,
        threshold=threshold,
        encoding=encoding,
        clip=clip,
    )
    exam = read_export(responses, q_matrix, options).exam
    for note in exam.notes:
        warnings.warn(note, ReadingWarning, stacklevel=2)
    return exam


def read_export(responses: Table, q_matrix: Table | None, options: Options) -> Export:
    """As :func:`read`, with each student's aliases, and no warnings."""
    responses, q_matrix = expanded(responses), expanded(q_matrix)
    if isinstance(responses, Path):
        if folder := _math2015_folder(responses, q_matrix):
            exam = math2015.read_folder(folder, folder.resolve().name)
            return Export(replace(exam, threshold=options.threshold))
        student = options.student
        if responses.is_dir() and not has_a_file_for_each_student(responses, student, q_matrix):
            return read_term(responses, q_matrix, options)
    return read_table(responses, q_matrix, options)


def _math2015_folder(path: Path, q_matrix: Table | None) -> Path | None:
    """The folder, if the path is one of Math2015's or the ``data.txt`` in one."""
    folder = path.parent if path.name == "data.txt" and (path.parent / "q.txt").is_file() else path
    if not (folder / "data.txt").is_file():
        return None
    if not (q_matrix is None or is_at(q_matrix, folder) or is_at(q_matrix, folder / "q.txt")):
        raise ValueError(
            f"{folder} is a folder. Name the file of responses in it, unless it is one of "
            "Math2015's, with data.txt and its own q.txt."
        )
    return folder
