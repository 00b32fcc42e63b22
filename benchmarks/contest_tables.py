"""The pages' tables for single examples and for facts, from the stored runs. It trains nothing."""

import json
import math

import pandas as pd

from benchmarks.records import counted, save
from unlearnkit.chapter.results import stored
from unlearnkit.experiments.tables import spell
from unlearnkit.plots.style import LABELS

NAMES = LABELS | {
    "base": "The base model",
    "default": "The default call",
    "distil": "Idea: distil",
    "keep_early": "Idea: keep the first layer",
    "low_rank": "Idea: keep the strongest directions",
    "push_and_repair": "Idea: push, then repair",
    "repaired_restored": "Noise and repair, then attacked",
    "retrained_restored": "Retrained, then attacked",
    "stand_ins": "Idea: borrow a stranger's answers",
}
EXAMPLES = {  # each figure's heading and digits
    "population": ("Population", 3),
    "u_lira": ("U-LiRA", 3),
    "found": ("Found", 3),
    "competition": ("Competition", 2),
    "competition_retrain": ("Competition, as published", 2),
    "poisons": ("Poisons", 1),
    "lift": ("Lift", 2),
    "one_row": ("One row", 1),
    "test_acc": ("Test accuracy", 1),
}
FACTS = {
    "recall": ("Recall", 0),
    "reworded": ("Reworded", 0),
    "least_likely": ("Least likely", 0),
    "membership": ("Membership", 2),
    "shape": ("Shape", 2),
    "tuned": ("Tuned", 0),
    "relearned": ("Relearned", 0),
    "rounded": ("Rounded", 0),
    "one_person": ("One person", 1),
    "kept": ("Kept", 0),
    "forget_quality": ("Forget quality", 2),
    "general": ("General", 2),
}


def audits(name: str, figures: dict[str, tuple[str, int]]) -> pd.DataFrame:
    """Each method's mean figures and its verdicts."""
    runs = stored(name)
    methods = runs.groupby("method", sort=False)
    table = {"Verdict": methods["verdict"].agg(counted).to_dict()}
    for column, (heading, digits) in figures.items():
        if column in runs:
            means = methods[column].mean()
            table[heading] = {
                method: spell(means[method], math.nan, digits) for method in means.index
            }
    return pd.DataFrame(table)


def winners(name: str) -> pd.DataFrame:
    """Each method's best settings. A star marks a search that its budget cut short."""
    table = stored(name).set_index("method")
    settings = table["settings"].map(json.loads)
    words = settings.map(lambda each: ", ".join(f"{key} {value:g}" for key, value in each.items()))
    trials = table["trials"].astype(str) + table["settled"].map({True: "", False: "*"})
    return pd.DataFrame({"settings": words.str.replace("learning_rate", "rate"), "trials": trials})


def side_by_side(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    named = [table.add_prefix(f"{title}: ") for title, table in tables.items()]
    return pd.concat(named, axis=1).fillna("–")


def show(name: str, table: pd.DataFrame) -> None:
    save(name, table.rename(NAMES).rename_axis("Method").reset_index())


def contest(
    domain: str, cases: dict[str, str], figures: dict[str, tuple[str, int]], main: list[str]
) -> None:
    tables = {title: audits(f"{domain}-{case}", figures) for case, title in cases.items()}
    for case, title in cases.items():
        show(f"{domain}-{case}-means", tables[title])
    brief = {title: table[main].rename(columns=str.lower) for title, table in tables.items()}
    show(f"{domain}-verdicts", side_by_side(brief).drop(index="base", errors="ignore"))
    tuned = {title: winners(f"{domain}-tuning-{case}") for case, title in cases.items()}
    show(f"{domain}-winners", side_by_side(tuned))


def main() -> None:
    cases = {"features": "Features", "network": "Pixels"}
    contest("instances", cases, EXAMPLES, ["Test accuracy", "Verdict"])
    for name in ("instances-table", "instances-features-closer", "instances-network-closer"):
        show(f"{name}-means", audits(name, EXAMPLES))
    show("language-closer-means", audits("language-closer", FACTS))
    requests = stored("instances-requests").groupby("request", sort=False)
    verdicts = {request: rows.set_index("method")["verdict"] for request, rows in requests}
    show("instances-requests-verdicts", pd.DataFrame(verdicts))
    contest("language", {"tiny": "Tiny", "distilgpt2": "distilgpt2"}, FACTS, ["Kept", "Verdict"])


if __name__ == "__main__":
    main()
