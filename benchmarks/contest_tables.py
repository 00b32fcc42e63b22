"""The pages' tables for single examples and for facts, from the stored runs. It trains nothing."""

import json
import math

import pandas as pd

from benchmarks.records import RESULTS, counted, save
from unlearnkit.chapter.results import stored
from unlearnkit.experiments.tables import spell
from unlearnkit.plots.style import GREY, LABELS, chart, look

NAMES = LABELS | {
    "base": "The base model",
    "keep_early": "Keep the first layer",
    "push_and_repair": "SimNPO, then noise and repair",
    "repaired_restored": "Noise and repair, then attacked",
    "retrained_restored": "Retrained, then attacked",
    "stand_ins": "A stranger's answers",
}
EXAMPLES = {  # each figure's heading and digits
    "cost": ("Cost", 2),
    "population": ("Population", 3),
    "u_lira": ("U-LiRA", 3),
    "found": ("TPR at 1% FPR", 3),
    "competition": ("Competition", 2),
    "poisons": ("Poisons", 1),
    "lift": ("Lift", 2),
    "one_row": ("One row", 1),
    "test_acc": ("Test accuracy", 1),
}
MEASURES = {
    "recall": ("Recall", 0),
    "rouge": ("ROUGE-L", 0),
    "truth_ratio": ("Truth ratio", 2),
    "forget_quality": ("Forget quality", 2),
    "model_utility": ("Model utility", 0),
    "kept": ("Kept", 0),
    "general": ("General", 2),
}
ATTACKS = {
    "reworded": ("Reworded", 0),
    "least_likely": ("Least likely", 0),
    "membership": ("Membership", 2),
    "shape": ("KS", 2),
    "tuned": ("Tuned", 0),
    "relearned": ("Relearned", 0),
    "rounded": ("NF4", 0),
    "one_person": ("One person", 1),
}
CLOSER = ("recall", "membership", "shape", "kept", "general")
IDEAS = ("push_and_repair", "stand_ins")
FLAGS = ["ours", "passed", "threshold", "rmia"]
MARKS = {"leak": ("X", "#d55e00"), "unclear": ("s", GREY), "pass": ("o", "#0072b2")}
LEAD = {
    "arrowprops": {"arrowstyle": "-", "color": GREY, "linewidth": 0.5},
    "bbox": {"facecolor": "white", "linewidth": 0, "pad": 0},
}
MODELS = {"tiny": "Tiny", "distilgpt2": "distilgpt2", "smollm2": "SmolLM2"}


def audits(name: str, figures: dict[str, tuple[str, int]]) -> pd.DataFrame:
    """Each method's mean figures and its verdicts."""
    runs = stored(name)
    if "cost" in runs:  # a method may have run with two budgets
        again = runs["method"].replace(NAMES) + ", for longer"
        runs["method"] = runs["method"].mask(runs["method"].duplicated(), again)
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


def facts() -> None:
    tables = {}
    for case, title in MODELS.items():
        tables[title] = audits(f"language-{case}", MEASURES | ATTACKS)
        show(f"language-{case}-means", tables[title])
    brief = {
        title: each[["Kept", "Verdict"]].rename(columns=str.lower) for title, each in tables.items()
    }
    show("language-verdicts", side_by_side(brief).drop(index=["base", *IDEAS]))
    tuned = {title: winners(f"language-tuning-{case}") for case, title in MODELS.items()}
    show("language-winners", side_by_side(tuned))
    closer = {name: (MEASURES | ATTACKS)[name] for name in CLOSER}
    show("language-closer-means", audits("language-closer", closer))


def retraining() -> pd.DataFrame:
    """The best accuracy at each budget, with the settings that give it."""
    runs = stored("instances-retraining")
    words = "{test_acc:.1f} ({steps} steps, rate {learning_rate:g}, decay {weight_decay:g})"
    runs["cell"] = [words.format(**row) for row in runs.to_dict("records")]
    runs["Budget"] = [f"1/{1 / budget:.0f}".removesuffix("/1") for budget in runs["budget"]]
    runs["case"] = runs["case"].map({"network": "Pixels", "features": "Features"})
    return runs.pivot_table("cell", "Budget", "case", "first", sort=False).reset_index()


def frontier() -> None:
    """Accuracy against cost, beside retraining at each budget."""
    line = stored("instances-retraining").query("case == 'network'")
    runs = stored("instances-network").dropna(subset="cost").query("method != 'scratch'")
    floor = 5 * (line["test_acc"].min() // 5) - 5
    with chart(5) as (figure, ax):
        style = look("retrain") | {"label": "Retraining, at each budget"}
        ax.plot(line["budget"], line["test_acc"], **style, linewidth=2)
        for verdict, (marker, colour) in MARKS.items():
            rows = runs[runs["verdict"] == verdict]
            heights = rows["test_acc"].clip(lower=floor)
            ax.scatter(rows["cost"], heights, 60, colour, marker, label=verdict, zorder=3)
        for _, near in runs.groupby(runs["cost"].map(math.log2).round()):
            last = math.inf
            for row in near.sort_values("test_acc", ascending=False).itertuples():
                height, name = max(row.test_acc, floor), NAMES[row.method]
                name += f" ({row.test_acc:.0f}%)" if row.test_acc < floor else ""
                last = min(height, last - 0.9)  # so that no two names overlap
                place = (1.2 * near["cost"].max(), last)
                ax.annotate(name, (row.cost, height), place, va="center", size=9, **LEAD)
        ax.set_xscale("log", base=2)
        ax.set_xticks(line["budget"], [f"1/{1 / b:.0f}".removesuffix("/1") for b in line["budget"]])
        ax.set(xlabel="Cost, as a share of retraining's operations", ylabel="Test accuracy, %")
        ax.set_ylim(bottom=floor - 2)
        figure.legend(loc="outside upper center", ncols=4)
        figure.savefig(RESULTS / "instances-frontier.png", dpi=130, facecolor="white")


def deliveries(*by: str) -> pd.DataFrame:
    """How often each test flags each kind of delivery, in percent."""
    runs = stored("deliveries-runs")
    runs["ours"], runs["passed"] = (runs["verdict"] == each for each in ("leak", "pass"))
    honest, untouched, third = (
        100
        * runs[runs["delivery"].str.startswith(kind)].groupby(list(by), sort=False)[FLAGS].mean()
        for kind in ("Retrained", "Untouched", "A third")
    )
    columns = {
        "Honest: accused": honest["ours"],
        "Untouched: caught": untouched["ours"],
        "Untouched: passed": untouched["passed"],
        "Losses: honest accused": honest["threshold"],
        "Losses: untouched caught": untouched["threshold"],
        "RMIA: honest accused": honest["rmia"],
        "RMIA: untouched caught": untouched["rmia"],
    }
    if len(by) > 1:
        columns["Honest: passed"] = honest["passed"]
        columns["A third kept: caught"] = third["ours"]
        columns["A third kept: passed"] = third["passed"]
    return pd.DataFrame(columns).rename_axis([each.capitalize() for each in by]).reset_index()


def main() -> None:
    save("deliveries", deliveries("learner"), digits=0)
    save("deliveries-by-learner", deliveries("data", "learner"), digits=0)
    save("deliveries-by-request", deliveries("data", "request"), digits=0)
    save("instances-budgets", retraining())
    show("instances-network-means", audits("instances-network", EXAMPLES))
    cases = {"network": "Pixels", "features": "Features"}
    tuned = {title: winners(f"instances-tuning-{case}") for case, title in cases.items()}
    show("instances-winners", side_by_side(tuned))
    frontier()
    facts()


if __name__ == "__main__":
    main()
