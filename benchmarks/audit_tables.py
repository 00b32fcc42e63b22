"""Lay out the stored runs of the two audits as the book's tables. It trains nothing."""

import io
from itertools import permutations

import pandas as pd

from benchmarks.records import RESULTS, class_label, counted, save
from unlearnkit._core.files import write_atomically
from unlearnkit.cd.rehearsal import ATTACKS, HARMS
from unlearnkit.chapter.results import TITLES, means, spelled, stored
from unlearnkit.experiments.verdicts import judge
from unlearnkit.plots.style import canvas, look
from unlearnkit.vision import audit_verdicts
from unlearnkit.vision.auditing import CHECKS, evidence_of
from unlearnkit.vision.unlearning.detectors import ATTACKS as NO_PICTURE, NOT_APPLICABLE

CASE = ["dataset", "method"]
SHORT = {
    "paper": "Paper's",
    "refitted": "Refitted",
    "known_record": "Known record",
    "u_lira": "U-LiRA",
    "unblurred": "Blur removed",
    "ability_predictions": "Ability, predictions",
    "ability_weights": "Ability, weights",
    "one_student": "One student",
    "test_auc": "Test AUC",
    "test_loss": "Test loss",
}
TALLIES = {"tally-original": "original", "tally-drop-rows": "drop-rows", "tally": "Subtracted"}


def labelled(table: pd.DataFrame) -> pd.DataFrame:
    table = table.reset_index().replace(TITLES | {"sequence": "Erase, 20 requests"})
    if "method" in table:
        table["method"] = [class_label(name) for name in table["method"]]
    names = {"dataset": "Data", "method": "Model", "label": "Class", "seed": "Seed", "ta": "TA ↑"}
    return table.rename(columns=names | SHORT | CHECKS)


def with_intervals(runs: pd.DataFrame, by: list[str], column: str, digits: int) -> pd.Series:
    summary = means(runs, by, column)
    cells = spelled(summary, digits).str.replace("± ", "±\N{NO-BREAK SPACE}")
    return cells.set_axis(summary.set_index(by).index)


def with_retraining(runs: pd.DataFrame) -> pd.DataFrame:
    """The student audits, and the retrained models' means as those of one more method."""
    reference = runs.query("method == 'original'")
    return pd.concat([runs, reference.assign(method="retrain", value=reference["retrained"])])


def verdicts(runs: pd.DataFrame) -> pd.Series:
    """How many seeds gave each verdict."""
    return runs.groupby([*CASE, "seed"])["verdict"].first().groupby(CASE).agg(counted)


def students() -> None:
    runs = stored("audit-runs")
    order = {name: place for place, name in enumerate(runs["dataset"].unique())}
    both = with_retraining(runs).sort_values(
        "dataset", key=lambda names: names.map(order), kind="stable"
    )
    wide = both.pivot_table("value", [*CASE, "seed"], "check", sort=False).reset_index()

    shown = [*list(SHORT)[:6], "test_auc"]
    summary = wide.query("method != 'sequence'").groupby(CASE, sort=False)[shown].mean()
    for name in shown:
        summary[name] = spelled(pd.DataFrame({"mean": summary[name]}), 3 if name in HARMS else 2)
    save("audit-summary", labelled(summary.assign(Verdicts=verdicts(runs)).fillna("–")))

    tallies = stored("audit-tally-runs").replace(TALLIES)
    table = tallies.pivot_table("value", CASE, "check", sort=False)[shown]
    save("audit-tally", labelled(table.assign(Verdicts=verdicts(tallies))), digits=3)

    full = {name: with_intervals(wide, CASE, name, 3 if name in HARMS else 2) for name in SHORT}
    save("audit-intervals", labelled(pd.DataFrame(full)))

    erased = runs.query("method in ['drop-rows', 'erase', 'sequence']")
    erased = erased.assign(apart=erased["value"] - erased["retrained"])
    apart = {
        name: with_intervals(erased[erased["check"] == name], CASE, "apart", 3 + (name in HARMS))
        for name in shown
    }
    save("audit-erase", labelled(pd.DataFrame(apart)))
    flags = (
        erased.query("flagged and method != 'drop-rows'")
        .replace({"check": ATTACKS | HARMS})
        .set_index([*CASE, "seed"])
    )
    flags = flags[["check", "value", "retrained", "limit"]].rename(columns=str.capitalize)
    save("audit-flags", labelled(flags), digits=2)

    found = runs.query(
        "check in ['refitted', 'known_record', 'u_lira', 'unblurred'] and method != 'sequence'"
    )
    save("audit-found", labelled(100 * found.pivot_table("found", CASE, "check", sort=False)), 0)


