"""Lay out the stored runs of class unlearning for the book, beside the supplement's figures."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.classes.contest import CLASSES, TUNING_CLASS, edge
from benchmarks.classes.tuning import best, settings_of
from benchmarks.records import RESULTS, class_label, save
from unlearnkit import vision
from unlearnkit.plots.style import GREY
from unlearnkit.vision.metrics import MEASURES, outcome

HEADINGS = {"ua": "UA ↓", "ra": "RA ↑", "ta": "TA ↑", "mia": "MIA ↑", "gap": "Gap ↓"}
PAPERS_RECIPES = ("clue-text", "clue-listing", "clue-code")
NETWORKS = {"resnet20": "resnet20", "vit": "vit-base"}  # and the supplement's names
TITLES = {"cifar10": "CIFAR-10", "cifar100": "CIFAR-100", "resnet20": "ResNet", "vit": "ViT"}
NAMES = {"cifar10": ("Bird", "Airplane", "Frog"), "cifar100": ("Baby", "Apple", "Bridge")}


def stored(name: str) -> pd.DataFrame:
    """A table of ``book/results``."""
    return pd.read_csv(RESULTS / f"{name}.csv", dtype={"level": str}).fillna({"level": ""})


def supplement(network: str, dataset: str, label: int, table: int = 0) -> dict[Any, dict]:
    """The paper's rows by (method, level), each with its Gap computed again.

    ``table`` is 10, 12 or 13 for one of those, and 0 for the others.
    """
    rows = stored("supplement").rename(columns={"class": "label"})
    rows = rows[rows["architecture"] == NETWORKS[network]].query(
        "dataset == @dataset and label == @label"
    )
    own = rows[rows["table"] == table] if table else rows[~rows["table"].isin([10, 12, 13])]
    retrained = pd.concat([own, rows]).query("method == 'retrain'").iloc[0]
    records = own.to_dict("records")
    return {(r["method"], r["level"]): r | {"gap": vision.gap(r, retrained)} for r in records}


def paper_row(paper: Mapping[Any, dict], method: str, level: str = "") -> dict | None:
    """The paper's row for one of our methods. Our recipe has none."""
    return paper.get(("clue" if method in PAPERS_RECIPES else method, level))


def spread(values: pd.Series) -> str:
    """The mean ± the standard deviation over the seeds."""
    return "diverged" if values.isna().any() else f"{values.mean():.1f} ± {values.std():.1f}"


def cells(runs: pd.DataFrame, goal: float, paper: Mapping[str, float] | None = None) -> dict:
    """One row of text, for a model whose TA should be ``goal``. The paper's are in brackets."""
    row = {
        heading: spread(runs[name]) + ("" if paper is None else f" [{paper[name]:.1f}]")
        for name, heading in HEADINGS.items()
        if name in runs
    }
    means = runs[["ua", "ta"]].mean(skipna=False)
    return row | {"Outcome": "diverged" if means.isna().any() else outcome(means, {"ta": goal})}


def save_figure(name: str, figure: Figure, source: str) -> None:
    """Write a figure, labelled with its data."""
    figure.text(1, 0, f"Data: {source}", ha="right", va="top", size=8, color=GREY)
    figure.savefig(RESULTS / f"{name}.png", dpi=120, bbox_inches="tight", facecolor="white")


def contest(network: str, dataset: str) -> None:
    """A table for each class, and one of their Gaps, in which † marks a UA above 10."""
    runs, gaps = stored(f"{network}-{dataset}-runs"), {}
    for label, title in zip(CLASSES[dataset], NAMES[dataset], strict=True):
        own, paper, rows = runs[runs["label"] == label], supplement(network, dataset, label), []
        goal = own.groupby("method")["ta"].mean()[["original", "retrain"]].min()
        for method, seeds in own.groupby("method", sort=False):
            rows.append(
                {"Method": class_label(method)} | cells(seeds, goal, paper_row(paper, method))
            )
            mark = " †" * rows[-1]["Outcome"].startswith("not suppressed")
            gaps.setdefault(rows[-1]["Method"], {})[title] = rows[-1]["Gap ↓"] + mark
        save(f"{network}-{dataset}-{label}", pd.DataFrame(rows))
    table = pd.DataFrame(gaps).T.drop("Retrained").fillna("–").reset_index(names="Method")
    save(f"{network}-{dataset}-gaps", table)


