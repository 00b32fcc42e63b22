"""How often instances.audit accuses an honest model, and how often it catches a dishonest one.

python -m benchmarks.instances.deliveries [FIRST_SEED]
"""

import sys
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import mannwhitneyu

from benchmarks.instances.learners import LEARNERS, OTHER_SETTINGS, answers, digits
from benchmarks.records import save, save_provenance
from unlearnkit import instances
from unlearnkit.experiments import Runner
from unlearnkit.instances import Examples
from unlearnkit.instances.scores import classifier
from unlearnkit.instances.trainers import trained

KINDS = {
    "Digits": ("Random rows", "Part of a class", "Mislabelled rows", "A whole class"),
    "ASSISTments": ("Random rows", "Part of a class", "Mislabelled rows", "A few people"),
}
REQUESTS = 40
RMIA_A = 0.3  # how RMIA guesses the probability of a model that has learned a row


def request(data: str, kind: str, seed: int) -> tuple[Examples, Examples, Examples]:
    """The rows to forget, the retained ones and the unseen ones."""
    rng = np.random.default_rng(seed)
    if data == "Digits":
        x, y = digits()
        pool, unseen = np.split(rng.permutation(len(y)), [1200])
    else:  # the unseen rows are other students'
        x, y, people = answers()
        sizes = people.value_counts()
        chosen = rng.permutation(sizes.index[sizes.between(20, 60)])
        pool, unseen = (np.flatnonzero(people.isin(part)) for part in (chosen[:50], chosen[50:75]))
        pool = rng.permutation(pool)
    leaving, one_class = pool[:150], pool[y[pool] == seed // 4 % (y.max() + 1)]
    if kind == "Part of a class":
        leaving = one_class[: 70 if data == "Digits" else 150]
    elif kind == "A whole class":
        leaving = one_class
    elif kind == "A few people":
        leaving = pool[people[pool].isin(chosen[:4])]
    elif kind == "Mislabelled rows":
        leaving, y, classes = pool[:60], y.copy(), y.max() + 1
        y[leaving] = (y[leaving] + rng.integers(1, classes, len(leaving))) % classes
    parts = leaving, pool[~np.isin(pool, leaving)], unseen
    forget, retain, unseen = (Examples(x, y).take(rows) for rows in parts)
    return forget, retain, unseen


def deliveries(learner: str, forget: Examples, retain: Examples, seed: int) -> dict[str, Any]:
    def fit(data: Examples, **settings: Any) -> Any:
        return trained(partial(LEARNERS[learner], **settings), data, seed)

    gentle, harsh = OTHER_SETTINGS[learner]
    return {
        "Retrained": fit(retain),
        "Retrained more gently": fit(retain, **gentle),
        "Retrained more harshly": fit(retain, **harsh),
        "Untouched": fit(retain.joined(forget)),
        "A third kept": fit(retain.joined(forget.take(slice(0, None, 3)))),
    }


def chances(model: Any, asked: Examples, retain: Examples) -> Any:
    """The probability of each row's own label."""
    classes = list(range(1 + max(asked.classes)))
    scores = classifier(model, retain, classes).logits(asked.x, classes).softmax(dim=1)
    return scores.numpy()[np.arange(len(asked.y)), asked.labels]


def rivals(own: Any, usual: Any, member: Any, alike: Any) -> dict[str, bool]:
    """Whether each rival's scores are higher on the forget set, by a one-sided test at 5%.

    RMIA (Zarifzadeh et al., 2024) ranks rows as the ratio below does. To spare both rivals false
    alarms, they get only the unseen rows that are ``alike``.
    """
    scores = {"threshold": own, "rmia": own / ((1 + RMIA_A) * usual + 1 - RMIA_A)}
    return {
        name: mannwhitneyu(each[member], each[alike & ~member], alternative="greater").pvalue < 0.05
        for name, each in scores.items()
    }


def cell(data: str, learner: str, seed: int) -> list[dict[str, Any]]:
    kind = KINDS[data][seed % len(KINDS[data])]
    forget, retain, unseen = request(data, kind, seed)
    models, made = deliveries(learner, forget, retain, seed), []

    def fit(x: Any, y: Any, seed: int) -> Any:
        made.append(trained(LEARNERS[learner], Examples(x, y), seed))
        return made[-1]

    table = instances.audit(models, forget, retain, unseen, train=fit, seed=seed)
    asked = forget.joined(unseen)
    usual = np.mean([chances(model, asked, retain) for model in made[:-1]], axis=0)
    member = np.arange(len(asked.y)) < len(forget.y)
    alike = np.isin(asked.labels, forget.labels) | (kind == "A whole class")
    case = {"data": data, "learner": learner, "request": kind, "seed": seed}
    return [
        case
        | {"delivery": name, **table.loc[name, ["lift", "one_row", "test_acc", "verdict"]]}
        | rivals(chances(model, asked, retain), usual, member, alike)
        for name, model in models.items()
    ]


def main(first: int = 0) -> None:
    seeds = range(first, first + REQUESTS)
    cells = [{"data": d, "learner": n, "seed": s} for s in seeds for d in KINDS for n in LEARNERS]
    save("deliveries-runs", Runner(-1).run(cell, cells, "requests"), digits=2)
    save_provenance("deliveries", "Digits, ASSISTments 2009", [f"{seeds[0]} to {seeds[-1]}"])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
