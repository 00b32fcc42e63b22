"""The first page's table: each headline figure beside its simplest control. It trains nothing."""

import pandas as pd

from benchmarks.records import save
from unlearnkit.chapter.results import stored

DROPPED, MASKED, OURS = "Rows dropped", "Control: masked output", "CLUE, our recipe"


def figures(table: pd.DataFrame, key: str, column: str) -> dict[str, str]:
    """A column of a stored table, by its rows' names, without intervals or the papers' figures."""
    values = table.set_index(key)[column]
    if values.dtype.kind == "f":
        return values.map(("{:.2f}" if values.max() <= 1 else "{:.1f}").format).to_dict()
    return values.astype(str).str.split().str[0].to_dict()


def main() -> None:
    log = "Data == 'ASSISTments 2009'"
    auc = {name: cell.split()[0] for name, cell in stored("tally-auc").query(log).iloc[0].items()}
    paper, refitted, lira, unblurred = (
        figures(stored("audit-summary").query(log), "Model", column)
        for column in ("Paper's", "Refitted", "U-LiRA", "Blur removed")
    )
    ta, blind, one = (
        figures(stored("audit-class-verdicts"), "Model", column)
        for column in ("TA ↑", "With no picture", "Relearned from 1")
    )
    resnet, vit = (stored(f"{name}-cifar10-0") for name in ("resnet20", "vit"))
    kept, gap = figures(resnet, "Method", "TA ↑"), figures(vit, "Method", "Gap ↓")
    rows = [
        (
            "**The tally model** forgets exactly, and predicts as well. Test AUC",
            auc["Tally"],
            f"{auc['IRT']}, item response theory",
            "the same",
        ),
        (
            "**HIF** passes its paper's attack, and not a refitted one. Their AUCs",
            *(
                f"{paper[m]} and {refitted[m]}" + ", rows dropped" * (m == DROPPED)
                for m in ("HIF", DROPPED, "Retrained")
            ),
        ),
        (
            "**Erase**, ours, nearly stops U-LiRA. Its best AUC",
            *(
                max(lira[m], unblurred[m]) + ", rows dropped" * (m == DROPPED)
                for m in ("Erase", DROPPED, "Retrained")
            ),
        ),
        (
            "**CLUE**, as its authors' code runs it, damages a ResNet. Accuracy on the other "
            "classes, %",
            kept["CLUE, the authors' code"],
            f"{kept[MASKED]}, masked output",
            kept["Retrained"],
        ),
        (
            "On a ViT's last block its prose recipe works, but so does a mask. Gap from retraining",
            gap["CLUE, the text"],
            f"{gap[MASKED]}, masked output",
            gap["Retrained"],
        ),
        (
            "**Our recipe of CLUE** only hides a class. Found again with no picture of it, %",
            blind[OURS],
            f"{blind['Original']}, no edit",
            blind["Retrained"],
        ),
        *(
            (
                finding,
                values["Regrown"],
                f"{values['Control: damaged']}, damage alone",
                values["Retrained"],
            )
            for finding, values in {
                "**Regrowing**, ours, goes deeper. Found again with no picture, %": blind,
                "Relearned from one picture after regrowing, %": one,
                "The price of regrowing: accuracy on the other classes, %": ta,
            }.items()
        ),
    ]
    table = pd.DataFrame(rows, columns=["Finding", "Figure", "Simplest control", "Retrained"])
    save("findings", table)


if __name__ == "__main__":
    main()