def whole_class() -> None:
    """The authors' recipe on a long-trained network, beside the paper's own rows."""
    rows = []
    for label, runs in stored("clue-whole-class-runs").groupby("label", sort=False):
        paper = supplement("resnet20", "cifar10", label)
        retrained = paper["retrain", ""]
        original = {name: runs[f"{name}_before"].iloc[0] for name in MEASURES}
        models = {"Original": original | {"gap": vision.gap(original, retrained)}}
        for run in runs.to_dict("records"):
            models[f"CLUE, learning rate {run['rate']:g}"] = run
        models["The paper's CLUE"] = paper["clue", ""]
        models["The paper's retrained model"] = retrained
        title = NAMES["cifar10"][CLASSES["cifar10"].index(label)]
        for model, scores in models.items():
            figures = {heading: scores[name] for name, heading in HEADINGS.items()}
            rows.append({"Class": title, "Model": model} | figures)
    table = pd.DataFrame(rows)
    save("clue-whole-class", table, digits=1)

    gaps = table.pivot_table("Gap ↓", "Model", "Class", sort=False).dropna()
    save("clue-whole-class-gaps", gaps.drop("The paper's retrained model").reset_index(), digits=1)


def tuning() -> None:
    """Each winner's epochs and rate. * marks one that is still at an end of its grid."""
    table: dict[str, dict[str, str]] = {}
    for network, dataset in ((n, d) for n in NETWORKS for d in CLASSES):
        for method, runs in stored(f"{network}-{dataset}-grid").groupby("method", sort=False):
            trials = runs.assign(settings=runs["settings"].map(settings_of)).to_dict("records")
            chosen = best(trials)["settings"]
            if method == "esc":
                text = f"{64 * chosen['share']:.0f} of 64 directions"
            elif "damping" in chosen:
                text = f"damping {chosen['damping']:g}, {chosen['learning_rate']:g}"
            else:
                text = f"{chosen['epochs']} × {chosen['learning_rate']:g}"
            text += ", moving" if chosen.get("train_mode") else ""
            text += " *" if method != "esc" and edge(trials) else ""
            column = f"{TITLES[network]}, {TITLES[dataset]}"
            table.setdefault(class_label(method), {})[column] = text
    save("clue-tuning", pd.DataFrame(table).T.fillna("–").reset_index(names="Method"))


def sweeps() -> None:
    """The ViT's tables 10, 12 and 13."""
    for number, name, heading in (
        (10, "size", "Images"),
        (12, "sequence", ""),
        (13, "noise", "Variance"),
    ):
        rows = []
        for dataset in CLASSES:
            runs, paper = (
                stored(f"vit-{dataset}-sweeps"),
                supplement("vit", dataset, TUNING_CLASS, number),
            )
            own = runs[runs["table"] == number]
            for (method, level), seeds in own.groupby(["method", "level"], sort=False):
                row = {"Data": TITLES[dataset], heading or "Method": level or class_label(method)}
                rows.append(
                    row | cells(seeds, seeds["before"].mean(), paper_row(paper, method, level))
                )
        save(f"vit-{name}", pd.DataFrame(rows))
    models = pd.concat([stored(f"vit-{d}-models").assign(data=TITLES[d]) for d in CLASSES])
    titles = {
        "data": "Data",
        "without": "Trained without",
        "train": "Training images",
        "test": "Test images",
        "accuracy": "Test accuracy, %",
    }
    save("vit-models", models[list(titles)].rename(columns=titles), digits=2)


def main() -> None:
    for network in NETWORKS:
        for dataset in CLASSES:
            contest(network, dataset)
    whole_class()
    tuning()
    sweeps()


if __name__ == "__main__":
    main()
