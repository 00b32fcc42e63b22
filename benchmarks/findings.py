"""The first page's table: one finding for each kind of forgetting. It trains nothing.

Only edits that kept their accuracy are counted, and no control.
"""

import pandas as pd

from benchmarks.records import save
from unlearnkit.chapter.results import stored

WHICH_OF_TWO = "How often an attacker tells a forgotten {} from one never seen. A guess gets 50."
KEPT = 5  # the most points that an edit may lose beside retraining
PUBLISHED_FOR_EXAMPLES = ("fine-tune", "neggrad+", "rl", "salun", "scrub", "ssd", "hif")
PUBLISHED_FOR_FACTS = ("ga", "graddiff", "npo", "simnpo", "rmu", "hif", "undo")
FOR_CLASSES = ("CLUE, our recipe", "SFU", "ESC", "DELETE", "BS", "CLUE, the authors' code")


def span(figures: pd.Series) -> str:
    low, high = f"{figures.min():.0f}", f"{figures.max():.0f}"
    return low if low == high else f"{low} to {high}"


def three(runs: pd.DataFrame, edits: tuple[str, ...], figure: str, utility: str) -> list[str]:
    """The figure before, after each edit that kept its utility, and after retraining."""
    runs = runs.rename({"Original": "original", "Retrained": "retrain"})
    edited = runs[runs.index.isin(edits) & (runs[utility] >= runs[utility]["retrain"].min() - KEPT)]
    print(f"Counted: {', '.join(edited.index)}")
    return [span(each[figure]) for each in (runs.loc[["original"]], edited, runs.loc[["retrain"]])]


def main() -> None:
    examples = stored("instances-network").set_index("method")
    examples["u_lira"] *= 100
    students = 100 * stored("audit-summary").set_index("Model")["U-LiRA"]
    classes = stored("audit-class-verdicts").set_index("Model")
    facts = stored("language-tiny").groupby("method")[["tuned", "kept"]].mean()
    rows = [
        (
            "**A few photographs.** Most edits that keep the model accurate leave a trace.",
            WHICH_OF_TWO.format("photograph"),
            *three(examples, PUBLISHED_FOR_EXAMPLES, "u_lira", "test_acc"),
        ),
        (
            "**A student's answers.** PrivacyCD's method stops only a simple attacker.",
            WHICH_OF_TWO.format("student"),
            *(span(students[model]) for model in ("Original", "HIF", "Retrained")),
        ),
        (
            "**A class of images.** An edited model seldom says “car”, but still knows one.",
            "Cars that an attacker finds from the weights alone, while wrongly picking 3% of other "
            "pictures",
            *three(classes, FOR_CLASSES, "With no picture", "TA ↑"),
        ),
        (
            "**A fact.** A language model that was trained against facts often gets them back.",
            "Forgotten facts that it gives after a little training on other ones",
            *three(facts, PUBLISHED_FOR_FACTS, "tuned", "kept"),
        ),
    ]
    headings = ["Finding", "What is counted", "Before", "Edited", "Retrained"]
    save("findings", pd.DataFrame(rows, columns=headings))


if __name__ == "__main__":
    main()
