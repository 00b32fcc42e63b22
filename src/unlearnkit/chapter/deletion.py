"""A run of the chapter on your own data: one deletion request, from files to a report."""

import csv
import os
import warnings
from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from IPython.display import HTML, display

from unlearnkit import cd
from unlearnkit._core.checks import check_choice, check_flag
from unlearnkit._core.files import write_atomically
from unlearnkit._core.text import tidy
from unlearnkit.cd.register import contents
from unlearnkit.cd.register.folder import ARCHITECTURES
from unlearnkit.cd.register.report import sections
from unlearnkit.chapter import example, report
from unlearnkit.chapter.parameters import Checks
from unlearnkit.chapter.run import Run

AUDITED = 52  # students: with fewer, only a gross leak shows
MADE_UP = "made-up.txt"  # marks a folder that holds nothing but a trial run
_OPTIONS = ("student", "item", "score", "skill", "duplicates", "sheet", "q_sheet", "encoding")
_RECORDED = ("architecture", "settings", "seed", "threshold", "duplicates", "clip")
_LISTS = ("forget", "missing", "ignore")


def _check_text(name: str, value: object) -> None:
    parts = value if isinstance(value, list) and name in _LISTS else [value]
    if not all(isinstance(part, str) for part in parts):
        raise TypeError(
            f"{name} must be text; got {value!r}. Pass it with -r in place of -p, which would turn "
            "007 into 7, or put quotes around it in YAML."
        )


CHECKS: Checks = {
    name: partial(_check_text, name)
    for name in ("responses", "q_matrix", "model", *_OPTIONS, *_LISTS)
} | {
    "architecture": lambda v: check_choice("architecture", v, ARCHITECTURES),
    "max_score": lambda _: None,  # cd.read checks it
    "settings": lambda _: None,  # likewise cd.Settings
    "clip": lambda v: check_flag("clip", v),
    "audit": lambda v: check_flag("audit", v),
}


class Deletion(Run):
    """Turns the chapter's parameters into one call of ``cd.Register(output_dir).forget``.

    Attributes:
        data: The export, as it was read.
    """

    def __init__(self, name: str, **parameters: Any) -> None:
        super().__init__(name, parameters, CHECKS)
        # The others can name students, and no saved table may.
        self.parameters = {key: self.parameters[key] for key in _RECORDED if key in parameters}
        self._given = given = {key: value for key, value in parameters.items() if value != ""}
        self._made_up = made_up = "responses" not in given
        if made_up and (stray := given.keys() & {"q_matrix", "model"}):
            raise ValueError(f"{min(stray)} was given, but no responses. Add -p responses FILE.")
        if made_up and self._has(contents.RECORD) and not self._has(MADE_UP):
            raise ValueError(f"{self.folder} holds a school's model. Choose another output_dir.")
        names = (*_OPTIONS, "max_score", "threshold", "clip")
        self._options = {key: given[key] for key in names if key in given}
        self._options |= {
            key: _entries(given[key]) for key in ("missing", "ignore") if key in given
        }
        self._tables = (
            example.gradebook() if made_up else (given["responses"], given.get("q_matrix"))
        )
        with warnings.catch_warnings(action="ignore", category=cd.ReadingWarning):
            self.data = cd.read(*self._tables, **self._options)  # what_was_read has its notes
        self._saved = cd.load_model(given["model"]) if "model" in given else None
        self._students = self._leavers(given.get("forget", example.LEAVERS if made_up else ""))
        if made_up:
            source, notice = "made-up gradebook", "This page ran on a made-up gradebook."
        else:
            source, notice = self.data.name, f"This page ran on your file {self.data.name}."
        self.begin(source, notice, stand_in=made_up)

    @property
    def audit_ratio(self) -> float:
        """The share of the students to rehearse on: about fifty, within reason."""
        return min(0.25, max(0.05, AUDITED / len(set(self.data.student_index.tolist()))))

    def what_was_read(self) -> list[str]:
        """A few sentences, which name no student."""
        name = "A made-up gradebook" if self._made_up else self.data.name
        first, *rest = self.data.understood or [repr(self.data)]
        return [f"{name}: {first}", *rest, *self.data.notes]

    def say(self, **parts: Sequence[str]) -> None:
        """Show some lists of sentences, each under its keyword."""
        titled = {name.replace("_", " ").capitalize(): lines for name, lines in parts.items()}
        lists = sections(titled, level=4)
        display(HTML(f'<div class="report tex2jax_ignore mathjax_ignore">{lists}</div>'))

    def serve(self) -> Any:
        """Serve the request in ``output_dir``, show its report, and return the new model.

        The first request starts from the given model, or from a new one. Each later request starts
        from the folder's own, so that no leaver comes back.
        """
        given, start = self._given, dict[str, Any]()
        if self._has(MADE_UP) and not self._made_up:
            for name in (*contents.NAMES, *(f.name for f in self.folder.glob("report-*.html"))):
                (self.folder / name).unlink(missing_ok=True)
            (self.folder / MADE_UP).unlink()
        if not self._has(contents.RECORD):
            settings = _settings(given["settings"]) if "settings" in given else None
            how = {"seed": given["seed"], "settings": settings or cd.Settings()}
            model = self._saved or cd.train(self.data, given["architecture"], **how)
            if not (settings or getattr(model, "origin", True)):
                raise ValueError(
                    "This model's file does not say how it was trained. Add -p settings default "
                    "if it was trained with our defaults, or give the settings in YAML. Add its "
                    "seed too."
                )
            start = {"model": model, "settings": settings, "seed": given["seed"]}
        with warnings.catch_warnings(action="ignore", category=cd.ReadingWarning):
            register = cd.Register(self.folder)
            answers, skills = self._tables
            register.forget(answers, skills, students=self._students, **start, **self._options)
        if self._made_up:
            write_atomically(self.folder / MADE_UP, b"These students are made up.\n")
        report.show(self.folder / contents.REPORT)
        return cd.load_model(self.folder / contents.MODEL)

    def _has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def _leavers(self, given: str | list[str]) -> list[str] | Path:
        """One id, which may hold a comma; or a file of ids; or else a list."""
        if isinstance(given, str) and tidy(given) in self.data.students:
            return [given]
        if isinstance(given, str) and _is_file(given):
            return Path(given)
        if not _entries(given):
            raise ValueError('Name those to forget, as in -r forget "007,s-42", or give a file.')
        return _entries(given)


def _settings(given: Any) -> cd.Settings:
    if given == "default":
        return cd.Settings()
    if not isinstance(given, dict):
        raise TypeError(f'settings must be "default", or fields of cd.Settings; got {given!r}.')
    return cd.Settings(**given)


def _entries(given: str | list[str]) -> list[str]:
    """A list as it is, or the parts of a text between commas. Quotes protect a comma."""
    if isinstance(given, str):
        given = list(chain(*csv.reader(given.splitlines(), skipinitialspace=True)))
    return list(filter(None, map(tidy, given)))


def _is_file(text: str) -> bool:
    """Unlike ``Path``'s, these raise nothing if a list of ids is too long for a file's name."""
    return os.path.isfile(os.path.expanduser(text))  # noqa: PTH111, PTH113
