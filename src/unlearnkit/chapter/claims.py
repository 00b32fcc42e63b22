"""The claims of the PrivacyCD paper, each as a margin that is above 0 if the claim is right."""

import pandas as pd

from unlearnkit.cd import interval
from unlearnkit.plots.style import LABELS

HELD, NOISE, FAILED = "held", "within noise", "did not hold"
MIXED = "cases disagree"
SLIGHT = 0.01  # of test AUC: our line between "almost unaffected" and "degraded"
_RUN = ["dataset", "ratio", "seed"]


def margins(runs: pd.DataFrame, sensitivity: pd.DataFrame) -> dict[str, "pd.Series[float]"]:
    """Each claim's margin in each run, from the tables of ``cd.reproduce``."""

    def of(model: str, measure: str = "mia_distance", on: str = "privacycd") -> "pd.Series[float]":
        rows = runs[(runs["model"] == model) & (runs["architecture"] == on)]
        return rows.set_index(_RUN)[measure]

    def at(setting: str, value: float, measure: str = "mia_auc") -> "pd.Series[float]":
        rows = sensitivity[(sensitivity["setting"] == setting) & (sensitivity["value"] == value)]
        return rows.set_index(_RUN)[measure]

    found = {
        "The original leaks": of("original", "mia_auc") - of("retrain", "mia_auc"),
        "HIF lessens the leak": of("original") - of("hif"),
        "HIF loses under 0.01 of AUC": SLIGHT - of("hif", "auc_lost"),
        "HIF forgets better than FIM": of("fim") - of("hif"),
        "HIF forgets better than the Hessian": of("hessian") - of("hif"),
        "HIF forgets better than gradient ascent": of("ga") - of("hif"),
        "HIF loses less AUC than FIM": of("fim", "auc_lost") - of("hif", "auc_lost"),
        "The Hessian loses over 0.01 of AUC": of("hessian", "auc_lost") - SLIGHT,
        "Gradient ascent leaves over half the leak": of("ga") - of("original") / 2,
        "HIF saves over 74% of the time": of("hif", "rtrr") - 0.74,
        "A higher α raises the attack's AUC": at("alpha", 5) - at("alpha", 1.3),
        "A lower λ raises it": at("strength", 0.1) - at("strength", 0.8),
        "A small β lowers it": at("beta", 0) - at("beta", 0.05),
        "A small β costs under 0.01 of AUC": (
            SLIGHT - at("beta", 0, "auc") + at("beta", 0.05, "auc")
        ),
        "α moves the AUC by under 0.01": (
            SLIGHT - (at("alpha", 5, "auc") - at("alpha", 1.3, "auc")).abs()
        ),
        "HIF's profiles are near retraining's": 1 / 3 - of("hif", "profile_left"),
    }
    for name, title in {"neuralcdm": "NeuralCDM", "kscd": "KSCD"}.items():
        found[f"HIF lessens {title}'s leak"] = of("original", on=name) - of("hif", on=name)
        found[f"PrivacyCD forgets better than {title}"] = of("hif", on=name) - of("hif")
    return {claim: margin.dropna() for claim, margin in found.items() if margin.notna().any()}


def standing(margin: "pd.Series[float]") -> str:
    """Whether the 95% interval of some seeds' margins lies above 0, below it, or across it."""
    mean, half = interval(margin)
    return HELD if mean - half > 0 else FAILED if mean + half < 0 else NOISE


def judge(runs: pd.DataFrame, sensitivity: pd.DataFrame) -> pd.DataFrame:
    """For each claim, the standing of its mean margin, and a count of the standings case by case.

    If some cases are for it and some against, the mean settles nothing.
    """
    rows = {}
    for claim, margin in margins(runs, sensitivity).items():
        by_seed = margin.groupby("seed").mean()
        cases = [standing(each) for _, each in margin.groupby(["dataset", "ratio"])]
        rows[claim] = {
            "Slack": "{:.3f} ± {:.3f}".format(*interval(by_seed)),
            "On average": MIXED if {HELD, FAILED} <= set(cases) else standing(by_seed),
            "For": cases.count(HELD),
            "Noise": cases.count(NOISE),
            "Against": cases.count(FAILED),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def leads(runs: pd.DataFrame) -> dict[str, str]:
    """For each rival, how much further from retraining it ends than HIF, with its interval."""
    distance = runs.pivot_table("mia_distance", _RUN, "model")
    found = {}
    for rival in ("fim", "hessian", "ssd", "ga"):
        margin = (distance[rival] - distance["hif"]).groupby("seed").mean()
        found[LABELS[rival]] = "{:.3f} ± {:.3f}".format(*interval(margin))
    return found
