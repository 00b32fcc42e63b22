"""One look for all figures, and one colour for each method. The palette is Okabe and Ito's."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK, GREY, PALE = "#222222", "#777777", "#dddddd"
FORGET, STRANGER = "#cc79a7", "#56b4e9"
SYMBOLS = {"alpha": "Threshold α", "strength": "Strength λ", "beta": "Smoothing β"}

_METHODS = {
    "original": ("Original", "#0072b2", "-"),
    "retrain": ("Retrained", "#009e73", ":"),
    "fim": ("FIM", "#e69f00", "-."),
    "hif": ("HIF", "#d55e00", "--"),
    "hessian": ("Hessian", "#cc79a7", "-"),
    "ga": ("Gradient ascent", "#56b4e9", "-"),
    "tally": ("Tally", "#332288", "-"),
    "erase": ("Erase", "#882255", "-"),
    "drop-rows": ("Rows dropped", GREY, "-"),
    # The palette has too few colours for two parts of the book. No figure mixes HIF and CLUE.
    "clue-dependable": ("CLUE, our recipe", "#d55e00", "--"),
    "clue-text": ("CLUE, the text", "#e69f00", "-."),
    "clue-listing": ("CLUE, the listing", "#cc79a7", "-"),
    "clue-code": ("CLUE, the authors' code", "#332288", "-."),
    "regrow": ("Regrown", "#882255", "-"),
    "regrow-retained": ("Regrown, with retain data", "#aa4499", "-"),
    "fine-tune": ("Fine-tuned", "#56b4e9", "-"),
    "scrub": ("SCRUB", "#56b4e9", "-"),
    "drift": ("Control: BatchNorm drift", INK, ":"),
    "mask": ("Control: masked output", INK, "--"),
    "centred": ("Control: masked and centred", INK, "--"),
    "damaged": ("Control: damaged", INK, "-."),
    "salun": ("SalUn", GREY, "-"),
    "neggrad+": ("NegGrad+", "#e69f00", "-."),
    "rl": ("Random labels", "#cc79a7", "--"),
    "noise-repair": ("Noise and repair", "#882255", "-"),
    "certified": ("Certified", "#332288", "-"),
    "graddiff": ("Gradient difference", "#e69f00", "-."),
    "npo": ("NPO", "#cc79a7", "--"),
    "simnpo": ("SimNPO", "#56b4e9", "-"),
    "shards": ("Shards", "#332288", "-"),
    "scratch": ("Control: brief retraining", INK, ":"),
    "filter": ("Control: output filter", INK, "--"),
} | {
    name: (name.upper(), GREY, "-")
    for name in (
        "ssd",
        "iu",
        "be",
        "bs",
        "lu",
        "unsir",
        "zsu",
        "sfu",
        "delete",
        "esc",
        "rmu",
        "undo",
    )
}
LABELS = {name: label for name, (label, _, _) in _METHODS.items()}


def look(name: str) -> dict[str, Any]:
    """A method's ``label``, ``color`` and ``linestyle``. Any other name is grey."""
    label, colour, line = _METHODS.get(name, (plain(name), GREY, "-"))
    return {"label": label, "color": colour, "linestyle": line}


def plain(text: object) -> str:
    """Text that matplotlib shows as it is, and does not read as mathematics."""
    return str(text).replace("$", r"\$")


@contextmanager
def canvas(height: float) -> Iterator[Figure]:
    """A figure as wide as the page. The style holds inside the block, and is not left behind."""
    style = {
        **sns.axes_style("ticks"),
        **sns.plotting_context("notebook", font_scale=0.9),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "font.sans-serif": ["DejaVu Sans"],
    }
    with mpl.rc_context(style):
        yield Figure(figsize=(8, height), layout="constrained")


@contextmanager
def chart(height: float, *grid: int, **options: Any) -> Iterator[tuple[Figure, Any]]:
    """A canvas with its axes: one, or a ``grid`` of rows and columns, as in ``Figure.subplots``."""
    with canvas(height) as figure:
        yield figure, figure.subplots(*grid, **options)


@contextmanager
def panels(
    count: int, xlabel: str, ylabel: str, *, margin: float, row_height: float, share: bool
) -> Iterator[tuple[Figure, list[Axes]]]:
    """A canvas of ``count`` panels, up to three in a row, with one label for each axis."""
    columns = min(count, 3)
    rows = math.ceil(count / columns)
    with canvas(margin + row_height * rows) as figure:
        axes = list(figure.subplots(rows, columns, sharex=share, sharey=share, squeeze=False).flat)
        for spare in axes[count:]:
            spare.remove()
        figure.supxlabel(plain(xlabel), fontsize="medium")
        figure.supylabel(plain(ylabel), fontsize="medium")
        yield figure, axes[:count]


def legend_above(figure: Figure, ncols: int = 4, **options: Any) -> None:
    """Put the legend of the first panel above the whole figure."""
    entries = figure.axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper center", ncols=ncols, **options)


def name_rows(ax: Axes, methods: Collection[str]) -> None:
    """Give each method a row of the panel, with the first at the top."""
    ax.set_yticks(range(len(methods)), [look(name)["label"] for name in methods])
    ax.set_ylim(len(methods) - 0.5, -0.5)
