"""Read the stored results of long runs, and summarise runs beside the paper's figures."""

import math
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path

import pandas as pd

from unlearnkit.cd import interval
from unlearnkit.cd.datasets import PUBLISHED
from unlearnkit.cd.experiment import CASE
from unlearnkit.experiments.tables import spell
from unlearnkit.plots.style import LABELS

MEASURES = {"auc": "AUC", "acc": "ACC", "mia_auc": "MIA AUC", "mia_acc": "MIA ACC", "rtrr": "RTRR"}
MODELS = ("original", "retrain", "hessian", "ga", "ssd", "fim", "hif", "erase")
TITLES = {name: published.title for name, published in PUBLISHED.items()} | {
    "privacycd": "PrivacyCD",
    "neuralcdm": "NeuralCDM",
    "kancd": "KaNCD",
    "kscd": "KSCD",
}


def stored(name: str) -> pd.DataFrame:
    """A table of ``book/results/``: the clone's, or else the copy that came with the package."""
    folder = Path(__file__).parents[3] / "book" / "results"
    if not folder.is_dir():
        folder = Path(str(distribution("unlearnkit").locate_file("unlearnkit_results")))
    return pd.read_csv(folder / f"{name}.csv")


def means(runs: pd.DataFrame, by: Sequence[str], measure: str) -> pd.DataFrame:
    """The ``mean`` of a measure in each group of runs, and ``half`` the width of its interval."""
    groups = runs.groupby(list(by), sort=False)[measure]
    found = [(*key, *interval(values)) for key, values in groups]
    return pd.DataFrame(found, columns=[*by, "mean", "half"])


def paper() -> pd.DataFrame:
    """Tables 2, 4 and 5 of the PrivacyCD paper, with the differences that a sweep has."""
    table = stored("privacycd-paper").set_index(CASE)
    original, retrained = (table[table["model"] == m].reindex(table.index) for m in MODELS[:2])
    table["auc_lost"] = original["auc"].to_numpy() - table["auc"]
    table["mia_distance"] = (table["mia_auc"] - retrained["mia_auc"].to_numpy()).abs()
    return table.reset_index()


def summarise(runs: pd.DataFrame, measure: str) -> pd.DataFrame:
    """:func:`means` for each case and model, with the ``paper``'s figure where it has one."""
    keys = [*CASE, "model"]
    ordered = pd.concat([runs[runs["model"] == model] for model in MODELS])
    theirs = paper().reindex(columns=[*keys, measure]).rename(columns={measure: "paper"})
    return means(ordered, keys, measure).merge(theirs, "left", keys).replace(TITLES)


def spelled(summary: pd.DataFrame, digits: int = 3) -> "pd.Series[str]":
    """Each row as "mean ± half", and then the paper's figure in square brackets."""
    texts = []
    for _, row in summary.iterrows():
        text = spell(row["mean"], row.get("half", math.nan), digits)
        if pd.notna(row.get("paper")):
            text += f" [{spell(row['paper'], math.nan, digits)}]"
        texts.append(text)
    return pd.Series(texts, summary.index, dtype=str)


def beside_the_paper(runs: pd.DataFrame) -> pd.DataFrame:
    """The paper's five measures as text, with a row for each case and model."""
    table = summarise(runs, "auc")[[*CASE, "model"]]
    for measure, title in MEASURES.items():
        table[title] = spelled(summarise(runs, measure), 2 if measure == "rtrr" else 3)
    return table.replace({"model": LABELS})