def costs() -> None:
    runs = stored("erase-cost-runs")
    runs["share"] = 100 * runs["erase"] / runs["retrain"]
    columns = {"retrain": ("Retraining, s", 2), "erase": ("Erase, s", 3), "share": ("Share, %", 1)}
    table = {title: with_intervals(runs, ["dataset"], c, d) for c, (title, d) in columns.items()}
    save("erase-cost", labelled(pd.DataFrame(table)))

    shards = stored("erase-shards-runs").groupby(["dataset", "shards"], sort=False).mean()
    cells = shards.apply(lambda row: f"{row['auc']:.3f} in {row['request']:.2f} s", axis=1)
    table = cells.unstack(sort=False).rename(columns=lambda n: f"{n} shard{'s' * (n > 1)}")
    save("erase-shards", labelled(table))


def judged(runs: pd.DataFrame) -> pd.DataFrame:
    """The class audits, each with its verdict and its distances from the same seed's references."""
    parts = []
    for _, case in runs.groupby(["label", "seed"], sort=False):
        case = case.set_index("method")
        original, retrain = case.loc["original"], case.loc["retrain"]
        case = case.join(audit_verdicts(case[[*CHECKS, "ta"]], int(original["tested"])))
        case["blind"] = audit_verdicts(case[[*NO_PICTURE, "ta"]], int(original["tested"])).verdict
        case["lost"] = original["ta"] - case["ta"]
        case["weights"] = case[list(NO_PICTURE)].max(axis=1)
        case["beyond"] = (case[list(NO_PICTURE)] - retrain[list(NO_PICTURE)]).max(axis=1)
        fallen = original["relearn_1"] - case["relearn_1"]
        case["closed"] = 100 * fallen / (original["relearn_1"] - retrain["relearn_1"])
        parts.append(case.reset_index())
    return pd.concat(parts)


def classes() -> None:
    tuned = stored("sealed-runs")
    tuned["method"] += ", sealed, " + tuned["choice"]
    runs = judged(pd.concat([stored("audit-class-runs"), tuned]))
    first = runs.query("seed == 0").set_index(["label", "method"])
    save("audit-class-found", _whole(labelled(first[["ta", *CHECKS]])), digits=1)

    titles = {"weights": "With no picture", "blind": "Verdict, no picture"}
    titles["verdict"] = "Verdict, all attacks"
    table = first.loc["automobile", ["ta", "as_is", "weights", "relearn_1", "blind", "verdict"]]
    table["weights"] = table["weights"].round().astype(int)
    table.loc["retrain", ["blind", "verdict"]] = "–"
    is_sealed = table.index.str.contains("sealed")
    save("audit-class-verdicts", _whole(labelled(table[~is_sealed])).rename(columns=titles), 1)
    table = table[is_sealed | table.index.isin(["retrain", "regrow"])].drop(columns="as_is")
    save("audit-class-sealed", _whole(labelled(table)).rename(columns=titles), digits=1)

    regrown = runs[runs["method"].str.startswith("regrow")]
    cases = regrown.groupby(["network", "label", "method"], sort=False)
    table = pd.DataFrame(
        {
            "Points lost": cases["lost"].agg(_each, 1),
            "Its own estimate": cases["estimate"].agg(_each, 1),
            "No picture: points over retraining": cases["beyond"].agg(_each, 0),
            "One picture: % of the gap closed": cases["closed"].agg(_each, 0),
            "Verdict, all attacks": cases["verdict"].agg(", ".join),
        }
    )
    table = labelled(table).rename(columns={"network": "Network", "Model": "Distillation set"})
    kinds = {"Regrown": "Synthetic", "Regrown, with retain data": "Real"}
    table["Network"] = "ResNet-" + table["Network"].str[6:8]
    save("audit-class-targets", table.replace({"Distillation set": kinds}))

    rows = []
    for label, case in stored("audit-class-null-runs").groupby("label", sort=False):
        for seed, other in permutations(range(len(case)), 2):
            again, retrained = (case.iloc[[row]][[*CHECKS, "ta"]] for row in (seed, other))
            found = judge(evidence_of(again, again, retrained, int(case["tested"].iloc[0])))
            rows.append({"Class": label, "Pairs": 1, "Called a leak": int(found.verdict == "leak")})
    counts = pd.DataFrame(rows).groupby("Class", sort=False).sum()
    save("audit-class-null", counts.reset_index())

    trials = stored("regrow-trials-runs").set_index(["label", "method"])
    shown = ["ta", "top_direction", "threshold", "probe", "deep_probe", "relearn_1", "relearn_25"]
    save("regrow-trials", _whole(labelled(trials[shown])), digits=1)


