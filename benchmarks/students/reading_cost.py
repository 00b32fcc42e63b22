"""Read ten million made-up responses. Each run is a fresh process. Linux and macOS only."""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from benchmarks.records import save, save_provenance
from unlearnkit import cd, edge

CHECK = "import sys; from unlearnkit import cd; assert len(cd.read(*sys.argv[1:])) == 10_000_000"


def measured(*arguments: str | Path) -> dict[str, float | None]:
    cost = edge.measure([sys.executable, *arguments], meter="none", runs=1).mean
    titles = {"wall_s": "Seconds", "cpu_s": "CPU seconds", "peak_mb": "Peak memory, MB"}
    return {title: cost[name] for name, title in titles.items()}


def reading(folder: Path) -> pd.DataFrame:
    exam = cd.simulate(students=100_000, items=100, skills=10)
    long = exam.to_frame().sample(frac=1, random_state=0)
    long["student"] = "pupil-" + long["student"].str.zfill(6)
    wide = long.pivot(index="student", columns="item", values="score")
    european = {"sep": ";", "decimal": ",", "encoding": "utf-16", "index": False}
    writers = {
        "CSV, a row an answer": lambda path: long.to_csv(path, index=False),
        "The same in UTF-16, with decimal commas": lambda path: long.to_csv(path, **european),
        "CSV, a row a student": wide.to_csv,
        "Parquet, a row an answer": lambda path: long.to_parquet(path, index=False),
    }
    rows, responses, skills = [], folder / "responses", folder / "skills.csv"
    pd.DataFrame(exam.q_matrix, pd.Index(exam.items, name="item"), exam.skills).to_csv(skills)
    for name, write in tqdm(writers.items(), desc="formats"):
        write(responses)
        row = {"Format": name, "File, MB": responses.stat().st_size / 1e6}
        rows.append(row | measured("-c", CHECK, responses, skills))
    return pd.DataFrame(rows)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        save("reading", reading(Path(folder)), digits=0)
    save_provenance(
        "reading", "A simulated exam of 100,000 students and 100 items", [0], ["pandas"]
    )


if __name__ == "__main__":
    main()
