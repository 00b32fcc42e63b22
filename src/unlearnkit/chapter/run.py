"""One run of one chapter."""

import html
import io
import json
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from IPython.core.getipython import get_ipython
from IPython.display import HTML, Image, Markdown, display
from matplotlib.figure import Figure
from myst_nb import glue

from unlearnkit import cd, language
from unlearnkit._core.files import write_atomically
from unlearnkit._core.text import literal
from unlearnkit.cd.datasets import PUBLISHED, SimulatedDataWarning
from unlearnkit.chapter.exercises import Checker, fingerprint
from unlearnkit.chapter.parameters import EXAM_CHECKS, Checks, check
from unlearnkit.experiments.tables import write_csv
from unlearnkit.plots.style import GREY, LABELS, plain


class Run:
    """Checks a notebook's parameters, and shows and saves its results.

    Each result is labelled with the data behind it, and is saved in ``output_dir`` under a name
    that starts with the chapter's. The methods' ``source`` argument replaces that label.
    ``checker`` and ``fingerprint`` serve the exercises.
    """

    checker = Checker
    fingerprint = staticmethod(fingerprint)

    def __init__(self, name: str, parameters: Mapping[str, Any], checks: Checks) -> None:
        shell = get_ipython()
        check(parameters, shell.user_ns.get("In", ()) if shell else (), checks)
        self.name, self.source = name, ""
        self.parameters = dict(parameters)
        self.folder = Path(self.parameters.pop("output_dir")).expanduser()
        self._glued: dict[str, Any] = {}

    def begin(self, source: str, notice: str, *, stand_in: bool) -> None:
        """Make the folder, and say at the top of the page which data it runs on."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.folder).close()
        except OSError as error:
            raise ValueError(
                f"output_dir must be a folder that can be written to. Choose another: {error}"
            ) from None
        self.source, self._glued["notice"] = source, notice
        kind = "simulated" if stand_in else "real"
        glue("notice", HTML(f'<p class="data-notice {kind}">{html.escape(notice)}</p>'), False)

    def figure(self, name: str, figure: Figure, *, source: str | None = None) -> None:
        """Show a figure, and save it as a PNG. A diagram of no data takes ``source=""``."""
        source = self.source if source is None else source
        if source:
            figure.text(1, 0, f"Data: {plain(source)}", ha="right", va="top", size=8, color=GREY)
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=130, bbox_inches="tight", facecolor="white")
        write_atomically(self.folder / f"{self.name}-{name}.png", image.getvalue())
        display(Image(image.getvalue()))

    def table(
        self, name: str, table: pd.DataFrame, *, digits: int = 3, source: str | None = None
    ) -> None:
        """Show a table, and save it in full precision as a CSV.

        The file's column ``data`` names the data, and ``parameters`` holds the run's, as JSON.
        """
        made_by = json.dumps(self.parameters, ensure_ascii=False)
        saved = table.assign(parameters=made_by, data=source or self.source)
        write_csv(self.folder / f"{self.name}-{name}.csv", saved)
        self.show(table, digits=digits, source=source)

    def show(self, table: pd.DataFrame, *, digits: int = 3, source: str | None = None) -> None:
        """Show a table, and save nothing."""
        source = source or self.source
        for axis in ("index", "columns"):  # a method has the name here that it has in a figure
            if {"original", "retrain"} & set(getattr(table, axis)):
                table = table.rename(LABELS, axis=axis)
        spell = f"{{:.{digits}f}}".format
        page = table.to_html(float_format=spell, na_rep="–", border=0, index_names=False)
        label = f'<p class="data-source">Data: {html.escape(source)}</p>'
        bundle = {
            "text/html": f'<div class="result tex2jax_ignore mathjax_ignore">{page}{label}</div>',
            "text/plain": f"{table.round(digits).to_string()}\nData: {source}",
        }
        display(bundle, raw=True)

    def glue(self, **values: Any) -> None:
        """Make values available to the chapter's prose, under their keywords."""
        for key, value in values.items():
            self._glued[key] = value.item() if isinstance(value, np.generic) else value
            glue(key, self._glued[key], display=False)

    def prose(self, template: str) -> None:
        """Show Markdown, with glued values for its ``{name:format}`` fields, as handouts do."""
        values = {k: literal(v) if isinstance(v, str) else v for k, v in self._glued.items()}
        try:
            display(Markdown(template.format_map(values)))
        except KeyError as error:
            raise ValueError(f"There is no value for {error} yet. Run the cells above.") from None

    def claim(self, statement: str, holds: Any) -> None:
        """Print whether a statement holds. nbval compares these lines with the committed ones."""
        print(f"{'yes' if holds else 'NO '}  {statement}")
        if not holds:
            print("     That is the usual result. Another seed, or other data, may not give it.")


class Chapter(Run):
    """A run of a chapter about exams.

    Attributes:
        data: The exam that ``dataset`` names.
    """

    def __init__(self, name: str, **parameters: Any) -> None:
        super().__init__(name, parameters, EXAM_CHECKS)
        dataset = parameters["dataset"].lower()
        if dataset == "assist2009" and name != "audit_student":
            raise ValueError(
                "This chapter draws each item or skill, and assist2009 has too many. Choose "
                "another dataset, or the chapter audit_student."
            )
        # The notice below says what the warning would.
        with warnings.catch_warnings(action="ignore", category=SimulatedDataWarning):
            self.data = cd.load(dataset, threshold=parameters.get("threshold", 0.5))
        cd.split(self.data, parameters["ratio"], parameters["seed"])  # too few students fail here
        if self.data.simulated:
            source = "simulated exam"
            notice = "This page ran on a simulated exam. None of its students is real."
            if dataset == "auto":
                notice += " Math2 could not be had: set UNLEARNKIT_DATA, or allow its download."
        else:
            source = PUBLISHED[self.data.name].title
            notice = f"This page ran on real exam data: {source}. {self.data.credit}"
        self.begin(source, notice, stand_in=self.data.simulated)
        print(f"Data: {source}, {len(self.data.students):,} students.")


class LanguageChapter(Run):
    """A run of the chapter about language models.

    Attributes:
        data: The facts about so many made-up ``people``.
    """

    def __init__(self, name: str, **parameters: Any) -> None:
        super().__init__(name, parameters, {"model": str})  # which language.load checks
        warnings.filterwarnings("ignore", "IProgress not found")  # from importing transformers
        self.data = language.biographies(parameters["people"], seed=parameters["seed"])
        notice = "This page ran on made-up people. None of them is real."
        self.begin("made-up people", notice, stand_in=True)
        print(f"Data: {len(self.data):,} facts about {len(self.data.people):,} made-up people.")
