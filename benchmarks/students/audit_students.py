"""Audit each way of forgetting students on the real data.

An interrupted run goes on where it stopped. erase's constants were chosen on the seed 100.
"""

from functools import partial
from itertools import product

import numpy as np
import torch

from benchmarks.records import save, save_provenance
from unlearnkit import cd
from unlearnkit.experiments.jobs import Rows

SEEDS = range(5)
DATASETS = ("assist2009", "math1", "math2", "frcsub")
METHODS = ("original", "hif", "drop-rows", "erase")
REQUESTS = 20


def rows_of(name: str, audit: cd.Audit) -> Rows:
    checks = audit.table.reset_index().to_dict("records")
    return [{"method": name, "verdict": audit.verdict} | row for row in checks]


def audits(data: cd.Exam, seed: int) -> Rows:
    auditor = cd.Auditor(data, 0.05, seed)
    methods = {name: name for name in METHODS} | {"sequence": partial(in_turn, auditor)}
    rows = [row for name, method in methods.items() for row in rows_of(name, auditor.check(method))]
    return [{"dataset": data.name, "seed": seed} | row for row in rows]


def tally_audits(data: cd.Exam, seed: int) -> Rows:
    auditor = cd.Auditor(data, 0.05, seed, architecture="tally")
    names = {"original": "tally-original", "drop-rows": "tally-drop-rows", "erase": "tally"}
    rows = [row for method, name in names.items() for row in rows_of(name, auditor.check(method))]
    return [{"dataset": data.name, "seed": seed} | row for row in rows]


def in_turn(
    auditor: cd.Auditor, model: cd.DiagnosisModel, data: cd.Exam, first: list[str]
) -> cd.DiagnosisModel:
    """Erase the audit's group, and then another 5% of the students in 19 more requests.

    The attacker's shadow models take those 19 as one. The later leavers then get their rows back,
    so that the model can be measured on the same test answers as the retrained ones.
    """
    experiment = auditor.experiment
    later = np.random.default_rng(0).permutation(experiment.split.students["retain"])
    later = later[: len(experiment.split.students["forget"])]
    erased, audited = model, tuple(first) == experiment.split.students["forget"]
    for group in [
        first,
        *np.array_split(later, REQUESTS - 1 if audited else 1),
    ]:
        erased = cd.forget(erased, data, group, "erase")
    rest = model.without(first)
    return erased.with_rows(rest.students, rest.student.weight.detach())


def main() -> None:
    torch.set_num_threads(1)  # as in each cell
    runner = cd.Runner(-1)
    cells = [{"data": d, "seed": seed} for d, seed in product(map(cd.load, DATASETS), SEEDS)]
    save("audit-runs", runner.run(audits, cells, "audits"))
    save("audit-tally-runs", runner.run(tally_audits, cells, "tallies"))
    save_provenance("audit", "ASSISTments 2009, Math1, Math2, FrcSub", SEEDS)


if __name__ == "__main__":
    main()
