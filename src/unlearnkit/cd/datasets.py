"""The named data sets: where the real ones are looked for, and how one is made up."""

import os
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from unlearnkit._core.checks import (
    COUNT,
    SEED,
    DataUnavailableError,
    Range,
    check_choice,
    check_flag,
)
from unlearnkit._core.checksums import checksum
from unlearnkit._core.sources import find
from unlearnkit.cd import math2015
from unlearnkit.cd.exam import THRESHOLD, Exam
from unlearnkit.cd.reading import read as read_files


class Published(NamedTuple):
    """A real data set: its folder in the authors' archive, its fingerprint and its credit."""

    title: str
    fingerprint: str
    credit: str


_MATH = "Wu et al., IJCAI 2015. For research only; do not try to identify the students."
PUBLISHED = {
    "frcsub": Published(
        "FrcSub",
        "ca735251bf848bf43df414597c7fe4bcd667b0e0ae8f8df6065cc6046e311fe4",
        "Tatsuoka, 1984, as distributed by Wu et al., IJCAI 2015.",
    ),
    "math1": Published(
        "Math1", "c88edbea0008ffb8e11cecc00d8ea55e306eed79bcbda8767ad734e29bf8cc44", _MATH
    ),
    "math2": Published(
        "Math2", "48d159db7760690521d36ffe47b23d67f7cd6fa9ae57a94511e1a99eb296807b", _MATH
    ),
    "assist2009": Published(
        "ASSISTments 2009",
        "cb89ec68c3c6156663e9dfb90c15a8fdf95607e7f5e7ff07e8a3c2c21b14cf81",
        "The skill-builder data of 2009–2010, preprocessed. Feng, Heffernan and Koedinger, 2009.",
    ),
}
ASSISTMENTS = (
    "https://sites.google.com/site/assistmentsdata/home/2009-2010-assistment-data/"
    "skill-builder-data-2009-2010"
)
DATASETS = ("auto", *PUBLISHED, "simulated")


class SimulatedDataWarning(UserWarning):
    """``load("auto")`` found no real data, and fell back on the simulated exam."""


def load(name: str = "auto", *, folder: str | Path | None = None, threshold: float = 0.5) -> Exam:
    """Load a data set by name.

    A real one is looked for in ``folder``, then in the cache, and is then downloaded unless
    ``UNLEARNKIT_OFFLINE=1``. Wherever it comes from, its content is checked against a fingerprint.

    Args:
        name: ``"frcsub"``, ``"math1"``, ``"math2"``, ``"assist2009"``, ``"simulated"`` or
            ``"auto"``, in any case. ``"auto"`` is Math2 if that can be had, and else the simulated
            exam, with a warning. ``"assist2009"`` is looked for in ``folder`` alone.
        folder: The folder that holds ``math2015/`` or ``assist2009/``, or that folder itself. By
            default it is ``UNLEARNKIT_DATA``.
        threshold: The least score that counts as a correct answer.

    Raises:
        DataUnavailableError: A real data set was named, and cannot be had.
        ValueError: The copy in ``folder`` is damaged, or is not the published data.
    """
    name = name.lower() if isinstance(name, str) else name
    check_choice("data set", name, DATASETS)
    THRESHOLD.check("threshold", threshold)
    folder = folder or os.environ.get("UNLEARNKIT_DATA")
    try:
        exam = simulate() if name == "simulated" else _find(name.replace("auto", "math2"), folder)
    except DataUnavailableError as error:
        if name != "auto":
            raise
        warnings.warn(f"Using a simulated exam. {error}", SimulatedDataWarning, stacklevel=2)
        exam = simulate()
    return replace(exam, threshold=threshold)


def _find(name: str, folder: str | Path | None) -> Exam:
    if name == "assist2009":
        return _find_assistments(folder)
    title = PUBLISHED[name].title
    advice = (
        f"Get {math2015.HOME}, unpack it so that DIR/math2015/{title}/data.txt exists, and "
        'set UNLEARNKIT_DATA=DIR. The data set "simulated" needs no files.'
    )
    read, fetch = partial(_read_verified, name=name), partial(math2015.download, title)
    try:
        return find(title, folder, [f"math2015/{title}", title], read, fetch, advice)
    except ValueError as error:
        raise ValueError(
            f"Cannot read {title} in {folder}: {error} Unpack {math2015.HOME} there again."
        ) from None


