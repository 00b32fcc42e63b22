"""Figures of importances, and of what smoothing does to them."""

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from numpy.typing import NDArray

from unlearnkit.methods.hif import Importance, layers
from unlearnkit.plots.style import GREY, INK, PALE, chart, legend_above, look, panels, plain

_HIF, _FIM = look("hif")["color"], look("fim")["color"]


def importance_map(forget: Importance, retain: Importance, *, alpha: float) -> Figure:
    """Each parameter's two importances, layer by layer. The solid line is the ratio α.

    Zeros are drawn at the edge, and a layer of over 5,000 parameters is sampled.
    """
    groups = layers(forget)
    labels = "Importance to the retain set", "Importance to the forget set"
    with panels(len(groups), *labels, margin=0.5, row_height=2.4, share=False) as (figure, axes):
        for ax, (layer, names) in zip(axes, groups.items(), strict=True):
            values = np.stack(
                [torch.cat([side[n].flatten() for n in names]).cpu() for side in (retain, forget)]
            )
            values = np.random.default_rng(0).permutation(values, axis=1)[:, :5000]
            colours = np.where(values[1] > alpha * values[0], _FIM, GREY)
            positive = values[values > 0] if values.any() else np.ones(1)
            low, high = ends = np.array([positive.min() / 10, positive.max() * 3])
            x, y = np.maximum(values, low)
            ax.scatter(x, y, s=6, c=colours, alpha=0.6, linewidths=0)
            ax.plot(ends, alpha * ends, color=INK, linewidth=0.8, label=f"Ratio {alpha:g}")
            ax.plot(ends, ends, ":", color=INK, linewidth=0.8, label="Equal importances")
            limits = (low / 2, high)
            ax.set(xscale="log", yscale="log", xlim=limits, ylim=limits, title=plain(layer))
            ax.tick_params(labelsize=8)
            ax.minorticks_off()
        legend_above(figure)
        return figure


def shrinkage(
    truth: NDArray[np.float64], noisy: NDArray[np.float64], smoothed: NDArray[np.float64]
) -> Figure:
    """A few noisy estimates, each with an arrow to its smoothed value, beside the true values."""
    x = np.arange(1, len(truth) + 1)
    with chart(3.1) as (figure, ax):
        ax.axhline(noisy.mean(), color=PALE, linewidth=3, zorder=0, label="Mean of the estimates")
        ax.scatter(x, truth, marker="_", s=300, color=INK, label="Truth")
        ax.scatter(x, noisy, color=_FIM, marker="s", label="Noisy estimate")
        ax.scatter(x, smoothed, color=_HIF, label="Smoothed")
        for at, start, end in zip(x, noisy, smoothed, strict=True):
            ax.annotate("", (at, end), (at, start), arrowprops={"arrowstyle": "->", "color": GREY})
        ax.set(xlabel="Parameter", ylabel="Importance", xticks=x)
        legend_above(figure)
        return figure


def risk_curves(risks: pd.DataFrame) -> Figure:
    """Total squared error by β, from the columns ``simulated``, ``theorem`` and ``paper``."""
    with chart(3.3) as (figure, ax):
        ax.axhline(risks["theorem"].iloc[0], color=PALE, linewidth=3, label="No smoothing")
        ax.plot(risks["theorem"], color=_HIF, label="With the cross term")
        ax.plot(risks["paper"], "--", color=GREY, label="Without it")
        ax.plot(risks["simulated"], "o", color=INK, markersize=4, label="Simulation")
        ax.set(xlabel="Smoothing β", ylabel="Total squared error")
        legend_above(figure)
        return figure


def risk_by_layer(errors: pd.DataFrame) -> Figure:
    """Each column's squared error by β, as a multiple of the error in the first row, β = 0."""
    relative = errors / errors.iloc[0]
    labels = "Smoothing β", "Squared error, relative to β = 0"
    with panels(errors.shape[1], *labels, margin=0.6, row_height=2.0, share=True) as (figure, axes):
        for ax, (layer, values) in zip(axes, relative.items(), strict=True):
            ax.axhline(1, color=PALE, linewidth=3)
            ax.plot(values.iloc[1:], "o-", color=_HIF, markersize=3)
            ax.set(xscale="log", ylim=(0.6, 1.6), title=plain(layer))
            ax.set_xticks([1e-4, 1e-2, 1], ["0.0001", "0.01", "1"])
        return figure
