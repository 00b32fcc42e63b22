"""On ResNet-20 and CIFAR-10: our recipe with very few images, and two classes in turn."""

import pandas as pd

from benchmarks.classes.clue_study import ResNets
from benchmarks.classes.clue_tables import cells, spread
from benchmarks.classes.contest import FORGET, SEEDS, Rows, winners
from benchmarks.classes.tuning import in_parallel
from benchmarks.records import save, save_provenance
from unlearnkit import clue, vision
from unlearnkit.plots.style import look

LABEL, SIZES, SEQUENCE = 0, (1, 5, 20, 100), (2, 8)
METHODS = (
    "original",
    "clue-dependable",
    "clue-text",
    "clue-listing",
    "bs",
    "delete",
    "drift",
    "mask",
)


def sizes(arena: ResNets, seed: int) -> Rows:
    experiment, rows = arena.experiment((LABEL,), seed), []
    for size in SIZES:
        model = clue(experiment.original, experiment.images[:size], LABEL, seed=seed)
        rows.append(
            {"size": size, "before": experiment.yardstick.before["ta"]} | experiment.evaluate(model)
        )
    return rows


def in_turn(arena: ResNets, seed: int) -> Rows:
    """One request after the other. No model is retrained without both, so there is no Gap."""
    test, settings, rows = arena.data.test, winners(arena.name), []
    parts = {
        f"{arena.data.classes[n].title()} ↓": test[test.among([n])].sample(200, seed)
        for n in SEQUENCE
    }
    parts["Others ↑"] = test[~test.among(SEQUENCE)].sample(arena.sample, seed)
    for method in METHODS:
        model = arena.model()
        for label in SEQUENCE if method != "original" else ():
            request = arena.data.forget_set(label, FORGET, seed=seed)
            model = arena.forget(method, model, *request, seed=seed, **settings[method])
        right = {n: vision.predict(model, s.images).argmax(1) == s.labels for n, s in parts.items()}
        rows.append(
            {"Method": look(method)["label"]}
            | {n: 100 * r.double().mean().item() for n, r in right.items()}
        )
    return rows


def main() -> None:
    jobs = [(ResNets("cifar10"), seed) for seed in SEEDS]
    by_size, by_turn = (
        pd.DataFrame([row for rows in in_parallel(f, jobs) for row in rows])
        for f in (sizes, in_turn)
    )
    rows = [
        {"Images": n} | cells(runs, runs["before"].mean()) for n, runs in by_size.groupby("size")
    ]
    save("clue-size", pd.DataFrame(rows))
    save("clue-sequence", by_turn.groupby("Method", sort=False).agg(spread).reset_index())
    save_provenance("clue-sweeps", "CIFAR-10", SEEDS, also=())


if __name__ == "__main__":
    main()
