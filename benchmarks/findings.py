"""The first page's table: one finding for each kind of forgetting. It trains nothing."""

import pandas as pd

from benchmarks.records import save
from unlearnkit.chapter.results import stored

WHICH_OF_TWO = "How often an attacker tells a forgotten {} from one never seen. A guess gets 50."


def main() -> None:
    examples = 100 * stored("instances-features").groupby("method")["u_lira"].mean()
    log = stored("audit-summary").query("Data == 'ASSISTments 2009'")
    students = 100 * log.set_index("Model")["U-LiRA"]
    classes = stored("audit-class-verdicts").set_index("Model")["With no picture"]
    facts = stored("language-distilgpt2").set_index("method")["tuned"]
    rows = [
        (
            "**A few photographs.** Teaching the model wrong labels for them leaves a mark.",
            WHICH_OF_TWO.format("photograph"),
            examples[["original", "rl", "retrain"]],
        ),
        (
            "**A student's answers.** PrivacyCD's method stops only a simple attacker.",
            WHICH_OF_TWO.format("student"),
            students[["Original", "HIF", "Retrained"]],
        ),
        (
            "**A class of images.** After CLUE the model seldom says “car”, but still knows one.",
            "Pictures of cars that the model picks out, once an attacker has altered it",
            classes[["Original", "CLUE, the authors' code", "Retrained"]],
        ),
        (
            "**A fact.** A language model that was trained against some facts can get them back.",
            "Forgotten facts that it gives after a little training on other ones",
            facts[["original", "graddiff", "retrain"]],
        ),
    ]
    cells = [(*words, *figures.map("{:.0f}".format)) for *words, figures in rows]
    headings = ["Finding", "What is counted", "Before", "Edited", "Retrained"]
    save("findings", pd.DataFrame(cells, columns=headings))


if __name__ == "__main__":
    main()
