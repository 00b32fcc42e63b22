"""Figures of exams, of training, and of what forgetting students costs and leaves."""

import math
import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from unlearnkit.plots.style import (
    FORGET,
    GREY,
    INK,
    PALE,
    STRANGER,
    SYMBOLS,
    canvas,
    chart,
    legend_above,
    look,
    name_rows,
    panels,
    plain,
)

if TYPE_CHECKING:
    from unlearnkit.cd import Exam
_MEASURES = {"mia_auc": "MIA AUC", "auc": "Test AUC", "acc": "Test accuracy"}
_RATIOS = ((INK, "o-"), ("#0072b2", "s--"), ("#e69f00", "^:"))


def exam_overview(data: "Exam") -> Figure:
    """The Q-matrix, beside a histogram of the students' mean scores."""
    q_matrix = pd.DataFrame(data.q_matrix.T, data.skills, data.items)
    height = max(3.0, 1.2 + 0.2 * len(data.skills))
    with chart(height, 1, 2, width_ratios=(3, 2)) as (figure, (left, right)):
        sns.heatmap(
            q_matrix.rename(index=plain, columns=plain),
            cmap=["#eeeeee", INK],
            cbar=False,
            linewidths=0.5,
            xticklabels=max(1, len(data.items) // 7),
            yticklabels=True,
            ax=left,
        )
        left.tick_params(labelsize=9, labelrotation=0)
        left.set(xlabel="Item", title="Skills that each item needs")
        edges = (np.arange(len(data.items) + 2) - 0.5) / len(data.items)  # a bar for each total
        sns.histplot(data.mean_scores(), bins=edges, color=GREY, ax=right)
        right.set(xlabel="Mean score", ylabel="Students", title="How the students did")
        return figure


def learning_curve(curve: pd.DataFrame) -> Figure:
    """The two losses of ``cd.learning_curve``, with the best epoch marked."""
    with chart(3.2) as (figure, ax):
        ax.plot(curve["training"], "o--", color=GREY, label="Training answers")
        ax.plot(curve["held_out"], "o-", color=INK, label="Held-out answers")
        best = curve["held_out"].idxmin()
        ax.axvline(best, color=PALE, linewidth=8, zorder=0, label="Best epoch")
        ax.set(xlabel="Epoch", ylabel="Mean cross-entropy")
        ax.locator_params(axis="x", integer=True)
        ax.legend()
        return figure


def scatter_panels(
    x: "pd.Series[float] | pd.DataFrame", y: pd.DataFrame, *, xlabel: str, ylabel: str
) -> Figure:
    """Each column of ``y`` against ``x``, or against its column of that name, matched by student.

    Each panel's title gives Spearman's rank correlation ρ.
    """
    grid = panels(y.shape[1], xlabel, ylabel, margin=0.7, row_height=2.3, share=True)
    with grid as (figure, axes):
        for ax, name in zip(axes, y.columns, strict=True):
            across = (x[name] if isinstance(x, pd.DataFrame) else x).loc[y.index]
            style = look(name)
            size = 14 if len(y) < 500 else 4
            ax.scatter(across, y[name], s=size, color=style["color"], alpha=0.6, linewidths=0)
            varies = y[name].nunique() > 1
            rho = f"ρ = {across.corr(y[name], method='spearman'):.2f}" if varies else "all equal"
            ax.set_title(f"{style['label']}: {rho}")
        return figure


def profiles(diagnoses: Mapping[str, pd.DataFrame]) -> Figure:
    """Radar plots of cognitive profiles: a panel for each student, and a line for each model.

    ``diagnoses`` maps a model's name to its ``diagnose`` table for the same few students, in
    the same order.
    """
    first = next(iter(diagnoses.values()))
    angles = np.linspace(0, 2 * np.pi, first.shape[1] + 1)
    reach = max(float(abs(table.to_numpy() - 0.5).max()) for table in diagnoses.values())
    ring = min(0.5, math.ceil(reach / 0.05) * 0.05) or 0.05
    rings = [0.5 - ring, 0.5, 0.5 + ring]
    named = [  # with no-break spaces, so that a line of the key ends between two skills
        f"{k} {plain(skill)}".replace(" ", "\u00a0")
        for k, skill in enumerate(first.columns, 1)
        if skill != f"skill {k}"
    ]
    key = textwrap.wrap(",  ".join(named), 112)
    with chart(3.9 + 0.16 * len(key), 1, len(first), subplot_kw={"polar": True}) as (figure, _):
        for row, ax in enumerate(figure.axes):
            for name, table in diagnoses.items():
                loop = np.resize(table.iloc[row], len(angles))  # it ends where it began
                ax.plot(angles, loop, linewidth=2, **look(name))
            ax.set_xticks(angles[:-1], map(str, range(1, len(angles))), fontsize=8)
            ax.set_yticks(rings, [f"{r:.2f}" for r in rings], fontsize=8, color=GREY)
            ax.set(
                theta_offset=np.pi / 2,
                theta_direction=-1,
                rlabel_position=180 / first.shape[1],
                ylim=(0.5 - 1.6 * ring, 0.5 + 1.25 * ring),
                title=f"Student {plain(first.index[row])}",
            )
            ax.tick_params(axis="x", pad=-2)
            ax.grid(color=PALE)
            ax.spines["polar"].set_color(PALE)
        legend_above(figure)
        figure.supxlabel("\n".join(["Radius: mastery. Spokes: skills.", *key]), fontsize=8.5)
        return figure


def comparison(table: pd.DataFrame) -> Figure:
    """The test AUC and MIA AUC of each model in a ``cd.study`` table, against retraining's."""
    colours = [look(name)["color"] for name in table.index]
    labels = {"auc": "Test AUC (higher is better)", "mia_auc": "MIA AUC (best near retraining)"}
    white = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    with chart(1.0 + 0.42 * len(table), 1, 2, sharey=True) as (figure, axes):
        for ax, column in zip(axes, labels, strict=True):
            values = table[column]
            ax.axvline(values["retrain"], **look("retrain"))
            ax.scatter(values, range(len(table)), s=70, c=colours)
            for y, x in enumerate(values):
                ax.annotate(f"{x:.3f}", (x, y), (9, -4), textcoords="offset points", bbox=white)
            ax.set(xlabel=labels[column], xlim=(values.min() - 0.03, values.max() + 0.06))
        name_rows(axes[0], table.index)
        return figure


def sensitivity(sweep: pd.DataFrame, table: pd.DataFrame) -> Figure:
    """HIF's measures as one setting moves, between the original's and retraining's in ``table``.

    ``sweep`` has the columns ``setting``, ``value``, ``mia_auc``, ``auc`` and ``acc``.
    """
    settings = sweep.groupby("setting", sort=False)
    with chart(6, 3, settings.ngroups, sharex="col", sharey="row", squeeze=False) as (figure, axes):
        for row, (measure, label) in zip(axes, _MEASURES.items(), strict=True):
            for ax, (setting, points) in zip(row, settings, strict=True):
                for name in ("original", "retrain"):
                    ax.axhline(table[measure][name], **look(name))
                ax.plot(points[measure].to_numpy(), marker="o", **look("hif"))
                _label_setting(ax, str(setting), points, label)
        legend_above(figure)
        return figure


def _label_setting(ax: Axes, setting: str, points: pd.DataFrame, ylabel: str) -> None:
    """Space a setting's values evenly. Only the panels at the grid's edge are labelled."""
    ax.set_xticks(range(len(points)), [f"{value:g}" for value in points["value"]], fontsize=9)
    ax.set(xlabel=SYMBOLS[setting], ylabel=ylabel)
    ax.label_outer()


def predictions_by_item(answers: pd.DataFrame, models: list[str]) -> Figure:
    """A dot for each prediction, item by item, with a panel for each of ``models``.

    ``answers`` has the columns ``item``, ``member`` and one of predictions for each model.
    """
    position, items = pd.factorize(answers["item"])
    member = answers["member"].to_numpy()
    jitter = np.random.default_rng(0).uniform(-0.1, 0.1, len(answers))
    x = position + np.where(member, -0.18, 0.18) + jitter
    groups = (("Forget group", member, FORGET, "o"), ("Non-members", ~member, STRANGER, "s"))
    with chart(1.0 + 1.7 * len(models), len(models), sharex=True, sharey=True) as (figure, _):
        for ax, name in zip(figure.axes, models, strict=True):
            for label, rows, colour, marker in groups:
                ax.scatter(
                    x[rows], answers[name][rows], s=7, c=colour, marker=marker, lw=0, label=label
                )
            ax.set_title(look(name)["label"], loc="left")
        ax.set_xticks(range(len(items)), items.map(plain), fontsize=9)  # of the lowest panel
        ax.set(xlabel="Item", ylim=(0, 1))
        figure.supylabel("Predicted chance of a right answer", fontsize="medium")
        legend_above(figure, markerscale=3)
        return figure


def roc(scores: Mapping[str, tuple[ArrayLike, ArrayLike]]) -> Figure:
    """ROC curves, from each model's ``Attack.scores``. Needs the ``cd`` extra."""
    from sklearn.metrics import auc, roc_curve

    with chart(3.9) as (figure, ax):
        ax.plot([0, 1], [0, 1], color=PALE, linewidth=4, label="Guessing")
        for name, (member, belief) in scores.items():
            false, true, _ = roc_curve(member, belief)
            style = look(name)
            style["label"] += f": AUC {auc(false, true):.2f}"
            ax.plot(false, true, **style)
        ax.set(xlabel="Non-members called members", ylabel="Forget group called members")
        ax.set(aspect="equal", xlim=(0, 1), ylim=(0, 1))
        ax.legend(loc="center left", bbox_to_anchor=(1.02, 0.5))
        return figure


def forest(
    summary: pd.DataFrame, xlabel: str, *, rows: str = "model", line: float | None = None
) -> Figure:
    """Means with their intervals, and the paper's figures: a panel for each data set and ratio.

    ``summary`` has the columns ``dataset``, ``ratio``, ``mean``, ``half`` (of the interval's
    width), ``paper``, and the one named by ``rows``. ``line`` marks the ideal value.
    """
    datasets, ratios, names = (list(summary[c].unique()) for c in ("dataset", "ratio", rows))
    with canvas(1.0 + len(ratios) * (0.35 + 0.24 * len(names))) as figure:
        axes = figure.subplots(len(ratios), len(datasets), sharex=True, sharey=True, squeeze=False)
        for run in summary.to_dict("records"):
            ax = axes[ratios.index(run["ratio"]), datasets.index(run["dataset"])]
            y, colour = names.index(run[rows]), look(run["model"])["color"]
            ax.errorbar(run["mean"], y, xerr=run["half"], fmt="o", color=colour, markersize=5)
            ax.plot(run["paper"], y, "D", color=GREY, markerfacecolor="none", markersize=6)
            ax.set_title(f"{plain(run['dataset'])}, {100 * run['ratio']:g}%", size="medium")
        for ax in axes.flat:
            ax.grid(axis="y", color="#eeeeee")
            if line is not None:
                ax.axvline(line, color=PALE, linewidth=3, zorder=0)
        name_rows(ax, names)
        ours = ax.errorbar([], [], xerr=[], fmt="o", color=INK, markersize=5)
        (paper,) = ax.plot([], [], "D", color=GREY, markerfacecolor="none")
        labels = ["Ours, with its 95% interval", "The paper's"]
        figure.legend([ours, paper], labels, loc="outside upper center", ncols=2)
        figure.supxlabel(plain(xlabel), fontsize="medium")
        return figure


def sensitivities(summary: pd.DataFrame, ylabel: str) -> Figure:
    """One measure against each of HIF's settings: a row for each data set, a line for each ratio.

    ``summary`` has the columns ``dataset``, ``ratio``, ``setting``, ``value``, ``mean`` and
    ``half``.
    """
    datasets = summary.groupby("dataset", sort=False)
    with canvas(1.0 + 1.7 * datasets.ngroups) as figure:
        axes = figure.subplots(datasets.ngroups, 3, sharex="col", sharey="row", squeeze=False)
        for row, (dataset, runs) in zip(axes, datasets, strict=True):
            for ax, setting in zip(row, SYMBOLS, strict=True):
                lines = runs[runs["setting"] == setting].sort_values("value").groupby("ratio")
                for number, (_, points) in enumerate(lines):
                    colour, line = _RATIOS[number % len(_RATIOS)]
                    x = np.arange(len(points)) + 0.1 * (number - 1)  # so that intervals stay apart
                    label = f"{100 * points['ratio'].iloc[0]:g}% forgotten"
                    ax.errorbar(
                        x, points["mean"], points["half"], fmt=line, color=colour, ms=4, label=label
                    )
                    _label_setting(ax, setting, points, plain(f"{dataset}\n{ylabel}"))
        legend_above(figure, ncols=3)
        return figure
