"""Figures of what forgetting a class does to a classifier, and what it costs."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from torch import Tensor

from unlearnkit.plots.style import GREY, INK, PALE, chart, legend_above, look, name_rows, plain


def tradeoff(table: pd.DataFrame) -> Figure:
    """The UA and TA of each row of ``Experiment.compare``, against retraining's."""
    colours = [look(name)["color"] for name in table.index]
    labels = {"ua": "UA, % (lower is better)", "ta": "TA, % (higher is better)"}
    with chart(0.9 + 0.3 * len(table), 1, 2, sharey=True) as (figure, axes):
        for ax, column in zip(axes, labels, strict=True):
            bars = ax.barh(range(len(table)), table[column].fillna(0), 0.65, color=colours)
            texts = ["diverged" if np.isnan(v) else f"{v:.1f}" for v in table[column]]
            ax.bar_label(bars, texts, padding=4, size=9)
            ax.set(xlabel=labels[column], xlim=(0, 116), xticks=range(0, 101, 25))
        name_rows(axes[0], table.index)
        return figure


def answers(predictions: Mapping[str, Tensor], classes: Sequence[str]) -> Figure:
    """How often each class is the answer: a row for each set of predicted class indices.

    Of many classes, the twelve most often named are shown.
    """
    shares = np.array(
        [
            100 * np.bincount(each.cpu(), minlength=len(classes)) / len(each)
            for each in predictions.values()
        ]
    )
    shown = np.sort(np.argsort(-shares.max(axis=0), kind="stable")[:12])
    with chart(1.2 + 0.38 * len(shares)) as (figure, ax):
        ax.imshow(shares[:, shown], cmap="Blues", vmin=0, vmax=100, aspect="auto")
        for (y, x), share in np.ndenumerate(shares[:, shown]):
            colour = "white" if share > 55 else INK if share >= 0.5 else GREY
            ax.text(x, y, f"{share:.0f}", ha="center", va="center", color=colour)
        names = [plain(classes[label]) for label in shown]
        ax.set_xticks(range(len(shown)), names, rotation=35, ha="right", rotation_mode="anchor")
        name_rows(ax, predictions)
        ax.set(xlabel="The model's answer, % of the images", frame_on=False)
        return figure


def feature_maps(features: Mapping[str, Tensor], forgotten: Tensor, *, seed: int = 0) -> Figure:
    """A t-SNE map of each model's features, with the ``forgotten`` images marked.

    Each map is fitted by itself, with a perplexity of up to 30. It needs scikit-learn.
    """
    from sklearn.manifold import TSNE

    marked = np.asarray(forgotten)
    embedding = TSNE(perplexity=min(30, len(marked) / 4), max_iter=500, random_state=seed)
    with chart(0.7 + 8 / max(3, len(features)), 1, len(features)) as (figure, _):
        for ax, (name, values) in zip(figure.axes, features.items(), strict=True):
            x, y = embedding.fit_transform(np.asarray(values)).T
            ax.scatter(x[~marked], y[~marked], s=6, color=PALE, label="Other classes")
            ax.scatter(x[marked], y[marked], s=7, color=INK, label="The class to forget")
            ax.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
            ax.set_title(look(name)["label"], size=10)
            ax.label_outer()
        legend_above(figure, markerscale=2.5)
        return figure


def label_changes(table: pd.DataFrame) -> Figure:
    """The table of ``vision.label_changes``: changed and corrected answers against distance."""
    labels = {"changed": "Answers changed, %", "corrected": "Wrong answers corrected, %"}
    with chart(3.5, 1, 2) as (figure, axes):
        for ax, column in zip(axes, labels, strict=True):
            for name, rows in table.groupby("method", sort=False):
                ax.plot(rows["distance"], rows[column], marker="o", ms=4, **look(str(name)))
            ax.set(xlabel="Distance to the nearest boundary", ylabel=labels[column])
        legend_above(figure, ncols=3)
        return figure


