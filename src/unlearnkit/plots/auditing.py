"""Figures of what an audit finds."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from unlearnkit.plots.style import (
    FORGET,
    GREY,
    INK,
    STRANGER,
    chart,
    legend_above,
    look,
    name_rows,
    panels,
    plain,
)

_ON_WHITE = {"facecolor": "white", "linewidth": 0, "pad": 0.5}  # so that no line crosses a number


def audits(tables: Mapping[str, pd.DataFrame]) -> Figure:
    """A panel for each check, with each method's figure against the band that retraining allows.

    ``tables`` maps a method's name to its ``cd.Audit.table``.
    """
    from unlearnkit.cd.rehearsal import ATTACKS, HARMS  # the other figures need no cd

    if any(table.empty for table in tables.values()):
        raise ValueError("This audit could not be run, so there is nothing to draw.")
    scales = {"ability_predictions": "Rank correlation", "ability_weights": "Concordance"}
    scales |= {"test_auc": "Higher is better", "test_loss": "Lower is better"}
    scales["one_student"] = "Standard deviations"
    titles = {name: ATTACKS[name] for name in sorted(ATTACKS, key=scales.__contains__)} | HARMS
    checks = [name for name in titles if all(name in table.index for table in tables.values())]
    with chart(4.5 + 0.88 * len(tables), 4, 3, sharey=True) as (figure, grid):
        axes = grid.flatten()
        for spare in axes[len(checks) :]:
            spare.remove()
        for ax, check in zip(axes, checks, strict=False):
            title, scale = titles[check], scales.get(check, "AUC")
            for y, (name, table) in enumerate(tables.items()):
                row, colour = table.to_dict("index")[check], look(name)["color"]
                start = row["retrained"] - row["limit"]
                band = ax.barh(y, 2 * row["limit"], 1, start, color="#cdebe1", linewidth=0)
                ax.plot([row["low"], row["high"]], [y, y], color=colour)
                ax.plot(row["value"], y, "X" if row["flagged"] else "o", color=colour, markersize=8)
            ax.use_sticky_edges = False
            ax.locator_params(axis="x", nbins=4)
            ax.set_title(title, loc="left", size="medium")
            ax.set_xlabel(scale, size="small", labelpad=1)
            if check in ATTACKS and check != "one_student":
                ax.set_xlim(min(ax.get_xlim()[0], 0.3 if scale == "AUC" else -0.3), 1.04)
        name_rows(ax, tables)
        marks = [ax.plot([], [], marker, color="#222222")[0] for marker in "oX"]
        labels = ["Where retraining falls", "Not flagged, with its 95% interval", "Flagged"]
        figure.legend([band, *marks], labels, loc="outside upper center", ncols=3)
        return figure


def lifts(audit: pd.DataFrame) -> Figure:
    """Each model of ``instances.audit``, among the retrained models and the untouched one."""
    rows, theirs = np.arange(len(audit)), audit["references"].reset_index(drop=True).explode()
    with chart(1.2 + 0.45 * len(audit)) as (figure, ax):
        ax.plot(theirs, theirs.index, **look("retrain") | {"linestyle": "", "marker": "|"}, ms=18)
        ax.plot(audit["untouched"], rows, "s", color=look("original")["color"], label="Untouched")
        reach = audit["high"] - audit["lift"]
        ax.errorbar(audit["lift"], rows, xerr=reach, fmt="o", color=INK, label="Delivered")
        name_rows(ax, [f"{name}: {verdict}" for name, verdict in audit["verdict"].items()])
        ax.set_xlabel("Lift of the forget set, in standard deviations")
        figure.legend(loc="outside upper center", ncols=3)
        return figure


def recovery(table: pd.DataFrame, xlabel: str = "Test images of the class found, %") -> Figure:
    """A percentage for each model, such as what an attack finds: a panel for each column."""
    table = table.drop(columns=["ta", "verdict", "reason", "retain_data"], errors="ignore")
    grid = panels(
        table.shape[1],
        xlabel,
        "",
        margin=0.4,
        row_height=0.5 + 0.25 * len(table),
        share=True,
    )
    with grid as (figure, axes):
        colours = [look(name)["color"] for name in table.index]
        for ax, column in zip(axes, table.columns, strict=True):
            bars = ax.barh(range(len(table)), table[column], color=colours)
            ax.bar_label(bars, fmt="%.0f", padding=2, fontsize=9, bbox=_ON_WHITE)
            for row in table[column].isna().to_numpy().nonzero()[0]:
                ax.text(2, int(row), "not applicable", va="center", size=9, color=GREY)
            if "retrain" in table.index:
                ax.axvline(table[column]["retrain"], **look("retrain"))
            ax.set_title(column, size="medium")
        name_rows(ax, table.index)
        ax.set(xlim=(0, 112), xticks=[0, 50, 100])
        return figure


def overlaps(samples: Mapping[str, Mapping[str, ArrayLike]], xlabel: str) -> Figure:
    """A panel for each title, with the histograms of two groups: the forgotten, and the unseen."""
    grid = panels(len(samples), xlabel, "Share", margin=0.9, row_height=2.0, share=False)
    with grid as (figure, axes):
        for ax, (title, groups) in zip(axes, samples.items(), strict=True):
            values = [np.asarray(each, float).ravel() for each in groups.values()]
            bins = np.histogram_bin_edges(np.concatenate(values), 24).tolist()
            for name, each, colour in zip(groups, values, (FORGET, STRANGER), strict=True):
                weights = np.full(len(each), 1 / len(each))
                ax.hist(each, bins, weights=weights, color=colour, alpha=0.65, label=plain(name))
            ax.set_title(look(title)["label"], size="medium")
        legend_above(figure, ncols=2)
        return figure