def _find_assistments(folder: str | Path | None) -> Exam:
    published = PUBLISHED["assist2009"]
    roots = [Path(folder).expanduser()] if folder else []
    for local in (each for root in roots for each in (root / "assist2009", root)):
        if (local / "record.csv").is_file():
            exam = read_files(local / "record.csv", local / "item.csv")
            parts = exam.student_index, exam.item_index, exam.score * 10_000, exam.q_matrix.ravel()
            if checksum(np.concatenate(parts).astype("<i8")) != published.fingerprint:
                raise ValueError(
                    f"{local} holds {len(exam):,} answers, and differs from the copy that the book "
                    "uses. Read it as your own data, with cd.read."
                )
            return replace(exam, name="assist2009", credit=published.credit)
    raise DataUnavailableError(
        "ASSISTments 2009 cannot be had. We know of no public address for the preprocessed copy "
        "that the book uses. If you have it, put it at DIR/assist2009/record.csv and item.csv, and "
        f"set UNLEARNKIT_DATA=DIR. Or get the original from {ASSISTMENTS}, and use cd.read."
    )


def _read_verified(folder: Path, name: str) -> Exam:
    exam = math2015.read_folder(folder, name)
    if math2015.fingerprint(exam) != PUBLISHED[name].fingerprint:
        raise ValueError(
            f"data.txt and q.txt hold {len(exam.students):,} students, {len(exam.items)} items and "
            f"{len(exam.skills)} skills, and differ from the published data."
        )
    return replace(exam, credit=PUBLISHED[name].credit)


def simulate(
    *,
    students: int = 2000,
    items: int = 30,
    skills: int = 6,
    seed: int = 0,
    conjunctive: bool = False,
) -> Exam:
    """Draw an exam from a model that is not the one we fit to it.

    A student's mastery of each skill mixes a general ability with a talent for that skill. An item
    needs one or two skills. The chance of a correct answer rises from 0.1 (a guess) to 0.95 (a
    slip remains) as the mean mastery of those skills passes the item's difficulty.

    A ``conjunctive`` exam follows DINA instead. A mastery is 0 or 1, and the chance is 0.9 for a
    student who has all of an item's skills, and 0.2 for one who lacks any.

    Returns:
        An exam with ``true_mastery`` set. The defaults give ``load("simulated")``.
    """
    COUNT.check("students", students)
    COUNT.check("skills", skills)
    Range(skills, whole=True).check("items, to test each skill,", items)
    SEED.check("seed", seed)
    check_flag("conjunctive", conjunctive)
    rng = np.random.default_rng(seed)

    ability = rng.normal(size=(students, 1))
    talent = rng.normal(size=(students, skills))
    mastery = expit(1.1 * ability + talent)  # (students, skills)

    q_matrix = np.zeros((items, skills))
    q_matrix[np.arange(items), np.arange(items) % skills] = 1
    mixed = np.arange(2 * skills, items)  # each skill first gets two items to itself
    q_matrix[mixed, rng.integers(skills, size=len(mixed))] = 1

    difficulty = rng.uniform(0.25, 0.75, items)
    steepness = rng.uniform(6, 10, items)
    relevant = mastery @ q_matrix.T / q_matrix.sum(1)  # (students, items)
    chance = 0.1 + 0.85 * expit(steepness * (relevant - difficulty))
    if conjunctive:
        mastery = mastery.round()
        chance = np.where((1 - mastery) @ q_matrix.T == 0, 0.9, 0.2)

    exam = Exam.from_matrix("simulated", rng.random(chance.shape) < chance, q_matrix)
    return replace(
        exam,
        credit=f"Made up by unlearnkit.cd.simulate with seed {seed}. No real students.",
        true_mastery=pd.DataFrame(
            mastery, pd.Index(exam.students, name="student"), pd.Index(exam.skills, name="skill")
        ),
    )