def gallery(rows: Mapping[str, Tensor]) -> Figure:
    """A named row of pictures for each batch of images in [0, 1]."""
    columns = max(map(len, rows.values()))
    height = len(rows) * min(1.2, 6.6 / columns)
    with chart(height, len(rows), columns, squeeze=False) as (figure, grid):
        for axes, (name, images) in zip(grid, rows.items(), strict=True):
            pictures = images.permute(0, 2, 3, 1).numpy(force=True)
            for ax, picture in zip(axes, pictures, strict=False):
                ax.imshow(picture, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
                ax.set(xticks=[], yticks=[], frame_on=False)
            axes[0].set_ylabel(plain(name), rotation=0, ha="right", va="center")
        return figure


def attention(images: Tensor, titles: Sequence[str], maps: Mapping[str, Tensor]) -> Figure:
    """The images, and under them a row of attention maps for each model.

    Each map is scaled to its own largest value, which is drawn brightest.
    """
    figure = gallery(dict.fromkeys(["Image", *maps], images))
    top, *below = np.array(figure.axes).reshape(-1, len(images))
    for ax, title in zip(top, titles, strict=True):
        ax.set_title(plain(title), size=10)
    for axes, heats in zip(below, maps.values(), strict=True):
        for ax, heat in zip(axes, heats.numpy(), strict=True):
            place = ax.images[0].get_extent()
            ax.imshow(heat, extent=place, cmap="magma", vmin=0, alpha=0.8, interpolation="bilinear")
    return figure


def gap_against_latency(table: pd.DataFrame) -> Figure:
    """A point for each method, from the columns ``wall_s``, ``spread``, ``gap`` and ``outcome``.

    A point is filled if the method suppressed the class without damage: the model no longer
    predicts it, which is not yet forgetting. Names stand in a column at the right, in the order of
    the Gaps, so that close points stay legible.
    """
    table = table.dropna(subset="gap").sort_values(["gap", "wall_s"])
    with chart(max(3.2, 1.2 + 0.26 * len(table))) as (figure, ax):
        for rank, (name, row) in enumerate(table.iterrows()):
            colour, point = look(str(name))["color"], (row["wall_s"], row["gap"])
            face = colour if row["outcome"] == "suppressed" else "white"
            spread = None if pd.isna(row["spread"]) else row["spread"]
            ax.errorbar(*point, xerr=spread, fmt="o", color=colour, mfc=face, zorder=4)
            ax.annotate(
                look(str(name))["label"],
                point,
                (1.03, (rank + 0.5) / len(table)),
                textcoords="axes fraction",
                va="center",
                size=9,
                arrowprops={"arrowstyle": "-", "color": colour, "alpha": 0.3, "relpos": (0, 0.5)},
            )
        ax.set_xlim(left=0)
        ax.set(xlabel="Wall time from a cold start, s", ylabel="Gap (lower is better)")
        ax.plot([], [], "o", color=GREY, label="Suppressed, with no damage")
        ax.plot([], [], "o", color=GREY, mfc="white", label="Not suppressed, or damaged")
        figure.legend(loc="outside upper left", ncols=2)
        return figure


def phases(parts: Mapping[str, Mapping[str, float]]) -> Figure:
    """The ``phases`` of a ``forget-class`` report: each one's time, and the peak memory so far."""
    labels = {"wall_s": ("Wall time, s", "%.2f"), "peak_mb": ("Peak memory so far, MB", "%.0f")}
    table = pd.DataFrame(parts).T.astype(float).fillna(0)
    with chart(2.4, 1, 2, sharey=True) as (figure, axes):
        for ax, (column, (label, digits)) in zip(axes, labels.items(), strict=True):
            bars = ax.barh([plain(name) for name in parts], table[column], 0.6, color=GREY)
            ax.bar_label(bars, fmt=digits, padding=4, size=9)
            ax.set(xlabel=label, xmargin=0.15)
        axes[0].invert_yaxis()
        return figure
