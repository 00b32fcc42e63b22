"""Lay out the stored runs of the two audits as the book's tables. It trains nothing."""

import io

import pandas as pd

from benchmarks.records import RESULTS, save
from unlearnkit._core.files import write_atomically
from unlearnkit.cd.audits.verdicts import ATTACKS, HARMS
from unlearnkit.chapter.results import TITLES, means, spelled, stored
from unlearnkit.plots.style import canvas, look
from unlearnkit.vision.evaluation.recovery import CHECKS

CASE = ["dataset", "method"]
SHORT = {
    "paper": "Paper's",
    "refitted": "Refitted",
    "known_record": "Known record",
    "u_lira": "U-LiRA",
    "unblurred": "Blur removed",
    "ability_predictions": "Ability, predictions",
    "ability_weights": "Ability, weights",
    "test_auc": "Test AUC",
    "test_loss": "Test loss",
}
TALLIES = {"tally-original": "original", "tally-drop-rows": "drop-rows", "tally": "Subtracted"}


def labelled(table: pd.DataFrame) -> pd.DataFrame:
    table = table.reset_index().replace(TITLES | {"sequence": "Erase, 20 requests"})
    if "method" in table:
        table["method"] = [look(name)["label"] for name in table["method"]]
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
    """How many seeds gave each verdict, the worst first, so that no other can hide a leak."""
    words = {"leaks": "leak", "harms": "harm", "inconclusive": "unclear", "passed": "pass"}

    def counted(outcomes: pd.Series) -> str:
        counts = outcomes.value_counts()
        return ", ".join(f"{counts[name]} {word}" for name, word in words.items() if name in counts)

    return runs.groupby([*CASE, "seed"])["outcome"].first().groupby(CASE).agg(counted)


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
    counts = stored("audit-rate-runs")["outcome"].value_counts()
    save("audit-rate", counts.rename_axis("Outcome").reset_index(name="Audits"))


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


def classes() -> None:
    runs = stored("audit-class-runs").drop(columns="dataset")
    mean = runs.groupby(["label", "method"], sort=False).mean().drop(columns="seed")
    save("audit-class-found", labelled(mean[["ta", *CHECKS]]).round({"TA ↑": 1}).pipe(_whole), 1)

    attacks = list(CHECKS)[2:]
    retrained = runs.query("method == 'retrain'").groupby("label", sort=False)[attacks]
    ranges = retrained.agg(lambda x: f"{x.min():.0f} to {x.max():.0f}" if len(x) > 1 else None)
    save("audit-class-spread", labelled(ranges.dropna()))

    # Each seed against its own retrained network, on the same images.
    runs["relearned"] = runs[["relearn_1", "relearn_5", "relearn_25"]].mean(axis=1)
    shown = ["relearned", "probe", "deep_probe", "neighbours", "kernel"]
    by_run = runs.set_index(["method", "label", "seed"]).sort_index()
    before, goal = by_run.loc["original"], by_run.loc["retrain"]
    gap = (before - goal)[shown].groupby("label").transform("mean")
    rows = {}
    for label, name in mean.index.drop(["original", "retrain"], level="method"):
        moved = (before - by_run.loc[name]).loc[label]
        shares = (100 * moved[shown] / gap.loc[label]).assign(lost=moved["ta"])
        rows[label, name] = {"Points lost": f"{shares['lost'].mean():.1f}"} | {
            CHECKS.get(each, "Relearning"): _with_range(shares[each]) for each in shown
        }
    table = pd.DataFrame(rows).T.rename_axis(["label", "method"])
    save("audit-class-closed", labelled(table))

    trials = stored("regrow-trials-runs").set_index(["label", "method"])
    shown = ["ta", "threshold", "probe", "deep_probe", "relearn_1", "relearn_5", "relearn_25"]
    save("regrow-trials", labelled(trials[shown]).pipe(_whole), digits=1)


def _whole(table: pd.DataFrame) -> pd.DataFrame:
    """The attacks' columns in whole per cents."""
    return table.assign(**{c: table[c].round().astype(int) for c in CHECKS.values() if c in table})


def _with_range(values: pd.Series) -> str:
    mean, low, high = (round(each) for each in (values.mean(), values.min(), values.max()))
    return f"{mean} ({low} to {high})" if len(values) > 1 else str(mean)


def headline() -> None:
    """The README's picture: the paper's own test beside a harder one, for a student and a class."""
    runs = stored("audit-runs").query("dataset == 'assist2009'")
    people = with_retraining(runs).pivot_table("value", "method", "check")
    people = people.loc[["original", "hif", "drop-rows", "erase", "retrain"]]
    airplanes = stored("audit-class-runs").query("label == 'airplane'")
    images = airplanes.groupby("method").mean(numeric_only=True)
    images = images.loc[["original", "clue-listing", "clue-dependable", "regrow", "retrain"]]
    auc, share = "Attack's AUC on ASSISTments", "CIFAR-10's airplanes found, %"
    panels = [
        (people["paper"], "A student: the paper's attack", auc, 1),
        (people[["u_lira", "unblurred"]].max(axis=1), "U-LiRA, at its best", auc, 1),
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
    headline()
