"""Time a school's commands beside a floor: a process that only imports and parses the export.

Each run is a fresh process. Linux and macOS only.
"""

import os
import sys
import tempfile
from pathlib import Path

import pandas as pd
from tqdm import trange

from benchmarks.records import save, save_provenance
from unlearnkit import cd, edge

RUNS = 5
FLOOR = (
    "import sys, numpy, pandas, safetensors.numpy, scipy.sparse, pyarrow.csv; "
    "pyarrow.csv.read_csv(sys.argv[1])"
)


def measured(*arguments: str | Path) -> dict[str, float | None]:
    cost = edge.measure([sys.executable, *arguments], meter="none", runs=1).mean
    titles = {"wall_s": "Seconds", "cpu_s": "CPU seconds", "peak_mb": "Peak memory, MB"}
    return {title: cost[name] for name, title in titles.items()}


def costs(title: str, folder: Path, answers: Path, skills: Path, ids: list[str]) -> pd.DataFrame:
    """The median of each command. They take turns, so that a busy spell slows all alike."""
    rows, more = [], {"fit": [], "forget-students": ["--ids", *ids], "verify": []}
    for run in trange(RUNS, desc=title):
        rows.append({"Run": "The floor"} | measured("-c", FLOOR, answers))
        for name, words in more.items():
            command = name, folder / f"{title} {run}", answers, skills, *words
            rows.append({"Run": f"`{name}`"} | measured("-m", "unlearnkit", *command))
    table = pd.DataFrame(rows).drop(columns="CPU seconds").groupby("Run", sort=False).median()
    table.insert(1, "× the floor", table["Seconds"] / table.loc["The floor", "Seconds"])
    table["Peak memory, MB"] = table["Peak memory, MB"].round().astype(int)
    return pd.concat({title: table}, names=["Export"]).reset_index()


def main() -> None:
    leavers = list(cd.load("assist2009").students[:2])  # if it cannot be had, say so at once
    root = Path(os.environ["UNLEARNKIT_DATA"]).expanduser()
    source = root / "assist2009" if (root / "assist2009").is_dir() else root
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        real = costs("ASSISTments", folder, source / "record.csv", source / "item.csv", leavers)
        exam = cd.simulate(students=50_000, items=100, skills=10)
        log = exam.to_frame().sample(frac=1, random_state=0).astype({"score": int})
        log["student"] = "pupil-" + log["student"].str.zfill(6)
        log.to_csv(answers := folder / "answers.csv", index=False)
        q_matrix = pd.DataFrame(exam.q_matrix, pd.Index(exam.items, name="item"), exam.skills)
        q_matrix.to_csv(skills := folder / "skills.csv")
        large = costs(
            "5 million answers", folder, answers, skills, ["pupil-000007", "pupil-000008"]
        )
    save("requests", pd.concat([real, large]), digits=1)
    data = "ASSISTments 2009; a simulated log of 50,000 students and 100 items, in random order"
    save_provenance("requests", data, [0], ["pandas", "pyarrow"])


if __name__ == "__main__":
    main()
