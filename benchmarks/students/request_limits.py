"""Run a school's commands on made-up exports at the limits, with 3 GB of address space. Linux."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.records import save
from benchmarks.students.request_cost import measured

CAPPED = (
    "import resource, sys; resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9,) * 2); "
    "from unlearnkit.cli import main; sys.exit(main(sys.argv[1:]))"
)


def gradebook(rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    items = [f"Q{n}" for n in range(200)]
    scores = np.where((np.arange(200) + np.arange(100_000)[:, None]) % 10 < 3, "1", "")
    scores[(scores == "1") & (rng.random(scores.shape) < 0.4)] = "0"
    book = pd.DataFrame(scores, columns=items)
    letters = rng.choice(list("абвгдежзиклмнопрстуф"), (len(book), 12))
    book.insert(0, "Name", ["".join(row[:5]) + " " + "".join(row[5:]) for row in letters])
    book.insert(0, "Email", [f"p{n}@school.test" for n in book.index])
    book.insert(0, "Student ID", [f"s{n}" for n in book.index])
    return book, pd.DataFrame({"item": items, "skill": [f"k{n % 100}" for n in range(200)]})


def log(rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    student, turn = np.divmod(np.arange(5_940_000), 60)
    item = (student + 997 * turn) % 100_000
    answers = {"student": "s" + pd.Series(student).astype(str), "item": item}
    skills = {"item": range(100_000), "skill": [f"k{n % 100}" for n in range(100_000)]}
    table = pd.DataFrame(answers | {"score": rng.integers(2, size=len(item))})
    return table.sample(frac=1, random_state=0), pd.DataFrame(skills)


def many_skills(rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    student, item = np.divmod(np.arange(1250 * 1250), 1250)
    skills = pd.Series([";".join(f"k{(6 * j + k) % 8000}" for k in range(20)) for j in range(1250)])
    table = {"student": "s" + pd.Series(student).astype(str), "item": item}
    table |= {
        "score": rng.integers(2, size=len(item)),
        "timestamp": 10**9 + np.arange(len(item)) // 2,
    }
    return pd.DataFrame(table), pd.DataFrame({"item": range(1250), "skills": skills})


EXPORTS = {
    "A gradebook: 100,000 named students, 6 million answers, 100 skills": gradebook,
    "A log: 99,000 students, 5.9 million answers, 100,000 items, 100 skills": log,
    "A log with times: 1,250 students, 1,250 items, 7,500 skills": many_skills,
}


def peak(title: str) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as name:
        school, *files = (Path(name, each) for each in ("school", "a.csv", "q.csv"))
        for table, file in zip(EXPORTS[title](np.random.default_rng(0)), files, strict=True):
            table.to_csv(file, index=False)
        commands = ["fit"], ["forget-students", "--ids", "s7"], ["fit"], ["verify"]
        costs = [measured("-c", CAPPED, first, school, *files, *more) for first, *more in commands]
    return {"Export": title, "Peak memory, MB": max(each["Peak memory, MB"] for each in costs)}


def main() -> None:
    rows = Parallel(len(EXPORTS))(map(delayed(peak), EXPORTS))  # nothing here is timed
    save("request-limits", pd.DataFrame(rows), digits=0)


if __name__ == "__main__":
    main()