def sealed_search() -> None:
    """Each ladder of rates in one row, with the setting that was attacked."""
    runs, rows = stored("sealed-search"), []
    for key, ladder in runs.groupby(["method", "label", "train_mode", "epochs"], sort=False):
        method, label, moving, epochs = key
        attacked, rates = ladder.dropna().iloc[0], ladder["learning_rate"]
        rows.append(
            {
                "Method": class_label(method),
                "Class": label,
                "Epochs": f"{epochs}, moving" if moving else epochs,
                "Rates tried": f"{rates.min():g} to {rates.max():g}",
                "Rate attacked": f"{attacked['learning_rate']:g}",
                "Points lost": attacked["lost"],
                "Leak ↓": attacked["leak"],
            }
        )
    save("sealed-tuning", pd.DataFrame(rows), digits=1)


def _whole(table: pd.DataFrame) -> pd.DataFrame:
    """The attacks' columns in whole per cents."""
    for column in table.columns.intersection(list(CHECKS.values())):
        table[column] = table[column].map("{:.0f}".format).replace("nan", NOT_APPLICABLE)
    return table


def _each(values: pd.Series, digits: int) -> str:
    return ", ".join(f"{value:z.{digits}f}" for value in values)


def headline() -> None:
    """The README's picture: the paper's own test beside a harder one, for a student and a class."""
    runs = stored("audit-runs").query("dataset == 'assist2009'")
    people = with_retraining(runs).pivot_table("value", "method", "check")
    people = people.loc[["original", "hif", "drop-rows", "erase", "retrain"]]
    cars = stored("audit-class-runs").query("label == 'automobile' and seed == 0")
    images = cars.set_index("method").loc[
        ["original", "clue-code", "clue-dependable", "regrow", "retrain"]
    ]
    auc, share = "Attack's AUC on ASSISTments", "CIFAR-10's automobiles found, %"
    panels = [
        (people["paper"], "A student: the paper's attack", auc, 1),
        (people[["u_lira", "unblurred"]].max(axis=1), "U-LiRA, with or without the blur", auc, 1),
        (images["as_is"], "A class: the model as it is", share, 100),
        (images["relearn_1"], "Relearned from one image", share, 100),
    ]
    with canvas(4.7) as figure:
        axes = figure.subplots(2, 2, sharey="row", height_ratios=[5, 5]).flat
        for ax, (values, title, scale, top) in zip(axes, panels, strict=True):
            looks = pd.DataFrame(map(look, values.index))
            bars = ax.barh(looks["label"], values, color=looks["color"])
            ax.bar_label(bars, fmt="%.2f" if top == 1 else "%.0f", padding=2, fontsize=9)
            ax.set(xlim=(0, 1.12 * top), xticks=[0, top / 2, top], xlabel=scale)
            ax.set_ylim(len(values) - 0.4, -0.6)
            ax.set_title(title, loc="left", size="medium", weight="bold")
        figure.savefig(picture := io.BytesIO(), format="png", dpi=130, facecolor="white")
    write_atomically(RESULTS / "audit-headline.png", picture.getvalue())


if __name__ == "__main__":
    students()
    costs()
    classes()
    sealed_search()
    headline()
