"""A made-up gradebook, for a run that is given no files, and a place to try commands on it."""

import shlex
import sys
import warnings
from contextlib import chdir, redirect_stderr
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from unlearnkit import cd, cli
from unlearnkit.chapter import report

LEAVERS = "007,s-42"


def gradebook() -> tuple[pd.DataFrame, pd.DataFrame]:
    """The responses and the Q-matrix of 400 simulated students, with some awkward ids."""
    skills = ["Fractions", "Equations", "Angles", "Graphs"]
    exam = cd.simulate(students=400, items=16, skills=len(skills))
    ids = ["007", "NA", "=1+1", "<b>", *(f"s-{number}" for number in range(5, 401))]
    items = [f"Q{item}" for item in exam.items]
    scores = pd.DataFrame(exam.score.reshape(len(ids), -1), pd.Index(ids, name="student"), items)
    skipped = np.random.default_rng(0).random(scores.shape) < 0.1
    q_matrix = pd.DataFrame(exam.q_matrix.astype(int), pd.Index(items, name="item"), skills)
    return scores.mask(skipped).astype("Int64"), q_matrix


class Terminal:
    """Runs commands in a temporary folder, where that gradebook lies as a platform would export it.

    Attributes:
        export: The table in ``answers.csv``.
        skills: The table in ``skills.csv``.
        codes: The exit code of each command so far.
    """

    def __init__(self) -> None:
        self._place, self.codes = TemporaryDirectory(), list[int]()
        self.folder, (scores, self.skills) = Path(self._place.name), gradebook()
        points = (2 * scores).rename(columns=lambda item: f"{item} /2")
        points.insert(0, "Total", points.sum(axis=1))
        self.export = points.astype("string").fillna("-").rename_axis("Student ID")
        self.export.loc["Class average"] = points.mean().round(1).astype(str)
        self.export.insert(0, "Name", [*(f"Pupil {n}" for n in range(1, len(scores) + 1)), ""])
        self.export.to_csv(self.folder / "answers.csv")
        self.skills.to_csv(self.folder / "skills.csv")

    def __call__(self, command: str) -> None:
        """Run one, and print what it says. Warnings are printed only for the first."""
        with chdir(self.folder), redirect_stderr(sys.stdout), warnings.catch_warnings():
            warnings.simplefilter("ignore" if self.codes else "always", cd.ReadingWarning)
            self.codes.append(cli.main(shlex.split(command)[1:]))

    def enrol(self, student: str) -> None:
        """Export again, with one more student."""
        newcomer = self.export[:1].rename(lambda _: student).assign(Name="A new pupil")
        pd.concat([newcomer, self.export]).to_csv(self.folder / "answers.csv")

    def cut(self, name: str, rows: int) -> None:
        """Save the export's first rows alone, as a download that was cut off."""
        self.export[:rows].to_csv(self.folder / name)

    def show(self, file: str) -> None:
        """Show a report."""
        report.show(self.folder / file)
